"""Metropolis-Hastings updates for event counts, with proposals from the Gaussian surrogate.

Each proposal is reversible with respect to the surrogate posterior. Accepting it with probability
min(1, exp(change in the log-likelihood correction)) therefore targets the exact posterior, at a
cost that does not depend on the arm sizes. The standardized residuals of the lower levels are
conditioned on, which keeps the acceptance rate high for any number of rows.

A `step_size` of 0 selects an independence proposal, and a positive one a random walk.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, as_uint64, jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from ..partition.split_merge import apply_split_merge, propose_split_merge
from ..partition.state import (
    assign_unit,
    draw_donors,
    get_proposed_cluster,
    prepare_label_proposals,
    renumber_clusters,
)
from .binned_mixture import BinnedMixture
from .event_likelihood import (
    NU_INTERCEPT,
    NU_PRECISION,
    NU_SLOPE,
    SINGLE_ARM,
)
from .event_state import (
    ATOM,
    ETA,
    INTERCEPT,
    NU,
    SD,
    SLOPE,
    THETA,
    UnivariateEventState,
    accept_by_group,
    accept_jointly,
    commit_unit,
    propose_rows,
    propose_unit_shift,
    recompute_messages,
    standardize_atoms,
    standardize_effects,
)
from .hierarchy import (
    compute_atoms,
    compute_unit_conditional,
    compute_unit_effects,
    draw_singleton_atom,
    run_upward_pass,
)
from .label_ratios import (
    compute_reassignment_log_ratio,
    compute_split_merge_log_ratio,
    compute_split_messages,
    score_singletons,
)
from .marginal_mixture_update import (
    finish_mixture_update,
    get_hyperparameters,
    propose_mixture,
)
from .messages import draw_posterior
from .moderators import ModeratorState, apply_beta_step, draw_beta_step
from .reallocation import (
    Reallocation,
    finish_reallocation,
    propose_reallocation,
)
from .scale_updates import (
    get_scales,
    set_scales,
    update_mu0,
    update_scales_and_mu0,
)

_MAX_SCREENING_LOG_RATIO = 5.0


@jit_inline
def _rebuild_clusters(state: UnivariateEventState, unit_atom: np.ndarray) -> None:
    """After renumbering, set the clusters' atoms from `unit_atom` and recompute their messages."""
    for i, k in enumerate(state.effects.partition.label):
        state.current[ATOM, as_uint64(k)] = unit_atom[i]
    run_upward_pass(state.effects)


@jit_kernel
def update_labels(rng: Generator, state: UnivariateEventState) -> None:
    """Delayed-acceptance update of each unit's label (Christen and Fox 2005); invalidates `z`.

    The first stage uses the surrogate's ratio, so most rejections need no exact likelihood. That
    ratio is clipped, so that a poor surrogate cannot trap the chain. The second stage uses the
    remaining factor, and reuses the variate, which is uniform below the first stage's threshold.
    """
    hierarchy, partition = state.effects, state.effects.partition
    atom, unit_atom = state.current[ATOM], state.log_ratio
    prepare_label_proposals(rng, partition)
    score_singletons(hierarchy)
    log_uniform = state.z[ATOM]
    draw_donors(rng, partition, log_uniform)
    for i in range(len(partition.label)):
        k = get_proposed_cluster(partition, i)
        unit_atom[i] = atom[as_uint64(partition.label[i])]
        log_ratio = compute_reassignment_log_ratio(hierarchy, atom, i, k)
        first_stage = min(max(log_ratio, -_MAX_SCREENING_LOG_RATIO), _MAX_SCREENING_LOG_RATIO)
        margin = min(first_stage, 0.0) - log_uniform[i]
        if (k == partition.label[i]) | (margin <= 0):
            continue
        new_atom = atom[k] if partition.size[k] else draw_singleton_atom(rng, hierarchy, i)
        correction = propose_unit_shift(state, i, new_atom - unit_atom[i])
        if margin + log_ratio - first_stage + correction > 0:
            assign_unit(partition, i, k)
            commit_unit(state, i)
            atom[k] = unit_atom[i] = new_atom
    renumber_clusters(partition)
    _rebuild_clusters(state, unit_atom)


@jit_inline
def _propose_changed_units(state: UnivariateEventState, unit_atom: np.ndarray) -> float:
    """Propose the units whose `unit_atom` is new, and return the change in their correction."""
    atom, change = state.current[ATOM], 0.0
    for i, k in enumerate(state.effects.partition.label):
        if unit_atom[i] != atom[k]:
            change += propose_unit_shift(state, i, unit_atom[i] - atom[k])
    return change


