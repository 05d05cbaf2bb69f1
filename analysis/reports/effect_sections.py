"""The report's sections on the units' effects and on their distribution."""

from functools import partial

import pandas as pd

from dpzoo.models.results import Estimand, Fit

from ..estimands import clustering
from ..estimands.comparison import INTERCEPT_NOTE
from ..estimands.fits import get_largest_fit, get_primary_fit, select_heterogeneous_fits
from ..estimands.quantities import Quantity
from ..formatting.display import capitalize_first, format_percent, get_fit_title
from ..html.page import Page
from ..plots.bubble import get_numeric_moderators, plot_bubble
from ..plots.clusters import plot_cluster_count, plot_coclustering
from ..plots.columns import format_interval_column
from ..plots.curves import (
    MAX_SUBJECT_LINES,
    MAX_SUBJECT_PANELS,
    plot_curves,
    plot_subjects,
)
from ..plots.effects import plot_effects
from ..plots.forest import plot_forest
from ..plots.style import MAX_LABELED_ROWS
from .content import ReportContent
from .files import DISTRIBUTION_FIGURES
from .omissions import MIN_UNITS_TO_SHOW_SHAPE

_MIN_UNITS_TO_CLUSTER = 3


def add_unit_section(page: Page, report: ReportContent) -> None:
    """Add the subjects' curves, or the studies' forest plot."""
    add_section = _add_curve_section if report.model.predictor.time_column else _add_forest_section
    add_section(page, report)


def _add_forest_section(page: Page, report: ReportContent) -> None:
    fits, prob, labels = report.fits, report.prob, report.labels
    effect = labels.display_name
    page.add_heading(f"The {labels.units}")
    if get_numeric_moderators(get_largest_fit(fits)):
        caption = (
            f"Each circle is an observed {effect}, with an area in proportion to its weight. "
            f"The lines are the pooled {effect} under each model."
        )
        page.add_figure(plot_bubble(fits, prob), caption, "bubble")
    has_heterogeneity = bool(select_heterogeneous_fits(fits))
    bars = (
        f", and bars are prediction intervals for a new {labels.unit}" if has_heterogeneity else ""
    )
    caption = (
        f"A square is an observed {effect}, with its {format_percent(prob)} confidence interval. "
        f"Diamonds are the pooled {effect} with its credible interval{bars}. "
        "An arrow marks an interval that runs off the plot."
    )
    draw_forest = partial(plot_forest, fits, prob, shrunken=False, favours=report.favours)
    page.add_figure(draw_forest(), caption, "forest", narrow_figure=draw_forest(narrow=True))
    if has_heterogeneity and report.model.predictor.n_rows <= MAX_LABELED_ROWS:
        with page.add_collapsed_section(f"Shrinkage estimates for each {labels.unit}"):
            _add_unit_table(page, report)


def _add_curve_section(page: Page, report: ReportContent) -> None:
    fit, labels, unit_count = get_primary_fit(report.fits), report.labels, report.model.n_units
    page.add_heading("Over time")
    if unit_count > MAX_SUBJECT_LINES:
        plotted_units = f"{MAX_SUBJECT_LINES} of the {labels.format_count(unit_count)}"
    else:
        plotted_units = f"the {labels.units}"
    caption = (
        f"Thick lines are the mean over {labels.units} with "
        f"{get_fit_title(report.findings.primary)}, with "
        f"{format_percent(report.prob)} credible bands. Thin lines are the fitted curves of "
        f"{plotted_units}; extreme ones may fall outside the plot."
    )
    moderators = fit.model.predictor.covariate_space.moderators.values()
    if any(not moderator.levels for moderator in moderators):
        caption += (
            " The thick lines are at typical covariates; the observed means are not adjusted."
        )
    page.add_figure(plot_curves(fit, report.prob), caption, "curves")
    if unit_count <= MAX_LABELED_ROWS:
        with page.add_collapsed_section(f"Estimates for each {labels.unit}"):
            if unit_count <= MAX_SUBJECT_PANELS:
                caption = f"Each {labels.unit}'s data and fitted lines."
                page.add_figure(plot_subjects(report.fits), caption)
            _add_unit_table(page, report)


