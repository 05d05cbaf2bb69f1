"""Skew-t effects (Azzalini and Capitanio 2003), as a location-scale mixture of normals.

    atom = xi + omega X      X = skew V + sqrt(1 - skew²) Z / sqrt(W)      V = |U| / sqrt(W)

U and Z are standard normal, and W ~ Gamma(df / 2, df / 2). xi and omega are such that the atoms
have mean mu0 and SD base_sd. Given V and W an atom is normal, so every other update applies once
`set_conditional_prior` has filled the hierarchy's `location_shift` and `variance_factor`.

This module draws V and W. `skew_t_parameters` updates skew and df.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..adaptive_proposal import AdaptiveProposal, create_adaptive_proposal
from ..array_helpers import copy_values
from ..partition.random_measure import TraceBuffers
from ..prior_records import FIXED, PriorRecord, clip_to_support
from ..vectorized_draws import divide_by_chi_square
from .hierarchy import UnivariateHierarchy
from .messages import GaussianMessages

# The rows of `SkewTState.latent`. The scratch rows belong to one update at a time.
WEIGHT, HALF_T, SAVED_WEIGHT, SAVED_HALF_T, LOG_QUANTILE, POINT_MASS, FIRST_SCRATCH_ROW = range(7)
_SCRATCH_ROW_COUNT = 4


class SkewTState(NamedTuple):
    shape: Any  # a mutable record with the field `skew`
    skew_prior: PriorRecord
    latent: np.ndarray
    proposal: AdaptiveProposal  # its coordinates are in the order of `SkewTParameters`
    step_size: np.ndarray  # of the random walk in each coordinate


class SkewTParameters(NamedTuple):
    mu0: float
    tau: float
    skew: float
    df: float


def create_skew_t_state(
    rng: Generator, hierarchy: UnivariateHierarchy, skew_prior: PriorRecord
) -> SkewTState:
    priors, unit_count = hierarchy.priors, len(hierarchy.partition.label)
    shape = np.array([(clip_to_support(skew_prior, rng.uniform(-0.9, 0.9)),)], [("skew", "f8")])[0]
    latent = np.ones((FIRST_SCRATCH_ROW + _SCRATCH_ROW_COUNT, unit_count))
    latent[HALF_T], latent[POINT_MASS] = math.sqrt(2 / math.pi), 1e30
    is_free = [prior.family != FIXED for prior in (priors.mu0, priors.tau, skew_prior, priors.df)]
    data_scale = hierarchy.params["data_scale"]
    step_size = np.array([data_scale, math.sqrt(data_scale), 4, 4]) / math.sqrt(unit_count)
    return SkewTState(shape, skew_prior, latent, create_adaptive_proposal(is_free), step_size)


@jit_inline
def get_parameters(hierarchy: UnivariateHierarchy, state: SkewTState) -> SkewTParameters:
    params = hierarchy.params
    return SkewTParameters(params.mu0, params.base_sd, state.shape.skew, params.df)


@jit_kernel
def compute_standard_moments(skew: float, df: float) -> tuple[float, float]:
    """Return the mean and SD of X."""
    half_t_mean = math.sqrt(df / math.pi) * math.exp(
        math.lgamma(df / 2 - 0.5) - math.lgamma(df / 2)
    )
    mean = skew * half_t_mean
    return mean, math.sqrt(df / (df - 2) - mean * mean)


@jit_inline
def compute_location_and_scale(p: SkewTParameters) -> tuple[float, float]:
    """Return xi and omega."""
    mean, sd = compute_standard_moments(p.skew, p.df)
    return p.mu0 - p.tau * mean / sd, p.tau / sd


@jit_kernel
def set_conditional_prior(
    hierarchy: UnivariateHierarchy, state: SkewTState, p: SkewTParameters
) -> None:
    """Store `p`, and the normal prior of each atom given its V and W."""
    params = hierarchy.params
    params.mu0, params.base_sd, state.shape.skew, params.df = p
    mean, sd = compute_standard_moments(p.skew, p.df)
    weight, half_t = state.latent[WEIGHT], state.latent[HALF_T]
    factor = (1 - p.skew * p.skew) / (sd * sd)
    for k in range(len(half_t)):
        hierarchy.location_shift[k] = (p.skew * half_t[k] - mean) / sd
        hierarchy.variance_factor[k] = factor / weight[k]


@jit_kernel
def compute_half_t_conditionals(
    state: SkewTState, messages: GaussianMessages, error_precision: float, p: SkewTParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return scratch arrays m and s, such that V / s given W and its message is Normal(m, 1),
    truncated to positive values."""
    xi, omega = compute_location_and_scale(p)
    loading, weight = omega * p.skew, state.latent[WEIGHT]
    mean, sd = state.latent[FIRST_SCRATCH_ROW], state.latent[FIRST_SCRATCH_ROW + 1]
    for k in range(len(weight)):
        precision = error_precision * messages.precision[k]
        precision *= weight[k] / (weight[k] + (omega * omega - loading * loading) * precision)
        sd[k] = 1 / math.sqrt(weight[k] + loading * loading * precision)
        mean[k] = sd[k] * loading * (messages.mean[k] - xi) * precision
    return mean, sd


