"""The exact log-likelihood of events in each arm, and its approximation by a quadratic."""

import math

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import exp, log, softplus
from .state import Point, State
from .structure import LOGIT, POISSON, ArmData

_DIFFERENCE_STEP = 1e-3
_MAX_NEWTON_STEP = 1.0
_MIN_CURVATURE = 1e-10


@jit_inline
def _compute_risk(hazard: float) -> float:
    """1 - exp(-hazard), by its series where the difference would cancel."""
    series = hazard * (1 - hazard * (1 / 2 - hazard * (1 / 6 - hazard * (1 / 24 - hazard / 120))))
    return series if hazard < 0.01 else 1 - exp(-hazard)


@jit_kernel
def compute_log_weights(state: State, point: Point, first_study: int, end_study: int) -> float:
    """Set these studies' `log_weights` at `state.eta`, and return their sum."""
    data, surrogate, indices = state.data, state.surrogate, state.indices
    events, size, eta, values = data.events, data.size, state.eta, state.arm_values
    start, stop = indices.arm_start[first_study], indices.arm_start[end_study]
    if data.family == LOGIT:
        for arm in range(start, stop):
            values[arm] = events[arm] * eta[arm] - size[arm] * softplus(eta[arm])
    elif data.family == POISSON:
        for arm in range(start, stop):
            values[arm] = events[arm] * eta[arm] - size[arm] * exp(eta[arm])
    else:
        for arm in range(start, stop):
            hazard = exp(eta[arm] + data.offset[arm])
            values[arm] = (
                events[arm] * log(_compute_risk(hazard)) - (size[arm] - events[arm]) * hazard
            )
    total = 0.0
    for arm in range(start, stop):
        x = eta[arm] - surrogate.centre[arm]
        values[arm] -= x * (surrogate.slope[arm] - 0.5 * surrogate.curvature[arm] * x)
        total += values[arm]
    for study in range(first_study, end_study):
        point.log_weights[study] = 0.0
    for arm in range(start, stop):
        point.log_weights[indices.study_of_arm[arm]] += values[arm]
    return total


@jit_kernel
def _compute_score(data: ArmData, arm: int, eta: float) -> float:
    """Return the derivative of the arm's log-likelihood."""
    events, size, rate = data.events[arm], data.size[arm], exp(eta + data.offset[arm])
    if data.family == LOGIT:
        return (events - (size - events) * rate) / (1 + rate)
    if data.family == POISSON:
        return events - size * rate
    return rate * (events / _compute_risk(rate) - size)


@jit_kernel
def expand_at_eta(state: State) -> float:
    """Move each arm's centre towards `state.eta`, and take the Taylor expansion there.

    Return the largest step, in units of the smaller of the arm's standard error and 3.
    """
    data, surrogate, max_step = state.data, state.surrogate, 0.0
    for arm in range(len(state.eta)):
        step = min(max(state.eta[arm] - surrogate.centre[arm], -_MAX_NEWTON_STEP), _MAX_NEWTON_STEP)
        surrogate.centre[arm] += step
        lower = _compute_score(data, arm, surrogate.centre[arm] - _DIFFERENCE_STEP)
        upper = _compute_score(data, arm, surrogate.centre[arm] + _DIFFERENCE_STEP)
        surrogate.slope[arm] = (lower + upper) / 2
        surrogate.curvature[arm] = max((lower - upper) / (2 * _DIFFERENCE_STEP), _MIN_CURVATURE)
        max_step = max(max_step, abs(step) * math.sqrt(surrogate.curvature[arm] + 0.1))
    return max_step


@jit_kernel
def accumulate_scores(state: State) -> None:
    """Add x, x², r and x r to `score_moments`, where r is the error of the surrogate's score."""
    surrogate, moments = state.surrogate, state.score_moments
    for arm in range(len(state.eta)):
        x = state.eta[arm] - surrogate.centre[arm]
        error = _compute_score(state.data, arm, state.eta[arm])
        error -= surrogate.slope[arm] - surrogate.curvature[arm] * x
        moments[0, arm] += x
        moments[1, arm] += x * x
        moments[2, arm] += error
        moments[3, arm] += x * error


@jit_kernel
def regress_scores(state: State, count: int) -> None:
    """Refit each quadratic, by least squares of the score on `count` accumulated draws of eta.

    By Stein's identity, this matches the posterior mean and variance of a single arm. Unlike a
    Taylor expansion, it is therefore wide enough for an arm with no events.
    """
    surrogate, moments = state.surrogate, state.score_moments
    for arm in range(len(state.eta)):
        mean, mean_error = moments[0, arm] / count, moments[2, arm] / count
        variance = moments[1, arm] / count - mean * mean
        covariance = moments[3, arm] / count - mean * mean_error
        curvature = surrogate.curvature[arm]
        surrogate.centre[arm] += mean
        surrogate.slope[arm] += mean_error - curvature * mean
        change = covariance / (variance + 1e-6 / (1 + curvature))  # 0 if the arm did not move
        surrogate.curvature[arm] = max(curvature - change, _MIN_CURVATURE)
        for k in range(4):
            moments[k, arm] = 0.0
