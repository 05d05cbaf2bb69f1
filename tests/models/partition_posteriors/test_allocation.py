"""The allocation posterior against enumeration."""

import math

import numpy as np
import pytest
from montecarlo import assert_mean, assert_same_moments
from partition_references import (
    compute_group_evidence,
    normalize_weights,
)

from dpzoo.models.errors import ConvergenceWarning, InputError
from dpzoo.models.partition_posteriors.allocation import allocation_posterior

Y = [0.31, -0.52, 2.48, 3.17, 0.31, 2.48, 0.31]
N, RESOLUTION = len(Y), 0.01
MODELS = ["parametric", "dp"]


def test_dp_favors_balanced_groups():
    y = np.random.default_rng(2).normal(size=14)
    parametric, dp = (
        allocation_posterior(y, model=m, draws=10).largest @ range(15) for m in MODELS
    )
    assert dp < parametric


GROUP_PRIORS = {"mu0": [0, 1, 3], "tau": [1, 2, 0.5], "alpha": [1, 3, 0.5], "weights": [2, 1, 1]}


@pytest.mark.parametrize("model", MODELS)
def test_exact_allocation_matches_equation_13(model):
    y = np.array(Y[1:])
    actual = allocation_posterior(
        y, 3, model=model, priors=GROUP_PRIORS | {"sigma": 0.8}, resolution=RESOLUTION
    )
    bases = list(
        zip(GROUP_PRIORS["mu0"], GROUP_PRIORS["tau"], [0.8] * 3, GROUP_PRIORS["alpha"], strict=True)
    )
    joint = [
        np.prod(normalize_weights(GROUP_PRIORS["weights"])[labels])
        * math.prod(
            compute_group_evidence(model, y[labels == s].tolist(), *bases[s], RESOLUTION)
            for s in range(3)
        )
        for labels in actual.allocations
    ]
    assert len(np.unique(actual.allocations, axis=0)) == 3**6
    np.testing.assert_allclose(actual.probability, normalize_weights(joint), rtol=1e-8)
    assert actual.log_marginal == pytest.approx(math.log(sum(joint)))
    first, last = actual.allocations[:, 0], actual.allocations[:, -1]
    assert actual.together[0, -1] == pytest.approx(normalize_weights(joint) @ (first == last))
    assert actual.membership[0, 2] == pytest.approx(normalize_weights(joint) @ (first == 2))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("priors", [GROUP_PRIORS, {"sigma": "uniform(0.2, 1)"}])
def test_gibbs_allocation_matches_enumeration(model, priors):
    options = {
        "model": model,
        "priors": priors,
        "resolution": RESOLUTION,
        "draws": 10_000,
        "seed": 3,
    }
    exact, sampled = (allocation_posterior(Y, 3, method=m, **options) for m in ("exact", "gibbs"))
    posterior = sampled.trace.posterior
    labels = posterior["group"].values
    checks = [(labels[..., 0] == labels[..., j], exact.together[0, j]) for j in (1, 2, 4)]
    checks += [(labels[..., i] == 1, exact.membership[i, 1]) for i in range(N)]
    checks += [(posterior["largest"].values, exact.largest @ range(N + 1))]
    checks += [(posterior["n_groups"].values, exact.n_groups @ range(4))]
    for draws, expected in checks:
        assert_mean(draws.astype(float), expected)
    assert_same_moments(posterior["sigma"].values, exact.trace.posterior["sigma"].values)


def test_gibbs_recovers_groups_is_reproducible_and_warns_if_unconverged():
    truth = np.arange(60) % 3
    y = np.random.default_rng(4).normal(10.0 * truth)
    actual = allocation_posterior(y, 3, seed=5)
    assert actual.method == "gibbs" and not actual.diagnostics
    np.testing.assert_allclose(actual.together, truth[:, None] == truth, atol=0.01)
    with pytest.warns(ConvergenceWarning):
        first, second = (allocation_posterior(y, 5, draws=20, seed=5) for _ in range(2))
    np.testing.assert_array_equal(first.allocations, second.allocations)
    assert [diagnostic.code for diagnostic in first.diagnostics] == ["sampling.not_converged"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: allocation_posterior(Y, model="dp", priors={"alpha": 50}), "coarsely rounded"),
        (lambda: allocation_posterior(np.arange(19.0), method="exact"), "at most 262,144"),
        (lambda: allocation_posterior(Y, priors={"mu0": [1, 2, 3]}), "each of the 2 groups"),
        (lambda: allocation_posterior(Y, model="DP"), "did you mean 'dp'"),
        (lambda: allocation_posterior(Y, seed=-1), "seed"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
