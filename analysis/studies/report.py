"""The reports of a simulation study and of a sample-size search, with their figures as files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from dpzoo.sim.execution.sample_size import SampleSizes
from dpzoo.sim.metrics.measures import TYPE1_ERROR
from dpzoo.sim.storage.results import Results
from dpzoo.sim.storage.store import NESTED_LOOP_FIGURES

from ..formatting.display import capitalize_first, format_percent
from ..html.page import Page
from ..plots.study_curves import (
    Z_95,
    compute_panel_layout,
    get_power_label,
    plot_performance_curves,
)
from ..plots.study_nested_loop import list_nested_loop_estimands, plot_nested_loop
from ..plots.study_zip import plot_zip
from ..plots.style import save_figure
from . import tables as study_tables
from . import text as study_text

MAX_EXPANDED_ROWS = 70
MAX_TABLE_ROWS = 5000
ERROR_BAR_CAPTION = "Bars are 1.96 Monte Carlo errors either side."
# Each set of measures is two tables, to fit the page. The second starts collapsed.
SUMMARY_TABLES = {
    "Bias, intervals and power": ("bias", "alci", "coverage", "power"),
    "Empirical and posterior spread": ("emp_se", "rmse", "post_sd", "post_var"),
}
CONTRAST_TABLES = {
    "Variance, interval length and power": ("var_ratio", "ordering", "alci_ratio", "power_diff"),
    "Error and coverage": ("rmse_ratio", "coverage_diff"),
}


class _Curves(NamedTuple):
    """A figure of the column `measure` of `frame`. Its file's `name` defaults to that."""

    heading: str
    frame: pd.DataFrame
    measure: str
    caption: str
    options: dict[str, Any]
    name: str = ""


def write_report(results: Results, directory: Path) -> None:
    page = _start_page(results, study_text.format_study_size(results))
    page.add_bullets(study_text.list_definitions(results.summary["estimand"]))
    page.add_heading("Summary")
    page.add_bullets(study_text.list_notes(results))
    tables = {
        text: study_tables.build_summary_table(results, names)
        for text, names in SUMMARY_TABLES.items()
    }
    _add_measure_tables(page, results, tables)
    for heading, name, figure, caption in _draw_figures(results):
        if heading:
            page.add_heading(heading)
        page.add_figure(save_figure(figure, directory / name), caption)
    if len(results.contrasts):
        page.add_heading("Contrasts")
        page.add_paragraph(
            f"Each method against {results.config['reference']}, on the same data sets."
        )
        tables = {
            text: study_tables.build_contrast_table(results, names)
            for text, names in CONTRAST_TABLES.items()
        }
        _add_measure_tables(
            page, results, {text: table.drop(columns="reference") for text, table in tables.items()}
        )
    _finish_page(page, results, directory)


def write_size_report(sample_sizes: SampleSizes, directory: Path) -> None:
    results = sample_sizes.results
    page = _start_page(
        results, f"The smallest n with power {sample_sizes.power:g}.", omitted_key="n"
    )
    page.add_bullets(study_text.list_definitions(sample_sizes.sizes["estimand"]))
    page.add_heading("Sample size")
    page.add_table(
        study_tables.build_size_table(sample_sizes), study_text.format_size_note(results)
    )
    page.add_heading("Power")
    rule, powers = study_text.format_decision_rule(results), sample_sizes.powers
    figure = plot_performance_curves(
        powers,
        "power",
        results.varying_keys,
        results.methods,
        label=get_power_label(powers),
        line=sample_sizes.power,
        note=rule,
    )
    caption = (
        f"Power at each n that was tried; the grey line is the target. {rule} {ERROR_BAR_CAPTION}"
    )
    page.add_figure(
        save_figure(figure, directory / "power"),
        caption + _format_omission_note(sample_sizes.powers, results),
    )
    labels = [*results.varying_keys, "method", "estimand", "replicates"]
    page.add_table(
        study_tables.format_measures(sample_sizes.powers, labels, ["power"]),
        f"Every point. {rule}",
        collapsed=True,
    )
    _finish_page(page, results, directory)


def _start_page(results: Results, subtitle: str, omitted_key: str = "") -> Page:
    page = Page(study_text.get_title(results), subtitle)
    page.add_warnings(study_text.list_warnings(results))
    page.add_heading("Design")
    page.add_bullets(study_text.describe_design(results, omitted_key))
    return page


