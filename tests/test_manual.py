"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import salyap

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), flags=re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out.split()
    for shown in blocks(page, "text") if page.name == "README.md" else []:
        # Figures may differ in their last digit between machines; the words may not.
        assert {word for word in shown.split() if word.isalpha()} <= set(printed)


def test_the_examples_in_docstrings():
    names = [module.name for module in pkgutil.walk_packages(salyap.__path__, "salyap.")]
    predefined = {"salyap": salyap, "jax": jax, "jnp": jnp, "np": np}
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs=predefined)
        for name in names
        if name != "salyap.__main__"
    ]
    assert sum(r.attempted for r in results) > 20 and not any(r.failed for r in results)


def test_the_api_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/make_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+|[\w./-]+/)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
