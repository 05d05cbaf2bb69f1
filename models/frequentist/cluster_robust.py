"""The CR2 cluster-robust covariance of a GLS fit, with Satterthwaite's degrees of freedom.

Study i has the fitted covariance V_i = L L' and the residuals e_i, and M = (X'WX)^-1. The matrix

    A_i = L B^(-1/2) L'        B = L'(V_i - X_i M X_i') L

scales the residuals so that M sum(U_i'e_i e_i'U_i) M, with U_i = A_i W_i X_i, is unbiased if V is
right. It stays consistent if V is wrong. The method is that of the R package clubSandwich.
"""

from typing import NamedTuple

import numpy as np

from ..likelihoods.error_correlation import group_rows_by_size
from .gls import GLSFit

# Below this, relative to the largest of L'V L, an eigenvalue of B is 0: the fit interpolates there.
_MIN_RELATIVE_EIGENVALUE = 1e-12


class RobustCovariance(NamedTuple):
    """`score_cov` is U_i'V_i U_i and `design_product` is X_i'U_i, each (study, term, term)."""

    cov: np.ndarray
    model_cov: np.ndarray
    score_cov: np.ndarray
    design_product: np.ndarray

    def compute_df(self, contrast: np.ndarray) -> float:
        """Return tr(G)² / tr(G²), where G is the covariance of the studies' adjusted scores."""
        weights = self.model_cov @ contrast
        variances, products = self.score_cov @ weights @ weights, self.design_product @ weights
        fitted = np.sum(products @ self.model_cov * products, axis=1)
        cross = self.model_cov @ products.T @ products
        trace = (variances - fitted).sum()
        squared_trace = variances @ (variances - 2 * fitted) + np.vdot(cross, cross.T)
        return max(float(trace**2 / squared_trace), 1.0) if squared_trace > 0 else 1.0


def compute_robust_covariance(fit: GLSFit) -> RobustCovariance:
    data, (between_variance, within_variance) = fit.data, fit.variances
    se, residuals = np.sqrt(data.variance), data.y - data.design @ fit.coefs
    scores, score_covs, design_products = [], [], []
    for rows in group_rows_by_size(data.study):
        identity, x = np.eye(rows.shape[1]), data.design[rows]
        correlation = data.correlation.build_matrices(rows) if data.correlation else identity
        v = se[rows][:, :, None] * correlation * se[rows][:, None, :]
        v += between_variance + within_variance * identity
        factor = np.linalg.cholesky(v)
        eigenvalues, eigenvectors = np.linalg.eigh(factor.mT @ (v - x @ fit.cov @ x.mT) @ factor)
        floor = _MIN_RELATIVE_EIGENVALUE * np.square(v).sum(axis=(1, 2))[:, None]
        inverse_roots = np.where(eigenvalues > floor, np.maximum(eigenvalues, floor) ** -0.5, 0.0)
        rotated = eigenvectors.mT @ np.linalg.solve(factor, x)
        u = factor @ eigenvectors @ (inverse_roots[..., None] * rotated)
        scores.append((residuals[rows][:, None] @ u)[:, 0])
        score_covs.append(u.mT @ v @ u)
        design_products.append(x.mT @ u)
    influence = np.concatenate(scores) @ fit.cov
    return RobustCovariance(
        influence.T @ influence,
        fit.cov,
        np.concatenate(score_covs),
        np.concatenate(design_products),
    )
