"""A multivariate t approximation of a few parameters' posterior, and proposals that preserve it.

Its location and scale matrix are the running mean and covariance of the warm-up states. They are
fixed after warm-up.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..jit.decorators import jit_inline, jit_kernel

ADAPTATION_SWEEPS = 300
# The first states are discarded, and the approximation is not used until it has some more.
_DISCARDED_STATE_COUNT, _MIN_STATE_COUNT = 15, 30
_INITIAL_DF = 8.0  # heavy tails allow for the error in the running moments
_MIN_VARIANCE, _MIN_RESIDUAL_VARIANCE_RATIO = 1e-200, 1e-6
_STATUS_DTYPE = np.dtype([("state_count", "i8"), ("acceptance_rate", "f8"), ("df", "f8")])


class AdaptiveProposal(NamedTuple):
    """`current` and `proposed` have every coordinate. The other arrays have only the free ones."""

    status: Any  # a mutable record of _STATUS_DTYPE
    free_index: np.ndarray
    current: np.ndarray
    proposed: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray  # lower triangle only
    cholesky_factor: np.ndarray
    residual: np.ndarray  # scratch space


def create_adaptive_proposal(is_free: Sequence[bool]) -> AdaptiveProposal:
    free_index = np.flatnonzero(is_free)
    current, proposed, mean, residual = np.zeros((4, len(is_free)))
    covariance, cholesky_factor = np.zeros((2, len(is_free), len(is_free)))
    status = np.array([(0, 0.0, _INITIAL_DF)], _STATUS_DTYPE)[0]
    return AdaptiveProposal(
        status, free_index, current, proposed, mean, covariance, cholesky_factor, residual
    )


def restart_adaptation(proposal: AdaptiveProposal) -> None:
    proposal.status["state_count"], proposal.status["df"] = 0, _INITIAL_DF


@jit_inline
def is_adapting(proposal: AdaptiveProposal) -> bool:
    return proposal.status.state_count < ADAPTATION_SWEEPS and len(proposal.free_index) > 0


@jit_inline
def is_initialized(proposal: AdaptiveProposal) -> bool:
    return proposal.status.state_count >= _MIN_STATE_COUNT


@jit_inline
def adapt_proposal(proposal: AdaptiveProposal, is_accepted: bool) -> None:
    """Add `current` to the running moments, and `is_accepted` to the running acceptance rate."""
    status = proposal.status
    # The weight of a state is proportional to its index, which discounts the initial transient.
    gain = 2 / (2 + max(status.state_count - _DISCARDED_STATE_COUNT, 0))
    status.state_count += 1
    status.acceptance_rate += gain * (is_accepted - status.acceptance_rate)
    update_moments(proposal, gain)


@jit_kernel
def update_moments(proposal: AdaptiveProposal, gain: float) -> None:
    """Give `current` the weight `gain` in the mean and covariance; 1 discards earlier states."""
    deviation, covariance, factor = proposal.residual, proposal.covariance, proposal.cholesky_factor
    for a, index in enumerate(proposal.free_index):
        deviation[a] = proposal.current[index] - proposal.mean[a]
        proposal.mean[a] += gain * deviation[a]
        for b in range(a + 1):
            value = (1 - gain) * (covariance[a, b] + gain * deviation[a] * deviation[b])
            covariance[a, b], floor = value, _MIN_VARIANCE + _MIN_RESIDUAL_VARIANCE_RATIO * value
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            factor[a, b] = math.sqrt(max(value, floor)) if a == b else value / factor[b, b]


@jit_kernel
def propose_point(
    rng: Generator, proposal: AdaptiveProposal, correlation: float, inflation: float
) -> float:
    """Fill `proposed` given `current`, and return the log ratio of the proposal densities.

    The t distribution is a scale mixture of normals. This draws the scale given `current`, and
    takes an autoregressive step that is reversible given that scale. A `correlation` near 1 gives a
    random walk, 0 a nearly independent draw, and a negative one an overrelaxed step.
    The scale matrix is the covariance times `inflation`.
    """
    z, factor = proposal.residual, proposal.cholesky_factor
    # At a whitened point z, the t density is proportional to (df inflation + z'z)^-shape.
    current_quadratic = proposed_quadratic = proposal.status.df * inflation
    for a, index in enumerate(proposal.free_index):
        value = proposal.current[index] - proposal.mean[a]
        for b in range(a):
            value -= factor[a, b] * z[b]
        z[a] = value / factor[a, a]
        current_quadratic += z[a] * z[a]
    shape = (proposal.status.df + len(proposal.free_index)) / 2
    chi_square = 2 * rng.standard_gamma(shape)
    sd = math.sqrt((1 - correlation * correlation) * current_quadratic / chi_square)
    for a, index in enumerate(proposal.free_index):
        z[a] = correlation * z[a] + sd * rng.standard_normal()
        proposed_quadratic += z[a] * z[a]
        value = proposal.mean[a]
        for b in range(a + 1):
            value += factor[a, b] * z[b]
        proposal.proposed[index] = value
    return shape * math.log(proposed_quadratic / current_quadratic)
