"""The report's section that compares the fits with the classical estimators."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.frequentist import MetaRegressionData, PooledEstimate

from ..diagnostics.heterogeneity import compute_i_squared
from ..diagnostics.regression_data import can_pool_classically
from ..estimands.classical_estimators import (
    COMMON_EFFECT_ESTIMATORS,
    get_classical_data,
    get_estimator_label,
    pool_for_report,
)
from ..estimands.fits import has_moderators, select_heterogeneous_fits
from ..estimands.quantities import UNITLESS_MEASURE, Quantity, compute_credible_band
from ..findings.classical_results import describe_classical_tests, describe_estimator_notes
from ..formatting.display import (
    capitalize_first,
    format_integer_interval,
    format_list,
    format_percent,
    get_fit_title,
)
from ..html.page import Page
from ..messages.frequentist import SAFEGUARD_CAPTION
from ..plots.columns import format_interval_column
from .content import ReportContent
from .omissions import describe_missing_data

_MAX_CONTRASTS = 3
_MAX_TABLE_COLUMNS = 4  # a wider table is split into effects and heterogeneity


def add_classical_section(page: Page, report: ReportContent) -> str | None:
    """Add a table with a row for each fit and classical estimator, or return why there is none."""
    model, estimands = report.model, report.findings.estimands
    if not can_pool_classically(model):
        return f"The classical estimates need {describe_missing_data(model, 2)}."
    rows, all_results = get_classical_data(model), pool_for_report(model)
    results = {name: item for name, item in all_results.items() if not np.isnan(item.coefs[0])}
    method_names = [f"Bayesian, {get_fit_title(name)}" for name in report.fits]
    method_names += [capitalize_first(get_estimator_label(name, rows)) for name in results]
    classical_fits = list(results.values())
    effect_columns = {
        capitalize_first(estimand.title): _format_effect_column(
            report, estimand.quantity, rows, classical_fits
        )
        for estimand in estimands.moderator_contrasts[:_MAX_CONTRASTS]
        or estimands.overall_means[:1]
    }
    heterogeneity_columns = _format_heterogeneity(report, results)
    caption = (
        f"The fits have {format_percent(report.prob)} credible intervals, and the classical "
        f"methods confidence intervals. SDs are of the {report.labels.effect_name}."
    )
    # The classical methods have the primary model's moderators.
    is_residual = bool(model.predictor.terms)
    exceptions = format_list(
        get_fit_title(name)
        for name, fit in select_heterogeneous_fits(report.fits).items()
        if has_moderators(fit) != is_residual
    )
    if is_residual:
        scope = f", except with {exceptions}" if exceptions else ""
        caption += f" The SD and I² describe the residual heterogeneity{scope}."
    elif exceptions:
        caption += f" With {exceptions}, the SD and I² describe the residual heterogeneity."
    if not rows.is_nested:
        caption += f" {SAFEGUARD_CAPTION}"
    page.add_heading("Comparison with classical methods")
    table = pd.DataFrame({"Method": method_names, **effect_columns, **heterogeneity_columns})
    if len(table.columns) > _MAX_TABLE_COLUMNS:
        page.add_table(table[["Method", *effect_columns]])
        table = table[["Method", *heterogeneity_columns]]
    page.add_table(table, caption)
    page.add_bullets(
        [
            *describe_classical_tests(estimands, all_results, report.prob),
            *describe_estimator_notes(model, all_results),
        ]
    )
    return None


def _format_effect_column(
    report: ReportContent,
    quantity: Quantity,
    rows: MetaRegressionData,
    classical_fits: list[PooledEstimate],
) -> list[str]:
    """Format the Bayesian, then the classical, estimates of `quantity` on the latter's scale."""
    intervals: list[Any] = []
    for fit in report.fits.values():
        if quantity.is_defined_for(fit):
            summary = quantity.summarize_posterior(fit, report.prob)
            intervals.append((summary.median, summary.lower, summary.upper))
        else:
            intervals.append((math.nan, math.nan, math.nan))
    if (
        not quantity.reference_point
        and quantity.measure.inverse_link is not rows.measure.inverse_link
    ):
        intervals = list(quantity.measure.inverse_link(np.array(intervals)))
    design_row = quantity.compute_design_row(report.model)
    intervals += [
        result.compute_confidence_interval(report.prob, design_row) for result in classical_fits
    ]
    return format_interval_column(
        rows.measure.difference_measure if quantity.reference_point else rows.measure, intervals
    )


def _format_heterogeneity(
    report: ReportContent, results: dict[str, PooledEstimate]
) -> dict[str, list[str]]:
    """Return the columns of SDs and I². The classical estimates have no intervals."""
    fits, prob, unit = report.fits.values(), report.prob, report.labels.level_name
    classical_fits = [
        result._replace(tau=math.nan, tau_within=math.nan)
        if name in COMMON_EFFECT_ESTIMATORS
        else result
        for name, result in results.items()
    ]

    def format_sds(variable: str, classical_sds: list[float]) -> list[str]:
        intervals: list[Any] = [
            compute_credible_band(
                fit.model.layout.get_parameter(fit.posterior, variable).ravel(), prob
            )
            if fit.model.distribution.has_heterogeneity
            else (math.nan, math.nan, math.nan)
            for fit in fits
        ]
        intervals += [(sd, math.nan, math.nan) for sd in classical_sds]
        return format_interval_column(UNITLESS_MEASURE, intervals)

    between_sds = [result.tau for result in classical_fits]
    columns = {f"Between-{unit} SD": format_sds("pop_sd", between_sds)}
    if any(fit.model.predictor.is_nested for fit in fits):
        within_sds = [result.tau_within for result in classical_fits]
        columns[f"Within-{unit} SD"] = format_sds("tau_within", within_sds)
    columns["I², %"] = [
        *(
            format_integer_interval(*compute_credible_band(draws["total"].ravel(), prob))
            if draws
            else ""
            for draws in map(compute_i_squared, fits)
        ),
        *(f"{result.i2:.0f}" for result in classical_fits),
    ]
    return columns
