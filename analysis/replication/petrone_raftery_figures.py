"""The figures of Petrone and Raftery (1997), and the figure of the simulation study."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dpzoo.models.changepoint.dp_splits import compute_log_cluster_factor, compute_log_split_factor
from dpzoo.models.changepoint.single_change import ChangePosteriors
from dpzoo.models.partition_posteriors.series import make_fixed_prior

from ..plots.changepoint import draw_posterior
from ..plots.style import COLORS, apply_plot_style, create_figure, get_series_style

SAMPLE_SIZES = (10, 50)
NOISE_LABELS = {"normal": "normal noise", "t2": "t(2) noise"}


def plot_figure1() -> Figure:
    title = "Figure 1. The probability of no ties given a change at c, for alpha = 1"
    return _plot_by_sample_size(title, "k(c)", 1, 0, lambda n: compute_log_split_factor(n, (1, 1)))


def plot_figure5() -> Figure:
    title = "Figure 5. The second-stage DP's probability of one change, at c, for alpha = 1"
    return _plot_by_sample_size(
        title,
        "prior probability",
        2,
        1,
        lambda n: compute_log_cluster_factor(n, make_fixed_prior(1))[1:-1],
    )


@apply_plot_style
def plot_figure2(y: np.ndarray, label: str) -> Figure:
    figure, (axes,) = _create_panels(f"Figure 2. 20 values of 4 + t(2), with no change\n{label}", 1)
    axes.plot(np.arange(1, len(y) + 1), y, linewidth=0.8, **get_series_style(0))
    axes.set(xlabel="observation", ylabel="y")
    return figure


@apply_plot_style
def plot_figure3(fit: ChangePosteriors, fit_alpha5: ChangePosteriors, label: str) -> Figure:
    """The paper's caption gives alpha = 5 for k and its text alpha = 1, so both are drawn."""
    figure, panels = _create_panels(f"Figure 3. The two factors of the DP's likelihood\n{label}", 3)
    _draw_stems(panels[0], fit.factors["log_k"], 0, 1, "k(c), alpha = 1")
    _draw_stems(panels[1], fit_alpha5.factors["log_k"], 0, 1, "k(c), alpha = 5")
    _draw_stems(panels[2], fit.factors["log_likelihood"], 0, 0, "I(c)")
    return figure


@apply_plot_style
def plot_figure4(fit: ChangePosteriors, label: str) -> Figure:
    title = "Figure 4. The posterior of the change point, for alpha = 1; circles mean no change"
    figure, panels = _create_panels(f"{title}\n{label}", 2)
    for axes, name in zip(panels, ("dp", "parametric"), strict=True):
        draw_posterior(axes, fit[name], name)
        axes.set_xlabel("c")
    return figure


@apply_plot_style
def plot_declaration_rates(rates: pd.DataFrame) -> Figure:
    """Plot each method's rate of declared changes against n, for each noise and shift."""
    figure = create_figure(5.6)
    shifts, sizes = rates["shift"].unique(), rates["n"].unique()
    grid = figure.subplots(len(NOISE_LABELS), len(shifts), sharex=True, sharey=True, squeeze=False)
    methods = rates["method"].unique()
    for row, (noise, noise_name) in zip(grid, NOISE_LABELS.items(), strict=True):
        for axes, shift in zip(row, shifts, strict=True):
            scenario_rates = rates[(rates["noise"] == noise) & (rates["shift"] == shift)]
            for index, method in enumerate(methods):
                method_rates = scenario_rates[scenario_rates["method"] == method]
                x_positions = np.arange(len(sizes)) + 0.04 * (index - (len(methods) - 1) / 2)
                error = 2 * method_rates["declares_change_mcse"]
                style = get_series_style(index) | {"linewidth": 1, "markersize": 4}
                axes.errorbar(
                    x_positions, method_rates["declares_change"], error, label=method, **style
                )
            axes.set_title(f"{noise_name}, {f'shift of {shift:g}' if shift else 'no change'}")
            axes.set_xticks(range(len(sizes)), sizes)
        row[0].set_ylabel("proportion declaring a change")
    for axes in grid[-1]:
        axes.set_xlabel("n")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("How often each model declares a change (bars: 2 Monte Carlo errors)", size=10)
    return figure


@apply_plot_style
def _plot_by_sample_size(
    title: str, ylabel: str, color_index: int, first_c: int, log_factor: Callable[[int], np.ndarray]
) -> Figure:
    figure, panels = _create_panels(title, len(SAMPLE_SIZES))
    for axes, n in zip(panels, SAMPLE_SIZES, strict=True):
        _draw_stems(axes, log_factor(n), first_c, color_index, ylabel)
        axes.set_title(f"n = {n}", loc="center")
    return figure


def _create_panels(title: str, count: int) -> tuple[Figure, np.ndarray]:
    figure = create_figure(3.2)
    figure.suptitle(title, size=10)
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    return figure, panels


def _draw_stems(
    axes: Axes, log_values: np.ndarray, first_c: int, color_index: int, ylabel: str
) -> None:
    c, values = first_c + np.arange(len(log_values)), np.exp(log_values)
    axes.vlines(c, 0, values, color=COLORS[color_index])
    axes.plot(c, values, "o", color=COLORS[color_index], markersize=3, clip_on=False)
    axes.set(xlabel="c", ylabel=ylabel, ylim=(0, None))
