"""Normalize tables that were formatted for display: percentages and section rows."""

import numpy as np

from ..cells import Percentage
from ..errors import create_error
from ..headings import is_count, parse_denominator
from .draft import Draft
from .totals import find_total_labels

_EFFECT_ROLES = ("y", "mean", "sd", "se", "variance", "lower", "upper")


def convert_percentages(draft: Draft) -> Draft:
    """Convert each `Percentage` to the unit of its column. Effects and errors share one unit."""
    cells = draft.cells
    if not cells.attrs.get("has_percentages"):
        return draft
    masks = {c.name: np.array([type(v) is Percentage for v in c.cells]) for c in cells.columns}
    roles = {column: role for role, columns in draft.candidates.items() for column in columns}
    effect_columns = [c for c, role in roles.items() if role.partition("_")[0] in _EFFECT_ROLES]
    for group in [effect_columns, *([c] for c in cells.names if c not in effect_columns)]:
        if not (formatted := [column for column in group if masks[column].any()]):
            continue
        multiplier = None  # in a count, a percentage becomes text, which validation rejects
        if not is_count(roles.get(group[0], "")):
            multiplier = _infer_multiplier(draft, {c: masks[c] for c in group}, effect_columns)
            draft = draft.add_note("percent_cells", columns=formatted, value=multiplier / 2)
        if multiplier and roles.get(group[0]) == "proportion":
            draft = draft.update_schema(denominator=multiplier)
        for column in formatted:
            values = cells.frame[column].to_numpy(dtype=object, copy=True)
            values[masks[column]] = [
                float(f"{value * multiplier:.15g}") if multiplier else f"{value * 100:g}%"
                for value in values[masks[column]]
            ]
            draft = draft.assign(column, values)
    return draft


def _infer_multiplier(draft: Draft, masks: dict[str, np.ndarray], effect_columns: list[str]) -> int:
    """Return the value of 100% in these columns, from their headings or unformatted cells."""
    unformatted = {column: draft.cells[column].values[~masks[column]] for column in masks}
    stated = next(filter(None, map(parse_denominator, masks)), None)
    if list(masks) != effect_columns:
        return stated or (100 if any((v > 1).any() for v in unformatted.values()) else 1)
    for column, values in unformatted.items():
        has_no_unit = (np.abs(values) > 0).any() and not parse_denominator(column)
        if has_no_unit or (stated and column in draft.candidates.get("variance", ())):
            formatted = [name for name, mask in masks.items() if mask.any()]
            raise create_error("ambiguous_percentages", columns=formatted, column=column)
    return stated or 1


def convert_section_rows(draft: Draft) -> Draft:
    """If the first row and others have a single cell, move those headings to a column."""
    first, *others = draft.cells.columns
    if len(draft.cells) < 4 or not others or any(column.get_cell(0) for column in others):
        return draft
    is_heading = np.all([c.text == "" for c in others], axis=0) & ~find_total_labels(draft.cells)
    if is_heading[:-1].sum() < 2 or draft.cells.find_column("heading"):
        return draft
    role = None if draft["comparison"] else "comparison"
    draft = draft.assign("heading", first.text.where(is_heading).ffill(), role)
    return draft.exclude_rows(is_heading, "heading")
