"""Classical results for several estimates to a study, against metafor 3.8.1 and clubSandwich 0.5.8.

The references are from `rma.mv(yi, V, mods=~x + z, random=~1|study/id, test="t", dfs="contain")`
and `conf_int(fit, "CR2")`, where V is from `vcalc`.
"""

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error

import dpzoo as dz
from dpzoo.analysis.diagnostics.asymmetry import run_asymmetry_test

# By rho: the estimates, the model-based and the robust upper limits, Satterthwaite's degrees of
# freedom, the two SDs, Q and the common effect's intercept.
REFERENCES = {
    0: (
        (0.250551, 0.016197, -0.060955),
        (0.588035, 0.105070, 0.189393),
        (0.664206, 0.178028, 0.128332),
        (3.477348, 5.822788, 5.346143),
        (0.264741, 0.184170, 504.1909, 0.208603),
    ),
    0.6: (
        (0.264809, 0.018382, -0.068652),
        (0.603812, 0.113411, 0.182139),
        (0.691223, 0.174951, 0.127000),
        (3.343502, 6.416369, 5.208687),
        (0.245650, 0.221600, 563.3513, 0.362521),
    ),
}


def load_schools():
    """Add a moderator x that varies within districts, and a moderator z that does not."""
    data = dz.load("schools")
    return data.assign(x=np.sin(1 + np.arange(56)), z=(1 + pd.factorize(data["study"])[0]) % 3)


@pytest.mark.parametrize("rho", REFERENCES)
def test_three_level_fit_matches_metafor_and_club_sandwich(rho):
    data = load_schools().sample(frac=1, random_state=1)
    table = dz.classical(data, fixed="x + I(z)", rho=rho).set_index("estimator")
    reml, robust = table.loc["reml"], table.loc["robust"]
    others = *reml.iloc[0][["tau", "tau_within", "q"]], table.loc["common", "estimate"].iloc[0]
    actual = reml["estimate"], reml["upper"], robust["upper"], robust["df"], others
    for values, expected in zip(actual, REFERENCES[rho], strict=True):
        assert list(values) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert reml["df"].tolist() == [8, 53, 8]


def test_robust_interval_is_invariant_to_units():
    data = load_schools()[["study", "y", "se", "x"]]
    scaled = data.assign(y=1e-6 * data["y"], se=1e-6 * data["se"], x=1e3 * data["x"])
    first, second = (
        dz.classical(table, fixed="x", rho=0.5, estimators="robust") for table in (data, scaled)
    )
    assert (second["upper"] * [1e6, 1e9]).tolist() == pytest.approx(first["upper"], rel=1e-4)


def test_robust_estimator_needs_several_rows_to_a_study():
    assert "robust" not in dz.classical(dz.load("teacher"))["estimator"].tolist()
    with raises_input_error("inapplicable_estimator"):
        dz.classical(dz.load("teacher"), estimators="robust")


def test_nested_asymmetry_test_matches_club_sandwich():
    data = {name: dz.load("schools")[name].to_numpy() for name in ("study", "y", "se")}
    result = run_asymmetry_test(dz.NormalLocation(data, rho=0.6))
    expected = -0.8146593 / 0.7504970, 5.075867, 0.386502
    assert (result.t, result.df, result.confirming_p_value) == pytest.approx(expected, rel=1e-4)


def test_sensitivity_refits_with_other_values_of_rho():
    model = dz.NormalLocation(dz.load("schools"), rho=0.3)
    table = dz.sensitivity(model, tau_priors=[], leave_out=False, seed=1).table
    refits = table[(table["check"] == "rho") & (table["estimand"] == "pop_mean")]
    assert refits["setting"].tolist() == ["0", "0.6", "0.9"]
    direct = model.replace(rho=0.9).sample(seed=2).posterior["pop_mean"]
    assert refits["mean"].iloc[-1] == pytest.approx(direct.mean(), abs=0.06 * direct.std())
    unnested = dz.sensitivity(dz.NormalLocation(dz.load("cdp")), tau_priors=[], leave_out=False)
    assert "rho" not in unnested.table["check"].tolist()
