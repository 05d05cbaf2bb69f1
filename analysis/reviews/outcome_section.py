"""One outcome's section of the page: its forest plot, sensitivity analyses and details."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from dpzoo.models.frequentist.inference import compute_prediction_limits
from dpzoo.models.io.risk_of_bias import UNJUDGED
from dpzoo.models.results import Fit

from ..estimands.classical_estimators import (
    COMMON_EFFECT_ESTIMATORS,
    SAFEGUARDED,
    get_estimator_label,
    pool_for_report,
)
from ..findings.classical_results import describe_estimator_notes
from ..formatting.display import capitalize_first, format_percent
from ..html.page import Page
from .forest import plot_outcome
from .records import Record
from .results import MISSING, Interval, OutcomeResults, Result
from .summary_table import create_formatter, format_effect, format_part_name, format_sd

# An export's columns are always the same, and the forest plot shows where each row is counted.
_ROUTINE_NOTES = ("outcome", "arm_columns", "unused_columns", "renamed_columns", "settings_file")
_ROUTINE_EXCLUSIONS = ("subgroup_only", "overall_only")


def add_outcome_section(
    page: Page,
    outcome: OutcomeResults,
    records: Sequence[Record],
    warnings: Sequence[str],
    traces: Mapping[str, Fit],
    figure_name: str,
) -> None:
    """Add the blocks that follow the outcome's heading. Files exist if `figure_name` does."""
    notes = list(_iter_notes(outcome))
    page.add_warnings(warnings)
    page.add_figure(plot_outcome(outcome), _describe_forest(outcome), figure_name)
    page.add_bullets(
        [
            *(text for text, is_exclusion in notes if is_exclusion),
            *_describe_other_models(outcome),
        ]
    )
    if outcome.source.has_judgements:
        _add_risk_of_bias_table(page, outcome, records)
    pooled = [item for item in outcome.results if item.is_estimable and not item.is_single_study]
    with page.add_collapsed_section("Classical estimates and details" if pooled else "Details"):
        if pooled:
            _add_classical_table(page, outcome, pooled)
        page.add_bullets(
            [
                *(text for text, is_exclusion in notes if not is_exclusion),
                *_iter_footnotes(outcome),
                *(
                    _prefix_result_name(
                        outcome, result, f"Priors: {'; '.join(result.model.prior_lines)}."
                    )
                    for result in pooled
                ),
            ]
        )
        if figure_name:
            page.add_file_links("Traces:", [f"{name}.nc" for name in traces])


def get_result_name(outcome: OutcomeResults, result: Result) -> str:
    return "Overall" if result is outcome.overall else format_part_name(result)


def _describe_forest(outcome: OutcomeResults) -> str:
    first = outcome.results[0]
    level = format_percent(first.prob)
    sentences = [
        f"Each study's {first.measure.display_name}, with its {level} confidence interval."
    ]
    if not outcome.overall and len(outcome.parts) > 1:
        scope = "gives no overall result" if outcome.source.pools_subgroups else "pools no studies"
        sentences.append(f"The review {scope} for this outcome, and neither does this analysis.")
    elif first.is_single_study:
        sentences.append("There is one study, so nothing is pooled.")
    if outcome.subgroups_share_studies and outcome.source.pools_subgroups:
        sentences.append("The subgroups share studies, so they are not tested for differences.")
    return " ".join(sentences)


def _iter_notes(outcome: OutcomeResults) -> Iterator[tuple[str, bool]]:
    """Yield the text of each note on reading the data, and whether it is of excluded rows."""
    for note in outcome.results[0].rows.table.notes:
        name = note.code.removeprefix("reading.")
        is_routine = name in _ROUTINE_NOTES or note.fields.get("reason") in _ROUTINE_EXCLUSIONS
        if note.severity == "note" and not (is_routine and outcome.source.is_export):
            yield str(note), name == "excluded_rows"


