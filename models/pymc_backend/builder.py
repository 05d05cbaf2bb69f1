"""The PyMC builder of every model.

    data_j ~ likelihood(eta_j)    eta_j = Z_j theta[unit of j] + X_j beta    theta_i ~ G

`random_effects.py` builds each G, and `likelihoods.py` each likelihood.
"""

from typing import NamedTuple

import pymc as pm

from ..model import Model
from .blocks import ContinuousEffects
from .likelihoods import create_likelihood_builder
from .marginalization import add_marginal_likelihood
from .network import build_network_graph
from .predictor import PredictorBuilder
from .random_effects import EFFECTS_BUILDERS
from .reparameterization import Tensor
from .variables import VariableBuilder


class BuildResult(NamedTuple):
    """`recovered_variables` depend on the marginalized labels, and are drawn after sampling."""

    graph: pm.Model
    recovered_variables: dict[str, Tensor]


def build_graph(model: Model) -> BuildResult:
    if model.predictor.is_network:
        return BuildResult(build_network_graph(model), {})
    likelihood = create_likelihood_builder(model.likelihood)
    with pm.Model() as graph:
        # Priors
        variables = VariableBuilder(model)
        inputs = likelihood.build_inputs(variables)  # such as se, sigma, or the baselines nu
        predictor = PredictorBuilder(model, variables, inputs)  # mu0, tau, corr, beta, tau_within

        # Effects: theta_i ~ G
        build_effects = EFFECTS_BUILDERS[type(model.distribution)]
        effects = build_effects(variables, predictor.mu0, predictor.tau, predictor.unit_hint)
        variables.add_deterministics(predictor.compute_population_moments(effects))

        # Likelihood
        inputs |= likelihood.build_population_inputs(variables, predictor)
        observed = likelihood.build_observed(variables)
        if isinstance(effects, ContinuousEffects):
            eta = predictor.build_eta(effects)
            graph.register_rv(likelihood.build_distribution(eta, inputs), **observed._asdict())
            return BuildResult(graph, {})
        # NUTS cannot sample the discrete cluster labels, so they are marginalized.
        recovered_variables = add_marginal_likelihood(
            observed, likelihood, inputs, predictor, effects
        )
        return BuildResult(graph, recovered_variables)
