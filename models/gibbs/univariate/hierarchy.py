"""Gaussian message passing in a meta-analysis's hierarchy, given a Gaussian message for each row.

    row_j ~ Normal(theta_i, row_sd √f_j)
    theta_i ~ Normal(atom_k, component_sd)
    atom_k ~ Normal(mu0 + base_sd h_k, base_sd √v_k)

Row j belongs to unit i, and unit i to cluster k. tau² = base_sd² + component_sd², and
between_share = base_sd² / tau². Only a mixture has a component_sd. Only t and skew-t effects have
variance factors v, and only the latter have location shifts h. Only nested rows have a row_sd,
which is tau_within. If the standard errors are unknown, row_sd is instead sigma, and multiplies
every row's standard error. f is 1 unless the rows were rotated to make their errors independent.

Given the scales and the partition, the upward pass marginalizes each level in turn, and the
downward pass draws each level given the one above. A level that the model lacks shares its arrays
with the level below, and costs nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_int64, as_uint64, jit_inline, jit_kernel
from ..partition.state import Partition
from ..prior_records import PriorRecord
from ..student_t import update_df_and_factors
from .messages import (
    LOG_BLOCK_SIZE,
    GaussianMessages,
    compute_posterior,
    compute_within_ss,
    draw_posterior,
    marginalize_level,
    pool_messages,
)

PARAMS_DTYPE = np.dtype(
    [
        ("mu0", "f8"),
        ("base_sd", "f8"),
        ("component_sd", "f8"),
        ("row_sd", "f8"),
        ("df", "f8"),
        ("mu0_prior_a", "f8"),  # the arguments of mu0's prior, or of its current mixture component
        ("mu0_prior_b", "f8"),
        ("error_precision", "f8"),  # 1 / sigma², or 1; stored precisions exclude this factor
        ("data_center", "f8"),  # subtracted in sums of squares, to avoid cancellation
        ("data_scale", "f8"),  # the approximate SD of the data, which scales proposals
        ("log_det", "f8"),  # the log determinant accumulated by the upward pass
        ("within_ss", "f8"),  # the sum of squares accumulated by the upward pass
        ("has_grouped_rows", "?"),  # False if rows and units are the same level
        ("is_nested", "?"),
        ("has_unknown_sigma", "?"),
        ("is_mixture", "?"),
        ("is_student_t", "?"),
        ("is_antithetic", "?"),  # whether tau and mu0 are overrelaxed; see `scale_updates`
    ],
    align=True,
)


class UnivariatePriors(NamedTuple):
    mu0: PriorRecord
    tau: PriorRecord
    between_share: PriorRecord
    row_sd: PriorRecord
    df: PriorRecord


class UnivariateHierarchy(NamedTuple):
    params: Any  # a mutable record of PARAMS_DTYPE
    priors: UnivariatePriors
    scale_moves: np.ndarray  # see `scale_updates`
    partition: Partition
    unit_index: np.ndarray  # of each row
    rows: GaussianMessages
    level_factors: np.ndarray  # f for each row, and then 1 for each unit
    row_weight: np.ndarray  # the rows' precisions after adding the variance tau_within² f
    units: GaussianMessages
    unit_weight: np.ndarray  # the units' precisions after adding the variance component_sd²
    clusters: GaussianMessages
    variance_factor: np.ndarray  # v
    location_shift: np.ndarray  # h
    tau_knots: np.ndarray  # see `antithetic_tau`
    singleton_score: np.ndarray  # by unit; see `label_ratios.score_singletons`


@jit_inline
def get_mu0_prior(hierarchy: UnivariateHierarchy) -> PriorRecord:
    params = hierarchy.params
    return PriorRecord(hierarchy.priors.mu0.family, params.mu0_prior_a, params.mu0_prior_b)


@jit_kernel
def run_upward_pass(hierarchy: UnivariateHierarchy) -> None:
    """Marginalize the row and unit effects into one Gaussian message per cluster."""
    params, partition = hierarchy.params, hierarchy.partition
    rows = GaussianMessages(hierarchy.row_weight, hierarchy.rows.mean)
    units = GaussianMessages(hierarchy.unit_weight, hierarchy.units.mean)
    params.log_det = params.within_ss = 0.0
    if params.is_nested:
        params.log_det += marginalize_level(
            hierarchy.rows.precision,
            params.row_sd**2,
            hierarchy.level_factors,
            hierarchy.row_weight,
        )
    if params.has_grouped_rows:
        pool_messages(rows, hierarchy.unit_index, len(partition.label), hierarchy.units)
        params.within_ss += compute_within_ss(rows, hierarchy.unit_index, hierarchy.units)
    if params.is_mixture:
        variance = params.error_precision * params.component_sd**2
        unit_factors = hierarchy.level_factors[len(hierarchy.unit_index) :]
        params.log_det += marginalize_level(
            hierarchy.units.precision, variance, unit_factors, hierarchy.unit_weight
        )
    if partition.is_dp:
        pool_messages(units, partition.label, partition.scalars.count, hierarchy.clusters)
        # In other models this sum of squares does not depend on any scale.
        if params.is_nested or params.is_mixture or params.has_unknown_sigma:
            params.within_ss += compute_within_ss(units, partition.label, hierarchy.clusters)


@jit_inline
def compute_mu0_message(hierarchy: UnivariateHierarchy) -> tuple[float, float, float]:
    """Marginalize the atoms into one message to mu0, c exp(-W (m - mu0)² / 2).

    The cluster messages (P_k, M_k) have M_k ~ Normal(mu0, variance 1 / P_k + base_sd² v_k), once
    base_sd h_k is subtracted. Returns log c, W and m, where
    w_k = P_k / (1 + P_k base_sd² v_k), W = sum w_k, m = sum w_k M_k / W and
    -2 log c = sum log(P_k / w_k) + sum w_k (M_k - m)².
    """
    params, clusters = hierarchy.params, hierarchy.clusters
    center, cluster_count = params.data_center, hierarchy.partition.scalars.count
    error_precision = params.error_precision
    variance = error_precision * params.base_sd**2
    total_weight, first_moment, second_moment, log_det = 0.0, 0.0, 0.0, 0.0
    for start in range(0, cluster_count, LOG_BLOCK_SIZE):
        precision, mean = clusters.precision[start:], clusters.mean[start:]
        block_size = min(LOG_BLOCK_SIZE, cluster_count - start)
        factor, product = hierarchy.variance_factor[start:], 1.0
        shift = hierarchy.location_shift[start:]
        for k in range(block_size):
            inflation = 1 + variance * factor[k] * precision[k]
            weight, deviation = (
                precision[k] / inflation,
                mean[k] - center - params.base_sd * shift[k],
            )
            total_weight += weight
            first_moment += weight * deviation
            second_moment += weight * deviation * deviation
            product *= inflation
        if product < math.inf:
            log_det += math.log(product)
        else:
            for k in range(block_size):
                log_det += math.log(1 + variance * factor[k] * precision[k])
    between_ss = error_precision * (second_moment - first_moment * first_moment / total_weight)
    log_c = -0.5 * (log_det + between_ss)
    return log_c, error_precision * total_weight, center + first_moment / total_weight


@jit_inline
def compute_atom_conditional(hierarchy: UnivariateHierarchy, k: int) -> tuple[float, float]:
    """Return the mean and SD of atom k, given mu0 and its cluster's message."""
    params, clusters = hierarchy.params, hierarchy.clusters
    precision = params.error_precision * clusters.precision[k]
    prior_mean = params.mu0 + params.base_sd * hierarchy.location_shift[k]
    return compute_posterior(
        precision, clusters.mean[k], prior_mean, params.base_sd**2 * hierarchy.variance_factor[k]
    )


