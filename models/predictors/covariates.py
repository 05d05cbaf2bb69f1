"""The columns that a model's terms read: their levels, typical values and display names."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..number_format import format_significant, get_exponent

MAX_GROUP_CODE = 12  # integers up to this may be category codes

# Values for some of the covariates, by name.
type CovariatePoint = Mapping[str, Any]

_FACTOR = re.compile(r"(?:\[.*?\](?=:|$)|[^:])+")
_LEVEL = re.compile(r"(.*?)\[(T\.|S\.)?(.*)\]")
_WRAPPED = re.compile(r"[CIQ]\((?:`([^`]+)`|'([^']+)'|(\w+))(?:,.*)?\)")


class Covariate(NamedTuple):
    """A categorical covariate has `levels`, the reference first, and its mode is `typical`. A
    numeric one has no levels, and its `typical` value is the mean over units."""

    name: str
    values: np.ndarray
    levels: tuple[Any, ...]
    typical: Any

    def format_label(self, value: Any) -> str:
        return f"{self.name}{':' if self.levels else ''} {self.format_value(value)}"

    def format_value(self, value: Any) -> str:
        """Format a level, or a number with up to 6 significant digits, exactly. A longer number
        keeps three digits of its own magnitude or of the column's range, whichever is finer."""
        if self.levels or not isinstance(value, float) or float(f"{value:.6g}") == value:
            return format_level(value)
        exponent = min(get_exponent(value), get_exponent(float(np.ptp(self.values))))
        return format_level(round(value, max(2 - exponent, 0)))

    def round_value(self, value: float) -> float:
        """Round `value` to three significant digits of the column's range."""
        return round(value, 2 - math.floor(math.log10(np.ptp(self.values) or 1))) + 0.0

    def parse_value(self, value: Any) -> Any:
        """Convert a user's value, which may be text, to the column's type."""
        try:
            number = float(value)
        except TypeError, ValueError:
            number = math.nan
        for level in self.levels:
            if level in (number, str(value), format_level(number)):
                return level
        if self.values.dtype.kind in "biuf" and math.isfinite(number) and not self.levels:
            return number
        if self.levels:
            choices = ", ".join(map(format_level, self.levels[:20]))
            raise InputError(
                f"{self.name} has no level {value!r}; choose from {choices}",
                code="invalid_covariate_value",
            )
        raise InputError(
            f"{self.name} takes a number, not {value!r}", code="invalid_covariate_value"
        )

    def find_extrapolation(self, value: Any) -> str:
        """Return a warning if `value` is outside the range of the data."""
        if self.levels or self.values.min() <= value <= self.values.max():
            return ""
        limits = [self.format_value(limit) for limit in (self.values.min(), self.values.max())]
        if self.format_value(value) in limits:
            return ""
        return (
            f"The result at {self.format_label(value)} is an extrapolation: the data run from "
            f"{limits[0]} to {limits[1]}."
        )


def create_covariate(
    name: str, values: np.ndarray, weights: np.ndarray, reference: Mapping[str, str | None]
) -> Covariate:
    """Text, a column in C(), and a column of only 0 and 1, or 1 and 2, are categorical.

    `reference` has the reference level, if any, of each categorical factor in the formula.
    """
    reference_levels = {get_factor_column(factor): level for factor, level in reference.items()}
    is_numeric = values.dtype.kind in "biuf"
    if (
        is_numeric
        and name not in reference_levels
        and set(np.unique(values)) not in ({0, 1}, {1, 2})
    ):
        return Covariate(name, values, (), float(np.average(values, weights=weights)))
    distinct, codes = np.unique(values, return_inverse=True)
    levels = sorted(distinct.tolist(), key=lambda level: str(level) != reference_levels.get(name))
    return Covariate(name, values, tuple(levels), distinct[np.bincount(codes, weights).argmax()])


def tabulate_combinations(
    groups: Collection[Covariate], weights: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """Return the observed combinations of `groups` as columns, and their proportions of
    `weights`."""
    if not groups:
        return {}, np.ones(1)
    codes = np.column_stack([np.unique_inverse(group.values)[1] for group in groups])
    _, first_rows, combination = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    proportions = np.bincount(combination.ravel(), weights) / weights.sum()
    return {group.name: group.values[first_rows] for group in groups}, proportions


def is_constant_within(values: np.ndarray, index: np.ndarray) -> bool:
    """Whether rows with the same index have the same value."""
    _, first_rows, inverse = np.unique(index, return_index=True, return_inverse=True)
    return bool(np.all(values == values[first_rows][inverse]))


def format_level(value: Any) -> str:
    return format_significant(value, 10) if isinstance(value, float) else str(value)


def split_factors(term: str) -> list[str]:
    return _FACTOR.findall(term)


def get_factor_column(factor: str) -> str:
    """Return the column name in C(diet) or I(dose); any other factor is returned unchanged."""
    match = _WRAPPED.fullmatch(factor)
    return match[match.lastindex or 0] if match else factor


def format_term(term: str, categorical: Collection[str]) -> str:
    """Return the display name of a term: C(diet)[T.2.0]:time becomes "diet: 2 × time"."""

    def format_factor(factor: str) -> str:
        match = _LEVEL.fullmatch(factor)
        if not (match and match[1] in categorical):
            return get_factor_column(factor)
        level = re.sub(r"^(-?\d+)\.0$", r"\1", match[3])
        suffix = " less the mean" if match[2] == "S." else ""
        return f"{get_factor_column(match[1])}: {level}{suffix}"

    return " \N{MULTIPLICATION SIGN} ".join(map(format_factor, split_factors(term)))


def reject_integer_codes(columns: Mapping[str, np.ndarray], terms: Iterable[str]) -> None:
    """Reject a slope on a column of small consecutive integers, which may be category codes,
    unless the formula treats the column as a number."""
    factors = {factor for term in terms for factor in split_factors(term)}
    for name in sorted(factors & columns.keys()):
        values = np.unique(columns[name])
        are_codes = np.isin(values, np.arange(min(len(values) + 1, MAX_GROUP_CODE) + 1)).all()
        is_transformed = any(
            re.match(rf"[^C].*\b{re.escape(name)}\b.*\)", other) for other in factors
        )
        if are_codes and 2 < len(values) < len(columns[name]) and not is_transformed:
            quoted_name = name if name.isidentifier() else f"`{name}`"
            raise InputError(
                f"{name} holds only {', '.join(f'{value:g}' for value in values)}. Write "
                f"C({quoted_name}) in the formula if those are groups, or "
                f"I({quoted_name}) for one slope, "
                "as for a dose",
                code="ambiguous_codes",
            )
