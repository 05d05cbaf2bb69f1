"""Simulated networks, whose treatments are numbered from 1."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dpzoo.models.io import Table, tidy
from dpzoo.models.io.networks.graph import MAX_STUDIES, MAX_TREATMENTS
from dpzoo.models.likelihoods.event_distributions import BINOMIAL, POISSON

from ..sections import Integer, NonNegative, OpenUnitInterval, Positive
from .design import Columns, Moderator, ScenarioDesign, Truth, draw_moderator
from .meta import LogScaleSD
from .shapes import SHAPES

_OUTCOME_KEYS = {"or": "baseline_risk", "irr": "baseline_rate", "md": "sigma", "smd": "sigma"}
# The Cholesky factor of the correlations of a three-arm study's contrasts with its first arm.
_CONTRAST_FACTOR = np.array([[1, 0.5], [0, math.sqrt(0.75)]])


class NetworkDesign(ScenarioDesign):
    """`n` studies of `treatments` whose effects run evenly from 0, for the first, to `mean`.

    A study's contrasts with its lowest-numbered arm have the `shape`, SD `tau` and correlation 1/2.
    `inconsistency` is added to treatment 2 in the studies that also have treatment 1, and `slope`
    times the study's `moderator` to every treatment but the first.
    """

    n: Annotated[Integer, Field(ge=2, le=MAX_STUDIES)]
    treatments: Annotated[Integer, Field(ge=2, le=MAX_TREATMENTS)]
    geometry: Literal["random", "star", "ring", "complete"] = "random"
    multi_arm: Annotated[float, Field(ge=0, le=1)] = 0.0
    mean: float
    tau: NonNegative
    inconsistency: float = 0.0
    moderator: Moderator | None = None
    slope: float = 0.0
    measure: Literal["or", "irr", "md", "smd"] = "or"
    arm_size: Annotated[Integer, Field(ge=2, le=10**9)]
    arm_size_spread: LogScaleSD = 0.0
    baseline_risk: OpenUnitInterval | None = None
    baseline_rate: Positive | None = None
    sigma: Positive | None = None
    baseline_sd: NonNegative = 0.0

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> Self:
        if self.n < self.treatments - 1:
            raise ValueError(
                f"{self.treatments} treatments need n of {self.treatments - 1} or more"
            )
        if self.treatments == 2 and (self.multi_arm or self.inconsistency):
            raise ValueError("multi_arm and inconsistency need 3 or more treatments")
        if self.slope and not self.moderator:
            raise ValueError("slope needs a moderator: two_groups or continuous")
        required = _OUTCOME_KEYS[self.measure]
        for key in dict.fromkeys(_OUTCOME_KEYS.values()):
            if (getattr(self, key) is None) == (key == required):
                reason = "is required for" if key == required else "does not apply to"
                raise ValueError(f"{key} {reason} the measure {self.measure}")
        return self

    def draw_data(self, rng: np.random.Generator) -> tuple[Columns, Truth]:
        arms = self._draw_arms(rng)
        errors = self.tau * SHAPES[self.shape](rng, (self.n, 2)) @ _CONTRAST_FACTOR
        eta = self.compute_mean({"treatment": arms}) + np.pad(errors, ((0, 0), (1, 0)))
        eta += self.inconsistency * (arms == 2) * (arms[:, :1] == 1)
        eta += rng.normal(0, self.baseline_sd, (self.n, 1))
        study, position = np.nonzero(arms <= self.treatments)
        columns: Columns = {"study": study + 1, "treatment": arms[study, position]}
        sizes = self.arm_size * np.exp(self.arm_size_spread * rng.standard_normal(self.n))
        sizes = np.maximum(np.rint(sizes), 2).astype(np.int64)[study]
        eta = eta[study, position]
        if self.moderator:
            columns["moderator"] = draw_moderator(rng, self.moderator, self.n)[study]
            eta += self.slope * columns["moderator"] * (columns["treatment"] > 1)
        return columns | self._draw_outcomes(rng, eta, sizes), self._draw_truth(rng)

    def _draw_arms(self, rng: np.random.Generator) -> np.ndarray:
        """Draw each study's treatments in increasing order. An absent third arm is out of range."""
        count, later = self.treatments, np.arange(1, self.treatments)
        match self.geometry:
            case "star":
                pairs = np.column_stack([0 * later, later])
            case "ring":
                pairs = np.column_stack([np.arange(count), np.append(later, 0)])
            case "complete":
                pairs = np.array(list(combinations(range(count), 2)))
            case "random":  # a random tree connects the treatments, and later studies take any pair
                first = np.append(later, rng.integers(count, size=self.n))
                others = first[count - 1 :] + rng.integers(1, count, self.n)
                pairs = np.column_stack([first, np.append(rng.integers(later), others % count)])
        pairs = np.sort(pairs[np.arange(self.n) % len(pairs)], axis=1)
        third = rng.integers(max(count - 2, 1), size=self.n)
        for column in pairs.T:  # skip the pair's own treatments
            third += third >= column
        third[rng.random(self.n) >= self.multi_arm] = count
        return np.sort(np.column_stack([pairs, third]), axis=1) + 1

    def _draw_outcomes(
        self, rng: np.random.Generator, eta: np.ndarray, sizes: np.ndarray
    ) -> Columns:
        """Draw each arm's summary, given its effect against a typical arm on treatment 1."""
        if self.baseline_risk:
            log_odds = eta + math.log(self.baseline_risk / (1 - self.baseline_risk))
            return {"events": BINOMIAL.draw_events(rng, sizes, log_odds), "n": sizes}
        if self.baseline_rate:
            log_rate, time = eta + math.log(self.baseline_rate), sizes.astype(float)
            return {"events": POISSON.draw_events(rng, time, log_rate), "time": time}
        sigma = self.sigma or 0
        mean = rng.normal(eta * (sigma if self.measure == "smd" else 1), sigma / np.sqrt(sizes))
        sd = sigma * np.sqrt(rng.chisquare(sizes - 1) / (sizes - 1))
        return {"mean": mean, "sd": sd, "n": sizes}

    def _draw_truth(self, rng: np.random.Generator) -> Truth:
        effects = self.compute_mean({"treatment": np.arange(self.treatments) + 1})
        truth = {
            "d": {str(number): effect for number, effect in enumerate(effects[1:].tolist(), 2)},
            "league": compute_league(effects),
            "rank": compute_ranks(effects),
            "pop_sd": self.tau,
            "theta_new": self.mean + self.tau * SHAPES[self.shape](rng, 1)[0],
            "beta": {"moderator": self.slope},
        }
        return {name: truth[name] for name in truth if name in self.estimands}

    def compute_mean(self, covariates: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.mean * (covariates["treatment"] - 1) / (self.treatments - 1)

    @property
    def max_row_count(self) -> int:
        return self.n * (3 if self.multi_arm else 2)

    @property
    def estimands(self) -> tuple[str, ...]:
        """If `mean` is 0, the treatments tie and have no true ranks."""
        conditional = ("rank",) * bool(self.mean) + ("beta",) * bool(self.moderator)
        return ("contrast", "d", "league", "pop_sd", "theta_new", *conditional)

    @property
    def model_options(self) -> dict[str, str]:
        options = {"reference": "1", "measure": self.measure}
        return options | ({"fixed": "moderator"} if self.moderator else {})

    def build_table(self, data: Columns, model: str) -> Table:
        return tidy(data, model, measure=self.measure)

    @property
    def default_contrast(self) -> dict[str, Any]:
        return {"treatment": [self.treatments, 1]}


def compute_league(effects: np.ndarray) -> np.ndarray:
    """Compute every later entry of the last axis minus every earlier one."""
    earlier, later = np.triu_indices(effects.shape[-1], 1)
    return effects[..., later] - effects[..., earlier]


def compute_ranks(effects: np.ndarray) -> np.ndarray:
    """Rank the entries of the last axis, from 1 for the lowest."""
    return effects.argsort(axis=-1).argsort(axis=-1) + 1.0
