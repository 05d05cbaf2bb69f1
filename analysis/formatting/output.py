"""Output formats for tables and paragraphs: terminal text, Markdown, LaTeX and CSV."""

import math
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from dpzoo.models.atomic_write import write_atomically
from dpzoo.models.number_format import format_significant

if TYPE_CHECKING:
    import pandas as pd

_MAX_LINE_WIDTH = 100
_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# A number, with any marker, interval or standard error.
_NUMERIC_CELL_PATTERN = re.compile(
    r"[<>*?!]? ?[(\[]?[+\-\N{MINUS SIGN}]?\d[\d\s.,%()\[\]±+\-\N{MINUS SIGN}<>eto/]*"
)
# An underscore between two alphanumeric characters is not markup.
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
_GREEK_LETTER_PATTERN = re.compile("[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ]")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def replace_control_characters(text: object) -> str:
    """Replace each run of line breaks and control characters in `text` with a space."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def format_cell(value: Any) -> str:
    """Format a table entry: a float to four significant digits, and None or NaN as ""."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return "" if math.isnan(number) else format_significant(number, 4)
    return "" if value is None else replace_control_characters(value)


def format_cells(frame: pd.DataFrame) -> tuple[list[str], list[list[str]], list[bool]]:
    """Return the header and rows of `frame` as text, and whether each column is numeric.

    The index is omitted.
    """
    header = [replace_control_characters(name) for name in frame.columns]
    rows = [[format_cell(value) for value in row] for row in frame.itertuples(index=False)]
    is_numeric = [
        all(_NUMERIC_CELL_PATTERN.fullmatch(row[j]) for row in rows if row[j])
        for j in range(len(header))
    ]
    return header, rows, is_numeric


def format_text_table(frame: pd.DataFrame) -> str:
    """Format `frame` for a terminal, with numeric columns right-aligned.

    No column is truncated or wrapped. A section heading, which is a row with only its first cell
    filled, does not affect the column widths.
    """
    header, rows, is_numeric = format_cells(frame)
    data_rows = [row for row in rows if any(row[1:] or row)]
    widths = [max(map(cell_len, column)) for column in zip(header, *data_rows, strict=True)]

    def format_row(entries: list[str]) -> str:
        padded_entries = []
        for text, width, align_right in zip(entries, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(text))
            padded_entries.append(padding + text if align_right else text + padding)
        return "  ".join(padded_entries).rstrip()

    separator = ["-" * width for width in widths]
    return "\n".join(map(format_row, [header, separator, *rows]))


def format_markdown_table(frame: pd.DataFrame) -> str:
    """Format `frame` as a Markdown table, with its text escaped."""
    header, rows, is_numeric = format_cells(frame)

    def format_row(entries: list[str]) -> str:
        escaped = (_MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", entry) for entry in entries)
        return f"| {' | '.join(escaped)} |\n"

    alignments = "|".join("--:" if align_right else "---" for align_right in is_numeric)
    return "".join([format_row(header), f"|{alignments}|\n", *map(format_row, rows)])


def escape_latex(text: str) -> str:
    """Escape `text` for LaTeX. Greek letters go in math mode, as pdflatex requires."""
    return _GREEK_LETTER_PATTERN.sub(
        _format_greek_letter, replace_control_characters(text).translate(_LATEX_ESCAPES)
    )


def _format_greek_letter(match: re.Match[str]) -> str:
    letter = match[0]
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter.isupper() else name}$"


def format_latex_table(frame: pd.DataFrame) -> str:
    """Format `frame` as a LaTeX `tabular`, which requires the package booktabs."""
    header, rows, is_numeric = format_cells(frame)

    def format_row(entries: list[str]) -> str:
        escaped = (re.sub(r"^-(?=\d)", "$-$", escape_latex(entry)) for entry in entries)
        return " & ".join(escaped) + r" \\"

    alignments = "".join("r" if align_right else "l" for align_right in is_numeric)
    body = [r"\toprule", format_row(header), r"\midrule", *map(format_row, rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignments}}}", *body, r"\end{tabular}", ""])


def wrap_paragraph(text: str, bullet: str = "") -> str:
    """Wrap `text` to the terminal's width, with a hanging indent after `bullet`."""
    terminal_width = shutil.get_terminal_size((_MAX_LINE_WIDTH, 24)).columns
    return textwrap.fill(
        replace_control_characters(text),
        min(terminal_width, _MAX_LINE_WIDTH),
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_bullets(paragraphs: Iterable[str], bullet: str) -> str:
    """Wrap each of `paragraphs` after `bullet`."""
    return "\n".join(wrap_paragraph(paragraph, bullet) for paragraph in paragraphs)


def format_captioned_table(frame: pd.DataFrame, caption: str) -> str:
    """Format `frame` for a terminal, with `caption` beneath it."""
    return f"{format_text_table(frame)}\n{wrap_paragraph(caption)}"


def write_csv(frame: pd.DataFrame, path: Path | str) -> None:
    """Write `frame` to `path` atomically, without its index.

    Text that a spreadsheet would evaluate as a formula gains a leading apostrophe. A table with
    non-ASCII characters gains a byte-order mark, without which Excel decodes it wrongly.
    """
    escaped = frame.rename(columns=_escape_formula)
    for name in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = escaped[name].map(_escape_formula)
    # The same digits, but Python formats a float twice as fast as NumPy.
    escaped = escaped.astype(dict.fromkeys(escaped.select_dtypes("float64"), object))
    text = escaped.to_csv(index=False, lineterminator="\n")
    write_atomically(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _escape_formula(value: Any) -> Any:
    if not isinstance(value, str) or _NUMBER_PATTERN.fullmatch(value):
        return value
    return f"'{value}" if _FORMULA_PATTERN.match(value) else value
