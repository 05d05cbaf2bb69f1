"""The state of the event-count sampler, and the construction and acceptance of its proposals.

The effects and the baselines are two hierarchies; the baselines have one atom per row. Proposals
are non-centered: changing one level also changes the levels below it, whose standardized residuals
under the surrogate stay fixed. A proposal is accepted jointly, or independently for each cluster,
unit or row.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from .event_likelihood import (
    NU_INTERCEPT,
    NU_PRECISION,
    NU_SLOPE,
    EventLikelihood,
    compute_correction,
    compute_corrections,
    compute_effect_message,
)
from .hierarchy import (
    UnivariateHierarchy,
    compute_atom_conditional,
    compute_row_conditional,
    compute_row_effects,
    compute_unit_conditional,
    run_upward_pass,
)
from .messages import compute_posterior

# The rows of `current` and `proposed`. The first three are the levels, and also index `z`.
ATOM, THETA, ETA, NU, CORRECTION = range(5)
# The rows of `nu_conditional`: under the surrogate, nu | eta ~ Normal(intercept + slope eta, sd).
INTERCEPT, SLOPE, SD = range(3)


class UnivariateEventState(NamedTuple):
    likelihood: EventLikelihood
    effects: UnivariateHierarchy
    baselines: UnivariateHierarchy
    row_start: np.ndarray  # unit i has the rows row_start[i] .. row_start[i + 1] - 1
    offset: np.ndarray  # X beta
    nu_conditional: np.ndarray
    current: np.ndarray
    proposed: np.ndarray
    z: np.ndarray  # the standardized residuals of `current`
    log_ratio: np.ndarray  # by cluster, unit or row; scratch space outside `update_level`
    margins: np.ndarray  # (2, row): scratch space for `accept_by_group`
    schedule: Any  # a mutable record of counters and update intervals


@jit_kernel
def recompute_messages(state: UnivariateEventState) -> None:
    """Recompute the messages and `nu_conditional`, after the surrogate, nu0 or tau_nu changes."""
    nu0, tau_nu = state.baselines.params.mu0, state.baselines.params.base_sd
    rows, surrogate = state.effects.rows, state.likelihood.surrogate
    conditional = state.nu_conditional
    for j in range(len(state.offset)):
        rows.precision[j], mean = compute_effect_message(state.likelihood, j, nu0, tau_nu)
        rows.mean[j] = mean - state.offset[j]
    for j in range(len(state.offset)):
        intercept, sd = compute_posterior(
            surrogate[NU_PRECISION, j], surrogate[NU_INTERCEPT, j], nu0, tau_nu**2
        )
        conditional[INTERCEPT, j], conditional[SD, j] = intercept, sd
        conditional[SLOPE, j] = -surrogate[NU_SLOPE, j] * surrogate[NU_PRECISION, j] * sd * sd
    run_upward_pass(state.effects)


@jit_kernel
def standardize_atoms(hierarchy: UnivariateHierarchy, atom: np.ndarray, z: np.ndarray) -> None:
    """Fill `z` with the standardized residuals of `atom`; the inverse of `compute_atoms`."""
    for k in range(hierarchy.partition.scalars.count):
        mean, sd = compute_atom_conditional(hierarchy, k)
        z[k] = (atom[k] - mean) / sd


@jit_kernel
def standardize_effects(state: UnivariateEventState) -> None:
    """Recompute `state.z` from `state.current`."""
    hierarchy, current = state.effects, state.current
    standardize_atoms(hierarchy, current[ATOM], state.z[ATOM])
    if hierarchy.params.is_mixture:
        for i, k in enumerate(hierarchy.partition.label):
            mean, sd = compute_unit_conditional(hierarchy, i, current[ATOM, k])
            state.z[THETA, i] = (current[THETA, i] - mean) / sd
    if hierarchy.params.is_nested:
        for j, i in enumerate(hierarchy.unit_index):
            mean, sd = compute_row_conditional(hierarchy, j, current[THETA, i])
            state.z[ETA, j] = (current[ETA, j] - state.offset[j] - mean) / sd


@jit_kernel
def propose_rows(state: UnivariateEventState, theta: np.ndarray) -> None:
    """Propose every row's eta and nu, given the unit effects `theta`."""
    eta, nu = state.proposed[ETA, : len(state.offset)], state.proposed[NU]
    compute_row_effects(state.effects, theta, state.z[ETA], eta)
    offset, slope = state.offset, state.nu_conditional[SLOPE]
    current_eta, current_nu = state.current[ETA], state.current[NU]
    for j in range(len(eta)):
        eta[j] += offset[j]
        nu[j] = current_nu[j] + slope[j] * (eta[j] - current_eta[j])


