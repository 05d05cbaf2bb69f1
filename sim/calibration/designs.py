"""The linear predictors of the calibration cases: rows, design matrices and true effects."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from dpzoo.models.priors.matrix import split_covariance

from .prior_draws import (
    Priors,
    Values,
    draw_effects,
    draw_from_prior,
    draw_hyperparameters,
)


class CalibrationDesign(ABC):
    """A fixed set of rows and covariates. Each fit samples `chain_count` chains."""

    chain_count: ClassVar[int]

    @property
    def is_nested(self) -> bool:
        """Whether some study has several rows."""
        return False

    @property
    @abstractmethod
    def columns(self) -> Values:
        """The unit labels and covariates."""

    @property
    @abstractmethod
    def options(self) -> Mapping[str, Any]:
        """The model's keywords for this predictor."""

    @abstractmethod
    def draw_parameters(self, rng: Generator, priors: Priors, truncation: int | None) -> Values:
        """Draw the hyperparameters and effects from `priors`."""

    @abstractmethod
    def compute_eta(self, values: Values) -> np.ndarray:
        """Compute eta, of shape (..., row), from `values` with any leading axes."""


def _draw_vector_parameters(
    rng: Generator,
    priors: Priors,
    truncation: int | None,
    unit_count: int,
    design_matrix: np.ndarray,
    coef_count: int,
) -> Values:
    """Draw the parameters, where the first `coef_count` columns have random coefficients."""
    values = draw_hyperparameters(rng, priors, design_matrix, coef_count)
    if values["cov"].any():  # a common effect has neither
        values["tau"], values["corr"] = split_covariance(values["cov"])
    return values | draw_effects(rng, unit_count, values["mu0"], values["cov"], priors, truncation)


@dataclass(frozen=True)
class MetaCalibrationDesign(CalibrationDesign):
    """Studies with `row_counts` rows. The moderators are a study's group and a row's dose."""

    row_counts: tuple[int, ...]
    has_moderators: bool = False
    chain_count = 2

    @property
    def is_nested(self) -> bool:
        return max(self.row_counts) > 1

    @cached_property
    def _study_index(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.row_counts)), self.row_counts)

    @cached_property
    def _moderators(self) -> Values:
        if not self.has_moderators:
            return {}
        dose = 0.5 + np.sin(2.0 * np.arange(len(self._study_index)))
        return {"late": (self._study_index % 3 == 0).astype(float), "dose": dose}

    @cached_property
    def _design_matrix(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self._study_index)), *self._moderators.values()])

    @property
    def columns(self) -> Values:
        return {"study": self._study_index + 1} | self._moderators

    @property
    def options(self) -> Mapping[str, Any]:
        return {"fixed": " + ".join(self._moderators) or None}

    def draw_parameters(self, rng: Generator, priors: Priors, truncation: int | None) -> Values:
        vectors = _draw_vector_parameters(
            rng, priors, truncation, len(self.row_counts), self._design_matrix, 1
        )
        values = {name: x if name == "beta" else x.squeeze() for name, x in vectors.items()}
        if "tau_within" in priors:
            tau_within = draw_from_prior(rng, priors["tau_within"])
            values["tau_within"] = tau_within
            values["theta_row"] = rng.normal(values["theta"][self._study_index], tau_within)
            values["theta_new"] = np.array(rng.normal(values["theta_new"], tau_within))
        return values

    def compute_eta(self, values: Values) -> np.ndarray:
        eta = values.get("theta_row", values["theta"][..., self._study_index])
        if self.has_moderators:
            eta = eta + values["beta"] @ self._design_matrix[:, 1:].T
        return eta


@dataclass(frozen=True)
class LongitudinalCalibrationDesign(CalibrationDesign):
    """Subjects with `visit_counts` visits among `times`.

    A subject's curve is a polynomial in time with `coef_count` coefficients. With `has_arms`,
    alternate subjects are treated, which shifts their intercept and slope.
    """

    visit_counts: tuple[int, ...]
    times: tuple[float, ...] = (0, 0.5, 1.5, 2, 3)
    coef_count: int = 2
    has_arms: bool = False
    chain_count = 1  # warm-up dominates the cost of each chain

    @cached_property
    def columns(self) -> Values:
        """Subject i attends consecutive visits from index i + 1, modulo the number of times."""
        subject = np.repeat(np.arange(len(self.visit_counts)), self.visit_counts)
        visits = [
            np.sort((i + 1 + np.arange(count)) % len(self.times))
            for i, count in enumerate(self.visit_counts)
        ]
        columns = {"subject": subject, "time": np.array(self.times, float)[np.concatenate(visits)]}
        if self.has_arms:
            columns["arm"] = subject % 2.0
        return columns

    @cached_property
    def _design_matrix(self) -> np.ndarray:
        """[Z X]: the random terms, then the fixed terms."""
        time, arm = self.columns["time"], self.columns.get("arm")
        fixed = [] if arm is None else [arm, arm * time]
        return np.column_stack([*(time**power for power in range(self.coef_count)), *fixed])

    @property
    def options(self) -> Mapping[str, Any]:
        times = np.array(self.times)
        powers = {f"time^{power}": times**power for power in range(self.coef_count)}
        random = "time" if self.coef_count == 2 else powers
        return {"random": random, "fixed": "arm + arm:time" if self.has_arms else None}

    def draw_parameters(self, rng: Generator, priors: Priors, truncation: int | None) -> Values:
        return _draw_vector_parameters(
            rng, priors, truncation, len(self.visit_counts), self._design_matrix, self.coef_count
        )

    def compute_eta(self, values: Values) -> np.ndarray:
        random_matrix, fixed_matrix = np.hsplit(self._design_matrix, [self.coef_count])
        eta = np.sum(values["theta"][..., self.columns["subject"], :] * random_matrix, axis=-1)
        if self.has_arms:
            eta = eta + values["beta"] @ fixed_matrix.T
        return eta
