"""The second-stage DP's sums, and the compiled normal-location sampler against them."""

import math

import numpy as np
import pytest
from montecarlo import assert_mean
from partition_references import (
    compute_normal_evidence,
    integrate_against_prior,
    iter_set_partitions,
    normalize_weights,
)
from scipy import special, stats

from dpzoo.models.errors import ConvergenceWarning, InputError
from dpzoo.models.io.datasets import load
from dpzoo.models.partition_posteriors.cluster_count import cluster_posterior
from dpzoo.models.partition_posteriors.urn import cluster_count_prior
from dpzoo.models.zoo import NormalLocation

Y, SE = np.array([0.1, 2.3, -0.4, 1.9, 5.0, 0.2]), np.array([0.3, 0.5, 1.0, 0.4, 2.0, 0.2])
COUNTS = {"successes": np.array([0, 7, 3, 40, 9, 1]), "trials": np.array([9, 9, 10, 45, 9, 30])}


def enumerate_partitions(compute_marginal, alpha):
    """(22), summed by the number of clusters."""
    totals = np.zeros(7)
    for blocks in iter_set_partitions(6):
        terms = [
            alpha * math.factorial(len(block) - 1) * compute_marginal(block) for block in blocks
        ]
        totals[len(blocks)] += math.prod(terms) / special.poch(alpha, 6)
    return totals


def assert_matches(actual, totals, rtol=1e-9):
    assert actual.method == "exact"
    np.testing.assert_allclose(actual.n_clusters, normalize_weights(totals), rtol=rtol)
    assert actual.log_marginal == pytest.approx(math.log(totals.sum()), abs=rtol)


def test_normal_posterior_matches_enumeration():
    totals = enumerate_partitions(
        lambda block: compute_normal_evidence(Y[block], 1, 2, SE[block]), 0.7
    )
    data, base = {"y": Y, "se": SE}, {"mu0": 1, "tau": 2}
    assert_matches(cluster_posterior(data, base | {"alpha": 0.7}), totals)
    alpha_free_totals = totals * special.poch(0.7, 6) / 0.7 ** np.arange(7)
    mixed = integrate_against_prior(
        stats.gamma(3),
        lambda a: alpha_free_totals * a ** np.arange(7) / special.poch(a, 6),
        1e-4,
        60,
    )
    assert_matches(cluster_posterior(data, base | {"alpha": "gamma(3, 1)"}), mixed, 1e-5)


def test_binomial_posterior_matches_enumeration():
    successes, trials = COUNTS.values()

    def compute_marginal(block):
        beta = special.beta(
            0.5 + successes[block].sum(), 2 + (trials - successes)[block].sum()
        ) / special.beta(0.5, 2)
        return special.comb(trials[block], successes[block]).prod() * beta

    assert_matches(
        cluster_posterior(COUNTS, {"a": 0.5, "b": 2, "alpha": 3}),
        enumerate_partitions(compute_marginal, 3),
    )


def test_unknown_base_matches_the_independent_reference():
    """The reference enumerates every partition of the eight trials and integrates over tau."""
    actual = cluster_posterior(
        load("bcg8_logor"), {"mu0": "normal(0, 2)", "tau": "halfnormal(0.5)"}
    )
    mean = actual.n_clusters @ np.arange(9)
    sd = math.sqrt(actual.n_clusters @ (np.arange(9) - mean) ** 2)
    moments = [mean, sd, actual.means["mu0"], actual.means["tau"]]
    assert moments == pytest.approx([3.72322, 0.878213, -0.776795, 0.6612], abs=2e-5)


def test_uninformative_data_return_prior():
    data = {"successes": np.zeros(16), "trials": np.zeros(16)}
    actual = cluster_posterior(data, {"alpha": 2.5}, method="exact")
    np.testing.assert_allclose(actual.n_clusters, cluster_count_prior(16, 2.5), rtol=1e-9)


def test_precise_data_far_from_the_base_do_not_overflow():
    y = 1e4 + np.repeat([0.0, 1.0, 2.0], 4)
    actual = cluster_posterior({"y": y, "se": np.full(12, 1e-6)}, {"mu0": 0, "tau": 1})
    assert actual.n_clusters[3] == pytest.approx(1)
    assert actual.log_marginal == pytest.approx(-0.5 * np.sum(np.unique(y) ** 2), abs=200)


@pytest.mark.parametrize(
    ("data", "priors"),
    [
        (load("teacher")[:16], {"alpha": "gamma(2, 1)"}),
        ({"y": Y}, {"tau": "halfnormal(2)"}),
        (COUNTS, {"a": "gamma(2, 1)"}),
    ],
)
def test_imputation_matches_exact_sum_within_mcse(data, priors):
    exact, actual = (
        cluster_posterior(data, priors, method=m, seed=1) for m in ("exact", "imputation")
    )
    assert abs(actual.log_marginal - exact.log_marginal) < 4 * actual.log_marginal_mcse
    common = exact.n_clusters > 0.003
    assert np.all((abs(actual.n_clusters - exact.n_clusters) < 4 * actual.n_clusters_mcse)[common])


def test_imputation_mcse_matches_empirical_sd():
    runs = [
        cluster_posterior(COUNTS, method="imputation", draws=1000, seed=seed) for seed in range(200)
    ]
    for values, errors in [
        ([run.log_marginal for run in runs], [run.log_marginal_mcse for run in runs]),
        ([run.n_clusters[3] for run in runs], [run.n_clusters_mcse[3] for run in runs]),
    ]:
        assert np.std(values) / np.mean(errors) == pytest.approx(1, abs=4 / math.sqrt(2 * 200))


def test_low_imputation_ess_warns():
    with pytest.warns(ConvergenceWarning):
        actual = cluster_posterior(load("teacher"), method="imputation", draws=100, seed=1)
    assert [diagnostic.code for diagnostic in actual.diagnostics] == [
        "partitions.low_imputation_ess"
    ]


@pytest.mark.parametrize(
    ("data", "priors"),
    [
        (load("teacher")[:16], {"mu0": 0.1, "tau": 0.5, "alpha": 2}),
        (load("teacher")[:10], {"mu0": "normal(0, 1)", "tau": "halfnormal(0.5)", "alpha": 1}),
        (
            {"y": [*Y, 5.4, 2.2, -0.1]},
            {"mu0": 1, "tau": "gamma(4, 2)", "sigma": "halfnormal(1)", "alpha": "uniform(0.5, 5)"},
        ),
    ],
)
def test_gibbs_cluster_count_matches_exact_posterior(data, priors):
    exact = cluster_posterior(data, priors, method="exact")
    draws = NormalLocation(data, "dp", priors).sample(draws=10_000, seed=1).posterior
    checks = [(draws["n_clusters"] == d, p) for d, p in enumerate(exact.n_clusters) if p > 0.003]
    checks += [(draws[name], mean) for name, mean in exact.means.items() if name in draws]
    for values, expected in checks:
        assert_mean(values.astype(float), expected)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": np.arange(30.0)}, {"method": "exact"}, "19 for the exact sum"),
        ({"y": np.arange(3000.0)}, {}, "2,000 for imputation"),
        ({"successes": [3, 1.5], "trials": [2, 4]}, {}, "(?s)row 1.*row 2"),
        ({"successes": [1, 2]}, {}, "successes and trials"),
        ({"y": Y, "se": SE}, {"priors": {"sigma": 1}}, "no such parameter"),
    ],
)
def test_invalid_input_raises_input_error(data, options, message):
    with pytest.raises(InputError, match=message):
        cluster_posterior(data, **options)
