"""Assertions on `InputError`, by code instead of by wording."""

import pytest

from dpzoo import InputError


def raises_input_error(code, match=None):
    """Expect an `InputError` with `code`. Use `match` only for a name or a value that it cites."""
    return pytest.raises(InputError, match=match, check=lambda error: error.code == code)
