"""Detect summary rows. A row is excluded only if both its label and its numbers show a total."""

import numpy as np
import pandas as pd

from ..cell_table import CellTable
from ..cells import match_cells
from ..effect_sizes import Estimates, compute_rounding_error
from ..table import MAX_UNITS
from .draft import Draft

_IS_SUM = "\0is_sum"  # a total of the rows above, found before any of them was excluded
_TOTAL_LABEL = (
    r"(?i)(?:(?:sub|grand|overall)[ -]?)?"
    r"(?:totals?|overall|pooled|combined|summary|sum|all|average|mean|median|sd"
    r"|(?:random|fixed|common)[ -]effects?|[rfec]e model|prediction interval"
    r"|(?:ins)?gesamt|summe|summa|somme|suma|soma|totaal|totale|totalt|i alt|yhteensä|razem"
    r"|celkem|összesen|toplam|σύνολο|итого|всего|合计|合計|总计|総計|합계)"
    r"(?: (?:model|effect|estimate|results?|events|studies|trials|or|rr|hr))*"
    r"(?: ?[(\[](?:.*[^0-9].*)[)\]])?[ :*]*"
    r"|(?i:(?:total events|heterogeneity|test for (?:overall|subgroup)[a-z ]*):.*)"
)
# Any other label with such a word, as in "Pooled SMD" or "Total adults", may also name a study.
_TOTAL_WORD = (
    r"(?i)\b(?:(?:sub-?)?totals?|overall|pooled|combined|summary|meta-?analysis|model"
    r"|(?:random|fixed|common)[ -]effects?)\b"
)
_NOT_TRIAL_NAME = r"(?i)pool|overall|sub|grand|model|effect|estimate|combined|%"
_MAX_TOTALS = 1000  # the number of rows that are compared with the others
_STATISTICS = ["sum", "mean", "median", "std"]


def find_total_labels(cells: CellTable) -> np.ndarray:
    """Return a mask of the rows whose label or first cell names a total or a pooled result."""
    mask = np.zeros(len(cells), dtype=bool)
    for column in filter(None, {cells[cells.names[0]], cells[cells.label]}):
        if column.cells.dtype.kind == "O" and column.numbers.is_text.any():
            mask |= match_cells(column.text, _TOTAL_LABEL)
    return mask


def mark_sums(draft: Draft) -> Draft:
    """Mark the totals of all the rows above them, before a filter removes any of those."""
    if len(draft.cells) > MAX_UNITS or not (is_labelled := find_total_labels(draft.cells)).any():
        return draft
    values = np.column_stack([column.values for column in draft.cells.columns])
    matches = np.isclose(values, np.nancumsum(values, axis=0) - values) & (values != 0)
    return draft.assign(_IS_SUM, is_labelled & (matches.sum(axis=1) > 1))


def exclude_totals(
    draft: Draft, columns: list[np.ndarray], estimates: Estimates | None = None
) -> Draft:
    """Exclude the totals of `columns`, and with `estimates` (y, se) the pooled results too."""
    cells = draft.cells
    if draft.is_canonical or len(cells) < 3:
        return draft
    values = np.column_stack(columns)
    values[np.isinf(values)] = np.nan
    is_labelled, has_year = find_total_labels(cells), np.isfinite(draft["year"].values)
    is_total, has_total_word = _find_other_totals(draft, values, estimates, is_labelled)
    draft = draft.report_rows(has_total_word & ~is_total, "not_total", "warning")
    labelled_rows, is_labelled = np.flatnonzero(is_labelled), is_labelled | is_total
    for row in labelled_rows[-_MAX_TOTALS:]:
        is_total[row] = np.isnan(values[row]).any() and not has_year[row]
        for block in _list_blocks(row, is_labelled):
            is_total[row] |= _is_summary(values[row], values[block], has_year[row])
            if estimates and not has_year[row]:
                is_total[row] |= _is_pooled(*estimates, row, block)
    above = values[:-1][~is_labelled[:-1]]
    if len(columns) > 1 and not is_labelled[-1] and _is_summary(values[-1], above, True):
        if (label := cells[cells.label]) and not label.get_cell(-1):
            is_total[-1] = True
        elif len(columns) > 2 and len(cells) > 3:
            is_last = np.arange(len(cells)) == len(cells) - 1
            draft = draft.report_rows(is_last, "possible_total", "warning")
    is_total |= cells.get_derived(_IS_SUM, False) & ~has_year
    is_kept, is_ambiguous = is_labelled & ~is_total, np.zeros_like(is_total)
    if is_kept.any() and draft.has_roles("study"):
        # A year, capitals, or numbers too small for a total indicate a trial's name.
        names = draft["study"].text
        size = pd.Series(1 / estimates[1] if estimates else np.fmax.reduce(values, axis=1))
        is_large = (size > size.mask(is_labelled).max()).to_numpy() & ~names.str.isupper()
        is_like_total = np.array(is_large | names.str.contains(_NOT_TRIAL_NAME))
        is_ambiguous = is_kept & ~has_year & is_like_total
        draft = draft.reject_cells(is_ambiguous, draft["study"], "ambiguous_total")
    draft = draft.report_rows(is_kept[~is_ambiguous], "not_total")
    return draft.exclude_rows(is_total[~is_ambiguous], "total")


