"""Tables of posterior summaries for one or more fits to the same data."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.measures import Measure
from dpzoo.models.parameters import PARAMETERS
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.results import Fit
from dpzoo.models.summaries import Summary, summarize_columns

from .estimand_sets import build_estimand_sets
from .fits import (
    Fits,
    Traces,
    convert_to_fits,
    get_primary_fit,
    validate_prob,
)
from .quantities import Quantity
from .summary_columns import (
    add_reporting_scale,
    compute_diagnostic_columns,
    compute_summary_columns,
    move_diagnostics_last,
)
from .thresholds import resolve_threshold

INTERCEPT_NOTE = "where every fixed term is 0"
_MAX_ARRAY_SIZE = 20_000_000  # draws times rows


def compare(
    traces: Traces,
    prob: float = 0.95,
    *,
    threshold: float | None = None,
    at: CovariatePoint | None = None,
) -> pd.DataFrame:
    """Summarize the posteriors of fits to the same data.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        A name becomes the `method`. The first fit is the reference of the ratios below.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    threshold : float, optional
        A value on the reporting scale, such as a ratio of 0.8, to compare with the pooled effect
        and a new study's, or with the primary estimands of a longitudinal model. Those that are not
        parameters are added as rows.
    at : dict, optional
        The covariate values of the estimands that are compared with `threshold`, as for `predict`.

    Returns
    -------
    pandas.DataFrame
        One row per (`estimand`, `method`), with these columns:

        - `mean`, `sd`, `median`, `lower`, `upper`: the posterior on the fitted scale.
        - `p_greater`: P(effect > 0).
        - `ratio`, `ratio_lower`, `ratio_upper`: for log ratios, the exponentials of the median and
          the interval; likewise `proportion`, `rate` or `correlation` for those measures.
        - `var_ratio`, `length_ratio`: the variance and interval length, divided by the first fit's.
        - `threshold`, `p_below`, `p_above`, `mcse_p`: given `threshold`, the probabilities of the
          estimand being below and above it, and their Monte Carlo standard error.
        - `mcse_mean`, `mcse_sd`, `rhat`, `ess_bulk`, `ess_tail`: convergence diagnostics.
        - `note`: the reason for any missing value.
    """
    fits = convert_to_fits(traces)
    validate_prob(prob)
    quantities = {quantity.name: quantity for quantity in list_parameter_quantities(fits)}
    resolved = None
    if threshold is not None:
        estimand_sets = build_estimand_sets([fit.model for fit in fits.values()], at)
        resolved = resolve_threshold(estimand_sets, threshold)
    elif at is not None:
        raise InputError(
            "at must come with threshold; for estimates at covariate values, use predict",
            code="inapplicable_option",
        )
    for estimand in resolved.estimands if resolved else ():
        quantities.setdefault(estimand.quantity.name, estimand.quantity)
    rows = [
        {"estimand": quantity.name, "method": name}
        | compute_summary_columns(fit, quantity, prob)
        | _compute_ratio_columns(get_primary_fit(fits), fit, quantity, prob)
        | compute_diagnostic_columns(fit, quantity)
        | (resolved.compute_columns(fit, quantity) if resolved else {})
        for quantity in quantities.values()
        for name, fit in fits.items()
        if quantity.is_defined_for(fit)
    ]
    return move_diagnostics_last(pd.DataFrame(rows)).set_index(["estimand", "method"])


def unit_effects(traces: Traces, prob: float = 0.95) -> pd.DataFrame:
    """Summarize each study's or subject's shrunken effect.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits to the same data. A name becomes the `method`.
    prob : float, default 0.95
        The probability of the intervals.

    Returns
    -------
    pandas.DataFrame
        One row per (unit, `estimand`, `method`), with `mean`, `sd`, `median`, `lower`, `upper`,
        `p_greater`, `note` and the back-transformed columns of `compare`. In a meta-analysis, the
        method "observed" is the study's estimate with its confidence interval. The estimand `theta`
        excludes any moderators, and `effect` includes them. A study with several rows has
        `effect[1]`, `effect[2]` and so on.
    """
    fits = convert_to_fits(traces)
    validate_prob(prob)
    primary_fit = get_primary_fit(fits)
    model = primary_fit.model
    tables = [] if model.predictor.time_column else [_tabulate_observed_effects(primary_fit, prob)]
    for name, fit in fits.items():
        if fit.is_identified("theta"):
            tables += [table.assign(method=name) for table in _tabulate_fitted_effects(fit, prob)]
    table = pd.concat(tables).sort_index(kind="stable")
    table[model.unit] = np.array(primary_fit.unit_labels)[table.index]
    table = table.set_index([model.unit, "estimand", "method"])
    return table[list(dict.fromkeys([*Summary._fields, "note", *table.columns]))]


def list_parameter_quantities(fits: Fits) -> list[Quantity]:
    """List every parameter that any of the fits reports, in table order."""
    by_name = {
        str(estimand): Quantity.from_estimand(fit.model, estimand)
        for fit in fits.values()
        for estimand in fit.iter_estimands()
    }
    quantities = [
        quantity
        for quantity in by_name.values()
        if any(map(quantity.is_defined_for, fits.values()))
    ]
    return sorted(quantities, key=lambda quantity: list(PARAMETERS).index(quantity.variable))


def _compute_ratio_columns(
    reference_fit: Fit, fit: Fit, quantity: Quantity, prob: float
) -> dict[str, float]:
    if quantity.is_defined_for(reference_fit):
        reference = quantity.summarize_posterior(reference_fit, prob)
        summary = quantity.summarize_posterior(fit, prob)
        if reference.upper > reference.lower:
            return {
                "var_ratio": (summary.sd / reference.sd) ** 2,
                "length_ratio": (summary.upper - summary.lower)
                / (reference.upper - reference.lower),
            }
    return {"var_ratio": math.nan, "length_ratio": math.nan}


def _name_row_effects(fit: Fit) -> list[str]:
    """Return the `estimand` that `unit_effects` uses for each data row's total effect."""
    predictor = fit.model.predictor
    if predictor.n_rows == predictor.n_units:
        return ["effect" if predictor.terms else "theta"] * predictor.n_rows
    units = pd.Series(predictor.unit_of_row)
    return [f"effect[{index + 1}]" for index in units.groupby(units).cumcount()]


