"""Finding the missing fits of a study, and dividing them into batches."""

import heapq
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from ..config.batches import Batch, BatchResult
from ..config.scenarios import Scenario
from ..config.study import Study
from ..storage.store import Store

# A batch takes about a twentieth of the run so far, within these bounds. An interruption loses
# the batches in flight, and each batch writes a file for each method.
MIN_BATCH_SECONDS, MAX_BATCH_SECONDS = 0.5, 10.0
MAX_BATCH_SIZE = 2000

type ReplicateCounts = Mapping[int, Mapping[str, int]]  # replicates, by scenario index and method


@dataclass
class _ScenarioQueue:
    """The missing replicates of one scenario."""

    batches: deque[Batch]
    total: int
    dispatched: int = 0
    seconds_per_fit: float | None = None


def count_fits(batch: Batch) -> int:
    return len(batch.methods) * len(batch.replicates)


class Schedule:
    """Dispatches batches so that all scenarios progress at the same rate.

    The mix of fast and slow fits then stays constant, which keeps the estimated remaining time
    unbiased. Batch boundaries have no effect on the results.
    """

    def __init__(
        self, study: Study, store: Store, requested: ReplicateCounts | None = None
    ) -> None:
        if requested is None:
            all_replicates = dict.fromkeys(study.methods, study.replicates)
            requested = dict.fromkeys(range(len(study.scenarios)), all_replicates)
        self._queues: dict[str, _ScenarioQueue] = {}
        for index, counts in requested.items():
            scenario = study.scenarios[index]
            if batches := _list_missing_batches(study, scenario, counts, store):
                self._queues[scenario.key] = _ScenarioQueue(
                    deque(batches), sum(map(count_fits, batches))
                )
        self._remaining_fits = sum(queue.total for queue in self._queues.values())
        self.total_fits = sum(sum(counts.values()) for counts in requested.values())
        self.stored_fits = self.total_fits - self._remaining_fits
        self._priority_queue = [(0.0, order, key) for order, key in enumerate(self._queues)]
        self._start_time = time.monotonic()

    def __bool__(self) -> bool:
        return bool(self._priority_queue)

    def pop_batch(self, capacity: int) -> Batch:
        """Remove and return the next batch, given that `capacity` batches may be in flight."""
        _, order, key = heapq.heappop(self._priority_queue)
        queue = self._queues[key]
        missing_batch = queue.batches.popleft()
        size = self._choose_batch_size(queue, len(missing_batch.methods), capacity)
        batch = Batch(
            missing_batch.scenario, missing_batch.methods, missing_batch.replicates[:size]
        )
        if remaining_replicates := missing_batch.replicates[size:]:
            queue.batches.appendleft(
                Batch(missing_batch.scenario, missing_batch.methods, remaining_replicates)
            )
        queue.dispatched += count_fits(batch)
        self._remaining_fits -= count_fits(batch)
        if queue.batches:
            heapq.heappush(self._priority_queue, (queue.dispatched / queue.total, order, key))
        return batch

    def record_timing(self, result: BatchResult) -> None:
        queue = self._queues[result.batch.scenario.key]
        queue.seconds_per_fit = max(result.elapsed_seconds / count_fits(result.batch), 1e-9)

    def _choose_batch_size(self, queue: _ScenarioQueue, method_count: int, capacity: int) -> int:
        if queue.seconds_per_fit is None:
            return 1
        seconds = min(
            max((time.monotonic() - self._start_time) / 20, MIN_BATCH_SECONDS), MAX_BATCH_SECONDS
        )
        # Batches shrink towards the end, so that the workers finish together.
        balanced_fit_count = max(
            self._remaining_fits / capacity, MIN_BATCH_SECONDS / 5 / queue.seconds_per_fit
        )
        batch_size = min(seconds / queue.seconds_per_fit, balanced_fit_count) / method_count
        return max(1, min(int(batch_size), MAX_BATCH_SIZE))


class FixedSchedule:
    """Dispatches the given batches unchanged."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = deque(batches)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def pop_batch(self, capacity: int) -> Batch:
        return self._batches.popleft()

    def record_timing(self, result: BatchResult) -> None:
        """The batch sizes are fixed, so timings are not needed."""


def _list_missing_batches(
    study: Study, scenario: Scenario, counts: Mapping[str, int], store: Store
) -> list[Batch]:
    """Return each missing range of replicates with its methods. Identical methods run once."""
    names = {
        study.compute_cell_key(scenario, name): name
        for name in sorted(counts, key=counts.__getitem__)
    }
    for cell in names:
        store.quarantine_damaged_parts(cell)
    gaps = {name: store.list_missing_ranges(cell, counts[name]) for cell, name in names.items()}
    boundaries = sorted(
        {
            end
            for method_gaps in gaps.values()
            for gap in method_gaps
            for end in (gap.start, gap.stop)
        }
    )
    batches = []
    for start, stop in pairwise(boundaries):
        incomplete_methods = tuple(
            name for name, method_gaps in gaps.items() if any(start in gap for gap in method_gaps)
        )
        if incomplete_methods:
            batches.append(Batch(scenario, incomplete_methods, range(start, stop)))
    return batches
