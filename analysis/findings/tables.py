"""Tables of formatted estimates, with a column for each fit: main results and all parameters."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.measures import Measure
from dpzoo.models.parameters import PARAMETERS
from dpzoo.models.results import Fit
from dpzoo.models.summaries import Summary, summarize_draws

from ..diagnostics.failures import FailureLog
from ..diagnostics.heterogeneity import compute_i_squared
from ..estimands.absolute_effects import ControlRate
from ..estimands.comparison import list_parameter_quantities
from ..estimands.estimand_sets import (
    EstimandSet,
    ReportedEstimand,
    derive_marginal_estimands,
)
from ..estimands.fits import Fits, get_primary_fit, has_moderators, select_heterogeneous_fits
from ..estimands.marginal_means import has_distinct_marginal_mean
from ..estimands.prior_posterior import compute_prior_cluster_pmf
from ..estimands.quantities import UNITLESS_MEASURE, Quantity
from ..formatting.display import (
    DisplayLabels,
    capitalize_first,
    format_integer_interval,
    format_intervals,
    format_numbers,
    format_probability,
)


class _TableRow(NamedTuple):
    """A row labelled `label` in the section `heading`.

    `summarize` returns None for a fit that lacks the quantity. A `measure` of None rounds the
    values to integers.
    """

    heading: str
    label: str
    summarize: Callable[[Fit], Summary | None]
    measure: Measure | None = UNITLESS_MEASURE
    is_unconverged: Callable[[Fit], bool] = lambda fit: False


def build_results_table(
    fits: Fits,
    estimand_sets: Sequence[EstimandSet],
    control: ControlRate | None,
    prob: float,
    failures: FailureLog,
    extra_records: Sequence[list[str]] = (),
) -> pd.DataFrame:
    """Tabulate `estimand_sets`, of which the first is the primary model's, and heterogeneity.

    `extra_records` are formatted rows to append.
    """
    rows: list[_TableRow] = []
    for estimands in estimand_sets:
        if estimands.model.predictor.time_column:
            rows += _build_longitudinal_rows(estimands, prob)
        else:
            rows += _build_meta_analysis_rows(estimands, prob)
        if control:
            rows += [
                _build_event_change_row(mean, control, prob) for mean in estimands.tabulated_means
            ]
    rows += _build_heterogeneity_rows(fits, estimand_sets[0], prob, failures)
    unique_rows = {
        (row.heading, row.label): row for row in rows if any(map(row.summarize, fits.values()))
    }
    sections: dict[str, list[_TableRow]] = {}
    for row in unique_rows.values():
        sections.setdefault(capitalize_first(row.heading), []).append(row)
    records = []
    for heading, section_rows in sections.items():
        if section_rows[0].label:  # otherwise the heading labels the first row
            records.append([heading] + [""] * len(fits))
        for row, entries in zip(section_rows, _format_rows(section_rows, fits), strict=True):
            records.append([f"  {row.label}" if row.label else heading, *entries])
    return pd.DataFrame([*records, *extra_records], columns=["", *fits])


def build_parameter_table(fits: Fits, prob: float) -> pd.DataFrame:
    """Tabulate every parameter on the model's scale, with further statistics beneath it."""
    labels = DisplayLabels.from_model(get_primary_fit(fits).model)
    records = []
    for quantity in list_parameter_quantities(fits):
        name = PARAMETERS[quantity.variable].label.format(unit=labels.unit, units=labels.units)
        name = name.replace(f"-{labels.unit} SD", f"-{labels.level_name} SD")
        if quantity.label:
            name += f", {quantity.label}"
        row = _build_row("", quantity, prob)._replace(is_unconverged=quantity.is_unconverged)
        measure = None if quantity.variable == "n_clusters" else UNITLESS_MEASURE
        (entries,) = _format_rows([row._replace(measure=measure)], fits)
        records.append([name, quantity.variable, *entries])
        if quantity.measure.is_transformed:
            (entries,) = _format_rows([row], fits)
            records.append([f"  {quantity.measure.display_name}", "", *entries])
        for label, format_entry in _iter_extra_statistics(quantity, prob):
            entries = [
                format_entry(fit) if quantity.is_defined_for(fit) else "" for fit in fits.values()
            ]
            records.append([f"  {label}", "", *entries])
    return pd.DataFrame(records, columns=["", "variable", *fits])


