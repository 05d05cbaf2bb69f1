"""The multiple change-point posterior against enumeration."""

import itertools
import math

import numpy as np
import pytest
from partition_references import (
    compute_group_evidence,
    integrate_against_prior,
    normalize_weights,
)
from scipy import stats

from dpzoo.models.changepoint.segments import segment_posterior
from dpzoo.models.changepoint.single_change import ChangePoint
from dpzoo.models.errors import InputError

Y = [0.31, -0.52, 2.48, 3.17, 0.31, 2.48, 0.31]
N, RESOLUTION = len(Y), 0.01
MODELS = ["parametric", "dp"]


def compute_segmentation_evidence(model, changes, mu0=1.0, tau=2.0, sigma=0.8, alpha=1.5):
    bounds = itertools.pairwise((0, *changes, N))
    return math.prod(
        compute_group_evidence(model, Y[s:t], mu0, tau, sigma, alpha, RESOLUTION) for s, t in bounds
    )


@pytest.mark.parametrize(
    ("model", "name", "prior_spec", "prior"),
    [
        ("parametric", "sigma", 0.8, None),
        ("dp", "sigma", 0.8, None),
        ("parametric", "sigma", "gamma(5, 5)", stats.gamma(5, scale=0.2)),
        ("dp", "tau", "gamma(5, 5)", stats.gamma(5, scale=0.2)),
        ("dp", "alpha", "gamma(5, 5)", stats.gamma(5, scale=0.2)),
    ],
)
def test_segments_match_enumeration(model, name, prior_spec, prior):
    weights = [4, 3, 2, 1]
    priors = {"mu0": 1, "tau": 2, "sigma": 0.8, "alpha": 1.5, "segments": weights, name: prior_spec}
    actual = segment_posterior(Y, 4, model=model, priors=priors, resolution=RESOLUTION)
    means, change_at = [], np.zeros(N + 1)
    for k in range(1, 5):
        segmentations = list(itertools.combinations(range(1, N), k - 1))

        def compute_evidences(value, segmentations=segmentations):
            return np.array(
                [
                    compute_segmentation_evidence(model, changes, **{name: value})
                    for changes in segmentations
                ]
            )

        evidences = (
            integrate_against_prior(prior, compute_evidences, 0.02, 10)
            if prior
            else compute_evidences(prior_spec)
        )
        positions = np.zeros((k - 1, N + 1))
        for changes, p in zip(segmentations, normalize_weights(evidences), strict=True):
            positions[range(k - 1), changes] += p
        np.testing.assert_allclose(actual.positions[k], positions, atol=1e-5)
        assert prior or evidences[segmentations.index(actual.best[k])] == pytest.approx(
            evidences.max(), 1e-9, 0
        )
        means.append(evidences.mean())
        change_at += actual.n_segments[k] * positions.sum(axis=0)
    np.testing.assert_allclose(np.exp(actual.log_evidence[1:]), means, rtol=1e-4)
    np.testing.assert_allclose(
        actual.n_segments[1:], normalize_weights(np.multiply(weights, means)), 1e-4
    )
    np.testing.assert_allclose(actual.change_at, change_at, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_two_segments_match_single_change(model):
    y = np.random.default_rng(1).normal(np.repeat([0, 0.4], 150))
    actual, single = segment_posterior(y, 2, model=model), ChangePoint(y).posterior(model)
    assert actual.n_segments[2] == pytest.approx(single.p_change, rel=1e-6)
    np.testing.assert_allclose(actual.positions[2][0], single.position, atol=1e-7)


def test_dp_favors_more_segments():
    y = np.random.default_rng(2).normal(size=14)
    assert [segment_posterior(y, 4, model=m).n_segments.argmax() for m in MODELS] == [1, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: segment_posterior(np.arange(6000.0), family="normal"), "the limit is 5,000"),
        (lambda: segment_posterior(Y, 8), "from 1 to 7"),
        (lambda: segment_posterior(Y, 3, priors={"segments": [1, 1]}), "3 weights"),
        (lambda: segment_posterior(Y, model="dp", priors={"alpha": 50}), "coarsely rounded"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
