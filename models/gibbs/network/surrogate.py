"""The Gaussian surrogate of a network, in which every latent variable integrates out.

A study's eta is nu plus its contrasts u, on an orthonormal basis. Their prior is independent
Normal(m, tau² v / 2) on any such basis, so the basis is rotated until the likelihood is diagonal
too, with nu marginalized. The network is then a sparse regression with independent rows.
"""

import math

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import log
from ..prior_records import FIXED, compute_log_scale_prior
from .sparse_cholesky import factorize_cells
from .state import Conditional, Point, State, copy_array

_MAX_JACOBI_SWEEPS = 30


@jit_kernel
def _compute_information(state: State, study: int, first: int, second: int) -> float:
    """Return the information between two contrasts of `study`, given by their first loadings.

    It is a weighted sum over the arms, with nu's prior as one more, and so has no cancellation.
    """
    surrogate, start = state.surrogate, state.indices.arm_start[study]
    loadings, basis = surrogate.loadings, surrogate.basis
    total = (basis[first] - loadings[first]) * (basis[second] - loadings[second])
    total *= state.baseline_prior.precision
    for k in range(state.indices.arm_start[study + 1] - start):
        total += surrogate.curvature[start + k] * loadings[first + k] * loadings[second + k]
    return total


@jit_kernel
def _diagonalize_study(state: State, study: int) -> None:
    """Rotate the study's basis and loadings by Jacobi's method."""
    indices, basis, loadings = state.indices, state.surrogate.basis, state.surrogate.loadings
    arm_count = int(indices.arm_start[study + 1] - indices.arm_start[study])
    start, stop = int(indices.loading_start[study]), int(indices.loading_start[study + 1])
    for _ in range(_MAX_JACOBI_SWEEPS):
        is_diagonal = True
        for first in range(start, stop, arm_count):
            for second in range(first + arm_count, stop, arm_count):
                a = _compute_information(state, study, first, first)
                b = _compute_information(state, study, second, second)
                cross = _compute_information(state, study, first, second)
                if not abs(cross) > 1e-13 * math.sqrt(a) * math.sqrt(b):
                    continue
                is_diagonal = False
                angle = 0.5 * math.atan(2 * cross / (a - b))
                cos, sin = math.cos(angle), math.sin(angle)
                for k in range(arm_count):
                    i, j = first + k, second + k
                    basis[i], basis[j] = (
                        cos * basis[i] + sin * basis[j],
                        cos * basis[j] - sin * basis[i],
                    )
                    loadings[i], loadings[j] = (
                        cos * loadings[i] + sin * loadings[j],
                        cos * loadings[j] - sin * loadings[i],
                    )
        if is_diagonal:
            break


@jit_kernel
def _marginalize_baseline(state: State, study: int) -> None:
    """Set the study's part of the surrogate from its arms' quadratics, with nu integrated out."""
    indices, surrogate, prior = state.indices, state.surrogate, state.baseline_prior
    slope, curvature, centre = surrogate.slope, surrogate.curvature, surrogate.centre
    start, stop = indices.arm_start[study], indices.arm_start[study + 1]
    precision, linear = prior.precision, prior.precision * prior.mean
    for arm in range(start, stop):
        precision += curvature[arm]
        linear += slope[arm] + curvature[arm] * centre[arm]
    intercept, arm_count = linear / precision, int(stop - start)
    for arm in range(start, stop):
        surrogate.intercept[arm], surrogate.baseline_sd[arm] = intercept, 1 / math.sqrt(precision)

    first_loading, end_loading = (
        int(indices.loading_start[study]),
        int(indices.loading_start[study + 1]),
    )
    for first in range(first_loading, end_loading, arm_count):
        shift = 0.0  # how far nu's conditional mean falls when this contrast rises by 1
        for k in range(arm_count):
            shift += curvature[start + k] * surrogate.basis[first + k] / precision
        for k in range(arm_count):
            surrogate.loadings[first + k] = surrogate.basis[first + k] - shift
    _diagonalize_study(state, study)
    for first in range(first_loading, end_loading, arm_count):
        score = (surrogate.loadings[first] - surrogate.basis[first]) * (prior.mean - intercept)
        score *= prior.precision
        for k in range(arm_count):
            arm = start + k
            arm_score = slope[arm] + curvature[arm] * (centre[arm] - intercept)
            score += surrogate.loadings[first + k] * arm_score
        contrast = indices.loading_contrast[first]
        surrogate.score[contrast] = score
        surrogate.information[contrast] = _compute_information(state, study, first, first)


