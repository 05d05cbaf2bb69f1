"""Student's t effects as a scale mixture of normals.

Each effect's variance is multiplied by a factor v = (df - 2) / chi²(df), whose mean is 1. Given the
effects, df is slice-sampled with the factors marginalized, and the factors are then drawn from
their full conditionals. An effect enters through its squared Mahalanobis distance from mu0.
"""

import math

import numpy as np
from numpy.random import Generator

from ..jit.decorators import jit_inline, jit_kernel
from ..jit.elementary import log
from .mcmc_steps import slice_sample
from .prior_records import (
    FIXED,
    UNIFORM,
    PriorRecord,
    clip_to_support,
    compute_log_prior,
)
from .vectorized_draws import divide_by_chi_square


def draw_initial_df(rng: Generator, prior: PriorRecord) -> float:
    """Draw an initial df, above 2 and within the support of `prior`."""
    if prior.family == UNIFORM:
        prior = prior._replace(a=max(prior.a, 2.0))
    return clip_to_support(prior, 2 + 3 * rng.lognormal())


@jit_inline
def draw_variance_factor(
    rng: Generator, df: float, squared_distance: float, dimension: int
) -> float:
    """Draw v given its effect: (df - 2 + squared_distance) / chi²(df + dimension).

    With `squared_distance` and `dimension` 0, this is a draw from the prior.
    """
    return (df - 2 + squared_distance) / (2 * rng.standard_gamma((df + dimension) / 2))


@jit_inline
def compute_precision_weight(df: float, variance_factor: float) -> float:
    """Convert v to the reported precision weight, whose prior is Gamma(df / 2, df / 2)."""
    return (df - 2) / (df * variance_factor)


@jit_inline
def compute_student_t_logp(
    prior: PriorRecord,
    excess_df: float,
    squared_distances: np.ndarray,
    dimension: int,
    log_sd_ratio: float,
) -> float:
    """Return log p(log excess_df, effects), with df = 2 + excess_df and the factors marginalized.

    The SDs are exp(log_sd_ratio) times those that `squared_distances` were computed with. An
    effect at squared distance d has density c (1 + d / excess_df)^(-(df + dimension) / 2).
    """
    df, precision, total = 2 + excess_df, math.exp(-2 * log_sd_ratio) / excess_df, 0.0
    for k in range(len(squared_distances)):
        total += log(1 + precision * squared_distances[k])
    log_gamma_ratio = math.lgamma((df + dimension) / 2) - math.lgamma(df / 2)
    log_c = log_gamma_ratio + dimension / 2 * math.log(precision)
    log_prior = 0.0 if prior.family == FIXED else compute_log_prior(prior, df) + math.log(excess_df)
    return log_prior + len(squared_distances) * log_c - (df + dimension) / 2 * total


@jit_inline
def _compute_log_df_target(
    log_excess_df: float, prior: PriorRecord, squared_distances: np.ndarray, dimension: int
) -> float:
    if abs(log_excess_df) < 20:
        return compute_student_t_logp(
            prior, math.exp(log_excess_df), squared_distances, dimension, 0.0
        )
    return -math.inf


@jit_kernel
def update_df_and_factors(
    rng: Generator, prior: PriorRecord, df: float, values: np.ndarray, dimension: int
) -> float:
    """Return the updated df, and overwrite the squared distances in `values` with new factors."""
    if prior.family != FIXED:
        args = prior, values, dimension
        df = 2 + math.exp(slice_sample(rng, _compute_log_df_target, args, math.log(df - 2), 6.0))
    for k in range(len(values)):
        values[k] += df - 2
    divide_by_chi_square(rng, values, df + dimension)
    return df
