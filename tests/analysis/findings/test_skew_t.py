"""Skew-t effects in sentences and marginal means."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import dpzoo as dz
from dpzoo.analysis.estimands.marginal_means import compute_marginal_means

QUANTILES = (np.arange(60) + 0.5) / 60


def fit_effects(y):
    return dz.NormalLocation({"y": y, "se": np.full(len(y), 0.05)}, "skew_t").sample(seed=1)


@pytest.mark.parametrize(("sign", "expected"), [(1, "high values"), (-1, "low values")])
def test_answer_names_the_longer_tail(sign, expected):
    answer = " ".join(dz.findings(fit_effects(sign * stats.expon.ppf(QUANTILES))).answer)
    assert f"have a longer tail of {expected}" in answer


def test_normal_effects_get_no_claim_of_skew_or_heavy_tails():
    results = dz.findings(fit_effects(stats.norm.ppf(QUANTILES)))
    assert "tail" not in results.text() and "may be symmetric" in " ".join(results.details)


def test_caption_qualifies_the_sd_of_very_heavy_tails():
    results = dz.findings(fit_effects(0.3 * stats.t.ppf(QUANTILES, 1.3)))
    assert "overstate how much most studies differ" in results.caption
    assert "downweighted as outliers" in " ".join(results.details)


@pytest.mark.parametrize(("df", "skew"), [(2.5, 0.95), (8, -0.8)])
def test_average_proportion_matches_simulation(df, skew):
    priors = {"df": df, "skew": skew, "tau": 2}
    fit = dz.OneArm(dz.load("vasospasm"), "skew_t", priors).sample(seed=1)
    rng = np.random.default_rng(1)
    simulated = expit(fit.draw_population(rng, 3).draw_effects(rng, 400_000)[..., 0])
    standard_error = simulated.std(axis=1) / np.sqrt(simulated.shape[1])
    error = compute_marginal_means(fit, [{}], 3)[:, 0] - simulated.mean(axis=1)
    assert np.all(np.abs(error) < 4 * standard_error)
