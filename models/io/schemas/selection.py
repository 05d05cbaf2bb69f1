"""Select rows by the `where` and `outcome` options, and by inclusion flags."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np
import pandas as pd

from ...messages import Option, Remedy
from .. import cells
from ..cell_table import Column
from ..errors import check_size, create_error, suggest_column
from ..headings import is_comment, normalize_name
from ..options import Conditions
from .draft import Draft
from .qualifiers import create_mixed_error
from .totals import find_total_labels

# Two columns that each reverse a row cancel out.
_COMBINATIONS: dict[str, np.ufunc] = {"where": np.logical_and, "reverse": np.logical_xor}
_COMBINATIONS["sd_is_se"] = np.logical_or
_LABEL_ROLES = ("study", "subject", "outcome", "comparison", "subgroup")
_DECISION = re.compile("(?i)(?:(?:in|ex)cluded?)?")
_EXCLUSION_COMMENT = r"(?i)(?:to be )?excluded?(?:$| ?[-–:;,.(]| because| as | due to)"


def match_conditions(draft: Draft, keyword: str) -> tuple[np.ndarray, frozenset[str]]:
    """Return the rows that satisfy the option `keyword`, and the columns that it names.

    Several values of one column are alternatives, and `_COMBINATIONS` joins the others.
    """
    conditions = _list_conditions(getattr(draft.options, keyword) or ())
    masks: dict[tuple[str, bool], np.ndarray] = {}
    for condition in conditions:
        option, match = Option(keyword), re.fullmatch(r"(.+?)(!?=)=?(.*)", condition, re.DOTALL)
        if match is None or match[1].endswith(("<", ">")):
            raise create_error("invalid_condition", option=option, condition=condition)
        name, operator, value = (part.strip() for part in match.groups())
        column = draft.cells.resolve_column(name, option)
        if not (mask := _match_value(column, value)).any():
            fields = {"column": column.name, "value": value, "values": list(column.sizes)}
            raise create_error("unknown_value", option=option, **fields)
        key = column.name, operator == "="
        masks[key] = masks.get(key, False) | mask
    result = _COMBINATIONS[keyword].reduce([masks[key] == key[1] for key in masks])
    if not result.any():
        raise create_error("no_matching_rows", conditions=conditions)
    return result, frozenset(column for column, _ in masks)


def _list_conditions(conditions: Conditions) -> list[str]:
    if not isinstance(conditions, Mapping):
        return [conditions] if isinstance(conditions, str) else list(map(str, conditions))
    return [
        f"{name}={cells.format_cell(value)}"
        for name, values in conditions.items()
        for value in np.ravel(list(values) if isinstance(values, Set) else values)
    ]


def _match_value(column: Column, value: str) -> np.ndarray:
    """Return the cells equal to `value`, as a number or in any case."""
    is_exact = (column.text == " ".join(value.split())).to_numpy()
    if value.lower() in cells.MISSING_WORDS:
        return is_exact if is_exact.any() else column.is_blank
    number = pd.to_numeric(value, errors="coerce")
    # The ids 007 and 7 differ, and so do the analyses 1.1 and 1.10, and the genotypes Aa and aa.
    is_id = column.role in _LABEL_ROLES and not np.isnan(number)
    if is_exact.any() and (is_id or re.fullmatch(r"(?i)([a-z])\1", value)):
        return is_exact
    labels = [label for label, code in column.sentinels.items() if code == number]
    key = cells.normalize_numerals(pd.Series([value]))[0].casefold()
    is_equal = cells.normalize_numerals(column.text).str.casefold() == key
    return is_exact | (is_equal | column.cells.isin(labels)).to_numpy() | (column.values == number)


def apply_filter(draft: Draft) -> Draft:
    """Keep the rows that satisfy `where`."""
    if not draft.options.where:
        return draft
    is_kept, names = match_conditions(draft, "where")
    # "none" parses as a missing number, but is a valid category.
    is_blank = [draft.cells[n].is_blank & ~draft.cells[n].find_words(["none"]) for n in names]
    log = pd.DataFrame({"is_kept": is_kept, "is_blank": np.any(is_blank, axis=0)})
    if draft["outcome"] and draft["outcome"].name not in names:
        log["outcome"] = draft["outcome"].text.to_numpy()
    return replace(draft.select_rows(is_kept), filtered=names, filter_log=log)


def report_filter(draft: Draft) -> Draft:
    """Count the rows that `where` removed from the selected outcome; the others have no effect."""
    if (log := draft.filter_log) is None:
        return draft
    total_count = len(log)
    if "outcome" in log and (outcome := draft.schema.outcome):
        names = cells.unify_spelling(pd.Series([outcome, *log["outcome"]], dtype="str"))
        log = log[(names == outcome).to_numpy()[1:]]
    return draft.add_note(
        "row_filter",
        "warning" if log["is_kept"].all() else "note",
        conditions=_list_conditions(draft.options.where or ()),
        columns=sorted(draft.filtered),
        row_count=len(log),
        removed_count=int((~log["is_kept"]).sum()),
        blank_count=int(log["is_blank"].sum()),
        kept_blank_count=int((log["is_blank"] & log["is_kept"]).sum()),
        is_one_outcome=len(log) < total_count,
    )


def apply_flags(draft: Draft) -> Draft:
    """Exclude the rows that a column such as `exclude` marks, or that any column calls excluded."""
    if draft.is_canonical:
        return draft
    roles = {draft[role].name: role for role in ("exclude", "include") if draft[role]}
    others = [] if "exclude" in draft.overrides else draft.unmatched_columns
    for name in [*roles, *(column.name for column in others)]:
        column = draft.cells[name]  # an earlier flag may have excluded rows
        is_adam = column.key == "anl01fl"
        is_replaced = is_adam and any(other.lower().startswith("anl") for other in draft.filtered)
        if name in draft.filtered or draft.is_term(column) or is_replaced:
            continue
        if (mask := _parse_flag(column, roles.get(name))) is None:
            continue
        if is_adam:  # a baseline row often has no other flag
            mask = mask & (draft.cells.find_column("ablfl").text != "Y").to_numpy()
        draft = draft.bind(roles[name]) if name in roles else draft
        draft = draft.exclude_rows(mask, "flag", column=name)
        details = map(str, draft.schema.diagnostics[-1:])
        check_size(len(draft.cells), "rows", minimum=1, details=details)
    return draft


def _parse_flag(column: Column, role: str | None) -> np.ndarray | None:
    """Return the rows that a flag excludes. A blank is false, unless no cell is true."""
    # Testing one cell first avoids converting long columns.
    if _DECISION.fullmatch(column.get_cell(0)) and all(map(_DECISION.fullmatch, column.sizes)):
        return column.find_words(("exclude", "excluded"))
    if role is None:
        return None
    is_true = column.find_words(cells.TRUE_WORDS) | (column.values == 1)
    is_false = column.find_words(cells.FALSE_WORDS) | (column.values == 0)
    if (is_boolean := is_true | is_false | column.is_blank).all():
        return is_true if role == "exclude" else ~is_true if is_true.any() else is_false
    counts_patients = (column.values > 2).mean() > 0.25  # as a column "Excluded" may
    if (is_boolean.any() or len(column.levels) == 2) and not counts_patients:
        raise create_mixed_error(role, column, f"the rows to {role}, but not as yes or no")
    return None


def report_exclusion_comments(draft: Draft) -> Draft:
    """Warn about the rows that are kept despite a comment such as "exclude: duplicate"."""
    for column in draft.unmatched_columns:
        if is_comment(column.name) and "exclude" not in draft.overrides:
            mask = column.text.str.match(_EXCLUSION_COMMENT).to_numpy(dtype=bool)
            draft = draft.report_rows(mask, "exclusion_comment", "warning", column=column.name)
    return draft


def select_outcome(draft: Draft) -> Draft:
    """Keep one outcome's rows, if a column names the outcomes."""
    requested = draft.options.outcome
    if not (column := draft["outcome"]) or (draft.is_term(column) and requested is None):
        return draft
    draft = draft.bind("outcome").assign(column.name, cells.unify_spelling(column.text))
    column = draft["outcome"]
    descriptions = {name: f"rows: {size}" for name, size in column.sizes.items() if name}
    if len(descriptions) == len(draft.cells) > 2 and column.is_numeric and requested is None:
        return draft  # the column numbers the rows
    if len(descriptions) > 1 and "" in column.sizes:
        number_counts = sum(np.isfinite(other.values) for other in draft.cells.columns)
        mask = column.find_words([""]) & (number_counts > 1) & ~find_total_labels(draft.cells)
        draft.cells.reject(mask, column, "unnamed_outcome")
    remedies = [] if draft.is_export else [suggest_column("outcome", "none", "to pool them all")]
    if name := match_outcome(requested, descriptions, remedies):
        draft = draft.update_schema(outcome=name).add_note("outcome", name=name)
    return draft.select_rows((column.text == name).to_numpy()) if len(descriptions) > 1 else draft


def match_outcome(
    requested: str | None, descriptions: Mapping[str, str], other_remedies: Sequence[Remedy] = ()
) -> str | None:
    """Return the outcome that `requested` matches by name, number or partial name."""
    matches = list(descriptions)
    if requested is not None:
        requested, key = str(requested).strip(), normalize_name(str(requested))
        titles = {name: re.sub("^[0-9.]+ ", "", name) for name in descriptions}
        matches = (
            [name for name in titles if name == requested]
            or [name for name, title in titles.items() if name == f"{requested} {title}"]
            or [name for name, title in titles.items() if key == normalize_name(title)]
            or [name for name, title in titles.items() if key in normalize_name(title)]
        )
    remedies = [Remedy({"outcome": n}, f"({descriptions[n]})") for n in matches or descriptions]
    if requested is not None and len(matches) != 1:
        raise create_error("unknown_outcome", remedies, outcome=requested)
    if len(matches) > 1:
        raise create_error("ambiguous_outcome", [*remedies, *other_remedies])
    return matches[0] if matches else None
