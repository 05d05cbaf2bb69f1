"""Infer the schema of a series: its values in the file's order, with the file's time labels."""

import numpy as np
import pandas as pd

from ..cell_table import Column
from ..cells import fill_down
from ..headings import is_unnamed
from ..schema import TIME
from ..vocabulary import TIMES
from .draft import Draft
from .qualifiers import create_mixed_error, find_separating_columns, resolve_qualifiers
from .selection import apply_filter, apply_flags
from .totals import find_total_labels
from .visits import find_time_columns

_POSITION = "\0position"  # labels a series that has no times, so excluded rows must not shift it


def infer_series(draft: Draft) -> Draft:
    """Complete the schema of a series."""
    draft = apply_filter(draft.update_schema(model="series", layout="series", measure=None))
    draft = apply_flags(draft.assign(_POSITION, np.cumsum(~find_total_labels(draft.cells))))
    times = _find_times(draft)
    roles = {"time" if len(times) == 1 else f"time_{c.stem}": [c.name] for c in times}
    draft = draft.set_candidates(**roles).bind(*roles)
    if not draft["y"]:
        columns = [c for c in draft.unbound_columns if c.stem not in ("id", "index")]
        draft = draft.propose("y", (column for column in columns if column.is_numeric))
    draft = draft.bind("y").set_label(times[0] if times else draft["study"])
    draft = draft.exclude_rows(find_total_labels(draft.cells), "total")
    draft = resolve_qualifiers(draft.exclude_rows(draft["y"].is_blank, "no_value"))
    if not (times := [draft[role] for role in roles]):
        return draft.assign(TIME, draft.cells.frame[_POSITION])
    for column in find_separating_columns(draft, [time.text for time in times], 0.1):
        if not (column.is_numeric or column.stem in TIMES or "within" in draft.overrides):
            raise create_mixed_error("within", column, "several series")
    return _join_labels(draft, times) if len(times) > 1 else _derive_labels(draft, times[0])


def _find_times(draft: Draft) -> list[Column]:
    """Return one column of labels, or a year with its quarter, its week, or its month and day."""
    outcome, (first, *others) = draft.candidates.get("y"), draft.cells.columns
    columns = {c.stem: c for c in find_time_columns(draft) if [c.name] != outcome}
    for parts in ("date", "year month day", "year month", "year quarter", "year week"):
        if columns.keys() >= set(parts.split()):
            return [columns[part] for part in parts.split()]
    if columns or "time" in draft.overrides or not others:
        return list(columns.values())[:1]
    is_label = is_unnamed(first.name) or first.stem == "t" or not first.is_numeric
    return [first] if is_label and [first.name] != outcome else []


def _join_labels(draft: Draft, columns: list[Column]) -> Draft:
    labels = fill_down(columns[0].text)
    prefix = {"quarter": " Q", "week": " W"}.get(columns[1].stem)
    for part in (column.text for column in columns[1:]):
        suffix = prefix + part if prefix else "-" + part.str.zfill(2)
        labels = labels + suffix.where(part.str.isdigit(), " " + part)
    return draft.assign(TIME, labels).add_note("joined_times", columns=[c.name for c in columns])


def _derive_labels(draft: Draft, column: Column) -> Draft:
    """Derive numeric or text labels, with a note if no reading of them is in increasing order."""
    values, labels, readings = column.values, column.text, []
    if (np.abs(values) < 2**53).all():
        labels = pd.Series(values.astype(np.int64) if (values % 1 == 0).all() else values)
        readings = [labels]
    elif labels.str.match("[0-9]{4}-[0-9]{2}").all():
        readings = [labels]
    elif (ends := labels.iloc[[0, -1]]).str.fullmatch(r".+\b[0-9]{4}").all():
        for is_day_first in (True, False):
            dates = pd.to_datetime(ends, format="mixed", dayfirst=is_day_first, errors="coerce")
            readings.append(dates.dropna())
    if readings and not any(times.is_monotonic_increasing for times in readings):
        draft = draft.add_note("unordered_series", column=column.name)
    return draft.assign(TIME, labels)
