"""Reversible-jump split, merge and reweighting moves on the components of `marginal_mixture`.

They condition on theta, and marginalize the members' labels. Each move preserves the total weight
and the weighted mean of the components that it changes. A pair has two further parameters: the
second component's fraction f of the weight, whose logit has a flat prior, and the difference
between their locations u.

With K components, those that a move removes are the last of order[:K], and those that it adds are
the first of order[K:].
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import draw_acceptance, draw_index
from .arrays import sum_logs, swap_entries
from .marginal_mixture import MajorComponents, evaluate_component

# Beyond these limits a proposal is rejected before the likelihood is evaluated. Both tests treat a
# move and its reverse alike, so detailed balance holds.
MAX_ABS_LOG_RATIO = 7.0  # of the priors and proposals
MAX_SQUARED_DISTANCE = 12.0  # between the components of a reweighted pair


@jit_inline
def _compute_difference_variance(resolution: float, weight: float, fraction: float) -> float:
    """Return the proposal variance of each coordinate of a pair's difference.

    A difference d adds f (1 - f) rho² d² to the variance of the pair's n w points, which estimate
    it to about 1 / sqrt(n w). `resolution` is about 1 / (rho² sqrt n), and the prior variance is 2.
    """
    return 1 / (0.5 + fraction * (1 - fraction) * math.sqrt(weight) / resolution)


@jit_kernel
def compute_log_base_density(components: MajorComponents, slots: np.ndarray) -> float:
    """Return the log standard normal density of u in `slots`, up to a constant."""
    total = 0.0
    for slot in slots:
        for value in components.u[slot]:
            total -= 0.5 * value * value
    return total


@jit_kernel
def _compute_log_split_ratio(
    components: MajorComponents, first: int, second: int, prior_odds: float, resolution: float
) -> float:
    """Return a split's log ratio of priors and proposals, excluding the base density.

    `prior_odds` is alpha over the number of components after the split. The proposal is uniform
    in logit f, and normal in the difference.
    """
    p, weight = len(components.points), components.weight[first] + components.weight[second]
    variance = _compute_difference_variance(resolution, weight, components.weight[second] / weight)
    log_ratio = math.log(prior_odds * 2 * math.log(weight / components.min_weight - 1))
    for a in range(p):
        log_ratio += 0.5 * (components.u[second, a] - components.u[first, a]) ** 2 / variance
    return log_ratio + 0.5 * p * math.log(variance)


@jit_inline
def _merge_components(components: MajorComponents, first: int, second: int, merged: int) -> None:
    weight, u = components.weight, components.u
    weight[merged] = weight[first] + weight[second]
    fraction = weight[second] / weight[merged]
    for a in range(len(components.points)):
        u[merged, a] = u[first, a] + fraction * (u[second, a] - u[first, a])


@jit_kernel
def _split_component(
    components: MajorComponents, merged: int, fraction: float, difference: np.ndarray, count: int
) -> None:
    """Split slot `merged` into the first two free slots."""
    first, second = components.order[count], components.order[count + 1]
    weight = components.weight[merged]
    components.weight[first] = weight * (1 - fraction)
    components.weight[second] = weight * fraction
    for a in range(len(difference)):
        components.u[first, a] = components.u[merged, a] - fraction * difference[a]
        components.u[second, a] = components.u[first, a] + difference[a]


@jit_inline
def _propose_split(
    rng: Generator, components: MajorComponents, count: int, alpha: float, resolution: float
) -> float:
    """Return `_compute_log_split_ratio`, or NaN if the component is too small to split."""
    order, difference = components.order, components.vector_scratch
    merged = order[count - 1]
    weight = components.weight[merged]
    if weight <= 2 * components.min_weight:
        return math.nan
    fraction = 1 / (1 + (weight / components.min_weight - 1) ** rng.uniform(-1.0, 1.0))
    sd = math.sqrt(_compute_difference_variance(resolution, components.weight[merged], fraction))
    for a in range(len(difference)):
        difference[a] = sd * rng.standard_normal()
    _split_component(components, merged, fraction, difference, count)
    return _compute_log_split_ratio(
        components, order[count], order[count + 1], alpha / (count + 1), resolution
    )


@jit_inline
def _propose_reweighting(
    rng: Generator, components: MajorComponents, count: int, rho: float, resolution: float
) -> float:
    """Move logit f by a random walk, and return the log Jacobian, or NaN to reject.

    The difference is rescaled to preserve the pair's variance. Noise is added between two equal
    halves of the rescaling, which keeps the move reversible.
    """
    order, difference = components.order, components.vector_scratch
    first, second, merged = order[count - 2], order[count - 1], order[count]
    _merge_components(components, first, second, merged)
    weight = components.weight[merged]
    current = components.weight[second] / weight
    proposed = 1 / (1 + (1 / current - 1) * math.exp(rng.uniform(-1.5, 1.5)))
    half_scaling = math.sqrt(math.sqrt(current * (1 - current) / (proposed * (1 - proposed))))
    mean_fraction = math.sqrt(min(current, 1 - current) * min(proposed, 1 - proposed))
    sd = 0.5 * math.sqrt(_compute_difference_variance(resolution, weight, mean_fraction))
    squared_distance = 0.0
    for a in range(len(difference)):
        midpoint = (components.u[second, a] - components.u[first, a]) * half_scaling
        noise = sd * rng.standard_normal()
        difference[a] = (midpoint + noise) * half_scaling
        squared_distance += (rho * (midpoint + noise / 2)) ** 2
    _split_component(components, merged, proposed, difference, count)
    smaller_weight = weight * min(proposed, 1 - proposed)
    if smaller_weight < components.min_weight or squared_distance > MAX_SQUARED_DISTANCE:
        return math.nan
    return 2 * len(difference) * math.log(half_scaling)


@jit_inline
def _compute_log_likelihood_ratio(
    components: MajorComponents, count: int, removed_count: int, added_count: int, rho: float
) -> float:
    """Also writes each subject's likelihood ratio to `subject_scratch`."""
    order, weight, density = components.order, components.weight, components.density
    for slot in order[count : count + added_count]:
        evaluate_component(components, slot, rho)
    # Slots a and b are removed, and c and d added. If there is only one, the second has weight 0.
    a, b = order[count - 1], order[count - removed_count]
    c, d = order[count], order[count + added_count - 1]
    w_a, w_b = weight[a], weight[b] * (removed_count - 1)
    w_c, w_d = weight[c], weight[d] * (added_count - 1)
    ratios = components.subject_scratch
    for i in range(len(components.mixture_density)):
        change = (
            w_c * density[c, i] + w_d * density[d, i] - w_a * density[a, i] - w_b * density[b, i]
        )
        ratios[i] = max(1 + change / components.mixture_density[i], 1e-300)
    return sum_logs(ratios)


