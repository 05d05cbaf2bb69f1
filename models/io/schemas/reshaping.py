"""Reshape a table from wide to long, for arms or visits that share a row."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import check_size
from .draft import Draft


def stack_columns(
    draft: Draft,
    groups: Mapping[str, tuple[str, list[str]]],
    ignored_overrides: Collection[str] = (),
) -> Draft:
    """Reshape from wide to long. `groups` maps a role to its new column's name and its sources."""
    cells, attrs = draft.cells, dict(draft.cells.attrs)
    repeat_count = len(next(iter(groups.values()))[1])
    check_size(len(cells) * repeat_count, "rows", minimum=2)
    sources = [source for _, names in groups.values() for source in names]
    draft = draft.remove_roles(*(role for role in draft.candidates if draft[role].name in sources))
    overrides = {role: c for role, c in draft.overrides.items() if role not in ignored_overrides}
    draft = replace(draft, cells=cells.drop_columns(sources), overrides=overrides)
    draft = draft.select_rows(np.repeat(np.arange(len(cells)), repeat_count))
    for role, (name, names) in groups.items():
        name = f"{name}_" if name in draft.cells.frame else name
        values = pd.Series(cells.frame[names].to_numpy(dtype=object).ravel()).infer_objects()
        draft = draft.assign(name, values, role)
        for key in attrs.keys() & {"codes", "sentinels"}:
            if labels := {k: v for c in names for k, v in attrs[key].get(c, {}).items()}:
                attrs[key] = attrs[key] | {name: labels}
    return replace(draft, cells=replace(draft.cells, attrs=attrs))
