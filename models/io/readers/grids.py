"""Locate the table in a grid of cells, given titles, empty rows or a two-row header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..cells import convert_to_text, format_cell
from ..errors import create_error, join_items
from ..headings import get_role, is_known, make_unique, normalize_name
from ..schema import create_note

HEAD_ROWS = 100  # the number of rows searched for the header
_MAX_STACKED_ROWS = 20_000  # a longer file is not searched for stacked tables

type Rows = list[list[str]]


class Header(NamedTuple):
    """A candidate header row. Its other fields rank it, in this order."""

    known_count: int  # of names in the vocabulary or in the options
    is_text: bool  # no cell is a number
    precedes_numbers: bool
    cell_count: int
    row_index: int


def is_number(cell: str) -> bool:
    """Whether `cell` has digits and no words."""
    return bool(re.fullmatch(r"[\W_]*\d[\d\WeE]*", cell))


def find_header(rows: Rows, expected_names: Collection[str]) -> Header | None:
    """Return the likeliest header among `rows`, or None if all are empty."""
    stripped = ([cell.strip() for cell in row if cell.strip()] for row in rows)
    nonempty = {index: row for index, row in enumerate(stripped) if row}
    keys, headers = set(map(normalize_name, expected_names)), []
    for row, next_row in pairwise([*nonempty.values(), []]):
        words = [cell for cell in row if not is_number(cell)]
        known_count = sum(is_known(cell) or normalize_name(cell) in keys for cell in words)
        number_count = len(row) - len(words)
        if get_role(row[0]) == "subject" and number_count > 1:  # the numbers name visits
            known_count += 1
        else:  # a data row may hold a word such as "treatment", so numbers count against a header
            known_count = max(known_count - number_count, 0)
        precedes_numbers = any(map(is_number, next_row))
        first = next(i for i in nonempty if nonempty[i] == row)  # stacked tables repeat a header
        headers.append(Header(known_count, not number_count, precedes_numbers, len(row), first))
    return max(headers, key=lambda header: header[:-1], default=None)


def format_rows(grid: pd.DataFrame) -> Rows:
    """Return the rows as text."""
    return [[format_cell(cell).strip() for cell in row] for row in grid.to_numpy(dtype=object)]


def extract_table(
    grid: pd.DataFrame, rows: Rows, expected_names: Collection[str], allow_row_names: bool = False
) -> pd.DataFrame:
    """Return the table in `grid`. `rows` are its first rows, each with its original length."""
    if (header := find_header(rows, expected_names)) is None:
        raise create_error("empty_file")
    index, notes = header.row_index, []
    if not header.known_count and all(map(is_number, filter(None, rows[index]))):
        if grid.shape[1] > 1 or any("," in row[0] for row in rows if row):
            raise create_error("no_header")
        frame = _extract_body(grid, -1, ["y"])
        notes.append(create_note("no_header"))
    else:
        header_indices = _find_similar_headers(rows, index)
        index = header_indices[0]
        if allow_row_names and _has_row_names(rows[index], list(filter(any, rows[index + 1 :]))):
            rows[index] = ["", *rows[index]]
        names = _join_header_rows(rows, index, grid.shape[1])
        width = max(len(rows[i]) for i in header_indices)
        overflow = grid.iloc[index + 1 :, width:].fillna("") != ""
        if misaligned := [f"row {i + 1}" for i in overflow.index[overflow.any(axis=1)]]:
            raise create_error("uneven_rows", rows=join_items(misaligned))
        if any(cell.strip() for row in rows[:index] for cell in row):
            notes.append(create_note("header_row", row=index + 1))
        frame = _extract_stacked_tables(grid, index, names)
    gap_count = frame.index[-1] - frame.index[0] + 1 - len(frame) if len(frame) else 0
    if gap_count and frame.shape[1] == 1:
        notes.append(create_note("empty_rows", count=gap_count))
    frame.attrs["notes"] = tuple(notes)
    return frame


def _find_similar_headers(rows: Rows, header_index: int) -> list[int]:
    """Return the indices of the headers of stacked tables, whose columns may differ."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    header = filled[header_index]
    return [
        index
        for index, (row, next_row) in enumerate(pairwise([*filled, []]))
        if index == header_index
        or (row[:1] == header[:1] and _is_header(row, header) and any(map(is_number, next_row)))
    ]


