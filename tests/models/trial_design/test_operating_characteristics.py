"""A design's power against published values, textbook formulas, enumeration and simulation."""

import numpy as np
import pytest
from design_references import (
    CROHN_PRIOR,
    SPONDYLITIS_PRIOR,
    integrate_probability,
    simulate_power,
)
from montecarlo import MAX_Z_SCORE
from scipy import integrate, optimize, special, stats

import dpzoo as dz

ROBUST_PRIOR = SPONDYLITIS_PRIOR.robustify(0.2)
RARE_PRIOR = "0.7*beta(4, 2000) + 0.3*beta(0.5, 0.5)"
RATE_PRIOR = dz.MixturePrior("0.6*gamma(40, 800) + 0.4*gamma(4, 60)", exposure=2).robustify(0.2)

# Each design with a true treated and control value.
CASES = {
    "binary": (dz.TrialDesign(24, 6, prior_c=ROBUST_PRIOR), 0.6, 0.25),
    "conflict": (dz.TrialDesign(80, 40, prior_c=SPONDYLITIS_PRIOR), 0.55, 0.55),
    "rare": (dz.TrialDesign(3000, 1500, "beta(0.5, 0.5)", RARE_PRIOR, 0.95, "less"), 3e-4, 0.002),
    "near one": (dz.TrialDesign(400, 200, None, "beta(300, 1.5)", margin=-0.015), 0.997, 0.997),
    "count": (dz.TrialDesign(300, 150, prior_c=RATE_PRIOR, direction="less"), 0.025, 0.05),
    "count margin": (dz.TrialDesign(200, 100, None, RATE_PRIOR, 0.9, "less", 0.02), 0.05, 0.05),
    "rare count": (
        dz.TrialDesign(100, 100, None, "gamma(0.6, 300)", 0.9, margin=0.001),
        0.03,
        0.002,
    ),
    "frequent count": (dz.TrialDesign(40, 20, None, "gamma(90, 2)", margin=1.0), 50, 45),
    "normal": (dz.TrialDesign(40, 20, None, CROHN_PRIOR.robustify(0.2), 0.95, "less"), -90, -50),
    "normal conflict": (dz.TrialDesign(40, 20, None, CROHN_PRIOR, margin=-10), 20, 20),
}
ONE_ARM_CASES = {
    "one proportion": (dz.TrialDesign(40, prior_t=ROBUST_PRIOR, margin=0.25), 0.45, None),
    "one rate": (dz.TrialDesign(150, 0, RATE_PRIOR, direction="less", margin=0.07), 0.04, None),
    "one mean": (dz.TrialDesign(30, prior_t=CROHN_PRIOR, margin=-70), -40, None),
}


@pytest.mark.parametrize(
    "sizes, prior_t, prior_c, errors, power, gain",
    [
        (
            (24, 6),
            "beta(0.5, 1)",
            SPONDYLITIS_PRIOR,
            [0.0195, 0.1712, 0.3203, 0.5468],
            0.8705,
            0.310,
        ),
        ((24, 6), "beta(0.5, 1)", ROBUST_PRIOR, [0.0179, 0.1253, 0.1899, 0.1870], 0.7699, 0.368),
        ((24, 6), None, None, [0.0099, 0.0340, 0.0415, 0.0546], 0.4358, 0.529),
        ((24, 24), None, None, [0.0493, 0.0525, 0.0557, 0.0482], 0.8187, 0.341),
    ],
)
def test_published_designs_are_reproduced(sizes, prior_t, prior_c, errors, power, gain):
    design, rates = dz.TrialDesign(*sizes, prior_t, prior_c, 0.95), [0.25, 0.4, 0.5, 0.7]
    assert design.compute_power(rates, rates).round(4).tolist() == errors
    assert round(design.compute_power(0.6, 0.25), 4) == power
    control = 0.25827811
    root = optimize.brentq(lambda x: design.compute_power(control + x, control) - 0.8, 0, 0.7)
    assert round(root, 3) == gain


def test_published_analysis_is_reproduced():
    result = dz.TrialDesign(24, 6, "beta(0.5, 1)", ROBUST_PRIOR, 0.95).analyze(14, 1)
    assert result.success and result.probability == pytest.approx(0.9914633, abs=1e-7)


@pytest.mark.parametrize("name", CASES | ONE_ARM_CASES)
def test_power_matches_simulation(name):
    design, true_t, true_c = (CASES | ONE_ARM_CASES)[name]
    power, count = design.compute_power(true_t, true_c), 2000
    simulated = simulate_power(design, true_t, true_c, np.random.default_rng(1), count, 2000)
    assert 0.1 < power < 0.95
    assert abs(simulated - power) < MAX_Z_SCORE * np.sqrt(power * (1 - power) / count)


