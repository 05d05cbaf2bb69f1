"""Read a user's table: `readers` load its cells, `schemas` infer their meaning, and `validation`
checks them against that schema."""

from .api import tidy
from .table import Table

__all__ = ["Table", "tidy"]
