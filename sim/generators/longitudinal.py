"""Simulated repeated measures: eta_ij = theta_i0 + (theta_i1 + treatment arm_i) t_j."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator, Field, model_validator

from dpzoo.models.likelihoods.event_distributions import BINOMIAL, POISSON
from dpzoo.models.numerics import compute_invlogit

from ..sections import NonNegative, Positive, require_choice
from .design import Columns, ScenarioDesign, Truth, build_effects_truth
from .shapes import SHAPES

COEFFICIENTS = ("intercept", "time")
_COEFFICIENT_PAIR = Field(min_length=2, max_length=2, description="[intercept, slope]")


def _validate_times(times: list[float]) -> list[float]:
    if sorted(set(times)) != times:
        raise ValueError("must increase from visit to visit")
    return times


class _ResponseDistribution(ABC):
    """The distribution of y given eta, and the dispersion keys that it accepts."""

    family: ClassVar[str]
    requires_sigma: ClassVar[bool] = False
    accepts_overdispersion: ClassVar[bool] = False

    @abstractmethod
    def draw_y(self, rng: Generator, eta: np.ndarray, design: LongitudinalDesign) -> np.ndarray: ...


class _NormalResponse(_ResponseDistribution):
    family = "normal"
    requires_sigma = True

    def draw_y(self, rng: Generator, eta: np.ndarray, design: LongitudinalDesign) -> np.ndarray:
        return rng.normal(eta, design.sigma or 0)


class _BinaryResponse(_ResponseDistribution):
    family = "binary"

    def draw_y(self, rng: Generator, eta: np.ndarray, design: LongitudinalDesign) -> np.ndarray:
        return BINOMIAL.draw_events(rng, np.array(1), eta)


class _CountResponse(_ResponseDistribution):
    """A gamma-Poisson mixture, whose gamma factor has mean 1 and SD `overdispersion`."""

    family = "count"
    accepts_overdispersion = True

    def draw_y(self, rng: Generator, eta: np.ndarray, design: LongitudinalDesign) -> np.ndarray:
        variance = design.overdispersion**2
        factor = rng.gamma(1 / variance, variance, eta.shape) if variance else np.array(1.0)
        return POISSON.draw_events(rng, factor, eta)


_RESPONSES = {
    response.family: response
    for response in (_NormalResponse(), _BinaryResponse(), _CountResponse())
}


class LongitudinalDesign(ScenarioDesign):
    """`n` subjects observed at `times`. With `treatment`, alternate subjects are treated.

    Dropout is monotone. After a visit with outcome y, its log odds are
    logit(dropout) + dropout_slope (y - the mean y at the first visit).
    """

    vector_keys = frozenset({"times", "mean", "tau"})
    unit_description = "subjects, in both arms together"

    times: Annotated[
        list[float], Field(min_length=2, max_length=1000), AfterValidator(_validate_times)
    ]
    mean: Annotated[list[float], _COEFFICIENT_PAIR]
    tau: Annotated[list[NonNegative], _COEFFICIENT_PAIR]
    corr: Annotated[float, Field(ge=-1, le=1)] = 0.0
    family: Annotated[str, require_choice(_RESPONSES)] = "normal"
    sigma: Positive | None = None
    overdispersion: NonNegative = 0.0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    dropout_slope: float = 0.0
    treatment: float | None = None

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> Self:
        if self._response.requires_sigma and self.sigma is None:
            raise ValueError(f"sigma is required for the {self.family} family")
        if not self._response.requires_sigma and self.sigma is not None:
            raise ValueError(f"sigma does not apply to the {self.family} family")
        if self.overdispersion and not self._response.accepts_overdispersion:
            raise ValueError(f"overdispersion does not apply to the {self.family} family")
        if self.dropout_slope and not self.dropout:
            raise ValueError("dropout_slope needs a dropout above 0")
        return self

    def draw_data(self, rng: Generator) -> tuple[Columns, Truth]:
        cholesky_factor = np.array([[1, self.corr], [0, math.sqrt(1 - self.corr**2)]])
        standardized = SHAPES[self.shape](rng, (self.n + 1, 2)) @ cholesky_factor
        effects = np.asarray(self.mean) + np.asarray(self.tau) * standardized
        uniforms = rng.random((self.n, len(self.times)))
        if self.dropout_slope:
            complete_data = self._draw_visits(rng, effects, np.ones(uniforms.shape, bool))
            y = complete_data["y"].reshape(uniforms.shape)
            previous_y = np.roll(y, 1, axis=1)
            base_log_odds = math.log(self.dropout / (1 - self.dropout))
            log_odds = base_log_odds + self.dropout_slope * (previous_y - y[:, 0].mean())
            is_observed = _compute_observed_mask(uniforms < compute_invlogit(log_odds)).ravel()
            data = {name: values[is_observed] for name, values in complete_data.items()}
        else:
            data = self._draw_visits(rng, effects, _compute_observed_mask(uniforms < self.dropout))
        return data, self._build_truth(effects)

    def _draw_visits(self, rng: Generator, effects: np.ndarray, is_observed: np.ndarray) -> Columns:
        """Draw one row for each true entry of `is_observed`, which is (subject, visit)."""
        subject, visit = np.nonzero(is_observed)
        time = np.asarray(self.times, dtype=float)[visit]
        arm = subject % 2.0
        eta = effects[subject, 0] + (effects[subject, 1] + (self.treatment or 0) * arm) * time
        data = {"subject": subject + 1, "time": time, "y": self._response.draw_y(rng, eta, self)}
        if self._has_arms:
            data["arm"] = arm
        return data

    def _build_truth(self, effects: np.ndarray) -> Truth:
        """Map each estimand to its true value for each coefficient."""
        truth: Truth = {}
        for index, coefficient in enumerate(COEFFICIENTS):
            values = build_effects_truth(self.mean[index], self.tau[index], effects[:, index])
            for estimand, value in values.items():
                truth.setdefault(estimand, {})[coefficient] = value
        if self._has_arms:
            truth["beta"] = {"arm": 0.0, "arm:time": self.treatment}
        return truth

    def compute_mean(self, covariates: Mapping[str, np.ndarray]) -> np.ndarray:
        slope = self.mean[1] + (self.treatment or 0) * covariates.get("arm", 0)
        return np.asarray(self.mean[0] + slope * covariates.get("time", 0))

    @property
    def _response(self) -> _ResponseDistribution:
        return _RESPONSES[self.family]

    @property
    def _has_arms(self) -> bool:
        return self.treatment is not None

    @property
    def max_row_count(self) -> int:
        return self.n * len(self.times)

    @property
    def estimands(self) -> tuple[str, ...]:
        return (*super().estimands, "beta", "contrast") if self._has_arms else super().estimands

    @property
    def model_options(self) -> dict[str, str]:
        options = {"family": self.family}
        if self._has_arms:
            options["fixed"] = "arm + arm:time"
        return options

    @property
    def default_contrast(self) -> dict[str, Any]:
        return {"arm": [1, 0], "time": self.times[-1]} if self._has_arms else {}


def _compute_observed_mask(drops_out: np.ndarray) -> np.ndarray:
    """Mark the visits before each subject's first dropout. The first visit is always observed."""
    drops_out[:, 0] = False
    return ~np.logical_or.accumulate(drops_out, axis=1)
