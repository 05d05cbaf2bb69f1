"""Read delimited text files."""

import csv
import io
from collections.abc import Collection
from itertools import islice

import pandas as pd

from ...errors import InputError
from ...messages import Option
from ..errors import check_size, create_error
from ..options import Options
from ..schema import create_note
from .grids import HEAD_ROWS, extract_table, find_header, is_number

_DELIMITERS = "\t;,|"
# Tried in order, after any byte-order mark. Latin-1 accepts every byte, so UnicodeDammit never
# reaches its optional character-set detectors, and never substitutes a character.
_DEFAULT_ENCODINGS = ["utf-8", "cp1252", "latin-1"]


def read_delimited(data: bytes, options: Options) -> pd.DataFrame:
    """Return the table in a text file, with every cell as text."""
    check_size(max(data.count(b"\n"), data.count(b"\r"), HEAD_ROWS) - HEAD_ROWS, "rows")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b")):
        cause = "it is binary; save it as CSV or .xlsx"
        raise create_error("invalid_file", format="text", cause=cause)
    text, encoding = _decode_text(data, options.encoding)
    text = text.removeprefix("\ufeff").rstrip("\x1a\0").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:  # the CSV parser would truncate the cell
        cause = f"it has NUL characters; save it as CSV, or try {Option('encoding', 'utf-16-le')}"
        raise create_error("invalid_file", format="text", cause=cause)
    try:
        delimiter, rows = _split_head(text, options.column_names)
        check_size(width := max(map(len, rows), default=0), "columns")
        grid = pd.read_csv(
            io.StringIO(text),
            sep=delimiter,
            header=None,
            names=range(max(width, 1)),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = f"it has uneven rows or an unclosed quote ({str(error).strip()})"
        raise create_error("invalid_file", format="a table", cause=cause) from None
    if '"' in text:
        _check_quotes(grid, delimiter)
    allow_row_names = text.startswith('"') or delimiter != ","
    frame = extract_table(grid, rows, options.column_names, allow_row_names)
    frame.attrs["delimiter"] = delimiter if frame.shape[1] > 1 else ","
    frame.attrs["encoding"] = options.encoding
    if not options.encoding and not encoding.startswith("utf"):
        frame.attrs["notes"] += (create_note("encoding", encoding=encoding),)
    return frame


def _check_quotes(grid: pd.DataFrame, delimiter: str) -> None:
    """Reject a cell that holds complete rows of numbers, as it does between two stray quotes."""
    for _, column in grid.items() if grid.shape[1] > 1 else ():
        for index, cell in column[column.str.contains("\n", regex=False)].items():
            has_complete_rows = cell.count(delimiter) == cell.count("\n") * (grid.shape[1] - 1)
            parts = cell.replace("\n", delimiter).split(delimiter)
            if has_complete_rows and sum(map(is_number, parts)) > 1:
                cause = f"row {index + 1} has an unclosed quote, which joins it to the rows below"
                raise create_error("invalid_file", format="a table", cause=cause)


def _decode_text(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and the name of its encoding."""
    codec = "utf-8" if encoding is None else encoding
    try:
        return data.decode(codec), codec
    except UnicodeDecodeError as error:
        if encoding is None:
            from bs4 import UnicodeDammit  # slow to import, and UTF-8 does not need it

            decoded = UnicodeDammit(data, user_encodings=_DEFAULT_ENCODINGS)
            return decoded.unicode_markup or "", str(decoded.original_encoding)
        fields = {"byte": error.object[error.start], "option": Option("encoding", encoding)}
        raise create_error("invalid_encoding", start=error.start, **fields) from None
    except LookupError, ValueError:
        message = f"there is no encoding {encoding!r}; try utf-8, cp1252 or shift_jis"
        raise InputError(message, code="invalid_option") from None


def _split_head(text: str, expected_names: Collection[str]) -> tuple[str, list[list[str]]]:
    """Return the delimiter that gives the best header, and the first rows split by it."""
    start = text[:2_000_000]

    def split_rows(delimiter: str) -> list[list[str]]:
        rows = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
        return list(islice(rows, HEAD_ROWS))

    def score_delimiter(delimiter: str) -> tuple[int, ...]:
        header = find_header(split_rows(delimiter), expected_names)
        if header is None:
            return ()
        return header.known_count, header.is_text, header.cell_count, header.precedes_numbers

    best, rows = max(_DELIMITERS, key=score_delimiter), split_rows(" ")
    # Spaces separate columns, as in R's write.table, if they score higher and the next row agrees.
    header = find_header(rows, expected_names)
    if header and header.known_count > max((1, *score_delimiter(best)[:1])):
        names, *below = rows[header.row_index : header.row_index + 2]
        if below and len(below[0]) - len(names) in (0, 1) and header.precedes_numbers:
            return " ", rows
    return best, split_rows(best)
