"""Collapsed Metropolis-Hastings updates of cov, sigma and between_share.

They condition on the partition and the Student t scales, and marginalize all random and fixed
effects. The data identify the within-cluster covariance, or the t's scale matrix, better than cov.
So `between_share` and `df` are proposed jointly with a rescaling of cov that preserves that matrix.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..array_helpers import copy_values
from ..mcmc_steps import draw_acceptance, draw_index, draw_multiscale_step
from ..prior_records import FIXED, compute_log_share_prior
from .hierarchy import (
    ALL_LEVELS,
    MultivariateState,
    VarianceParameters,
    run_upward_pass,
)
from .scale_proposals import (
    Preconditioners,
    ScaleMove,
    propose_preconditioned,
    rescale_tau,
)


@jit_inline
def compute_log_sd_ratio(variance: VarianceParameters) -> float:
    """Return log(s / tau), where s is the well-identified within-cluster SD or t scale."""
    if variance.all_tau_free and variance.share_prior.family != FIXED:
        return 0.5 * math.log(1 - variance.scalars.between_share)
    if variance.all_tau_free and variance.df_prior.family != FIXED:
        return 0.5 * math.log(1 - 2 / variance.scalars.df)
    return 0.0


@jit_inline
def propose_share(rng: Generator, variance: VarianceParameters, step_size: float) -> float:
    """Move logit between_share by a random walk, in place. Return the logit's log prior ratio."""
    current = variance.scalars.between_share
    proposed = 1 / (1 + (1 / current - 1) * math.exp(step_size * rng.standard_normal()))
    variance.scalars.between_share = proposed
    log_ratio = compute_log_share_prior(variance.share_prior, proposed, 1 - proposed)
    return log_ratio - compute_log_share_prior(variance.share_prior, current, 1 - current)


@jit_kernel
def propose_scales(
    rng: Generator, variance: VarianceParameters, preconditioners: Preconditioners, move: int
) -> float:
    """Write `proposed_x`; the share moves also change between_share in place.

    Returns the terms of the log acceptance ratio that `run_upward_pass` does not include.
    """
    p, log_sd_ratio = len(variance.cov_factor), compute_log_sd_ratio(variance)
    if move != ScaleMove.SHARE and move != ScaleMove.SHARE_RESCALED:
        return propose_preconditioned(
            rng, preconditioners, move, log_sd_ratio, variance.x, variance.proposed_x
        )
    rescales = move == ScaleMove.SHARE_RESCALED
    log_ratio = propose_share(
        rng, variance, rng.uniform(0.2, 2.0) if rescales else draw_multiscale_step(rng)
    )
    log_multiplier = log_sd_ratio - compute_log_sd_ratio(variance) if rescales else 0.0
    rescale_tau(variance.x, p, log_multiplier, variance.proposed_x)
    return log_ratio


@jit_kernel
def update_scales(
    rng: Generator,
    state: MultivariateState,
    preconditioners: Preconditioners,
    schedules: np.ndarray,
    current_logp: float,
) -> float:
    """Run the moves in a random row of `schedules`, and leave the levels factorized at the result.

    `current_logp` and the return value are those of `run_upward_pass`, before and after.
    """
    variance, rejected = state.variance, False
    subjects_stale = not ALL_LEVELS  # False, but not as a literal
    for move in schedules[draw_index(rng, len(schedules))]:
        if move == ScaleMove.NO_OP:
            continue
        current_share = variance.scalars.between_share
        changes_subjects = move != ScaleMove.SHARE_RESCALED
        log_ratio = propose_scales(rng, variance, preconditioners, move)
        if not log_ratio > -math.inf:  # or NaN
            variance.scalars.between_share = current_share
            continue
        include_subjects = changes_subjects or subjects_stale
        proposed_logp = run_upward_pass(state, variance.proposed_x, include_subjects)
        rejected = not draw_acceptance(rng, proposed_logp - current_logp + log_ratio)
        subjects_stale = rejected and include_subjects
        if rejected:
            variance.scalars.between_share = current_share
        else:
            current_logp = proposed_logp
            copy_values(variance.proposed_x, variance.x)
    return run_upward_pass(state, variance.x, subjects_stale) if rejected else current_logp
