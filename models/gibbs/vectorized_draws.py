"""Uniform, normal and chi-square draws for whole arrays, in loops that vectorize.

A call takes one key from the chain's generator. Element j then uses counters of the SplitMix64
generator (Steele, Lea and Flood 2014) that start at the key, so no iteration depends on another.
"""

import math

import numpy as np
from numpy.random import Generator

from ..jit.decorators import jit_inline, jit_kernel
from ..jit.elementary import cos, log, sin
from ..jit.vector_width import prefer_wide_vectors

# Shorter arrays are faster to draw directly from the chain's generator.
MIN_VECTOR_LENGTH = 16
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE_BITS = np.float64(1.0).view(np.uint64)


@jit_inline
def _draw_key(rng: Generator) -> np.uint64:
    return np.uint64(rng.random() * 2.0**53)


@jit_inline
def _compute_uniform(key: np.uint64, counter: int) -> float:
    """Return the variate at `counter`, which is uniform on (0, 1] and has 52 random bits."""
    x = key + np.uint64(counter) * _INCREMENT
    x = (x ^ (x >> np.uint64(30))) * _MULTIPLIERS[0]
    x = (x ^ (x >> np.uint64(27))) * _MULTIPLIERS[1]
    x ^= x >> np.uint64(31)
    return 2 - np.uint64((x >> np.uint64(12)) | _ONE_BITS).view(np.float64)


@jit_inline
def _compute_normal_pair(key: np.uint64, counter: int) -> tuple[float, float]:
    """Box-Muller transform of the variates at `counter` and `counter` + 1."""
    radius = math.sqrt(-2 * log(_compute_uniform(key, counter)))
    angle = 2 * math.pi * (_compute_uniform(key, counter + 1) - 0.5)
    return radius * cos(angle), radius * sin(angle)


@jit_inline
def fill_uniform(rng: Generator, out: np.ndarray, count: int) -> None:
    """Fill the first `count` elements of `out` with uniform draws on [0, 1)."""
    key = _draw_key(rng)
    for j in range(count):
        out[j] = 1 - _compute_uniform(key, j)


@jit_kernel
def fill_standard_normal(rng: Generator, out: np.ndarray, count: int) -> None:
    """Fill the first `count` elements of `out` with standard normal draws."""
    prefer_wide_vectors()
    pair_count = MIN_VECTOR_LENGTH // 2 * (count // MIN_VECTOR_LENGTH)
    if pair_count:
        key, second_half = _draw_key(rng), out[pair_count:]
        for j in range(pair_count):
            out[j], second_half[j] = _compute_normal_pair(key, 2 * j)
    for j in range(2 * pair_count, count):
        out[j] = rng.standard_normal()


@jit_kernel
def divide_by_chi_square(rng: Generator, values: np.ndarray, df: float) -> None:
    """Divide each of the positive `values` by an independent chi-square draw; `df` is at least 2.

    The first loop is one attempt of Marsaglia and Tsang's (2000) rejection sampler. It negates the
    few values whose attempt is rejected, and those get a draw from the chain's generator.
    """
    prefer_wide_vectors()
    key, d = _draw_key(rng), df / 2 - 1 / 3
    c = 1 / math.sqrt(9 * d)
    for j in range(len(values)):
        z = _compute_normal_pair(key, 3 * j)[0]
        v = (1 + c * z) * (1 + c * z) * (1 + c * z)
        log_ratio = z * z / 2 + d * (1 - v + log(v))
        is_accepted = (v > 0) & (log(_compute_uniform(key, 3 * j + 2)) < log_ratio)
        values[j] /= 2 * d * v if is_accepted else -1.0
    for j in range(len(values)):
        if values[j] < 0:
            values[j] /= -2 * rng.standard_gamma(df / 2)
