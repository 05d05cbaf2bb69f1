"""The benchmark data sets: bundled data, and data simulated with fixed seeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import dpzoo as dz
from dpzoo.cli.options.fitting import ModelOptionGroup
from dpzoo.models.fittable import FittableModel
from dpzoo.sim.generators import GENERATORS

TWO_ARM_FORMULA = "arm + arm:time"
LARGE_UNIT_COUNT = 500

# Arguments of the data generators.
_EFFECTS = {"mean": -0.3, "tau": 0.4}
_ESTIMATES = {"mean": 0.3, "tau": 0.5, "se": 0.3, "se_spread": 0.4}
_ARM_SIZES = {"arm_size": 150, "arm_size_spread": 0.7}
_TRIALS = _EFFECTS | _ARM_SIZES | {"baseline_risk": 0.15, "baseline_sd": 0.6}
_RATES = {"person_time": 400, "person_time_spread": 0.7, "baseline_rate": 0.05, "baseline_sd": 0.6}
_VISITS = {"times": [0, 1, 2, 3, 4, 5], "corr": 0.3, "dropout": 0.15}
_NORMAL_VISITS = _VISITS | {"mean": (10, 0.5), "tau": (2, 0.4), "sigma": 1}
_DISCRETE_VISITS = _VISITS | {"mean": (0.5, -0.1), "tau": (1, 0.2), "treatment": -0.1}


@dataclass(frozen=True)
class Dataset:
    """A named data loader, with the `options` to pass to `dpzoo fit`."""

    name: str
    load_frame: Callable[[], pd.DataFrame]
    options: Mapping[str, Any] = field(default_factory=dict)

    def build_models(self, effects: str | None = None) -> dict[str, FittableModel]:
        """Build the models that `dpzoo fit` would, keyed by their effects."""
        options = dict(self.options)
        measure = options.pop("measure", None)
        table = dz.tidy(self.load_frame(), measure=measure, fixed=options.get("fixed"))
        return ModelOptionGroup(effects, **options).build_models(table.frame)

    def build_model(self, effects: str) -> FittableModel:
        return self.build_models(effects)[effects]


def make_bundled_dataset(name: str, label: str = "", **options: str) -> Dataset:
    return Dataset(f"{name} {label}".strip(), partial(dz.read, name), options)


def make_simulated_dataset(
    label: str, model_name: str, unit_count: int, parameters: Mapping[str, Any], **options: str
) -> Dataset:
    """Make a data set of `unit_count` units with normal effects, seeded by `unit_count`."""
    load_frame = partial(_simulate_frame, model_name, unit_count, parameters, options)
    return Dataset(f"{unit_count} {label}", load_frame, options)


def _simulate_frame(
    model_name: str, unit_count: int, parameters: Mapping[str, Any], options: Mapping[str, str]
) -> pd.DataFrame:
    generator_options = {key: options[key] for key in ("measure", "family") if key in options}
    rng = np.random.default_rng(unit_count)
    data, _ = GENERATORS[model_name](
        rng, n=unit_count, shape="normal", **parameters, **generator_options
    )
    return dz.tidy(data, model_name, fixed=options.get("fixed")).frame


def make_location_dataset(unit_count: int) -> Dataset:
    return make_simulated_dataset("estimates", "normal_location", unit_count, _ESTIMATES)


def make_binary_dataset(unit_count: int) -> Dataset:
    return make_simulated_dataset("odds ratios", "binary_meta", unit_count, _TRIALS)


def make_longitudinal_dataset(unit_count: int) -> Dataset:
    return make_simulated_dataset("subjects", "longitudinal", unit_count, _NORMAL_VISITS)


def make_two_arm_dataset(unit_count: int) -> Dataset:
    """Make a two-arm longitudinal trial with six visits per subject and no dropout."""
    parameters = _NORMAL_VISITS | {"dropout": 0, "treatment": 0.2}
    return make_simulated_dataset(
        "subjects in two arms", "longitudinal", unit_count, parameters, fixed=TWO_ARM_FORMULA
    )


def _load_binary_epilepsy() -> pd.DataFrame:
    """Dichotomize the counts at the median, since no bundled longitudinal data set is binary."""
    frame = dz.load("epilepsy")
    return frame.assign(y=(frame["y"] > frame["y"].median()).astype(float))


def _load_with_noise_covariates(dataset: Dataset, covariate_count: int) -> pd.DataFrame:
    frame = dataset.load_frame()
    noise = np.random.default_rng(covariate_count).standard_normal((covariate_count, len(frame)))
    return frame.assign(**{f"x{k}": column for k, column in enumerate(noise)})


def add_noise_covariates(dataset: Dataset, covariate_count: int) -> Dataset:
    """Return `dataset` with `covariate_count` standard normal covariates as fixed terms."""
    fixed = " + ".join(f"x{k}" for k in range(covariate_count))
    load_frame = partial(_load_with_noise_covariates, dataset, covariate_count)
    return Dataset(f"{dataset.name}, {covariate_count} terms", load_frame, {"fixed": fixed})


# Maps a bundled data set to the function that simulates data of the same type at any size.
BASIC_DATASETS = {
    "teacher": make_location_dataset,
    "bcg": make_binary_dataset,
    "orthodont": make_longitudinal_dataset,
}

# (real data, large simulated data, effects) for each of the other likelihoods and predictors.
EXTENDED_DATASETS = [
    (
        make_bundled_dataset("bcg", "risk ratios, moderator", measure="rr", fixed="latitude"),
        make_simulated_dataset(
            "risk ratios, moderator",
            "binary_meta",
            LARGE_UNIT_COUNT,
            _TRIALS | {"moderator": "continuous", "slope": 0.2},
            measure="rr",
            fixed="moderator",
        ),
        "t",
    ),
    (
        make_bundled_dataset("catheters", "risk differences", measure="rd"),
        make_simulated_dataset(
            "risk differences",
            "binary_meta",
            LARGE_UNIT_COUNT,
            _TRIALS | {"mean": -0.03, "tau": 0.03},
            measure="rd",
        ),
        "normal",
    ),
    (
        make_bundled_dataset("warfarin", "rates"),
        make_simulated_dataset("rates", "rate_meta", LARGE_UNIT_COUNT, _EFFECTS | _RATES),
        "dp",
    ),
    (
        make_bundled_dataset("vasospasm", "proportions"),
        make_simulated_dataset("proportions", "one_arm", LARGE_UNIT_COUNT, _EFFECTS | _ARM_SIZES),
        "mixture",
    ),
    (
        make_bundled_dataset("schools", "nested"),
        make_simulated_dataset(
            "nested",
            "normal_location",
            LARGE_UNIT_COUNT,
            _ESTIMATES | {"rows": 4, "tau_within": 0.2},
        ),
        "t",
    ),
    (
        Dataset("epilepsy binary visits", _load_binary_epilepsy, {"fixed": "arm + log_base"}),
        make_simulated_dataset(
            "binary visits",
            "longitudinal",
            LARGE_UNIT_COUNT,
            _DISCRETE_VISITS,
            family="binary",
            fixed=TWO_ARM_FORMULA,
        ),
        "normal",
    ),
    (
        make_bundled_dataset("epilepsy", "counts", family="count", fixed="arm + log_base"),
        make_simulated_dataset(
            "counts",
            "longitudinal",
            LARGE_UNIT_COUNT,
            _DISCRETE_VISITS | {"overdispersion": 0.3},
            family="count",
            fixed=TWO_ARM_FORMULA,
        ),
        "mixture",
    ),
]
