"""Fingerprints of users' generators and methods, which are part of the keys of stored rows.

A fingerprint covers a function's source and the user's functions, classes and data that the source
names. It cannot cover files, libraries or imports inside the function.
`execution/verification.py` detects changes to those by replaying stored replicates.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .identity import compute_digest
from .source_code import read_function_source

_PACKAGE_DIRECTORIES = {"site-packages", "dist-packages"}


def describe_function(function: Any) -> dict[str, str]:
    """Return the name of `function`, and its `version` attribute or else its fingerprint."""
    target = _unwrap_partial(function)
    version = getattr(function, "version", None)
    if version is None:
        serializer = _Serializer(_get_package_name(target))
        version = compute_digest(serializer.serialize_value(function))[:16]
    name = getattr(target, "__qualname__", type(target).__qualname__)
    return {"function": name, "version": str(version)}


def has_explicit_version(function: Any) -> bool:
    return getattr(function, "version", None) is not None


def find_user_module(function: Any) -> ModuleType | None:
    """Return the module that defines `function`, unless it is an installed library."""
    module = sys.modules.get(getattr(_unwrap_partial(function), "__module__", ""))
    return module if module is not None and not _is_library(module) else None


def _is_library(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    if not file or module.__name__.partition(".")[0] == "dpzoo":
        return True
    path = Path(file)
    installed = not _PACKAGE_DIRECTORIES.isdisjoint(path.parts)
    return installed or path.is_relative_to(sysconfig.get_path("stdlib"))


def _unwrap_partial(function: Any) -> Any:
    return _unwrap_partial(function.func) if isinstance(function, partial) else function


def _get_package_name(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


class _Serializer:
    """Converts a function and its references to JSON. A library's objects give only their names.

    `package` is the function's own, which is user code wherever it is installed.
    """

    def __init__(self, package: str) -> None:
        self._package = None if package == "dpzoo" else package
        self._definitions: dict[int, int] = {}
        self._ancestors: set[int] = set()

    def serialize_value(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int | float | complex | bytes | range | np.generic):
            return [str(value)]
        if id(value) in self._ancestors:
            return ["cycle"]
        self._ancestors.add(id(value))
        try:
            return [self.serialize_value(part) for part in self._list_parts(value)]
        finally:
            self._ancestors.remove(id(value))

    def _is_user_code(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        if module is None or module.__name__.partition(".")[0] == self._package:
            return True
        return not _is_library(module)

    def _list_parts(self, value: Any) -> list[Any]:
        match value:
            case list() | tuple():
                return list(value)
            case set() | frozenset():
                return sorted(value, key=repr)
            case Mapping():
                return list(value.items())
            case PurePath():
                return [value.name]  # its directory may depend on the install location
            case np.ndarray() if value.dtype.kind in "biufc":
                return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
            case np.ndarray():
                return [value.tolist()]
            case partial():
                return [value.func, value.args, sorted(value.keywords.items())]
            case MethodType():
                return [value.__func__, value.__self__]
            case property():
                return [value.fget]
            case cached_property():
                return [value.func]
            case ModuleType():
                return [value.__name__]
            case FunctionType() | type():
                return self._list_definition_parts(value)
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if self._is_user_code(type(value).__module__):
            return [type(value), object.__getstate__(value)]
        if hasattr(type(value), "to_numpy"):  # a data frame or series
            return [list(getattr(value, "columns", ())), value.to_numpy()]
        return [getattr(value, "__name__", type(value).__name__)]

    def _list_definition_parts(self, value: FunctionType | type) -> list[Any]:
        if not self._is_user_code(value.__module__):
            return [value.__name__]
        if id(value) in self._definitions:
            return ["definition", self._definitions[id(value)]]
        self._definitions[id(value)] = len(self._definitions)
        if isinstance(value, type):
            return [value.__bases__, _select_members(value)]
        if not self._is_user_code(value.__globals__.get("__name__")):  # a library's decorator
            return [getattr(value, "__wrapped__", value.__name__)]
        source = read_function_source(value)
        references = _select_names(value.__globals__, source.global_names)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable is not assigned yet
                references[name] = cell.cell_contents
        module_attributes = [
            _select_names(vars(module), source.attribute_names)
            for module in references.values()
            if isinstance(module, ModuleType) and self._is_user_code(module.__name__)
        ]
        defaults = [value.__defaults__, value.__kwdefaults__]
        return [compute_digest(source.syntax), defaults, references, module_attributes]


def _select_names(namespace: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    """Omit `__file__`, `__doc__` and the like, which do not affect results."""
    selected = sorted(name for name in names if name in namespace and not name.startswith("__"))
    return {name: namespace[name] for name in selected}


def _select_members(cls: type) -> dict[str, Any]:
    """Omit the class members that Python generates, since they vary between its versions."""
    special_names = ("__call__", "__post_init__" if is_dataclass(cls) else "__init__")
    members = _select_names(vars(cls), set(vars(cls)) - {"_abc_impl"})
    return members | {name: vars(cls).get(name) for name in special_names}
