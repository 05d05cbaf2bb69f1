"""User-defined methods that return an estimate and an interval in place of draws."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from toy_study import build_toy_study, run_toy_study

import dpzoo as dz
from dpzoo.analysis.studies.text import list_notes


def compute_wald_interval(data, seed):
    mean, half_width = data["y"].mean(), norm.ppf(0.975) / np.sqrt(len(data["y"]))
    return {"mean": dz.Estimate(mean, mean - half_width, mean + half_width)}


def generate_vector_truth(rng):
    return None, {"b": {"age": 1.0, "sex": 2.0}, "units": np.array([1.0, 5.0])}


@pytest.mark.parametrize(
    "returned",
    [
        (0.5, 0.1, 0.9),
        {"mean": (0.5, 0.1, 0.9)},
        {"mean": (0.5, 0.2)},
        {"mean": (0.5, (0.1, 0.9))},
        {"mean": [0.5, 0.2, 0.1, 0.9]},
        {"mean": np.array([0.5, 0.1, 0.9])},
        {"mean": pd.Series({"estimate": 0.5, "se": 0.2})},
    ],
)
def test_estimate_with_error_is_rejected_as_draws(returned, tmp_path):
    study = build_toy_study(methods={"user": lambda data, seed: returned})
    with pytest.raises(dz.InputError, match=r"methods.user: .*'mean': dz.Estimate\(value"):
        run_toy_study(study, tmp_path)
    assert not list(tmp_path.glob("rows/*/*"))
    with pytest.raises(dz.InputError, match=r"dz\.Estimate"):
        dz.replay(study, 0, {"n": 5})


@pytest.mark.parametrize("name", ["b", "units"])
def test_tuple_of_vectors_is_rejected_as_draws(name):
    methods = {"m": lambda data, seed: {name: (np.ones(2), np.zeros(2), np.full(2, 2))}}
    with pytest.raises(dz.InputError, match="too few values"):
        run_toy_study(build_toy_study(generator=generate_vector_truth, data={}, methods=methods))


def test_wald_interval_has_z_test_coverage_and_power(tmp_path):
    study = build_toy_study(
        data={"n": 16, "shift": 0.5}, methods={"wald": compute_wald_interval}, replicates=1000
    )
    results = run_toy_study(study, tmp_path)
    row, rows = results.summary.iloc[0], results.rows()
    for measure, expected in {"coverage": 0.95, "power": norm.sf(1.645 - 2), "rmse": 0.25}.items():
        assert abs(row[measure] - expected) < 4 * row[f"{measure}_mcse"]
    assert row["alci"] == pytest.approx(norm.ppf(0.975) / 2)
    assert np.isnan(row["post_sd"])
    assert list(list_notes(results)) == ["wald: gives no posterior SD or variance of mean."]
    np.testing.assert_allclose(rows["p_greater"], norm.cdf(4 * rows["estimate"]))
    replayed = dz.replay(study, 3, out=tmp_path / "one").traces["wald"]["posterior"]
    assert replayed.attrs["mean_lower"] == rows["lower"][3]


def test_two_sided_rejection_matches_interval_excluding_null():
    def compute_asymmetric_interval(data, seed):
        value = data["y"][0]
        return {"mean": dz.Estimate(value, value - 0.3, value + 1)}

    rows = run_toy_study(
        build_toy_study(
            methods={"m": compute_asymmetric_interval}, decision={"direction": "two-sided"}
        )
    ).rows()
    np.testing.assert_array_equal(rows["hit"], (rows["lower"] > 0) | (rows["upper"] < 0))


def test_vector_estimate_is_scored_by_entry():
    returned = dz.Estimate([1, 3], [0, 2.5], [2, 4])
    methods = {"m": lambda data, seed: {"b": returned, "units": returned}}
    summary = run_toy_study(
        build_toy_study(generator=generate_vector_truth, data={}, methods=methods, replicates=2)
    ).summary
    assert summary["estimand"].tolist() == ["b[age]", "b[sex]", "units"]
    assert summary["coverage"].tolist() == [1, 0, 0.5]
    assert summary["bias"].tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("numbers", "message"), [((0, 1, 2), "lower <= value"), ((0, np.nan, 2), "not finite")]
)
def test_invalid_interval_is_recorded_as_failure(numbers, message):
    results = run_toy_study(
        build_toy_study(methods={"m": lambda data, seed: {"mean": dz.Estimate(*numbers)}})
    )
    assert message in results.failures["failure"].item()
