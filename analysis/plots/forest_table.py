"""The layout of a forest plot: text columns on both sides of intervals. Lengths are in points."""

import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.markers import CARETLEFT, CARETRIGHT
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from rich.cells import cell_len

from .style import GREY, TEXT_COLOR, NotebookFigure

POINTS_PER_INCH = 72
FONT_SIZE = 8.0
ROW_HEIGHT = 13.0
MARK_SPACING = 5.0  # between the marks of one row
DIAMOND, BAR = "diamond", "bar"
_TEXT_LINE_HEIGHT = 1.25 * FONT_SIZE
_MARGIN, _GUTTER = 6.0, 9.0
_MIN_AXES_FRACTION = 0.3
_SHADING_COLOR = "#f1f3f6"


class IntervalMark(NamedTuple):
    """An estimate and its interval. `shape` is DIAMOND, BAR, or a marker of diameter `size`."""

    center: float
    lower: float
    upper: float
    shape: str
    color: str = TEXT_COLOR
    size: float = 4.0
    is_hollow: bool = False
    is_result: bool = False  # the x limits contain its interval, as they do a diamond's

    @property
    def interval(self) -> tuple[float, float, float]:
        return self.center, self.lower, self.upper


class ForestRow(NamedTuple):
    """Text by column key, and marks, of which the first is aligned with the text.

    `spanning_text` spans the left columns, and in a row without marks also the axes.
    """

    cells: Mapping[str, str] = {}
    marks: Sequence[IntervalMark] = ()
    height: float = ROW_HEIGHT
    is_bold: bool = False
    is_shaded: bool = False
    spanning_text: str = ""


def draw_table(
    rows: Sequence[ForestRow],
    left_headers: Mapping[str, str],
    right_headers: Mapping[str, str],
    limits: tuple[float, float],
    *,
    footnote: str,
    footnote_offset: float,
    width_inches: float,
) -> Axes:
    """Draw `rows` in a new figure, and return its axes, whose x limits are `limits`.

    `footnote_offset` is the distance from the last row to the footnote. The figure is wider than
    `width_inches` if the axes would otherwise have less than 30% of that width.
    """
    headers = {**left_headers, **right_headers}
    first_key = next(iter(left_headers))
    column_widths = {
        key: _measure_column(text, key, rows) + _GUTTER for key, text in headers.items()
    }
    spanning_width = max(
        (
            measure_text(row.spanning_text, row.is_bold)
            for row in rows
            if row.spanning_text and row.marks
        ),
        default=0,
    )
    left_width = sum(column_widths[key] for key in left_headers)
    extra_width = max(spanning_width + _GUTTER - left_width, 0)
    column_widths[first_key] += extra_width
    text_width = 2 * _MARGIN + sum(column_widths.values())
    requested_width = POINTS_PER_INCH * width_inches
    width = max(requested_width, text_width + _MIN_AXES_FRACTION * requested_width)
    axes_left, axes_width = _MARGIN + left_width + extra_width, width - text_width

    footnote_lines = textwrap.wrap(footnote, int(18 * width_inches))
    footer_height = footnote_offset + _TEXT_LINE_HEIGHT * len(footnote_lines) + _MARGIN
    header_line_count = max(text.count("\n") + 1 for text in headers.values())
    header_height = _MARGIN + 5 + _TEXT_LINE_HEIGHT * header_line_count
    *row_tops, body_height = np.cumsum([0, *(row.height for row in rows)])
    height = header_height + body_height + footer_height

    figure = NotebookFigure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH), dpi=120)
    axes = figure.add_axes(
        (axes_left / width, footer_height / height, axes_width / width, body_height / height)
    )
    axes.set(xlim=limits, ylim=(body_height, 0), yticks=[], facecolor="none")
    axes.spines["left"].set_visible(False)
    # From points, measured rightwards from the figure's edge and downwards from the first row.
    to_figure = Affine2D().translate(0, header_height).scale(1 / width, -1 / height).translate(0, 1)
    transform = to_figure + figure.transFigure
    column_ends = _MARGIN + np.cumsum(list(column_widths.values()))
    anchors = {
        key: end + axes_width if key in right_headers else end - _GUTTER
        for key, end in zip(headers, column_ends, strict=True)
    }
    anchors[first_key] = _MARGIN

    def draw_cell(key: str, y: float, text: str, is_bold: bool) -> Text:
        return figure.text(
            anchors[key],
            y,
            text,
            ha="left" if key == first_key else "right",
            size=FONT_SIZE,
            weight="bold" if is_bold else "normal",
            transform=transform,
        )

    for key, header in headers.items():
        draw_cell(key, -5, header, is_bold=True)
    left, right = _MARGIN - 2, width - _MARGIN + 2
    rectangles, colors = [_get_corners(left, right, -0.7, 0)], [GREY]  # the header's rule
    positioned_marks = []
    for row, top in zip(rows, row_tops, strict=True):
        baseline = top + ROW_HEIGHT / 2 + 0.36 * FONT_SIZE
        if row.spanning_text:
            label = draw_cell(first_key, baseline, row.spanning_text, row.is_bold)
            if not row.marks:  # it may cross the axes
                label.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 1})
        for key, text in row.cells.items():
            if key in anchors:
                draw_cell(key, baseline, text, row.is_bold)
        if row.is_shaded:
            rectangles.append(_get_corners(left, right, top, top + row.height))
            colors.append(_SHADING_COLOR)
        positioned_marks += _position_marks(row, top)
    figure.text(
        _MARGIN,
        body_height + footnote_offset,
        "\n".join(footnote_lines),
        va="top",
        size=FONT_SIZE - 1,
        transform=transform,
    )
    figure.add_artist(
        PolyCollection(rectangles, facecolors=colors, linewidth=0, zorder=-1, transform=transform)
    )
    _draw_marks(axes, positioned_marks)
    return axes