def _extract_body(grid: pd.DataFrame, header_index: int, names: Sequence[str]) -> pd.DataFrame:
    """Return the non-empty rows below the header, indexed by their one-based row numbers."""
    body = grid.iloc[header_index + 1 :].set_axis(pd.RangeIndex(header_index + 2, len(grid) + 1))
    is_filled = pd.DataFrame({index: _is_filled(body[index]) for index in body.columns})
    kept = [index for index, name in enumerate(names) if name or is_filled[index].any()]
    return body.loc[is_filled.any(axis=1), kept].set_axis([names[index] for index in kept], axis=1)


def _is_filled(column: pd.Series) -> pd.Series:
    text = column.str.strip() if column.dtype == "str" else convert_to_text(column)
    return text.fillna("") != ""


def _join_header_rows(rows: Rows, header_index: int, width: int) -> list[str]:
    """Return the headings. Repeated ones, like Events, are prefixed by the group above them."""
    names, groups = (
        [cell.strip() for cell in row] + [""] * (width - len(row))
        for row in (rows[header_index], rows[header_index - 1])
    )
    counts, group = Counter(filter(None, names)), ""
    if header_index == 0 or max(counts.values(), default=0) < 2:
        return names
    for index, cell_above in enumerate(groups):
        group = cell_above or group
        if counts[names[index]] > 1:
            names[index] = f"{group} {names[index]}".strip()
        elif not names[index]:
            names[index] = cell_above
    return names


def _extract_stacked_tables(grid: pd.DataFrame, first: int, names: Sequence[str]) -> pd.DataFrame:
    """Concatenate the tables from the header row `first` on, with their titles as `outcome`.

    For a single table, `attrs["title"]` is the text above its header.
    """
    is_searched = sum(map(bool, names)) > 1 and len(grid) <= _MAX_STACKED_ROWS
    rows = format_rows(grid) if is_searched else []
    filled = [[cell for cell in row if cell] for row in rows]
    starts = [i for i in range(first, len(rows)) if _is_header(filled[i], filled[first])]
    if len(starts) < 2:
        frame = _extract_body(grid, first, names)
        frame.attrs["title"] = "\n".join(map(" ".join, format_rows(grid.head(first))))
        return frame
    titles, ends, tables = [], [], []
    for start in starts:
        above = [i for i in range(max(start - 3, 0), start) if filled[i]][-2:]
        if above and len(filled[above[-1]]) > 1 and any(map(is_number, filled[above[-1]])):
            above = []  # the previous table's data reach this header, so it has no title
        end = next((i for i in above[::-1] if len(filled[i]) == 1), start)
        titles.append(filled[end][0] if end < start else "")
        ends.append(end)
    for start, title_index, end in zip(starts, ends, [*ends[1:], len(grid)], strict=True):
        header = names if filled[start] == filled[first] else rows[start]
        if start > first and title_index < start - 1 and filled[start - 1]:  # a row of groups
            header = _join_header_rows(rows, start, grid.shape[1])
        header = [name and new for name, new in zip(header, make_unique(header), strict=True)]
        tables.append(_extract_body(grid.iloc[:end], start, header))
    frame = pd.concat([table.loc[:, ~table.columns.duplicated()] for table in tables])
    labels = [set(convert_to_text(table.iloc[:, 0])) for table in tables]
    is_paginated = len(set().union(*labels)) > sum(map(len, labels)) - len(labels)
    if not is_paginated or any(titles[1:]):
        titles = [title or f"table {number}" for number, title in enumerate(titles, 1)]
        column = "table" if "outcome" in map(normalize_name, names) else "outcome"
        frame[column] = np.repeat(titles, list(map(len, tables)))
    return frame


def _is_header(row: list[str], first_header: list[str]) -> bool:
    is_similar = bool(set(row) & set(first_header)) and not any(map(is_number, row))
    return row == first_header or (is_similar and sum(map(is_known, row)) > 2)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether each row starts with a name that has no heading, as R's write.table writes it."""
    is_longer = all(len(row) == len(header) + 1 for row in body)
    return is_longer and any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)
