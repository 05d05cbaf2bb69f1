"""mu0 and beta in PyMC, where the prior of some element is a mixture of normal distributions.

The elements, standardized by their prior moments, are an independent vector e. NUTS samples
z = T e, where T is lower triangular and T'T approximates the posterior precision of e. Given the
earlier elements, each z_j is again a normal mixture, so the graph is generative, with the
component labels marginalized. T is constant, so that a narrow component has a fixed position.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..model import Model
from ..predictors.hyperpriors import split_mean_prior
from ..priors.base import Prior
from ..priors.mixture import NormalMixture
from .approximation import HintBuilder
from .reparameterization import Tensor
from .variables import add_data


def has_mixture_prior(model: Model) -> bool:
    return any(isinstance(prior, NormalMixture) for prior in model.priors.values())


def build_mixture_coefficients(model: Model, hints: HintBuilder) -> Tensor:
    """Add (mu0, beta) on the predictor's basis to the current graph."""
    transform, priors = split_mean_prior(model.predictor, model.priors)
    # Mixtures come first, so that their components are not shifted by the other elements.
    order = np.argsort([not isinstance(prior, NormalMixture) for prior in priors], kind="stable")
    transform, priors = transform[order], [priors[j] for j in order]
    mean, sd = np.array([prior.moments for prior in priors], float).T
    factor = np.linalg.solve(transform, np.diag(sd))
    x, _, sqrt_weights = hints.create_coefficient_regression()
    whitening = add_data("hint_whitening", _compute_whitening(sqrt_weights[:, None] * x @ factor))

    elements: list[Tensor] = []
    for j, prior in enumerate(priors):
        shift = sum(whitening[j, k] * element for k, element in enumerate(elements))
        elements.append(_build_standardized_element(j, prior, shift, whitening[j, j]))
    prior_mean = add_data("common_mean", np.linalg.solve(transform, mean))
    return prior_mean + add_data("common_root", factor) @ pt.stack(elements)


def _compute_whitening(x: np.ndarray) -> np.ndarray:
    """Return the lower triangular T, with a positive diagonal, for which T'T = I + x'x."""
    stacked = np.vstack([x, np.eye(x.shape[1])])
    lower = np.flip(np.linalg.qr(stacked[:, ::-1], mode="r"))
    return np.sign(np.diag(lower))[:, None] * lower


def _build_standardized_element(index: int, prior: Prior, shift: Tensor, scale: Tensor) -> Tensor:
    """Add the free variable z = shift + scale e, and return e, which has mean 0 and SD 1."""
    name = f"common_z{index}"
    if isinstance(prior, NormalMixture):
        mean, sd = prior.moments
        standardized = prior.weights, np.subtract(prior.means, mean) / sd, np.divide(prior.sds, sd)
        args = add_data(f"{name}_prior", standardized)
        z = pm.NormalMixture(name, w=args[0], mu=shift + scale * args[1], sigma=scale * args[2])
    else:
        z = pm.Normal(name, shift, scale)
    return (z - shift) / scale
