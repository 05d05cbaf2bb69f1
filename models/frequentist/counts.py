"""Common-effect estimators for events in two arms, which need no continuity correction."""

import math

import numpy as np

type EstimateAndVariance = tuple[float, float]  # a ratio is its logarithm


def compute_mantel_haenszel(measure: str, *counts: np.ndarray) -> EstimateAndVariance:
    """Pool `counts`, which are events_t, n_t, events_c and n_c, as "or", "rr", "rd" or "irr".

    The variances are those of Robins, Breslow and Greenland (1986) for odds ratios, of Greenland
    and Robins (1985) for risk and rate ratios, and of Sato, Greenland and Robins (1989) for risk
    differences. The result is NaN if a ratio is 0 or infinite, or the variance is 0.
    """
    a, n_t, c, n_c = np.array(counts, float)
    b, d, n = n_t - a, n_c - c, n_t + n_c
    if measure == "rd":
        weight = (n_t * n_c / n).sum()
        difference = ((a * n_c - c * n_t) / n).sum() / weight
        slope = ((c * n_t**2 - a * n_c**2 + n_t * n_c * (n_c - n_t) / 2) / n**2).sum()
        variance = (difference * slope + ((a * d + b * c) / n).sum() / 2) / weight**2
        return _require_variance(difference, variance)
    r, s = (a * d / n, b * c / n) if measure == "or" else (a * n_c / n, c * n_t / n)
    sum_r, sum_s = r.sum(), s.sum()
    if not (sum_r and sum_s):
        return math.nan, math.nan
    if measure == "or":
        variance = (((a + d) / sum_r + (b + c) / sum_s) / n) @ (r / sum_r + s / sum_s) / 2
    else:
        binomial_term = a * c * n if measure == "rr" else 0
        variance = ((n_t * n_c * (a + c) - binomial_term) / n**2).sum() / (sum_r * sum_s)
    return _require_variance(math.log(sum_r / sum_s), variance)


def compute_peto(*counts: np.ndarray) -> EstimateAndVariance:
    """Compute Peto's log odds ratio, sum(O - E) / sum(V); NaN if no table has information."""
    a, n_t, c, n_c = np.array(counts, float)
    events, n = a + c, n_t + n_c
    information = (events * (n - events) * n_t * n_c / (n**2 * (n - 1))).sum()
    if not information:
        return math.nan, math.nan
    return float((a - events * n_t / n).sum() / information), float(1 / information)


def _require_variance(estimate: float, variance: float) -> EstimateAndVariance:
    return (float(estimate), float(variance)) if variance > 0 else (math.nan, math.nan)
