"""The Gibbs sampler of each likelihood, and the cost of its sweep."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

import numpy as np

from ..likelihoods.arms import OneArmLikelihood
from ..likelihoods.base import Likelihood
from ..likelihoods.estimates import EstimateLikelihood
from ..likelihoods.event_visits import BinaryVisitLikelihood, CountVisitLikelihood
from ..likelihoods.network import NetworkEventLikelihood, NetworkNormalLikelihood
from ..likelihoods.normal_visits import NormalVisitLikelihood
from ..likelihoods.selection import SelectionLikelihood
from ..likelihoods.two_arms import TwoArmLikelihood
from ..model import Model
from .hierarchy_spec import HIERARCHY_SPECS


class Chain(Protocol):
    def advance(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        """Fill `out`, arrays whose first axis is the draw, with every `thin`-th further sweep.

        With `warm_up`, first run unrecorded sweeps, in which the proposals may adapt.
        """


class Sampler(NamedTuple):
    """`chain_class` names a `Chain` in this package, which takes the model, a generator,
    `init_single_cluster` and the likelihood. A fit imports only the sampler that it uses."""

    chain_class: str
    estimate_cost: Callable[[Model], float]


def _estimate_univariate_cost(model: Model, base_cost: float, row_cost: float) -> float:
    row_cost += 0.0005 * len(model.predictor.terms) ** 2
    if "skew" in model.priors:
        base_cost += 2.5 + 0.12 * model.n_units
    return base_cost + row_cost * model.predictor.n_rows + 0.05 * (model.n_atoms or 0)


def _estimate_selection_cost(model: Model) -> float:
    node_count = 15 if "df" in model.priors else 1
    step_count = len(model.resolved_options["steps"])
    row_cost = node_count * (0.02 + 0.01 * step_count) + 0.001 * len(model.predictor.terms)
    return 0.5 + row_cost * model.n_units


def _estimate_linear_mixed_cost(model: Model) -> float:
    coef_count, term_count = model.predictor.n_coefs, len(model.predictor.basis)
    cluster_count = 0.0
    if model.distribution.is_clustered:
        cluster_count = model.n_atoms or min(model.n_units / 3, 60)
    subject_cost = 0.002 * coef_count * (term_count + 1) ** 2 + 0.0012 * coef_count * cluster_count
    return 0.5 * coef_count**3 + 0.02 * term_count**3 + model.n_units * subject_cost


def _estimate_glmm_cost(model: Model) -> float:
    row_cost = 0.1 if model.distribution.is_clustered else 0.06
    return _estimate_linear_mixed_cost(model) + row_cost * model.predictor.n_rows


def _estimate_network_cost(model: Model, arm_cost: float) -> float:
    predictor = model.predictor
    size = len(predictor.coords["treatment"]) + len(predictor.terms)
    cost = 0.3 + arm_cost * predictor.n_rows + 0.05 * size + 2e-5 * size**3
    return cost * (2 if "df" in model.priors else 1)


_EVENT_SAMPLER = Sampler(
    "univariate.event_sampler:UnivariateEventChain",
    lambda model: _estimate_univariate_cost(model, 1, 0.08),
)
_GLMM_SAMPLER = Sampler("multivariate.glmm_chain:GlmmChain", _estimate_glmm_cost)

# Keyed by exact class, so that a new likelihood is unsupported until it is listed.
SAMPLERS: dict[type[Likelihood], Sampler] = {
    EstimateLikelihood: Sampler(
        "univariate.normal_sampler:UnivariateNormalChain",
        lambda model: _estimate_univariate_cost(model, 0.5, 0.025),
    ),
    SelectionLikelihood: Sampler("selection.chain:SelectionChain", _estimate_selection_cost),
    OneArmLikelihood: _EVENT_SAMPLER,
    TwoArmLikelihood: _EVENT_SAMPLER,
    NormalVisitLikelihood: Sampler(
        "multivariate.chain:LinearMixedChain", _estimate_linear_mixed_cost
    ),
    BinaryVisitLikelihood: _GLMM_SAMPLER,
    CountVisitLikelihood: _GLMM_SAMPLER,
    NetworkEventLikelihood: Sampler(
        "network.chain:create_chain", lambda model: _estimate_network_cost(model, 0.04)
    ),
    NetworkNormalLikelihood: Sampler(
        "network.chain:create_chain", lambda model: _estimate_network_cost(model, 0.02)
    ),
}


def supports_model(model: Model) -> bool:
    return type(model.likelihood) in SAMPLERS and type(model.distribution) in HIERARCHY_SPECS


def create_chain(model: Model, rng: np.random.Generator, init_single_cluster: bool) -> Chain:
    """Create a chain that starts from one cluster, or else from singletons."""
    chain_class = resolve_name(f"{__package__}.{SAMPLERS[type(model.likelihood)].chain_class}")
    return chain_class(model, rng, init_single_cluster, model.likelihood)


def estimate_sweep_cost(model: Model) -> float:
    """Return the approximate duration of one sweep, in microseconds."""
    return SAMPLERS[type(model.likelihood)].estimate_cost(model)
