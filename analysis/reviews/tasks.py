"""Running one task for each outcome on a pool of workers, with a progress bar."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import as_completed
from typing import Any

from dpzoo.models.messages import Formatter, get_formatter, use_formatter
from dpzoo.models.progress import ProgressTask
from dpzoo.sim.execution.pools import Pool


def run_tasks[T](
    pool: Pool, progress: ProgressTask, stage: str, function: Callable[..., T], tasks: Sequence[Any]
) -> list[T]:
    """Return `function` of each tuple of arguments in `tasks`, in order."""
    progress.begin_stage(stage, len(tasks))
    futures = []
    with pool.translate_errors(set()), warnings.catch_warnings():
        # loky mistakes the memory that compiling takes for a leak, and restarts the worker.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
        for arguments in tasks:
            futures.append(
                pool.submit_call(_call_with_formatter, get_formatter(), function, arguments)
            )
            futures[-1].add_done_callback(lambda _: progress.advance_by())
        for future in as_completed(futures):
            future.result()  # raises the first error without waiting for the other tasks
    return [future.result() for future in futures]


def _call_with_formatter[T](
    formatter: Formatter, function: Callable[..., T], arguments: Iterable[Any]
) -> T:
    """Run a task, whose messages spell options as the calling process does."""
    with use_formatter(formatter):
        return function(*arguments)
