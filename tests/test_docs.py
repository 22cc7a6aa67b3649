"""The examples and the manual's code run, and the examples find what they planted."""

import doctest
import re
import runpy
import sys

import pytest
from helpers import ROOT

import convexreg as cr

FINDINGS = {
    "wpi_report": lambda s: s["chosen"].best == 0.8,
    "xia_2015": lambda s: s["model"].lambda_max == 12,
    "new_penalty": lambda s: s["model"].path().residuals.max() < 1e-13,
    "model_error": lambda s: s["np"].median(s["errors"], axis=0).argmax() == 0,
    "screen_and_clean": lambda s: s["cleaned"].tolist() == [3, 141, 259],
    "spatial_weights": lambda s: s["estimate"][s["W"] > 0].all(),
    "scorecards": lambda s: all(tight.kinds["tall"].passed for _, tight in s["cards"].values()),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name, "1", "Lasso", "LassoLars", "celer", "statsmodels", "cvxpy"])
    assert FINDINGS[script.stem](runpy.run_path(str(script)))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page(page, tmp_path, monkeypatch, capsys):
    """A text block that follows a page's code is what that code prints."""
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code, shown in re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.S):
        exec(code, scope)
        assert shown in capsys.readouterr().out


@pytest.mark.parametrize("module", [cr.model.model, cr.conventions], ids=lambda module: module.__name__)
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


def test_the_api_page_names_everything_public():
    page, modules = (
        (ROOT / "docs/api.md").read_text(),
        (cr, cr.duals, cr.select, cr.inference, cr.penalties, cr.losses, cr.plot),
    )
    assert [name for module in modules for name in module.__all__ if not re.search(rf"\b{name}\b", page)] == []
