"""The Metropolis-within-Gibbs sampler for binary or count repeated measures, under every G.

A sweep interweaves centred updates, which condition on the effects, with the non-centred updates of
`glmm_updates`, which use a Gaussian surrogate at a randomly chosen temperature.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_entry_point, jit_inline
from ..mcmc_steps import draw_index
from ..prior_records import FIXED
from .centred_updates import update_cov_given_effects
from .glmm_labels import update_glmm_labels
from .glmm_likelihood import (
    GlmmObservations,
    accumulate_moments,
    compute_corrections,
    compute_linear_predictor,
    update_overdispersion,
)
from .glmm_updates import (
    GlmmWorkspace,
    propagate_noise,
    update_global_scale,
    update_level,
    update_scales_noncentred,
)
from .hierarchy import (
    ALL_LEVELS,
    MultivariateState,
    pool_messages,
    run_upward_pass,
)
from .label_proposals import BatchProposals
from .marginal_mixture import MajorComponents
from .marginal_mixture_update import update_marginal_mixture
from .recording import (
    MultivariateOutput,
    MultivariateRecorder,
    record_draw,
)
from .scale_proposals import Preconditioners, record_coordinates
from .scale_updates import compute_log_sd_ratio
from .student_t import update_student_t

# Each sweep tempers the surrogate by one of these, chosen at random.
INVERSE_TEMPERATURES = (1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.2, 0.01)


class GlmmSampler(NamedTuple):
    state: MultivariateState
    data: GlmmObservations
    workspace: GlmmWorkspace
    label_proposals: BatchProposals
    components: MajorComponents | None  # with None, numba does not compile their updates
    preconditioners: Preconditioners
    recorder: MultivariateRecorder


@jit_inline
def _update_levels(
    rng: Generator, state: MultivariateState, data: GlmmObservations, workspace: GlmmWorkspace
) -> None:
    """Update each level's z by an independence proposal, and then by a random walk."""
    fixed, partition, n = state.fixed.regression, state.partition, len(workspace.correction)
    indices, cluster_count = workspace.regression_indices, partition.scalars.count
    for use_random_walk in range(2):
        step_size = use_random_walk * rng.uniform(0.3, 3.0)
        fixed_step = step_size * math.sqrt(state.variance.scalars.precision)
        update_level(rng, state, data, workspace, fixed, indices[0], len(fixed.scale), fixed_step)
        update_level(
            rng, state, data, workspace, state.clusters, partition.label, cluster_count, step_size
        )
        if state.variance.has_subject_effects:
            update_level(rng, state, data, workspace, state.subjects, indices[1], n, step_size)
    propagate_noise(state, data, workspace, workspace.correction)


@jit_inline
def _run_sweep(rng: Generator, sampler: GlmmSampler, schedule: np.ndarray) -> None:
    """On entry and on exit, every level's u, the effects and eta are consistent."""
    state, data, workspace = sampler.state, sampler.data, sampler.workspace
    inverse_temperature = INVERSE_TEMPERATURES[draw_index(rng, len(INVERSE_TEMPERATURES))]
    state.variance.x[-1] = -0.5 * math.log(inverse_temperature)
    if state.partition.is_dp:
        compute_corrections(data, inverse_temperature, workspace.correction)
        update_glmm_labels(rng, state, data, workspace, sampler.label_proposals)
        compute_linear_predictor(data, state.fixed.coefficients, workspace.effects)
        update_marginal_mixture(rng, state, sampler.components)
        pool_messages(state.messages, state.partition, state.clusters)
    if state.variance.is_student_t:
        update_student_t(rng, state.variance, state.clusters)
    if state.variance.all_tau_free:
        update_global_scale(rng, state, data, workspace.prior_mean_eta)
    update_cov_given_effects(rng, state)
    compute_corrections(data, inverse_temperature, workspace.correction)
    update_scales_noncentred(rng, state, data, workspace, sampler.preconditioners, schedule)
    _update_levels(rng, state, data, workspace)
    if data.overdispersion_prior.family != FIXED:
        update_overdispersion(rng, data)


@jit_entry_point
def run_glmm_sweeps(
    rng: Generator,
    sampler: GlmmSampler,
    schedules: np.ndarray,
    out: MultivariateOutput,
    coordinates: np.ndarray,
    thin: int,
) -> None:
    """Like `run_normal_sweeps`, but `out.sigma` receives the overdispersion.

    In warm-up it also accumulates the moments for `fit_surrogate`. With thin = 0 it only
    initializes the effects from their z.
    """
    state, data = sampler.state, sampler.data
    if state.partition.is_dp:
        pool_messages(state.messages, state.partition, state.clusters)
    if thin == 0:
        run_upward_pass(state, state.variance.x, ALL_LEVELS)
        propagate_noise(state, data, sampler.workspace, sampler.workspace.correction)
    for draw in range(len(coordinates)):
        for _ in range(thin):
            _run_sweep(rng, sampler, schedules[draw_index(rng, len(schedules))])
        if len(out.sigma):
            record_draw(rng, sampler.recorder, state, out, draw)
            out.sigma[draw] = data.scalars.overdispersion
        else:
            log_sd_ratio = compute_log_sd_ratio(state.variance)
            record_coordinates(
                sampler.preconditioners, log_sd_ratio, state.variance.x, coordinates[draw]
            )
            accumulate_moments(data)
