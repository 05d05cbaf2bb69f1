"""The plot of the estimated distribution of random effects, G."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpzoo.models.errors import InputError
from dpzoo.models.random_effects.population import Population
from dpzoo.models.results import Fit

from ..estimands.clustering import MAX_CLUSTERING_UNITS, clustering
from ..estimands.fits import (
    Traces,
    convert_to_fits,
    get_primary_fit,
    select_heterogeneous_fits,
    validate_prob,
)
from ..estimands.quantities import Quantity, compute_credible_band
from ..formatting.display import DisplayLabels, format_percent, get_fit_title
from .scales import format_effect_axis, pad_limits
from .style import (
    NARROW_WIDTH,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    draw_band,
    escape_label,
    get_line_style,
    get_series_style,
)

_DRAW_COUNT = 1_500
_CLUSTERED_DRAW_COUNT = 800
_BIN_COUNT = 90
_DISCRETE_BIN_FACTOR = 3  # atoms have no density, so their histogram merges this many bins
_MAX_GROUPS = 5


@apply_plot_style
def plot_effects(traces: Traces, prob: float = 0.95, coef: str | None = None) -> Figure:
    """Plot each fit's distribution of random effects, G.

    A DP has no density, so it is drawn as a histogram. A mixture's groups are shown below the
    densities. Moderators are at their typical values.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name that were fitted to the same data.
    prob : float, default 0.95
        The probability of the pointwise band, and of the groups' intervals.
    coef : str, optional
        The coefficient of a longitudinal model to plot. By default, the last.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels: the posterior mean density, and the CDF with a pointwise band.
    """
    fits, prob = convert_to_fits(traces), validate_prob(prob)
    heterogeneous_fits = select_heterogeneous_fits(fits)
    if not heterogeneous_fits:
        raise InputError(
            "a common effect has no distribution of effects to plot", code="no_heterogeneity"
        )
    primary_fit = get_primary_fit(fits)
    coefficient = primary_fit.get_coefficient(coef)
    populations = {
        name: _sample_population(fit, coefficient.element)
        for name, fit in heterogeneous_fits.items()
        if fit.is_identified("theta_new") and fit.find_estimand(coefficient)
    }
    if not populations:
        raise InputError(
            "the distribution of normal effects is not identified without standard errors",
            code="unidentified_effects",
        )
    rng = np.random.default_rng(0)
    effect_draws = np.concatenate(
        [population.draw_effects(rng, 2) for population in populations.values()]
    )
    low, high = np.quantile(effect_draws, [0.01, 0.99])
    grid = np.linspace(*pad_limits(low, high, 0.12), _BIN_COUNT + 1)
    figure = create_figure(5.2, NARROW_WIDTH)
    density_axes, cdf_axes = figure.subplots(2, height_ratios=[3, 2])
    for name, population in populations.items():
        cdf, style = population.compute_cdf(grid), get_line_style(list(fits).index(name))
        mean, bounds = cdf.mean(axis=0), compute_credible_band(cdf, prob)[1:]
        label = escape_label(get_fit_title(name))
        if fits[name].model.distribution.is_discrete:
            edges = grid[::_DISCRETE_BIN_FACTOR]
            heights = np.diff(mean[::_DISCRETE_BIN_FACTOR]) / np.diff(edges)
            density_axes.stairs(
                heights, edges, color=style["color"], alpha=0.3, fill=True, label=label
            )
        else:
            midpoints = (grid[1:] + grid[:-1]) / 2
            density_axes.plot(midpoints, np.diff(mean) / np.diff(grid), label=label, **style)
        cdf_axes.plot(grid, mean, **style)
        draw_band(cdf_axes, grid, bounds, style, 0.5)
    labels = DisplayLabels.from_model(primary_fit.model)
    effect = Quantity.from_estimand(primary_fit.model, coefficient)
    density_axes.set(title="Density: posterior mean", ylim=(0, None), yticks=[])
    density_axes.spines["left"].set_visible(False)
    cdf_axes.set(
        title=f"Proportion of {labels.units} below, with {format_percent(prob)} band",
        ylim=(0, 1.01),
    )
    for axes in (density_axes, cdf_axes):
        axes.set_xlim(grid[0], grid[-1])
        format_effect_axis(axes.xaxis, effect.measure, 8, effect.label)
    density_axes.set_xlabel("")
    if not primary_fit.model.predictor.time_column:
        _draw_groups(density_axes, fits, labels, prob)
    figure.legend(*density_axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _sample_population(fit: Fit, coef: str) -> Population:
    """Return draws of G for the coefficient `coef`, or at the moderators' typical values."""
    predictor = fit.model.predictor
    draw_count = _CLUSTERED_DRAW_COUNT if fit.model.distribution.is_clustered else _DRAW_COUNT
    population = fit.draw_population(np.random.default_rng(0), draw_count)
    if predictor.time_column:
        coef_index = fit.get_coefficient(coef).position[0]
        return population.project_onto(np.eye(predictor.n_coefs)[coef_index])
    typical_row = predictor.covariate_space.compute_design_rows([{}])[0, 1:]
    shift = fit.get_thinned_draws("beta", draw_count) @ typical_row
    return population._replace(location=population.location + shift[:, None, None])


def _draw_groups(axes: Axes, fits: Mapping[str, Fit], labels: DisplayLabels, prob: float) -> None:
    """Draw the median and interval of each group of the first mixture fit, one per row."""
    for index, fit in enumerate(fits.values()):
        distribution = fit.model.distribution
        if (
            not distribution.is_clustered
            or distribution.is_discrete
            or fit.model.n_units > MAX_CLUSTERING_UNITS
        ):
            continue
        groups = clustering(fit, prob).groups.query("size > 1").head(_MAX_GROUPS)
        if len(groups) < 2:
            return
        step, style = -0.09 * axes.get_ylim()[1], get_series_style(index, "none")
        y = step * np.arange(1, len(groups) + 1)
        axes.hlines(y, groups["lower"], groups["upper"], style["color"], linewidth=1)
        axes.plot(groups["median"], y, **style)
        text_style: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
        for number, (height, size) in enumerate(zip(y, groups["size"], strict=True), 1):
            axes.text(
                0,
                height,
                f"group {number}: {labels.format_count(size)}",
                size=8,
                color=TEXT_COLOR,
                **text_style,
            )
        axes.set_ylim(y[-1] + step, None)
        return
