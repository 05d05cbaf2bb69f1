"""R-hat, effective sample sizes and Monte Carlo errors, as Vehtari et al. (2021) define them.

They agree with ArviZ's. They are here because a whole compiled fit takes less time than ArviZ
takes to check one variable, and every fit is checked.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..summaries import compute_sorted_quantiles
from .autocorrelation import assign_rank_scores, compute_rhat_and_ess

MIN_DRAWS = 8


class ChainStatistics(NamedTuple):
    """All NaN for a variable that is constant, is not finite or has too few draws."""

    rhat: float
    ess_bulk: float
    ess_tail: float


_UNDEFINED = ChainStatistics(math.nan, math.nan, math.nan)


def compute_chain_statistics(draws: np.ndarray) -> ChainStatistics:
    """Rank-normalised split R-hat, and bulk and tail (5%, 95%) ESS, of a (chain, draw) array."""
    if draws.shape[1] < MIN_DRAWS:
        return _UNDEFINED
    halves = _split_chains(draws)
    order = halves.argsort(axis=None)
    ordered = halves.take(order)
    if not -math.inf < ordered[0] < ordered[-1] < math.inf:
        return _UNDEFINED
    low, median, high = compute_sorted_quantiles(ordered, 0.05, 0.5, 0.95)
    rhat, bulk = _compute_rank_statistics(halves, order)
    by_distance = order[np.abs(ordered - median).argsort(kind="stable")]  # it merges two runs
    folded, _ = _compute_rank_statistics(np.abs(halves - median), by_distance)
    tail = min(compute_rhat_and_ess((halves <= cut).astype(float))[1] for cut in (low, high))
    return ChainStatistics(float(np.fmax(rhat, folded)), bulk, tail)


def compute_bulk_statistics(draws: np.ndarray) -> ChainStatistics:
    """Return the cheaper statistics: R-hat without folding, and the bulk ESS (tail ESS is inf)."""
    if draws.shape[1] < MIN_DRAWS or not np.isfinite(draws).all():
        return _UNDEFINED
    halves = _split_chains(draws)
    return ChainStatistics(*_compute_rank_statistics(halves, halves.argsort(axis=None)), math.inf)


def compute_mcse_mean(draws: np.ndarray) -> float:
    """The Monte Carlo standard error of the mean of a (chain, draw) array."""
    _, ess = compute_rhat_and_ess(_split_chains(draws))
    return float(draws.std(ddof=1)) / math.sqrt(ess)


def compute_mcse_sd(draws: np.ndarray) -> float:
    """The Monte Carlo standard error of the SD, by the delta method from that of the variance."""
    return compute_mcse_mean(np.square(draws - draws.mean())) / (2 * float(draws.std()))


def _split_chains(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]], dtype=float)
    return np.ascontiguousarray(halves)  # any other layout would trigger a compilation


def _compute_rank_statistics(draws: np.ndarray, order: np.ndarray) -> tuple[float, float]:
    """R-hat and ESS of the normal scores of `draws`, which `order` sorts."""
    scored = np.empty_like(draws)
    assign_rank_scores(draws.ravel(), order, _compute_normal_scores(draws.size), scored.ravel())
    return compute_rhat_and_ess(scored)


@lru_cache(maxsize=64)
def _compute_normal_scores(count: int) -> np.ndarray:
    """Blom's normal scores of the ranks 1, 1.5, 2, ... count; ties take the half ranks."""
    probabilities = (np.arange(2, count + 2) / 2 - 0.375) / (count + 0.25)
    lower = np.array(list(map(NormalDist().inv_cdf, probabilities.tolist())))
    return np.concatenate([lower, -lower[-2::-1]])
