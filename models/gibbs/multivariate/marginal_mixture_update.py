"""The update of the DP mixture given theta, with labels marginalized; see `marginal_mixture`.

With many subjects, the labels almost determine between_share and every large cluster, so updates
that condition on them mix slowly. theta determines G's mean and covariance, but much less its
shape. This update makes moment-preserving moves of between_share, and `reversible_jump` moves.

A moment-preserving move keeps G's mean and covariance. If the major components' u have mean m and
covariance U, the points have mean rho m and covariance C C' = I + rho² U. So the points are
multiplied by M = C_new C^-1, the within-cluster factor by M^-1, and the components are shifted so
that rho_new m_new = M rho m.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from ..partition.state import update_alpha
from ..prior_records import FIXED
from .arrays import (
    multiply_matrices,
    solve_triangular_right,
    sum_logs,
    transform_columns,
)
from .covariance import unconstrain_covariance
from .hierarchy import (
    MultivariateState,
    VarianceParameters,
    constrain_variance,
)
from .labels import compact_labels_and_atoms
from .marginal_mixture import (
    MajorComponents,
    compute_rho,
    draw_member_labels,
    evaluate_mixture,
    extract_major_components,
)
from .regressions import compute_effects
from .reversible_jump import (
    compute_log_base_density,
    update_component_pair,
)
from .scale_updates import propose_share

SHARE_MOVES_PER_SWEEP = 2
MAX_PAIR_MOVES_PER_SWEEP = 30


@jit_inline
def _compute_component_moments(
    components: MajorComponents, count: int, mean: np.ndarray, cov: np.ndarray
) -> None:
    """Write m to `mean`, and the lower triangle of U to `cov`."""
    weight, u = components.weight, components.u
    for a in range(len(mean)):
        total_weight = total = 0.0
        for slot in components.order[:count]:
            total_weight += weight[slot]
            total += weight[slot] * u[slot, a]
        mean[a] = total / total_weight
        for b in range(a + 1):
            total = 0.0
            for slot in components.order[:count]:
                total += weight[slot] * (u[slot, a] - mean[a]) * (u[slot, b] - mean[b])
            cov[a, b] = total / total_weight


@jit_kernel
def _factorize_point_covariance(cov: np.ndarray, rho: float, cholesky: np.ndarray) -> None:
    """Write C, the Cholesky factor of I + rho² cov."""
    for a in range(len(cholesky)):
        for b in range(a + 1):
            value = (a == b) + rho * rho * cov[a, b]
            for c in range(b):
                value -= cholesky[a, c] * cholesky[b, c]
            cholesky[a, b] = math.sqrt(value) if a == b else value / cholesky[b, b]


@jit_kernel
def _transform_points(
    components: MajorComponents, count: int, old_rho: float, new_rho: float
) -> None:
    """Transform the points and shift the components. Writes M and M^-1 to matrix_scratch[:2]."""
    scratch, mean = components.matrix_scratch, components.vector_scratch
    transform, inverse, cov = scratch[0], scratch[1], scratch[2]
    old_cholesky, new_cholesky = scratch[3], scratch[4]
    _compute_component_moments(components, count, mean, cov)
    _factorize_point_covariance(cov, old_rho, old_cholesky)
    _factorize_point_covariance(cov, new_rho, new_cholesky)
    solve_triangular_right(new_cholesky, old_cholesky, transform)
    solve_triangular_right(old_cholesky, new_cholesky, inverse)
    transform_columns(transform, components.points, len(components.mixture_density))
    for a in range(len(mean)):
        shift = -mean[a]
        for b in range(a + 1):
            shift += transform[a, b] * mean[b] * old_rho / new_rho
        for slot in components.order[:count]:
            components.u[slot, a] += shift


@jit_kernel
def _compute_mixture_logp(
    state: MultivariateState, components: MajorComponents, count: int
) -> float:
    """Evaluate the mixture, and return the log density of the components' u and of all points."""
    rho = compute_rho(state.variance.scalars.between_share)
    evaluate_mixture(components, count, rho)
    logp = compute_log_base_density(components, components.order[:count])
    logp += sum_logs(components.mixture_density)
    for i, k in enumerate(state.partition.label):
        if not components.is_member[i]:
            for a in range(len(components.points)):
                logp -= 0.5 * (components.points[a, i] - rho * state.clusters.u[a, k]) ** 2
    return logp


