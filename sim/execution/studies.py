"""Running a study or a sample-size search to completion, resuming from any stored rows.

Both functions are context managers. They keep the output directory locked inside the block, so that
the caller can write tables and reports from the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dpzoo.models.errors import InputError
from dpzoo.models.output_directory import check_output_conflicts

from ..arguments import parse_integer, parse_number, parse_path
from ..config.preflight import run_preflight_checks
from ..config.study import StudyLike, load_study
from ..storage.results import Results
from ..storage.store import DERIVED_FILES, build_record
from .resumption import resume_study
from .runner import open_runner
from .sample_size import SampleSizes, SampleSizeSearch, build_size_grid_study

PREFLIGHT_SIZE = 20  # the n at which a sample-size search validates its models


@contextmanager
def run_study(
    source: StudyLike, out: Path | str | None, **runner_options: Any
) -> Iterator[Results]:
    """Run the fits that are not yet stored in `out`. `runner_options` go to `open_runner`."""
    study = load_study(source)
    directory = parse_output_directory(out)
    _check_derived_files(directory)
    models = run_preflight_checks(study)
    with open_runner(study, directory, **runner_options) as runner:
        study = resume_study(study, runner)
        record = build_record(study, models)
        runner.store.write_record(record)
        runner.run_missing_fits(study)
        yield Results(runner.store, record)


@contextmanager
def run_size_search(
    source: StudyLike,
    power: float,
    out: Path | str | None,
    *,
    min_n: int,
    max_n: int,
    details: bool,
    **runner_options: Any,
) -> Iterator[SampleSizes]:
    """Search from `min_n` to `max_n` for `power`. `runner_options` go to `open_runner`."""
    power, directory = parse_number("power", power), parse_output_directory(out)
    min_n, max_n = parse_integer("min_n", min_n), parse_integer("max_n", max_n)
    study = build_size_grid_study(source, power, min_n, max_n)
    _check_derived_files(directory)
    models = run_preflight_checks(
        study.apply_overrides(data={"n": min(max_n, max(min_n, PREFLIGHT_SIZE))})
    )
    with open_runner(study, directory, **runner_options) as runner:
        study = resume_study(study, runner)
        record = build_record(study, models)
        runner.store.write_record(record | {"sample_size": {"power": power}})
        search = SampleSizeSearch(study, runner, Results(runner.store, record), power)
        yield search.find_sizes(details)


def parse_output_directory(out: Any) -> Path | None:
    if out is None:
        return None
    directory = parse_path("out", out)
    if directory.exists() and not directory.is_dir():
        raise InputError(
            f"out must be a directory, but {directory} is a file", code="not_a_directory"
        )
    return directory


def _check_derived_files(directory: Path | None) -> None:
    """Reject a directory with a foreign file that the study would replace or archive."""
    if directory is not None:
        check_output_conflicts(directory, "sim", DERIVED_FILES)
