"""Estimates that were published with a chance that depends on their one-sided p-value."""

from collections.abc import Collection
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from ..errors import InputError, suggest_name
from ..measures import Measure
from ..messages import Diagnostic
from ..predictors.base import Predictor, factorize_labels
from ..priors.base import ParameterSpec, Prior, Priors, to_argument
from ..priors.real import Fixed
from ..priors.selection_weights import CumulativeDirichlet, compute_increments
from ..random_effects.base import RandomEffects
from ..types import Dims, Values
from .estimates import EstimateLikelihood
from .publication import PublicationModel

DIRECTION_SIGNS = {"greater": 1.0, "less": -1.0}
DEFAULT_STEPS = (0.025,)
MAX_STEPS = 20
# Below this, much of the prior has increments that are too small to sample in floating point.
_MIN_CONCENTRATION = 0.3
SUPPORTED_EFFECTS = ("normal", "t", "common")
# The column that names each row's study, where the rows of one study are separate units.
PARENT_STUDY = "parent_study"


class SelectionLikelihood(EstimateLikelihood):
    """A row's density is its marginal over G times its weight, divided by that product's integral.

    Given the estimate, selection does not change the distribution of its effect. So the inherited
    log density of y given eta stands, and `adjust_log_marginal` supplies the rest.
    """

    parameter_specs = {
        "selection_weight": ParameterSpec(
            (Fixed, CumulativeDirichlet), positive=True, max_ndim=1, upper_bound=1.0
        )
    }

    def __init__(
        self, predictor: Predictor, measure: Measure, steps: Any, direction: str | None
    ) -> None:
        super().__init__(predictor, measure)
        self.steps = parse_steps(steps)
        self.critical_values = compute_critical_values(self.steps)
        if direction is None:
            direction = "less" if self.moments.mean < 0 else "greater"
        self.direction, self.sign = direction, get_direction_sign(direction)
        if PARENT_STUDY in self.data:
            self.known_columns += (PARENT_STUDY,)

    @property
    def has_known_covariances(self) -> bool:
        return False

    @cached_property
    def study_of_row(self) -> np.ndarray:
        return factorize_labels(self.data.get(PARENT_STUDY, self.data["study"]))[1]

    @cached_property
    def likelihood_power(self) -> float:
        """The inverse of the design effect if each study's rows were perfectly correlated.

        It is the same for every row. Weighting a study by its number of rows would bias the mean,
        because a study with a larger effect has more rows published.
        """
        return compute_effective_study_count(self.study_of_row) / len(self.study_of_row)

    @cached_property
    def interval_of_row(self) -> np.ndarray:
        """The number of steps that each row's p-value has reached."""
        z = self.sign * self.data["y"] / self.data["se"]
        return (z[:, None] <= self.critical_values).sum(axis=1)

    @property
    def coords(self) -> dict[str, Any]:
        return {"step": list(map(str, self.steps))} if self.steps[1:] else {}

    @property
    def dims(self) -> Dims:
        return super().dims | {"selection_weight": tuple(self.coords)}

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {"steps": list(self.steps), "direction": self.direction}

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        if effects.name not in SUPPORTED_EFFECTS:
            raise InputError(
                f"a selection model cannot have {effects.title}, whose shape the data cannot "
                f"separate from selection; choose from {', '.join(SUPPORTED_EFFECTS)}",
                code="unsupported_model",
            )
        prior = user_priors.get("selection_weight", CumulativeDirichlet(1.0))
        size = len(self.steps) + (not prior.is_fixed)
        if np.shape(prior.args[0]) not in ((), (size,)):
            raise InputError(
                f"selection_weight: with steps {list(self.steps)}, {prior} must have one number "
                f"for all, or a list of {size}",
                code="invalid_prior_shape",
            )
        values = np.broadcast_to(prior.args[0], size)
        if prior.is_fixed and (np.diff(values) > 0).any():
            raise InputError(
                f"selection_weight cannot increase with the p-value, as {prior} does",
                code="invalid_prior_support",
            )
        if not prior.is_fixed and values.min() < _MIN_CONCENTRATION:
            raise InputError(
                f"selection_weight: the concentrations of {prior} must be at least "
                f"{_MIN_CONCENTRATION}",
                code="invalid_prior_argument",
            )
        family = Fixed if prior.is_fixed else CumulativeDirichlet
        return {"selection_weight": family(to_argument(values.squeeze().tolist()))}

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        steps = ", ".join(map(str, self.steps))
        return (
            f"y_i ~ Normal({self.predictor.formula}, se_i), before selection",
            f"P(published) ∝ 1, or selection_weight from a one-sided p of {steps} "
            f"(direction {self.direction})",
        )

    def _create_publication_model(self, values: Values, rows: Any) -> PublicationModel:
        """Return the model of `rows`, along the last axis, at draws with any leading axes."""
        mu0, weights = np.asarray(values["mu0"])[..., None], np.asarray(values["selection_weight"])
        increments = compute_increments(weights if self.coords else weights[..., None])
        return PublicationModel(
            mean=mu0 + values["beta"] @ self.predictor.fixed_matrix[rows].T,
            se=self.data["se"][rows],
            tau=np.asarray(values["tau"])[..., None],
            sign=self.sign,
            critical_values=self.critical_values,
            increments=increments[..., None, :],
            df=np.asarray(values["df"])[..., None] if "df" in values else None,
        )

    def adjust_log_marginal(
        self, log_density: np.ndarray, rows: np.ndarray, values: Values
    ) -> np.ndarray:
        publication = self._create_publication_model(values, rows)
        ratio = publication.compute_weight(self.data["y"][rows]) / publication.compute_probability()
        return self.likelihood_power * (log_density + np.log(ratio[..., 0]))

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        """Draw new published studies. Selection changes their effects, so `eta` is not used."""
        publication = self._create_publication_model(values, slice(None))
        return {"y": publication.draw_estimates(rng, eta.shape)}

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        fields = {"direction": self.direction, "measure": self.measure}
        notes = [Diagnostic("note", "bias.direction", fields)]
        counts = np.bincount(self.interval_of_row, minlength=len(self.steps) + 1)
        if "selection_weight" in free and not counts.all():
            index = int(counts.argmin())
            lower, upper = (0, *self.steps, 1)[index : index + 2]
            notes.append(
                Diagnostic("note", "bias.empty_interval", {"lower": lower, "upper": upper})
            )
        return tuple(notes)


