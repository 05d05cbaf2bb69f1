"""Writing the files derived from a study's rows. Each set of files is committed together."""

import json
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dpzoo.models.output_directory import check_output_conflicts, stage_output_files
from dpzoo.models.traces.files import save_trace
from dpzoo.sim.execution.replay import Replay
from dpzoo.sim.execution.sample_size import SampleSizes
from dpzoo.sim.identity import to_json_value
from dpzoo.sim.storage.results import Results

from ..formatting.output import escape_latex, format_latex_table, format_markdown_table, write_csv
from . import tables as study_tables
from .latex_tables import format_contrasts_latex, format_summary_latex
from .text import add_decision_rule, format_size_note


def stage_study_files(results: Results) -> AbstractContextManager[Path]:
    """Return a context manager for a staging directory whose files are added to `results`."""
    return stage_output_files(results.directory, "sim", append=True)


def write_results(results: Results, report: bool) -> None:
    with stage_study_files(results) as directory:
        table = study_tables.build_summary_table(results)
        note = add_decision_rule("", table, results)
        write_table(
            directory / "summary", results.summary, table, format_summary_latex(results), note
        )
        if len(results.contrasts):
            table = study_tables.build_contrast_table(results)
            write_table(
                directory / "contrasts",
                results.contrasts,
                table,
                format_contrasts_latex(results),
                add_decision_rule("", table, results),
            )
        _write_rows(results, directory / "replicates.parquet")
    if report:
        from .report import write_report

        with stage_study_files(results) as directory:
            write_report(results, directory)


def write_sample_sizes(sample_sizes: SampleSizes, report: bool) -> None:
    with stage_study_files(sample_sizes.results) as directory:
        write_table(
            directory / "sample_size",
            sample_sizes.all_sizes,
            study_tables.build_size_table(sample_sizes),
            note=f"The smallest n with power {sample_sizes.power:g}. "
            + format_size_note(sample_sizes.results),
        )
        write_csv(sample_sizes.all_powers, directory / "power.csv")
        if report:
            from .report import write_size_report

            write_size_report(sample_sizes, directory)


def write_table(
    stem: Path,
    exact_table: pd.DataFrame,
    rounded_table: pd.DataFrame,
    tex: str = "",
    note: str = "",
) -> None:
    """Write `exact_table` as CSV, and `rounded_table` as Markdown and (unless `tex`) LaTeX.

    `note`, which must hold no user text, follows the rounded table.
    """
    write_csv(exact_table, stem.with_suffix(".csv"))
    markdown, latex = format_markdown_table(rounded_table), format_latex_table(rounded_table)
    if note:
        markdown += f"\n{note}\n"
        latex += rf"\par\smallskip{{\footnotesize {escape_latex(note)}\par}}" + "\n"
    stem.with_suffix(".md").write_text(markdown, encoding="utf-8")
    stem.with_suffix(".tex").write_text(tex or latex, encoding="utf-8")


def check_replay_directory(out: Path | str, methods: Iterable[str]) -> None:
    check_output_conflicts(
        out, "replay", ["data.csv", "truth.json", *build_trace_file_names(methods).values()]
    )


def write_replay(replay: Replay, out: Path) -> None:
    metadata = {"scenario": replay.scenario, "replicate": replay.replicate, "seed": replay.seed}
    with stage_output_files(out, "replay", append=True) as directory:
        truth = json.dumps(to_json_value(metadata | {"truth": replay.truth}), indent=1, default=str)
        (directory / "truth.json").write_text(truth, encoding="utf-8")
        try:
            data = replay.data.to_pandas() if hasattr(replay.data, "to_pandas") else replay.data
            write_csv(pd.DataFrame(data), directory / "data.csv")
        except ValueError, TypeError:  # a user's generator need not return a table
            pd.to_pickle(replay.data, directory / "data.pickle")
        for name, file in build_trace_file_names(replay.traces).items():
            save_trace(replay.traces[name], directory / file)


def build_trace_file_names(methods: Iterable[str]) -> dict[str, str]:
    """Return a file name for each method's trace, unique on case-insensitive file systems too."""
    stems = {name: sanitize_file_stem(name) for name in methods}
    if len({stem.lower() for stem in stems.values()}) < len(stems):
        stems = {name: f"{number}-{stem}" for number, (name, stem) in enumerate(stems.items(), 1)}
    return {name: f"{stem}.nc" for name, stem in stems.items()}


def sanitize_file_stem(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip("_.")[:60] or "unnamed"


def _write_rows(results: Results, path: Path) -> None:
    """Write the rows in chunks, so that memory use does not grow with the number of replicates."""
    frames = chain.from_iterable(map(results.iterate_scenario_rows, range(len(results.scenarios))))
    chunks = (pa.Table.from_pandas(rows, nthreads=1) for rows in frames)
    first_chunk = next(chunks)
    with pq.ParquetWriter(path, first_chunk.schema.remove_metadata()) as writer:
        for chunk in chain([first_chunk], chunks):
            writer.write_table(chunk)
