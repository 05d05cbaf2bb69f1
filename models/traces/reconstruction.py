"""Reconstructing the model and the fit from a trace of any format."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..errors import InputError, ModifiedModelError
from ..io import Table
from ..messages import Diagnostic
from ..model import Model
from ..predictors.formula_syntax import remove_redundant_powers
from ..predictors.reserved_names import (
    find_intercept_collisions,
    quote_intercept_collisions,
)
from ..results import Fit
from ..serialization import FORMAT_VERSION, get_group_arrays, read_graph_metadata
from ..zoo import MODELS


def model_of(trace: xr.DataTree) -> Model:
    """Reconstruct the model that a trace was fitted or sampled from.

    Parameters
    ----------
    trace : xarray.DataTree
        The result of a model's `fit()`, or of `pm.sample` on its `build()`.

    Returns
    -------
    Model
        The model, with the data and priors that it was fitted with.

    Raises
    ------
    InputError
        If `trace` is from a modified `build()` graph, which no model describes.
    """
    model = read_model(trace)
    if not _is_native_trace(trace):
        from .pymc_traces import find_modification  # PyMC is slow to import

        if modification := find_modification(model, trace):
            raise ModifiedModelError(modification)
    return model


def read_model(trace: xr.DataTree) -> Model:
    """Return the model stored in `trace`, even if its graph was modified before sampling."""
    if _is_native_trace(trace):
        return _deserialize_model(trace.attrs, _read_columns(trace))
    if metadata := read_graph_metadata(trace):
        return _deserialize_model(*metadata)
    raise InputError(
        f"this {type(trace).__name__} is not what a model's fit() returns, nor what pm.sample "
        "returns for its build()",
        code="invalid_trace",
    )


def read_fit(trace: Any) -> Fit:
    """Convert `trace` to plain arrays, with its model."""
    model = read_model(trace)
    if "posterior" not in trace:
        raise InputError("this trace has no posterior", code="incomplete_trace")
    if not _is_native_trace(trace):
        from .pymc_traces import convert_pymc_trace  # PyMC is slow to import

        return convert_pymc_trace(model, trace)
    posterior = {
        name: draws.astype(float) if draws.dtype == np.float32 else draws
        for name, draws in get_group_arrays(trace, "posterior").items()
    }
    stats = get_group_arrays(trace, "sample_stats")
    cluster = stats.pop("cluster", None)
    if cluster is None and model.distribution.is_clustered:
        raise InputError(
            "this trace lacks cluster, which belongs in its sample_stats", code="incomplete_trace"
        )
    attrs = trace.attrs
    diagnostics = tuple(
        Diagnostic.from_text("error", text) for text in json.loads(attrs["problems"])
    )
    return Fit(
        model,
        posterior,
        cluster,
        diagnostics,
        engine=attrs["engine"],
        seed=attrs["seed"],
        thin=int(attrs["thin"]),
        stats=stats,
    )


def _is_native_trace(trace: Any) -> bool:
    """Whether dpzoo wrote `trace`, as opposed to `pm.sample`."""
    return "format_version" in getattr(trace, "attrs", ())


def _read_columns(trace: xr.DataTree) -> dict[str, np.ndarray]:
    """Return the data. With one row per study, the column `study` is stored as a coordinate."""
    groups = [trace[name] for name in ("observed_data", "constant_data") if name in trace.children]
    return {
        variable.attrs.get("column", str(name)): variable.values
        for group in groups
        for name, variable in group.variables.items()
        if name == "study" or (name not in group.dims and variable.ndim == 1)
    }


def _deserialize_model(attrs: Mapping[Any, Any], columns: Mapping[str, np.ndarray]) -> Model:
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"this trace needs dpzoo {attrs['dpzoo_version']} or later", code="unsupported_format"
        )
    columns = {
        name: values.astype(object) if values.dtype.kind == "U" else values
        for name, values in columns.items()
    }
    table, options = json.loads(attrs["table"]), json.loads(attrs["options"])
    if options.get("fixed"):
        options["fixed"] = _remove_unfitted_terms(options["fixed"], columns)
    if attrs["format_version"] == 1:
        options = _upgrade_format_1_options(options)
    return MODELS[attrs["model"]](
        Table(
            attrs["model"],
            columns,
            Table.deserialize_notes(table["notes"]),
            table["scale"],
            table.get("measure"),
            table.get("schema"),
        ),
        effects=attrs["effects"],
        priors=json.loads(attrs["priors"]),
        truncation=int(attrs["truncation"]) or None,
        _data_scaled=json.loads(attrs.get("data_scaled_priors", "[]")),
        **options,
    )


def _remove_unfitted_terms(formula: str, columns: Mapping[str, np.ndarray]) -> str:
    """A stored formula that leaves a column named like the intercept unquoted is from a version
    that fitted the model without that term."""
    if quote_intercept_collisions(formula, columns) == formula:
        return formula
    return formula + "".join(f" - `{name}`" for name in find_intercept_collisions(columns))


def _upgrade_format_1_options(options: dict[str, Any]) -> dict[str, Any]:
    """In format 1 only longitudinal fits had options, errors were normal, and time^2 meant time."""
    if not options:
        return {}
    formulas = {
        name: remove_redundant_powers(value)
        for name, value in options.items()
        if isinstance(value, str)
    }
    return options | formulas | {"family": "normal"}
