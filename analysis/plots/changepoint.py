"""Figures of a change-point analysis: the series, the factors of the posterior, and posteriors."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dpzoo.models.changepoint.posterior import ChangePosterior
from dpzoo.models.changepoint.segments import SegmentPosterior
from dpzoo.models.changepoint.single_change import ChangePoint, ChangePosteriors
from dpzoo.models.errors import InputError
from dpzoo.models.partition_posteriors.variants import MODEL_VARIANTS

from ..formatting.display import capitalize_first, format_probability
from .style import (
    GREY,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    escape_label,
    get_line_style,
    get_series_style,
)

MAX_PLOTTED_POINTS = 2000
MAX_MARKED_POINTS = 120
_DISTRIBUTION_COLUMNS = ("model", "y", "before", "after")


@apply_plot_style
def plot_changepoint(fit: ChangePosteriors, segments: SegmentPosterior | None = None) -> Figure:
    """Plot the series, the factors of the posterior of c, and that posterior under each model.

    A change at c is drawn at the last observation before it.

    Parameters
    ----------
    fit : ChangePosteriors
        The result of `ChangePoint.fit`.
    segments : SegmentPosterior, optional
        A result of `segment_posterior`. If given, the figure shows the posteriors of its change
        positions and of their number instead.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if segments:
        return _plot_segments(fit, segments)
    names = list(fit.available_posteriors)
    figure = create_figure(4.4 + 1.1 * len(names))
    series_axes, factor_axes, *posterior_axes = figure.subplots(
        2 + len(names), sharex=True, height_ratios=[2, 2] + [1] * len(names)
    )
    _draw_series(series_axes, fit.model, fit.parametric.changes)
    _draw_factors(factor_axes, fit)
    for axes, name in zip(posterior_axes, names, strict=True):
        draw_posterior(axes, fit[name], name)
    _format_time_axis(posterior_axes[-1], fit.model, " (the circles at the ends mean no change)")
    return figure


def _plot_segments(fit: ChangePosteriors, posterior: SegmentPosterior) -> Figure:
    model, figure = fit.model, create_figure(6.0)
    series_axes, position_axes, count_axes = figure.subplots(3, height_ratios=[2, 1, 1])
    series_axes.sharex(position_axes)
    series_axes.tick_params(labelbottom=False)
    _draw_series(
        series_axes,
        model,
        posterior.changes if len(posterior.changes) > 1 else fit.parametric.changes,
    )
    _draw_spikes(position_axes, posterior.change_at, get_series_style(0)["color"])
    position_axes.set(
        title="Where the changes are, whatever their number", ylabel="probability", ylim=0
    )
    _format_time_axis(position_axes, model)
    count_probabilities = posterior.n_segments[1:]
    count_axes.bar(
        np.arange(len(count_probabilities)),
        count_probabilities,
        width=0.5,
        color=get_series_style(0)["color"],
    )
    count_axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    count_axes.set(title="How many there are", xlabel="number of changes", ylabel="probability")
    return figure


@apply_plot_style
def plot_distributions(distributions: pd.DataFrame) -> Figure:
    """Plot the estimated distribution functions before and after the change.

    Parameters
    ----------
    distributions : pandas.DataFrame
        The result of `ChangePosteriors.distributions`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each side, with one line per model.
    """
    missing = [name for name in _DISTRIBUTION_COLUMNS if name not in distributions]
    if missing or not distributions["model"].isin(list(MODEL_VARIANTS)).all():
        reason = f"lacks the columns {', '.join(missing)}" if missing else "has an unknown model"
        raise InputError(
            f"distributions must be a result of ChangePosteriors.distributions, but it {reason}",
            code="invalid_distributions",
        )
    figure = create_figure(3.2)
    panels = figure.subplots(1, 2, sharey=True)
    for name, estimates in distributions.groupby("model", sort=False):
        for axes, side in zip(panels, ("before", "after"), strict=True):
            axes.plot(
                estimates["y"],
                estimates[side],
                label=MODEL_VARIANTS[name].title,
                **get_line_style(list(MODEL_VARIANTS).index(name)),
            )
            axes.set(title=f"{side.capitalize()} the change", xlabel="y")
    panels[0].set_ylabel("estimated distribution function")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_series(axes: Axes, model: ChangePoint, changes: tuple[int, ...]) -> None:
    """Draw the values and the segment means, with a band of 2 SDs if the SD may change."""
    y, n, color = model.series.y, model.series.n, get_series_style(0)["color"]
    indices = _downsample_indices(y)
    marker = "o" if n <= MAX_MARKED_POINTS else ""
    axes.plot(indices + 1, y[indices], color=GREY, linewidth=0.7, marker=marker, markersize=2.5)
    for start, end in pairwise([0, *changes, n]):
        span = (start + 0.5, end + 0.5)
        mean = y[start:end].mean()
        half_width = 2 * y[start:end].std()
        axes.hlines(mean, *span, color=color, zorder=3)
        if model.family.has_segment_sigma:
            axes.fill_between(
                span, mean - half_width, mean + half_width, color=color, alpha=0.15, lw=0
            )
    conclusion = {0: "no change", 1: "a change"}.get(len(changes), f"{len(changes)} changes")
    conclusion += f" in {model.family.tested_quantity}"
    if 1 <= len(changes) <= 3:
        conclusion += ", after " + escape_label(", ".join(map(model.label, changes)), 36)
    band = ", with its mean ± 2 SD" if model.family.has_segment_sigma else ""
    axes.set(title=f"The series favours {conclusion}", ylabel=f"y{band}")


