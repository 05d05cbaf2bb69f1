"""Classical estimators beyond the inverse-variance ones. Expected values are metafor 3.8's."""

import numpy as np
import pytest
from input_errors import raises_input_error
from numpy.testing import assert_allclose

import dpzoo as dz
from dpzoo.analysis.estimands.classical_estimators import iter_subgroup_tests

LIMITS = ["estimate", "lower", "upper"]
SPARSE_TRIALS = {
    "events_t": [0, 0, 3, 10],
    "n_t": [8, 20, 10, 10],
    "events_c": [0, 4, 2, 5],
    "n_c": [10, 25, 12, 9],
}


@pytest.mark.parametrize(
    ("name", "options", "estimator", "expected"),
    [
        ("catheters", {}, "mh", [-1.2087, -1.64469, -0.77272]),
        ("catheters", {"measure": "rr"}, "mh", [-1.17777, -1.60537, -0.750171]),
        ("catheters", {"measure": "rd"}, "mh", [-0.0242622, -0.0325417, -0.0159827]),
        ("catheters", {}, "peto", [-1.10574, -1.48125, -0.730241]),
        ("warfarin", {}, "mh", [-1.02957, -1.34727, -0.711874]),
        ("warfarin", {}, "reml_modified", [-1.01682, -1.437, -0.59663]),
    ],
)
def test_estimates_match_metafor(name, options, estimator, expected):
    table = dz.classical(dz.load(name), estimators=estimator, **options)
    assert_allclose(table.loc[0, LIMITS].tolist(), expected, rtol=2e-5)


def test_prediction_interval_and_q_test_match_metafor():
    row = dz.classical(dz.load("bcg"), estimators="reml_modified").loc[0]
    assert_allclose(
        [row["prediction_lower"], row["prediction_upper"]], [-2.07522, 0.58486], atol=1e-4
    )
    assert dz.classical(dz.load("warfarin"))["q_p_value"][0] == pytest.approx(0.7057742)


def test_safeguarded_interval_is_never_narrower_than_the_common_effect():
    data = {"y": [0.1, 0.101, 0.099], "se": [0.2, 0.3, 0.25]}
    table = dz.classical(data, estimators="all").set_index("estimator")
    lengths = table["upper"] - table["lower"]
    assert lengths["reml"] < lengths["common"] < lengths["reml_modified"]


def test_subgroup_tests_match_metafor():
    (tests,) = iter_subgroup_tests(dz.BinaryMeta(dz.load("bcg"), fixed="allocation"))
    actual = [(test.statistic, test.p_value) for test in tests[1:]]
    assert_allclose(actual, [(0.8231441, 0.4667263), (1.472447, 0.478919)], atol=1e-4)


def test_count_estimators_need_counts_and_events():
    with raises_input_error("inapplicable_estimator"):
        dz.classical(dz.load("teacher"), estimators="mh")
    no_treated_events = SPARSE_TRIALS | {"events_t": [0] * 4}
    assert np.isnan(dz.classical(no_treated_events, estimators="mh")["estimate"][0])


def test_risk_differences_with_empty_cells_match_metafor():
    fit = dz.BinaryMeta(SPARSE_TRIALS, measure="rd").sample(seed=1)
    observed = dz.unit_effects(fit).query("method == 'observed'")
    assert_allclose(
        observed["risk_difference_upper"], [0.203873, 0.010099, 0.487073, 0.736552], atol=1e-6
    )
    assert_allclose(
        dz.outliers(fit)["without"], [0.103016, 0.154688, 0.059064, -0.046501], atol=1e-4
    )