@jit_inline
def _commit_changed_units(state: UnivariateEventState, unit_atom: np.ndarray) -> None:
    atom = state.current[ATOM]
    for i, k in enumerate(state.effects.partition.label):
        if unit_atom[i] != atom[k]:
            commit_unit(state, i)


@jit_kernel
def run_split_merge(rng: Generator, state: UnivariateEventState) -> None:
    """Delayed-acceptance split-merge: screen with the Gaussian surrogate, then draw the new atoms
    and correct with the exact likelihood."""
    hierarchy, partition, params = state.effects, state.effects.partition, state.effects.params
    atom, unit_atom = state.current[ATOM], state.log_ratio
    proposal = propose_split_merge(rng, partition)
    p_a, m_a, p_b, m_b = messages = compute_split_messages(hierarchy, proposal)
    if not draw_acceptance(rng, compute_split_merge_log_ratio(hierarchy, proposal, messages)):
        return
    if not proposal.is_split:
        p_a, m_a = p_a + p_b, (p_a * m_a + p_b * m_b) / (p_a + p_b)
    first_atom = draw_posterior(rng, p_a, m_a, params.mu0, params.base_sd**2)
    second_atom = draw_posterior(rng, p_b, m_b, params.mu0, params.base_sd**2)
    for i, k in enumerate(partition.label):
        unit_atom[i] = first_atom if (k == proposal.first) | (k == proposal.second) else atom[k]
    for position in range(proposal.moved_count):
        unit_atom[partition.scratch[position]] = second_atom
    if draw_acceptance(rng, _propose_changed_units(state, unit_atom)):
        _commit_changed_units(state, unit_atom)
        apply_split_merge(partition, proposal)
        _rebuild_clusters(state, unit_atom)


@jit_kernel
def update_mixture(rng: Generator, state: UnivariateEventState, mixture: BinnedMixture) -> None:
    """Run `marginal_mixture_update`, given the standardized residuals of the units and rows."""
    hierarchy, theta = state.effects, state.proposed[THETA]
    standardize_effects(state)
    previous = get_hyperparameters(hierarchy)
    log_ratio = propose_mixture(rng, mixture, hierarchy, state.current[ATOM])
    for i, slot in enumerate(mixture.unit_slot):
        mean, sd = compute_unit_conditional(hierarchy, i, mixture.location[as_uint64(slot)])
        theta[i] = mean + sd * state.z[THETA, i]
    propose_rows(state, theta)
    is_accepted = accept_jointly(rng, state, log_ratio, as_int64(THETA))
    finish_mixture_update(mixture, hierarchy, state.current[ATOM], previous, is_accepted)


@jit_kernel
def run_downward_pass(state: UnivariateEventState, top_level: int) -> None:
    """Fill `state.proposed` at `top_level` and below from the standardized residuals `z`."""
    hierarchy, current, proposed = state.effects, state.current, state.proposed
    theta = proposed[THETA, : len(hierarchy.partition.label)]
    if top_level == ATOM:
        compute_atoms(hierarchy, state.z[ATOM], proposed[ATOM])
    if top_level < ETA:
        atom = proposed[ATOM] if top_level == ATOM else current[ATOM]
        compute_unit_effects(hierarchy, atom, state.z[THETA], theta)
    propose_rows(state, proposed[THETA] if top_level < ETA else current[THETA])


@jit_kernel
def update_allocation(
    rng: Generator,
    state: UnivariateEventState,
    moderators: ModeratorState | None,
    reallocation: Reallocation,
) -> None:
    """Run the update in `reallocation`, given the standardized residuals of the units and rows.

    The surrogate's ratio and the correction enter one test. A first stage on the surrogate alone
    would reject a distant mode whose probability the surrogate understates.
    """
    hierarchy, offset, atom = state.effects, state.offset, state.current[ATOM]
    standardize_effects(state)
    log_ratio = propose_reallocation(rng, reallocation, hierarchy, moderators, offset, atom)
    run_downward_pass(state, as_int64(THETA))
    is_accepted = accept_jointly(rng, state, log_ratio, as_int64(THETA))
    finish_reallocation(reallocation, hierarchy, moderators, offset, atom, is_accepted)


@jit_inline
def initialize_at_mode(rng: Generator, state: UnivariateEventState) -> None:
    """Move to the surrogate posterior's mode given the hyperparameters; `z` must be 0.

    From a state far in the surrogate's tail, an independence proposal would never be accepted.
    """
    run_downward_pass(state, as_int64(ATOM))
    conditional, proposed = state.nu_conditional, state.proposed
    for j in range(len(state.offset)):
        proposed[NU, j] = conditional[INTERCEPT, j] + conditional[SLOPE, j] * proposed[ETA, j]
    accept_jointly(rng, state, math.inf, as_int64(ATOM))


