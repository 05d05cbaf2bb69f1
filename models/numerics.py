"""Numerically stable functions in log space."""

import math
from typing import Any

import numpy as np

# For a few values, where importing `scipy.special` would cost more than the whole computation.
compute_log_gamma = np.vectorize(math.lgamma, otypes=[float])

# A term this far below the largest cannot change a sum. Clipping there avoids underflow in
# `np.exp`, which is several times slower.
NEGLIGIBLE_LOG_RATIO = -100.0


def logsumexp(terms: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Compute log(sum(exp(terms))) without overflow; -inf where every term is -inf.

    The quadrature loops call this on small arrays, where `scipy.special.logsumexp` takes several
    times as long.
    """
    maximum = np.max(terms, axis=axis, keepdims=True)
    relative = terms - np.where(np.isfinite(maximum), maximum, 0.0)
    np.exp(np.maximum(relative, NEGLIGIBLE_LOG_RATIO, out=relative), out=relative)
    return np.log(relative.sum(axis=axis)) + maximum.squeeze(axis)


def log_nonnegative(values: np.ndarray | float) -> np.ndarray:
    """Compute the natural logarithm, with log(0) = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def normalize_log_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return probabilities proportional to exp(log_weights).

    This is `scipy.special.softmax`, without the start-up time of importing SciPy.
    """
    weights = np.exp(log_weights - np.max(log_weights))
    return weights / weights.sum()


def compute_exp(x: Any) -> Any:
    """Return e^x, which overflows to infinity without a warning."""
    with np.errstate(over="ignore"):
        return np.exp(x)


def compute_softplus(x: Any) -> Any:
    """Return log(1 + e^x), several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def compute_invlogit(x: Any) -> Any:
    """Return 1 / (1 + e^-x) without importing `scipy.special`, which would delay a small fit."""
    return compute_exp(-compute_softplus(-x))


def compute_normal_log_density(residual: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return -0.5 * (residual / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))
