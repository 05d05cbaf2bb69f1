"""The fast path to a network's `Table`, without pandas, for the arrays of a simulation.

It never raises: data that need inference or are invalid return None, and take the full path.
"""

from collections import Counter
from typing import Any

import numpy as np

from ..arrays import convert_roles, count_rows, is_bounded
from ..options import Options
from ..table import Table, get_scale
from .graph import MAX_STUDIES, MAX_TREATMENTS, find_components

_LAYOUTS = {"or": ("events", "n"), "irr": ("events", "time"), "md": ("mean", "sd", "n")}
_LAYOUTS["smd"] = _LAYOUTS["md"]
_MODERATOR = "moderator"  # the built-in generator's covariate


def convert_network_arrays(data: Any, model: str | None, options: Options) -> Table | None:
    """Return the table if `data` has valid arms, with integers for studies and treatments."""
    if not (options.is_default and count_rows(data)):
        return None
    for measure, roles in _LAYOUTS.items():
        has_roles = data.keys() - {_MODERATOR} == {"study", "treatment", *roles}
        if has_roles and options.measure in (None, measure):
            break
    else:
        return None
    labels = {name: data[name] for name in ("study", "treatment")}
    if not _has_valid_arms(*labels.values()) or (numbers := convert_roles(data, roles)) is None:
        return None
    columns = {name: values.astype(str).astype(object) for name, values in labels.items()} | numbers
    if (moderator := data.get(_MODERATOR)) is not None:
        study_count = len(set(data["study"]))
        is_constant = len(set(zip(data["study"], moderator, strict=True))) == study_count
        if not (is_constant and is_bounded(moderator)):
            return None
        columns[_MODERATOR] = moderator.astype(float)
    return Table("network_meta", columns, (), get_scale(measure), measure)


def _has_valid_arms(studies: np.ndarray, treatments: np.ndarray) -> bool:
    """Whether the arms are distinct, connected, within the limits, and at least two in a study."""
    if not {studies.dtype.kind, treatments.dtype.kind} <= {"i", "u"}:
        return False
    labels = studies.tolist(), treatments.tolist()
    arm_counts = Counter(labels[0]).values()
    return (
        0 < len(arm_counts) <= MAX_STUDIES
        and min(arm_counts) > 1
        and len(set(labels[1])) <= MAX_TREATMENTS
        and len(set(zip(*labels, strict=True))) == len(studies)
        and len(find_components(*labels)) == 1
    )
