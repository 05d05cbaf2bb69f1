"""Delayed-acceptance label updates for binary or count outcomes.

The first stage is the update in `label_proposals`, which is reversible under the Gaussian
surrogate. The second corrects it with the exact likelihood, holding the z of the subject effect
fixed; see `glmm_updates`.
"""

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import draw_acceptance
from ..partition.state import assign_unit
from .glmm_likelihood import (
    GlmmObservations,
    compute_log_likelihood,
    compute_log_surrogate,
    compute_shape,
)
from .glmm_updates import GlmmWorkspace
from .hierarchy import ALL_LEVELS, MultivariateState, run_upward_pass
from .label_proposals import (
    BatchProposals,
    propose_labels,
    reassign_subject,
    shuffle_batches,
)
from .labels import (
    compact_labels_and_atoms,
    copy_atom_to_cluster,
    prepare_label_update,
)
from .regressions import draw_single_effect


@jit_inline
def _propagate_atom_shift(state: MultivariateState, i: int, shifts: np.ndarray) -> None:
    """Given the shift s of subject i's atom in shifts[0], write those of its u and theta.

    With z fixed, u shifts by -precision L' A s, where L is the within-cluster factor and A is the
    Z'Z block of the subject's message.
    """
    atom_shift, u_shift, theta_shift = shifts[0], shifts[1], shifts[2]
    variance, cross, p = state.variance, state.messages.cross, len(atom_shift)
    factor = variance.within_factor
    for a in range(p):
        theta_shift[a] = u_shift[a] = 0.0
    if variance.has_subject_effects:
        for a in range(p):
            for b in range(p):
                for c in range(p):
                    u_shift[a] -= (
                        variance.scalars.precision * factor[b, a] * cross[b, c, i] * atom_shift[c]
                    )
    for a in range(p):
        theta_shift[a] = atom_shift[a]
        for b in range(p):
            theta_shift[a] += factor[a, b] * u_shift[b]


@jit_inline
def _compute_shifted_correction(
    data: GlmmObservations,
    i: int,
    theta_shift: np.ndarray,
    inverse_temperature: float,
    shape: tuple[float, float],
) -> float:
    """Return subject i's log-likelihood correction at theta + theta_shift."""
    total = 0.0
    for j in range(data.subject_offsets[i], data.subject_offsets[i + 1]):
        eta = data.eta[j]
        for a in range(len(theta_shift)):
            eta += data.design[a, j] * theta_shift[a]
        exact = compute_log_likelihood(data, j, eta, shape)
        total += exact - inverse_temperature * compute_log_surrogate(data, j, eta)
    return total


@jit_inline
def _run_second_stage(
    rng: Generator,
    state: MultivariateState,
    data: GlmmObservations,
    workspace: GlmmWorkspace,
    i: int,
    previous_label: int,
    shape: tuple[float, float],
) -> None:
    """Accept subject i's new label by the change in its correction, or restore `previous_label`."""
    k, atoms, shifts = state.partition.label[i], state.clusters.effect, workspace.shifts
    is_singleton = state.partition.size[k] == 1
    if k == previous_label and not is_singleton:
        return
    if is_singleton:
        draw_single_effect(rng, state.messages, i, state.variance.between_factor)
    for a in range(len(atoms)):
        proposed_atom = state.messages.effect[a, i] if is_singleton else atoms[a, k]
        shifts[0, a] = proposed_atom - atoms[a, previous_label]
    _propagate_atom_shift(state, i, shifts)
    inverse_temperature = state.variance.scalars.precision
    correction = _compute_shifted_correction(data, i, shifts[2], inverse_temperature, shape)
    if not draw_acceptance(rng, correction - workspace.correction[i]):
        assign_unit(state.partition, i, previous_label)
        return
    workspace.correction[i] = correction
    if state.variance.has_subject_effects:
        for a in range(len(atoms)):
            state.subjects.u[a, i] += shifts[1, a]
    for a in range(len(atoms)):
        workspace.effects[a, i] += shifts[2, a]
    if is_singleton:
        copy_atom_to_cluster(state, i, k)


@jit_kernel
def update_glmm_labels(
    rng: Generator,
    state: MultivariateState,
    data: GlmmObservations,
    workspace: GlmmWorkspace,
    proposals: BatchProposals,
) -> None:
    """Update every label and `workspace.effects`. The caller must recompute eta."""
    partition, shape = state.partition, compute_shape(data)
    run_upward_pass(state, state.variance.x, ALL_LEVELS)
    prepare_label_update(rng, state, proposals.singleton_log_marginal)
    shuffle_batches(rng, proposals)
    for batch_index in range(proposals.batch_count):
        batch = proposals.order[batch_index :: proposals.batch_count]
        propose_labels(rng, state, proposals, batch)
        for lane, i in enumerate(batch):
            previous_label = partition.label[i]
            reassign_subject(rng, state, proposals, i, lane)
            _run_second_stage(rng, state, data, workspace, i, previous_label, shape)
    compact_labels_and_atoms(state)
