"""The entry point of validation, with the readers of visits, series and covariates."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...messages import Remedy
from ..cell_table import CellTable, Column
from ..cells import MISSING_WORDS, format_cell, unify_spelling
from ..errors import check_size
from ..headings import is_in_formula
from ..numerals import find_missing_codes
from ..schema import SUBJECT, TIME
from ..table import Columns, Table, get_scale
from .validator import Validator

# Returns the model's columns, and the cells of the same rows for the covariates.
type Reader = Callable[[Validator], tuple[Columns, CellTable]]


def validate_table(validator: Validator, read: Reader, drop_incomplete: bool) -> Table:
    """Return the table that the schema describes, or raise an error that lists the invalid cells.

    `drop_incomplete` excludes the rows that lack a value in the formula.
    """
    schema = validator.schema
    columns, cells = read(validator)
    for name in schema.covariates:
        columns[name] = _read_covariate(validator, cells, name)
    terms = [columns[name] for name in schema.covariates if is_in_formula(name, schema.formula)]
    is_dropped = np.zeros(len(cells), dtype=bool)
    if drop_incomplete and terms and (is_dropped := pd.isna(np.array(terms, object)).any(0)).any():
        rows = cells.list_rows(is_dropped, limit=50)
        validator.add_note("excluded_rows", reason="missing_covariate", rows=rows)
    columns = {name: values[~is_dropped] for name, values in columns.items()}
    notes, scale = (*schema.diagnostics, *validator.notes), get_scale(schema.measure, schema.model)
    return Table(schema.model, columns, notes, scale, schema.measure, schema.summarize(notes))


def read_series(validator: Validator) -> tuple[Columns, CellTable]:
    cells = validator.cells
    check_size(len(cells), "values", minimum=2)
    y, labels = validator.read_numbers("y"), cells.frame[TIME].to_numpy()
    validator.raise_errors()
    has_labels = any(role.startswith("time") for role in validator.schema.roles)
    return {"y": y, "time": labels} if has_labels or labels[-1] > len(y) else {"y": y}, cells


def read_visits(validator: Validator) -> tuple[Columns, CellTable]:
    cells, schema, ids = validator.cells, validator.schema, validator["subject"].text
    validator.reject(ids.isin(["", "NA"]).to_numpy(), "subject", "blank")
    if schema.event is None:
        y = validator.read_numbers("y")
    else:
        y = validator["y"].find_words([schema.event.lower()]).astype(float)
    time = cells.frame[TIME].to_numpy() if TIME in cells.frame else validator.read_numbers("time")
    subjects = cells.frame.get(SUBJECT, ids)
    columns = {"subject": subjects.to_numpy(dtype=object), "time": time, "y": y}
    if exposure := validator["exposure"]:
        columns["exposure"] = columns[exposure.name] = validator.read_positive("exposure")
    validator.raise_errors()
    check_size(subjects.nunique(), "subjects", minimum=2)
    _report_similar_levels(validator, validator["subject"])
    is_repeat = pd.DataFrame({0: columns["subject"], 1: time}).duplicated().to_numpy()
    validator.report_rows(is_repeat, "repeated_times")
    if schema.layout == "visits":  # a formula may call the time by either name
        columns.setdefault(schema.roles["time"], time)
    return columns, cells


def _read_covariate(validator: Validator, cells: CellTable, name: str) -> np.ndarray:
    """Return floats if every filled cell is a number; otherwise text, with None where missing."""
    column = cells[validator.schema.covariates[name]]
    is_term = is_in_formula(name, validator.schema.formula)
    # Most columns of a table of studies are never used, so only the formula's get notes.
    is_reported = is_term or validator.schema.model == "longitudinal"
    if name != column.name and is_reported:
        validator.add_note("renamed_covariate", column=column.name, name=name)
    is_text = column.numbers.is_text | (np.arange(len(cells)) == column.numbers.ambiguous_index)
    # Digits stay categories if the user made them so, also in a table that is read again.
    dtype = column.cells.dtype
    if not (is_text.any() or dtype == "category" or ("model" in cells.attrs and dtype.kind == "O")):
        for value in column.values[find_missing_codes(column.values)][:1] if is_term else ():
            validator.add_note("covariate_missing_code", "warning", column=column.name, value=value)
        return column.values
    if is_reported and is_text.any() and column.is_numeric:
        mask = column.cells.isin(column.sentinels).to_numpy() & is_term
        codes = (format_cell(column.sentinels[label]) for label in column.cells[mask].unique())
        remedy = Remedy({"where": [f"{column.name}!={code}" for code in codes]})
        cells.reject(mask, column, "missing_code", remedy)
        rows = cells.list_rows(is_text)
        validator.add_note("categorical_covariate", column=column.name, rows=rows)
    if is_reported:
        _report_similar_levels(validator, column)
    return np.where(column.find_words(MISSING_WORDS), np.array(None), column.text.to_numpy(object))


def _report_similar_levels(validator: Validator, column: Column) -> None:
    levels = column.text.drop_duplicates()
    if similar := list(levels[unify_spelling(levels).duplicated(keep=False)]):
        validator.add_note("similar_levels", column=column.name, levels=similar)
