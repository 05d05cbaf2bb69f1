"""A simulation study's performance measure against n: one line per method, in a panel grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from dpzoo.models.number_format import format_significant
from dpzoo.sim.config.scenarios import format_setting
from dpzoo.sim.metrics.measures import TYPE1_ERROR

from .scales import compute_ratio_ticks, pad_limits
from .style import (
    GREY,
    LIGHT_GREY,
    apply_plot_style,
    create_figure,
    escape_label,
    get_series_style,
)

_MAX_PANELS = 40
MAX_METHODS = 12
_MAX_COLUMNS = 4
Z_95 = 1.96
# In points: the horizontal offset between methods, and the offsets' range in a full-width panel.
_METHOD_SPACING, _MAX_METHOD_RANGE = 4, 48
_IS_FILLED = "\0is_filled"  # a column that no scenario key can clash with
_TICK_FORMATTER = FuncFormatter(lambda value, _: format_significant(value))

type Panel = tuple[str, tuple[Any, ...]]  # an estimand, and the values of the facet keys


@dataclass(frozen=True)
class PanelLayout:
    """The arrangement of the panels, with one list in `panels` per row.

    `x_key` is the scenario key on the x axis, if any varies, and `facet_keys` are the other varied
    keys. The layout is incomplete if scenarios or methods had to be omitted.
    """

    x_key: str | None
    facet_keys: list[str]
    panels: list[list[Panel]]
    is_complete: bool


def compute_panel_layout(frame: pd.DataFrame, varied: Sequence[str]) -> PanelLayout:
    """Arrange the estimands in rows, and the values of the facet keys that each has in columns."""
    x_key = "n" if "n" in varied else next(iter(varied), None)
    facet_keys = [key for key in varied if key != x_key]
    keys = frame[["estimand", *facet_keys]].drop_duplicates()
    panels_by_estimand: dict[str, list[Panel]] = {}
    for estimand, *group in keys.itertuples(index=False, name=None):
        panels_by_estimand.setdefault(estimand, []).append((estimand, tuple(group)))
    blocks = list(panels_by_estimand.values())[:_MAX_PANELS]
    blocks = [panels[: _MAX_PANELS // len(blocks)] for panels in blocks]
    group_count = max(map(len, blocks))
    if group_count == 1:
        column_count = 2 if len(blocks) in (2, 4) else 3
        rows = _split_into_rows([panels[0] for panels in blocks], column_count)
    else:
        # If the groups need several rows, give each level of the last key a column where possible.
        level_count = frame[facet_keys[-1]].nunique()
        aligns_levels = group_count > _MAX_COLUMNS and 2 < level_count <= _MAX_COLUMNS
        column_count = level_count if aligns_levels else _MAX_COLUMNS
        rows = [row for panels in blocks for row in _split_into_rows(panels, column_count)]
    is_complete = sum(map(len, blocks)) == len(keys) and frame["method"].nunique() <= MAX_METHODS
    return PanelLayout(x_key, facet_keys, rows, is_complete)


def get_power_label(frame: pd.DataFrame) -> str:
    """Return the label of the column `power` of `frame`: power, type I error or both."""
    types = set(frame["power_type"])
    return " and ".join(name for name in ("power", TYPE1_ERROR) if name in types) or "power"


@apply_plot_style
def plot_performance_curves(
    frame: pd.DataFrame,
    measure: str,
    varied: Sequence[str],
    methods: Sequence[str],
    *,
    label: str = "",
    line: float | None = None,
    band: float = 0.0,
    log: bool = False,
    note: str = "",
) -> Figure:
    """Plot the column `measure` of `frame`, such as `Results.summary`, with bars of 1.96 MCSE.

    `line` is the y value of a reference line, and `band` is the half-width of a band around it.
    `log` selects a logarithmic y axis, and `note` goes under the x axis. In a figure of both power
    and type I error, the type I errors have filled markers.
    """
    frame = frame[frame[measure].notna()]
    is_null = (frame["power_type"] == TYPE1_ERROR) & (measure == "power")
    frame = frame.assign(**{_IS_FILLED: is_null & ~is_null.all()})
    grid = compute_panel_layout(frame, varied)
    plotted_methods = [name for name in methods if name in set(frame["method"])][:MAX_METHODS]
    column_count = max(map(len, grid.panels))
    height = (1.45 + 0.14 * len(grid.facet_keys) if column_count > 2 else 2.4) * len(grid.panels)
    figure = create_figure(
        height + 0.6 + 0.2 * bool(note) + 0.2 * math.ceil(len(plotted_methods) / 3)
    )
    gridspec = figure.add_gridspec(len(grid.panels), column_count)
    method_count = len(plotted_methods)
    spacing = min(_METHOD_SPACING, _MAX_METHOD_RANGE / (column_count * method_count))
    offsets = spacing * (np.arange(method_count) - (method_count - 1) / 2)
    shared_axes: dict[str, Axes] = {}
    for i, row in enumerate(grid.panels):
        for j, (estimand, group) in enumerate(row):
            axes = figure.add_subplot(gridspec[i, j], sharey=shared_axes.get(estimand))
            axes.tick_params(labelsize=8, labelleft=j == 0 or estimand not in shared_axes)
            shared_axes.setdefault(estimand, axes)
            is_in_group = (frame[grid.facet_keys] == list(group)).all(axis=1)
            panel_rows = frame[(frame["estimand"] == estimand) & is_in_group]
            get_positions = _format_x_axis(
                axes, frame[grid.x_key] if grid.x_key else pd.Series([""])
            )
            for name, offset in zip(plotted_methods, offsets, strict=True):
                rows = panel_rows[panel_rows["method"] == name]
                x = get_positions(rows[grid.x_key] if grid.x_key else [""] * len(rows))
                _draw_method(axes, x, rows, measure, methods.index(name), offset, log)
            _format_y_axis(axes, line, band, log, is_power=measure == "power" and not is_null.all())
            settings = [
                f"{key} = {format_setting(value)}"
                for key, value in zip(grid.facet_keys, group, strict=True)
                if value != ""  # a key that this scenario does not set
            ]
            heading = (
                f"{estimand}: {TYPE1_ERROR}"
                if len(panel_rows) and panel_rows[_IS_FILLED].all()
                else estimand
            )
            title_lines = [escape_label(text, 96 // column_count) for text in (heading, *settings)]
            axes.set_title("\n".join(title_lines), fontsize=8.5)
    if log:
        for axes in shared_axes.values():
            _set_log_ticks(axes)
    figure.supxlabel(f"{escape_label(grid.x_key or '')}\n{note}".strip(), fontsize=9)
    figure.supylabel(label or measure, fontsize=9)
    handles = [
        Line2D([], [], markerfacecolor="none", **get_series_style(methods.index(name)))
        for name in plotted_methods
    ]
    names = [escape_label(name, 40) for name in plotted_methods]
    if frame[_IS_FILLED].any():
        handles.append(Line2D([], [], color=GREY, marker="o", linestyle="none"))
        names.append(f"filled: {TYPE1_ERROR}")
    legend_columns = 4 if len(names) == 4 and sum(map(len, names)) <= 64 else 3
    figure.legend(handles, names, loc="outside upper center", ncols=legend_columns, handlelength=3)
    return figure


def _draw_method(
    axes: Axes,
    x: np.ndarray,
    rows: pd.DataFrame,
    measure: str,
    index: int,
    offset: float,
    log: bool,
) -> None:
    """Draw one method, `offset` points to the right, so that its bars hide no other method's."""
    order, style = np.argsort(x), get_series_style(index)
    values, errors = (rows[name].to_numpy()[order] for name in (measure, f"{measure}_mcse"))
    if axes.get_label() == "categories":
        style["linestyle"] = "none"
    bars = np.array([Z_95 * errors, Z_95 * errors])
    if log:  # by the delta method on the log scale, where the lower limit is positive
        with np.errstate(invalid="ignore"):
            bars = values * np.abs(np.expm1(bars / values * [[-1], [1]]))
    elif measure in ("power", "coverage"):
        bars = np.minimum(bars, [values, 1 - values])
    artists = axes.errorbar(
        x[order], values, bars, markerfacecolor="none", elinewidth=0.8, **style
    ).get_children()
    if (is_filled := rows[_IS_FILLED].to_numpy()[order]).any():
        style |= {"linestyle": "none", "zorder": 3}
        artists += axes.plot(x[order][is_filled], values[is_filled], **style)
    # The transform is set after plotting, since an offset artist does not update the data limits.
    translation = ScaledTranslation(offset / 72, 0, axes.figure.dpi_scale_trans)
    for artist in artists:
        artist.set_transform(axes.transData + translation)


