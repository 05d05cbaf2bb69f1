"""A DP's antithetic updates keep its posterior, and the run's thinning keeps their benefit."""

import numpy as np
import pytest
from models.gibbs.test_exact_posteriors import (
    assert_weighted_moments,
    compute_log_urn_prior,
    enumerate_partitions,
)
from models.gibbs.test_univariate_hierarchy import make_midpoint_grid
from montecarlo import assert_mean
from scipy import stats

import dpzoo as dz

Y, SE = np.array([-1.3, -0.8, 0.1, 1.6, 2.2]), np.array([0.5, 0.3, 0.6, 0.4, 0.5])


def compute_lag_one_correlation(draws):
    ranks = stats.rankdata(draws).reshape(draws.shape)
    return np.corrcoef(ranks[:, 1:].ravel(), ranks[:, :-1].ravel())[0, 1]


@pytest.mark.parametrize(
    ("tau_prior", "tau_distribution", "unit_count"),
    [
        ("halfnormal(1)", stats.halfnorm(), 5),
        ("halfnormal(1)", stats.halfnorm(), 2),
        ("halfnormal(0.02)", stats.halfnorm(scale=0.02), 5),  # within the first cell of the knots
        ("uniform(0.9, 2)", stats.uniform(0.9, 1.1), 5),  # zero at most knots
        ("uniform(1.1, 1.11)", stats.uniform(1.1, 0.01), 5),  # zero at every knot
    ],
)
def test_posterior_matches_enumeration(tau_prior, tau_distribution, unit_count):
    y, se, alpha = Y[:unit_count], SE[:unit_count], 3.0
    low, high = tau_distribution.ppf([0, 1 - 1e-9])
    tau = low + make_midpoint_grid(high - low, 400)
    by_partition = []
    for labels in enumerate_partitions(unit_count):
        atom_cov = tau[:, None, None] ** 2 * (labels[:, None] == labels) + 4
        precision = np.linalg.inv(atom_cov + np.diag(se**2))
        log_p = compute_log_urn_prior(labels, alpha) + tau_distribution.logpdf(tau)
        log_p += (np.linalg.slogdet(precision)[1] - precision @ y @ y) / 2
        mu0_mean, mu0_variance = 4 * (precision @ y).sum(-1), 4 - 16 * precision.sum((-1, -2))
        effect_sum = (atom_cov @ precision @ y).sum(-1)
        pop_mean = (effect_sum + alpha * mu0_mean) / (unit_count + alpha)
        by_partition.append([log_p, mu0_mean, mu0_variance, pop_mean])
    log_p, mu0_mean, mu0_variance, pop_mean = np.moveaxis(by_partition, 1, 0)

    priors = {"mu0": "normal(0, 2)", "tau": tau_prior, "alpha": alpha}
    model = dz.NormalLocation({"y": y, "se": se}, "dp", priors)
    posterior = model.sample(draws=20_000, seed=1).posterior
    assert_weighted_moments(posterior["tau"], log_p, tau, name="tau")
    assert_weighted_moments(posterior["mu0"], log_p, mu0_mean, mu0_variance, name="mu0")
    expected_mean = np.average(pop_mean, weights=np.exp(log_p - log_p.max()))
    assert_mean(posterior["pop_mean"], expected_mean)


@pytest.mark.parametrize("name", ["mu0", "tau", "pop_mean"])
def test_default_draws_of_precise_studies_are_negatively_correlated(name):
    posterior = dz.BinaryMeta(dz.load("bcg"), "dp").sample(seed=1).posterior
    assert compute_lag_one_correlation(posterior[name]) < -0.1


def test_even_thinning_does_not_correlate_draws():
    posterior = dz.BinaryMeta(dz.load("bcg"), "dp").sample(draws=2500, thin=2, seed=1).posterior
    for name in ("mu0", "tau", "pop_mean"):
        assert abs(compute_lag_one_correlation(posterior[name])) < 0.2, name


@pytest.mark.parametrize("unit_count", [30, 150])
def test_extended_run_keeps_odd_thinning(unit_count):
    y = np.random.default_rng(1).normal(0, 0.5, unit_count)
    fit = dz.NormalLocation({"y": y, "se": np.full(unit_count, 0.4)}, "dp").sample(seed=1)
    assert fit.thin > 1
    assert fit.thin % 2 == 1
    assert not fit.diagnostics
