"""The observations of a partition model: ties, scale, and the evidence of a normal group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError
from ..likelihoods.rounding import compute_rounding_sd
from ..messages import Diagnostic
from ..priors.base import ParameterSpec, Prior
from ..priors.positive import HalfNormal
from ..priors.real import Fixed, Normal, Uniform
from ..priors.specs import SCALE
from .quadrature import GridParameter
from .validation import MAX_MAGNITUDE

# The largest alpha x P(one rounded value) at which ties can be attributed to the DP alone.
MAX_ROUNDING_MASS = 0.1

NORMAL_MEAN_SPEC = ParameterSpec((Fixed, Normal))
SCALE_SPEC = ParameterSpec(SCALE.families, positive=True)
FIXED_POSITIVE_SPEC = ParameterSpec((Fixed,), positive=True)


def make_fixed_prior(value: float) -> Prior:
    return Fixed(float(value))


def get_mean_and_sd(prior: Prior) -> tuple[float, float]:
    """Return the mean and SD of a normal prior; a fixed value has SD 0."""
    return (prior.args[0], 0.0) if prior.is_fixed else prior.args


@dataclass(frozen=True, eq=False)
class ObservedSeries:
    """Ordered observations `y`, rounded to a multiple of `specified_resolution` if it is given."""

    y: np.ndarray
    specified_resolution: float | None = None

    def __post_init__(self) -> None:
        resolution = self.specified_resolution
        if resolution is not None and not (
            isinstance(resolution, Real) and 1 / MAX_MAGNITUDE < resolution < MAX_MAGNITUDE
        ):
            raise InputError(f"resolution must be a positive number, not {resolution!r}")
        if np.abs(self.y).max() > MAX_MAGNITUDE or 0 < np.ptp(self.y) < 1 / MAX_MAGNITUDE:
            raise InputError(
                f"y must be at most {MAX_MAGNITUDE:g} in magnitude, with a range of at least "
                f"{1 / MAX_MAGNITUDE:g}; change its unit"
            )

    @property
    def n(self) -> int:
        return len(self.y)

    @cached_property
    def _order_and_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The stable sort order, and the sorted values' gaps, 0 within floating-point error."""
        order = np.argsort(self.y, kind="stable")
        gaps = np.diff(self.y[order])
        return order, np.where(gaps > 2e-15 * np.ptp(self.y), gaps, 0.0)

    @cached_property
    def value_ids(self) -> np.ndarray:
        """The dense rank of each value, so tied values have the same id."""
        order, gaps = self._order_and_gaps
        value_ids = np.zeros(self.n, dtype=np.int64)
        value_ids[order[1:]] = np.cumsum(gaps > 0)
        return value_ids

    @cached_property
    def tie_count(self) -> int:
        """The number of values equal to an earlier value."""
        return int(np.sum(self._order_and_gaps[1] == 0))

    @cached_property
    def repeat_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """For each value, the numbers of equal values before it and after it."""
        order, counts = np.argsort(self.value_ids, kind="stable"), np.bincount(self.value_ids)
        earlier_counts = np.empty(self.n, dtype=np.int64)
        earlier_counts[order] = np.arange(self.n) - np.repeat(np.cumsum(counts) - counts, counts)
        return earlier_counts, counts[self.value_ids] - 1 - earlier_counts

    @cached_property
    def resolution(self) -> float:
        """`specified_resolution`, or else the smallest gap between distinct values."""
        gaps = self._order_and_gaps[1]
        if self.specified_resolution is None and not gaps.any():
            raise InputError(f"y is constant: every value is {self.y[0]:g}")
        return float(self.specified_resolution or gaps[gaps > 0].min())

    @cached_property
    def scale(self) -> float:
        """The scale of the default priors: the SD of `y`, or the resolution if `y` is constant."""
        return float(np.std(self.y, ddof=1)) if np.ptp(self.y) else self.resolution

    @property
    def run_count(self) -> int:
        """The number of runs of equal consecutive values."""
        return 1 + int(np.count_nonzero(np.diff(self.value_ids)))

    @property
    def default_priors(self) -> dict[str, Prior]:
        """Group means are Normal(mu0, tau), with mu0 the mean of `y` and tau twice its SD."""
        return {
            "mu0": make_fixed_prior(self.y.mean()),
            "tau": make_fixed_prior(2 * self.scale),
            "sigma": HalfNormal(2 * self.scale),
            "alpha": make_fixed_prior(1),
        }

    def make_base_parameters(self, priors: Mapping[str, Prior]) -> dict[str, GridParameter]:
        """Return tau and mu0 as grid parameters."""
        return {
            "tau": GridParameter(priors["tau"], self.scale),
            "mu0": GridParameter(priors["mu0"], float(self.y.mean()), self.scale),
        }

    def make_sigma_parameter(self, prior: Prior, can_fit_exactly: bool) -> GridParameter:
        """Return sigma as a grid parameter.

        If the model can fit tied values exactly, the likelihood is unbounded as sigma tends to 0.
        The prior is then truncated at the SD of rounding error, resolution / sqrt(12).
        """
        is_truncated = can_fit_exactly and self.tie_count and not prior.is_fixed
        floor = compute_rounding_sd(self.resolution) if is_truncated else 0.0
        if isinstance(prior, Uniform) and prior.args[1] <= floor:
            raise InputError(f"sigma: {prior} lies below {floor:.3g}, the SD of rounding error")
        return GridParameter(prior, self.scale, floor=floor)

    def compute_max_value_probability(self, sigma: float) -> float:
        """Compute the maximum over x of resolution x the Normal(0, sigma) density at x."""
        return self.resolution / (sigma * math.sqrt(2 * math.pi)) if sigma else math.inf

    def check_ties_are_rare(self, alpha: float, sigma: float) -> None:
        """Raise `InputError` if rounding, and not only the DP, is likely to produce ties."""
        mass = alpha * self.compute_max_value_probability(sigma) if self.tie_count else 0.0
        if mass > MAX_ROUNDING_MASS:
            raise InputError(
                f"the values are too coarsely rounded for the DP model: alpha times the "
                f"probability of one value is {mass:.2g}, above the limit {MAX_ROUNDING_MASS}; "
                "lower alpha or use the parametric model",
                code="coarse_rounding",
            )

    def diagnose_ties(self) -> list[Diagnostic]:
        """Report the number of ties and the resolution that the DP on the data assumes."""
        if not self.tie_count:
            return []
        fields = {
            "tie_count": self.tie_count,
            "n": self.n,
            "resolution": self.resolution,
            "is_specified": bool(self.specified_resolution),
        }
        return [Diagnostic("note", "partitions.tied_values", fields)]


