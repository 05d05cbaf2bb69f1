"""The collapsed update of beta given the scales and the partition.

All effects are marginalized, and so is mu0 under a normal prior. The columns of [X r], where r is
the rows' means minus X beta, are pooled level by level as in the upward pass. The within-group
cross-products of the levels sum to the generalized least-squares Gram matrix [X r]' V^-1 [X r].
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ..prior_records import NORMAL
from .hierarchy import UnivariateHierarchy, get_mu0_prior

# The first axis of `ModeratorState.columns` has [X r] for the rows, its means at up to two pooled
# levels, and then these two scratch arrays.
_GRAND_MEAN, _DEVIATIONS = 3, 4

type _Triple = tuple[float, float, float]


class ModeratorState(NamedTuple):
    """X is scaled so that the prior of each coefficient in `beta` has mean 0 and variance 1."""

    beta: np.ndarray
    step: np.ndarray  # the most recently drawn increment of beta
    columns: np.ndarray  # (level, column of [X r], member of the level)
    weight: np.ndarray  # scratch space for the clusters' weights
    gram: np.ndarray  # lower triangle only
    prior_mean: np.ndarray  # 0, or that of the current component of a mixture prior
    prior_precision: np.ndarray  # likewise 1


def create_moderator_state(design: np.ndarray, beta: np.ndarray) -> ModeratorState:
    row_count, term_count = design.shape
    columns = np.zeros((_DEVIATIONS + 1, term_count + 1, row_count))
    columns[0, :term_count] = design.T
    gram = np.zeros((term_count + 1, term_count + 1))
    step, prior_mean = np.zeros((2, term_count))
    return ModeratorState(
        beta, step, columns, np.zeros(row_count), gram, prior_mean, np.ones(term_count)
    )


@jit_inline
def _add_scaled(total: _Triple, scale: float, values: _Triple) -> _Triple:
    return total[0] + scale * values[0], total[1] + scale * values[1], total[2] + scale * values[2]


@jit_inline
def _get_triple(matrix: np.ndarray, first_row: int, column: int) -> _Triple:
    """Return three consecutive elements of a column, repeating its last one if necessary."""
    last_row = len(matrix) - 1
    second_row, third_row = min(first_row + 1, last_row), min(first_row + 2, last_row)
    return matrix[first_row, column], matrix[second_row, column], matrix[third_row, column]


@jit_kernel
def _add_cross_products(moderators: ModeratorState, weight: np.ndarray, count: int) -> None:
    """Add D' diag(weight) D to `gram`, where D is the first `count` deviations.

    Each pass over D computes a 3 by 3 block, whose sums stay in registers.
    """
    deviation = moderators.columns[_DEVIATIONS]
    for a in range(0, len(deviation), 3):
        for b in range(0, a + 1, 3):
            first = second = third = (0.0, 0.0, 0.0)
            for j in range(count):
                left, right = _get_triple(deviation, a, j), _get_triple(deviation, b, j)
                first = _add_scaled(first, weight[j] * left[0], right)
                second = _add_scaled(second, weight[j] * left[1], right)
                third = _add_scaled(third, weight[j] * left[2], right)
            for row in range(a, min(a + 3, len(deviation))):
                for column in range(b, min(b + 3, row + 1)):
                    moderators.gram[row, column] += (first, second, third)[row - a][column - b]


@jit_kernel
def _pool_columns(
    moderators: ModeratorState,
    level: int,
    weight: np.ndarray,
    parent_index: np.ndarray,
    parent_weight: np.ndarray,
) -> None:
    """Fill `level + 1` with each parent's weighted means, and add the within-parent products."""
    columns = moderators.columns
    for a in range(len(moderators.gram)):
        values, parent_mean = columns[level, a], columns[level + 1, a]
        deviation = columns[_DEVIATIONS, a]
        for k in range(len(parent_weight)):
            parent_mean[k] = 0.0
        for j, k in enumerate(parent_index):
            parent_mean[k] += weight[j] * values[j]
        for k in range(len(parent_weight)):
            parent_mean[k] /= parent_weight[k]
        for j, k in enumerate(parent_index):
            deviation[j] = values[j] - parent_mean[k]
    _add_cross_products(moderators, weight, len(parent_index))


