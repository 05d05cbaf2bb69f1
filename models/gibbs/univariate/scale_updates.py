"""Collapsed updates of the scales and mu0, given the partition, beta and the variance factors.

All effects are marginalized, which avoids the funnel of the centered parameterization.

A move is a pair of subsets of the scales, (numerator, denominator), with Euclidean norms a and b.
It slice-samples q = a / b with a² + b² fixed or, if the denominator is empty, q = a / data_scale.
The map from the log scales to log q and the fixed quantities has Jacobian 1. Under a vague prior
the sampled coordinate is log q. Otherwise it is q / (1 + q), which has no long tail as q tends to
0, and whose support fits in one slice interval.

If `params.is_antithetic`, mu0 is overrelaxed and tau is usually proposed by `antithetic_tau`.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import (
    draw_acceptance,
    draw_log_sd_slice_width,
    slice_sample,
    slice_sample_interval,
)
from ..prior_records import (
    FIXED,
    GAMMA_PRECISION,
    LOG_SCALE_LIMIT,
    LOGNORMAL,
    NORMAL,
    UNIFORM,
    PriorRecord,
    compute_log_prior,
    compute_log_share_prior,
)
from .antithetic_tau import propose_antithetic_tau, tabulate_tau_density
from .hierarchy import (
    UnivariateHierarchy,
    UnivariatePriors,
    compute_mu0_message,
    get_mu0_prior,
    run_upward_pass,
)
from .messages import compute_log_marginal, compute_posterior

# Bit masks for subsets of the scales.
BASE_SD, COMPONENT_SD, ROW_SD = 1, 2, 4
TAU = BASE_SD | COMPONENT_SD
# The condition under which a move runs. If most clusters have one row, the data identify only
# tau² + row_sd², and the posterior has a ridge.
ALWAYS, FEW_CLUSTERS, MANY_CLUSTERS = range(3)
_MIN_SCALE, _MAX_SCALE = math.exp(-LOG_SCALE_LIMIT), math.exp(LOG_SCALE_LIMIT)
_MU0_CORRELATION = -0.7  # of successive standardized residuals, if mu0 is overrelaxed
_ANTITHETIC_TAU_PROBABILITY = 0.95  # otherwise slice sampling, which needs no approximation

type ScaleValues = tuple[float, float, float]  # base_sd, component_sd, row_sd


def select_scale_moves(
    priors: UnivariatePriors, is_dp: bool, has_unknown_sigma: bool
) -> np.ndarray:
    """Return rows of (numerator, denominator, condition) that together update every free scale."""
    tau_is_free = priors.tau.family != FIXED
    share_is_free = priors.between_share.family != FIXED
    row_sd_is_free = priors.row_sd.family != FIXED
    has_ridge = tau_is_free and row_sd_is_free and has_unknown_sigma
    moves = []
    if tau_is_free and share_is_free:
        moves += [(BASE_SD, 0, ALWAYS), (COMPONENT_SD, 0, ALWAYS)]
    elif share_is_free:
        moves.append((BASE_SD, COMPONENT_SD, ALWAYS))
    elif tau_is_free:
        moves.append((TAU, 0, FEW_CLUSTERS if has_ridge and not is_dp else ALWAYS))
    if row_sd_is_free:
        moves.append((ROW_SD, 0, FEW_CLUSTERS if has_ridge else ALWAYS))
    if has_ridge:
        moves.append((TAU | ROW_SD, 0, MANY_CLUSTERS))
    if tau_is_free and row_sd_is_free:
        moves.append((TAU, ROW_SD, MANY_CLUSTERS))
        if share_is_free:
            moves.append((COMPONENT_SD, ROW_SD, ALWAYS))
    return np.array(moves, np.int64).reshape(-1, 3)


@jit_inline
def get_scales(hierarchy: UnivariateHierarchy) -> ScaleValues:
    params = hierarchy.params
    return params.base_sd, params.component_sd, params.row_sd


@jit_inline
def set_scales(hierarchy: UnivariateHierarchy, scales: ScaleValues) -> None:
    """Set the scales and the error precision. The messages are not recomputed."""
    params = hierarchy.params
    params.base_sd, params.component_sd, params.row_sd = scales
    if params.has_unknown_sigma:
        params.error_precision = 1 / (scales[2] * scales[2])


@jit_inline
def _compute_norm(scales: ScaleValues, mask: int) -> float:
    """Return the Euclidean norm of the scales in `mask`."""
    base_sd, component_sd, row_sd = scales
    return math.sqrt(
        base_sd * base_sd * (mask & BASE_SD > 0)
        + component_sd * component_sd * (mask & COMPONENT_SD > 0)
        + row_sd * row_sd * (mask & ROW_SD > 0)
    )


@jit_inline
def _multiply_scales(scales: ScaleValues, mask: int, factor: float) -> ScaleValues:
    base_sd, component_sd, row_sd = scales
    return (
        base_sd * factor if mask & BASE_SD else base_sd,
        component_sd * factor if mask & COMPONENT_SD else component_sd,
        row_sd * factor if mask & ROW_SD else row_sd,
    )


@jit_inline
def _compute_bounded_log_prior(prior: PriorRecord, x: float) -> float:
    """Return log p(x), which is 0 for a fixed parameter, or -inf outside the numerical bounds."""
    if not _MIN_SCALE < x < _MAX_SCALE:
        return -math.inf
    return 0.0 if prior.family == FIXED else compute_log_prior(prior, x)


@jit_inline
def compute_scales_log_prior(hierarchy: UnivariateHierarchy, jacobian: float) -> float:
    """Return the log prior density of the log scales, plus log(`jacobian`).

    With s = between_share, the density is p(tau) tau p(s) s (1 - s) p(row_sd) row_sd.
    """
    params, priors = hierarchy.params, hierarchy.priors
    tau, total = params.base_sd, 0.0
    if params.is_mixture:
        tau = math.sqrt(params.base_sd**2 + params.component_sd**2)
        share, complement = (params.base_sd / tau) ** 2, (params.component_sd / tau) ** 2
        total += compute_log_share_prior(priors.between_share, share, complement)
    if priors.row_sd.family != FIXED:
        total += _compute_bounded_log_prior(priors.row_sd, params.row_sd)
        jacobian *= params.row_sd
    return total + _compute_bounded_log_prior(priors.tau, tau) + math.log(jacobian * tau)


@jit_inline
def compute_log_marginal_likelihood(hierarchy: UnivariateHierarchy) -> float:
    """Return log p(rows | scales); mu0 is marginalized under a normal prior, else held fixed."""
    params, prior = hierarchy.params, get_mu0_prior(hierarchy)
    total, precision, mean = compute_mu0_message(hierarchy)
    total -= 0.5 * (params.log_det + params.error_precision * params.within_ss)
    if params.has_unknown_sigma:
        total -= len(hierarchy.unit_index) * math.log(params.row_sd)
    if prior.family == NORMAL:
        return total + compute_log_marginal(precision, mean, prior.a, prior.b**2)
    return total - 0.5 * precision * (mean - params.mu0) ** 2


@jit_kernel
def _evaluate_scale_move(
    x: float,
    hierarchy: UnivariateHierarchy,
    initial_scales: ScaleValues,
    scale_move: tuple[int, int, bool],
    initial_norms: tuple[float, float],
) -> float:
    """Set the scales to the move's coordinate `x`, and return the log posterior density of `x`."""
    numerator, denominator, use_log = scale_move
    a, b = initial_norms
    params = hierarchy.params
    q = math.exp(x) if use_log else x / (1 - x)
    new_b = math.sqrt((a * a + b * b) / (1 + q * q)) if denominator else b
    scales = _multiply_scales(initial_scales, numerator, q * new_b / a)
    set_scales(hierarchy, _multiply_scales(scales, denominator, new_b / b))
    changed = numerator | denominator
    if (params.is_mixture and changed & (COMPONENT_SD | ROW_SD)) or (
        params.is_nested and changed & ROW_SD
    ):
        run_upward_pass(hierarchy)
    log_prior = compute_scales_log_prior(hierarchy, 1.0 if use_log else 1 / (x * (1 - x)))
    return log_prior + compute_log_marginal_likelihood(hierarchy)


