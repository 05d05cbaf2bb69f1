"""The default priors of dpzoo 0.2, under which a study directory of format 2 is replayed."""

from dataclasses import replace
from typing import Any

from dpzoo.models.fittable import FittableModel
from dpzoo.models.likelihoods.default_priors import compute_moments, compute_prior_scales
from dpzoo.models.predictors.hyperpriors import create_hyperpriors
from dpzoo.models.priors.real import Uniform

from .models import ModelMethod

_MIXTURE_PRIORS = {"alpha": Uniform(0.5, 5.0), "between_share": Uniform(0.0, 1.0)}


class Format2Method(ModelMethod):
    """A model whose unspecified priors are the defaults of dpzoo 0.2.

    Those did not scale with the risks of a risk difference, and widened tau only for t effects.
    The mixture's alpha and between_share had `_MIXTURE_PRIORS`.
    """

    def build_model(self, data: Any) -> FittableModel:
        model = super().build_model(data)
        likelihood, scales = model.likelihood, model.likelihood.prior_scales
        if likelihood.measure.depends_on_risk:
            moments = compute_moments(likelihood.compute_estimates())
            measure = replace(likelihood.measure, depends_on_risk=False)
            scales = compute_prior_scales(moments, measure)
        if model.effects == "t":
            scales = scales._replace(tau_factor=model.distribution.tau_factor)
        user_priors = self._select_user_priors(model)
        hyperpriors = create_hyperpriors(model.predictor).resolve_priors(user_priors, scales)
        if model.effects == "mixture":
            hyperpriors |= _MIXTURE_PRIORS | user_priors
        return model.replace(priors=hyperpriors)
