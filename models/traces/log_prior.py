"""The normalized log density of each of a model's priors at each draw.

Each is the density of the parameter that the prior is named after: an SD's, not its precision's.
"""

from typing import cast

import numpy as np

from ..numerics import compute_normal_log_density
from ..predictors.network import NetworkPredictor
from ..priors.matrix import split_covariance
from ..results import Fit
from ..serialization import SAMPLE_DIMS


def compute_log_prior(fit: Fit) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Return the dimensions and log density of each prior that is not a fixed value."""
    model = fit.model
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for name, prior in model.priors.items():
        if prior.is_fixed or name == "nu":  # a baseline is integrated out with its study's effects
            continue
        if name == "d":
            variables[name] = (SAMPLE_DIMS, _compute_contrast_log_density(fit, prior.args[1]))
            continue
        lower_bound = model.parameter_specs[name].truncation_point
        log_density = prior.compute_log_density(_compute_parameter_draws(fit, name), lower_bound)
        dims = model.layout.all_dims[name.removesuffix("_scaled")] if log_density.ndim > 2 else ()
        variables[name] = ((*SAMPLE_DIMS, *dims), log_density)
    return variables


def _compute_contrast_log_density(fit: Fit, sd: float) -> np.ndarray:
    """The joint density of a network's d, whose elements have this `sd` and correlation 1/2."""
    effects = cast(NetworkPredictor, fit.model.predictor).compute_effects(fit.posterior)
    level_sd = np.array(sd / np.sqrt(2))
    deviations = effects - effects.mean(axis=-1, keepdims=True)
    total = compute_normal_log_density(deviations, level_sd).sum(axis=-1)
    return total - compute_normal_log_density(np.zeros(()), level_sd / np.sqrt(effects.shape[-1]))


def _compute_parameter_draws(fit: Fit, name: str) -> np.ndarray:
    """Return the draws of the prior `name`'s parameter, on the predictor's basis if `_scaled`."""
    if name in fit.posterior:
        return fit.posterior[name]
    layout, predictor, parameter = (
        fit.model.layout,
        fit.model.predictor,
        name.removesuffix("_scaled"),
    )
    n_coefs, to_basis = predictor.n_coefs, np.linalg.inv(predictor.basis)
    beta = layout.get_parameter(fit.posterior, "beta")
    if parameter == "beta":  # the basis is upper triangular
        return beta @ to_basis[n_coefs:, n_coefs:].T
    if parameter == "mu0":
        mu0 = layout.get_parameter(fit.posterior, "mu0")
        coefficients = np.concatenate([np.atleast_3d(mu0), beta], axis=2)
        return (coefficients @ to_basis[:n_coefs].T).reshape(mu0.shape)
    tau = layout.get_parameter(fit.posterior, "tau")
    cov = tau[..., :, None] * layout.get_parameter(fit.posterior, "corr") * tau[..., None, :]
    if name == "cov":
        return cov
    to_basis = to_basis[:n_coefs, :n_coefs]
    sd, corr = split_covariance(to_basis @ cov @ to_basis.T)
    return sd if parameter == "tau" else corr
