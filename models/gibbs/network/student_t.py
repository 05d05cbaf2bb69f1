"""Student's t effects in a network: one variance factor scales all of a study's contrasts.

Given the contrasts, tau and df are updated with the factors marginalized, and the factors are then
drawn from their full conditionals. eta does not change, so no likelihood is evaluated.
"""

import math

from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ...jit.elementary import log
from ..mcmc_steps import draw_acceptance, slice_sample
from ..prior_records import FIXED, compute_log_prior, compute_log_scale_prior
from ..student_t import draw_variance_factor
from .state import State
from .surrogate import compute_residual_score, condition_on_tau
from .tau_proposal import compute_log_scale_ratio

# What a move varies: tau alone, df alone, or df at a constant scale.
_TAU, _DF, _DF_AT_SCALE = range(3)


@jit_inline
def _get_dimension(state: State, study: int) -> int:
    return as_int64(state.indices.contrast_start[study + 1] - state.indices.contrast_start[study])


@jit_kernel
def _move_along(step: float, direction: int, log_tau: float, df: float) -> tuple[float, float]:
    """Return log tau and df, after a `step` in log tau or in log(df - 2)."""
    if direction == _TAU:
        return log_tau + step, df
    new_df = 2 + (df - 2) * math.exp(step)
    if direction == _DF_AT_SCALE:
        log_tau += compute_log_scale_ratio(df) - compute_log_scale_ratio(new_df)
    return log_tau, new_df


@jit_kernel
def _compute_log_target(
    step: float, state: State, direction: int, log_tau: float, df: float
) -> float:
    """`study_values` are the squared Mahalanobis distances at the tau of `state.conditional`."""
    log_tau, df = _move_along(step, direction, log_tau, df)
    if not 1e-9 < df - 2 < 1e9:
        return -math.inf
    log_precision = 2 * (state.conditional.log_tau[0] - log_tau) - math.log(df - 2)
    precision, distances, start = (
        math.exp(log_precision),
        state.study_values,
        state.indices.contrast_start,
    )
    total = 0.5 * len(state.contrast_values) * log_precision
    for study in range(len(distances)):
        total -= (
            0.5 * (df + start[study + 1] - start[study]) * log(1 + precision * distances[study])
        )
    if state.tau_prior.family != FIXED:
        total += compute_log_scale_prior(state.tau_prior, math.exp(log_tau), log_tau)
    if direction == _TAU:
        return total
    odd_ratio = math.lgamma((df + 1) / 2) - math.lgamma(df / 2)
    for study in range(len(distances)):  # log Gamma((df + dimension) / 2) - log Gamma(df / 2)
        dimension = _get_dimension(state, study)
        total += odd_ratio * (dimension % 2)
        for k in range(dimension % 2, dimension, 2):
            total += math.log((df + k) / 2)
    return total + compute_log_prior(state.df_prior, df) + math.log(df - 2)


@jit_kernel
def _draw_reflection(rng: Generator, state: State) -> float:
    """Return the step that mirrors log tau about its approximate mode, or 0 if that is rejected.

    The mode is from Newton's method, and depends on the contrasts and df but not on the current
    tau. The move is therefore its own inverse.
    """
    distances, start, df = state.study_values, state.indices.contrast_start, state.df[0]
    contrast_count, total = len(state.contrast_values), 0.0
    for study in range(len(distances)):
        total += distances[study]
    mode = 0.5 * math.log(total / contrast_count)
    for _ in range(2):
        precision, score, information = math.exp(-2 * mode) / (df - 2), -float(contrast_count), 0.0
        for study in range(len(distances)):
            fraction = 1 / (1 + precision * distances[study])
            term = (df + start[study + 1] - start[study]) * (1 - fraction)
            score += term
            information += 2 * term * fraction
        mode += min(max(score / information, -1.0), 1.0)
    arguments = state, as_int64(_TAU), state.conditional.log_tau[0], df
    log_ratio = _compute_log_target(2 * mode, *arguments) - _compute_log_target(0.0, *arguments)
    return 2 * mode if draw_acceptance(rng, log_ratio) else 0.0


@jit_kernel
def update_variance_factors(rng: Generator, state: State) -> None:
    """Update tau, df and the factors, and standardize the same contrasts for their new values."""
    conditional, noise, distances = (
        state.conditional,
        state.point.contrast_noise,
        state.study_values,
    )
    study_of_contrast, factors = state.indices.study_of_contrast, state.variance_factors
    log_tau, df = conditional.log_tau[0], state.df[0]
    inverse_variance = 2 * math.exp(-2 * log_tau)
    for study in range(len(distances)):
        distances[study] = 0.0
    for k in range(len(noise)):  # until the end, `noise` holds deviations from the prior means
        sd = conditional.sd[k]
        noise[k] = sd * (noise[k] + sd * compute_residual_score(state, k))
        distances[study_of_contrast[k]] += inverse_variance * noise[k] * noise[k]

    has_free_tau = state.tau_prior.family != FIXED
    if has_free_tau:
        log_tau += _draw_reflection(rng, state)
    if state.df_prior.family != FIXED:
        for direction in range(_DF, _DF_AT_SCALE + has_free_tau):
            step = slice_sample(rng, _compute_log_target, (state, direction, log_tau, df), 0.0, 4.0)
            log_tau, df = _move_along(step, direction, log_tau, df)
    state.df[0], ratio = df, math.exp(2 * (conditional.log_tau[0] - log_tau))
    for study in range(len(distances)):
        dimension = _get_dimension(state, study)
        factors[study] = draw_variance_factor(rng, df, ratio * distances[study], dimension)

    condition_on_tau(state, conditional, log_tau)
    for k in range(len(noise)):
        sd = conditional.sd[k]
        noise[k] = noise[k] / sd - sd * compute_residual_score(state, k)
