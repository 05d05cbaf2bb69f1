"""Time dpzoo's commands and analysis steps on small and large data."""

import argparse
import multiprocessing
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpzoo as dz
from benchmarks import datasets, markdown, scaling, workflows
from benchmarks.datasets import BASIC_DATASETS, EXTENDED_DATASETS, Dataset
from benchmarks.feature_timing import TimingRow, time_call, time_dpzoo_command, time_fit
from dpzoo.analysis.formatting.output import write_csv
from dpzoo.models.engines import sample_posterior
from dpzoo.models.frequentist import has_classical_estimates
from dpzoo.models.output_directory import stage_output_files
from dpzoo.models.results import Fit

COMMANDS = ("--help", "data bcg", "fit bcg", "sensitivity bcg", "changepoint nile")
BASIC_REAL_DATASETS = [datasets.make_bundled_dataset(name) for name in BASIC_DATASETS]
EXTENDED_SIMULATED_DATASETS = [simulated for _, simulated, _ in EXTENDED_DATASETS]
SMALL_DATASETS = [*BASIC_REAL_DATASETS, *(real for real, _, _ in EXTENDED_DATASETS)]
LARGE_DATASETS = [datasets.make_two_arm_dataset(1500), *reversed(EXTENDED_SIMULATED_DATASETS)]
TYPICAL_LARGE_DATASETS = [
    dataset for dataset in LARGE_DATASETS if dataset.name.endswith(("counts", "rates", "moderator"))
]
WIDE_DATASETS = [
    datasets.add_noise_covariates(datasets.make_location_dataset(10_000), 20),
    datasets.add_noise_covariates(datasets.make_longitudinal_dataset(2400), 20),
]
RHO_DATASETS = [
    replace(dataset, name=f"{dataset.name}, rho", options={"rho": 0.6})
    for dataset in (*SMALL_DATASETS, *LARGE_DATASETS)
    if dataset.name.endswith("nested")
]
WRITER_METHODS = {"csv": "to_csv", "xlsx": "to_excel", "dta": "to_stata"}
SERIES_GENERATORS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "normal": lambda rng, level: rng.normal(level),
    "spread": lambda rng, level: rng.normal(0, level),
    "count": lambda rng, level: rng.poisson(3 * level),
}

type BenchmarkJob = Callable[[], Iterator[TimingRow]]


def time_commands() -> Iterator[TimingRow]:
    with tempfile.TemporaryDirectory() as output_directory:
        for arguments in (*COMMANDS, f"fit bcg --out {output_directory}"):
            task = f"`dpzoo {arguments.replace(output_directory, 'DIR')}`"
            yield time_dpzoo_command("a new process", task, arguments.split())


def time_cold_fit(dataset: Dataset) -> Iterator[TimingRow]:
    """Time `dpzoo fit` with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        yield _time_fit_command(dataset, "first `dpzoo fit`", NUMBA_CACHE_DIR=cache_directory)


def time_warm_fit(dataset: Dataset) -> Iterator[TimingRow]:
    """Time `dpzoo fit` with its samplers already compiled."""
    _compile_samplers(dataset)
    yield _time_fit_command(dataset, "`dpzoo fit`")


def _time_fit_command(dataset: Dataset, task: str, **environment: str) -> TimingRow:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        dataset.load_frame().to_csv(path, index=False)
        options = [f"--{name}={value}" for name, value in dataset.options.items()]
        arguments = ["fit", path, "--seed=1", *options]
        return time_dpzoo_command(dataset.name, task, arguments, **environment)


def _compile_samplers(dataset: Dataset) -> None:
    """Sample `dataset` itself, because large DP and mixture models compile additional moves."""
    for model in dataset.build_models().values():
        sample_posterior(model, draws=10, chains=1, seed=1)


def time_analysis(dataset: Dataset) -> Iterator[TimingRow]:
    """Time the default fits of `dpzoo fit`, their report, and then the report's main steps."""
    _compile_samplers(dataset)
    fits: dict[str, Fit] = {}
    for model in dataset.build_models().values():
        yield time_fit(dataset.name, model, fits)
    with tempfile.TemporaryDirectory() as output_directory:
        steps: dict[str, Callable[[dict[str, Fit]], object]] = {
            "report": lambda fits: dz.Report(fits).write(output_directory),
            "compare": dz.compare,
            "predict": dz.predict,
            "outliers": dz.outliers,
            "predictive checks": dz.predictive_checks,
            "findings": lambda fits: dz.findings(fits).text(),
        }
        for task, function in steps.items():
            copies = {name: replace(fit) for name, fit in fits.items()}  # without memoized results
            yield time_call(dataset.name, task, partial(function, copies))


def time_file_reading() -> Iterator[TimingRow]:
    with tempfile.TemporaryDirectory() as directory:
        for unit_count, (extension, method_name) in product((20, 10_000), WRITER_METHODS.items()):
            dataset = datasets.make_binary_dataset(unit_count)
            path = Path(directory) / f"data.{extension}"
            write_frame = getattr(dataset.load_frame().set_index("study"), method_name)
            write_frame(path)
            dz.read(path)  # excludes import time from the measurement
            yield time_call(dataset.name, f"read {extension}", partial(dz.read, path))


