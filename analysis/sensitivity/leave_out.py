"""The posterior without one unit, by importance resampling of the fit to all the units.

A draw's weight is 1 / p(y_i | hyperparameters, others' effects), as in leave-one-out
cross-validation. Chains are resampled as in `reweighting.py`. The result replaces a refit only if
the weights pass their diagnostics, and the resampled draws meet the refit's convergence criteria.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dpzoo.models.diagnostics.convergence import ConvergenceCriteria, find_convergence_failures
from dpzoo.models.engines import is_compiled, sample_posterior
from dpzoo.models.gibbs.thinning import select_thinning_factor
from dpzoo.models.loo.importance import compute_pareto_k_threshold, compute_psis_estimate
from dpzoo.models.loo.pointwise import MAX_LOO_DRAWS, compute_pointwise_densities
from dpzoo.models.loo.population_means import LeaveOutPopulation
from dpzoo.models.loo.refits import has_same_design
from dpzoo.models.model import Model
from dpzoo.models.random_effects.dirichlet import DPEffects
from dpzoo.models.results import Fit
from dpzoo.models.sampling_options import SamplingOptions

from .reweighting import normalize_chain_weights, resample_systematically

# With fewer units, each has much influence on the tails of the posterior, and refits are cheap.
_MIN_UNITS = 10
# With more units, the weights are nearly uniform, so `MAX_LOO_DRAWS` draws are enough.
_MAX_UNTHINNED_UNITS = 100
# The minimum effective sample size of the weights, as a fraction of the number of draws.
_MIN_WEIGHT_ESS_FRACTION = 0.25
# A fit without this multiple of the required ESS is replaced by one at least twice as long.
_ESS_MARGIN = 1.5
# The variables that the table of a sensitivity analysis depends on.
_REPORTED_VARIABLES = ("pop_mean", "mu0", "beta", "n_clusters")


class LeaveOutReweighter:
    """Resamples `fit` without one unit at a time. Results must meet `criteria`."""

    def __init__(self, fit: Fit, criteria: ConvergenceCriteria, rng: np.random.Generator) -> None:
        fit, self.log_likelihood, _ = compute_pointwise_densities(fit, _choose_draw_count(fit))
        self.fit, self.criteria = fit, criteria
        self.population = None
        if isinstance(distribution := fit.model.distribution, DPEffects):
            values = fit.get_pooled_draws(math.prod(fit.shape))
            self.population = LeaveOutPopulation(rng, distribution, values)

    def reweight_without(self, unit: int, model: Model, seed: np.random.SeedSequence) -> Fit | None:
        """Return the reported variables under `model`, which lacks `unit`; None if that fails."""
        fit, log_likelihood = self.fit, self.log_likelihood[unit]
        probabilities = normalize_chain_weights(-log_likelihood)
        ess_fraction = 1 / (probabilities.shape[1] * np.square(probabilities).sum(axis=1).mean())
        if not (
            has_same_design(fit.model, model, unit)
            and ess_fraction >= _MIN_WEIGHT_ESS_FRACTION
            and compute_psis_estimate(log_likelihood).pareto_k
            <= compute_pareto_k_threshold(log_likelihood.size)
        ):
            return None
        posterior = _select_reported_variables(fit)
        if self.population:
            for name, draws in self.population.get_draws(unit).items():
                posterior[name] = draws.reshape(posterior[name].shape)
        index = resample_systematically(probabilities, np.random.default_rng(seed))
        posterior = {name: draws[index] for name, draws in posterior.items()}
        if find_convergence_failures(posterior, self.criteria, model.layout):
            return None
        return Fit(model, posterior)


def create_leave_out_reweighter(
    fit: Fit, sampling: Mapping[str, Any], seed: np.random.SeedSequence
) -> LeaveOutReweighter | None:
    """Return None if every unit needs a refit, with the keywords `sampling`.

    Resampling reduces the ESS a little. If the ESS of `fit` is under `_ESS_MARGIN` times the
    minimum, one longer run costs much less than refitting without most of the units.
    """
    model = fit.model
    # Where units share a study, leaving one out changes the power of the others' likelihood.
    has_independent_units = len(np.unique(model.likelihood.study_of_row)) == model.n_units
    if model.n_units < _MIN_UNITS or not has_independent_units:
        return None
    draws, is_short_run = sampling.get("draws"), sampling.get("simulation_mode", False)
    options = SamplingOptions(draws, fit.shape[0], seed, None, is_short_run, check_tails=True)
    criteria = options.get_criteria(model)
    # A nuisance variable need only converge in `fit`.
    required_ess = {k: ess for k, ess in criteria.min_ess.items() if k not in criteria.nuisance}
    criteria = criteria._replace(min_ess=required_ess)
    min_ess = {name: int(_ESS_MARGIN * ess) for name, ess in criteria.min_ess.items()}
    indices = fit.get_thinned_indices(_choose_draw_count(fit))
    posterior = {name: array[:, indices] for name, array in _select_reported_variables(fit).items()}
    has_margin = not find_convergence_failures(
        posterior, criteria._replace(min_ess=min_ess), model.layout
    )
    if is_compiled(**sampling) and not (has_margin and _is_usable(fit)):
        thin = select_thinning_factor(model, 2, 1) * (sampling.get("thin") or fit.thin)
        longer_run = {**sampling, "thin": thin, "simulation_mode": False}
        fit = sample_posterior(model, seed=seed, **longer_run)
    if not _is_usable(fit):
        return None
    return LeaveOutReweighter(fit, criteria, np.random.default_rng(seed))


def _choose_draw_count(fit: Fit) -> int:
    return math.prod(fit.shape) if fit.model.n_units <= _MAX_UNTHINNED_UNITS else MAX_LOO_DRAWS


def _is_usable(fit: Fit) -> bool:
    """Whether `fit` converged, and has every variable that the weights may need."""
    return not fit.diagnostics and fit.posterior.keys() >= fit.model.layout.dims.keys()


def _select_reported_variables(fit: Fit) -> dict[str, np.ndarray]:
    return {name: fit.posterior[name] for name in _REPORTED_VARIABLES if name in fit.posterior}
