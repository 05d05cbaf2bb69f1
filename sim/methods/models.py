"""dpzoo's models as methods, and the classical estimators that share their likelihoods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dpzoo.models.engines import is_compiled, sample_posterior
from dpzoo.models.errors import InputError
from dpzoo.models.fittable import FittableModel
from dpzoo.models.frequentist import ESTIMATOR_LABELS, MetaRegressionData, pool_estimates
from dpzoo.models.frequentist.small_studies import REGRESSION_LABELS, extrapolate_to_no_error
from dpzoo.models.io import Table
from dpzoo.models.io.arrays import count_rows
from dpzoo.models.model import Model
from dpzoo.models.predictors.base import Predictor
from dpzoo.models.priors.base import Prior
from dpzoo.models.priors.grammar import parse_priors
from dpzoo.models.results import Fit
from dpzoo.models.zoo import MODELS

from ..generators.design import GeneratedData
from ..metrics.scores import Estimate, MethodResult, Target
from .base import Method, list_variables
from .contrasts import compute_contrast_weights

if TYPE_CHECKING:
    from xarray import DataTree

CLASSICAL_LABELS = ESTIMATOR_LABELS | REGRESSION_LABELS


@dataclass(frozen=True)
class _BuiltInMethod(Method):
    """`options` are keywords of the model named `model`, and override a built-in design's."""

    model: str
    options: Mapping[str, Any]
    contrast: Mapping[str, Any]

    def _prepare_inputs(self, data: Any) -> tuple[Table, dict[str, Any]]:
        """Return the model's table and keywords. An empty string removes a design's keyword."""
        if isinstance(data, GeneratedData):
            table = data.design.build_table(data, self.model)
            options = data.design.model_options | dict(self.options)
        else:
            # Generated counts can be equal by chance, which does not make a control arm shared.
            has_control_arrays = bool(count_rows(data)) and "events_c" in data
            table = MODELS[self.model].read_table(
                data,
                fixed=self.options.get("fixed"),
                shared_control="separate" if has_control_arrays else None,
            )
            options = dict(self.options)
        return table, {key: value for key, value in options.items() if value}

    def _compute_weights(
        self, data: Any, predictor: Predictor, variables: Sequence[str]
    ) -> np.ndarray:
        """Compute the contrast's weights, which are empty unless `variables` requests it."""
        if "contrast" not in variables:
            return np.zeros(0)
        return compute_contrast_weights(self.contrast, data, predictor)

    def get_identity(self) -> dict[str, Any]:
        return self.to_config() | {"model": self.model}


