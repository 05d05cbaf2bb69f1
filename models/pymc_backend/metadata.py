"""The metadata that identify the model of a PyMC graph in the traces sampled from it.

The model's specification and data are attached to the graph as an unused `pm.Data`. `pm.sample`
copies a graph's data into its result, so that result can be read as a fit.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, NamedTuple

import pymc as pm
from pytensor.graph.traversal import ancestors

from ..errors import InputError
from ..model import Model
from ..serialization import METADATA_NAME, decode_json, encode_json, serialize_model


class GraphStructure(NamedTuple):
    """Variable names. `predictive` are the free variables on which no observed variable depends."""

    potentials: list[str]
    observed: list[str]
    free: list[str]
    predictive: list[str]


def get_structure(graph: pm.Model) -> GraphStructure:
    inputs = set(ancestors(graph.observed_RVs))
    predictive = [variable for variable in graph.free_RVs if variable not in inputs]
    groups = graph.potentials, graph.observed_RVs, graph.free_RVs, predictive
    return GraphStructure(*([variable.name for variable in group] for group in groups))


def attach_metadata(graph: pm.Model, model: Model) -> None:
    """Store `model` in `graph`, and install the PyMC hooks for graphs that have this metadata."""
    columns = {name: values.tolist() for name, values in model.data_columns.items()}
    pm.Data(METADATA_NAME, encode_json([serialize_model(model), columns]), model=graph)
    _wrap_pymc_function("pymc.sampling.forward", "get_vars_in_point_list", _check_free_variables)
    _wrap_pymc_function("pymc.backends.arviz", "find_constants", _record_structure)


@cache
def _wrap_pymc_function(module_name: str, name: str, hook: Callable[..., Any]) -> None:
    """Pass each result of an internal PyMC function, with its `model` argument, through `hook`.

    PyMC has no public hooks. In a release that has moved or renamed the function or its `model`
    parameter, nothing is wrapped. Calls for graphs without the metadata are not affected.
    """
    try:
        module = import_module(module_name)
        function = getattr(module, name)
    except ImportError, AttributeError:
        return
    signature = inspect.signature(function)

    @wraps(function)
    def call_with_hook(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        graph = signature.bind(*args, **kwargs).arguments.get("model")
        return hook(result, graph) if METADATA_NAME in getattr(graph, "named_vars", ()) else result

    setattr(module, name, call_with_hook)


def _record_structure(constants: dict[str, Any], graph: pm.Model) -> dict[str, Any]:
    """Add the structure of `graph` to the metadata that PyMC is about to store in a trace."""
    if METADATA_NAME not in constants:
        return constants
    attrs, columns = decode_json(constants[METADATA_NAME])
    attrs["structure"] = get_structure(graph)._asdict()
    return constants | {METADATA_NAME: encode_json([attrs, columns])}


def _check_free_variables(trace_variables: list[Any], graph: pm.Model) -> list[Any]:
    """Reject a trace that has none of the standardized free variables of `graph`.

    A `fit()` lacks them, and `pm.sample_posterior_predictive` would silently draw them from the
    prior.
    """
    free_names = (variable.name for variable in graph.free_RVs)
    standardized = {name for name in free_names if name.rstrip("0123456789").endswith("_z")}
    if standardized and standardized.isdisjoint(variable.name for variable in trace_variables):
        raise InputError(
            "this trace lacks the graph's free variables, so PyMC would predict from the prior. "
            "For a fit(), use dz.add_arviz_groups(trace); or pass pm.sample's complete trace",
            code="missing_free_variables",
        )
    return trace_variables