@jit_inline
def propose_unit_shift(state: UnivariateEventState, i: int, shift: float) -> float:
    """Propose unit i's theta, eta and nu for an atom that is larger by `shift`.

    Returns the change in the unit's log-likelihood correction.
    """
    hierarchy, current, proposed, change = state.effects, state.current, state.proposed, 0.0
    if hierarchy.params.is_mixture:
        shift *= hierarchy.unit_weight[i] / hierarchy.units.precision[i]
    proposed[THETA, i] = current[THETA, i] + shift
    for row in range(state.row_start[i], state.row_start[i + 1]):
        j = as_uint64(row)
        if hierarchy.params.is_nested:
            step = shift * hierarchy.row_weight[j] / hierarchy.rows.precision[j]
        else:
            step = shift
        proposed[ETA, j] = eta = current[ETA, j] + step
        proposed[NU, j] = nu = current[NU, j] + state.nu_conditional[SLOPE, j] * step
        proposed[CORRECTION, j] = compute_correction(state.likelihood, j, eta, nu)
        change += proposed[CORRECTION, j] - current[CORRECTION, j]
    return change


@jit_inline
def commit_unit(state: UnivariateEventState, i: int) -> None:
    """Copy unit i's proposed values, except its atom, to `state.current`."""
    current, proposed = state.current, state.proposed
    current[THETA, i] = proposed[THETA, i]
    for row in range(state.row_start[i], state.row_start[i + 1]):
        j = as_uint64(row)
        current[ETA, j], current[NU, j] = proposed[ETA, j], proposed[NU, j]
        current[CORRECTION, j] = proposed[CORRECTION, j]


@jit_inline
def _compute_proposed_corrections(state: UnivariateEventState) -> None:
    proposed = state.proposed
    compute_corrections(state.likelihood, proposed[ETA], proposed[NU], proposed[CORRECTION])


@jit_kernel
def accept_jointly(
    rng: Generator, state: UnivariateEventState, log_ratio: float, top_level: int
) -> bool:
    """Accept or reject the proposal at `top_level` and below, and return whether it is accepted.

    The log acceptance ratio is `log_ratio` plus the change in the log-likelihood correction.
    """
    _compute_proposed_corrections(state)
    row_count = len(state.offset)
    for j in range(row_count):
        log_ratio += state.proposed[CORRECTION, j] - state.current[CORRECTION, j]
    if not draw_acceptance(rng, log_ratio):
        return False
    for level in range(top_level, CORRECTION + 1):
        copy_values(state.proposed[level], state.current[level, :row_count])
    return True


@jit_inline
def _draw_acceptance_margins(rng: Generator, log_ratio: np.ndarray) -> None:
    """Overwrite each log acceptance ratio with a margin that is non-negative if it is accepted.

    The exponential distribution is memoryless, so the margin of an accepted proposal is reused as
    the next variate. Only a rejection requires a new draw.
    """
    start = 0
    while start < len(log_ratio):
        margin = rng.standard_exponential()
        for group in range(start, len(log_ratio)):
            margin += 0.0 if log_ratio[group] > 0 else log_ratio[group]
            log_ratio[group], start = margin, group + 1
            if not margin >= 0:
                break


@jit_inline
def _commit_accepted(margin: np.ndarray, proposed: np.ndarray, current: np.ndarray) -> None:
    for j in range(len(margin)):
        proposed_value, current_value = proposed[j], current[j]  # load both, to avoid a branch
        current[j] = proposed_value if margin[j] >= 0 else current_value


@jit_inline
def _broadcast_to_children(values: np.ndarray, parent_index: np.ndarray, out: np.ndarray) -> None:
    for j, k in enumerate(parent_index):
        out[j] = values[as_uint64(k)]


@jit_kernel
def accept_by_group(
    rng: Generator, state: UnivariateEventState, top_level: int, group_count: int
) -> None:
    """Accept or reject each member of `top_level` independently, with its descendants.

    A group's log acceptance ratio is its `state.log_ratio` plus the change in its correction.
    """
    _compute_proposed_corrections(state)
    unit_index, label = state.effects.unit_index, state.effects.partition.label
    margin = state.log_ratio[:group_count]
    proposed_correction, current_correction = state.proposed[CORRECTION], state.current[CORRECTION]
    for j, i in enumerate(unit_index):
        if top_level == ATOM:
            group = label[as_uint64(i)]
        elif top_level == THETA:
            group = i
        else:
            group = j
        margin[as_uint64(group)] += proposed_correction[j] - current_correction[j]
    _draw_acceptance_margins(rng, margin)
    for level in range(top_level, CORRECTION + 1):
        _commit_accepted(margin, state.proposed[level], state.current[level])
        if level < ETA:
            parent_index = label if level == ATOM else unit_index
            child_margin = state.margins[level, : len(parent_index)]
            _broadcast_to_children(margin, parent_index, child_margin)
            margin = child_margin