@jit_inline
def compute_unit_conditional(
    hierarchy: UnivariateHierarchy, i: int, atom: float
) -> tuple[float, float]:
    """Return the mean and SD of unit i's effect, given its `atom` and its message."""
    params, units = hierarchy.params, hierarchy.units
    precision = params.error_precision * units.precision[i]
    return compute_posterior(precision, units.mean[i], atom, params.component_sd**2)


@jit_inline
def compute_row_conditional(
    hierarchy: UnivariateHierarchy, j: int, theta: float
) -> tuple[float, float]:
    """Return the mean and SD of nested row j's effect, given its unit's `theta` and its message."""
    rows, variance = hierarchy.rows, hierarchy.params.row_sd**2 * hierarchy.level_factors[j]
    return compute_posterior(rows.precision[j], rows.mean[j], theta, variance)


@jit_kernel
def compute_atoms(hierarchy: UnivariateHierarchy, z: np.ndarray, atom: np.ndarray) -> None:
    """Downward pass: fill `atom` from the standardized residuals `z`."""
    for k in range(hierarchy.partition.scalars.count):
        mean, sd = compute_atom_conditional(hierarchy, k)
        atom[k] = mean + sd * z[k]


@jit_kernel
def compute_unit_effects(
    hierarchy: UnivariateHierarchy, atom: np.ndarray, z: np.ndarray, theta: np.ndarray
) -> None:
    """Downward pass: fill `theta` from `atom` and, in a mixture, the standardized residuals `z`."""
    for i, k in enumerate(hierarchy.partition.label):
        theta[i] = atom[as_uint64(k)]
    if hierarchy.params.is_mixture:
        for i in range(len(theta)):
            mean, sd = compute_unit_conditional(hierarchy, i, theta[i])
            theta[i] = mean + sd * z[i]


@jit_kernel
def compute_row_effects(
    hierarchy: UnivariateHierarchy, theta: np.ndarray, z: np.ndarray, row_effect: np.ndarray
) -> None:
    """Downward pass: fill `row_effect` from `theta` and, for nested rows, the residuals `z`."""
    for j, i in enumerate(hierarchy.unit_index):
        row_effect[j] = theta[as_uint64(i)]
    if hierarchy.params.is_nested:
        for j in range(len(row_effect)):
            mean, sd = compute_row_conditional(hierarchy, j, row_effect[j])
            row_effect[j] = mean + sd * z[j]


@jit_inline
def draw_singleton_atom(rng: Generator, hierarchy: UnivariateHierarchy, i: int) -> float:
    """Draw the atom of a cluster whose only member is unit i."""
    params = hierarchy.params
    precision = params.error_precision * hierarchy.unit_weight[i]
    return draw_posterior(rng, precision, hierarchy.units.mean[i], params.mu0, params.base_sd**2)


@jit_inline
def update_student_t(rng: Generator, hierarchy: UnivariateHierarchy, atom: np.ndarray) -> None:
    """Update df and the variance factors of t effects, given the atoms."""
    params = hierarchy.params
    factor = hierarchy.variance_factor[: hierarchy.partition.scalars.count]
    for k in range(len(factor)):
        factor[k] = ((atom[k] - params.mu0) / params.base_sd) ** 2
    params.df = update_df_and_factors(rng, hierarchy.priors.df, params.df, factor, as_int64(1))
