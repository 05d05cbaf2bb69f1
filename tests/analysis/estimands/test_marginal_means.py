"""Marginal means, against numerical integration."""

import numpy as np
import pytest
from constant_fits import create_constant_fit
from montecarlo import compute_mean_error
from scipy import integrate, special, stats

import dpzoo as dz
from dpzoo.analysis.estimands.marginal_means import compute_marginal_means


@pytest.mark.parametrize(
    ("size", "effects", "studies", "density", "inverse_link"),
    [
        ("n", "normal", "abc", stats.norm(-1, 1.5), special.expit),
        ("n", "t", "abc", stats.t(4, -1, 1.5 * np.sqrt(0.5)), special.expit),
        ("n", "normal", "aab", stats.norm(-1, np.hypot(1.5, 2)), special.expit),
        ("time", "normal", "aab", stats.norm(-1, np.hypot(1.5, 2)), np.exp),
    ],
)
def test_marginal_mean_matches_integral(size, effects, studies, density, inverse_link):
    model = dz.OneArm({"study": list(studies), "events": [1, 5, 9], size: [20] * 3}, effects)
    result = compute_marginal_means(
        create_constant_fit(model, draw_count=8, mu0=-1.0, tau=1.5, tau_within=2.0), [{}]
    )
    exact = integrate.quad(lambda x: inverse_link(x) * density.pdf(x), -60, 60, points=[-1])[0]
    assert result == pytest.approx(np.full((8, 1), exact), rel=0.002)


@pytest.mark.parametrize("effects", ["dp", "mixture"])
def test_marginal_mean_over_clusters_matches_new_study_mean(effects):
    fit = dz.OneArm(dz.load("vasospasm"), effects).sample(seed=1)
    new_study, row = (
        special.expit(fit.posterior["theta_new"]),
        dz.predict(fit).loc["average"].iloc[0],
    )
    averages = compute_marginal_means(fit, [{}]).reshape(4, -1)
    assert abs(averages.mean() - new_study.mean()) < 4 * np.hypot(
        compute_mean_error(new_study), compute_mean_error(averages)
    )
    assert row["proportion"] == pytest.approx(np.median(averages))


def test_marginal_rate_ratio_equals_conditional_ratio():
    model = dz.Longitudinal(dz.load("epilepsy"), family="count", random="1", fixed="arm")
    fit = create_constant_fit(model, draw_count=8, pop_mean=1.0, mu0=1.0, tau=0.8, beta=-0.3)
    ratios = dz.contrast(fit, {"arm": 1}, {"arm": 0})["ratio"]
    treated, control = compute_marginal_means(fit, [{"arm": 1}, {"arm": 0}])[0]
    assert [*ratios, treated / control] == pytest.approx([np.exp(-0.3)] * 3)


def test_marginal_odds_ratio_is_attenuated():
    data = dz.load("epilepsy").assign(y=lambda d: d["y"] > 3)
    fit = create_constant_fit(
        dz.Longitudinal(data, random="1", fixed="arm"), draw_count=8, tau=3.0, beta=-2.0
    )
    probability = integrate.quad(lambda x: special.expit(x) * stats.norm.pdf(x, -2, 3), -40, 40)[0]
    ratios = dz.contrast(fit, {"arm": 1}, {"arm": 0})["ratio"].droplevel(["time", "method"])
    exact = {"contrast": np.exp(-2), "average": probability / (1 - probability)}
    assert ratios.to_dict() == pytest.approx(exact, rel=0.002)