def _finish_page(page: Page, results: Results, directory: Path) -> None:
    page.add_heading("Failed fits")
    caption = "A failed fit is left out of the measures, and its data set is never redrawn."
    page.add_table(results.fits, f"{caption} An unconverged fit stays in.")
    if len(results.failures):
        page.add_table(results.failures.head(20), "The commonest failures.")
    if len(results.warnings):
        page.add_table(results.warnings.head(20), "The commonest warnings.")
    versions = ", ".join(f"{name} {number}" for name, number in results.record["versions"].items())
    page.add_paragraph(f"Run with {versions}.")
    page.write(directory / "report.html")


def _add_measure_tables(page: Page, results: Results, tables: dict[str, pd.DataFrame]) -> None:
    for index, (caption, table) in enumerate(tables.items()):
        caption += ", with Monte Carlo errors in brackets."
        caption = study_text.add_decision_rule(caption, table, results)
        if len(table) > MAX_TABLE_ROWS:
            caption += f" These are the first {MAX_TABLE_ROWS:,} rows; the CSV file has them all."
        page.add_table(
            table.head(MAX_TABLE_ROWS),
            caption,
            collapsed=index > 0 or len(table) > MAX_EXPANDED_ROWS,
        )
    page.add_bullets(
        study_text.list_definitions(name for table in tables.values() for name in table)
    )


def _draw_figures(results: Results) -> Iterator[tuple[str, str, Figure, str]]:
    """Yield each figure with its heading (empty to continue a section), file name and caption."""
    for curves in _list_curves(results):
        frame = curves.frame.dropna(subset=curves.measure)
        if len(frame):
            options: dict[str, Any] = {"label": curves.heading.lower()} | curves.options
            figure = plot_performance_curves(
                frame, curves.measure, results.varying_keys, results.methods, **options
            )
            caption = f"{curves.caption} {ERROR_BAR_CAPTION}{_format_omission_note(frame, results)}"
            yield curves.heading, curves.name or curves.measure, figure, caption
    rule = study_text.format_decision_rule(results)
    estimands = list_nested_loop_estimands(results)
    for name, estimand in zip(NESTED_LOOP_FIGURES, estimands, strict=False):
        caption = (
            f"Every scenario for {estimand}, in order. The steps at the bottom give its "
            "settings, and each line is a method."
        )
        heading = "Nested-loop plot" if name == NESTED_LOOP_FIGURES[0] else ""
        yield heading, name, plot_nested_loop(results, estimand, rule), caption
    if zip_figure := plot_zip(results):
        caption = (
            "The intervals of a few scenarios, with those furthest from the truth at the top. "
            "With nominal coverage the misses start at the dashed line; bias bends the zip."
        )
        yield "Zip plot", "zip", zip_figure, caption


def _list_curves(results: Results) -> list[_Curves]:
    config, summary = results.config, results.summary
    level = config["interval"]
    band = Z_95 * math.sqrt(level * (1 - level) / config["replicates"])
    nominal = f"Exact {format_percent(level)} intervals would fall in the grey band 19 times in 20."
    ratio = f"Mean posterior variance, over that of {config['reference']}, on a log scale."
    rmse = "The root mean squared error of the estimate."
    return [
        *_list_power_curves(results),
        _Curves("Interval length", summary, "alci", "The mean length of the interval.", {}),
        _Curves("Variance ratio", results.contrasts, "var_ratio", ratio, {"line": 1, "log": True}),
        _Curves("Bias", summary, "bias", "The mean of estimate minus truth.", {"line": 0}),
        _Curves("RMSE", summary, "rmse", rmse, {"label": "RMSE"}),
        _Curves("Coverage", summary, "coverage", nominal, {"line": level, "band": band}),
    ]


def _list_power_curves(results: Results) -> list[_Curves]:
    """List the figure of every scenario, and that of the scenarios under the null alone."""
    summary, rule = results.summary, study_text.format_decision_rule(results)
    label, caption = (
        get_power_label(summary),
        "The proportion of data sets that meet the decision rule",
    )
    nominal_rate = 1 - results.config["decision"]["threshold"]
    type1_error = _Curves(
        capitalize_first(TYPE1_ERROR),
        summary[summary["power_type"] == TYPE1_ERROR],
        "power",
        f"{caption} under the null; the grey line is nominal. {rule}",
        {"label": TYPE1_ERROR, "note": rule, "line": nominal_rate},
    )
    if label == TYPE1_ERROR:
        return [type1_error]
    options = {"label": label, "note": rule}
    power = _Curves(capitalize_first(label), summary, "power", f"{caption}. {rule}", options)
    return [power, type1_error._replace(name="type1_error")]


def _format_omission_note(frame: pd.DataFrame, results: Results) -> str:
    complete = compute_panel_layout(frame, results.varying_keys).is_complete
    return "" if complete else " Only some scenarios and methods are shown; see the tables."
