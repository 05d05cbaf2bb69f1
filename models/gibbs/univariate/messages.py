"""The operations of Gaussian message passing.

A message to a variable x is a likelihood exp(-p (m - x)² / 2), with precision p and mean m.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...jit.decorators import as_uint64, jit_inline, jit_kernel

# A log determinant takes one logarithm of the product of this many factors, so its loop vectorizes.
LOG_BLOCK_SIZE = 128


class GaussianMessages(NamedTuple):
    precision: np.ndarray
    mean: np.ndarray


@jit_inline
def compute_log_marginal(
    precision: float, mean: float, prior_mean: float, prior_variance: float
) -> float:
    """Return the log of a message's integral against a normal prior."""
    inflation = 1 + precision * prior_variance
    return -0.5 * (math.log(inflation) + precision * (mean - prior_mean) ** 2 / inflation)


@jit_inline
def compute_posterior(
    precision: float, mean: float, prior_mean: float, prior_variance: float
) -> tuple[float, float]:
    """Return the mean and SD of the product of a message and a normal prior."""
    variance = prior_variance / (1 + precision * prior_variance)
    return prior_mean + variance * precision * (mean - prior_mean), math.sqrt(variance)


@jit_inline
def draw_posterior(
    rng: Generator, precision: float, mean: float, prior_mean: float, prior_variance: float
) -> float:
    """Draw from the product of a message and a normal prior."""
    posterior_mean, sd = compute_posterior(precision, mean, prior_mean, prior_variance)
    return posterior_mean + sd * rng.standard_normal()


@jit_kernel
def marginalize_level(
    precision: np.ndarray, variance: float, factor: np.ndarray, out: np.ndarray
) -> float:
    """Marginalize variables that are normal about their parents, with v = `variance` `factor`.

    Writes the precisions p / (1 + p v) of the messages to the parents to `out`; the means do not
    change. Returns sum log(1 + p v).
    """
    log_det = 0.0
    for start in range(0, len(out), LOG_BLOCK_SIZE):
        block, out_block, product = precision[start : start + LOG_BLOCK_SIZE], out[start:], 1.0
        factor_block = factor[start:]
        for j in range(len(block)):
            inflation = 1 + variance * (factor_block[j] * block[j])
            out_block[j] = block[j] / inflation
            product *= inflation
        if product < math.inf:
            log_det += math.log(product)
        else:
            for j in range(len(block)):
                log_det += math.log(block[j] / out_block[j])
    return log_det


@jit_kernel
def pool_messages(
    children: GaussianMessages,
    parent_index: np.ndarray,
    parent_count: int,
    parents: GaussianMessages,
) -> None:
    """Multiply the messages to each parent: P = sum p_j and M = sum p_j m_j / P."""
    for k in range(parent_count):
        parents.precision[k] = parents.mean[k] = 0.0
    for j, k in enumerate(parent_index):
        parents.precision[as_uint64(k)] += children.precision[j]
        parents.mean[as_uint64(k)] += children.precision[j] * children.mean[j]
    for k in range(parent_count):
        parents.mean[k] /= parents.precision[k]


@jit_inline
def compute_within_ss(
    children: GaussianMessages, parent_index: np.ndarray, parents: GaussianMessages
) -> float:
    """Return the weighted sum of squares within parents, sum p_j (m_j - M)²."""
    total = 0.0
    for j, k in enumerate(parent_index):
        total += children.precision[j] * (children.mean[j] - parents.mean[as_uint64(k)]) ** 2
    return total
