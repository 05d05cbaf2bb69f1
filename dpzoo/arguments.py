"""Validation of the arguments of the public functions, driven by their annotations.

Each alternative of an annotation has a converter, which returns the value in the form that the
function expects, or raises `TypeError` or `ValueError`. A parameter with an alternative that has no
converter, such as `Any`, is passed through for the function to validate.
"""

import inspect
import os
import re
from annotationlib import Format
from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral, Real
from typing import Any

import numpy as np

from dpzoo.models.arguments import (
    ArgumentConverter,
    apply_converters,
    convert_array,
    convert_integer,
    convert_list,
    convert_mapping,
    convert_path,
    convert_scalar,
    require_type,
)
from dpzoo.models.errors import InputError

_VALIDATED_METHODS = ("__init__", "replace", "write")
# These modules validate their own arguments.
_EXCLUDED_MODULES = ("dpzoo.sim.", "dpzoo.simulation", "dpzoo.models.io.api")


def _require_class_name(name: str, value: Any) -> Any:
    """As `require_type`, without importing the class."""
    if name not in (base.__name__ for base in type(value).__mro__):
        raise TypeError
    return value


def _convert_seed(value: Any) -> Any:
    seed = convert_integer(value)
    if seed < 0:
        raise ValueError
    return seed


def _convert_pair(value: Any) -> tuple[str, str]:
    first, second = convert_list(str, value)
    return first, second


def _convert_basis(value: Any) -> list[list[float]]:
    """Convert an invertible matrix to nested lists, in which form a trace stores it."""
    matrix = convert_array(value)
    if matrix.ndim != 2 or not np.isfinite(matrix).all() or np.linalg.slogdet(matrix).sign == 0:
        raise ValueError
    return matrix.tolist()


def _convert_tensor(value: Any) -> Any:
    if hasattr(value, "owner") or isinstance(value, Real):
        return value
    return convert_array(value)


def _convert_trace(value: Any) -> Any:
    """Open a path or a file object. Return any other value unchanged."""
    if not (isinstance(value, str | os.PathLike) or hasattr(value, "read")):
        return value
    from dpzoo.models.traces.files import open_trace

    try:
        return open_trace(value)
    except InputError as error:
        raise ValueError(error.__cause__) from error


def _convert_fit(value: Any, allow_models: bool = False) -> Any:
    value = _convert_trace(value)
    names = {"DataTree", "Fit", "Model"} if allow_models else {"DataTree", "Fit"}
    if names.isdisjoint(base.__name__ for base in type(value).__mro__):
        raise TypeError
    return value


def _convert_fits(value: Any, allow_models: bool = False) -> Any:
    """Convert one fit or a dict of fits. A list becomes a dict whose keys are the effects."""
    from dpzoo.analysis.estimands.fits import is_named_collection
    from dpzoo.models.traces.reconstruction import read_model

    if is_named_collection(value):
        return {name: _convert_fit(item, allow_models) for name, item in value.items()}
    if not isinstance(value, list | tuple):
        return _convert_fit(value, allow_models)
    items = [_convert_fit(item, allow_models) for item in value]
    models = [
        read_model(item) if hasattr(item, "attrs") else getattr(item, "model", item)
        for item in items
    ]
    named = {model.effects: item for model, item in zip(models, items, strict=True)}
    if len(named) < len(items):
        raise ValueError("two have the same effects, so name them, as in {'a': a, 'b': b}")
    return named


