"""Distributions of a number of events, given a size and x: the log odds or the log rate."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import scipy

from ..measures import MEASURES, Measure
from ..numerics import compute_exp, compute_softplus

_MAX_POISSON_MEAN = 1e15  # NumPy rejects larger means
_MAX_LOG_HAZARD = 600.0  # so that a hazard is positive, and finite when multiplied by a count


def _compute_log_binomial_coefficient(events: np.ndarray, size: np.ndarray) -> np.ndarray:
    gammaln = scipy.special.gammaln
    return gammaln(size + 1) - gammaln(events + 1) - gammaln(size - events + 1)


class EventDistribution(ABC):
    """`measure` is the scale of x. If `is_bounded`, the events cannot exceed the size."""

    name: ClassVar[str]
    measure: ClassVar[Measure]
    is_bounded: ClassVar[bool]

    def compute_mean(self, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        return size * self.measure.inverse_link(x)

    @abstractmethod
    def format_equation(self, size: str, x: str) -> str:
        """Write the distribution with these symbols."""

    @abstractmethod
    def is_on_boundary(self, events: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Mark the observations for which x has no finite estimate."""

    @abstractmethod
    def estimate_link(
        self, events: np.ndarray, size: np.ndarray, correction: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimate of x and its variance, with `correction` added to each cell."""

    @abstractmethod
    def draw_events(self, rng: np.random.Generator, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Draw the number of events."""

    @abstractmethod
    def compute_log_mass(self, events: np.ndarray, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the normalized log probability of `events`."""


class Binomial(EventDistribution):
    name, measure, is_bounded = "binomial", MEASURES["proportion"], True

    def format_equation(self, size: str, x: str) -> str:
        return f"Binomial({size}, invlogit({x}))"

    def is_on_boundary(self, events: np.ndarray, size: np.ndarray) -> np.ndarray:
        return (events == 0) | (events == size)

    def estimate_link(
        self, events: np.ndarray, size: np.ndarray, correction: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        successes, failures = events + correction, size - events + correction
        return np.log(successes / failures), 1 / successes + 1 / failures

    def draw_events(self, rng: np.random.Generator, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        return rng.binomial(size, self.measure.inverse_link(x))

    def compute_log_mass(self, events: np.ndarray, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        log_coefficient = _compute_log_binomial_coefficient(events, size)
        return log_coefficient + events * x - size * compute_softplus(x)


class CloglogBinomial(Binomial):
    """x is the log of the cumulative hazard."""

    measure = MEASURES["rate"]

    def compute_mean(self, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        return -size * np.expm1(-compute_exp(x))

    def format_equation(self, size: str, x: str) -> str:
        return f"Binomial({size}, 1 - exp(-exp({x})))"

    def estimate_link(
        self, events: np.ndarray, size: np.ndarray, correction: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        odds = (events + correction) / (size - events + correction)
        hazard = np.log1p(odds)
        return np.log(hazard), odds / ((size + 2 * correction) * hazard**2)

    def draw_events(self, rng: np.random.Generator, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        return rng.binomial(size, -np.expm1(-compute_exp(x)))

    def compute_log_mass(self, events: np.ndarray, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        hazard = np.exp(np.clip(x, -_MAX_LOG_HAZARD, _MAX_LOG_HAZARD))
        log_kernel = events * np.log(-np.expm1(-hazard)) - (size - events) * hazard
        return _compute_log_binomial_coefficient(events, size) + log_kernel


class Poisson(EventDistribution):
    name, measure, is_bounded = "Poisson", MEASURES["rate"], False

    def format_equation(self, size: str, x: str) -> str:
        return f"Poisson({size} exp({x}))"

    def is_on_boundary(self, events: np.ndarray, size: np.ndarray) -> np.ndarray:
        return events == 0

    def estimate_link(
        self, events: np.ndarray, size: np.ndarray, correction: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.log((events + correction) / size), 1 / (events + correction)

    def draw_events(self, rng: np.random.Generator, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        return rng.poisson(np.minimum(self.compute_mean(size, x), _MAX_POISSON_MEAN))

    def compute_log_mass(self, events: np.ndarray, size: np.ndarray, x: np.ndarray) -> np.ndarray:
        log_factorial = scipy.special.gammaln(events + 1)
        return events * (x + np.log(size)) - self.compute_mean(size, x) - log_factorial


BINOMIAL, CLOGLOG, POISSON = Binomial(), CloglogBinomial(), Poisson()
