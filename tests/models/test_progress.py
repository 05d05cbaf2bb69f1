"""A slow task shows a progress line on a terminal, and nowhere else."""

import io
import multiprocessing
import sys
import time

import numba
import pytest
from rich.console import Console
from rich.progress import Progress

from dpzoo.models import progress as module
from dpzoo.models.jit.caches import report_compilation
from dpzoo.models.progress import show_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        for _ in range(3000):
            if text in self.getvalue():
                return
            time.sleep(0.01)
        pytest.fail(f"{text!r} is not in {self.getvalue()!r}")


@pytest.fixture
def attach_stream(monkeypatch):
    def attach_stream(stream, delay=0):
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(module, "SECONDS_BEFORE_SHOWING", delay)
        monkeypatch.setattr(module, "SECONDS_BETWEEN_FRAMES", 0.01)
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return attach_stream


def run_inner_task(**options):
    with show_progress("Inner", **options):
        time.sleep(0.2)


def test_progress_tracks_task_and_escapes_markup(attach_stream):
    terminal = attach_stream(Terminal())
    with show_progress("Refitting [/b]", total=4) as task:
        task.advance_by()
        terminal.wait_for("25%")
        task.begin_stage("checking")
        terminal.wait_for("Refitting [/b]: checking")
    assert sys.stderr is terminal


def test_compilation_is_shown_until_task_advances(attach_stream):
    terminal = attach_stream(Terminal())
    with show_progress("Fitting") as task, report_compilation(task):
        task.begin_stage("sampling", 2)
        numba.njit(lambda: 1)()
        terminal.wait_for("Fitting: compiling")
        task.advance_by()
        terminal.wait_for("50%")


@pytest.mark.parametrize(
    ("stream", "delay", "quiet"),
    [(io.StringIO, 0, False), (Terminal, 600, False), (Terminal, 0, True)],
)
def test_progress_is_hidden_for_files_and_short_or_quiet_tasks(attach_stream, stream, delay, quiet):
    written = attach_stream(stream(), delay)
    run_inner_task(quiet=quiet)
    assert written.getvalue() == ""


def test_progress_is_hidden_in_workers(attach_stream, monkeypatch):
    terminal = attach_stream(Terminal())
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    run_inner_task()
    assert terminal.getvalue() == ""


@pytest.mark.parametrize(
    "outer", [lambda: show_progress("Outer"), lambda: Progress(console=Console(stderr=True))]
)
def test_only_outermost_task_is_shown(attach_stream, outer):
    terminal = attach_stream(Terminal())
    with outer():
        run_inner_task()
    assert "Inner" not in terminal.getvalue()


def test_interrupt_releases_display(attach_stream):
    terminal = attach_stream(Terminal())
    with pytest.raises(KeyboardInterrupt), show_progress("First"):
        terminal.wait_for("First")
        raise KeyboardInterrupt
    with show_progress("Second"):
        terminal.wait_for("Second")
