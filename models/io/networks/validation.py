"""Validate a network's arms or contrasts, and check that it is connected."""

import numpy as np

from ...messages import Remedy
from ..cell_table import CellErrors, CellTable
from ..cells import MISSING_WORDS
from ..errors import check_size, create_error, quote_names
from ..headings import is_count, is_in_formula
from ..schema import IS_NEGATED, STUDY
from ..table import Columns
from ..validation.studies import read_arm, round_counts
from ..validation.validator import Validator
from .contrasts import read_baseline_contrasts, read_pair_contrasts
from .graph import MAX_STUDIES, MAX_TREATMENTS, find_components
from .layouts import EXCLUSION, IS_BASELINE

_MAX_REMEDIES = 3


def read_network(validator: Validator) -> tuple[Columns, CellTable]:
    """Return a row for each arm, and the cells of the same rows for the covariates."""
    cells, schema = validator.cells, validator.schema
    check_size(cells.frame[STUDY].nunique(), "studies", minimum=1, limit=MAX_STUDIES)
    names = validator["arm"].text.to_numpy(dtype=object)
    validator.reject(names == "", "arm", "blank")
    for name in schema.covariates:
        if is_in_formula(name, schema.formula):
            column = cells[schema.covariates[name]]
            is_blank = column.is_blank if column.is_numeric else column.find_words(MISSING_WORDS)
            validator.errors.append(CellErrors(is_blank, column, "blank"))
    if "comparator" in schema.roles:
        columns, rows = read_pair_contrasts(validator)
        cells = cells.select_rows(rows)
    else:
        columns = {"treatment": names} | _read_arms(validator)
    validator.raise_errors()
    columns = {"study": cells.frame[STUDY].to_numpy(dtype=object)} | round_counts(columns)
    check_size(len(set(columns["treatment"])), "treatments", minimum=2, limit=MAX_TREATMENTS)
    _check_connected(columns, cells)
    return columns, cells


def _read_arms(validator: Validator) -> Columns:
    """Return the numbers of a table with one row per arm, on a scale that all studies share."""
    cells, schema = validator.cells, validator.schema
    studies = cells.frame[STUDY]
    validator.reject(~studies.duplicated(keep=False).to_numpy(), "arm", "single_arm")
    is_contrast = IS_BASELINE in cells.frame
    columns = read_baseline_contrasts(validator) if is_contrast else read_arm(validator)
    if schema.layout == "counts" and schema.measure == "hr":
        columns["time"] = validator.read_positive("time")
    if IS_NEGATED in cells.frame:
        is_partial = cells[IS_NEGATED].find_varying(studies)
        validator.reject(is_partial, "arm", "partly_reversed")
        name, values = next(iter(columns.items()))
        opposite = (columns["n"] if is_count(name) else 0) - values
        columns[name] = np.where(cells.frame[IS_NEGATED], opposite, values)
    return columns


def _check_connected(columns: Columns, cells: CellTable) -> None:
    """Raise an error that lists the components, with a filter for each of the largest."""
    studies, treatments = columns["study"], columns["treatment"]
    if len(components := find_components(studies, treatments)) == 1:
        return
    details, remedies = [], []
    for number, component in enumerate(components, start=1):
        is_member = np.isin(treatments, component)
        names = list(dict.fromkeys(studies[is_member]))
        details.append(f"{number}: {quote_names(component, 100)}, in {quote_names(names, 3)}")
        conditions = list(cells.frame[EXCLUSION][~is_member].unique())
        remedies.append(Remedy({"where": conditions}, f"to analyse component {number}"))
    raise create_error(
        "disconnected_network", remedies[:_MAX_REMEDIES], details, components=components
    )
