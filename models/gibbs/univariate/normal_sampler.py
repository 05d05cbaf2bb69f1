"""The collapsed Gibbs sampler for normally distributed estimates.

The row messages are the exact likelihood, with mean y_j - X_j beta and precision 1 / se_j². Rows
with correlated errors are first rotated to independence. A sweep updates the labels, then the
scales, beta and mu0 with all effects marginalized, and then draws the atoms. No update conditions
on the unit or row effects, so they are drawn only for recorded draws.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_entry_point, jit_inline, jit_kernel
from ...likelihoods.estimates import EstimateLikelihood
from ...model import Model
from ..adaptive_proposal import ADAPTATION_SWEEPS, AdaptiveProposal, restart_adaptation
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from ..partition.split_merge import (
    apply_split_merge,
    draw_split_merge_count,
    propose_split_merge,
)
from ..partition.state import (
    assign_unit,
    draw_donors,
    get_proposed_cluster,
    prepare_label_proposals,
    renumber_clusters,
)
from ..vectorized_draws import fill_standard_normal
from .adaptive_scale_update import create_scale_proposal, update_scales_adaptively
from .binned_mixture import BinnedMixture
from .chain import UnivariateChain, initialize_conditional_priors
from .hierarchy import (
    UnivariateHierarchy,
    compute_atoms,
    compute_row_effects,
    compute_unit_effects,
    draw_singleton_atom,
    run_upward_pass,
    update_student_t,
)
from .label_ratios import (
    compute_reassignment_log_ratio,
    compute_split_merge_log_ratio,
    compute_split_messages,
    score_singletons,
)
from .marginal_mixture_update import (
    advance_mixture_schedule,
    finish_mixture_update,
    get_hyperparameters,
    propose_mixture,
)
from .messages import GaussianMessages
from .moderators import ModeratorState, apply_beta_step, draw_beta_step
from .prior_components import PriorComponents, update_component
from .reallocation import (
    Reallocation,
    finish_reallocation,
    is_reallocation_due,
    propose_reallocation,
)
from .recording import (
    ROW_SD_COLUMN,
    UnivariateOutput,
    record_population,
)
from .scale_updates import update_mu0
from .skew_t import (
    SkewTState,
    draw_half_t,
    draw_weights,
    get_parameters,
    record_skew_t,
    set_conditional_prior,
)
from .skew_t_parameters import update_parameters


class UnivariateNormalState(NamedTuple):
    effects: UnivariateHierarchy
    offset: np.ndarray  # X beta
    atom: np.ndarray
    variates: np.ndarray  # scratch space for random variates
    scale_proposal: AdaptiveProposal


class UnivariateNormalChain(UnivariateChain):
    """One chain for estimates with normal sampling errors."""

    mixture_move_factor = 35

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        likelihood: EstimateLikelihood,
    ) -> None:
        estimates, data_scale = likelihood.compute_estimates(), likelihood.moments.total_sd
        precision = np.ones(len(estimates.y)) if "sigma" in model.priors else estimates.se**-2
        rows = GaussianMessages(precision, estimates.y)
        if rotation := likelihood.rotation:
            independent_y = rotation.decorrelate_rows(estimates.y[:, None])[:, 0]
            rows = GaussianMessages(1 / rotation.variance, independent_y)
        super().__init__(model, rng, init_single_cluster, rows, data_scale, rotation)
        partition = self.hierarchy.partition
        atom, variates = np.zeros((2, max(len(partition.weight), len(precision))))
        has_latent_priors = "df" in model.priors or self.components is not None
        proposal = create_scale_proposal(self.hierarchy, has_latent_priors)
        self.state = UnivariateNormalState(self.hierarchy, self.offset, atom, variates, proposal)
        self.warm_up_sweeps = 100 + min(model.n_units, 1000) if partition.is_dp else 30
        if self.skew_t is not None or proposal.free_index.size:
            self.warm_up_sweeps = ADAPTATION_SWEEPS

    def run_sweeps(self, out: UnivariateOutput, thin: int, warm_up: bool) -> None:
        warm_up_sweeps = self.warm_up_sweeps if warm_up else 0
        if warm_up:
            restart_adaptation(self.state.scale_proposal)
        run_sampler(
            self.rng,
            self.state,
            self.moderators,
            self.mixture,
            self.skew_t,
            self.components,
            self.reallocation,
            out,
            warm_up_sweeps,
            thin,
        )


@jit_inline
def _reassign_units(
    rng: Generator, hierarchy: UnivariateHierarchy, atom: np.ndarray, log_uniform: np.ndarray
) -> None:
    """Metropolis-Hastings update of each unit's label, proposed from its conditional prior."""
    partition = hierarchy.partition
    draw_donors(rng, partition, log_uniform)
    for i in range(len(partition.label)):
        k = get_proposed_cluster(partition, i)
        is_accepted = log_uniform[i] < compute_reassignment_log_ratio(hierarchy, atom, i, k)
        if (partition.size[as_uint64(k)] == 0) & is_accepted:
            atom[k] = draw_singleton_atom(rng, hierarchy, i)
        assign_unit(partition, i, k, is_accepted)


@jit_kernel
def _update_partition(rng: Generator, state: UnivariateNormalState) -> None:
    """Run the single-unit and split-merge updates. This invalidates `state.atom`."""
    hierarchy, partition = state.effects, state.effects.partition
    prepare_label_proposals(rng, partition)
    score_singletons(hierarchy)
    _reassign_units(rng, hierarchy, state.atom, state.variates)
    renumber_clusters(partition)
    run_upward_pass(hierarchy)
    for _ in range(draw_split_merge_count(rng, partition)):
        proposal = propose_split_merge(rng, partition)
        messages = compute_split_messages(hierarchy, proposal)
        if draw_acceptance(rng, compute_split_merge_log_ratio(hierarchy, proposal, messages)):
            apply_split_merge(partition, proposal)
            run_upward_pass(hierarchy)


