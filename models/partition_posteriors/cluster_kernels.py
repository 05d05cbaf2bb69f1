"""Compiled sums over the partitions of units into clusters, for two conjugate families.

A cluster's state (a, b) is the posterior of its parameter. For normal data it is (mean, variance),
and a data row (u, v) is (y, variance). For binomial data it is the two shapes of a beta
distribution, and a row is (successes, failures).
"""

import math

import numpy as np

from ..gibbs.mcmc_steps import draw_index
from ..gibbs.partition.state import compute_log_rising_factorial
from ..jit.decorators import jit_entry_point, jit_inline, jit_kernel

# e^-k for integer k. A term below e^-599 times the largest term of its sum is dropped.
NEGATIVE_EXP_TABLE = np.exp(-np.arange(600.0))


@jit_inline
def _compute_log_predictive(is_binomial: bool, a: float, b: float, u: float, v: float) -> float:
    """Compute the log density of row (u, v) in state (a, b), without a binomial coefficient."""
    if not is_binomial:
        return -0.5 * ((u - a) ** 2 / (b + v) + math.log(2 * math.pi * (b + v)))
    if u + v <= 12 and 1e-20 < a < 1e20 and 1e-20 < b < 1e20:
        numerator, denominator = 1.0, 1.0
        for j in range(int(u + v)):
            numerator *= a + j if j < u else b + (j - u)
            denominator *= a + b + j
        return math.log(numerator / denominator)
    return (
        compute_log_rising_factorial(a, u)
        + compute_log_rising_factorial(b, v)
        - compute_log_rising_factorial(a + b, u + v)
    )


@jit_inline
def _update_posterior(
    is_binomial: bool, a: float, b: float, u: float, v: float
) -> tuple[float, float]:
    """Return the state (a, b) after the conjugate update with row (u, v)."""
    if is_binomial:
        return a + u, b + v
    return a + (u - a) * (b / (b + v)), v * (b / (b + v))


@jit_entry_point
def sum_over_partitions(is_binomial: bool, rows: np.ndarray, a: float, b: float) -> np.ndarray:
    """For d = 0..n, compute log sum over partitions into d blocks T of prod (|T| - 1)! m(T).

    m(T) is the marginal likelihood of block T under the base (a, b). For a set S of units,

        A[S, d] = sum over T in S that contain S's last unit of (|T| - 1)! m(T) A[S - T, d - 1]

    Only the full set and the subsets without its last unit are needed: 3^(n - 1) / 2 terms. Each
    number is stored as mantissa x e^exponent with an integer exponent, so nothing overflows and the
    inner loop evaluates no exponential.
    """
    n, full_row = len(rows), 1 << (len(rows) - 1)
    size, mantissa, block_exponent = _compute_block_weights(is_binomial, rows, a, b)
    sums, exponent = np.zeros((full_row + 1, n + 1)), np.zeros(full_row + 1)
    sums[0, 0] = 1.0
    total, last_bit = np.empty(n), 1
    for row in range(1, full_row + 1):
        if row == 2 * last_bit:
            last_bit = row
        # The final row holds the full set; any other row is the bit mask of its subset.
        other_units = row - last_bit if row < full_row else full_row - 1
        subset, max_exponent, remainder = other_units + last_bit, -np.inf, other_units
        for _ in range(1 << size[other_units]):
            max_exponent = max(
                max_exponent, block_exponent[subset - remainder] + exponent[remainder]
            )
            remainder = (remainder - 1) & other_units
        total[:] = 0.0
        for _ in range(1 << size[other_units]):
            exponent_gap = max_exponent - (block_exponent[subset - remainder] + exponent[remainder])
            if exponent_gap < len(NEGATIVE_EXP_TABLE):
                weight = (
                    mantissa[subset - remainder] * NEGATIVE_EXP_TABLE[max(int(exponent_gap), 0)]
                )
                for d in range(size[remainder] + 1):
                    total[d] += weight * sums[remainder, d]
            remainder = (remainder - 1) & other_units
        exponent[row] = max_exponent
        for d in range(n):
            sums[row, d + 1] = total[d]
    return np.log(sums[full_row]) + exponent[full_row]


