"""The plot of the refits of a sensitivity analysis."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dpzoo.models.errors import InputError, suggest_name

from ..formatting.display import format_percent, get_fit_title
from ..sensitivity.result import Sensitivity
from ..sensitivity.variants import ORIGINAL_CHECK, format_variant_label
from .scales import extend_to_null, format_effect_axis, pad_limits
from .style import (
    GREY,
    LIGHT_GREY,
    TEXT_COLOR,
    apply_plot_style,
    create_figure,
    escape_label,
    get_series_style,
)


@apply_plot_style
def plot_sensitivity(result: Sensitivity, estimand: str | None = None) -> Figure:
    """Plot each refit's median and interval over the interval of the original fit.

    A star marks a refit that changes the conclusion.

    Parameters
    ----------
    result : Sensitivity
        The result of `sensitivity`.
    estimand : str, optional
        A value of the `estimand` column of `result.table`. By default, the first.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per model, with one row per refit.
    """
    estimands = result.table["estimand"].unique()
    estimand = estimand or estimands[0]
    if estimand not in estimands:
        raise InputError(
            f"unknown estimand {estimand!r}; {suggest_name(estimand, estimands)}",
            code="unknown_estimand",
        )
    table = result.table[result.table["estimand"] == estimand].dropna(subset="median")
    labels = [format_variant_label(row) for row in table.itertuples()]
    row_positions = {name: y for y, name in enumerate(dict.fromkeys(labels))}
    table = table.assign(
        y=[row_positions[name] for name in labels],
        is_flagged=table["changed"] & ~table["borderline"],
    )
    group_starts = table.groupby("check")["y"].min()
    figure = create_figure(1.3 + len(row_positions) * (0.2 if len(row_positions) <= 50 else 0.14))
    methods = table.groupby("method", sort=False)
    panels = figure.subplots(1, len(methods), squeeze=False)[0]
    measure = result.measures[estimand]
    limits = pad_limits(*extend_to_null(measure, table["lower"].min(), table["upper"].max()))
    for index, (axes, (method, method_rows)) in enumerate(zip(panels, methods, strict=True)):
        style = get_series_style(index, "none")
        original = method_rows[method_rows["check"] == ORIGINAL_CHECK].iloc[0]
        axes.axvspan(
            original["lower"], original["upper"], color=LIGHT_GREY, alpha=0.6, linewidth=0, zorder=0
        )
        axes.hlines(
            method_rows["y"],
            method_rows["lower"],
            method_rows["upper"],
            color=style["color"],
            linewidth=1.2,
        )
        changed = method_rows[method_rows["is_flagged"]]
        unchanged = method_rows[~method_rows["is_flagged"]]
        axes.plot(unchanged["median"], unchanged["y"], ms=4, **style)
        axes.plot(changed["median"], changed["y"], "*", color=TEXT_COLOR, markersize=10)
        for y in group_starts[group_starts > 0]:
            axes.axhline(y - 0.5, color=GREY, linewidth=0.4)
        axes.set(
            xlim=limits,
            ylim=(len(row_positions) - 0.4, -0.6),
            yticks=[],
            title=escape_label(get_fit_title(method)),
        )
        axes.spines["left"].set_visible(False)
        format_effect_axis(axes.xaxis, measure, max_ticks=5 if len(methods) > 2 else 6)
        axis_label = axes.get_xlabel()
        axes.set_xlabel("")
    figure.supxlabel(axis_label, size=9)
    panels[0].set_yticks(
        range(len(row_positions)), [escape_label(name, 40) for name in row_positions], size=8
    )
    panels[0].tick_params(left=False)
    handles = [
        Line2D(
            [],
            [],
            color=LIGHT_GREY,
            linewidth=8,
            label=f"{format_percent(result.prob)} interval as fitted",
        )
    ]
    if table["is_flagged"].any():
        handles.append(
            Line2D([], [], color=TEXT_COLOR, marker="*", ms=10, ls="", label="conclusion changes")
        )
    figure.legend(handles=handles, loc="outside upper right", ncols=2)
    return figure
