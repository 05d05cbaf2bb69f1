"""Formatting of a column of estimates and intervals with a common number of decimals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpzoo.models.measures import Measure
from dpzoo.models.number_format import format_decimals, get_exponent

from .scales import replace_minus_signs


class IntervalFormatter:
    """Formats values on the display scale, with decimals that suit a column of `intervals`.

    `intervals` has rows (estimate, lower, upper) on the link scale. The median interval spans at
    least 15 units of the last digit. One decimal is added if the shortest would span under 3.
    """

    def __init__(self, measure: Measure, intervals: Any) -> None:
        self.measure = measure
        display_values = measure.inverse_link(np.array(intervals, float))
        with np.errstate(invalid="ignore"):
            lengths = display_values[:, 2] - display_values[:, 1]
        lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
        self.decimals = 2
        if len(lengths):
            base_decimals = _count_decimals(np.median(lengths) / 15)
            self.decimals = int(
                np.clip(_count_decimals(lengths.min() / 3), base_decimals, base_decimals + 1)
            )
        self.decimals = max(self.decimals, 2 if measure.prior_mean_sd else 0)

    def format_parts(self, interval: Sequence[float]) -> tuple[str, str]:
        """Return the estimate's text and the interval's, which is empty if its bounds are NaN."""
        limits = self.format_limits(interval)
        return self.format_value(interval[0]), limits and f"({limits})"

    def format_limits(self, interval: Sequence[float]) -> str:
        """Return "lower to upper", or "" if the bounds are NaN."""
        lower, upper = map(self.format_value, interval[1:])
        return f"{lower} to {upper}" if lower else ""

    def format_interval(self, interval: Sequence[float]) -> str:
        return " ".join(self.format_parts(interval)).strip()

    def format_value(self, link_value: float) -> str:
        """Format `link_value` on the display scale. A ratio is never rounded to 0."""
        value = float(self.measure.inverse_link(link_value))
        if math.isnan(value):
            return ""
        decimals = self.decimals
        if self.measure.is_logarithmic and value >= 1e7:
            decimals = 2 - get_exponent(value)
        text = format_decimals(value, decimals)
        if self.measure.is_logarithmic and not float(text):
            return f"<{text[:-1]}1"
        return replace_minus_signs(text)


def format_interval_column(measure: Measure, intervals: Any) -> list[str]:
    """Format each row of `intervals`, as in "0.47 (0.32 to 0.69)"."""
    return list(map(IntervalFormatter(measure, intervals).format_interval, intervals))


def _count_decimals(step: float) -> int:
    """Return the minimum number of decimals whose resolution is at most `step`."""
    return math.ceil(-math.log10(step))
