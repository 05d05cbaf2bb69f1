"""Sample sizes, assurance, the final analysis, and a design's invalid arguments."""

import numpy as np
import pytest
from design_references import CROHN_PRIOR, SPONDYLITIS_PRIOR, list_posterior_components
from input_errors import raises_input_error
from montecarlo import MAX_Z_SCORE, assert_mean
from scipy import stats

import dpzoo as dz
from dpzoo.models.results import Fit

ROBUST_PRIOR = SPONDYLITIS_PRIOR.robustify(0.2)


@pytest.fixture(scope="module")
def odds_ratio_trace():
    return dz.BinaryMeta(dz.load("magnesium")).fit(seed=1)


@pytest.mark.parametrize(
    "design, true_t, true_c",
    [
        (dz.TrialDesign(24, 6, prior_c=ROBUST_PRIOR), 0.6, 0.25),
        (dz.TrialDesign(30, 20, prior_c=ROBUST_PRIOR, direction="less", margin=0.1), 0.1, 0.25),
        (dz.TrialDesign(5, 5), 0.99, 0.96),
        (dz.TrialDesign(1, 1, exposure=0.5, direction="less"), 0.01, 0.07),
        (dz.TrialDesign(1, margin=0.02, direction="less"), 0.007, None),
        (dz.TrialDesign(2, 1, prior_c=CROHN_PRIOR, direction="less"), -100, -50),
    ],
)
def test_sample_size_is_the_smallest_in_the_same_ratio(design, true_t, true_c):
    result = design.find_sample_size(0.8, true_t, true_c)
    assert result.n_t * design.n_c == result.n_c * design.n_t
    assert result.compute_power(true_t, true_c) >= 0.8
    blocks = np.gcd(result.n_t, result.n_c)
    for smaller in range(int(0.8 * blocks), blocks):
        sizes = {"n_t": result.n_t // blocks * smaller, "n_c": result.n_c // blocks * smaller}
        assert design.replace(**sizes).compute_power(true_t, true_c) < 0.8


def test_normal_assurance_matches_its_closed_form():
    design, se = dz.TrialDesign(200, 100, sigma=3), 3 * np.sqrt(1 / 200 + 1 / 100)
    expected = stats.norm.sf(stats.norm.ppf(0.975) * se, 1.0, np.hypot(se, 0.6))
    assert design.compute_assurance("normal(1, 0.6)", 5) == pytest.approx(expected, abs=1e-4)


def test_one_arm_assurance_is_a_beta_binomial_tail():
    design = dz.TrialDesign(300, margin=0.2)
    expected = stats.betabinom.sf(design.compute_boundary()["events_t"].item() - 1, 300, 6, 14)
    assert design.compute_assurance("beta(6, 14)") == pytest.approx(expected, abs=1e-4)


def test_assurance_averages_power_over_predicted_odds_ratios(odds_ratio_trace):
    design = dz.TrialDesign(300, 300, direction="less")
    odds = 0.1 / 0.9 * np.exp(odds_ratio_trace.posterior["theta_new"].values)
    powers = design.compute_power(odds / (1 + odds), 0.1)
    assert_mean(powers, design.compute_assurance(odds_ratio_trace, 0.1))


def test_sample_size_for_assurance_has_a_limit(odds_ratio_trace):
    design, keywords = (
        dz.TrialDesign(1, 1, direction="less"),
        {"effect": odds_ratio_trace, "true_c": 0.1},
    )
    result = design.find_sample_size(assurance=0.7, **keywords)
    smaller = design.replace(n_t=result.n_t - 1, n_c=result.n_c - 1)
    assert smaller.compute_assurance(**keywords) < 0.7 <= result.compute_assurance(**keywords)
    with raises_input_error("unreachable_target", "assurance of 0.99"):
        design.find_sample_size(assurance=0.99, **keywords)
    with raises_input_error("incompatible_measure", "odds ratio"):
        dz.TrialDesign(9, 9, sigma=1).compute_assurance(**keywords)


def test_network_is_no_distribution_of_one_effect():
    network = Fit(dz.NetworkMeta(dz.load("smoking")), {})
    with raises_input_error("unsupported_model", "network_meta"):
        dz.TrialDesign(9, 9).compute_assurance(network, 0.2)


def test_standardized_effect_is_scaled_by_sigma():
    trace = dz.NormalLocation(dz.load("cdp")).fit(seed=1)
    small, large = (dz.TrialDesign(50, 50, sigma=s).compute_assurance(trace, 0) for s in (1, 40))
    assert small == pytest.approx(large) and 0.3 < small < 0.8


@pytest.mark.parametrize(
    "design, results, sizes",
    [
        (
            dz.TrialDesign(24, 6, prior_c=ROBUST_PRIOR),
            {"events_t": 14, "events_c": 1, "n_t": 22},
            (22, 6),
        ),
        (dz.TrialDesign(40, 20, prior_c=CROHN_PRIOR), {"mean_t": -90, "mean_c": -20}, (40, 20)),
        (dz.TrialDesign(9, 9, exposure=2), {"events_t": 9, "events_c": 0, "time_c": 14}, (9, 7)),
    ],
)
def test_analysis_matches_posterior_draws(design, results, sizes):
    result, rng, count = design.analyze(**results), np.random.default_rng(1), 100_000
    draws = []
    for prior, y, n in zip((design.prior_t, design.prior_c), results.values(), sizes, strict=False):
        weights, components = zip(*list_posterior_components(prior, y, n), strict=True)
        samples = [component.rvs(count, random_state=rng) for component in components]
        draws.append(np.choose(rng.choice(len(weights), count, p=weights), samples))
    differences = draws[0] - draws[1]
    expected = np.array([0.025, 0.5, 0.975, 1 - result.probability])
    actual = [np.mean(differences < x) for x in (result.lower, result.median, result.upper, 0)]
    assert (
        np.abs(actual - expected) < MAX_Z_SCORE * np.sqrt(expected * (1 - expected) / count)
    ).all()
    assert (
        abs(result.posterior_c.mean - draws[1].mean()) < MAX_Z_SCORE * draws[1].std() / count**0.5
    )


BINARY = dz.TrialDesign(20, 10)


@pytest.mark.parametrize(
    "call, code, name",
    [
        (lambda: dz.TrialDesign(0, 5), "invalid_argument", "n_t"),
        (lambda: dz.TrialDesign(10**7, 5), "invalid_argument", "n_t"),
        (lambda: dz.TrialDesign(9, 9, threshold=0.025), "invalid_argument", "threshold"),
        (lambda: dz.TrialDesign(9, 9, direction="two-sided"), "invalid_argument", "direction"),
        (lambda: dz.TrialDesign(9, 9, margin=10), "invalid_argument", "margin"),
        (lambda: dz.TrialDesign(9), "invalid_margin", "n_c"),
        (
            lambda: dz.TrialDesign(9, 9, "beta(1, 1)", "gamma(1, 1)"),
            "conflicting_outcomes",
            "prior_c",
        ),
        (lambda: dz.TrialDesign(9, 9, "normal(0, 1)"), "missing_sigma", "sigma"),
        (lambda: dz.TrialDesign(9, 9, "beta(1, 1)", sigma=2), "inapplicable_option", "sigma"),
        (lambda: dz.TrialDesign(9, 9, prior_c="halfnormal(1)"), "invalid_mixture", "prior_c"),
        (lambda: ROBUST_PRIOR.robustify(0.2, mean=0.02), "invalid_argument", "mean"),
        (lambda: BINARY.compute_power(60, 25), "invalid_argument", "true_t"),
        (lambda: BINARY.compute_power(0.6), "invalid_argument", "true_c"),
        (lambda: BINARY.compute_power([0.1, 0.2], [0.1] * 3), "invalid_argument", "broadcast"),
        (lambda: BINARY.compute_max_type1_error((0.5, 0.1)), "invalid_argument", "control_range"),
        (lambda: BINARY.find_sample_size(80, 0.6, 0.3), "invalid_argument", "power"),
        (lambda: BINARY.find_sample_size(0.8, 0.2, 0.3), "unreachable_target", "direction"),
        (lambda: BINARY.find_sample_size(0.8, 0.3001, 0.3), "unreachable_target", "1,000,000"),
        (
            lambda: BINARY.find_sample_size(0.8, 0.6, 0.3, assurance=0.7),
            "conflicting_targets",
            None,
        ),
        (lambda: BINARY.analyze(21, 1), "invalid_argument", "events_t"),
        (lambda: BINARY.analyze(2, 1, mean_t=3), "inapplicable_option", "mean_t"),
        (
            lambda: dz.TrialDesign(9, 9, exposure=1).compute_power(1e9, 1),
            "design_too_large",
            "true_t",
        ),
    ],
)
def test_invalid_argument_is_named(call, code, name):
    with raises_input_error(code, name):
        call()
