"""Count segments: negative binomial with mean m and variance m + (overdispersion x m)².

With r = overdispersion^-2, the prior m / (r + m) ~ Beta(a, b r) is conjugate. It tends to
m ~ Gamma(a, b) in the Poisson limit. The a and b of the prior `rate` are first multiplied by the
variance-to-mean ratio at that prior's mean, which preserves its coefficient of variation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...messages import Diagnostic, Remedy
from ...partition_posteriors.quadrature import (
    FINE_TOLERANCE,
    NESTED_TOLERANCE,
    TYPICAL_NODE_COUNT,
    GridParameter,
    QuadratureGrid,
    integrate_over_prior,
)
from ...partition_posteriors.series import SCALE_SPEC, ObservedSeries
from ...priors.base import ParameterSpec, Prior
from ...priors.positive import Gamma, HalfCauchy
from .base import (
    BaseParameters,
    RoundedSplitLikelihood,
    SegmentFamily,
    SegmentStatistics,
)

# Above these limits, floating-point error affects the log likelihoods.
MAX_COUNT, MAX_TOTAL, MAX_OVERDISPERSION = 1e6, 1e9, 1e3
DP_COST_PER_VALUE = 300_000  # multiplications per value and per overdispersion node


def are_valid_counts(y: np.ndarray) -> bool:
    in_range = y.min() >= 0 and 0 < y.max() <= MAX_COUNT and y.sum() <= MAX_TOTAL
    return bool(in_range and np.all(y == np.floor(y)))


class CountFamily(SegmentFamily):
    name, tested_quantity = "count", "the rate"
    parameter_specs = segment_parameter_specs = {
        "rate": ParameterSpec((Gamma,), positive=True),
        "overdispersion": replace(SCALE_SPEC, allows_zero=True),
    }
    is_discrete, relative_cost = True, 9.0

    @classmethod
    def make_default_priors(cls, series: ObservedSeries) -> dict[str, Prior]:
        """The rate's gamma prior has the mean of `y`, twice its SD, and a shape of at least 0.5."""
        if not are_valid_counts(series.y):
            raise InputError(
                f"counts must be integers from 0 to {MAX_COUNT:,.0f}, not all 0, with a "
                f"total of at most {MAX_TOTAL:,.0f}",
                code="invalid_counts",
                remedies=[Remedy({"family": "normal"}, "for other values")],
            )
        mean = float(series.y.mean())
        shape = max(0.5, (mean / (2 * series.scale)) ** 2)
        return {
            "rate": Gamma(shape, shape / mean),
            "overdispersion": HalfCauchy((mean + 1) ** -0.5),
        }

    @property
    def bases(self) -> tuple[BaseParameters, BaseParameters]:
        return self.priors["rate"].args, self.priors["rate"].args

    @cached_property
    def shared(self) -> GridParameter:
        return GridParameter(self.priors["overdispersion"], float(self.series.y.mean() + 1) ** -0.5)

    def compute_log_evidence(
        self, statistics: SegmentStatistics, base: BaseParameters, shared: Any
    ) -> np.ndarray:
        total = np.rint(statistics.size * statistics.mean)
        return _compute_log_evidence(
            *_compute_beta_prime_parameters(base, shared), statistics.size, total
        )

    @cached_property
    def value_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values and their frequencies."""
        return np.unique(self.series.y, return_counts=True)

    def compute_log_constant(self, shared: np.ndarray) -> Any:
        values, counts = self.value_counts
        return (
            _compute_log_coefficient(
                _compute_beta_prime_parameters(self.bases[0], shared)[2][..., None], values
            )
            @ counts
        )

    def estimate_shared(self, sides: tuple[SegmentStatistics, SegmentStatistics]) -> np.ndarray:
        """Estimate the overdispersion by moments, bounded below by its sampling error."""
        total = sum(side.size * side.mean for side in sides)
        excess = sides[0].sum_squares + sides[1].sum_squares - total
        min_excess = total * np.sqrt(20 / self.series.n)
        return np.sqrt(
            np.maximum(excess, min_excess) / sum(side.size * side.mean**2 for side in sides)
        )

    def compute_predictive_cdf(
        self,
        weights: np.ndarray,
        statistics: SegmentStatistics,
        base: BaseParameters,
        shared: np.ndarray,
        points: np.ndarray,
    ) -> np.ndarray:
        total = np.zeros(len(points))
        for mass, value in zip(weights, shared.ravel(), strict=True):
            a, b, r = _compute_beta_prime_parameters(base, value)
            significant = statistics.select(mass > 1e-10)
            a = (a + np.rint(significant.size * significant.mean))[:, None]
            b = (b + significant.size)[:, None]
            log_pmf = partial(_compute_log_predictive, a, b, r)
            total += _compute_mixture_cdf(mass[mass > 1e-10], log_pmf, a / b, r, points, 1 + 1 / b)
        return total

    def estimate_min_sd(
        self, sides: tuple[SegmentStatistics, SegmentStatistics], shared_estimates: np.ndarray
    ) -> float:
        return 0.0

    def diagnose_noise_scale(self, residual_sd: float) -> list[Diagnostic]:
        prior, y = self.priors["overdispersion"], self.series.y
        ratio = residual_sd**2 / (y.mean() + prior.args[0] ** 2 * np.mean(y**2))
        if not prior.is_fixed or ratio <= 1.5:
            return []
        fields = {"overdispersion": prior, "variance_ratio": ratio}
        return [Diagnostic("warning", "changepoint.overdispersion_too_small", fields)]

    def build_rounded_splits(
        self, min_sd: float, alphas: tuple[float, ...]
    ) -> RoundedSplitLikelihood | None:
        return CountDPSplits(self, alphas)


@dataclass(frozen=True, eq=False)
class CountDPSplits:
    """Each side is a sample from a DP with a discrete base, so DP and base both produce ties.

    As in `RoundedSplits`, a new value contributes p(y) to the likelihood, and a value with m
    earlier occurrences 1 + alpha p(y) / m. This is not conjugate, so each side's rate is integrated
    on a grid.
    """

    family: CountFamily
    alphas: tuple[float, ...]

    @property
    def cost(self) -> float:
        return (
            DP_COST_PER_VALUE
            * self.family.series.n
            * (1 if self.family.shared.prior.is_fixed else TYPICAL_NODE_COUNT)
        )

    @property
    def log_evidence(self) -> np.ndarray:
        return self._grid.log_total

    def compute_predictive_cdfs(
        self, weights: np.ndarray, fractions: list[np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        joint = weights * np.exp(self._grid.log_terms - self._grid.log_total)
        return np.array(
            [
                self._compute_side_cdf(side, joint * fraction, points)
                for side, fraction in enumerate(fractions)
            ]
        )

    def _compute_side_cdf(self, side: int, joint: np.ndarray, points: np.ndarray) -> np.ndarray:
        total = np.zeros(len(points))
        for value, weights in zip(self._grid.values, joint, strict=True):
            rates = self._integrate_rate(side, value)
            r = _compute_beta_prime_parameters(self.family.bases[side], value)[2]
            mass = np.exp(rates.log_terms - rates.log_total) @ weights
            means = rates.values[mass > 1e-10, None]
            total += _compute_mixture_cdf(
                mass[mass > 1e-10], partial(_compute_log_pmf, means, r), means, r, points
            )
        return total

    @cached_property
    def _grid(self) -> QuadratureGrid:
        def log_integrand(values: np.ndarray) -> np.ndarray:
            return np.array(
                [
                    self._integrate_rate(0, value).log_total
                    + self._integrate_rate(1, value).log_total
                    for value in values
                ]
            )

        return integrate_over_prior(
            self.family.shared, log_integrand, NESTED_TOLERANCE, initial_half_width=2
        )

    def _integrate_rate(self, side: int, overdispersion: float) -> QuadratureGrid:
        """Integrate over one side's rate for every c, against a half-Cauchy reference density."""
        series = self.family.series
        a, b, r = _compute_beta_prime_parameters(self.family.bases[side], overdispersion)
        direction, center = slice(None, None, -1 if side else 1), float(a / b)
        value_ids = series.value_ids[direction]
        repeat_counts = series.repeat_counts[side][direction]
        is_new, repeat_factor = repeat_counts == 0, self.alphas[side] / np.maximum(repeat_counts, 1)

        def log_integrand(rates: np.ndarray) -> np.ndarray:
            m = rates[:, None]
            log_p = _compute_log_pmf(m, r, self.family.value_counts[0])
            terms = np.where(
                is_new, log_p[:, value_ids], np.log1p(repeat_factor * np.exp(log_p)[:, value_ids])
            )
            log_prior = np.log(a / m) + _compute_log_coefficient(b * r, a) + a * np.log(b * m)
            log_prior -= (a + b * r) * np.log1p(m / r)
            log_reference = np.log(2 / (np.pi * center)) - np.log1p((m / center) ** 2)
            return np.cumsum(np.hstack([log_prior - log_reference, terms]), axis=1)[:, direction]

        tolerance = FINE_TOLERANCE if self.family.shared.prior.is_fixed else NESTED_TOLERANCE
        return integrate_over_prior(
            GridParameter(HalfCauchy(center), center), log_integrand, tolerance
        )


