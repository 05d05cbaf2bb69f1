"""The sampler's state, and Gaussian message passing through the three levels of the mixed model.

    theta_i = mu0 + atom[cluster of i] + subject effect_i
    subject effect_i ~ Normal(0, (1 - between_share) cov)
    atom_k ~ Normal(0, between_share scale_k² cov)

The levels are the subject effects, the atoms and the fixed effects (mu0, beta). Only the DP mixture
has subject effects, and only the Student t has scales other than 1. Given the partition and the
variance parameters, the upward pass marginalizes each level in turn and leaves it factorized; the
downward pass then draws all levels jointly. Coefficients are on the sampler's internal basis.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_bool, as_uint64, jit_inline, jit_kernel
from ..partition.state import Partition
from ..prior_records import PriorRecord
from .covariance import UnconstrainedPrior, constrain_covariance
from .regressions import (
    RegressionBatch,
    compute_messages,
    compute_residuals,
    downdate_gram,
    draw_noise,
    factorize_batch,
    solve_effects,
    sum_log_inverse_determinants,
)

SCALARS_DTYPE = np.dtype(
    [
        ("between_share", "f8"),
        ("df", "f8"),
        ("precision", "f8"),  # 1 / sigma²
        ("subject_log_marginal", "f8"),  # the subject level's term in `run_upward_pass`
    ]
)
# The `include_subjects` argument of `run_upward_pass` that refactorizes every level.
ALL_LEVELS = as_bool(True)


class FixedEffectLevel(NamedTuple):
    """(mu0, beta) = prior_mean + prior_factor u, treated as a batch of one regression."""

    coefficients: np.ndarray
    prior_mean: np.ndarray
    prior_factor: np.ndarray
    regression: RegressionBatch
    data_gram: np.ndarray  # [Z X y]'[Z X y] over all observations
    subject_gram: np.ndarray  # precision times data_gram, with the subject effects marginalized
    marginal_gram: np.ndarray  # the same, with the atoms marginalized too
    observation_count: int


class VarianceParameters(NamedTuple):
    """cov, sigma, between_share and df, with their priors and derived matrices."""

    scalars: Any  # a mutable record of SCALARS_DTYPE
    prior: UnconstrainedPrior
    share_prior: PriorRecord
    df_prior: PriorRecord
    is_student_t: bool
    has_subject_effects: bool
    all_tau_free: bool  # whether no tau is fixed, so that cov can be rescaled
    free_indices: np.ndarray  # of the entries of x[:-1] that are not fixed
    x: np.ndarray  # cov and sigma, unconstrained; see `covariance`
    proposed_x: np.ndarray
    cov_factor: np.ndarray
    between_factor: np.ndarray  # of between_share cov
    within_factor: np.ndarray  # of (1 - between_share) cov
    scratch: np.ndarray  # three p by p matrices


class MultivariateState(NamedTuple):
    """One chain's state. A level that the model lacks is an alias of the level below it."""

    partition: Partition
    subjects: RegressionBatch  # for the subject effects
    messages: RegressionBatch  # from each subject to its atom, subject effect marginalized
    clusters: RegressionBatch  # for the atoms, from the sum of each cluster's messages
    fixed: FixedEffectLevel
    variance: VarianceParameters


@jit_kernel
def pool_messages(
    messages: RegressionBatch, partition: Partition, clusters: RegressionBatch
) -> None:
    """Sum the subjects' messages by cluster.

    Each pass handles three columns, to hide the latency of successive additions to one cluster.
    """
    p, column_count, _ = messages.cross.shape
    pooled, cross = clusters.cross, messages.cross
    for a in range(p):
        for c in range(column_count):
            for j in range(partition.scalars.count):
                pooled[a, c, j] = 0.0
        for c in range(0, column_count, 3):
            d, e = min(c + 1, column_count - 1), min(c + 2, column_count - 1)
            for i, label in enumerate(partition.label):
                k = as_uint64(label)
                # One simultaneous assignment, because c, d and e may coincide.
                pooled[a, c, k], pooled[a, d, k], pooled[a, e, k] = (
                    pooled[a, c, k] + cross[a, c, i],
                    pooled[a, d, k] + cross[a, d, i],
                    pooled[a, e, k] + cross[a, e, i],
                )


@jit_kernel
def constrain_variance(variance: VarianceParameters, x: np.ndarray) -> float:
    """Set the three covariance factors and the precision from `x`, and return log p(x)."""
    log_prior = constrain_covariance(variance.prior, x, variance.cov_factor)
    factor = variance.cov_factor
    between_scale = math.sqrt(variance.scalars.between_share)
    within_scale = math.sqrt(1 - variance.scalars.between_share)
    for a in range(len(factor)):
        for b in range(len(factor)):
            entry = factor[a, b]
            variance.between_factor[a, b] = between_scale * entry
            variance.within_factor[a, b] = within_scale * entry
    variance.scalars.precision = math.exp(-2 * x[-1])
    return log_prior


