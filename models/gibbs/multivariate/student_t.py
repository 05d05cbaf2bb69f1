"""Updates for Student t effects, represented as a scale mixture of normals.

Given the effects, df and the overall scale of cov are updated by Metropolis steps with the latent
scales marginalized; conditioning on those would leave both almost fixed. The latent scales are then
drawn from their full conditional.
"""

import math

import numpy as np
from numpy.random import Generator

from ...jit.decorators import jit_inline, jit_kernel
from ..mcmc_steps import draw_acceptance
from ..prior_records import FIXED
from ..student_t import compute_student_t_logp, draw_variance_factor
from .hierarchy import VarianceParameters, constrain_variance
from .regressions import RegressionBatch
from .scale_proposals import rescale_tau
from .scale_updates import compute_log_sd_ratio


@jit_inline
def _update_df_and_tau(
    rng: Generator, variance: VarianceParameters, squared_distances: np.ndarray
) -> float:
    """Make three joint random-walk steps, and return the log of the total multiplier of tau."""
    current_logp, log_multiplier, p = -math.inf, 0.0, len(variance.cov_factor)
    scalars = variance.scalars
    for iteration in range(4):  # iteration 0 only evaluates the current state
        current_df, step = scalars.df, compute_log_sd_ratio(variance)
        if iteration > 0 and variance.df_prior.family != FIXED:
            scalars.df = 2 + (current_df - 2) * math.exp(
                rng.uniform(0.1, 2.5) * rng.standard_normal()
            )
        if iteration > 0 and variance.all_tau_free:
            step += rng.uniform(-3.0, 3.0) / math.sqrt(len(squared_distances) * p)
        proposal = log_multiplier + step - compute_log_sd_ratio(variance)
        rescale_tau(variance.x, p, proposal, variance.proposed_x)
        proposed_logp = constrain_variance(variance, variance.proposed_x)
        proposed_logp += compute_student_t_logp(
            variance.df_prior, scalars.df - 2, squared_distances, p, proposal
        )
        if draw_acceptance(rng, proposed_logp - current_logp):
            current_logp, log_multiplier = proposed_logp, proposal
        else:
            scalars.df = current_df
    rescale_tau(variance.x, p, log_multiplier, variance.x)
    return log_multiplier


@jit_kernel
def update_student_t(rng: Generator, variance: VarianceParameters, atoms: RegressionBatch) -> None:
    """Update df, tau and the latent scales, and rescale u so that the effects are unchanged."""
    p, n, u = len(atoms.u), len(atoms.scale), atoms.u
    squared_distances = atoms.scale  # Mahalanobis; they overwrite the scales, which are redrawn
    for k in range(n):
        squared_distance = 0.0
        for a in range(p):
            u[a, k] *= atoms.scale[k]
            squared_distance += u[a, k] ** 2
        squared_distances[k] = squared_distance
    shrinkage = math.exp(-_update_df_and_tau(rng, variance, squared_distances))
    df = variance.scalars.df
    for k in range(n):
        squared_distance = shrinkage * shrinkage * squared_distances[k]
        atoms.scale[k] = math.sqrt(draw_variance_factor(rng, df, squared_distance, p))
        for a in range(p):
            u[a, k] *= shrinkage / atoms.scale[k]