def _format_rows(rows: list[_TableRow], fits: Fits) -> Iterator[list[str]]:
    """Yield each row's entries, all at the precision of the first interval."""
    reference: Sequence[float] = ()
    for row in rows:
        entries = dict.fromkeys(fits, "")
        intervals = {}
        for name, fit in fits.items():
            summary = row.summarize(fit)
            if summary is None:
                continue
            if math.isnan(summary.median):
                entries[name] = "too few draws" if row.is_unconverged(fit) else "prior only"
            else:
                intervals[name] = (summary.median, summary.lower, summary.upper)
        reference = reference or next(iter(intervals.values()), ())
        if row.measure:
            texts = format_intervals(row.measure, intervals.values(), reference)
        else:
            texts = [format_integer_interval(*interval) for interval in intervals.values()]
        entries.update(zip(intervals, texts, strict=True))
        yield list(entries.values())


def _build_row(
    heading: str,
    quantity: Quantity,
    prob: float,
    summarize_derived: Callable[[Fit], Summary] | None = None,
) -> _TableRow:
    """Return a row for `quantity`, or for the untransformed value `summarize_derived` gives."""
    summarize = summarize_derived or partial(quantity.summarize_posterior, prob=prob)
    return _TableRow(
        heading,
        quantity.label,
        lambda fit: summarize(fit) if quantity.is_defined_for(fit) else None,
        UNITLESS_MEASURE if summarize_derived else quantity.measure,
    )


def _build_rows(
    estimands: Iterable[ReportedEstimand], heading_suffix: str, prob: float
) -> list[_TableRow]:
    rows = []
    for estimand in estimands:
        quantity = estimand.quantity
        if quantity.label or heading_suffix:
            heading = f"{quantity.measure.display_name}{estimand.condition_text}{heading_suffix}"
        else:
            heading = estimand.title
        rows.append(_build_row(heading, quantity, prob))
    return rows


def _build_mean_rows(
    estimands: EstimandSet, prob: float
) -> tuple[list[_TableRow], list[_TableRow]]:
    """Return the rows of the typical unit's means and, if they differ, of population averages."""
    model, means = estimands.model, estimands.tabulated_means
    labels = DisplayLabels.from_model(model)
    typical_suffix = f", typical {labels.unit}" if has_distinct_marginal_mean(model) else ""
    return (
        _build_rows(means, typical_suffix, prob),
        _build_rows(
            derive_marginal_estimands(model, means), f", averaged over {labels.units}", prob
        ),
    )


def _build_meta_analysis_rows(estimands: EstimandSet, prob: float) -> list[_TableRow]:
    labels = DisplayLabels.from_model(estimands.model)
    mean_rows, average_rows = _build_mean_rows(estimands, prob)
    contrast_rows = _build_rows(
        estimands.moderator_contrasts + estimands.secondary_estimands, "", prob
    )
    heading = (
        labels.display_name if estimands.tabulated_means[0].condition_text else mean_rows[0].heading
    )
    for prediction in estimands.predictive_estimands:
        label = f"a new {labels.unit} {prediction.quantity.label}".strip()
        mean_rows.append(_build_row(heading, replace(prediction.quantity, label=label), prob))
    if any(mean.is_categorical for mean in estimands.subgroup_means):
        return [*mean_rows, *average_rows, *contrast_rows]
    return [*contrast_rows, *mean_rows, *average_rows]


