"""Likelihoods with normal errors, which may be correlated within a unit's block of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..numerics import compute_normal_log_density
from ..priors.base import Priors
from ..types import Columns, Dims, Values
from .base import Likelihood, RowEstimates


class CovarianceBlock(NamedTuple):
    """Rows whose errors have a known covariance, and its lower Cholesky factor."""

    rows: slice | np.ndarray
    cholesky_factor: np.ndarray


class GaussianLikelihood(Likelihood):
    """y ~ Normal(eta, sigma² V), where V is known: block diagonal, diag(se²), or the identity.

    Unless V is the identity, sigma is the constant 1.
    """

    observed_columns = ("y",)
    standard_errors: np.ndarray | None = None
    covariance_blocks: Sequence[CovarianceBlock] = ()

    @property
    def dims(self) -> Dims:
        return {"sigma": ()}

    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        return {} if "sigma" in priors else {"sigma": np.array(1.0)}

    def whiten_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Multiply `matrix`, which has a row for each observation, by an inverse root of V."""
        if self.standard_errors is not None:
            return matrix / self.standard_errors[:, None]
        whitened = matrix.copy()
        for rows, factor in self.covariance_blocks:
            whitened[rows] = np.linalg.solve(factor, matrix[rows])
        return whitened

    def compute_whitened_row_scales(self) -> np.ndarray:
        """Return the SDs, after `whiten_rows`, of independent row effects whose SD is 1."""
        return self.whiten_rows(np.ones((self.predictor.n_rows, 1)))[:, 0]

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        y = (data or self.data)["y"]
        se = np.full(y.shape[-1], np.nan) if self.standard_errors is None else self.standard_errors
        return RowEstimates(y, se, np.zeros(y.shape, bool))

    def _get_error_sd(self, values: Values) -> np.ndarray:
        """Return the multiplier of each row's error, which is 1 for rows in a covariance block."""
        if self.covariance_blocks:
            return np.ones(1)
        if self.standard_errors is not None:
            return self.standard_errors
        return np.asarray(values["sigma"])[..., None]

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {"y": eta}

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        noise = rng.standard_normal(eta.shape)
        for rows, factor in self.covariance_blocks:
            noise[..., rows] = noise[..., rows] @ factor.T
        return {"y": eta + self._get_error_sd(values) * noise}

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        residual = self.data["y"] - eta
        sd = self._get_error_sd(values) * np.ones(residual.shape[-1])
        for rows, factor in self.covariance_blocks:
            residual[..., rows] = residual[..., rows] @ np.linalg.inv(factor / np.diag(factor)).T
            sd[..., rows] = np.diag(factor)
        return {"y": compute_normal_log_density(residual, sd)}