_PATH = ArgumentConverter("a path", convert_path)
_TRACE = ArgumentConverter("a trace or its path", _convert_fit)
_LIST = ArgumentConverter("a list", partial(convert_list, object))
_NAMES = ArgumentConverter("a list of strings", partial(convert_list, str))
_FITS = "a trace from a model's fit() or its path, or a list or dict of those"
_CONVERTERS = {
    "None": ArgumentConverter("None", partial(require_type, type(None))),
    "bool": ArgumentConverter("True or False", partial(convert_scalar, Integral)),
    "int": ArgumentConverter("an integer", convert_integer),
    "float": ArgumentConverter("a number", partial(convert_scalar, Real)),
    "str": ArgumentConverter("a string", convert_path),
    "Path": _PATH,
    "Seed": ArgumentConverter("an integer from 0 up", _convert_seed),
    "ArrayLike": ArgumentConverter("an array of numbers", convert_array),
    "Basis": ArgumentConverter("an invertible matrix", _convert_basis),
    "Tensor": ArgumentConverter("a PyTensor variable or numbers", _convert_tensor),
    "LogDensity": ArgumentConverter("a function", partial(require_type, Callable)),
    "list[LogDensity]": ArgumentConverter("a list of functions", partial(convert_list, Callable)),
    "Sequence[Any]": _LIST,
    "Sequence[object]": _LIST,
    "Sequence[str]": _NAMES,
    "tuple[str, str]": ArgumentConverter("a pair of strings", _convert_pair),
    "Mapping[str, str]": ArgumentConverter(
        "a dict of column names", partial(convert_mapping, str | None)
    ),
    "Mapping[str, Any]": ArgumentConverter(
        "a dict with string keys", partial(convert_mapping, object)
    ),
    "DataTree": _TRACE,
    "xr.DataTree": _TRACE,
    "Traces": ArgumentConverter(_FITS, _convert_fits),
    "Models": ArgumentConverter(f"a model, {_FITS}", partial(_convert_fits, allow_models=True)),
} | {
    name: ArgumentConverter(f"a {name}", partial(_require_class_name, name.rpartition(".")[2]))
    for name in (
        *("Hint", "Sensitivity", "ChangePosteriors", "SegmentPosterior", "pd.DataFrame"),
        *("MixturePrior", "TrialDesign"),
    )
}
# These replace a parameter's annotation, and give one to an option in **kwargs.
_ANNOTATIONS_BY_PARAMETER = {
    "models": "Models",
    "priors": "Mapping[str, Any] | str | None",
    "columns": "Mapping[str, str] | None",
    "engine": "str",
    **dict.fromkeys(("fixed", "measure", "family"), "str | None"),
    "basis": "Basis | None",
    "nested": "bool | None",
    "at": "Any",
    "clusters": "Sequence[Any] | None",  # labels, which need not be numbers
}
# These apply only to options in **kwargs.
_SAMPLING_ANNOTATIONS = {"chains": "int", "draws": "int | None", "thin": "int | None"}


def convert_argument(name: str, annotation: str, value: Any) -> Any:
    """Convert `value` to the first alternative of `annotation` that accepts it."""
    annotation = _ANNOTATIONS_BY_PARAMETER.get(name, annotation)
    if name == "seed":
        annotation = annotation.replace("int", "Seed")
    alternatives = re.split(r" \| (?![^\[]*\])", annotation)
    if not set(alternatives) <= _CONVERTERS.keys():
        return value
    return apply_converters(name, value, *(_CONVERTERS[key] for key in alternatives))


def validate_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that its arguments are converted, or rejected with an `InputError`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = signature.parameters
    annotations = _SAMPLING_ANNOTATIONS | {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if parameter.annotation is not parameter.empty
    }

    def convert_parameter(name: str, value: Any) -> Any:
        return convert_argument(name, annotations.get(name, "Any"), value)

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{function.__qualname__}: {error}", code="invalid_call") from None
        keywords = {name: convert_parameter(name, value) for name, value in kwargs.items()}
        return function(*map(convert_parameter, parameters, args, strict=False), **keywords)

    return wrapper


def add_validation(public: Any) -> Any:
    """Apply `validate_arguments` to the function `public`, or to the methods of that class."""
    if public.__module__.startswith(_EXCLUDED_MODULES):
        return public
    if isinstance(public, type):
        for name in _VALIDATED_METHODS:
            method = getattr(public, name, None)
            if inspect.isfunction(method):
                setattr(public, name, validate_arguments(method))
        return public
    wrapper = validate_arguments(public)
    wrapper.__module__ = "dpzoo"  # so that pickle resolves the name to the wrapper
    return wrapper
