"""The table and the sentence of `compare_fit`."""

from string import ascii_lowercase

import arviz as az
import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from scipy.stats import norm

import dpzoo as dz
from dpzoo.analysis.diagnostics.loo_comparison import ElpdDifference, compare_fit
from dpzoo.models.traces.groups import add_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::dpzoo.models.errors.ConvergenceWarning")


def fit_normal_and_dp(data, draws=None, **options):
    return {
        effects: dz.NormalLocation(data, effects, **options).fit(draws=draws, seed=1)
        for effects in ("normal", "dp")
    }


@pytest.fixture(scope="module")
def teacher():
    return fit_normal_and_dp(dz.load("teacher"))


def test_table_matches_arviz(teacher):
    actual = compare_fit(teacher).table
    scores = {name: az.loo(add_log_likelihood(fit), reff=1.0) for name, fit in teacher.items()}
    expected = az.compare(scores, round_to="none").loc[actual.index].rename(columns={"p": "p_loo"})
    shared = ["elpd", "se", "elpd_diff", "dse", "p_loo"]
    np.testing.assert_allclose(actual[shared], expected[shared].astype(float), atol=1e-8)


def test_insignificant_difference_is_reported_as_such(teacher):
    result = compare_fit(teacher)
    assert result.sentence.startswith("Neither fit predicts a left-out study clearly better")
    assert "Pareto" not in result.sentence
    assert result.pointwise.loc["dp", "elpd"].sum() == pytest.approx(result.table.loc["dp", "elpd"])
    assert compare_fit(dict(reversed(teacher.items()))).sentence == result.sentence


def test_two_clusters_favour_the_dp():
    y = np.random.default_rng(1).normal(2 * (np.arange(100) % 2), 0.1)
    result = compare_fit(fit_normal_and_dp({"y": y, "se": np.full(100, 0.1)}, draws=500))
    assert result.sentence.startswith("The fit with DP effects predicts a left-out study better")
    assert "only" not in result.sentence
    # Each elpd is below its family's maximum log likelihood by about its parameter count.
    mixture = np.log(norm.pdf(y, y[::2].mean(), 0.1) / 2 + norm.pdf(y, y[1::2].mean(), 0.1) / 2)
    elpd_deficit = [norm.logpdf(y, y.mean(), y.std()).sum(), mixture.sum()] - result.table["elpd"]
    assert elpd_deficit.between(0, 6).all()


@pytest.mark.parametrize(
    ("value", "se", "mcse", "is_significant", "magnitude_text"),
    [
        (5, 6, 0, False, "no larger than its error"),
        (5, 3, 4.1, False, "no larger than its error"),
        (5, 3, 0, False, "less than twice"),
        (1, 0.1, 0, False, "too small to matter"),
        (5, 2, 0, True, "more than twice its error"),
    ],
)
def test_elpd_difference_is_classified_by_its_error(
    value, se, mcse, is_significant, magnitude_text
):
    difference = ElpdDifference(value, se, mcse)
    assert difference.is_significant == is_significant
    assert magnitude_text in difference.magnitude_text
    assert ("more than twice" in difference.magnitude_text) == is_significant


def test_outlier_is_named_and_refitted_or_flagged():
    y = np.append(np.linspace(-0.15, 0.15, 26), 1.0)
    fits = fit_normal_and_dp({"study": [*ascii_lowercase, "<b>"], "y": y, "se": np.full(27, 0.1)})
    result, without_refits = compare_fit(fits), compare_fit(fits, refit=False)
    assert "One study (<b>) gives" in result.sentence
    assert result.table.loc["normal", "refitted"]
    assert "Do not rely" not in result.sentence
    assert (
        "Do not rely on this comparison: the Pareto k of 1 study (<b>)" in without_refits.sentence
    )
    assert "<b>" not in result._repr_html_()
    pd.testing.assert_frame_equal(compare_fit(fits).table, result.table)


def test_two_studies_are_not_refitted():
    result = compare_fit(
        fit_normal_and_dp({"y": [0.0, 50.0], "se": [0.1, 0.1]}, priors={"mu0": "normal(0, 500)"})
    )
    assert result.sentence == "Two studies cannot tell which fit predicts better."
    assert not result.table["refitted"].any()


def test_too_few_draws_produce_warnings():
    sentence = compare_fit(fit_normal_and_dp(dz.load("teacher"), draws=3), refit=False).sentence
    assert all(part in sentence for part in ("unknown error", "Do not rely", "failed their checks"))


def test_ties_without_standard_errors_produce_warning():
    assert (
        "tied"
        in compare_fit(fit_normal_and_dp({"y": [1.0, 2, 2, 3, 5, 4, 4, 7]}, draws=500)).sentence
    )


def test_three_fits_report_which_are_inferior(teacher):
    misspecified_fit = dz.NormalLocation(dz.load("teacher"), priors={"mu0": 2, "tau": 0.5}).fit(
        seed=1
    )
    result = compare_fit(teacher | {"far": misspecified_fit})
    assert result.table["elpd_diff"].idxmin() == "far"
    assert "predicts a left-out study better than far: its lead (" in result.sentence
    assert "It is not clearly better than" in result.sentence
    assert "only 19 studies" in result.sentence


def test_compare_fit_rejects_single_fit_and_different_data(teacher):
    with raises_input_error("too_few_fits"):
        compare_fit(teacher["dp"])
    other = dz.NormalLocation(dz.load("teacher").iloc[1:]).fit(draws=20, seed=1)
    with raises_input_error("different_data"):
        compare_fit({"dp": teacher["dp"], "other": other})
