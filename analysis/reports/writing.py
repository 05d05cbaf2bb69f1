"""Writing a report's traces, tables and page to its output directory."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from dpzoo.models.output_directory import check_output_conflicts, stage_output_files

from ..diagnostics.failures import FailureLog
from ..estimands.fits import Fits
from ..formatting.output import write_csv
from ..html.page import Page
from .traces import validate_fit_names, write_traces

# By the stem of its CSV file, a function that returns a table, or None if it does not apply.
type TableBuilders = Mapping[str, Callable[[], pd.DataFrame | None]]


def write_report_files(
    output_directory: Path | str,
    command: str,
    file_names: Iterable[str],
    *,
    fits: Fits,
    input_traces: Mapping[str, Any],
    table_builders: TableBuilders,
    build_page: Callable[[list[str]], Page],
    failures: FailureLog,
) -> Path:
    """Replace the files of `command`, once all are written, and return the page's path.

    `file_names` are checked for conflicts first. `build_page` takes the names of the CSV files. It
    is called last, so that the page can list every step in `failures`.
    """
    validate_fit_names(fits)
    check_output_conflicts(output_directory, command, file_names)
    with stage_output_files(output_directory, command) as directory:
        write_traces(fits, input_traces, directory, failures)
        for name, build_table in table_builders.items():
            table = failures.run_step(f"{name}.csv", build_table)
            if table is not None:
                write_csv(table, directory / f"{name}.csv")
        table_files = sorted(path.name for path in directory.glob("*.csv"))
        build_page(table_files).write(directory / "report.html")
    return Path(output_directory) / "report.html"