def _add_unit_table(page: Page, report: ReportContent) -> None:
    """Tabulate each subject's coefficients, or each study's effects including its moderators."""
    fit, labels = get_largest_fit(report.fits), report.labels
    is_longitudinal = bool(fit.model.predictor.time_column)
    effects = report.effects.reset_index()
    if not is_longitudinal:
        effects = effects[effects["note"] != INTERCEPT_NOTE]
    elements = effects["estimand"].str.extract(r"\[(.*)\]")[0].fillna("")
    rows_by_coefficient = effects.groupby(elements) if is_longitudinal else [("", effects)]
    for coefficient, rows in rows_by_coefficient:
        measure = Quantity.from_estimand(fit.model, Estimand("theta", coefficient)).measure
        intervals = rows[["median", "lower", "upper"]].to_numpy()
        effects.loc[rows.index, "text"] = format_interval_column(measure, intervals)
    effects.index = effects[fit.model.unit] + (", " + elements).where(elements != "", "")
    columns = {
        get_fit_title(name): rows["text"] for name, rows in effects.groupby("method", sort=False)
    }
    table = pd.DataFrame(columns, effects.index.unique()).fillna("")
    subject = "coefficients" if is_longitudinal else labels.display_name
    if is_longitudinal and fit.model.predictor.terms:
        subject += " where every fixed term is 0"
    caption = (
        f"Each {labels.unit}'s {subject}, with {format_percent(report.prob)} credible intervals."
    )
    if not is_longitudinal:
        caption += " The observed effects have confidence intervals."
    page.add_table(table.rename_axis(capitalize_first(labels.unit)).reset_index(), caption)


def add_distribution_section(page: Page, report: ReportContent) -> str | None:
    """Add the figures of the random-effects distribution and its clusters, or return why not."""
    fits, labels = report.fits, report.labels
    if not (heterogeneous_fits := select_heterogeneous_fits(fits)):
        return (
            "A common effect has no distribution of effects, so it gives no figure of one, and no "
            "shrinkage estimates, I² or prediction interval."
        )
    if not any(fit.is_identified("theta_new") for fit in heterogeneous_fits.values()):
        return "The distribution of effects is not shown, since only the prior determines it."
    page.add_heading("The random-effects distribution")
    is_informative = report.model.n_units >= MIN_UNITS_TO_SHOW_SHAPE
    if not is_informative:
        page.add_paragraph(
            f"With {labels.format_count(report.model.n_units)}, the shape of this distribution "
            "reflects the model and its priors more than the data."
        )
    means = get_primary_fit(fits).iter_estimands("pop_mean")
    for mean, figure_name in zip(means, DISTRIBUTION_FIGURES, strict=False):
        if mean.element:
            subject = f"{labels.unit}-specific coefficients for {mean.element}"
            condition = "every fixed term is 0"
        else:
            subject = f"true {labels.display_name} across {labels.units}"
            condition = "the moderators are typical"
        if report.model.predictor.terms:
            subject += f", where {condition}"
        figure = plot_effects(fits, report.prob, mean.element or None)
        caption = f"The estimated distribution of the {subject}."
        page.add_figure(figure, caption, figure_name, collapsed=not is_informative)
    for name, fit in fits.items():
        if fit.cluster is not None and report.model.n_units >= _MIN_UNITS_TO_CLUSTER:
            with page.add_collapsed_section(f"The clusters with {get_fit_title(name)}"):
                _add_cluster_figures(page, fit, labels.units)
    return None


def _add_cluster_figures(page: Page, fit: Fit, units: str) -> None:
    page.add_paragraph(
        "A Dirichlet process makes clusters even of normal effects, so by themselves they are no "
        "evidence of subgroups."
    )
    page.add_figure(plot_cluster_count(fit), "The prior and posterior number of clusters.")
    if fit.model.n_units <= clustering.MAX_CLUSTERING_UNITS:
        caption = (
            f"The posterior probability that two {units} share a cluster. The outlines are a point "
            "estimate of the partition; pale squares mean that it is uncertain."
        )
        page.add_figure(plot_coclustering(fit), caption)
