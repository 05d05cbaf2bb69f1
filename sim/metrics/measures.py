"""Performance measures and their Monte Carlo standard errors (MCSE).

The formulas for bias, empirical SE, mean squared error, coverage and power are those of Morris,
White & Crowther (2019), Statistics in Medicine 38, 2074-2102. Ratios use the delta method.
All are functions of means and covariances over the replicates, so they accumulate in chunks.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

type Columns = Mapping[str, np.ndarray]

MEASURES = ("bias", "emp_se", "rmse", "post_sd", "post_var", "alci", "coverage", "power")
CONTRASTS = ("var_ratio", "alci_ratio", "rmse_ratio", "coverage_diff", "power_diff", "ordering")
COUNTS = ("replicates", "failed", "unconverged")


def add_mcse_columns(names: tuple[str, ...]) -> list[str]:
    return [column for name in names for column in (name, f"{name}_mcse")]


# What `power` is in a row: "power" or "type I error", and under which rule.
DECISION_COLUMNS = ("power_type", "decision_rule")
TYPE1_ERROR = "type I error"
SUMMARY_COLUMNS = ("method", "estimand", *COUNTS, *add_mcse_columns(MEASURES), *DECISION_COLUMNS)


class Measure(NamedTuple):
    value: float = math.nan
    mcse: float = math.nan


@dataclass(frozen=True)
class Moments:
    """The means of named series over `n` replicates, and their centered cross-product matrix."""

    names: tuple[str, ...]
    n: int
    means: np.ndarray
    scatter: np.ndarray

    @classmethod
    def from_series(cls, **series: np.ndarray) -> Moments:
        values = np.array(list(series.values()))
        n = values.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            means = values.sum(axis=1) / (n or math.nan)
            values -= means[:, None]
            return cls(tuple(series), n, means, np.einsum("ik,jk->ij", values, values))

    def __add__(self, other: Moments) -> Moments:
        """Return the pooled moments of two disjoint sets of replicates."""
        if not (self.n and other.n):
            return self if self.n else other
        n, mean_difference = self.n + other.n, other.means - self.means
        scatter = (
            self.scatter
            + other.scatter
            + np.outer(mean_difference, mean_difference) * self.n * other.n / n
        )
        return Moments(self.names, n, self.means + mean_difference * other.n / n, scatter)

    def get_mean(self, x: str) -> float:
        return float(self.means[self.names.index(x)])

    def compute_covariance(self, x: str, y: str) -> float:
        scatter = float(self.scatter[self.names.index(x), self.names.index(y)])
        return scatter / (self.n - 1) if self.n > 1 else math.nan

    def estimate_mean(self, x: str) -> Measure:
        """mean(x), with MCSE sd(x) / sqrt(n)."""
        return Measure(self.get_mean(x), math.sqrt(self.compute_covariance(x, x) / max(self.n, 1)))

    def estimate_proportion(self, x: str) -> Measure:
        """p = mean(x), with MCSE sqrt(p (1 - p) / n) when x holds zeros and ones."""
        value, mcse = self.estimate_mean(x)
        return Measure(value, mcse * math.sqrt(1 - 1 / max(self.n, 1)))

    def estimate_sd(self, x: str) -> Measure:
        """s = sd(x), with MCSE s / sqrt(2 (n - 1))."""
        sd = math.sqrt(self.compute_covariance(x, x))
        return Measure(sd, sd / math.sqrt(2 * max(self.n - 1, 1)))

    def estimate_ratio(self, x: str, y: str) -> Measure:
        """r = mean(x) / mean(y), with MCSE sd(x - r y) / (sqrt(n) mean(y))."""
        if not self.get_mean(y) > 0:
            return Measure()
        ratio = self.get_mean(x) / self.get_mean(y)
        variance = self.compute_covariance(x, x) - ratio * (
            2 * self.compute_covariance(x, y) - ratio * self.compute_covariance(y, y)
        )
        return Measure(ratio, math.sqrt(abs(variance) / self.n) / self.get_mean(y))


def take_square_root(square: Measure) -> Measure:
    """sqrt(m), with MCSE mcse(m) / (2 sqrt(m))."""
    value = math.sqrt(square.value)
    return Measure(value, square.mcse / (2 * value) if value else square.mcse)


def apply_decision_rule(rows: Columns, direction: str, threshold: float) -> np.ndarray:
    """Return 1 where the decision rule is met, 0 where not, and NaN without a probability."""
    if direction == "two-sided":
        probability, threshold = np.maximum(rows["p_greater"], rows["p_less"]), (1 + threshold) / 2
    else:
        probability = rows[f"p_{direction}"]
    return np.where(np.isnan(probability), math.nan, probability > threshold)


def describe_decision_rule(decision: Mapping[str, Any]) -> str:
    null, threshold = f"{decision['null']:g}", decision["threshold"]
    if decision["direction"] == "two-sided":
        return (
            f"P(estimand > {null}) or P(estimand < {null}) above {(1 + threshold) / 2:g}, two-sided"
        )
    sign = ">" if decision["direction"] == "greater" else "<"
    return f"P(estimand {sign} {null}) above {threshold:g}, one-sided"


def is_under_null(rows: Columns, decision: Mapping[str, Any]) -> bool:
    """Whether every hit would be a type I error: each truth is at the null, or on its wrong side.

    The truth of a bare probability, which has no interval, is not on the estimand's scale, so it
    has no sides.
    """
    sign = {"greater": 1, "less": -1}.get(decision["direction"], 0)
    effects = rows["truth"] - decision["null"]
    return bool(np.all((effects == 0) | ((sign * effects < 0) & ~np.isnan(rows["lower"]))))


def compute_method_moments(rows: Columns) -> Moments:
    """Return the moments of one method and estimand, from the rows of its successful fits."""
    column_names = ("estimate", "squared_error", "post_sd", "post_var", "covered", "hit")
    return Moments.from_series(
        error=rows["estimate"] - rows["truth"],
        length=rows["upper"] - rows["lower"],
        **{name: rows[name] for name in column_names},
    )


def compute_performance(moments: Moments) -> dict[str, Measure]:
    return {
        "bias": moments.estimate_mean("error"),
        "emp_se": moments.estimate_sd(
            "estimate" if math.isnan(moments.get_mean("error")) else "error"
        ),
        "rmse": take_square_root(moments.estimate_mean("squared_error")),
        "post_sd": moments.estimate_mean("post_sd"),
        "post_var": moments.estimate_mean("post_var"),
        "alci": moments.estimate_mean("length"),
        "coverage": moments.estimate_proportion("covered"),
        "power": moments.estimate_proportion("hit"),
    }


def compute_paired_moments(rows: Columns, reference: Columns) -> Moments:
    """Return the joint moments of a method and the reference, from rows paired by data set."""
    variance_difference = rows["post_var"] - reference["post_var"]
    return Moments.from_series(
        variance=rows["post_var"],
        reference_variance=reference["post_var"],
        length=rows["upper"] - rows["lower"],
        reference_length=reference["upper"] - reference["lower"],
        squared_error=rows["squared_error"],
        reference_squared_error=reference["squared_error"],
        coverage_difference=rows["covered"] - reference["covered"],
        hit_difference=rows["hit"] - reference["hit"],
        has_larger_variance=np.where(
            np.isnan(variance_difference), math.nan, variance_difference > 0
        ),
    )


def compute_contrasts(paired: Moments) -> dict[str, Measure]:
    return {
        "var_ratio": paired.estimate_ratio("variance", "reference_variance"),
        "alci_ratio": paired.estimate_ratio("length", "reference_length"),
        "rmse_ratio": take_square_root(
            paired.estimate_ratio("squared_error", "reference_squared_error")
        ),
        "coverage_diff": paired.estimate_mean("coverage_difference"),
        "power_diff": paired.estimate_mean("hit_difference"),
        "ordering": paired.estimate_proportion("has_larger_variance"),
    }
