"""The interface of the methods that a study compares."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dpzoo.models.model import Model

from ..metrics.scores import Estimate, MethodResult, Probability, Target, convert_to_array

if TYPE_CHECKING:
    from xarray import DataTree

# These categories concern the software, not the fit.
_IGNORED_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class Method(ABC):
    """An estimation procedure. `function` is set only for a user-defined one."""

    function: Callable[[Any, int], Any] | None = None

    @property
    def is_thread_safe(self) -> bool:
        """False by default: PyMC's compiled models, and perhaps user code, hold shared state."""
        return False

    @abstractmethod
    def estimate_variables(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        """Return draws or estimates of `variables` for one data set."""

    @abstractmethod
    def to_config(self) -> dict[str, Any]:
        """Return the method's table in a study file."""

    def get_identity(self) -> dict[str, Any]:
        """Return the settings that the results depend on, which are hashed into storage keys."""
        return self.to_config()

    def validate_data(self, data: Any) -> Model | None:
        """Raise `InputError` if `data` cannot be fitted. Return the Bayesian model, if any."""
        return None

    def fit_data(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        """Call `estimate_variables`, and add the Python warnings that it emits to the result.

        A thread-safe method's warnings are not captured, since capturing is not thread-safe.
        """
        if self.is_thread_safe:
            return self.estimate_variables(data, seed, variables)
        with warnings.catch_warnings(record=True, action="always") as captured:
            result = self.estimate_variables(data, seed, variables)
        messages = dict.fromkeys(
            f"{warning.category.__name__}: {warning.message}"
            for warning in captured
            if not issubclass(warning.category, _IGNORED_WARNINGS)
        )
        return replace(result, warnings=[*result.warnings, *messages])

    def fit_with_trace(
        self, data: Any, seed: int, targets: Sequence[Target], full: bool
    ) -> tuple[DataTree, MethodResult]:
        """Fit `data`, and return the trace and the result.

        With `full`, a model samples with its default settings, not in simulation mode.
        """
        result = self.fit_data(data, seed, list_variables(targets))
        trace = _convert_to_trace(result, targets) if result.trace is None else result.trace
        return trace, result


def list_variables(targets: Sequence[Target]) -> list[str]:
    """List the distinct variables of `targets`, in order."""
    return list(dict.fromkeys(target.variable for target in targets))


def _convert_to_trace(result: MethodResult, targets: Sequence[Target]) -> DataTree:
    """Store draws as posterior variables, and point estimates and limits as its attributes."""
    import xarray as xr

    variables, attributes = {}, {}
    for target in targets:
        value = result.get_output(target)
        if value is None:
            continue
        if isinstance(value, Estimate):
            attributes[f"{target.estimand}_lower"] = np.asarray(value.lower)
            attributes[f"{target.estimand}_upper"] = np.asarray(value.upper)
        if isinstance(value, Estimate | Probability):
            value = value.value
        array = convert_to_array(value, target)
        unit_dims = [f"{target.variable}_dim_{axis}" for axis in range(np.ndim(target.truth))]
        if array.ndim <= len(unit_dims):
            attributes[target.estimand] = array
            continue
        if array.ndim == len(unit_dims) + 1:  # a single chain
            array = array[None]
        coords = {"chain": np.arange(array.shape[0]), "draw": np.arange(array.shape[1])}
        variables[target.estimand] = xr.DataArray(array, coords, ("chain", "draw", *unit_dims))
    aligned = dict(zip(variables, xr.align(*variables.values(), join="outer"), strict=True))
    return xr.DataTree(children={"posterior": xr.DataTree(xr.Dataset(aligned, attrs=attributes))})
