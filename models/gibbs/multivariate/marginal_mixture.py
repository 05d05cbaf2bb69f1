"""The DP mixture given theta, with the labels of its major components marginalized.

G's weights are drawn, and the components with weight above `min_weight` are the major ones. The
subjects in them are the members. Whitened by the within-cluster factor, theta_i - mu0 is a point
y_i ~ Normal(rho u_k, I), where rho² = between_share / (1 - between_share). Given everything else,
the K major components have the density

    alpha^K  prod_k Normal(u_k) / w_k  prod_i sum_k w_k Normal(y_i - rho u_k),

where i runs over the members and the weights w have a fixed sum. `marginal_mixture_update` moves
the components under this density, and the members' labels are then drawn again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ...jit.elementary import exp
from ..array_helpers import allocate_aligned
from ..partition.state import Partition, find_empty_cluster
from .hierarchy import MultivariateState

# Smaller components mix well enough under the single-subject label updates.
MIN_EXPECTED_SIZE = 4
MIN_COMPONENT_WEIGHT = 1 / 500


class MajorComponents(NamedTuple):
    """Each component occupies a slot. With K components, order[:K] are in use and the rest free."""

    min_weight: float
    order: np.ndarray
    weight: np.ndarray
    u: np.ndarray  # (slot, p)
    cluster: np.ndarray  # the partition's label for each entry of `order`, or -1
    density: np.ndarray  # (slot, subject): Normal(y_i - rho u_k), or 0 for a non-member
    points: np.ndarray  # y, of shape (p, subject)
    is_member: np.ndarray  # 1.0 or 0.0
    mixture_density: np.ndarray  # sum_k w_k density, or 1 for a non-member
    subject_scratch: np.ndarray
    vector_scratch: np.ndarray
    matrix_scratch: np.ndarray


def allocate_major_components(n: int, p: int) -> MajorComponents:
    """Allocate for `n` subjects; n = 0 disables `update_marginal_mixture`."""
    min_weight = max(MIN_EXPECTED_SIZE / max(n, 1), MIN_COMPONENT_WEIGHT)
    slot_count = int(1 / min_weight) + 3
    is_member, mixture_density, subject_scratch = allocate_aligned(3, n)[:, :n]
    return MajorComponents(
        min_weight=min_weight,
        order=np.arange(slot_count),
        weight=np.zeros(slot_count),
        u=np.zeros((slot_count, p)),
        cluster=np.zeros(slot_count, int),
        density=allocate_aligned(slot_count, n),
        points=allocate_aligned(p, n),
        is_member=is_member,
        mixture_density=mixture_density,
        subject_scratch=subject_scratch,
        vector_scratch=np.zeros(p),
        matrix_scratch=np.zeros((5, p, p)),
    )


@jit_inline
def compute_rho(between_share: float) -> float:
    """Return the ratio of the between-cluster SD to the within-cluster SD."""
    return math.sqrt(between_share / (1 - between_share))


@jit_inline
def _add_unoccupied_components(
    rng: Generator, components: MajorComponents, count: int, remaining: float, alpha: float
) -> int:
    """Break the unoccupied mass `remaining` into sticks until it is below `min_weight`.

    Returns the new number of major components.
    """
    while remaining > components.min_weight:
        weight = -remaining * math.expm1(-rng.standard_exponential() / alpha)
        remaining -= weight
        if weight > components.min_weight:
            slot = components.order[count]
            count += 1
            components.weight[slot] = weight
            for a in range(len(components.points)):
                components.u[slot, a] = rng.standard_normal()
    return count


@jit_kernel
def extract_major_components(
    rng: Generator, state: MultivariateState, components: MajorComponents
) -> int:
    """Draw G's weights, remove the major components from the partition, and return their number."""
    partition, count = state.partition, as_int64(0)
    rho = compute_rho(state.variance.scalars.between_share)
    total = unoccupied_mass = rng.standard_gamma(partition.scalars.alpha)
    for k in range(partition.scalars.count):
        partition.weight[k] = rng.standard_gamma(float(partition.size[k]))
        total += partition.weight[k]
    for k in range(partition.scalars.count):
        if partition.weight[k] > components.min_weight * total:
            slot = components.order[count]
            count += 1
            components.weight[slot] = partition.weight[k] / total
            partition.size[k] = 0
            for a in range(len(components.points)):
                components.u[slot, a] = state.clusters.u[a, k]
    for i, k in enumerate(partition.label):
        components.is_member[i] = partition.size[k] == 0
        for a in range(len(components.points)):
            components.points[a, i] = rho * state.clusters.u[a, k] + state.subjects.u[a, i]
    return _add_unoccupied_components(
        rng, components, count, unoccupied_mass / total, partition.scalars.alpha
    )


