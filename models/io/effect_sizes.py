"""Effect sizes and standard errors from a study's summary statistics."""

from collections.abc import Callable, Mapping
from math import lgamma
from statistics import NormalDist
from typing import Any

import numpy as np

type Estimates = tuple[np.ndarray, np.ndarray]

TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.asarray,
    "log": np.log,
    "fisher_z": np.arctanh,
}
LIMITS = ("lower", "upper")
_normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def compute_mean_difference(*arms: np.ndarray) -> Estimates:
    """y = m_t - m_c, with variance s_t²/n_t + s_c²/n_c."""
    mean_t, sd_t, n_t, mean_c, sd_c, n_c = arms
    return mean_t - mean_c, np.sqrt(sd_t**2 / n_t + sd_c**2 / n_c)


def compute_hedges_g(*arms: np.ndarray) -> Estimates:
    """g = J (m_t - m_c) / s, with variance 1/n_t + 1/n_c + g² / (2 (n_t + n_c)).

    s is the pooled SD on d = n_t + n_c - 2 degrees of freedom, and J = Γ(d/2) / (√(d/2) Γ((d-1)/2))
    removes the bias.
    """
    mean_t, sd_t, n_t, mean_c, sd_c, n_c = arms
    df = n_t + n_c - 2
    pooled_sd = np.sqrt(((n_t - 1) * sd_t**2 + (n_c - 1) * sd_c**2) / df)
    log_ratios = [lgamma(d / 2) - lgamma((d - 1) / 2) if 1 < d < 1e15 else np.nan for d in df]
    g = np.exp(log_ratios) / np.sqrt(df / 2) * (mean_t - mean_c) / pooled_sd
    return g, np.sqrt(1 / n_t + 1 / n_c + g**2 / (2 * (n_t + n_c)))


def compute_ratio_of_means(*arms: np.ndarray) -> Estimates:
    """y = log(m_t / m_c), with variance s_t²/(n_t m_t²) + s_c²/(n_c m_c²)."""
    mean_t, sd_t, n_t, mean_c, sd_c, n_c = arms
    log_t, log_c = np.log(mean_t), np.log(mean_c)
    return compute_mean_difference(log_t, sd_t / mean_t, n_t, log_c, sd_c / mean_c, n_c)


def compute_peto_estimate(o_minus_e: np.ndarray, variance: np.ndarray) -> Estimates:
    """Peto's one-step log ratio, y = (O - E) / V, with variance 1 / V."""
    return o_minus_e / variance, variance**-0.5


def compute_count_estimates(*counts: np.ndarray) -> list[tuple[str, Estimates]]:
    """Return each measure of 2 by 2 tables, given the events and the size of each arm.

    The log odds ratio, the log risk ratio and all but the last variance add 0.5 to the cells of a
    table that has a zero. The last is Peto's odds ratio, from the hypergeometric distribution.
    """
    events_t, n_t, events_c, n_c = counts
    table = np.array([events_t, n_t - events_t, events_c, n_c - events_c])
    a, b, c, d = table + 0.5 * (table == 0).any(axis=0)
    events, n = events_t + events_c, n_t + n_c
    difference_se = np.sqrt(a * b / (a + b) ** 3 + c * d / (c + d) ** 3)
    peto_variance = events * (n - events) * n_t * n_c / (n**2 * (n - 1))
    return [
        ("or", (np.log(a * d / (b * c)), np.sqrt(1 / a + 1 / b + 1 / c + 1 / d))),
        ("rr", (np.log(a / (a + b) * (c + d) / c), np.sqrt(b / a / (a + b) + d / c / (c + d)))),
        ("rd", (events_t / n_t - events_c / n_c, difference_se)),
        ("or", compute_peto_estimate(events_t - events * n_t / n, peto_variance)),
    ]


