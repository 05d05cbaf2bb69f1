"""A Metropolis-Hastings update of all labels and atoms, for a truncated DP with no empty atom.

On precise data that posterior has isolated modes, like the local optima of k-means. No split is
possible, and a merge or a single-unit move loses too much likelihood to be accepted.

The update conditions on alpha, the scales, the stick order and the event that all R atoms are
occupied. With labels z, atoms a and unit messages f_i, its target is

    p(z, a) = P(z | alpha) prod_k Normal(a_k | mu0, base_sd) prod_i f_i(a_{z_i}).

The state is augmented with a segmentation c (see `segmentation`), drawn from r(c | a). Under r the
boundaries are independent, each weighted by the likelihood of the units below it at the lower of
two adjacent atoms, and of the others at the upper. The proposal is independent of the state:

1. c' ~ q, the tables' distribution at a random temperature;
2. a' ~ h(a' | c'), the atoms' Gaussian conditional if the segments were the clusters;
3. z' ~ g(z' | a', c'), where unit i joins atom k with probability proportional to
   size_k(c') f_i(a'_k). So z' need not be a segmentation.

The acceptance ratio is therefore W(z', a', c') / W(z, a, c), with the importance weight

    W(z, a, c) = p(z, a) r(c | a) / (q(c) h(a | c) g(z | a, c)).

The state is kept if c has an empty segment, a' is not increasing, or z' has an empty cluster: in
each case the reverse move is impossible. The j-th smallest segment of c' takes the stick of the
j-th smallest of c, ties in order of position. The reverse move inverts that bijection, so it adds
no factor, and P(z | alpha) changes little.

With moderators the modes also differ in beta, and there is a table for each of several centers
b_m (see `mode_search`). Let m be the center nearest to beta. The proposal draws m' uniformly, adds
b_m' - b_m to beta, shifts mu0 by the mean change in the residuals, and uses table m' for q(c') and
r(c' | a'). It is rejected unless m' is nearest to the new beta. Exchanging m and m' inverts that
translation, whose Jacobian is 1, so p only gains the priors of beta and mu0, and the likelihood
within units.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values, sort_indices
from ..mcmc_steps import draw_index
from ..partition.state import assign_unit, compute_log_stick_prior
from ..prior_records import FIXED, compute_log_prior
from .hierarchy import UnivariateHierarchy, get_mu0_prior, run_upward_pass
from .label_ratios import compute_unit_log_likelihood, pool_units
from .messages import (
    GaussianMessages,
    compute_posterior,
    compute_within_ss,
)
from .moderators import ModeratorState, apply_beta_step
from .segmentation import (
    DRAW,
    EVALUATE,
    TEMPERATURES,
    SegmentationTables,
    create_tables,
    select_index,
    select_segmentation,
)

_STATUS_DTYPE = np.dtype(
    [
        ("previous_mu0", "f8"),
        ("is_beta_shifted", "?"),  # by the pending proposal
        ("is_initializing", "?"),  # in warm-up: accept the first valid proposal from table 0
    ],
    align=True,
)


class Reallocation(NamedTuple):
    status: Any  # a mutable record of _STATUS_DTYPE
    tables: SegmentationTables
    center: np.ndarray  # (table, term): b_m
    metric: np.ndarray  # (term, term): the quadratic form of the distance to a center
    # The remaining arrays are scratch space.
    boundary: np.ndarray
    segment_size: np.ndarray
    log_size: np.ndarray
    segment_cluster: np.ndarray  # the cluster index of each segment
    segments_by_size: np.ndarray
    clusters_by_size: np.ndarray
    previous_label: np.ndarray
    previous_atom: np.ndarray


def create_reallocation(
    unit_count: int, atom_count: int, center: np.ndarray, metric: np.ndarray
) -> Reallocation:
    """Allocate the state, with an unfilled table for each row of `center`."""
    return Reallocation(
        status=np.zeros(1, _STATUS_DTYPE)[0],
        tables=create_tables(len(center), unit_count, atom_count),
        center=center,
        metric=metric,
        boundary=np.append(np.arange(atom_count), unit_count),
        segment_size=np.zeros(atom_count),
        log_size=np.zeros(atom_count),
        segment_cluster=np.arange(atom_count),
        segments_by_size=np.arange(atom_count),
        clusters_by_size=np.arange(atom_count),
        previous_label=np.zeros(unit_count, np.int64),
        previous_atom=np.zeros(atom_count),
    )


@jit_inline
def is_reallocation_due(rng: Generator, hierarchy: UnivariateHierarchy) -> bool:
    """Return True with probability 1 / R if no atom is empty; a proposal costs about R sweeps."""
    atom_count = hierarchy.partition.truncation_level
    return hierarchy.partition.scalars.count == atom_count and rng.random() * atom_count < 1


@jit_kernel
def shift_beta(
    hierarchy: UnivariateHierarchy, moderators: ModeratorState, sign: float, offset: np.ndarray
) -> None:
    """Apply or revert `moderators.step`, shift a free mu0 with it, and recompute the messages."""
    apply_beta_step(moderators, sign, offset, hierarchy.rows.mean)
    if hierarchy.priors.mu0.family != FIXED:
        for a, step in enumerate(moderators.step):
            for j, x in enumerate(moderators.columns[0, a]):
                hierarchy.params.mu0 -= sign * step * x / (hierarchy.level_factors[j] * len(offset))
    run_upward_pass(hierarchy)


@jit_kernel
def compute_log_beta_factor(hierarchy: UnivariateHierarchy, moderators: ModeratorState) -> float:
    """Return the log priors of beta and mu0, plus the log-likelihood within units."""
    params, sum_of_squares = hierarchy.params, 0.0
    if params.has_grouped_rows:
        rows = GaussianMessages(hierarchy.row_weight, hierarchy.rows.mean)
        within_ss = compute_within_ss(rows, hierarchy.unit_index, hierarchy.units)
        sum_of_squares = params.error_precision * within_ss
    for a, value in enumerate(moderators.beta):
        sum_of_squares += moderators.prior_precision[a] * (value - moderators.prior_mean[a]) ** 2
    return compute_log_prior(get_mu0_prior(hierarchy), params.mu0) - 0.5 * sum_of_squares


@jit_kernel
def _find_nearest_center(reallocation: Reallocation, beta: np.ndarray) -> int:
    nearest, min_distance = 0, math.inf
    for table in range(len(reallocation.center)):
        center, distance = reallocation.center[table], 0.0
        for a in range(len(beta)):
            for b in range(len(beta)):
                distance += (
                    reallocation.metric[a, b] * (beta[a] - center[a]) * (beta[b] - center[b])
                )
        if distance < min_distance:
            nearest, min_distance = table, distance
    return nearest


@jit_kernel
def _select_boundaries(
    rng: Generator,
    reallocation: Reallocation,
    hierarchy: UnivariateHierarchy,
    atom: np.ndarray,
    table: int,
    is_draw: bool,
) -> float:
    """Return log r(c | a), or -inf if the atoms or the boundaries are not increasing."""
    order, log_weight = reallocation.tables.order[table], reallocation.tables.log_weight
    boundary, cluster, total = reallocation.boundary, reallocation.segment_cluster, 0.0
    for k in range(1, len(cluster)):
        lower, upper, cumulative = atom[cluster[k - 1]], atom[cluster[k]], 0.0
        for position in range(len(order) - 1):  # the last position below the boundary
            cumulative += compute_unit_log_likelihood(hierarchy, order[position], lower)
            cumulative -= compute_unit_log_likelihood(hierarchy, order[position], upper)
            log_weight[position] = cumulative
        position, logp = select_index(rng, log_weight, len(order) - 1, boundary[k] - 1, is_draw)
        boundary[k] = position + 1
        total += logp if lower < upper and boundary[k - 1] < boundary[k] else -math.inf
    return total


@jit_inline
def _match_segments_by_size(reallocation: Reallocation, is_draw: bool) -> None:
    """Store the clusters in order of their segments' sizes or, if `is_draw`, assign them so."""
    for k in range(len(reallocation.segment_size)):
        reallocation.segment_size[k] = reallocation.boundary[k + 1] - reallocation.boundary[k]
        reallocation.log_size[k] = math.log(reallocation.segment_size[k])
        reallocation.segments_by_size[k] = k
    sort_indices(reallocation.segments_by_size, reallocation.segment_size)
    for rank, k in enumerate(reallocation.segments_by_size):
        if is_draw:
            reallocation.segment_cluster[k] = reallocation.clusters_by_size[rank]
        reallocation.clusters_by_size[rank] = reallocation.segment_cluster[k]


