"""The likelihood and the predictor of a model that is known to be a network, with their types."""

from typing import cast

from ..likelihoods.network import NetworkLikelihood
from ..model import Model
from ..predictors.network import NetworkPredictor


def get_likelihood(model: Model) -> NetworkLikelihood:
    return cast(NetworkLikelihood, model.likelihood)


def get_predictor(model: Model) -> NetworkPredictor:
    return get_likelihood(model).predictor