def combine_arms(
    arms: Mapping[str, np.ndarray], groups: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Combine the `rows` of each group into one arm (Cochrane Handbook, section 6.5.2.10).

    Counts and times add. A mean and SD are those of all the patients. Estimates, which have no
    sizes, are weighted by their inverse variances.
    """
    arms, groups = {name: values[rows] for name, values in arms.items()}, groups[rows]
    result = {name: np.bincount(groups, values) for name, values in arms.items()}
    combined = {}
    if "mean" in arms:
        n, mean = arms["n"], np.bincount(groups, arms["n"] * arms["mean"]) / result["n"]
        squares = (n - 1) * arms["sd"] ** 2 + n * (arms["mean"] - mean[groups]) ** 2
        combined = {"mean": mean, "sd": np.sqrt(np.bincount(groups, squares) / (result["n"] - 1))}
    elif "se" in arms:
        variance = 1 / np.bincount(groups, arms["se"] ** -2)
        y = variance * np.bincount(groups, arms["y"] / arms["se"] ** 2)
        combined = {"y": y, "se": np.sqrt(variance)}
    is_single = np.bincount(groups) == 1  # keeps its numbers exactly
    return result | {name: np.where(is_single, result[name], v) for name, v in combined.items()}


def estimate_mean_and_sd(summary: np.ndarray, n: np.ndarray) -> Estimates:
    """Estimate a normal sample's mean and SD from rows of its min, q1, median, q3 and max.

    The range or the quartiles may be NaN. The mean is that of Luo et al. (2018), and the SD that of
    Wan et al. (2014) or, from all five numbers, of Shi et al. (2020).
    """
    low, q1, median, q3, high = summary
    n = np.where(n > 1, n, np.nan)
    range_sd = (high - low) / (2 * _normal_quantile((n - 0.375) / (n + 0.25)))
    iqr_sd = (q3 - q1) / (2 * _normal_quantile((0.75 * n - 0.125) / (n + 0.25)))
    range_shift, iqr_shift = (low + high) / 2 - median, (q1 + q3) / 2 - median
    cases = [np.isnan(range_sd), np.isnan(iqr_sd)]
    shifts = [(0.7 + 0.39 / n) * iqr_shift, 4 / (4 + n**0.75) * range_shift]
    shift = 2.2 / (2.2 + n**0.75) * range_shift + (0.7 - 0.72 / n**0.55) * iqr_shift
    sd = iqr_sd + (range_sd - iqr_sd) / (1 + 0.07 * n**0.6)
    return median + np.select(cases, shifts, shift), np.select(cases, [iqr_sd, range_sd], sd)


def compute_change_sd(before: np.ndarray, after: np.ndarray, r: np.ndarray | float) -> np.ndarray:
    """Return the SD of a change from two SDs and their correlation, or NaN if one is invalid."""
    is_valid = (before > 0) & (after > 0) & (np.abs(r) <= 1)
    return np.where(is_valid, np.sqrt(before**2 + after**2 - 2 * r * before * after), np.nan)


def compute_rounding_error(values: np.ndarray) -> np.ndarray:
    """Return the largest error that rounding to its printed digits can have given each value."""
    error = np.zeros_like(values)
    for decimals in range(8, -1, -1):
        error = np.where(np.round(values, decimals) == values, 0.5 * 10.0**-decimals, error)
    return np.minimum(error, 0.05) if (values % 1 > 0).any() else error


def compute_asymmetry(lower: np.ndarray, y: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the distance of `y` from its interval's midpoint, as a fraction of the width."""
    return np.abs((lower + upper) / 2 - y) / (upper - lower)


def convert_errors(
    columns: Mapping[str, np.ndarray], y: np.ndarray, limit_transform: str, levels: Any
) -> Estimates:
    """Return the standard errors of `y`, and their rounding error, from `columns` by role.

    Limits give (upper - lower) / 2z at `levels` percent, or NaN if they do not contain `y`.
    """
    values = np.array(list(columns.values()))
    if tuple(columns) != LIMITS:
        power = 0.5 if "variance" in columns else 1
        minimum = np.maximum(values[0] - compute_rounding_error(values[0]), 0)
        return values[0] ** power, values[0] ** power - minimum**power
    transform, width = TRANSFORMS[limit_transform], 2 * _normal_quantile(0.5 + levels / 200)
    lower, upper = transform(values)
    error = (transform(values + compute_rounding_error(values)) - transform(values)).sum(axis=0)
    return np.where((lower <= y) & (y <= upper), upper - lower, np.nan) / width, 2 * error / width


MEAN_ESTIMATORS = {
    "md": compute_mean_difference,
    "smd": compute_hedges_g,
    "rom": compute_ratio_of_means,
}
