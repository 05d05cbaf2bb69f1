"""Absolute risks and rates: each treatment's ratio, applied to one risk under the reference."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.messages import Option
from dpzoo.models.model import Model
from dpzoo.models.network.accessors import get_likelihood
from dpzoo.models.number_format import format_significant
from dpzoo.models.summaries import summarize_draws

from ..estimands.absolute_effects import RATIO_CONVERSIONS, ControlRate, validate_control_risk
from .effects import TreatmentEffects


class ReferenceRisk(NamedTuple):
    """The reference's risk or rate, its `origin` in words, and its `follow_up` time, if known."""

    control: ControlRate
    origin: str
    follow_up: float | None = None

    @property
    def noun(self) -> str:
        return "risk" if self.control.is_risk else "rate"

    def describe_risk(self, reference: str) -> str:
        count = format_significant(1000 * self.control.rate, 3, ",")
        text = f"a {self.noun} of {count} {self.control.denominator_text} with {reference}"
        if self.follow_up:
            time = format_significant(self.follow_up, 3)
            return f"{text} ({self.origin}, at the studies' median follow-up time of {time})"
        return f"{text} ({self.origin})"


def resolve_reference_risk(model: Model, control_risk: float | None) -> ReferenceRisk | None:
    """Return `control_risk`, or the median over the reference's arms; None if neither applies."""
    likelihood = get_likelihood(model)
    measure_key = likelihood.measure_key
    is_risk = measure_key != "irr"
    if control_risk is not None:
        if measure_key not in RATIO_CONVERSIONS:
            raise InputError(
                f"{Option('control_risk')} is for odds, risk, hazard and rate ratios, and the "
                f"measure is the {likelihood.measure.display_name}",
                code="control_risk_not_applicable",
            )
        rate = validate_control_risk(control_risk, is_risk)
        return ReferenceRisk(ControlRate(rate, is_risk, is_median=False), "as specified")
    columns = model.table.columns
    if "events" not in columns:
        return None
    is_reference = columns["treatment"] == likelihood.predictor.reference
    events, size = (
        columns["events"][is_reference],
        columns["n" if is_risk else "time"][is_reference],
    )
    rates, origin, follow_up = events / size, "the median of its arms", None
    if not 0 < np.median(rates) < (1 if is_risk else np.inf):
        rates = np.full(len(rates), (events.sum() + 0.5) / (size.sum() + is_risk))
        origin = "its arms pooled"
    if measure_key == "hr":
        _, first_rows = np.unique(model.predictor.unit_of_row, return_index=True)
        follow_up = float(np.median(columns["time"][first_rows]))
        rates = 1 - (1 - rates) ** (follow_up / columns["time"][is_reference])
    control = ControlRate(float(np.median(rates)), is_risk, is_median=True)
    return ReferenceRisk(control, origin, follow_up)


def tabulate_absolute_effects(
    effects: TreatmentEffects, reference_risk: ReferenceRisk, prob: float
) -> pd.DataFrame:
    """Return each treatment's events per 1,000, and their difference from the reference's."""
    likelihood = get_likelihood(effects.fit.model)
    rate, convert = reference_risk.control.rate, RATIO_CONVERSIONS[likelihood.measure_key]
    max_rate = 1 if reference_risk.control.is_risk else np.inf
    rows = []
    for index, treatment in enumerate(effects.treatments):
        ratios = likelihood.measure.inverse_link(effects.draws[..., index])
        rates = np.minimum(convert(rate, ratios), max_rate)
        summary = summarize_draws(1000 * rates, prob, heavy_tailed=True)
        row: dict[str, Any] = {"treatment": treatment}
        for prefix, origin in (("per_1000", 0), ("difference", 1000 * rate)):
            values = np.array([summary.median, summary.lower, summary.upper]) - origin
            names = (prefix, f"{prefix}_lower", f"{prefix}_upper")
            row |= dict(zip(names, values.round(9) + 0.0, strict=True))
        rows.append(row)
    return pd.DataFrame(rows)
