"""The plot of posterior predictive checks."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..diagnostics.predictive_checks import replicate_quantities
from ..estimands.fits import Traces, convert_to_fits, validate_prob
from ..estimands.quantities import compute_credible_band
from ..formatting.display import capitalize_first, format_percent, get_fit_title
from .scales import format_effect_axis, pad_limits
from .style import (
    NARROW_WIDTH,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    draw_band,
    escape_label,
    get_line_style,
)

_TAIL_RANK_COUNT, _GRID_RANK_COUNT = 200, 600


@apply_plot_style
def plot_predictive(traces: Traces, prob: float = 0.95, seed: int = 0) -> Figure:
    """Plot the sorted observed values over pointwise bands of sorted predictive replicates.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name that were fitted to the same data.
    prob : float, default 0.95
        The probability of the pointwise bands.
    seed : int, default 0
        The seed of the replicates.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per checked quantity, with one band per fit.
    """
    checks = {
        name: replicate_quantities(fit, seed) for name, fit in convert_to_fits(traces).items()
    }
    quantities, prob = next(iter(checks.values())), validate_prob(prob)
    figure = create_figure(1.6 + 1.9 * len(quantities), NARROW_WIDTH)
    panels = figure.subplots(len(quantities), squeeze=False)[:, 0]
    for axes, (quantity, check) in zip(panels, quantities.items(), strict=True):
        indices = _select_ranks(len(check.observed))
        rank = indices + 1
        marker_size = 4 if len(rank) <= 40 else 2
        axes.plot(
            rank,
            np.sort(check.observed)[indices],
            "o",
            color=TEXT_COLOR,
            ms=marker_size,
            zorder=3,
            label="observed",
        )
        for index, (name, fit_checks) in enumerate(checks.items()):
            replicates = np.sort(fit_checks[quantity].replicated, axis=1)[:, indices]
            bounds = compute_credible_band(replicates, prob)[1:]
            edge = draw_band(axes, rank, bounds, get_line_style(index), 1.1)
            edge.set_label(
                f"{format_percent(prob)} of replicates, {escape_label(get_fit_title(name), 24)}"
            )
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.set(ylabel=capitalize_first(quantity), xlabel="Rank, from the lowest")
        max_limits = pad_limits(check.observed.min(), check.observed.max(), 0.6)
        # A heavy-tailed band would otherwise compress the observed values.
        axes.set_ylim(np.clip(axes.get_ylim(), *max_limits))
        if check.measure:
            format_effect_axis(axes.yaxis, check.measure, 7)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _select_ranks(count: int) -> np.ndarray:
    """Return the indices of the sorted values to plot: both tails, and a grid of the others whose
    markers overlap."""
    indices = np.arange(count)
    is_in_tail = np.minimum(indices, indices[::-1]) < _TAIL_RANK_COUNT
    return indices[is_in_tail | (indices % max(count // _GRID_RANK_COUNT, 1) == 0)]
