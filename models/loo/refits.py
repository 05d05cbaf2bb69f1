"""log p(y_i | y_-i) by refitting without unit i, for units where importance sampling fails.

Bridge sampling links the fits with and without the unit. For a gross outlier they do not overlap,
and the estimate from the refit alone can be too low by hundreds. The unit's data are then shrunk
towards the others' through levels y_i = y^0, y^1, ..., y^m, with a fit and a bridge at each:

    p(y^0 | y_-i) = p(y^m | y_-i) prod_j p(y^j | y_-i) / p(y^(j+1) | y_-i)
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..engines import sample_posterior
from ..errors import InputError
from ..gibbs.samplers import estimate_sweep_cost
from ..likelihoods.gaussian import GaussianLikelihood
from ..likelihoods.network import NetworkNormalLikelihood
from ..model import Model
from ..results import Fit
from .importance import compute_bridge_estimate, compute_influence_mcse
from .predictive import UnitPredictiveDensity

MAX_RUNS = 60
# In units of `estimate_sweep_cost`, roughly microseconds. A time limit would not be reproducible.
MAX_TOTAL_COST = 5e6
CHAINS, DRAWS, THIN = 2, 1000, 4
_PRIOR_DRAWS = 50_000  # many, since few fall within the posterior if the prior is vague
_MAX_BRIDGE_MCSE = 0.15  # below this, two posteriors count as overlapping
_TARGET_LOG_RATIO_SD = 1.7  # of the likelihoods of adjacent levels
_INITIAL_LOG_STEP = 0.3  # in the log of the data's distance from their expectation


class RefitEstimate(NamedTuple):
    elpd: float
    influence: np.ndarray  # of the draws from the fit to all the data
    refit_mcse: float  # from the refits' draws

    @property
    def mcse(self) -> float:
        return math.hypot(self.refit_mcse, compute_influence_mcse(self.influence))


class Refitter:
    """Refits `fit` without one unit at a time, within a budget of sampler runs."""

    density_class: ClassVar[Any] = UnitPredictiveDensity

    def __init__(self, fit: Fit, seed: int) -> None:
        self.fit, self.model, self.seed = fit, fit.model, seed
        self.rng = np.random.default_rng([seed, 2])
        if fit.engine == "pm.sample":  # its graph may have been extended
            self.remaining_runs = 0
        else:
            run_cost = CHAINS * DRAWS * THIN * estimate_sweep_cost(self.model)
            self.remaining_runs = min(max(int(MAX_TOTAL_COST / run_cost), 1), MAX_RUNS)
        self.has_full_budget = self.remaining_runs == MAX_RUNS

    def estimate_elpd(self, unit: int) -> RefitEstimate | None:
        """Return None if the budget runs out, or the other units do not define the same model."""
        if not self.remaining_runs:
            return None
        try:
            return self._bridge_levels(unit)
        except InputError:
            return None

    def _bridge_levels(self, unit: int) -> RefitEstimate | None:
        def compute_log_density(
            data: UnitPredictiveDensity, draws: UnitPredictiveDensity
        ) -> np.ndarray:
            return data.estimate_log_density(self.rng, unit, draws).conditional

        reduced = self.density_class(self.fit_without_unit(unit))
        level, expected_eta = self.density_class(self.fit), self.compute_expected_eta(reduced)
        elpd, influences = 0.0, [np.zeros(self.fit.shape)]  # one influence for each level
        fraction, log_step = 1.0, _INITIAL_LOG_STEP
        while True:
            # Finish if this level overlaps the fit without the unit.
            log_density = compute_log_density(level, level)
            increment, bridge_influences = compute_bridge_estimate(
                log_density, compute_log_density(level, reduced)
            )
            if _combine_mcse(bridge_influences) < _MAX_BRIDGE_MCSE:
                influences[-1] += bridge_influences[0]
                refit_mcse = _combine_mcse([*influences[1:], bridge_influences[1]])
                return RefitEstimate(elpd + increment, influences[0], refit_mcse)

            # Otherwise adapt the step until the next level overlaps this one.
            while True:
                if not self.remaining_runs:
                    return None
                next_fraction = fraction * math.exp(-log_step)
                next_model = _shrink_unit_data(
                    self.model, unit, reduced, expected_eta, next_fraction
                )
                next_level = self.density_class(self._run_sampler(next_model))
                log_ratio = log_density - compute_log_density(next_level, level)
                log_ratio_sd = float(log_ratio.std())
                log_step *= min(max(_TARGET_LOG_RATIO_SD / (log_ratio_sd + 1e-9), 0.1), 2)
                if log_ratio_sd < 2 * _TARGET_LOG_RATIO_SD:
                    break
            next_log_ratio = compute_log_density(level, next_level)
            next_log_ratio = next_log_ratio - compute_log_density(next_level, next_level)
            increment, bridge_influences = compute_bridge_estimate(log_ratio, next_log_ratio)
            influences[-1] += bridge_influences[0]
            influences.append(bridge_influences[1])
            elpd, level, fraction = elpd + increment, next_level, next_fraction

    def fit_without_unit(self, unit: int) -> Fit:
        if self.model.n_units == 1:
            return _sample_prior(self.rng, self.model)
        return self._run_sampler(_remove_unit(self.model, unit))

    def compute_expected_eta(self, reduced: Any) -> np.ndarray:
        """Return a typical eta of every row, under the fit without one unit."""
        predictor = self.model.predictor
        theta = np.atleast_1d(np.median(reduced.values["theta"], axis=(0, 1)))
        beta = reduced.values["beta"].mean(axis=0)
        return predictor.random_matrix @ theta + predictor.fixed_matrix @ beta

    def claim_run(self) -> np.random.SeedSequence:
        """Count one run against the budget, and return its seed."""
        self.remaining_runs -= 1
        return np.random.SeedSequence([self.seed, self.remaining_runs, 1])

    def _run_sampler(self, model: Model) -> Fit:
        return sample_posterior(model, draws=DRAWS, chains=CHAINS, seed=self.claim_run(), thin=THIN)


def _combine_mcse(influences: list[np.ndarray]) -> float:
    """Return the Monte Carlo standard error of a sum of estimates from independent runs."""
    return math.hypot(*map(compute_influence_mcse, influences))


def _sample_prior(rng: np.random.Generator, model: Model) -> Fit:
    """Return the fit without the only study of a common-effect `model`, which is its prior.

    Variables without a prior of their own are 0, since a left-out unit's density ignores them.
    """
    layout = model.layout
    draws = {name: np.zeros((1, _PRIOR_DRAWS, *layout.draw_shapes[name])) for name in layout.dims}
    in_support = np.ones(_PRIOR_DRAWS, bool)
    for name, prior in model.priors.items():
        if name in draws:
            draws[name][0] = prior.draw_values(rng, _PRIOR_DRAWS)
            in_support &= draws[name][0] > model.parameter_specs[name].truncation_point
    return Fit(model, draws).select_draws(in_support)


def has_same_design(model: Model, reduced: Model, unit: int) -> bool:
    """Whether `reduced`, which is `model` without `unit`, has the other rows' design matrix."""
    other_rows = model.predictor.expansion.matrix[model.predictor.unit_of_row != unit]
    return np.array_equal(other_rows, reduced.predictor.expansion.matrix)


def _remove_unit(model: Model, unit: int) -> Model:
    """Raise `InputError` if a term depends on the sample, as poly(time, 2) or a contrast can."""
    label = model.predictor.labels[unit]
    reduced = model.without_unit(label)
    if not has_same_design(model, reduced, unit):
        raise InputError(
            f"removing {model.unit} {label!r} changes the design matrix of the others",
            code="sample_dependent_terms",
        )
    return reduced


def _shrink_unit_data(
    model: Model, unit: int, reduced: UnitPredictiveDensity, eta: np.ndarray, fraction: float
) -> Model:
    """Move the data of `unit` to `fraction` of their distance from their mean at `eta`."""
    likelihood, predictor = model.likelihood, model.predictor
    medians = {name: np.median(reduced.values[name]) for name in likelihood.dims}
    columns = dict(predictor.columns)
    for name, mean in likelihood.compute_mean(eta, medians).items():
        shrunk = mean + fraction * (columns[name] - mean)
        if not isinstance(likelihood, GaussianLikelihood | NetworkNormalLikelihood):
            shrunk = shrunk.round().astype(columns[name].dtype)
        columns[name] = np.where(predictor.unit_of_row == unit, shrunk, columns[name])
    return model.with_columns(columns)
