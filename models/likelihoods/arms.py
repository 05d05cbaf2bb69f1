"""Events in the arms of each study, with the exact binomial or Poisson likelihood."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..measures import Measure
from ..messages import Diagnostic
from ..predictors.base import Predictor
from ..predictors.hyperpriors import PriorScales
from ..priors.base import Priors
from ..types import Columns, Values
from .base import Arm, Likelihood, RowEstimates
from .default_priors import compute_moments, compute_prior_scales
from .event_distributions import BINOMIAL, POISSON, EventDistribution
from .separation import find_separation


class ArmLikelihood(Likelihood):
    """Each arm's events follow `event_distribution`, at that arm's log odds or log rate, x."""

    # x_t - x_c as a function of nu and eta, if there are two arms.
    link_difference: Callable[[Any, Any], Any] | None = None

    def __init__(
        self,
        predictor: Predictor,
        measure: Measure,
        event_distribution: EventDistribution,
        arms: tuple[Arm, ...],
    ) -> None:
        super().__init__(predictor, measure)
        self.event_distribution, self.arms = event_distribution, arms
        self.observed_columns = tuple(arm.events_column for arm in arms)
        self.known_columns = tuple(arm.size_column for arm in arms)

    @abstractmethod
    def compute_arm_links(self, eta: Any, values: Values) -> tuple[Any, ...]:
        """Return each arm's x, for arrays or for tensors."""

    def get_counts(self, data: Columns | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each arm's events and size."""
        observed = data or self.data
        return [(observed[arm.events_column], self.data[arm.size_column]) for arm in self.arms]

    def estimate_arms(self, data: Columns | None = None) -> tuple[np.ndarray, list[Any]]:
        """Return the rows with a zero cell, and each arm's x and variance (0.5 added in those)."""
        counts, distribution = self.get_counts(data), self.event_distribution
        corrected = np.any([distribution.is_on_boundary(*arm) for arm in counts], axis=0)
        return corrected, [distribution.estimate_link(*arm, 0.5 * corrected) for arm in counts]

    @cached_property
    def prior_scales(self) -> PriorScales:
        return compute_prior_scales(compute_moments(self.compute_estimates()), self.measure)

    def _iter_arms(self, eta: np.ndarray, values: Values) -> Iterator[tuple[str, Any, Any]]:
        """Yield each arm's observed column name, size and x."""
        for arm, x in zip(self.arms, self.compute_arm_links(eta, values), strict=True):
            yield arm.events_column, self.data[arm.size_column], x

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {
            name: self.event_distribution.compute_mean(size, x)
            for name, size, x in self._iter_arms(eta, values)
        }

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        return {
            name: self.event_distribution.draw_events(rng, size, x)
            for name, size, x in self._iter_arms(eta, values)
        }

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {
            name: self.event_distribution.compute_log_mass(self.data[name], size, x)
            for name, size, x in self._iter_arms(eta, values)
        }

    def find_boundary_rows(self, arm_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows in which an arm has no events, and those in which it has only events."""
        events, size = self.get_counts()[arm_index]
        return events == 0, self.event_distribution.is_on_boundary(events, size) & (events > 0)

    def find_unbounded_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows whose data put no lower bound on eta, and those with no upper bound."""
        return self.find_boundary_rows(0)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        boundary_arms = tuple(
            Diagnostic(
                "warning",
                "model.arm_on_boundary",
                {
                    "all_events": bool(events.sum()),
                    "patients": arm.noun,
                    "measure": self.measure.display_name,
                },
            )
            for arm, (events, size) in zip(self.arms, self.get_counts(), strict=True)
            if self.event_distribution.is_on_boundary(events.sum(), size.sum())
        )
        if boundary_arms or not self.predictor.terms:
            return boundary_arms
        return find_separation(self.predictor, *self.find_unbounded_rows())


class OneArmLikelihood(ArmLikelihood):
    """events ~ Binomial(n, invlogit(eta)), or Poisson(time exp(eta))."""

    def __init__(self, predictor: Predictor) -> None:
        distribution, size = (BINOMIAL, "n") if "n" in predictor.columns else (POISSON, "time")
        arm = Arm("events", size, "patients")
        super().__init__(predictor, distribution.measure, distribution, (arm,))

    def compute_arm_links(self, eta: Any, values: Values) -> tuple[Any, ...]:
        return (eta,)

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        corrected, [(x, variance)] = self.estimate_arms(data)
        return RowEstimates(x, np.sqrt(variance), corrected)

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        size, eta = f"{self.known_columns[0]}_i", self.predictor.formula
        return (f"events_i ~ {self.event_distribution.format_equation(size, eta)}",)
