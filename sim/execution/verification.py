"""Checking stored rows by replaying some of their replicates on the run's own workers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config.batches import Batch, ResultRow
from ..config.scenarios import Scenario, format_label
from ..config.study import Study
from ..storage.parts import ROW_SCHEMA, list_rows, read_part
from .runner import Runner

# Rounding differs between processors and library builds, far below any Monte Carlo error.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-7, 1e-13
_FAILURE_INDEX = ROW_SCHEMA.get_field_index("failure")


class StoredReplicate(NamedTuple):
    scenario: Scenario
    replicate: int
    rows: list[ResultRow]


class Mismatch(NamedTuple):
    """`is_deterministic` is false if two replays of the replicate also differ from each other."""

    stored: StoredReplicate
    is_deterministic: bool

    def describe_location(self) -> str:
        scenario = format_label(self.stored.scenario.values)
        return f"replicate {self.stored.replicate}" + (f" of {scenario}" if scenario else "")


def select_replicates(
    scenario: Scenario, parts: Sequence[tuple[range, Path]], *, is_legacy: bool = False
) -> Iterator[StoredReplicate]:
    """Yield a cell's first, middle and last replicates, and its first failure and first success.

    A legacy part does not name its cell, so each also contributes its own first success.
    """
    if not parts:
        return
    first, last = parts[0][0][0], max(replicates[-1] for replicates, _ in parts)
    seen_statuses: set[bool] = set()
    for replicates, file in parts:
        table = read_part(file, replicates, is_legacy=is_legacy)
        replicate_indices = table["replicate"].to_numpy()
        failed = table["failure"].to_numpy() != ""
        selected = {n for n in (first, (first + last) // 2, last) if n in replicates}
        if is_legacy:
            selected.add(
                int(replicate_indices[failed.argmin()]) if len(replicate_indices) else replicates[0]
            )
        for is_failed in set(failed.tolist()) - seen_statuses:
            selected.add(int(replicate_indices[failed == is_failed][0]))
            seen_statuses.add(is_failed)
        for replicate_index in sorted(selected):
            yield StoredReplicate(
                scenario,
                replicate_index,
                list_rows(table.filter(replicate_indices == replicate_index)),
            )


def find_mismatch(
    study: Study, method: str, runner: Runner, sample: Iterable[StoredReplicate]
) -> Mismatch | None:
    """Replay `sample` with `method`, and return the first replicate that gives other rows."""
    stored_by_key = {(stored.scenario.key, stored.replicate): stored for stored in sample}
    batches = [
        Batch(stored.scenario, (method,), range(stored.replicate, stored.replicate + 1))
        for stored in stored_by_key.values()
    ]
    if not batches:
        return None
    with closing(runner.run_batches(study.task, batches)) as results:
        for result in results:
            batch, rows = result.batch, result.rows[method]
            stored = stored_by_key[batch.scenario.key, batch.replicates[0]]
            same_scores = _have_same_scores(rows, stored.rows)
            if same_scores and _list_failures(rows) == _list_failures(stored.rows):
                continue
            (second_result,) = runner.run_batches(study.task, [batch])
            repeated = second_result.rows[method]
            # A failure message that differs on every call, as with a temporary path, is no change.
            if not same_scores or _list_failures(rows) == _list_failures(repeated):
                return Mismatch(stored, _have_same_scores(rows, repeated))
    return None


def _have_same_scores(left: Sequence[ResultRow], right: Sequence[ResultRow]) -> bool:
    """Compare the estimands, the scores and whether the fit failed. Warnings may vary."""
    labels = [[(row[1], bool(row[_FAILURE_INDEX])) for row in rows] for rows in (left, right)]
    actual, expected = ([row[2:_FAILURE_INDEX] for row in rows] for rows in (left, right))
    return labels[0] == labels[1] and bool(
        np.allclose(actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    )


def _list_failures(rows: Sequence[ResultRow]) -> list[str]:
    """Return the failure messages without their exception class and memory addresses."""
    return [re.sub(r"^\w+: |0x[0-9a-fA-F]+", "", row[_FAILURE_INDEX]) for row in rows]
