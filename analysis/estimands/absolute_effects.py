"""Absolute effects: a ratio converted to a difference in events per 1,000."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.likelihoods.two_arms import COMPARISONS, TwoArmLikelihood
from dpzoo.models.messages import Option
from dpzoo.models.model import Model
from dpzoo.models.number_format import format_significant
from dpzoo.models.results import Fit
from dpzoo.models.summaries import Summary, summarize_draws

from .quantities import Quantity

# By measure key, the treated arm's risk or rate from the control arm's and the ratio.
RATIO_CONVERSIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{key: COMPARISONS[key].apply_effect for key in ("or", "rr", "irr")},
    "hr": lambda risk, ratio: -np.expm1(ratio * np.log1p(-risk)),
}


class ControlRate(NamedTuple):
    """The event `rate` of the control arm: a risk if `is_risk`, otherwise per unit of person-time.

    `is_median` is true if it is the median over the trials, and false if the user specified it.
    """

    rate: float
    is_risk: bool
    is_median: bool

    @property
    def denominator_text(self) -> str:
        return "per 1,000" if self.is_risk else "per 1,000 units of person-time"

    def __str__(self) -> str:
        article = "the median" if self.is_median else "a"
        noun = "risk" if self.is_risk else "rate"
        event_count = format_significant(1000 * self.rate, 3, ",")
        return f"{article} control {noun} of {event_count} {self.denominator_text}"

    def summarize_absolute_effect(self, fit: Fit, effect: Quantity, prob: float) -> Summary:
        """Summarize the treated rate minus the control rate, per 1,000."""
        likelihood = fit.model.likelihood
        assert isinstance(likelihood, TwoArmLikelihood)
        treated_rate = likelihood.compute_treated_rate(self.rate, effect.compute_draws(fit))
        return summarize_draws(1000 * (treated_rate - self.rate), prob)


def resolve_control_rate(model: Model, control_risk: float | None = None) -> ControlRate | None:
    """Return `control_risk`, or the median control rate; None unless the model is of a ratio
    between two arms."""
    likelihood = model.likelihood
    option = Option("control_risk")
    if not (isinstance(likelihood, TwoArmLikelihood) and likelihood.measure.is_ratio):
        if control_risk is not None:
            raise InputError(
                f"{option} is for ratios that are fitted to event counts in two arms",
                code="control_risk_not_applicable",
            )
        return None
    is_risk = likelihood.event_distribution.is_bounded
    if control_risk is None:
        return ControlRate(likelihood.typical_control_rate, is_risk, is_median=True)
    return ControlRate(validate_control_risk(control_risk, is_risk), is_risk, is_median=False)


def validate_control_risk(control_risk: float, is_risk: bool) -> float:
    """Return `control_risk`, or raise `InputError` if it is not a risk or a positive rate."""
    if not 0 < control_risk < (1 if is_risk else math.inf):
        expected = "between 0 and 1, such as 0.02 for 20 per 1,000" if is_risk else "a rate above 0"
        raise InputError(
            f"{Option('control_risk')} must be {expected}, not {control_risk:g}",
            code="invalid_control_risk",
        )
    return control_risk
