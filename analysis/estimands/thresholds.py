"""The posterior probabilities that an effect is below and above a threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from dpzoo.models.diagnostics.statistics import (
    MIN_DRAWS,
    compute_chain_statistics,
    compute_mcse_mean,
)
from dpzoo.models.errors import InputError
from dpzoo.models.measures import MEASURES, Measure
from dpzoo.models.messages import Option
from dpzoo.models.results import Fit

from .estimand_sets import EstimandSet, ReportedEstimand
from .quantities import Quantity

# With no draw beyond the threshold, the tail probability can still be 3 / ESS (the rule of three).
# This minimum of MCSE times ESS puts that bound at two standard errors.
_MIN_MCSE_TIMES_ESS = 1.5


class TailProbabilities(NamedTuple):
    """`mcse_p` is the Monte Carlo standard error of either probability; NaN with too few draws."""

    p_below: float = math.nan
    p_above: float = math.nan
    mcse_p: float = math.nan


@dataclass(frozen=True)
class Threshold:
    """A `value` on the reporting scale, and the `estimands` that are compared with it."""

    value: float
    estimands: list[ReportedEstimand]

    def compute_probabilities(self, fit: Fit, quantity: Quantity) -> TailProbabilities:
        """Compare `quantity` with the threshold; NaN if the data do not identify it."""
        if not fit.is_identified(quantity.variable):
            return TailProbabilities()
        draws = quantity.compute_draws(fit)
        reported_draws = quantity.measure.inverse_link(draws)
        is_above = (reported_draws > self.value).astype(float)
        if not np.ptp(draws):
            mcse = 0.0
        elif fit.shape[1] < MIN_DRAWS:
            mcse = math.nan
        else:
            mcse = _MIN_MCSE_TIMES_ESS / compute_chain_statistics(draws).ess_tail
            if np.ptp(is_above):
                mcse = float(np.fmax(mcse, compute_mcse_mean(is_above)))
        p_below = float(np.mean(reported_draws < self.value))
        return TailProbabilities(p_below, float(is_above.mean()), mcse)

    def compute_columns(self, fit: Fit, quantity: Quantity) -> dict[str, float]:
        """Compute the columns for `compare`, which are NaN unless `quantity` is in `estimands`."""
        if all(estimand.quantity.name != quantity.name for estimand in self.estimands):
            return {"threshold": math.nan} | TailProbabilities()._asdict()
        return {"threshold": self.value} | self.compute_probabilities(fit, quantity)._asdict()


def resolve_threshold(
    estimand_sets: Sequence[EstimandSet], value: float | None
) -> Threshold | None:
    """Select the estimands to compare with `value`, which must be inside their measure's range."""
    if value is None:
        return None
    estimands = {item.quantity.name: item for item in _iter_estimands(estimand_sets)}
    measure = next(iter(estimands.values())).quantity.measure
    lower, upper = _get_range(measure)
    if isinstance(value, bool) or not isinstance(value, Real) or not lower < value < upper:
        if math.isfinite(upper):
            expected = f"between {lower:g} and {upper:g}"
        else:
            expected = f"above {lower:g}" if math.isfinite(lower) else "a finite number"
        raise InputError(
            f"{Option('threshold')} is a value of the {measure.display_name}, so it must be "
            f"{expected}, not {value!r}",
            code="invalid_threshold",
        )
    return Threshold(float(value), list(estimands.values()))


def _get_range(measure: Measure) -> tuple[float, float]:
    """Return the bounds of the reporting scale."""
    if measure.display_name == MEASURES["rd"].display_name:  # bounded even without a link
        return -1.0, 1.0
    return float(measure.inverse_link(-math.inf)), float(measure.inverse_link(math.inf))


def _iter_estimands(estimand_sets: Sequence[EstimandSet]) -> Iterator[ReportedEstimand]:
    """Yield the estimands, named like a parameter only if they equal that parameter."""
    if estimand_sets[0].model.predictor.time_column:
        estimands = estimand_sets[0].primary_estimands
    else:
        estimands = [mean for item in estimand_sets for mean in item.tabulated_means]
        estimands += [new for item in estimand_sets for new in item.predictive_estimands]
    default_label = "at typical values" if estimand_sets[-1].model.predictor.terms else ""
    for estimand in estimands:
        quantity = estimand.quantity
        if quantity.estimand is None and quantity.name == quantity.variable:
            name = f"{quantity.name} {quantity.label or default_label}".rstrip()
            quantity = replace(quantity, name=name)
        yield estimand._replace(quantity=quantity)
