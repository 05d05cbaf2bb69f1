"""Priors on correlation and covariance matrices."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ..errors import InputError
from .base import Argument, Prior


@dataclass(frozen=True)
class LKJ(Prior):
    """The density of a correlation matrix is proportional to its determinant^(eta - 1)."""

    eta: Argument
    family = "lkj"

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        """It is the correlation of a Wishart matrix with 2 eta + order - 1 degrees of freedom."""
        order = size or 1
        return split_covariance(_draw_wishart(rng, 2 * self.eta + order - 1, order))[1]

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        """The constant is that of each level's partial correlations, Beta(s, s) on (-1, 1)."""
        level = np.arange(1, x.shape[-1])
        shape = self.eta + (level - 1) / 2
        log_constant = level @ ((2 * shape - 1) * math.log(2) + scipy.special.betaln(shape, shape))
        return scipy.special.xlogy(self.eta - 1, np.abs(np.linalg.det(x))) - log_constant


@dataclass(frozen=True)
class InverseWishart(Prior):
    """An inverse-Wishart distribution with the scale matrix diag(`scale`)."""

    df: Argument
    scale: Argument
    family, scale_exponents = "inverse_wishart", (0, 1)

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        order = size or 1
        root_scale = np.sqrt(self.scale) * np.ones(order)
        return np.linalg.inv(_draw_wishart(rng, self.df, order)) * np.outer(root_scale, root_scale)

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        df, order = self.df, x.shape[-1]
        diagonal = np.broadcast_to(self.scale, order)
        log_constant = df / 2 * np.log(diagonal / 2).sum() - scipy.special.multigammaln(
            df / 2, order
        )
        trace = np.einsum("...aa,a->...", np.linalg.inv(x), diagonal)
        return log_constant - (df + order + 1) / 2 * np.linalg.slogdet(x).logabsdet - trace / 2


def split_covariance(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the SDs and the correlation matrix. There may be leading axes."""
    sd = np.sqrt(np.einsum("...aa->...a", covariance))
    return sd, covariance / (sd[..., :, None] * sd[..., None, :])


def validate_positive_definite(name: str, value: Any, order: int | None = None) -> np.ndarray:
    """Return the value of the parameter `name` as a symmetric positive definite matrix."""
    matrix = np.array(value, float)
    order = order or len(np.atleast_1d(matrix))
    if matrix.shape != (order, order):
        raise InputError(
            f"{name} must be a {order} by {order} matrix, as a list of lists",
            code="invalid_prior_shape",
        )
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite", code="invalid_matrix") from None
    if not np.allclose(matrix, matrix.T, atol=0):
        raise InputError(f"{name} must be symmetric", code="invalid_matrix")
    return matrix


def _draw_wishart(rng: np.random.Generator, df: float, order: int) -> np.ndarray:
    """Draw with the identity as scale matrix, by Bartlett's decomposition."""
    factor = np.tril(rng.standard_normal((order, order)), -1)
    factor += np.diag(np.sqrt(rng.chisquare(df - np.arange(order))))
    return factor @ factor.T
