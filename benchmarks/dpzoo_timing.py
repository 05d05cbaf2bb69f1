"""Timing of dpzoo's compiled samplers, through the calls that a user makes."""

import sys
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks import processes
from benchmarks.cases import BenchmarkCase, prepare_table1_fits
from benchmarks.peers.peer import PilotRun
from benchmarks.results import DPZOO_NAME, EndToEndTiming, RunResult, summarize_run
from dpzoo.models.results import Fit
from dpzoo.sim.config.study import read_study

MIN_SECONDS = 0.5
TABLE1_REPLICATES = 10

END_TO_END_SCRIPT = """
import sys, dpzoo
from dpzoo.models.zoo import MODELS
data = dpzoo.read(sys.argv[1])
print(MODELS[data.attrs["model"]](data, sys.argv[2]).sample(seed=1).posterior["pop_mean"].mean())
"""


class Table1Timing(NamedTuple):
    """The CPU `seconds` of all `fit_count` fits, projected from `timed_fit_count` of them."""

    fit_count: int
    timed_fit_count: int
    seconds: float


def time_case(
    case: BenchmarkCase, seed: int, min_seconds: float = MIN_SECONDS
) -> tuple[RunResult, PilotRun]:
    """Sum default calls of `sample` with successive seeds, until they total `min_seconds`."""
    case.model.sample(draws=10, chains=1, seed=seed)  # loads or compiles the sampler
    runs: list[RunResult] = []
    while not runs or sum(run.total_seconds for run in runs) < min_seconds:
        start = time.process_time()
        fit = case.model.sample(seed=seed + len(runs))
        total_seconds = time.process_time() - start
        note = str(fit.diagnostics[0]) if fit.diagnostics else ""
        runs.append(
            summarize_run(case, DPZOO_NAME, fit.posterior, fit.cpu_seconds, total_seconds, note)
        )
        if len(runs) == 1:
            pilot = _summarize_pilot(case, fit)
    combined = replace(
        runs[0],
        draws=sum(run.draws for run in runs),
        seconds=sum(run.seconds for run in runs),
        total_seconds=sum(run.total_seconds for run in runs),
        ess=sum(run.ess for run in runs),
        note=max(run.note for run in runs),  # non-empty if any run has a note
    )
    return combined, pilot


def time_table1() -> Table1Timing:
    """Time the first `TABLE1_REPLICATES` of every scenario, fitted as the harness fits them."""
    fits = prepare_table1_fits(TABLE1_REPLICATES)
    start = time.process_time()
    for fit in fits:
        fit()
    seconds = time.process_time() - start
    fit_count = len(fits) * read_study("table1").replicates // TABLE1_REPLICATES
    return Table1Timing(fit_count, len(fits), seconds * fit_count / len(fits))


def time_end_to_end(case: BenchmarkCase) -> list[EndToEndTiming]:
    """Time two new processes: one that only samples, as the peers do, and `dpzoo fit`."""
    data, effects = case.dataset_name, case.model.effects
    executable = str(processes.DPZOO_EXECUTABLE)
    commands = {
        DPZOO_NAME: [sys.executable, "-c", END_TO_END_SCRIPT, data, effects],
        f"{DPZOO_NAME} fit": [executable, "fit", data, "--effects", effects, "--seed", "1"],
    }
    return [
        EndToEndTiming(case.name, case.fingerprint, name, *processes.time_command(command))
        for name, command in commands.items()
    ]


def _summarize_pilot(case: BenchmarkCase, fit: Fit) -> PilotRun:
    last_draw = {name: values[0, -1].copy() for name, values in fit.posterior.items()}
    if fit.cluster is None:
        return PilotRun(last_draw, 0, 0.0)
    last_draw["cluster"] = fit.cluster[0, -1].copy()
    alpha_upper = float(np.quantile(case.model.layout.get_parameter(fit.posterior, "alpha"), 0.99))
    return PilotRun(last_draw, int(fit.posterior["n_clusters"].max()), alpha_upper)
