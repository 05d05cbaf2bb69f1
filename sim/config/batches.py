"""The unit of work: a range of replicates of one scenario. Running it writes no files."""

import pickle
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle

from dpzoo.models import __version__
from dpzoo.models.arguments import reject_argument
from dpzoo.models.errors import InputError
from dpzoo.models.messages import Remedy

from ..arguments import parse_array
from ..fingerprints import find_user_module
from ..generators import GENERATORS, DataGenerator
from ..generators.design import GeneratorResult
from ..methods.base import Method, list_variables
from ..methods.contrasts import compute_true_contrast
from ..metrics.scores import MethodResult, NotDrawsError, Score, Scorer, Target
from .scenarios import Scenario, format_label

# replicate, estimand, the fields of Score, failure, problems, warnings
type ResultRow = tuple[Any, ...]

# These come from the environment, not from a method, so they stop the run and are not stored.
ENVIRONMENT_ERRORS = (OSError, MemoryError, ImportError)
MAX_MESSAGE_LENGTH = 500
_FIT_LOCK = threading.Lock()  # a Dask worker may have several threads


@dataclass(frozen=True)
class Batch:
    """The `replicates` of one scenario, to be fitted by the named `methods`."""

    scenario: Scenario
    methods: tuple[str, ...]
    replicates: range


@dataclass(frozen=True)
class BatchResult:
    """A batch's rows by method, its elapsed time, and the part of that spent inside methods."""

    batch: Batch
    rows: dict[str, list[ResultRow]]
    elapsed_seconds: float
    fitting_seconds: float


@dataclass(frozen=True)
class SimulationTask:
    """The part of a study that a worker needs to run any of its batches."""

    generator: DataGenerator
    methods: Mapping[str, Method]
    scorer: Scorer
    seed: int
    contrast: Mapping[str, Any]

    @property
    def is_thread_safe(self) -> bool:
        is_built_in = self.generator in GENERATORS.values()
        return is_built_in and all(method.is_thread_safe for method in self.methods.values())

    def generate_replicate(
        self, scenario: Scenario, replicate: int
    ) -> tuple[Any, dict[str, Any], int]:
        """Generate one replicate: its data, its truth, and the seed for the methods."""
        rng, seed = scenario.derive_random_streams(self.seed, replicate)
        try:
            data, truth = _validate_generator_result(self.generator(rng, **scenario.arguments))
        except Exception as error:
            error.add_note(
                f"while generating replicate {replicate} of {format_label(scenario.values)}"
            )
            raise
        truth = {**truth, **compute_true_contrast(self.contrast, data)}
        if not any(name in truth for name in self.scorer.estimands or truth):
            raise InputError(
                f"the generator's truth has none of the estimands; its keys are {list(truth)}",
                code="missing_truth",
            )
        return data, truth, seed

    def run_batch(self, batch: Batch) -> BatchResult:
        """Generate, fit and score each replicate. A method's exception becomes failure rows."""
        batch_start = time.perf_counter()
        fitting_seconds = 0.0
        rows: dict[str, list[ResultRow]] = {name: [] for name in batch.methods}
        for replicate in batch.replicates:
            data, truth, seed = self.generate_replicate(batch.scenario, replicate)
            targets = self.scorer.list_targets(truth)
            variables = list_variables(targets)
            for name in batch.methods:
                try:
                    fit_start = time.perf_counter()
                    result = self.methods[name].fit_data(data, seed, variables)
                    fitting_seconds += time.perf_counter() - fit_start
                    rows[name] += self.build_rows(result, targets, replicate)
                except NotDrawsError as error:
                    raise NotDrawsError(f"methods.{name}: {error}") from None
                except ENVIRONMENT_ERRORS:
                    raise
                except Exception as error:
                    rows[name] += _build_failure_rows(error, targets, replicate)
        return BatchResult(batch, rows, time.perf_counter() - batch_start, fitting_seconds)

    def build_rows(
        self, result: MethodResult, targets: Sequence[Target], replicate: int
    ) -> list[ResultRow]:
        """Score a method's `result`, giving one row per estimand."""
        convergence_failures = "; ".join(result.problems)
        warnings = "; ".join(result.warnings)[:MAX_MESSAGE_LENGTH]
        return [
            (replicate, estimand, *score, "", convergence_failures, warnings)
            for estimand, score in self.scorer.compute_scores(result, targets)
        ]

    def to_bytes(self) -> bytes:
        """Pickle the task for another process. User modules are pickled by value."""
        functions = [self.generator, *(method.function for method in self.methods.values())]
        user_modules = {find_user_module(function) for function in functions}
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = {
            module for module in user_modules if module and module.__name__ not in registered
        }
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(self))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"a function of the study cannot be pickled for the workers ({error})",
                code="unpicklable_function",
                remedies=[Remedy({"workers": 1})],
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def run_serialized_task(version: str, serialized_task: bytes, batch: Batch) -> BatchResult:
    """Run `batch` in a worker, whose dpzoo must have the given `version`."""
    if version != __version__:
        raise InputError(
            f"a worker has dpzoo {__version__}, but the study is run with {version}",
            code="worker_version_mismatch",
        )
    task = _deserialize_task(serialized_task)
    with nullcontext() if task.is_thread_safe else _FIT_LOCK:
        return task.run_batch(batch)


@lru_cache(maxsize=4)
def _deserialize_task(serialized_task: bytes) -> SimulationTask:
    """Memoized, so that the caches of user functions persist between batches."""
    return pickle.loads(serialized_task)


def _build_failure_rows(
    error: Exception, targets: Sequence[Target], replicate: int
) -> list[ResultRow]:
    failure = f"{type(error).__name__}: {error}"[:MAX_MESSAGE_LENGTH]
    return [(replicate, target.estimand, *Score(), failure, "", "") for target in targets]


def _validate_generator_result(result: Any) -> GeneratorResult:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise InputError(
            "a generator returns (data, truth), where truth maps estimands to values",
            code="invalid_generator_result",
        )
    for name, truth in result[1].items():
        if not isinstance(name, str):
            reject_argument("each key of the generator's truth", "a string", name)
        values = truth.values() if isinstance(truth, Mapping) else [truth]
        for value in values:
            if not (value is None or isinstance(value, float)):
                parse_array(f"the generator's truth for {name}", value)
    return result
