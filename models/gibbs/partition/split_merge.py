"""Split-merge proposals, which change the sizes of large clusters in one step.

Two anchor units are drawn at random. If their clusters differ, the proposal merges them. Otherwise
it splits their cluster: every other member joins the second anchor with probability p, where
p ~ Uniform(0, 1). An allocation with sizes a and b then has probability
(a - 1)! (b - 1)! / (a + b - 1)!, so the urn prior cancels except for a factor alpha.

The log acceptance ratio of a split is `log_odds` plus the log-likelihood ratio, which the sampler
supplies; that of a merge is its negative. Alpha is conditioned on, and G's weights marginalized.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import draw_index
from .state import (
    Partition,
    assign_unit,
    compute_log_stick_prior,
    renumber_clusters,
)


class SplitMergeProposal(NamedTuple):
    """A proposal to merge two clusters, or to split the first and create the second.

    For a split, `Partition.scratch` lists the cluster's members, those that move coming first.
    """

    first: int
    second: int
    is_split: bool
    moved_count: int  # the number of units that a split moves to the second cluster
    member_count: int  # the size of the cluster to split
    log_odds: float  # of the split against the merged state: prior ratio over proposal ratio


@jit_inline
def draw_split_merge_count(rng: Generator, partition: Partition) -> int:
    """Draw the number of proposals in a sweep: one per 100 units on average, and at most 8.

    With few units, single-unit moves change the cluster sizes about as fast.
    """
    return int(min(len(partition.label) / 100, 8) + rng.random())


@jit_inline
def _allocate_members(rng: Generator, partition: Partition, i: int, j: int) -> tuple[int, int]:
    """Split the cluster of anchors i and j at random, and list it in `partition.scratch`.

    j's subcluster is listed first. Returns its size, and the size of the cluster.
    """
    members, member_count, cluster = partition.scratch, 1, partition.label[i]
    for unit, k in enumerate(partition.label):
        members[member_count] = unit
        member_count += (k == cluster) & (unit != i) & (unit != j)
    members[0], members[member_count] = j, i
    moved_count, move_probability = 1, rng.random()
    for position in range(1, member_count):
        members[moved_count], members[position] = members[position], members[moved_count]
        moved_count += rng.random() < move_probability
    return moved_count, member_count + 1


@jit_inline
def _draw_empty_stick(rng: Generator, partition: Partition) -> int:
    """Return the cluster index of a random empty stick, or -1 if there is none.

    Each empty stick in turn is chosen with probability 1 / (1 + alpha), and otherwise the last.
    """
    cluster = -1
    for r in range(partition.truncation_level):
        if partition.size[partition.stick_cluster[r]] == 0:
            cluster = partition.stick_cluster[r]
            if rng.random() * (1 + partition.scalars.alpha) < 1:
                break
    return cluster


@jit_inline
def _compute_empty_stick_logp(partition: Partition, k: int) -> float:
    """Return the log probability that `_draw_empty_stick` returns k."""
    alpha, skipped_count, is_last = partition.scalars.alpha, 0, True
    for r in range(partition.truncation_level):
        if partition.size[partition.stick_cluster[r]] == 0:
            skipped_count += r < partition.stick_index[k]
            is_last &= r <= partition.stick_index[k]
    return -skipped_count * math.log1p(1 / alpha) - (0.0 if is_last else math.log1p(alpha))


@jit_inline
def _compute_truncated_log_odds(
    partition: Partition, first: int, second: int, a: int, b: int
) -> float:
    """Return the proposal's `log_odds` under truncation, for subclusters of sizes a and b."""
    size, alpha = partition.size, partition.scalars.alpha
    original_sizes = size[first], size[second]
    size[first], size[second] = a, b
    log_odds = compute_log_stick_prior(partition, alpha)
    size[first], size[second] = a + b, 0
    merged_logp = compute_log_stick_prior(partition, alpha)
    log_odds -= merged_logp + _compute_empty_stick_logp(partition, second)
    size[first], size[second] = original_sizes
    return log_odds + math.lgamma(float(a + b)) - math.lgamma(float(a)) - math.lgamma(float(b))


@jit_kernel
def propose_split_merge(rng: Generator, partition: Partition) -> SplitMergeProposal:
    """Draw a split or merge proposal. The labels are not changed."""
    unit_count = len(partition.label)
    i, j = draw_index(rng, unit_count), draw_index(rng, unit_count - 1)
    j += j >= i
    first, second = partition.label[i], partition.label[j]
    is_split, moved_count, member_count = first == second, 0, 0
    first_size, second_size = partition.size[first], partition.size[second]
    if is_split:
        moved_count, member_count = _allocate_members(rng, partition, i, j)
        second = (
            _draw_empty_stick(rng, partition)
            if partition.truncation_level
            else partition.scalars.count
        )
        first_size, second_size = member_count - moved_count, moved_count
    if not partition.truncation_level:
        log_odds = math.log(partition.scalars.alpha)
    elif second >= 0:
        log_odds = _compute_truncated_log_odds(partition, first, second, first_size, second_size)
    else:
        log_odds = -math.inf
    return SplitMergeProposal(first, second, is_split, moved_count, member_count, log_odds)


@jit_kernel
def apply_split_merge(partition: Partition, proposal: SplitMergeProposal) -> None:
    """Apply an accepted proposal to the labels, and renumber the clusters."""
    if proposal.is_split:
        for position in range(proposal.moved_count):
            assign_unit(partition, partition.scratch[position], proposal.second)
    else:
        for unit, k in enumerate(partition.label):
            partition.label[unit] = proposal.first if k == proposal.second else k
        partition.size[proposal.first] += partition.size[proposal.second]
        partition.size[proposal.second] = 0
    renumber_clusters(partition)
