"""The posterior precision of mu0 when the scales are known: Theorems 3.1 and 3.2 of the 2017 paper.

Given a clustering, each cluster is one observation of mu0, so merging units cannot increase the
precision. Without `clusters`, every unit is a singleton cluster, which is the parametric model.
Arguments are standard deviations and covariances, where the paper has precisions.
"""

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError


def location_precision(
    se: ArrayLike, tau: float, prior_sd: float = np.inf, clusters: ArrayLike | None = None
) -> float:
    """Compute the posterior precision of mu0 in the normal-location model with known scales.

    Parameters
    ----------
    se : array_like
        The standard error of each unit's estimate.
    tau : float
        The SD of the effects, or of the DP's base distribution.
    prior_sd : float, default inf
        The SD of the normal prior of mu0.
    clusters : array_like, optional
        A cluster label for each unit. By default all differ, which is the parametric model.

    Returns
    -------
    float
        1 / prior_sd² + sum_k 1 / (tau² + 1 / P_k), where P_k is the sum of 1 / se² in cluster k:
        equations (4) and (5) of the 2017 paper.
    """
    se = np.asarray(se, float)
    if se.ndim != 1 or not (np.all(se > 0) and tau >= 0 and prior_sd > 0):
        raise InputError("se must be a list of positive numbers, tau >= 0 and prior_sd > 0")
    cluster_precisions = np.bincount(_encode_clusters(clusters, len(se)), se**-2)
    return float(prior_sd**-2 + np.sum(1 / (tau**2 + 1 / cluster_precisions)))


def longitudinal_precision(
    design: ArrayLike,
    residual_cov: ArrayLike,
    cov: ArrayLike,
    n: int,
    prior_cov: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
) -> np.ndarray:
    """Compute the posterior precision matrix of mu0 in the balanced longitudinal model.

    Parameters
    ----------
    design : array_like
        The design matrix X that all subjects share, of shape (visit, coefficient).
    residual_cov : array_like
        The covariance of one subject's residuals, of shape (visit, visit).
    cov : array_like
        The covariance of the effects, of shape (coefficient, coefficient).
    n : int
        The number of subjects.
    prior_cov : array_like, optional
        The covariance of the normal prior of mu0. By default the prior is flat.
    clusters : array_like, optional
        A cluster label for each subject. By default all differ, which is the parametric model.

    Returns
    -------
    numpy.ndarray
        prior_cov^-1 + sum_k X' (residual_cov / n_k + X cov X')^-1 X, where n_k is the size of
        cluster k: section 3.2 of the 2017 paper.
    """
    x, residual, base = (np.asarray(matrix, float) for matrix in (design, residual_cov, cov))
    if x.ndim != 2 or (residual.shape, base.shape) != ((len(x),) * 2, (x.shape[1],) * 2):
        raise InputError("residual_cov needs a row per row of design, and cov one per column")
    if prior_cov is not None and np.shape(prior_cov) != base.shape:
        raise InputError(f"prior_cov must have the shape of cov, {base.shape}")
    sizes, size_counts = np.unique(np.bincount(_encode_clusters(clusters, n)), return_counts=True)
    cluster_precisions = x.T @ np.linalg.solve(residual / sizes[:, None, None] + x @ base @ x.T, x)
    prior_precision = 0.0 if prior_cov is None else np.linalg.inv(np.asarray(prior_cov, float))
    return prior_precision + np.tensordot(size_counts, cluster_precisions, 1)


def _encode_clusters(clusters: ArrayLike | None, n: int) -> np.ndarray:
    """Convert the labels `clusters` to consecutive integers from 0."""
    if clusters is None:
        return np.arange(n)
    if np.shape(clusters) != (n,):
        raise InputError(f"clusters must have one label for each of the {n} units")
    return np.unique(clusters, return_inverse=True)[1]