@jit_kernel
def derive_regression(state: State) -> None:
    """Recompute all of the surrogate from the arms' quadratics."""
    indices, surrogate = state.indices, state.surrogate
    for study in range(len(indices.unit_of_study)):
        _marginalize_baseline(state, study)
        start = int(indices.arm_start[study])
        arm_count = int(indices.arm_start[study + 1]) - start
        for entry in range(indices.entry_start[study], indices.entry_start[study + 1]):
            position = int(indices.entry_contrast[entry] - indices.contrast_start[study])
            first, total = int(indices.loading_start[study]) + position * arm_count, 0.0
            for k in range(arm_count):
                value = state.matrix[start + k, indices.entry_coefficient[entry]]
                total += surrogate.basis[first + k] * value
            surrogate.entries[entry] = total
    for k in range(len(surrogate.products)):
        first_entry, second_entry = indices.product_first[k], indices.product_second[k]
        surrogate.products[k] = surrogate.entries[first_entry] * surrogate.entries[second_entry]


@jit_kernel
def condition_on_tau(state: State, conditional: Conditional, log_tau: float) -> float:
    """Fill `conditional`, and return its log density.

    A contrast with the prior variance k contributes h (score m - information m² / 2) to the log
    density of its prior mean m, and (h k score² + log h) / 2 besides, where
    h = 1 / (1 + k information).
    """
    indices, surrogate, cells = state.indices, state.surrogate, conditional.cells
    score, information, values = surrogate.score, surrogate.information, state.contrast_values
    fractions, tau, total = conditional.prior_fraction, math.exp(log_tau), 0.0
    for contrast in range(len(score)):
        values[contrast] = (
            0.5 * tau * tau * state.variance_factors[indices.study_of_contrast[contrast]]
        )
    for contrast in range(len(score)):
        fraction = fractions[contrast] = 1 / (1 + values[contrast] * information[contrast])
        variance = fraction * values[contrast]
        conditional.sd[contrast] = math.sqrt(variance)
        values[contrast] = fraction * information[contrast]
        total += variance * score[contrast] * score[contrast] + log(fraction)
    copy_array(state.prior_cells, cells)
    for k in range(len(surrogate.products)):
        cells[indices.product_cell[k]] += (
            surrogate.products[k] * values[indices.product_contrast[k]]
        )
    for k in range(len(surrogate.entries)):
        contrast = indices.entry_contrast[k]
        cells[indices.entry_cell[k]] += surrogate.entries[k] * score[contrast] * fractions[contrast]
    total = total / 2 + factorize_cells(state.pattern, cells, conditional.inverse_pivots)
    if state.tau_prior.family != FIXED:
        total += compute_log_scale_prior(state.tau_prior, tau, log_tau)
    conditional.log_tau[0], conditional.log_density[0] = log_tau, total
    return total


@jit_kernel
def compute_means(state: State, point: Point, first_study: int, end_study: int) -> None:
    """Set the prior means of these studies' contrasts from the coefficients."""
    indices, means = state.indices, point.means
    for contrast in range(indices.contrast_start[first_study], indices.contrast_start[end_study]):
        means[contrast] = 0.0
    for k in range(indices.entry_start[first_study], indices.entry_start[end_study]):
        coefficient = point.coefficients[indices.entry_coefficient[k]]
        means[indices.entry_contrast[k]] += state.surrogate.entries[k] * coefficient


@jit_kernel
def compute_eta(
    state: State, conditional: Conditional, point: Point, first_study: int, end_study: int
) -> None:
    """Set these studies' `state.eta`, by undoing the standardization of the point's noise."""
    indices, surrogate, eta, contrasts = (
        state.indices,
        state.surrogate,
        state.eta,
        state.contrast_values,
    )
    for k in range(indices.contrast_start[first_study], indices.contrast_start[end_study]):
        deviation = conditional.sd[k] * surrogate.score[k] + point.contrast_noise[k]
        contrasts[k] = (
            conditional.prior_fraction[k] * point.means[k] + conditional.sd[k] * deviation
        )
    for arm in range(indices.arm_start[first_study], indices.arm_start[end_study]):
        noise = point.baseline_noise[indices.study_of_arm[arm]]
        eta[arm] = surrogate.intercept[arm] + surrogate.baseline_sd[arm] * noise
    for k in range(indices.loading_start[first_study], indices.loading_start[end_study]):
        eta[indices.loading_arm[k]] += (
            surrogate.loadings[k] * contrasts[indices.loading_contrast[k]]
        )


@jit_inline
def compute_residual_score(state: State, contrast: int) -> float:
    """Return the slope of the contrast's surrogate log-likelihood at its current prior mean."""
    surrogate = state.surrogate
    return surrogate.score[contrast] - surrogate.information[contrast] * state.point.means[contrast]
