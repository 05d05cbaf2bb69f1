"""Diagnostics that were worded before they were stored."""

from . import Catalog

MESSAGES: Catalog = {"text": "{text}"}
