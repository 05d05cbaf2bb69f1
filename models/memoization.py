"""Memoization of functions of a model or a fit."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary


def memoize_per_instance[F: Callable[..., Any]](function: F) -> F:
    """Cache each result for the lifetime of the first argument."""
    results: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()

    @wraps(function)
    def wrapper(instance: Any, *args: Any, **options: Any) -> Any:
        cache, key = results.setdefault(instance, {}), (args, *options.items())
        if key not in cache:
            cache[key] = function(instance, *args, **options)
        return cache[key]

    return wrapper  # type: ignore[return-value]
