"""Vectorized root finding, and adaptive interpolation of a function of consecutive integers."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

_SCORE_TOLERANCE = 1e-6
_MIN_BRACKET = 1e-9  # relative to `scale`
_SECANT_ITERATIONS, _MAX_ITERATIONS = 8, 200
_STENCIL_SIZE = 6
_MAX_DIRECT_COUNT = 40


def compute_probit(probability: np.ndarray | float) -> np.ndarray:
    """Return the normal score, clipped where a computed probability is only rounding error."""
    return special.ndtri(np.clip(probability, 1e-10, 1 - 1e-10))


def find_roots(
    compute_score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    start: np.ndarray,
    scale: np.ndarray | float,
    limits: tuple[float, float] = (-math.inf, math.inf),
    precision: float = 0.0,
) -> np.ndarray:
    """Find the roots of increasing functions, by the secant method with bisection as a safeguard.

    `compute_score(x, index)` evaluates the functions `index`, on a scale such as a normal score's,
    and `scale` is a guess at 1 / slope. A root beyond the `limits` is returned as -inf or inf.
    A search also ends at a small score whose secant step is shorter than `precision`.
    """
    x = np.clip(np.asarray(start, float), *limits)
    scale = np.broadcast_to(scale, x.shape)
    roots, index, step_size = x.copy(), np.arange(len(x)), scale.copy()
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    previous_x = previous_score = np.full(len(x), np.nan)
    for iteration in range(_MAX_ITERATIONS):
        score = compute_score(x, index)
        low, high = np.where(score <= 0, x, low), np.where(score > 0, x, high)
        with np.errstate(divide="ignore", invalid="ignore"):
            if iteration:
                secant = (x - previous_x) / (score - previous_score)
                step_size = np.where(secant > 0, np.minimum(secant, 4 * step_size), 4 * step_size)
            proposal = x - score * step_size
            is_rejected = (proposal < low) | (proposal > high)
            is_rejected |= iteration >= _SECANT_ITERATIONS and iteration % 2 == 0
            is_converged = np.abs(score) <= _SCORE_TOLERANCE
            if iteration:
                is_converged |= (np.abs(score) < 1e-3) & (np.abs(proposal - x) < precision)
            uses_midpoint = is_rejected & np.isfinite(high - low) & ~is_converged
            proposal = np.where(uses_midpoint, (low + high) / 2, proposal)
        proposal = np.clip(proposal, np.maximum(low, limits[0]), np.minimum(high, limits[1]))
        is_below, is_above = high <= limits[0], low >= limits[1]
        roots[index] = np.where(is_below, -np.inf, np.where(is_above, np.inf, proposal))
        min_bracket = _MIN_BRACKET * scale[index] + 4 * np.spacing(np.abs(x))
        is_active = ~(is_converged | is_below | is_above | (high - low <= min_bracket))
        if not is_active.any():
            break
        state = (index, proposal, x, score, step_size, low, high)
        index, x, previous_x, previous_score, step_size, low, high = (
            values[is_active] for values in state
        )
    return roots


def interpolate_adaptively(
    function: Callable[[np.ndarray], np.ndarray], knots: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return `function` at every integer from the first of the increasing `knots` to the last.

    A gap between knots is filled by a local polynomial if that predicts the function at the gap's
    midpoint within `tolerance`, and is otherwise halved. So the knots must be close enough to
    detect any feature that returns to the trend; a step is always detected.
    """
    first, count = knots[0], knots[-1] - knots[0] + 1
    if count <= _MAX_DIRECT_COUNT:
        return function(first + np.arange(count))
    knots = np.union1d(knots - first, np.linspace(0, count - 1, _STENCIL_SIZE + 1).astype(int))
    values, is_known = np.empty(count), np.zeros(count, bool)
    gaps = np.flatnonzero(np.diff(knots) > 1)
    pending = np.concatenate([knots, (knots[gaps] + knots[gaps + 1]) // 2])
    while len(pending):
        values[pending], is_known[pending] = function(first + pending), True
        midpoints = (knots[gaps] + knots[gaps + 1]) // 2
        error = np.abs(_interpolate_polynomial(knots, values[knots], midpoints) - values[midpoints])
        is_accepted = np.zeros(len(knots), bool)
        is_accepted[gaps] = error <= tolerance
        unknown = np.flatnonzero(~is_known)
        filled = unknown[is_accepted[np.searchsorted(knots, unknown) - 1]]
        values[filled], is_known[filled] = (
            _interpolate_polynomial(knots, values[knots], filled),
            True,
        )
        knots = np.union1d(knots, midpoints)
        gaps = np.flatnonzero(~is_known[knots[:-1] + 1])
        pending = (knots[gaps] + knots[gaps + 1]) // 2
    return values


def _interpolate_polynomial(knots: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Evaluate at each `x` the polynomial through the nearest knots, in Newton's form."""
    start = np.clip(np.searchsorted(knots, x) - _STENCIL_SIZE // 2, 0, len(knots) - _STENCIL_SIZE)
    result, product, differences = values[start], np.ones(len(x)), values
    for order in range(1, _STENCIL_SIZE):
        differences = np.diff(differences) / (knots[order:] - knots[:-order])
        product = product * (x - knots[start + order - 1])
        result = result + differences[start] * product
    return result