@jit_inline
def _draw_slice_interval(
    rng: Generator, x: float, use_log: bool, sample_size: int
) -> tuple[float, float]:
    """Draw an interval around `x`, narrower for a scale estimated from a larger `sample_size`."""
    width = draw_log_sd_slice_width(rng, sample_size) if use_log else 4 / math.sqrt(sample_size)
    if not use_log and (width > 0.3 or rng.random() < 0.1):
        return 0.0, 1.0
    low = x - width * rng.random()
    return (low, low + width) if use_log else (max(low, 0.0), min(low + width, 1.0))


@jit_inline
def _is_sigma_identified_within_clusters(hierarchy: UnivariateHierarchy) -> bool:
    """Return whether clusters average two or more rows, and those rows are not all ties.

    The result does not depend on sigma, so it can select sigma's update.
    """
    params, row_count = hierarchy.params, len(hierarchy.unit_index)
    has_replicates = (
        2 * hierarchy.partition.scalars.count <= row_count
        and params.within_ss > 1e-3 * row_count * params.data_scale**2
    )
    return params.has_unknown_sigma and not params.is_mixture and has_replicates


@jit_inline
def _update_sigma(rng: Generator, hierarchy: UnivariateHierarchy) -> None:
    """Independence Metropolis-Hastings update of sigma.

    The proposal is within_ss / sigma² ~ chi², on (rows - clusters) degrees of freedom.
    """
    params, df = hierarchy.params, len(hierarchy.unit_index) - hierarchy.partition.scalars.count
    current_sigma = params.row_sd
    proposed_sigma = math.sqrt(params.within_ss / (2 * rng.standard_gamma(df / 2)))
    log_ratio = 0.0
    # The loop compiles the target once, and leaves the proposed minus the current log weight.
    for sigma in (current_sigma, proposed_sigma):
        set_scales(hierarchy, (params.base_sd, params.component_sd, sigma))
        log_proposal = -df * math.log(sigma) - 0.5 * params.error_precision * params.within_ss
        log_prior = compute_scales_log_prior(hierarchy, 1.0)
        log_target = log_prior + compute_log_marginal_likelihood(hierarchy)
        log_ratio = log_target - log_proposal - log_ratio
    if not draw_acceptance(rng, log_ratio):
        set_scales(hierarchy, (params.base_sd, params.component_sd, current_sigma))


