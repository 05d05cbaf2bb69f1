"""Running and timing subprocesses."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

DPZOO_EXECUTABLE = Path(sys.executable).with_name("dpzoo")


class ProcessTiming(NamedTuple):
    cpu_seconds: float
    wall_seconds: float


def time_child_processes(function: Callable[[], object]) -> ProcessTiming:
    """Return the CPU time of the processes that `function` waits for, and its wall time."""
    cpu_start, wall_start = _get_child_cpu_seconds(), time.perf_counter()
    function()
    return ProcessTiming(_get_child_cpu_seconds() - cpu_start, time.perf_counter() - wall_start)


def time_command(command: Sequence[str | Path], repeats: int = 2) -> ProcessTiming:
    """Return the fastest of `repeats` runs, the first of which populates the caches."""
    return min(time_child_processes(lambda: run_command(command)) for _ in range(repeats))


def run_command(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Return the standard output, or raise RuntimeError with the last lines of standard error."""
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    if process.returncode:
        program = Path(command[0]).name
        stderr_tail = " ".join(process.stderr.strip().splitlines()[-4:])
        raise RuntimeError(f"{program} exited with status {process.returncode}: {stderr_tail}")
    return process.stdout


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