@jit_kernel
def _select_state(
    rng: Generator,
    reallocation: Reallocation,
    hierarchy: UnivariateHierarchy,
    atom: np.ndarray,
    table: int,
    temperature_index: int,
    is_draw: bool,
) -> float:
    """Return log(W / r) of the state, after drawing c, a and z if `is_draw`."""
    params, partition, tables = hierarchy.params, hierarchy.partition, reallocation.tables
    boundary, cluster = reallocation.boundary, reallocation.segment_cluster
    total = -select_segmentation(rng, tables, table, temperature_index, boundary, is_draw)
    _match_segments_by_size(reallocation, is_draw)
    for segment, k in enumerate(cluster):
        members = tables.order[table, boundary[segment] : boundary[segment + 1]]
        precision, mean = pool_units(hierarchy, members)
        precision *= params.error_precision
        mean, sd = compute_posterior(precision, mean, params.mu0, params.base_sd**2)
        if is_draw:
            atom[k] = mean + sd * rng.standard_normal()
        total += math.log(sd) + 0.5 * ((atom[k] - mean) / sd) ** 2
        total -= 0.5 * ((atom[k] - params.mu0) / params.base_sd) ** 2
    for i in range(len(partition.label)):
        for segment, k in enumerate(cluster):
            log_likelihood = compute_unit_log_likelihood(hierarchy, i, atom[k])
            tables.log_weight[k] = reallocation.log_size[segment] + log_likelihood
        k, logp = select_index(rng, tables.log_weight, len(cluster), partition.label[i], is_draw)
        assign_unit(partition, i, k)
        total += compute_unit_log_likelihood(hierarchy, i, atom[k]) - logp
    for k in cluster:
        if partition.size[k] == 0:
            return -math.inf
    return total + compute_log_stick_prior(partition, partition.scalars.alpha)


