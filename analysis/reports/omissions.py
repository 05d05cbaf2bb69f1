"""Why a report lacks a section, and which figures it collapses."""

from dpzoo.models.frequentist import has_classical_estimates
from dpzoo.models.model import Model

from ..formatting.display import DisplayLabels

# With fewer units, a figure of the effects' shape shows little but the prior.
MIN_UNITS_TO_SHOW_SHAPE = 10


def describe_missing_data(model: Model, min_unit_count: int, needs_errors: bool = True) -> str:
    """Complete "... needs ": what `model` lacks for a method that takes `min_unit_count` units."""
    labels = DisplayLabels.from_model(model)
    if needs_errors and model.predictor.time_column:
        return "a table of studies, and these are repeated measures"
    if needs_errors and not has_classical_estimates(model.likelihood):
        return "standard errors, and the table has none"
    if model.n_units < min_unit_count:
        count = "is only one" if model.n_units == 1 else f"are {model.n_units}"
        return f"at least {min_unit_count} {labels.units}, and there {count}"
    return f"{labels.units} that vary more in size and result than these, given any moderators"