@dataclass(frozen=True)
class ModelMethod(_BuiltInMethod):
    """A Bayesian model. `priors` may include the key "preset"."""

    effects: str
    priors: Mapping[str, Prior | str] = field(default_factory=dict)
    truncation: int | str | None = None
    engine: str = "gibbs"

    @property
    def is_thread_safe(self) -> bool:
        return is_compiled(self.engine)

    def build_model(self, data: Any) -> FittableModel:
        table, options = self._prepare_inputs(data)
        return MODELS[self.model](table, self.effects, self.priors, self.truncation, **options)

    def _select_user_priors(self, model: Model) -> dict[str, Prior]:
        """Return those of `priors` that `model` uses, with any preset expanded."""
        priors = parse_priors(self.priors, model.parameter_specs)
        return {name: prior for name, prior in priors.items() if name in model.priors}

    def validate_data(self, data: Any) -> Model:
        model = self.build_model(data)
        if self.contrast:
            compute_contrast_weights(self.contrast, data, model.predictor)
        return model

    def sample_model(self, data: Any, seed: int, simulation_mode: bool = True) -> Fit:
        model = self.build_model(data)
        return sample_posterior(model, self.engine, seed=seed, simulation_mode=simulation_mode)

    def estimate_variables(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        fit = self.sample_model(data, seed)
        return self._extract_draws(fit, data, variables)

    def fit_with_trace(
        self, data: Any, seed: int, targets: Sequence[Target], full: bool
    ) -> tuple[DataTree, MethodResult]:
        from dpzoo.models.serialization import convert_to_datatree

        fit = self.sample_model(data, seed, simulation_mode=not full)
        return convert_to_datatree(fit), self._extract_draws(fit, data, list_variables(targets))

    def _extract_draws(self, fit: Fit, data: Any, variables: Sequence[str]) -> MethodResult:
        """Collect the draws of those `variables` that the data identify, and of the contrast."""
        model, layout = fit.model, fit.model.layout
        heavy_tailed = set(model.heavy_tailed)
        draws, labels = {}, {}
        for name in variables:
            if name not in fit.posterior or not fit.is_identified(name):
                continue
            draws[name] = fit.posterior[name]
            dims = layout.dims[name]
            if dims and dims[-1] != model.unit:
                labels[name] = list(layout.coords[dims[-1]])
        weights = self._compute_weights(data, model.predictor, variables)
        if weights.any():
            blocks = [layout.get_parameter(fit.posterior, name) for name in ("pop_mean", "beta")]
            draws["contrast"] = np.dstack(blocks) @ weights
            if "pop_mean" in heavy_tailed and weights[: model.predictor.n_coefs].any():
                heavy_tailed.add("contrast")
        convergence_failures = [str(diagnostic) for diagnostic in fit.diagnostics]
        warnings = [str(warning) for warning in model.likelihood.warnings]
        return MethodResult(draws, labels, heavy_tailed, convergence_failures, warnings)

    def to_config(self) -> dict[str, Any]:
        priors = {
            name: prior.to_text() if isinstance(prior, Prior) else prior
            for name, prior in self.priors.items()
        }
        config: dict[str, Any] = {"effects": self.effects, "priors": priors, "engine": self.engine}
        if self.truncation is not None:
            config["truncation"] = self.truncation
        return config | dict(self.options)

    def get_identity(self) -> dict[str, Any]:
        """Expand a preset, so that it has the same identity as the equivalent explicit priors."""
        priors = parse_priors(self.priors, MODELS[self.model].parameter_specs)
        prior_texts = {name: prior.to_text() for name, prior in priors.items()}
        return super().get_identity() | {"priors": prior_texts}


@dataclass(frozen=True)
class ClassicalMethod(_BuiltInMethod):
    """One of `CLASSICAL_LABELS`, with confidence intervals at the level `interval`."""

    estimator: str
    interval: float

    @property
    def is_thread_safe(self) -> bool:
        return True

    def validate_data(self, data: Any) -> None:
        variables = ["pop_mean", "contrast"] if self.contrast else ["pop_mean"]
        self.estimate_variables(data, 0, variables)

    def estimate_variables(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        table, options = self._prepare_inputs(data)
        likelihood = MODELS[self.model].create_likelihood(table, **options)
        rows, predictor = MetaRegressionData.from_likelihood(likelihood), likelihood.predictor
        if is_regression := self.estimator in REGRESSION_LABELS:
            pooled = extrapolate_to_no_error(likelihood, self.estimator)
        else:
            pooled = pool_estimates(rows, self.estimator)
        if np.isnan(pooled.coefs).any():
            raise InputError(pooled.note, code="estimator_undefined")

        def estimate_combination(weights: np.ndarray) -> Estimate:
            weights = np.append(weights, 0.0) if is_regression else weights  # at se = 0
            limits = pooled.compute_confidence_interval(self.interval, weights)
            return Estimate(*limits, pooled.compute_df(weights))

        mean, *slopes = map(estimate_combination, np.eye(rows.design.shape[1]))
        estimates: dict[str, Any] = {}
        if rows.measure.inverse_link is likelihood.measure.inverse_link:
            if not is_regression:
                estimates = {"pop_sd": pooled.tau, "tau_within": pooled.tau_within}
            estimates["beta"] = dict(zip(predictor.terms, slopes, strict=True))
            weights = self._compute_weights(data, predictor, variables)
            if weights.any():
                estimates["contrast"] = estimate_combination(weights)
        else:  # a risk difference is pooled untransformed, but its truth is on the arctanh scale
            value, lower, upper = np.arctanh(mean.to_array().clip(-1 + 1e-9, 1 - 1e-9))
            mean = Estimate(value, lower, upper, pooled.df)
        return MethodResult(estimates | {"mu0": mean, "pop_mean": mean})

    def to_config(self) -> dict[str, Any]:
        return {"estimator": self.estimator} | dict(self.options)
