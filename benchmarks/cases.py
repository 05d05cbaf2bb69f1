"""The benchmark cases: real data, simulated data, and a sample of Table 1's fits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bias import build_bias_models
from benchmarks.datasets import (
    BASIC_DATASETS,
    EXTENDED_DATASETS,
    LARGE_UNIT_COUNT,
    Dataset,
    make_bundled_dataset,
)
from benchmarks.networks import build_network_models
from dpzoo.models.fittable import FittableModel
from dpzoo.models.io.api import read
from dpzoo.sim.config.study import read_study
from dpzoo.sim.identity import compute_digest
from dpzoo.sim.methods.models import ModelMethod

UNIT_COUNTS = (200, 2000)
BASIC_EFFECTS = ("normal", "dp")
SKEW_T_DATASETS = ("teacher", "bcg")
TABLE1_SAMPLE_SIZES = (40, 60)  # their mean equals the mean of the table's four sample sizes
MONITORED_VARIABLES = ("mu0", "d", "tau", "pop_mean", "beta", "tau_within", "selection_weight")


@dataclass(frozen=True)
class BenchmarkCase:
    """One posterior. A run is scored by the minimum bulk ESS of `monitored_variables`."""

    dataset_name: str
    model: FittableModel
    in_table1: bool = False

    @property
    def name(self) -> str:
        return f"{self.model.effects}/{self.dataset_name}"

    @property
    def monitored_variables(self) -> list[str]:
        candidates = ("mu0", "pop_mean") if self.in_table1 else MONITORED_VARIABLES
        return [name for name in candidates if name in self.model.layout.dims]

    @property
    def fingerprint(self) -> str:
        """A hash of the name, data and priors, used to invalidate saved results."""
        columns = {name: values.tolist() for name, values in self.model.data_columns.items()}
        return compute_digest([self.name, columns, list(self.model.prior_lines)])[:16]


def build_cases(data_files: Sequence[Path] = ()) -> list[BenchmarkCase]:
    """Build every case with its default priors, sorted by number of units."""
    datasets = [make_bundled_dataset(name) for name in BASIC_DATASETS]
    for unit_count in UNIT_COUNTS:
        datasets += [make_dataset(unit_count) for make_dataset in BASIC_DATASETS.values()]
    datasets += [Dataset(path.name, partial(read, path)) for path in data_files]

    pairs = [(dataset, effects) for dataset in datasets for effects in BASIC_EFFECTS]
    for real, simulated, effects in EXTENDED_DATASETS:
        pairs += [(real, effects), (simulated, effects)]
    for name in SKEW_T_DATASETS:
        simulated = BASIC_DATASETS[name](LARGE_UNIT_COUNT)
        pairs += [(make_bundled_dataset(name), "skew_t"), (simulated, "skew_t")]
    cases = [BenchmarkCase(data.name, data.build_model(effects)) for data, effects in pairs]
    cases += [
        BenchmarkCase(name, model)
        for name, model in (*build_network_models(), *build_bias_models())
    ]
    return sorted(cases, key=lambda case: case.model.n_units)


def iter_table1_fits(replicates: int) -> Iterator[tuple[dict[str, Any], ModelMethod, Any, int]]:
    """Yield (scenario values, method, data, seed) for the first `replicates` of Table 1."""
    study = read_study("table1")
    for scenario in study.scenarios:
        for replicate in range(replicates):
            rng, seed = scenario.derive_random_streams(study.seed, replicate)
            data, _ = study.task.generator(rng, **scenario.arguments)
            for method in study.methods.values():
                assert isinstance(method, ModelMethod)
                yield scenario.values, method, data, seed


def prepare_table1_fits(replicates: int) -> list[Callable[[], object]]:
    """Return the fits of `iter_table1_fits` as callables, after loading both compiled samplers."""
    fits: list[Callable[[], object]] = [
        partial(method.sample_model, data, seed)
        for _, method, data, seed in iter_table1_fits(replicates)
    ]
    for fit in fits[:2]:
        fit()
    return fits


def build_table1_cases() -> list[BenchmarkCase]:
    """Build the subset of Table 1's fits on which the peers are timed."""
    cases = []
    for values, method, data, _ in iter_table1_fits(1):
        if values["n"] in TABLE1_SAMPLE_SIZES:
            name = f"table1,n={values['n']},mean={values['mean']}"
            cases.append(BenchmarkCase(name, method.build_model(data), in_table1=True))
    return cases
