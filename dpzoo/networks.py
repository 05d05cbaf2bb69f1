"""Routing of a network's traces from the general public functions to their counterparts."""

from collections.abc import Callable, Mapping
from functools import cache, wraps
from importlib import import_module
from os import PathLike
from typing import Any

from dpzoo.arguments import add_validation
from dpzoo.models.errors import InputError

# By public name, the module in `analysis.network` and the name of the counterpart.
_COUNTERPARTS = {
    "Report": ("report", "NetworkReport"),
    "findings": ("findings", "summarize_network"),
    "plot_forest": ("plots", "plot_network_forest"),
}


def add_network_routing(name: str, public: Any) -> Any:
    """Make the function or class `public` call its counterpart if `traces` are of a network."""
    if name not in _COUNTERPARTS:
        return public

    def find_counterpart(args: tuple, kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        if not _is_network(args[0] if args else kwargs.get("traces")):
            return None
        return _load_counterpart(name)

    if isinstance(public, type):

        @wraps(public.__init__)  # type: ignore[misc]
        def create_instance(cls: type, *args: Any, **kwargs: Any) -> Any:
            counterpart = find_counterpart(args, kwargs)
            return counterpart(*args, **kwargs) if counterpart else object.__new__(cls)

        public.__new__ = staticmethod(create_instance)  # type: ignore[assignment]
        return public

    @wraps(public)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        return (find_counterpart(args, kwargs) or public)(*args, **kwargs)

    return call_function


@cache
def _load_counterpart(name: str) -> Callable[..., Any]:
    module_name, counterpart_name = _COUNTERPARTS[name]
    module = import_module(f"dpzoo.analysis.network.{module_name}")
    return add_validation(getattr(module, counterpart_name))


def _is_network(traces: Any) -> bool:
    """Whether the first of `traces` is of a network. Invalid input is left to the validation."""
    from dpzoo.models.traces.files import open_trace
    from dpzoo.models.traces.reconstruction import read_model

    if isinstance(traces, Mapping) and not hasattr(traces, "attrs"):
        traces = list(traces.values())
    trace = traces[0] if isinstance(traces, list | tuple) and traces else traces
    try:
        if isinstance(trace, str | PathLike):
            trace = open_trace(trace)  # type: ignore[arg-type]
        if "model" in getattr(trace, "attrs", ()):  # rebuilding a large model is slow
            return trace.attrs["model"] == "network_meta"
        model = read_model(trace) if hasattr(trace, "children") else getattr(trace, "model", None)
    except InputError:
        return False
    return getattr(model, "name", None) == "network_meta"