def draw_posterior(axes: Axes, posterior: ChangePosterior, name: str) -> None:
    """Draw P(c | y) as a stem plot, with markers at c = 0 and c = n, which mean no change."""
    probabilities = posterior.probability
    color = get_series_style(list(MODEL_VARIANTS).index(name))["color"]
    _draw_spikes(axes, probabilities, color)
    ends = [0, len(probabilities) - 1]
    axes.vlines(ends, 0, probabilities[ends], color=TEXT_COLOR, linewidth=1)
    axes.plot(
        ends,
        probabilities[ends],
        "o",
        color=TEXT_COLOR,
        markerfacecolor="white",
        clip_on=False,
        zorder=3,
    )
    axes.set_ylim(0, 1.08 * probabilities.max())
    model_title = capitalize_first(MODEL_VARIANTS[name].title)
    title = f"{model_title}: probability of a change {format_probability(posterior.p_change)}"
    axes.set(title=title, ylabel="P(c | y)")


def _draw_spikes(axes: Axes, probabilities: np.ndarray, color: str) -> None:
    indices = _downsample_indices(probabilities[1:-1]) + 1
    axes.vlines(
        indices,
        0,
        probabilities[indices],
        color=color,
        linewidth=float(np.clip(250 / len(probabilities), 1, 5)),
    )


def _draw_factors(axes: Axes, fit: ChangePosteriors) -> None:
    parametric_evidence = fit.parametric.log_evidence
    name = "DP on the data, " + ("its ties" if fit.model.series.tie_count else "k(c)")
    curves = {
        "the data, I(c)": parametric_evidence,
        name: fit.dp.log_evidence - parametric_evidence,
        "second-stage DP's prior": fit.model.log_cluster_factor,
    }
    for index, (name, log_factors) in enumerate(curves.items()):
        if np.isnan(log_factors[0]):
            continue
        values = (log_factors - max(log_factors[0], log_factors[-1])) / math.log(10)
        indices = _downsample_indices(values)
        axes.plot(indices, values[indices], label=name, **get_line_style(index))
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.set(title="What favours each position, relative to no change", ylabel="log10 factor")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.03), ncols=3)


def _format_time_axis(axes: Axes, model: ChangePoint, suffix: str = "") -> None:
    n, has_time = model.series.n, "time" in model.table.columns

    def format_tick(c: float, _: int) -> str:
        if not has_time:
            return f"{c:z,.0f}"
        return escape_label(model.label(round(c)), 20) if 1 <= c <= n else ""

    has_long_labels = has_time and len(model.label(n)) > 7
    axes.xaxis.set_major_locator(
        MaxNLocator(5 if has_long_labels else 10, integer=True, steps=[1, 2, 5, 10])
    )
    axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
    axes.set_xlim(-0.02 * n, 1.02 * n)
    axes.set_xlabel(f"last observation before the change{suffix}")


def _downsample_indices(values: np.ndarray) -> np.ndarray:
    """Return all indices of a short array; otherwise its ends and each bin's argmin and argmax."""
    n = len(values)
    if n <= MAX_PLOTTED_POINTS:
        return np.arange(n)
    width = math.ceil(2 * n / MAX_PLOTTED_POINTS)
    rows = np.pad(values, (0, -n % width), mode="edge").reshape(-1, width)
    starts = width * np.arange(len(rows))
    return np.unique(np.r_[0, starts + rows.argmin(axis=1), starts + rows.argmax(axis=1), n - 1])