@jit_inline
def _is_log_scale_prior(prior: PriorRecord) -> bool:
    """Return whether the prior can spread over many orders of magnitude."""
    return prior.family == GAMMA_PRECISION or prior.family == LOGNORMAL


@jit_inline
def _run_scale_move(
    rng: Generator, hierarchy: UnivariateHierarchy, numerator: int, denominator: int
) -> None:
    params, priors, changed = hierarchy.params, hierarchy.priors, numerator | denominator
    if changed == ROW_SD and _is_sigma_identified_within_clusters(hierarchy) and rng.random() < 0.9:
        _update_sigma(rng, hierarchy)
        return
    use_log = (changed & TAU > 0 and _is_log_scale_prior(priors.tau)) or (
        changed & ROW_SD > 0 and _is_log_scale_prior(priors.row_sd)
    )
    sample_size = hierarchy.partition.scalars.count
    if denominator:
        sample_size = 1
    elif numerator & ROW_SD:
        sample_size = len(hierarchy.unit_index) * (4 if params.has_unknown_sigma else 1)
    elif numerator & COMPONENT_SD and params.is_mixture:
        sample_size = len(hierarchy.partition.label)
    scales = get_scales(hierarchy)
    a = _compute_norm(scales, numerator)
    b = _compute_norm(scales, denominator) if denominator else params.data_scale
    x = math.log(a / b) if use_log else a / (a + b)
    args = hierarchy, scales, (numerator, denominator, use_log), (a, b)
    is_antithetic = params.is_antithetic & (changed == TAU) & (not use_log)
    if (
        is_antithetic
        and rng.random() < _ANTITHETIC_TAU_PROBABILITY
        and tabulate_tau_density(hierarchy)
    ):
        proposal, log_ratio = propose_antithetic_tau(rng, hierarchy, x)
        log_ratio -= _evaluate_scale_move(x, *args)
        if not draw_acceptance(rng, log_ratio + _evaluate_scale_move(proposal, *args)):
            set_scales(hierarchy, scales)
        return
    low, high = _draw_slice_interval(rng, x, use_log, sample_size)
    # The hierarchy has the scales of the last point evaluated. That point is the accepted one,
    # unless every shrinkage step was rejected and `x` is returned.
    if slice_sample_interval(rng, _evaluate_scale_move, args, x, low, high) == x:
        set_scales(hierarchy, scales)
        run_upward_pass(hierarchy)


