"""The likelihood with cluster labels marginalized: p(y_i) = sum_k w_k p(y_i | label_i = k)."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt

from .blocks import DiscreteMixture, NormalMixture, mixed
from .design import DesignTensors
from .likelihoods import LikelihoodBuilder
from .predictor import PredictorBuilder
from .reparameterization import Tensor, build_effects_per_atom
from .variables import ObservedVariable


class _PopulationTensors(NamedTuple):
    """The parts of G that are needed to draw new effects. `within` is None if G is discrete."""

    log_weights: Tensor
    centres: Tensor
    within: Tensor | None

    def draw_effects(self, count: int) -> Tensor:
        theta = self.centres[pm.Categorical.dist(logit_p=self.log_weights, size=(count,))]
        if self.within is None:
            return theta
        # A mean that depends on theta makes `BatchedFunction` draw new noise for each draw.
        noise = pm.Normal.dist(pt.zeros_like(theta))
        return theta + (noise @ self.within.T if self.within.ndim else noise * self.within)


class _DistributionParameters(NamedTuple):
    """Every tensor on which the observed variable depends."""

    log_weights: Tensor  # (unit, atom), or (atom,)
    eta: Tensor  # (atom, row)
    design: DesignTensors
    population: _PopulationTensors
    inputs: Mapping[str, Tensor]


def add_marginal_likelihood(
    observed: ObservedVariable,
    likelihood: LikelihoodBuilder,
    inputs: Mapping[str, Tensor],
    predictor: PredictorBuilder,
    mixture: DiscreteMixture | NormalMixture,
) -> dict[str, Tensor]:
    """Add the observed variable, and return conditional draws of the label-dependent variables.

    The variable's log density has a term for each unit. Its random draws are of new units.
    """
    design, n_units = predictor.design, predictor.n_units
    if isinstance(mixture, NormalMixture):
        centres, within = mixture.centres, mixture.within
        random_term = design.expand_to_rows(mixture.atoms)
    else:
        centres, within = mixture, None
        random_term = mixture.atoms[None]
    population = _PopulationTensors(centres.log_weights, centres.atoms, within)

    # Each row's Z theta given each atom: (row, atom).
    log_weights = mixture.log_weights
    if design.random_matrix is not None:
        random_term = (random_term * design.random_matrix[:, None, :]).sum(axis=2)
    if design.tau_within is not None:
        random_term, log_ratio = build_effects_per_atom(
            "theta_row", random_term, design.tau_within, "row", predictor.row_hint
        )
        log_weights = log_weights + design.sum_by_unit(log_ratio, n_units)
    eta = design.add_offset(random_term.T)
    parameters = _DistributionParameters(log_weights, eta, design, population, inputs)

    def compute_log_likelihood(y: Tensor, params: _DistributionParameters) -> Tensor:
        """Return log p(y_i | label_i = k) as (unit, atom)."""
        by_row = likelihood.compute_log_density(y, params.eta, params.inputs)
        return params.design.sum_by_unit(by_row.T, n_units)

    def compute_log_density(y: Tensor, params: _DistributionParameters) -> Tensor:
        return mixed(params.log_weights, compute_log_likelihood(y, params))

    def draw_observations(params: _DistributionParameters) -> Tensor:
        new_term = params.design.compute_random_term(params.population.draw_effects(n_units))
        new_eta = params.design.add_offset(_add_row_effects(new_term, params.design))
        return likelihood.build_distribution(new_eta, params.inputs)

    _add_custom_distribution(observed, parameters, compute_log_density, draw_observations)

    # The Gumbel-max trick draws each label from its full conditional.
    log_joint = log_weights + compute_log_likelihood(observed.observed, parameters)
    labels = pm.Gumbel.dist(log_joint, 1.0).argmax(axis=1)
    theta_index = labels if within is None else (pt.arange(n_units), labels)
    effects = {
        "theta": mixture.atoms[theta_index],
        "component_mean": centres.atoms[labels],
        "theta_new": _add_row_effects(population.draw_effects(1)[0], design),
    }
    if design.tau_within is not None:
        rows = pt.arange(random_term.shape[0])
        effects["theta_row"] = random_term[rows, design.expand_to_rows(labels)]
    return {name: predictor.unscale_effects(tensor) for name, tensor in effects.items()} | {
        "cluster": labels.astype("int32"),
        "n_clusters": pt.zeros_like(centres.log_weights, "int64")[labels].set(1).sum(),
        "last_weight": pt.exp(centres.log_weights[-1]),
    }


def _add_row_effects(mean: Tensor, design: DesignTensors) -> Tensor:
    return mean if design.tau_within is None else pm.Normal.dist(mean, design.tau_within)


def _add_custom_distribution(
    observed: ObservedVariable,
    parameters: _DistributionParameters,
    compute_log_density: Callable[[Tensor, _DistributionParameters], Tensor],
    draw_observations: Callable[[_DistributionParameters], Tensor],
) -> None:
    """Add a `pm.CustomDist`, which must receive every tensor that it uses as a flat list."""
    tensors = list(_flatten_tensors(parameters))
    core_dims = [
        ",".join(f"d{i}_{axis}" for axis in range(tensor.ndim)) for i, tensor in enumerate(tensors)
    ]
    input_signature = ",".join(f"({dims})" for dims in core_dims)
    pm.CustomDist(
        observed.name,
        *tensors,
        dist=lambda *args: draw_observations(_unflatten_tensors(parameters, iter(args))),
        logp=lambda y, *args: compute_log_density(y, _unflatten_tensors(parameters, iter(args))),
        signature=f"{input_signature}->({','.join(observed.dims[1:])})",
        observed=observed.observed,
        dims=observed.dims,
    )


def _flatten_tensors(tree: Any) -> Iterator[Tensor]:
    """Yield the leaves of nested named tuples and dictionaries, skipping None."""
    if isinstance(tree, tuple | dict):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _flatten_tensors(child)
    elif tree is not None:
        yield tree


def _unflatten_tensors(tree: Any, tensors: Iterator[Tensor]) -> Any:
    """Return a copy of `tree` whose leaves are replaced by `tensors`."""
    if isinstance(tree, dict):
        return {name: _unflatten_tensors(child, tensors) for name, child in tree.items()}
    if isinstance(tree, tuple):
        return type(tree)(*(_unflatten_tensors(child, tensors) for child in tree))
    return None if tree is None else next(tensors)
