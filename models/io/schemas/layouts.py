"""The layouts in which a table can give its studies, and the choice among those that it has."""

from typing import NamedTuple

import numpy as np

from ...measures import MEASURES
from ...messages import Option
from ..cell_table import Column
from ..effect_sizes import LIMITS, MEAN_ESTIMATORS
from ..errors import (
    TableError,
    create_error,
    describe_column_option,
    suggest_column,
    suggest_values,
)
from ..headings import is_known, parse_measure
from ..vocabulary import COUNT_ROLES, ERROR_ROLES, MEAN_ROLES, RATE_ROLES
from .draft import Draft
from .measures import read_measure_column, reconstruct_estimates


class Layout(NamedTuple):
    """A `model` can be fitted to a table that has any one of `role_sets`."""

    description: str
    model: str
    role_sets: tuple[tuple[str, ...], ...]
    measures: tuple[str, ...]
    has_two_arms: bool = False

    def list_role_sets(self, draft: Draft) -> list[list[str]]:
        """Return `role_sets`, with a suffix for each arm if the arms share a row."""
        suffixes = ("_t", "_c") if self.has_two_arms and not draft.schema.has_arm_rows else ("",)
        return [[role + s for s in suffixes for role in roles] for roles in self.role_sets]

    def find_roles(self, draft: Draft) -> list[str]:
        """Return the first role set that the table has and that is not empty, if there is one."""
        if draft.schema.has_arm_rows and not self.has_two_arms and self is not LAYOUTS["effects"]:
            return []
        role_sets = [roles for roles in self.list_role_sets(draft) if draft.has_roles(*roles)]
        for roles in sorted(role_sets, key=lambda roles: -len(draft.overrides.keys() & roles)):
            main_roles = [role for role in roles if role.startswith(roles[0][:3])]
            if not len(draft.cells) or not draft.find_empty(*main_roles).all():
                return roles
        return []


_NORMAL = "normal_location"
_CORRELATION_ROLES = tuple(("correlation", *r) for r in (["n"], LIMITS, ["se"], ["variance"]))
_LOGRANK_MEASURES = ("hr", "or", "irr", "rr", "ratio")
_PROPORTION_ROLES = (*COUNT_ROLES, ("proportion", "n"))
LAYOUTS = {  # in order of precedence
    "counts": Layout("counts in two arms", "binary_meta", COUNT_ROLES, ("or", "rr", "rd"), True),
    "rates": Layout("rates in two arms", "rate_meta", RATE_ROLES, ("irr",), True),
    "means": Layout("means in two arms", _NORMAL, MEAN_ROLES, tuple(MEAN_ESTIMATORS), True),
    "logrank": Layout("O - E", _NORMAL, (("o_minus_e", "variance"),), _LOGRANK_MEASURES),
    "effects": Layout("estimates", _NORMAL, (("y",),), tuple(MEASURES)),
    "correlations": Layout("correlations", _NORMAL, _CORRELATION_ROLES, ("correlation",)),
    "proportions": Layout("proportions", "one_arm", _PROPORTION_ROLES, ("proportion",)),
    "one_rate": Layout("rates in one arm", "one_arm", RATE_ROLES, ("rate",)),
    "one_mean": Layout("means in one arm", _NORMAL, MEAN_ROLES[:1], ("mean",)),
}
_MEDIANS = "medians without quartiles or a range in separate columns"
# Kinds of data that no model takes, with the sets of headings that identify them.
_UNSUPPORTED = {
    "diagnostic accuracy": ("tp tn", "tp fn", "sensitivity specificity", "truepositives"),
    _MEDIANS: ("median", "mediant", "median1", "mediane", "iqr"),
    "reliability coefficients": ("ai mi ni", "alpha items"),
    "test statistics or p-values without estimates": ("tval", "tvalue", "pvalue", "pval", "p n"),
}


def has_effects(draft: Draft) -> bool:
    """Whether the table gives estimates with their errors."""
    return draft.has_roles("y") and bool(draft.find_role(*ERROR_ROLES))


def choose_layout(draft: Draft) -> Draft:
    """Set the layout, preferring one already in the schema, and the measure that it implies."""
    model, measure = draft.model, draft.options.measure
    available = {name: layout for name, layout in LAYOUTS.items() if layout.find_roles(draft)}
    if len(available) > 1 and not has_effects(draft) and "y" not in draft.overrides:
        available.pop("effects", None)
    names = [name for name, layout in available.items() if model in (None, "arms", layout.model)]
    if not names:
        layout = next(iter(available.values()), None)
        if layout is None or (model == "binary_meta" and layout is LAYOUTS["effects"]):
            raise _explain_missing_layout(draft, model)
        raise create_error("wrong_model", description=layout.description, model=layout.model)
    requested = {role for role, name in draft.overrides.items() if name}
    scores = {n: len(requested & set().union(*LAYOUTS[n].list_role_sets(draft))) for n in names}
    names = [name for name in names if scores[name] == max(scores.values())]
    if draft.schema.layout not in names:
        matching = [name for name in names if measure in LAYOUTS[name].measures]
        draft = draft.update_schema(layout=matching[0]) if matching else _break_tie(draft, names)
    layout = LAYOUTS[draft.schema.layout]
    draft = draft.update_schema(model=model or layout.model)
    if draft.schema.layout == "effects":
        return draft
    if measure not in (None, *layout.measures):
        option, requirement = Option("measure", measure), f"other data than {layout.description}"
        remedies = suggest_values("measure", layout.measures)
        raise create_error("inapplicable_option", remedies, option=option, requirement=requirement)
    if not measure:
        draft, stated = (draft, None) if draft.is_export else read_measure_column(draft)
        measure = stated.measure if stated else draft.schema.measure
    if measure not in layout.measures:  # two-arm counts and means imply no measure
        measure = None if draft.schema.layout in ("counts", "means") else layout.measures[0]
    return draft.update_schema(measure=measure)


