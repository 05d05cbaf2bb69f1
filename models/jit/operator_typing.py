"""Memoized typing of scalar operators, which otherwise takes a tenth of a compilation.

For every `a + b`, numba tries each registered overload in turn, once per round of type inference
and up to four more times when it generates the code.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import errors, types
from numba.core.types.functions import BaseFunction

_SCALAR_TYPES = (types.Number, types.Boolean, types.Omitted)
_resolve_signature = BaseFunction.get_call_type


@cache
def _resolve_scalar_signature(function: Any, context: Any, arguments: tuple[Any, ...]) -> Any:
    """Return the signature, or None if the operator does not accept `arguments`."""
    try:
        return _resolve_signature(function, context, arguments, {})
    except errors.TypingError:
        return None


def _get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    is_operator = getattr(function.typing_key, "__module__", None) == operator.add.__module__
    if not (is_operator and all(isinstance(argument, _SCALAR_TYPES) for argument in arguments)):
        return _resolve_signature(function, context, arguments, keywords)
    if signature := _resolve_scalar_signature(function, context, tuple(arguments)):
        return signature
    raise errors.TypingError(f"{function.typing_key.__name__} does not accept {arguments}")


@contextmanager
def memoize_operator_typing() -> Iterator[None]:
    """Reuse the signatures of scalar operators in this context. It requires numba's lock."""
    original, BaseFunction.get_call_type = BaseFunction.get_call_type, _get_call_type
    try:
        yield
    finally:
        BaseFunction.get_call_type = original
