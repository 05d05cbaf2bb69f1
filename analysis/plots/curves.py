"""Plots of a longitudinal fit: subjects' data and fitted lines, and population curves."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.number_format import format_significant
from dpzoo.models.predictors.longitudinal import LongitudinalPredictor
from dpzoo.models.results import Fit

from ..estimands.clustering import MAX_CLUSTERING_UNITS, clustering
from ..estimands.fits import Traces, convert_to_fits, get_primary_fit, validate_prob
from ..estimands.trajectories import (
    Curve,
    compute_fitted_values,
    compute_observed_means,
    compute_observed_values,
    compute_population_curves,
    require_longitudinal_model,
)
from ..formatting.display import capitalize_first, format_percent, get_fit_title
from .scales import pad_limits
from .style import (
    COLORS,
    FULL_WIDTH,
    GREY,
    NARROW_WIDTH,
    TEXT_COLOR,
    add_panel_grid,
    apply_plot_style,
    create_figure,
    escape_label,
    get_series_style,
)

MAX_SUBJECT_PANELS = 36
MAX_SUBJECT_LINES = 150
_SUBJECT_COLUMN_COUNT = 6


class _SubjectGroup(NamedTuple):
    label: str  # empty if the group has no legend entry
    is_member: np.ndarray
    color: str


@apply_plot_style
def plot_curves(traces: Traces, prob: float = 0.95) -> Figure:
    """Plot each arm's mean curve, band and observed means, over the subjects' fitted lines.

    At most 150 subjects are drawn, and extreme outliers fall outside the axis limits. If there is
    one curve, subjects are coloured by their cluster in the point partition of `clustering`.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace of a longitudinal model, or several by name.
    prob : float, default 0.95
        The probability of the pointwise bands.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per fit.
    """
    fits, prob = convert_to_fits(traces), validate_prob(prob)
    column_count = 2 if len(fits) == 4 else min(len(fits), 3)
    height = 1.1 + 3.4 * math.ceil(len(fits) / column_count)
    figure = create_figure(height, NARROW_WIDTH if len(fits) == 1 else FULL_WIDTH)
    panels = add_panel_grid(figure, len(fits), column_count, sharey=True)
    handles: dict[object, Line2D] = {}
    range_ends: list[float] = []
    for axes, (name, fit) in zip(panels, fits.items(), strict=True):
        curves = compute_population_curves(fit, prob)
        panel_handles = _draw_population(axes, fit, curves, prob)
        panel_handles += _draw_subjects(axes, fit, curves)
        range_ends += _compute_y_range(fit, curves)
        handles |= {handle.get_label(): handle for handle in panel_handles}
        axes.set(title=escape_label(get_fit_title(name)) if len(fits) > 1 else "", xlabel="Time")
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    for axes in panels[::column_count]:
        axes.set_ylim(pad_limits(min(range_ends), max(range_ends), 0.06))
        axes.set_ylabel(_format_outcome_axis(axes, get_primary_fit(fits)))
    figure.legend(
        handles=list(handles.values()), loc="outside lower center", ncols=2, handlelength=3
    )
    return figure


@apply_plot_style
def plot_subjects(traces: Traces, subjects: Sequence[object] | None = None) -> Figure:
    """Plot individual subjects' data, with each fit's line.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace of a longitudinal model, or several by name.
    subjects : list, optional
        The labels of up to 36 subjects. By default, the first 36.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per subject.
    """
    fits = convert_to_fits(traces)
    predictor, labels = _get_predictor(get_primary_fit(fits)), get_primary_fit(fits).unit_labels
    selected = labels[:MAX_SUBJECT_PANELS] if subjects is None else list(map(str, subjects))
    if not 1 <= len(selected) <= MAX_SUBJECT_PANELS:
        raise InputError(
            f"subjects must have 1 to {MAX_SUBJECT_PANELS} labels, not {len(selected)}",
            code="invalid_subject_count",
        )
    for name in selected:
        if name not in labels:
            hint = suggest_name(name, labels[:MAX_SUBJECT_PANELS])
            raise InputError(f"unknown subject {name!r}; {hint}", code="unknown_subject")
    observed = compute_observed_values(get_primary_fit(fits))
    fitted = {name: compute_fitted_values(fit) for name, fit in fits.items()}
    figure = create_figure(1.0 + 1.1 * max(math.ceil(len(selected) / _SUBJECT_COLUMN_COUNT), 2))
    panels = add_panel_grid(figure, len(selected), _SUBJECT_COLUMN_COUNT, sharex=True, sharey=True)
    for axes, name in zip(panels, selected, strict=True):
        row_mask = predictor.unit_of_row == labels.index(name)
        axes.plot(
            predictor.time[row_mask],
            observed[row_mask],
            "o",
            color=TEXT_COLOR,
            ms=3,
            label="observed",
        )
        for index, (method, values) in enumerate(fitted.items()):
            style: dict[str, Any] = get_series_style(index) | {
                "marker": "_" if row_mask.sum() == 1 else ""
            }
            axes.plot(
                predictor.time[row_mask],
                values[row_mask],
                label=escape_label(get_fit_title(method)),
                **style,
            )
        axes.set_title(escape_label(name, 14), size=8, pad=2)
    panels[0].locator_params(nbins=3)
    figure.legend(handles=list(panels[0].lines), loc="outside upper center", ncols=5)
    figure.supxlabel("Time", size=9)
    figure.supylabel(_format_outcome_axis(panels[0], get_primary_fit(fits), tick_count=3), size=9)
    return figure


def _get_predictor(fit: Fit) -> LongitudinalPredictor:
    return cast(LongitudinalPredictor, require_longitudinal_model(fit).predictor)


def _compute_y_range(fit: Fit, curves: Mapping[str, Curve]) -> list[float]:
    """Return the range of the bands, the observed means, and the data without extreme outliers."""
    observed = compute_observed_values(fit)
    low, high = np.quantile(observed, [0.25, 0.75])
    if low < high:
        observed = observed[np.abs(observed - (low + high) / 2) <= 2.5 * (high - low)]
    arrays = [observed]
    for curve in curves.values():
        arrays += [curve.lower, curve.upper, compute_observed_means(fit, curve.rows)[1]]
    values = np.concatenate(arrays)
    return [values.min(), values.max()]


def _format_outcome_axis(axes: Axes, fit: Fit, tick_count: int = 7) -> str:
    """Set the scale of the outcome axis, and return its label.

    Counts use a square-root scale, so that a few large values do not compress the others.
    """
    measure = fit.model.likelihood.measure
    if not measure.is_logarithmic:
        return capitalize_first(measure.display_name) if measure.is_transformed else "Outcome"
    top = axes.get_ylim()[1]
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    ticks = {float(f"{y:.1g}") for y in np.linspace(0, math.sqrt(top), tick_count) ** 2}
    axes.set_yticks(sorted(ticks), [format_significant(y) for y in sorted(ticks)])
    axes.set_ylim(0, top)
    return f"{capitalize_first(measure.display_name)} (square-root scale)"


def _draw_population(
    axes: Axes, fit: Fit, curves: Mapping[str, Curve], prob: float
) -> list[Line2D]:
    """Draw each curve, its band and its observed means, and return the legend handles."""
    handles = []
    outline = [withStroke(linewidth=4, foreground="white")]
    for index, (group, curve) in enumerate(curves.items()):
        style: dict[str, Any] = get_series_style(index) | (
            {} if len(curves) > 1 else {"color": TEXT_COLOR}
        )
        color, marker = style["color"], style.pop("marker")
        axes.fill_between(curve.time, curve.lower, curve.upper, fc=color, alpha=0.3, zorder=3)
        axes.plot(curve.time, curve.median, linewidth=2.4, zorder=4, path_effects=outline, **style)
        mean_style: dict[str, Any] = {"marker": marker, "mfc": "white", "mew": 1.3, "ms": 5}
        axes.plot(
            *compute_observed_means(fit, curve.rows), ls="", color=color, zorder=5, **mean_style
        )
        label = f"{escape_label(group, 36) or 'mean'}, with {format_percent(prob)} band"
        handles.append(Line2D([], [], linewidth=2.4, label=label, **style))
    mean_style["marker"] = "o"
    return [*handles, Line2D([], [], color=TEXT_COLOR, ls="", label="observed mean", **mean_style)]


def _draw_subjects(axes: Axes, fit: Fit, curves: Mapping[str, Curve]) -> list[Line2D]:
    """Draw the subjects' fitted lines and data, and return the legend handles."""
    predictor, subject_count = _get_predictor(fit), fit.model.n_units
    is_plotted = np.isin(
        np.arange(subject_count), np.linspace(0, subject_count - 1, MAX_SUBJECT_LINES).round()
    )
    lines = np.split(
        np.column_stack([predictor.time, compute_fitted_values(fit)]), predictor.first_rows[1:]
    )
    alpha = float(np.clip(20 / is_plotted.sum(), 0.17, 0.65))
    observed = compute_observed_values(fit)
    handles = []
    for label, is_member, color in _group_subjects(fit, curves):
        group_lines = [lines[i] for i in np.flatnonzero(is_member & is_plotted)]
        axes.add_collection(LineCollection(group_lines, color=color, linewidth=0.5, alpha=alpha))
        if len(np.unique(observed)) > 2:
            row_mask = (is_member & is_plotted)[predictor.unit_of_row]
            axes.plot(
                predictor.time[row_mask],
                observed[row_mask],
                "o",
                color=color,
                ms=2.2,
                mew=0,
                alpha=alpha,
            )
        handles.append(Line2D([], [], color=color if label else GREY, linewidth=0.8))
        handles[-1].set_label(label or "a subject's fitted line")
    return handles


def _group_subjects(fit: Fit, curves: Mapping[str, Curve]) -> list[_SubjectGroup]:
    """Group the subjects by curve or, if there is one curve, by non-singleton cluster."""
    subject_count, first_rows = fit.model.n_units, _get_predictor(fit).first_rows
    if len(curves) > 1:
        return [
            _SubjectGroup("", curve.rows[first_rows], get_series_style(i)["color"])
            for i, curve in enumerate(curves.values())
        ]
    if not fit.model.distribution.is_clustered or subject_count > MAX_CLUSTERING_UNITS:
        return [_SubjectGroup("", np.ones(subject_count, bool), GREY)]
    partition = clustering(fit).partition.to_numpy()
    cluster_count = int(np.sum(np.bincount(partition)[1 : len(COLORS) + 1] > 1))
    groups = [
        _SubjectGroup(f"cluster {k + 1}", partition == k + 1, COLORS[k])
        for k in range(cluster_count)
    ]
    return [*groups, _SubjectGroup("", partition > cluster_count, GREY)]
