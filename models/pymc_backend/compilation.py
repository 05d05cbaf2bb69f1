"""The functions of a model's graph, cached in memory for each structure and shape of data."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.replace import graph_replace

from ..model import Model
from .builder import build_graph
from .interpretation import Arrays, BatchedFunction, disable_c_compiler
from .reparameterization import Tensor
from .sampler import NutsSampler

_STRUCTURAL_PRIORS = ("corr", "corr_scaled", "cov")  # their arguments are constants of the graph


@dataclass(frozen=True)
class CompiledGraph:
    """A graph whose functions compile on first use. Graphs that differ only in data are equal."""

    cache_key: Hashable
    graph: pm.Model = field(compare=False)
    recovered_variables: dict[str, Tensor] = field(compare=False)

    @cached_property
    def sampler(self) -> NutsSampler:
        return NutsSampler(self.graph)

    @cached_property
    def derived_function(self) -> BatchedFunction:
        """The deterministics and `recovered_variables`, as a function of the free variables."""
        graph = self.graph
        outputs = {variable.name: variable for variable in graph.deterministics}
        [observed] = graph.observed_RVs
        row_count = len(graph[f"{observed.name}_data"].get_value())
        element_count = row_count * max(1, len(graph.coords.get("atom", ())))
        return BatchedFunction(graph.free_RVs, outputs | self.recovered_variables, element_count)

    @cached_property
    def log_density_function(self) -> Any:
        """The log density that NUTS stores, Jacobian included, of the untransformed free variables.

        It is interpreted, since few draws are evaluated.
        """
        graph = self.graph
        inputs = [variable.type() for variable in graph.free_RVs]
        replacements = {}
        for variable, value in zip(graph.free_RVs, inputs, strict=True):
            if transform := graph.rvs_to_transforms[variable]:
                value = transform.forward(value, *variable.owner.inputs)
            replacements[graph.rvs_to_values[variable]] = value
        with disable_c_compiler():
            log_density = graph_replace(graph.logp(), replacements)
            return pm.compile(inputs, log_density, mode="FAST_COMPILE")


@lru_cache(maxsize=256)
def _intern_graph(compiled: CompiledGraph) -> CompiledGraph:
    """Return the first graph seen with this cache key."""
    return compiled


def get_compiled_graph(model: Model) -> CompiledGraph:
    """Return the shared graph of this shape. It holds the data of `model` until the next call."""
    graph, recovered_variables = build_graph(model)
    data = _get_data(graph)
    priors = [
        (name, prior if name in _STRUCTURAL_PRIORS else prior.family)
        for name, prior in model.priors.items()
    ]
    shapes = [(name, values.shape, values.dtype) for name, values in data.items()]
    cache_key = (model.equations, len(graph.coords.get("atom", ())), *priors, *shapes)
    compiled = _intern_graph(CompiledGraph(cache_key, graph, recovered_variables))
    pm.set_data(data, model=compiled.graph)
    return compiled


def find_changed_data(graph: pm.Model, data: Arrays) -> str | None:
    """Return the name of the first `pm.Data` of `graph` that has different values in `data`."""
    for name, expected in _get_data(graph).items():
        actual = np.ravel(data.get(name, expected))
        if actual.size != expected.size or not np.allclose(actual, expected.ravel(), rtol=1e-7):
            return name
    return None


def compute_log_density(model: Model, draws: Arrays) -> np.ndarray:
    """Return the log density at each of `draws`, which has every free variable as (draw, ...)."""
    compiled = get_compiled_graph(model)
    points = zip(*(draws[variable.name] for variable in compiled.graph.free_RVs), strict=True)
    with np.errstate(all="ignore"):
        return np.array([compiled.log_density_function(*point) for point in points])


def _get_data(graph: pm.Model) -> Arrays:
    return {variable.name: variable.get_value() for variable in graph.data_vars}