@jit_inline
def _draw_positive_normal(rng: Generator, mean: float) -> float:
    """Draw from Normal(`mean`, 1) truncated to positive values (Robert 1995)."""
    x, is_rejected = 0.0, True
    while is_rejected:  # a NaN is accepted, so the loop ends
        if mean > -0.25:
            # For a negative mean, only the positive half of the normal can be accepted.
            z = rng.standard_normal()
            x = mean + (abs(z) if mean <= 0 else z)
            is_rejected = x <= 0
        else:
            rate = (math.sqrt(mean * mean + 4) - mean) / 2
            x = rng.standard_exponential() / rate
            is_rejected = 2 * rng.standard_exponential() < (x - mean - rate) ** 2
    return x


@jit_kernel
def draw_half_t(
    rng: Generator,
    state: SkewTState,
    messages: GaussianMessages,
    error_precision: float,
    p: SkewTParameters,
) -> None:
    """Draw each V given its W and its message, with the atom marginalized."""
    mean, sd = compute_half_t_conditionals(state, messages, error_precision, p)
    half_t = state.latent[HALF_T]
    for k in range(len(half_t)):
        half_t[k] = sd[k] * _draw_positive_normal(rng, mean[k])


@jit_kernel
def draw_weights(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    state: SkewTState,
    atom: np.ndarray,
    p: SkewTParameters,
) -> None:
    """Draw each W given its V, its atom and `p`, and set the conditional prior."""
    xi, omega = compute_location_and_scale(p)
    weight, half_t = state.latent[WEIGHT], state.latent[HALF_T]
    for k in range(len(weight)):
        residual = (atom[k] - xi) / omega - p.skew * half_t[k]
        weight[k] = p.df + half_t[k] ** 2 + residual**2 / (1 - p.skew * p.skew)
    divide_by_chi_square(rng, weight, p.df + 2)
    for k in range(len(weight)):
        weight[k] = 1 / weight[k]
    set_conditional_prior(hierarchy, state, p)


@jit_kernel
def record_skew_t(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    state: SkewTState,
    trace: TraceBuffers,
    draw: int,
) -> None:
    """Store skew, df and the weights, and draw `theta_new`, at index `draw`."""
    p, params = get_parameters(hierarchy, state), hierarchy.params
    trace.skew[draw], trace.df[draw] = p.skew, p.df
    copy_values(state.latent[WEIGHT], trace.weight[draw])
    xi, omega = compute_location_and_scale(p)
    x = p.skew * abs(rng.standard_normal()) + math.sqrt(1 - p.skew**2) * rng.standard_normal()
    trace.theta_new[draw] = xi + omega * x * math.sqrt(p.df / (2 * rng.standard_gamma(p.df / 2)))
    if params.is_nested:
        trace.theta_new[draw] += params.row_sd * rng.standard_normal()
