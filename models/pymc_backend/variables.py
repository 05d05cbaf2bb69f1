"""A model's priors and data as PyMC variables.

Every number is a `pm.Data`, so one compiled graph serves all data and priors of the same shape.
The names of variables and data are stored in traces, and must not change.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..model import Model
from ..predictors.covariance_prior import CovariancePrior
from ..priors.real import Normal
from .blocks import normal_effects
from .reparameterization import Hint, Tensor


class ObservedVariable(NamedTuple):
    """The keyword arguments that register the observed variable."""

    name: str
    observed: Tensor
    dims: tuple[str, ...]


def add_data(name: str, values: Any) -> Tensor:
    """Add a `pm.Data` of static shape to the current graph."""
    values = np.array(values, order="C")
    return pm.Data(name, values, shape=values.shape)


class VariableBuilder:
    """Adds a model's coordinates and variables to the current graph."""

    def __init__(self, model: Model) -> None:
        self.model, self.graph, self.priors = model, pm.modelcontext(None), model.priors
        self.unit_dim, self.row_dim = model.unit, model.predictor.row_dim
        coords = dict(model.layout.coords)
        coords.setdefault(self.row_dim, range(model.predictor.n_rows))
        self.graph.add_coords({dim: list(labels) for dim, labels in coords.items() if len(labels)})

    def add_observed_data(
        self, name: str, values: np.ndarray, **extra_coords: tuple[str, ...]
    ) -> ObservedVariable:
        """Add `values`, whose first axis is the row and whose others are in `extra_coords`."""
        self.graph.add_coords(extra_coords)
        data = add_data(f"{name}_data", values)
        return ObservedVariable(name, data, (self.row_dim, *extra_coords))

    def add_positive_parameter(self, name: str) -> Tensor:
        lower_bound = self.model.parameter_specs[name].lower_bound
        arguments = self._add_prior_arguments(name)
        return self.priors[name].build_positive_variable(name, arguments, lower=lower_bound)

    def add_location_parameter(self, name: str, hint: Hint) -> Tensor:
        prior, arguments = self.priors[name], self._add_prior_arguments(name)
        if isinstance(prior, Normal):
            mean, sd = arguments[0], arguments[1]
            return pm.Deterministic(name, normal_effects(name, mean, sd, hint=hint))
        return prior.build_real_variable(name, arguments)

    def add_deterministics(self, tensors: Mapping[str, Tensor]) -> None:
        """Register those of `tensors` that are in the model's posterior but not in the graph."""
        for name, tensor in tensors.items():
            if name in self.model.layout.dims and name not in self.graph:
                # Adding 0 keeps pop_mean distinct from mu0 when PyMC copies a model, as pm.do does.
                pm.Deterministic(name, tensor + 0, dims=self.model.layout.dims[name])

    def _add_prior_arguments(self, name: str) -> Tensor:
        return add_data(f"{name}_prior", np.array(self.priors[name].args, float))


def build_cholesky_factor(prior: CovariancePrior) -> Tensor:
    """Return the lower Cholesky factor of the base covariance, on the predictor's basis."""
    n_coefs = len(prior.tau)
    if prior.df:
        factor = _build_inverse_wishart_factor(prior.df, prior.psi)
    else:
        arguments = add_data("tau_prior", np.array([sd_prior.args for sd_prior in prior.tau]).T)
        tau = prior.tau[0].build_positive_variable("base_sd", arguments, dims="coef")
        if prior.corr is None:
            corr_factor = _build_lkj_factor(prior.eta, n_coefs)
        else:
            corr_factor = np.linalg.cholesky(prior.corr)
        factor = tau[:, None] * corr_factor
    to_internal = add_data("to_internal", np.linalg.inv(prior.from_internal))
    return _triangularize_factor(to_internal @ factor, n_coefs)


def _triangularize_factor(factor: Tensor, n_coefs: int) -> Tensor:
    """Return the lower triangular L with L L' = factor factor', by Gram-Schmidt on the rows."""
    axes: list[Tensor] = []
    for i in range(n_coefs):
        residual = factor[i] - sum((factor[i] @ axis) * axis for axis in axes)
        axes.append(residual / pt.sqrt(residual @ residual))
    return pt.specify_shape(factor @ pt.stack(axes).T, (n_coefs, n_coefs))


def _build_lkj_factor(eta: float, n_coefs: int) -> Tensor:
    """Build the Cholesky factor of an LKJ(`eta`) correlation matrix from partial correlations.

    In column j they have (z + 1) / 2 ~ Beta(s, s), where s = eta + (n_coefs - 2 - j) / 2.
    """
    if n_coefs == 1:
        return np.eye(1)
    rows, columns = np.tril_indices(n_coefs, -1)
    shape = eta + (n_coefs - 2 - columns) / 2
    partial_corr = 2 * pm.Beta("base_partial_corr", shape, shape) - 1
    log_sd = pt.zeros((n_coefs, n_coefs))[rows, columns].set(0.5 * pt.log1p(-(partial_corr**2)))
    unscaled = pt.eye(n_coefs)[rows, columns].set(partial_corr)
    return unscaled * pt.exp(pt.cumsum(log_sd, axis=1) - log_sd)


def _build_inverse_wishart_factor(df: float, psi: np.ndarray) -> Tensor:
    """Build a square root of an inverse-Wishart covariance by the Bartlett decomposition.

    cov^-1 = D A A' D, with D = diag(psi)^-1/2, A_ii² ~ chi²(df - i) and A_ij ~ Normal(0, 1).
    """
    n_coefs = len(psi)
    bartlett = pt.diag(pt.sqrt(pm.ChiSquared("base_chi2", df - np.arange(n_coefs))))
    if n_coefs > 1:
        rows, columns = np.tril_indices(n_coefs, -1)
        bartlett = bartlett[rows, columns].set(pm.Normal("base_normal", shape=len(rows)))
    return np.sqrt(psi)[:, None] * pt.linalg.inv(bartlett).T