def diagnose_sigma_floor(sigma: GridParameter) -> list[Diagnostic]:
    """Report the lower truncation of the prior of sigma, if it has one."""
    if not sigma.floor:
        return []
    return [Diagnostic("note", "partitions.sigma_floor", {"floor": sigma.floor})]


def compute_log_group_evidence(
    count: Any, offset: Any, sum_squares: Any, sigma: Any, tau: Any
) -> np.ndarray:
    """Compute log N(x; mu 1, sigma² I + tau² J), for values whose shared mean is Normal(mu, tau).

    With r = `count`, `offset` = mean(x) - mu, and `sum_squares` taken about mean(x), it is

        -r log(sigma sqrt(2 pi)) - log(1 + r tau²/sigma²) / 2
        - (sum_squares + r offset² / (1 + r tau²/sigma²)) / (2 sigma²)
    """
    variance = np.square(sigma)
    inflation = 1 + count * np.square(tau) / variance
    quadratic_form = (sum_squares + count * np.square(offset) / inflation) / variance
    return -0.5 * (count * np.log(2 * np.pi * variance) + np.log(inflation) + quadratic_form)


def compute_normal_mixture_cdf(
    weights: np.ndarray, means: np.ndarray, sds: np.ndarray, points: np.ndarray
) -> np.ndarray:
    from scipy.special import ndtr

    weights, means, sds = (array[weights > 1e-16] for array in (weights, means, sds))
    return np.array([weights @ ndtr((point - means) / sds) for point in points])
