"""Derive what a model needs from medians, baseline values, time units and cluster sizes."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..cell_table import CellTable, Column
from ..effect_sizes import compute_change_sd, estimate_mean_and_sd
from ..errors import create_error, suggest_column, suggest_values
from ..headings import split_words
from ..numerals import find_missing_codes
from ..schema import DESIGN_EFFECT, IS_NEGATED, IS_SE
from ..vocabulary import CORRELATIONS, FIVE_NUMBERS, QUANTITIES
from .draft import Draft
from .selection import match_conditions
from .times import AFTER, BEFORE, DAYS_PER_UNIT

_ROW_OPTIONS = {"reverse": IS_NEGATED, "sd_is_se": IS_SE}  # and the columns that mark their rows
FOLLOW_UP_REMEDIES = suggest_values(
    "follow_up", {u: f"if it is per {u}" for u in ("patient", "arm")}
)
_FROM_MEDIAN = "from_median"  # a covariate that marks the converted rows
_NO_CLUSTERS = suggest_column("icc", "none", "to ignore it")
_TIME_UNIT = r"(?:(?:person|patient)\W?)?(day|week|month|year|yr)s?"


def _find_sibling(cells: CellTable, names: list[str], arm: str) -> Column:
    return cells.find_column(*(key for name in names for key in (name + arm, arm + name)))


def _check_sources(draft: Draft, columns: Iterable[Column]) -> Draft:
    """Check the numbers that a conversion reads, since validation sees only its result."""
    for column in columns:
        draft.cells.check_decimal_mark(column)
        if (mask := find_missing_codes(column.values)).any():
            fields = {"column": column.name, "value": column.values[mask][0]}
            draft = draft.report_rows(mask, "missing_code", "warning", **fields)
    return draft


def subtract_expected_events(draft: Draft) -> Draft:
    """Derive O - E from the observed and the expected events of a log-rank test."""
    cells = draft.cells
    observed, expected = cells.find_column("observed", "o"), cells.find_column("expected", "e")
    if not (observed and expected and draft["variance"]) or draft["o_minus_e"]:
        return draft
    draft = _check_sources(draft, [expected])
    return draft.assign("O - E", observed.values - expected.values).match_roles()


def convert_medians(draft: Draft) -> Draft:
    """Estimate each missing mean and SD from a median with its quartiles, its range, or both."""
    for median in [column for column in draft.cells.columns if "median" in column.key]:
        cells, arm = draft.cells, median.key.replace("median", "", 1)
        columns = [_find_sibling(cells, names.split(), arm) for names in FIVE_NUMBERS]
        size, mean, sd = (_find_sibling(cells, QUANTITIES[q], arm) for q in ("n", "mean", "sd"))
        if not size or draft["y"] or not (all(columns[::4]) or all(columns[1::2])):
            continue
        draft = _check_sources(draft, columns)
        summary = np.array([column.values for column in columns])
        estimates = estimate_mean_and_sd(summary, cells.get_column(size.name, "n").values)
        is_converted = np.isfinite(estimates[1]) & sd.is_blank
        for quantity, column, values in zip(("mean", "sd"), (mean, sd), estimates, strict=True):
            name = column.name if column else f"{quantity} {arm}".strip()
            existing = cells.frame.get(name, np.nan)
            draft = draft.assign(name, np.where(is_converted, values, existing))
        marks = np.where(is_converted, "yes", cells.frame.get(_FROM_MEDIAN, "no"))
        draft = draft.assign(_FROM_MEDIAN, marks).bind_sources("quantile", columns)
        is_unordered = is_converted & (np.fmax.accumulate(summary) > summary).any(axis=0)
        draft = draft.reject_cells(is_unordered, median, "unordered").match_roles()
    return draft


def convert_changes(draft: Draft) -> Draft:
    """Derive changes from baseline if their correlation is stated, and else use final values."""
    cells, pairs = draft.cells, {}
    finals: dict[tuple[str, str], list[str]] = {}
    words = {c: split_words(c.name.replace("ollow-up", "ollowup")) for c in cells.columns}
    names = {c: " ".join(w for w in words[c] if w not in (*BEFORE, *AFTER)) for c in words}
    baselines = {names[c]: c for c in words if set(words[c]) & set(BEFORE)}
    for final in (c for c in words if names[c] in baselines and c not in baselines.values()):
        for quantity in (q for q in ("mean", "sd") if set(words[final]) & set(QUANTITIES[q])):
            arm = " ".join(w for w in names[final].split() if w not in QUANTITIES[quantity])
            pairs[quantity, arm] = baselines[names[final]], final
            finals.setdefault((quantity, arm), []).append(final.name)
    arms = {arm for _, arm in pairs}
    is_named = draft.overrides.get("correlation")
    column = draft["correlation"] if is_named else cells.find_column(*CORRELATIONS)
    r: float | np.ndarray | None = draft.options.correlation
    has_final_roles = draft.find_role("mean_t", "mean")  # which may be changes
    uses_column = r is None and column and not (has_final_roles or draft.is_disabled("correlation"))
    r = column.values if uses_column else r
    is_complete = arms and len(pairs) == 2 * len(arms) and not draft["y"]
    is_one_arm = len(arms) == 1 and not draft["arm"]
    if not is_complete or (r is None and (is_one_arm or has_final_roles)):
        return draft
    if len(final_names := max(finals.values(), key=len)) > 1:
        raise create_error("several_final_values", columns=final_names)
    for (quantity, _), (before, after) in pairs.items():
        draft = draft if r is None else _check_sources(draft, [before, after])
        values = after.cells if r is None else after.values - before.values
        if r is not None and quantity == "sd":
            values = compute_change_sd(before.values, after.values, r)
        sources = [c for c in ([after] if r is None else [before, after]) if c.name != names[after]]
        draft = draft.assign(names[after], values).bind_sources("change", sources)
    if r is None:
        return draft.add_note("final_values").match_roles()
    draft = draft.bind_sources("correlation", [column] if uses_column else [])
    draft = draft.add_note("change_scores", correlation=column.name if uses_column else r)
    return replace(draft, overrides={**draft.overrides, "correlation": None}).match_roles()


def mark_rows(draft: Draft) -> Draft:
    """Mark the rows that the options `reverse` and `sd_is_se` select."""
    for keyword, derived in _ROW_OPTIONS.items():
        if getattr(draft.options, keyword):
            mask, names = match_conditions(draft, keyword)
            draft = replace(draft, converted=draft.converted | names).assign(derived, mask)
    return draft


def convert_rows(draft: Draft, roles: list[str]) -> Draft:
    """Apply to `roles` the qualifiers that are unambiguous, or that an option resolves."""
    draft = mark_rows(draft)
    for keyword, name in _ROW_OPTIONS.items():
        draft = draft.report_rows(draft.cells.get_derived(name, False), keyword)
    if draft.is_canonical:
        return draft
    if times := [role for role in roles if role.startswith(("time", "exposure"))]:
        draft = _convert_follow_up(_convert_time_units(draft, times), times)
    is_from_median = draft.cells.get_derived(_FROM_MEDIAN, "no") == "yes"
    return _derive_design_effects(draft.report_rows(is_from_median, "medians", "warning"), roles)


def _multiply_column(draft: Draft, column: Column, factors: np.ndarray) -> Draft:
    """Multiply the numbers of `column`, and leave its other cells for validation to reject."""
    draft, product = _check_sources(draft, [column]), column.values * factors
    return draft.assign(column.name, np.where(np.isnan(product), column.cells, product))


def _convert_time_units(draft: Draft, times: list[str]) -> Draft:
    """Convert person-time to the largest unit in a column that gives each row's unit."""
    has_unit = re.search("(?i)day|week|month|year|yr|py", draft[times[0]].name)
    for column in () if has_unit or "measure" in draft.overrides else draft.unmatched_columns:
        units = column.text.str.lower().str.extract(f"^{_TIME_UNIT}$")[0]
        days = units.map(DAYS_PER_UNIT).to_numpy(dtype=float)
        if units.nunique() > 1:
            for role in times:
                draft = _multiply_column(draft, draft[role], days / np.nanmax(days))
            unit = units.iloc[np.nanargmax(days)]
            draft = draft.add_note("time_units", column=column.name, unit=unit)
            draft = draft.bind_sources("time unit", [column])
            return draft.reject_cells(np.isnan(days), column, "not_unit")
    return draft