def _break_tie(draft: Draft, names: list[str]) -> Draft:
    """Choose among the layouts `names` by the table's headings and reported estimates."""
    if "counts" in names and "means" in names:
        measures = {m: f"for the {n}" for n in ("counts", "means") for m in LAYOUTS[n].measures}
        raise create_error("counts_and_means", suggest_values("measure", measures))
    if "counts" in names and "rates" in names and draft.cells.find_column("x1i"):
        names, draft = names[1:], draft.add_note("events_per_time")
    elif names[:2] == ["counts", "rates"] or (names[0] == "proportions" and "one_rate" in names):
        draft = draft.add_note("events_per_person", measure="irr" if "rates" in names else "rate")
    name, layout = names[0], LAYOUTS[names[0]]
    draft = draft.update_schema(layout=name)
    if "effects" not in names or not layout.has_two_arms or draft.schema.has_arm_rows:
        return draft
    column = draft["y"].name
    stated, result = parse_measure(column), reconstruct_estimates(draft, draft["y"]).get(name)
    if stated and stated.measure not in ("ratio", "effect", *layout.measures):
        draft = draft.add_note("estimates_preferred", column=column, measure=layout.measures[0])
        return draft.update_schema(layout="effects")
    if name == "means" and draft["y"].key in ("y", "yi", "te"):
        return draft.update_schema(layout="effects")  # metafor or meta computed the user's measure
    if result is None:
        return draft
    if result.agreement <= 0.5 or result.swaps_events:
        conditions = {column: "to pool it", "none": "to fit the arms"}
        remedies = [suggest_column("y", *item) for item in conditions.items()]
        raise create_error("estimates_disagree", remedies, column=column)
    if name == "means":
        return draft.update_schema(measure=result.measure)
    if result.measure != "or":
        return draft.add_note("reported_measure", column=column, measure=result.measure)
    return draft


def _explain_missing_layout(draft: Draft, model: str | None) -> TableError:
    """Return the error for a table that has no layout, in terms of the closest one."""
    keys = {column.key for column in draft.cells.columns}
    kinds = [
        kind
        for kind, heading_sets in _UNSUPPORTED.items()
        if any(keys >= set(headings.split()) for headings in heading_sets)
    ]
    layouts = [layout for layout in LAYOUTS.values() if model in (None, "arms", layout.model)]
    has_estimates = draft.find_role("y", "o_minus_e", "correlation")
    if not has_estimates and draft.find_role(*ERROR_ROLES) and model in (None, _NORMAL):
        hints = [f"y is the estimate itself; for O - E, use {describe_column_option('o_minus_e')}"]
        hints += [f"dpzoo has no model for {kind}" for kind in kinds]
        return draft.create_missing_error(["y"], "\n".join(hints))
    details = [
        f"if it has one of these, name its columns with {describe_column_option('ROLE')}:",
        *(f"{item.description}: {', '.join(item.list_role_sets(draft)[0])}" for item in layouts),
        *([] if model else ["one row per visit: subject, time, y"]),
    ]
    if kinds:
        return create_error("unsupported_data", (), details, kind=kinds[0])
    partial_matches = [
        (np.mean(present), sum(present), layout, roles)
        for layout in layouts
        for roles in layout.list_role_sets(draft)
        if (present := list(map(draft.has_roles, roles)))[0]
        or sum(present) + draft.has_roles("arm") > 1 + ("correlation" in roles)
    ]
    if partial_matches:
        *_, layout, roles = max(partial_matches, key=lambda match: match[:2])
        if not (missing := [role for role in roles if not draft.has_roles(role)]):
            return create_error("empty_column", column=draft[roles[0]].name)
        has_arm_rows = draft.has_roles("arm") and not layout.has_two_arms
        description = "a row for each arm" if has_arm_rows else layout.description
        return draft.create_missing_error(missing, f"the table comes closest to {description}")
    if len(counts := [c.name for c in draft.unbound_columns if _holds_counts(c)]) > 3:
        option = describe_column_option("events_t", "n_t")
        return create_error("unnamed_counts", columns=counts, option=option)
    return create_error("unknown_layout", (), details, columns=draft.cells.names)


def _holds_counts(column: Column) -> bool:
    values = column.values[np.isfinite(column.values)]
    are_counts = ((values >= 0) & (values % 1 == 0)).all() and values.max(initial=0) > 1
    return bool(are_counts) and not is_known(column.name)
