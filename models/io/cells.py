"""Convert cells of any type to normalized text."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null")
UNNAMED = (*MISSING_WORDS, "-", ".")  # in a column of names, where "None" may be a treatment
TRUE_WORDS = ("yes", "y", "true", "t", "1", "x", "present", "positive", "ja", "oui")
FALSE_WORDS = ("no", "n", "false", "f", "0", "absent", "negative", "nein", "non")

# Not NFKC, which would turn the footnote mark of "12¹" into a digit.
_TO_ASCII = str.maketrans(
    dict.fromkeys("−‐‑‒–—﹣－", "-")
    | dict(zip("０１２３４５６７８９＋．，·’", "0123456789+.,.'", strict=True))
)
_SPACE = "[\\x00-\\x20\\x7f\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+"
_INVISIBLE = "[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]|\\x1b\\[[0-9;]*m"
_C1_CONTROL = "[\x80-\x9f]"
_CLEAN_TEXT = "(?:[!-~]+(?: [!-~]+)*)?"  # printable ASCII, with single spaces between words
_CLEAN_NUMERAL = "[!-&(-~]*"  # printable ASCII, without spaces or apostrophes
_SPACED_THOUSANDS = r"[+-]?[0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]*)?"


class Percentage(float):
    """The stored value of a percent-formatted spreadsheet cell: 0.5 for 50%."""


def widen_floats(values: np.ndarray) -> np.ndarray:
    """Convert to float64 through the shortest decimal, so that a float32 0.12 stays 0.12."""
    return np.where(values == np.floor(values), values, values.astype(str).astype(float))


def format_cell(cell: Any) -> str:
    """Format `cell` as it would be typed: 3 for 3.0, and a date without 00:00:00."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating):
        return repr(float(cell)).removesuffix(".0")
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def match_cells(text: pd.Series, pattern: str) -> np.ndarray:
    """Like `str.fullmatch`, which takes milliseconds to parse `pattern` on every call."""
    return np.array(compute.match_substring_regex(pa.array(text), f"^(?:{pattern})$"), dtype=bool)


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return single-line text without extra spaces or control characters; "" if missing."""
    if column.dtype.kind in "iuM":
        column = column.astype("str")
    elif not isinstance(column.dtype, pd.StringDtype):
        column = pd.Series([format_cell(cell) for cell in column], index=column.index, dtype=object)
    text = column.fillna("").astype("str")
    if match_cells(text, _CLEAN_TEXT).all():
        return text
    text = text.str.normalize("NFC").str.replace(_INVISIBLE, "", regex=True)
    # In text decoded with the wrong code page, these characters distinguish one name from another.
    text = text.str.replace("([A-Za-z])\xad|\xad([A-Za-z])", r"\1\2", regex=True)
    if text.str.contains(_C1_CONTROL).any():
        text = text.str.replace(_C1_CONTROL, lambda m: f"\\x{ord(m[0]):02x}", regex=True)
    return text.str.replace(_SPACE, " ", regex=True).str.strip()


def unify_spelling(text: pd.Series) -> pd.Series:
    """Give names that differ only in case, width or a final period their first spelling."""
    keys = text.str.normalize("NFKC").str.casefold().str.rstrip(".")
    return text.groupby(keys.to_numpy()).transform("first")


def fill_down(text: pd.Series) -> pd.Series:
    """Give each empty cell the text above it."""
    return text.mask(text == "").ffill().fillna("")


def normalize_numerals(text: pd.Series) -> pd.Series:
    """Convert signs and digits to ASCII, and remove spaces or apostrophes between thousands."""
    if match_cells(text, _CLEAN_NUMERAL).all():
        return text
    if not text.str.isascii().all():
        text = text.str.translate(_TO_ASCII)
    text = text.str.replace(r"^([+-]) ", r"\1", regex=True)
    is_spaced = match_cells(text, _SPACED_THOUSANDS)
    return text.mask(is_spaced, text.str.replace("[ ']", "", regex=True))
