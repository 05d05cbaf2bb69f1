"""The layout of a study, a sample-size search and a replay in a terminal."""

from collections.abc import Iterable, Iterator

import pandas as pd

from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.execution.replay import Replay
from dpzoo.sim.execution.sample_size import SampleSizes
from dpzoo.sim.storage.results import Results

from ..formatting.output import format_bullets, format_text_table, wrap_paragraph
from . import tables as study_tables
from .text import (
    add_decision_rule,
    describe_design,
    format_size_note,
    format_study_size,
    get_title,
    list_notes,
    list_warnings,
)

MAX_PRINTED_ROWS = 200
PRINTED_MEASURES = ("bias", "emp_se", "rmse", "post_sd", "alci", "coverage", "power")


def format_results(
    results: Results, *tables: tuple[str, pd.DataFrame], remarks: Iterable[str] = ()
) -> str:
    """Format a study for the terminal: its design, then the captioned `tables` or the defaults."""
    blocks = [
        wrap_paragraph(f"{get_title(results)} ({format_study_size(results)})"),
        format_bullets(describe_design(results), "- "),
    ]
    for caption, table in tables or _build_default_tables(results):
        blocks += [
            wrap_paragraph(add_decision_rule(caption, table, results)),
            _format_truncated_table(table),
        ]
    blocks.append(_format_remarks(results, *remarks, *list_notes(results)))
    return "\n\n".join(filter(None, blocks))


def format_sample_sizes(sample_sizes: SampleSizes) -> str:
    results = sample_sizes.results
    blocks = [
        f"{get_title(results)}: the smallest n with power {sample_sizes.power:g}",
        format_bullets(describe_design(results, omitted_key="n"), "- "),
        _format_truncated_table(study_tables.build_size_table(sample_sizes)),
        _format_remarks(results, format_size_note(results)),
    ]
    return "\n\n".join(blocks)


def format_replay(replay: Replay) -> str:
    rows = replay.rows
    columns = ["method", "estimand", "truth", "estimate", "post_sd", "lower", "upper", "p_greater"]
    diagnostics = rows.melt("method", ["problems", "warnings"])[
        ["method", "value"]
    ].drop_duplicates()
    lines = [
        f"Warning: {name}: {text}" for name, text in diagnostics.itertuples(index=False) if text
    ]
    lines += [
        f"{name} failed: {type(error).__name__}: {error}" for name, error in replay.failures.items()
    ]
    heading = (
        f"Replicate {replay.replicate} of {format_label(replay.scenario)}; fitted with "
        f"seed {replay.seed}"
    )
    blocks = [
        wrap_paragraph(heading),
        format_text_table(rows[columns]),
        format_bullets(lines, "- "),
    ]
    return "\n\n".join(filter(None, blocks))


def _build_default_tables(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    summary = study_tables.build_summary_table(results, PRINTED_MEASURES, include_mcse=False)
    yield f"Performance. {format_max_mcse(results.summary)}", summary
    if len(results.contrasts):
        contrasts = study_tables.build_contrast_table(results, include_mcse=False).drop(
            columns="reference"
        )
        yield f"Against {results.config['reference']}, on the same data sets.", contrasts


def format_max_mcse(summary: pd.DataFrame) -> str:
    max_mcse = {name: summary[f"{name}_mcse"].max() for name in ("alci", "coverage", "power")}
    listed = ", ".join(f"{mcse:.2g} ({name})" for name, mcse in max_mcse.items() if pd.notna(mcse))
    return f"Monte Carlo errors are at most {listed}; summary.csv has them all." if listed else ""


def _format_truncated_table(table: pd.DataFrame) -> str:
    omitted_count = len(table) - MAX_PRINTED_ROWS
    footer = f"\n... and {omitted_count:,} more rows in the CSV file" if omitted_count > 0 else ""
    return format_text_table(table.head(MAX_PRINTED_ROWS)) + footer


def _format_remarks(results: Results, *remarks: str) -> str:
    warnings = [f"Warning: {line}" for line in list_warnings(results)]
    return format_bullets([*remarks, *warnings], "- ")
