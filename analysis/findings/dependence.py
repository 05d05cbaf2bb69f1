"""Warnings that the primary model's conclusion depends on one unit, or on a prior."""

from collections.abc import Iterator

import pandas as pd

from dpzoo.models.messages import Diagnostic

from ..formatting.display import DisplayLabels, describe_conclusion, format_interval, format_list
from ..sensitivity.result import Sensitivity
from ..sensitivity.variants import LEAVE_OUT_CHECK, ORIGINAL_CHECK, RHO_CHECK, format_variant_label
from .diagnostics import create_warning

_MAX_LISTED_SETTINGS = 4


def find_dependences(result: Sensitivity, primary_name: str) -> Iterator[Diagnostic]:
    """Yield a warning each for the units, priors and values of rho that change a conclusion.

    Each is about the first target estimand that is affected. One that is borderline as fitted has
    its own warning.
    """
    table = result.table[(result.table["method"] == primary_name) & (result.table["problem"] == "")]
    borderline = table.loc[(table["check"] == ORIGINAL_CHECK) & table["borderline"], "estimand"]
    targets = [name for name in result.targets if name not in set(borderline)]
    changed = table[table["changed"] & table["estimand"].isin(targets)]
    is_leave_out, is_rho = changed["check"] == LEAVE_OUT_CHECK, changed["check"] == RHO_CHECK
    for code, refits in (
        ("depends_on_unit", changed[is_leave_out]),
        ("depends_on_prior", changed[~is_leave_out & ~is_rho]),
        ("depends_on_rho", changed[is_rho]),
    ):
        if not len(refits):
            continue
        estimand = min(refits["estimand"], key=targets.index)
        refits = refits[refits["estimand"] == estimand]
        # The example is the refit whose interval is furthest from ending at no effect.
        margins = refits[["lower", "upper"]].abs().min(axis=1)
        rows = list(refits.loc[margins.sort_values(ascending=False).index].itertuples())
        labels, measure = result.display_labels, result.measures[estimand]
        if code == "depends_on_unit":
            settings = [labels.format_unit(row.setting) for row in rows]
        else:
            settings = list(map(format_variant_label, rows))
        yield create_warning(
            code,
            unit=labels.unit,
            estimand=result.titles[estimand],
            setting=settings[0],
            others=format_list(settings[1:], _MAX_LISTED_SETTINGS, "or"),
            estimate=format_interval(measure, rows[0].median, rows[0].lower, rows[0].upper),
            conclusion=describe_conclusion(rows[0].conclusion, measure.null_value),
        )


def find_influential_units(influence: pd.DataFrame, labels: DisplayLabels) -> Iterator[Diagnostic]:
    """Warn of the influential units in a table of `outliers`, in place of leave-one-out refits."""
    if len(influence) and influence["influential"].any():
        names = map(labels.format_unit, influence.index[influence["influential"]])
        units = format_list(names, _MAX_LISTED_SETTINGS, "or")
        yield create_warning("influential_unit", units=units, measure=labels.display_name)
