"""Display labels, and the formatting of estimates and lists within sentences."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpzoo.models.measures import Measure
from dpzoo.models.model import Model
from dpzoo.models.number_format import format_decimals, get_exponent
from dpzoo.models.random_effects import EFFECTS

from .model_descriptions import describe_likelihood

_MIN_POSITIVE_VALUE = 1e-300


@dataclass(frozen=True)
class DisplayLabels:
    """The singular and plural nouns for a model's units, and its effect measure."""

    unit: str
    units: str
    measure: Measure

    @classmethod
    def from_model(cls, model: Model) -> DisplayLabels:
        return cls(*describe_likelihood(model.likelihood).unit_nouns, model.likelihood.measure)

    @property
    def effect_name(self) -> str:
        """The effect on the model's scale, such as "log odds ratio"."""
        return self.measure.effect_name

    @property
    def display_name(self) -> str:
        """The effect on the display scale, such as "odds ratio"."""
        return self.measure.display_name

    @property
    def level_name(self) -> str:
        """The noun in "between-study SD", which is the term for trials too."""
        return "study" if self.unit == "trial" else self.unit

    def format_count(self, unit_count: int) -> str:
        """Format `unit_count` with its noun, as in "13 trials"."""
        return format_count(unit_count, self.unit, self.units)

    def format_unit(self, label: object) -> str:
        """Format a unit's `label` for a sentence. A number gains the noun, as in "study 3"."""
        return f"{self.unit} {label}" if str(label).isdecimal() else str(label)


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Format `count` with its noun. The default `plural` is `singular` with an "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_effects(measure: Measure, *values: float, reference: Sequence[float] = ()) -> list[str]:
    """Format `values`, given on the model's scale, on the display scale of `measure`.

    The precision is about two digits of the range of `values`. The range of `reference` is used
    instead if it is between 1/30 and 5 times as large.
    """
    scaled_values = _to_precision_scale(measure, values)
    value_range = np.ptp(scaled_values)
    if len(reference):
        reference_range = np.ptp(_to_precision_scale(measure, reference))
        if value_range / 30 < reference_range < 5 * value_range:
            value_range = reference_range
    if measure.prior_mean_sd and measure.is_comparative:
        value_range = min(value_range, 1.99)  # a standardized scale has at least two decimals
    is_log = measure.is_logarithmic or not measure.is_comparative
    return format_numbers(scaled_values, 2 * value_range, is_log)


def _to_precision_scale(measure: Measure, values: Sequence[float]) -> np.ndarray:
    """Return `values` on the scale that determines their precision.

    That is the display scale for differences, and its log for ratios and proportions, so that
    small values keep their significant digits.
    """
    if measure.is_logarithmic:
        return np.array(values)
    display_values = measure.inverse_link(np.array(values))
    if measure.is_comparative:
        return display_values
    return np.log(np.maximum(display_values, _MIN_POSITIVE_VALUE))


def format_intervals(
    measure: Measure, intervals: Iterable[Sequence[float]], reference: Sequence[float]
) -> list[str]:
    """Format each (estimate, lower, upper) in `intervals` at the precision of `reference`."""
    return [
        "{} ({} to {})".format(*format_effects(measure, *interval, reference=reference))
        for interval in intervals
    ]


def format_interval(
    measure: Measure, estimate: float, lower: float, upper: float, prefix: str = ""
) -> str:
    """Format an interval on the display scale, as in "0.47 (<prefix>0.32 to 0.69)"."""
    estimate_text, lower_text, upper_text = format_effects(measure, estimate, lower, upper)
    return f"{estimate_text} ({prefix}{lower_text} to {upper_text})"


def format_integer_interval(estimate: float, lower: float, upper: float) -> str:
    """Format an interval without decimals, as in "93 (84 to 98)"."""
    return f"{estimate:.0f} ({lower:.0f} to {upper:.0f})"


