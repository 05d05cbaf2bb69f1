"""The trace format: a fit's labelled draws, with its model's data and specification."""

import json
import re
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from . import __version__
from .model import Model
from .predictors.reserved_names import quote_intercept_collisions
from .results import Fit

FORMAT_VERSION = 2
SAMPLE_DIMS = ("chain", "draw")
# The `pm.Data` in which a PyMC graph, and so each trace sampled from it, stores its model.
METADATA_NAME = "dpzoo_model"


def convert_to_datatree(fit: Fit) -> xr.DataTree:
    """Convert `fit` to a DataTree that also stores its model's data and specification."""
    model = fit.model
    posterior = {
        name: ((*SAMPLE_DIMS, *model.layout.dims[name]), draws)
        for name, draws in fit.posterior.items()
    }
    stats: dict[str, Any] = {name: (SAMPLE_DIMS, values) for name, values in fit.stats.items()}
    if fit.cluster is not None:
        stats["cluster"] = ((*SAMPLE_DIMS, model.unit), fit.cluster)
    constant_data = _serialize_columns(model)
    observed_data = {name: constant_data.pop(name) for name in model.likelihood.observed_columns}
    groups: dict[str, Any] = {
        "posterior": posterior,
        "sample_stats": stats,
        "observed_data": observed_data,
        "constant_data": constant_data,
    }
    coords = create_coordinates(get_dimension_labels(fit))
    children = {
        name: xr.DataTree(create_group(variables, coords))
        for name, variables in groups.items()
        if variables
    }
    is_int64_seed = isinstance(fit.seed, Integral) and fit.seed < 2**63
    sampling_attrs = {
        "engine": fit.engine,
        "seed": int(fit.seed) if is_int64_seed else str(fit.seed),
        "thin": fit.thin,
        "problems": json.dumps(list(map(str, fit.diagnostics))),
        "notes": json.dumps(list(map(str, model.notes))),
    }
    return xr.DataTree(xr.Dataset(attrs=serialize_model(model) | sampling_attrs), children)


def get_dimension_labels(fit: Fit) -> dict[str, Any]:
    """Return the labels of the model's dimensions, and of `chain` and `draw`."""
    chain_count, draw_count = fit.shape
    return fit.model.layout.coords | {"chain": range(chain_count), "draw": range(draw_count)}


def create_coordinates(labels_by_dim: Mapping[str, Any]) -> xr.Coordinates:
    arrays = {}
    for dim, labels in labels_by_dim.items():
        is_text = len(labels) > 0 and isinstance(labels[0], str)
        arrays[dim] = np.asarray(labels, object if is_text else None)
    return xr.Coordinates(arrays)


def create_group(variables: Mapping[str, tuple[Any, ...]], coords: xr.Coordinates) -> xr.Dataset:
    """Create a dataset of `variables`, each (dims, values), with the `coords` that they use."""
    used_dims = {dim for dims, *_ in variables.values() for dim in dims}
    return xr.Dataset(variables, coords.drop_vars(coords.keys() - used_dims))


def get_group_arrays(trace: xr.DataTree, group: str) -> dict[str, np.ndarray]:
    """Return the variables of `group`, or none if `trace` has no such group."""
    variables = trace.children[group].data_vars if group in trace.children else {}
    return {str(name): variable.values for name, variable in variables.items()}


def serialize_model(model: Model) -> dict[str, Any]:
    """Return the attributes that, with `model.data_columns`, reconstruct `model`.

    They are strings and small integers, since netCDF attributes hold nothing else.
    """
    table = {
        "notes": model.table.serialize_notes(),
        "scale": model.table.scale,
        "measure": model.table.measure,
        "schema": model.table.schema,
    }
    options = model.resolved_options
    if options.get("fixed"):
        options["fixed"] = quote_intercept_collisions(options["fixed"], model.data_columns)
    return {
        "format_version": FORMAT_VERSION,
        "dpzoo_version": __version__,
        "model": model.name,
        "effects": model.effects,
        "truncation": model.n_atoms or 0,
        "priors": json.dumps({name: prior.to_text() for name, prior in model.priors.items()}),
        "data_scaled_priors": json.dumps(sorted(model.data_scaled_priors)),
        "options": json.dumps(options),
        "table": json.dumps(table),
    }


def encode_json(value: Any) -> np.ndarray:
    """Encode `value` as an array of bytes, which a `pm.Data` can hold."""
    return np.frombuffer(json.dumps(value).encode(), np.int8)


def decode_json(array: np.ndarray) -> Any:
    return json.loads(array.astype(np.int8).tobytes())


def read_graph_metadata(trace: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """Return the model's attributes and columns, or None if `trace` is not from a `build()`."""
    constant_data = getattr(trace, "children", {}).get("constant_data", {})
    if METADATA_NAME not in constant_data:
        return None
    attrs, columns = decode_json(constant_data[METADATA_NAME].values)
    return attrs, {name: np.array(values) for name, values in columns.items()}


def _serialize_columns(model: Model) -> dict[str, tuple[Any, ...]]:
    """Return the data as variables. The attribute `column` keeps a name that was changed."""
    row_dim, columns = model.predictor.row_dim, model.data_columns
    variables: dict[str, tuple[Any, ...]] = {}
    dims = {*SAMPLE_DIMS, row_dim, *model.layout.coords} - {model.unit}
    for name, values in columns.items():
        if name == model.unit == row_dim:
            continue  # stored as the coordinate
        is_netcdf_name = re.fullmatch(r"\w([^/\x00-\x1f]*\S)?", name)
        if is_netcdf_name and name not in dims:
            variables[name] = ((row_dim,), np.array(values))
        else:
            stored_name = _make_unique(re.sub(r"\W", "_", name), {*dims, *columns, *variables})
            variables[stored_name] = ((row_dim,), np.array(values), {"column": name})
    return variables


def _make_unique(name: str, reserved_names: Collection[str]) -> str:
    while name in reserved_names:
        name += "_"
    return name
