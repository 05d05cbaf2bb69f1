"""The nested-loop plot: every scenario of a crossed design along one axis, sorted by its keys."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dpzoo.sim.config.scenarios import format_setting
from dpzoo.sim.metrics.measures import TYPE1_ERROR
from dpzoo.sim.metrics.totals import get_variable_name
from dpzoo.sim.storage.results import Results

from .study_curves import MAX_METHODS, get_power_label
from .style import (
    GREY,
    LIGHT_GREY,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    escape_label,
    get_line_style,
)

_MIN_KEYS, _MIN_SCENARIOS = 2, 4
_MAX_SEPARATORS = 24
_PANEL_HEIGHT, _KEY_HEIGHT = 1.35, 0.42  # inches


def list_nested_loop_estimands(results: Results) -> list[str]:
    """Return the estimands to plot, `mu0` last, or none unless the design is crossed."""
    if len(results.varying_keys) < _MIN_KEYS or len(results.scenarios) < _MIN_SCENARIOS:
        return []
    estimands = results.summary.dropna(subset=["bias", "power"], how="all")["estimand"].unique()
    return sorted(estimands, key=lambda name: get_variable_name(name) == "mu0")


@apply_plot_style
def plot_nested_loop(results: Results, estimand: str, decision_rule: str) -> Figure:
    """Plot bias, RMSE, coverage and power, above a step function for each varying key.

    The first key is the outermost loop, and `n` the innermost. Scenarios that a design leaves out
    have no position.
    """
    keys = sorted(results.varying_keys, key=lambda key: key == "n")
    rows = results.summary[results.summary["estimand"] == estimand]
    factorized = [pd.factorize(rows[key], sort=rows[key].dtype.kind in "iuf") for key in keys]
    codes = np.column_stack([key_codes for key_codes, _ in factorized])
    scenarios, positions = np.unique(codes, axis=0, return_inverse=True)
    labels = {
        "bias": "bias",
        "rmse": "RMSE",
        "coverage": "coverage",
        "power": get_power_label(rows),
    }
    measures = [measure for measure in labels if rows[measure].notna().any()]
    methods = [name for name in results.methods if name in set(rows["method"])][:MAX_METHODS]

    heights = [*[_PANEL_HEIGHT] * len(measures), _KEY_HEIGHT * len(keys)]
    figure = create_figure(sum(heights) + 0.7 + 0.2 * math.ceil(len(methods) / 3))
    *panels, key_axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    reference_lines = {"bias": 0.0, "coverage": results.config["interval"]}
    edges = np.arange(len(scenarios) + 1)
    for axes, measure in zip(panels, measures, strict=True):
        for method in methods:
            is_method = (rows["method"] == method).to_numpy()
            values = np.full(len(scenarios), np.nan)
            values[positions[is_method]] = rows[measure].to_numpy()[is_method]
            style = get_line_style(results.methods.index(method)) | {"linewidth": 1.2}
            axes.plot(edges.repeat(2)[1:-1], values.repeat(2), **style)
        if measure in reference_lines:
            axes.axhline(reference_lines[measure], color=GREY, linewidth=0.8, zorder=1)
        axes.set_ylabel(labels[measure].replace(" and ", " and\n"))
    notes = [decision_rule] if "power" in measures else []
    if labels["power"] not in ("power", TYPE1_ERROR):
        is_null = np.isin(edges[:-1], positions[(rows["power_type"] == TYPE1_ERROR).to_numpy()])
        for start, stop in np.flatnonzero(np.diff(is_null, prepend=False, append=False)).reshape(
            -1, 2
        ):
            panels[-1].axvspan(start, stop, color=LIGHT_GREY, alpha=0.6, linewidth=0, zorder=0)
        notes.append(f"Shaded: {TYPE1_ERROR}.")
    _draw_keys(
        key_axes,
        scenarios,
        {key: levels for key, (_, levels) in zip(keys, factorized, strict=True)},
    )
    if len(separators := np.flatnonzero(np.diff(scenarios[:, 0])) + 1) <= _MAX_SEPARATORS:
        for axes in panels:
            axes.vlines(
                separators,
                0,
                1,
                LIGHT_GREY,
                linewidth=0.8,
                zorder=0,
                transform=axes.get_xaxis_transform(),
            )
    panels[0].set_title(escape_label(estimand))
    figure.supxlabel(" ".join([f"{len(scenarios):,} scenarios.", *notes]), fontsize=9)
    handles = [Line2D([], [], **get_line_style(results.methods.index(name))) for name in methods]
    names = [escape_label(name, 40) for name in methods]
    figure.legend(handles, names, loc="outside upper center", ncols=3, handlelength=3)
    return figure


def _draw_keys(axes: Axes, scenarios: np.ndarray, levels_by_key: dict[str, pd.Index]) -> None:
    """Draw each key's level as a step function, under the list of its levels from low to high."""
    edges = np.arange(len(scenarios) + 1)
    for index, (key, levels) in enumerate(levels_by_key.items()):
        heights = 0.38 * scenarios[:, index] / max(len(levels) - 1, 1) - index
        axes.stairs(heights, edges, baseline=None, color=GREY, linewidth=1)
        listed = ", ".join(format_setting(level) or "none" for level in levels)
        axes.text(
            0, 0.53 - index, escape_label(f"{key}: {listed}", 110), fontsize=8, color=TEXT_COLOR
        )
    axes.set(xlim=(0, len(scenarios)), ylim=(0.9 - len(levels_by_key), 0.9), xticks=[])
    axes.set_axis_off()
