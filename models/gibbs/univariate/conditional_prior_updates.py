"""Updates of skew-t effects and of mixture priors, for event counts.

As in `surrogate_updates`, a reversible update under the Gaussian surrogate is the proposal, the
effects follow it with their standardized residuals fixed, and the exact likelihood corrects it.
"""

from numpy.random import Generator

from ...jit.decorators import as_int64, jit_inline, jit_kernel
from ...jit.elementary import exp, invert_log_normal_cdf, log, log_normal_cdf
from ..array_helpers import copy_values
from ..mcmc_steps import draw_index
from .event_state import (
    ATOM,
    UnivariateEventState,
    accept_jointly,
    standardize_effects,
)
from .messages import GaussianMessages
from .moderators import ModeratorState
from .prior_components import (
    PriorComponents,
    set_component,
    update_component,
)
from .skew_t import (
    HALF_T,
    LOG_QUANTILE,
    POINT_MASS,
    SAVED_HALF_T,
    SAVED_WEIGHT,
    WEIGHT,
    SkewTState,
    compute_half_t_conditionals,
    draw_half_t,
    draw_weights,
    get_parameters,
    set_conditional_prior,
)
from .skew_t_parameters import update_parameters
from .surrogate_updates import run_downward_pass, update_coefficients, update_level

_CENTERED_UPDATE_PROBABILITY = 0.3


@jit_inline
def _reflect_log_quantile(log_quantile: float, is_reflected: bool) -> float:
    return log(max(1 - exp(log_quantile), 1e-300)) if is_reflected else log_quantile


@jit_inline
def _update_parameters_by_surrogate(
    rng: Generator, state: UnivariateEventState, skew_t: SkewTState
) -> None:
    """Update the skew-t parameters, given the quantile of each V in its surrogate conditional.

    The quantiles are uniform and independent of the parameters under the surrogate. They are
    reflected if skew changes sign, so that the atoms change little and the correction is small.
    """
    hierarchy, latent = state.effects, skew_t.latent
    half_t, log_quantile = latent[HALF_T], latent[LOG_QUANTILE]
    previous = get_parameters(hierarchy, skew_t)
    standardize_effects(state)
    copy_values(latent[WEIGHT], latent[SAVED_WEIGHT])
    copy_values(half_t, latent[SAVED_HALF_T])
    mean, sd = compute_half_t_conditionals(skew_t, hierarchy.clusters, 1.0, previous)
    for k in range(len(half_t)):
        log_quantile[k] = log_normal_cdf(mean[k] - half_t[k] / sd[k]) - log_normal_cdf(mean[k])
    p = update_parameters(rng, hierarchy, skew_t, hierarchy.clusters, 1.0)
    if p == previous:
        return
    is_reflected = (p.skew < 0) != (previous.skew < 0)
    mean, sd = compute_half_t_conditionals(skew_t, hierarchy.clusters, 1.0, p)
    for k in range(len(half_t)):
        half_t[k] = _reflect_log_quantile(log_quantile[k], is_reflected) + log_normal_cdf(mean[k])
    for k in range(len(half_t)):
        half_t[k] = sd[k] * (mean[k] - invert_log_normal_cdf(half_t[k]))
    set_conditional_prior(hierarchy, skew_t, p)
    run_downward_pass(state, as_int64(ATOM))
    if not accept_jointly(rng, state, 0.0, as_int64(ATOM)):
        copy_values(latent[SAVED_WEIGHT], latent[WEIGHT])
        copy_values(latent[SAVED_HALF_T], half_t)
        set_conditional_prior(hierarchy, skew_t, previous)


@jit_kernel
def update_skew_t(rng: Generator, state: UnivariateEventState, skew_t: SkewTState) -> None:
    """Update skew, df and the latent variables. This invalidates `state.z`."""
    hierarchy, atom = state.effects, state.current[ATOM]
    _update_parameters_by_surrogate(rng, state, skew_t)
    # V determines its atom as |skew| tends to 1, so each atom is proposed with V marginalized.
    p = get_parameters(hierarchy, skew_t)
    draw_half_t(rng, skew_t, hierarchy.clusters, 1.0, p)
    set_conditional_prior(hierarchy, skew_t, p)
    update_level(rng, state, as_int64(ATOM), 0.0)
    # The update given the atoms mixes more slowly, but does not need an accurate surrogate.
    point_masses = GaussianMessages(skew_t.latent[POINT_MASS], atom)
    if rng.random() < _CENTERED_UPDATE_PROBABILITY:
        p = update_parameters(rng, hierarchy, skew_t, point_masses, 1.0)
    draw_half_t(rng, skew_t, point_masses, 1.0, p)
    draw_weights(rng, hierarchy, skew_t, atom, p)


@jit_kernel
def update_prior_component(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    components: PriorComponents,
) -> None:
    """Update one coefficient's component, at random, jointly with beta and mu0."""
    row = draw_index(rng, len(components.term))
    previous = components.current[row]
    standardize_effects(state)
    update_component(rng, state.effects, moderators, components, row)
    if not update_coefficients(rng, state, moderators, 0.0):
        set_component(state.effects, moderators, components, row, previous)
