"""A disk cache of compiled code, keyed by a hash of the sources, and messages about cache misses.

numba checks only the file that defines a function, so a cached caller would stay valid after a
change to a callee in another file. Here the cache directory's name includes a hash of all sources
in `SHARED_SOURCES` and in the function's directory. It is in the user's cache directory (or under
NUMBA_CACHE_DIR), so the installation may be read-only. A corrupt file causes recompilation. If no
directory is writable, every process compiles.
"""

import atexit
import hashlib
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, dispatcher, event
from numba.core.runtime import rtsys
from platformdirs import user_cache_dir

from ..progress import ProgressTask

# The package that defines the samplers' states.
SAMPLER_PACKAGE = "dpzoo.models.gibbs"
# The files with kernels that code in any directory may call, relative to `SOURCE_ROOT`.
SHARED_SOURCES = ("jit/*.py", "gibbs/**/*.py", "links.py")
SOURCE_ROOT = Path(__file__).parent.parent


@cache
def get_cache_directory(source_directory: Path) -> Path:
    """Return the cache directory for the modules in `source_directory`."""
    files = [file for pattern in SHARED_SOURCES for file in sorted(SOURCE_ROOT.glob(pattern))]
    files += sorted(source_directory.glob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    cache_root = Path(numba.config.CACHE_DIR or user_cache_dir("dpzoo"))
    return cache_root / f"{source_directory.name}-{digest}"


class _ChecksummedCacheFile(caching.IndexDataCacheFile):
    """One file per signature, prefixed with its SHA-256 checksum, and no index file.

    numba passes unvalidated data to LLVM, where corrupt code aborts the process or is executed.
    """

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((key, self._version)).encode()).hexdigest()[:16]
        return Path(self._index_path).with_suffix(f".{digest}.nbc")

    def save(self, key: object, data: object) -> None:
        payload = self._dump((key, self._source_stamp, data))
        with self._open_for_write(self._get_path(key)) as file:
            file.write(hashlib.sha256(payload).digest() + payload)

    def load(self, key: object) -> object:
        try:
            stored = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        stored_key, stamp, data = pickle.loads(payload)
        return data if (stored_key, stamp) == (key, self._source_stamp) else None


class _ChecksummedCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any], source_key: str) -> None:
        super().__init__(function)
        # numba's fallback for an unwritable directory lacks `source_key`, so the stamp includes it.
        stamp = (self._impl.locator.get_source_stamp(), source_key)
        directory = Path(self.cache_path)
        if directory.parent.name == source_key:  # share it between installations of these sources
            directory = directory.parent
        self._cache_file = _ChecksummedCacheFile(str(directory), self._impl.filename_base, stamp)

    def load_overload(self, signature: object, context: Any) -> object:
        """Skip numba's import of all its implementations: dpzoo's code needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: object, data: object) -> None:
        try:
            super().save_overload(signature, data)
        except OSError as error:
            _report_cache_failure(error.strerror, "NUMBA_CACHE_DIR")


class _UnwritableCache(caching.NullCache):
    def save_overload(self, signature: object, data: object) -> None:
        _report_cache_failure("no cache directory is writable", "NUMBA_CACHE_DIR")


@contextmanager
def use_source_keyed_cache(source_directory: Path) -> Iterator[None]:
    """Cache functions decorated in this context in `get_cache_directory(source_directory)`."""
    directory = get_cache_directory(source_directory)

    def create_cache(function: Callable[..., Any]) -> object:
        try:
            return _ChecksummedCache(function, directory.name)
        except RuntimeError:  # numba found no writable directory
            return _UnwritableCache()

    originals = numba.config.CACHE_DIR, dispatcher.FunctionCache
    numba.config.CACHE_DIR, dispatcher.FunctionCache = str(directory), create_cache
    try:
        yield
    finally:
        numba.config.CACHE_DIR, dispatcher.FunctionCache = originals


def import_pytensor() -> None:
    """Import PyTensor, with a temporary cache directory if an unwritable one fails the import."""
    if "pytensor" in sys.modules:
        return
    try:
        import_module("pytensor.link.numba.cache")
    except OSError, ValueError:
        for name in [name for name in sys.modules if name.partition(".")[0] == "pytensor"]:
            del sys.modules[name]
        directory = Path(tempfile.mkdtemp(prefix="dpzoo-")).as_posix()
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        os.environ["PYTENSOR_FLAGS"] = (
            f'{flags},base_compiledir="{directory}",compiledir="{directory}/c"'
        )
        try:
            import_module("pytensor.link.numba.cache")
        finally:
            os.environ["PYTENSOR_FLAGS"] = flags
        _report_cache_failure(
            "PyTensor's directory is not writable", "base_compiledir in PYTENSOR_FLAGS"
        )


class _CompilationListener(event.Listener):
    def __init__(self, task: ProgressTask | None) -> None:
        self.task = task

    def on_start(self, _: object) -> None:
        _print_once("compiling for this machine; later runs load the compiled code from the cache.")
        if self.task:
            self.task.pause_reason = "compiling"

    def on_end(self, _: object) -> None:
        """Do nothing; `event.Listener` requires this method."""


@cache
def _print_once(message: str) -> None:
    print(f"dpzoo: {message}", file=sys.stderr)


def _report_cache_failure(cause: str | None, setting: str) -> None:
    _print_once(
        f"compiled code cannot be cached ({cause}), so the next run compiles again. "
        f"Set {setting} to a writable directory."
    )


def report_compilation(task: ProgressTask | None = None) -> AbstractContextManager[None]:
    """Return a context that reports compilation on stderr, once, and in the progress of `task`."""
    return event.install_listener("numba:compile", _CompilationListener(task))
