"""Gaussian surrogates for the rows of a unit whose likelihood is not normal.

A row's log density is a function of its latent values: eta and, in two-arm data, the baseline nu.
At deviations d and n from their posterior means, it is approximated by the quadratic

    g d + h n - (A d² + 2 C d n + D n²) / 2

whose gradient and curvature are the posterior means of the exact ones.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..likelihoods.base import Likelihood
from .gaussian import GaussianFactor

_MIN_CURVATURE = 1e-4  # as a fraction of the posterior precision


class GaussianSurrogate(NamedTuple):
    """The arrays end in (row, 1). The two scalars describe all the rows together."""

    likelihood: Likelihood
    mean: np.ndarray  # of eta, and of any nu
    gradient: np.ndarray  # g, h
    curvature: np.ndarray  # [[A, C], [C, D]]
    error_variance: float  # of the exact log-likelihood minus the quadratic
    likelihood_at_mean: float

    @classmethod
    def from_draws(
        cls, likelihood: Likelihood, draws: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> GaussianSurrogate:
        """Fit the quadratic given `draws` of eta and any nu, of shape (1 or 2, row, draw).

        By Stein's identities, for standard normal u the mean gradient of f is E[u f], and its mean
        curvature is E[(I - u u') f].
        """
        latent_count, mean = len(draws), draws.mean(axis=-1, keepdims=True)
        centred = (draws - mean).swapaxes(0, 1)
        cov = centred @ centred.mT / draws.shape[-1]
        cov_root = np.linalg.cholesky(cov + np.eye(latent_count) * (1e-9 * cov + 1e-12))
        nodes, weights = _create_quadrature_rule(latent_count)
        latent = mean + (cov_root @ nodes).swapaxes(0, 1)
        log_kernel = np.maximum(compute_log_kernel(likelihood, latent, values), -1e30)
        log_at_mean = log_kernel[:, len(weights) // 2] + likelihood.compute_log_constant(values)
        log_kernel = log_kernel - (log_kernel @ weights)[:, None]
        gradient = (log_kernel * weights) @ nodes.T
        curvature = -np.einsum("ak,bk,rk->rab", nodes, nodes, log_kernel * weights)
        error_variance = (
            log_kernel * log_kernel @ weights
            - np.square(gradient).sum(axis=1)
            - np.square(curvature).sum(axis=(1, 2)) / 2
        )
        # Temper an inexact surrogate, since a proposal is safer too wide than too narrow.
        tempering = 1 / (1 + np.sqrt(np.clip(error_variance, 0, 0.25)))[:, None]
        inverse_root = np.linalg.inv(cov_root)
        curvature = _regularize_curvature(gradient, curvature, -log_at_mean)
        curvature = tempering[..., None] * inverse_root.mT @ curvature @ inverse_root
        gradient = tempering * (gradient[:, None] @ inverse_root)[:, 0]
        return cls(
            likelihood,
            mean,
            gradient.T[..., None],
            curvature.T[..., None],
            error_variance.sum(),
            min(np.exp(log_at_mean.sum()), 1.0),
        )

    @property
    def has_baseline(self) -> bool:
        return len(self.mean) > 1

    def _marginalize_baseline(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        """Integrate out any nu ~ Normal(nu0, tau_nu).

        Returns y, precision and constant in the log density constant - precision (eta - y)² / 2.
        """
        gradient, precision, constant = self.gradient[0], self.curvature[0, 0], np.zeros(())
        if self.has_baseline:
            h, (c, d) = self.gradient[1], self.curvature[1]  # as in the module's formula
            shift, variance = values["nu0"] - self.mean[1], values["tau_nu"] ** 2
            shrinkage = 1 / (1 + d * variance)
            gradient = gradient - shrinkage * c * (shift + h * variance)
            precision = precision - shrinkage * c * c * variance
            exponent = h * shift - d * shift * shift / 2 + h * h * variance / 2
            constant = np.log(shrinkage) / 2 + shrinkage * exponent
        newton_step = gradient / precision
        return self.mean[0] + newton_step, precision, constant + gradient * newton_step / 2

    def create_factor(
        self, z: np.ndarray, offset: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> GaussianFactor:
        """Return the likelihood of theta, where eta = z theta + offset + Normal(0, tau_within)."""
        y, precision, constant = self._marginalize_baseline(values)
        tau_within = values["tau_within"] if self.likelihood.predictor.is_nested else 0.0
        shrinkage = 1 / (1 + precision * tau_within**2)
        constant = (constant + np.log(shrinkage) / 2).sum(axis=0)
        return GaussianFactor.from_regression(
            z, y - offset, np.sqrt(precision * shrinkage), constant
        )

    def draw_latent(
        self,
        rng: np.random.Generator,
        eta: np.ndarray,
        values: Mapping[str, np.ndarray],
        from_posterior: np.ndarray,
    ) -> np.ndarray:
        """Draw each row's eta and any nu, given `eta` = z theta + offset as (particle, row, draw).

        Particles are drawn from the prior except where `from_posterior`.
        """

        def draw_normal(mean: np.ndarray, sd: np.ndarray, gradient: Any, precision: Any) -> Any:
            variance = sd**2 / (1 + from_posterior * precision * sd**2)
            return rng.normal(mean + from_posterior * variance * gradient, np.sqrt(variance))

        if self.likelihood.predictor.is_nested:
            y, precision, _ = self._marginalize_baseline(values)
            eta = draw_normal(eta, values["tau_within"], precision * (y - eta), precision)
        if not self.has_baseline:
            return eta[None]
        (c, d), nu0 = self.curvature[1], values["nu0"]
        gradient = self.gradient[1] - c * (eta - self.mean[0]) - d * (nu0 - self.mean[1])
        return np.array([eta, draw_normal(nu0, values["tau_nu"], gradient, d)])

    def compute_log_density(self, latent: np.ndarray) -> np.ndarray:
        """Sum the quadratic over the rows of `latent`, of shape (1 or 2, particle, row, draw)."""
        deviation = latent - self.mean[:, None]
        curvature_term = np.einsum("abr,bkrs->akrs", self.curvature[..., 0] / 2, deviation)
        return np.einsum("akrs,akrs->ks", deviation, self.gradient[:, None] - curvature_term)


def compute_log_kernel(
    likelihood: Likelihood, latent: np.ndarray, values: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return the exact log kernel as (..., row, draw). `latent` stacks eta and any nu."""
    eta, *baselines = latent.mT
    if baselines:
        values = {**values, "nu": baselines[0]}
    log_kernel = likelihood.compute_log_kernel(eta, values).mT
    return np.fmax(log_kernel, -np.inf)  # NaN, from an overflow, means probability 0


def _regularize_curvature(
    gradient: np.ndarray, curvature: np.ndarray, max_rise: np.ndarray
) -> np.ndarray:
    """Make `curvature` positive definite, and limit the quadratic's maximum to about `max_rise`.

    The exact log density can rise no further, since no probability exceeds 1.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    eigenvalues = np.maximum(eigenvalues, _MIN_CURVATURE + 1e-9 * np.abs(eigenvalues[:, -1:]))
    rise = (np.square(gradient[:, None] @ eigenvectors)[:, 0] / eigenvalues).sum(axis=1) / 2
    penalty = np.maximum(1 / (max_rise + 0.5) - 1 / np.maximum(rise, 0.5), 0) / 2
    rank_one_update = penalty[:, None, None] * gradient[..., None] * gradient[:, None]
    return eigenvectors * eigenvalues[:, None] @ eigenvectors.mT + rank_one_update


@cache
def _create_quadrature_rule(dimension_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return tensor-product Gauss-Hermite nodes, of which the middle is 0, and their weights."""
    rule = np.column_stack(np.polynomial.hermite_e.hermegauss(5))
    nodes, marginal_weights = np.array(list(product(rule, repeat=dimension_count))).T
    weights = marginal_weights.prod(axis=0)
    return nodes, weights / weights.sum()
