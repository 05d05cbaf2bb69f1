"""Compiled rank normalization, R-hat and effective sample size (ESS).

Arrays of draws have shape (chain, draw), and the chains are already split.
"""

import math

import numpy as np

from ..jit.decorators import as_int64, jit_entry_point, jit_kernel


@jit_entry_point
def assign_rank_scores(
    values: np.ndarray, order: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> None:
    """Write each value's rank score to `out`; `order` sorts `values`.

    Tied values at the sorted positions first .. last get `scores[first + last]`.
    """
    first = 0
    for last in range(len(order)):
        if last + 1 == len(order) or values[order[last + 1]] != values[order[last]]:
            for position in range(first, last + 1):
                out[order[position]] = scores[first + last]
            first = last + 1


@jit_kernel
def _center_chains(draws: np.ndarray) -> float:
    """Subtract each chain's mean in place, and return the variance of the chain means."""
    chain_count, length = draws.shape
    origin = draws[0, 0]
    total = sum_of_squares = 0.0
    for chain in range(chain_count):
        start, mean = draws[chain, 0], 0.0
        for t in range(length):
            mean += draws[chain, t] - start
        mean = start + mean / length
        for t in range(length):
            draws[chain, t] -= mean
        total += mean - origin
        sum_of_squares += (mean - origin) * (mean - origin)
    return (sum_of_squares - total * total / chain_count) / (chain_count - 1)


@jit_kernel
def _compute_autocovariances(centered: np.ndarray, lag: int) -> tuple[float, float]:
    """Return the autocovariances at `lag` and `lag + 1`, which one loop computes together."""
    lag_sum = next_lag_sum = 0.0
    for chain in range(len(centered)):
        series, lagged = centered[chain], centered[chain, lag:]
        for t in range(len(lagged) - 1):
            lag_sum += series[t] * lagged[t]
            next_lag_sum += series[t] * lagged[t + 1]
        lag_sum += series[len(lagged) - 1] * lagged[-1]
    return lag_sum / centered.size, next_lag_sum / centered.size


@jit_entry_point
def compute_rhat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """Return R-hat and the ESS, overwriting `draws`.

    For S draws in chains of length N, with variance B between chain means and W within chains,

    R-hat = sqrt((N - 1) / N + B / W), and
    ESS = S / (2 sum P_t - 1), over Geyer's initial monotone sequence P_t = rho_2t + rho_2t+1.
    """
    length = draws.shape[1]
    between = _center_chains(draws)
    variance, odd_covariance = _compute_autocovariances(draws, as_int64(0))
    within, pooled = variance * length / (length - 1), variance + between
    rhat = math.sqrt(pooled / within)
    if not pooled > 0:
        return rhat, float(draws.size)
    autocorrelation_time, min_pair_sum = -1.0, math.inf
    for lag in range(0, length - 2, 2):
        even_rho = 1.0
        if lag:
            even_covariance, odd_covariance = _compute_autocovariances(draws, lag)
            even_rho = 1 - (within - even_covariance) / pooled
        odd_rho = 1 - (within - odd_covariance) / pooled
        if even_rho + odd_rho <= 0 or lag + 4 >= length:
            autocorrelation_time += max(even_rho, 0.0)
            break
        min_pair_sum = min(min_pair_sum, even_rho + odd_rho)
        autocorrelation_time += 2 * min_pair_sum
    return rhat, draws.size / max(autocorrelation_time, 1 / math.log10(draws.size))