def _compute_beta_prime_parameters(
    base: BaseParameters, overdispersion: Any
) -> tuple[Any, Any, Any]:
    """Return a, b and r, as defined in the module docstring."""
    squared_overdispersion = np.clip(overdispersion, 1e-100, MAX_OVERDISPERSION) ** 2
    inflation = 1 + squared_overdispersion * base[0] / base[1]
    return base[0] * inflation, base[1] * inflation, 1 / squared_overdispersion


def _compute_log_evidence(a: Any, b: Any, r: Any, size: Any, total: Any) -> np.ndarray:
    """Compute log(r^total B(a + total, (b + size) r) / B(a, b r)): Poisson term plus correction."""
    poisson = (
        _compute_log_rising_ratio(a, total)
        + total * np.log(a / (b + size))
        - a * np.log1p(size / b)
    )
    return (
        poisson
        + _compute_log_rising_ratio(b * r, a)
        - _compute_log_rising_ratio((b + size) * r, a + total)
    )


def _compute_log_coefficient(r: Any, y: Any) -> np.ndarray:
    """Compute log(r^[y] / (r^y y!)), where r^[y] is the rising factorial."""
    from scipy.special import gammaln

    return _compute_log_rising_ratio(r, y) - gammaln(y + 1)


def _compute_log_predictive(a: Any, b: Any, r: Any, y: Any) -> np.ndarray:
    return _compute_log_coefficient(r, y) + _compute_log_evidence(a, b, r, 1, y)


