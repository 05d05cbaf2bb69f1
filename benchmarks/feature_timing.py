"""The rows of `benchmarks.features`: the CPU time of one call, or of one command."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from benchmarks import processes
from dpzoo.models.engines import sample_posterior
from dpzoo.models.model import Model
from dpzoo.models.results import Fit

type TimingRow = dict[str, Any]


def make_row(dataset_name: str, task: str, cpu_seconds: float) -> TimingRow:
    return {"data": dataset_name, "task": task, "CPU seconds": cpu_seconds}


def time_call(dataset_name: str, task: str, function: Callable[[], object]) -> TimingRow:
    start = time.process_time()
    function()
    return make_row(dataset_name, task, time.process_time() - start)


def time_fit(dataset_name: str, model: Model, fits: dict[str, Fit]) -> TimingRow:
    """Time a default fit of `model`, and add it to `fits` under the name of its effects."""
    start = time.process_time()
    fits[model.effects] = sample_posterior(model, seed=1)
    return make_row(dataset_name, f"fit, {model.effects}", time.process_time() - start)


def time_dpzoo_command(
    dataset_name: str, task: str, arguments: Sequence[object], **environment: str
) -> TimingRow:
    """Time one run of `dpzoo` with `arguments`, in a new process."""
    command = [str(argument) for argument in (processes.DPZOO_EXECUTABLE, *arguments)]
    run = partial(processes.run_command, command, os.environ | environment)
    return make_row(dataset_name, task, processes.time_child_processes(run).cpu_seconds)
