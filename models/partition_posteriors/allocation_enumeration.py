"""The exact joint density of every allocation of a few units to groups."""

import math

import numpy as np

from ..numerics import log_nonnegative, logsumexp
from .allocation_gibbs import (
    AllocationProblem,
)
from .quadrature import GridParameter, integrate_over_prior
from .series import (
    compute_log_group_evidence,
)
from .urn import compute_log_no_ties_by_size


def enumerate_allocations(
    problem: AllocationProblem, sigma: GridParameter
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all allocations, sigma's nodes, and the log joint density at (node, allocation)."""
    n, group_count = len(problem.y), len(problem.mu0)
    allocations = np.indices((group_count,) * n, dtype=np.int8).reshape(n, -1).T
    subset = [(allocations == group) @ (1 << np.arange(n)) for group in range(group_count)]
    size, count, mean, sum_squares, log_repeats = _compute_subset_statistics(problem)
    log_fixed = size * problem.log_weight[:, None]
    for group in np.flatnonzero(np.isfinite(problem.alpha)):
        log_fixed[group] += compute_log_no_ties_by_size(n, problem.alpha[group])[size] + log_repeats
        log_fixed[group] -= (size - count) * math.log(problem.alpha[group] * problem.resolution)

    def compute_log_joint(value: float) -> np.ndarray:
        offset = mean - problem.mu0[:, None]
        table = log_fixed + compute_log_group_evidence(
            count, offset, sum_squares, value, problem.tau[:, None]
        )
        return np.sum([row[members] for row, members in zip(table, subset, strict=True)], axis=0)

    grid = integrate_over_prior(
        sigma, lambda values: np.array([[logsumexp(compute_log_joint(value))] for value in values])
    )
    return (
        allocations,
        grid.values,
        grid.log_mass[:, None] + list(map(compute_log_joint, grid.values)),
    )


def _compute_subset_statistics(problem: AllocationProblem) -> tuple[np.ndarray, ...]:
    """Compute five statistics of every subset of the units, indexed by bit mask.

    They are its size; the count, mean and sum of squares of its distinct values; and the sum of
    log (n_j - 1)! over their multiplicities n_j.
    """
    table = np.zeros((5, 1))
    for i, value in enumerate(problem.y):
        count, mean = table[1:3]
        tied_mask = np.sum(1 << np.flatnonzero(problem.value_ids[:i] == problem.value_ids[i]))
        repeat_count = np.bitwise_count(np.arange(1 << i) & tied_mask).astype(float)
        is_new = repeat_count == 0
        step = is_new * (value - mean) / (count + 1)
        changes = [
            np.ones(1 << i),
            is_new,
            step,
            step**2 * count * (count + 1),
            log_nonnegative(repeat_count + is_new),
        ]
        table = np.hstack([table, table + changes])
    return table[0].astype(int), *table[1:]
