"""A table with several lines to a cell and lettered footnotes, which pastes into a document."""

from collections.abc import Sequence
from itertools import count, groupby, product
from string import ascii_lowercase
from typing import Any, Literal, NamedTuple

type GridColumn = tuple[str, str, int]  # its group, its heading and its percentage of the width


class GridRow(NamedTuple):
    """A row of `cells`, each a list of lines. If there are too few, the last spans the rest.

    A "part" is indented under the "main" row above it. The first cell links to `anchor`, and
    has a letter for each of `footnotes`.
    """

    cells: Sequence[Sequence[str]]
    kind: Literal["heading", "main", "part"] = "main"
    anchor: str = ""
    footnotes: Sequence[str] = ()


def build_grid(columns: Sequence[GridColumn], rows: Sequence[GridRow]) -> dict[str, Any]:
    """Return the template's values."""
    letters = ("".join(item) for n in count(1) for item in product(ascii_lowercase, repeat=n))
    texts = dict.fromkeys(text for row in rows for text in row.footnotes)
    return {
        "columns": columns,
        "groups": [(name, len(list(items))) for name, items in groupby(c[0] for c in columns)],
        "rows": rows,
        "letters": dict(zip(texts, letters, strict=False)),
    }
