"""Two-arm trials with a baseline each: section 3.3 of the 2017 paper, for four effect measures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import links
from ..measures import MEASURES, Measure
from ..numerics import compute_invlogit, compute_softplus
from ..predictors.base import Predictor
from ..priors.base import Prior, Priors
from ..priors.positive import HalfNormal
from ..priors.real import Normal
from ..priors.specs import MEAN, SCALE
from ..random_effects.base import RandomEffects
from ..types import Columns, Dims, Values
from .arms import ArmLikelihood
from .base import Arm, RowEstimates
from .event_distributions import BINOMIAL, POISSON, EventDistribution


class ArmComparison(NamedTuple):
    """eta is g(x_t) - g(x_c) or, if `uses_arctanh`, the arctanh of that.

    `transform` returns g and its derivative. `link_difference` is the inverse: x_t - x_c from nu
    and eta. `apply_effect` returns the treated arm's risk or rate, from the control arm's and the
    effect on its reported scale.
    """

    event_distribution: EventDistribution
    size_column: str
    transform: Callable[[np.ndarray], tuple[Any, Any]]
    link_difference: Callable[[Any, Any], Any]
    apply_effect: Callable[[Any, Any], Any]
    uses_arctanh: bool = False


def _apply_identity(x: np.ndarray) -> tuple[Any, Any]:
    return x, 1.0


def _to_log_risk(x: np.ndarray) -> tuple[Any, Any]:
    return -compute_softplus(-x), compute_invlogit(-x)


def _to_risk(x: np.ndarray) -> tuple[Any, Any]:
    risk = compute_invlogit(x)
    return risk, risk * (1 - risk)


def _apply_odds_ratio(risk: Any, ratio: Any) -> Any:
    return 1 - (1 - risk) / (1 - risk + risk * ratio)  # 1 at an infinite ratio


COMPARISONS = {
    "or": ArmComparison(
        BINOMIAL, "n", _apply_identity, links.invert_link_contrast, _apply_odds_ratio
    ),
    "rr": ArmComparison(BINOMIAL, "n", _to_log_risk, links.invert_risk_ratio, np.multiply),
    "rd": ArmComparison(BINOMIAL, "n", _to_risk, links.invert_risk_difference, np.add, True),
    "irr": ArmComparison(POISSON, "time", _apply_identity, links.invert_link_contrast, np.multiply),
}


class TwoArmLikelihood(ArmLikelihood):
    """Each row has a baseline nu ~ Normal(nu0, tau_nu), which is the mean of its arms' x."""

    parameter_specs = {"nu0": MEAN, "tau_nu": SCALE}
    observed_name, arm_labels = "events", ("treated", "control")

    def __init__(self, predictor: Predictor, measure_key: str) -> None:
        self.measure_key, self.comparison = measure_key, COMPARISONS[measure_key]
        self.link_difference = self.comparison.link_difference
        measure, size = MEASURES[measure_key], self.comparison.size_column
        if self.comparison.uses_arctanh:
            effect_name = f"arctanh {measure.effect_name}"
            measure = replace(measure, effect_name=effect_name, inverse_link=np.tanh)
        arms = Arm("events_t", f"{size}_t", "treated"), Arm("events_c", f"{size}_c", "controls")
        super().__init__(predictor, measure, self.comparison.event_distribution, arms)

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {"measure": self.measure_key} if self.event_distribution.is_bounded else {}

    @property
    def dims(self) -> Dims:
        return {"nu0": (), "tau_nu": (), "nu": (self.predictor.row_dim,)}

    @property
    def baseline_estimates(self) -> RowEstimates:
        """Each row's estimate of nu."""
        corrected, [(x_t, variance_t), (x_c, variance_c)] = self.estimate_arms()
        return RowEstimates((x_t + x_c) / 2, np.sqrt(variance_t + variance_c) / 2, corrected)

    @property
    def default_baseline_mean(self) -> float:
        """The zero of a log rate depends on the unit of time, so that is centred on the data."""
        if self.event_distribution.is_bounded:
            return 0.0
        return float(self.baseline_estimates.y.mean())

    @property
    def data_scaled_parameters(self) -> set[str]:
        return super().data_scaled_parameters | ({"nu0"} if self.default_baseline_mean else set())

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        return {
            "nu0": user_priors.get("nu0") or Normal(self.default_baseline_mean, 10.0),
            "tau_nu": user_priors.get("tau_nu") or HalfNormal(2.0),
        }

    def compute_arm_links(self, eta: Any, values: Values) -> tuple[Any, ...]:
        return links.compute_arm_links(
            values["nu"], self.comparison.link_difference(values["nu"], eta)
        )

    def find_unbounded_rows(self) -> tuple[np.ndarray, np.ndarray]:
        (none_t, all_t), (none_c, all_c) = self.find_boundary_rows(0), self.find_boundary_rows(1)
        if self.comparison.uses_arctanh:  # a risk difference of -1 or 1
            return none_t & all_c, none_c & all_t
        if self.comparison.transform is _to_log_risk:  # finite at a risk of 1
            return none_t, none_c
        return none_t | all_c, none_c | all_t

    @property
    def typical_control_rate(self) -> float:
        """The median control risk or rate or, if that is on the boundary, the pooled one."""
        events, size = self.get_counts()[1]
        median = np.median(events / size)
        if not self.event_distribution.is_on_boundary(median, np.ones(())):
            return float(median)
        return float((events.sum() + 0.5) / (size.sum() + self.event_distribution.is_bounded))

    def compute_treated_rate(self, control: np.ndarray | float, eta: np.ndarray) -> np.ndarray:
        """Return the treated arm's risk or rate, given the `control` arm's and the effect."""
        treated = self.comparison.apply_effect(control, self.measure.inverse_link(eta))
        return np.clip(treated, 0, 1 if self.event_distribution.is_bounded else None)

    def _estimate_differences(self, data: Columns | None) -> RowEstimates:
        """Estimate g(x_t) - g(x_c), with its variance by the delta method."""
        corrected, [(x_t, variance_t), (x_c, variance_c)] = self.estimate_arms(data)
        (g_t, slope_t), (g_c, slope_c) = map(self.comparison.transform, (x_t, x_c))
        se = np.sqrt(slope_t**2 * variance_t + slope_c**2 * variance_c)
        return RowEstimates(g_t - g_c, se, corrected)

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        differences = self._estimate_differences(data)
        if not self.comparison.uses_arctanh:
            return differences
        y, se, corrected = differences
        return RowEstimates(np.arctanh(y), se / (1 - y**2), corrected)

    @property
    def classical_estimates(self) -> tuple[RowEstimates, Measure]:
        return self._estimate_differences(None), MEASURES[self.measure_key]

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        eta, is_linear = self.predictor.formula, self.comparison.transform is _apply_identity
        difference = eta if is_linear else "gap_i"
        equations = []
        for arm, sign in zip(self.arms, "+-", strict=True):
            size, x = f"{arm.size_column}_i", f"nu_i {sign} {difference}/2"
            distribution = self.event_distribution.format_equation(size, x)
            equations.append(f"{arm.events_column}_i ~ {distribution}")
        if not is_linear:
            equations.append(f"gap_i is such that the {self.measure.effect_name} is {eta}")
        return (*equations, "nu_i ~ Normal(nu0, tau_nu)")
