"""A Gaussian likelihood of a scalar effect, combined with skew-normal components of its prior.

    theta = location + sqrt(scale) C (skew |U| + sqrt(1 - skew²) Z)        r ~ Normal(R theta, 1)

If U replaced |U|, then U and the standardized residual z of r would be standard normal, with a
correlation rho. Taking |U| is conditioning on U > 0. The notation is that of `gaussian.py`.
"""

import numpy as np

from .gaussian import GaussianFactor


def compute_log_skew_factor(
    factor: GaussianFactor,
    cov_root: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    skew: np.ndarray,
) -> np.ndarray:
    """Return log 2 P(U > 0 | r), the log ratio of the marginal likelihood to that at skew = 0."""
    from scipy.special import log_ndtr  # slow to import, and only skew-t effects need it

    mean, sd = _compute_latent_moments(factor, cov_root, location, scale, skew)
    return np.log(2) + log_ndtr(mean / sd)


def draw_conditional_normal(
    rng: np.random.Generator,
    factor: GaussianFactor,
    cov_root: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    skew: np.ndarray,
    from_posterior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw |U| from its prior, or given r where `from_posterior`.

    Returns the mean and scale of theta's prior given |U|, which is normal.
    """
    from scipy.special import log_ndtr, ndtri_exp

    mean, sd = _compute_latent_moments(factor, cov_root, location, scale, skew * from_posterior)
    log_survival = log_ndtr(mean / sd) - rng.standard_exponential(mean.shape)
    half_normal = mean - sd * ndtri_exp(log_survival)
    return location + np.sqrt(scale) * cov_root * skew * half_normal, scale * (1 - skew**2)


def _compute_latent_moments(
    factor: GaussianFactor,
    cov_root: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    skew: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return rho z and sqrt(1 - rho²), the mean and SD of U given r before truncation at 0."""
    loading = factor.precision_root[0, 0] * cov_root[0, 0] * np.sqrt(scale)
    variance = 1 + loading**2
    mean = skew * loading * factor.compute_residuals(location)[0] / variance
    return mean, np.sqrt(1 - (skew * loading) ** 2 / variance)