def get_fit_title(name: str) -> str:
    """Return the fit `name` as it appears in a sentence: "DP effects" for "dp"."""
    return EFFECTS[name].title if name in EFFECTS else name


def describe_roles(names: Sequence[str]) -> str:
    """State that the first of two or more fits is primary and the rest are sensitivity analyses."""
    primary, *secondary = map(get_fit_title, names)
    role = "are sensitivity analyses" if len(secondary) > 1 else "is a sensitivity analysis"
    subject = "those" if len(secondary) > 1 else "that"
    return (
        f"The primary model is the one with {primary}; {subject} with "
        f"{format_list(secondary, len(secondary))} {role}."
    )


def capitalize_first(text: str) -> str:
    """Capitalize the first character of `text`, leaving the rest unchanged."""
    return text[:1].upper() + text[1:]


def describe_conclusion(conclusion: str, null_value: int) -> str:
    """Complete "the interval ..." for the `conclusion` "above", "below" or "includes"."""
    verb = "includes" if conclusion == "includes" else f"lies {conclusion}"
    return f"{verb} {null_value}"


def format_list(items: Iterable[str], max_items: int = 6, conjunction: str = "and") -> str:
    """Join `items` as in "a, b and c". Beyond `max_items`, the last item is a count of the rest."""
    texts = list(items)
    if len(texts) > max_items:
        texts[max_items - 1 :] = [f"{len(texts) - max_items + 1:,} more"]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def group_by_text[T](items_by_fit: Mapping[str, Iterable[T]]) -> list[tuple[T, list[str]]]:
    """Merge the fits' items that have the same `str()`.

    Returns each distinct item with the names of the fits that have it, or with an empty list if
    every fit has it.
    """
    groups: dict[str, tuple[T, list[str]]] = {}
    for name, items in items_by_fit.items():
        for item in items:
            _, names = groups.setdefault(str(item), (item, []))
            if name not in names:
                names.append(name)
    return [
        (item, names if len(names) < len(items_by_fit) else []) for item, names in groups.values()
    ]


def format_percent(prob: float) -> str:
    """Format `prob` as a percentage, without trailing zeros."""
    return f"{100 * prob:g}%"


def format_probability(value: float) -> str:
    """Format a probability to three decimals, or as a bound if it is within 0.001 of 0 or 1."""
    if value < 0.001:
        return "<0.001"
    if value > 0.999:
        return ">0.999"
    return f"{value:.3f}"


def format_p_value(p_value: float) -> str:
    """Format `p_value`, as in "p = 0.034" or "p < 0.001"."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def format_numbers(
    values: Iterable[float], interval_length: float, is_log: bool = False
) -> list[str]:
    """Format `values` to two significant digits of the SD, taken as `interval_length` / 4.

    If `is_log`, then `values` and `interval_length` are on the log scale, and the exponentials of
    `values` are formatted.
    """
    decimals = 1 - get_exponent(interval_length / 4) if 0 < interval_length < math.inf else 3
    if not is_log:
        return [format_decimals(value, decimals) for value in values]
    with np.errstate(over="ignore"):
        ratios = np.exp(list(values)).tolist()
    shared_decimals = decimals = max(decimals, 2)
    if ratios and max(ratios) < 0.3:
        shared_decimals = max(decimals, _get_two_digit_decimals(ratios[0]))
    return [_format_ratio(value, decimals, shared_decimals) for value in ratios]


def _get_two_digit_decimals(value: float) -> int:
    """Return the number of decimals that gives `value` two significant digits."""
    return 1 - get_exponent(float(f"{value:.2g}"))


def _format_ratio(value: float, log_decimals: int, shared_decimals: int) -> str:
    """Format `value` to `shared_decimals` decimals, within the precision of its log.

    The log has `log_decimals` decimals. A value below the last decimal has two significant digits.
    """
    if value < 10**-shared_decimals:
        return format_decimals(value, max(shared_decimals, _get_two_digit_decimals(value)))
    return format_decimals(value, min(shared_decimals, log_decimals - get_exponent(value)))
