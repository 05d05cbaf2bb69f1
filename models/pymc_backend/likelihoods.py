"""Each likelihood in PyMC."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..errors import InputError
from ..likelihoods.arms import OneArmLikelihood
from ..likelihoods.base import Likelihood, RowEstimates
from ..likelihoods.estimates import EstimateLikelihood
from ..likelihoods.event_distributions import BINOMIAL, POISSON
from ..likelihoods.event_visits import (
    BinaryVisitLikelihood,
    CountVisitLikelihood,
    EventVisitLikelihood,
)
from ..likelihoods.normal_visits import NormalVisitLikelihood
from ..likelihoods.publication import PublicationModel
from ..likelihoods.selection import SelectionLikelihood
from ..likelihoods.two_arms import TwoArmLikelihood
from ..messages import Remedy
from ..priors.real import Fixed
from ..types import Values
from .blocks import normal_effects
from .correlated_errors import add_covariance_data, build_correlated_normal
from .events import EVENT_FUNCTIONS
from .reparameterization import Hint, Tensor
from .selection import add_selection_increments, build_published_estimates
from .variables import ObservedVariable, VariableBuilder, add_data


class LikelihoodBuilder[L: Likelihood](ABC):
    """Adds a likelihood to the graph that is being built."""

    def __init__(self, likelihood: L) -> None:
        self.likelihood = likelihood

    @abstractmethod
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        """Add the likelihood's parameters and its known columns."""

    @abstractmethod
    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        """Return the distribution of the observed variable. It may use no other tensors."""

    def compute_log_density(self, y: Tensor, eta: Tensor, inputs: Values) -> Tensor:
        """Return each row's log density of `y` under `build_distribution`, as (atom, row)."""
        return pm.logp(self.build_distribution(eta, inputs), y)

    def build_population_inputs(
        self, variables: VariableBuilder, predictor: Any
    ) -> dict[str, Tensor]:
        """Return any inputs that depend on G's parameters; `predictor` is a `PredictorBuilder`."""
        return {}

    def build_observed(self, variables: VariableBuilder) -> ObservedVariable:
        name = self.likelihood.observed_name
        return variables.add_observed_data(name, self.likelihood.data[name])

    @property
    def gaussian_approximation(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's estimate of eta and a finite standard error, for the reparameterization."""
        return self.likelihood.compute_estimates()[:2]

    def build_approximation_errors(self, default: Tensor, inputs: Values) -> Tensor:
        """Return the standard errors of `gaussian_approximation`, given the parameters."""
        return default


class EstimateBuilder(LikelihoodBuilder[EstimateLikelihood]):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        if self.likelihood.covariance_blocks:
            return add_covariance_data(self.likelihood.covariance_blocks)
        if self.likelihood.standard_errors is not None:
            return {"sd": add_data("se", self.likelihood.standard_errors)}
        return {
            "sd": variables.add_positive_parameter("sigma")
            * np.ones(self.likelihood.predictor.n_rows)
        }

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        if self.likelihood.covariance_blocks:
            return build_correlated_normal(eta, **inputs)
        return pm.Normal.dist(eta, inputs["sd"])

    @property
    def gaussian_approximation(self) -> tuple[np.ndarray, np.ndarray]:
        y, se, _ = self.likelihood.compute_estimates()
        return y, np.nan_to_num(se, nan=self.likelihood.moments.total_sd)

    def build_approximation_errors(self, default: Tensor, inputs: Values) -> Tensor:
        return default if self.likelihood.covariance_blocks else inputs["sd"]


class SelectionBuilder(LikelihoodBuilder[SelectionLikelihood]):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        likelihood = self.likelihood
        if likelihood.likelihood_power < 1:
            raise InputError(
                "a selection model in PyMC needs one row per study",
                code="unsupported_model",
                remedies=[Remedy({"engine": "gibbs"})],
            )
        return {
            "se": add_data("se", likelihood.standard_errors),
            "sign": add_data("direction_sign", likelihood.sign),
            "critical_values": add_data("critical_values", likelihood.critical_values),
            "increments": add_selection_increments(variables),
        }

    def build_population_inputs(
        self, variables: VariableBuilder, predictor: Any
    ) -> dict[str, Tensor]:
        inputs = {"mean": predictor.design.add_offset(predictor.mu0), "tau": predictor.tau}
        if df_prior := variables.priors.get("df"):
            graph = variables.graph
            inputs["df"] = graph["df_prior"][0] if df_prior.is_fixed else graph["df"]
        return inputs

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        return build_published_estimates(eta, PublicationModel(**inputs))


class OneArmBuilder(LikelihoodBuilder[OneArmLikelihood]):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        [(_, size)] = self.likelihood.get_counts()
        return {"size": add_data("size", size)}

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        functions = EVENT_FUNCTIONS[self.likelihood.event_distribution]
        return functions.build_distribution(inputs["size"], eta)

    def compute_log_density(self, y: Tensor, eta: Tensor, inputs: Values) -> Tensor:
        functions = EVENT_FUNCTIONS[self.likelihood.event_distribution]
        return functions.compute_log_mass(y, inputs["size"], eta)


class TwoArmBuilder(LikelihoodBuilder[TwoArmLikelihood]):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        y, se = self._downweight_boundary_rows(self.likelihood.baseline_estimates)
        hint = Hint(add_data("hint_nu", y), add_data("hint_nu_precision", se**-2))
        tau_nu = variables.add_positive_parameter("tau_nu")
        nu0 = variables.add_location_parameter("nu0", hint.add_variance(tau_nu).pool_estimates())
        nu = normal_effects("nu", nu0, tau_nu, dims=variables.row_dim, hint=hint)
        variables.add_deterministics({"nu": nu})
        sizes = np.column_stack([size for _, size in self.likelihood.get_counts()])
        return {"nu": variables.graph["nu"], "size": add_data("size", sizes)}

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        links = pt.stack(self.likelihood.compute_arm_links(eta, inputs), -1)
        functions = EVENT_FUNCTIONS[self.likelihood.event_distribution]
        return functions.build_distribution(inputs["size"], links)

    def compute_log_density(self, y: Tensor, eta: Tensor, inputs: Values) -> Tensor:
        functions = EVENT_FUNCTIONS[self.likelihood.event_distribution]
        treated, control = (
            functions.compute_log_mass(y[:, arm], inputs["size"][:, arm], link)
            for arm, link in enumerate(self.likelihood.compute_arm_links(eta, inputs))
        )
        return treated + control

    def build_observed(self, variables: VariableBuilder) -> ObservedVariable:
        likelihood = self.likelihood
        events = np.column_stack([events for events, _ in likelihood.get_counts()])
        return variables.add_observed_data(
            likelihood.observed_name, events, arm=likelihood.arm_labels
        )

    @property
    def gaussian_approximation(self) -> tuple[np.ndarray, np.ndarray]:
        return self._downweight_boundary_rows(self.likelihood.compute_estimates())

    def _downweight_boundary_rows(self, estimates: RowEstimates) -> tuple[np.ndarray, np.ndarray]:
        """A trial with no events, or only events, carries almost no information."""
        events, size = np.sum(self.likelihood.get_counts(), axis=0)
        is_on_boundary = self.likelihood.event_distribution.is_on_boundary(events, size)
        return estimates.y, estimates.se * np.where(is_on_boundary, 1000, 1)


class NormalVisitBuilder(LikelihoodBuilder[NormalVisitLikelihood]):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        if self.likelihood.covariance_blocks:
            return add_covariance_data(self.likelihood.covariance_blocks)
        return {"sigma": variables.add_positive_parameter("sigma")}

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        if self.likelihood.covariance_blocks:
            return build_correlated_normal(eta, **inputs)
        return pm.Normal.dist(eta, inputs["sigma"])

    @property
    def gaussian_approximation(self) -> tuple[np.ndarray, np.ndarray]:
        likelihood = self.likelihood
        df, fraction = likelihood.within_residuals
        residual_sd = likelihood.pooled_sd * (max(fraction, 1e-12) if df else 1) ** 0.5
        se = np.full(len(likelihood.y), residual_sd)
        for rows, factor in likelihood.covariance_blocks:
            se[rows] = np.linalg.norm(factor, axis=1)
        return likelihood.y, se

    def build_approximation_errors(self, default: Tensor, inputs: Values) -> Tensor:
        if self.likelihood.covariance_blocks:
            return default
        return inputs["sigma"] * np.ones(len(self.likelihood.y))


class EventVisitBuilder(LikelihoodBuilder[EventVisitLikelihood]):
    def build_observed(self, variables: VariableBuilder) -> ObservedVariable:
        return variables.add_observed_data("y", self.likelihood.events.astype(int))


class BinaryVisitBuilder(EventVisitBuilder):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        return {}

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        return pm.Bernoulli.dist(logit_p=eta)

    def compute_log_density(self, y: Tensor, eta: Tensor, inputs: Values) -> Tensor:
        return EVENT_FUNCTIONS[BINOMIAL].compute_log_mass(y, np.int64(1), eta)


class CountVisitBuilder(EventVisitBuilder):
    def build_inputs(self, variables: VariableBuilder) -> dict[str, Tensor]:
        inputs = {"exposure": add_data("exposure", self.likelihood.size.astype(float))}
        if variables.priors["overdispersion"] != Fixed(0.0):
            inputs["overdispersion"] = variables.add_positive_parameter("overdispersion")
        return inputs

    def build_distribution(self, eta: Tensor, inputs: Values) -> Tensor:
        if "overdispersion" not in inputs:
            return EVENT_FUNCTIONS[POISSON].build_distribution(inputs["exposure"], eta)
        mean = np.exp(eta + np.log(inputs["exposure"]))
        return pm.NegativeBinomial.dist(mu=mean, alpha=inputs["overdispersion"] ** -2)

    def compute_log_density(self, y: Tensor, eta: Tensor, inputs: Values) -> Tensor:
        if "overdispersion" in inputs:
            return super().compute_log_density(y, eta, inputs)
        return EVENT_FUNCTIONS[POISSON].compute_log_mass(y, inputs["exposure"], eta)

    def build_approximation_errors(self, default: Tensor, inputs: Values) -> Tensor:
        return np.sqrt(default**2 + inputs.get("overdispersion", 0) ** 2)


# Keyed by exact class, so that a new likelihood is unsupported until it is listed.
LIKELIHOOD_BUILDERS: dict[type[Likelihood], type[LikelihoodBuilder]] = {
    EstimateLikelihood: EstimateBuilder,
    SelectionLikelihood: SelectionBuilder,
    OneArmLikelihood: OneArmBuilder,
    TwoArmLikelihood: TwoArmBuilder,
    NormalVisitLikelihood: NormalVisitBuilder,
    BinaryVisitLikelihood: BinaryVisitBuilder,
    CountVisitLikelihood: CountVisitBuilder,
}


def create_likelihood_builder(likelihood: Likelihood) -> LikelihoodBuilder:
    return LIKELIHOOD_BUILDERS[type(likelihood)](likelihood)