def _iter_footnotes(outcome: OutcomeResults) -> Iterator[str]:
    """Yield the review's own footnote on each row."""
    for result in outcome.parts or outcome.results:
        subgroup = f", {result.subgroup}" if result.subgroup else ""
        studies, footnotes = result.rows.table.columns["study"], result.rows.details["footnote"]
        yield from (
            f"Footnote on {study}{subgroup}: {footnote}"
            for study, footnote in zip(studies, footnotes, strict=True)
            if footnote
        )


def _prefix_result_name(outcome: OutcomeResults, result: Result, text: str) -> str:
    return f"{get_result_name(outcome, result)}. {text}" if len(outcome.results) > 1 else text


def _describe_other_models(outcome: OutcomeResults) -> Iterator[str]:
    for result in outcome.results:
        if len(result.fits) > 1 and result.is_estimable:
            text = " ".join(result.findings.agreement.describe_agreement())
            yield _prefix_result_name(outcome, result, text)


def _add_risk_of_bias_table(page: Page, outcome: OutcomeResults, records: Sequence[Record]) -> None:
    """Show each result without its high-risk studies, with the numbers removed and unjudged."""
    if not any(record["high_risk_studies"] for record in records):
        rows = outcome.source.overall or outcome.source.by_subgroup
        assert rows is not None
        studies = rows.table.columns["study"]
        unjudged = studies[(rows.details["risk_of_bias"] == UNJUDGED).to_numpy()]
        page.add_paragraph(
            f"No study is judged at high risk of bias, so none is removed. Unjudged: "
            f"{len(set(unjudged))} of {len(set(studies))}."
        )
        return
    table = []
    for result, record in zip(outcome.results, records, strict=True):
        remaining = result.without_high_risk if record["high_risk_studies"] else result
        table.append(
            {
                "Risk of bias": get_result_name(outcome, result),
                "Studies": record["studies"],
                "Removed": record["high_risk_studies"],
                "Unjudged": record["unjudged_studies"],
                "Without high-risk studies": (
                    ", ".join(format_effect(remaining)) if remaining else "No study remains"
                ),
            }
        )
    page.add_table(pd.DataFrame(table))


def _iter_estimates(result: Result) -> Iterator[tuple[str, Interval, float, Interval]]:
    """Yield each method's name, effect, between-study SD and prediction interval."""
    prediction = result.summarize_effect("theta_new") if result.has_heterogeneity else MISSING
    title = f"Bayesian, {result.model.distribution.title}"
    yield title, result.effect, result.between_study_sd, prediction
    for name, estimate in pool_for_report(result.model).items():
        interval, prediction = estimate.compute_confidence_interval(result.prob), MISSING
        if name == SAFEGUARDED:
            limits = compute_prediction_limits(estimate, result.prob, result.data.design[0])
            prediction = interval[0], *limits
        if not math.isnan(interval[0]):
            sd = math.nan if name in COMMON_EFFECT_ESTIMATORS else estimate.tau
            yield capitalize_first(get_estimator_label(name, result.data)), interval, sd, prediction


def _add_classical_table(page: Page, outcome: OutcomeResults, results: Sequence[Result]) -> None:
    measure = results[0].measure
    formatter = create_formatter(measure, [result.effect for result in results])
    indent = "  " if len(outcome.results) > 1 else ""
    rows: list[list[str]] = []
    notes: list[str] = []
    for result in results:
        notes += describe_estimator_notes(result.model, pool_for_report(result.model))
        rows += [[get_result_name(outcome, result), "", "", ""]] if indent else []
        for name, effect, sd, prediction in _iter_estimates(result):
            limits = formatter.format_limits(prediction)
            rows.append([indent + name, formatter.format_interval(effect), format_sd(sd), limits])
    columns = [
        "Method",
        capitalize_first(measure.display_name),
        "Between-study SD",
        "Prediction interval",
    ]
    caption = (
        f"The Bayesian model has {format_percent(results[0].prob)} credible intervals, and the "
        "classical methods confidence intervals."
    )
    page.add_table(pd.DataFrame(rows, columns=columns), caption)
    page.add_bullets(dict.fromkeys(notes))
