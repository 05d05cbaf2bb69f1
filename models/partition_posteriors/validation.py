"""Validation of the arguments of the partition and change-point models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError, raise_input_errors, suggest_name
from ..priors.base import Prior

MAX_MAGNITUDE = 1e60  # squares and their ratios are finite from 1 / MAX_MAGNITUDE up to this


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"unknown {name} {value!r}; {suggest_name(value, choices)}")


def check_integer(name: str, value: Any, minimum: int, maximum: int) -> None:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not is_integer or not minimum <= value <= maximum:
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, not {value!r}")


def create_rng(seed: int | None) -> np.random.Generator:
    if seed is not None:
        check_integer("seed", seed, 0, 2**63 - 1)
    return np.random.default_rng(seed)


def check_prior_magnitudes(priors: Mapping[str, Prior]) -> None:
    """Raise `InputError` if a prior's argument would overflow or underflow when squared."""
    errors = []
    for name, prior in priors.items():
        is_too_large = any(np.max(np.abs(arg)) > 10 * MAX_MAGNITUDE for arg in prior.args)
        is_positive = name in ("sigma", "tau", "alpha", "rate")
        if is_too_large or (is_positive and np.min(prior.args[-1]) < 0.1 / MAX_MAGNITUDE):
            errors.append(
                f"{name}: {prior} has an argument whose magnitude is outside "
                f"{1 / MAX_MAGNITUDE:g} to {MAX_MAGNITUDE:g}"
            )
    raise_input_errors("invalid priors", errors)
