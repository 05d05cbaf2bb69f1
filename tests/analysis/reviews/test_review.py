"""`dz.analyze_review` on an invented export, with a case of each kind of outcome."""

import io

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from input_errors import raises_input_error
from numpy.testing import assert_allclose

import dpzoo as dz

HEADER = (
    "Analysis group,Analysis number,Analysis name,Subgroup,Study,GIV Mean,GIV SE,"
    "Experimental mean,Experimental SD,Experimental cases,Experimental N,Control mean,Control SD,"
    "Control cases,Control N,Weight,Mean,CI start,CI end,Overall bias (judgement)\n"
)
EXPORT = (
    HEADER
    + """\
1,1,Death,Adults,A 1990,,,,,20,100,,,40,100,30,0.5,0.3157,0.7918,Low risk
1,1,Death,Adults,B 1995,,,,,10,50,,,25,50,25,0.4,0.2153,0.7431,High risk
1,1,Death,Children,C 2001,,,,,18,80,,,24,80,25,0.75,0.4428,1.2704,
1,1,Death,Children,D 2004,,,,,12,60,,,15,60,20,0.8,0.4094,1.5633,Some concerns
1,2,<script>Pain</script>,,A 1990,,,3,2,,50,4,2,,50,100,-1,-1.784,-0.216,Low risk
1,3,Mood,Early,A 1990,,,3,2,,50,4,2,,50,60,-1,-1.784,-0.216,
1,3,Mood,Early,B 1995,,,5,4,,10,7,4,,10,40,-2,-5.506,1.506,
1,3,Mood,Late,A 1990,,,2,2,,45,4,2,,45,100,-2,-2.826,-1.174,
1,4,Relapse,,A 1990,,,,,120,100,,,40,100,100,3,2,4,
1,5,Stroke,,A 1990,,,,,0,100,,,0,100,,,,,
2,1,Survival,,A 1990,-0.6931,0.25,,,,,,,,,100,0.5,0.3063,0.8162,
"""
)


def analyze(text=EXPORT, **options):
    return dz.analyze_review(io.StringIO(text), **{"seed": 1, "workers": 1} | options)


