"""The page and the output directory of `dz.Report`."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import dpzoo as dz
from dpzoo.analysis.formatting.model_descriptions import describe_effects, describe_likelihood
from dpzoo.analysis.html.page import Page
from dpzoo.analysis.reports import content
from dpzoo.analysis.reports.bias_section import add_bias_section, describe_bias_methods
from dpzoo.analysis.reports.files import list_report_files
from dpzoo.models.loo import pointwise

EFFECTS = ("normal", "t", "dp")


def sample_fits(model, effects=EFFECTS):
    return {name: model.replace(effects=name).sample(seed=1) for name in effects}


def parse_page(report):
    return BeautifulSoup(report.page.render_html(), "html.parser")


def get_headings(page):
    return [heading.text for heading in page.find_all("h2")]


def get_table_rows(page, heading):
    table = page.find("h2", string=heading).find_next("table")
    return {row.td.text: [td.text for td in row.find_all("td")[1:]] for row in table.tbody("tr")}


@pytest.fixture(scope="module")
def bcg_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bcg")
    report = dz.Report(sample_fits(dz.BinaryMeta(dz.load("bcg"))), favours=("Vaccine", "None"))
    report.write(directory)
    return report, directory


def test_written_files_are_listed_and_links_resolve(bcg_report):
    report, directory = bcg_report
    files = {file.name for file in directory.glob("[!.]*")}
    assert (
        {"t.nc", "classical.csv", "forest.pdf", "funnel.png"}
        <= files
        <= {*list_report_files(EFFECTS)}
    )
    links = {a["href"] for a in parse_page(report)("a") if not a["href"].startswith("#")}
    assert links == {name for name in files if name.endswith((".pdf", ".png"))}
    assert all((directory / name).read_bytes()[1:4] == name[-3:].upper().encode() for name in links)
    assert dz.model_of(dz.open_trace(directory / "t.nc")).effects == "t"


def test_page_opens_with_answer_and_classical_results_match_metafor(bcg_report):
    report, directory = bcg_report
    page = parse_page(report)
    assert page.h1.find_next("div").p.text == report.findings.answer[0]
    rows = get_table_rows(page, "Comparison with classical methods")
    assert rows["DerSimonian–Laird"] == ["0.47 (0.32 to 0.69)", "0.61", "93"]
    assert rows["Common effect"][0] == "0.65 (0.60 to 0.70)" and len(rows) == 8
    assert rows["Mantel–Haenszel"][0] == "0.62 (0.57 to 0.68)"
    saved = pd.read_csv(directory / "classical.csv")
    assert saved["estimate"].round(3).tolist()[2:5] == [-0.436, -0.747, -0.745]


def test_methods_section_lists_all_models_and_priors(bcg_report):
    report, _ = bcg_report
    methods = " ".join(
        p.text for p in parse_page(report).find("h2", string="Methods").find_all_next("p")
    )
    for model in (fit.model for fit in report.fits.values()):
        expected_phrases = (
            describe_likelihood(model.likelihood).method,
            describe_effects(model.distribution),
            *model.prior_lines,
        )
        assert all(phrase in methods for phrase in expected_phrases)


def test_influence_table_lists_outlier_first():
    studies = dz.load("cdp")
    page = parse_page(dz.Report(sample_fits(dz.NormalLocation(studies), ["t"])))
    assert (
        next(iter(get_table_rows(page, "Outliers and influence")))
        == studies.study[studies.y.idxmax()]
    )


def test_report_combines_fits_with_and_without_moderator():
    trials = dz.load("bcg")
    models = {
        "unadjusted": dz.BinaryMeta(trials),
        "adjusted": dz.BinaryMeta(trials, fixed="latitude"),
    }
    page = parse_page(dz.Report({name: model.sample(seed=1) for name, model in models.items()}))
    shrunken = get_table_rows(page, "The trials")
    assert list(shrunken) == list(trials["study"]) and all(map(all, shrunken.values()))
    pooled = get_table_rows(page, "Comparison with classical methods")
    assert all(pooled[f"Bayesian, {name}"][0].startswith("0.4") for name in models)


def test_two_study_report_omits_inapplicable_sections():
    page = parse_page(dz.Report(sample_fits(dz.BinaryMeta(dz.load("bcg")[:2]))))
    assert not {"Small-study effects", "Outliers and influence"} & {*get_headings(page)}
    assert "Comparison with classical methods" in get_headings(page)
    assert not any(word in page.text for word in ("fail", "cannot be", "nan"))


@pytest.mark.parametrize(
    ("build_model", "figure"),
    [
        (lambda: dz.RateMeta(dz.load("warfarin")), "forest"),
        (lambda: dz.NormalLocation(dz.load("schools"), fixed="year"), "bubble"),
        (lambda: dz.NormalLocation({"y": np.arange(6.0) ** 2}), "forest"),
        (lambda: dz.Longitudinal(dz.load("epilepsy")[:60], family="count", random="1"), "curves"),
    ],
)
def test_first_figure_depends_on_model(build_model, figure):
    page = parse_page(dz.Report(sample_fits(build_model(), ["mixture"])))
    assert page.find(class_="files").a["href"] == f"{figure}.pdf"
    assert get_headings(page)[-1] == "Methods" and " nan" not in page.text


def test_write_computes_log_likelihood_once_and_keeps_user_groups(tmp_path, monkeypatch):
    data = {"y": np.linspace(-1, 1, 201), "se": np.full(201, 0.3)}
    traces = {name: dz.NormalLocation(data, name).fit(seed=1) for name in ("normal", "t")}
    traces["t"]["user_group"] = traces["t"]["observed_data"].copy()
    evaluated_fits, original_class = [], pointwise.SingleEstimateDensity

    def record_evaluation(fit):
        evaluated_fits.append(fit)
        return original_class(fit)

    monkeypatch.setattr(pointwise, "SingleEstimateDensity", record_evaluation)
    dz.Report(traces).write(tmp_path)
    assert [fit.model.effects for fit in evaluated_fits].count("normal") == 1
    assert {"user_group", "log_likelihood"} <= dz.open_trace(tmp_path / "t.nc").children.keys()


def test_report_omits_selection_model_above_cost_limit(monkeypatch):
    monkeypatch.setattr(content, "MAX_SELECTION_COST", 0)
    report = dz.Report(sample_fits(dz.NormalLocation(dz.load("passive_smoking")), ["normal"]))
    assert report.bias["estimate"].isna().tolist() == [False, True, False, False]
    assert report.bias.attrs["codes"]["selection"] == ["bias.too_large"]
    page = Page("")
    add_bias_section(page, report)
    text = BeautifulSoup(page.render_html(), "html.parser").text
    assert "dz.adjust_for_bias" in text and " nan" not in text
    assert "selection model" not in describe_bias_methods(report)