def _build_longitudinal_rows(estimands: EstimandSet, prob: float) -> list[_TableRow]:
    model = estimands.model
    labels = DisplayLabels.from_model(model)
    conditional_suffix = f", within a {labels.unit}" if has_distinct_marginal_mean(model) else ""
    marginal_suffix = f", averaged over {labels.units}"
    marginal_contrasts = derive_marginal_estimands(model, estimands.moderator_contrasts)
    noncollapsible = [
        item for item in marginal_contrasts if not item.quantity.is_collapsible(model)
    ]
    rows = _build_rows(
        estimands.moderator_contrasts + estimands.secondary_estimands, conditional_suffix, prob
    )
    rows += _build_rows(noncollapsible, marginal_suffix, prob)
    for contrast in marginal_contrasts:
        heading = f"difference in {labels.display_name}{contrast.condition_text}{marginal_suffix}"
        rows.append(_build_marginal_difference_row(heading, contrast.quantity, prob))
    mean_rows, average_rows = _build_mean_rows(estimands, prob)
    rows += average_rows
    if not marginal_contrasts:  # typical subjects add little to the arms' averages
        rows += mean_rows
    return rows


def _build_event_change_row(
    estimand: ReportedEstimand, control: ControlRate, prob: float
) -> _TableRow:
    heading = f"change in events per 1,000{estimand.condition_text}"
    quantity = estimand.quantity
    return _build_row(
        heading, quantity, prob, lambda fit: control.summarize_absolute_effect(fit, quantity, prob)
    )


def _build_marginal_difference_row(heading: str, contrast: Quantity, prob: float) -> _TableRow:
    """Return a row for the difference between the population averages of two arms."""
    return _build_row(
        heading,
        contrast,
        prob,
        lambda fit: summarize_draws(-np.diff(contrast.compute_marginal_draws(fit)), prob),
    )


def _build_heterogeneity_rows(
    fits: Fits, estimands: EstimandSet, prob: float, failures: FailureLog
) -> Iterator[_TableRow]:
    labels = DisplayLabels.from_model(estimands.model)
    is_nested = any(fit.model.predictor.is_nested for fit in fits.values())
    heading = "heterogeneity (SD)" if is_nested else f"between-{labels.level_name} SD"
    if all(map(has_moderators, select_heterogeneous_fits(fits).values())):
        heading = f"residual {heading}"
    nested_labels = {"pop_sd": f"between {labels.units}", "tau_within": f"within {labels.units}"}
    for quantity in list_parameter_quantities(fits):
        if quantity.variable in nested_labels:
            label = nested_labels[quantity.variable] if is_nested else quantity.label
            yield _build_row(heading, replace(quantity, label=label), prob)
    summaries = failures.run_step("I²", lambda: _summarize_i_squared(fits, prob))
    if summaries:
        yield _TableRow(heading, "I², %", lambda fit: summaries.get(id(fit)), None)


def _summarize_i_squared(fits: Fits, prob: float) -> dict[int, Summary]:
    """Summarize the total I² of each fit that has one, keyed by the fit's `id`."""
    summaries = {}
    for fit in fits.values():
        components = compute_i_squared(fit)
        if components:
            summaries[id(fit)] = summarize_draws(components["total"], prob)
    return summaries


def _iter_extra_statistics(
    quantity: Quantity, prob: float
) -> Iterator[tuple[str, Callable[[Fit], str]]]:
    """Yield a label and an entry formatter for each row beneath the parameter `quantity`."""
    measure = quantity.measure
    if quantity.variable == "n_clusters":
        yield "under the prior", lambda fit: _format_prior_cluster_count(fit, prob)
    if measure is UNITLESS_MEASURE or quantity.variable == "theta_new":
        return
    yield "mean (SD)", lambda fit: _format_moments(quantity.summarize_posterior(fit, prob))
    if measure.is_comparative and quantity.label != "intercept":
        event = "ratio above" if measure.is_ratio else "above"
        label = f"P({event} {measure.null_value})"
        yield (
            label,
            lambda fit: format_probability(quantity.summarize_posterior(fit, prob).p_greater),
        )


def _format_prior_cluster_count(fit: Fit, prob: float) -> str:
    cdf = compute_prior_cluster_pmf(fit.model).cumsum()
    return format_integer_interval(*cdf.searchsorted([0.5, (1 - prob) / 2, (1 + prob) / 2]))


def _format_moments(summary: Summary) -> str:
    if np.isnan(summary.sd):
        return ""
    mean, sd = format_numbers((summary.mean, summary.sd), summary.upper - summary.lower)
    return f"{mean} ({sd})"
