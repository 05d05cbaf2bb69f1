"""Every classical estimator by name, and the subset that reports show."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.frequentist import (
    ESTIMATOR_LABELS,
    MetaRegressionData,
    PooledEstimate,
    pool_estimates,
)
from dpzoo.models.frequentist.counts import compute_mantel_haenszel, compute_peto
from dpzoo.models.frequentist.inference import (
    SignificanceTest,
    pool_with_safeguard,
    run_subgroup_test,
    run_wald_test,
)
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model

SAFEGUARDED = "reml_modified"
COMMON_EFFECT_ESTIMATORS = ("mh", "peto", "common")
_LABELS = {
    "mh": "Mantel–Haenszel",
    "peto": "Peto",
    **{name: label for name, label in ESTIMATOR_LABELS.items() if name != "robust"},
    SAFEGUARDED: "REML, modified Hartung–Knapp",
    "robust": ESTIMATOR_LABELS["robust"],
}
ALL_ESTIMATORS = tuple(_LABELS)
_MAX_TESTED_FACTORS = 6


class SubgroupTests(NamedTuple):
    """The tests that the levels of the moderator `name` have one mean effect.

    `regression` is from the REML meta-regression. `between_subgroups` is RevMan's test, which
    applies if there is no other moderator and no study is in two subgroups.
    """

    name: str
    regression: SignificanceTest
    between_subgroups: SignificanceTest | None


@memoize_per_instance
def get_classical_data(model: Model) -> MetaRegressionData:
    return MetaRegressionData.from_likelihood(model.likelihood)


def get_estimator_label(name: str, data: MetaRegressionData) -> str:
    return "three-level REML" if name.startswith("reml") and data.is_nested else _LABELS[name]


def pool_classically(model: Model, names: Iterable[str]) -> dict[str, PooledEstimate]:
    """Apply those of the estimators `names` that suit `model`."""
    results = {}
    for name in names:
        if name not in _LABELS:
            raise InputError(
                f"unknown estimator {name!r}; {suggest_name(name, _LABELS)}",
                code="unknown_estimator",
            )
        if (result := _apply_estimator(model, name)) is not None:
            results[name] = result
    return results


def pool_for_report(model: Model) -> dict[str, PooledEstimate]:
    """Apply every estimator but the unmodified Hartung-Knapp interval, which can be too narrow."""
    return pool_classically(model, (name for name in ALL_ESTIMATORS if name != "reml"))


def _apply_estimator(model: Model, name: str) -> PooledEstimate | None:
    data, likelihood = get_classical_data(model), model.likelihood
    if name == SAFEGUARDED:
        return pool_with_safeguard(data)
    if name == "robust" and not data.is_nested:
        return None
    if name not in ("mh", "peto"):
        return pool_estimates(data, name)
    if not isinstance(likelihood, TwoArmLikelihood) or model.predictor.terms:
        return None
    counts = [values for arm in likelihood.get_counts() for values in arm]
    if name == "mh":
        estimate, variance = compute_mantel_haenszel(likelihood.measure_key, *counts)
    elif likelihood.measure_key == "or":
        estimate, variance = compute_peto(*counts)
    else:
        return None
    common = pool_estimates(data, "common")
    return common._replace(coefs=np.array([estimate]), cov=np.array([[variance]]))


def iter_subgroup_tests(model: Model) -> Iterator[SubgroupTests]:
    """Yield the tests of each categorical moderator, at typical values of any others."""
    data, space = get_classical_data(model), model.predictor.covariate_space
    factors = [moderator for moderator in space.moderators.values() if moderator.levels]
    for factor in factors[:_MAX_TESTED_FACTORS]:
        design = space.compute_design_rows([{factor.name: level} for level in factor.levels])
        regression = run_wald_test(pool_with_safeguard(data), design[1:] - design[0])
        between_subgroups = None
        study_levels = factor.values[data.first_row_indices]
        if len(space.moderators) == 1 and (study_levels[data.study] == factor.values).all():
            pooled = replace(data, design=data.design[:, :1])
            subgroups = [pooled.select_studies(study_levels == level) for level in factor.levels]
            between_subgroups = run_subgroup_test(subgroups)
        if regression.df:
            yield SubgroupTests(factor.name, regression, between_subgroups)
