"""Validation of the arguments of priors and designs."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..arguments import (
    ArgumentConverter,
    apply_converters,
    convert_array,
    convert_integer,
    convert_scalar,
    reject_argument,
)
from ..errors import InputError
from ..priors.grammar import parse_components
from ..priors.mixture import MAX_COMPONENTS, normalize_weights
from .differences import MIN_BETA_SHAPE
from .families import BETA, FAMILIES, GAMMA, MAX_SHAPE, NORMAL, ConjugateFamily, Mixtures

_MAX_MAGNITUDE = 1e100


def parse_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float strictly between `low` and `high`."""
    expected = "a finite number"
    if math.isfinite(low):
        expected = f"between {low:g} and {high:g}" if math.isfinite(high) else f"above {low:g}"
    number = apply_converters(
        name, value, ArgumentConverter(expected, partial(convert_scalar, Real))
    )
    if isinstance(number, bool) or not low < number < high:
        reject_argument(name, expected, number)
    return float(number)


def parse_count(name: str, value: Any, low: int, high: int) -> int:
    expected = f"an integer from {low:,} to {high:,}"
    count = apply_converters(name, value, ArgumentConverter(expected, convert_integer))
    if isinstance(value, bool) or not low <= count <= high:
        reject_argument(name, expected, value)
    return count


def parse_values(name: str, value: Any, low: float, high: float) -> np.ndarray:
    """Return `value` as an array of finite floats from `low` to `high`."""
    expected = f"from {low:g} to {high:g}" if math.isfinite(low) else "finite"
    converter = ArgumentConverter(f"one or more numbers, {expected}", convert_array)
    values = apply_converters(name, value, converter).astype(float)
    is_valid = np.isfinite(values) & (values >= low) & (values <= high)
    if not values.size:
        reject_argument(name, converter.expected, [])
    if not is_valid.all():
        reject_argument(name, expected, float(values[~is_valid][0]))
    return values


def parse_patient_scale(name: str, value: Any, family: ConjugateFamily) -> float | None:
    """Validate `sigma` or `exposure`, each of which applies to one family."""
    if value is None:
        return None
    expected_family = NORMAL if name == "sigma" else GAMMA
    if family is not expected_family:
        raise InputError(
            f"{name} is for a {expected_family.quantity}, not for a {family.quantity}",
            code="inapplicable_option",
        )
    return parse_number(name, value, 1 / _MAX_MAGNITUDE, _MAX_MAGNITUDE)


def parse_mixture(text: str) -> Mixtures:
    weights, components = parse_components(text)
    names = {component.family for component in components}
    if len(names) > 1 or not names <= FAMILIES.keys() or any(prior.ndim for prior in components):
        raise InputError(
            f"cannot use {text!r}; every component must be beta(a, b), or every one gamma(shape, "
            "rate), or every one normal(mean, sd), with single numbers",
            code="invalid_mixture",
        )
    if len(components) > MAX_COMPONENTS:
        raise InputError(
            f"a mixture has at most {MAX_COMPONENTS} components, not {len(components)}",
            code="invalid_mixture",
        )
    family, (a, b) = FAMILIES[names.pop()], np.transpose([prior.args for prior in components])
    if family is BETA:
        parse_values("each argument of beta", [a, b], MIN_BETA_SHAPE, MAX_SHAPE)
    else:
        first_limits = (1e-12, MAX_SHAPE) if family is GAMMA else (-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        parse_values(f"the first argument of {family.name}", a, *first_limits)
        parse_values(f"the second argument of {family.name}", b, 1 / _MAX_MAGNITUDE, _MAX_MAGNITUDE)
    return Mixtures(family, np.array(normalize_weights(weights or [1.0])), a, b)
