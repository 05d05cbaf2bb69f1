"""Executing a study's missing fits on a pool, and storing each batch as it completes."""

import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from ..config.batches import Batch, BatchResult, SimulationTask
from ..config.study import Study
from ..storage.store import Store
from .pools import Pool, open_pool
from .schedule import FixedSchedule, ReplicateCounts, Schedule, count_fits

RESUME_NOTE = "The completed fits are saved; run the same command again to resume."
LOG_INTERVAL_SECONDS = 60


class Runner:
    """Executes the fits of any number of studies on one pool, and saves their rows in `store`."""

    def __init__(self, store: Store, pool: Pool, progress: bool) -> None:
        self.store, self.pool, self.progress = store, pool, progress
        self.fitting_seconds = 0.0  # inside the methods, summed over the workers
        self._is_cache_warm = False

    def run_missing_fits(
        self, study: Study, requested: ReplicateCounts | None = None, title: str = "fits"
    ) -> None:
        """Run the fits that are not yet stored: all of the study's, or those `requested`."""
        schedule = Schedule(study, self.store, requested)
        if not schedule:
            return
        with (
            _create_progress_bar(self.progress) as bar,
            closing(self._execute_schedule(study.task, schedule)) as results,
        ):
            bar_id = bar.add_task(title, total=schedule.total_fits, completed=schedule.stored_fits)
            last_log_time = time.monotonic()
            try:
                for result in results:
                    self._save_result(study, result)
                    bar.advance(bar_id, count_fits(result.batch))
                    if (
                        self._should_log_progress(bar)
                        and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS
                    ):
                        bar.console.print(bar.get_renderable())
                        last_log_time = time.monotonic()
            except (KeyboardInterrupt, OSError) as error:
                if not self.store.is_temporary:
                    error.add_note(RESUME_NOTE)
                raise

    def run_batches(self, task: SimulationTask, batches: Iterable[Batch]) -> Generator[BatchResult]:
        """Run `batches` on the pool without storing their rows."""
        return self._execute_schedule(task, FixedSchedule(batches))

    def _should_log_progress(self, bar: Progress) -> bool:
        """Return whether the output is a log file, which gets periodic lines, not a live bar."""
        return self.progress and not (bar.console.is_terminal or bar.console.is_jupyter)

    def _save_result(self, study: Study, result: BatchResult) -> None:
        batch = result.batch
        for name, rows in result.rows.items():
            self.store.write_part(
                study.compute_cell_key(batch.scenario, name), batch.replicates, rows
            )
        self.fitting_seconds += result.fitting_seconds

    def _execute_schedule(
        self, task: SimulationTask, schedule: Schedule | FixedSchedule
    ) -> Generator[BatchResult]:
        """Yield results as they complete. The first batch runs alone, to fill the JIT cache."""
        submit = self.pool.create_submitter(task)
        pending: set[Future[BatchResult]] = set()
        with self.pool.translate_errors(pending):
            while schedule or pending:
                capacity = self.pool.get_capacity()
                while schedule and len(pending) < (capacity if self._is_cache_warm else 1):
                    pending.add(submit(schedule.pop_batch(capacity)))
                done = wait(pending, timeout=1, return_when=FIRST_COMPLETED).done
                pending -= done
                for future in sorted(
                    done, key=lambda future: future.cancelled() or bool(future.exception())
                ):
                    result = future.result()
                    schedule.record_timing(result)
                    self._is_cache_warm = True
                    yield result


@contextmanager
def open_runner(
    study: Study,
    out: Path | str | None,
    *,
    workers: int | None = None,
    client: Any = None,
    patience: float = 600,
    progress: bool = True,
) -> Iterator[Runner]:
    """Start the pool, and lock the output directory `out` against other runs."""
    uses_models = any(method.function is None for method in study.methods.values())
    with open_pool(workers, client, patience, "dpzoo.models.zoo" if uses_models else "") as pool:
        store = Store(out)
        with store.acquire_lock():
            yield Runner(store, pool, progress)


def _create_progress_bar(enabled: bool) -> Progress:
    return Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        disable=not enabled,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
