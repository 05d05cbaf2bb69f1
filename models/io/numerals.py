"""Parse numbers from cells, with either decimal mark and any thousands separator."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import MISSING_WORDS, convert_to_text, match_cells, normalize_numerals

_BLANK_WORDS = (*MISSING_WORDS, "n.a.", "nr", "none", "missing", "not estimable", ".", "-", "--")
_AMBIGUOUS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # the value of 1,234 depends on the locale
_SAMPLE_SIZE = 1000
_MISSING_CODES = (-9, -77, -88, -99, -888, -999, -9999, 99, 888, 999, 9999)


def _build_pattern(decimal: str, thousands: str) -> str:
    integer = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    return f"[+-]?(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_PATTERNS = {"point": _build_pattern(".", ","), "comma": _build_pattern(",", ".")}


class ParsedNumbers(NamedTuple):
    """A column's `values`, which are NaN where a cell is blank or is not a number."""

    values: np.ndarray
    is_blank: np.ndarray
    ambiguous_index: int = -1  # the first cell whose decimal mark is undetermined, if any
    grouped_example: str | None = None  # an ambiguous cell that was read as thousands
    has_other_mark: np.ndarray | np.bool = np.False_

    @property
    def is_text(self) -> np.ndarray:
        return np.isnan(self.values) & ~self.is_blank


def parse_numbers(
    column: pd.Series, is_count: bool, frame: pd.DataFrame, attrs: Mapping[str, Any]
) -> ParsedNumbers:
    """Parse a `column` of `frame`. Unless `attrs` has the decimal mark, infer it from the cells."""
    mark, delimiter = attrs.get("decimal"), attrs.get("delimiter", ",")
    if (values := _parse_directly(column, mark)) is not None:
        return ParsedNumbers(values, np.isnan(values))
    stored, text = _split_stored(column)
    is_ambiguous = match_cells(text, _AMBIGUOUS)
    if mark is not None or not is_ambiguous.any():
        return _parse_text(stored, text, mark or _detect_mark(text) or "point")
    if mark := _detect_mark(text):
        # Among 0,45 and 0,77, the cell 1.234 was typed with the other mark, and is not 1234.
        parsed = _parse_text(stored, text, mark)
        is_other = is_ambiguous & (np.abs(parsed.values) >= 1000)
        is_other &= not is_count and not (np.abs(parsed.values[~is_other]) >= 100).any()
        values = np.where(is_other, np.nan, parsed.values)
        return parsed._replace(values=values, has_other_mark=is_other)
    mark = _detect_table_mark(frame) or _infer_mark(stored, text, is_count, delimiter)
    index = int(is_ambiguous.argmax())
    if mark is None:
        return _parse_text(stored, text, "point")._replace(ambiguous_index=index)
    example = text.iloc[index] if ("," if mark == "point" else ".") in text.iloc[index] else None
    return _parse_text(stored, text, mark)._replace(grouped_example=example)


def find_missing_codes(values: np.ndarray) -> np.ndarray:
    """Return a mask of the values such as -999 that are far enough out to be missing codes."""
    is_code = np.isin(values, _MISSING_CODES)
    others = values[~is_code & np.isfinite(values)]
    if others.size < 2:
        return np.zeros_like(is_code)
    return is_code & (abs(values - others.mean()) > 5 * np.ptp(others))


def _parse_directly(column: pd.Series, mark: str | None) -> np.ndarray | None:
    """The fast path, for a numeric dtype or for text that Arrow can cast."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    mark = mark or _detect_mark(column.head(_SAMPLE_SIZE).dropna())
    if mark != "point" and column.str.contains(".", regex=False).any():
        return None
    try:
        _cast_to_float(column.head(1).str.replace(",", "."))  # fails quickly for a text column
        return _cast_to_float(column.str.replace(",", ".") if mark == "comma" else column)
    except pa.ArrowInvalid:
        return None


def _cast_to_float(text: pd.Series) -> np.ndarray:
    return np.array(pa.array(text).cast(pa.float64()))


def _split_stored(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return the cells that are stored as numbers (NaN elsewhere), and the others as text."""
    stored = np.full(len(column), np.nan)
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype.kind != "M":
        column = column.astype(object)
        flags = [isinstance(cell, Real | Decimal) and type(cell) is not bool for cell in column]
        is_number = np.array(flags, dtype=bool)
        stored[is_number] = column[is_number].to_numpy(dtype=float)
        column = column.mask(is_number, "")
    return stored, normalize_numerals(convert_to_text(column))


def _parse_text(stored: np.ndarray, text: pd.Series, mark: str) -> ParsedNumbers:
    is_valid = match_cells(text, _PATTERNS[mark])
    digits = text[is_valid].str.replace("," if mark == "point" else ".", "")
    values = stored.copy()
    values[is_valid] = _cast_to_float(digits.str.replace(",", "."))
    is_blank = text.str.lower().isin(_BLANK_WORDS).to_numpy(dtype=bool)
    return ParsedNumbers(values, is_blank & np.isnan(stored))


def _detect_mark(text: pd.Series) -> str | None:
    """Return the decimal mark that `text` proves: a point for 0.5 or 1,234.5, none for 1.234."""
    point, comma = (match_cells(text, pattern) for pattern in _PATTERNS.values())
    point_count, comma_count = (point & ~comma).sum(), (comma & ~point).sum()
    if point_count + comma_count == 0:
        return None
    return "point" if point_count >= comma_count else "comma"


def _detect_table_mark(frame: pd.DataFrame) -> str | None:
    """Return the decimal mark if the table's numeric columns all prove the same one."""
    marks = set()
    for name in frame.columns:
        stored, text = _split_stored(frame[name].head(_SAMPLE_SIZE))
        if (mark := _detect_mark(text)) and not _parse_text(stored, text, mark).is_text.any():
            marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def _infer_mark(stored: np.ndarray, text: pd.Series, is_count: bool, delimiter: str) -> str | None:
    """Infer the decimal mark from context, for a column in which every mark is ambiguous."""
    is_ambiguous = text.str.fullmatch(_AMBIGUOUS)
    has_comma = text[is_ambiguous].str.contains(",")
    if has_comma.any() != has_comma.all():
        return None
    if not has_comma.any() and delimiter == ",":
        return "point"
    # Beside 963, or as a count, 1,120 is over a thousand. But 3.000 may be the count 3.
    others = np.abs(_parse_text(stored, text.mask(is_ambiguous, ""), "point").values)
    has_integers = ((others >= (0 if is_count else 100)) & (others == np.floor(others))).any()
    if has_integers or (is_count and not text[is_ambiguous].str.endswith("000").all()):
        return "point" if has_comma.any() else "comma"
    return None