@jit_inline
def _propose_cov(variance: VarianceParameters, inverse: np.ndarray, multiplier: float) -> float:
    """Write `proposed_x` for the Cholesky factor L R, where R = multiplier M^-1.

    Returns the log ratio of the priors of cov, with the Jacobian prod_j R_jj^(2 (p - j)).
    """
    proposed_factor, cholesky, p = variance.scratch[0], variance.prior.cholesky, len(inverse)
    log_ratio = -constrain_variance(variance, variance.x)
    multiply_matrices(cholesky, inverse, proposed_factor)
    log_ratio += unconstrain_covariance(cholesky, variance.proposed_x)
    for a in range(p):
        log_ratio += 2 * (p - a) * math.log(multiplier * inverse[a, a])
        for b in range(p):
            proposed_factor[a, b] *= multiplier
    log_ratio -= unconstrain_covariance(proposed_factor, variance.proposed_x)
    variance.proposed_x[-1] = variance.x[-1]
    return log_ratio + constrain_variance(variance, variance.proposed_x)


@jit_inline
def _update_share_preserving_moments(
    rng: Generator,
    state: MultivariateState,
    components: MajorComponents,
    count: int,
    move_count: int,
) -> None:
    """Make `move_count` moves, and leave the mixture evaluated at the result."""
    variance, scalars, rejected = state.variance, state.variance.scalars, False
    p, n = len(components.points), len(components.mixture_density)
    transform, inverse = components.matrix_scratch[0], components.matrix_scratch[1]
    current_logp = _compute_mixture_logp(state, components, count)
    for _ in range(move_count):
        current_share = scalars.between_share
        log_ratio = propose_share(rng, variance, rng.uniform(0.2, 1.8))
        current_rho, proposed_rho = compute_rho(current_share), compute_rho(scalars.between_share)
        if not log_ratio > -math.inf:  # or NaN
            scalars.between_share = current_share
            continue
        _transform_points(components, count, current_rho, proposed_rho)
        multiplier = math.sqrt((1 - current_share) / (1 - scalars.between_share))
        log_ratio += _propose_cov(variance, inverse, multiplier)
        for a in range(p):  # the Jacobians of the points and of m
            log_ratio += (n + 1) * math.log(transform[a, a]) + math.log(current_rho / proposed_rho)
        proposed_logp = _compute_mixture_logp(state, components, count)
        rejected = not draw_acceptance(rng, proposed_logp - current_logp + log_ratio)
        if rejected:
            scalars.between_share = current_share
            _transform_points(components, count, proposed_rho, current_rho)
        else:
            current_logp = proposed_logp
            copy_values(variance.proposed_x, variance.x)
    if rejected:
        evaluate_mixture(components, count, compute_rho(scalars.between_share))


@jit_kernel
def update_marginal_mixture(
    rng: Generator, state: MultivariateState, components: MajorComponents | None
) -> None:
    """Update alpha, between_share, cov, the major components and their labels, given theta.

    Does nothing if `components` is None or empty. The levels must be factorized again afterwards.
    """
    if components is None:  # a separate test, which numba resolves at compile time
        return
    n = len(components.mixture_density)
    if n == 0:
        return
    if state.partition.alpha_prior.family != FIXED:
        for _ in range(2):
            update_alpha(rng, state.partition)
    variance, alpha = state.variance, state.partition.scalars.alpha
    if alpha * components.min_weight > 1:  # major components are rare, and slow to find
        return
    count = extract_major_components(rng, state, components)
    if count == 0:
        return
    cov_is_free = len(variance.free_indices) == len(variance.x) - 1
    share_is_free = variance.share_prior.family != FIXED
    share_move_count = SHARE_MOVES_PER_SWEEP if share_is_free and cov_is_free else 0
    _update_share_preserving_moments(rng, state, components, count, share_move_count)
    for _ in range(min(n // 16, MAX_PAIR_MOVES_PER_SWEEP)):
        rho = compute_rho(variance.scalars.between_share)
        count = update_component_pair(rng, components, count, alpha, rho)
    draw_member_labels(rng, state, components, count)
    compact_labels_and_atoms(state)
    constrain_variance(variance, variance.x)
    compute_effects(state.clusters, state.partition.scalars.count, variance.between_factor)
