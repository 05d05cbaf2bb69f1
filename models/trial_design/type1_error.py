"""The type I error as the true control value drifts, and the range over which it is reported."""

import math
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..number_format import round_relative
from .boundaries import create_boundary, create_even_grid
from .decision import DecisionRule
from .specification import DesignSpecification

PLAUSIBLE_PROBABILITY = 0.99
# The plausible range extends this far either side of the prior's median, at least and at most: as
# a ratio of odds or rates, or in SDs of one patient's outcome, which are about equivalent.
_DRIFT_RATIOS, _DRIFT_SDS = (2.0, 10.0), (0.4, 1.25)
_GRID_STEP, _MIN_GRID_SIZE, _REFINED_GRID_SIZE = 0.5, 61, 41


class MaxType1Error(NamedTuple):
    """The largest type I `error` within `control_range`, and the `true_c` at which it occurs.

    With one arm there is a single null value, and the other fields are None.
    """

    error: float
    true_c: float | None
    control_range: tuple[float, float] | None


def find_plausible_range(
    design: DesignSpecification, true_c: float | None = None
) -> tuple[float, float] | None:
    """Return the control values that a protocol should allow for, or None with one arm.

    They cover the central 99% of each prior's informative part, within the limits on drift. The
    treated prior counts where the null hypothesis would put the control arm. The lower limit stops
    an overconfident prior from hiding its own risk, and also applies either side of `true_c`.
    """
    if design.prior_c is None:
        return None
    family, sides, ends = design.rule.family, np.array([-1, 1]), []
    drifts = (
        np.log(_DRIFT_RATIOS) if family.is_discrete else np.multiply(_DRIFT_SDS, design.sigma or 1)
    )
    for prior, shift in ((design.prior_c, 0.0), (design.prior_t, design.margin)):
        if informative := prior.informative_part:
            probabilities = 0.5 + PLAUSIBLE_PROBABILITY / 2 * np.array([-1, 0, 1])
            low, median, high = family.apply_link(informative.find_quantiles(probabilities))
            links = median + sides * np.clip([median - low, high - median], *drifts)
            ends.append(family.invert_link(links) - shift)
    if true_c is not None and np.isfinite(center := family.apply_link(true_c)):
        ends.append(family.invert_link(center + sides * drifts[0]))
    if not ends:  # about a proportion of 0.5, one event per patient, or a mean of 0
        ends.append(family.invert_link(sides * drifts[1] - math.log(design.exposure or 1)))
    low, high = np.clip([np.min(ends), np.max(ends)], *family.support)

    def round_end(end: float) -> float:
        distances = [high - low, *(abs(end - limit) for limit in family.support)]
        return round_relative(end, min(distances) or 1.0, 2)

    return round_end(low), round_end(high)


def compute_type1_curve(
    rule: DecisionRule, control_range: tuple[float, float], min_size: int = _MIN_GRID_SIZE
) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of control values, and the power at each when the difference is the margin."""
    family, margin = rule.family, rule.margin
    low = max(control_range[0], family.support[0] - margin)
    high = min(control_range[1], family.support[1] - margin)
    if low > high:
        raise InputError(
            f"with the margin {margin:g}, no control value from {control_range[0]:g} to "
            f"{control_range[1]:g} has a possible treated {family.quantity} on the null boundary",
            code="invalid_control_range",
        )
    information = max(rule.information_t, rule.information_c)
    true_c = create_even_grid(family, np.array([low, high]), information, _GRID_STEP, min_size)
    true_t = np.clip(true_c + margin, *family.support)
    return true_c, create_boundary(rule, true_c).compute_power(true_t, true_c)


def find_max_type1_error(
    rule: DecisionRule, control_range: tuple[float, float] | None
) -> MaxType1Error:
    """Search a grid, and then a finer one around its maximum."""
    if rule.prior_c is None or control_range is None:
        true_c = np.zeros(1)
        error = create_boundary(rule, true_c).compute_power(np.array([rule.margin]), true_c)
        return MaxType1Error(float(error[0]), None, None)
    true_c, errors = compute_type1_curve(rule, control_range)
    low, high = true_c.take(errors.argmax() + np.array([-1, 1]), mode="clip")
    true_c, errors = compute_type1_curve(rule, (low, high), _REFINED_GRID_SIZE)
    return MaxType1Error(float(errors.max()), float(true_c[errors.argmax()]), control_range)
