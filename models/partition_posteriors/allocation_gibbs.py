"""A collapsed Gibbs sampler for the allocation of units to groups, with group means marginalized.

A sweep updates sigma by random-walk Metropolis on a fine grid, and each label by Gibbs sampling. It
then proposes sequentially allocated split-merge moves and label swaps on pairs of groups.
"""

import math
from typing import NamedTuple

import numpy as np

from ..gibbs.mcmc_steps import draw_index
from ..jit.decorators import jit_entry_point, jit_kernel
from .cluster_kernels import draw_categorical


class AllocationProblem(NamedTuple):
    """The data and each group's prior. An infinite `alpha` gives the parametric model."""

    y: np.ndarray
    value_ids: np.ndarray  # equal for values that count as tied
    resolution: float
    mu0: np.ndarray
    tau: np.ndarray
    alpha: np.ndarray
    log_weight: np.ndarray


class GroupStatistics(NamedTuple):
    """Each group's size, count of each value id, and count and sum about mu0 of distinct values."""

    size: np.ndarray
    value_counts: np.ndarray
    distinct_count: np.ndarray
    centered_sum: np.ndarray


@jit_kernel
def _update_statistics(
    problem: AllocationProblem, statistics: GroupStatistics, i: int, group: int, change: int
) -> None:
    """Add unit `i` to `group` (`change` = 1) or remove it (`change` = -1)."""
    statistics.size[group] += change
    statistics.value_counts[group, problem.value_ids[i]] += change
    if statistics.value_counts[group, problem.value_ids[i]] == max(change, 0):
        statistics.distinct_count[group] += change
        statistics.centered_sum[group] = (
            statistics.centered_sum[group] + change * (problem.y[i] - problem.mu0[group])
            if statistics.distinct_count[group]
            else 0.0
        )


@jit_kernel
def _compute_log_assignment_weight(
    problem: AllocationProblem, statistics: GroupStatistics, i: int, group: int, sigma: float
) -> float:
    """Compute log(prior weight x Pólya-urn predictive density) of unit `i` in `group`."""
    log_prior_weight = problem.log_weight[group] - math.log1p(
        statistics.size[group] / problem.alpha[group]
    )
    if statistics.value_counts[group, problem.value_ids[i]]:
        return log_prior_weight + math.log(
            statistics.value_counts[group, problem.value_ids[i]]
            / (problem.alpha[group] * problem.resolution)
        )
    shrinkage = problem.tau[group] ** 2 / (
        sigma**2 + statistics.distinct_count[group] * problem.tau[group] ** 2
    )
    variance = sigma**2 * (1 + shrinkage)
    residual = problem.y[i] - problem.mu0[group] - shrinkage * statistics.centered_sum[group]
    return log_prior_weight - 0.5 * (residual**2 / variance + math.log(2 * math.pi * variance))


@jit_kernel
def _allocate_sequentially(
    rng: np.random.Generator,
    problem: AllocationProblem,
    statistics: GroupStatistics,
    units: np.ndarray,
    labels: np.ndarray,
    pair: tuple[int, int],
    sigma: float,
    draw_labels: bool,
) -> tuple[float, float]:
    """Allocate `units` in order to a `pair` of empty groups, which are empty again on return.

    Follows `labels`, or draws them if `draw_labels`. Returns the log joint density, and the log of
    its ratio to the proposal probability of the labels.
    """
    log_joint, log_ratio = 0.0, 0.0
    for i in units:
        first_logp = _compute_log_assignment_weight(problem, statistics, i, pair[0], sigma)
        second_logp = _compute_log_assignment_weight(problem, statistics, i, pair[1], sigma)
        log_normalizer = max(first_logp, second_logp) + math.log1p(
            math.exp(-abs(first_logp - second_logp))
        )
        if draw_labels:
            labels[i] = pair[0] if rng.random() < math.exp(first_logp - log_normalizer) else pair[1]
        log_joint += first_logp if labels[i] == pair[0] else second_logp
        log_ratio += log_normalizer
        _update_statistics(problem, statistics, i, labels[i], 1)
    for i in units:
        _update_statistics(problem, statistics, i, labels[i], -1)
    return log_joint, log_ratio


