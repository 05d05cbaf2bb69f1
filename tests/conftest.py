import gc
import os

from pytensor_modes import interpreted_mode  # noqa: F401

# The tests run in parallel processes, so numerical libraries get one thread each.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

# Imports and compilation allocate many long-lived objects, which each collection would traverse.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """Order the tests for xdist, whose workers start at equal intervals along `items`.

    The manual's long examples are first: at the end they would leave the other workers idle. They
    compile the main Gibbs samplers, so the second half starts with tests that need none of those.
    """
    items.sort(key=lambda item: item.path.name != "test_docs.py")
    independent, others, middle = [], [], len(items) // 2
    for item in items:
        (independent if item.path.parent.name in ("io", "pymc_backend") else others).append(item)
    items[:] = others[:middle] + independent + others[middle:]
