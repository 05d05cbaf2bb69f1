"""Accepting either a fit or a trace, without importing xarray for a fit."""

from typing import Any

from ..results import Fit


def ensure_fit(source: Any) -> Fit:
    """Return `source` if it is a `Fit`, and otherwise read one from that trace."""
    if isinstance(source, Fit):
        return source
    from .reconstruction import read_fit

    return read_fit(source)