@jit_kernel
def update_allocation(
    rng: Generator,
    state: UnivariateNormalState,
    moderators: ModeratorState | None,
    reallocation: Reallocation,
) -> None:
    """Run the update in `reallocation`. Requires and preserves a valid `state.atom`."""
    hierarchy, offset, atom = state.effects, state.offset, state.atom
    log_ratio = propose_reallocation(rng, reallocation, hierarchy, moderators, offset, atom)
    is_accepted = draw_acceptance(rng, log_ratio)
    finish_reallocation(reallocation, hierarchy, moderators, offset, atom, is_accepted)


@jit_inline
def _update_skew_t(rng: Generator, hierarchy: UnivariateHierarchy, skew_t: SkewTState) -> None:
    """Update the skew-t parameters and V, with the atoms marginalized."""
    messages, error_precision = hierarchy.clusters, hierarchy.params.error_precision
    parameters = update_parameters(rng, hierarchy, skew_t, messages, error_precision)
    draw_half_t(rng, skew_t, messages, error_precision, parameters)
    set_conditional_prior(hierarchy, skew_t, parameters)


@jit_inline
def _record_draw(
    rng: Generator,
    hierarchy: UnivariateHierarchy,
    atom: np.ndarray,
    z: np.ndarray,
    out: UnivariateOutput,
    draw: int,
) -> None:
    """Draw the unit and row effects given the atoms, and store the state at index `draw`."""
    theta = out.trace.theta[draw]
    fill_standard_normal(rng, z, len(theta) if hierarchy.params.is_mixture else 0)
    compute_unit_effects(hierarchy, atom, z, theta)
    if hierarchy.params.is_nested:
        fill_standard_normal(rng, z, len(hierarchy.unit_index))
        compute_row_effects(hierarchy, theta, z, out.theta_row[draw])
    out.nuisance[draw, ROW_SD_COLUMN] = hierarchy.params.row_sd
    record_population(rng, hierarchy, atom, out.trace, draw)


@jit_kernel
def _sample_draws(
    rng: Generator,
    state: UnivariateNormalState,
    moderators: ModeratorState | None,
    mixture: BinnedMixture | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
    reallocation: Reallocation | None,
    out: UnivariateOutput,
    warm_up_sweeps: int,
    thin: int,
) -> None:
    """Run the sampling loop.

    It is separate from `run_sampler` because numba counts references to arrays in an entry point,
    but not in a kernel.
    """
    hierarchy, atom, z = state.effects, state.atom, state.variates
    for draw in range(len(out.nuisance)):
        for sweep in range(thin + (warm_up_sweeps if draw == 0 else 0)):
            # The first warm-up sweep skips the labels, because no atoms have been drawn yet.
            if hierarchy.partition.is_dp and (sweep or draw or not warm_up_sweeps):
                if mixture is not None and advance_mixture_schedule(mixture):
                    previous = get_hyperparameters(hierarchy)
                    is_accepted = draw_acceptance(
                        rng, propose_mixture(rng, mixture, hierarchy, atom)
                    )
                    finish_mixture_update(mixture, hierarchy, atom, previous, is_accepted)
                if reallocation is not None and is_reallocation_due(rng, hierarchy):
                    update_allocation(rng, state, moderators, reallocation)
                _update_partition(rng, state)
            update_scales_adaptively(rng, hierarchy, state.scale_proposal, moderators)
            if components is not None:
                for row in range(len(components.term)):
                    update_component(rng, hierarchy, moderators, components, row)
            if moderators is not None:
                draw_beta_step(rng, hierarchy, moderators, 0.0)
                apply_beta_step(moderators, 1.0, state.offset, hierarchy.rows.mean)
                run_upward_pass(hierarchy)
                copy_values(moderators.beta, out.beta[draw])
            if moderators is not None or components is not None:
                update_mu0(rng, hierarchy)
            if skew_t is not None:
                _update_skew_t(rng, hierarchy, skew_t)
            fill_standard_normal(rng, z, hierarchy.partition.scalars.count)
            compute_atoms(hierarchy, z, atom)
            if hierarchy.params.is_student_t:
                update_student_t(rng, hierarchy, atom)
            if skew_t is not None:
                draw_weights(rng, hierarchy, skew_t, atom, get_parameters(hierarchy, skew_t))
        _record_draw(rng, hierarchy, atom, z, out, draw)
        if skew_t is not None:
            record_skew_t(rng, hierarchy, skew_t, out.trace, draw)


@jit_entry_point
def run_sampler(
    rng: Generator,
    state: UnivariateNormalState,
    moderators: ModeratorState | None,
    mixture: BinnedMixture | None,
    skew_t: SkewTState | None,
    components: PriorComponents | None,
    reallocation: Reallocation | None,
    out: UnivariateOutput,
    warm_up_sweeps: int,
    thin: int,
) -> None:
    """Initialize the messages, discard `warm_up_sweeps`, and record every `thin`-th state."""
    initialize_conditional_priors(state.effects, moderators, skew_t, components)
    run_upward_pass(state.effects)
    _sample_draws(
        rng, state, moderators, mixture, skew_t, components, reallocation, out, warm_up_sweeps, thin
    )