def _convert_follow_up(draft: Draft, times: list[str]) -> Draft:
    """Multiply one patient's follow-up by the arm's size, or reject times that may be one."""
    sizes, choice = [re.sub("time|exposure", "n", role) for role in times], draft.options.follow_up
    if choice == "patient":
        draft = draft.bind(*sizes)
        for role, size_role in zip(times, sizes, strict=True):
            draft = _multiply_column(draft, draft[role], draft[size_role].values)
    if choice:
        return draft.add_note("follow_up", is_per_patient=choice == "patient")
    name = draft[times[0]].name
    if draft.has_roles(*sizes) and not re.search(r"(?i)person|patient|risk|py|^t[12]?i$", name):
        time, size = (np.array([draft[role].values for role in roles]) for roles in (times, sizes))
        is_shared = (np.ptp(time, axis=0) == 0) & (np.ptp(size, axis=0) > 0)
        if (is_shared | (time < size).all(axis=0)).mean() > 0.5:
            raise create_error("ambiguous_follow_up", FOLLOW_UP_REMEDIES, column=name)
    return draft


def _derive_design_effects(draft: Draft, roles: list[str]) -> Draft:
    """Derive 1 + (cluster size - 1) icc. Estimates may be adjusted already, so need an option."""
    role = draft.find_role("design_effect", "icc")
    is_raw = draft.schema.layout not in ("effects", "logrank") and not draft.is_export
    if role is None or not (is_raw or role in draft.overrides) or draft.is_disabled("icc"):
        return draft
    draft, values = _check_sources(draft.bind(role), [draft[role]]), draft[role].values
    is_valid, is_clustered = values >= 1, ~draft[role].is_blank
    if role == "icc":
        totals = [draft[name].values for name in roles if name.partition("_")[0] == "n"]
        size_role = "clusters" if totals and not draft["cluster_size"] else "cluster_size"
        if not draft[size_role]:
            raise draft.create_missing_error(["cluster_size"], "", _NO_CLUSTERS)
        draft, size = draft.bind(size_role), draft[size_role].values
        size = np.sum(totals, axis=0) / size if size_role == "clusters" else size
        is_valid = (values >= 0) & (values <= 1) & (size >= 1)
        is_clustered, values = (values > 0) | (size > 1), 1 + (size - 1) * values
    draft = draft.assign(DESIGN_EFFECT, np.where(is_clustered, values, 1))
    draft = draft.report_rows(is_clustered & is_valid, "design_effect")
    return draft.reject_cells(is_clustered & ~is_valid, draft[role], "design")
