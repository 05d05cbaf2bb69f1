"""The partition of units into clusters, and the updates that involve only its prior.

Normal and t effects use the partition into singletons, which is never updated. The Dirichlet
process (DP) has the Pólya urn prior. A DP truncated at R atoms also stores each cluster's index in
the stick-breaking order. Alpha and that order are updated given the cluster sizes, with G's weights
marginalized. Label proposals are drawn from the prior; the samplers supply the likelihood ratio.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_inline, jit_kernel
from ...jit.elementary import log
from ..hierarchy_spec import HierarchySpec
from ..mcmc_steps import draw_acceptance, draw_index
from ..prior_records import (
    FIXED,
    UNIFORM,
    PriorRecord,
    clip_to_support,
    compute_log_scale_prior,
    create_prior_record,
)
from ..vectorized_draws import fill_uniform

MAX_UNOCCUPIED_ATOMS = 256  # in one draw of G
# `count` is the number of occupied clusters. `find_empty_cluster` starts at `search_start`.
# For `unoccupied_sign`, see `random_measure.draw_unoccupied_atoms`.
_SCALARS_DTYPE = np.dtype(
    [("alpha", "f8"), ("count", "i8"), ("search_start", "i8"), ("unoccupied_sign", "f8")]
)


class Partition(NamedTuple):
    """The occupied clusters have the indices 0 .. count - 1.

    Reassigning units can break that invariant, and `renumber_clusters` restores it.
    """

    scalars: Any  # a mutable record of _SCALARS_DTYPE
    is_dp: bool  # False for the fixed partition into singletons
    truncation_level: int  # R, or 0 for the untruncated DP
    alpha_prior: PriorRecord
    label: np.ndarray  # the cluster index of each unit
    size: np.ndarray  # the number of units in each cluster
    stick_index: np.ndarray  # of each cluster, empty clusters included
    stick_cluster: np.ndarray  # the inverse permutation of stick_index
    weight: np.ndarray  # G's weights, by cluster, when they have been drawn
    cumulative_weight: np.ndarray  # the cumulative sums of those weights
    scratch: np.ndarray


def create_partition(
    rng: Generator,
    unit_count: int,
    hierarchy_spec: HierarchySpec | None = None,
    init_single_cluster: bool = False,
) -> Partition:
    """Create the initial partition, with a random alpha.

    A DP starts from one cluster if `init_single_cluster`, and otherwise from as many as the
    truncation level allows. Without a prior on alpha, the partition is into singletons.
    """
    if hierarchy_spec and hierarchy_spec.alpha:
        is_dp, alpha_prior = True, create_prior_record(hierarchy_spec.alpha)
        truncation_level = hierarchy_spec.truncation_level or 0
        cluster_count = (
            1 if init_single_cluster else min(unit_count, truncation_level or unit_count)
        )
    else:
        is_dp, alpha_prior, truncation_level = False, PriorRecord(FIXED, 1.0, 1.0), 0
        cluster_count = unit_count
    if alpha_prior.family == UNIFORM:
        alpha = rng.uniform(alpha_prior.a, alpha_prior.b)
    else:
        alpha = rng.lognormal()
    scalars = (clip_to_support(alpha_prior, alpha), cluster_count, cluster_count, 0.0)
    label = np.arange(unit_count) % cluster_count
    capacity = max(unit_count + 1, truncation_level)
    return Partition(
        np.array([scalars], _SCALARS_DTYPE)[0],
        is_dp,
        truncation_level,
        alpha_prior,
        label,
        np.bincount(label, minlength=capacity),
        np.arange(capacity),
        np.arange(capacity),
        np.zeros(capacity + MAX_UNOCCUPIED_ATOMS + 1),
        np.zeros(capacity),
        np.zeros(capacity, np.int64),
    )


@jit_inline
def find_empty_cluster(partition: Partition) -> int:
    """Return the index of an empty cluster of the untruncated DP."""
    k = partition.scalars.search_start
    while partition.size[k] > 0:
        k = k + 1 if k + 1 < len(partition.size) else 0
    partition.scalars.search_start = k
    return k


@jit_inline
def draw_cluster_by_weight(rng: Generator, partition: Partition) -> int:
    """Draw a cluster of the truncated DP with the probabilities from `draw_stick_weights`."""
    u = rng.random() * partition.cumulative_weight[partition.truncation_level - 1]
    low, high = 0, partition.truncation_level - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if u < partition.cumulative_weight[middle] else (middle + 1, high)
    return low


@jit_inline
def compute_singleton_log_weight(partition: Partition) -> float:
    """Return the log of the prior ratio over the proposal ratio, for a move to a new cluster."""
    if partition.truncation_level:
        return 0.0
    return math.log(1 + partition.scalars.alpha / (len(partition.label) - 1))


@jit_inline
def draw_donors(rng: Generator, partition: Partition, log_uniform: np.ndarray) -> None:
    """Draw every unit's donor into `partition.scratch`, and the log of its acceptance variate into
    `log_uniform`. Neither depends on the labels.

    The donor determines the cluster that a unit proposes to join; see `get_proposed_cluster`. Under
    truncation it is that cluster. Under the urn it is another unit j, whose cluster is proposed.
    With the urn's probability of a new cluster, it is stored as ~j, which proposes a new cluster.

    Under the urn, one uniform variate serves three purposes. Times `unit_count` - 1, its integer
    part selects j, and its fractional part selects j or ~j. Rescaled to (0, 1) given that choice,
    the fractional part is again uniform, and is the acceptance variate.
    """
    unit_count, donor = len(partition.label), partition.scratch
    fill_uniform(rng, log_uniform, unit_count)
    if partition.truncation_level:
        for i in range(unit_count):
            donor[i] = draw_cluster_by_weight(rng, partition)
    else:
        p = partition.scalars.alpha / (unit_count - 1 + partition.scalars.alpha)
        for i in range(unit_count):
            u = log_uniform[i] * (unit_count - 1)
            j = int(u)
            u, j = u - j, j + (j >= i)
            donor[i] = ~j if u < p else j
            log_uniform[i] = u / p if u < p else (u - p) / (1 - p)
    for i in range(unit_count):
        log_uniform[i] = log(log_uniform[i])


@jit_inline
def get_proposed_cluster(partition: Partition, i: int) -> int:
    """Return unit i's proposed cluster; an empty one means a new atom.

    An occupied cluster is proposed in proportion to its prior probability: n_k under the urn, and
    w_k under truncation. The prior therefore cancels from the acceptance ratio, except for
    `compute_singleton_log_weight`, and the cost does not depend on the number of clusters. As in
    Neal's (2000) algorithm 7, a singleton always proposes to join another unit.
    """
    donor = partition.scratch[i]
    if partition.truncation_level:
        return donor
    if (donor < 0) & (partition.size[as_uint64(partition.label[i])] > 1):
        return find_empty_cluster(partition)
    return partition.label[as_uint64(max(donor, ~donor))]


@jit_inline
def assign_unit(partition: Partition, i: int, k: int, is_accepted: bool = True) -> None:
    """Assign unit i to cluster k if `is_accepted`.

    No branch or address depends on `is_accepted`, so the CPU can already start on the next unit.
    """
    old_label = partition.label[i]
    partition.size[as_uint64(old_label)] -= is_accepted
    partition.size[as_uint64(k)] += is_accepted
    partition.label[i] = old_label + is_accepted * (k - old_label)


@jit_inline
def renumber_clusters(partition: Partition) -> None:
    """Renumber the occupied clusters as 0 .. count - 1, preserving their order."""
    size, stick_index, new_label = partition.size, partition.stick_index, partition.scratch
    count, units_counted, k = 0, 0, 0
    while units_counted < len(partition.label):
        if size[k] > 0:
            units_counted += size[k]
            new_label[k] = count
            size[count], size[k] = size[k], size[count]
            stick_index[count], stick_index[k] = stick_index[k], stick_index[count]
            partition.stick_cluster[stick_index[count]] = count
            partition.stick_cluster[stick_index[k]] = k
            count += 1
        k += 1
    if count < k:
        for i in range(len(partition.label)):
            partition.label[i] = new_label[as_uint64(partition.label[i])]
    partition.scalars.count = partition.scalars.search_start = count


@jit_inline
def compute_log_rising_factorial(alpha: float, n: float) -> float:
    """Return log(Gamma(alpha + n) / Gamma(alpha)).

    For large `alpha` the difference of log-gammas cancels, and the midpoint rule is used.
    """
    if alpha > 1e4 * n * math.sqrt(n) + 1:
        return n * math.log(alpha + (n - 1) / 2)
    return math.lgamma(alpha + n) - math.lgamma(alpha)


@jit_kernel
def compute_log_stick_prior(partition: Partition, alpha: float) -> float:
    """Return log P(labels | alpha), with the R - 1 Beta(1, alpha) stick fractions marginalized.

    With n_r units on stick r and N_r on sticks r .. R, the product of the Beta integrals is
    Gamma(alpha + n_R) / Gamma(alpha + n) * prod_{r<R} alpha n_r! / (alpha + N_r).
    """
    tail_count, total = len(partition.label), 0.0
    for r in range(partition.truncation_level - 1):
        if tail_count == 0:
            break
        size = partition.size[partition.stick_cluster[r]]
        total -= math.log1p(tail_count / alpha)
        if size > 1:
            total += math.lgamma(size + 1.0)
        tail_count -= size
    return total - compute_log_rising_factorial(
        alpha + tail_count, len(partition.label) - tail_count
    )


@jit_kernel
def compute_log_alpha_target(partition: Partition, alpha: float) -> float:
    """Return log p(log alpha | partition), up to a constant.

    With K clusters, the urn's likelihood is alpha^K Gamma(alpha) / Gamma(alpha + n).
    """
    log_alpha = math.log(alpha)
    log_prior = compute_log_scale_prior(partition.alpha_prior, alpha, log_alpha)
    if partition.truncation_level:
        return log_prior + compute_log_stick_prior(partition, alpha)
    return (
        log_prior
        + partition.scalars.count * log_alpha
        - compute_log_rising_factorial(alpha, len(partition.label))
    )


@jit_kernel
def update_alpha(rng: Generator, partition: Partition) -> None:
    """Random-walk Metropolis update of log alpha, given the partition."""
    alpha = partition.scalars.alpha
    step = rng.uniform(-4.0, 4.0) / math.sqrt(
        min(partition.scalars.count, len(partition.label) / 2) + 1
    )
    proposal = alpha * math.exp(step)
    proposed_logp = compute_log_alpha_target(partition, proposal)
    if draw_acceptance(rng, proposed_logp - compute_log_alpha_target(partition, alpha)):
        partition.scalars.alpha = proposal


@jit_inline
def _swap_sticks(partition: Partition, r: int, s: int) -> None:
    cluster = partition.stick_cluster
    cluster[r], cluster[s] = cluster[s], cluster[r]
    partition.stick_index[cluster[r]], partition.stick_index[cluster[s]] = r, s


@jit_kernel
def _swap_adjacent_sticks(rng: Generator, partition: Partition) -> None:
    """Propose swapping each pair of sticks r and r + 1, the last stick excluded.

    A swap changes only N_{r+1} in the prior, and is accepted by Barker's rule.
    """
    tail_count = len(partition.label)
    for r in range(partition.truncation_level - 2):
        if tail_count == 0:
            break
        size = partition.size[partition.stick_cluster[r]]
        next_size = partition.size[partition.stick_cluster[r + 1]]
        tail_mass = partition.scalars.alpha + tail_count
        if rng.random() * (2 * tail_mass - size - next_size) < tail_mass - size:
            _swap_sticks(partition, r, r + 1)
        tail_count -= partition.size[partition.stick_cluster[r]]


@jit_kernel
def _update_stick_order(rng: Generator, partition: Partition) -> None:
    """Label-switching moves on the stick-breaking order, which single-unit moves mix slowly."""
    _swap_adjacent_sticks(rng, partition)
    last_stick = partition.truncation_level - 1
    r = partition.stick_index[draw_index(rng, partition.scalars.count)]
    s = draw_index(rng, partition.truncation_level)
    if rng.random() < 0.5:  # the last stick has all the remaining mass, which is a separate mode
        r = last_stick
    current_logp = compute_log_stick_prior(partition, partition.scalars.alpha)
    _swap_sticks(partition, r, s)
    if not draw_acceptance(
        rng, compute_log_stick_prior(partition, partition.scalars.alpha) - current_logp
    ):
        _swap_sticks(partition, r, s)


@jit_kernel
def draw_stick_weights(rng: Generator, partition: Partition) -> None:
    """Draw the truncated DP's weights given the labels: v_r ~ Beta(1 + n_r, alpha + N_{r+1})."""
    tail_count, remaining_mass = len(partition.label), 1.0
    for r in range(partition.truncation_level - 1):
        k = partition.stick_cluster[r]
        tail_count -= partition.size[k]
        stick_gamma = rng.standard_gamma(1.0 + partition.size[k])
        tail_gamma = rng.standard_gamma(partition.scalars.alpha + tail_count)
        partition.weight[k] = remaining_mass * stick_gamma / (stick_gamma + tail_gamma)
        remaining_mass *= tail_gamma / (stick_gamma + tail_gamma)
    partition.weight[partition.stick_cluster[partition.truncation_level - 1]] = remaining_mass
    total = 0.0
    for k in range(partition.truncation_level):
        total += partition.weight[k]
        partition.cumulative_weight[k] = total


@jit_inline
def prepare_label_proposals(rng: Generator, partition: Partition) -> None:
    """Update alpha and the stick order with the weights marginalized, then draw the weights."""
    if partition.alpha_prior.family != FIXED:
        update_alpha(rng, partition)
    if partition.truncation_level:
        _update_stick_order(rng, partition)
        draw_stick_weights(rng, partition)
