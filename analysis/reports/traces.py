"""The trace files in a report's output directory."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from xarray import DataTree

from dpzoo.models.errors import InputError
from dpzoo.models.results import Fit
from dpzoo.models.serialization import convert_to_datatree
from dpzoo.models.traces.files import save_trace
from dpzoo.models.traces.groups import add_arviz_groups, create_complete_trace

from ..diagnostics.failures import FailureLog
from ..estimands.fits import Fits

_FIT_NAME_PATTERN = re.compile(r"\w[\w .=+-]*")  # a fit's name is the stem of its trace file


def validate_fit_names(names: Iterable[str]) -> None:
    for name in names:
        if not _FIT_NAME_PATTERN.fullmatch(name):
            raise InputError(
                f"the fit name {name!r} cannot name a file; use letters, digits and spaces",
                code="invalid_fit_name",
            )


def write_traces(
    fits: Fits, input_traces: Mapping[str, Any], directory: Path, failures: FailureLog
) -> None:
    """Save each of `input_traces`, from which `fits` were converted, with ArviZ's groups."""
    for name, trace in input_traces.items():
        fit = fits[name]
        output_trace = failures.run_step(
            f"ArviZ's groups in {name}.nc", partial(_build_complete_trace, trace, fit)
        )
        if output_trace is None:
            output_trace = convert_to_datatree(fit) if trace is fit else trace
        save_trace(output_trace, directory / f"{name}.nc")


def _build_complete_trace(trace: Any, fit: Fit) -> DataTree:
    """Return `trace` with ArviZ's groups.

    Unless the user added variables or groups to `trace`, they are computed from `fit`, so that the
    file and the leave-one-out comparison share one evaluation of the pointwise log likelihood.
    """
    if trace is fit:
        return create_complete_trace(fit)
    if fit.posterior.keys() == fit.model.layout.dims.keys():
        complete_trace = create_complete_trace(fit)
        if trace.children.keys() <= complete_trace.children.keys():
            return complete_trace
    return add_arviz_groups(trace)