@jit_inline
def _compute_log_mu0_target(mu0: float, prior: PriorRecord, precision: float, mean: float) -> float:
    return compute_log_prior(prior, mu0) - 0.5 * precision * (mean - mu0) ** 2


@jit_kernel
def _compute_mu0_conditional(hierarchy: UnivariateHierarchy) -> tuple[float, float]:
    """Return the mean and SD of mu0 under a normal prior, with the atoms marginalized."""
    prior = get_mu0_prior(hierarchy)
    _, precision, mean = compute_mu0_message(hierarchy)
    return compute_posterior(precision, mean, prior.a, prior.b**2)


@jit_kernel
def update_mu0(rng: Generator, hierarchy: UnivariateHierarchy) -> None:
    """Update mu0: by a Gibbs draw under a normal prior, by slice sampling under a uniform one."""
    prior, params = get_mu0_prior(hierarchy), hierarchy.params
    if prior.family == NORMAL:
        mean, sd = _compute_mu0_conditional(hierarchy)
        params.mu0 = mean + sd * rng.standard_normal()
    elif prior.family == UNIFORM:
        _, precision, mean = compute_mu0_message(hierarchy)
        width = min(12 / math.sqrt(precision), 2 * (prior.b - prior.a))
        args = prior, precision, mean
        params.mu0 = slice_sample(rng, _compute_log_mu0_target, args, params.mu0, width)


@jit_kernel
def update_scales_and_mu0(rng: Generator, hierarchy: UnivariateHierarchy) -> None:
    """Run the moves in forward or reverse order, at random.

    That makes the composition reversible, so it can be a Metropolis-Hastings proposal. Under a
    normal prior, mu0 is marginalized in every scale move and is therefore drawn last. Its
    standardized residual z is independent of the scales, so overrelaxing z commutes with the moves.
    """
    is_reversed, moves = rng.random() < 0.5, hierarchy.scale_moves
    is_mu0_first = is_reversed and hierarchy.priors.mu0.family != NORMAL
    params, z = hierarchy.params, 0.0
    if params.is_antithetic:
        mean, sd = _compute_mu0_conditional(hierarchy)
        z = _MU0_CORRELATION * (params.mu0 - mean) / sd
        z += math.sqrt(1 - _MU0_CORRELATION**2) * rng.standard_normal()
    if is_mu0_first:
        update_mu0(rng, hierarchy)
    has_many_clusters = 2 * hierarchy.partition.scalars.count > len(hierarchy.unit_index)
    skipped_condition = FEW_CLUSTERS if has_many_clusters else MANY_CLUSTERS
    for step in range(len(moves)):
        index = len(moves) - 1 - step if is_reversed else step
        if moves[index, 2] != skipped_condition:
            _run_scale_move(rng, hierarchy, moves[index, 0], moves[index, 1])
    if params.is_antithetic:
        mean, sd = _compute_mu0_conditional(hierarchy)
        params.mu0 = mean + sd * z
    elif not is_mu0_first:
        update_mu0(rng, hierarchy)
