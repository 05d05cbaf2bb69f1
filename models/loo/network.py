"""p(y_i | d, beta, tau) for a study of a network, with its baseline and its effects integrated out.

Any direction of d and beta that no other study informs is integrated out too, over its prior. The
only trial of a treatment then has stable importance weights.

The integral is exact for normal data with normal effects or a common one. Otherwise it is by
importance sampling from a t distribution, with one particle replaced as in `predictive.py`.
"""

import math
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ..likelihoods.network import NetworkLikelihood, get_baseline_prior
from ..numerics import compute_log_gamma, logsumexp
from ..predictors.network_design import create_contrast_basis, standardize_effects
from ..results import Fit
from .predictive import LogDensityEstimates

# The particle count and the proposal's df: in general, and for a nearly normal integrand.
_ROBUST_SETTINGS, _NEARLY_NORMAL_SETTINGS = (12, 5.0), (3, 30.0)
_MIN_NEARLY_NORMAL_CURVATURE = 5.0  # of every arm; about that many events
_DIFFERENCE_STEP = 1e-4
_LOG_2_PI = math.log(2 * math.pi)


class _StandardizedDesign(NamedTuple):
    """Contrasts are linear in standard normal variables z = `whitening` (d[1:], beta) - `shift`.

    `q` `r` is the QR decomposition of that map, whose rows are the studies' contrasts in order.
    """

    whitening: np.ndarray
    shift: np.ndarray
    q: np.ndarray
    r: np.ndarray


class _LatentModel(NamedTuple):
    """A study's eta = `offset` + `loadings` a, for each draw along the first axis.

    a is nu, then `unique_count` standard normal variables, and then any standardized effects.
    `draws` are the source's values of a.
    """

    offset: np.ndarray
    loadings: np.ndarray
    unique_count: int
    draws: np.ndarray