def _format_x_axis(axes: Axes, values: pd.Series) -> Callable[[Any], np.ndarray]:
    """Configure the x axis for `values`, and return a function from values to x positions."""
    levels = list(values.unique())
    if values.dtype.kind not in "iuf":
        axes.set(label="categories", xlim=(-0.5, len(levels) - 0.5))
        axes.set_xticks(range(len(levels)), [escape_label(level, 18) for level in levels])
        if sum(len(str(level)) for level in levels) > 16:
            axes.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
        return lambda items: np.array([levels.index(item) for item in items])
    # The limits are explicit because a panel may have only some of the levels.
    if 0 < 6 * min(levels) <= max(levels):
        axes.set_xscale("log")
        log_limits = pad_limits(math.log(min(levels)), math.log(max(levels)), 0.1)
        axes.set(xticks=compute_ratio_ticks(*log_limits, max_ticks=5), xlim=np.exp(log_limits))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.set_xlim(pad_limits(min(levels), max(levels), 0.1))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=values.dtype.kind != "f"))
    if len(levels) <= 5:
        axes.set_xticks(levels)
    axes.xaxis.set_major_formatter(_TICK_FORMATTER)
    return np.asarray


def _format_y_axis(axes: Axes, line: float | None, band: float, log: bool, is_power: bool) -> None:
    if line is not None:
        axes.axhline(line, color=GREY, linewidth=0.8, zorder=1)
        if band:
            axes.axhspan(line - band, min(line + band, 1), color=LIGHT_GREY, linewidth=0, zorder=0)
    if log:
        axes.set_yscale("log")
    elif is_power:
        axes.set_ylim(-0.03, 1.03)
    elif line is None:
        axes.update_datalim([(0, 0)], updatex=False)


def _set_log_ticks(axes: Axes) -> None:
    low, high = np.log(axes.get_ylim())
    axes.set_yticks(compute_ratio_ticks(low, high, max_ticks=7))
    axes.yaxis.set_major_formatter(_TICK_FORMATTER)
    axes.yaxis.set_minor_locator(NullLocator())


def _split_into_rows[T](items: list[T], size: int) -> list[list[T]]:
    return [list(batch) for batch in batched(items, size, strict=False)]
