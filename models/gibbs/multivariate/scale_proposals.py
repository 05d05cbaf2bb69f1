"""Preconditioned random-walk and independence proposals for x, the unconstrained cov and sigma.

Proposals are made in whitened coordinates, fitted during warm-up. There are three preconditioners:

- `log_sd` uses log tau on the prior's basis. It suits vague priors, and the prior's boundaries.
- `sqrt_sd` uses sqrt(tau), which has no long tail towards 0, on the basis of centred time, where
  the likelihood is smooth.
- `local` is like `sqrt_sd`, but fitted to the differences between successive sweeps: conditional on
  the labels or effects, x may be much more concentrated than its marginal posterior.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_index, draw_multiscale_step
from .arrays import apply_affine
from .covariance import change_basis

PROPOSAL_DF = 4.0  # of the Student t independence proposal


class ScaleMove(IntEnum):
    """Independence proposals mix faster; random walks reach what a poor preconditioner misses."""

    LOG_RANDOM_WALK = 0
    LOCAL_RANDOM_WALK = 1
    LOG_INDEPENDENCE = 2
    SQRT_INDEPENDENCE = 3
    SHARE = 4  # a random walk in logit between_share
    SHARE_RESCALED = 5  # the same, with cov rescaled to preserve the within-cluster covariance
    NO_OP = 6


class Preconditioner(NamedTuple):
    """Whitened coordinates u, with y = mean + factor u. Fixed entries of y have zero rows.

    y is x, on another basis if `changes_basis`. Its first `sqrt_count` entries are
    sqrt(tau exp(log_sd_ratio)) instead of log tau; see `scale_updates.compute_log_sd_ratio`.
    """

    sqrt_count: int
    changes_basis: bool
    bases: np.ndarray  # the change from the prior's basis to this one, and its inverse
    mean: np.ndarray
    factor: np.ndarray
    whitening: np.ndarray  # u = shift + whitening y
    shift: np.ndarray
    y: np.ndarray
    u: np.ndarray
    scratch: np.ndarray


class Preconditioners(NamedTuple):
    log_sd: Preconditioner
    sqrt_sd: Preconditioner
    local: Preconditioner


def create_preconditioner(basis: np.ndarray, is_free: np.ndarray, use_sqrt: bool) -> Preconditioner:
    """Return an unfitted preconditioner for the coefficients `basis` @ (the prior's)."""
    p, size, free_count = len(basis), len(is_free), int(is_free.sum())
    return Preconditioner(
        sqrt_count=p if use_sqrt else 0,
        changes_basis=not np.array_equal(basis, np.eye(p)),
        bases=np.stack([basis, np.linalg.inv(basis)]),
        mean=np.zeros(size),
        factor=np.eye(size)[:, is_free].copy(),
        whitening=np.eye(size)[is_free],
        shift=np.zeros(free_count),
        y=np.zeros(size),
        u=np.zeros(free_count),
        scratch=np.zeros((2, p, p)),
    )


def fit_preconditioner(
    preconditioner: Preconditioner, points: np.ndarray, previous_weight: float
) -> None:
    """Whiten `points`, which are values of y, to mean 0 and a covariance slightly below I.

    The previous fit regularizes the covariance with the weight of `previous_weight` points.
    """
    preconditioner.mean[:] = points.mean(axis=0)
    deviations = (points - preconditioner.mean) @ preconditioner.whitening.T
    rows = np.vstack([deviations, math.sqrt(previous_weight) * np.eye(len(preconditioner.u))])
    cholesky = 1.08 * np.linalg.qr(rows, mode="r").T / math.sqrt(len(points))
    preconditioner.factor[:] = preconditioner.factor @ cholesky
    preconditioner.whitening[:] = np.linalg.solve(cholesky, preconditioner.whitening)
    preconditioner.shift[:] = -preconditioner.whitening @ preconditioner.mean


@jit_inline
def rescale_tau(x: np.ndarray, p: int, log_multiplier: float, out: np.ndarray) -> None:
    """Write `x` to `out`, with every tau multiplied by exp(log_multiplier)."""
    for j in range(len(x)):
        out[j] = x[j] + log_multiplier * (j < p)


@jit_kernel
def _transform_forward(preconditioner: Preconditioner, log_sd_ratio: float, x: np.ndarray) -> float:
    """Set y from `x`, and return log |dx / dy|, up to a constant."""
    y, log_jacobian = preconditioner.y, 0.0
    if preconditioner.changes_basis:
        log_jacobian = change_basis(x, preconditioner.bases[0], preconditioner.scratch, y)
    else:
        copy_values(x, y)
    for a in range(preconditioner.sqrt_count):
        log_sqrt = (y[a] + log_sd_ratio) / 2
        log_jacobian -= log_sqrt
        y[a] = math.exp(log_sqrt)
    return log_jacobian


@jit_inline
def _transform_backward(
    preconditioner: Preconditioner, log_sd_ratio: float, x: np.ndarray
) -> float:
    """Set `x` from y, which is overwritten, and return log |dx / dy|.

    A negative sqrt(tau) gives NaN, which is always rejected.
    """
    y, log_jacobian = preconditioner.y, 0.0
    for a in range(preconditioner.sqrt_count):
        log_sqrt = math.log(y[a])
        log_jacobian -= log_sqrt
        y[a] = 2 * log_sqrt - log_sd_ratio
    if preconditioner.changes_basis:
        return log_jacobian - change_basis(y, preconditioner.bases[1], preconditioner.scratch, x)
    copy_values(y, x)
    return log_jacobian


@jit_inline
def _compute_log_t_density(u: np.ndarray) -> float:
    squared_norm = 0.0
    for value in u:
        squared_norm += value * value
    return -0.5 * (PROPOSAL_DF + len(u)) * math.log(1 + squared_norm / PROPOSAL_DF)


@jit_inline
def _propose_independent(rng: Generator, u: np.ndarray) -> float:
    """Replace `u` by a multivariate Student t draw, and return the log Hastings ratio."""
    current_log_density = _compute_log_t_density(u)
    scale = math.sqrt(PROPOSAL_DF / (2 * rng.standard_gamma(PROPOSAL_DF / 2)))
    for j in range(len(u)):
        u[j] = scale * rng.standard_normal()
    return current_log_density - _compute_log_t_density(u)


@jit_inline
def _propose_random_walk(rng: Generator, u: np.ndarray) -> None:
    """Add an isotropic step to `u` or, with probability 1/4, a multiscale step along one axis."""
    if rng.random() < 0.25:
        u[draw_index(rng, len(u))] += draw_multiscale_step(rng)
        return
    step_size = rng.uniform(0.2, 2.8) / math.sqrt(len(u))
    for j in range(len(u)):
        u[j] += step_size * rng.standard_normal()


@jit_inline
def propose_preconditioned(
    rng: Generator,
    preconditioners: Preconditioners,
    move: int,
    log_sd_ratio: float,
    x: np.ndarray,
    proposed_x: np.ndarray,
) -> float:
    """Write `proposed_x`, and return the log Hastings ratio, including the Jacobians."""
    if move == ScaleMove.LOCAL_RANDOM_WALK:
        selected = preconditioners.local
    elif move == ScaleMove.SQRT_INDEPENDENCE:
        selected = preconditioners.sqrt_sd
    else:
        selected = preconditioners.log_sd
    log_ratio = -_transform_forward(selected, log_sd_ratio, x)
    apply_affine(selected.whitening, selected.y, selected.shift, selected.u)
    if move == ScaleMove.LOG_INDEPENDENCE or move == ScaleMove.SQRT_INDEPENDENCE:
        log_ratio += _propose_independent(rng, selected.u)
    else:
        _propose_random_walk(rng, selected.u)
    apply_affine(selected.factor, selected.u, selected.mean, selected.y)
    return log_ratio + _transform_backward(selected, log_sd_ratio, proposed_x)


@jit_inline
def record_coordinates(
    preconditioners: Preconditioners, log_sd_ratio: float, x: np.ndarray, out: np.ndarray
) -> None:
    """Write each preconditioner's y to a row of `out`, for `fit_preconditioner`."""
    ordered = (preconditioners.log_sd, preconditioners.sqrt_sd, preconditioners.local)
    for row, preconditioner in enumerate(ordered):
        _transform_forward(preconditioner, log_sd_ratio, x)
        copy_values(preconditioner.y, out[row])
