"""The fast path to a `Table`, without pandas, for the arrays that a simulation generates.

It never raises: data that need inference or are invalid return None, and take the full path.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..measures import MEASURES
from . import table
from .headings import get_role, is_count, is_in_formula, match_topics
from .options import Options
from .table import MAX_COUNT, MAX_UNITS, MAX_VALUE, Columns, Table, get_scale

_NUMBERED_LABEL = re.compile("(?:[A-Za-z]+ ?)?[0-9]+")
_STUDY_LAYOUTS = (  # a model, its columns, and its measures, of which the first is the default
    ("binary_meta", table.COUNT_COLUMNS, (None, "or", "rr", "rd")),
    ("rate_meta", table.RATE_COLUMNS, ("irr",)),
    ("normal_location", ("y", "se"), (None, *MEASURES)),
    ("normal_location", ("y",), (None, *MEASURES)),
    ("one_arm", ("events", "n"), ("proportion",)),
    ("one_arm", ("events", "time"), ("rate",)),
)


def convert_arrays(data: Any, model: str | None, options: Options) -> Table | None:
    """Return the table if `data` maps the model's column names to valid arrays."""
    has_separate_controls = options.shared_control == "separate"
    if has_separate_controls and count_rows(data) and "events_c" in data:
        options = replace(options, shared_control=None)
    if not options.is_default:
        return None
    min_size = 1 if any(model == layout[0] for layout in _STUDY_LAYOUTS) else 2
    if not min_size <= (size := count_rows(data)) <= table.MAX_ROWS:
        return None
    names = [str(name) for name in data if not is_in_formula(str(name), options.fixed)]
    others = [name for name in names if name not in ("se", "time", "exposure")]
    if any(match_topics(name) or get_role(name) in ("include", "exclude") for name in others):
        return None
    if model in (None, "longitudinal") and data.keys() >= {"subject", "time", "y"}:
        return None if options.measure else _convert_visits(data)
    if model == "series":
        is_valid = data.keys() == {"y"} and not options.measure and is_bounded(data["y"])
        return Table("series", {"y": data["y"].astype(float)}) if is_valid else None
    for name, roles, measures in _STUDY_LAYOUTS:
        if model in (None, name) and data.keys() >= set(roles) and size <= MAX_UNITS:
            measure = options.measure or measures[0]
            other_roles = {get_role(other) for other in names if other not in (*roles, "study")}
            is_supported = measure in measures and other_roles <= {None, "year", "subgroup"}
            columns = _convert_studies(data, roles) if is_supported else None
            if not columns or (not has_separate_controls and _may_share_control(columns)):
                return None
            return Table(name, columns, (), get_scale(measure, name), measure)
    return None


def _may_share_control(columns: Columns) -> bool:
    """Return whether two rows have the same control arm, unless that is a likely coincidence.

    It is likely between different studies if all control arms have one size.
    """
    if "events_c" not in columns:
        return False
    sizes = columns["n_c" if "n_c" in columns else "time_c"].tolist()
    groups = columns["study"] if len(set(sizes)) == 1 else sizes
    return len(set(zip(groups, columns["events_c"].tolist(), strict=True))) < len(sizes)


@lru_cache(maxsize=32)
def create_labels(size: int) -> np.ndarray:
    """Return the labels "1" to `size`. Tables share the array, so it is read-only."""
    labels = np.array([str(i + 1) for i in range(size)], dtype=object)
    labels.flags.writeable = False
    return labels


def count_rows(data: Any) -> int:
    """Return the number of rows, or 0 unless `data` maps names to vectors of one length."""
    arrays = data.values() if isinstance(data, Mapping) else ()
    sizes = {len(a) if type(a) is np.ndarray and a.ndim == 1 else 0 for a in arrays}
    return sizes.pop() if len(sizes) == 1 else 0


def is_bounded(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" and float(np.abs(values).max()) <= MAX_VALUE


def convert_roles(data: Mapping[str, np.ndarray], roles: tuple[str, ...]) -> Columns | None:
    """Return the columns of `roles`, which give an arm or an estimate, if every value is valid."""
    columns: Columns = {}
    for role in roles:
        if not is_bounded(values := data[role]):
            return None
        if is_count(role) and (values.min() < 0 or values.max() > MAX_COUNT or (values % 1).any()):
            return None
        if role.startswith(("se", "sd", "time", "n")) and float(values.min()) < 1 / MAX_VALUE:
            return None
        if role.startswith("n") and (values < columns.get(f"events{role[1:]}", 2)).any():
            return None
        columns[role] = values.astype(np.int64 if is_count(role) else float)
    return columns


def _convert_studies(data: Mapping[str, np.ndarray], roles: tuple[str, ...]) -> Columns | None:
    could_have_se = roles == ("y",) and data.keys() - {"y", "study"}
    if could_have_se or (columns := convert_roles(data, roles)) is None:
        return None
    if "study" not in data:
        return _add_covariates({"study": create_labels(len(data[roles[0]]))} | columns, data)
    # Only integers, or words that end in one, cannot name a total or need a year appended.
    labels = [str(value) for value in data["study"].tolist()]
    if data["study"].dtype.kind in "iuUO" and all(map(_NUMBERED_LABEL.fullmatch, set(labels))):
        return _add_covariates({"study": np.array(labels, dtype=object)} | columns, data)
    return None


def _convert_visits(data: Mapping[str, np.ndarray]) -> Table | None:
    columns = {role: data[role] for role in ("time", "y")}
    if data["subject"].dtype.kind not in "iu" or not all(map(is_bounded, columns.values())):
        return None
    ids, indices = np.unique(data["subject"], return_inverse=True)
    subjects = np.array([str(i) for i in ids.tolist()], dtype=object)[indices]
    columns = {"subject": subjects} | {role: columns[role].astype(float) for role in columns}
    result = _add_covariates(columns, data)
    return Table("longitudinal", result) if result and 2 <= len(ids) <= MAX_UNITS else None


def _add_covariates(columns: Columns, data: Mapping[str, np.ndarray]) -> Columns | None:
    for name, values in data.items():
        if name not in columns:
            is_supported = values.dtype.kind in "iufU" or all(type(v) is str for v in values)
            if not is_supported or not isinstance(name, str):
                return None
            columns[name] = values.astype(float if values.dtype.kind in "iuf" else object)
    return columns