@jit_inline
def _scale_matrix(multiplier: float, matrix: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(out)):
        for e in range(len(out)):
            out[c, e] = multiplier * matrix[c, e]


@jit_inline
def _marginalize_subject_effects(state: MultivariateState, log_sigma: float) -> None:
    scalars, fixed, n = state.variance.scalars, state.fixed, len(state.partition.label)
    _scale_matrix(scalars.precision, fixed.data_gram, fixed.subject_gram)
    scalars.subject_log_marginal = -fixed.observation_count * log_sigma
    if state.variance.has_subject_effects:
        factorize_batch(state.subjects, n, state.variance.within_factor, scalars.precision)
        downdate_gram(state.subjects, n, fixed.subject_gram)
        compute_messages(state.subjects, n, scalars.precision, state.messages.cross)
        scalars.subject_log_marginal += sum_log_inverse_determinants(state.subjects, n)
        pool_messages(state.messages, state.partition, state.clusters)


@jit_inline
def _marginalize_fixed_effects(fixed: FixedEffectLevel) -> float:
    """Return the log prior expectation of exp(-v' marginal_gram v / 2), v = (-mu0, -beta, 1)."""
    gram, mean, regression = fixed.marginal_gram, fixed.prior_mean, fixed.regression
    d = len(mean)
    quadratic_at_mean = gram[d, d]
    for c in range(d):
        quadratic_at_mean -= 2 * gram[c, d] * mean[c]
        for e in range(d + 1):
            regression.cross[c, e, 0] = gram[c, e]
        for e in range(d):
            quadratic_at_mean += mean[c] * gram[c, e] * mean[e]
    count = len(regression.scale)  # 1, but a literal would compile the callees again
    factorize_batch(regression, count, fixed.prior_factor, 1.0)
    compute_residuals(regression.whitened, count, mean, regression.residual)
    log_marginal = sum_log_inverse_determinants(regression, count) - 0.5 * quadratic_at_mean
    for c in range(d):
        log_marginal += 0.5 * regression.residual[c, 0] ** 2
    return log_marginal


@jit_kernel
def run_upward_pass(state: MultivariateState, x: np.ndarray, include_subjects: bool) -> float:
    """Factorize the levels at `x`, and return log p(x, y | partition, between_share, t scales).

    If `include_subjects` is false the subject level is reused, so sigma and the covariance of the
    subject effects must be as at the previous call.
    """
    logp = constrain_variance(state.variance, x)
    fixed, count = state.fixed, state.partition.scalars.count
    if include_subjects:
        _marginalize_subject_effects(state, x[-1])
    variance = state.variance
    factorize_batch(state.clusters, count, variance.between_factor, variance.scalars.precision)
    _scale_matrix(1.0, fixed.subject_gram, fixed.marginal_gram)
    downdate_gram(state.clusters, count, fixed.marginal_gram)
    logp += variance.scalars.subject_log_marginal + sum_log_inverse_determinants(
        state.clusters, count
    )
    return logp + _marginalize_fixed_effects(fixed)


@jit_kernel
def solve_upper_levels(state: MultivariateState) -> None:
    """Compute the fixed effects and then the atoms from their z."""
    fixed, clusters, count = state.fixed, state.clusters, state.partition.scalars.count
    solve_effects(fixed.regression, len(fixed.regression.scale), fixed.prior_factor)
    for c, mean in enumerate(fixed.prior_mean):
        fixed.coefficients[c] = mean + fixed.regression.effect[c, 0]
    compute_residuals(clusters.whitened, count, fixed.coefficients, clusters.residual)
    solve_effects(clusters, count, state.variance.between_factor)


@jit_kernel
def compute_subject_residuals(state: MultivariateState) -> None:
    """Compute r for each subject effect, given the fixed effects and the subject's atom."""
    subjects, atoms, labels = state.subjects, state.clusters.effect, state.partition.label
    compute_residuals(subjects.whitened, len(labels), state.fixed.coefficients, subjects.residual)
    for a in range(len(atoms)):
        for b in range(len(atoms)):
            for i, k in enumerate(labels):
                subjects.residual[a, i] -= subjects.whitened[a, b, i] * atoms[b, k]


@jit_kernel
def draw_upper_levels(rng: Generator, state: MultivariateState) -> None:
    """Draw the fixed effects and the atoms jointly, with the subject effects marginalized."""
    draw_noise(rng, state.fixed.regression, len(state.fixed.regression.scale))
    draw_noise(rng, state.clusters, state.partition.scalars.count)
    solve_upper_levels(state)


@jit_kernel
def run_downward_pass(rng: Generator, state: MultivariateState) -> None:
    """Draw all levels jointly, from the factorization that `run_upward_pass` left."""
    draw_upper_levels(rng, state)
    if state.variance.has_subject_effects:
        n = len(state.partition.label)
        draw_noise(rng, state.subjects, n)
        compute_subject_residuals(state)
        solve_effects(state.subjects, n, state.variance.within_factor)
