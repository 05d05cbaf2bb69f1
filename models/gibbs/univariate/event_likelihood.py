"""The exact likelihood of each row's event counts, and its Gaussian surrogate for proposals.

The surrogate is a Gaussian message in the effect eta, times one in the baseline nu whose mean is
intercept - slope * eta. The log-likelihood correction is the exact log-likelihood minus the
surrogate's. The surrogate affects only the mixing rate, never the stationary distribution.

A single arm is represented as two, with nu = 0, a link difference of 2 eta, and a control arm of
size 0.
"""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ... import links
from ...jit import elementary
from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ...jit.elementary import EXP_LIMIT, exp, softplus
from ...jit.vector_width import WIDE_VECTOR_LENGTH, prefer_wide_vectors

# Rounding error dominates the acceptance ratios beyond this. Only separated data under
# heavy-tailed priors reach it.
MAX_LINEAR_PREDICTOR = 1e5
_MIN_PRECISION = 1e-6

IDENTITY, RISK_RATIO, RISK_DIFFERENCE, SINGLE_ARM = range(4)
LINK_CODES: dict[object, int] = {
    links.invert_link_contrast: IDENTITY,
    links.invert_risk_ratio: RISK_RATIO,
    links.invert_risk_difference: RISK_DIFFERENCE,
    None: SINGLE_ARM,
}

# The rows of `EventLikelihood.surrogate`.
ETA_PRECISION, ETA_MEAN, NU_PRECISION, NU_INTERCEPT, NU_SLOPE = range(5)
# The columns of `EventLikelihood.sums`: the state, the score and the Fisher information.
_ETA, _NU, _ETA_SCORE, _NU_SCORE, _ETA_INFORMATION, _CROSS_INFORMATION, _NU_INFORMATION = range(7)


