"""Metropolis-Hastings updates in the coordinates that standardize the surrogate posterior.

In those coordinates the posterior is

    p(log tau) Normal(whitened coefficients) Normal(noise) exp(sum of log_weights),

where p is the surrogate's marginal. A proposal that is reversible under the first three factors is
accepted by the change in the last. A move of tau or of the coefficients holds the noise fixed, so
an informative arm's eta barely moves, and acceptance does not fall with the number of studies.
"""

import math

from numpy.random import Generator

from ...jit.decorators import as_bool, as_int64, jit_kernel
from ..mcmc_steps import draw_acceptance
from .likelihood import compute_log_weights
from .sparse_cholesky import unwhiten_vector, whiten_vector
from .state import Conditional, Point, State, copy_array
from .structure import NORMAL
from .surrogate import compute_eta, compute_means, compute_residual_score, condition_on_tau
from .tau_proposal import propose_log_tau

# A coefficient with a conditional precision below this, about 20 events, is also updated alone.
_MAX_WEAK_PRECISION = 10.0
# A subnetwork whose common shift has a variance above this is also updated as a whole.
_MIN_WEAK_VARIANCE = 1.0


@jit_kernel
def evaluate_point(
    state: State, conditional: Conditional, point: Point, first_study: int, end_study: int
) -> float:
    """Recompute these studies' means, eta and log weights. Return the sum of the log weights."""
    compute_means(state, point, first_study, end_study)
    compute_eta(state, conditional, point, first_study, end_study)
    if state.data.family == NORMAL:
        return 0.0
    return compute_log_weights(state, point, first_study, end_study)


@jit_kernel
def _whiten_proposal(state: State) -> None:
    """Copy the current point to the proposed one, and whiten its coefficients."""
    current, proposal = state.conditional, state.proposed_point
    copy_array(state.point.buffer, proposal.buffer)
    whiten_vector(state.pattern, current.cells, current.inverse_pivots, proposal.coefficients)


@jit_kernel
def _resolve_proposal(rng: Generator, state: State, is_new_tau: bool, log_ratio: float) -> bool:
    """Accept or reject the whitened proposal, given its `log_ratio` under the surrogate."""
    point, proposal = state.point, state.proposed_point
    conditional = state.proposed_conditional if is_new_tau else state.conditional
    unwhiten_vector(
        state.pattern, conditional.cells, conditional.inverse_pivots, proposal.coefficients
    )
    study_count = len(point.log_weights)
    log_ratio += evaluate_point(state, conditional, proposal, as_int64(0), study_count)
    for study in range(study_count):
        log_ratio -= point.log_weights[study]
    if not draw_acceptance(rng, log_ratio):
        return False
    copy_array(proposal.buffer, point.buffer)
    if is_new_tau:
        copy_array(conditional.buffer, state.conditional.buffer)
    return True


@jit_kernel
def update_hyperparameters(
    rng: Generator, state: State, moves_tau: bool, persistence: float
) -> bool:
    """Update tau and the coefficients together, by delayed acceptance. Return whether they moved.

    tau takes a Metropolis-Hastings step under its surrogate marginal. The whitened coefficients
    take a Crank-Nicolson step, whose autocorrelation is `persistence`.
    """
    is_new_tau = False
    if moves_tau:
        log_tau, log_ratio = propose_log_tau(rng, state)
        log_ratio += condition_on_tau(state, state.proposed_conditional, log_tau)
        is_new_tau = draw_acceptance(rng, log_ratio - state.conditional.log_density[0])
    _whiten_proposal(state)
    x, step = state.proposed_point.coefficients, math.sqrt(1 - persistence * persistence)
    for k in range(len(x)):
        x[k] = persistence * x[k] + step * rng.standard_normal()
    return _resolve_proposal(rng, state, is_new_tau, 0.0)


@jit_kernel
def update_tau(rng: Generator, state: State) -> None:
    """Take a random-walk step. It has one acceptance test, so a biased surrogate cannot veto it."""
    sd, current = state.tau_proposal.sd[0] * math.exp(3 * rng.random() - 1), state.conditional
    log_tau = current.log_tau[0] + sd * rng.standard_normal()
    log_ratio = condition_on_tau(state, state.proposed_conditional, log_tau)
    _whiten_proposal(state)
    _resolve_proposal(rng, state, as_bool(True), log_ratio - current.log_density[0])