@jit_kernel
def _update_group_pair(
    rng: np.random.Generator,
    problem: AllocationProblem,
    statistics: GroupStatistics,
    labels: np.ndarray,
    proposed_labels: np.ndarray,
    scratch: np.ndarray,
    sigma: float,
    swap: bool,
) -> None:
    """Make a Metropolis-Hastings move on two groups: a label swap or a sequential reallocation."""
    first = draw_index(rng, len(statistics.size))
    second = (first + 1 + draw_index(rng, len(statistics.size) - 1)) % len(statistics.size)
    member_count = 0
    for i in range(len(labels)):
        if labels[i] == first or labels[i] == second:
            index = draw_index(rng, member_count + 1)
            scratch[member_count], scratch[index] = scratch[index], i
            member_count += 1
            proposed_labels[i] = first + second - labels[i]
            _update_statistics(problem, statistics, i, labels[i], -1)
    units = scratch[:member_count]
    current_logp, current_log_ratio = _allocate_sequentially(
        rng, problem, statistics, units, labels, (first, second), sigma, False
    )
    proposed_logp, proposed_log_ratio = _allocate_sequentially(
        rng, problem, statistics, units, proposed_labels, (first, second), sigma, not swap
    )
    log_acceptance = (
        proposed_logp - current_logp if swap else proposed_log_ratio - current_log_ratio
    )
    accepted = math.log(rng.random()) < log_acceptance
    for i in units:
        labels[i] = proposed_labels[i] if accepted else labels[i]
        _update_statistics(problem, statistics, i, labels[i], 1)


@jit_kernel
def _compute_sum_squares(
    problem: AllocationProblem, statistics: GroupStatistics, labels: np.ndarray
) -> float:
    """Compute the within-group sum of squares of the distinct values."""
    sum_squares = 0.0
    for i, group in enumerate(labels):
        sum_squares += (
            problem.y[i]
            - problem.mu0[group]
            - statistics.centered_sum[group] / statistics.distinct_count[group]
        ) ** 2 / statistics.value_counts[group, problem.value_ids[i]]
    return sum_squares


@jit_kernel
def _compute_log_sigma_likelihood(
    problem: AllocationProblem, statistics: GroupStatistics, sum_squares: float, sigma: float
) -> float:
    deviance = sum_squares / sigma**2
    for group, count in enumerate(statistics.distinct_count):
        if count:
            variance = sigma**2 + count * problem.tau[group] ** 2
            deviance += 2 * (count - 1) * math.log(sigma) + math.log(variance)
            deviance += statistics.centered_sum[group] ** 2 / (count * variance)
    return -0.5 * deviance


@jit_entry_point
def run_allocation_chain(
    rng: np.random.Generator,
    problem: AllocationProblem,
    statistics: GroupStatistics,
    sigmas: np.ndarray,
    log_mass: np.ndarray,
    labels: np.ndarray,
    label_draws: np.ndarray,
    warmup: int,
) -> np.ndarray:
    """Fill `label_draws` (draw, unit), starting from `labels`, and return the draws of sigma.

    `statistics` must be zero on entry. The grid `sigmas` must cover the posterior of sigma, and
    `log_mass` is the log prior mass of each node.
    """
    n, group_count, node = len(labels), len(statistics.size), len(sigmas) // 2
    proposed_labels = labels.copy()
    scratch = np.zeros(n, dtype=np.int64)
    log_weights = np.empty(group_count)
    sigma_draws = np.empty(len(label_draws))
    for i in range(n):
        _update_statistics(problem, statistics, i, labels[i], 1)
    for sweep in range(-warmup, len(label_draws)):
        sum_squares = _compute_sum_squares(problem, statistics, labels)
        current_logp = log_mass[node] + _compute_log_sigma_likelihood(
            problem, statistics, sum_squares, sigmas[node]
        )
        for _ in range(20):
            proposed_node = node + round(rng.standard_normal() * len(sigmas) ** rng.random())
            if 0 <= proposed_node < len(sigmas):
                proposed_logp = log_mass[proposed_node] + _compute_log_sigma_likelihood(
                    problem, statistics, sum_squares, sigmas[proposed_node]
                )
                if math.log(rng.random()) < proposed_logp - current_logp:
                    node, current_logp = proposed_node, proposed_logp
        for i in range(n):
            _update_statistics(problem, statistics, i, labels[i], -1)
            for group in range(group_count):
                log_weights[group] = _compute_log_assignment_weight(
                    problem, statistics, i, group, sigmas[node]
                )
            labels[i] = draw_categorical(rng, log_weights, group_count)[0]
            _update_statistics(problem, statistics, i, labels[i], 1)
        # Swaps are proposed at random: if all were accepted, a fixed schedule would be periodic.
        for _ in range(group_count):
            _update_group_pair(
                rng,
                problem,
                statistics,
                labels,
                proposed_labels,
                scratch,
                sigmas[node],
                rng.random() < 0.4,
            )
        if sweep >= 0:
            sigma_draws[sweep] = sigmas[node]
            for i in range(n):
                label_draws[sweep, i] = labels[i]
    return sigma_draws
