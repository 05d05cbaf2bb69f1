"""After any interruption, resuming gives the summary of an uninterrupted run."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import toy_study
from input_errors import raises_input_error
from toy_study import build_slow_study, build_toy_study, read_worker_pids, run_toy_study, wait_until

from dpzoo.sim.storage.results import open_results


@pytest.fixture(scope="module")
def expected_summary(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    run_toy_study(build_slow_study(directory / "log", delay=0), directory)
    return (directory / "summary.csv").read_bytes()


@contextmanager
def start_run(log, out):
    """Start a run with two workers in a new process group, and wait until it has stored rows."""
    command = [sys.executable, toy_study.__file__, log, out]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: len(list(out.glob("rows/*/*.parquet"))) > 3)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("interruption", ["ctrl-c", "kill -9", "a worker dies"])
def test_interrupted_run_resumes(interruption, expected_summary, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    with start_run(log, out) as process:
        if interruption == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            os.kill(
                process.pid if interruption == "kill -9" else read_worker_pids(log)[-1],
                signal.SIGKILL,
            )
        assert process.wait(60) != 0
        errors = process.communicate(timeout=30)[1]  # the pipe is open while any worker lives
        assert interruption == "kill -9" or b"run the same command again" in errors
    stored_count, previous_fit_count = (
        open_results(out).fits["fits"].item(),
        len(read_worker_pids(log)),
    )
    assert 0 < stored_count < 300
    run_toy_study(build_slow_study(log), out)
    replay_count = len(read_worker_pids(log)) - previous_fit_count - (300 - stored_count)
    assert 0 < replay_count <= 2 * 3
    assert (out / "summary.csv").read_bytes() == expected_summary


def test_concurrent_run_on_same_directory_is_rejected(expected_summary, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    with start_run(log, out) as process:
        process.send_signal(signal.SIGSTOP)
        with raises_input_error("directory_locked"):
            run_toy_study(build_toy_study(), out)
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0
    assert (out / "summary.csv").read_bytes() == expected_summary


@pytest.mark.parametrize("write_count", range(4))
def test_full_disk_loses_no_rows(write_count, tmp_path, monkeypatch):
    allowed = iter(range(write_count))

    def fsync(descriptor):
        if next(allowed, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            run_toy_study(build_toy_study(), tmp_path)
    assert (
        run_toy_study(build_toy_study(), tmp_path)
        .rows()
        .equals(run_toy_study(build_toy_study()).rows())
    )