@jit_kernel
def update_noise(rng: Generator, state: State, is_random_walk: bool) -> None:
    """Update every study's baseline and contrasts, and accept or reject each study separately.

    The independence proposal is the surrogate. The exact likelihood has heavier tails, which the
    random walk explores.
    """
    point, proposal, log_ratios = state.point, state.proposed_point, state.study_values
    study_of_contrast, study_count = state.indices.study_of_contrast, len(log_ratios)
    destination = point if state.data.family == NORMAL else proposal
    for study in range(study_count):
        destination.baseline_noise[study] = rng.standard_normal()
    for contrast in range(len(study_of_contrast)):
        destination.contrast_noise[contrast] = rng.standard_normal()
    if state.data.family == NORMAL:
        return
    for study in range(study_count):
        log_ratios[study] = rng.standard_exponential() - point.log_weights[study]
    if is_random_walk:
        step = math.exp(2 * rng.random() - 1.2)
        for study in range(study_count):
            old = point.baseline_noise[study]
            new = proposal.baseline_noise[study] = old + step * proposal.baseline_noise[study]
            log_ratios[study] += 0.5 * (old * old - new * new)
        for contrast in range(len(study_of_contrast)):
            old = point.contrast_noise[contrast]
            new = proposal.contrast_noise[contrast] = old + step * proposal.contrast_noise[contrast]
            log_ratios[study_of_contrast[contrast]] += 0.5 * (old * old - new * new)
    copy_array(point.means, proposal.means)
    compute_eta(state, state.conditional, proposal, as_int64(0), study_count)
    compute_log_weights(state, proposal, as_int64(0), study_count)
    for study in range(study_count):
        log_ratios[study] += proposal.log_weights[study]
        source = proposal if log_ratios[study] > 0 else point
        point.baseline_noise[study] = source.baseline_noise[study]
        point.log_weights[study] = source.log_weights[study]
    for contrast in range(len(study_of_contrast)):
        old, new = point.contrast_noise[contrast], proposal.contrast_noise[contrast]
        point.contrast_noise[contrast] = new if log_ratios[study_of_contrast[contrast]] > 0 else old


@jit_kernel
def _set_coefficient(state: State, coefficient: int, value: float) -> float:
    """Set one coefficient of the current point, and return the change in its log weight."""
    indices, point = state.indices, state.point
    point.coefficients[coefficient], change, previous = value, 0.0, -1
    for k in range(
        indices.coefficient_start[coefficient], indices.coefficient_start[coefficient + 1]
    ):
        study = as_int64(
            indices.study_of_contrast[indices.entry_contrast[indices.coefficient_entries[k]]]
        )
        if study != previous:
            change -= point.log_weights[study]
            change += evaluate_point(state, state.conditional, point, study, study + 1)
        previous = study
    return change


@jit_kernel
def _shift_subnetwork(rng: Generator, state: State, coefficient: int) -> None:
    """Take a random-walk step in one whitened coefficient.

    The coefficients that were eliminated before it follow, such as those of the treatments that
    are connected to the network only through this one.
    """
    _whiten_proposal(state)
    x = state.proposed_point.coefficients
    old = x[coefficient]
    new = x[coefficient] = old + rng.standard_normal() * math.exp(2 * rng.random() - 0.5)
    _resolve_proposal(rng, state, as_bool(False), 0.5 * (old * old - new * new))


@jit_kernel
def update_weak_coefficients(rng: Generator, state: State) -> None:
    """Take a random-walk step in each coefficient that rests on few events.

    The surrogate is poor for those, and many of them together would block every joint move.
    """
    indices, surrogate, x = state.indices, state.surrogate, state.point.coefficients
    for coefficient in range(len(x)):
        precision, gradient = state.prior_precision[coefficient, coefficient], 0.0
        start, stop = (
            indices.coefficient_start[coefficient],
            indices.coefficient_start[coefficient + 1],
        )
        for k in range(start, stop):
            entry = indices.coefficient_entries[k]
            contrast = indices.entry_contrast[entry]
            weight = surrogate.entries[entry] * state.conditional.prior_fraction[contrast]
            precision += weight * surrogate.entries[entry] * surrogate.information[contrast]
            gradient += weight * compute_residual_score(state, as_int64(contrast))
        if precision < _MAX_WEAK_PRECISION:
            for k in range(len(x)):
                gradient -= state.prior_precision[coefficient, k] * (x[k] - state.prior_mean[k])
            old = x[coefficient]
            step = rng.standard_normal() * math.exp(1.5 * rng.random()) / math.sqrt(precision)
            log_ratio = _set_coefficient(state, coefficient, old + step)
            if not draw_acceptance(rng, log_ratio + step * (gradient - 0.5 * precision * step)):
                _set_coefficient(state, coefficient, old)
        if state.conditional.inverse_pivots[coefficient] > max(_MIN_WEAK_VARIANCE, 3 / precision):
            _shift_subnetwork(rng, state, coefficient)
