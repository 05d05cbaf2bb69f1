"""A cache in memory that gives all equal operations of PyTensor graphs one numba function.

PyTensor creates a function for each node, and relies on its disk cache to compile each only once.
That cache stores machine code, which `WholeProgramCompiler` does not generate for callees.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytensor
from pytensor.link.numba.dispatch import basic
from pytensor.tensor import TensorType


def _get_shapeless_type(variable_type: Any) -> Any:
    is_tensor = isinstance(variable_type, TensorType)
    return (variable_type.dtype, variable_type.ndim) if is_tensor else variable_type


class OperationCache:
    """A function inherits its first caller's numba options, so use one cache per set of options."""

    def __init__(self) -> None:
        self._functions: dict[tuple[str, tuple[Any, ...], bool], Any] = {}

    @contextmanager
    def replace_disk_cache(self) -> Iterator[None]:
        """Return a context in which PyTensor's numba backend uses this cache."""
        original = basic.numba_funcify_ensure_cache
        basic.numba_funcify_ensure_cache = self._get_function
        try:
            with pytensor.config.change_flags(numba__cache=False):
                yield
        finally:
            basic.numba_funcify_ensure_cache = original

    def _get_function(self, operation: Any, node: Any = None, **options: Any) -> tuple[Any, Any]:
        """Return the function of `operation`, and PyTensor's key, which identifies its code."""
        function, key = basic.numba_funcify_and_cache_key(operation, node=node, **options)
        if key is not None and node is not None:
            # The key may omit the inputs' types, which the disk cache takes from the signature.
            input_types = tuple(_get_shapeless_type(variable.type) for variable in node.inputs)
            full_key = key, input_types, pytensor.config.numba__fastmath
            function = self._functions.setdefault(full_key, function)
        return function, key
