"""Scheduling of the peers' runs: the time budget of each case, and batching into processes."""

import math
import multiprocessing
import sys
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from itertools import product
from pathlib import Path

from benchmarks.cases import BenchmarkCase
from benchmarks.peers.peer import Peer, PeerTask
from benchmarks.processes import time_child_processes
from benchmarks.results import (
    TARGET_ESS,
    EndToEndTiming,
    PeerResults,
    RunResult,
    make_failed_result,
)
from dpzoo.models.errors import InputError

MAX_END_TO_END_SECONDS = 10  # CPU time of sampling
MIN_RUN_SECONDS = 0.3  # another process's CPU time has a resolution of 0.01 s


def get_budget_fraction(case: BenchmarkCase) -> float:
    """Return the fraction of `--budget` for `case`. Fast cases reach a large ESS in less time."""
    if case.in_table1:
        return 0.1
    is_large = case.model.n_units > 100
    if case.model.distribution.is_clustered:
        return 1.0 if is_large else 0.6
    return 0.5 if is_large else 0.2


def run_peers(
    peers: Sequence[Peer],
    tasks: Sequence[PeerTask],
    end_to_end_tasks: Sequence[PeerTask],
    peer_results: PeerResults,
    path: Path,
    workers: int,
) -> None:
    """Add the runs missing from `peer_results`, and write it to `path` after each batch."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, mp_context=context) as pool:
        batches = _batch_pending_tasks(peers, tasks, peer_results)
        futures = [pool.submit(_run_batch, peer, batch) for peer, batch in batches]
        for future in as_completed(futures):
            peer_results.runs += future.result()
            peer_results.write_json(path)
            for result in future.result():
                print_progress(result)
        _add_end_to_end_timings(pool, peers, end_to_end_tasks, peer_results)
        peer_results.write_json(path)


def print_progress(result: RunResult) -> None:
    outcome = f"{result.ess_per_second:,.1f} ESS/s" if result.draws else result.note
    print(f"{result.sampler:7} {result.case:50} {outcome}", file=sys.stderr, flush=True)


def _batch_pending_tasks(
    peers: Sequence[Peer], tasks: Sequence[PeerTask], peer_results: PeerResults
) -> list[tuple[Peer, list[PeerTask]]]:
    """Batches follow the order of `tasks`, so that the fast cases are saved first."""
    batches: dict[tuple[Peer, Hashable], list[PeerTask]] = {}
    completed = {(run.sampler, run.case) for run in peer_results.runs}
    for task, peer in product(tasks, peers):
        if (peer.name, task.case.name) not in completed and peer.supports_case(task.case):
            batches.setdefault((peer, peer.get_batch_key(task.case)), []).append(task)
    return [(peer, batch) for (peer, _), batch in batches.items()]


def _run_batch(peer: Peer, tasks: Sequence[PeerTask]) -> list[RunResult]:
    """If `peer` raises, record its remaining tasks as failed, so that other batches continue."""
    results: list[RunResult] = []
    try:
        for result in peer.run_tasks(tasks):
            results.append(result)
    except (RuntimeError, OSError, InputError) as error:
        for task in tasks[len(results) :]:
            results.append(make_failed_result(task.case, peer.name, f"failed: {error}"))
    return results


def _add_end_to_end_timings(
    pool: Executor, peers: Sequence[Peer], tasks: Sequence[PeerTask], peer_results: PeerResults
) -> None:
    runs = {(run.sampler, run.case): run for run in peer_results.runs}
    completed = {(timing.sampler, timing.case) for timing in peer_results.end_to_end}
    futures = []
    for peer, task in product(peers, tasks):
        key = (peer.name, task.case.name)
        if key not in completed and runs[key].draws:
            futures.append(pool.submit(_time_end_to_end, peer, task, runs[key]))
    peer_results.end_to_end += [future.result() for future in futures]


def _time_end_to_end(peer: Peer, task: PeerTask, run: RunResult) -> EndToEndTiming:
    """Time a new process with the iterations that reach `TARGET_ESS`, as estimated from `run`."""
    required_seconds = TARGET_ESS / run.ess_per_second
    sampling_seconds = min(required_seconds, MAX_END_TO_END_SECONDS)
    iterations = math.ceil(sampling_seconds * run.draws / run.seconds)
    timing = time_child_processes(lambda: peer.run_end_to_end(task, iterations))
    note = ""
    if required_seconds > MAX_END_TO_END_SECONDS:
        note = f"stopped at an ESS of about {MAX_END_TO_END_SECONDS * run.ess_per_second:.0f}"
    return EndToEndTiming(run.case, run.fingerprint, peer.name, *timing, note)