@jit_kernel
def propose_reallocation(
    rng: Generator,
    reallocation: Reallocation,
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState | None,
    offset: np.ndarray,
    atom: np.ndarray,
) -> float:
    """Overwrite the labels, `atom`, beta and mu0 with a proposal; return its log acceptance ratio.

    The caller must then call `finish_reallocation`.
    """
    status = reallocation.status
    copy_values(hierarchy.partition.label, reallocation.previous_label)
    copy_values(atom, reallocation.previous_atom)
    status.previous_mu0, status.is_beta_shifted = hierarchy.params.mu0, False
    table = new_table = draw_index(rng, 1 if status.is_initializing else len(reallocation.center))
    temperature_index = draw_index(rng, 1 if status.is_initializing else len(TEMPERATURES))
    if moderators is not None:
        table = _find_nearest_center(reallocation, moderators.beta)
    sort_indices(reallocation.segment_cluster, atom)
    log_ratio = 0.0
    if not status.is_initializing:
        log_ratio -= _select_boundaries(rng, reallocation, hierarchy, atom, table, DRAW)
        if log_ratio == math.inf:
            return -math.inf
        log_ratio -= _select_state(
            rng, reallocation, hierarchy, atom, table, temperature_index, EVALUATE
        )
    if moderators is not None:
        for a, value in enumerate(reallocation.center[new_table]):
            origin = moderators.beta[a] if status.is_initializing else reallocation.center[table, a]
            moderators.step[a] = value - origin
        log_ratio -= compute_log_beta_factor(hierarchy, moderators)
        shift_beta(hierarchy, moderators, 1.0, offset)
        status.is_beta_shifted = True
        log_ratio += compute_log_beta_factor(hierarchy, moderators)
        if _find_nearest_center(reallocation, moderators.beta) != new_table:
            return -math.inf
    log_ratio += _select_state(
        rng, reallocation, hierarchy, atom, new_table, temperature_index, DRAW
    )
    log_ratio += _select_boundaries(rng, reallocation, hierarchy, atom, new_table, EVALUATE)
    return math.inf if status.is_initializing and log_ratio > -math.inf else log_ratio


@jit_kernel
def finish_reallocation(
    reallocation: Reallocation,
    hierarchy: UnivariateHierarchy,
    moderators: ModeratorState | None,
    offset: np.ndarray,
    atom: np.ndarray,
    is_accepted: bool,
) -> None:
    """Restore the previous state unless `is_accepted`, and recompute the messages."""
    if is_accepted:
        reallocation.status.is_initializing = False
    else:
        for i, k in enumerate(reallocation.previous_label):
            assign_unit(hierarchy.partition, i, k)
        for k, value in enumerate(reallocation.previous_atom):
            atom[k] = value
        if moderators is not None and reallocation.status.is_beta_shifted:
            apply_beta_step(moderators, -1.0, offset, hierarchy.rows.mean)
        hierarchy.params.mu0 = reallocation.status.previous_mu0
    run_upward_pass(hierarchy)
