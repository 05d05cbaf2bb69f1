"""P(T - C > margin) for independent mixtures T and C, to about 1e-10.

Each pair of components has a closed form or a one-dimensional integral. That integral covers only
the overlap [low, high] of the supports of C and T - margin, on which both vary smoothly even if
one is far narrower than the other:

    P(T - C > margin) = F_C(high) - integral of f_C(x) F_T(x + margin) dx
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .families import BETA, GAMMA, NORMAL, ConjugateFamily, Mixtures, Pair

MIN_BETA_SHAPE = 0.05  # below it, material mass lies closer to 0 than a float can
_NEGLIGIBLE_WEIGHT = 1e-13
_LOG_TAIL_MASS = 26.0  # minus the log of the mass beyond each end of the effective support
_MIN_SMOOTH_SHAPE = 6.0
_LEGENDRE_NODE_COUNT = 48
_TANH_SINH_STEP = 0.06


class _QuadratureRule(NamedTuple):
    """A quadrature rule on (0, 1). `complements` is 1 - `nodes`, without cancellation."""

    nodes: np.ndarray
    complements: np.ndarray
    weights: np.ndarray


def compute_exceedance(treated: Mixtures, control: Mixtures | None, margin: float) -> np.ndarray:
    """Return P(T - C > `margin`) for each pair of mixtures. Without a `control`, C is 0."""
    if control is None:
        return 1 - treated.compute_cdf(margin)
    weights = treated.weights[..., :, None] * control.weights[..., None, :]
    is_material = weights > _NEGLIGIBLE_WEIGHT
    parameters = np.array(
        [
            np.broadcast_to(values, weights.shape)[is_material]
            for values in (
                *(treated.a[..., :, None], treated.b[..., :, None]),
                *(control.a[..., None, :], control.b[..., None, :]),
            )
        ]
    )
    weights[is_material] *= _compare_components(treated.family, parameters, margin)
    return weights.sum(axis=(-2, -1))


def _compare_components(
    family: ConjugateFamily, parameters: np.ndarray, margin: float
) -> np.ndarray:
    a_t, b_t, a_c, b_c = parameters
    if family is NORMAL:
        return special.ndtr((a_t - a_c - margin) / np.hypot(b_t, b_c))
    if family is GAMMA and not margin:
        return BETA.compute_link_cdf(np.log(b_c / b_t), a_c, a_t)
    min_shapes = (parameters if family is BETA else parameters[::2]).min(axis=0)
    is_smooth = min_shapes >= _MIN_SMOOTH_SHAPE
    probabilities = np.empty(len(a_t))
    for mask in (is_smooth, ~is_smooth):
        if mask.any():
            selected = parameters[:, mask, None]
            probabilities[mask] = _integrate_pairs(family, selected, margin, min_shapes[mask].min())
    return probabilities


def _integrate_pairs(
    family: ConjugateFamily, parameters: np.ndarray, margin: float, min_shape: float
) -> np.ndarray:
    """Evaluate the module's integral for the pairs along the second axis of `parameters`.

    F_T(low + margin) is subtracted from the integrand, which removes any pole of f_C at 0.
    """
    treated, control = (parameters[0], parameters[1]), (parameters[2], parameters[3])
    (low_t, high_t), (low_c, high_c) = (_bound_support(family, *arm) for arm in (treated, control))
    range_t = np.maximum(low_t, low_c + margin), np.minimum(high_t, high_c + margin)
    range_c = np.maximum(low_c, low_t - margin), np.minimum(high_c, high_t - margin)
    cdf_low, cdf_high = (family.compute_cdf(end, *control) for end in range_c)
    initial_cdf = family.compute_cdf(range_t[0], *treated)
    is_smooth = min_shape >= _MIN_SMOOTH_SHAPE
    rule, integration_matrix = _create_legendre_rule()
    if not is_smooth:
        rule = _create_tanh_sinh_rule(min_shape)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        eta_t, eta_c = (_map_nodes(family, rule, *ends) for ends in (range_t, range_c))
        if is_smooth:  # integrating the density costs far less than evaluating the CDF
            increase = _compute_density(family, eta_t, *treated) @ integration_matrix
            increase *= range_t[1] - range_t[0]
        else:
            increase = family.compute_link_cdf(eta_t, *treated) - initial_cdf
        integral = (_compute_density(family, eta_c, *control) * increase) @ rule.weights
    width = (range_c[1] - range_c[0])[:, 0]
    integral = integral * width + (initial_cdf * (cdf_high - cdf_low))[:, 0]
    return cdf_high[:, 0] - np.where((width > 0) & np.isfinite(integral), integral, 0.0)


def _bound_support(family: ConjugateFamily, a: np.ndarray, b: np.ndarray) -> Pair:
    """Bound the effective support as in Bernstein's inequality: a skewed side is extended."""
    mean, variance = family.compute_moments(a, b)
    half_width = np.sqrt(2 * _LOG_TAIL_MASS * variance)
    skew = _LOG_TAIL_MASS * ((1 - 2 * mean) / (a + b) if family is BETA else 1 / b)
    return (
        np.maximum(mean - half_width + np.minimum(skew, 0), 0.0),
        np.minimum(mean + half_width + np.maximum(skew, 0), family.support[1]),
    )


def _map_nodes(
    family: ConjugateFamily, rule: _QuadratureRule, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Map the nodes onto (low, high), and return them on the link scale."""
    x = low + (high - low) * rule.nodes
    return np.log(x / ((1 - high) + (high - low) * rule.complements) if family is BETA else x)


def _compute_density(
    family: ConjugateFamily, eta: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Evaluate the density of x at `eta`. dx / d eta is the unit variance."""
    return np.exp(
        family.compute_link_log_density(eta, a, b) - family.compute_log_unit_variance(eta)
    )


@cache
def _create_legendre_rule() -> tuple[_QuadratureRule, np.ndarray]:
    """Also return the matrix that maps a function's values to its integrals up to each node."""
    nodes, weights = legendre.leggauss(_LEGENDRE_NODE_COUNT)
    coefficients = np.linalg.inv(legendre.legvander(nodes, _LEGENDRE_NODE_COUNT - 1))
    matrix = legendre.legval(nodes, legendre.legint(coefficients, lbnd=-1)) / 2
    return _QuadratureRule((1 + nodes) / 2, (1 - nodes) / 2, weights / 2), matrix


def _create_tanh_sinh_rule(min_shape: float) -> _QuadratureRule:
    """Create a rule whose nodes approach the ends closely enough for a factor x^(min_shape - 1)."""
    max_logit = (_LOG_TAIL_MASS + 4) / np.clip(min_shape, MIN_BETA_SHAPE, 1)
    step_count = math.ceil(math.asinh(max_logit / math.pi) / _TANH_SINH_STEP)
    u = _TANH_SINH_STEP * np.arange(-step_count, step_count + 1)
    nodes = special.expit(math.pi * np.sinh(u))
    return _QuadratureRule(
        nodes, nodes[::-1], _TANH_SINH_STEP * math.pi * np.cosh(u) * nodes * nodes[::-1]
    )
