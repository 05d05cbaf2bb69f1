"""The bundled study of borrowing: the 2017 paper's question about variance, in patients.

Each replicate draws historical control arms, derives a prior from them, and sizes a new trial as
its statistician would. The trial's power and type I error are then exact. They are also averaged
over the true distribution of a new control arm, which the statistician does not know.
"""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from dpzoo.models.engines import sample_posterior
from dpzoo.models.errors import raise_input_errors, suggest_name
from dpzoo.models.trial_design.design import TrialDesign
from dpzoo.models.trial_design.map_prior import approximate_prediction
from dpzoo.models.trial_design.mixture_prior import MixturePrior
from dpzoo.models.zoo import OneArm
from dpzoo.sim.config.study import Study

TITLE = "What borrowing historical controls saves and risks"
EFFECTS = ("normal", "skew_t", "mixture")
ROBUST_WEIGHTS = {"plain": 0.0, "robust": 0.2}
MEASURES = ("saved", "power", "type1_error", "max_type1_error", "coverage")
DEFAULT_DATA = {"pattern": ["alike", "outlier", "groups"], "n": [8, 24], "arm_size": 100}

TYPICAL_RISK, WITHIN_GROUP_SD = 0.25, 0.15  # the SD is of the log odds
OUTLIER_SHIFT, GROUP_SHIFT = 1.2, 0.6  # log odds
DIFFERENCE, POWER, THRESHOLD = 0.2, 0.8, 0.975
CONTROL_RANGE = (0.1, 0.6)
_SCORES = special.ndtri((np.arange(25) + 0.5) / 25)
_MAX_TRIALS, _MAX_ARM_SIZE = 1000, 1_000_000


def list_shifts(pattern: str, n: int) -> np.ndarray:
    """Return the mean log odds of each of the `n` historical trials, relative to the typical."""
    index = np.arange(n)
    if pattern == "outlier":
        return OUTLIER_SHIFT * (index == 0)
    return GROUP_SHIFT * (2 * (index % 2) - 1.0) * (pattern == "groups")


def generate_controls(
    rng: np.random.Generator, pattern: str, n: int, arm_size: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A new trial is like any one of the historical ones, with its own deviation."""
    centers = special.logit(TYPICAL_RISK) + list_shifts(pattern, n)
    events = rng.binomial(arm_size, special.expit(rng.normal(centers, WITHIN_GROUP_SD)))
    data = {"table": {"events": events, "n": np.full(n, arm_size)}, "true_centers": centers}
    return data, {name: dict.fromkeys(ROBUST_WEIGHTS) for name in MEASURES} | {"flagged": None}


def assess_borrowing(data: Mapping[str, Any], seed: int, effects: str) -> dict[str, Any]:
    """Design a trial from the historical table alone, and evaluate it under the truth."""
    fit = sample_posterior(OneArm(data["table"], effects), seed=seed, simulation_mode=True)
    prior = approximate_prediction(fit)
    assumed = min(round(prior.compute_quantile(0.5), 2), 1 - DIFFERENCE)
    size_design = partial(_size_design, assumed)
    reference = size_reference_design(assumed)
    centers, counts = np.unique(data["true_centers"], return_counts=True)
    true_c = special.expit(centers[:, None] + WITHIN_GROUP_SD * _SCORES)
    results: dict[str, Any] = {name: {} for name in MEASURES}
    for label, weight in ROBUST_WEIGHTS.items():
        design = size_design(robust := prior.robustify(weight))
        powers = design.compute_power([true_c + DIFFERENCE, true_c], true_c).mean(axis=-1)
        limits = special.logit(robust.compute_quantile([0.025, 0.975]))[:, None]
        coverage = np.diff(special.ndtr((limits - centers) / WITHIN_GROUP_SD), axis=0)[0]
        values = (
            2 * (reference.n_t - design.n_t),
            *np.average(powers, axis=1, weights=counts),
            design.compute_max_type1_error(CONTROL_RANGE).error,
            np.average(coverage, weights=counts),
        )
        for name, value in zip(MEASURES, values, strict=True):
            results[name][label] = float(value)
    return results | {"flagged": float(bool(prior.derivation and prior.derivation.diagnostics))}


def _size_design(true_c: float, prior_c: MixturePrior | None) -> TrialDesign:
    design = TrialDesign(1, 1, prior_c=prior_c, threshold=THRESHOLD)
    return design.find_sample_size(POWER, true_c + DIFFERENCE, true_c)


@cache
def size_reference_design(true_c: float = TYPICAL_RISK) -> TrialDesign:
    """Return the trial that borrows nothing."""
    return _size_design(true_c, None)


def build_study(replicates: int, seed: int, overrides: Mapping[str, Any]) -> Study:
    """Return the study, with `overrides` of `DEFAULT_DATA`."""
    choices: dict[str, Any] = {
        "pattern": DEFAULT_DATA["pattern"],
        "n": range(2, _MAX_TRIALS + 1),
        "arm_size": range(1, _MAX_ARM_SIZE + 1),
    }
    errors = []
    for key, values in overrides.items():
        if key not in choices:
            errors.append(f"{key}: unknown key; {suggest_name(key, choices)}")
            continue
        for value in values if isinstance(values, list) else [values]:
            if type(value) is not type(choices[key][0]) or value not in choices[key]:
                expected = (
                    f"an integer from {choices[key][0]} to {choices[key][-1]:,}"
                    if key != "pattern"
                    else " or ".join(choices[key])
                )
                errors.append(f"{key}: should be {expected}, not {value!r}")
    raise_input_errors("the study cannot be run", errors, "invalid_study")
    return Study(
        title=TITLE,
        generator=generate_controls,
        data=DEFAULT_DATA | dict(overrides),
        methods={name: partial(assess_borrowing, effects=name) for name in EFFECTS},
        replicates=replicates,
        seed=seed,
    )
