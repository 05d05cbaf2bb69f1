"""The report's sections on model checks, prior sensitivity and convergence."""

import numpy as np
import pandas as pd

from dpzoo.models.number_format import format_significant

from ..diagnostics.asymmetry import MIN_STUDIES, run_asymmetry_test
from ..diagnostics.predictive_checks import predictive_checks
from ..estimands.fits import get_primary_fit, select_heterogeneous_fits
from ..findings.effect_distribution import describe_downweighted_units
from ..formatting.display import (
    DisplayLabels,
    capitalize_first,
    format_list,
    format_numbers,
    get_fit_title,
)
from ..html.page import Page
from ..plots.chains import plot_trace
from ..plots.columns import IntervalFormatter
from ..plots.funnel import plot_funnel
from ..plots.predictive import plot_predictive
from ..plots.weights import plot_weights
from ..sensitivity.variants import LEAVE_OUT_CHECK
from .content import ReportContent
from .methods import describe_sampling
from .omissions import MIN_UNITS_TO_SHOW_SHAPE, describe_missing_data
from .sensitivity import SENSITIVITY_HEADING, add_refit_results

_MIN_INFLUENCE_ROWS = 5
_MAX_INFLUENCE_ROWS = 25
_MIN_UNITS_TO_CHECK = 3


def add_small_study_section(page: Page, report: ReportContent) -> str | None:
    """Add the test of funnel asymmetry and the funnel plot, or return why they do not apply."""
    labels = report.labels
    result = run_asymmetry_test(report.model, report.prob)
    if not result:
        missing_data = describe_missing_data(report.model, MIN_STUDIES)
        return f"The funnel plot and the test of small-study effects need {missing_data}."
    page.add_heading("Small-study effects")
    page.add_paragraph(result.sentence)
    caption = f"Precise {labels.units} are at the top."
    if report.model.predictor.is_nested:
        caption += f" Each point is the mean of one {labels.unit}'s effects."
    if result.measure.is_comparative and not result.is_adjusted:
        caption += (
            f" In the white area a {labels.unit} is not significant by itself: a gap there "
            "suggests publication bias, and a gap in the grey another cause."
        )
    page.add_figure(plot_funnel(report.fits), caption, "funnel")
    return None


def add_outlier_section(page: Page, report: ReportContent) -> str | None:
    """Add the deletion diagnostics and the weights under t or skew-t effects, or return why not."""
    has_influence = len(report.influence) > 0
    t_names = [name for name, fit in report.fits.items() if fit.model.distribution.has_unit_weights]
    has_weights = report.model.n_units >= _MIN_UNITS_TO_CHECK and bool(t_names)
    if not (has_influence or has_weights):
        missing_data = describe_missing_data(report.model, _MIN_UNITS_TO_CHECK)
        return f"The checks of outliers and influence need {missing_data}."
    page.add_heading("Outliers and influence")
    if has_influence:
        if not report.model.distribution.has_heterogeneity:
            page.add_paragraph(
                f"These checks are of a random-effects model. A large {report.labels.unit} can "
                "move a common effect much further: see the sensitivity analysis."
            )
        page.add_paragraph(_describe_influence(report.influence, report.labels))
        _add_influence_table(page, report)
    if has_weights:
        caption = (
            f"Under {get_fit_title(t_names[0])} a {report.labels.unit} far from the rest is "
            "downweighted. A typical weight is 1, and one well below it marks an outlier."
        )
        is_informative = report.model.n_units >= MIN_UNITS_TO_SHOW_SHAPE or any(
            map(describe_downweighted_units, report.fits.values())
        )
        figure = plot_weights(report.fits, report.prob)
        page.add_figure(figure, caption, "weights", collapsed=not is_informative)
    return None


def _describe_influence(influence: pd.DataFrame, labels: DisplayLabels) -> str:
    names = influence.index.map(labels.format_unit)
    outlying = format_list(names[influence["outlier"]])
    influential = format_list(names[influence["influential"]], conjunction="or")
    outlier_sentence = f"Outliers: {outlying}." if outlying else "No residual indicates an outlier."
    subject = f"Leaving out {influential}" if influential else f"No single {labels.unit}"
    return f"{outlier_sentence} {subject} moves the pooled effect by more than its standard error."


def _add_influence_table(page: Page, report: ReportContent) -> None:
    """Tabulate the flagged units, followed by those with the largest residuals."""
    influence, labels = report.influence, report.labels
    is_flagged = influence["outlier"] | influence["influential"]
    sort_keys = pd.DataFrame({"flagged": is_flagged, "size": influence["residual"].abs()})
    order = sort_keys.sort_values(["flagged", "size"], ascending=False).index
    row_count = min(max(_MIN_INFLUENCE_ROWS, is_flagged.sum()), _MAX_INFLUENCE_ROWS)
    rows = influence.loc[order[:row_count]]
    pooled = report.findings.estimands.overall_means[0].quantity.summarize_posterior(
        get_primary_fit(report.fits), report.prob
    )
    _, measure = report.model.likelihood.classical_estimates
    column = IntervalFormatter(measure, [(pooled.median, pooled.lower, pooled.upper)])
    table = {
        capitalize_first(labels.unit): rows.index.astype(str),
        "Residual": rows["residual"].map("{:z.1f}".format).to_numpy(),
        f"Pooled {labels.display_name} without it": list(map(column.format_value, rows["without"])),
        "Shift, in SEs": rows["shift"].map("{:z.1f}".format).to_numpy(),
    }
    caption = (
        f"The most extreme {labels.units}, each left out in turn, by REML. A residual is the "
        f"distance from what the others predict, in SDs. With all {labels.units}, the pooled "
        f"{labels.display_name} is {column.format_value(influence.attrs['pooled'])}."
    )
    page.add_table(pd.DataFrame(table), caption)


