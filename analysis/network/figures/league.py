"""The league table as a figure: a triangle of cells, with the treatments on its diagonal."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from dpzoo.models.measures import Measure

from ...formatting.display import capitalize_first, format_percent
from ...plots.columns import IntervalFormatter
from ...plots.forest_table import POINTS_PER_INCH
from ...plots.scales import format_effect_axis, pad_limits
from ...plots.style import TEXT_COLOR, NotebookFigure, apply_plot_style
from .labels import format_labels, measure_labels

# Lengths are in points.
_MAX_GRID_WIDTH = 620.0  # with the last name, the width of a landscape page
_HEAT_MAP_WIDTH = 400.0
_MARGIN = 6.0
_KEY_WIDTH, _KEY_HEIGHT = 190.0, 72.0
# Blue and orange are distinct under the common colour-vision deficiencies, and carry dark text.
_COLOR_MAP = LinearSegmentedColormap.from_list("league", ["#6fa3d8", "#f7f7f7", "#eda04f"])


@apply_plot_style
def draw_league(
    treatments: Sequence[str], intervals: np.ndarray, measure: Measure, prob: float
) -> Figure:
    """Draw `intervals[i, j]`, the (median, lower, upper) of treatment i against j, in column i.

    The cells show the intervals if those fit on a page, or else the medians, or else only colours.
    """
    count = len(treatments)
    rows, columns = np.tril_indices(count, -1)
    cells = intervals[columns, rows]
    formatter = IntervalFormatter(measure, cells)
    medians = [formatter.format_value(value) for value in cells[:, 0]]
    limits = ["({}, {})".format(*map(formatter.format_value, cell[1:])) for cell in cells]
    font_size = 8.0 if count <= 8 else 7.0
    lines, cell_width, cell_height = _choose_cells(count, medians, limits, font_size)
    name_size = min(font_size + 0.5, 0.8 * cell_height)
    labels = format_labels(treatments)
    name_ends = cell_width * np.arange(count) + 4 + measure_labels(labels, name_size, bool(lines))

    # The key is at the upper right, clear of the names in the rows that it spans.
    key_left = name_ends[: int(np.ceil(_KEY_HEIGHT / cell_height))].max() + 20
    width = max(name_ends.max(), key_left + _KEY_WIDTH) + 2 * _MARGIN
    height = max(cell_height * count, _KEY_HEIGHT) + 2 * _MARGIN
    figure = NotebookFigure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH), dpi=120)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    grid = np.full((count, count), np.nan)
    grid[rows, columns] = cells[:, 0]
    color_limit = float(np.quantile(np.abs(cells[:, 0]), 0.98)) or 1.0
    mesh = axes.pcolormesh(
        cell_width * np.arange(count + 1),
        cell_height * np.arange(count + 1),
        grid,
        cmap=_COLOR_MAP,
        norm=Normalize(-color_limit, color_limit),
        edgecolors="white",
        linewidth=0.8 if lines else 0.3,
    )
    axes.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(height - _MARGIN, -_MARGIN))
    for index, label in enumerate(labels):
        position = cell_width * index + 3, cell_height * (index + 0.5) + 0.36 * name_size
        axes.text(*position, label, size=name_size, weight="bold" if lines else "normal")

    x, y = cell_width * (columns + 0.5), cell_height * (rows + 0.5)
    excludes_null = (cells[:, 1] > 0) | (cells[:, 2] < 0)
    if lines:
        _draw_cell_text(axes, x, y, lines, excludes_null, font_size)
    else:
        dot_area = (0.28 * cell_width) ** 2
        axes.scatter(x[excludes_null], y[excludes_null], dot_area, TEXT_COLOR, linewidths=0)
    key = (
        f"{capitalize_first(measure.display_name)}:\nthe column's treatment against the row's.\n"
        f"{'Bold' if lines else 'Dot'}: the {format_percent(prob)} credible interval excludes "
        f"{measure.null_value}."
    )
    key_limits = np.clip([min(cells[:, 0].min(), 0), max(cells[:, 0].max(), 0)], *mesh.get_clim())
    _draw_key(axes, mesh, measure, key, width - 2 * _MARGIN - _KEY_WIDTH, key_limits)
    return figure


def _choose_cells(
    count: int, medians: list[str], limits: list[str], font_size: float
) -> tuple[list[list[str]], float, float]:
    """Return each line of text in the cells, and a cell's width and height."""
    for lines in ([medians, limits], [medians]):
        longest = sorted(lines[-1], key=len)[-5:]
        cell_width = measure_labels(longest, font_size, is_bold=len(lines) == 1).max() + 4
        if cell_width * (count - 1) <= _MAX_GRID_WIDTH:
            cell_width = max(cell_width, min(_HEAT_MAP_WIDTH / count, 80))
            return lines, cell_width, 1.3 * font_size * len(lines) + 7
    side = max(_HEAT_MAP_WIDTH / count, 8.0)
    return [], side, side


def _draw_cell_text(
    axes: Axes,
    x: np.ndarray,
    y: np.ndarray,
    lines: list[list[str]],
    is_bold: np.ndarray,
    font_size: float,
) -> None:
    for line_index, texts in enumerate(lines):
        baseline = y + font_size * (0.36 + 1.25 * (line_index - (len(lines) - 1) / 2))
        for index, text in enumerate(texts):
            weight = "bold" if is_bold[index] and not line_index else "normal"
            axes.text(x[index], baseline[index], text, size=font_size, ha="center", weight=weight)


def _draw_key(
    axes: Axes, mesh: ScalarMappable, measure: Measure, text: str, left: float, limits: np.ndarray
) -> None:
    axes.text(left, 0, text, size=8, va="top", linespacing=1.35)
    bar_axes = axes.inset_axes((left + 8, 42, _KEY_WIDTH - 30, 7), transform=axes.transData)
    color_bar = axes.figure.colorbar(mesh, cax=bar_axes, orientation="horizontal")
    color_bar.outline.set_visible(False)
    bar_axes.set_xlim(*pad_limits(limits[0], limits[1], 0.01))
    format_effect_axis(bar_axes.xaxis, measure, 5)
    bar_axes.set_xlabel("")
    bar_axes.tick_params(labelsize=7)
