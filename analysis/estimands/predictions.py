"""Predictions at specified covariate values, and contrasts between them."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.predictors.base import Predictor
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.results import Fit

from .fits import (
    Fits,
    Traces,
    convert_to_fits,
    get_largest_fit,
    validate_prob,
)
from .marginal_means import has_distinct_marginal_mean
from .quantities import Quantity, compute_linear_combinations
from .summary_columns import (
    compute_diagnostic_columns,
    compute_summary_columns,
    move_diagnostics_last,
)

_MAX_POINTS = 1_000


def predict(traces: Traces, at: CovariatePoint | None = None, prob: float = 0.95) -> pd.DataFrame:
    """Summarize the mean effect and a new unit's effect at specified covariate values.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits to the same data. A name becomes the `method`.
    at : dict, data frame or list of records, optional
        A dict maps each covariate to a value or a list, and every combination is used. A data frame
        or a list of records has one combination per row. An omitted covariate is at its typical
        value: the mean if numeric, the observed proportions of its levels if categorical, and the
        last visit for time.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.

    Returns
    -------
    pandas.DataFrame
        One row per (covariate values, `estimand`, `method`), with the summaries and diagnostics of
        `compare`. The estimands are `pop_mean`, `theta_new` and, for proportions, probabilities and
        rates, the marginal mean `average`. The `note` identifies any extrapolation.

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.Longitudinal(dz.load("orthodont"), fixed="sex + sex:time").fit(seed=1)
    >>> table = dz.predict(trace, at={"sex": ["Female", "Male"], "time": 14})
    """
    fits = convert_to_fits(traces)
    model = get_largest_fit(fits).model
    variables = ["pop_mean", "theta_new"]
    if any(has_distinct_marginal_mean(fit.model) for fit in fits.values()):
        variables.append("average")
    quantities = [
        (point, Quantity(variable, model.likelihood.measure, variable, point))
        for point in resolve_covariate_points(model.predictor, at)
        for variable in variables
    ]
    return _tabulate_quantities(fits, quantities, prob)


def contrast(
    traces: Traces,
    first: CovariatePoint,
    second: CovariatePoint,
    at: CovariatePoint | None = None,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Summarize the mean effect at the covariate values `first` minus that at `second`.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits to the same data. A name becomes the `method`.
    first : dict
        One value for each covariate that is contrasted.
    second : dict
        The reference values of those covariates.
    at : dict, data frame or list of records, optional
        Values of the other covariates, as in `predict`.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.

    Returns
    -------
    pandas.DataFrame
        One row per (values in `at`, `estimand`, `method`), with the columns of `predict`. On the
        log or logit scale, the estimand `contrast` is the conditional (within-unit) ratio, and
        `average` is the ratio between the two marginal means.

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.Longitudinal(dz.load("orthodont"), fixed="sex + sex:time").fit(seed=1)
    >>> table = dz.contrast(trace, {"sex": "Male"}, {"sex": "Female"}, at={"time": 14})
    """
    fits = convert_to_fits(traces)
    model = get_largest_fit(fits).model
    first_point = _parse_single_point(model.predictor, "first", first)
    second_point = _parse_single_point(model.predictor, "second", second)
    if first_point == second_point:
        raise InputError(f"first and second are the same: {first_point}", code="empty_contrast")
    contrasted_names = first_point.keys() & second_point.keys()
    conflicting_names = contrasted_names & _expand_rows("at", at)[0].keys()
    if conflicting_names:
        raise InputError(
            f"{', '.join(sorted(conflicting_names))} is in first and second, so it cannot be in at",
            code="contrasted_covariate_in_at",
        )
    variables = {"contrast": "pop_mean"}
    if any(has_distinct_marginal_mean(fit.model) for fit in fits.values()):
        variables["average"] = "average"
    measure = model.likelihood.measure.difference_measure
    quantities = []
    for point in resolve_covariate_points(model.predictor, at):
        conditions = {name: point[name] for name in point if name not in contrasted_names}
        for name, variable in variables.items():
            quantity = Quantity(name, measure, variable, point | first_point, point | second_point)
            quantities.append((conditions, quantity))
    return _tabulate_quantities(fits, quantities, prob)


