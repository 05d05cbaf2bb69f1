"""The forest plot: each study's data and effect, above the pooled effect and a new study's."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.measures import Measure
from dpzoo.models.messages import Option

from ..estimands.fits import Traces, convert_to_fits, validate_prob
from ..formatting.display import get_fit_title
from .forest_content import ForestContent
from .forest_table import (
    BAR,
    DIAMOND,
    FONT_SIZE,
    POINTS_PER_INCH,
    ForestRow,
    IntervalMark,
    draw_table,
)
from .scales import extend_to_null, format_effect_axis, pad_limits
from .style import FULL_WIDTH, apply_plot_style, escape_label, get_series_style

_NARROW_FOREST_WIDTH = 4.8  # inches


@apply_plot_style
def plot_forest(
    traces: Traces,
    prob: float = 0.95,
    coef: str | None = None,
    *,
    shrunken: bool = True,
    favours: Sequence[str] | None = None,
    by: str | None = None,
    weights_of: str | None = None,
    narrow: bool = False,
) -> Figure:
    """Plot each study's data, effect and weight, and each fit's pooled and new-study intervals.

    With more than 200 rows, the rows are sorted by their estimates and are not labelled.

    Parameters
    ----------
    traces : xarray.DataTree or dict of str to xarray.DataTree
        One trace, or several by name that were fitted to the same data.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    coef : str, optional
        The coefficient of a longitudinal model to plot. By default, the last.
    shrunken : bool, default True
        Whether to add each fit's shrunken estimate of each study, which journals usually omit.
    favours : pair of str, optional
        The labels to the left and right of no effect.
    by : str, optional
        The categorical moderator that defines subgroups. By default, the first with up to 12
        levels.
    weights_of : str, optional
        The name of the fit whose weights and I² are shown. By default, the first.
    narrow : bool, default False
        Whether to omit the data and weight columns, for a slide or a phone.

    Returns
    -------
    matplotlib.figure.Figure
        One axes, between columns of text.
    """
    fits = convert_to_fits(traces)
    weights_fit_name = weights_of or next(iter(fits))
    if weights_fit_name not in fits:
        raise InputError(
            f"unknown fit {weights_of!r} in weights_of; {suggest_name(weights_fit_name, fits)}",
            code="unknown_fit",
        )
    content = ForestContent(fits, weights_fit_name, validate_prob(prob), coef, shrunken, by)
    side_labels = validate_favours(favours) or content.arm_columns.get_side_labels()
    handles = [
        Line2D(
            [],
            [],
            label=f"shrunken, {escape_label(get_fit_title(name))}",
            lw=0.9,
            ms=3.5,
            **get_series_style(index, "-"),
        )
        for index, name in enumerate(fits)
        if name in content.shrunken_intervals
    ]
    rows, footnote = list(content.iter_table_rows()), " ".join(content.iter_footnotes())
    return draw_forest(
        content, rows, content.build_headers(), side_labels, footnote, handles, narrow
    )


@apply_plot_style
def draw_forest(
    content: ForestContent,
    rows: Sequence[ForestRow],
    headers: tuple[dict[str, str], dict[str, str]],
    side_labels: Sequence[str],
    footnote: str,
    handles: Sequence[Line2D] = (),
    narrow: bool = False,
) -> Figure:
    """Draw `rows` on the effect scale of `content`, under the left and right `headers`."""
    limits = _compute_limits([mark for row in rows for mark in row.marks], content.measure)
    legend_columns = 2 if narrow else 4
    side_label_height = 12 if side_labels else 0
    legend_height = 14 * math.ceil(len(handles) / legend_columns)
    left_headers, right_headers = headers
    if narrow:
        left_headers = {"name": left_headers["name"]}
        right_headers = {key: right_headers[key] for key in ("estimate", "interval")}
    axes = draw_table(
        rows,
        left_headers,
        right_headers,
        limits,
        footnote=footnote,
        footnote_offset=34 + side_label_height + legend_height,
        width_inches=_NARROW_FOREST_WIDTH if narrow else FULL_WIDTH,
    )
    figure = cast(Figure, axes.figure)
    axes_inches = axes.get_position().width * figure.get_figwidth()
    max_ticks = int(np.clip(2.6 * axes_inches, 5, 9))
    format_effect_axis(axes.xaxis, content.measure, max_ticks, content.effect.label)
    axes.tick_params(labelsize=FONT_SIZE)
    axes.xaxis.label.set_fontsize(FONT_SIZE)
    if side_labels:
        draw_side_labels(axes, side_labels)
    if handles:
        legend_offset = (30 + side_label_height) / (POINTS_PER_INCH * figure.get_figheight())
        figure.legend(
            handles=handles,
            fontsize=FONT_SIZE - 1,
            ncols=legend_columns,
            loc="upper left",
            bbox_to_anchor=(0, axes.get_position().y0 - legend_offset),
            borderaxespad=0.4,
        )
    return figure


def validate_favours(favours: Sequence[str] | None) -> tuple[str, ...]:
    """Return the two labels in `favours`, or an empty tuple for None."""
    if favours is not None and (isinstance(favours, str) or len(favours) != 2):
        raise InputError(
            f"{Option('favours')} takes two labels, such as 'Favours drug' and 'Favours placebo', "
            f"not {favours!r}",
            code="invalid_favours",
        )
    return tuple(favours or ())


def _compute_limits(marks: Sequence[IntervalMark], measure: Measure) -> tuple[float, float]:
    """Return x limits that contain every estimate and summary interval.

    They extend towards the ends of the other intervals by at most 45% of that range.
    """
    required = [mark.center for mark in marks]
    for mark in marks:
        if mark.is_result or mark.shape in (DIAMOND, BAR):
            required += [mark.lower, mark.upper]
    if np.isnan(required).all():  # no row is estimable
        return pad_limits(0, 0)
    min_low, max_high = pad_limits(np.nanmin(required), np.nanmax(required), 0.45)
    intervals = [mark.interval for mark in marks]
    low, high = max(np.nanmin(intervals), min_low), min(np.nanmax(intervals), max_high)
    return pad_limits(*extend_to_null(measure, low, high))


def draw_side_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Draw a label on each side of no effect. Long labels extend under the text columns."""
    low, high = axes.get_xlim()
    null_fraction = float(np.clip(low / (low - high), 0, 1))
    texts = (
        f"\N{LEFTWARDS ARROW} {escape_label(labels[0], 30)}",
        f"{escape_label(labels[1], 30)} \N{RIGHTWARDS ARROW}",
    )
    for text, offset, alignment in zip(texts, (-7, 7), ("right", "left"), strict=True):
        axes.annotate(
            text,
            (null_fraction, 0),
            (offset, -25),
            xycoords="axes fraction",
            textcoords="offset points",
            ha=alignment,
            size=FONT_SIZE,
        )
    axes.xaxis.labelpad = 16
