"""p(y_i | hyperparameters, others' effects) for any model, with unit i's effects integrated out.

A normal likelihood has a closed form under each component of the unit's prior. Any other gets a
Gaussian surrogate s, whose marginal likelihood S is corrected by defensive importance sampling.
With M particles z from the surrogate's posterior and N from the prior, which bound the weights,

    p = sum_z p(y_i | z) / (M s(z) / S + N).

That is unbiased for p, as draws without the unit require. Draws with it require an unbiased 1 / p,
which results from replacing one particle by the draw's z (Andrieu, Doucet and Holenstein 2010). So
a poor surrogate increases the Monte Carlo error of a score, but causes no bias.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..likelihoods.gaussian import GaussianLikelihood
from ..likelihoods.two_arms import TwoArmLikelihood
from ..numerics import compute_softplus
from ..results import Fit
from .components import (
    UnitPrior,
    compute_log_joint,
    draw_particles,
    sum_densities,
)
from .gaussian import GaussianFactor
from .surrogates import GaussianSurrogate, compute_log_kernel

_MIN_PARTICLES, _MAX_PARTICLES = 4, 16
_ERROR_VARIANCE_PER_PARTICLE = 0.02
_MAX_BATCH_VALUES = 40_000  # particles times rows times draws, to fit in the CPU's cache


class LogDensityEstimates(NamedTuple):
    """Two estimates of one log density, each (chain, draw). They are equal for a closed form."""

    conditional: np.ndarray  # with one particle replaced: for importance weights and bridges
    unconditional: np.ndarray  # with none replaced: for averages of the density


class UnitPredictiveDensity:
    """The predictive density of each unit of `fit`, at its draws or at those of another fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.model, self.predictor = fit, fit.model, fit.model.predictor
        self.values = fit.get_pooled_draws(math.prod(fit.shape))
        unit_of_row = self.predictor.unit_of_row
        boundaries = np.bincount(unit_of_row).cumsum()[:-1]
        self.unit_rows = np.split(np.argsort(unit_of_row, kind="stable"), boundaries)
        self.random_matrix = self.predictor.scaled_matrix[:, : self.predictor.n_coefs]

    @cached_property
    def prior(self) -> UnitPrior:
        return UnitPrior(self.model, self.values)

    def estimate_log_density(
        self, rng: np.random.Generator, unit: int, source: UnitPredictiveDensity | None = None
    ) -> LogDensityEstimates:
        """Evaluate at the draws of `source`, in which `unit` had other data or was left out."""
        source = source or self
        prior = source.prior
        source_unit = unit if source.model.n_units == self.model.n_units else None
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            if isinstance(self.model.likelihood, GaussianLikelihood):
                factor = self._create_exact_factor(self.unit_rows[unit], prior.values)
                groups = prior.compute_components(source_unit, factor)
                log_joint = compute_log_joint(prior.cov_root, groups, factor)
                conditional = unconditional = self.model.likelihood.adjust_log_marginal(
                    sum_densities(log_joint), self.unit_rows[unit], prior.values
                )
            else:
                conditional, unconditional = self._sample_density(rng, unit, source_unit, prior)
        shape = source.fit.shape
        return LogDensityEstimates(conditional.reshape(shape), unconditional.reshape(shape))

    @cached_property
    def _whitened_data(self) -> tuple[np.ndarray, ...]:
        """The whitened [Z X y], each row's log density at zero residual and sigma = 1, and the
        multiplier of its tau_within."""
        likelihood, y = self.model.likelihood, self.model.likelihood.data["y"]
        assert isinstance(likelihood, GaussianLikelihood)
        columns = np.column_stack([self.random_matrix, self.predictor.fixed_matrix, y])
        log_constants = likelihood.compute_log_density(y, {"sigma": 1.0})["y"]
        row_scales = likelihood.compute_whitened_row_scales()
        return likelihood.whiten_rows(columns), log_constants, row_scales

    def _create_exact_factor(
        self, rows: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> GaussianFactor:
        columns, log_constants, row_scales = (array[rows] for array in self._whitened_data)
        n_coefs, sd = self.predictor.n_coefs, values["sigma"][None]
        if self.predictor.is_nested:
            sd = np.hypot(sd, row_scales[:, None] * values["tau_within"])
        elif len(rows) > 2 * columns.shape[1]:
            columns = np.linalg.qr(columns, mode="r")  # the same sums of squares in fewer rows
        y = columns[:, -1:] - columns[:, n_coefs:-1] @ values["beta"].T
        log_constant = log_constants.sum() - len(rows) * np.log(sd).mean(axis=0)
        return GaussianFactor.from_regression(columns[:, :n_coefs], y, 1 / sd, log_constant)

    def _get_latent_draws(self, unit: int) -> np.ndarray:
        """Return the fit's draws of the unit's eta and any nu: (1 or 2, row, draw)."""
        rows, values, predictor = self.unit_rows[unit], self.values, self.predictor
        if predictor.is_nested:
            random_term = values["theta_row"][:, rows].T
        else:
            random_term = predictor.random_matrix[rows] @ np.atleast_3d(values["theta"])[:, unit].T
        eta = random_term + predictor.fixed_matrix[rows] @ values["beta"].T
        if isinstance(self.model.likelihood, TwoArmLikelihood):
            return np.array([eta, values["nu"][:, rows].T])
        return np.array([eta])

    def _sample_density(
        self, rng: np.random.Generator, unit: int, source_unit: int | None, prior: UnitPrior
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the conditional and unconditional importance-sampling estimates."""
        rows, latent_draws, values = (
            self.unit_rows[unit],
            self._get_latent_draws(unit),
            prior.values,
        )
        likelihood = self.model.likelihood.select_rows(rows)
        surrogate = GaussianSurrogate.from_draws(likelihood, latent_draws, self._median_parameters)
        z, offset = self.random_matrix[rows], self.predictor.fixed_matrix[rows] @ values["beta"].T
        factor = surrogate.create_factor(z, offset, values)
        groups = prior.compute_components(source_unit, factor)
        log_joint = compute_log_joint(prior.cov_root, groups, factor)
        log_marginal = sum_densities(log_joint)

        required_count = surrogate.error_variance / _ERROR_VARIANCE_PER_PARTICLE
        particle_count = int(np.clip(required_count, _MIN_PARTICLES, _MAX_PARTICLES))
        # Data with a probability near 1 are uninformative, so more particles come from the prior.
        prior_count = 1 + int(0.7 * (particle_count - 1) * surrogate.likelihood_at_mean)
        log_count_ratio = np.log((particle_count - prior_count) / prior_count)
        from_posterior = (np.arange(particle_count) >= prior_count)[:, None]
        log_posterior = log_joint - log_marginal
        theta = draw_particles(rng, prior.cov_root, groups, factor, log_posterior, from_posterior)
        log_constant = likelihood.compute_log_constant(values).sum(axis=-1)

        def compute_log_terms(latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return the logs of each particle's term of the sum, and of its denominator."""
            log_odds = log_count_ratio + surrogate.compute_log_density(latent) - log_marginal
            denominator = np.log(prior_count) + compute_softplus(log_odds)
            numerator = compute_log_kernel(likelihood, latent, values).sum(axis=-2) + log_constant
            return numerator - denominator, denominator

        log_terms = np.empty(theta.shape[1:])
        batch_size = max(_MAX_BATCH_VALUES // offset.size, 1)
        for start in range(0, particle_count, batch_size):
            batch = slice(start, start + batch_size)
            eta = offset + z @ theta[:, batch].swapaxes(0, 1)
            latent = surrogate.draw_latent(rng, eta, values, from_posterior[batch, None])
            log_terms[batch], _ = compute_log_terms(latent)
        unconditional = sum_densities(log_terms)
        if prior is not self.prior:
            return unconditional, unconditional

        # Each draw's latent values replace a prior particle with probability N / denominator, and
        # otherwise a posterior particle.
        [log_term], [log_denominator] = compute_log_terms(latent_draws[:, None])
        replaces_prior = np.log(rng.random(len(log_term)) / prior_count) < -log_denominator
        log_terms[np.where(replaces_prior, 0, -1), np.arange(len(log_term))] = log_term
        return sum_densities(log_terms), unconditional

    @cached_property
    def _median_parameters(self) -> dict[str, np.ndarray]:
        """The posterior medians of the likelihood's scalar parameters."""
        names = (name for name, dims in self.model.likelihood.dims.items() if not dims)
        return {name: np.median(self.values[name]) for name in names}
