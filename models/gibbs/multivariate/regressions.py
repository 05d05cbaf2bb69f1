"""Batches of small conjugate Bayesian regressions, vectorized along the last axis.

Regression k is y = Z (mu + effect) + X beta + noise of precision h. Its effect is L u, where u is
standard normal and L is a shared `prior_factor` times the regression's `scale`. The data enter only
through the sufficient statistics `cross` = Z'[Z X y], so the cost is independent of the number of
observations. With

    C C' = I + h L'Z'Z L,    V = h C^-1 L' Z'[Z X y],    r = V (-mu, -beta, 1),

the full conditional of u is C^-T (r + z) for a standard normal z, and marginalizing the effect
multiplies the likelihood at effect = 0 by exp(r'r / 2) / det C.

A function that takes `count` acts on the first `count` regressions of the batch.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ...jit.elementary import log
from ..array_helpers import allocate_aligned


class RegressionBatch(NamedTuple):
    """The last axis of each array indexes the regression."""

    cross: np.ndarray  # the cross-products Z'[Z X y], of shape (p, p + q + 1, regression)
    scale: np.ndarray  # multiplies the shared prior factor; 1 except for Student t effects
    multiplicity: np.ndarray  # the number of subjects that the regression represents
    cholesky: np.ndarray  # C below the diagonal, and the reciprocal of its diagonal on it
    whitened: np.ndarray  # V
    residual: np.ndarray  # r
    z: np.ndarray  # the effect standardized by its full conditional
    u: np.ndarray  # the effect standardized by its prior
    effect: np.ndarray


def allocate_regressions(p: int, column_count: int, count: int) -> RegressionBatch:
    """`scale` and `multiplicity` have length `count`; the other arrays may be padded beyond it."""
    cross, whitened = allocate_aligned(2, p, column_count, count)
    residual, z, u, effect = allocate_aligned(4, p, count)
    scale, multiplicity = allocate_aligned(2, count)[:, :count]
    scale[:] = multiplicity[:] = 1
    cholesky = allocate_aligned(p, p, count)
    return RegressionBatch(cross, scale, multiplicity, cholesky, whitened, residual, z, u, effect)


@jit_inline
def _form_posterior_precision(
    batch: RegressionBatch, count: int, prior_factor: np.ndarray, precision: float
) -> None:
    """Set `whitened` to h L' cross, and the lower triangle of `cholesky` to I + h L'Z'Z L."""
    cross, scale, cholesky, whitened = batch.cross, batch.scale, batch.cholesky, batch.whitened
    p, column_count, _ = cross.shape
    for a in range(p):
        for c in range(column_count):
            weight = precision * prior_factor[a, a]
            for k in range(count):
                whitened[a, c, k] = weight * scale[k] * cross[a, c, k]
            for b in range(p):
                weight = precision * prior_factor[b, a]
                if b != a and weight:  # L is often triangular
                    for k in range(count):
                        whitened[a, c, k] += weight * scale[k] * cross[b, c, k]
        for b in range(a + 1):
            weight = prior_factor[b, b]
            for k in range(count):
                cholesky[a, b, k] = (a == b) + weight * scale[k] * whitened[a, b, k]
            for c in range(p):
                weight = prior_factor[c, b]
                if c != b and weight:
                    for k in range(count):
                        cholesky[a, b, k] += weight * scale[k] * whitened[a, c, k]


@jit_inline
def _substitute_forward(cholesky: np.ndarray, rhs: np.ndarray, a: int, c: int, count: int) -> None:
    """Replace entry (a, c) of `rhs` by that of C^-1 rhs, given that the rows above are solved."""
    for b in range(a):
        for k in range(count):
            rhs[a, c, k] -= cholesky[a, b, k] * rhs[b, c, k]
    for k in range(count):
        rhs[a, c, k] *= cholesky[a, a, k]


@jit_kernel
def factorize_batch(
    batch: RegressionBatch, count: int, prior_factor: np.ndarray, precision: float
) -> None:
    """Compute the Cholesky factor C and the whitened cross-products V."""
    _form_posterior_precision(batch, count, prior_factor, precision)
    cholesky = batch.cholesky
    for a in range(len(cholesky)):
        for b in range(a + 1):
            for c in range(b):
                for k in range(count):
                    cholesky[a, b, k] -= cholesky[a, c, k] * cholesky[b, c, k]
            if b < a:
                for k in range(count):
                    cholesky[a, b, k] *= cholesky[b, b, k]
        for k in range(count):
            cholesky[a, a, k] = 1 / math.sqrt(cholesky[a, a, k])
        for c in range(batch.whitened.shape[1]):
            _substitute_forward(cholesky, batch.whitened, a, c, count)


@jit_kernel
def sum_log_inverse_determinants(batch: RegressionBatch, count: int) -> float:
    """Return the sum of -log det C, weighted by multiplicity."""
    total = 0.0
    for a in range(len(batch.cholesky)):
        for k in range(count):
            total += batch.multiplicity[k] * log(batch.cholesky[a, a, k])
    return total


