"""A small seeded calibration of every case, and its detection of injected errors."""

import dataclasses
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error

from dpzoo.models.likelihoods.selection import SUPPORTED_EFFECTS
from dpzoo.models.random_effects import EFFECTS
from dpzoo.models.zoo import MODELS
from dpzoo.sim.calibration import run
from dpzoo.sim.calibration.bias_cases import CorrelatedObservations, PublishedObservations
from dpzoo.sim.calibration.cases import CASES, GRID
from dpzoo.sim.calibration.designs import MetaCalibrationDesign
from dpzoo.sim.calibration.run import run_calibration, select_cases

CORRECT_CASES = [case for case in CASES if not case.misspecified_priors]


@pytest.mark.parametrize("model", MODELS)
def test_samplers_are_calibrated(model):
    cases = [case for case in CORRECT_CASES if case.observations.model == model]
    result = run_calibration(cases, 15 if model == "longitudinal" else 30, workers=1)
    assert result.passed, result.by_case.to_string()
    quantities = set(result.checks["quantity"].str.split("[").str[0])
    effects = {
        "network_meta": {"d"},
        "selection_meta": {"pop_mean", "theta_new", "selection_weight"},
    }.get(model, {"pop_mean", "theta_new", "between_share"})
    assert {*effects, "beta", "log_likelihood"} < quantities
    assert "df" in quantities or model == "rate_meta"  # it shares binary_meta's sampler


@pytest.mark.parametrize("unit", ["study", "subject"])
def test_grid_covers_all_pairs_of_factor_levels(unit):
    models = [case.build_model(case.draw_joint(np.random.default_rng(1))[1]) for case in GRID]
    factor_levels = [
        (
            (model.name, model.likelihood.measure.effect_name, model.likelihood.known_columns),
            model.effects,
            (bool(model.predictor.terms), model.predictor.n_rows > model.n_units),
            bool(model.n_atoms),
        )
        for model in models
        if model.unit == unit
    ]
    factors = [set(levels) for levels in zip(*factor_levels, strict=True)]
    assert {model.name for model in models} == set(MODELS) - {"network_meta", "selection_meta"}
    assert factors[1] == {name for name, cls in EFFECTS.items() if cls.supports_vectors}
    assert list(map(len, factors)) == ([8, 4, 4, 2] if unit == "study" else [3, 4, 2, 2])
    for a, b in combinations(range(4), 2):
        missing_pairs = set(product(factors[a], factors[b])) - {
            (combination[a], combination[b]) for combination in factor_levels
        }
        assert missing_pairs == ({("normal", True), ("t", True)} if (a, b) == (1, 3) else set())


@pytest.mark.parametrize("effects", EFFECTS)
def test_cases_cover_every_meta_likelihood_and_design(effects):
    cases = [
        c for c in CASES if c.effects == effects and isinstance(c.design, MetaCalibrationDesign)
    ]
    expected = {type(c.observations) for c in GRID if isinstance(c.design, MetaCalibrationDesign)}
    assert len(expected) == 8
    expected.add(CorrelatedObservations)
    if effects in SUPPORTED_EFFECTS:
        expected.add(PublishedObservations)
    assert {type(case.observations) for case in cases} == expected
    assert len({(case.design.is_nested, case.design.has_moderators) for case in cases}) == 4


def test_case_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)


def test_calibration_detects_omitted_jacobian():
    result = run_calibration(select_cases(["no Jacobian for alpha"]), 150, workers=1)
    assert result.by_case[["worst", "result"]].values.tolist() == [["alpha", "caught"]]
    assert result.passed


def test_full_run_fails_if_injected_error_is_undetected(monkeypatch):
    undetectable = dataclasses.replace(
        CASES[0], misspecified_priors={"tau": CASES[0].priors["tau"]}
    )
    result = run_calibration([undetectable], 20, workers=1)
    assert result.passed
    monkeypatch.setattr(run, "FULL_REPLICATES", 20)
    assert not result.passed


def test_ranks_are_independent_of_workers_and_other_cases():
    serial = run_calibration(CORRECT_CASES[1:2], 60, workers=1)
    parallel = run_calibration(CORRECT_CASES[:2], 60, workers=2)
    pd.testing.assert_frame_equal(serial.case_ranks[0].ranks, parallel.case_ranks[1].ranks)


def test_select_cases_rejects_unknown_name():
    with raises_input_error("unknown_calibration_case", match="'weibull'"):
        select_cases(["binary", "weibull"])