def _position_marks(row: ForestRow, top: float) -> list[tuple[float, IntervalMark]]:
    """Return (y, mark) for each mark of `row`, with a wider gap after the first."""
    first_y = top + min(ROW_HEIGHT, row.height) / 2
    spacing = min(MARK_SPACING, row.height / 5)
    return [
        (first_y + 2 + index * spacing if index else first_y, mark)
        for index, mark in enumerate(row.marks)
    ]


def _draw_marks(axes: Axes, positioned_marks: list[tuple[float, IntervalMark]]) -> None:
    """Draw one collection per style, with a caret where an interval exceeds the x limits."""
    values_by_style = defaultdict(list)
    for mark_y, mark in positioned_marks:
        style_key = mark.shape, mark.color, mark.is_hollow
        values_by_style[style_key].append((mark_y, *mark.interval, mark.size))
    left, right = axes.get_xlim()
    for (shape, color, is_hollow), values in values_by_style.items():
        y, center, lower, upper, size = np.array(values).T
        style: dict[str, Any] = {
            "facecolors": "white" if is_hollow else color,
            "edgecolors": color,
            "linewidths": 0.7 if is_hollow else 0,
            "zorder": 3,
            "gid": shape,
        }
        if shape in (DIAMOND, BAR):
            if shape == DIAMOND:
                corners = [(lower, y), (center, y - 4.5), (upper, y), (center, y + 4.5)]
            else:
                corners = _get_corners(lower, upper, y - 1.6, y + 1.6)
            axes.add_collection(PolyCollection(list(np.transpose(corners, (2, 0, 1))), **style))
        else:
            is_dense = len(y) > 1_000
            linewidth, alpha = min(0.9, size.max() / 4), min(300 / len(y), 1)
            # `Axes.hlines` would create a masked array for each segment, which is slow.
            segments = list(np.transpose([(lower, y), (upper, y)], (2, 0, 1)))
            lines = LineCollection(segments, colors=color, linewidth=linewidth, alpha=alpha)
            lines.set_rasterized(is_dense)
            axes.add_collection(lines, autolim=False)
            axes.scatter(center, y, size**2, marker=shape, rasterized=is_dense, **style)
        edges = (left, lower < left, CARETLEFT), (right, upper > right, CARETRIGHT)
        for edge, is_clipped, caret in edges:
            if is_clipped.any() and size.max() > 2.5:
                x = np.full(is_clipped.sum(), edge)
                axes.plot(
                    x, y[is_clipped], marker=caret, ls="none", ms=4, color=color, clip_on=False
                )


def _get_corners(left: Any, right: Any, top: Any, bottom: Any) -> list[tuple[Any, Any]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _measure_column(header: str, key: str, rows: Iterable[ForestRow]) -> float:
    """Return the width of the column `key`. For speed, only its 20 longest texts are measured."""
    texts = {(header_line, True) for header_line in header.split("\n")}
    texts |= {(row.cells[key], row.is_bold) for row in rows if key in row.cells}

    def estimate_width(item: tuple[str, bool]) -> float:
        text, is_bold = item
        return cell_len(text) * (1.12 if is_bold else 1)

    longest = sorted(texts, key=estimate_width, reverse=True)[:20]
    return max(measure_text(text, is_bold) for text, is_bold in longest)


def measure_text(text: str, is_bold: bool) -> float:
    """Return the width of `text`, with 1 em per full-width character in case the font lacks it."""
    font = FontProperties(size=FONT_SIZE, weight="bold" if is_bold else "normal")
    with warnings.catch_warnings(action="ignore"):
        width = text_to_path.get_text_width_height_descent(text, font, False)[0]
    return max(width, FONT_SIZE * (cell_len(text) - len(text)))
