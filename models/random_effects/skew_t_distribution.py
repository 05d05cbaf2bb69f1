"""Azzalini's skew-t distribution, before standardization.

X = (skew |U| + sqrt(1 - skew²) Z) / sqrt(W)    U, Z ~ Normal(0, 1)    W ~ Gamma(df / 2, df / 2)
"""

import numpy as np

from ..numerics import compute_log_gamma

_QUADRATURE_NODE_COUNT = 24


def compute_skew_t_moments(df: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD of X."""
    gamma_ratio = np.exp(compute_log_gamma((df - 1) / 2) - compute_log_gamma(df / 2))
    mean = skew * np.sqrt(df / np.pi) * gamma_ratio
    return mean, np.sqrt(df / (df - 2) - mean**2)


def compute_skew_t_cdf(x: np.ndarray, df: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Evaluate the distribution function of X, broadcasting the arguments.

    Given W, it is the normal one minus twice Owen's T function. Averaging over W gives Student's
    minus the integral of (1 + x² cosh² u / df)^(-df / 2) / (pi cosh u) from 0 to artanh(skew).
    """
    from scipy.special import stdtr  # slow to import, and a fit does not need it

    cdf, half_width, ratio = stdtr(df, x), np.arctanh(skew) / 2, x**2 / df
    for node, weight in zip(*np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT), strict=True):
        cosh = np.cosh(half_width * (node + 1))
        cdf -= weight * half_width / (np.pi * cosh) * (1 + ratio * cosh**2) ** (-df / 2)
    return cdf.clip(0, 1)
