"""The unconstrained parameterization x of the random-effect covariance and sigma, and its prior.

x holds log tau_1 .. log tau_p, then atanh of the canonical partial correlations z_ab (b < a, row by
row), then log sigma. Under LKJ(eta) the z_ab are independent, and atanh z_ab has the density
(1 - z²)^(eta + (p - 2 - b) / 2) (Lewandowski, Kurowicka and Joe 2009). The Jacobian from x to the
covariance is that density at eta = 1, times prod tau_a^(p + 1).

An inverse-Wishart(df, diag(psi)) density, with that Jacobian, is the LKJ form at
eta = 1 - (df + p + 1) / 2, times prod tau_a^-df, times exp(-trace(diag(psi) cov^-1) / 2).

A "factor" of a covariance is any matrix F with F F' = cov; it need not be triangular.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit.decorators import jit_entry_point, jit_inline, jit_kernel
from ..prior_records import FIXED, PriorRecord, compute_log_scale_prior
from .arrays import multiply_matrices


class UnconstrainedPrior(NamedTuple):
    """The prior of x."""

    sd_priors: np.ndarray  # one PriorRecord per row: each tau, then sigma
    eta: float
    df: float  # 0 unless inverse-Wishart
    psi: np.ndarray
    to_internal: np.ndarray  # the change of basis from the prior's coefficients to the sampler's
    cholesky: np.ndarray  # the factor on the prior's basis, from the last `constrain_covariance`
    scratch: np.ndarray


@jit_kernel
def _build_cholesky(x: np.ndarray, eta: float, cholesky: np.ndarray) -> float:
    """Write the covariance's Cholesky factor, and return the log LKJ(eta) density of x."""
    p = len(cholesky)
    index = p
    log_density = 0.0
    for a in range(p):
        remaining_norm = math.exp(x[a])
        for b in range(a):
            exp_x = math.exp(x[index])
            sech = 2 / (exp_x + 1 / exp_x)  # sqrt(1 - z²)
            cholesky[a, b] = remaining_norm * sech * (exp_x - 1 / exp_x) / 2
            cholesky[b, a] = 0.0
            remaining_norm *= sech
            log_density += (2 * eta + p - 2 - b) * math.log(sech)
            index += 1
        cholesky[a, a] = remaining_norm
    return log_density


@jit_inline
def _triangularize_factor(factor: np.ndarray) -> None:
    """Make `factor` lower triangular by Givens rotations, which preserve factor factor'."""
    for a in range(len(factor)):
        for b in range(a + 1, len(factor)):
            norm = math.sqrt(factor[a, a] ** 2 + factor[a, b] ** 2)
            cos, sin = factor[a, a] / norm, factor[a, b] / norm
            for c in range(a, len(factor)):
                first, second = factor[c, a], factor[c, b]
                factor[c, a], factor[c, b] = cos * first + sin * second, cos * second - sin * first


@jit_kernel
def unconstrain_covariance(factor: np.ndarray, x: np.ndarray) -> float:
    """Write x[:-1] from `factor`, which is overwritten, and return log |d cov / dx|."""
    _triangularize_factor(factor)
    p, log_jacobian = len(factor), 0.0
    for a in range(p):
        log_norm = math.log(abs(factor[a, a]))
        norm = abs(factor[a, a])  # of row a from column b + 1 on
        for b in range(a - 1, -1, -1):
            next_norm = math.sqrt(norm * norm + factor[a, b] ** 2)
            magnitude = math.log(next_norm + abs(factor[a, b])) - log_norm
            x[p + a * (a - 1) // 2 + b] = math.copysign(magnitude, factor[a, b])
            previous_log_norm = log_norm
            norm, log_norm = next_norm, math.log(next_norm)
            log_jacobian += (p - b) * (previous_log_norm - log_norm)
        x[a] = log_norm
        log_jacobian += (p + 1) * log_norm
    return log_jacobian


@jit_kernel
def change_basis(x: np.ndarray, basis: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> float:
    """Write x for the coefficients `basis` @ theta. Return log |dx / d out|, up to a constant."""
    p = len(basis)
    log_jacobian = _build_cholesky(x, 1.0, scratch[0])
    for a in range(p):
        log_jacobian += (p + 1) * x[a]
    multiply_matrices(basis, scratch[0], scratch[1])
    out[-1] = x[-1]
    return unconstrain_covariance(scratch[1], out) - log_jacobian


@jit_entry_point
def unconstrain_factors(factors: np.ndarray, log_sigma: np.ndarray) -> np.ndarray:
    """Return x for each matrix in the stack `factors`, which is overwritten."""
    p = factors.shape[1]
    out = np.empty((len(factors), p * (p + 1) // 2 + 1))
    for j in range(len(factors)):
        unconstrain_covariance(factors[j], out[j])
        out[j, -1] = log_sigma[j]
    return out


@jit_inline
def compute_log_sd_prior(prior: UnconstrainedPrior, row: int, log_sd: float) -> float:
    """Return the log prior density of `log_sd` under sd_priors[row], or 0 if that SD is fixed."""
    table = prior.sd_priors
    sd_prior = PriorRecord(int(table[row, 0]), table[row, 1], table[row, 2])
    if sd_prior.family == FIXED:
        return 0.0
    return compute_log_scale_prior(sd_prior, math.exp(log_sd), log_sd)


@jit_inline
def _compute_wishart_trace(prior: UnconstrainedPrior) -> float:
    """Return sum psi_j (cov^-1)_jj, from the columns of the inverse Cholesky factor."""
    cholesky, column, total = prior.cholesky, prior.scratch, 0.0
    for j in range(len(cholesky)):
        for a in range(j, len(cholesky)):
            value = 1.0 if a == j else 0.0
            for b in range(j, a):
                value -= cholesky[a, b] * column[b]
            column[a] = value / cholesky[a, a]
            total += prior.psi[j] * column[a] ** 2
    return total


@jit_inline
def constrain_covariance(prior: UnconstrainedPrior, x: np.ndarray, factor: np.ndarray) -> float:
    """Write a factor of the covariance on the sampler's basis, and return log p(x)."""
    log_prior = _build_cholesky(x, prior.eta, prior.cholesky)
    log_prior += compute_log_sd_prior(prior, len(factor), x[-1])
    for a in range(len(factor)):
        log_prior += compute_log_sd_prior(prior, a, x[a]) - prior.df * x[a]
    multiply_matrices(prior.to_internal, prior.cholesky, factor)
    return log_prior - 0.5 * _compute_wishart_trace(prior) if prior.df else log_prior