@jit_kernel
def update_component_pair(
    rng: Generator, components: MajorComponents, count: int, alpha: float, rho: float
) -> int:
    """Make a split, merge or reweighting move at random, and return the number of components."""
    removed_count, added_count = ((1, 2), (2, 1), (2, 2))[draw_index(rng, 3)]
    order, n = components.order, len(components.mixture_density)
    resolution = rng.uniform(1.0, 6.0) / (rho * rho * math.sqrt(n))
    if count < removed_count:
        return count
    for j in range(removed_count):
        swap_entries(order, draw_index(rng, count - j), count - 1 - j)
    if removed_count == 1:
        log_ratio = _propose_split(rng, components, count, alpha, resolution)
    elif added_count == 1:
        first, second = order[count - 2], order[count - 1]
        _merge_components(components, first, second, order[count])
        log_ratio = -_compute_log_split_ratio(components, first, second, alpha / count, resolution)
    else:
        log_ratio = _propose_reweighting(rng, components, count, rho, resolution)
    log_ratio += compute_log_base_density(components, order[count : count + added_count])
    log_ratio -= compute_log_base_density(components, order[count - removed_count : count])
    if not abs(log_ratio) < MAX_ABS_LOG_RATIO:  # or NaN
        return count
    log_ratio += _compute_log_likelihood_ratio(components, count, removed_count, added_count, rho)
    if not draw_acceptance(rng, log_ratio):
        return count
    for i in range(n):
        components.mixture_density[i] *= components.subject_scratch[i]
    for j in range(added_count):
        swap_entries(order, count - removed_count + j, count + j)
    return count - removed_count + added_count
