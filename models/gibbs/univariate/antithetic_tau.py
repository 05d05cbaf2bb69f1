"""An antithetic proposal for the tau of a DP with few clusters.

The conditional density of x = tau / (tau + data_scale), with mu0 and the atoms marginalized, is
evaluated at equally spaced knots in one vectorized pass, and interpolated linearly. The proposal is
near the opposite quantile of that approximation, so successive draws are negatively correlated.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import exp, log
from ...jit.vector_width import prefer_wide_vectors
from ..mcmc_steps import draw_opposite_quantile
from ..prior_records import compute_log_prior
from .hierarchy import UnivariateHierarchy

KNOT_COUNT = 24  # knot j is at x = j / KNOT_COUNT; the density is constant beyond the last
# The rows of `UnivariateHierarchy.tau_knots`. _WEIGHT to _PRODUCT are as in `compute_mu0_message`.
_VARIANCE, _LOG_PRIOR, _WEIGHT, _MOMENT, _SECOND_MOMENT, _PRODUCT, _DENSITY, _CDF = range(8)
_MAX_CELL_PROBABILITY = 0.35  # above it, the knots are too far apart to interpolate
_MAX_CLUSTER_COUNT = 40  # with more, that is nearly always so
_QUANTILE_HALF_WIDTH = 0.4  # successive quantiles then have a correlation of about -0.75
_MIN_LOG_DENSITY = -30.0  # relative to the maximum
_MAX_PRODUCT = 1e250  # so that the product times `weight` cannot overflow


def allocate_knots() -> np.ndarray:
    return np.zeros((_CDF + 1, KNOT_COUNT + 8))  # padded for x = 1, to a whole number of vectors


@jit_inline
def _initialize_knots(hierarchy: UnivariateHierarchy) -> None:
    """Store tau² and the log prior density of x at each knot."""
    knots = hierarchy.tau_knots
    for j in range(KNOT_COUNT):
        x = max(j, 0.01) / KNOT_COUNT
        tau = hierarchy.params.data_scale * x / (1 - x)
        knots[_VARIANCE, j] = tau * tau
        knots[_LOG_PRIOR, j] = compute_log_prior(hierarchy.priors.tau, tau) - 2 * math.log(1 - x)


@jit_inline
def _compute_log_densities(hierarchy: UnivariateHierarchy) -> None:
    """Fill the row _DENSITY with the log density, up to a constant."""
    params, clusters, knots = hierarchy.params, hierarchy.clusters, hierarchy.tau_knots
    variance, weight, product = knots[_VARIANCE], knots[_WEIGHT], knots[_PRODUCT]
    moment, second_moment = knots[_MOMENT], knots[_SECOND_MOMENT]
    # mu0's normal prior is one more message, whose variance does not depend on tau.
    prior_precision, prior_mean = 1 / params.mu0_prior_b**2, params.mu0_prior_a - params.data_center
    for j in range(KNOT_COUNT):
        weight[j], moment[j] = prior_precision, prior_precision * prior_mean
        second_moment[j], product[j] = 0.0, 1.0
    for k in range(hierarchy.partition.scalars.count):
        precision = params.error_precision * clusters.precision[k]
        deviation = clusters.mean[k] - params.data_center
        for j in range(KNOT_COUNT):
            inflation = 1 + variance[j] * precision
            cluster_weight = precision / inflation
            weight[j] += cluster_weight
            moment[j] += cluster_weight * deviation
            second_moment[j] += cluster_weight * deviation * deviation
            product[j] *= inflation
    for j in range(KNOT_COUNT):
        deviance = log(product[j] * weight[j]) + second_moment[j] - moment[j] ** 2 / weight[j]
        knots[_DENSITY, j] = knots[_LOG_PRIOR, j] - 0.5 * deviance


@jit_kernel
def tabulate_tau_density(hierarchy: UnivariateHierarchy) -> bool:
    """Tabulate the density and its integral, and return whether the knots resolve it.

    Requires a normal prior on mu0. The result does not depend on the current tau or mu0.
    """
    prefer_wide_vectors()
    if hierarchy.partition.scalars.count > _MAX_CLUSTER_COUNT:
        return False
    knots = hierarchy.tau_knots
    density, cdf = knots[_DENSITY], knots[_CDF]
    if not knots[_VARIANCE, 0]:
        _initialize_knots(hierarchy)
    _compute_log_densities(hierarchy)
    max_log_density, total, max_mass = -math.inf, 0.0, 0.0
    for j in range(KNOT_COUNT):
        max_log_density = max(max_log_density, density[j])
    if not (max_log_density > -math.inf and knots[_PRODUCT, KNOT_COUNT - 1] < _MAX_PRODUCT):
        return False
    for j in range(KNOT_COUNT):
        density[j] = exp(max(density[j] - max_log_density, _MIN_LOG_DENSITY))
    density[KNOT_COUNT] = density[KNOT_COUNT - 1]
    for j in range(KNOT_COUNT):
        mass = (density[j] + density[j + 1]) / 2
        total += mass
        cdf[j + 1], max_mass = total, max(max_mass, mass)
    return max_mass < _MAX_CELL_PROBABILITY * total


@jit_inline
def propose_antithetic_tau(
    rng: Generator, hierarchy: UnivariateHierarchy, x: float
) -> tuple[float, float]:
    """Return a proposal for `x`, and log q(x) - log q(proposal) for the tabulated density q."""
    density, cdf = hierarchy.tau_knots[_DENSITY], hierarchy.tau_knots[_CDF]
    j = min(int(x * KNOT_COUNT), KNOT_COUNT - 1)
    offset = x * KNOT_COUNT - j
    current_density = density[j] + offset * (density[j + 1] - density[j])
    quantile = (cdf[j] + offset * (density[j] + current_density) / 2) / cdf[KNOT_COUNT]
    mass, j = cdf[KNOT_COUNT] * draw_opposite_quantile(rng, quantile, _QUANTILE_HALF_WIDTH), 0
    for knot in range(1, KNOT_COUNT):
        j += cdf[knot] <= mass
    mass -= cdf[j]
    proposed_density = math.sqrt(density[j] ** 2 + 2 * mass * (density[j + 1] - density[j]))
    proposal = (j + 2 * mass / (density[j] + proposed_density)) / KNOT_COUNT
    return proposal, math.log(current_density / proposed_density)
