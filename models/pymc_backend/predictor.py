"""The predictor in PyMC: the priors of mu0, tau and beta, and eta as a function of the effects.

The sampler works on the predictor's basis, where time and covariates are centred and scaled.
Variables are reported on the original scale.
"""

from collections.abc import Mapping

import pymc as pm
import pytensor.tensor as pt

from ..model import Model
from ..predictors.covariance_prior import create_covariance_prior
from .approximation import HintBuilder
from .blocks import (
    ContinuousEffects,
    DiscreteMixture,
    NormalMixture,
    compute_marginal_sd,
    create_discrete_mixture,
    normal_effects,
)
from .design import DesignTensors
from .mixture_priors import build_mixture_coefficients, has_mixture_prior
from .reparameterization import Tensor
from .variables import VariableBuilder, add_data, build_cholesky_factor


class PredictorBuilder:
    """Adds the predictor's parameters to the current graph.

    `mu0` and `tau` are those of the base measure, on the predictor's basis. `unit_hint` and
    `row_hint` approximate the likelihood of each unit's effect and of each row's.
    """

    def __init__(
        self, model: Model, variables: VariableBuilder, inputs: Mapping[str, Tensor]
    ) -> None:
        self.predictor, self.variables, self.n_units = model.predictor, variables, model.n_units
        self.is_vector = bool(self.predictor.coef_dims)
        self.design = self._build_design()
        if self.is_vector:
            self.tau = build_cholesky_factor(create_covariance_prior(self.predictor, model.priors))
        elif model.distribution.has_heterogeneity:
            self.tau = variables.add_positive_parameter("tau")
        else:
            self.tau = pt.zeros(())
        hints = HintBuilder(model, inputs, self.design)
        self.unit_hint, self.row_hint = hints.build_unit_hint(), hints.row_hint
        if has_mixture_prior(model):
            self._add_coefficients(build_mixture_coefficients(model, hints), hints)
        elif self.is_vector or self.predictor.terms:
            mean, factor, hint = hints.build_coefficient_hint(compute_marginal_sd(self.tau))
            standardized = normal_effects("common", 0.0, 1.0, hint=hint)
            self._add_coefficients(mean + factor @ standardized, hints)
        else:
            mu0_hint = self.unit_hint.add_variance(self.tau).pool_estimates()
            self.mu0 = variables.add_location_parameter("mu0", mu0_hint)

    def _build_design(self) -> DesignTensors:
        """Return the design without its offset, which depends on beta."""
        predictor = self.predictor
        unit_of_row = z = tau_within = None
        if predictor.row_dim != predictor.unit:
            unit_of_row = add_data("unit_of_row", predictor.unit_of_row)
        if self.is_vector:
            z = add_data("random_terms", predictor.scaled_matrix[:, : predictor.n_coefs])
        if predictor.is_nested:
            tau_within = self.variables.add_positive_parameter("tau_within")
        return DesignTensors(unit_of_row, z, None, tau_within)

    def _add_coefficients(self, coefficients: Tensor, hints: HintBuilder) -> None:
        """Add mu0 and beta, given their concatenation on the predictor's basis."""
        predictor, n_coefs = self.predictor, self.predictor.n_coefs
        basis = add_data("basis", predictor.basis)
        mu0_index = slice(n_coefs) if self.is_vector else 0
        self.mu0, self.basis = coefficients[mu0_index], basis[:n_coefs, :n_coefs]
        self.original_mu0 = basis[mu0_index] @ coefficients
        if predictor.terms:
            fixed_matrix = add_data("fixed_terms", predictor.scaled_matrix[:, n_coefs:])
            offset = fixed_matrix @ coefficients[n_coefs:]
            self.design = self.design._replace(offset=offset)
            self.unit_hint = hints.build_unit_hint(coefficients[n_coefs:])
            self.row_hint = hints.build_row_hint(offset)
        beta = basis[n_coefs:] @ coefficients
        self.variables.add_deterministics({"mu0": self.original_mu0, "beta": beta})
        if self.is_vector:
            original_factor = self.basis @ self.tau
            tau = compute_marginal_sd(original_factor)
            corr = original_factor @ original_factor.T / pt.outer(tau, tau)
            self.variables.add_deterministics({"tau": tau, "corr": corr})

    def unscale_effects(self, theta: Tensor) -> Tensor:
        """Convert `theta` from the predictor's basis to the original time and covariates."""
        if self.is_vector:
            return self.original_mu0 + (theta - self.mu0) @ self.basis.T
        return theta if self.design.offset is None else theta + (self.original_mu0 - self.mu0)

    def _unscale_sd(self, tau: Tensor) -> Tensor:
        return compute_marginal_sd(self.basis @ tau) if self.is_vector else tau

    def compute_population_moments(
        self, effects: ContinuousEffects | DiscreteMixture | NormalMixture
    ) -> dict[str, Tensor]:
        """Return the mean and SD of G on the original scale."""
        if isinstance(effects, ContinuousEffects):
            mean, sd = self.unscale_effects(effects.mean), self._unscale_sd(effects.tau)
        else:
            centres = effects if isinstance(effects, DiscreteMixture) else effects.centres
            atoms = self.unscale_effects(centres.atoms)
            _, _, mean, sd = create_discrete_mixture(centres.log_weights, atoms)
            if isinstance(effects, NormalMixture):
                sd = pt.sqrt(sd**2 + self._unscale_sd(effects.within) ** 2)
        return {"pop_mean": mean, "pop_sd": sd}

    def build_eta(self, effects: ContinuousEffects) -> Tensor:
        """Return Z theta + X beta, with an effect for each row if rows are nested in studies."""
        random_term = self.design.compute_random_term(effects.theta)
        theta_new, tau_within = effects.theta_new, self.design.tau_within
        if tau_within is not None:
            random_term = normal_effects(
                "theta_row", random_term, tau_within, dims="row", hint=self.row_hint
            )
            theta_new = theta_new + tau_within * pm.Normal("theta_new_row_z")
            self.variables.add_deterministics({"theta_row": self.unscale_effects(random_term)})
        self.variables.add_deterministics({"theta": self.unscale_effects(effects.theta)})
        self.variables.add_deterministics({"theta_new": self.unscale_effects(theta_new)})
        return self.design.add_offset(random_term)
