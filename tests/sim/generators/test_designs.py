"""The built-in generators draw from the distributions that their keys specify."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from dpzoo.sim.config.study import Study, read_study
from dpzoo.sim.generators import GENERATORS
from dpzoo.sim.generators.meta import LocationDesign
from dpzoo.sim.generators.shapes import SHAPES
from dpzoo.sim.identity import compute_digest

UNIT_COUNT = 40_000


def generate_data(model, **data):
    study = Study(model=model, data=data, methods={"normal": {"effects": "normal"}})
    return study.task.generate_replicate(study.scenarios[0], 0)[:2]


def assert_moments(x, mean, sd):
    assert abs(x.mean() - mean) < 4 * sd / np.sqrt(len(x))
    squares = (x - mean) ** 2
    assert abs(squares.mean() - sd**2) < 4 * squares.std() / np.sqrt(len(x))


def compute_bimodal_cdf(x):
    return sum(stats.norm.cdf(x, mode, np.sqrt(1 - 0.95**2)) for mode in (-0.95, 0.95)) / 2


def compute_contaminated_cdf(x):
    return 0.9 * stats.norm.cdf(x * 10.9**0.5) + 0.1 * stats.norm.cdf(x * 10.9**0.5 / 10)


def compute_shifted_cdf(x):
    return 0.9 * stats.norm.cdf(x * 4.24**0.5 + 0.6) + 0.1 * stats.norm.cdf(x * 4.24**0.5 - 5.4)


@pytest.mark.parametrize(
    ("shape", "distribution"),
    [
        ("normal", stats.norm()),
        ("t", stats.t(3, scale=3**-0.5)),
        ("skewed", stats.expon(-1)),
        ("bimodal", compute_bimodal_cdf),
        ("outliers", compute_contaminated_cdf),
        ("one_sided_outliers", compute_shifted_cdf),
    ],
)
def test_shapes_match_standardized_distributions(shape, distribution):
    values = SHAPES[shape](np.random.default_rng(1), UNIT_COUNT)
    assert stats.kstest(values, getattr(distribution, "cdf", distribution)).pvalue > 1e-4
    if hasattr(distribution, "cdf"):
        assert (distribution.mean(), distribution.std()) == pytest.approx((0, 1))
    else:
        assert_moments(values, 0, 1)


def test_location_data_have_specified_moments():
    data, truth = generate_data(
        "normal_location", n=UNIT_COUNT, mean=2, tau=0.5, se=0.3, se_spread=0.4
    )
    assert (truth["mu0"], truth["pop_mean"], truth["pop_sd"]) == (2, 2, 0.5)
    assert_moments(truth["theta"], 2, 0.5)
    assert_moments((data["y"] - truth["theta"]) / data["se"], 0, 1)
    assert_moments(np.log(data["se"]), np.log(0.3), 0.4)
    assert truth["theta_new"] not in truth["theta"]


def test_location_data_omit_unknown_sigma():
    data, _ = generate_data("normal_location", n=UNIT_COUNT, mean=0.8, tau=0, sigma=2)
    assert list(data) == ["y"]
    assert_moments(data["y"], 0.8, 2)


def test_binary_data_match_log_odds_ratios_and_control_risk():
    data, truth = generate_data(
        "binary_meta",
        n=UNIT_COUNT,
        mean=-1,
        tau=0.4,
        arm_size=10**9,
        baseline_risk=0.2,
        baseline_sd=0.5,
    )
    treated, control = (logit(data[f"events_{arm}"] / data[f"n_{arm}"]) for arm in "tc")
    np.testing.assert_allclose(treated - control, truth["theta"], atol=0.01)
    assert_moments(control, logit(0.2), np.hypot(0.5, 0.2))


def test_longitudinal_data_match_effects_dropout_and_treatment():
    keys = {"times": [0, 4, 8], "mean": [5, 1], "tau": [2, 0.5], "corr": -0.6, "sigma": 0.7}
    data, truth = generate_data("longitudinal", n=UNIT_COUNT, dropout=0.2, treatment=0.3, **keys)
    intercepts, slopes = truth["theta"].values()
    assert_moments(intercepts, 5, 2)
    assert_moments(slopes, 1, 0.5)
    assert np.corrcoef(intercepts, slopes)[0, 1] == pytest.approx(
        -0.6, abs=4 * 0.64 / UNIT_COUNT**0.5
    )
    subject = data["subject"] - 1
    eta = intercepts[subject] + (slopes[subject] + 0.3 * data["arm"]) * data["time"]
    assert_moments(data["y"] - eta, 0, 0.7)
    visits = np.bincount(subject)
    assert (
        stats.chisquare(np.bincount(visits)[1:], UNIT_COUNT * np.array([0.2, 0.16, 0.64])).pvalue
        > 1e-4
    )
    assert (np.bincount(subject, data["time"]) == np.array([0, 0, 4, 12])[visits]).all()
    assert data["arm"][data["time"] == 0].mean() == 0.5
    assert truth["beta"] == {"arm": 0, "arm:time": 0.3}
    assert truth["contrast"] == pytest.approx(0.3 * 8)


@pytest.mark.parametrize(
    ("measure", "effect"),
    [("rr", lambda t, c: np.log(t / c)), ("rd", lambda t, c: np.arctanh(t - c))],
)
def test_binary_data_match_risk_ratios_and_differences(measure, effect):
    keys = {"n": 50, "mean": -0.1, "arm_size": 10**9, "baseline_risk": 0.3, "measure": measure}
    data, truth = generate_data("binary_meta", tau=0.2, baseline_sd=0.5, **keys)
    np.testing.assert_allclose(
        effect(data["events_t"] / 1e9, data["events_c"] / 1e9), truth["theta"], atol=0.01
    )
    np.testing.assert_allclose(
        generate_data("binary_meta", tau=0, **keys)[0]["events_c"], 3e8, rtol=1e-3
    )


def test_rate_and_one_arm_data_match_effects():
    data, truth = generate_data(
        "rate_meta", n=UNIT_COUNT, mean=-1, tau=0.4, person_time=1e9, baseline_rate=0.2
    )
    np.testing.assert_allclose(
        np.log(data["events_t"] / data["events_c"]), truth["theta"], atol=0.01
    )
    assert_moments(np.log(data["events_c"] / data["time_c"]), np.log(0.2), 0.2)
    data, truth = generate_data("one_arm", n=50, mean=-1, tau=0.4, arm_size=10**9)
    np.testing.assert_allclose(logit(data["events"] / data["n"]), truth["theta"], atol=0.01)
    data, truth = generate_data(
        "one_arm", n=50, mean=-1, tau=0.4, person_time=1e9, person_time_spread=1
    )
    np.testing.assert_allclose(np.log(data["events"] / data["time"]), truth["theta"], atol=0.01)


@pytest.mark.parametrize(
    ("moderator", "moments"), [("two_groups", (0.5, 0.5)), ("continuous", (0, 1))]
)
def test_nested_data_match_moderator_and_tau_within(moderator, moments):
    keys = {"moderator": moderator, "slope": 2, "rows": 3, "tau_within": 0.7}
    data, truth = generate_data("normal_location", n=UNIT_COUNT, mean=1, tau=0.5, se=0.3, **keys)
    residuals = data["y"] - truth["theta"][data["study"] - 1] - 2 * data["moderator"]
    assert_moments(residuals, 0, np.hypot(0.7, 0.3))
    x = data["moderator"][::3]
    assert (x.mean(), x.std()) == pytest.approx(moments, abs=4 / UNIT_COUNT**0.5)
    assert (truth["beta"], truth["tau_within"]) == ({"moderator": 2}, 0.7)
    new_effects = [
        LocationDesign.generate_data(np.random.default_rng(k), n=2, mean=1, tau=0.5, se=1, **keys)[
            1
        ]["theta_new"]
        for k in range(1000)
    ]
    assert_moments(np.array(new_effects), 1, np.hypot(0.5, 0.7))


def test_longitudinal_binary_and_count_data_have_expected_moments():
    keys = {"n": UNIT_COUNT, "times": [0, 2], "mean": [0.5, 0.25], "tau": [0, 0]}
    data, _ = generate_data("longitudinal", family="binary", **keys)
    risk = 1 / (1 + np.exp(-1))
    assert_moments(data["y"][1::2], risk, np.sqrt(risk * (1 - risk)))
    for overdispersion in (0, 0.6):
        data, _ = generate_data(
            "longitudinal", family="count", overdispersion=overdispersion, **keys
        )
        assert_moments(data["y"][1::2], np.e, np.sqrt(np.e + (overdispersion * np.e) ** 2))


def test_dropout_depends_on_last_observed_outcome():
    keys = {"times": [0, 1, 2], "mean": [5, 1], "tau": [1, 0.5], "sigma": 1}
    data, _ = generate_data("longitudinal", n=UNIT_COUNT, dropout=0.2, dropout_slope=0.8, **keys)
    dropped_out, at_risk = np.append(np.diff(data["subject"]) > 0, True), data["time"] < 2
    dropout_probability = expit(
        logit(0.2) + 0.8 * (data["y"] - data["y"][data["time"] == 0].mean())
    )
    for subset in (at_risk & (data["y"] > 6), at_risk & (data["y"] < 6)):
        assert abs(np.mean(dropped_out[subset] - dropout_probability[subset])) < 4 * 0.5 / np.sqrt(
            subset.sum()
        )


@pytest.mark.parametrize(
    ("name", "expected_digest"),
    [
        ("table1", "031dc7aa178a6195e832ae6d618eb660"),
        ("figure1", "6a912e2c07343ba49cf185050f0eab6c"),
        ("longitudinal", "da09e1943f933757068075ebe5641507"),
    ],
)
def test_paper_studies_reproduce_data_of_first_release(name, expected_digest):
    study = read_study(name)
    data_sets = [study.task.generate_replicate(scenario, 7)[0] for scenario in study.scenarios]
    assert (
        compute_digest([{k: v.round(6).tolist() for k, v in d.items()} for d in data_sets])
        == expected_digest
    )


def test_published_estimates_are_significant_as_often_as_their_weights_imply():
    design = {"mean": 0, "tau": 0, "se": 1, "selection_weight": 0.1, "opposite_weight": 0.02}
    data, truth = GENERATORS["normal_location"](np.random.default_rng(1), n=5000, **design)
    masses = np.array([0.5 * 0.02, 0.475 * 0.1, 0.025])
    counts = np.bincount(np.searchsorted([0, 1.959964], data["y"]))
    assert len(truth["theta"]) == counts.sum() == 5000
    assert stats.chisquare(counts, 5000 * masses / masses.sum()).pvalue > 0.001


def test_published_rows_keep_their_studys_effect():
    design = {"mean": 0, "tau": 1, "se": 1e-6, "rows": 3, "selection_weight": 0.3}
    data, truth = GENERATORS["normal_location"](np.random.default_rng(1), n=50, **design)
    assert set(data["study"]) == set(range(1, 51)) and len(data["y"]) < 150
    assert data["y"] == pytest.approx(truth["theta"][data["study"] - 1], abs=1e-4)


def test_errors_within_a_study_have_the_given_correlation():
    design = {"mean": 0, "tau": 0, "se": 2, "rows": 2, "error_corr": 0.6}
    data, _ = GENERATORS["normal_location"](np.random.default_rng(1), n=10_000, **design)
    covariance = np.cov(data["y"].reshape(-1, 2).T) / 4
    assert covariance[0] == pytest.approx([1, 0.6], abs=4 * (2 / 10_000) ** 0.5)
