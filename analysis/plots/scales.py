"""Effect axes, with positions on the link scale and tick labels on the display scale."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from dpzoo.models.measures import Measure
from dpzoo.models.number_format import format_significant

from ..formatting.display import capitalize_first
from .style import GREY, escape_label

_LOG10 = math.log(10)
_MAX_LOG_VALUE = 600  # exp overflows near 710


def format_effect_axis(axis: Axis, measure: Measure, max_ticks: int = 9, name: str = "") -> None:
    """Set the ticks and label of `axis`, and draw a line at no effect. Set its limits first."""
    low, high = sorted(axis.get_view_interval())
    if measure.is_comparative and low < 0 < high:
        draw_line = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
        draw_line(0, color=GREY, linewidth=0.8, zorder=1.5)
    positions, display_values = _compute_round_ticks(measure, low, high, max_ticks)
    if len(positions) > 1:
        axis.set_ticks(
            positions, [replace_minus_signs(format_significant(value)) for value in display_values]
        )
        label = measure.display_name
        if measure.is_logarithmic:
            label += " (log scale)"
        elif not measure.is_comparative:
            label += " (logit scale)"
    else:
        axis.set_major_locator(MaxNLocator(max_ticks - 1, steps=[1, 2, 2.5, 5, 10]))
        label = measure.effect_name
    axis.set_label_text(capitalize_first(f"{escape_label(name, 40)}: {label}" if name else label))


def _compute_round_ticks(
    measure: Measure, low: float, high: float, max_ticks: int
) -> tuple[list, list]:
    """Return the tick positions and round display values of a transformed `measure`."""
    if not measure.is_transformed or max(-low, high) > _MAX_LOG_VALUE:
        return [], []
    if measure.is_logarithmic:
        ratios = compute_ratio_ticks(low, high, max_ticks)
        return list(np.log(ratios)), list(ratios)
    # The link stretches a bounded measure near its bounds. Try the roundest candidates first, and
    # keep those that are far enough from every tick already kept.
    grid = np.linspace(low, high, 4_001)
    display_values, spacing = measure.inverse_link(grid), (high - low) / (max_ticks + 1)
    near_bounds = np.outer([1, 5, 2], 10.0 ** -np.arange(1, 7)).ravel()
    uniform_ticks = [
        MaxNLocator(n, steps=[1, 2, 5]).tick_values(display_values[0], display_values[-1])
        for n in (3, max_ticks)
    ]
    preferred = [0.0] if measure.is_comparative else [0.5, 0.1, 0.9, 0.01, 0.99, 0.25, 0.75]
    ticks: dict[float, float] = {}
    candidates = np.concatenate([preferred, *uniform_ticks, near_bounds, 1 - near_bounds])
    for value in candidates.round(12) + 0.0:  # adding 0.0 turns -0.0 into 0.0
        position = float(np.interp(value, display_values, grid))
        min_distance = spacing * max(len(format_significant(value)) / 3.5, 1)
        is_visible = display_values[0] < value < display_values[-1]
        if is_visible and all(abs(position - other) > min_distance for other in ticks):
            ticks[position] = value
    return sorted(ticks), sorted(ticks.values())


def compute_ratio_ticks(low: float, high: float, max_ticks: int) -> np.ndarray:
    """Return at most `max_ticks` round ratios whose logs lie between `low` and `high`."""
    decades = np.arange(math.floor(low / _LOG10), math.ceil(high / _LOG10) + 1)
    step = math.ceil(len(decades) / max_ticks)
    candidates = [np.outer(10.0**decades, digits).ravel() for digits in ((1, 2, 5), (1, 3), (1,))]
    candidates.append(10.0 ** decades[decades % step == 0])
    if high - low < 1.7:
        uniform_ticks = MaxNLocator(max_ticks - 1, steps=[1, 2, 5, 10]).tick_values(
            math.exp(low), math.exp(high)
        )
        candidates.insert(0, np.asarray(uniform_ticks))
    visible = [ticks[(ticks >= math.exp(low)) & (ticks <= math.exp(high))] for ticks in candidates]
    return next((ticks for ticks in visible if len(ticks) <= max_ticks), visible[-1])


def pad_limits(low: float, high: float, fraction: float = 0.04) -> tuple[float, float]:
    """Extend both limits by `fraction` of the range, or by 1 if the range is empty."""
    margin = fraction * (high - low) or 1.0
    return low - margin, high + margin


def extend_to_null(measure: Measure, low: float, high: float) -> tuple[float, float]:
    """Extend the limits to include no effect, unless the range would grow more than fourfold."""
    extended = min(low, 0), max(high, 0)
    is_near = extended[1] - extended[0] <= 4 * (high - low)
    return extended if measure.is_comparative and is_near else (low, high)


def replace_minus_signs(text: str) -> str:
    """Replace each hyphen in the formatted numbers `text` with a Unicode minus sign."""
    return text.replace("-", "\N{MINUS SIGN}")
