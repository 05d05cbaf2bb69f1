"""Rankograms: each treatment's probability of every rank, beside its summaries."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...formatting.display import format_percent
from ...plots.forest_table import ROW_HEIGHT, ForestRow, draw_table
from ...plots.style import COLORS, FULL_WIDTH, apply_plot_style
from ..ranking import Ranking
from .labels import format_labels

_MAX_NUMBERED_RANKS = 12


@apply_plot_style
def draw_ranks(treatments: Sequence[str], ranking: Ranking, better: str, prob: float) -> Figure:
    """Draw a row of bars for each treatment, from the highest SUCRA down."""
    count, labels = len(treatments), format_labels(treatments)
    is_numbered = count <= _MAX_NUMBERED_RANKS
    row_height = 2 * ROW_HEIGHT if is_numbered else ROW_HEIGHT
    order = ranking.order
    summaries = ranking.format_summaries(prob)
    rows = []
    for position, index in enumerate(order):
        is_shaded = position % 2 == 1
        rows.append(ForestRow(height=row_height - ROW_HEIGHT, is_shaded=is_shaded))
        rows.append(ForestRow({"name": labels[index], **summaries[index]}, is_shaded=is_shaded))
    probabilities = ranking.probabilities[order]
    # Many treatments spread the probability thinly, so each row then has its own scale.
    scale = probabilities.max(axis=None if is_numbered else 1, keepdims=True)
    bars = "labelled in per cent" if is_numbered else "relative to the row's highest"
    axes = draw_table(
        rows,
        {"name": "Treatment"},
        {"sucra": "SUCRA", "p_best": "P(best)", "rank": f"Rank\n({format_percent(prob)} CrI)"},
        (0.4, count + 0.6),
        footnote=f"Bars: the probability of each rank, {bars}. SUCRA: the expected fraction of "
        "the other treatments that are worse. CrI: credible interval.",
        footnote_offset=34,
        width_inches=FULL_WIDTH,
    )
    positions, ranks = np.nonzero(probabilities)
    bottom = row_height * (positions + 1) - 1
    max_height = row_height - (11 if is_numbered else 2.5)
    top = bottom - max_height * (probabilities / scale)[positions, ranks]
    left, right = ranks + 0.58, ranks + 1.42
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    axes.add_collection(
        PolyCollection(list(corners.transpose(2, 0, 1)), facecolors=COLORS[0], linewidths=0)
    )
    if is_numbered:
        for rank, y, probability in zip(ranks, top, probabilities[positions, ranks], strict=True):
            if probability > 0.005:
                axes.text(rank + 1, y - 2, f"{100 * probability:.0f}", size=6.5, ha="center")
    ticks = MaxNLocator(12, integer=True, steps=[1, 2, 5, 10]).tick_values(1, count)
    axes.set_xticks(sorted({1, *(int(tick) for tick in ticks if 1 < tick <= count)}))
    axes.tick_params(labelsize=8)
    axes.set_xlabel(f"Rank (1 is the best; a {better} outcome is better)", size=8)
    return cast(Figure, axes.figure)
