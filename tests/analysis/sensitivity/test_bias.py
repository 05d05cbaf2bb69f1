"""The adjustments for publication bias, and their section of the report."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error

import dpzoo as dz
from dpzoo.analysis.html.page import Page
from dpzoo.analysis.reports.bias_section import add_bias_section
from dpzoo.models.frequentist.small_studies import compute_null_variances, extrapolate_to_no_error


@cache
def fit_passive_smoking():
    return dz.NormalLocation(dz.load("passive_smoking")).sample(seed=1)


def adjust_estimates(data, direction=None, **options):
    table = dz.adjust_for_bias(dz.NormalLocation(data, **options).sample(seed=1), direction)
    return table.set_index("method")


def test_regressions_match_weighted_least_squares_in_r():
    table = dz.adjust_for_bias(fit_passive_smoking()).set_index("method")
    assert table.index.tolist() == ["unadjusted", "selection", "pet", "peese"]
    actual = table.loc[["pet", "peese"], ["estimate", "se"]].to_numpy().ravel()
    assert actual == pytest.approx([0.0050, 0.0859, 0.1201, 0.0519], abs=1e-4)
    median = np.median(fit_passive_smoking().posterior["pop_mean"])
    assert (table["estimate"] - table["shift"]).tolist() == pytest.approx([median] * 4)


def test_direction_defaults_to_side_of_mean_and_sets_sign_of_shift():
    data = dz.load("passive_smoking")
    mirrored = adjust_estimates(data.assign(logOR=-data["logOR"]))
    assert set(mirrored["direction"]) == {"less"} and (mirrored["shift"][1:] > 0).all()
    table = dz.adjust_for_bias(fit_passive_smoking(), "less", steps=[0.025, 0.5])
    assert table["shift"][1] > 0
    assert table.attrs["codes"]["pet"] == ["bias.opposite_slope"]


def test_pet_of_standardized_differences_regresses_on_standard_error_at_no_effect():
    rng = np.random.default_rng(2)
    n = rng.integers(20, 60, 30)
    d, null_se = rng.normal(1, np.sqrt(4 / n)), np.sqrt(4 / n)
    table = dz.tidy({"y": d, "se": np.sqrt(4 / n + d**2 / (2 * n))}, measure="smd")
    pooled = extrapolate_to_no_error(dz.NormalLocation(table).likelihood, "pet")
    assert pooled.coefs[0] == pytest.approx(np.polyfit(null_se, d, 1, w=1 / null_se)[1])


def test_null_variance_of_standardized_differences_uses_sizes_of_unequal_arms():
    data = {
        "mean_t": [2.0, 0.5],
        "sd_t": [1, 1],
        "n_t": [10, 20],
        "mean_c": [0.0, 0.1],
        "sd_c": [1, 2],
        "n_c": [40, 5],
    }
    likelihood = dz.NormalLocation(dz.tidy(data, measure="smd")).likelihood
    assert compute_null_variances(likelihood) == pytest.approx([0.125, 0.25])


def test_adjustments_are_invariant_to_origin_of_moderator():
    data = dz.load("teacher")
    first, second = (
        adjust_estimates(data.assign(weeks=data["weeks"] + shift), fixed="weeks")
        for shift in (0, 2000)
    )
    assert (np.abs(first["estimate"] - second["estimate"]) < 0.1 * first["se"]).all()


def test_equal_standard_errors_leave_regressions_empty():
    table = adjust_estimates({"y": np.linspace(-0.2, 0.9, 12), "se": np.full(12, 0.2)})
    assert table["estimate"].isna().tolist() == [False, False, True, True]
    assert table.attrs["codes"]["peese"] == ["bias.no_regression"]


def test_nested_estimates_are_not_counted_as_independent():
    data = dz.load("schools")
    nested, separate = adjust_estimates(data, rho=0.5), adjust_estimates(data.drop(columns="study"))
    assert "bias.dependent_rows" in nested.attrs["codes"]["selection"]
    assert nested.loc["selection", "se"] > 1.5 * separate.loc["selection", "se"]


@pytest.mark.parametrize(
    ("model", "options", "code"),
    [
        (lambda: dz.SelectionMeta(dz.load("cdp")), {}, "already_adjusted"),
        (lambda: dz.NormalLocation({"y": [0.1, 0.5, -0.2]}), {}, "no_p_values"),
        (lambda: dz.NormalLocation(dz.load("cdp")), {"direction": "up"}, "unknown_direction"),
    ],
)
def test_inapplicable_adjustment_is_rejected(model, options, code):
    with raises_input_error(code):
        dz.adjust_for_bias(model().sample(draws=10, seed=1), **options)


def test_report_has_bias_section_from_ten_studies():
    report, page = dz.Report(fit_passive_smoking(), direction="less"), Page("")
    assert add_bias_section(page, report) is None
    assert "an odds ratio below 1" in page._repr_html_()
    pd.testing.assert_frame_equal(report.bias, dz.adjust_for_bias(fit_passive_smoking(), "less"))
    small = dz.Report(dz.NormalLocation(dz.load("passive_smoking")[:9]).sample(seed=1))
    assert small.bias is None and "at least 10" in add_bias_section(Page(""), small)
