"""The prior distribution of the number of clusters, against exact calculations."""

import itertools
import math

import numpy as np
import pytest
from montecarlo import compute_mean_error
from scipy import integrate, stats

import dpzoo as dz
from dpzoo.analysis.estimands.prior_posterior import (
    compute_posterior_cluster_pmf,
    compute_prior_cluster_pmf,
)


def build_uninformative_model(study_count, priors=None, **options):
    """Build a DP model whose standard errors are so large that its posterior is its prior."""
    data = {"y": np.arange(study_count), "se": np.full(study_count, 1e6)}
    priors = {"mu0": "normal(0, 1)", "tau": "halfnormal(1)"} | (priors or {})
    return dz.NormalLocation(data, "dp", priors, **options)


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [("uniform(1, 20)", stats.uniform(1, 19)), ("gamma(2, 1)", stats.gamma(2))],
)
def test_prior_cluster_count_integrates_over_alpha(prior, distribution):
    stirling_numbers = (0, 6, 11, 6, 1)

    def compute_joint_density(alpha, k):
        rising_factorial = alpha * (alpha + 1) * (alpha + 2) * (alpha + 3)
        return stirling_numbers[k] * alpha**k / rising_factorial * distribution.pdf(alpha)

    support = distribution.support()
    expected = [integrate.quad(compute_joint_density, *support, args=(k,))[0] for k in range(5)]
    model = build_uninformative_model(4, {"alpha": prior})
    assert compute_prior_cluster_pmf(model) == pytest.approx(expected, abs=1e-4)


def test_truncated_prior_cluster_count_matches_enumeration():
    study_count, atom_count, alpha = 5, 3, 2.0
    expected = np.zeros(study_count + 1)
    for labels in itertools.product(range(atom_count), repeat=study_count):
        counts = np.bincount(labels, minlength=atom_count)
        expected[len(set(labels))] += math.prod(
            stats.betabinom.pmf(counts[j], counts[j:].sum(), 1, alpha)
            / math.comb(counts[j:].sum(), counts[j])
            for j in range(atom_count - 1)
        )
    model = build_uninformative_model(study_count, {"alpha": alpha}, truncation=atom_count)
    mcse = np.sqrt(expected * (1 - expected) / 40_000)
    assert np.all(np.abs(compute_prior_cluster_pmf(model) - expected) <= 4 * mcse)


@pytest.mark.parametrize("truncation", [None, 4])
def test_posterior_cluster_count_equals_prior_for_uninformative_data(truncation):
    fit = build_uninformative_model(9, truncation=truncation).sample(seed=1)
    mean_difference = (
        compute_posterior_cluster_pmf(fit) - compute_prior_cluster_pmf(fit.model)
    ) @ np.arange(10)
    counts = fit.posterior["n_clusters"]
    assert abs(mean_difference) < 4 * math.hypot(compute_mean_error(counts), counts.std() / 200)
    assert "little information on their number" in dz.findings(fit).details[-1]
