"""The frequentist estimators, against metafor 3.8.1."""

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from scipy.optimize import minimize

import dpzoo as dz
from dpzoo.models.frequentist import MetaRegressionData, pool_estimates

# common effect, Q, DL's tau², and REML's tau², I², estimate and Hartung-Knapp limits; REML was
# run to a threshold of 1e-10 for teacher, whose I² is 41.86 at the default
METAFOR = {
    ("teacher", None): (0.0604, 35.8295, 0.0259, 0.0188, 41.85, 0.0837, -0.0457, 0.2131),
    ("cdp", None): (0.2432, 27.6980, 0.1147, 0.1916, 77.63, 0.4010, -0.0108, 0.8128),
    ("bcg", "or"): (-0.4361, 163.1649, 0.3663, 0.3378, 92.07, -0.7452, -1.1520, -0.3383),
    ("bcg", "rr"): (-0.4303, 152.2330, 0.3088, 0.3132, 92.22, -0.7145, -1.1084, -0.3206),
    ("magnesium", "or"): (0.0148, 47.0593, 0.2239, 0.2926, 73.64, -0.7666, -1.1675, -0.3657),
}


@pytest.mark.parametrize(("name", "measure"), METAFOR)
def test_estimators_match_metafor(name, measure):
    options = {"measure": measure} if measure else {}
    common, dl, reml = dz.classical(dz.load(name), **options).itertuples()
    actual = (common.estimate, common.q, dl.tau**2, reml.tau**2, reml.i2, *reml[2:5])
    assert actual == pytest.approx(METAFOR[name, measure], abs=1e-4, rel=2e-4)


def generate_studies(seed, nested):
    rng = np.random.default_rng(seed)
    study_count = rng.integers(4, 12)
    study = np.repeat(np.arange(study_count), rng.integers(2, 5, study_count) if nested else 1)
    se, x = np.exp(rng.normal(-1.5, 0.7, len(study))), rng.normal(size=len(study))
    tau, within = rng.choice([0, 0.1, 1], 2)
    y = rng.normal(0, tau, study_count)[study] + rng.normal(x, np.hypot(se, within * nested))
    return {"study": study, "y": y, "se": se, "x": x}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_reml_maximizes_dense_restricted_likelihood(seed, nested):
    data = generate_studies(seed, nested)
    y, design = data["y"], np.column_stack([np.ones(len(data["y"])), data["x"]])

    def compute_deviance(sds):
        is_same_study = data["study"][:, None] == data["study"]
        precision = np.linalg.inv(
            np.diag(data["se"] ** 2 + nested * sds[1] ** 2) + sds[0] ** 2 * is_same_study
        )
        information = design.T @ precision @ design
        residuals = y - design @ np.linalg.solve(information, design.T @ precision @ y)
        return (
            residuals @ precision @ residuals
            - np.linalg.slogdet(precision)[1]
            + np.linalg.slogdet(information)[1]
        )

    rows = MetaRegressionData.from_likelihood(dz.NormalLocation(data, fixed="x").likelihood)
    fit = pool_estimates(rows, "reml")
    best = minimize(compute_deviance, [0.3, 0.3], method="Nelder-Mead")
    assert compute_deviance([fit.tau, fit.tau_within]) < best.fun + 1e-7


@pytest.mark.parametrize("nested", [False, True])
def test_estimates_are_invariant_to_units_and_row_order(nested):
    data = generate_studies(3, nested)
    order = np.random.default_rng(0).permutation(len(data["y"]))
    other = {
        name: column[order] * (1e6 if name in ("y", "se") else 1) for name, column in data.items()
    }
    first, second = dz.classical(data, fixed="x"), dz.classical(other, fixed="x")
    scaled = ["estimate", "lower", "upper", "tau"]
    np.testing.assert_allclose(second[scaled] / 1e6, first[scaled], atol=1e-5)
    assert ("note" in first) == nested


def test_identical_estimates_have_no_heterogeneity():
    table = dz.classical({"y": [0.3, 0.3, 0.3], "se": [0.1, 0.2, 0.3]})
    assert table.estimate.tolist() == pytest.approx([0.3] * 3)
    assert not table.tau.any()


@pytest.mark.parametrize("data", [{"y": [1.0, 2.0, 4.0]}, "orthodont"])
def test_classical_rejects_data_without_standard_errors(data):
    with raises_input_error("no_standard_errors"):
        dz.classical(dz.load(data) if isinstance(data, str) else data)


def test_three_level_reml_matches_rma_mv():
    reml = dz.classical(dz.load("schools")).iloc[2]
    actual = reml[["estimate", "lower", "upper", "tau", "tau_within"]].tolist()
    assert actual == pytest.approx([0.1847, -0.0037, 0.3731, 0.2551, 0.1809], abs=1e-4)


def test_slope_matches_metafor():
    slope = dz.classical(dz.load("bcg"), fixed="latitude").iloc[-1]
    actual = slope[["estimate", "lower", "upper", "tau", "q"]].tolist()
    assert actual == pytest.approx([-0.0315, -0.0481, -0.0150, 0.2246, 25.0954], abs=1e-4)


def test_moderator_column_may_hold_several_outcomes():
    data = {"y": [0.1, 0.2, 0.3, 0.9, 0.7, 1.1], "se": [0.1] * 6, "outcome": [*"aaabbb"]}
    data = pd.DataFrame(data).replace({"a": "pain", "b": "sleep"})
    assert dz.classical(data, fixed="outcome")["estimate"][1] == pytest.approx(0.7)