@pytest.mark.filterwarnings("ignore:Error in function boost")  # from the reference
@pytest.mark.parametrize("name", CASES)
def test_probability_matches_adaptive_quadrature(name):
    design, true_t, true_c = CASES[name]
    results = [(true_t, true_c), (true_c, true_t)]
    if design.outcome != "normal":
        sizes = np.array([design.n_t, design.n_c]) * (design.exposure or 1)
        results = [*np.rint(sizes * results).astype(int), (0, 0)]
    for y_t, y_c in results:
        expected = integrate_probability(design, y_t, y_c)
        actual = design.rule.compute_probability(np.array([y_t]), np.array([y_c]))[0]
        assert (actual if design.direction == "greater" else 1 - actual) == pytest.approx(
            expected, abs=1e-7
        )


@pytest.mark.parametrize("direction, margin", [("greater", 0), ("greater", -0.1), ("less", 0.2)])
def test_boundary_and_power_match_enumeration(direction, margin):
    design = dz.TrialDesign(30, 70, "beta(0.5, 0.5)", ROBUST_PRIOR, 0.9, direction, margin)
    y_t, y_c = np.meshgrid(np.arange(31), np.arange(71))
    succeeds = design.rule.compute_probability(y_t, y_c) > 0.9
    critical = design.compute_boundary()["events_t"].to_numpy(float, na_value=np.nan)[:, None]
    assert np.array_equal(succeeds, y_t >= critical if direction == "greater" else y_t <= critical)
    for true_t, true_c in [(0.4, 0.3), (0.0, 0.0), (1.0, 0.999), (1e-9, 1.0)]:
        mass = stats.binom.pmf(y_t, 30, true_t) * stats.binom.pmf(y_c, 70, true_c)
        assert design.compute_power(true_t, true_c) == pytest.approx(mass[succeeds].sum(), abs=1e-9)


@pytest.mark.parametrize(
    "prior", [ROBUST_PRIOR, "0.9*beta(30000, 70000) + 0.1*beta(1, 1)", RATE_PRIOR], ids=str
)
def test_interpolated_boundary_of_a_large_trial_is_exact(prior):
    design = dz.TrialDesign(9000, 3000, prior_c=prior, margin=-0.01)
    y_c, y_t = design.compute_boundary().dropna().query("events_t > 0").to_numpy(int).T
    assert len(y_c) > 1000
    assert (design.rule.compute_probability(y_t, y_c) > 0.975).all()
    assert (design.rule.compute_probability(y_t - 1, y_c) <= 0.975).all()


def test_probability_is_accurate_with_a_pole_at_one():
    """QUADPACK integrates the control's density, x^-0.8 (1 - x)^-0.9, as a weight function."""
    design = dz.TrialDesign(2, 0, "beta(30, 2)", "beta(0.2, 0.1)", margin=-0.03)
    integral, _ = integrate.quad(
        lambda x: stats.beta.sf(x - 0.03, 32, 2), 0, 1, weight="alg", wvar=(-0.8, -0.9)
    )
    expected = integral / special.beta(0.2, 0.1)
    assert design.analyze(2).probability == pytest.approx(expected, abs=1e-9)


def test_probability_equal_to_the_threshold_is_no_success():
    design = dz.TrialDesign(2, 2, threshold=0.95)  # 2 of 2 against 0 of 2 gives 19/20
    assert design.analyze(2, 0).probability == pytest.approx(0.95, abs=1e-12)
    assert not design.analyze(2, 0).success and design.compute_power(1, 0) == 0


@pytest.mark.parametrize("n_t, n_c", [(64, 64), (10, 100_000), (500_000, 3)])
def test_normal_design_without_borrowing_is_the_z_test(n_t, n_c):
    design, se = dz.TrialDesign(n_t, n_c, sigma=2, margin=-0.2), 2 * np.sqrt(1 / n_t + 1 / n_c)
    differences = -0.2 + se * np.array([-1, 0, 1, 2.8])
    expected = stats.norm.sf(stats.norm.ppf(0.975) - (differences + 0.2) / se)
    assert design.compute_power(7 + differences, 7) == pytest.approx(expected, abs=1e-7)