def get_rows(review, number):
    table = review.summary_of_findings
    return table[table["outcome"].str.startswith(number)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("review")


@pytest.fixture(scope="module")
def review(directory):
    return analyze(out=directory)


@pytest.fixture(scope="module")
def page(review, directory):
    return BeautifulSoup((directory / "report.html").read_text(encoding="utf-8"), "html.parser")


def test_pooled_outcome_equals_its_own_fit(review):
    overall = get_rows(review, "1.1").iloc[0]
    trace = dz.BinaryMeta(dz.read(io.StringIO(EXPORT), outcome="1.1")).fit(seed=1)
    expected = dz.compare(trace).xs("normal", level="method")[["ratio_lower", "ratio_upper"]]
    assert_allclose(overall[["lower", "upper"]].tolist(), expected.loc["pop_mean"])
    assert_allclose(
        overall[["prediction_lower", "prediction_upper"]].tolist(), expected.loc["theta_new"]
    )
    assert overall[["studies", "participants", "events"]].tolist() == [4, 580, 164]
    assert overall["control_per_1000"] == pytest.approx(350)
    assert overall["absolute_lower"] == pytest.approx(350 * (overall["lower"] - 1))


def test_heterogeneity_and_subgroup_test_match_metafor(review):
    overall, adults, children = get_rows(review, "1.1").itertuples()
    assert (adults.subgroup, children.subgroup) == ("Adults", "Children")
    assert_allclose([overall.q, overall.q_p_value], [3.582189, 0.310258], atol=1e-4)
    assert overall.subgroup_p_value == pytest.approx(0.071909, abs=1e-4)


def test_high_risk_studies_are_removed_and_counted(review):
    overall, adults, children = get_rows(review, "1.1").itertuples()
    assert (overall.high_risk_studies, overall.unjudged_studies) == (1, 1)
    trace = review.traces[f"{overall.trace}-without-high-risk"]
    assert list(trace.posterior["study"]) == ["A 1990", "C 2001", "D 2004"]
    assert overall.without_high_risk == pytest.approx(
        np.exp(np.median(trace.posterior["pop_mean"]))
    )
    assert_allclose([adults.without_high_risk, adults.without_high_risk_upper], [0.5, 0.7918], 1e-4)
    assert children.without_high_risk == children.estimate


def test_one_study_is_shown_as_that_study(review):
    (pain,) = get_rows(review, "1.2").itertuples()
    assert_allclose([pain.estimate, pain.lower, pain.upper], [-1, -1.784, -0.216], atol=1e-3)
    assert pain.method == "single study" and np.isnan([pain.prediction_lower, pain.i2]).all()


def test_unpooled_outcome_has_only_subgroups(review):
    rows = get_rows(review, "1.3")
    assert rows["level"].tolist() == ["subgroup"] * 2 and rows["studies"].tolist() == [2, 1]
    assert rows["subgroup_p_value"].isna().all()  # they share a study


def test_failed_and_inestimable_outcomes_have_reasons(review, page):
    assert list(review.failures) == ["1.4 Relapse"]
    assert review.failures["1.4 Relapse"].startswith("Row 10 (A 1990)")
    assert review.failures["1.4 Relapse"] in page.table.text
    (stroke,) = get_rows(review, "1.5").itertuples()
    assert np.isnan(stroke.estimate) and "no events" in stroke.reason


def test_unexpected_error_stops_only_its_outcome(monkeypatch):
    def raise_error(*arguments):
        raise RuntimeError("injected")

    monkeypatch.setattr("dpzoo.analysis.reviews.records._summarize_heterogeneity", raise_error)
    assert list(analyze(outcomes=["1.2", "1.5"]).failures) == ["1.2 <script>Pain</script>"]


def test_page_opens_with_a_rectangular_table_and_blank_certainty(review, page):
    assert page.h2.text == "Summary of findings" and not page("script")
    for row in page.table("tr"):
        assert sum(int(cell.get("colspan", 1)) for cell in row(["td", "th"])) == 9
    assert all(not row("td")[8].text for row in page.table("tr") if len(row("td")) == 9)
    assert review.summary_of_findings["certainty"].isna().all()


def test_every_file_is_linked_and_every_link_resolves(review, page, directory):
    links = {anchor["href"] for anchor in page("a")}
    assert all(page.find(id=link[1:]) for link in links if link.startswith("#"))
    files = {path.name for path in directory.glob("[!.]*")}
    shared_files = {"report.html", "summary_of_findings.csv", "classical.csv"}
    assert {link for link in links if not link.startswith("#")} == files - shared_files
    saved = pd.read_csv(directory / "summary_of_findings.csv")
    assert saved["outcome"].nunique() == len(page("img")) + 1 == 6
    assert dz.model_of(dz.open_trace(directory / f"{saved['trace'][0]}.nc")).n_units == 4


def test_named_hazard_ratio_applies_to_a_control_risk():
    with raises_input_error("control_risk_not_applicable"):
        analyze(outcomes="2.1", control_risk={"2.1": 0.36})
    review = analyze(outcomes="2.1", measure="2.1=hr", control_risk={"survival": 0.36})
    (row,) = review.summary_of_findings.itertuples()
    assert row.absolute_per_1000 == pytest.approx(200 - 360, abs=0.1) and not row.warnings


def test_optimal_information_size_matches_power_prop_test():
    review = analyze(outcomes="1.1", control_risk={"1.1": 0.2})
    assert review.summary_of_findings["optimal_information_size"][0] == 2 * 906


def test_single_risk_difference_is_the_observed_one():
    text = "outcome,study,events_t,n_t,events_c,n_c\nDeath,A 1990,0,8,0,10"
    (row,) = analyze(text, measure="rd").summary_of_findings.itertuples()
    assert_allclose([row.estimate, row.upper], [0, 0.193772], atol=1e-6)  # as RevMan gives


def test_row_order_and_swapped_arms_leave_the_classical_results_equivalent():
    trials = dz.load("hypericum").query("outcome == 'Response'").drop(columns="subgroup")
    names = ["outcome", "study", "events_t", "n_t", "events_c", "n_c"]
    swapped = trials.set_axis([*names[:2], *names[4:], *names[2:4]], axis=1)[::-1]
    first, second = (dz.analyze_review(data, seed=1).classical for data in (trials, swapped))
    assert_allclose(first[["estimate", "lower"]], -second[["estimate", "upper"]], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"outcomes": "1.4"}, "no_usable_outcome"),
        ({"outcomes": "1.2", "measure": "rr"}, "inapplicable_option"),
        ({"outcomes": "1.2", "follow_up": "arm"}, "inapplicable_option"),
        ({"fixed": "Subgroup"}, "inapplicable_option"),
        ({"control_risk": {"1.1": 20}}, "invalid_control_risk"),
        ({"control_risk": {"nausea": 0.2}}, "unknown_outcome"),
    ],
)
def test_invalid_options_are_rejected_before_any_output(options, code, tmp_path):
    with raises_input_error(code):
        analyze(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_command_gives_the_same_table_with_workers(run_cli, review, directory, tmp_path):
    (tmp_path / "export.csv").write_text(EXPORT)
    status, output = run_cli("review", "export.csv", "--seed", 1, "--workers", 2)
    assert status == 0 and "1.4 Relapse was not analysed" in output
    expected, actual = (
        pd.read_csv(path / "summary_of_findings.csv")
        for path in (directory, tmp_path / "results" / "export-review")
    )
    pd.testing.assert_frame_equal(
        actual.drop(columns="warnings"), expected.drop(columns="warnings")
    )
    assert "--measure OUTCOME=hr" in actual["warnings"].iloc[-1]


def test_absolute_effect_is_not_estimable_without_control_events():
    text = "outcome,study,events_t,n_t,events_c,n_c\nRash,A,2,50,0,50\nRash,B,3,50,0,50\n"
    page = analyze(text)._repr_html_()
    assert "Not estimable" in page and "No control risk given" not in page
