"""Number formatting without negative zero, and with an exponent only at extreme magnitudes."""

import math

_MIN_POSITIONAL, _MAX_POSITIONAL = 1e-6, 1e15
_MAX_DECIMALS = 8  # above this, a value under _MIN_POSITIONAL is in scientific notation
# From _MIN_LARGE up, a value with at most _MAX_LARGE_DIGITS digits is in scientific notation.
_MIN_LARGE, _MAX_LARGE_DIGITS = 1e7, 3


def get_exponent(value: float) -> int:
    """Return the base-10 exponent of `value`; 0 if `value` is zero or not finite."""
    return math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0


def round_relative(value: float, reference: float, digits: int = 4) -> float:
    """Round `value` at the decimal that gives `reference` this many significant `digits`."""
    return round(float(value), digits - 1 - get_exponent(reference)) + 0.0


def format_decimals(value: float, decimals: int) -> str:
    """Format `value` to `decimals` decimal places.

    If `decimals` is negative, positional notation still has every integer digit. Scientific
    notation has at least two significant digits.
    """
    magnitude, digit_count = abs(value), decimals + get_exponent(value) + 1
    is_small = magnitude < _MIN_POSITIONAL and decimals > _MAX_DECIMALS
    is_large = magnitude >= (_MIN_LARGE if digit_count <= _MAX_LARGE_DIGITS else _MAX_POSITIONAL)
    if not (math.isfinite(value) and (is_small or is_large)):
        return f"{value:z.{max(decimals, 0)}f}"
    mantissa, exponent = f"{value:.{min(max(digit_count - 1, 1), 15)}e}".split("e")
    return f"{mantissa}e{int(exponent)}" if value else "0"


def format_significant(value: float, digits: int = 6, separator: str = "") -> str:
    """Format `value` to `digits` significant digits, without trailing zeros.

    Positional notation has every integer digit, with `separator` ("," or "") between thousands.
    """
    if not value or not math.isfinite(value):
        return f"{value:z.0f}"
    if _MIN_POSITIONAL <= abs(value) < _MAX_POSITIONAL:
        decimals = max(digits - 1 - get_exponent(value), 0)
        return _strip_zeros(f"{value:{separator}.{decimals}f}")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{_strip_zeros(mantissa)}e{int(exponent)}"


def _strip_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text
