"""The runner on a real Dask scheduler and workers, all on the loopback interface."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import distributed
import pytest
from input_errors import raises_input_error
from toy_study import build_slow_study, build_toy_study, read_worker_pids, run_toy_study, wait_until

from dpzoo.models import __version__
from dpzoo.models.errors import InputError
from dpzoo.sim.config.batches import Batch, run_serialized_task
from dpzoo.sim.config.study import read_study
from dpzoo.sim.storage.results import open_results

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Each process runs in an empty directory, and cannot import the tests' own modules."""

    def __init__(self, directory):
        self.directory, self.processes = directory, []

    def start_scheduler(self):
        file = self.directory / "scheduler.json"
        self.scheduler = self._start_process(
            "dask_scheduler", "--port", "0", "--scheduler-file", file
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        assert self.address.startswith("tcp://127.0.0.1:")

    def start_worker(self):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", "."]
        return self._start_process("dask_worker", self.address, *options)

    def _start_process(self, program, *arguments):
        working_directory = self.directory / f"process-{len(self.processes)}"
        working_directory.mkdir()
        command = [sys.executable, "-m", f"distributed.cli.{program}", *LOOPBACK, *arguments]
        output_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, cwd=working_directory, **output_options))
        return self.processes[-1]


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait(30)


def test_cluster_matches_local_rows_after_worker_is_killed(cluster, tmp_path):
    workers = {cluster.start_worker().pid for _ in range(2)}
    log = tmp_path / "log"
    with distributed.Client(cluster.address, timeout=60) as client, ThreadPoolExecutor(1) as thread:
        client.wait_for_workers(2, timeout=120)
        # Otherwise one worker may finish the study before the other has imported the harness.
        client.run(exec, "import dpzoo.sim.config.batches")
        future = thread.submit(
            run_toy_study, build_slow_study(log), workers=None, client=client, patience=60
        )
        wait_until(
            lambda: len(read_worker_pids(log)) > 60 and set(read_worker_pids(log)) == workers
        )
        os.kill(read_worker_pids(log)[-1], signal.SIGKILL)
        assert len(read_worker_pids(log)) < 300
        assert (
            future.result(120).rows().equals(run_toy_study(build_slow_study(log, delay=0)).rows())
        )

    study = read_study("table1").apply_overrides(replicates=3, data={"mean": 0.4, "n": [20, 40]})
    local = run_toy_study(study).rows()
    assert (
        run_toy_study(study, workers=None, client=cluster.address, patience=60).rows().equals(local)
    )


def test_run_stops_on_empty_or_lost_cluster_and_resumes(cluster, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    with pytest.raises(TimeoutError, match="no worker for 0.5 seconds"):
        run_toy_study(
            build_slow_study(log), out, workers=None, client=cluster.address, patience=0.5
        )
    cluster.start_worker()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(
            run_toy_study, build_slow_study(log), out, workers=None, client=cluster.address
        )
        wait_until(lambda: len(list(out.glob("rows/*/*.parquet"))) > 2)
        cluster.scheduler.kill()
        with pytest.raises(ConnectionError, match="scheduler"):
            future.result(120)
    assert 0 < open_results(out).fits["fits"].item() < 300
    assert (
        run_toy_study(build_slow_study(log), out)
        .rows()
        .equals(run_toy_study(build_slow_study(log, delay=0)).rows())
    )


def test_pool_rejects_workers_with_scheduler():
    with raises_input_error("workers_with_scheduler"):
        run_toy_study(build_toy_study(), workers=2, client=object())


def test_user_function_runs_in_one_thread_at_a_time():
    state = {}

    def stateful_method(data, seed):
        state["seed"] = seed
        time.sleep(0.002)
        return {"mean": state["seed"]}

    study = build_toy_study(methods={"z": stateful_method})
    batches = [Batch(study.scenarios[0], ("z",), range(r, r + 5)) for r in (0, 5)]
    run_batch = partial(run_serialized_task, __version__, study.task.to_bytes())
    run_batch(batches[0])
    with ThreadPoolExecutor(2) as threads:
        outcomes = threads.map(run_batch, batches)
        estimates = [row[3] for outcome in outcomes for row in outcome.rows["z"]]
    assert estimates == [study.scenarios[0].derive_random_streams(1, r)[1] for r in range(10)]


def test_worker_rejects_other_dpzoo_version():
    with pytest.raises(InputError, match="a worker has dpzoo"):
        run_serialized_task(
            "0.0.0",
            build_toy_study().task.to_bytes(),
            Batch(build_toy_study().scenarios[0], ("z",), range(1)),
        )
