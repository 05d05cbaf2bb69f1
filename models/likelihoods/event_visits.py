"""Repeated measures that are binary or counts."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from ..errors import InputError
from ..messages import Diagnostic
from ..numerics import compute_softplus
from ..predictors.hyperpriors import PriorScales
from ..predictors.longitudinal import LongitudinalPredictor
from ..priors.base import Prior, Priors
from ..priors.positive import HalfNormal, HalfStudentT
from ..priors.specs import SCALE
from ..random_effects.base import RandomEffects
from ..types import Columns, Dims, Values
from .base import Likelihood, RowEstimates
from .event_distributions import BINOMIAL, POISSON, EventDistribution
from .separation import find_separation


class EventVisitLikelihood(Likelihood):
    """`events` out of `size` at each visit, where eta is their log odds or log rate."""

    family: ClassVar[str]
    event_distribution: ClassVar[EventDistribution]
    observed_columns = ("y",)
    predictor: LongitudinalPredictor
    events: np.ndarray
    size: np.ndarray

    @property
    def y(self) -> np.ndarray:
        return self.data["y"]

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {"family": self.family}

    @property
    def data_scaled_parameters(self) -> set[str]:
        return {"mu0"} if self.prior_scales.mean else set()

    def _decode_events(self, y: np.ndarray) -> np.ndarray:
        return y

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        events = self._decode_events((data or self.data)["y"])
        corrected = self.event_distribution.is_on_boundary(events, self.size)
        x, variance = self.event_distribution.estimate_link(events, self.size, 0.5 * corrected)
        return RowEstimates(x, np.sqrt(variance), corrected)

    def select_rows(self, rows: np.ndarray) -> Self:
        subset = super().select_rows(rows)
        subset.events, subset.size = self.events[rows], self.size[rows]
        return subset

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        no_events = self.events == 0
        only_events = self.event_distribution.is_on_boundary(self.events, self.size) & ~no_events
        if no_events.all() or only_events.all():
            fields = {"all_events": bool(only_events.all())}
            return (Diagnostic("warning", "model.visits_on_boundary", fields),)
        return find_separation(self.predictor, no_events, only_events)


class BinaryVisitLikelihood(EventVisitLikelihood):
    """y ~ Bernoulli(invlogit(eta)). Of the two values of y, the larger is the event."""

    family, event_distribution = "binary", BINOMIAL

    def __init__(self, predictor: LongitudinalPredictor) -> None:
        super().__init__(predictor, replace(BINOMIAL.measure, display_name="probability"))
        values = np.unique(self.y)
        self.codes = (0.0, 1.0) if set(values) <= {0, 1} else tuple(values)
        if len(self.codes) != 2:
            raise InputError(
                f"a binary outcome has two values, but y has {len(values):,}",
                code="invalid_outcome",
            )
        self.events, self.size = self._decode_events(self.y), np.ones(len(self.y), np.int64)

    def _decode_events(self, y: np.ndarray) -> np.ndarray:
        return (y == self.codes[1]).astype(float)

    def _encode_events(self, events: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": (1 - events) * self.codes[0] + events * self.codes[1]}

    @property
    def prior_scales(self) -> PriorScales:
        return PriorScales(0.0, 5.0, HalfStudentT(3.0, 2.5))

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return self._encode_events(BINOMIAL.compute_mean(self.size, eta))

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        return self._encode_events(BINOMIAL.draw_events(rng, self.size, eta))

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {"y": -compute_softplus((1 - 2 * self.events) * eta)}

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        return (f"y_i ~ Bernoulli(invlogit({self.predictor.formula}))",)

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        return (Diagnostic("note", "model.binary_event", {"value": self.codes[1]}),)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """An outcome that is monotone in every subject is separated by time within subjects."""
        changes = np.diff(self.events)[np.diff(self.predictor.unit_of_row) == 0]
        warnings = super().warnings
        if warnings or not changes.size or np.ptp(changes) == 2:
            return warnings
        fields = {"has_changes": bool(changes.any())}
        return (Diagnostic("warning", "model.separation_within_subjects", fields),)


class CountVisitLikelihood(EventVisitLikelihood):
    """Negative binomial, with mean m = exposure exp(eta) and variance m + (overdispersion m)²."""

    family, event_distribution = "count", POISSON
    parameter_specs = {"overdispersion": replace(SCALE, paper_prior=None, allows_zero=True)}

    def __init__(self, predictor: LongitudinalPredictor) -> None:
        measure = POISSON.measure
        if "exposure" in predictor.columns:
            self.known_columns = ("exposure",)
        else:
            measure = replace(measure, effect_name="log mean count", display_name="mean count")
        super().__init__(predictor, measure)
        if not are_counts(self.y):
            raise InputError(
                "counts are non-negative integers, and y has other values", code="invalid_outcome"
            )
        self.events, self.size = self.y, self.data.get("exposure", np.ones(len(self.y)))
        if self.size.dtype.kind not in "iuf" or not np.all(self.size > 0):
            raise InputError(
                "exposure must be a number above 0 in every row", code="invalid_exposure"
            )

    @property
    def dims(self) -> Dims:
        return {"overdispersion": ()}

    @property
    def prior_scales(self) -> PriorScales:
        log_rate = float(np.log((self.y.sum() + 0.5) / self.size.sum()))
        return PriorScales(log_rate, 5.0, HalfStudentT(3.0, 1.0))

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        return {"overdispersion": user_priors.get("overdispersion") or HalfNormal(1.0)}

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {"y": POISSON.compute_mean(self.size, eta)}

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        shape = _get_gamma_shape(values)
        size = self.size * rng.gamma(shape, 1 / shape, eta.shape)
        return {"y": POISSON.draw_events(rng, size, eta).astype(float)}

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {"y": self.compute_log_constant(values) + self.compute_log_kernel(eta, values)}

    def compute_log_kernel(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Return y log(p) + shape log(1 - p), where p = m / (m + shape)."""
        shape = _get_gamma_shape(values)
        log_odds = eta + np.log(self.size) - np.log(shape)
        log_normalizer = compute_softplus(log_odds)
        return self.y * (log_odds - log_normalizer) - shape * log_normalizer

    def compute_log_constant(self, values: Values) -> np.ndarray:
        """Return the log of (y + shape - 1) choose y, evaluated once for each distinct y."""
        shape, (y, inverse) = _get_gamma_shape(values), np.unique_inverse(self.y)
        return -(scipy.special.betaln(shape, y + 1) + np.log(shape + y))[..., inverse]

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        exposure = "exposure_i " if self.known_columns else ""
        return (
            "y_i ~ NegativeBinomial(mean m_i, variance m_i + (overdispersion m_i)²)",
            f"m_i = {exposure}exp({self.predictor.formula})",
        )


def are_counts(y: np.ndarray) -> bool:
    return bool(np.all((y >= 0) & (y == np.round(y))))


def _get_gamma_shape(values: Values) -> np.ndarray:
    """Return 1 / overdispersion², capped at 10^12, where the model is Poisson to rounding."""
    return np.maximum(np.asarray(values["overdispersion"])[..., None], 1e-6) ** -2.0
