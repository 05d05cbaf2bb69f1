"""Validation of the arguments of the harness's public functions.

Each parser takes a parameter's `name` and `value`, and raises an `InputError` that cites both.
"""

import math
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from dpzoo.models.arguments import (
    ArgumentConverter,
    apply_converters,
    convert_array,
    convert_integer,
    convert_list,
    convert_mapping,
    convert_path,
    convert_scalar,
)

from .identity import to_json_value


def _convert_number(value: Any) -> Any:
    """Accept a real number other than a boolean or NaN."""
    number = convert_scalar(Real, value)
    if isinstance(number, bool) or math.isnan(number):
        raise ValueError
    return number


_NUMBER = ArgumentConverter("a number", _convert_number)
_INTEGER = ArgumentConverter("an integer", lambda value: convert_integer(_convert_number(value)))
_ARRAY = ArgumentConverter("a number or an array of numbers", convert_array)
_MAPPING = ArgumentConverter("a mapping with string keys", partial(convert_mapping, object))
_NAMES = ArgumentConverter("a name or a list of names", partial(convert_list, str))


def parse_number(name: str, value: Any) -> float:
    return float(apply_converters(name, value, _NUMBER))


def parse_integer(name: str, value: Any) -> int:
    return apply_converters(name, value, _INTEGER)


def parse_array(name: str, value: Any) -> np.ndarray:
    return np.asarray(apply_converters(name, value, _ARRAY), dtype=float)


def parse_path(name: str, value: Any, expected: str = "the path of a directory") -> Path:
    return Path(apply_converters(name, value, ArgumentConverter(expected, convert_path)))


def parse_mapping(name: str, value: Any) -> dict[str, Any]:
    """Accept a mapping or a pandas Series with string keys. None is empty."""
    return {} if value is None else to_json_value(apply_converters(name, value, _MAPPING))


def parse_names(name: str, value: Any) -> list[str]:
    """Accept one string or a collection of strings. None is empty."""
    return [] if value is None else apply_converters(name, to_json_value(value), _NAMES)
