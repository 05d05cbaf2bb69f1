"""The wording of diagnostics about models of publication bias."""

from dpzoo.models.measures import Measure
from dpzoo.models.messages import Option

from ..formatting.model_descriptions import describe_favoured_results
from . import Catalog


def _format_direction(direction: str, measure: Measure) -> str:
    opposite = Option("direction", "less" if direction == "greater" else "greater")
    return (
        f"Publication is assumed to favour {describe_favoured_results(direction, measure)}; for "
        f"the opposite, use {opposite}."
    )


def _format_other_baseline(estimate: float, measure: Measure) -> str:
    return (
        "The selection model differs from the fit in more than selection: without any, it gives "
        f"{measure.inverse_link(estimate):.3g}."
    )


MESSAGES: Catalog = {
    "other_baseline": _format_other_baseline,
    "no_regression": "There are too few studies of different sizes for this regression.",
    "too_large": "A report does not fit it to so large a table; dz.adjust_for_bias does.",
    "opposite_slope": (
        "Small studies are less favourable than large ones, which publication bias in this "
        "direction would not cause."
    ),
    "direction": _format_direction,
    "empty_interval": (
        "No study has a one-sided p-value from {lower:g} to {upper:g}, so the selection model "
        "rests largely on its priors."
    ),
    "converted_counts": (
        "The selection model takes each trial's counts as an estimate with a standard error, "
        "adding 0.5 to the cells of a table that has an empty one."
    ),
    "dependent_rows": (
        "Each estimate is selected by its own p-value, and all have equal weight. To allow for any "
        "correlation within studies, they count as {count:.0f} independent estimates."
    ),
}
