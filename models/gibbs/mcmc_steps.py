"""Metropolis-Hastings and slice-sampling steps for an arbitrary target density."""

import math
from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from ..jit.decorators import jit_inline

_MAX_SHRINKAGE_STEPS = 100


@jit_inline
def draw_acceptance(rng: Generator, log_ratio: float) -> bool:
    """Return True with probability min(1, exp(log_ratio)), and False if `log_ratio` is NaN."""
    return log_ratio + rng.standard_exponential() > 0


@jit_inline
def draw_index(rng: Generator, count: int) -> int:
    """Draw an integer uniformly from 0 .. count - 1."""
    return int(rng.random() * count)


@jit_inline
def draw_multiscale_step(rng: Generator) -> float:
    """Draw a normal step whose SD is log-uniform on 0.02 to 10, for a target of unknown scale."""
    return rng.standard_normal() * math.exp(rng.uniform(-4.0, 2.3))


@jit_inline
def draw_opposite_quantile(rng: Generator, quantile: float, half_width: float) -> float:
    """Draw uniformly within `half_width` of 1 - `quantile`, reflected at 0 and 1.

    The kernel is symmetric, so it is reversible under the uniform distribution.
    """
    quantile = abs(1 - quantile + half_width * (2 * rng.random() - 1))
    return min(quantile, 2 - quantile)


@jit_inline
def draw_log_sd_slice_width(rng: Generator, sample_size: int) -> float:
    """Draw a slice width for the log of an SD that is estimated from `sample_size` values.

    One width in eight is large enough to cover a vague prior.
    """
    return (160.0 if rng.random() < 0.125 else 20.0) / math.sqrt(sample_size + 10)


@jit_inline
def slice_sample(
    rng: Generator, log_target: Callable[..., float], args: tuple[Any, ...], x: float, width: float
) -> float:
    """Reversible slice-sampling update of `x` under the density exp(log_target(x, *args)).

    This is Neal's (2003) shrinkage procedure on an interval of fixed `width`, without stepping out.
    """
    low = x - width * rng.random()
    return slice_sample_interval(rng, log_target, args, x, low, low + width)


@jit_inline
def slice_sample_interval(
    rng: Generator,
    log_target: Callable[..., float],
    args: tuple[Any, ...],
    x: float,
    low: float,
    high: float,
) -> float:
    """As `slice_sample`, on the interval (low, high).

    The caller must select that interval with the same probability from every point in it.
    """
    log_height = log_target(x, *args) - rng.standard_exponential()
    for _ in range(_MAX_SHRINKAGE_STEPS):
        proposal = low + (high - low) * rng.random()
        if log_target(proposal, *args) > log_height:
            return proposal
        low, high = (proposal, high) if proposal < x else (low, proposal)
    return x
