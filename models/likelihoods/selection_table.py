"""Converting a table of studies to the independent estimates that a selection model takes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..io.table import Table, get_scale
from ..measures import MEASURES, get_measure_key
from ..messages import Diagnostic
from .base import Likelihood
from .selection import PARENT_STUDY, compute_effective_study_count


def has_p_values(likelihood: Likelihood) -> bool:
    """Whether the rows are estimates with standard errors, of an effect whose null value is 0."""
    if likelihood.predictor.coef_dims or likelihood.predictor.is_network:
        return False
    (_, se, _), measure = likelihood.classical_estimates
    return measure.is_comparative and measure is not MEASURES["mean"] and not np.isnan(se[0])


def require_p_values(likelihood: Likelihood) -> None:
    if not has_p_values(likelihood):
        raise InputError(
            "a model of publication bias needs studies that each test an effect: estimates with "
            "standard errors, or two arms",
            code="no_p_values",
        )


def create_selection_table(table: Table, likelihood: Likelihood) -> Table:
    """Return `table`, whose likelihood is given, with an estimate and a distinct label per row.

    Selection acts on each estimate, whose marginal distribution does not depend on its study's
    other rows. So the rows become the units, with a likelihood that is tempered for their
    dependence.
    """
    require_p_values(likelihood)
    (y, se, _), measure = likelihood.classical_estimates
    replaced = {*likelihood.observed_columns, *likelihood.known_columns}
    columns = {"study": table.columns["study"], "y": y, "se": se}
    columns |= {k: v for k, v in table.columns.items() if k not in replaced | columns.keys()}
    notes = table.notes
    if likelihood.arms:
        key = get_measure_key(measure)
        table = replace(table, measure=key, scale=get_scale(key))
        notes += (Diagnostic("note", "bias.converted_counts"),)
    if likelihood.predictor.n_rows > likelihood.predictor.n_units:
        count = compute_effective_study_count(likelihood.predictor.unit_of_row)
        columns |= {"study": _number_rows(columns["study"]), PARENT_STUDY: columns["study"]}
        notes += (Diagnostic("note", "bias.dependent_rows", {"count": count}),)
    return replace(table, model="normal_location", columns=columns, notes=notes)


def _number_rows(studies: np.ndarray) -> np.ndarray:
    """Append each row's index within its study to its label."""
    counts: Counter[str] = Counter()
    labels = []
    for study in studies:
        counts[study] += 1
        labels.append(f"{study} ({counts[study]})")
    return np.array(labels, dtype=object)
