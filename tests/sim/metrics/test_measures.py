"""The performance measures, against a worked example of Morris, White & Crowther's formulas."""

from functools import partial
from math import sqrt

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from toy_study import build_toy_study, run_toy_study, sample_posterior, z_posterior

from dpzoo.sim.metrics import measures
from dpzoo.sim.storage.results import open_results


def build_rows(estimate, sd, truth):
    lower, upper = estimate - 2 * sd, estimate + 2 * sd
    return {
        "estimate": estimate,
        "truth": np.full(len(estimate), truth),
        "squared_error": (estimate - truth) ** 2,
        "post_sd": sd,
        "post_var": sd**2,
        "lower": lower,
        "upper": upper,
        "covered": 1.0 * ((lower <= truth) & (truth <= upper)),
        "hit": 1.0 * (lower > 0),
    }


def compute_performance(rows):
    return measures.compute_performance(measures.compute_method_moments(rows))


def compute_contrasts(rows, reference):
    return measures.compute_contrasts(measures.compute_paired_moments(rows, reference))


EXAMPLE = build_rows(np.array([0.0, 1, 2, 3, 4]), np.array([1, 1, 0.25, 2, 0.75]), 1.0)


def test_performance_matches_worked_example():
    # Errors are -1, 0, 1, 2, 3: their mean is 1, and their squares about it sum to 10.
    # Squared errors are 1, 0, 1, 4, 9: their mean is 3, and their squares about it sum to 54.
    # Intervals 1, 2 and 4 cover; intervals 3 and 5 lie above 0.
    expected = {
        "bias": (1, sqrt(10 / (5 * 4))),
        "emp_se": (sqrt(10 / 4), sqrt(10 / 4) / sqrt(2 * 4)),
        "rmse": (sqrt(3), sqrt(54 / (5 * 4)) / (2 * sqrt(3))),
        "post_sd": (1, sqrt(1.625 / (5 * 4))),
        "post_var": (1.325, sqrt(9.5421875 / (5 * 4))),
        "alci": (4, sqrt(26 / (5 * 4))),
        "coverage": (0.6, sqrt(0.6 * 0.4 / 5)),
        "power": (0.4, sqrt(0.4 * 0.6 / 5)),
    }
    assert compute_performance(EXAMPLE) == {k: pytest.approx(v) for k, v in expected.items()}


def test_contrasts_match_worked_example():
    # With SD 1.25 throughout, intervals 1 to 4 cover, and 4 and 5 lie above 0.
    reference = build_rows(EXAMPLE["estimate"], np.full(5, 1.25), 1.0)
    expected = {
        "var_ratio": (1.325 / 1.5625, sqrt(9.5421875 / 20) / 1.5625),
        "alci_ratio": (0.8, sqrt(26 / 20) / 5),
        "rmse_ratio": (1, 0),
        "coverage_diff": (-0.2, sqrt(0.8 / 20)),
        "power_diff": (0, sqrt(2 / 20)),
        "ordering": (0.2, sqrt(0.2 * 0.8 / 5)),
    }
    result = compute_contrasts(EXAMPLE, reference)
    assert result == {name: pytest.approx(value) for name, value in expected.items()}


def test_mcse_matches_sd_over_repeated_studies():
    rng, study_count, result = np.random.default_rng(1), 600, []
    for _ in range(study_count):
        estimate, sd = rng.normal(1.5, 1, 400), rng.gamma(8, 0.1, 400)
        other = build_rows(estimate + rng.normal(0, 0.5, 400), sd * rng.gamma(9, 0.12, 400), 1.3)
        rows = build_rows(estimate, sd, 1.3)
        result.append(compute_performance(rows) | compute_contrasts(other, rows))
    for name in result[0]:
        values, errors = np.array([study[name] for study in result]).T
        assert values.std() / errors.mean() == pytest.approx(1, abs=4 / sqrt(2 * study_count)), name


@pytest.mark.parametrize(
    ("direction", "expected"),
    [("greater", [1, 1, 0, 0, 0]), ("less", [0, 0, 0, 1, 1]), ("two-sided", [1, 0, 0, 0, 1])],
)
def test_decision_rule_follows_direction(direction, expected):
    greater = np.array([0.99, 0.96, 0.95, 0.04, 0.01, np.nan])
    hits = measures.apply_decision_rule(
        {"p_greater": greater, "p_less": 1 - greater}, direction, 0.95
    )
    np.testing.assert_array_equal(hits, [*expected, np.nan])


def test_z_test_performance_matches_closed_form():
    methods = {"z": z_posterior, "wide": partial(z_posterior, widen=2)}
    results = run_toy_study(
        build_toy_study(data={"n": 16, "shift": [0, 0.5]}, methods=methods, replicates=2000)
    )
    for row in results.summary.query("method == 'z'").to_dict("records"):
        power = norm.cdf(4 * row["shift"] - norm.ppf(0.95))
        exact = {"bias": 0, "emp_se": 0.25, "rmse": 0.25, "coverage": 0.95, "power": power}
        for name, value in exact.items():
            assert abs(row[name] - value) < 4 * row[f"{name}_mcse"], name
        assert (row["post_sd"], row["alci"]) == pytest.approx((0.25, 0.98), rel=0.005)
    for row in results.contrasts.to_dict("records"):
        assert (row["var_ratio"], row["alci_ratio"], row["ordering"]) == pytest.approx((4, 2, 1))
        power_difference = np.diff(norm.cdf(4 * row["shift"] - norm.ppf(0.95) * np.array([1, 2])))[
            0
        ]
        assert abs(row["power_diff"] - power_difference) < 4 * row["power_diff_mcse"]


def test_chunk_size_does_not_change_tables(tmp_path, monkeypatch):
    def fail_intermittently(data, seed):
        return sample_posterior(data, seed) if data["y"][0] > 1 else 1 / 0

    expected = run_toy_study(
        build_toy_study(methods={"z": z_posterior, "fragile": fail_intermittently}), tmp_path
    )
    monkeypatch.setattr("dpzoo.sim.storage.results.CHUNK_SIZE", 3)
    chunked = open_results(tmp_path)
    for table in ("summary", "contrasts", "fits", "failures"):
        assert_frame_equal(getattr(chunked, table), getattr(expected, table), rtol=1e-9)
    assert len(chunked.rows()) == 160
