"""Metropolis-Hastings updates of the parameters and effects, for binary or count outcomes.

The posterior is that of the Gaussian model whose likelihood is the surrogate, times
exp(correction), where the correction is the exact log-likelihood minus the surrogate. Under the
Gaussian model each level's z is standard normal, independently of the levels above. So the updates
are non-centred: a parameter moves with every z below it fixed, and the acceptance ratio is the
Gaussian model's ratio times exp(change in correction).

The Gaussian model's precision 1 / sigma² serves as the surrogate's inverse temperature, and every
value leaves the posterior invariant. Near 0 the effects move as under their prior, which lets the
chain leave regions where the surrogate is poor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from .glmm_likelihood import (
    GlmmObservations,
    compute_corrections,
    compute_linear_predictor,
    sum_log_likelihood,
)
from .hierarchy import (
    ALL_LEVELS,
    MultivariateState,
    compute_subject_residuals,
    constrain_variance,
    run_upward_pass,
    solve_upper_levels,
)
from .regressions import (
    RegressionBatch,
    compute_residuals,
    solve_effects,
    standardize_effects,
)
from .scale_proposals import Preconditioners, ScaleMove, rescale_tau
from .scale_updates import propose_scales


class GlmmWorkspace(NamedTuple):
    correction: np.ndarray  # each subject's, at the current state
    proposed_correction: np.ndarray
    effects: np.ndarray  # theta - mu0
    previous_z: np.ndarray
    acceptance_margin: np.ndarray  # log ratio - log uniform, for each regression of a level
    shifts: np.ndarray  # the proposed changes in one subject's atom, u and theta
    regression_indices: np.ndarray  # each subject's, in the fixed-effect and subject levels
    prior_mean_eta: np.ndarray  # eta at the prior mean of (mu0, beta)


def allocate_workspace(state: MultivariateState, data: GlmmObservations) -> GlmmWorkspace:
    p, n, capacity = len(state.subjects.u), len(state.partition.label), len(state.partition.size)
    return GlmmWorkspace(
        correction=np.zeros(n),
        proposed_correction=np.zeros(n),
        effects=np.zeros((p, n)),
        previous_z=np.zeros((len(data.design), capacity)),
        acceptance_margin=np.zeros(capacity),
        shifts=np.zeros((3, p)),
        regression_indices=np.stack([np.zeros(n, int), np.arange(n)]),
        prior_mean_eta=state.fixed.prior_mean @ data.design,
    )


@jit_kernel
def propagate_noise(
    state: MultivariateState, data: GlmmObservations, workspace: GlmmWorkspace, out: np.ndarray
) -> None:
    """Compute the effects and eta from every level's z, and write the corrections to `out`."""
    effects = workspace.effects
    solve_upper_levels(state)
    for a in range(len(effects)):
        for i, k in enumerate(state.partition.label):
            effects[a, i] = state.clusters.effect[a, k]
    if state.variance.has_subject_effects:
        compute_subject_residuals(state)
        solve_effects(state.subjects, len(out), state.variance.within_factor)
        for a in range(len(effects)):
            for i in range(len(out)):
                effects[a, i] += state.subjects.effect[a, i]
    compute_linear_predictor(data, state.fixed.coefficients, effects)
    compute_corrections(data, state.variance.scalars.precision, out)


@jit_inline
def _standardize_levels(state: MultivariateState) -> None:
    """Compute every level's z from its u, after a new factorization."""
    clusters, count = state.clusters, state.partition.scalars.count
    standardize_effects(state.fixed.regression, len(state.fixed.regression.scale))
    compute_residuals(clusters.whitened, count, state.fixed.coefficients, clusters.residual)
    standardize_effects(clusters, count)
    if state.variance.has_subject_effects:
        compute_subject_residuals(state)
        standardize_effects(state.subjects, len(state.partition.label))


@jit_kernel
def _accept_with_correction(rng: Generator, workspace: GlmmWorkspace, log_ratio: float) -> bool:
    """Test `log_ratio` plus the total change in correction; if accepted, store the corrections."""
    for i in range(len(workspace.correction)):
        log_ratio += workspace.proposed_correction[i] - workspace.correction[i]
    if not draw_acceptance(rng, log_ratio):
        return False
    copy_values(workspace.proposed_correction, workspace.correction)
    return True


