"""How the time per Gibbs sweep and the memory of a fit scale with the number of units."""

import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.datasets import Dataset
from dpzoo.models.engines import sample_posterior
from dpzoo.models.fittable import FittableModel
from dpzoo.models.gibbs.samplers import estimate_sweep_cost

UNIT_COUNTS = (100, 1000, 10_000)
DRAW_COUNT = 100
TARGET_SECONDS = 0.3  # approximate CPU time of the timed sweeps


def measure_scaling(make_dataset: Callable[[int], Dataset]) -> Iterator[dict[str, Any]]:
    """Yield a row of measurements for each effects distribution and each of `UNIT_COUNTS`."""
    for effects in make_dataset(20).build_models("all"):
        make_dataset(20).build_model(effects).sample(draws=10, chains=1, seed=1)  # compiles
        for unit_count in UNIT_COUNTS:
            dataset = make_dataset(unit_count)
            labels = {"data": dataset.name, "effects": effects}
            yield labels | _measure_model(dataset.build_model(effects))


def _measure_model(model: FittableModel) -> dict[str, float]:
    """Time two runs that differ only in `thin`, so that their difference excludes warm-up."""
    tracemalloc.start()
    short_fit = sample_posterior(model, draws=DRAW_COUNT, chains=1, seed=1, thin=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    extra_thin = max(3, round(1e6 * TARGET_SECONDS / estimate_sweep_cost(model) / DRAW_COUNT))
    long_fit = sample_posterior(model, draws=DRAW_COUNT, chains=1, seed=1, thin=1 + extra_thin)
    sweep_seconds = (long_fit.cpu_seconds - short_fit.cpu_seconds) / (extra_thin * DRAW_COUNT)
    arrays = (*short_fit.posterior.values(), short_fit.cluster)
    stored_bytes = sum(array.nbytes for array in arrays if array is not None)
    cluster_count = 1.0
    if model.distribution.is_clustered:
        cluster_count = float(long_fit.posterior["n_clusters"].mean())
    return {
        "clusters": cluster_count,
        "µs per sweep": 1e6 * sweep_seconds,
        "ns per unit and cluster": 1e9 * sweep_seconds / (model.n_units * cluster_count),
        "stored MB": stored_bytes / 1e6,
        "peak MB": peak_bytes / 1e6,
    }
