"""Reading a `pm.sample` trace of a `build()` graph, and detecting whether the graph was modified.

Two checks complement each other. The structure recorded at sampling time shows a potential that
is 0 at every draw, such as a constraint. The stored log density shows any other change to the
posterior, also in a trace with no such record.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from ..model import Model
from ..pymc_backend.compilation import compute_log_density, find_changed_data, get_compiled_graph
from ..pymc_backend.interpretation import Arrays
from ..pymc_backend.metadata import GraphStructure, get_structure
from ..pymc_backend.nuts import convert_pymc_draws
from ..results import Fit
from ..serialization import METADATA_NAME, decode_json, get_group_arrays

_LOG_DENSITY_NAMES = ("logp", "lp")  # in the sample_stats of nutpie, and of PyMC's NUTS
_CHECKED_DRAW_COUNT = 100


def convert_pymc_trace(model: Model, trace: xr.DataTree) -> Fit:
    """Extract the variables of `model` from a `pm.sample` trace, whose graph may have others."""
    draws, stats = get_group_arrays(trace, "posterior"), get_group_arrays(trace, "sample_stats")
    fit = convert_pymc_draws(model, draws, stats, _get_graph_data(trace))
    return replace(fit, modification=find_modification(model, trace))


def find_modification(model: Model, trace: xr.DataTree) -> str:
    """Describe how the sampled graph differed from that of `model`; "" for the same posterior."""
    graph = get_compiled_graph(model).graph
    expected, recorded = get_structure(graph), _read_structure(trace)
    observed = recorded.observed if recorded else get_group_arrays(trace, "observed_data")
    if names := set(observed) - set(expected.observed):
        return f"the graph has other observed variables ({', '.join(sorted(names))})"
    if name := find_changed_data(graph, _get_graph_data(trace)):
        return f"{name} was changed"
    if recorded:
        if recorded.potentials:
            return f"the graph has potentials ({', '.join(recorded.potentials)})"
        added = set(recorded.free) - set(expected.free)
        if names := added - set(recorded.predictive):
            return f"the likelihood has other free variables ({', '.join(sorted(names))})"
        if names := {*expected.free, *expected.observed} - {*recorded.free, *recorded.observed}:
            return f"variables were replaced ({', '.join(sorted(names))})"
        if added:  # they change the log density, but not the posterior of the other variables
            return ""
    draws, stats = get_group_arrays(trace, "posterior"), get_group_arrays(trace, "sample_stats")
    stored = next((stats[name] for name in _LOG_DENSITY_NAMES if name in stats), np.zeros(0))
    if stored.ndim == 2 and draws.keys() >= set(expected.free):
        return _compare_log_densities(model, {name: draws[name] for name in expected.free}, stored)
    if recorded or not draws:
        return ""
    return "it lacks the log density or the free variables that are needed to verify that"


def _read_structure(trace: xr.DataTree) -> GraphStructure | None:
    attrs, _ = decode_json(get_group_arrays(trace, "constant_data")[METADATA_NAME])
    return GraphStructure(**attrs["structure"]) if "structure" in attrs else None


def _get_graph_data(trace: xr.DataTree) -> Arrays:
    """Return the values of the sampled graph's `pm.Data`, by name."""
    data = get_group_arrays(trace, "constant_data")
    for name, values in get_group_arrays(trace, "observed_data").items():
        data[f"{name}_data"] = values
    return data


def _compare_log_densities(model: Model, draws: Arrays, stored: np.ndarray) -> str:
    """Equal posteriors have log densities that differ by a constant, up to rounding error."""
    count = min(stored.size, _CHECKED_DRAW_COUNT)
    index = np.unravel_index(np.linspace(0, stored.size - 1, count).astype(int), stored.shape)
    checked_draws = {name: values[index] for name, values in draws.items()}
    difference = stored[index] - compute_log_density(model, checked_draws)
    # A draw that was rounded to the boundary of its support has no finite log density.
    difference = difference[np.isfinite(difference)]
    if difference.size and np.ptp(difference) <= 1e-4 + 1e-8 * np.abs(stored[index]).max():
        return ""
    return "its log density differs, as it does after adding a potential or a random variable"