@jit_entry_point
def _compute_block_weights(
    is_binomial: bool, rows: np.ndarray, a: float, b: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each subset T, by bit mask: |T|, and the mantissa and exponent of (|T| - 1)! m(T)."""
    subset_count = 1 << len(rows)
    size = np.zeros(subset_count, np.uint8)
    log_weight = np.zeros(subset_count)
    state = np.empty((subset_count, 2))
    state[0, 0], state[0, 1] = a, b
    for i in range(len(rows)):
        u, v = rows[i, 0], rows[i, 1]
        for parent in range(1 << i):
            subset, a, b = parent + (1 << i), state[parent, 0], state[parent, 1]
            size[subset] = size[parent] + 1
            log_increment = math.log(max(size[parent], 1)) + _compute_log_predictive(
                is_binomial, a, b, u, v
            )
            log_weight[subset] = log_weight[parent] + log_increment
            state[subset, 0], state[subset, 1] = _update_posterior(is_binomial, a, b, u, v)
    exponent = np.floor(log_weight)
    return size, np.exp(log_weight - exponent), exponent


@jit_entry_point
def run_sequential_imputation(
    rng: np.random.Generator,
    is_binomial: bool,
    rows: np.ndarray,
    a: float,
    b: float,
    log_v: np.ndarray,
    draws: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each draw's log importance weight and cluster count (Liu 1996).

    The units are visited in random order, and each is assigned to a cluster from its posterior
    given the earlier units. The weight, the product of their predictive densities, is unbiased for
    the marginal likelihood. The prior probability of a partition of i units into d clusters is
    exp(log_v[i, d]) prod (n_j - 1)!.
    """
    n = len(rows)
    log_weights, cluster_counts = np.zeros(draws), np.zeros(draws, dtype=np.int64)
    order, log_size = np.arange(n), np.log(np.arange(n + 1.0))
    state, size, log_probabilities = np.empty((n, 2)), np.zeros(n, dtype=np.int64), np.empty(n)
    for draw in range(draws):
        cluster_count = 0
        for i in range(n):
            j = i + draw_index(rng, n - i)
            order[i], order[j] = order[j], order[i]
            u, v = rows[order[i], 0], rows[order[i], 1]
            state[cluster_count, 0], state[cluster_count, 1], size[cluster_count] = a, b, 0
            for j in range(cluster_count + 1):
                log_prior = (
                    log_size[size[j]] + log_v[i + 1, cluster_count]
                    if j < cluster_count
                    else log_v[i + 1, cluster_count + 1]
                )
                log_probabilities[j] = log_prior + _compute_log_predictive(
                    is_binomial, state[j, 0], state[j, 1], u, v
                )
            j, log_total = draw_categorical(rng, log_probabilities, cluster_count + 1)
            log_weights[draw] += log_total - log_v[i, cluster_count]
            state[j, 0], state[j, 1] = _update_posterior(
                is_binomial, state[j, 0], state[j, 1], u, v
            )
            size[j] += 1
            if j == cluster_count:
                cluster_count += 1
        cluster_counts[draw] = cluster_count
    return log_weights, cluster_counts


@jit_kernel
def draw_categorical(
    rng: np.random.Generator, log_weights: np.ndarray, count: int
) -> tuple[int, float]:
    """Draw an index below `count`, and return it with the log of the total weight.

    Overwrites `log_weights` with cumulative weights.
    """
    max_log_weight, total = -np.inf, 0.0
    for j in range(count):
        max_log_weight = max(max_log_weight, log_weights[j])
    for j in range(count):
        total += math.exp(log_weights[j] - max_log_weight)
        log_weights[j] = total
    threshold, index = rng.random() * total, 0
    while index < count - 1 and log_weights[index] <= threshold:
        index += 1
    return index, max_log_weight + math.log(total)
