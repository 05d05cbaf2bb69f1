"""Forest plots of a network: each treatment against the reference, and the node splits."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpzoo.models.measures import Measure

from ...formatting.display import capitalize_first, format_percent
from ...plots.columns import IntervalFormatter
from ...plots.forest import draw_side_labels
from ...plots.forest_table import BAR, FONT_SIZE, ForestRow, IntervalMark, draw_table
from ...plots.scales import format_effect_axis, pad_limits
from ...plots.style import COLORS, FULL_WIDTH, apply_plot_style, escape_label
from ..formats import format_p_cell, get_intervals
from .labels import format_labels

_PREDICTION_COLOR = "#a9c4e2"
_INDENT = 3 * "\N{NO-BREAK SPACE}"
_NARROW_WIDTH = 4.8  # inches


@apply_plot_style
def draw_forest(
    table: pd.DataFrame,
    measure: Measure,
    prob: float,
    *,
    side_labels: Sequence[str] = (),
    footnote: str = "",
    narrow: bool = False,
) -> Figure:
    """Draw the rows of `compare_treatments` for one comparator, with `studies` and `direct`."""
    comparator = escape_label(table["comparator"].iloc[0], 40)
    intervals = get_intervals(table)
    predictions = table[["median", "prediction_lower", "prediction_upper"]].to_numpy()
    has_predictions = bool(np.isfinite(predictions).all())
    formatter = IntervalFormatter(measure, intervals)
    rows = []
    for index, label in enumerate(format_labels(list(table["treatment"]))):
        estimate, interval = formatter.format_parts(intervals[index])
        cells = {"name": label, "estimate": estimate, "interval": interval}
        cells |= {key: f"{table[key].iloc[index]:,}" for key in ("studies", "direct")}
        cells["prediction"] = formatter.format_limits(predictions[index])
        mark = _create_mark(intervals[index], "s", COLORS[0])
        rows.append(ForestRow(cells, [mark], is_shaded=index % 2 == 1))
    left_headers = {"name": f"Against {comparator}"}
    right_headers = {"estimate": "Median", "interval": f"({format_percent(prob)} CrI)"}
    notes = ["CrI: credible interval."]
    if not narrow:
        left_headers |= {"studies": "Studies", "direct": "Direct"}
        notes.append(
            "Studies: all with the treatment. Direct: those that also have the comparator."
        )
        if has_predictions:
            right_headers["prediction"] = f"{format_percent(prob)} PI"
    if has_predictions:
        notes.append("PI, and pale bars: prediction interval for the true effect in a new study.")
    axes = _draw_rows(
        rows,
        (left_headers, right_headers),
        _compute_limits(predictions if has_predictions else intervals),
        measure,
        " ".join([footnote, *notes]).strip(),
        side_labels,
        _NARROW_WIDTH if narrow else FULL_WIDTH,
    )
    if has_predictions:
        y = rows[0].height * (np.arange(len(rows)) + 0.5)
        _, lower, upper = predictions.T
        axes.hlines(y, lower, upper, _PREDICTION_COLOR, linewidth=4, zorder=1, gid=BAR)
    return cast(Figure, axes.figure)


@apply_plot_style
def draw_node_splits(splits: pd.DataFrame, measure: Measure, prob: float) -> Figure:
    """Draw the direct and the indirect estimate of each row of `split_nodes`."""
    sources = {"direct": ("s", COLORS[0]), "indirect": ("o", COLORS[1])}
    intervals = {source: get_intervals(splits, source) for source in sources}
    all_intervals = np.concatenate(list(intervals.values()))
    formatter = IntervalFormatter(measure, all_intervals)
    names = list({*splits["treatment"], *splits["comparator"]})
    labels = dict(zip(names, format_labels(names), strict=True))
    rows = []
    for index, split in enumerate(splits.itertuples()):
        first_cells = {
            "name": f"{labels[split.treatment]} against",
            "p": format_p_cell(split.p_value),
            "adjusted": format_p_cell(split.p_adjusted),
        }
        second_cells = {"name": f"{_INDENT}{labels[split.comparator]}"}
        for (source, style), cells in zip(
            sources.items(), (first_cells, second_cells), strict=True
        ):
            estimate, interval = formatter.format_parts(intervals[source][index])
            cells |= {"source": source, "estimate": estimate, "interval": interval}
            mark = _create_mark(intervals[source][index], *style)
            rows.append(ForestRow(cells, [mark], is_shaded=index % 2 == 1))
    right_headers = {
        "estimate": "Median",
        "interval": f"({format_percent(prob)} CrI)",
        "p": "p",
        "adjusted": "Holm p",
    }
    axes = _draw_rows(
        rows,
        ({"name": "Comparison", "source": "Evidence"}, right_headers),
        _compute_limits(all_intervals),
        measure,
        "CrI: credible interval. Holm p: adjusted for the number of splits in the network.",
    )
    return cast(Figure, axes.figure)


def _create_mark(interval: np.ndarray, marker: str, color: str) -> IntervalMark:
    median, lower, upper = interval
    return IntervalMark(median, lower, upper, marker, color, size=4.5)


def _draw_rows(
    rows: Sequence[ForestRow],
    headers: tuple[Mapping[str, str], Mapping[str, str]],
    limits: tuple[float, float],
    measure: Measure,
    footnote: str,
    side_labels: Sequence[str] = (),
    width_inches: float = FULL_WIDTH,
) -> Axes:
    footnote_offset = 46 if side_labels else 34
    axes = draw_table(
        rows,
        *headers,
        limits,
        footnote=capitalize_first(footnote),
        footnote_offset=footnote_offset,
        width_inches=width_inches,
    )
    format_effect_axis(axes.xaxis, measure, 7)
    axes.tick_params(labelsize=FONT_SIZE)
    axes.xaxis.label.set_fontsize(FONT_SIZE)
    if side_labels:
        draw_side_labels(axes, side_labels)
    return axes


def _compute_limits(intervals: np.ndarray) -> tuple[float, float]:
    """Return x limits with no effect, every median, and all but exceptionally long intervals."""
    medians, lower, upper = intervals.T
    max_extent = 1.5 * np.median(upper - lower)
    low = max(lower.min(), medians.min() - max_extent)
    high = min(upper.max(), medians.max() + max_extent)
    return pad_limits(min(low, 0), max(high, 0))