class StudyPredictiveDensity:
    """The predictive density of each study of `fit`, at its draws or at those of another fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.model = fit, fit.model
        self.likelihood = cast(NetworkLikelihood, fit.model.likelihood)
        self.predictor = predictor = self.likelihood.predictor
        self.values = fit.get_pooled_draws(math.prod(fit.shape))
        self.unit_rows = np.split(predictor.rows_by_study, predictor.arm_counts.cumsum()[:-1])
        self.baseline_prior = get_baseline_prior(self.model.priors)
        self.is_exact = self.likelihood.family == "normal" and "df" not in self.values

    @cached_property
    def _design(self) -> _StandardizedDesign:
        matrix, mean, factor = standardize_effects(self.predictor, self.model.priors)
        arms = matrix @ factor
        contrasts = np.vstack(
            [create_contrast_basis(len(rows)) @ arms[rows] for rows in self.unit_rows]
        )
        whitening = np.linalg.inv(factor)
        return _StandardizedDesign(whitening, whitening @ mean, *np.linalg.qr(contrasts))

    @cached_property
    def expected_delta(self) -> np.ndarray:
        return self.predictor.compute_expected_delta(self.values)

    def _create_latent_model(self, unit: int, source: StudyPredictiveDensity) -> _LatentModel:
        rows, design, values = self.unit_rows[unit], self._design, source.values
        basis = create_contrast_basis(len(rows))
        start = self.predictor.arm_counts[:unit].sum() - unit
        q = design.q[start : start + len(basis)]
        # A direction that only this study informs has a leverage of 1 in it.
        _, leverage_roots, directions = np.linalg.svd(q, full_matrices=False)
        unique, _ = np.linalg.qr(np.linalg.solve(design.r, directions[leverage_roots > 1 - 1e-9].T))
        coefficients = np.hstack([values["d"][:, 1:], values["beta"]])
        unique_draws = coefficients @ (design.whitening.T @ unique) - design.shift @ unique
        unique_loadings = basis.T @ q @ design.r @ unique

        means, eta = source.expected_delta[:, rows] @ basis.T, values["eta"][:, rows]
        loadings = np.tile(np.column_stack([np.ones(len(rows)), unique_loadings]), (len(eta), 1, 1))
        draws = np.column_stack([eta.mean(axis=1), unique_draws])
        if self.model.distribution.has_heterogeneity:
            sd = values["tau"][:, None] / math.sqrt(2)
            loadings = np.concatenate([loadings, sd[..., None] * basis.T], axis=2)
            draws = np.hstack([draws, (eta @ basis.T - means) / sd])
        return _LatentModel(
            means @ basis - unique_draws @ unique_loadings.T, loadings, unique.shape[1], draws
        )

    def _approximate_arms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each arm's b and w, such that its score is about b - w eta in the posterior."""
        if self.likelihood.family == "normal":
            y, se, _ = self.likelihood.compute_estimates()
            return y[rows] / se[rows] ** 2, se[rows] ** -2.0
        likelihood, eta = self.likelihood.select_rows(rows), self.values["eta"][:, rows]
        lower, upper = (
            likelihood.compute_log_kernel(eta + sign * _DIFFERENCE_STEP, {}) for sign in (-1, 1)
        )
        score, deviation = (upper - lower) / (2 * _DIFFERENCE_STEP), eta - eta.mean(axis=0)
        curvature = np.fmax(-(score * deviation).mean(axis=0) / deviation.var(axis=0), 0)
        return score.mean(axis=0) + curvature * eta.mean(axis=0), curvature

    def _fit_proposal(
        self, unit: int, latent: _LatentModel, linear: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the approximate posterior mean of a, and the Cholesky factor of its precision."""
        prior_precision = np.ones(latent.loadings.shape[2])
        prior_precision[0] = self.baseline_prior.precision
        if "weight" in self.values:
            prior_precision[1 + latent.unique_count :] = self.values["weight"][:, unit].mean()
        transposed = latent.loadings.swapaxes(1, 2)
        precision = transposed * curvature @ latent.loadings + np.diag(prior_precision)
        score = np.matvec(transposed, linear - curvature * latent.offset)
        score[:, 0] += self.baseline_prior.precision * self.baseline_prior.mean
        factor = np.linalg.cholesky(precision)
        whitened = _solve_triangular(factor, score[..., None], is_lower=True)
        return _solve_triangular(factor.swapaxes(1, 2), whitened, is_lower=False)[..., 0], factor

    def _compute_log_joint(
        self, unit: int, latent: _LatentModel, particles: np.ndarray, df: np.ndarray | None
    ) -> np.ndarray:
        """Return log p(y_i, a) as (draw, particle), for `particles` shaped (draw, a, particle)."""
        eta = (latent.offset[..., None] + latent.loadings @ particles).swapaxes(1, 2)
        likelihood = self.likelihood.select_rows(self.unit_rows[unit])
        total = likelihood.compute_log_kernel(eta, {}).sum(axis=2)
        mean, precision = self.baseline_prior
        if precision:
            total += 0.5 * (
                math.log(precision) - _LOG_2_PI - precision * (particles[:, 0] - mean) ** 2
            )
        unique, effects = np.split(particles[:, 1:], [latent.unique_count], axis=1)
        total += _compute_log_spherical(unique)
        if df is None:
            return total + _compute_log_spherical(effects)
        return total + _compute_log_spherical(effects, df[:, None], df[:, None] - 2)

    def estimate_log_density(
        self, rng: np.random.Generator, unit: int, source: StudyPredictiveDensity | None = None
    ) -> LogDensityEstimates:
        """Evaluate at the draws of `source`, in which `unit` had other data or was left out."""
        source = source or self
        latent, shape = self._create_latent_model(unit, source), source.fit.shape
        linear, curvature = self._approximate_arms(self.unit_rows[unit])
        mean, factor = self._fit_proposal(unit, latent, linear, curvature)
        transposed, df = factor.swapaxes(1, 2), source.values.get("df")
        is_nearly_normal = df is None and curvature.min() > _MIN_NEARLY_NORMAL_CURVATURE
        count, proposal_df = _NEARLY_NORMAL_SETTINGS if is_nearly_normal else _ROBUST_SETTINGS
        if self.is_exact:
            noise, particles = np.zeros((*mean.shape, 1)), mean[..., None]
            log_proposal = _compute_log_spherical(noise)
        else:
            noise = rng.standard_normal((*mean.shape, count + 1))
            noise /= np.sqrt(rng.chisquare(proposal_df, noise[:, :1].shape) / proposal_df)
            if source is self:
                noise[..., 0] = np.matvec(transposed, latent.draws - mean)
            particles = mean[..., None] + _solve_triangular(transposed, noise, is_lower=False)
            log_proposal = _compute_log_spherical(noise, proposal_df, proposal_df)
        log_proposal += np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_weights = self._compute_log_joint(unit, latent, particles, df) - log_proposal
        if self.is_exact:
            return LogDensityEstimates(*[log_weights.reshape(shape)] * 2)
        sums = logsumexp(log_weights[:, :-1], axis=1), logsumexp(log_weights[:, 1:], axis=1)
        return LogDensityEstimates(*(s.reshape(shape) - math.log(count) for s in sums))


def _solve_triangular(matrix: np.ndarray, rhs: np.ndarray, is_lower: bool) -> np.ndarray:
    """Solve many small systems by substitution, with the draws as the inner loop."""
    solution, size = rhs.copy(), matrix.shape[1]
    for i in range(size) if is_lower else reversed(range(size)):
        for j in range(i) if is_lower else range(i + 1, size):
            solution[:, i] -= matrix[:, i, j, None] * solution[:, j]
        solution[:, i] /= matrix[:, i, i, None]
    return solution


def _compute_log_spherical(
    x: np.ndarray, df: np.ndarray | float | None = None, sum_of_squares: np.ndarray | float = 1.0
) -> np.ndarray:
    """The log density over axis 1: standard normal, or t with scale² `sum_of_squares` / `df`."""
    dimension, squared_norm = x.shape[1], np.einsum("ijk,ijk->ik", x, x)
    if df is None:
        return -0.5 * (squared_norm + dimension * _LOG_2_PI)
    log_constant = compute_log_gamma((df + dimension) / 2) - compute_log_gamma(df / 2)
    log_constant -= dimension / 2 * np.log(math.pi * sum_of_squares)
    return log_constant - (df + dimension) / 2 * np.log1p(squared_norm / sum_of_squares)
