"""The contour-enhanced funnel plot, which shows small-study effects."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dpzoo.models.errors import InputError

from ..diagnostics.asymmetry import run_asymmetry_test
from ..estimands.fits import Traces, convert_to_fits, get_primary_fit
from .scales import extend_to_null, format_effect_axis, pad_limits
from .style import (
    COLORS,
    NARROW_WIDTH,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
)

# Each two-sided p-value, with the label and colour of the region beyond its contour.
_CONTOURS = (
    (0.1, "0.05 < p < 0.1", "#b4bcc7"),
    (0.05, "0.01 < p < 0.05", "#d3d8df"),
    (0.01, "p < 0.01", "#eef0f3"),
)


@apply_plot_style
def plot_funnel(traces: Traces) -> Figure:
    """Plot each study's effect against its standard error, over contours of the p-value.

    At least 10 studies are required. With moderators, the effects are adjusted to the moderators'
    typical values, and no contours are drawn.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name. The first one's data and moderators are used.

    Returns
    -------
    matplotlib.figure.Figure
        One axes, with the REML estimate and its pseudo 95% confidence limits.
    """
    result = run_asymmetry_test(get_primary_fit(convert_to_fits(traces)).model)
    if result is None:
        raise InputError(
            "a funnel plot needs 10 or more studies whose standard errors differ",
            code="funnel_not_applicable",
        )
    figure = create_figure(4.3, NARROW_WIDTH)
    axes, max_se = figure.subplots(), 1.08 * result.se.max()
    se, half_width = np.array([0, max_se]), NormalDist().inv_cdf(0.975) * max_se
    limits = pad_limits(
        min(result.y.min(), result.pooled_effect - half_width),
        max(result.y.max(), result.pooled_effect + half_width),
    )
    size = _choose_marker_size(len(result.y))
    axes.scatter(
        result.y, result.se, size, TEXT_COLOR, linewidths=0, alpha=0.85, zorder=3, label="study"
    )
    pooled_style: dict[str, Any] = {"color": COLORS[0], "linewidth": 1.0}
    axes.plot([result.pooled_effect] * 2, se, label="pooled effect (REML)", **pooled_style)
    edges = result.pooled_effect + np.array([-half_width, 0, half_width])
    axes.plot(
        edges, [max_se, 0, max_se], "--", label="95% limits without heterogeneity", **pooled_style
    )
    if result.measure.is_comparative and not result.is_adjusted:
        limits = pad_limits(*extend_to_null(result.measure, *limits), 0.01)
        outer_edge = 2 * max(np.abs(limits).max(), 2 * half_width)
        for p, label, color in _CONTOURS:
            edge = NormalDist().inv_cdf(1 - p / 2) * max_se
            x = [-outer_edge, -outer_edge, -edge, 0, edge, outer_edge, outer_edge]
            y = [0, max_se, max_se, 0, max_se, max_se, 0]
            axes.fill(x, y, color=color, linewidth=0, zorder=0, label=label)
    axes.set(xlim=limits, ylim=(max_se, 0), ylabel="Standard error")
    format_effect_axis(axes.xaxis, result.measure, 8)
    if result.measure.is_transformed:
        axes.set_ylabel(f"Standard error ({result.measure.effect_name})")
    if result.is_adjusted:
        axes.set_xlabel(f"{axes.get_xlabel()}, adjusted for the moderators")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _choose_marker_size(study_count: int) -> int:
    if study_count <= 60:
        return 22
    return 10 if study_count <= 500 else 3