def compute_prediction_draws(
    fit: Fit, covariate_points: Sequence[CovariatePoint], variable: str = "pop_mean"
) -> np.ndarray:
    """Compute `pop_mean` or `theta_new` on the fitted scale, shaped (chain, draw, point)."""
    design = fit.model.predictor.covariate_space.compute_design_rows(covariate_points)
    return compute_linear_combinations(fit, variable, design)


def resolve_covariate_points(
    predictor: Predictor, at: CovariatePoint | None
) -> list[dict[str, Any]]:
    """Expand and validate `at`. Time defaults to the last visit."""
    space = predictor.covariate_space
    covariate_points = [space.parse_point(row) for row in _expand_rows("at", at)]
    if predictor.time_column:
        last_visit = space.covariates[predictor.time_column].typical
        covariate_points = [
            point | {predictor.time_column: point.get(predictor.time_column, last_visit)}
            for point in covariate_points
        ]
    # This raises InputError if a term cannot be evaluated at one of the points.
    space.compute_design_rows(covariate_points)
    return covariate_points


def _expand_rows(parameter: str, value: Any) -> list[dict[str, Any]]:
    """Return the rows of a data frame or list of records, or every combination of a mapping's
    values. `parameter` is the argument's name, for error messages."""
    if isinstance(value, pd.Series) and not pd.api.types.is_integer_dtype(value.index):
        value = value.to_dict()  # a row, indexed by covariate
    elif hasattr(value, "name") and hasattr(value, "to_list"):  # a pandas or polars column
        value = {value.name: value.to_list()}
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif hasattr(value, "to_dicts"):  # a polars data frame
        value = value.to_dicts()
    if isinstance(value, Mapping | None):
        axes = {name: np.array(values, object).ravel() for name, values in (value or {}).items()}
        combinations = islice(product(*axes.values()), _MAX_POINTS + 1)
        value = [dict(zip(axes, combination, strict=True)) for combination in combinations]
    if not isinstance(value, list | tuple) or not all(isinstance(row, Mapping) for row in value):
        raise InputError(
            f"{parameter} takes values by name, as in {{'time': [4, 8]}}, a data frame or a list "
            f"of records, not {reprlib.repr(value)}",
            code="invalid_covariate_points",
        )
    if not 1 <= len(value) <= _MAX_POINTS:
        raise InputError(
            f"{parameter} must give 1 to {_MAX_POINTS:,} combinations of values",
            code="invalid_point_count",
        )
    if any(row.keys() != value[0].keys() for row in value):
        raise InputError(
            f"every record in {parameter} must name the same covariates",
            code="invalid_covariate_points",
        )
    return [{name: row[name] for name in value[0]} for row in value]


def _parse_single_point(predictor: Predictor, parameter: str, value: Any) -> dict[str, Any]:
    rows = _expand_rows(parameter, value)
    if len(rows) > 1:
        raise InputError(
            f"{parameter} must give one value for each covariate, not {len(rows):,} combinations",
            code="invalid_point_count",
        )
    return predictor.covariate_space.parse_point(rows[0])


def _tabulate_quantities(
    fits: Fits, quantities: Sequence[tuple[CovariatePoint, Quantity]], prob: float
) -> pd.DataFrame:
    """Summarize each quantity under each fit. The point paired with it goes in the index."""
    validate_prob(prob)
    space = get_largest_fit(fits).model.predictor.covariate_space
    index, rows = [], []
    for point, quantity in quantities:
        extrapolation_notes = [
            *space.find_extrapolations(quantity.at),
            *space.find_extrapolations(quantity.reference_point or {}),
        ]
        for name, fit in fits.items():
            if not quantity.is_defined_for(fit):
                continue
            row = compute_summary_columns(fit, quantity, prob)
            row |= compute_diagnostic_columns(fit, quantity)
            row["note"] = " ".join(dict.fromkeys([*extrapolation_notes, row["note"]])).strip()
            rows.append(row)
            index.append((*point.values(), quantity.name, name))
    index_names = [*quantities[0][0], "estimand", "method"]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(index, names=index_names))
    return move_diagnostics_last(table)
