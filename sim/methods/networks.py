"""The Bayesian and classical network models as methods, with their contrasts and ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.frequentist import compute_t_quantile
from dpzoo.models.likelihoods.network import NetworkLikelihood
from dpzoo.models.model import Model
from dpzoo.models.network.frequentist import fit_frequentist_network
from dpzoo.models.predictors.network import NetworkPredictor
from dpzoo.models.results import Fit
from dpzoo.models.zoo import MODELS

from ..generators.network import compute_league, compute_ranks
from ..metrics.scores import Estimate, MethodResult
from .contrasts import resolve_covariates
from .models import ClassicalMethod, ModelMethod


def _sort_treatments(treatments: Sequence[str]) -> list[int]:
    """Return the indices that sort numbered treatments by number, and others by name."""
    keys = [(int(name) if name.isdecimal() else np.inf, name) for name in treatments]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _compute_weights(
    contrast: Mapping[str, Any], data: Any, treatments: Sequence[str]
) -> dict[str, np.ndarray]:
    """Map `league` and any `contrast` to weights, whose first axis is `treatments`."""
    identity = np.eye(len(treatments))
    weights = {"league": compute_league(identity[:, _sort_treatments(treatments)])}
    if not (covariates := resolve_covariates(contrast, data)):
        return weights
    names = list(map(str, covariates.pop("treatment", ())))
    if covariates or not set(names) <= set(treatments):
        raise InputError(
            "contrast: give two of the network's treatments, as in {treatment = [2, 1]}, and no "
            f"other key; the treatments are {', '.join(treatments)}",
            code="invalid_contrast_column",
        )
    first, second = identity[list(map(treatments.index, names))]
    return weights | {"contrast": first - second}


class NetworkModelMethod(ModelMethod):
    """Effects are those at 0 on every fixed term."""

    def validate_data(self, data: Any) -> Model:
        model = self.build_model(data)
        assert isinstance(model.predictor, NetworkPredictor)
        _compute_weights(self.contrast, data, model.predictor.treatments)
        return model

    def _extract_draws(self, fit: Fit, data: Any, variables: Sequence[str]) -> MethodResult:
        sources = ["tau" if name == "pop_sd" else name for name in variables if name != "contrast"]
        result, predictor = super()._extract_draws(fit, data, sources), fit.model.predictor
        assert isinstance(predictor, NetworkPredictor)
        effects, order = fit.posterior["d"], _sort_treatments(predictor.treatments)
        weights = _compute_weights(self.contrast, data, predictor.treatments)
        draws = {name: effects @ weights[name] for name in variables if name in weights}
        if "rank" in variables:
            draws["rank"] = compute_ranks(effects[..., order])
        if "theta_new" in variables:
            rng, terms = np.random.default_rng(fit.seed), np.zeros(len(predictor.terms))
            values = fit.get_pooled_draws(effects[..., 0].size)
            new_effects = predictor.draw_new_effects(rng, values, terms)
            draws["theta_new"] = new_effects[:, order[-1]] - new_effects[:, order[0]]
        if "tau" in result.values:
            draws["pop_sd"] = result.values["tau"]
        heavy_tailed = {"pop_sd", "theta_new"} if "tau" in result.heavy_tailed else set()
        heavy_tailed |= set(result.heavy_tailed)
        return replace(result, values={**result.values, **draws}, heavy_tailed=heavy_tailed)


class NetworkClassicalMethod(ClassicalMethod):
    """Weighted least squares, with Wald intervals. Ranks are those of the estimates."""

    def estimate_variables(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        table, options = self._prepare_inputs(data)
        effects = {"common": "common", "dl": "random"}.get(self.estimator)
        if effects is None or "fixed" in options:
            raise InputError(
                "a network's estimator is common or dl, without fixed terms; with a moderator, "
                'add fixed = ""',
                code="estimator_undefined",
            )
        likelihood = MODELS[self.model].create_likelihood(table, **options)
        assert isinstance(likelihood, NetworkLikelihood)
        fit = fit_frequentist_network(likelihood)
        levels, covariance = fit.effects[effects], fit.covariances[effects]
        if np.isnan(levels).any():
            message = "only studies without events connect some treatments"
            raise InputError(message, code="estimator_undefined")
        z = compute_t_quantile(np.inf, (1 + self.interval) / 2)

        def estimate_combinations(weights: np.ndarray) -> Estimate:
            value = levels @ weights
            half_width = z * np.sqrt((weights * (covariance @ weights)).sum(axis=0))
            return Estimate(value, value - half_width, value + half_width)

        weights = _compute_weights(self.contrast, data, fit.treatments)
        weights["d"] = np.eye(len(levels))
        values: dict[str, Any] = {name: estimate_combinations(weights[name]) for name in weights}
        values["rank"] = compute_ranks(levels[_sort_treatments(fit.treatments)])
        if effects == "random" and fit.total.df:
            values["pop_sd"] = fit.tau
        return MethodResult(values, {"d": fit.treatments})
