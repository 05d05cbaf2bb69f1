"""The immutable value that each inference step receives and returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...messages import Option, Remedy, Severity
from .. import headings
from ..cell_table import ABSENT, CellErrors, CellTable, Column
from ..cells import convert_to_text
from ..errors import TableError, check_size, create_error, describe_column_option, suggest_column
from ..options import Options, check_choice
from ..schema import SAMPLE, Schema, create_note
from ..table import MODEL_COLUMNS, get_scale
from ..vocabulary import ROLES


@dataclass(frozen=True, eq=False)
class Draft:
    """A partial `schema`, with the `cells` that it describes, for the requested `model`.

    `candidates` are the columns that could have each role; `bind` moves one into the schema.
    `overrides` is the `columns` option, in which None disables a role.
    """

    cells: CellTable
    model: str | None
    options: Options
    overrides: Mapping[str, str | None]
    candidates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    schema: Schema = field(default_factory=Schema)
    redundant: frozenset[str] = frozenset()  # columns that are not covariates
    filtered: frozenset[str] = frozenset()  # columns that `where` names
    converted: frozenset[str] = frozenset()  # columns that select the rows of a conversion
    filter_log: pd.DataFrame | None = None  # the result of `where` for each row
    stated_scale: str | None = None  # the scale of y, if the file's metadata gives it
    is_canonical: bool = False  # the table is the output of an earlier read
    is_export: bool = False  # the table is a review's export

    def __getitem__(self, role: str) -> Column:
        """Return the first candidate for `role`, or an absent column."""
        return self.cells.get_column(self.candidates.get(role, [ABSENT])[0], role)

    @property
    def free_columns(self) -> list[Column]:
        """The columns that have no role in the schema or in the `columns` option."""
        assigned = {*self.overrides.values(), *self.schema.roles.values()}
        return [column for column in self.cells.columns if column.name not in assigned]

    @property
    def unbound_columns(self) -> list[Column]:
        """The named columns that have no role in the schema."""
        columns = [c for c in self.cells.columns if c.name not in self.schema.roles.values()]
        return [column for column in columns if not headings.is_unnamed(column.name)]

    @property
    def unmatched_columns(self) -> list[Column]:
        """The unbound columns that are neither a candidate for a role nor in the formula."""
        matched = {name for names in self.candidates.values() for name in names}
        return [c for c in self.unbound_columns if c.name not in matched and not self.is_term(c)]

    @property
    def sample_ids(self) -> np.ndarray:
        """For each row, an integer that the rows of one study share."""
        names = self.cells[SAMPLE].text
        return np.where(names == "", -1 - np.arange(len(names)), names.factorize()[0])

    def get_candidates(self, role: str) -> list[Column]:
        return [self.cells[name] for name in self.candidates.get(role, ())]

    def has_roles(self, *roles: str) -> bool:
        return all(role in self.candidates for role in roles)

    def find_role(self, *roles: str) -> str | None:
        """Return the first of `roles` that has a candidate."""
        return next(filter(self.has_roles, roles), None)

    def is_disabled(self, role: str) -> bool:
        return role in self.overrides and self.overrides[role] is None

    def is_term(self, column: Column) -> bool:
        """Whether the formula names `column`."""
        return headings.is_in_formula(column.name, self.options.fixed)

    def find_empty(self, *roles: str, count_zeros: bool = False) -> np.ndarray:
        """Return a mask of the rows in which all `roles` are blank, or 0 with `count_zeros`."""
        return np.all([self[r].is_blank | (count_zeros & (self[r].values == 0)) for r in roles], 0)

    def update_schema(self, **changes: Any) -> Draft:
        return replace(self, schema=replace(self.schema, **changes))

    def update_options(self, **changes: Any) -> Draft:
        return replace(self, options=replace(self.options, **changes))

    def match_roles(self) -> Draft:
        """Set every role's candidates. In a canonical table only the model's columns have one."""
        cells, model = self.cells, self.cells.attrs.get("model", "")
        canonical = [name for name in MODEL_COLUMNS.get(model, ()) if name in cells.frame]
        is_canonical = len(canonical) > 1 and self.overrides.keys() <= {"study"} and model != "arms"
        names = [c.name for c in self.free_columns if c.name in canonical or not is_canonical]
        matches = headings.find_candidates(names)
        if "y" in matches and all(cells[name].is_blank.all() for name in matches["y"]):
            filled = headings.find_candidates([n for n in names if not cells[n].is_blank.all()])
            matches = filled if "y" in filled else matches
        candidates = {role: _break_tie(cells, role, names) for role, names in matches.items()}
        if any(cells[name].is_numeric for name in candidates.get("interval", ())):
            del candidates["interval"]
        candidates |= {r: [] if name is None else [name] for r, name in self.overrides.items()}
        draft = replace(self, candidates={}, is_canonical=is_canonical).set_candidates(**candidates)
        return draft.set_label(draft["study"])

    def set_candidates(self, **names: Sequence[str]) -> Draft:
        """Replace the candidates of the given roles. An empty sequence removes a role."""
        candidates = {**self.candidates, **names}
        return replace(self, candidates={role: c for role, c in candidates.items() if c})

    def propose(self, role: str, columns: Iterable[Column]) -> Draft:
        """Give `role` the candidates `columns`, if there are any and no option decides it."""
        names = [column.name for column in columns if column and role not in self.overrides]
        return self.set_candidates(**{role: names}) if names else self

    def move_role(self, source: str, target: str) -> Draft:
        """Make the candidates of the role `source` those of `target` instead."""
        return self.set_candidates(**{target: self.candidates.get(source, ()), source: ()})

    def remove_roles(self, *roles: str) -> Draft:
        return self.set_candidates(**dict.fromkeys(roles, ()))

    def mark_redundant(self, names: Iterable[str]) -> Draft:
        return replace(self, redundant=self.redundant.union(names))

    def set_label(self, column: Column) -> Draft:
        return replace(self, cells=replace(self.cells, label=column.name))

    def bind(self, *roles: str, hint: str = "") -> Draft:
        """Give each of `roles` its one candidate, or raise an error, to which `hint` is added."""
        if missing := [role for role in roles if role not in self.candidates]:
            raise self.create_missing_error(missing, hint)
        for role in roles:
            if len(names := list(self.candidates[role])) > 1:
                remedies = [suggest_column(role, name) for name in names]
                raise create_error("ambiguous_column", remedies, role=role, columns=names)
        return self.update_schema(roles={**self.schema.roles, **{r: self[r].name for r in roles}})

    def create_missing_error(self, roles: list[str], hint: str, *remedies: Remedy) -> TableError:
        fields = {"roles": ", ".join(roles), "option": describe_column_option(roles[0])}
        return create_error("missing_column", remedies, [hint], columns=self.cells.names, **fields)

    def bind_sources(self, purpose: str, columns: Iterable[Column]) -> Draft:
        """Record that a conversion has consumed those of `columns` that the table has."""
        bound = {f"{purpose} ({name})": name for name in sorted(c.name for c in columns if c)}
        return self.update_schema(roles={**self.schema.roles, **bound})

    def add_note(self, code: str, severity: Severity = "note", **fields: Any) -> Draft:
        note = create_note(code, severity, **fields)
        return self.update_schema(diagnostics=(*self.schema.diagnostics, note))

    def report_rows(
        self, mask: np.ndarray, code: str, severity: Severity = "note", **fields: Any
    ) -> Draft:
        """Add the diagnostic `code`, which lists the rows in `mask`, if there are any."""
        if not mask.any():
            return self
        return self.add_note(code, severity, rows=self.cells.list_rows(mask), **fields)

    def assign(self, name: str, values: Any, role: str | None = None) -> Draft:
        """Add or replace a column, and make it the candidate for `role` unless that is disabled."""
        draft = replace(self, cells=self.cells.assign(name, values))
        return draft.set_candidates(**{role: [name]} if role and not self.is_disabled(role) else {})

    def select_rows(self, rows: np.ndarray) -> Draft:
        return replace(self, cells=self.cells.select_rows(rows))

    def exclude_rows(self, mask: np.ndarray, reason: str, limit: int = 10, **fields: Any) -> Draft:
        """Remove the rows in `mask`, with a note that lists up to `limit` of them."""
        if not mask.any():
            return self
        rows = self.cells.list_rows(mask, limit)
        return self.add_note("excluded_rows", reason=reason, rows=rows, **fields).select_rows(~mask)

    def reject_cells(
        self, mask: np.ndarray, column: Column, code: str, *remedies: Remedy, **fields: Any
    ) -> Draft:
        """Raise the error `code` for these cells, or with `drop_unusable` exclude their rows."""
        if not self.options.drop_unusable or mask.sum() > len(self.cells) - 2:
            self.cells.check_cells([CellErrors(mask, column, code, fields, remedies)])
        return self.exclude_rows(mask, "unusable", limit=50)


def create_draft(frame: pd.DataFrame, model: str | None, options: Options) -> Draft:
    """Return the draft of `frame`, with clean and unique column names."""
    if not frame.shape[1]:
        raise create_error("no_columns")
    check_size(len(frame), "rows", minimum=1)
    check_size(frame.shape[1], "columns")
    # Metadata from reading the table for another model does not apply.
    attrs = frame.attrs if model is None or frame.attrs.get("model") in (None, model) else {}
    names = headings.make_unique(list(convert_to_text(pd.Series(list(frame), dtype=object))))
    frame = frame.set_axis(names, axis=1)
    frame.attrs = {}
    cells = CellTable(frame, attrs | {"decimal": options.decimal})
    overrides = _resolve_overrides(cells, options.columns or {})
    draft = Draft(cells, model or attrs.get("model"), options, overrides).match_roles()
    measure = None if "y" in overrides else attrs.get("measure")
    if (measure or attrs.get("scale") == "log_ratio") and draft.candidates.get("y") == ["y"]:
        draft = replace(draft, stated_scale=get_scale(measure or "ratio"))
    return draft.update_schema(measure=measure, formula=options.fixed)


def _break_tie(cells: CellTable, role: str, names: list[str]) -> list[str]:
    if role in names:  # an earlier read leaves `time` beside the user's `Time` or `time_`
        others = (cells[name].text for name in names if name.rstrip("_") != role)
        if "model" in cells.attrs or all(map(cells[role].text.equals, others)):
            return [role]
    if len(names) > 1 and (role == "y" or headings.is_count(role)):
        return [name for name in names if cells[name].is_numeric] or names
    return names


def _resolve_overrides(cells: CellTable, columns: Mapping[str, Any]) -> dict[str, str | None]:
    """Match the `columns` option to the names of the table's columns."""
    overrides: dict[str, str | None] = {}
    for key, value in columns.items():
        role, name, option = str(key).strip().lower(), str(value), Option("columns", {key: value})
        check_choice(f"the role in {option}", role, ROLES)
        if role == "y" and headings.get_role(name) == "o_minus_e":  # never the effect itself
            role = "o_minus_e"
        is_none = headings.normalize_name(name) in ("none", "")
        if is_none and not headings.match_name(name, cells.names):
            overrides[role] = None
        elif (name := cells.resolve_column(name, option).name) in overrides.values():
            raise create_error("duplicate_column", option=option, column=name)
        else:
            overrides[role] = name
    return overrides