def add_model_fit_section(page: Page, report: ReportContent) -> str | None:
    """Add the leave-one-out comparison and the posterior predictive checks, or return why not."""
    labels, comparison = report.labels, report.predictive_fit
    checks = predictive_checks(report.fits).reset_index()
    has_checks = report.model.n_units >= _MIN_UNITS_TO_CHECK and len(checks) > 0
    if not (comparison or has_checks):
        missing_data = describe_missing_data(report.model, _MIN_UNITS_TO_CHECK, needs_errors=False)
        return f"The checks of fit to the data need {missing_data}."
    page.add_heading("Fit to the data")
    if comparison:
        page.add_paragraph(comparison.sentence)
        with page.add_collapsed_section("The leave-one-out comparison"):
            caption = (
                f"elpd sums each {labels.unit}'s log predictive density given the others, and "
                "higher is better; elpd_diff is the difference from the best, and dse its standard "
                "error."
            )
            page.add_table(comparison.table.round(2).reset_index(), caption)
    if has_checks:
        caption = (
            f"The observed values in order, against replicates of the same {labels.units} with new "
            "effects from each fitted model. Points far outside a band indicate lack of fit."
        )
        failure_count = checks["failed"].sum()
        is_informative = failure_count or report.model.n_units >= MIN_UNITS_TO_SHOW_SHAPE
        figure = plot_predictive(report.fits, report.prob)
        page.add_figure(figure, caption, "predictive", collapsed=not is_informative)
        caption = f"Posterior predictive checks: {failure_count or 'none'} of {len(checks)} failed"
        page.add_table(_format_predictive_checks(checks), caption, collapsed=True)
    return None


def _format_predictive_checks(checks: pd.DataFrame) -> pd.DataFrame:
    """Format `checks` as text, with one precision for each statistic across the fits."""
    table = checks.drop(columns="failed")
    value_columns = ["observed", "lower", "upper"]
    values = checks[value_columns].to_numpy()
    ranges = pd.Series(np.ptp(values, axis=1))
    min_ranges = ranges.groupby([checks["quantity"], checks["statistic"]]).transform("min")
    table[value_columns] = list(map(format_numbers, values, min_ranges, strict=True))
    table["p_value"] = checks["p_value"].map("{:.3f}".format)
    table[""] = checks["failed"].map({True: "failed", False: ""})
    return table


def add_sensitivity_section(page: Page, report: ReportContent) -> None:
    """Add the sensitivity analysis, or the reason that there is none."""
    result = report.sensitivity
    page.add_heading(SENSITIVITY_HEADING)
    if not result:
        page.add_paragraph(report.sensitivity_summary)
        return
    page.add_bullets(result.sentences)
    method = (
        "These refits are short runs of the compiled sampler, or the fit's draws reweighted, so "
        "their interval limits are accurate to about a tenth of a posterior SD; borderline cases "
        "may have been run in full. The command dpzoo sensitivity gives each the accuracy of a "
        "full fit"
    )
    if not (result.table["check"] == LEAVE_OUT_CHECK).any():
        method += f", and also leaves out each {report.labels.unit} in turn"
    with page.add_collapsed_section("Every refit"):
        page.add_paragraph(f"{method}.")
        add_refit_results(page, result)


def add_convergence_section(page: Page, report: ReportContent) -> None:
    """Add the sampler's settings, the trace plots and the convergence statistics."""
    page.add_heading("Convergence")
    page.add_paragraph(describe_sampling(report.fits))
    summary = report.summary
    table = summary[["estimand", "method"]].copy()
    table["R-hat"] = summary["rhat"].map("{:.3f}".format, na_action="ignore")
    table["bulk ESS"] = summary["ess_bulk"].map("{:,.0f}".format, na_action="ignore")
    table["tail ESS"] = summary["ess_tail"].map("{:,.0f}".format, na_action="ignore")
    table["MCSE of the mean"] = summary["mcse_mean"].map(
        lambda mcse: format_significant(mcse, 2), na_action="ignore"
    )
    with page.add_collapsed_section("The chains, R-hat and effective sample sizes"):
        variables = (
            ["pop_mean", "pop_sd"] if select_heterogeneous_fits(report.fits) else ["pop_mean"]
        )
        figure = plot_trace(report.fits, variables)
        page.add_figure(figure, "Each colour is a chain. They should overlap, and show no trend.")
        page.add_table(table)