@jit_kernel
def update_effect_hyperparameters(rng: Generator, state: UnivariateEventState) -> bool:
    """Update mu0 and the scales; return whether accepted. Requires and preserves a valid `z`."""
    hierarchy, params = state.effects, state.effects.params
    previous_mu0, previous_scales = params.mu0, get_scales(hierarchy)
    update_scales_and_mu0(rng, hierarchy)
    run_downward_pass(state, as_int64(ATOM))
    if accept_jointly(rng, state, 0.0, as_int64(ATOM)):
        return True
    params.mu0 = previous_mu0
    set_scales(hierarchy, previous_scales)
    if params.is_mixture or params.is_nested:
        run_upward_pass(hierarchy)
    return False


@jit_kernel
def update_coefficients(
    rng: Generator, state: UnivariateEventState, moderators: ModeratorState | None, step_size: float
) -> bool:
    """Update mu0 and any beta; return whether accepted. Requires and preserves a valid `z`."""
    hierarchy, previous_mu0 = state.effects, state.effects.params.mu0
    log_ratio = 0.0
    if moderators is not None:
        log_ratio = draw_beta_step(rng, hierarchy, moderators, step_size)
        apply_beta_step(moderators, 1.0, state.offset, hierarchy.rows.mean)
        run_upward_pass(hierarchy)
    update_mu0(rng, hierarchy)
    run_downward_pass(state, as_int64(ATOM))
    if accept_jointly(rng, state, log_ratio, as_int64(ATOM)):
        return True
    hierarchy.params.mu0 = previous_mu0
    if moderators is not None:
        apply_beta_step(moderators, -1.0, state.offset, hierarchy.rows.mean)
        run_upward_pass(hierarchy)
    return False


@jit_inline
def _propose_residual(rng: Generator, z: float, step_size: float) -> tuple[float, float]:
    """Return a proposed standardized residual, and its log acceptance ratio under the surrogate.

    The random walk is on asinh(z), so that it returns quickly from the surrogate's far tail.
    """
    if not step_size:
        return rng.standard_normal(), 0.0
    new_z = math.sinh(math.asinh(z) + step_size * rng.standard_normal())
    return new_z, 0.5 * (z * z - new_z * new_z + math.log((1 + new_z * new_z) / (1 + z * z)))


@jit_kernel
def update_level(rng: Generator, state: UnivariateEventState, level: int, step_size: float) -> None:
    """Update each atom, unit or row of `level` independently; a row's eta and nu are one block.

    Requires a valid `z` at `level` and below, and preserves it below `level`.
    """
    hierarchy, row_count = state.effects, len(state.offset)
    if level == ATOM:
        group_count = hierarchy.partition.scalars.count
    elif level == THETA:
        group_count = len(hierarchy.partition.label)
    else:
        group_count = row_count
    for group in range(group_count):
        state.log_ratio[group] = 0.0
        if level < ETA or hierarchy.params.is_nested:
            z, log_ratio = _propose_residual(rng, state.z[level, group], step_size)
            state.z[level, group], state.log_ratio[group] = z, log_ratio
    run_downward_pass(state, level)
    if level == ETA and state.likelihood.link != SINGLE_ARM:
        conditional, proposed = state.nu_conditional, state.proposed
        for j in range(row_count):
            mean = conditional[INTERCEPT, j] + conditional[SLOPE, j] * proposed[ETA, j]
            sd = conditional[SD, j]
            z, log_ratio = _propose_residual(rng, (proposed[NU, j] - mean) / sd, step_size)
            proposed[NU, j] = mean + sd * z
            state.log_ratio[j] += log_ratio
    accept_by_group(rng, state, level, group_count)


@jit_kernel
def update_baseline_hyperparameters(rng: Generator, state: UnivariateEventState) -> bool:
    """Update nu0 and tau_nu given the effects, and return whether the proposal is accepted."""
    baselines, surrogate, row_count = state.baselines, state.likelihood.surrogate, len(state.offset)
    params, current, z = baselines.params, state.current, state.log_ratio
    for j in range(row_count):
        baselines.rows.precision[j] = surrogate[NU_PRECISION, j]
        baselines.rows.mean[j] = (
            surrogate[NU_INTERCEPT, j] - surrogate[NU_SLOPE, j] * current[ETA, j]
        )
    previous = params.mu0, params.base_sd
    standardize_atoms(baselines, current[NU], z)
    update_scales_and_mu0(rng, baselines)
    compute_atoms(baselines, z, state.proposed[NU])
    copy_values(current[ETA], state.proposed[ETA, :row_count])
    if accept_jointly(rng, state, 0.0, as_int64(NU)):
        recompute_messages(state)
        return True
    params.mu0, params.base_sd = previous
    return False
