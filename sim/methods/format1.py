"""The default priors of dpzoo 0.1, under which a study directory of format 1 is replayed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dpzoo.models.fittable import FittableModel
from dpzoo.models.model import Model
from dpzoo.models.predictors.hyperpriors import PriorScales, create_hyperpriors
from dpzoo.models.priors.grammar import parse_prior
from dpzoo.models.priors.positive import HalfNormal

from .models import ModelMethod

_DATA_INDEPENDENT_PRIORS = {
    "alpha": "uniform(1, 20)",
    "nu0": "normal(0, 10)",
    "tau_nu": "halfnormal(2)",
}


class _Format1Scales(NamedTuple):
    """The parameters of the normal prior on mu0, and of the half-normal on tau and sigma."""

    mu0_mean: float
    mu0_sd: float
    sd_scale: float


def _compute_location_scales(model: Model) -> _Format1Scales:
    y, se = model.table.columns["y"], model.table.columns.get("se")
    median_variance = 0.0 if se is None else float(np.sort(se)[len(y) // 2]) ** 2
    weights = None if se is None else 1 / (se**2 + median_variance)
    mean = float(np.average(y, weights=weights))
    variance = np.average((y - mean) ** 2, weights=weights) * len(y) / (len(y) - 1)
    sd = math.sqrt(variance + median_variance)
    return _Format1Scales(mean, 10 * sd, 1.5 * sd)


def _compute_longitudinal_scales(model: Model) -> _Format1Scales:
    predictor, y = model.predictor, model.predictor.columns["y"]

    def compute_rmse(design_matrix: np.ndarray, response: np.ndarray) -> float:
        """Compute the root mean square of y minus the least-squares fit to `response`."""
        fitted = design_matrix @ np.linalg.lstsq(design_matrix, response)[0]
        return math.sqrt(np.mean((y - fitted) ** 2))

    return _Format1Scales(
        float(y.mean()),
        10 * compute_rmse(predictor.random_matrix, np.full(len(y), y.mean())),
        1.5 * compute_rmse(predictor.scaled_matrix, y),
    )


_SCALE_FUNCTIONS: dict[str, Callable[[Model], _Format1Scales]] = {
    "normal_location": _compute_location_scales,
    "binary_meta": lambda model: _Format1Scales(0.0, 2.82, 0.5),
    "longitudinal": _compute_longitudinal_scales,
}


class Format1Method(ModelMethod):
    """A model whose unspecified priors are the defaults of dpzoo 0.1."""

    def build_model(self, data: Any) -> FittableModel:
        model = super().build_model(data)
        scales = _SCALE_FUNCTIONS[self.model](model)
        sd_prior = HalfNormal(scales.sd_scale)
        user_priors = self._select_user_priors(model)
        hyperpriors = create_hyperpriors(model.predictor).resolve_priors(
            user_priors, PriorScales(scales.mu0_mean, scales.mu0_sd, sd_prior)
        )
        priors = {name: parse_prior(text) for name, text in _DATA_INDEPENDENT_PRIORS.items()}
        priors |= {"sigma": sd_prior} | user_priors | hyperpriors
        return model.replace(priors={name: priors[name] for name in model.priors})
