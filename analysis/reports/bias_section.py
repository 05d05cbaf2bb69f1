"""The report's sensitivity analysis for publication bias."""

import pandas as pd

from dpzoo.models.frequentist.small_studies import REGRESSION_LABELS, compute_null_variances
from dpzoo.models.likelihoods.selection import SelectionLikelihood
from dpzoo.models.likelihoods.selection_table import has_p_values
from dpzoo.models.measures import Measure
from dpzoo.models.messages import Option

from ..diagnostics.asymmetry import MIN_STUDIES
from ..formatting.display import (
    capitalize_first,
    format_effects,
    format_list,
    format_percent,
)
from ..formatting.model_descriptions import describe_favoured_results
from ..html.page import Page
from ..plots.columns import format_interval_column
from .content import ReportContent
from .omissions import describe_missing_data

_LABELS = {"unadjusted": "no adjustment", "selection": "the selection model", **REGRESSION_LABELS}


def add_bias_section(page: Page, report: ReportContent) -> str | None:
    """Add the table of `adjust_for_bias`, or return why it does not apply."""
    model, table = report.model, report.bias
    if isinstance(model.likelihood, SelectionLikelihood):
        return "The primary model already allows for selection, so it is not adjusted again."
    if table is None:
        missing_data = describe_missing_data(model, MIN_STUDIES)
        if model.n_units >= MIN_STUDIES and not has_p_values(model.likelihood):
            missing_data = "studies that each test an effect, with a standard error"
        return f"The sensitivity analysis for publication bias needs {missing_data}."
    measure, direction = model.likelihood.classical_estimates[1], table["direction"].iloc[0]
    rows = table.dropna(subset="estimate")
    if len(rows) == 1:
        return "This table is too large for a report's selection model; see dz.adjust_for_bias."
    page.add_heading("Sensitivity to publication bias")
    page.add_paragraph(
        f"{summarize_adjustments(table, measure)} Each method rests on assumptions that these "
        "studies cannot confirm, so none of these is the corrected effect."
    )
    intervals = rows[["estimate", "lower", "upper"]].to_numpy()
    columns = {
        "Method": [capitalize_first(_LABELS[name].removeprefix("the ")) for name in rows["method"]],
        f"Pooled {measure.display_name}": format_interval_column(measure, intervals),
        "Shift, in SEs": ["", *map("{:+z.1f}".format, rows["shift"][1:] / rows["se"].iloc[0])],
    }
    has_selection = _has_selection_estimate(table)
    credible = (
        "two rows have {} credible intervals" if has_selection else "row has a {} credible interval"
    )
    caption = (
        f"The first {credible.format(format_percent(report.prob))}, and the others confidence "
        "intervals. A shift is from the first row, in its standard errors. PET and PEESE "
        "extrapolate the funnel plot to a study with a standard error of 0."
    )
    if model.predictor.terms:
        caption += " The effects are at the means of the moderators."
    page.add_table(pd.DataFrame(columns), caption)
    opposite = Option("direction", "less" if direction == "greater" else "greater")
    reason = "as was specified" if report.direction else "the side on which the studies lie"
    weight_text = (
        "The selection model estimates that other results were "
        f"{table['selection_weight'].max():.2g} times as likely to be published as those "
        "significant in that direction. Its prior expects some selection, so it moves the effect a "
        "little even where there is none."
    )
    notes = table[table["note"] != ""].groupby("note", sort=False)["method"]
    page.add_bullets(
        [
            f"Publication was assumed to favour {describe_favoured_results(direction, measure)}, "
            f"{reason}; for the opposite, use {opposite}.",
            *([weight_text] if has_selection else []),
            *(
                f"{capitalize_first(format_list(map(_LABELS.__getitem__, methods)))}: {note}"
                for note, methods in notes
            ),
        ]
    )
    return None


def _has_selection_estimate(table: pd.DataFrame) -> bool:
    return bool(table["selection_weight"].notna().any())


def summarize_adjustments(table: pd.DataFrame, measure: Measure) -> str:
    """State where each method of `adjust_for_bias` moves the pooled effect."""
    rows = table.dropna(subset="estimate")
    unadjusted, *adjusted = format_effects(
        measure, *rows["estimate"], *rows.iloc[0][["lower", "upper"]]
    )
    moves = [
        f"{value} with {_LABELS[name]}"
        for name, value in zip(rows["method"][1:], adjusted, strict=False)
    ]
    return (
        f"If publication was selective, the pooled {measure.display_name} moves from {unadjusted} "
        f"to {format_list(moves)}."
    )


def describe_bias_methods(report: ReportContent) -> str:
    """Return a paragraph for a methods section, given that `report.bias` is a table."""
    assert report.bias is not None
    likelihood, direction = report.model.likelihood, report.bias["direction"].iloc[0]
    favoured = describe_favoured_results(direction, likelihood.classical_estimates[1])
    at_null = "" if compute_null_variances(likelihood) is None else " at no effect"
    regression = "by weighted least squares"
    if report.model.predictor.n_rows > report.model.n_units:
        regression = "with three levels and cluster-robust intervals"
    selection = (
        f"fitted a Bayesian selection model in which results significant in favour of {favoured} "
        "(one-sided p < 0.025) were more likely to be published, with a uniform prior on the "
        "others' relative chance. We also "
    )
    return (
        "As a sensitivity analysis for publication bias, we "
        f"{selection if _has_selection_estimate(report.bias) else ''}regressed the estimates on "
        f"their standard errors{at_null} (PET) and on the squares of those (PEESE), {regression}."
    )
