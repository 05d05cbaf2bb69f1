"""The work of one task: fit an outcome, and build its rows, its section and its files."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.io.outcomes import OutcomeData
from dpzoo.models.messages import Diagnostic
from dpzoo.models.results import Fit
from dpzoo.models.serialization import convert_to_datatree
from dpzoo.models.traces.files import save_trace

from ..diagnostics import failures
from ..estimands.classical import classical
from ..formatting.display import capitalize_first
from ..html.grid import GridRow
from ..html.page import Page
from .outcome_section import add_outcome_section, get_result_name
from .outcome_warnings import list_data_warnings, list_result_warnings, merge_warnings
from .records import Record, build_record
from .results import OutcomeResults, Result, ReviewSettings, fit_outcome
from .summary_table import format_effect, iter_outcome_rows


@dataclass(frozen=True, eq=False)
class OutcomeReport:
    """One outcome's part of the review. `traces` are keyed by the stem of their file.

    `summaries` has each result's name and effect as text. If the outcome failed, `reason` says why.
    """

    name: str
    comparison: str
    records: list[Record]
    grid_rows: list[GridRow]
    section: Page
    summaries: list[tuple[str, str]] = field(default_factory=list)
    classical_tables: list[pd.DataFrame] = field(default_factory=list)
    traces: dict[str, Fit] = field(default_factory=dict)
    reason: str = ""


def report_outcome(
    source: OutcomeData,
    stem: str,
    control_risk: float | None,
    settings: ReviewSettings,
    output_directory: Path | None,
) -> OutcomeReport:
    """Analyse `source`, and write its files, whose names start with `stem`.

    An error in the analysis becomes the report's `reason`, so that the other outcomes continue.
    """
    try:
        if source.error:
            raise source.error
        outcome = fit_outcome(source, settings)
        report = _build_report(outcome, stem, control_risk, output_directory is not None)
    except InputError as error:
        return _report_failure(source, stem, format_reason(error))
    except Exception as error:
        failures.logger.info("the outcome %s failed", source.name, exc_info=True)
        return _report_failure(
            source, stem, f"The analysis failed ({type(error).__name__}: {error})."
        )
    if output_directory:
        report.section.write_figures(output_directory)
        for name, fit in report.traces.items():
            save_trace(convert_to_datatree(fit), output_directory / f"{name}.nc")
    return report


def format_reason(error: InputError) -> str:
    """Put the causes and remedies of `error` on one line."""
    text = str(error).replace("Cannot use the data:\n  - ", "").replace("\n  - ", "; ")
    text = text.replace(":\n    ", ": ").replace("\n    ", "; ").replace("\n", ". ")
    return f"{capitalize_first(text).removesuffix('.')}."


def _report_failure(source: OutcomeData, stem: str, reason: str) -> OutcomeReport:
    section = Page(source.name)
    section.add_subheading(source.name, stem)
    section.add_warnings([f"Not analysed. {reason}"])
    record = {"outcome": source.name, "comparison": source.comparison, "reason": reason}
    row = GridRow([[source.name], [f"Not analysed. {reason}"]], "main", stem)
    return OutcomeReport(source.name, source.comparison, [record], [row], section, reason=reason)


def _build_report(
    outcome: OutcomeResults, stem: str, control_risk: float | None, has_files: bool
) -> OutcomeReport:
    source, results = outcome.source, outcome.results
    data_warnings = list_data_warnings(outcome)
    labels = {"outcome": source.name, "comparison": source.comparison}
    records, warnings, summaries, classical_tables, traces = [], [], [], [], {}
    for index, result in enumerate(results, 0 if outcome.overall else 1):
        name = f"{stem}-{result.level}-{index}" if index else stem
        texts = list_result_warnings(result)
        variants = {name: result}
        if remaining := result.without_high_risk:
            variants[f"{name}-without-high-risk"] = remaining
        for variant_name, variant in variants.items():
            for position, (effects, fit) in enumerate(variant.fits.items()):
                traces[f"{variant_name}-{effects}" if position else variant_name] = fit
            if variant.is_estimable and not variant.is_single_study:
                classical_tables.append(_tabulate_classical(source, variant, variant is remaining))
        record = build_record(outcome, result, control_risk)
        if record.get("is_capped"):
            texts.append(str(Diagnostic("warning", "reviews.capped_risk")))
        warnings.append(texts)
        records.append(
            labels | record | {"warnings": " ".join([*data_warnings, *texts]), "trace": name}
        )
        summaries.append((get_result_name(outcome, result), ", ".join(format_effect(result))))
    section = Page(source.name)
    section.add_subheading(source.name, stem)
    section_warnings = [*data_warnings, *merge_warnings(outcome, warnings)]
    figure_name = f"{stem}-forest" if has_files else ""
    add_outcome_section(section, outcome, records, section_warnings, traces, figure_name)
    grid_rows = list(iter_outcome_rows(outcome, records, warnings, data_warnings, stem))
    return OutcomeReport(
        source.name,
        source.comparison,
        records,
        grid_rows,
        section,
        summaries,
        classical_tables,
        traces,
    )


def _tabulate_classical(source: OutcomeData, result: Result, is_restricted: bool) -> pd.DataFrame:
    table = classical(result.model, result.prob, estimators="all")
    keys = {
        "outcome": source.name,
        "level": result.level,
        "subgroup": result.subgroup,
        "without_high_risk": is_restricted,
        "scale": table.attrs["scale"],
    }
    return pd.DataFrame(keys, table.index).join(table)
