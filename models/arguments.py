"""Converters of argument values, shared by the public API and the simulation harness.

A converter returns its argument in the form that a function expects, or raises `TypeError` or
`ValueError`.
"""

import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .errors import InputError


class ArgumentConverter(NamedTuple):
    """`expected` completes the message "<parameter> must be ..."."""

    expected: str
    convert: Callable[[Any], Any]


def reject_argument(name: str, expected: str, value: Any, reason: str = "") -> NoReturn:
    """Raise an `InputError` that names the parameter, what is `expected` of it, and its value."""
    is_builtin = isinstance(value, str | Real | list | tuple | dict | None)
    actual = reprlib.repr(value) if is_builtin else f"a {type(value).__name__}"
    suffix = f": {reason}" if reason else ""
    raise InputError(f"{name} must be {expected}, not {actual}{suffix}", code="invalid_argument")


def apply_converters(name: str, value: Any, *converters: ArgumentConverter) -> Any:
    """Convert the argument `name` with the first converter that accepts its `value`."""
    reason = ""
    for converter in converters:
        try:
            return converter.convert(value)
        except TypeError:
            continue
        except ValueError as error:
            reason = str(error)
    expected = " or ".join(converter.expected for converter in converters)
    reject_argument(name, expected, value, reason)


def require_type(expected_type: Any, value: Any) -> Any:
    if not isinstance(value, expected_type):
        raise TypeError
    return value


def convert_scalar(expected_type: Any, value: Any) -> Any:
    """Unwrap a NumPy scalar or a 0-dimensional array, then check its type."""
    is_numpy_scalar = getattr(value, "shape", None) == ()
    return require_type(expected_type, value.item() if is_numpy_scalar else value)


def convert_integer(value: Any) -> int:
    """Accept any real number without a fractional part."""
    number = convert_scalar(Real, value)
    if number % 1:
        raise ValueError
    return int(number)


def convert_path(value: Any) -> str:
    return require_type(str, os.fspath(value))


def convert_list(item_type: Any, value: Any) -> list[Any]:
    """Accept an iterable of `item_type`, or a single item."""
    if isinstance(value, Mapping) or value is None:
        raise TypeError
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    return [require_type(item_type, item) for item in ([value] if is_single else value)]


def convert_mapping(item_type: Any, value: Any) -> dict[str, Any]:
    """Accept any object with `items` and string keys, such as a pandas Series."""
    if not hasattr(value, "items"):
        raise TypeError
    return {require_type(str, key): require_type(item_type, item) for key, item in value.items()}


def convert_array(value: Any) -> np.ndarray:
    """Accept real numbers of any shape, but not strings that spell them."""
    array = np.asarray(value)
    if array.dtype.kind in "iuf":
        return array
    return np.array(np.frompyfunc(partial(require_type, Real), 1, 1)(array), float)
