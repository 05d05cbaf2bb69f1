"""Measure how the simulation harness scales, on Table 1: `python -m benchmarks.harness`.

It needs two idle cores and about two minutes. With `--replicates 1000` it measures the full table.
"""

import argparse
import json
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

FULL_REPLICATES = 1000
BARRIER_TIMEOUT = 300  # seconds
SPAWN_CONTEXT = multiprocessing.get_context("spawn")


class HarnessTiming(NamedTuple):
    """`wall_seconds` includes imports and tables; `fitting_seconds` is summed over the workers."""

    workers: int
    replicates: int
    wall_seconds: float
    fitting_seconds: float
    report_seconds: float
    worker_mb: float
    parent_mb: float

    @property
    def overhead_seconds(self) -> float:
        """The time per worker that is not spent building or sampling a model."""
        return self.wall_seconds - self.fitting_seconds / self.workers


def time_baseline(replicates: int, barrier: Any) -> float:
    """Time Table 1's fits in a loop without the harness, once all processes reach `barrier`."""
    # A top-level import would load dpzoo before `time_harness` starts its timer.
    from benchmarks.cases import prepare_table1_fits

    fits = prepare_table1_fits(replicates)
    barrier.wait(BARRIER_TIMEOUT)
    start = time.perf_counter()
    for fit in fits:
        fit()
    return time.perf_counter() - start


def measure_baseline_throughput(process_count: int, replicates: int) -> float:
    """Return the replicates of Table 1 per second that independent processes complete."""
    with (
        SPAWN_CONTEXT.Manager() as manager,
        ProcessPoolExecutor(process_count, SPAWN_CONTEXT) as pool,
    ):
        barrier = manager.Barrier(process_count)
        futures = [pool.submit(time_baseline, replicates, barrier) for _ in range(process_count)]
        return sum(replicates / future.result() for future in futures)


def time_harness(workers: int, replicates: int, include_report: bool) -> HarnessTiming:
    """Run Table 1 through the harness. The imports are local because their time is measured."""
    peak_bytes = {"worker": 0, "parent": 0}
    threading.Thread(target=_monitor_memory, args=(peak_bytes,), daemon=True).start()
    start = time.perf_counter()
    from dpzoo.analysis.studies.files import write_results
    from dpzoo.sim.config.preflight import run_preflight_checks
    from dpzoo.sim.config.study import read_study
    from dpzoo.sim.execution.runner import open_runner
    from dpzoo.sim.storage.results import Results
    from dpzoo.sim.storage.store import build_record

    study = read_study("table1").replace(replicates=replicates)
    record = build_record(study, run_preflight_checks(study))
    with tempfile.TemporaryDirectory() as output_directory:
        with open_runner(study, output_directory, workers=workers, progress=False) as runner:
            runner.store.write_record(record)
            runner.run_missing_fits(study)
            results = Results(runner.store, record)
            write_results(results, report=False)
        wall_seconds = time.perf_counter() - start
        worker_mb, parent_mb = peak_bytes["worker"] / 1e6, peak_bytes["parent"] / 1e6
        if include_report:
            from dpzoo.analysis.studies.report import write_report

            write_report(results, Path(output_directory))
    report_seconds = time.perf_counter() - start - wall_seconds
    return HarnessTiming(
        workers,
        replicates,
        wall_seconds,
        runner.fitting_seconds,
        report_seconds,
        worker_mb,
        parent_mb,
    )


def _monitor_memory(peak_bytes: dict[str, int]) -> None:
    """Update `peak_bytes` with the maximum resident memory of this process and of any child."""
    parent = psutil.Process()
    while True:
        peak_bytes["parent"] = max(peak_bytes["parent"], parent.memory_info().rss)
        for child in parent.children():
            with suppress(psutil.Error):
                peak_bytes["worker"] = max(peak_bytes["worker"], child.memory_info().rss)
        time.sleep(0.5)


def run_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, SPAWN_CONTEXT) as pool:
        return pool.submit(function, *arguments).result()


def measure_harness(replicates: int) -> dict[str, float]:
    """Return labelled metrics from runs of `replicates` and of a tenth as many."""
    short_replicates = max(replicates // 10, 1)
    # The baseline runs come first because they also populate the compilation cache.
    baseline_replicates = min(2 * short_replicates, 30)
    serial_throughput = measure_baseline_throughput(1, baseline_replicates)
    parallel_throughput = measure_baseline_throughput(2, baseline_replicates)
    serial = run_in_new_process(time_harness, 1, replicates, False)
    parallel = run_in_new_process(time_harness, 2, replicates, True)
    short = run_in_new_process(time_harness, 2, short_replicates, False)

    # Extrapolate linearly from the two run lengths to FULL_REPLICATES.
    factor = (FULL_REPLICATES - replicates) / (replicates - short_replicates)
    extra_seconds = factor * (parallel.wall_seconds - short.wall_seconds)
    extra_overhead = factor * max(parallel.overhead_seconds - short.overhead_seconds, 0)
    full_seconds = parallel.wall_seconds + extra_seconds + parallel.report_seconds
    full_overhead = parallel.overhead_seconds + extra_overhead + parallel.report_seconds

    startup = short.overhead_seconds
    net_speedup = (serial.wall_seconds - startup) / (parallel.wall_seconds - startup)
    overhead_percent = 100 * parallel.overhead_seconds / parallel.wall_seconds
    full_percent = 100 * full_overhead / full_seconds
    return {
        "speedup of two processes without the harness": parallel_throughput / serial_throughput,
        f"one worker, {replicates} replicates (s)": serial.wall_seconds,
        f"two workers, {replicates} replicates (s)": parallel.wall_seconds,
        f"two workers, {short_replicates} replicates (s)": short.wall_seconds,
        "speedup of two workers, start-up included": serial.wall_seconds / parallel.wall_seconds,
        "speedup of two workers, start-up excluded": net_speedup,
        "start-up and tables (s)": startup,
        "figures and report (s)": parallel.report_seconds,
        "overhead of this run on two workers, report excluded (%)": overhead_percent,
        f"overhead at {FULL_REPLICATES} replicates, report included, projected (%)": full_percent,
        "ratio of replicates": replicates / short_replicates,
        "ratio of time, start-up included": parallel.wall_seconds / short.wall_seconds,
        "ratio of time in fits": parallel.fitting_seconds / short.fitting_seconds,
        f"worker memory, {short_replicates} replicates (MB)": short.worker_mb,
        f"worker memory, {replicates} replicates (MB)": parallel.worker_mb,
        f"parent memory, {short_replicates} replicates (MB)": short.parent_mb,
        f"parent memory, {replicates} replicates (MB)": parallel.parent_mb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100, help="replicates in the longer runs")
    parser.add_argument("--json", type=Path, help="also write the metrics to this file")
    options = parser.parse_args()
    if options.replicates < 2:
        parser.error(f"--replicates must be at least 2, got {options.replicates}")
    metrics = measure_harness(options.replicates)
    for name, value in metrics.items():
        print(f"{name:<66}{value:>9.2f}")
    if options.json:
        options.json.write_text(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main()
