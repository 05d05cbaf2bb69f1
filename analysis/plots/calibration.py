"""The calibration figure: a panel per case, with each quantity's ECDF and the simultaneous band."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np

from dpzoo.sim.calibration.bands import ECDF_POINTS, count_ranks_below
from dpzoo.sim.calibration.run import CalibrationResult, CaseRanks

from .style import (
    COLORS,
    LIGHT_GREY,
    apply_plot_style,
    create_figure,
    escape_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_COLUMNS = 6
_X_VALUES = np.pad(ECDF_POINTS, 1, constant_values=(0, 1))


@apply_plot_style
def plot_calibration(result: CalibrationResult) -> Figure:
    """Plot the ECDF of each quantity's ranks minus the uniform CDF. Failed checks are bold."""
    panel_count = len(result.case_ranks)
    column_count = min(panel_count, MAX_COLUMNS)
    row_count = math.ceil(panel_count / column_count)
    figure = create_figure(0.9 + 1.45 * max(row_count, 1.5), width=14)
    band = result.uniformity_test.compute_band(result.level)
    lower, upper = (_compute_ecdf_difference(counts, result.replicates) for counts in band)
    for index, case_ranks in enumerate(result.case_ranks):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.fill_between(_X_VALUES, lower, upper, color=LIGHT_GREY, linewidth=0)
        _draw_case(axes, case_ranks, result)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.tick_params(labelsize=7, labelbottom=index + column_count >= panel_count)
    figure.suptitle(textwrap.fill(str(result.summary), 130), x=0.01, ha="left", fontsize=10)
    figure.supxlabel("Rank of the true value among its posterior draws, as a fraction", fontsize=9)
    figure.supylabel("ECDF difference", fontsize=9)
    return figure


def _compute_ecdf_difference(counts: np.ndarray, rank_count: int) -> np.ndarray:
    """Subtract the uniform CDF at `_X_VALUES`, given the `counts` below `ECDF_POINTS`."""
    return np.pad(counts / rank_count - ECDF_POINTS, 1)


def _draw_case(axes: Axes, case_ranks: CaseRanks, result: CalibrationResult) -> None:
    checks = result.checks[result.checks["case"] == case_ranks.case.name].sort_values("p_value")
    for quantity, is_inside in zip(checks["quantity"], checks["inside_band"], strict=True):
        counts = count_ranks_below(case_ranks.ranks[quantity].to_numpy())
        difference = _compute_ecdf_difference(counts, result.replicates)
        color, linewidth, alpha = (COLORS[0], 0.5, 0.6) if is_inside else (COLORS[1], 1.6, 1)
        axes.plot(_X_VALUES, difference, color=color, linewidth=linewidth, alpha=alpha)
    failed = checks["quantity"][~checks["inside_band"]].tolist()
    if failed:
        suffix = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        note = f"fails: {escape_label(failed[0])}{suffix}"
        axes.text(0.03, 1, note, transform=axes.transAxes, va="top", fontsize=7, fontweight="bold")
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, top + 0.15 * (top - bottom))
    axes.set_title(textwrap.fill(case_ranks.case.name, 36), fontsize=7)
    axes.set_xlim(0, 1)
