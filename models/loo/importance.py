"""Estimators of log p(y_i | y_-i) from draws of log p(y_i | others' effects), as (chain, draw)."""

import math
from typing import NamedTuple

import numpy as np

from ..diagnostics.statistics import MIN_DRAWS, compute_mcse_mean
from ..numerics import NEGLIGIBLE_LOG_RATIO, compute_softplus, logsumexp

_MIN_TAIL_SIZE = 5


class PsisEstimate(NamedTuple):
    """To first order, the Monte Carlo error of `elpd` is that of the mean of `influence`."""

    elpd: np.ndarray
    influence: np.ndarray
    pareto_k: np.ndarray


def compute_pareto_k_threshold(draw_count: int) -> float:
    """Return the largest Pareto k at which `draw_count` draws give a reliable estimate."""
    return min(1 - 1 / math.log10(max(draw_count, 2)), 0.7)


def compute_log_mean_exp(values: np.ndarray) -> float:
    return float(logsumexp(values)) - math.log(values.size)


def compute_influence_mcse(influence: np.ndarray) -> float:
    """Return the Monte Carlo standard error of the mean of `influence`; inf for too few draws."""
    if influence.shape[1] < MIN_DRAWS:
        return math.inf
    return compute_mcse_mean(influence) if np.ptp(influence) else 0.0


def compute_psis_estimate(log_likelihood: np.ndarray) -> PsisEstimate:
    """Apply Pareto-smoothed importance sampling (Vehtari et al. 2024), as `az.loo(reff=1)` does.

    `log_likelihood` may have leading axes, which the results keep. ArviZ is not used because
    importing it takes longer than the whole comparison.
    """
    shape, draw_count = log_likelihood.shape, math.prod(log_likelihood.shape[-2:])
    rows = log_likelihood.reshape(-1, draw_count)
    minimum = rows.min(axis=1)
    log_weight = minimum[:, None] - rows
    tail_indices, log_tail, pareto_k = _smooth_tails(log_weight)
    # Each unsmoothed weight times its likelihood is exp(minimum).
    log_changes = log_tail - np.take_along_axis(log_weight, tail_indices, axis=1)
    log_body_count = np.full((len(rows), 1), math.log(draw_count - log_tail.shape[1]))
    log_numerator = minimum + logsumexp(np.hstack([log_body_count, log_changes]), axis=1)
    np.put_along_axis(log_weight, tail_indices, log_tail, axis=1)
    maximum = log_weight.max(axis=1)
    weight = np.exp(np.maximum(log_weight - maximum[:, None], NEGLIGIBLE_LOG_RATIO))
    total = weight.sum(axis=1)
    elpd = log_numerator - maximum - np.log(total)
    influence = weight * (-draw_count / total[:, None])
    return PsisEstimate(
        elpd.reshape(shape[:-2]), influence.reshape(shape), pareto_k.reshape(shape[:-2])
    )


def _smooth_tails(log_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a generalized Pareto distribution to the largest weights of each row, whose maximum is 1.

    Returns their indices, the logs of the quantiles that replace them, and the shape k.
    """
    row_count, draw_count = log_weight.shape
    tail_size = int(3 * math.sqrt(draw_count) if draw_count > 225 else draw_count / 5)
    if tail_size < _MIN_TAIL_SIZE:
        return np.zeros((row_count, 0), int), log_weight[:, :0], np.full(row_count, math.inf)
    indices = log_weight.argpartition(-tail_size - 1, axis=1)[:, -tail_size - 1 :]
    order = np.take_along_axis(log_weight, indices, axis=1).argsort(axis=1)
    indices = np.take_along_axis(indices, order, axis=1)
    log_cutoff, log_tail = np.split(np.take_along_axis(log_weight, indices, axis=1), [1], axis=1)
    cutoff = np.exp(log_cutoff)
    exceedances = np.exp(log_tail) - cutoff
    # A degenerate tail: the weights are either nearly equal, or dominated by a few draws.
    pareto_k = np.where(cutoff[:, 0] > 0.1, -math.inf, math.inf)
    is_regular = _get_first_quartile(exceedances) > np.maximum(exceedances[:, 0], 1e-300)
    k, scale = _fit_pareto(exceedances[is_regular])
    quantiles = scale * np.expm1(-k * np.log1p(-np.arange(0.5, tail_size) / tail_size)) / k
    log_tail[is_regular] = np.minimum(np.log(cutoff[is_regular] + quantiles), 0)
    pareto_k[is_regular] = k[:, 0]
    return indices[:, 1:], log_tail, pareto_k


def _get_first_quartile(sorted_rows: np.ndarray) -> np.ndarray:
    return sorted_rows[:, int(sorted_rows.shape[1] / 4 + 0.5) - 1]


def _fit_pareto(exceedances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the shape and scale, as (row, 1), from sorted rows (Zhang & Stephens 2009).

    The shape is shrunk towards 0.5 by ten pseudo-observations.
    """
    n = exceedances.shape[1]
    grid_size = 30 + int(math.sqrt(n))
    offsets = 1 - np.sqrt(grid_size / np.arange(0.5, grid_size))
    theta_grid = 1 / exceedances[:, -1:] + offsets / (3 * _get_first_quartile(exceedances)[:, None])
    products = -theta_grid[..., None] * exceedances[:, None]
    shapes = np.log1p(products, out=products).mean(axis=2)
    log_profile = n * (np.log(-theta_grid / shapes) - shapes - 1)
    weights = np.exp(log_profile - log_profile.max(axis=1, keepdims=True))
    theta = np.average(theta_grid, axis=1, weights=weights, keepdims=True)
    k = np.log1p(-theta * exceedances).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / theta


def compute_bridge_estimate(
    with_unit: np.ndarray, without_unit: np.ndarray
) -> tuple[float, list[np.ndarray]]:
    """Estimate log r from log l at draws with and without the unit; also return their influences.

    The two posteriors differ by the factor l = p(y_i | others' effects), and r = p(y_i | y_-i) is
    the ratio of their normalizing constants. Bridge sampling (Meng & Wong 1996) solves

        E[l / (l + r) | y_-i] = E[r / (l + r) | y].

    Both terms are bounded, whereas for an outlier the mean of l is dominated by a few draws. The
    estimator applies to any two posteriors, given their log ratio at the draws of each.
    """
    lower, upper = sorted((-compute_log_mean_exp(-with_unit), compute_log_mean_exp(without_unit)))
    lower, upper = lower - 10, upper + 10
    for _ in range(60):  # bisection
        log_ratio = (lower + upper) / 2
        terms_with = -compute_softplus(with_unit - log_ratio)
        terms_without = -compute_softplus(log_ratio - without_unit)
        mean_with, mean_without = map(compute_log_mean_exp, (terms_with, terms_without))
        if mean_without > mean_with:
            lower = log_ratio
        else:
            upper = log_ratio
        if upper - lower < 1e-4:
            break
    return log_ratio, [-np.exp(terms_with - mean_with), np.exp(terms_without - mean_without)]
