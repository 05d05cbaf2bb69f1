"""The compilation cache: invalidation, and recovery from corrupt or unwritable files."""

import os
import runpy
import shutil
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from dpzoo.models.jit import caches

KERNEL_MODULE_SOURCE = """
from dpzoo.models.jit.decorators import jit_entry_point, jit_kernel

@jit_kernel
def double(x):
    return 2 * x

@jit_entry_point
def triple(x):
    return double(x) + x

@jit_entry_point
def ninefold(x):
    return triple(triple(x))
"""
PYTENSOR_SCRIPT = """
from dpzoo.models.jit.caches import import_pytensor
import_pytensor()
import pytensor, pytensor.tensor as pt
x = pt.dscalar()
triple = pytensor.function([x], 3 * x, mode="NUMBA")
print(triple(2.0))
"""
CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed inside": lambda data: data[:1000] + bytes(512) + data[1512:],
}


@pytest.fixture
def load_function(tmp_path, monkeypatch):
    """Return a loader that redefines a compiled function, as a new process would."""
    (tmp_path / "tiny.py").write_text(KERNEL_MODULE_SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)

    def load_from_source(name="triple"):
        caches.get_cache_directory.cache_clear()
        caches._print_once.cache_clear()
        return runpy.run_module("tiny")[name]

    yield load_from_source
    sys.modules.pop("tiny", None)


def triggers_compilation(triple):
    assert triple(2) == 6
    return not triple.stats.cache_hits


def corrupt_cache_files(directory, corruption):
    files = list(directory.rglob("*.nb?"))
    assert files
    for file in files:
        file.write_bytes(corruption(file.read_bytes()))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_file_is_recompiled_and_replaced(load_function, tmp_path, corruption):
    assert triggers_compilation(load_function())
    assert not triggers_compilation(load_function())
    corrupt_cache_files(tmp_path / "cache", CORRUPTIONS[corruption])
    assert triggers_compilation(load_function())
    assert not triggers_compilation(load_function())


def test_unwritable_cache_compiles_and_names_the_setting(load_function, monkeypatch, capsys):
    def raise_permission_error(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    assert triggers_compilation(load_function())
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_full_disk_does_not_stop_compilation(load_function, monkeypatch, capsys):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert triggers_compilation(load_function())
    assert "No space left" in capsys.readouterr().err


def test_fallback_cache_is_invalidated_by_source_change(load_function, tmp_path):
    (tmp_path / "cache").write_text("a file where the directory should be")
    assert triggers_compilation(load_function())
    assert not triggers_compilation(load_function())
    (tmp_path / "callee.py").write_text("changed = True")
    assert triggers_compilation(load_function())


def test_cache_is_invalidated_by_any_edit_to_shared_sources(load_function, tmp_path, monkeypatch):
    tree = shutil.copytree(caches.SOURCE_ROOT, tmp_path / "tree")
    monkeypatch.setattr(caches, "SOURCE_ROOT", tree)
    assert triggers_compilation(load_function())
    assert not triggers_compilation(load_function())
    file_per_directory = {
        file.parent: file for pattern in caches.SHARED_SOURCES for file in tree.glob(pattern)
    }
    assert len(file_per_directory) > 1
    for file in file_per_directory.values():
        file.write_bytes(file.read_bytes() + b"edited = True")
        assert triggers_compilation(load_function())


def test_kernel_defers_machine_code_generation(load_function):
    triple = load_function()
    assert triggers_compilation(triple)
    (double,) = triple.py_func.__globals__["double"].overloads.values()
    assert double.library.is_deferred


def test_entry_point_can_call_cached_entry_point(load_function):
    assert triggers_compilation(load_function())
    ninefold = load_function("ninefold")
    assert ninefold(2) == 18
    assert not triggers_compilation(ninefold.py_func.__globals__["triple"])


def test_cache_hit_skips_numba_implementation_imports(tmp_path):
    (tmp_path / "tiny.py").write_text(KERNEL_MODULE_SOURCE)
    code = "import sys, tiny; print(tiny.triple(2), 'numba.np.linalg' in sys.modules)"
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for expected in ("6 True\n", "6 False\n"):
        command = [sys.executable, "-c", code]
        assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True) == expected


def run_pytensor_script(directory):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={directory.as_posix()}"}
    result = subprocess.run(
        [sys.executable, "-c", PYTENSOR_SCRIPT], env=env, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "6.0\n"), result.stderr
    return result.stderr


def test_pytensor_tolerates_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert "Set base_compiledir" in run_pytensor_script(tmp_path / "file" / "cache")
