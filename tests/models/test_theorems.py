"""Theorems 3.1 and 3.2 of the 2017 paper, on random problems."""

import numpy as np
import pytest
from montecarlo import assert_converged, assert_moments

import dpzoo as dz
from dpzoo.models.diagnostics.statistics import compute_mcse_sd


def draw_covariance(rng, size):
    factor = rng.normal(size=(size, size + 2))
    return factor @ factor.T


@pytest.mark.parametrize("equal_errors", [False, True], ids=["theorem", "corollary"])
def test_clustering_reduces_precision(equal_errors):
    rng = np.random.default_rng(1)
    for _ in range(200):
        n = rng.integers(2, 30)
        se = rng.lognormal(size=1 if equal_errors else n) * np.ones(n)
        tau, prior_sd = rng.lognormal(size=2)
        clusters = rng.integers(n - 1, size=n)  # at least two units share a cluster
        parametric = dz.location_precision(se, tau, prior_sd)
        assert dz.location_precision(se, tau, prior_sd, clusters) < parametric
        singletons = dz.location_precision(se, tau, prior_sd, rng.permutation(n))
        assert singletons == pytest.approx(parametric)


def test_equations_4_and_5_are_generalised_least_squares():
    se, clusters = np.array([0.3, 1.0, 0.5, 2.0]), np.array(["a", "b", "a", "c"])
    cov = np.diag(se**2) + 0.7**2 * (clusters[:, None] == clusters)
    expected = 1 / 9 + np.linalg.inv(cov).sum()
    assert dz.location_precision(se, 0.7, 3, clusters) == pytest.approx(expected)


def test_samplers_satisfy_theorem_3_1():
    data, priors = dz.load("teacher"), {"mu0": "normal(0, 1)", "tau": 0.3, "alpha": 2}
    normal, dp = (
        dz.NormalLocation(data, effects, priors).sample(seed=2).posterior["mu0"]
        for effects in ("normal", "dp")
    )
    precision = dz.location_precision(data["se"], 0.3, 1)
    mean = np.sum(data["y"] / (data["se"] ** 2 + 0.09)) / precision
    assert_moments(normal, mean, precision**-0.5)
    assert_converged(dp)
    assert dp.std() > precision**-0.5 + 4 * compute_mcse_sd(dp)


def test_theorem_3_2_holds_in_the_loewner_order():
    rng = np.random.default_rng(3)
    for _ in range(200):
        n, p = rng.integers(2, 20), rng.integers(1, 5)
        x = rng.normal(size=(p + rng.integers(3), p))
        arguments = (x, draw_covariance(rng, len(x)), draw_covariance(rng, p), n)
        prior = draw_covariance(rng, p)
        parametric = dz.longitudinal_precision(*arguments, prior)
        clustered = dz.longitudinal_precision(*arguments, prior, rng.integers(n - 1, size=n))
        precision_loss = np.linalg.eigvalsh(parametric - clustered)
        assert precision_loss.min() > -1e-10 and precision_loss.max() > 0
        variance_gain = np.linalg.eigvalsh(np.linalg.inv(clustered) - np.linalg.inv(parametric))
        assert variance_gain.min() > -1e-10


def test_scalar_longitudinal_precision_equals_location_precision():
    clusters = [0, 0, 1, 2, 2]
    matrix = dz.longitudinal_precision([[1]], [[0.25]], [[4]], 5, [[9]], clusters)
    assert matrix.item() == pytest.approx(dz.location_precision([0.5] * 5, 2, 3, clusters))
