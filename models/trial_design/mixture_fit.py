"""Approximating a predictive distribution by a conjugate mixture.

The fit matches the distribution function at fixed quantiles, and not the draws' likelihood. So
tails that no mixture can follow, such as those of a log-t rate, cannot distort it. It has fixed
starting points and a weak penalty towards them, which makes it deterministic.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..errors import InputError
from ..number_format import round_relative
from .families import BETA, ConjugateFamily, Mixtures, Pair

MAX_FITTED_COMPONENTS = 8
_SCORES = np.linspace(-1, 1, 63) * special.ndtri(0.999)
KNOT_PROBABILITIES = special.ndtr(_SCORES)
# The fit has the fewest components that meet both: the largest error in the distribution function,
# and in the log of a tail probability from 0.001 up.
_CDF_TOLERANCE, _TAIL_TOLERANCE = 0.003, 0.15
_MIN_KNOT_COUNT = 10
_TAIL_WEIGHT = 0.02
_PENALTY_WEIGHT = 0.002
_DIFFERENCE_STEP = 1e-6
_SIGNIFICANT_DIGITS = 4


class FitErrors(NamedTuple):
    """The largest absolute errors in the distribution function, and in its logit."""

    cdf: float
    log_odds: float

    @property
    def tolerance_ratio(self) -> float:
        return max(self.cdf / _CDF_TOLERANCE, self.log_odds / _TAIL_TOLERANCE)


def compute_fit_errors(mixture: Mixtures, knots: np.ndarray) -> FitErrors:
    """Compare `mixture` with `knots`, the quantiles of eta at `KNOT_PROBABILITIES`."""
    knots, probabilities = _select_knots(mixture.family, knots)
    cdf = mixture.compute_link_cdf(knots).clip(1e-12, 1 - 1e-12)
    log_odds = special.logit(cdf) - special.logit(probabilities)
    return FitErrors(float(np.abs(cdf - probabilities).max()), float(np.abs(log_odds).max()))


def _select_knots(family: ConjugateFamily, knots: np.ndarray) -> Pair:
    """Return the knots that the mixture must match, and their probabilities."""
    is_fitted = np.abs(knots) < family.max_fitted_link
    if len(np.unique(knots[is_fitted])) < _MIN_KNOT_COUNT:
        raise InputError(
            f"the predicted {family.quantity} is all but certain to be "
            f"{family.invert_link(np.median(knots)):.6g}, which no mixture represents",
            code="degenerate_prediction",
        )
    return knots[is_fitted], KNOT_PROBABILITIES[is_fitted]


def fit_mixture(
    family: ConjugateFamily, knots: np.ndarray, component_count: int | None = None
) -> Mixtures:
    """Fit a mixture to `knots`, with rounded parameters and the heaviest component first."""
    fits = []
    for count in [component_count] if component_count else range(1, MAX_FITTED_COMPONENTS + 1):
        problem = _LeastSquaresProblem(family, knots, count)
        solutions = [problem.solve_from(start) for start in problem.list_starts()]
        mixture = round_mixture(min(solutions, key=lambda solution: solution[0])[1])
        fits.append((compute_fit_errors(mixture, knots).tolerance_ratio, mixture))
        if fits[-1][0] <= 1:
            return mixture
    best_ratio = min(ratio for ratio, _ in fits)
    return next(mixture for ratio, mixture in fits if ratio <= 1.2 * best_ratio)


def round_mixture(mixture: Mixtures) -> Mixtures:
    """Round the parameters to the digits that a protocol prints, and sort by weight."""
    order = np.argsort(-mixture.weights, kind="stable")
    weights = mixture.weights[order].round(_SIGNIFICANT_DIGITS)
    order, weights = order[weights > 0], weights[weights > 0]
    weights[0] = round(1 - weights[1:].sum(), _SIGNIFICANT_DIGITS)
    rounded: list[tuple[float, ...]] = []
    for a, b in zip(mixture.a[order], mixture.b[order], strict=True):
        if mixture.family.is_discrete:  # a relative error e in a parameter is e √shape SDs
            shape = min(a, b) if mixture.family is BETA else a
            digits = _SIGNIFICANT_DIGITS + int(math.log10(shape)) // 2
            rounded.append((round_relative(a, a, digits), round_relative(b, b, digits)))
        else:
            rounded.append(tuple(round_relative(x, b, _SIGNIFICANT_DIGITS) for x in (a, b)))
    return Mixtures(mixture.family, weights, *np.transpose(rounded))


class _LeastSquaresProblem:
    """The unknowns are each component's log weight, location and log precision, standardized.

    The residuals are the Hellinger distances of the bins between knots, whose squares sum to about
    twice the Kullback-Leibler divergence, then the errors in the logit of the CDF, and the penalty.
    """

    def __init__(self, family: ConjugateFamily, knots: np.ndarray, count: int) -> None:
        self.family, self.count = family, count
        self.knots, self.probabilities = _select_knots(family, knots)
        low, self.center, high = np.interp([-1, 0, 1], _SCORES, knots)
        self.scale = (high - low) / 2
        self.root_masses = np.sqrt(np.diff(self.probabilities, prepend=0, append=1))
        self.scores = special.ndtri(self.probabilities)

    def list_starts(self) -> list[np.ndarray]:
        """Return a mixture over scales, for heavy tails, and one over locations, for groups."""
        count = self.count
        if count == 1:
            return [np.zeros(3)]
        standardized = (self.knots - self.center) / self.scale
        position = np.linspace(0, 1, count)
        max_log_sd = math.log(max(np.ptp(standardized) / 4, 1.5))
        by_scale = [-3 * position**2, np.zeros(count), 1 - position * (1 + 2 * max_log_sd)]
        scores = np.linspace(-1, 1, count) * min(0.45 * count, 2.7)
        edges = [np.interp(scores + offset, self.scores, standardized) for offset in (-0.5, 0, 0.5)]
        by_location = [-(scores**2) / 2, edges[1], -2 * np.log(0.7 * (edges[2] - edges[0]) + 1e-3)]
        return [np.concatenate(by_scale), np.concatenate(by_location)]

    def solve_from(self, start: np.ndarray) -> tuple[float, Mixtures]:
        """Return the cost without the penalty, and the mixture."""
        penalty = _PENALTY_WEIGHT * np.eye(len(start))
        result = optimize.least_squares(
            lambda x: np.concatenate([self._compute_residuals(x), penalty @ (x - start)]),
            start,
            lambda x: np.vstack([self._compute_jacobian(x), penalty]),
            method="lm",
            x_scale=1.0,
            ftol=1e-4,
            max_nfev=100,
        )
        return float(np.sum(result.fun[: -len(start)] ** 2)), self._create_mixture(result.x)

    def _create_mixture(self, x: np.ndarray) -> Mixtures:
        log_weights, location, log_precision = x.reshape(3, -1)
        parameters = self.family.convert_coordinates(
            self.center + self.scale * location,
            log_precision.clip(-30, 15) - 2 * math.log(self.scale),
        )
        weights = np.exp(log_weights - log_weights.max())
        return Mixtures(self.family, weights / weights.sum(), *parameters)

    def _tabulate_cdfs(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, and each component's CDF: (knot, component)."""
        _, weights, a, b = self._create_mixture(x)
        return weights, self.family.compute_link_cdf(self.knots[:, None], a, b)

    def _compute_masses(self, cdf: np.ndarray) -> np.ndarray:
        return np.maximum(np.diff(np.concatenate([[0.0], cdf, [1.0]])), 1e-12)

    def _compute_residuals(self, x: np.ndarray) -> np.ndarray:
        weights, cdfs = self._tabulate_cdfs(x)
        cdf = (cdfs @ weights).clip(1e-12, 1 - 1e-12)
        distances = 2 * (np.sqrt(self._compute_masses(cdf)) - self.root_masses)
        log_odds_errors = special.logit(cdf) - special.logit(self.probabilities)
        return np.concatenate([distances, _TAIL_WEIGHT * log_odds_errors])

    def _compute_jacobian(self, x: np.ndarray) -> np.ndarray:
        """A component's CDF depends only on its own coordinates, so two differences give all."""
        weights, cdfs = self._tabulate_cdfs(x)
        cdf = (cdfs @ weights).clip(1e-12, 1 - 1e-12)
        steps = _DIFFERENCE_STEP * np.eye(3)[1:].repeat(self.count, axis=1)
        differences = [self._tabulate_cdfs(x + step)[1] - cdfs for step in steps]
        derivatives = np.hstack([cdfs - cdf[:, None], np.hstack(differences) / _DIFFERENCE_STEP])
        derivatives *= np.tile(weights, 3)
        mass_derivatives = np.diff(derivatives, axis=0, prepend=0, append=0)
        return np.vstack(
            [
                mass_derivatives / np.sqrt(self._compute_masses(cdf))[:, None],
                _TAIL_WEIGHT * derivatives / (cdf * (1 - cdf))[:, None],
            ]
        )
