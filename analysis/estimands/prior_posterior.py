"""Comparisons of the prior with the posterior, which measure how informative the data are."""

import math
from typing import NamedTuple

import numpy as np

from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model
from dpzoo.models.partition_posteriors.urn import cluster_count_prior
from dpzoo.models.priors.base import Prior
from dpzoo.models.priors.mixture import NormalMixture
from dpzoo.models.results import Estimand, Fit

_ALPHA_NODE_COUNT = 32
_QUANTILE_COUNT = 500
_STICK_BREAKING_DRAWS = 40_000
_PRIOR_DRAWS = 10_000


class PriorPosteriorShift(NamedTuple):
    """`ks_distance` is the Kolmogorov-Smirnov distance between the prior and the posterior.
    `length_ratio` is the length of the posterior's 90% interval divided by the prior's."""

    ks_distance: float
    length_ratio: float

    @property
    def is_negligible(self) -> bool:
        return self.ks_distance < 0.15

    @property
    def is_prior_dominated(self) -> bool:
        """Whether the prior supplies more than half of the posterior precision."""
        return self.length_ratio > math.sqrt(0.5)


@memoize_per_instance
def compute_prior_cluster_pmf(model: Model) -> np.ndarray:
    """Compute P(k clusters) for k = 0..n, marginal over alpha and under any truncation."""
    prior = model.priors["alpha"]
    if model.n_atoms is not None:
        quantiles = _compute_quantiles(prior, _compute_midpoints(_QUANTILE_COUNT))
        alphas = np.resize(quantiles, _STICK_BREAKING_DRAWS)
        return _simulate_truncated_cluster_pmf(model.n_units, model.n_atoms, alphas)
    nodes, node_weights = np.polynomial.legendre.leggauss(
        1 if prior.is_fixed else _ALPHA_NODE_COUNT
    )
    alphas = _compute_quantiles(prior, (nodes + 1) / 2)
    conditional_pmfs = np.array([cluster_count_prior(model.n_units, alpha) for alpha in alphas])
    return node_weights @ conditional_pmfs / 2


def compute_posterior_cluster_pmf(fit: Fit) -> np.ndarray:
    """Compute P(k clusters | data) for k = 0..n."""
    counts = fit.posterior["n_clusters"].ravel().astype(int)
    return np.bincount(counts, minlength=fit.model.n_units + 1) / counts.size


def compute_mean_shift(fit: Fit) -> PriorPosteriorShift | None:
    """Compare the prior and posterior of a scalar `pop_mean`; None if `mu0` is fixed or the model
    has fixed terms.

    Under the DP, its prior is that of mu0 widened by Var(pop_mean | mu0) = tau^2 / (1 + alpha).
    tau and alpha are posterior draws, so that a vague prior on tau does not inflate the shift.
    A mixture's interval length is that of the component with the most posterior probability, since
    a vague component lengthens the mixture's interval even where an informative one dominates.
    """
    prior = fit.model.priors.get("mu0")
    if prior is None or prior.is_fixed or fit.model.predictor.terms:
        return None
    tau = fit.get_thinned_draws("tau", _PRIOR_DRAWS)
    rng = np.random.default_rng(0)
    deviations = np.zeros(len(tau))
    if fit.cluster is not None:
        conditional_sd = tau / np.sqrt(1 + fit.get_thinned_draws("alpha", _PRIOR_DRAWS))
        deviations = rng.normal(0, conditional_sd)

    def compare_with_posterior(mu0_prior: Prior) -> PriorPosteriorShift:
        prior_draws = mu0_prior.draw_values(rng, len(tau)) + deviations
        return _compare_samples(prior_draws, fit.get_draws(Estimand("pop_mean")))

    shift = compare_with_posterior(prior)
    if isinstance(prior, NormalMixture):
        component = _find_modal_component(prior, fit.get_thinned_draws("mu0", _PRIOR_DRAWS))
        return shift._replace(length_ratio=compare_with_posterior(component).length_ratio)
    return shift


def _find_modal_component(prior: NormalMixture, draws: np.ndarray) -> Prior:
    """Return the component with the most posterior probability, given posterior `draws`."""
    log_density = prior.compute_log_density(draws)
    probabilities = [
        weight * np.exp(component.compute_log_density(draws) - log_density).mean()
        for weight, component in zip(prior.weights, prior.components, strict=True)
    ]
    return prior.components[int(np.argmax(probabilities))]


def compute_scale_shift(fit: Fit, name: str) -> PriorPosteriorShift | None:
    """Compare the prior and posterior of the positive scalar `name`; None if it is fixed."""
    prior = fit.model.priors[name]
    if prior.is_fixed:
        return None
    quantiles = _compute_quantiles(prior, _compute_midpoints(_QUANTILE_COUNT))
    return _compare_samples(quantiles, fit.get_draws(Estimand(name)))


def _compare_samples(prior: np.ndarray, posterior: np.ndarray) -> PriorPosteriorShift:
    prior, posterior = np.sort(prior), np.sort(posterior, axis=None)
    cdf_difference = posterior.searchsorted(prior) / len(posterior) - _compute_midpoints(len(prior))
    prior_length = np.ptp(np.quantile(prior, [0.05, 0.95]))
    posterior_length = np.ptp(np.quantile(posterior, [0.05, 0.95]))
    return PriorPosteriorShift(
        float(np.abs(cdf_difference).max()), float(posterior_length / prior_length)
    )


def _simulate_truncated_cluster_pmf(
    unit_count: int, truncation_level: int, alphas: np.ndarray
) -> np.ndarray:
    """Simulate one partition per alpha: each atom takes Binomial(unassigned, Beta(1, alpha))
    units, and the last atom takes the remainder."""
    rng = np.random.default_rng(0)
    unassigned = np.full(len(alphas), unit_count)
    cluster_counts = np.zeros(len(alphas), int)
    for _ in range(truncation_level - 1):
        active = np.flatnonzero(unassigned)
        if not active.size:
            break
        stick_fraction = -np.expm1(-rng.standard_exponential(active.size) / alphas[active])
        assigned = rng.binomial(unassigned[active], stick_fraction)
        cluster_counts[active] += assigned > 0
        unassigned[active] -= assigned
    return np.bincount(cluster_counts + (unassigned > 0), minlength=unit_count + 1) / len(alphas)


def _compute_quantiles(prior: Prior, probabilities: np.ndarray) -> np.ndarray:
    """Compute quantiles, clipped because those of a vague gamma prior underflow or overflow."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.clip([prior.compute_quantile(prob) for prob in probabilities], 1e-100, 1e100)


def _compute_midpoints(count: int) -> np.ndarray:
    """Compute the midpoints of `count` equal subintervals of (0, 1)."""
    return (np.arange(count) + 0.5) / count