def _tabulate_observed_effects(fit: Fit, prob: float) -> pd.DataFrame:
    likelihood = fit.model.likelihood
    estimates = likelihood.compute_estimates()
    classical_estimates, classical_measure = likelihood.classical_estimates
    lower, upper = classical_estimates.compute_interval(prob)
    if classical_measure.inverse_link is not likelihood.measure.inverse_link:
        # The interval of a risk difference is symmetric before the arctanh, as in the forest plot.
        with np.errstate(divide="ignore"):
            lower, upper = np.arctanh(np.clip([lower, upper], -1, 1))
    columns = {
        "mean": estimates.y,
        "sd": estimates.se,
        "median": estimates.y,
        "lower": lower,
        "upper": upper,
        "p_greater": math.nan,
        "note": np.where(estimates.corrected, "0.5 added to each cell, for display only", ""),
        "estimand": _name_row_effects(fit),
        "method": "observed",
    }
    table = pd.DataFrame(columns, likelihood.predictor.unit_of_row)
    return add_reporting_scale(table, likelihood.measure)


def _tabulate_fitted_effects(fit: Fit, prob: float) -> Iterator[pd.DataFrame]:
    """Yield a table for each element of `theta`, and one of the rows' total effects if those
    differ. The index of each is the unit index."""
    model, predictor = fit.model, fit.model.predictor
    for estimand in fit.iter_estimands("pop_mean"):
        theta = estimand.with_variable("theta")
        measure = Quantity.from_estimand(model, theta).measure
        table = _summarize_last_axis(fit.get_draws(theta), measure, prob)
        yield table.assign(estimand=str(theta), note=INTERCEPT_NOTE if predictor.terms else "")
    has_row_effects = bool(predictor.terms) or predictor.n_rows != predictor.n_units
    if has_row_effects and not predictor.time_column:
        names = ("theta_row" if predictor.is_nested else "theta", "beta")
        max_draws = _MAX_ARRAY_SIZE // predictor.n_rows
        eta = predictor.compute_eta(
            {name: fit.get_thinned_draws(name, max_draws) for name in names}
        )
        table = _summarize_last_axis(eta, model.likelihood.measure, prob)
        yield table.set_axis(predictor.unit_of_row).assign(estimand=_name_row_effects(fit), note="")


def _summarize_last_axis(draws: np.ndarray, measure: Measure, prob: float) -> pd.DataFrame:
    columns = summarize_columns(draws.reshape(-1, draws.shape[-1]), prob)
    return add_reporting_scale(pd.DataFrame(columns, columns=Summary._fields), measure)
