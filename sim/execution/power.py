"""Estimating a sample size, with its Monte Carlo uncertainty, from simulated powers.

Near the target, probit(power) = a + b sqrt(n). That is exact for a z-test, and a good
approximation to any smooth curve over the narrow window used here. The interval is Fieller's: the
sizes at which the fitted curve's 95% confidence band contains the target.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri

Z_95 = 1.959964  # the standard normal quantile of a two-sided 95% interval
WINDOW = (1 / 2.1, 1.5)  # multiples of the first size that reaches the target


class SizeEstimate(NamedTuple):
    """A sample size and its 95% Monte Carlo interval. A value above `max_n` is None."""

    n: int | None
    lower: int | None
    upper: int | None


@dataclass(frozen=True)
class PowerCurve:
    """The number of rejections (`hits`) in `trials` replicates at each increasing size `n`."""

    n: np.ndarray
    hits: np.ndarray
    trials: np.ndarray

    @property
    def power(self) -> np.ndarray:
        return self.hits / self.trials

    def find_crossing(self, target: float) -> int | None:
        """Return the first size whose power, after isotonic regression, reaches `target`."""
        isotonic_power = isotonic_regression(self.power, weights=self.trials).x
        return _find_first_size(self.n, isotonic_power >= target)

    def is_below_target(self, target: float) -> bool:
        """Return whether the power at the largest size is over 3 MCSEs below `target`."""
        return bool(self.power[-1] < target - 3 * np.sqrt(target * (1 - target) / self.trials[-1]))

    def estimate_size(self, target: float, max_n: int) -> SizeEstimate:
        """Estimate the size, up to `max_n`, at which the power equals `target`."""
        crossing = self.find_crossing(target)
        if crossing is None and self.is_below_target(target):
            return SizeEstimate(None, None, None)
        center = crossing or self.n[-1]
        in_window = (self.n >= WINDOW[0] * center) & (self.n <= max(WINDOW[1] * center, center + 1))
        if in_window.sum() < 2:
            return SizeEstimate(crossing, int(center), None)
        coefficients, covariance = _fit_probit(
            _build_design_matrix(self.n[in_window]), self.hits[in_window], self.trials[in_window]
        )
        sizes = np.arange(self.n[in_window][0], max_n + 1)
        design_matrix = _build_design_matrix(sizes)
        excess = design_matrix @ coefficients - ndtri(target)
        margin = Z_95 * np.sqrt(np.einsum("ij,jk,ik->i", design_matrix, covariance, design_matrix))
        return SizeEstimate(
            *(_find_first_size(sizes, excess + shift >= 0) for shift in (0, margin, -margin))
        )


def _build_design_matrix(n: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(n)), np.sqrt(n)])


def _find_first_size(sizes: np.ndarray, condition: np.ndarray) -> int | None:
    return int(sizes[condition.argmax()]) if condition.any() else None


def _fit_probit(
    design_matrix: np.ndarray, hits: np.ndarray, trials: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the coefficients and covariance of a probit regression, by Fisher scoring.

    Adding 0.25 successes and 0.25 failures to each size keeps the estimates finite.
    """
    observed = (hits + 0.25) / (trials + 0.5)
    linear_predictor = ndtri(observed)
    for _ in range(25):
        fitted, density = (
            ndtr(linear_predictor),
            np.exp(-(linear_predictor**2) / 2) / np.sqrt(2 * np.pi),
        )
        weighted_design = design_matrix.T * (trials * density**2 / (fitted * (1 - fitted)))
        covariance = np.linalg.inv(weighted_design @ design_matrix)
        coefficients = (
            covariance @ weighted_design @ (linear_predictor + (observed - fitted) / density)
        )
        linear_predictor = np.clip(design_matrix @ coefficients, -5, 5)
    return coefficients, covariance
