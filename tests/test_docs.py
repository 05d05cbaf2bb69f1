"""The manual's Python examples run, and its links resolve."""

import ast
import doctest
import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCTEST_SOURCES = [
    path
    for directory in ("models", "sim", "analysis", "dpzoo")
    for path in sorted((ROOT / directory).rglob("*.py"))
    if ">>> " in path.read_text()
]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("error::dpzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_examples_run_without_error_or_warning(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in extract_code_blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)


def test_readme_example_matches_documented_output(capsys):
    """The tolerance allows for draws that differ between processors."""
    exec(extract_code_blocks(PAGES[0], "python")[0], {})
    printed, shown = capsys.readouterr().out, extract_code_blocks(PAGES[0], "text")[0]
    number = r"\d+\.\d+"
    assert re.sub(number, "", printed).split() == re.sub(number, "", shown).split()
    actual, expected = ([float(x) for x in re.findall(number, text)] for text in (printed, shown))
    assert actual == pytest.approx(expected, abs=0.025)


@pytest.mark.filterwarnings("error::dpzoo.ConvergenceWarning")
@pytest.mark.parametrize("source", DOCTEST_SOURCES, ids=lambda p: str(p.relative_to(ROOT)))
def test_docstring_examples_pass(source, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            test = doctest.DocTestParser().get_doctest(text, {}, source.name, None, 0)
            assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize(
    ("file_name", "page_name", "language"),
    [
        ("study.toml", "simulation-studies.md", "toml"),
        ("plan.toml", "trial-design.md", "toml"),
        ("placebo.csv", "trial-design.md", "text"),
    ],
)
def test_example_file_matches_its_page(file_name, page_name, language):
    content = (ROOT / "docs/examples" / file_name).read_text()
    assert content in extract_code_blocks(ROOT / "docs" / page_name, language)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
