"""Qualifiers: columns that change what a row's numbers mean, such as a unit or a time point.

`_QUALIFIERS` declares each kind by its heading and its cells. `resolve_qualifiers` tests every
column that has no role against them, and raises an error whose remedies resolve the match.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ...messages import Remedy
from ..cell_table import Column
from ..cells import FALSE_WORDS, TRUE_WORDS
from ..errors import TableError, create_error, suggest_column
from ..headings import match_topics, normalize_name, split_words
from ..schema import DESIGN_EFFECT
from ..vocabulary import CELL_PATTERNS
from .draft import Draft


class Qualifier(NamedTuple):
    """A kind of qualifier for tables in `scope`, which `columns={role: "none"}` disables.

    A column matches if its heading has the topic `heading` and most rows match the pattern `cells`.
    It then needs an option if a cell matches `marker`, or without a `marker` if its values differ:
    with `min_varying`, within the studies of over that fraction of the rows. `keyword` is the
    option that converts rows, if there is one.
    """

    role: str
    description: str
    scope: str
    heading: str = ""
    cells: str = ""
    marker: str = ""
    min_varying: float | None = None
    keyword: str = ""
    is_warning: bool = False


def _find_scopes(draft: Draft) -> dict[str, bool]:
    """Return whether the table is in each scope that a `Qualifier` can name."""
    schema, is_visits = draft.schema, draft.schema.model == "longitudinal"
    is_studies = not is_visits and schema.model != "series"
    is_custom = is_studies and not draft.is_export  # the user chose the columns
    has_sds = is_custom and any(role.startswith("sd") for role in schema.roles)
    is_raw = schema.measure in (None, "md", "mean") and schema.layout != "counts"
    y = pd.Series(draft["y"].values if is_visits else [], dtype=float).dropna()
    has_counts = ((y >= 0) & (y % 1 == 0)).all() and y.max() > 1
    is_adjusted = DESIGN_EFFECT in draft.cells.frame or draft.is_disabled("icc")
    return {
        "any": True,
        "studies": is_studies,
        "custom": is_custom,
        "visits": is_visits,
        "sds": has_sds,
        "standardized": has_sds and schema.measure in ("smd", "rom"),
        "comparative": is_custom and schema.model != "one_arm",
        "raw_units": is_raw or "proportion" in schema.roles,
        "count_outcome": has_counts and not draft.has_roles("exposure"),
        "unadjusted": is_custom and not is_adjusted,
    }


_TIMES, _ANALYSES = "time points of the same patients", "analyses of the same patients"
_DIRECTIONS, _NOT_SD = "scales with opposite directions", "statistics other than a mean and SD"
_QUALIFIERS = (
    Qualifier("comparison", "several comparisons", "custom", "comparison", "pair"),
    Qualifier("comparison", _ANALYSES, "custom", "comparison", min_varying=0),
    Qualifier("comparison", _ANALYSES, "custom", cells="analysis", min_varying=0.5),
    Qualifier("time", _TIMES, "studies", "visit", min_varying=0),
    # Weeks that differ within a few studies may be the duration of treatment.
    Qualifier("time", _TIMES, "studies", "duration", min_varying=1 / 3),
    Qualifier("time", _TIMES, "custom", "follow_up", min_varying=0.5),
    Qualifier("time", "baseline values", "custom", cells="time_point", marker="baseline"),
    Qualifier("time", _TIMES, "custom", cells="time_point", min_varying=0.5),
    Qualifier("statistic", "changes and final values", "standardized", marker="change"),
    Qualifier("statistic", _NOT_SD, "sds", "statistic", marker="se", keyword="sd_is_se"),
    Qualifier("statistic", _NOT_SD, "sds", cells="statistic", marker="se", keyword="sd_is_se"),
    Qualifier("statistic", _NOT_SD, "sds", cells="statistic", marker="quantile"),
    Qualifier("direction", _DIRECTIONS, "comparative", "direction", "sign", keyword="reverse"),
    Qualifier("direction", _DIRECTIONS, "comparative", marker="direction", keyword="reverse"),
    Qualifier("measure", "several units", "raw_units", "unit", "unit"),
    Qualifier("imputation", "imputed values", "visits", marker="imputed"),
    Qualifier("population", "an analysis population", "visits", "population"),
    Qualifier(
        "exposure", "the time at risk", "count_outcome", "exposure", "number", keyword="columns"
    ),
    Qualifier("icc", "clustering", "unadjusted", "icc", "number", "number", keyword="columns"),
    Qualifier("design_effect", "clustering", "unadjusted", "deff", keyword="columns"),
    Qualifier("icc", "cluster trials", "unadjusted", marker="cluster", is_warning=True),
    Qualifier("include", "the rows to include", "any", "include", "boolean"),
    Qualifier("exclude", "the rows to exclude", "any", "exclude", "boolean"),
    Qualifier("include", "the rows to include", "any", "eligible", "boolean", is_warning=True),
)
_ABSOLUTE_MARKERS = ("se", "quantile", "imputed")  # neither a filter nor a term makes them harmless
_RELATIVE_MARKERS = ("baseline", "change", "direction")  # harmless if every row has the same value
_CONDITIONS = {"reverse": "to reverse those rows", "sd_is_se": "if their SDs are standard errors"}
_MAX_LEVELS = 50  # of a column that is searched for markers


def resolve_qualifiers(draft: Draft) -> Draft:
    """Reject a table that has a qualifier which neither an option nor the formula resolves."""
    if draft.is_canonical:
        return draft
    scopes = _find_scopes(draft)
    qualifiers = [q for q in _QUALIFIERS if scopes[q.scope] and not draft.is_disabled(q.role)]
    for column in draft.unbound_columns:
        is_converted = column.name in draft.converted
        is_named = is_converted or column.name in draft.filtered or draft.is_term(column)
        for q in qualifiers:
            is_resolved = q.keyword and is_converted if q.marker in _ABSOLUTE_MARKERS else is_named
            if is_resolved or not (values := _find_unresolved(draft, column, q)):
                continue
            if not q.is_warning:
                remedies = _list_remedies(column, q, values)
                raise create_mixed_error(q.role, column, q.description, remedies)
            fields = {"column": column.name, "role": q.role, "topic": q.description}
            draft = draft.add_note("qualifier", "warning", **fields)
    return draft


def _find_unresolved(draft: Draft, column: Column, q: Qualifier) -> list[str]:
    """Return the values of `column` that need an option."""
    name, candidates = column.name, draft.candidates
    if (
        q.heading
        and q.heading not in match_topics(name)
        and name not in candidates.get(q.heading, ())
    ):
        return []
    sizes = column.sizes
    if not q.heading and (len(sizes) > _MAX_LEVELS or name in candidates.get("arm", ())):
        return []
    labels = {value: value.lower() for value in sizes if value}
    if q.marker and set(labels.values()) <= {*TRUE_WORDS, *FALSE_WORDS}:
        heading = " ".join(split_words(name))  # a true cell asserts its heading
        labels = {value: heading for value, label in labels.items() if label in TRUE_WORDS}
    values = [v for v in labels if re.fullmatch(CELL_PATTERNS.get(q.cells, ".*"), labels[v])]
    min_coverage = 0 if q.cells == "unit" else 0.75  # no pattern knows most units
    if sum(sizes[v] for v in values) <= min_coverage * sum(sizes[v] for v in labels):
        return []
    if q.marker:
        values = [v for v in labels if re.fullmatch(CELL_PATTERNS[q.marker], labels[v])]
        return values if len(sizes) > 1 or q.marker not in _RELATIVE_MARKERS else []
    if q.min_varying is not None:
        varies = column.find_varying(draft.sample_ids, count_blanks=False)
        return list(sizes) if varies.mean() > q.min_varying else []
    is_blank_a_value = "" in sizes and q.cells in ("", "boolean", "sign")
    distinct = {normalize_name(v) if q.cells == "unit" else v.lower() for v in values}
    return list(sizes) if len(distinct) + is_blank_a_value > 1 else []


def _list_remedies(column: Column, q: Qualifier, values: list[str]) -> list[Remedy]:
    """Return the remedies that convert the rows with `values`, or remove them."""
    if q.keyword == "columns":
        return [suggest_column(q.role, column.name, "to adjust for it")]
    conditions = [f"{column.name}={value}" for value in values]
    choices = [conditions] if q.keyword == "sd_is_se" else conditions if q.keyword else []
    remedies = [Remedy({q.keyword: choice}, _CONDITIONS[q.keyword]) for choice in choices]
    if len(values) < len(column.sizes):
        remedies.append(Remedy({"where": [f"{column.name}!={value}" for value in values]}))
    return remedies


def create_mixed_error(
    role: str, column: Column, description: str, remedies: Sequence[Remedy] = ()
) -> TableError:
    """Return the error for the qualifier `column`. `remedies` default to a filter per value."""
    name, sizes = column.name, column.sizes
    if not remedies and len(sizes) > 1:
        remedies = [Remedy({"where": f"{name}={v}"}, f"(rows: {n})") for v, n in sizes.items()]
    remedies = [*remedies, suggest_column(role, "none", "to use all rows as they are")]
    fields = {"column": name, "description": description, "values": list(sizes)}
    return create_error("mixed_rows", remedies, **fields)


def find_separating_columns(
    draft: Draft, keys: Sequence[pd.Series], minimum: float
) -> list[Column]:
    """If a fraction `minimum` of the rows repeat `keys`, return the columns that separate them."""
    frame = pd.DataFrame({index: key.array for index, key in enumerate(keys)})
    if (repeats := frame.duplicated().mean()) < minimum:
        return []
    columns = [column for column in draft.unbound_columns if len(column.sizes) <= len(frame) / 2]
    return [c for c in columns if frame.assign(c=c.text.array).duplicated().mean() <= repeats / 10]
