"""The zip plot of Morris, White & Crowther (2019): intervals ranked by their tail probability."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.metrics.scores import AVERAGED_VARIABLES
from dpzoo.sim.metrics.totals import get_variable_name
from dpzoo.sim.storage.results import UNTESTED_VARIABLES, Results

from .style import (
    COLORS,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    escape_label,
)

_MAX_ROWS = 6
_MAX_COLUMNS = 4
_MAX_INTERVALS = 500
_COVERED_COLOR, _MISSED_COLOR = "#9db7d5", COLORS[6]


@apply_plot_style
def plot_zip(results: Results) -> Figure | None:
    """Plot a panel per method and estimand, or return None if no estimand has a coverage.

    The scenarios are evenly spaced over the design, as many as fit in about `_MAX_ROWS` rows.
    """
    summary = results.summary.dropna(subset="coverage")
    names = [
        name
        for name in summary["estimand"].unique()
        if get_variable_name(name) not in AVERAGED_VARIABLES
    ]
    methods = list(summary["method"].unique())
    if not names:
        return None
    rows_per_estimand = math.ceil(len(methods) / _MAX_COLUMNS)
    column_count = math.ceil(len(methods) / rows_per_estimand)
    max_blocks = max(_MAX_ROWS // rows_per_estimand, 1)
    estimands = (
        [name for name in names if get_variable_name(name) not in UNTESTED_VARIABLES] or names
    )[:max_blocks]
    scenario_positions = np.linspace(0, len(results.scenarios) - 1, max_blocks // len(estimands))
    rows_by_scenario = {
        index: next(results.iterate_scenario_rows(index)).dropna(subset="p_below_truth")
        for index in np.unique(scenario_positions.round().astype(int))
    }
    estimands_by_scenario = {
        index: [name for name in estimands if name in set(rows["estimand"])]
        for index, rows in rows_by_scenario.items()
    }
    heights = [
        rows_per_estimand * max(len(plotted), 1) for plotted in estimands_by_scenario.values()
    ]
    figure = create_figure(1.6 * sum(heights) + 0.9)
    subfigures = figure.subfigures(len(rows_by_scenario), squeeze=False, height_ratios=heights)[
        :, 0
    ]
    for subfigure, height, (index, rows) in zip(
        subfigures, heights, rows_by_scenario.items(), strict=True
    ):
        values = {key: results.scenarios[index][key] for key in results.varying_keys}
        subfigure.suptitle(escape_label(format_label(values), 90), fontsize=9, fontweight="bold")
        grid = subfigure.add_gridspec(height, column_count)
        for i, estimand in enumerate(estimands_by_scenario[index]):
            shared_axes = None
            for j, method in enumerate(methods):
                axes = subfigure.add_subplot(
                    grid[i * rows_per_estimand * column_count + j], sharex=shared_axes
                )
                shared_axes = shared_axes or axes
                panel_rows = rows[(rows["estimand"] == estimand) & (rows["method"] == method)]
                _draw_intervals(axes, panel_rows, results.config["interval"])
                axes.tick_params(labelleft=j % column_count == 0)
                covered = (
                    f", coverage {panel_rows['covered'].mean():.3f}" if len(panel_rows) else ""
                )
                panel_title = (
                    f"{escape_label(method, 100 // column_count)}\n"
                    f"{escape_label(estimand, 30)}{covered}"
                )
                axes.set_title(panel_title, fontsize=8)
    figure.supxlabel("interval minus the true value", fontsize=9)
    figure.supylabel("centile of the distance\nfrom the true value", fontsize=9)
    handles = [
        Patch(color=_COVERED_COLOR, label="covers"),
        Patch(color=_MISSED_COLOR, label="misses"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure


def _draw_intervals(axes: Axes, rows: pd.DataFrame, level: float) -> None:
    """Draw the covering intervals and then the others, each sorted by tail probability."""
    ranked = rows.assign(
        extremeness=(rows["p_below_truth"] - 0.5).abs(), missed=1 - rows["covered"]
    )
    ranked = ranked.sort_values(["missed", "extremeness"])
    indices = np.linspace(0, len(ranked) - 1, min(len(ranked), _MAX_INTERVALS)).round().astype(int)
    ranked = ranked.iloc[indices]
    edges = np.linspace(0, 100, len(ranked) + 1)
    bounds = [(ranked[bound] - ranked["truth"]).to_numpy() for bound in ("lower", "upper")]
    covered_count = int(ranked["covered"].sum())
    for span, color in (
        (range(covered_count), _COVERED_COLOR),
        (range(covered_count, len(ranked)), _MISSED_COLOR),
    ):
        if span:
            heights = np.repeat(edges[span.start : span.stop + 1], 2)[1:-1]
            left, right = (np.repeat(bound[span.start : span.stop], 2) for bound in bounds)
            axes.fill_betweenx(heights, left, right, color=color, linewidth=0)
    axes.axvline(0, color=TEXT_COLOR, linewidth=0.7)
    axes.axhline(100 * level, color=TEXT_COLOR, linewidth=0.7, linestyle="--")
    axes.set_ylim(0, 100)
    axes.tick_params(labelsize=8)
