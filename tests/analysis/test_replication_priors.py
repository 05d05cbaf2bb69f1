"""Tables 2 and 3 compare normal and DP effects under one prior on tau."""

import pytest

import dpzoo as dz
from dpzoo.analysis.replication.tables23 import apply_replication_priors


@pytest.mark.parametrize("measure", ["or", "rr", "rd"])
def test_normal_and_dp_models_share_tau_prior(measure):
    model = apply_replication_priors(dz.BinaryMeta(dz.load("bcg"), "dp", measure=measure), {})
    assert model.priors["tau"] == model.replace(effects="normal").priors["tau"]