def _compute_log_pmf(mean: Any, r: Any, y: Any) -> np.ndarray:
    return _compute_log_coefficient(r, y) + y * np.log(mean) - (y + r) * np.log1p(mean / r)


def _compute_log_rising_ratio(x: Any, k: Any) -> np.ndarray:
    """Compute log(x^[k] / x^k), by Stirling's series where the log gammas would cancel."""
    from scipy.special import gammaln

    result = np.array((x + k - 0.5) * np.log1p(k / x) - k + (1 / (x + k) - 1 / x) / 12)
    is_small = np.broadcast_to(x < 1000, result.shape)
    x, k = (np.broadcast_to(array, result.shape)[is_small] for array in (x, k))
    result[is_small] = gammaln(x + k) - gammaln(x) - k * np.log(x)
    return result


def _compute_mixture_cdf(
    mass: np.ndarray,
    log_pmf: Callable[[np.ndarray], np.ndarray],
    means: np.ndarray,
    r: float,
    points: np.ndarray,
    inflation: Any = 1.0,
) -> np.ndarray:
    """Compute the CDF of a mixture at `points`; large counts are binned to a twentieth of an SD.

    `inflation` approximates the ratio of each component's variance to the negative binomial's.
    """
    max_point = np.clip(points[np.isfinite(points)].max(initial=0), 0, 10 * MAX_COUNT)
    lower_bounds = means - 12 * np.sqrt(inflation * (means + means**2 / r))
    edges = [max(0, math.floor(lower_bounds.min(initial=max_point)))]
    while edges[-1] <= max_point:
        k = edges[-1]
        edges.append(k + max(1, math.floor(min(math.sqrt(k + k * k / r) / 20, k / 40))))
    midpoints = (np.add(edges[:-1], edges[1:]) - 1) / 2
    blocks = np.array_split(midpoints, 1 + len(midpoints) * len(mass) // 100_000)
    bin_masses = np.diff(edges) * np.concatenate(
        [mass @ np.exp(log_pmf(block)) for block in blocks]
    )
    return np.interp(np.floor(points) + 1, edges, np.cumsum([0, *bin_masses]), right=mass.sum())