def _compile_link(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of `links` with `elementary` in place of NumPy, so that it vectorizes."""
    return jit_inline(FunctionType(function.__code__, vars(links) | {"np": elementary}))


_compute_arm_predictors = _compile_link(links.compute_arm_links)
_invert_risk_ratio = _compile_link(links.invert_risk_ratio)
_invert_risk_difference = _compile_link(links.invert_risk_difference)


class EventLikelihood(NamedTuple):
    link: int  # a value of LINK_CODES
    is_poisson: bool
    counts: np.ndarray  # (4, row): the events and size of the treated arm, then of the control arm
    surrogate: np.ndarray  # (5, row)
    sums: np.ndarray  # (row, 7), accumulated over warm-up states
    link_differences: np.ndarray  # (3, row): scratch space for finite differences


def create_event_likelihood(link: int, is_poisson: bool, counts: np.ndarray) -> EventLikelihood:
    """Allocate the likelihood of `counts`. Its surrogate must be fitted before use.

    Empty rows pad it to a whole number of vectors, because one row costs as much as a vector.
    """
    row_count = counts.shape[1]
    padding = -row_count % WIDE_VECTOR_LENGTH
    return EventLikelihood(
        link=link,
        is_poisson=is_poisson,
        counts=np.pad(counts, ((0, 0), (0, padding))),
        surrogate=np.zeros((NU_SLOPE + 1, row_count + padding)),
        sums=np.zeros((row_count, _NU_INFORMATION + 1)),
        link_differences=np.zeros((3, row_count)),
    )


@jit_inline
def _compute_nonlinear_difference(link: int, eta: float, nu: float) -> float:
    """Return the link difference for a risk ratio or difference; inf if exp would overflow."""
    is_ratio = link == RISK_RATIO
    difference = _invert_risk_ratio(nu, eta) if is_ratio else _invert_risk_difference(nu, eta)
    exponent = max(nu, abs(eta) / 2) if is_ratio else max(abs(nu), abs(eta))
    return difference if exponent < EXP_LIMIT else math.inf


@jit_kernel
def _call_nonlinear_difference(link: int, eta: float, nu: float) -> float:
    """`_compute_nonlinear_difference` without inlining, for callers outside vectorized loops."""
    return _compute_nonlinear_difference(link, eta, nu)


@jit_inline
def _compute_link_difference(link: int, eta: float, nu: float) -> float:
    if link == IDENTITY:
        return eta
    return 2 * eta if link == SINGLE_ARM else _call_nonlinear_difference(link, eta, nu)


@jit_inline
def _compute_arm_log_likelihood(
    is_poisson: bool, events: float, size: float, predictor: float
) -> float:
    value = events * predictor - size * (exp(predictor) if is_poisson else softplus(predictor))
    return value if abs(predictor) < MAX_LINEAR_PREDICTOR else -math.inf


@jit_inline
def compute_log_surrogate(likelihood: EventLikelihood, j: int, eta: float, nu: float) -> float:
    """Return the surrogate log-likelihood of row j."""
    surrogate = likelihood.surrogate
    nu_term = (
        surrogate[NU_PRECISION, j]
        * (surrogate[NU_INTERCEPT, j] - surrogate[NU_SLOPE, j] * eta - nu) ** 2
    )
    return -0.5 * (surrogate[ETA_PRECISION, j] * (surrogate[ETA_MEAN, j] - eta) ** 2 + nu_term)


@jit_inline
def _evaluate_correction(
    likelihood: EventLikelihood,
    is_poisson: bool,
    j: int,
    eta: float,
    nu: float,
    link_difference: float,
) -> float:
    counts = likelihood.counts
    treated, control = _compute_arm_predictors(nu, link_difference)
    exact = _compute_arm_log_likelihood(is_poisson, counts[0, j], counts[1, j], treated)
    exact += _compute_arm_log_likelihood(is_poisson, counts[2, j], counts[3, j], control)
    return exact - compute_log_surrogate(likelihood, j, eta, nu)


@jit_inline
def compute_correction(likelihood: EventLikelihood, j: int, eta: float, nu: float) -> float:
    """Return the log-likelihood correction of row j."""
    link_difference = _compute_link_difference(likelihood.link, eta, nu)
    return _evaluate_correction(likelihood, likelihood.is_poisson, j, eta, nu, link_difference)


@jit_kernel
def _compute_link_differences(
    link: int, eta: np.ndarray, nu: np.ndarray, step: tuple[float, float], out: np.ndarray
) -> None:
    """Fill `out` with each row's link difference at (eta, nu) + `step`.

    The branch on `link` is outside the loops, so that they vectorize.
    """
    prefer_wide_vectors()
    if link == RISK_RATIO:
        for j in range(len(out)):
            out[j] = _compute_nonlinear_difference(
                as_int64(RISK_RATIO), eta[j] + step[0], nu[j] + step[1]
            )
    elif link == RISK_DIFFERENCE:
        for j in range(len(out)):
            out[j] = _compute_nonlinear_difference(
                as_int64(RISK_DIFFERENCE), eta[j] + step[0], nu[j] + step[1]
            )
    else:
        multiplier = 2.0 if link == SINGLE_ARM else 1.0
        for j in range(len(out)):
            out[j] = (eta[j] + step[0]) * multiplier


@jit_kernel
def compute_corrections(
    likelihood: EventLikelihood, eta: np.ndarray, nu: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with every row's log-likelihood correction. Each array must hold the padding."""
    prefer_wide_vectors()
    out = out[: likelihood.counts.shape[1]]
    _compute_link_differences(likelihood.link, eta, nu, (0.0, 0.0), out)
    if likelihood.is_poisson:
        for j in range(len(out)):
            out[j] = _evaluate_correction(likelihood, True, j, eta[j], nu[j], out[j])
    else:
        for j in range(len(out)):
            out[j] = _evaluate_correction(likelihood, False, j, eta[j], nu[j], out[j])


@jit_inline
def compute_effect_message(
    likelihood: EventLikelihood, j: int, nu0: float, tau_nu: float
) -> tuple[float, float]:
    """Return the precision and mean of row j's surrogate message to eta.

    Marginalizing nu ~ Normal(nu0, tau_nu) contributes the factor
    intercept ~ Normal(nu0 + slope * eta, variance 1 / nu's precision + tau_nu²).
    """
    surrogate = likelihood.surrogate
    nu_weight = surrogate[NU_PRECISION, j] / (1 + surrogate[NU_PRECISION, j] * tau_nu**2)
    slope = surrogate[NU_SLOPE, j]
    precision = surrogate[ETA_PRECISION, j] + nu_weight * slope * slope
    weighted_sum = surrogate[ETA_PRECISION, j] * surrogate[ETA_MEAN, j]
    weighted_sum += nu_weight * slope * (surrogate[NU_INTERCEPT, j] - nu0)
    return precision, weighted_sum / precision


@jit_inline
def _accumulate_arm(
    likelihood: EventLikelihood, j: int, arm: int, predictor: float, d_eta: float, d_nu: float
) -> None:
    """Add one arm's score (y - m) d and information w d d' to row j's sums.

    The count y has mean m and variance w, and d = (d_eta, d_nu) is the gradient of `predictor`.
    """
    rate = exp(predictor) if likelihood.is_poisson else 1 / (1 + exp(-predictor))
    size, sums = likelihood.counts[2 * arm + 1, j], likelihood.sums[j]
    residual = likelihood.counts[2 * arm, j] - size * rate
    variance = size * rate * (1.0 if likelihood.is_poisson else 1 - rate)
    sums[_ETA_SCORE] += residual * d_eta
    sums[_NU_SCORE] += residual * d_nu
    sums[_ETA_INFORMATION] += variance * d_eta * d_eta
    sums[_CROSS_INFORMATION] += variance * d_eta * d_nu
    sums[_NU_INFORMATION] += variance * d_nu * d_nu


@jit_kernel
def accumulate_derivatives(likelihood: EventLikelihood, eta: np.ndarray, nu: np.ndarray) -> None:
    """Add a state, its score and its information to the sums that `fit_surrogate` averages.

    The link difference is differentiated by finite differences.
    """
    differences = likelihood.link_differences
    for index, step in enumerate(((0.0, 0.0), (1e-8, 0.0), (0.0, 1e-6))):
        _compute_link_differences(likelihood.link, eta, nu, step, differences[index])
    for j, difference in enumerate(differences[0]):
        eta_derivative = (differences[1, j] - difference) * 1e8
        nu_derivative = (differences[2, j] - difference) * 1e6
        predictors = _compute_arm_predictors(nu[j], difference)
        d_eta = _compute_arm_predictors(0.0, eta_derivative)
        d_nu = _compute_arm_predictors(0.0 if likelihood.link == SINGLE_ARM else 1.0, nu_derivative)
        likelihood.sums[j, _ETA] += eta[j]
        likelihood.sums[j, _NU] += nu[j]
        for arm in range(2):
            _accumulate_arm(likelihood, j, arm, predictors[arm], d_eta[arm], d_nu[arm])


@jit_kernel
def fit_surrogate(likelihood: EventLikelihood, state_count: int) -> None:
    """Match the mean score and information of `state_count` accumulated states; reset the sums."""
    for j in range(len(likelihood.sums)):
        sums, surrogate = likelihood.sums[j], likelihood.surrogate[:, j]
        for column in range(len(sums)):
            sums[column] /= state_count
        surrogate[NU_PRECISION] = sums[_NU_INFORMATION] + _MIN_PRECISION
        surrogate[NU_SLOPE] = slope = sums[_CROSS_INFORMATION] / surrogate[NU_PRECISION]
        surrogate[NU_INTERCEPT] = (
            sums[_NU] + slope * sums[_ETA] + sums[_NU_SCORE] / surrogate[NU_PRECISION]
        )
        surrogate[ETA_PRECISION] = max(
            sums[_ETA_INFORMATION] - slope * sums[_CROSS_INFORMATION], _MIN_PRECISION
        )
        surrogate[ETA_MEAN] = (
            sums[_ETA] + (sums[_ETA_SCORE] - slope * sums[_NU_SCORE]) / surrogate[ETA_PRECISION]
        )
        for column in range(len(sums)):
            sums[column] = 0.0
