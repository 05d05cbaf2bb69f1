"""Stable digests of values, from which seeds and storage keys derive."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json_value(value: Any) -> Any:
    """Convert NumPy values, series, tuples and ranges in `value` to JSON types, recursively."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(type(value), "to_list"):  # a pandas or polars series
        return to_json_value(value.to_list())
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json_value(item) for item in value]
    return value


def compute_digest(value: Any) -> str:
    """Hash `value` to 32 hex digits, ignoring key order and the difference between 2 and 2.0."""
    text = json.dumps(_normalize_value(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def normalize_integer(value: Any) -> Any:
    """Convert an integer-valued float to `int`, and return any other value unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _normalize_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _normalize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalize_value(item) for item in value]
    return normalize_integer(value)
