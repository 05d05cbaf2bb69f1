"""The calibration's prior draws, against known distributions and moments."""

import numpy as np
import pytest
from scipy import stats

from dpzoo.models.random_effects.skew_t import SkewTEffects
from dpzoo.sim.calibration import prior_draws


def assert_mean(draws, expected):
    draws = np.array(draws)
    assert np.all(np.abs(draws.mean(axis=0) - expected) < 4 * stats.sem(draws))


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        ("normal(1, 2)", stats.norm(1, 2).cdf),
        ("uniform(1, 20)", stats.uniform(1, 19).cdf),
        ("halfnormal(3)", stats.halfnorm(scale=3).cdf),
        ("halfcauchy(3)", stats.halfcauchy(scale=3).cdf),
        ("halfstudent(3, 2)", lambda x: 2 * stats.t(3, scale=2).cdf(x) - 1),
        ("gamma(3, 6)", stats.gamma(3, scale=1 / 6).cdf),
        ("gamma_precision(2, 5)", lambda sd: stats.invgamma(2, scale=5).cdf(sd**2)),
    ],
)
def test_scalar_prior_draws_match_cdf(prior, cdf):
    assert (
        stats.kstest(prior_draws.draw_from_prior(np.random.default_rng(1), prior, 5000), cdf).pvalue
        > 1e-3
    )


def test_lkj_correlations_have_beta_marginals():
    rng = np.random.default_rng(2)
    draws = np.array([prior_draws.draw_correlation(rng, "lkj(2)", 3) for _ in range(3000)])
    for a, b in [(0, 1), (0, 2), (1, 2)]:
        assert stats.kstest(draws[:, a, b], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


def test_inverse_wishart_draws_have_expected_mean():
    rng, prior = np.random.default_rng(3), "inverse_wishart(9, [2, 0.5])"
    draws = [prior_draws.draw_from_prior(rng, prior, 2) for _ in range(3000)]
    assert_mean(draws, np.diag([2, 0.5]) / 6)


def test_stick_breaking_has_dp_moments():
    rng, alpha = np.random.default_rng(4), 3.0
    draws = [
        prior_draws.draw_effects(rng, 10, np.ones(1), 4 * np.eye(1), {"alpha": alpha}, None)
        for _ in range(3000)
    ]
    assert_mean([values["n_clusters"] for values in draws], np.sum(alpha / (alpha + np.arange(10))))
    assert_mean([(values["pop_mean"] - 1) ** 2 for values in draws], 4 / (alpha + 1))
    assert_mean([values["pop_sd"] ** 2 for values in draws], 4 * alpha / (alpha + 1))


def test_t_effects_have_sd_tau():
    rng = np.random.default_rng(6)
    theta = prior_draws.draw_effects(rng, 5000, np.ones(1), 4 * np.eye(1), {"df": 5}, None)["theta"]
    assert stats.kstest(theta[:, 0], stats.t(5, 1, 2 * np.sqrt(3 / 5)).cdf).pvalue > 1e-3


def test_skew_t_effects_match_population_cdf():
    rng, priors = np.random.default_rng(6), {"df": 5, "skew": -0.9}
    theta = prior_draws.draw_effects(rng, 5000, np.ones(1), 4 * np.eye(1), priors, None)["theta"]
    values = {name: np.array([float(x)]) for name, x in (priors | {"mu0": 1, "tau": 2}).items()}
    population = SkewTEffects.from_priors({}, None).draw_population(rng, values)
    assert stats.kstest(theta[:, 0], lambda x: population.compute_cdf(x)[0]).pvalue > 1e-3


def test_mixture_moments_match_unit_effects():
    rng, priors = np.random.default_rng(7), {"alpha": 2, "between_share": 0.7}
    values = prior_draws.draw_effects(rng, 20_000, np.ones(1), 4 * np.eye(1), priors, None)
    assert_mean(values["theta"], values["pop_mean"])
    assert_mean((values["theta"] - values["pop_mean"]) ** 2, values["pop_sd"] ** 2)
    assert_mean((values["theta"] - values["component_mean"]) ** 2, 4 * 0.3)


def test_last_atom_has_residual_mass():
    rng = np.random.default_rng(5)
    draws = [
        prior_draws.draw_effects(rng, 1, np.zeros(1), np.eye(1), {"alpha": 3}, 4)
        for _ in range(3000)
    ]
    assert_mean([values["cluster"] == 3 for values in draws], 0.75**3)
