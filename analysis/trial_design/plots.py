"""A design's figures: its priors, its power and its type I error."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpzoo.models.trial_design.families import Mixtures
from dpzoo.models.trial_design.mixture_prior import MixturePrior

from ..plots.style import (
    GREY,
    LIGHT_GREY,
    NARROW_WIDTH,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    get_line_style,
)
from .assessment import DesignAssessment
from .text import describe_rule

_GRID_SIZE = 300
_MAX_PLOTTED_TAIL = 0.0005


@apply_plot_style
def plot_type1_error(assessment: DesignAssessment) -> Figure:
    figure, design = create_figure(3.2, NARROW_WIDTH), assessment.design
    axes = figure.add_subplot()
    _draw_curves(axes, assessment, "type I error", "true_c")
    nominal = 1 - design.threshold
    axes.axhline(nominal, color=GREY, linewidth=0.8, linestyle=":", label=f"nominal, {nominal:g}")
    axes.set(ylabel="type I error", ylim=(0, None))
    axes.set_title(describe_rule(design), fontsize=9)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@apply_plot_style
def plot_power(assessment: DesignAssessment) -> Figure:
    """Plot power against the treated value and, with two arms, against the control's drift."""
    has_control = assessment.true_c is not None
    figure = create_figure(3.2) if has_control else create_figure(3.2, NARROW_WIDTH)
    panels = figure.subplots(1, 1 + has_control, sharey=True, squeeze=False)[0]
    _draw_curves(panels[0], assessment, "power", "true_t")
    panels[0].axvline(
        assessment.null_value, color=GREY, linewidth=0.8, linestyle=":", label="null value"
    )
    power = assessment.table["power"].iloc[0]
    panels[0].plot(assessment.true_t, power, "o", color=TEXT_COLOR, label="as planned")
    panels[0].set(ylabel="power", ylim=(-0.02, 1.02))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    if has_control:
        _draw_curves(panels[1], assessment, "power under drift", "true_c")
        panels[1].plot(assessment.true_c, power, "o", color=TEXT_COLOR)
        panels[0].set_title(f"with the control at {assessment.true_c:g}", fontsize=9)
        panels[1].set_title(f"with the difference at {assessment.difference:g}", fontsize=9)
    figure.suptitle(describe_rule(assessment.design), fontsize=9)
    return figure


def _draw_curves(axes: Axes, assessment: DesignAssessment, curve: str, x_name: str) -> None:
    rows = assessment.curves[assessment.curves["curve"] == curve]
    for index, (name, points) in enumerate(rows.groupby("design", sort=False)):
        axes.plot(points[x_name], points["probability"], label=name, **get_line_style(index))
    arm = "control" if x_name == "true_c" else "treated"
    axes.set_xlabel(f"true {arm} {assessment.design.rule.family.quantity}")
    axes.locator_params(axis="x", nbins=6)
    if x_name == "true_c" and assessment.control_range:
        axes.axvspan(*assessment.control_range, color=LIGHT_GREY, alpha=0.45, linewidth=0, zorder=0)


@apply_plot_style
def plot_priors(priors: Mapping[str, MixturePrior]) -> Figure:
    """Plot a row for each arm's prior, with any predictive distribution that it approximates."""
    figure = create_figure(0.4 + 2.7 * len(priors))
    rows = figure.subplots(len(priors), 2, squeeze=False)
    for (arm, prior), (density_axes, tail_axes) in zip(priors.items(), rows, strict=True):
        mixtures = {"prior": prior.mixture}
        if prior.derivation and len(prior.derivation.mixture.weights) < len(prior.weights):
            mixtures["without its vague component"] = prior.derivation.mixture
        core = prior.derivation.mixture if prior.derivation else prior.informative_part
        probabilities = np.array([_MAX_PLOTTED_TAIL, 0.01, 0.99, 1 - _MAX_PLOTTED_TAIL])
        low, inner_low, inner_high, high = (core or prior.mixture).find_quantiles(probabilities)
        is_logarithmic = prior.outcome == "count" and high > 20 * low
        tail_grid = (np.geomspace if is_logarithmic else np.linspace)(low, high, _GRID_SIZE)
        padding = 0.2 * (inner_high - inner_low)
        density_grid = np.linspace(
            max(low, inner_low - padding), min(high, inner_high + padding), _GRID_SIZE
        )
        for index, (label, mixture) in enumerate(mixtures.items()):
            _draw_density(density_axes, mixture, density_grid, label, index)
            cdf = mixture.compute_cdf(tail_grid)
            tail_axes.plot(tail_grid, np.minimum(cdf, 1 - cdf), **get_line_style(index))
        if prior.derivation:
            values, cdf = (column[::2] for column in prior.derivation.curve)
            style = {"color": TEXT_COLOR, "marker": "o", "markersize": 2.5, "linestyle": "none"}
            midpoints, density = (values[1:] + values[:-1]) / 2, np.diff(cdf) / np.diff(values)
            density_axes.plot(midpoints, density, label="predictive distribution", **style)
            tail_axes.plot(values, np.minimum(cdf, 1 - cdf), **style)
        label = f"{arm} {prior.family.quantity}"
        density_axes.set(xlabel=label, ylabel="density", xlim=density_grid[[0, -1]], ylim=(0, None))
        density_axes.locator_params(axis="x", nbins=6)
        tail_axes.set(
            xlabel=label, ylabel="tail probability", yscale="log", ylim=(_MAX_PLOTTED_TAIL, 0.7)
        )
        tail_axes.set_xscale("log" if is_logarithmic else "linear")
        tail_axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(*rows[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_density(axes: Axes, mixture: Mixtures, edges: np.ndarray, label: str, index: int) -> None:
    """Differences of the distribution function stay finite beside a pole of the density."""
    density = np.diff(mixture.compute_cdf(edges)) / np.diff(edges)
    axes.plot((edges[1:] + edges[:-1]) / 2, density, label=label, **get_line_style(index))