def test_sample_sizes_without_borrowing_match_textbook_formulas():
    factor = (stats.norm.ppf(0.975) + stats.norm.ppf(0.9)) ** 2
    means = dz.TrialDesign(1, 1, sigma=10).find_sample_size(0.9, 3, 0)
    assert means.n_t == means.n_c == np.ceil(factor * 2 * 10**2 / 3**2)
    one_mean = dz.TrialDesign(1, sigma=10, margin=1).find_sample_size(0.9, 4)
    assert one_mean.n_t == np.ceil(factor * 10**2 / 3**2)
    # The formulas for counts are themselves normal approximations.
    proportions = dz.TrialDesign(1, 1).find_sample_size(0.9, 0.33, 0.3)
    assert proportions.n_t == pytest.approx(factor * (0.33 * 0.67 + 0.3 * 0.7) / 0.03**2, rel=0.005)
    rates = dz.TrialDesign(1, 1, exposure=2).find_sample_size(0.9, 0.55, 0.5)
    assert rates.n_t == pytest.approx(factor * (0.55 + 0.5) / 2 / 0.05**2, rel=0.005)


def test_normal_power_is_accurate_where_the_boundary_jumps():
    """With two narrow components and a large treated arm, the boundary is nearly a step."""
    design = dz.TrialDesign(40_000, 4, None, "0.5*normal(0, 0.01) + 0.5*normal(1, 0.01)", sigma=1)
    edges = stats.norm.ppf(np.linspace(0, 1, 40_001)[1::2], 0.1, 0.5)
    critical = design.rule.find_critical_values(edges)
    expected = stats.norm.sf(critical, 0.5, 1 / 200).mean()
    assert 0.05 < expected < 0.95
    assert design.compute_power(0.5, 0.1) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["binary", "rare", "count margin", "normal"])
def test_power_is_unchanged_by_swapping_the_arms(name):
    design, true_t, true_c = CASES[name]
    direction = "less" if design.direction == "greater" else "greater"
    arms = {
        "n_t": design.n_c,
        "n_c": design.n_t,
        "prior_t": design.prior_c,
        "prior_c": design.prior_t,
    }
    swapped = design.replace(**arms, direction=direction, margin=-design.margin)
    expected = design.compute_power(true_t, true_c)
    assert swapped.compute_power(true_c, true_t) == pytest.approx(expected, abs=1e-7)


def test_power_is_unchanged_by_the_units():
    years = dz.TrialDesign(90, 45, None, "gamma(20, 40)", direction="less", margin=0.1, exposure=2)
    days = years.replace(prior_t=None, prior_c="gamma(20, 14600)", margin=0.1 / 365, exposure=730)
    assert days.compute_power(0.4 / 365, 0.5 / 365) == pytest.approx(years.compute_power(0.4, 0.5))
    grams = dz.TrialDesign(50, 20, None, "normal(3000, 100)", sigma=500)
    tonnes = dz.TrialDesign(50, 20, None, "normal(3e-3, 1e-4)", sigma=5e-4)
    assert tonnes.compute_power(3.3e-3, 3e-3) == pytest.approx(grams.compute_power(3300, 3000))


@pytest.mark.parametrize("name", ["binary", "conflict", "near one", "count", "normal"])
def test_max_type1_error_bounds_a_fine_grid(name):
    design = CASES[name][0]
    error, true_c, (low, high) = design.compute_max_type1_error()
    grid = np.linspace(low, high, 1001)
    assert error == pytest.approx(design.compute_power(grid + design.margin, grid).max(), abs=1e-4)
    assert error == pytest.approx(design.compute_power(true_c + design.margin, true_c))
    assert f"{error:.3f}" in repr(design)


def test_plausible_range_exposes_an_overconfident_prior():
    design = dz.TrialDesign(100, 50, prior_c="beta(3000, 7000)")
    error, _, control_range = design.compute_max_type1_error()
    assert control_range == (0.18, 0.46) and error > 0.8


def test_plausible_range_follows_an_informative_treated_prior():
    error, _, (low, high) = dz.TrialDesign(500, 500, "beta(30, 970)").compute_max_type1_error()
    assert low < 0.02 and high < 0.1 and error > 0.1
    design = dz.TrialDesign(50, 50, "normal(100, 3)", sigma=10, margin=-20)
    assert design.compute_max_type1_error().control_range == (112, 128)


def test_wholly_historical_control_is_a_sum_over_one_arm():
    design = dz.TrialDesign(50, 0, prior_c=SPONDYLITIS_PRIOR)
    critical = design.compute_boundary()["events_t"].item()
    assert design.analyze(critical).success and not design.analyze(critical - 1).success
    assert design.compute_power(0.6, [0.1, 0.9]) == pytest.approx(
        [stats.binom.sf(critical - 1, 50, 0.6)] * 2
    )