@jit_kernel
def update_scales_noncentred(
    rng: Generator,
    state: MultivariateState,
    data: GlmmObservations,
    workspace: GlmmWorkspace,
    preconditioners: Preconditioners,
    schedule: np.ndarray,
) -> None:
    """Run the moves in `schedule` with every z fixed, and leave the levels factorized."""
    variance, rejected = state.variance, False
    current_logp = run_upward_pass(state, variance.x, ALL_LEVELS)
    _standardize_levels(state)
    for move in schedule:
        if move == ScaleMove.NO_OP:
            continue
        current_share = variance.scalars.between_share
        log_ratio = propose_scales(rng, variance, preconditioners, move)
        variance.proposed_x[-1] = variance.x[-1]  # keeps the temperature
        proposed_logp = run_upward_pass(state, variance.proposed_x, ALL_LEVELS)
        propagate_noise(state, data, workspace, workspace.proposed_correction)
        rejected = not _accept_with_correction(
            rng, workspace, proposed_logp - current_logp + log_ratio
        )
        if rejected:
            variance.scalars.between_share = current_share
        else:
            current_logp = proposed_logp
            copy_values(variance.proposed_x, variance.x)
    if rejected:
        run_upward_pass(state, variance.x, ALL_LEVELS)


@jit_inline
def _propose_noise(
    rng: Generator, level: RegressionBatch, count: int, workspace: GlmmWorkspace, step_size: float
) -> None:
    """Propose z by a random walk or, if `step_size` is 0, independently from Normal(0, I)."""
    margin = workspace.acceptance_margin
    for k in range(count):
        margin[k] = rng.standard_exponential()
    for a in range(len(level.z)):
        for k in range(count):
            current, noise = level.z[a, k], rng.standard_normal()
            proposed = current + step_size * noise if step_size else noise
            workspace.previous_z[a, k], level.z[a, k] = current, proposed
            margin[k] += (current * current - proposed * proposed) / 2 if step_size else 0.0


@jit_kernel
def update_level(
    rng: Generator,
    state: MultivariateState,
    data: GlmmObservations,
    workspace: GlmmWorkspace,
    level: RegressionBatch,
    regression_index: np.ndarray,
    count: int,
    step_size: float,
) -> None:
    """Update z in each of the `count` regressions of `level`, accepting each separately.

    Subject i's correction enters the ratio of regression regression_index[i].
    """
    margin = workspace.acceptance_margin
    correction, proposed_correction = workspace.correction, workspace.proposed_correction
    _propose_noise(rng, level, count, workspace, step_size / math.sqrt(len(level.z)))
    propagate_noise(state, data, workspace, proposed_correction)
    for i, k in enumerate(regression_index):
        margin[k] += proposed_correction[i] - correction[i]
    for i, k in enumerate(regression_index):
        correction[i] = proposed_correction[i] if margin[k] > 0 else correction[i]
    for a in range(len(level.z)):
        for k in range(count):
            level.z[a, k] = level.z[a, k] if margin[k] > 0 else workspace.previous_z[a, k]


@jit_inline
def _scale_deviations(values: np.ndarray, centre: np.ndarray, multiplier: float) -> None:
    for j in range(len(values)):
        values[j] = centre[j] + multiplier * (values[j] - centre[j])


@jit_kernel
def update_global_scale(
    rng: Generator, state: MultivariateState, data: GlmmObservations, prior_mean_eta: np.ndarray
) -> None:
    """Multiply tau, every effect, and (mu0, beta) minus its prior mean by one common factor.

    The likelihood is nearly flat in that direction when subjects' outcomes are constant or change
    only once. The log of the factor makes three random-walk Metropolis steps.
    """
    variance, fixed, u = state.variance, state.fixed, state.fixed.regression.u
    p = len(variance.cov_factor)
    squared_norm = 0.0
    for c in range(len(u)):
        squared_norm += u[c, 0] ** 2
    current_logp, log_multiplier = -math.inf, 0.0
    for iteration in range(4):
        step = 0.0  # iteration 0 only evaluates the current state
        if iteration > 0:
            step = rng.uniform(-8.0, 8.0) / math.sqrt(len(state.partition.label) + 10)
        proposal = log_multiplier + step
        rescale_tau(variance.x, p, proposal, variance.proposed_x)
        _scale_deviations(data.eta, prior_mean_eta, math.exp(step))
        proposed_logp = constrain_variance(variance, variance.proposed_x) + sum_log_likelihood(data)
        proposed_logp += len(u) * proposal - 0.5 * squared_norm * math.exp(2 * proposal)
        if draw_acceptance(rng, proposed_logp - current_logp):
            current_logp, log_multiplier = proposed_logp, proposal
        else:
            _scale_deviations(data.eta, prior_mean_eta, math.exp(-step))
    rescale_tau(variance.x, p, log_multiplier, variance.x)
    for c in range(len(u)):
        u[c, 0] *= math.exp(log_multiplier)
    _scale_deviations(fixed.coefficients, fixed.prior_mean, math.exp(log_multiplier))
    for a in range(p):
        for k in range(state.partition.scalars.count):
            state.clusters.effect[a, k] *= math.exp(log_multiplier)
