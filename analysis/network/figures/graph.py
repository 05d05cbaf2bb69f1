"""The network graph: treatments on a circle, joined where studies compare them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...plots.forest_table import POINTS_PER_INCH
from ...plots.style import COLORS, NotebookFigure, apply_plot_style
from ..geometry import NetworkGeometry
from .labels import format_labels, measure_labels, wrap_label

_MAX_HORIZONTAL_LABELS = 14  # with more treatments, labels are radial and edges are curved
_MAX_NUMBERED_EDGES = 30
_EDGE_COLOR = "#7d8794"
_CENTERED_LABEL_COSINE = 0.1
_MIN_WIDTH, _LEGEND_HEIGHT, _MARGIN = 400.0, 34.0, 6.0  # points, like every length here


@apply_plot_style
def draw_graph(geometry: NetworkGeometry) -> Figure:
    """Draw nodes with areas by participants (or studies), and edges with widths by studies."""
    count = len(geometry.treatments)
    is_radial = count > _MAX_HORIZONTAL_LABELS
    radius = max(min(65.0 + 7 * count, 135), 3.6 * min(count, 45), 1.7 * count)
    angles = np.pi / 2 - 2 * np.pi * (_order_nodes(geometry) + (count == 2) / 2) / count
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    positions = radius * directions

    participants = geometry.participant_counts
    sizes = (geometry.study_counts if participants is None else participants).diagonal()
    max_diameter = min(32.0, 1.8 * np.pi * radius / count)
    diameters = np.maximum(max_diameter * np.sqrt(sizes / sizes.max()), 3)

    font_size = 7.0 if is_radial else 9.0
    labels = format_labels(geometry.treatments, 44)
    if not is_radial:
        labels = [wrap_label(label, 22) for label in labels]
    anchors = directions * (radius + 5 + (max_diameter if is_radial else diameters[:, None]) / 2)
    widths = measure_labels(labels, font_size)
    if is_radial:
        ends = anchors + directions * (widths[:, None] + font_size)
    else:
        heights = 1.25 * font_size * np.array([label.count("\n") + 1 for label in labels])
        is_centered = np.abs(directions[:, 0]) < _CENTERED_LABEL_COSINE
        ends = anchors + np.sign(directions) * np.column_stack([widths, heights])
        ends = np.vstack(
            [ends, *(anchors[is_centered] + [s * widths.max() / 2, 0] for s in (-1, 1))]
        )
    ends = np.vstack([ends, positions - max_diameter / 2, positions + max_diameter / 2])
    left, bottom = np.minimum(ends.min(axis=0) - _MARGIN, (-_MIN_WIDTH / 2, 0))
    right, top = np.maximum(ends.max(axis=0) + _MARGIN, (_MIN_WIDTH / 2, 0))
    bottom -= _LEGEND_HEIGHT
    size = (right - left) / POINTS_PER_INCH, (top - bottom) / POINTS_PER_INCH
    figure = NotebookFigure(figsize=size, dpi=120)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()

    handles = _draw_edges(axes, geometry, positions, is_curved=is_radial)
    x, y = positions.T
    axes.scatter(x, y, diameters**2, COLORS[0], edgecolors="white", lw=0.6, zorder=3)
    for label, (x, y), direction in zip(labels, anchors, directions, strict=True):
        axes.text(x, y, label, size=font_size, **_align_label(direction, is_radial))
    noun = "studies" if participants is None else "participants"
    key_size = max(float(f"{sizes.max() / 4:.0e}"), 2)
    key_diameter = max_diameter * np.sqrt(key_size / sizes.max())
    key_style: dict[str, Any] = {"ls": "none", "marker": "o", "ms": key_diameter, "mew": 0}
    handles.append(Line2D([], [], color=COLORS[0], label=f"{key_size:,.0f} {noun}", **key_style))
    axes.legend(handles=handles, loc="lower center", ncols=len(handles), fontsize=8)
    return figure


def _order_nodes(geometry: NetworkGeometry) -> np.ndarray:
    """Return each node's position on the circle, after swaps that shorten the edges."""
    count = len(geometry.treatments)
    order = np.argsort(np.array(geometry.treatments))
    steps = np.arange(count)
    distance = np.abs(np.sin(np.pi * np.subtract.outer(steps, steps) / count))
    is_edge = (geometry.study_counts > 0) & ~np.eye(count, dtype=bool)
    while True:
        adjacency = is_edge[np.ix_(order, order)]
        cost = adjacency @ distance  # of the node at one position, if it moved to another
        change = cost - cost.diagonal()[:, None] + adjacency * distance
        change += change.T
        if change.min() > -1e-9:
            return np.argsort(order)
        first, second = np.unravel_index(change.round(9).argmin(), change.shape)
        order[[first, second]] = order[[second, first]]


def _draw_edges(
    axes: Axes, geometry: NetworkGeometry, positions: np.ndarray, is_curved: bool
) -> list[Line2D]:
    """Draw the edges, and return the legend's handles for their widths."""
    counts = geometry.study_counts[*geometry.edges.T]
    width_per_study = min(0.9, (5 if is_curved else 8) / counts.max())
    start, end = positions[geometry.edges.T][:, :, None]
    control = (start + end) / 2 * (0.72 if is_curved else 1)
    t = np.linspace(0, 1, 21)[:, None]
    curves = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end

    def compute_width(study_count: np.ndarray | int) -> np.ndarray:
        return np.maximum(width_per_study * np.asarray(study_count), 0.5)

    axes.add_collection(
        LineCollection(
            list(curves), colors=_EDGE_COLOR, linewidths=compute_width(counts), alpha=0.8
        )
    )
    if not is_curved and len(counts) <= _MAX_NUMBERED_EDGES:
        box = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15"}
        for index, count in enumerate(counts):
            x, y = _find_clear_point(curves, index)
            axes.text(x, y, str(count), size=7.5, ha="center", va="center", bbox=box)
    return [
        Line2D(
            [],
            [],
            color=_EDGE_COLOR,
            lw=float(compute_width(count)),
            solid_capstyle="butt",
            label="1 study" if count == 1 else f"{count} studies",
        )
        for count in sorted({counts.min(), counts.max()})
    ]


def _find_clear_point(lines: np.ndarray, index: int) -> np.ndarray:
    """Return a point near the middle of straight line `index` that is far from the other lines."""
    candidates = lines[index, [10, 9, 11, 8, 12, 7, 13, 6, 14, 5, 15]]
    others = np.delete(lines, index, axis=0)
    start, direction = others[:, 0], others[:, -1] - others[:, 0]
    offset = candidates[:, None] - start
    fraction = np.clip((offset * direction).sum(axis=2) / (direction**2).sum(axis=1), 0, 1)
    distance = np.linalg.norm(offset - fraction[..., None] * direction, axis=2)
    return candidates[distance.min(axis=1, initial=14).argmax()]


def _align_label(direction: np.ndarray, is_radial: bool) -> dict[str, Any]:
    """Return the keywords of a text that extends outwards in `direction`."""
    x, y = direction
    if is_radial:
        is_left = x < -1e-9
        rotation = np.degrees(np.arctan2(y, x)) + 180 * is_left
        alignment = "right" if is_left else "left"
        return {"rotation": rotation, "rotation_mode": "anchor", "ha": alignment, "va": "center"}
    return {
        "ha": "center" if abs(x) < _CENTERED_LABEL_COSINE else "left" if x > 0 else "right",
        "va": "center" if abs(y) < 0.5 else "bottom" if y > 0 else "top",
    }
