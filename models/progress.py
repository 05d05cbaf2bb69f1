"""A progress line for slow work, on standard error, if that is a terminal.

    with show_progress("Refitting", total=len(units)) as task:
        for unit in units:
            ...
            task.advance_by()

A short task shows nothing, and the line is erased at the end. Only the outermost task of the main
process is shown, so a loop over fits has one line and a simulation's workers have none.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Lock, Thread

SECONDS_BEFORE_SHOWING = 1.0
SECONDS_BETWEEN_FRAMES = 0.2

_display_lock = Lock()


@dataclass
class ProgressTask:
    """The state of the progress line. `pause_reason` replaces `stage` until the task advances."""

    title: str
    total: float | None = None
    completed: float = 0
    stage: str = ""
    pause_reason: str = ""

    def begin_stage(self, stage: str, total: float | None = None) -> None:
        self.stage, self.total, self.completed, self.pause_reason = stage, total, 0, ""

    def advance_by(self, steps: float = 1) -> None:
        self.completed, self.pause_reason = self.completed + steps, ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.title, self.pause_reason or self.stage]))


@contextmanager
def show_progress(
    title: str, total: float | None = None, *, quiet: bool = False
) -> Iterator[ProgressTask]:
    task = ProgressTask(title, total)
    if quiet or not _is_terminal_available() or not _display_lock.acquire(blocking=False):
        yield task
        return
    finished = Event()
    render_thread = Thread(target=_render_progress, args=(task, finished), daemon=True)
    try:
        render_thread.start()
        yield task
    finally:
        finished.set()
        _display_lock.release()
        render_thread.join()


def _is_terminal_available() -> bool:
    from multiprocessing import parent_process

    is_redirected_by_rich = hasattr(sys.stderr, "rich_proxied_file")
    return bool(sys.stderr and sys.stderr.isatty()) and not (
        is_redirected_by_rich or parent_process()
    )


def _render_progress(task: ProgressTask, finished: Event) -> None:
    start = time.monotonic()
    if finished.wait(SECONDS_BEFORE_SHOWING):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False), BarColumn(20), TaskProgressColumn(),
        TextColumn("{task.fields[seconds]:.0f} s"),
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False,
    )  # fmt: skip
    with bar:
        while not finished.is_set():
            # A new row each frame, since rich cannot reset a row's total to None.
            total, seconds = None if task.pause_reason else task.total, time.monotonic() - start
            row = bar.add_task(
                str(task), total=total, completed=int(task.completed), seconds=seconds
            )
            finished.wait(SECONDS_BETWEEN_FRAMES)
            bar.remove_task(row)
