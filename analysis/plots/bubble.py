"""The bubble plot: the studies' effects against a moderator, with each fit's line and band."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.messages import Option
from dpzoo.models.predictors.covariates import Covariate
from dpzoo.models.results import Fit

from ..diagnostics.heterogeneity import compute_row_weights
from ..estimands.fits import (
    Traces,
    convert_to_fits,
    get_largest_fit,
    get_primary_fit,
    validate_prob,
)
from ..estimands.predictions import compute_prediction_draws
from ..estimands.quantities import compute_credible_band
from ..formatting.display import (
    DisplayLabels,
    capitalize_first,
    format_percent,
    get_fit_title,
)
from .scales import format_effect_axis, pad_limits
from .style import (
    GREY,
    NARROW_WIDTH,
    add_panel_grid,
    apply_plot_style,
    create_figure,
    draw_band,
    escape_label,
    get_line_style,
)

_MAX_PANELS = 6
_GRID_SIZE = 25
_FILL_COLOR = "#6b748033"
_MAX_EXACT_CIRCLES = 1000
_DIAMETER_STEP = 0.5  # points


def get_numeric_moderators(fit: Fit) -> dict[str, Covariate]:
    """Return the numeric moderators of a meta-analysis by name; none for a longitudinal fit."""
    predictor = fit.model.predictor
    if predictor.time_column:
        return {}
    moderators = predictor.covariate_space.moderators
    return {name: moderator for name, moderator in moderators.items() if not moderator.levels}


@apply_plot_style
def plot_bubble(traces: Traces, prob: float = 0.95, moderator: str | None = None) -> Figure:
    """Plot the studies' effects against numeric moderators, with each fit's line and band.

    The area of a circle is proportional to the study's weight. In each panel, the other moderators
    are at their typical values.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name that were fitted to the same data.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    moderator : str, optional
        The numeric moderator to plot. By default, each of the first six.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per moderator.
    """
    fits = convert_to_fits(traces)
    moderators = get_numeric_moderators(get_largest_fit(fits))
    if not moderators:
        raise InputError(
            f"a bubble plot needs a meta-analysis with a numeric moderator, "
            f"such as {Option('fixed', 'dose')}",
            code="no_numeric_moderator",
        )
    if moderator is not None and moderator not in moderators:
        raise InputError(
            f"unknown numeric moderator {moderator!r}; {suggest_name(moderator, moderators)}",
            code="unknown_moderator",
        )
    selected = [moderators[moderator]] if moderator else list(moderators.values())[:_MAX_PANELS]
    if len(selected) == 1:
        figure = create_figure(4.3, NARROW_WIDTH)
    else:
        figure = create_figure(1.2 + 2.5 * math.ceil(len(selected) / 2))
    panels = add_panel_grid(figure, len(selected), 2)
    for axes, covariate in zip(panels, selected, strict=True):
        _draw_panel(axes, fits, covariate, validate_prob(prob))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _draw_panel(axes: Axes, fits: Mapping[str, Fit], moderator: Covariate, prob: float) -> None:
    likelihood = get_primary_fit(fits).model.likelihood
    row_weights = compute_row_weights(get_primary_fit(fits))
    observed, x = likelihood.compute_estimates().y, moderator.values
    if row_weights is None:
        relative_weights = np.full(len(x), 0.15)
    else:
        relative_weights = np.maximum(row_weights / row_weights.max(), 0.02)
    areas = relative_weights * float(np.clip(6_000 / len(x), 15, 320))
    _draw_circles(axes, x, observed, areas)
    grid, plotted_values = np.linspace(x.min(), x.max(), _GRID_SIZE), [observed]
    points = [{moderator.name: value} for value in grid]
    for index, (name, fit) in enumerate(fits.items()):
        style, label = get_line_style(index), escape_label(get_fit_title(name), 24)
        median, *bounds = compute_credible_band(
            compute_prediction_draws(fit, points).reshape(-1, _GRID_SIZE), prob
        )
        axes.plot(grid, median, label=f"{label}, with {format_percent(prob)} band", **style)
        draw_band(axes, grid, bounds, style, 0.5)
        plotted_values += bounds
    all_values = np.concatenate(plotted_values)
    axes.set(
        xlabel=escape_label(capitalize_first(moderator.name)),
        ylim=pad_limits(all_values.min(), all_values.max(), 0.07),
    )
    format_effect_axis(axes.yaxis, DisplayLabels.from_model(get_primary_fit(fits).model).measure)


def _draw_circles(axes: Axes, x: np.ndarray, y: np.ndarray, areas: np.ndarray) -> None:
    """With many circles, round their diameters, since equal markers render much faster."""
    if len(x) <= _MAX_EXACT_CIRCLES:
        axes.scatter(x, y, areas, _FILL_COLOR, edgecolors=GREY, linewidths=0.6)
        return
    diameters = _DIAMETER_STEP * np.round(np.sqrt(areas) / _DIAMETER_STEP)
    style: dict[str, Any] = {"mfc": _FILL_COLOR, "mec": GREY, "mew": 0.6, "zorder": 1}
    for diameter in np.unique(diameters):
        members = diameters == diameter
        axes.plot(x[members], y[members], "o", ms=diameter, rasterized=True, **style)
