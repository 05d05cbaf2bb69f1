"""Hyperparameter updates for event counts that do not depend on an accurate surrogate.

The likelihood of an arm with no events is monotone, so no Gaussian approximates it well. These
updates interweave two parameterizations: non-centered random walks, which shift or scale a level
with all its members, and a centered update given every row's eta and nu.
"""

import math

from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ..mcmc_steps import draw_index, draw_multiscale_step
from ..prior_records import FIXED, compute_log_prior
from ..vectorized_draws import fill_standard_normal
from .event_likelihood import compute_log_surrogate
from .event_state import (
    ATOM,
    ETA,
    NU,
    THETA,
    UnivariateEventState,
    accept_jointly,
    recompute_messages,
)
from .hierarchy import (
    UnivariateHierarchy,
    compute_atoms,
    compute_unit_effects,
    get_mu0_prior,
    run_upward_pass,
)
from .scale_updates import (
    compute_scales_log_prior,
    get_scales,
    set_scales,
    update_scales_and_mu0,
)

# A message with this precision conditions on its mean.
_POINT_MASS_PRECISION = 1e30
# The hyperparameter that a random walk updates.
MU0, TAU, TAU_WITHIN, NU0, TAU_NU = range(5)


@jit_kernel
def _transform_hyperparameters(
    hierarchy: UnivariateHierarchy, shift: float, tau_factor: float, row_sd_factor: float
) -> float:
    """Shift mu0, scale tau and tau_within, and return the change in their log prior."""
    params, prior = hierarchy.params, get_mu0_prior(hierarchy)
    change = -compute_scales_log_prior(hierarchy, 1.0) - compute_log_prior(prior, params.mu0)
    params.mu0 += shift
    base_sd, component_sd, row_sd = get_scales(hierarchy)
    set_scales(hierarchy, (base_sd * tau_factor, component_sd * tau_factor, row_sd * row_sd_factor))
    return change + compute_scales_log_prior(hierarchy, 1.0) + compute_log_prior(prior, params.mu0)


@jit_inline
def _is_free(state: UnivariateEventState, parameter: int) -> bool:
    effects, baselines = state.effects.priors, state.baselines.priors
    priors = effects.mu0, effects.tau, effects.row_sd, baselines.mu0, baselines.tau
    return priors[parameter].family != FIXED


@jit_inline
def _run_noncentered_move(rng: Generator, state: UnivariateEventState, parameter: int) -> None:
    """Random-walk update of `parameter` that shifts or scales the members of its level with it.

    Only the hyperpriors and the likelihood enter the acceptance ratio. A shift of mu0 may also
    shift nu0 by half as much in either direction, which leaves one arm unchanged.
    """
    step = draw_multiscale_step(rng)
    effects, baselines = state.effects, state.baselines
    current, proposed = state.current, state.proposed
    shift = step if parameter == MU0 else 0.0
    nu_shift = step if parameter == NU0 else 0.0
    if parameter == MU0 and _is_free(state, NU0):
        nu_shift = 0.5 * (draw_index(rng, 3) - 1) * step
    # The relative changes in the scales.
    tau_change = math.expm1(step if parameter == TAU else 0.0)
    row_sd_change = math.expm1(step if parameter == TAU_WITHIN else 0.0)
    tau_nu_change = math.expm1(step if parameter == TAU_NU else 0.0)
    mu0, scales = effects.params.mu0, get_scales(effects)
    nu0, tau_nu = baselines.params.mu0, baselines.params.base_sd
    log_ratio = _transform_hyperparameters(effects, shift, 1 + tau_change, 1 + row_sd_change)
    log_ratio += _transform_hyperparameters(baselines, nu_shift, 1 + tau_nu_change, 1.0)
    for level in (ATOM, THETA):
        for i in range(len(effects.partition.label)):
            proposed[level, i] = current[level, i] + shift + tau_change * (current[level, i] - mu0)
    for j, i in enumerate(effects.unit_index):
        eta, nu = current[ETA, j], current[NU, j]
        within_shift = row_sd_change * (eta - state.offset[j] - current[THETA, i])
        proposed[ETA, j] = eta + proposed[THETA, i] - current[THETA, i] + within_shift
        proposed[NU, j] = nu + nu_shift + tau_nu_change * (nu - nu0)
        log_ratio += compute_log_surrogate(state.likelihood, j, proposed[ETA, j], proposed[NU, j])
        log_ratio -= compute_log_surrogate(state.likelihood, j, eta, nu)
    if not accept_jointly(rng, state, log_ratio, as_int64(ATOM)):
        effects.params.mu0, baselines.params.mu0, baselines.params.base_sd = mu0, nu0, tau_nu
        set_scales(effects, scales)


@jit_inline
def _run_centered_update(rng: Generator, state: UnivariateEventState) -> None:
    """Update the hyperparameters, atoms and unit effects, given every row's eta and nu."""
    effects, baselines, current, z = state.effects, state.baselines, state.current, state.z
    unit_count = len(effects.partition.label)
    for j in range(len(state.offset)):
        effects.rows.precision[j] = baselines.rows.precision[j] = _POINT_MASS_PRECISION
        effects.rows.mean[j] = current[ETA, j] - state.offset[j]
        baselines.rows.mean[j] = current[NU, j]
    run_upward_pass(effects)
    update_scales_and_mu0(rng, effects)
    if effects.params.is_mixture or effects.params.is_nested:
        fill_standard_normal(rng, z[ATOM], effects.partition.scalars.count)
        fill_standard_normal(rng, z[THETA], unit_count)
        compute_atoms(effects, z[ATOM], current[ATOM])
        compute_unit_effects(effects, current[ATOM], z[THETA], current[THETA, :unit_count])
    if len(baselines.scale_moves) or _is_free(state, NU0):
        update_scales_and_mu0(rng, baselines)


@jit_kernel
def run_fallback_updates(rng: Generator, state: UnivariateEventState) -> None:
    """Run each non-centered move and then the centered update. This invalidates `state.z`."""
    for parameter in range(TAU_NU + 1):
        if _is_free(state, parameter):
            _run_noncentered_move(rng, state, parameter)
    _run_centered_update(rng, state)
    recompute_messages(state)
