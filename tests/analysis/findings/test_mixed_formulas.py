"""The results of fits to the same data with different formulas."""

import pytest

import dpzoo as dz
from dpzoo.analysis.html.page import Page
from dpzoo.analysis.reports.classical_section import add_classical_section
from dpzoo.analysis.reports.methods import describe_priors


@pytest.fixture(scope="module")
def fits():
    data = dz.load("bcg")
    models = {
        "regression": dz.BinaryMeta(data, fixed="latitude"),
        "normal": dz.BinaryMeta(data),
        "dp": dz.BinaryMeta(data, "dp"),
    }
    return {name: model.sample(seed=1) for name, model in models.items()}


def test_pooled_effect_is_never_compared_with_an_intercept(fits):
    assert "times as long as with normal effects" in " ".join(dz.findings(fits).details)
    details = dz.findings({name: fits[name] for name in ("regression", "dp")}).details
    assert "times as long" not in " ".join(details)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("regression", "normal"), "residual heterogeneity, except with normal effects."),
        (("normal", "regression"), "With regression, the SD and I² describe the residual"),
    ],
)
def test_heterogeneity_is_residual_only_with_moderators(fits, names, expected):
    report, page = dz.Report({name: fits[name] for name in names}), Page("")
    assert "Between-study SD" in report.findings.table[""].tolist()
    assert "Only with regression is the heterogeneity residual" in report.findings.caption
    add_classical_section(page, report)
    assert expected in page.render_html()


def test_unused_columns_are_those_of_the_primary_model(fits):
    (note,) = dz.findings(fits).notes
    assert "allocation" in note and "latitude" not in note


def test_shared_priors_are_described_first(fits):
    assert next(describe_priors(fits)).startswith("The priors were")


@pytest.fixture(scope="module")
def growth_fits():
    options = {
        "common slope": {},
        "interaction": {"fixed": "sex + sex:time"},
        "fixed slope": {"random": "1", "fixed": "time"},
    }
    return {
        name: dz.Longitudinal(dz.load("orthodont"), **keywords).sample(seed=1)
        for name, keywords in options.items()
    }


def test_slope_is_the_same_estimand_under_every_formula(growth_fits):
    findings = dz.findings(growth_fits, threshold=0.5)
    (estimand,) = findings.estimands.primary_estimands
    expected = dz.contrast(growth_fits, {"time": 9}, {"time": 8})["median"].tolist()
    rows = dz.compare(growth_fits, threshold=0.5).loc[estimand.quantity.name]
    assert rows["median"].tolist() == pytest.approx(expected)
    assert not any(item.estimates_differ for item in findings.agreement.discrepancies)


def test_plots_omit_a_fit_without_the_coefficient(growth_fits):
    for coef, expected_count in ((None, 2), ("time", 2), ("intercept", 3)):
        for plot in (dz.plot_effects, dz.plot_forest):
            assert len(plot(growth_fits, coef=coef).legends[0].get_texts()) == expected_count