@jit_kernel
def evaluate_component(components: MajorComponents, slot: int, rho: float) -> None:
    """Compute density[slot], in a single pass if p <= 2."""
    density, points = components.density[slot], components.points
    p, n = len(points), len(components.mixture_density)
    if p > 2:
        for i in range(n):
            density[i] = 0.0
    for a in range(2, p):
        mean = rho * components.u[slot, a]
        for i in range(n):
            density[i] += (points[a, i] - mean) ** 2
    b = min(1, p - 1)  # the second coordinate's index, and its weight: 0 if p = 1
    first_mean, second_mean = rho * components.u[slot, 0], rho * components.u[slot, b]
    for i in range(n):
        squared_distance = (points[0, i] - first_mean) ** 2 + b * (points[b, i] - second_mean) ** 2
        density[i] = components.is_member[i] * exp(
            -0.5 * (squared_distance + (density[i] if p > 2 else 0.0))
        )


@jit_kernel
def evaluate_mixture(components: MajorComponents, count: int, rho: float) -> None:
    """Compute `density` for every component, and `mixture_density`."""
    mixture_density = components.mixture_density
    for i in range(len(mixture_density)):
        mixture_density[i] = 1 - components.is_member[i]
    for slot in components.order[:count]:
        evaluate_component(components, slot, rho)
        weight = components.weight[slot]
        for i in range(len(mixture_density)):
            mixture_density[i] += weight * components.density[slot, i]


@jit_inline
def _get_or_create_cluster(
    partition: Partition, components: MajorComponents, index: int, atom_u: np.ndarray
) -> int:
    """Return the label of component order[index], creating its cluster on first use."""
    if components.cluster[index] < 0:
        k = find_empty_cluster(partition)
        components.cluster[index] = k
        for a in range(len(atom_u)):
            atom_u[a, k] = components.u[components.order[index], a]
    return components.cluster[index]


@jit_kernel
def draw_member_labels(
    rng: Generator, state: MultivariateState, components: MajorComponents, count: int
) -> None:
    """Draw the members' labels by inverse CDF, and recompute every subject's u from its point.

    Overwrites `mixture_density`. The caller must renumber the clusters.
    """
    partition, rho = state.partition, compute_rho(state.variance.scalars.between_share)
    remaining, selected = components.mixture_density, components.subject_scratch
    for i in range(len(remaining)):
        remaining[i] *= rng.random()
        selected[i] = 0.0
    for slot in components.order[: count - 1]:
        weight = components.weight[slot]
        for i in range(len(remaining)):
            remaining[i] -= weight * components.density[slot, i]
            selected[i] += remaining[i] >= 0
    for index in range(count):
        components.cluster[index] = -1
    partition.scalars.search_start = 0
    atom_u = state.clusters.u
    for i in range(len(remaining)):
        if components.is_member[i]:
            k = _get_or_create_cluster(partition, components, int(selected[i]), atom_u)
            partition.label[i] = k
            partition.size[k] += 1
        for a in range(len(components.points)):
            state.subjects.u[a, i] = components.points[a, i] - rho * atom_u[a, partition.label[i]]