def time_classical_estimators() -> Iterator[TimingRow]:
    small_dataset = datasets.make_binary_dataset(20)
    for dataset in (small_dataset, *EXTENDED_SIMULATED_DATASETS, WIDE_DATASETS[0]):
        model = dataset.build_model("normal")
        if has_classical_estimates(model.likelihood):
            dz.classical(dataset.build_model("normal"))  # excludes import time from the measurement
            yield time_call(dataset.name, "classical", partial(dz.classical, model))


def time_change_points() -> Iterator[TimingRow]:
    for length, (family, draw_series) in product((100, 10_000, 10**6), SERIES_GENERATORS.items()):
        level = np.where(np.arange(length) < length // 3, 1.0, 2.0)
        y = draw_series(np.random.default_rng(length), level)
        dz.ChangePoint(y[:100], family=family).fit()  # excludes import time from the measurement
        model = dz.ChangePoint(y, family=family)
        yield time_call(f"{length} values", f"change points, {family}", model.fit)


# The slowest jobs come first, so that the workers finish at about the same time.
JOB_GROUPS: dict[str, list[BenchmarkJob]] = {
    "wide": [partial(time_analysis, dataset) for dataset in WIDE_DATASETS],
    "sensitivity": [
        partial(workflows.time_sensitivity, make_dataset)
        for make_dataset in (datasets.make_longitudinal_dataset, datasets.make_location_dataset)
    ],
    "network": [workflows.time_networks],
    "review": [workflows.time_reviews],
    "design": [workflows.time_trial_designs],
    "selection": [workflows.time_selection_models],
    "rho": [
        partial(time_task, dataset)
        for dataset in RHO_DATASETS
        for time_task in (time_analysis, time_warm_fit)
    ],
    "large": [partial(time_analysis, dataset) for dataset in TYPICAL_LARGE_DATASETS],
    "small": [partial(time_analysis, dataset) for dataset in BASIC_REAL_DATASETS],
    "commands": [
        time_commands,
        *(partial(time_warm_fit, dataset) for dataset in BASIC_REAL_DATASETS),
    ],
    "changepoint": [time_change_points],
    "reading": [time_file_reading],
    "classical": [time_classical_estimators],
    "extended": [
        partial(time_analysis, dataset)
        for dataset in (*LARGE_DATASETS, *SMALL_DATASETS)
        if dataset not in (*TYPICAL_LARGE_DATASETS, *BASIC_REAL_DATASETS)
    ],
    "large-commands": [
        partial(time_warm_fit, dataset) for dataset in (*WIDE_DATASETS, *LARGE_DATASETS)
    ],
    "compilation": [
        partial(time_cold_fit, dataset) for dataset in (*BASIC_REAL_DATASETS, SMALL_DATASETS[-1])
    ],
    "growth": [
        partial(scaling.measure_scaling, make_dataset) for make_dataset in BASIC_DATASETS.values()
    ],
}
# Each takes minutes, and runs only if `--only` names it.
OPTIONAL_GROUPS = ("extended", "large-commands", "compilation", "growth")


def run_job(job: BenchmarkJob) -> list[TimingRow]:
    warnings.simplefilter("ignore", dz.ConvergenceWarning)  # the scaling runs are short by design
    rows = []
    for row in job():
        print(*row.values(), sep="  ", file=sys.stderr, flush=True)
        rows.append(row)
    return rows


def run_groups(groups: list[str], workers: int) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Return the tables, keyed by file stem, and a message for each job that failed.

    A failed job does not stop the others.
    """
    rows_by_table: dict[str, list[TimingRow]] = {}
    failures = []
    with ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        futures = [
            (group, pool.submit(run_job, job)) for group in groups for job in JOB_GROUPS[group]
        ]
        for group, future in futures:
            if error := future.exception():
                traceback.print_exception(error)
                failures.append(f"A job in group {group} failed: {error!r}.")
            else:
                table_name = "growth" if group == "growth" else "features"
                rows_by_table.setdefault(table_name, []).extend(future.result())
    return {name: pd.DataFrame(rows) for name, rows in rows_by_table.items()}, failures


def _format_cell(value: Any) -> Any:
    return markdown.format_number(value) if isinstance(value, int | float) else value


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/features"))
    parser.add_argument(
        "--only",
        nargs="+",
        choices=JOB_GROUPS,
        default=[group for group in JOB_GROUPS if group not in OPTIONAL_GROUPS],
        help=f"the groups to run; default: all but {', '.join(OPTIONAL_GROUPS)}",
    )
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    frames, failures = run_groups(options.only, options.workers)
    paragraphs = [f"dpzoo {dz.__version__} was timed {markdown.describe_environment()}.", *failures]
    for frame in frames.values():
        paragraphs.append(markdown.format_table(frame.map(_format_cell), label_column_count=2))
    text = "\n\n".join(paragraphs) + "\n"
    with stage_output_files(options.out, "benchmarks.features") as output_directory:
        (output_directory / "features.md").write_text(text, encoding="utf-8")
        for name, frame in frames.items():
            write_csv(frame, output_directory / f"{name}.csv")
    print(text)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
