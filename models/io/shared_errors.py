"""The columns in which a table of estimates gives the covariances within each study.

They are loadings on errors that a study's rows share, such as that of a control arm:
cov(e_j, e_k) = sum over f of L_jf L_kf, for j ≠ k. Unlike the rows of a matrix, loadings remain
valid for any subset or order of the rows.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import InputError

MAX_CORRELATED_ROWS = 1_000  # in one study
_PREFIX = "shared_error_"


def list_shared_error_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(f"{_PREFIX}[0-9]+", name)]


def get_shared_errors(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the loadings as (row, shared error)."""
    names = list_shared_error_columns(columns)
    if any(columns[name].dtype.kind not in "iuf" for name in names):
        raise InputError(f"{', '.join(names)} must hold numbers", code="invalid_error_covariance")
    loadings = np.array([columns[name] for name in names], float)
    return np.nan_to_num(loadings).reshape(-1, len(columns["se"])).T


def name_shared_errors(loadings: np.ndarray, is_derived: bool = False) -> dict[str, np.ndarray]:
    """Return the columns of `loadings`, named as in a table or as derived columns of its cells."""
    prefix = "\0" * is_derived + _PREFIX
    return {f"{prefix}{index}": values for index, values in enumerate(loadings.T, 1)}


def read_derived_errors(frame: Any) -> dict[str, np.ndarray]:
    """Return the derived columns of loadings in `frame`, under their names in a table."""
    names = list_shared_error_columns(name[1:] for name in frame if name.startswith("\0"))
    return {name: frame[f"\0{name}"].to_numpy() for name in names}


def reverse_effects(columns: Mapping[str, np.ndarray], mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return `columns` with the opposite sign of `y`, and of its errors, in the rows of `mask`."""
    signed = ["y", *list_shared_error_columns(columns)]
    return dict(columns) | {name: np.where(mask, -columns[name], columns[name]) for name in signed}
