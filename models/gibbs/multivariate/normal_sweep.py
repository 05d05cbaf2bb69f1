"""The partially collapsed Gibbs sampler for normal repeated measures, under every G.

A sweep updates the partition or the Student t scales, then the variance parameters with all effects
marginalized, and then draws the effects jointly. For a DP mixture with many subjects it starts with
updates that condition on the effects.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_entry_point, jit_inline
from ..partition.split_merge import draw_split_merge_count
from .centred_updates import (
    update_cov_given_effects,
    update_sigma_given_effects,
)
from .hierarchy import (
    ALL_LEVELS,
    MultivariateState,
    draw_upper_levels,
    pool_messages,
    run_downward_pass,
    run_upward_pass,
)
from .label_proposals import BatchProposals
from .labels import run_split_merge, update_labels
from .marginal_mixture import MajorComponents
from .marginal_mixture_update import update_marginal_mixture
from .recording import (
    MultivariateOutput,
    MultivariateRecorder,
    record_draw,
)
from .regressions import RegressionBatch, factorize_batch
from .scale_proposals import Preconditioners, record_coordinates
from .scale_updates import compute_log_sd_ratio, update_scales
from .student_t import update_student_t


class LinearMixedSampler(NamedTuple):
    state: MultivariateState
    compressed_state: MultivariateState  # for `update_scales`; it may be `state` itself
    preconditioners: Preconditioners
    split_merge_candidates: RegressionBatch
    label_proposals: BatchProposals
    components: MajorComponents | None  # with None, numba does not compile their updates
    is_large_mixture: bool
    recorder: MultivariateRecorder


@jit_inline
def _update_partition(
    rng: Generator, state: MultivariateState, proposals: BatchProposals, candidates: RegressionBatch
) -> None:
    update_labels(rng, state, proposals)
    for _ in range(draw_split_merge_count(rng, state.partition)):
        run_split_merge(rng, state, candidates)


@jit_inline
def _update_given_effects(
    rng: Generator, state: MultivariateState, components: MajorComponents | None
) -> None:
    """Run the DP mixture's updates that condition on theta, then redraw the upper levels."""
    if components is None:
        return
    update_sigma_given_effects(rng, state)
    update_marginal_mixture(rng, state, components)
    update_cov_given_effects(rng, state)
    run_upward_pass(state, state.variance.x, ALL_LEVELS)
    draw_upper_levels(rng, state)


@jit_entry_point
def run_normal_sweeps(
    rng: Generator,
    sampler: LinearMixedSampler,
    schedules: np.ndarray,
    out: MultivariateOutput,
    coordinates: np.ndarray,
    thin: int,
) -> None:
    """Run len(coordinates) * thin sweeps, and record every `thin`-th state in `out`.

    In warm-up `out` is empty, and the preconditioners' y are written to `coordinates` instead.
    """
    state, is_recording = sampler.state, len(out.sigma) > 0
    partition, variance, compressed = state.partition, state.variance, sampler.compressed_state
    # Under normal effects no update conditions on the effects, so they are drawn only for output.
    needs_effects = partition.is_dp or variance.is_student_t
    if partition.is_dp:
        pool_messages(state.messages, partition, state.clusters)
    logp = run_upward_pass(state, variance.x, ALL_LEVELS)
    run_downward_pass(rng, state)
    for draw in range(len(coordinates)):
        for sweep in range(thin):
            if sampler.is_large_mixture:
                _update_given_effects(rng, state, sampler.components)
            if partition.is_dp:
                _update_partition(
                    rng, state, sampler.label_proposals, sampler.split_merge_candidates
                )
            if variance.is_student_t:
                update_student_t(rng, variance, state.clusters)
            if needs_effects:
                logp = run_upward_pass(state, variance.x, not variance.has_subject_effects)
            logp = update_scales(rng, compressed, sampler.preconditioners, schedules, logp)
            if needs_effects or (is_recording and sweep == thin - 1):
                count, precision = partition.scalars.count, variance.scalars.precision
                # With compression, `update_scales` has factorized only the pseudo-subjects.
                if compressed.partition.scalars.count != count:
                    factorize_batch(state.clusters, count, variance.between_factor, precision)
                run_downward_pass(rng, state)
        if is_recording:
            record_draw(rng, sampler.recorder, state, out, draw)
        else:
            log_sd_ratio = compute_log_sd_ratio(variance)
            record_coordinates(sampler.preconditioners, log_sd_ratio, variance.x, coordinates[draw])
