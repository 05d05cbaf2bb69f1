"""Metropolis-within-Gibbs updates of cov and sigma in the centred parameterization.

They condition on the effects, which is much cheaper than marginalizing them. With cov = L L' on the
prior's basis, another Cholesky factor M gives the same effects from T u, where T = M^-1 L. So m
effects with the scatter matrix S = sum u u' have the log density m log det T - trace(T S T') / 2,
and the cost of a step is independent of m.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance
from ..prior_records import FIXED
from .arrays import (
    solve_triangular_left,
    transform_columns,
)
from .covariance import compute_log_sd_prior
from .hierarchy import (
    MultivariateState,
    VarianceParameters,
    constrain_variance,
)
from .regressions import compute_residuals

SCAN_COUNT = 5  # componentwise scans over the free entries of x


@jit_inline
def _add_scatter(u: np.ndarray, count: int, scatter: np.ndarray) -> None:
    for a in range(len(u)):
        for b in range(len(u)):
            total = 0.0
            for k in range(count):
                total += u[a, k] * u[b, k]
            scatter[a, b] += total


@jit_kernel
def _compute_centred_logp(variance: VarianceParameters, effect_count: int) -> float:
    """Return log p(x | effects). Reads L and S from scratch[0] and [1], and writes T to [2]."""
    logp = constrain_variance(variance, variance.x)
    initial_cholesky, scatter = variance.scratch[0], variance.scratch[1]
    transform = variance.scratch[2]
    solve_triangular_left(variance.prior.cholesky, initial_cholesky, transform)
    for a in range(len(transform)):
        logp += effect_count * math.log(transform[a, a])
        for b in range(a + 1):
            for c in range(a + 1):
                logp -= 0.5 * transform[a, b] * scatter[b, c] * transform[a, c]
    return logp


@jit_kernel
def update_cov_given_effects(rng: Generator, state: MultivariateState) -> None:
    """Update cov by componentwise random walks, and transform u so that the effects are unchanged.

    The levels must be factorized again afterwards.
    """
    variance, atom_count = state.variance, state.partition.scalars.count
    subject_count = len(state.partition.label) if variance.has_subject_effects else 0
    effect_count = atom_count + subject_count
    x, initial_cholesky, scatter = variance.x, variance.scratch[0], variance.scratch[1]
    constrain_variance(variance, x)
    for a in range(len(scatter)):
        copy_values(variance.prior.cholesky[a], initial_cholesky[a])
        for b in range(len(scatter)):
            scatter[a, b] = 0.0
    _add_scatter(state.clusters.u, atom_count, scatter)
    _add_scatter(state.subjects.u, subject_count, scatter)
    current_logp = _compute_centred_logp(variance, effect_count)
    for _ in range(SCAN_COUNT):
        for j in variance.free_indices:
            previous = x[j]
            x[j] += rng.uniform(-3.5, 3.5) / math.sqrt(effect_count)
            proposed_logp = _compute_centred_logp(variance, effect_count)
            if draw_acceptance(rng, proposed_logp - current_logp):
                current_logp = proposed_logp
            else:
                x[j] = previous
    _compute_centred_logp(variance, effect_count)
    transform_columns(variance.scratch[2], state.clusters.u, atom_count)
    transform_columns(variance.scratch[2], state.subjects.u, subject_count)


@jit_inline
def _sum_squared_residuals(state: MultivariateState) -> float:
    """Return |y - Z theta - X beta|² from the sufficient statistics.

    Overwrites `subjects.effect` with theta - mu0.
    """
    subjects, gram, coefficients = state.subjects, state.fixed.data_gram, state.fixed.coefficients
    d, n = len(coefficients), len(state.partition.label)
    total = gram[d, d]
    for c in range(d):
        total -= 2 * gram[c, d] * coefficients[c]
        for e in range(d):
            total += coefficients[c] * gram[c, e] * coefficients[e]
    effect, cross, residual = subjects.effect, subjects.cross, subjects.residual
    compute_residuals(cross, n, coefficients, residual)
    for a in range(len(effect)):
        for i, k in enumerate(state.partition.label):
            effect[a, i] += state.clusters.effect[a, k]
        for i in range(n):
            total += effect[a, i] * (cross[a, a, i] * effect[a, i] - 2 * residual[a, i])
        for b in range(a):
            for i in range(n):
                total += 2 * effect[a, i] * cross[a, b, i] * effect[b, i]
    return total


@jit_kernel
def update_sigma_given_effects(rng: Generator, state: MultivariateState) -> None:
    """Update the DP mixture's sigma by an independence proposal.

    The proposal is the full conditional under a flat prior on log sigma.
    """
    x, prior, row = state.variance.x, state.variance.prior, len(state.variance.cov_factor)
    if prior.sd_priors[row, 0] == FIXED:
        return
    chi_squared = 2 * rng.standard_gamma(state.fixed.observation_count / 2)
    proposal = 0.5 * math.log(_sum_squared_residuals(state) / chi_squared)
    log_ratio = compute_log_sd_prior(prior, row, proposal) - compute_log_sd_prior(prior, row, x[-1])
    if draw_acceptance(rng, log_ratio):
        x[-1] = proposal
