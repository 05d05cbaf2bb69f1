"""The interface that every peer implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from benchmarks.cases import BenchmarkCase
from benchmarks.results import RunResult

MAX_ITERATIONS = 300_000
WARMUP_FRACTION = 0.3  # of the sampling time, for peers initialized at a posterior draw
DEFAULT_WARMUP_ITERATIONS = 1000


@dataclass(frozen=True)
class PilotRun:
    """Tuning information from a dpzoo fit.

    `posterior_draw` initializes the peer. `max_cluster_count` and `alpha_upper`, the 99% posterior
    quantile of alpha, set its truncation level; both are 0 for effects without clusters.
    """

    posterior_draw: dict[str, np.ndarray]
    max_cluster_count: int
    alpha_upper: float


@dataclass(frozen=True)
class PeerTask:
    """A request to sample `case` for about `seconds` of CPU time after warm-up."""

    case: BenchmarkCase
    pilot: PilotRun
    seconds: float
    seed: int


@dataclass(frozen=True)
class Peer(ABC):
    """A third-party sampler, run by `executable`."""

    executable: str
    name: ClassVar[str]

    @abstractmethod
    def get_version(self) -> str | None:
        """Return the peer's version, or None if it is not installed."""

    def supports_case(self, case: BenchmarkCase) -> bool:
        return True

    def get_batch_key(self, case: BenchmarkCase) -> Hashable:
        """Cases with equal keys run in one batch, so that they share compiled code."""
        return case.name

    @abstractmethod
    def run_tasks(self, tasks: Sequence[PeerTask]) -> Iterator[RunResult]:
        """Time one chain for each of `tasks`."""

    @abstractmethod
    def run_end_to_end(self, task: PeerTask, iterations: int) -> None:
        """Set up, warm up and sample for `iterations` in a new process, as a user would."""
