"""Scalar posterior quantities that any fit can evaluate: parameters, predictions and contrasts."""

import math
from dataclasses import dataclass, field

import numpy as np

from dpzoo.models.diagnostics.statistics import MIN_DRAWS, compute_mcse_mean
from dpzoo.models.measures import Measure
from dpzoo.models.model import Model
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.results import Estimand, Fit
from dpzoo.models.summaries import Summary, summarize_draws

from .marginal_means import MAX_MARGINAL_DRAWS, compute_marginal_means
from .unconverged import find_unconverged_variables

# For parameters that are not effects, such as tau and alpha.
UNITLESS_MEASURE = Measure("", "")
_EFFECT_VARIABLES = ("beta", "pop_mean", "theta_new", "mu0", "theta")


@dataclass(frozen=True, eq=False)
class Quantity:
    """The stored `estimand` or, without one, `variable` at the covariate point `at` minus its
    value at any `reference_point`.

    The variable "average" is the marginal mean over G, transformed to the fitted scale. `name` is
    the key in tables, and `label` describes the covariate values for display.
    """

    name: str
    measure: Measure
    variable: str = "pop_mean"
    at: CovariatePoint = field(default_factory=dict)
    reference_point: CovariatePoint | None = None
    estimand: Estimand | None = None
    label: str = ""

    @classmethod
    def from_estimand(cls, model: Model, estimand: Estimand) -> Quantity:
        """Wrap a stored estimand. Every coefficient but the intercept is a difference."""
        measure = model.likelihood.measure
        if estimand.variable not in _EFFECT_VARIABLES:
            measure = UNITLESS_MEASURE
        elif estimand.element not in ("", "intercept"):
            measure = measure.difference_measure
        label = model.predictor.format_term(estimand.element)
        return cls(str(estimand), measure, estimand.variable, estimand=estimand, label=label)

    @property
    def _covariate_points(self) -> list[CovariatePoint]:
        return [self.at] if self.reference_point is None else [self.at, self.reference_point]

    def is_defined_for(self, fit: Fit) -> bool:
        """Whether `fit` has the estimand, or has the covariates and their levels.

        A new unit's effect is defined only if effects differ between units.
        """
        if self.variable == "theta_new" and not fit.model.distribution.has_heterogeneity:
            return False
        if self.estimand:
            return fit.find_estimand(self.estimand) is not None
        return self.has_covariates_in(fit.model)

    def has_covariates_in(self, model: Model) -> bool:
        """Whether `model` has the covariates of `at` and `reference_point`, with those levels."""
        covariates = model.predictor.covariate_space.covariates
        return all(
            name in covariates and (not covariates[name].levels or value in covariates[name].levels)
            for point in self._covariate_points
            for name, value in point.items()
        )

    def compute_design_row(self, model: Model) -> np.ndarray:
        """Compute the coefficients of the quantity as a linear function of (`variable`, beta)."""
        design = model.predictor.covariate_space.compute_design_rows(self._covariate_points)
        return design[0] - design[1:].sum(axis=0)

    def _involves_random_effects(self, model: Model) -> bool:
        return bool(self.compute_design_row(model)[: model.predictor.n_coefs].any())

    def is_collapsible(self, model: Model) -> bool:
        """Whether it is a rate ratio from which G cancels, so that marginal equals conditional."""
        return model.likelihood.measure.is_logarithmic and not self._involves_random_effects(model)

    def compute_draws(self, fit: Fit) -> np.ndarray:
        """Compute its draws on the fitted scale, shaped (chain, draw)."""
        if self.estimand:
            return fit.get_draws(fit.find_estimand(self.estimand) or self.estimand)
        design = self.compute_design_row(fit.model)[None]
        if self.variable != "average":
            return compute_linear_combinations(fit, self.variable, design)[..., 0]
        if self.is_collapsible(fit.model):
            return compute_linear_combinations(fit, "pop_mean", design)[..., 0]
        means = self.compute_marginal_draws(fit)
        has_log_link = fit.model.likelihood.measure.is_logarithmic
        with np.errstate(divide="ignore"):
            eta = np.log(means if has_log_link else means / (1 - means))
        return eta[..., 0] - eta[..., 1:].sum(axis=-1)

    def compute_marginal_draws(self, fit: Fit) -> np.ndarray:
        """Compute the marginal means at `at` and any `reference_point`, on the reporting scale,
        shaped (chain, draw, point)."""
        chain_count, chain_length = fit.shape
        draw_count = chain_count * min(chain_length, max(MAX_MARGINAL_DRAWS // chain_count, 1))
        means = compute_marginal_means(fit, self._covariate_points, draw_count)
        return means.reshape(chain_count, -1, means.shape[1])

    def has_infinite_variance(self, fit: Fit) -> bool:
        """Whether its posterior has no finite variance."""
        variables = fit.model.heavy_tailed
        if self.variable == "average":
            return bool(variables)
        if self.variable not in variables:
            return False
        return self.estimand is not None or self._involves_random_effects(fit.model)

    def is_unconverged(self, fit: Fit) -> bool:
        """Whether it is a nuisance variable with too few effective draws to report."""
        return self.variable in find_unconverged_variables(fit)

    def summarize_posterior(self, fit: Fit, prob: float) -> Summary:
        """Summarize its draws; every field is NaN if it is unidentified or unconverged."""
        if not fit.is_identified(self.variable) or self.is_unconverged(fit):
            return Summary(*[math.nan] * len(Summary._fields))
        return summarize_draws(
            self.compute_draws(fit), prob, heavy_tailed=self.has_infinite_variance(fit)
        )

    def classify_interval(self, fit: Fit, prob: float) -> str:
        """Return whether the interval is "above" or "below" the null value, or "includes" it; ""
        if the measure has no null value."""
        if not self.measure.is_comparative:
            return ""
        posterior = self.summarize_posterior(fit, prob)
        if posterior.lower > 0:
            return "above"
        return "below" if posterior.upper < 0 else "includes"

    def is_borderline(self, fit: Fit, prob: float) -> bool:
        """Whether an interval limit is within three Monte Carlo standard errors of the null."""
        if fit.shape[1] < MIN_DRAWS or not self.measure.is_comparative:
            return False
        is_positive = (self.compute_draws(fit) > 0).astype(float)
        tail_prob = min(is_positive.mean(), 1 - is_positive.mean())
        distance = abs(tail_prob - (1 - prob) / 2)
        return bool(tail_prob > 0 and distance < 3 * compute_mcse_mean(is_positive))


def compute_credible_band(draws: np.ndarray, prob: float) -> np.ndarray:
    """Compute the median and the equal-tailed interval's limits along the first axis."""
    return np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=0)


def compute_linear_combinations(fit: Fit, variable: str, design: np.ndarray) -> np.ndarray:
    """Compute `design` @ (`variable`, beta), shaped (chain, draw, row)."""
    layout = fit.model.layout
    random_design, fixed_design = np.split(design, [fit.model.predictor.n_coefs], axis=1)
    effects = layout.get_parameter(fit.posterior, variable).reshape(*fit.shape, -1)
    return effects @ random_design.T + layout.get_parameter(fit.posterior, "beta") @ fixed_design.T
