"""Execution backends for batches: the current process, local processes, or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe
from typing import Any

import loky

from dpzoo.models import __version__
from dpzoo.models.arguments import reject_argument
from dpzoo.models.errors import InputError
from dpzoo.models.messages import Option

from ..arguments import parse_integer, parse_number
from ..config.batches import Batch, BatchResult, SimulationTask, run_serialized_task

MAX_WORKERS = 1024
CONNECT_TIMEOUT = 30
SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Pool:
    """Runs each batch synchronously in the current process. Subclasses submit it to workers."""

    def create_submitter(self, task: SimulationTask) -> Callable[[Batch], Future[BatchResult]]:
        return lambda batch: self.submit_call(task.run_batch, batch)

    def submit_call[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*arguments))
        return future

    def get_capacity(self) -> int:
        """Return the maximum number of batches in flight."""
        return 1

    @contextmanager
    def translate_errors(self, pending: set[Future[BatchResult]]) -> Iterator[None]:
        """Convert the executor's exceptions, raised while waiting on `pending`, to `OSError`s."""
        try:
            yield
        except BrokenExecutor as error:
            raise ChildProcessError("a worker died, possibly from lack of memory") from error


class WorkerPool(Pool):
    """Runs batches on an executor with `workers` workers."""

    def __init__(self, executor: Executor, workers: int) -> None:
        self.executor, self.workers = executor, workers

    def create_submitter(self, task: SimulationTask) -> Callable[[Batch], Future[BatchResult]]:
        serialized_task = task.to_bytes()
        return lambda batch: self.executor.submit(
            run_serialized_task, __version__, serialized_task, batch
        )

    def submit_call[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self.executor.submit(function, *arguments)

    def get_capacity(self) -> int:
        return 2 * self.workers  # one running and one queued per worker


class ClusterPool(WorkerPool):
    """Tracks a Dask cluster's size, and times out after `worker_timeout` seconds with no worker."""

    def __init__(self, client: Any, worker_timeout: float) -> None:
        super().__init__(client.get_executor(pure=False), 0)
        self.client, self.worker_timeout = client, worker_timeout
        self._last_poll_time, self._last_worker_time = -float("inf"), time.monotonic()

    def get_capacity(self) -> int:
        current_time = time.monotonic()
        if current_time - self._last_poll_time > 1:
            self._last_poll_time, self.workers = current_time, self._count_threads()
            if self.workers:
                self._last_worker_time = current_time
            elif current_time - self._last_worker_time > self.worker_timeout:
                raise TimeoutError(
                    f"the cluster has had no worker for {self.worker_timeout:g} seconds"
                )
        return max(super().get_capacity(), 1)

    @contextmanager
    def translate_errors(self, pending: set[Future[BatchResult]]) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise ChildProcessError("several workers died on the same batch") from error
        except CancelledError as error:
            raise ConnectionError("the scheduler cancelled the batches") from error
        finally:
            for future in pending:
                future.cancel()

    def _count_threads(self) -> int:
        client = self.client
        if client.status != "running":
            raise ConnectionError("the connection to the scheduler is lost")
        try:
            threads = client.sync(client.scheduler.ncores, callback_timeout=CONNECT_TIMEOUT)
        except OSError as error:
            raise ConnectionError("the scheduler does not respond") from error
        return sum(threads.values())


@contextmanager
def open_pool(
    workers: int | None = None,
    client: Any = None,
    worker_timeout: float = 600,
    preload_module: str = "",
) -> Iterator[Pool]:
    """Yield a pool on `client` (a `distributed.Client` or an address), or of `workers` processes.

    Local workers import `preload_module` at start-up.
    """
    worker_timeout = parse_number("patience", worker_timeout)
    if client is not None:
        if workers is not None:
            raise InputError(
                f"use {Option('workers', workers)} or a scheduler, not both: "
                "a cluster has its own workers",
                code="workers_with_scheduler",
            )
        if not (isinstance(client, str) or hasattr(client, "get_executor")):
            reject_argument("client", "a distributed.Client or a scheduler's address", client)
        with _open_cluster_pool(client, worker_timeout) as pool:
            yield pool
        return
    workers = loky.cpu_count() if workers is None else parse_integer("workers", workers)
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(
            f"workers must be between 1 and {MAX_WORKERS}, not {workers}",
            code="workers_out_of_range",
        )
    if workers == 1:
        yield Pool()
        return
    parent_pipe, write_end = Pipe(duplex=False)
    with parent_pipe, write_end, _enable_safe_path() as original_value:
        executor = loky.ProcessPoolExecutor(
            workers,
            initializer=_initialize_worker,
            initargs=(parent_pipe, original_value, preload_module),
            env=SINGLE_THREAD_ENVIRONMENT,
        )
        try:
            yield WorkerPool(executor, workers)
        finally:
            executor.shutdown(kill_workers=True)


@contextmanager
def _enable_safe_path() -> Iterator[str | None]:
    """Prevent new Python processes from importing from the working directory at start-up.

    It may be a study directory from an untrusted source. Workers then use this process's
    `sys.path`. Yield the environment variable's original value.
    """
    original_value = os.environ.get(SAFE_PATH_VARIABLE)
    _set_safe_path("1")
    try:
        yield original_value
    finally:
        _set_safe_path(original_value)


def _set_safe_path(value: str | None) -> None:
    if value is None:
        os.environ.pop(SAFE_PATH_VARIABLE, None)
    else:
        os.environ[SAFE_PATH_VARIABLE] = value


@contextmanager
def _open_cluster_pool(client: Any, worker_timeout: float) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "a scheduler needs Dask: pip install 'dpzoo[cluster]'", code="dask_not_installed"
        ) from None

    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = distributed.Client(client, timeout=CONNECT_TIMEOUT, set_as_default=False)
            except (ValueError, RuntimeError) as error:
                raise InputError(
                    f"cannot use the scheduler {client!r}: {error}", code="invalid_scheduler"
                ) from None
            stack.callback(client.close, timeout=CONNECT_TIMEOUT)
        yield ClusterPool(client, worker_timeout)


def _initialize_worker(parent_pipe: Any, safe_path: str | None, preload_module: str) -> None:
    """Leave SIGINT to the parent process, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()
    _set_safe_path(safe_path)
    if preload_module:
        import_module(preload_module)


def _exit_with_parent(parent_pipe: Any) -> None:
    """Block until the pipe closes. Only the parent has its write end, which closes on exit."""
    with suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(1)
