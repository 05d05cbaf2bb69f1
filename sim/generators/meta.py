"""Simulated meta-analyses: eta_j = theta_i + slope moderator_i + Normal(0, tau_within)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dpzoo.models.io import Table, tidy
from dpzoo.models.io.table import get_scale
from dpzoo.models.likelihoods.arms import OneArmLikelihood
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.measures import MEASURES
from dpzoo.models.predictors.meta import MetaPredictor

from ..sections import Integer, NonNegative, OpenUnitInterval, Positive, require_choice
from .design import Columns, Moderator, ScenarioDesign, Truth, build_effects_truth, draw_moderator
from .publication import draw_published_studies
from .shapes import SHAPES

_KEYS_THAT_NEED_SE = (
    "se_spread",
    "tau_within",
    "error_corr",
    "selection_weight",
    "opposite_weight",
)
# With several rows to a study, a selection model's other variables describe rows.
_MEAN_ESTIMANDS = ("mu0", "pop_mean", "beta")

SelectionWeight = Annotated[float, Field(ge=0.001, le=1)]
LogScaleSD = Annotated[float, Field(ge=0, le=2)]
ArmSize = Annotated[Integer, Field(ge=1, le=10**9)]


class MetaDesign(ScenarioDesign):
    """`n` studies of `rows` rows each. `moderator` alternates 0 and 1, or is standard normal."""

    mean: float
    tau: NonNegative
    moderator: Moderator | None = None
    slope: float = 0.0
    rows: Annotated[Integer, Field(ge=1, le=1000)] = 1
    tau_within: NonNegative = 0.0

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> Self:
        if self.slope and not self.moderator:
            raise ValueError("slope needs a moderator: two_groups or continuous")
        if self.tau_within and self.rows == 1:
            raise ValueError("tau_within needs 2 or more rows per study, but rows is 1")
        return self

    @abstractmethod
    def draw_observations(self, rng: np.random.Generator, eta: np.ndarray) -> Columns:
        """Draw the columns that the likelihood reads, given each row's linear predictor."""

    def draw_data(self, rng: np.random.Generator) -> tuple[Columns, Truth]:
        effects = self.mean + self.tau * SHAPES[self.shape](rng, self.n + 1)
        truth = build_effects_truth(self.mean, self.tau, effects)
        study_index = np.arange(self.n).repeat(self.rows)
        eta = effects[study_index]
        columns: Columns = {}
        if self.rows > 1:
            columns["study"] = study_index + 1
            eta = rng.normal(eta, self.tau_within)
            truth["theta_new"] = rng.normal(truth["theta_new"], self.tau_within)
            truth["tau_within"] = self.tau_within
        if self.moderator:
            columns["moderator"] = draw_moderator(rng, self.moderator, self.n)[study_index]
            eta = eta + self.slope * columns["moderator"]
            truth["beta"] = {"moderator": self.slope}
        return self.draw_observations(rng, eta) | columns, truth

    def compute_mean(self, covariates: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.asarray(self.mean + self.slope * covariates.get("moderator", 0))

    @property
    def max_row_count(self) -> int:
        return self.n * self.rows

    @property
    def estimands(self) -> tuple[str, ...]:
        estimands = super().estimands
        if self.moderator:
            estimands += ("beta",)
        if self.rows > 1:
            estimands += ("tau_within",)
        return estimands

    @property
    def model_options(self) -> dict[str, str]:
        return {"fixed": "moderator"} if self.moderator else {}

    def _draw_lognormal(self, rng: np.random.Generator, median: float, log_sd: float) -> np.ndarray:
        """Draw one value per row."""
        return median * np.exp(log_sd * rng.standard_normal(self.max_row_count))

    def _draw_arm_sizes(self, rng: np.random.Generator, median: int, log_sd: float) -> np.ndarray:
        """Draw one lognormal value per row, rounded to a positive integer."""
        return np.maximum(np.rint(self._draw_lognormal(rng, median, log_sd)), 1).astype(np.int64)


class LocationDesign(MetaDesign):
    """y ~ Normal(eta, se) with `se` in the data, or Normal(eta, sigma) with `sigma` unknown.

    The errors of one study's rows have the correlation `error_corr`. A row is published if it is
    significantly above 0, and otherwise with probability `selection_weight` or, if it is below 0,
    `opposite_weight`. `n` counts the studies that have a published row.
    """

    se: Positive | None = None
    se_spread: LogScaleSD = 0.0
    sigma: Positive | None = None
    measure: Annotated[str, require_choice(MEASURES)] | None = None
    error_corr: Annotated[float, Field(ge=0, lt=1)] = 0.0
    selection_weight: SelectionWeight = 1.0
    opposite_weight: SelectionWeight | None = None

    @model_validator(mode="after")
    def _validate_error_keys(self) -> Self:
        if (self.se is None) == (self.sigma is None):
            raise ValueError("give either se (known to the model) or sigma (estimated by it)")
        for key in _KEYS_THAT_NEED_SE if self.se is None else ():
            if getattr(self, key) != LocationDesign.model_fields[key].default:
                raise ValueError(f"{key} needs se")
        if self.error_corr and self.rows == 1:
            raise ValueError("error_corr needs 2 or more rows per study, but rows is 1")
        return self

    def draw_data(self, rng: np.random.Generator) -> tuple[Columns, Truth]:
        opposite_weight = self.opposite_weight or self.selection_weight
        if self.selection_weight == opposite_weight == 1:
            return super().draw_data(rng)
        draw_candidates = partial(super().draw_data, rng)
        weights = (1.0, self.selection_weight, opposite_weight)
        return draw_published_studies(rng, draw_candidates, self.n, weights)

    @property
    def model_options(self) -> dict[str, Any]:
        return super().model_options | {"rho": self.error_corr}

    def draw_observations(self, rng: np.random.Generator, eta: np.ndarray) -> Columns:
        if self.se is None:
            return {"y": eta + np.asarray(self.sigma) * rng.standard_normal(len(eta))}
        se = self._draw_lognormal(rng, self.se, self.se_spread)
        errors = rng.standard_normal(len(eta))
        if self.error_corr:
            shared_errors = rng.standard_normal(self.n).repeat(self.rows)
            errors = (
                np.sqrt(1 - self.error_corr) * errors + np.sqrt(self.error_corr) * shared_errors
            )
        return {"y": eta + se * errors, "se": se}

    def build_table(self, data: Columns, model: str) -> Table:
        # Without an se column, the reader could take the moderator for one.
        is_se_ambiguous = self.se is None and self.moderator
        table = tidy(data, "normal_location", columns={"se": None} if is_se_ambiguous else None)
        return replace(table, measure=self.measure, scale=get_scale(self.measure))


class SelectionDesign(LocationDesign):
    """The same data, for a selection model that knows which direction is favoured."""

    @property
    def estimands(self) -> tuple[str, ...]:
        return tuple(
            name for name in super().estimands if self.rows == 1 or name in _MEAN_ESTIMANDS
        )

    @property
    def model_options(self) -> dict[str, Any]:
        return super().model_options | {"rho": 0.0, "direction": "greater"}


class TwoArmDesign(MetaDesign):
    """Trials with two arms of equal size and baselines nu ~ Normal(nu0, baseline_sd).

    nu0 is set so that the control arm has `control_rate` when eta is `mean`.
    """

    baseline_sd: NonNegative = 0.0

    @property
    @abstractmethod
    def control_rate(self) -> float:
        """The risk or event rate of the control arm."""

    @property
    @abstractmethod
    def effect_measure(self) -> str:
        """The name of the measure that compares the arms."""

    @abstractmethod
    def draw_sizes(self, rng: np.random.Generator) -> np.ndarray:
        """Draw each trial's patients or person-time per arm."""

    @property
    def likelihood(self) -> TwoArmLikelihood:
        return TwoArmLikelihood(_create_predictor(self.max_row_count), self.effect_measure)

    @property
    def arm_rates(self) -> np.ndarray:
        """The risk or event rate of the treated and control arms when eta is `mean`."""
        treated_rate = self.likelihood.compute_treated_rate(self.control_rate, np.array(self.mean))
        return np.array([treated_rate, self.control_rate])

    def draw_observations(self, rng: np.random.Generator, eta: np.ndarray) -> Columns:
        likelihood = self.likelihood
        distribution = likelihood.event_distribution
        mean_links = distribution.estimate_link(self.arm_rates, np.ones(2), 0.0)[0]
        nu = rng.normal(mean_links.mean(), self.baseline_sd, len(eta))
        sizes = self.draw_sizes(rng)
        arm_links = likelihood.compute_arm_links(eta, {"nu": nu})
        columns: Columns = {}
        for arm, link in zip(likelihood.arms, arm_links, strict=True):
            columns[arm.events_column] = distribution.draw_events(rng, sizes, link)
            columns[arm.size_column] = sizes
        return columns

    def build_table(self, data: Columns, model: str) -> Table:
        """Each row has its own control arm, even if another row's counts are the same."""
        return tidy(data, model, shared_control="separate")


class BinaryDesign(TwoArmDesign):
    """Binomial events among `arm_size` patients per arm."""

    arm_size: ArmSize
    arm_size_spread: LogScaleSD = 0.0
    baseline_risk: OpenUnitInterval
    measure: Literal["or", "rr", "rd"] = "or"

    @model_validator(mode="after")
    def _validate_treated_risk(self) -> Self:
        if not 0 < self.arm_rates[0] < 1:
            raise ValueError(
                f"mean={self.mean:g} and baseline_risk={self.baseline_risk:g} "
                "give the treated arm a risk outside (0, 1)"
            )
        return self

    @property
    def control_rate(self) -> float:
        return self.baseline_risk

    @property
    def effect_measure(self) -> str:
        return self.measure

    def draw_sizes(self, rng: np.random.Generator) -> np.ndarray:
        return self._draw_arm_sizes(rng, self.arm_size, self.arm_size_spread)

    @property
    def model_options(self) -> dict[str, str]:
        return super().model_options | {"measure": self.measure}


class RateDesign(TwoArmDesign):
    """Poisson events over `person_time` per arm."""

    person_time: Positive
    person_time_spread: LogScaleSD = 0.0
    baseline_rate: Positive

    @property
    def control_rate(self) -> float:
        return self.baseline_rate

    @property
    def effect_measure(self) -> str:
        return "irr"

    def draw_sizes(self, rng: np.random.Generator) -> np.ndarray:
        return self._draw_lognormal(rng, self.person_time, self.person_time_spread)


class OneArmDesign(MetaDesign):
    """eta is the log odds among `arm_size` patients, or the log rate over `person_time`."""

    arm_size: ArmSize | None = None
    arm_size_spread: LogScaleSD = 0.0
    person_time: Positive | None = None
    person_time_spread: LogScaleSD = 0.0

    @model_validator(mode="after")
    def _validate_size_keys(self) -> Self:
        has_size_keys = self.arm_size or self.arm_size_spread
        has_time_keys = self.person_time or self.person_time_spread
        if (has_size_keys and has_time_keys) or not (self.arm_size or self.person_time):
            raise ValueError("give either arm_size (proportions) or person_time (rates)")
        return self

    def draw_observations(self, rng: np.random.Generator, eta: np.ndarray) -> Columns:
        if self.arm_size:
            sizes = {"n": self._draw_arm_sizes(rng, self.arm_size, self.arm_size_spread)}
        else:
            time = self._draw_lognormal(rng, self.person_time or 0, self.person_time_spread)
            sizes = {"time": time}
        likelihood = OneArmLikelihood(_create_predictor(len(eta), **sizes))
        return likelihood.draw_observations(rng, eta, {}) | sizes


def _create_predictor(row_count: int, **columns: np.ndarray) -> MetaPredictor:
    """Create a predictor with one study per row, which a likelihood needs to draw events."""
    return MetaPredictor({"study": np.arange(row_count), **columns})