@jit_kernel
def downdate_gram(batch: RegressionBatch, count: int, gram: np.ndarray) -> None:
    """Marginalize the effects out of gram = h [Z X y]'[Z X y], by subtracting every V'V."""
    p, column_count, _ = batch.whitened.shape
    for c in range(column_count):
        for e in range(c + 1):
            total = 0.0
            for a in range(p):
                for k in range(count):
                    total += (
                        batch.multiplicity[k] * batch.whitened[a, c, k] * batch.whitened[a, e, k]
                    )
            gram[e, c] = gram[c, e] = gram[c, e] - total


@jit_kernel
def compute_messages(batch: RegressionBatch, count: int, precision: float, out: np.ndarray) -> None:
    """Write each regression's Gaussian message to mu, with its effect marginalized.

    The message has the form of cross-products: the Schur complement Z'[Z X y] - V_Z'V / h.
    """
    p, column_count, _ = batch.whitened.shape
    for a in range(p):
        for c in range(column_count):
            for k in range(count):
                out[a, c, k] = batch.cross[a, c, k]
            for b in range(p):
                for k in range(count):
                    out[a, c, k] -= batch.whitened[b, a, k] * batch.whitened[b, c, k] / precision


@jit_kernel
def compute_residuals(
    matrices: np.ndarray, count: int, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """Multiply each matrix by (-mu, -beta, 1), where `coefficients` is (mu, beta). V gives r."""
    d = len(coefficients)
    for a in range(len(matrices)):
        for k in range(count):
            out[a, k] = matrices[a, d, k]
        for c in range(d):
            weight = coefficients[c]
            for k in range(count):
                out[a, k] -= weight * matrices[a, c, k]


@jit_inline
def compute_log_bayes_factor(batch: RegressionBatch, k: int) -> float:
    """Return log(exp(r'r / 2) / det C), for regression k with an effect against effect = 0."""
    squared_norm, inverse_determinant = 0.0, 1.0
    for a in range(len(batch.cholesky)):
        squared_norm += batch.residual[a, k] ** 2
        inverse_determinant *= batch.cholesky[a, a, k]
    return 0.5 * squared_norm + math.log(inverse_determinant)


@jit_kernel
def draw_noise(rng: Generator, batch: RegressionBatch, count: int) -> None:
    """Draw z from the standard normal."""
    for a in range(len(batch.z)):
        for k in range(count):
            batch.z[a, k] = rng.standard_normal()


@jit_kernel
def solve_effects(batch: RegressionBatch, count: int, prior_factor: np.ndarray) -> None:
    """Set u = C^-T (r + z) by back substitution, and effect = L u."""
    p, u = len(batch.z), batch.u
    for a in range(p - 1, -1, -1):
        for k in range(count):
            u[a, k] = batch.residual[a, k] + batch.z[a, k]
        for b in range(a + 1, p):
            for k in range(count):
                u[a, k] -= batch.cholesky[b, a, k] * u[b, k]
        for k in range(count):
            u[a, k] *= batch.cholesky[a, a, k]
    compute_effects(batch, count, prior_factor)


@jit_kernel
def compute_effects(batch: RegressionBatch, count: int, prior_factor: np.ndarray) -> None:
    """Set effect = L u."""
    p, u = len(batch.u), batch.u
    for a in range(p):
        for k in range(count):
            batch.effect[a, k] = 0.0
        for b in range(p):
            weight = prior_factor[a, b]
            if weight:
                for k in range(count):
                    batch.effect[a, k] += weight * batch.scale[k] * u[b, k]


@jit_kernel
def draw_single_effect(
    rng: Generator, batch: RegressionBatch, k: int, prior_factor: np.ndarray
) -> None:
    """Draw effect k, whose `scale` must be 1, from its full conditional. Its z is not stored."""
    p = len(batch.u)
    for a in range(p - 1, -1, -1):
        value = batch.residual[a, k] + rng.standard_normal()
        for b in range(a + 1, p):
            value -= batch.cholesky[b, a, k] * batch.u[b, k]
        batch.u[a, k] = value * batch.cholesky[a, a, k]
    for a in range(p):
        value = 0.0
        for b in range(p):
            value += prior_factor[a, b] * batch.u[b, k]
        batch.effect[a, k] = value


@jit_kernel
def standardize_effects(batch: RegressionBatch, count: int) -> None:
    """Set z = C'u - r, the inverse of `solve_effects`."""
    p = len(batch.z)
    for a in range(p):
        for k in range(count):
            batch.z[a, k] = batch.u[a, k] / batch.cholesky[a, a, k] - batch.residual[a, k]
        for b in range(a + 1, p):
            for k in range(count):
                batch.z[a, k] += batch.cholesky[b, a, k] * batch.u[b, k]
