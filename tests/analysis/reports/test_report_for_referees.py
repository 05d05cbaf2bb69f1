"""What a referee needs from the report of one fit: names, ordered warnings, explained gaps."""

from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

import dpzoo as dz
from dpzoo.models.messages import Diagnostic

# Invented trials, whose interval excludes 0 only with "D 2004".
TRIALS = {
    "study": ["A 1990", "B 1995", "C 2001", "D 2004"],
    "mean_t": [9.6, 9.3, 9.9, 9.0],
    "sd_t": [2.0, 2.5, 2.1, 2.2],
    "n_t": [20, 25, 22, 400],
    "mean_c": [10.0, 10.0, 10.3, 9.6],
    "sd_c": [2.3, 2.4, 1.9, 2.0],
    "n_c": [21, 24, 20, 390],
}
LABELS = {"outcome": "pain", "treated": "aspirin", "control": "placebo"}


def list_texts(figure):
    return {text.get_text() for text in figure.texts}


@pytest.fixture(scope="module")
def trace():
    return dz.NormalLocation(dz.read(TRIALS, labels=LABELS), priors={"tau": "halfnormal(0.1)"}).fit(
        seed=1
    )


@pytest.fixture(scope="module")
def report(trace):
    fit = dz.model_of(trace).replace(effects="t").sample(seed=1)
    failed_fit = replace(fit, diagnostics=(Diagnostic.from_text("error", "Not converged."),))
    return dz.Report({"normal": trace, "t": failed_fit})


@pytest.fixture(scope="module")
def page(report):
    return BeautifulSoup(report.page.render_html(), "html.parser")


def test_title_and_headline_name_the_outcome_and_arms(page):
    assert page.h1.text == "Pain: aspirin versus placebo"
    assert page.find(class_="answer").p.text.startswith(page.h1.text)


def test_dependence_on_one_study_precedes_a_secondary_fits_failure(report, page):
    first, *_, last = report.findings.diagnostics
    assert (first.code, first.fields["setting"]) == ("findings.depends_on_unit", "D 2004")
    assert last.fit_names == ("t",) and page.find(class_="warnings").p.text == str(first)


def test_absent_section_is_explained_and_uninformative_figures_are_collapsed(page):
    omissions = page.find("h2", string="What this report omits").find_next("ul").text
    assert "at least 10 studies, and there are 4" in omissions
    visible = [span.a["href"] for span in page(class_="files") if not span.find_parent("details")]
    assert visible == ["forest.pdf"]


def test_forest_plot_of_a_trace_has_arm_means(trace):
    assert {"Aspirin\nmean (SD)", "9.3 (2.5)", "467"} <= list_texts(dz.plot_forest(trace))


def test_forest_plot_omits_arm_means_that_contradict_the_estimates():
    table = dz.read(TRIALS)
    table["y"] *= -1
    assert "9.3 (2.5)" not in list_texts(dz.plot_forest(dz.NormalLocation(table).sample(seed=1)))


def test_details_of_nested_rows_are_sentences():
    paragraph = dz.findings(dz.NormalLocation(dz.load("schools")).sample(seed=1)).details[0]
    assert all(sentence[0].isupper() for sentence in paragraph.split(". "))
    assert paragraph.endswith(".") and "three-level REML" in paragraph
