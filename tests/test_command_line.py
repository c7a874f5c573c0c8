import json
import sys

import pytest

from salyap.cli import main

FIELDS = """
import numpy as np
import salyap
from neighbour import TARGET

print("loading")

def f(theta):
    return TARGET - theta

def unstable(theta):
    return theta

def with_numpy(theta):
    return -np.tanh(theta)

system = salyap.System(f, guess=[0, 0])
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "neighbour.py").write_text("import numpy\nTARGET = numpy.array([1.0, -2.0])\n")
    (tmp_path / "field.py").write_text(FIELDS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("field.py:f --guess -1,-2.5", 0),
        ("field.py --root 1,-2", 0),
        ("field.py:system", 0),
        ("field.py:unstable --guess 1", 1),
        ("field.py:unstable --guess 1 --claims F1,F2", 0),
        ("field.py:f --guess 1,1 --gamma 2", 1),
    ],
)
def test_exit_status(run, line, status):
    assert run(f"verify {line}")[0] == status


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.py:f --guess 1", "no file missing.py"),
        ("field.py:g --guess 1", "defines no 'g'; it has f, unstable"),
        ("field.py:f", "--guess"),
        ("field.py:f --guess one", "must be numbers"),
        ("field.py:f --guess 1,nan", "NaN"),
        ("field.py:f --guess 1,2,3", "shapes"),
        ("field.py:with_numpy --guess 1", "jax.numpy"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, line, message):
    status, out, err = run(f"verify {line}")
    assert (status, out) == (2, "") and message in err.splitlines()[-1]


def test_json_is_all_that_is_printed(run):
    report = json.loads(run("verify field.py:f --guess 0,0 --json")[1])
    assert report["verdicts"]["F2"]["constants"]["L"] == pytest.approx(1)


def test_html_writes_a_page_or_says_why_not(run, tmp_path):
    assert run("verify field.py:f --guess 0,0 --html report.html")[0] == 0
    assert "Proved: SA converges" in (tmp_path / "report.html").read_text("utf-8")
    status, _, err = run("verify field.py:f --guess 0,0 --html nowhere/report.html")
    assert status == 2 and "cannot write" in err


def test_demo(run):
    status, out, _ = run("demo")
    assert status == 0 and "Proved: SA converges" in out and "bounded Hessian" in out