def _find_other_totals(
    draft: Draft, values: np.ndarray, estimates: Estimates | None, is_labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the totals whose label is blank or has a `_TOTAL_WORD`, and the rows with that word.

    The label is weak evidence, so a row must be the exact sum or the pooled result of several.
    """
    label, is_total = draft.cells[draft.cells.label], np.zeros(len(values), dtype=bool)
    if not label or draft.is_export:
        return is_total, is_total.copy()
    has_year = np.isfinite(draft["year"].values) | label.text.str.contains(r"\b(?:19|20)[0-9]{2}")
    has_word = (label.text.str.contains(_TOTAL_WORD) & ~has_year).to_numpy() & ~is_labelled
    # With a row per arm, a blank label continues the study above it.
    allows_blanks = values.shape[1] > 1 and not draft.schema.has_arm_rows
    is_blank = (label.text == "").to_numpy() & ~is_labelled & allows_blanks
    for row in np.flatnonzero((has_word | is_blank) & values.any(axis=1))[-_MAX_TOTALS:]:
        is_boundary = is_labelled | is_total | (np.arange(len(values)) == row)
        for block in (block for block in _list_blocks(row, is_boundary) if block.sum() > 1):
            is_total[row] |= np.allclose(values[row], np.nansum(values[block], axis=0), 1e-9, 0)
            if estimates and has_word[row]:
                is_total[row] |= _is_pooled(*estimates, row, block)
    return is_total, has_word


def exclude_visit_totals(draft: Draft) -> Draft:
    """Exclude the labelled totals that have no time, or whose y summarizes a visit or all rows."""
    if draft.is_canonical or not (is_labelled := find_total_labels(draft.cells)).any():
        return draft
    times, y = draft["time"].text.to_numpy(), pd.Series(draft["y"].values)
    groupings = [y.mask(is_labelled).groupby(groups) for groups in (times, np.zeros(len(y)))]
    summaries = [grouping.transform(name) for grouping in groupings for name in _STATISTICS]
    is_summary = pd.Series(np.isclose(y, summaries, rtol=0.005).any(axis=0) | (times == ""))
    is_summary = is_summary.groupby(draft["subject"].text.to_numpy()).transform("all")
    return draft.exclude_rows(is_labelled & is_summary.to_numpy(), "total")


def _list_blocks(row: int, is_labelled: np.ndarray) -> list[np.ndarray]:
    """Return the rows that `row` could total: the run above, the run below, all above, and all."""
    runs, is_above = np.cumsum(is_labelled), np.arange(len(is_labelled)) < row
    previous_run = runs[is_above & ~is_labelled].max(initial=0)
    blocks = ((runs == previous_run) & is_above, runs == runs[row], is_above, runs >= 0)
    return [block & ~is_labelled for block in blocks if (block & ~is_labelled).any()]


def _is_summary(row: np.ndarray, block: np.ndarray, sums_only: bool) -> bool:
    """Whether `row` is the sum of `block` in each column, or another summary statistic of it."""
    frame = pd.DataFrame(block)
    summaries = np.array([frame.agg(name) for name in _STATISTICS])
    if np.allclose(row, summaries[0], rtol=1e-9, atol=0):
        return True
    tolerance = np.minimum(compute_rounding_error(row[:, None])[:, 0], 0.02 * np.abs(row))
    matches = np.abs(summaries - row) <= tolerance
    return not sums_only and bool(matches.all(axis=1).any() or 2 * matches[0].sum() >= len(row) > 2)


def _is_pooled(y: np.ndarray, se: np.ndarray, row: int, block: np.ndarray) -> bool:
    """Whether `row` is near the mean of `block`, weighted by 1 / (se² + tau²) for a likely tau."""
    block = block & np.isfinite(y) & (se > 0)
    if not block.any():
        return False
    tau = y[block].std() * np.linspace(0, 2, 9)[:, None]
    weights = 1 / (se[block] ** 2 + tau**2)
    mean, error = weights @ y[block] / weights.sum(axis=1), weights.sum(axis=1) ** -0.5
    is_near = np.abs(y[row] - mean) < error / 3
    return bool((is_near & (se[row] > 0.8 * error) & (se[row] < 1.25 * error)).any())
