"""An immutable table of unvalidated cells, whose columns are parsed on demand."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import MAX_LISTED_ERRORS, suggest_name
from ..messages import Option, Remedy
from . import errors, headings
from .cells import convert_to_text
from .numerals import ParsedNumbers, parse_numbers

ABSENT = "\0"  # the name of no column


class RowList(NamedTuple):
    """The file's numbers and the descriptions of the first rows among `size`, for a message."""

    numbers: tuple[Hashable, ...]
    descriptions: tuple[str, ...]
    size: int

    def __str__(self) -> str:
        return errors.join_items(self.descriptions, self.size, len(self.descriptions))


class Column:
    """One column's heading and cells. If the table lacks it, it is false and every cell is blank.

    `codes` and `sentinels` map the value labels of a Stata, SPSS or SAS file to their codes.
    """

    def __init__(self, table: CellTable, name: str, is_count: bool) -> None:
        self._table, self._is_count = table, is_count
        self.name = name
        self.key = headings.normalize_name(name)
        self.stem = headings.get_stem(name)
        self.role = headings.get_role(name)
        self.words = frozenset(headings.split_words(name))
        self.codes = table.attrs.get("codes", {}).get(name, {})
        self.sentinels = table.attrs.get("sentinels", {}).get(name, {})

    def __bool__(self) -> bool:
        return self.name in self._table.frame

    @cached_property
    def cells(self) -> pd.Series:
        frame = self._table.frame
        return frame[self.name] if self else pd.Series("", frame.index, dtype="str")

    @cached_property
    def text(self) -> pd.Series:
        return convert_to_text(self.cells)

    @cached_property
    def numbers(self) -> ParsedNumbers:
        """The cells as numbers. A cell that is not one raises no error."""
        if not self:
            return ParsedNumbers(np.full(len(self._table), np.nan), np.ones(len(self._table), bool))
        parsed = parse_numbers(self.cells, self._is_count, self._table.frame, self._table.attrs)
        # A value label such as "none" is a value.
        return parsed._replace(is_blank=self.cells.isna().to_numpy()) if self.codes else parsed

    @property
    def values(self) -> np.ndarray:
        return self.numbers.values

    @property
    def is_blank(self) -> np.ndarray:
        return self.numbers.is_blank

    @property
    def is_numeric(self) -> bool:
        """Whether over half of the non-blank cells are numbers."""
        return bool(2 * np.isfinite(self.values).sum() > (~self.is_blank).sum())

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of rows with each text, in order of appearance."""
        counts = self.text.value_counts(sort=False)
        return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))  # to_dict is slower

    @property
    def levels(self) -> list[str]:
        """The distinct non-missing values, in lower case."""
        return list(self.text[~self.is_blank].str.lower().unique())

    def get_cell(self, index: int) -> str:
        return errors.truncate_text(convert_to_text(self.cells.iloc[[index]]).iloc[0])

    def find_words(self, words: Collection[str]) -> np.ndarray:
        """Return a mask of the cells that are, in lower case, one of `words`."""
        return self.text.str.lower().isin(words).to_numpy()

    def find_varying(self, groups: Any, count_blanks: bool = True) -> np.ndarray:
        """Return a mask of the rows of the `groups` in which the column has several values."""
        text, groups = self.text, np.asarray(groups)
        codes = pd.Series(text.factorize()[0]).where(count_blanks | (text != "").to_numpy())
        varies = codes.groupby(groups).transform("min") < codes.groupby(groups).transform("max")
        return varies.to_numpy() & (groups.astype(object) != "")


class CellErrors(NamedTuple):
    """The cells of `column`, selected by `mask`, that have the error `code`."""

    mask: np.ndarray
    column: Column
    code: str
    fields: Mapping[str, Any] = {}
    remedies: Sequence[Remedy] = ()


@dataclass(frozen=True, eq=False)
class CellTable:
    """Cells as they were read. The index of `frame` holds each row's number in the file.

    `attrs` is the file's metadata, and the column `label` identifies a row in messages. The name of
    a column that inference derives starts with NUL, which no heading can.
    """

    frame: pd.DataFrame
    attrs: Mapping[str, Any]
    label: str = ABSENT
    _columns: dict[tuple[str, bool], Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def get_column(self, name: str, role: str = "") -> Column:
        """Return the column `name`. If `role` is a count, 1,234 has a thousands separator."""
        if (key := (name, headings.is_count(role))) not in self._columns:
            self._columns[key] = Column(self, *key)
        return self._columns[key]

    __getitem__ = get_column

    @cached_property
    def names(self) -> list[str]:
        """The names of the user's columns."""
        return [name for name in self.frame.columns if not name.startswith("\0")]

    @property
    def columns(self) -> list[Column]:
        return [self[name] for name in self.names]

    def find_column(self, *keys: str) -> Column:
        """Return the column whose normalized name is the earliest of `keys`, or an absent one."""
        columns = self.columns
        return next((c for key in keys for c in columns if c.key == key), self[ABSENT])

    def resolve_column(self, name: str, option: Option) -> Column:
        """Return the one column that `name` in `option` refers to."""
        if len(matches := headings.match_name(name, self.names)) != 1:
            hint = suggest_name(name, self.names)
            raise errors.create_error("unknown_column", option=option, name=name, suggestion=hint)
        return self[matches[0]]

    def get_derived(self, name: str, default: Any) -> np.ndarray:
        """Return a derived column, or `default` for each row if inference did not derive it."""
        return np.broadcast_to(self.frame.get(name, default), len(self))

    def select_rows(self, rows: np.ndarray) -> CellTable:
        """Return the table of `rows`, which is a mask or an array of indices."""
        return replace(self, frame=self.frame.iloc[rows], _columns={})

    def drop_columns(self, names: Iterable[str]) -> CellTable:
        return replace(self, frame=self.frame.drop(columns=list(names)), _columns={})

    def assign(self, name: str, values: Any) -> CellTable:
        """Return the table with the column `name` added or replaced."""
        frame = self.frame.copy(deep=False)
        frame[name] = values.array if isinstance(values, pd.Series) else values
        columns = {key: column for key, column in self._columns.items() if key[0] != name}
        return replace(self, frame=frame, _columns=columns)

    def describe_row(self, index: int) -> str:
        """Return a description such as "row 7 (Smith 1990)"."""
        label = self[self.label].get_cell(index)
        return f"row {self.frame.index[index]}" + (f" ({label})" if label else "")

    def list_rows(self, mask: np.ndarray, limit: int = 10) -> RowList:
        indices = np.flatnonzero(mask)[~self.frame.index[mask].duplicated()]
        descriptions = tuple(map(self.describe_row, indices[:limit].tolist()))
        return RowList(tuple(self.frame.index[indices[:limit]]), descriptions, len(indices))

    def reject(self, mask: np.ndarray, column: Column, code: str, *remedies: Remedy) -> None:
        """Raise the error `code` for the cells in `mask`, which dropping would not resolve."""
        self.check_cells([CellErrors(mask, column, code, {}, remedies)], can_drop=False)

    def check_decimal_mark(self, column: Column) -> None:
        """Raise an error if the numbers of `column` depend on an undetermined decimal mark."""
        mask = np.arange(len(self)) == column.numbers.ambiguous_index
        remedies = errors.suggest_values("decimal", ("point", "comma"))
        self.reject(mask, column, "ambiguous_decimal", *remedies)

    def check_cells(self, checks: Iterable[CellErrors], can_drop: bool = True) -> None:
        """Raise one error that lists every invalid cell. `can_drop` offers to drop their rows."""
        if not (checks := [check for check in checks if check.mask.any()]):
            return
        masks, cells = np.column_stack([check.mask for check in checks]), []
        for index, check_index in np.argwhere(masks)[:MAX_LISTED_ERRORS].tolist():
            _, column, code, fields, _ = checks[check_index]
            value = repr(cell) if (cell := column.get_cell(index)) else "empty"
            reason = errors.format_message(code, **fields)
            message = f"{self.describe_row(index)}: {column.name} is {value}, {reason}"
            cells.append(errors.InvalidCell(self.frame.index[index], column.name, code, message))
        details = errors.truncate_list([cell.message for cell in cells], int(masks.sum()))
        remedies = list(dict.fromkeys(remedy for check in checks for remedy in check.remedies))
        rows = masks.any(axis=1)
        if can_drop := can_drop and int(rows.sum()) <= len(self) - 2:
            remedies += [Remedy({"drop_unusable": True}, "to exclude these rows, or correct them")]
        fields = {"cells": cells, "unusable": rows if can_drop else None}
        raise errors.create_error("invalid_cells", remedies, details, **fields)
