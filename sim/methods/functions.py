"""A user-defined function as a method."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from dpzoo.models.diagnostics.convergence import RHAT_LIMIT
from dpzoo.models.diagnostics.statistics import compute_chain_statistics
from dpzoo.models.errors import InputError
from dpzoo.models.messages import Diagnostic

from ..fingerprints import describe_function
from ..metrics.scores import ESTIMATE_ADVICE, MethodResult, NotDrawsError
from .base import Method


class FunctionMethod(Method):
    """Wraps `function(data, seed)`, which returns a trace or a mapping keyed by estimand."""

    function: Callable[[Any, int], Any]

    def __init__(self, function: Callable[[Any, int], Any]) -> None:
        self.function = function
        self._description = describe_function(function)

    def estimate_variables(self, data: Any, seed: int, variables: Sequence[str]) -> MethodResult:
        """Call the function on a copy of `data`, so that it cannot modify other methods' input."""
        returned = self.function(deepcopy(data), seed)
        if "posterior" in getattr(returned, "children", ()):
            result = _read_trace(returned, variables)
        elif isinstance(returned, Mapping):
            result = MethodResult({name: returned[name] for name in variables if name in returned})
        elif isinstance(returned, tuple):
            raise NotDrawsError(f"a tuple was returned; {ESTIMATE_ADVICE.format(variables[0])}")
        else:
            raise InputError(
                f"a method returns a trace or a dict of estimands, not a {type(returned).__name__}",
                code="invalid_method_result",
            )
        if not result.values:
            raise ValueError(f"the method returned none of the estimands: {', '.join(variables)}")
        return result

    def to_config(self) -> dict[str, Any]:
        return dict(self._description)


def _read_trace(trace: Any, variables: Collection[str]) -> MethodResult:
    """Extract the draws of `variables`, with the string coordinates of their last dimension."""
    posterior = trace["posterior"]
    draws, labels = {}, {}
    for name in variables:
        if name not in posterior.data_vars:
            continue
        array = posterior[name]
        draws[name] = array.transpose("chain", "draw", ...).to_numpy()
        if array.ndim > 2 and array[array.dims[-1]].dtype.kind in "OUT":
            labels[name] = array[array.dims[-1]].to_numpy().tolist()
    heavy_tailed: Collection[str] = ()
    if "dpzoo_version" in trace.attrs:
        from dpzoo.models.traces.reconstruction import model_of  # imports xarray

        heavy_tailed = model_of(trace).heavy_tailed
    convergence_failures = [str(failure) for failure in _check_convergence(trace, draws)]
    return MethodResult(draws, labels, heavy_tailed, convergence_failures, trace=trace)


def _check_convergence(trace: Any, draws: Mapping[str, np.ndarray]) -> list[Diagnostic]:
    """Check the R-hat of each scalar in `draws`, and the divergences of `trace`."""
    failures = []
    for name, values in draws.items():
        if values.ndim != 2:
            continue
        rhat = compute_chain_statistics(values.astype(float)).rhat
        if rhat >= RHAT_LIMIT:
            fields = {"name": name, "rhat": rhat}
            failures.append(Diagnostic("error", "user_traces.high_rhat", fields))
    if "sample_stats" in trace.children:
        count = int(np.sum(trace["sample_stats"].get("diverging", 0)))
        if count:
            failures.append(Diagnostic("error", "user_traces.divergences", {"count": count}))
    return failures
