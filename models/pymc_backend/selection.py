"""The distribution of a published estimate in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..likelihoods.publication import PublicationModel
from ..priors.selection_weights import accumulate_increments, compute_increments
from .reparameterization import Tensor
from .variables import VariableBuilder, add_data


def add_selection_increments(variables: VariableBuilder) -> Tensor:
    """Add `selection_weight`, and return the weights' increments."""
    prior = variables.priors["selection_weight"]
    if prior.is_fixed:
        return add_data("selection_increments", compute_increments(np.atleast_1d(prior.args[0])))
    concentration = add_data("selection_weight_prior", prior.args[0])
    increments = pm.Dirichlet("selection_increments", concentration)
    weights = accumulate_increments(increments)
    has_one_step = len(prior.args[0]) == 2
    variables.add_deterministics({"selection_weight": weights[0] if has_one_step else weights})
    return increments


def build_published_estimates(eta: Tensor, publication: PublicationModel) -> Tensor:
    """Return a distribution whose log density, with that of the effects, is the model's.

    Its random draws are of new published studies.
    """
    parameters = [value for value in publication if value is not None]
    core_dims = ["", "", "", "", "", "step", "interval", ""][: 1 + len(parameters)]
    return pm.CustomDist.dist(
        eta,
        *parameters,
        random=_draw_estimates,
        logp=_compute_log_density,
        signature=",".join(f"({dims})" for dims in core_dims) + "->()",
    )


def _draw_estimates(
    eta: np.ndarray, *parameters: np.ndarray, rng: np.random.Generator, size: Any
) -> np.ndarray:
    return PublicationModel(*parameters).draw_estimates(rng, eta.shape if size is None else size)


def _compute_log_density(y: Tensor, eta: Tensor, *parameters: Tensor) -> Tensor:
    publication = PublicationModel(*parameters)
    probability = publication.compute_probability(lambda z: pt.erfc(-z * 0.5**0.5) / 2)
    log_ratio = pt.log(publication.compute_weight(y) / probability)
    return pm.logp(pm.Normal.dist(eta, publication.se), y) + log_ratio
