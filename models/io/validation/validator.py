"""Parse the column of each role strictly, and collect the errors of its cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...messages import Diagnostic, Remedy, Severity
from ..cell_table import ABSENT, CellErrors, CellTable, Column
from ..headings import is_count
from ..numerals import find_missing_codes
from ..schema import Schema, create_note
from ..table import MAX_COUNT, MAX_VALUE


class Validator:
    """The errors and notes of one pass over `cells`. It changes neither them nor `schema`."""

    def __init__(self, cells: CellTable, schema: Schema) -> None:
        self.cells, self.schema = cells, schema
        self.errors: list[CellErrors] = []
        self.notes: list[Diagnostic] = []

    def __getitem__(self, role: str) -> Column:
        """Return the column of `role`, or an absent one."""
        return self.cells.get_column(self.schema.roles.get(role, ABSENT), role)

    def reject(
        self, mask: np.ndarray, role: str, code: str, remedies: Sequence[Remedy] = (), **fields: Any
    ) -> None:
        """Record the error `code` for the cells of `role` in `mask`."""
        self.errors.append(CellErrors(mask, self[role], code, fields, remedies))

    def raise_errors(self) -> None:
        self.cells.check_cells(self.errors)

    def add_note(self, code: str, severity: Severity = "note", **fields: Any) -> None:
        self.notes.append(create_note(code, severity, **fields))

    def report_rows(self, mask: np.ndarray, code: str, *severity: Severity, **fields: Any) -> None:
        """Add the diagnostic `code`, which lists the rows in `mask`, if there are any."""
        if mask.any():
            self.add_note(code, *severity, rows=self.cells.list_rows(mask), **fields)

    def read_numbers(self, role: str, rows: Any = True, needs_integer: bool = True) -> np.ndarray:
        """Return the values of `role`, with NaN and an error for each invalid cell in `rows`.

        A count must be an integer if `needs_integer`, unless the schema allows fractions.
        """
        column, name = self[role], self.schema.roles[role]
        is_integer = is_count(role) and needs_integer and not self.schema.allows_fractions
        if (is_sentinel := column.cells.isin(column.sentinels).to_numpy() & rows).any():
            self.reject(is_sentinel, role, "missing_code")
            self.raise_errors()
        if column.codes and not column.is_numeric:
            column = self.cells.assign(name, column.cells.map(column.codes)).get_column(name, role)
            self.add_note("value_codes", column=name)
        parsed, values = column.numbers, column.values
        self.cells.check_decimal_mark(column)
        if parsed.grouped_example and not is_integer:
            self.add_note("thousands", column=name, example=parsed.grouped_example)
        if not is_integer and (mask := find_missing_codes(values)).any():
            self.report_rows(mask, "missing_code", "warning", column=name, value=values[mask][0])
        is_too_large = np.abs(values) > (MAX_COUNT if is_count(role) else MAX_VALUE)
        is_fraction = is_integer & (values > np.floor(values))
        is_not_count = is_count(role) & ~is_too_large & ((values < 0) | is_fraction)
        remedies = [Remedy({"adjusted_counts": True}, "if they are adjusted for clustering")]
        self.reject(parsed.is_blank & rows, role, "blank")
        self.reject(parsed.is_text & ~parsed.has_other_mark & rows, role, "not_number")
        self.reject(parsed.is_text & parsed.has_other_mark & rows, role, "other_decimal_mark")
        self.reject(is_too_large & rows, role, "too_large")
        self.reject(is_not_count & rows, role, "not_count", remedies if is_fraction.any() else ())
        return np.where(is_too_large | is_not_count, np.nan, values)

    def read_positive(self, role: str, rows: Any = True) -> np.ndarray:
        """Return the values of `role`, which must be above 0."""
        values = self.read_numbers(role, rows)
        self.reject((values <= 0) & rows, role, "too_small", limit=0)
        is_tiny = (values > 0) & (values < 1 / MAX_VALUE)
        self.reject(is_tiny & rows, role, "too_small", limit=1 / MAX_VALUE)
        return np.where(values > 0, values, np.nan)
