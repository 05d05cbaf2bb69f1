"""Trace and rank plots, for diagnosing convergence."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure

from dpzoo.models.diagnostics.statistics import compute_chain_statistics
from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.parameters import PARAMETERS
from dpzoo.models.results import Estimand, Fit

from ..estimands.fits import Traces, convert_to_fits
from .style import (
    FULL_WIDTH,
    add_panel_grid,
    apply_plot_style,
    create_figure,
    escape_label,
)

_MAX_DRAWS = 500  # per chain
_MIN_RANK_DRAWS = 50  # per chain; ArviZ's p-value is NaN with 20 or fewer
_MAX_PANELS = 24


@apply_plot_style
def plot_trace(trace: Traces, variables: Sequence[str] | None = None) -> Figure:
    """Plot each chain's draws in order, thinned to at most 500.

    Converged chains overlap and show no trend.

    Parameters
    ----------
    trace : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name that were fitted to the same data.
    variables : str or list of str, optional
        The posterior variables to plot. By default, the free population-level parameters.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per fit and scalar parameter, up to 24.
    """
    fits = convert_to_fits(trace, allow_networks=True)
    _validate_variables(fits.values(), variables)
    named_draws = [
        (f"{estimand}, {name}" if len(fits) > 1 else str(estimand), fit.get_draws(estimand))
        for name, fit in fits.items()
        for estimand in _select_estimands(fit, variables)[: max(_MAX_PANELS // len(fits), 1)]
    ]
    column_count = _choose_column_count(math.ceil(len(named_draws) / len(fits)))
    figure = create_figure(0.3 + 1.3 * math.ceil(len(named_draws) / column_count))
    for axes, (name, draws) in zip(
        add_panel_grid(figure, len(named_draws), column_count), named_draws, strict=True
    ):
        draw_indices = np.arange(0, draws.shape[1], math.ceil(draws.shape[1] / _MAX_DRAWS))
        axes.plot(draw_indices, draws[:, draw_indices].T, linewidth=0.4, alpha=0.8)
        axes.set_title(escape_label(name, 100 // column_count), size=8)
        axes.locator_params(nbins=3)
    figure.supxlabel("Draw", size=9)
    return figure


@apply_plot_style
def plot_rank(trace: Traces, variables: Sequence[str] | None = None) -> Figure:
    """Plot the ECDF of each chain's ranks among all chains, minus the uniform CDF.

    The lines of converged chains stay near 0. The draws are thinned to near independence.

    Parameters
    ----------
    trace : xarray.DataTree
        One trace.
    variables : str or list of str, optional
        The posterior variables to plot. By default, the free population-level parameters.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per scalar parameter, up to 24, with the p-value of ArviZ's uniformity test.
    """
    import arviz_plots
    import xarray as xr
    from matplotlib import pyplot

    fit, *other_fits = convert_to_fits(trace, allow_networks=True).values()
    if other_fits:
        raise InputError(
            f"plot_rank takes one fit at a time, not {len(other_fits) + 1}", code="multiple_fits"
        )
    _validate_variables([fit], variables)
    samples = {
        escape_label(estimand, 30): fit.get_draws(estimand)
        for estimand in _select_estimands(fit, variables)[:_MAX_PANELS]
    }
    step = max(map(_get_thinning_step, samples.values()))
    draws = {name: (("chain", "draw"), values[:, ::step]) for name, values in samples.items()}
    coords = {"chain": range(fit.shape[0]), "draw": range(0, fit.shape[1], step)}
    column_count = _choose_column_count(len(draws))
    size = (FULL_WIDTH, 0.2 + 1.6 * math.ceil(len(draws) / column_count))
    plot_collection = arviz_plots.plot_rank(
        xr.DataTree.from_dict({"posterior": xr.Dataset(draws, coords)}),
        backend="matplotlib",
        col_wrap=column_count,
        figure_kwargs={"figsize": size, "layout": "constrained"},
    )
    figure = plot_collection.viz["figure"].item()
    for axes in figure.axes:
        axes.locator_params(axis="x", nbins=2)
        axes.set_title(axes.get_title("left"), size=8)
    pyplot.close(figure)
    return figure


def _get_thinning_step(draws: np.ndarray) -> int:
    """Return the step that makes (chain, draw) `draws` nearly independent.

    ArviZ's rank test corrects for autocorrelation, but too little when that is strong.
    The ESS is computed within each chain: the multi-chain ESS is near 0 when chains disagree, and
    thinning by it would hide the disagreement.
    """
    draw_count = draws.shape[1]
    chain_statistics = (compute_chain_statistics(chain[None]) for chain in draws)
    chain_ess = [np.fmin(result.ess_bulk, result.ess_tail) for result in chain_statistics]
    ess = np.nan_to_num(chain_ess, nan=draw_count).mean()
    return math.ceil(draw_count / np.clip(ess, _MIN_RANK_DRAWS, _MAX_DRAWS))


def _choose_column_count(panel_count: int) -> int:
    return 4 if panel_count in (4, 7, 8) or panel_count > 9 else min(panel_count, 3)


def _select_estimands(fit: Fit, variables: Sequence[str] | None) -> list[Estimand]:
    """Return the scalar elements of `variables`, or of the free population-level parameters."""
    available = list(dict.fromkeys(estimand.variable for estimand in fit.iter_estimands()))
    if variables is None:
        defaults = {name for name, parameter in PARAMETERS.items() if parameter.is_plotted}
        if not fit.model.distribution.is_clustered:
            defaults.remove("mu0")  # without clusters, mu0 equals pop_mean
        free_variables = [name for name in available if name in defaults and not fit.is_fixed(name)]
        variables = free_variables or ["theta_new"]
    estimands = list(fit.iter_estimands(*variables))
    # A network's treatments come last, since they may not all fit. The reference's effect is 0.
    effects = [estimand for estimand in estimands if estimand.variable == "d"]
    return [estimand for estimand in estimands if estimand.variable != "d"] + effects[1:]


def _validate_variables(fits: Iterable[Fit], variables: Sequence[str] | None) -> None:
    """Raise `InputError` for a variable that none of `fits` has."""
    available = dict.fromkeys(
        estimand.variable for fit in fits for estimand in fit.iter_estimands()
    )
    for name in variables or ():
        if name not in available:
            raise InputError(
                f"unknown variable {name!r}; {suggest_name(name, available)}",
                code="unknown_variable",
            )
