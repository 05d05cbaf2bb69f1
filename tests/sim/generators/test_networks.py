"""The harness generates networks of the stated structure, and scores contrasts and ranks."""

import numpy as np
import pandas as pd
import pytest

import dpzoo as dz
from dpzoo.models.io.networks.graph import find_components
from dpzoo.sim.config.study import Study

DATA = {"n": 12, "treatments": 4, "mean": 0.9, "tau": 0.3, "arm_size": 100, "baseline_risk": 0.3}
EXACT_MEANS = {"measure": "md", "baseline_risk": None, "sigma": 1.0, "arm_size": 10**9}


def create_study(data=(), **keys):
    keys = {"methods": {"dl": {"estimator": "dl", "fixed": ""}}} | keys
    return Study(model="network_meta", data=DATA | dict(data), **keys)


def generate_network(replicate=0, **data):
    study = create_study(data)
    columns, truth, _ = study.task.generate_replicate(study.scenarios[0], replicate)
    return pd.DataFrame(dict(columns)), truth


@pytest.mark.parametrize(
    ("geometry", "pair_count"), [("star", 5), ("ring", 6), ("complete", 15), ("random", 15)]
)
def test_geometry_is_connected_and_has_its_comparisons(geometry, pair_count):
    arms, _ = generate_network(n=300, treatments=6, geometry=geometry)
    assert arms.groupby("study")["treatment"].agg(tuple).nunique() == pair_count
    for replicate in range(10):
        arms, _ = generate_network(replicate, n=5, treatments=6, geometry=geometry, multi_arm=0.5)
        assert [len(c) for c in find_components(arms["study"], arms["treatment"])] == [6]
        assert not arms.duplicated(["study", "treatment"]).any()


@pytest.mark.parametrize("shape", ["normal", "skewed"])
def test_contrasts_have_sd_tau_and_correlation_one_half(shape):
    settings = {"n": 1000, "treatments": 3, "multi_arm": 1.0, "baseline_sd": 2.0, "shape": shape}
    arms, truth = generate_network(**EXACT_MEANS | settings)
    means = arms["mean"].to_numpy().reshape(-1, 3)
    errors = means[:, [1, 2, 2]] - means[:, [0, 0, 1]] - truth["league"]
    for values, expected in ((errors, 0), (errors**2, 0.09)):
        assert (abs(values.mean(axis=0) - expected) < 4 * values.std(axis=0) / 1000**0.5).all()


def test_inconsistency_and_moderator_shift_their_comparisons():
    settings = {"n": 6, "treatments": 3, "geometry": "complete", "tau": 0.0, "inconsistency": 2.0}
    arms, _ = generate_network(**EXACT_MEANS | settings, moderator="two_groups", slope=10.0)
    differences = arms.groupby("study")["mean"].diff().dropna()
    np.testing.assert_allclose(differences, [2.45, 10.9, 0.45, 12.45, 0.9, 0.45], atol=1e-3)


@pytest.mark.parametrize(
    "outcome",
    [
        {},
        {"measure": "irr", "baseline_risk": None, "baseline_rate": 0.2},
        {"measure": "smd", "baseline_risk": None, "sigma": 7.0},
    ],
)
def test_precise_networks_recover_every_estimand(outcome):
    data = outcome | {"n": 60, "treatments": 11, "tau": 0.005, "arm_size": 10**7, "multi_arm": 0.3}
    methods = {"normal": {"effects": "normal"}, "dl": {"estimator": "dl"}}
    estimands = ["contrast", "d", "league", "rank", "pop_sd", "theta_new"]
    contrast = {"treatment": [2, 10]}
    study = create_study(
        data, methods=methods, estimands=estimands, contrast=contrast, replicates=2
    )
    summary = dz.simulate(study, workers=1).summary.set_index(["method", "estimand"])
    assert len(summary) == 2 * 14 + 1
    assert (summary["failed"] == 0).all()
    assert (summary["rmse"] < 0.03).all()
    assert summary.loc[("normal", "rank"), ["emp_se", "power"]].isna().all()


@pytest.mark.parametrize(
    ("data", "keys", "cause"),
    [
        ({"n": 2}, {}, "4 treatments need n of 3"),
        ({"treatments": 2, "multi_arm": 0.5}, {}, "3 or more treatments"),
        ({"sigma": 1.0}, {}, "sigma does not apply"),
        ({"measure": "md", "baseline_risk": None}, {}, "sigma is required"),
        ({"mean": 0.0}, {"estimands": ["rank"]}, "no scenario has a true rank"),
        ({}, {"contrast": {"treatment": [9, 1]}}, "two of the network's treatments"),
        ({}, {"methods": {"reml": {"estimator": "reml"}}}, "common or dl"),
    ],
)
def test_invalid_study_is_rejected(data, keys, cause):
    with pytest.raises(dz.InputError, match=cause):
        dz.simulate(create_study(data, replicates=1, **keys), workers=1)