def compute_effective_study_count(study_of_row: np.ndarray) -> float:
    """Return the effective number of rows, if those of each study are perfectly correlated."""
    sizes = np.bincount(study_of_row)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def get_direction_sign(direction: Any) -> float:
    if not isinstance(direction, str) or direction not in DIRECTION_SIGNS:
        raise InputError(
            f"unknown direction {direction!r}; {suggest_name(direction, DIRECTION_SIGNS)}",
            code="unknown_direction",
        )
    return DIRECTION_SIGNS[direction]


def compute_critical_values(steps: tuple[float, ...]) -> np.ndarray:
    return np.array([-NormalDist().inv_cdf(step) for step in steps])


def parse_steps(steps: Any) -> tuple[float, ...]:
    """Validate one p-value or a list of them."""
    try:
        values = np.atleast_1d(np.asarray(steps, float))
    except TypeError, ValueError:
        values = np.zeros(0)
    has_valid_shape = values.ndim == 1 and 1 <= len(values) <= MAX_STEPS
    if not (has_valid_shape and (np.diff(values, prepend=0, append=1) > 0).all()):
        raise InputError(
            f"steps must be 1 to {MAX_STEPS} increasing one-sided p-values between 0 and 1, such "
            f"as [0.025, 0.5], not {steps!r}",
            code="invalid_steps",
        )
    return tuple(values.tolist())
