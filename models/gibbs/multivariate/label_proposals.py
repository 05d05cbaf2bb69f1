"""Metropolis-Hastings proposals of cluster labels, vectorized over a batch of subjects.

The update conditions on the fixed effects and the occupied atoms, and marginalizes the subject
effects and the unoccupied atoms. A subject's score for a cluster is its log-likelihood at that
atom, minus its log marginal likelihood as a singleton. Its full conditional is proportional to
size exp(score), or to alpha for a new cluster (Neal 2000, algorithm 2). Under truncation the
stick-breaking weights replace the sizes and alpha.

The proposal approximates the full conditional in two ways: it uses `approximate_exp`, and it counts
only the subjects outside the batch. It therefore does not depend on the batch's labels, and is an
independence proposal. Moves into or out of a cluster whose other members are all in the batch are
rejected.

Under truncation every available atom may fit a subject badly, and the proposal would then miss the
best one. Such a subject is drawn from its exact full conditional instead. That choice does not
depend on the batch's labels either.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_inline, jit_kernel
from ...jit.elementary import approximate_exp, exp, log
from ...jit.vector_width import prefer_wide_vectors
from ..array_helpers import CACHE_LINE_BYTES, allocate_aligned, copy_values
from ..mcmc_steps import draw_index
from ..partition.state import Partition, find_empty_cluster
from ..vectorized_draws import fill_uniform
from .arrays import swap_entries
from .hierarchy import MultivariateState

CACHE_LINE_LENGTH = CACHE_LINE_BYTES // 8  # in doubles
MIN_BATCH_COUNT = 4
MAX_CACHE_LINES_PER_BATCH = 12
FULL_SHUFFLE_THRESHOLD = 50  # with fewer subjects than this, n swaps per sweep are worth their cost
MAX_SCORE = 300.0  # proposals clip scores to ±MAX_SCORE, so that no ratio overflows
MIN_TOTAL_MASS = math.exp(50 - MAX_SCORE)  # above it, scores clipped from below are negligible
MIN_WEIGHT = 1e-306  # within the domain of `log`


class BatchProposals(NamedTuple):
    """From `constant` on, the last axis is the SIMD lane, which holds one subject of the batch."""

    batch_count: int
    order: np.ndarray  # a permutation of the subjects; batch j is order[j::batch_count]
    singleton_log_marginal: np.ndarray  # each subject's `compute_log_bayes_factor`
    outside_count: np.ndarray  # each cluster's number of subjects outside the batch
    constant: np.ndarray  # the score at an atom x is constant[0] + x' (linear - quadratic x)
    linear: np.ndarray
    quadratic: np.ndarray  # lower triangular
    score: np.ndarray  # (cluster, lane)
    cumulative: np.ndarray  # the proposal's unnormalized CDF; row 0 is a new cluster
    threshold: np.ndarray  # uniform between 0 and the total mass
    acceptance_variate: np.ndarray  # uniform between 0 and 1
    selected_row: np.ndarray  # the first row of `cumulative` above `threshold`
    use_full_conditional: np.ndarray


def allocate_batch_proposals(partition: Partition, p: int) -> BatchProposals:
    n = len(partition.label)
    capacity = len(partition.size) if partition.is_dp else 0
    padded_p = max(p, 2)  # `_accumulate_cluster` always reads two coordinates
    line_count = math.ceil(n / (MIN_BATCH_COUNT * CACHE_LINE_LENGTH))
    lane_count = CACHE_LINE_LENGTH * min(line_count, MAX_CACHE_LINES_PER_BATCH)
    return BatchProposals(
        batch_count=max(math.ceil(n / lane_count), MIN_BATCH_COUNT),
        order=np.arange(n),
        singleton_log_marginal=np.zeros(n),
        outside_count=np.zeros(capacity, int),
        constant=allocate_aligned(2, lane_count),
        linear=allocate_aligned(padded_p, lane_count),
        quadratic=allocate_aligned(padded_p, padded_p, lane_count),
        score=allocate_aligned(capacity, lane_count),
        cumulative=allocate_aligned(capacity + 1, lane_count),
        threshold=allocate_aligned(lane_count),
        acceptance_variate=allocate_aligned(lane_count),
        selected_row=allocate_aligned(lane_count).view(int),
        use_full_conditional=np.zeros(lane_count, bool),
    )


@jit_inline
def shuffle_batches(rng: Generator, proposals: BatchProposals) -> None:
    """Swap random subjects between batches, independently of their labels.

    Two subjects that always shared a batch could never form a cluster of two.
    """
    n = len(proposals.order)
    for _ in range(n if n < FULL_SHUFFLE_THRESHOLD else n // 16 + 1):
        swap_entries(proposals.order, draw_index(rng, n), draw_index(rng, n))


@jit_inline
def _gather_batch(state: MultivariateState, proposals: BatchProposals, batch: np.ndarray) -> None:
    """Copy the coefficients of each subject's score to its lane, and update `outside_count`.

    The log-likelihood at an atom x, minus that at 0, is precision (x'b - x'Z'Z x / 2), where
    `prepare_label_update` has left b in `messages.z`.
    """
    messages, precision = state.messages, state.variance.scalars.precision
    for lane, i in enumerate(batch):
        proposals.outside_count[as_uint64(state.partition.label[as_uint64(i)])] -= 1
        proposals.constant[0, lane] = -proposals.singleton_log_marginal[as_uint64(i)]
    for a in range(len(messages.z)):
        for b in range(a + 1):
            multiplier = precision / 2 if a == b else precision
            for lane, i in enumerate(batch):
                proposals.linear[a, lane] = precision * messages.z[a, as_uint64(i)]
                proposals.quadratic[a, b, lane] = multiplier * messages.cross[a, b, as_uint64(i)]


@jit_inline
def _score_higher_coordinates(proposals: BatchProposals, atoms: np.ndarray, k: int) -> None:
    """Set constant[1] to constant[0] plus the score's terms in coordinates 2 and above."""
    partial_score = proposals.constant[1]
    copy_values(proposals.constant[0], partial_score)
    for a in range(2, len(atoms)):
        for b in range(a + 1):
            x = atoms[a, k] if a == b else 0.0
            product = atoms[a, k] * atoms[b, k]
            for j in range(len(partial_score)):
                partial_score[j] += (
                    x * proposals.linear[a, j] - product * proposals.quadratic[a, b, j]
                )


@jit_inline
def _accumulate_cluster(
    proposals: BatchProposals, atoms: np.ndarray, k: int, prior_weight: float
) -> None:
    """Score cluster k and add its mass to `cumulative`, in a single pass if p <= 2."""
    if len(atoms) > 2:
        _score_higher_coordinates(proposals, atoms, k)
    partial_score = proposals.constant[int(len(atoms) > 2)]
    linear, quadratic = proposals.linear, proposals.quadratic
    x, y = atoms[0, k], atoms[min(1, len(atoms) - 1), k]
    # A cluster with no subject outside the batch is proposed as if its score were 0.
    limit = MAX_SCORE * min(proposals.outside_count[k], 1)
    for j in range(len(partial_score)):
        score = partial_score[j] + x * (linear[0, j] - x * quadratic[0, 0, j])
        score += y * (linear[1, j] - x * quadratic[1, 0, j] - y * quadratic[1, 1, j])
        proposals.score[k, j] = score
        mass = prior_weight * approximate_exp(score, limit)
        proposals.cumulative[k + 1, j] = proposals.cumulative[k, j] + mass


@jit_inline
def _flag_poor_proposals(partition: Partition, proposals: BatchProposals) -> None:
    """Set `use_full_conditional` where all scores are clipped, or most of the mass is on clusters
    with no subject outside the batch, which the batch itself may occupy."""
    unscored_mass = 0.0
    for k in range(partition.truncation_level):
        unscored_mass += partition.weight[k] * (proposals.outside_count[k] == 0)
    for j in range(len(proposals.use_full_conditional)):
        total_mass = proposals.cumulative[partition.truncation_level, j]
        proposals.use_full_conditional[j] = total_mass < 2 * unscored_mass + MIN_TOTAL_MASS


@jit_kernel
def propose_labels(
    rng: Generator, state: MultivariateState, proposals: BatchProposals, batch: np.ndarray
) -> None:
    """Draw a proposal for each subject in `batch`. Requires `prepare_label_update`."""
    prefer_wide_vectors()
    partition = state.partition
    cluster_count = partition.truncation_level or partition.scalars.count
    for k in range(cluster_count):
        proposals.outside_count[k] = partition.size[k]
    _gather_batch(state, proposals, batch)
    for j in range(len(proposals.threshold)):
        proposals.cumulative[0, j] = 0.0 if partition.truncation_level else partition.scalars.alpha
    for k in range(cluster_count):
        prior_weight = (
            partition.weight[k] if partition.truncation_level else proposals.outside_count[k]
        )
        _accumulate_cluster(proposals, state.clusters.effect, k, prior_weight)
    if partition.truncation_level:
        _flag_poor_proposals(partition, proposals)
    cumulative, threshold, row = proposals.cumulative, proposals.threshold, proposals.selected_row
    fill_uniform(rng, threshold, len(threshold))
    fill_uniform(rng, proposals.acceptance_variate, len(threshold))
    for j in range(len(row)):
        threshold[j] *= cumulative[cluster_count, j]
        row[j] = 0
    for k in range(cluster_count):  # unlike a binary search, counting vectorizes
        partial_sums = cumulative[k]
        for j in range(len(row)):
            row[j] += partial_sums[j] <= threshold[j]


@jit_inline
def _compute_importance_weight(
    partition: Partition, proposals: BatchProposals, k: int, lane: int
) -> tuple[float, float]:
    """Return (score, factor), where factor exp(score) is full conditional / proposal at k."""
    size, outside_count = partition.size[k], proposals.outside_count[k]
    if size == 0:
        return 0.0, 1.0
    if outside_count == 0:
        return 0.0, np.nan  # rejects the move
    score = proposals.score[k, lane]
    numerator = outside_count if partition.truncation_level else size
    return score, numerator / (outside_count * approximate_exp(score, MAX_SCORE))


@jit_inline
def _accept_or_reject_label(
    partition: Partition, proposals: BatchProposals, current: int, lane: int
) -> int:
    """Return the proposed label if the Metropolis-Hastings test passes, and else `current`."""
    proposed = proposals.selected_row[lane] - 1
    if proposed < 0:
        partition.scalars.search_start = 0
        proposed = find_empty_cluster(partition)
    current_score, current_factor = _compute_importance_weight(
        partition, proposals, as_uint64(current), lane
    )
    proposed_score, proposed_factor = _compute_importance_weight(
        partition, proposals, as_uint64(proposed), lane
    )
    ratio_numerator = proposed_factor * exp(proposed_score - current_score)
    if proposals.acceptance_variate[lane] * current_factor < ratio_numerator:
        return proposed
    return current


@jit_inline
def _compute_current_score(
    proposals: BatchProposals, atoms: np.ndarray, k: int, lane: int
) -> float:
    """Recompute the score if no subject outside the batch is in k: its atom may have changed."""
    if proposals.outside_count[k]:
        return proposals.score[k, lane]
    score = proposals.constant[0, lane]
    for a in range(len(atoms)):
        score += atoms[a, k] * proposals.linear[a, lane]
        for b in range(a + 1):
            score -= atoms[a, k] * atoms[b, k] * proposals.quadratic[a, b, lane]
    return score


@jit_kernel
def _draw_truncated_label(
    rng: Generator, partition: Partition, proposals: BatchProposals, atoms: np.ndarray, lane: int
) -> int:
    """Draw from the full conditional of a subject that has been removed from its cluster."""
    mass, max_log_mass, total = partition.cumulative_weight, -math.inf, 0.0
    for k in range(partition.truncation_level):
        mass[k] = _compute_current_score(proposals, atoms, k, lane) if partition.size[k] else 0.0
    for k in range(partition.truncation_level):
        mass[k] += log(max(partition.weight[k], MIN_WEIGHT))
    for k in range(partition.truncation_level):
        max_log_mass = max(max_log_mass, mass[k])
    for k in range(partition.truncation_level):
        mass[k] = exp(max(mass[k] - max_log_mass, -MAX_SCORE))
        total += mass[k]
    remaining = rng.random() * total
    for k in range(partition.truncation_level - 1):
        remaining -= mass[k]
        if remaining < 0:
            return k
    return partition.truncation_level - 1


@jit_inline
def reassign_subject(
    rng: Generator, state: MultivariateState, proposals: BatchProposals, i: int, lane: int
) -> int:
    """Update and return subject i's label. If it is a singleton, the caller must draw its atom."""
    partition, current = state.partition, state.partition.label[i]
    partition.size[as_uint64(current)] -= 1
    if proposals.use_full_conditional[lane]:
        k = _draw_truncated_label(rng, partition, proposals, state.clusters.effect, lane)
    else:
        k = _accept_or_reject_label(partition, proposals, current, lane)
    partition.size[as_uint64(k)] += 1
    partition.label[i] = k
    partition.scalars.count = max(partition.scalars.count, k + 1)
    return k
