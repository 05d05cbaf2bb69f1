"""The deviance of each study with and without the assumption of consistency."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...plots.style import COLORS, GREY, apply_plot_style, create_figure, escape_label

_MAX_LABELS = 4


@apply_plot_style
def draw_deviance(studies: Sequence[str], consistency: np.ndarray, unrelated: np.ndarray) -> Figure:
    """Plot each study's deviance per data point, with and without consistency.

    A study is named if its deviance with consistency is over 2, or over 1 more than without it.
    """
    figure = create_figure(3.6, 5.0)
    axes = figure.subplots()
    limit = 1.08 * max(consistency.max(), unrelated.max(), 2)
    axes.plot([0, limit], [0, limit], color=GREY, linewidth=0.8)
    axes.scatter(consistency, unrelated, 16, COLORS[0], alpha=0.7, linewidths=0)
    excess = np.maximum(consistency - unrelated, consistency / 2)
    worst = np.argsort(-excess)[:_MAX_LABELS]
    y = -np.inf
    for index in sorted(worst[excess[worst] > 1], key=unrelated.item):
        y = max(unrelated[index], y + 0.06 * limit)
        axes.annotate(
            escape_label(studies[index], 26),
            (consistency[index], unrelated[index]),
            (1.02 * limit, y),
            va="center",
            size=8,
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)},
        )
    axes.set(xlim=(0, limit), ylim=(0, limit), aspect="equal")
    axes.set(xlabel="Deviance with consistency", ylabel="Deviance with unrelated mean effects")
    return figure
