"""The plot of the units' scale-mixture weights under t or skew-t effects."""

import numpy as np
from matplotlib.figure import Figure

from dpzoo.models.errors import InputError
from dpzoo.models.messages import Option

from ..estimands.fits import Traces, convert_to_fits, validate_prob
from ..estimands.quantities import compute_credible_band
from ..formatting.display import DisplayLabels, format_percent
from .style import (
    GREY,
    NARROW_WIDTH,
    apply_plot_style,
    create_figure,
    escape_label,
    get_series_style,
)

_MAX_PLOTTED_UNITS = 20
_MAX_DRAWS = 2_000


@apply_plot_style
def plot_weights(traces: Traces, prob: float = 0.95) -> Figure:
    """Plot the 20 lowest unit weights under t or skew-t effects.

    A `weight` well below 1 indicates an outlier.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name. The first with such effects is plotted.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.

    Returns
    -------
    matplotlib.figure.Figure
        The posterior mean and interval of each weight.
    """
    fits = list(convert_to_fits(traces).values())
    index = next((i for i, fit in enumerate(fits) if fit.model.distribution.has_unit_weights), None)
    if index is None:
        raise InputError(
            f"plot_weights needs a fit with {Option('effects', 'skew_t')} or t effects",
            code="no_unit_weights",
        )
    fit = fits[index]
    draws = fit.get_thinned_draws("weight", _MAX_DRAWS)
    mean = draws.mean(axis=0)
    unit_indices = np.argsort(mean)[:_MAX_PLOTTED_UNITS]
    _, lower, upper = compute_credible_band(draws[:, unit_indices], validate_prob(prob))
    figure = create_figure(0.9 + 0.16 * len(unit_indices), NARROW_WIDTH)
    axes = figure.subplots()
    y = np.arange(len(unit_indices))
    style = get_series_style(index, "none")
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.hlines(y, lower, upper, style["color"], linewidth=1)
    axes.plot(mean[unit_indices], y, **style)
    axes.set_yticks(y, [escape_label(fit.unit_labels[unit], 28) for unit in unit_indices], size=8)
    axes.set(ylim=(len(y) - 0.4, -0.6), xlim=(0, None))
    axes.set_xlabel(
        f"Weight under {fit.model.distribution.title}: mean and {format_percent(prob)} interval"
    )
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    if len(unit_indices) < len(mean):
        axes.set_title(
            f"The {len(unit_indices)} lowest of "
            f"{DisplayLabels.from_model(fit.model).format_count(len(mean))}",
            size=9,
        )
    return figure