@jit_inline
def _pool_clusters(moderators: ModeratorState, hierarchy: UnivariateHierarchy, level: int) -> None:
    """Add the between-cluster products, and those of the grand mean about mu0's prior mean."""
    params, prior = hierarchy.params, get_mu0_prior(hierarchy)
    cluster_count, term_count = hierarchy.partition.scalars.count, len(moderators.beta)
    columns, weight = moderators.columns, moderators.weight
    variance, total_weight = params.error_precision * params.base_sd**2, 0.0
    for k in range(cluster_count):
        precision = hierarchy.clusters.precision[k]
        weight[k] = precision / (1 + variance * hierarchy.variance_factor[k] * precision)
        total_weight += weight[k]
    grand_mean = columns[_GRAND_MEAN, :, 0]
    for a in range(term_count + 1):
        values, deviation, weighted_sum = columns[level, a], columns[_DEVIATIONS, a], 0.0
        shift_scale = params.base_sd if a == term_count else 0.0
        for k in range(cluster_count):
            deviation[k] = values[k] - shift_scale * hierarchy.location_shift[k]
            weighted_sum += weight[k] * deviation[k]
        grand_mean[a] = center = weighted_sum / total_weight
        for k in range(cluster_count):
            deviation[k] -= center
    _add_cross_products(moderators, weight, cluster_count)
    for a in range(term_count + 1):
        columns[_DEVIATIONS, a, 0] = grand_mean[a] - (prior.a if a == term_count else 0.0)
    prior_variance = params.error_precision * prior.b**2 if prior.family == NORMAL else 0.0
    weight[0] = total_weight / (1 + total_weight * prior_variance)
    _add_cross_products(moderators, weight, as_int64(1))


@jit_inline
def _compute_gram(moderators: ModeratorState, hierarchy: UnivariateHierarchy) -> None:
    partition, term_count, level = hierarchy.partition, len(moderators.beta), 0
    for j, residual in enumerate(hierarchy.rows.mean):
        moderators.columns[0, term_count, j] = residual
    for a in range(term_count + 1):
        for b in range(a + 1):
            moderators.gram[a, b] = 0.0
    if hierarchy.params.has_grouped_rows:
        unit_precision = hierarchy.units.precision
        _pool_columns(moderators, level, hierarchy.row_weight, hierarchy.unit_index, unit_precision)
        level += 1
    if partition.is_dp:
        cluster_precision = hierarchy.clusters.precision[: partition.scalars.count]
        _pool_columns(moderators, level, hierarchy.unit_weight, partition.label, cluster_precision)
        level += 1
    _pool_clusters(moderators, hierarchy, level)


@jit_inline
def _factorize_gram(moderators: ModeratorState, error_precision: float) -> None:
    """Overwrite `gram` with the Cholesky factor L of P + X'V^-1 X, and its last row with
    u = L^-1 (X'V^-1 r - P (beta - m)), where m and P are the prior mean and precision."""
    gram, beta, term_count = moderators.gram, moderators.beta, len(moderators.beta)
    for a in range(term_count + 1):
        for b in range(min(a + 1, term_count)):
            precision, value = moderators.prior_precision[b], error_precision * gram[a, b]
            if a == b:
                value += precision
            elif a == term_count:
                value -= precision * (beta[b] - moderators.prior_mean[b])
            for c in range(b):
                value -= gram[a, c] * gram[b, c]
            gram[a, b] = math.sqrt(max(value, precision)) if a == b else value / gram[b, b]


@jit_kernel
def compute_log_prior_posterior_ratio(
    hierarchy: UnivariateHierarchy, moderators: ModeratorState
) -> float:
    """Return log p(beta) - log p(beta | rows). Adding it to the log-likelihood at the current beta
    marginalizes beta."""
    _compute_gram(moderators, hierarchy)
    _factorize_gram(moderators, hierarchy.params.error_precision)
    gram, term_count, total = moderators.gram, len(moderators.beta), 0.0
    for a in range(term_count):
        precision = moderators.prior_precision[a]
        total += math.log(precision / gram[a, a] ** 2) + gram[term_count, a] ** 2
        total -= precision * (moderators.beta[a] - moderators.prior_mean[a]) ** 2
    return total / 2


@jit_kernel
def draw_beta_step(
    rng: Generator, hierarchy: UnivariateHierarchy, moderators: ModeratorState, step_size: float
) -> float:
    """Draw an increment L^-T e of beta into `moderators.step`, and return its log acceptance ratio.

    If `step_size` is 0, this is a Gibbs draw: e ~ Normal(u, I), and the log ratio is 0. Otherwise
    it is a random-walk proposal: e ~ Normal(0, step_size² I), and the log ratio is u'e - e'e / 2.
    """
    _compute_gram(moderators, hierarchy)
    _factorize_gram(moderators, hierarchy.params.error_precision)
    term_count, log_ratio = len(moderators.beta), 0.0
    for a in range(term_count - 1, -1, -1):
        noise, u = rng.standard_normal(), moderators.gram[term_count, a]
        e = step_size * noise if step_size else u + noise
        log_ratio += e * (u - e / 2) if step_size else 0.0
        for b in range(a + 1, term_count):
            e -= moderators.gram[b, a] * moderators.step[b]
        moderators.step[a] = e / moderators.gram[a, a]
    return log_ratio


@jit_kernel
def apply_beta_step(
    moderators: ModeratorState, sign: float, offset: np.ndarray, row_mean: np.ndarray
) -> None:
    """Add the increment to beta (`sign` 1) or revert it (-1).

    Also updates `offset`, which is X beta, and `row_mean`, from which X beta is subtracted.
    """
    for a in range(len(moderators.beta)):
        step, x = sign * moderators.step[a], moderators.columns[0, a]
        moderators.beta[a] += step
        for j in range(len(offset)):
            offset[j] += step * x[j]
            row_mean[j] -= step * x[j]
