"""Find the columns that give the covariances of a study's estimates, and derive loadings."""

import re
from collections.abc import Callable

import numpy as np

from ..cell_table import Column
from ..effect_sizes import TRANSFORMS
from ..errors import create_error, suggest_column
from ..schema import STUDY
from ..shared_errors import MAX_CORRELATED_ROWS, list_shared_error_columns, name_shared_errors
from ..vocabulary import MATRIX_HEADING, PAIRWISE_HEADINGS
from .draft import Draft

_RELATIVE_TOLERANCE = 0.05  # of a repeated variance or covariance, as for se beside variance

# Takes one study's row indices, and returns their covariance matrix, or None if it is not given.
type _MatrixReader = Callable[[np.ndarray], np.ndarray | None]


def resolve_covariances(draft: Draft) -> Draft:
    """Derive the loadings of `shared_errors` from the table's columns, or ask what one holds."""
    names = list_shared_error_columns(draft.cells.names)
    draft, schema = draft.mark_redundant(names), draft.schema
    if schema.layout != "effects" or not schema.error_sources or schema.has_arm_rows:
        return draft
    if loading_columns := [draft.cells[name] for name in names]:
        loadings = np.nan_to_num(_read_numbers(draft, loading_columns))
        return _assign_loadings(draft.bind_sources("covariances", loading_columns), loadings)
    if draft.is_canonical or not (studies := _list_studies_with_several_rows(draft)):
        return draft
    y = TRANSFORMS[schema.transform](draft["y"].values)
    se = np.full(len(y), np.nan)
    for source in schema.error_sources:
        se = np.where(np.isnan(se), schema.estimate_errors(draft.cells, y, source)[0], se)
    if columns := _find_matrix_columns(draft):
        read_matrix = _create_matrix_reader(draft, columns, se)
        draft = draft.bind_sources("covariances", columns)
    elif role := _find_pairwise_role(draft):
        columns, read_matrix = [draft[role]], _create_pair_reader(draft, role, se)
        draft = draft.bind(role)
    else:
        return draft
    loadings = np.zeros((len(se), max(map(len, studies))))
    for rows in studies:
        rows = rows[se[rows] > 0]  # validation reports the others
        if len(rows) > 1 and (matrix := read_matrix(rows)) is not None:
            np.fill_diagonal(matrix, se[rows] ** 2)
            try:
                loadings[rows, : len(rows)] = np.linalg.cholesky(matrix)
            except np.linalg.LinAlgError:
                _reject_rows(draft, rows, columns[0], "invalid_covariance")
    draft = draft.add_note("covariances", columns=[column.name for column in columns])
    return _assign_loadings(draft, loadings)


def _assign_loadings(draft: Draft, loadings: np.ndarray) -> Draft:
    for name, values in name_shared_errors(loadings, is_derived=True).items():
        draft = draft.assign(name, values)
    return draft


def _list_studies_with_several_rows(draft: Draft) -> list[np.ndarray]:
    names = draft.cells[STUDY].cells
    groups = names.groupby(names.array, sort=False).indices
    return [rows for name, rows in groups.items() if name and 1 < len(rows) <= MAX_CORRELATED_ROWS]


def _read_numbers(draft: Draft, columns: list[Column]) -> np.ndarray:
    """Return (row, column), with NaN for an empty cell."""
    for column in columns:
        draft.cells.check_decimal_mark(column)
        draft.cells.reject(~column.is_blank & ~np.isfinite(column.values), column, "not_number")
    return np.column_stack([column.values for column in columns])


def _reject_rows(draft: Draft, rows: np.ndarray, column: Column, code: str) -> None:
    role = "rho" if draft.overrides.get("rho") else "covariance"
    remedy = suggest_column(role, "none", f"if {column.name} is something else")
    draft.cells.reject(np.isin(np.arange(len(draft.cells)), rows), column, code, remedy)


def _find_matrix_columns(draft: Draft) -> list[Column]:
    if draft.overrides.keys() & PAIRWISE_HEADINGS.keys():
        return []
    numbers = {
        column: int(match[1])
        for column in draft.unbound_columns
        if not draft.is_term(column) and (match := re.fullmatch(MATRIX_HEADING, column.key))
    }
    is_sequence = sorted(numbers.values()) == list(range(1, len(numbers) + 1))
    return sorted(numbers, key=numbers.__getitem__) if is_sequence and len(numbers) > 1 else []


def _create_matrix_reader(draft: Draft, columns: list[Column], se: np.ndarray) -> _MatrixReader:
    """A row's own column is the one with its variance, so rows may be filtered or reordered."""
    entries = _read_numbers(draft, columns)
    with np.errstate(invalid="ignore"):
        mismatch = np.nan_to_num(np.abs(entries / se[:, None] ** 2 - 1), nan=np.inf)

    def read_matrix(rows: np.ndarray) -> np.ndarray | None:
        if np.isnan(entries[rows]).all():
            return None
        diagonal_columns = np.minimum(np.arange(len(rows)), len(columns) - 1)
        if mismatch[rows, diagonal_columns].max() > _RELATIVE_TOLERANCE:
            diagonal_columns = mismatch[rows].argmin(axis=1)
        matrix = entries[np.ix_(rows, diagonal_columns)]
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)  # one triangle may be empty
        is_symmetric = np.abs(matrix - matrix.T) <= _RELATIVE_TOLERANCE * np.outer(*[se[rows]] * 2)
        has_diagonal = mismatch[rows, diagonal_columns].max() <= _RELATIVE_TOLERANCE
        if not (has_diagonal and is_symmetric.all() and len(set(diagonal_columns)) == len(rows)):
            _reject_rows(draft, rows, columns[0], "not_covariance_matrix")
        return (matrix + matrix.T) / 2

    return read_matrix


def _find_pairwise_role(draft: Draft) -> str | None:
    """Return the role of a column with one value for every pair of a study's rows, if any."""
    if draft.overrides.keys() & PAIRWISE_HEADINGS.keys():
        return next(filter(draft.overrides.get, PAIRWISE_HEADINGS), None)
    if draft.has_roles("covariance") and not draft.is_term(draft["covariance"]):
        return "covariance"
    for role, heading in PAIRWISE_HEADINGS.items():
        for column in draft.unbound_columns:
            is_named = re.fullmatch(heading, column.key)
            if is_named and column.is_numeric and not draft.is_term(column):
                remedies = suggest_column(role, column.name), suggest_column(role, "none", "if not")
                quantity = "correlation" if role == "rho" else role
                fields = {"column": column.name, "quantity": quantity}
                raise create_error("possible_covariance", remedies, **fields)
    return None


def _create_pair_reader(draft: Draft, role: str, se: np.ndarray) -> _MatrixReader:
    """The value may be on any or all of a study's rows."""
    values = _read_numbers(draft, [draft[role]])[:, 0]

    def read_matrix(rows: np.ndarray) -> np.ndarray | None:
        stated = np.unique(values[rows][~np.isnan(values[rows])])
        if len(stated) > 1:
            _reject_rows(draft, rows, draft[role], "varying_covariance")
        scale = se[rows] if role == "rho" else np.ones(len(rows))
        return stated[0] * np.outer(scale, scale) if len(stated) else None

    return read_matrix
