import copy
import io
import pickle
import sys

import pytest

import salyap
from salyap.verdict.console import printable


@pytest.fixture(scope="module")
def results():
    experiment = salyap.Experiment(
        salyap.System(lambda x: -x, root=0.0), 1.0, salyap.PowerLaw(), salyap.Gaussian(1.0)
    )
    report, runs = salyap.verify(experiment), salyap.simulate(experiment, 10, 2)
    return [report, runs, runs.metrics, salyap.predict(experiment, 10), experiment]


def use_stream(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    return sys.stdout.buffer


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_results_print_on_a_stream_without_greek(results, encoding, monkeypatch):
    written = use_stream(monkeypatch, encoding)
    print(*results, results, sep="\n")
    text = written.getvalue().decode("ascii")
    assert "Proved: SA converges" in text and "theta*" in text and "\\" not in text


def test_mathematics_is_spelled_out_only_where_it_must_be(monkeypatch):
    text = "V̇ ≤ −γ‖θ₁₂‖² ± Γ⁻¹… café 日"
    use_stream(monkeypatch, "utf-8")
    assert printable(text) == text
    use_stream(monkeypatch, "cp1252")
    assert printable(text) == r"Vdot <= -gamma||theta_12||^2 +/- Gamma^-1... cafe \u65e5"


def test_a_report_and_its_copies_cannot_be_edited(results):
    report = results[0]
    for held in (report, pickle.loads(pickle.dumps(report)), copy.deepcopy(report)):
        assert held.to_json() == report.to_json()
        with pytest.raises(TypeError, match="cannot be edited"):
            held.verdicts["F1"] = held["F2"]
