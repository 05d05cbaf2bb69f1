"""Whether a design has enough units for its terms."""

from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from ..messages import Diagnostic
from .base import Predictor
from .covariates import reject_integer_codes

MAX_RANDOM_TERMS = 10
MAX_FIXED_TERMS = 100
MIN_UNITS_PER_TERM = 5
_OUTCOME_COLUMNS = {"y", "events", "events_t", "events_c"}


def validate_terms(predictor: Predictor) -> None:
    """Raise `InputError` if the terms cannot be fitted.

    A predictor with a stored basis repeats an earlier fit, so only the limits apply to it.
    """
    terms, unit_count = predictor.terms, predictor.n_units
    if not 1 <= predictor.n_coefs <= MAX_RANDOM_TERMS or len(terms) > MAX_FIXED_TERMS:
        raise InputError(
            f"the formulas give {predictor.n_coefs} random and {len(terms)} fixed terms; 1 to "
            f"{MAX_RANDOM_TERMS} random and at most {MAX_FIXED_TERMS} fixed ones can be fitted",
            code="too_many_terms",
        )
    if not terms or predictor.options["basis"] is not None:
        return
    if outcomes := predictor.expansion.variables & _OUTCOME_COLUMNS:
        raise InputError(
            f"{min(outcomes)} is the outcome, so it cannot be a term", code="outcome_as_term"
        )
    covariates = {k: v for k, v in predictor.columns.items() if k != predictor.time_column}
    reject_integer_codes(covariates, terms)
    if unit_count <= len(terms) + 1 and unit_count <= _count_unit_level_terms(predictor) + 1:
        raise InputError(
            f"{unit_count} {predictor.units} leave no degrees of freedom for the heterogeneity "
            f"after a mean and these terms: {', '.join(map(predictor.format_term, terms))}. Use "
            "fewer terms, or merge small groups",
            code="too_many_terms",
        )


def find_design_warnings(predictor: Predictor) -> Iterator[Diagnostic]:
    """Warn of groups with one unit, and of too few units for each fixed term."""
    for moderator in predictor.covariate_space.moderators.values():
        for level in moderator.levels:
            units = np.unique(predictor.unit_of_row[moderator.values == level])
            if len(units) == 1:
                fields = {
                    "unit": predictor.unit,
                    "label": predictor.labels[units[0]],
                    "group": moderator.format_label(level),
                }
                yield Diagnostic("warning", "model.single_unit_group", fields)
    term_count = _count_unit_level_terms(predictor)
    if predictor.n_units < MIN_UNITS_PER_TERM * term_count:
        fields = {
            "term_count": term_count,
            "unit_count": predictor.n_units,
            "units": predictor.units,
            "minimum": MIN_UNITS_PER_TERM,
        }
        yield Diagnostic("warning", "model.few_units_per_term", fields)


def _count_unit_level_terms(predictor: Predictor) -> int:
    return sum(map(predictor.is_unit_level, predictor.fixed_matrix.T))
