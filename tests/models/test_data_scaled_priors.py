"""`Model.data_scaled_priors`: the default priors that depend on the outcomes."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.analysis.reports.methods import describe_methods

ESTIMATES = {"y": [1.2, 4.0, 2.6, -0.5], "se": [1.0, 1.5, 0.8, 1.1]}
SIMILAR_TRIALS = {
    "events_t": [10, 21, 14],
    "n_t": [100, 200, 150],
    "events_c": [15, 29, 22],
    "n_c": [100, 200, 150],
}


@pytest.mark.parametrize(
    ("create_model", "expected"),
    [
        (lambda: dz.BinaryMeta(SIMILAR_TRIALS), ""),
        (lambda: dz.BinaryMeta(SIMILAR_TRIALS, "skew_t"), ""),
        (lambda: dz.BinaryMeta(SIMILAR_TRIALS, "dp"), ""),
        (lambda: dz.BinaryMeta(dz.load("bcg")), "tau"),
        (lambda: dz.BinaryMeta(dz.load("bcg"), priors="paper"), ""),
        (lambda: dz.NormalLocation(ESTIMATES), "mu0 tau"),
        (lambda: dz.NormalLocation(ESTIMATES, priors={"tau": "halfnormal(1)"}), "mu0"),
        (lambda: dz.NormalLocation(ESTIMATES, "common"), "mu0"),
        (lambda: dz.Longitudinal(dz.load("orthodont")), "mu0_scaled tau_scaled sigma"),
        (lambda: dz.Longitudinal(dz.load("epilepsy"), family="count"), "mu0_scaled"),
    ],
)
def test_only_defaults_that_follow_the_data_are_listed(create_model, expected):
    assert create_model().data_scaled_priors == set(expected.split())


@pytest.mark.parametrize("name", ["catheters", "warfarin"])
def test_every_prior_that_changes_with_the_outcomes_is_listed(name):
    table = dz.load(name)
    model = (dz.BinaryMeta if "n_t" in table else dz.RateMeta)(table)
    columns = model.table.columns | {"events_t": np.ceil(model.table.columns["events_t"] / 9)}
    other = model.replace(data=replace(model.table, columns=columns))
    changed = {name for name in model.priors if model.priors[name] != other.priors[name]}
    assert changed == model.data_scaled_priors | other.data_scaled_priors


def test_origin_survives_saving_and_is_not_claimed_for_old_traces(tmp_path):
    dz.NormalLocation(ESTIMATES).fit(seed=1).to_netcdf(tmp_path / "trace.nc")
    trace = dz.open_trace(tmp_path / "trace.nc")
    model = dz.model_of(trace)
    assert pickle.loads(pickle.dumps(model)).data_scaled_priors == {"mu0", "tau"}
    assert model.replace(priors={"tau": "halfnormal(1)"}).data_scaled_priors == {"mu0"}
    assert not model.replace(priors="paper").data_scaled_priors
    sentence = "The priors on mu0 and tau were defaults scaled from the data"
    assert sentence in " ".join(describe_methods(dz.findings(trace)))
    del trace.attrs["data_scaled_priors"]
    assert "scaled from the data" not in " ".join(describe_methods(dz.findings(trace)))
