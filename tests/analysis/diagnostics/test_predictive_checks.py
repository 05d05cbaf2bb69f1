"""Replicated data sets and posterior predictive checks."""

import numpy as np
import pytest
from constant_fits import create_constant_fit
from scipy.stats import norm

import dpzoo as dz
from dpzoo.analysis.diagnostics.predictive_checks import (
    format_predictive_warning,
    replicate_quantities,
)
from dpzoo.analysis.estimands.fits import convert_to_fits

DRAWS = 4000


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * np.std(values) / np.sqrt(len(values))


def create_four_study_fit(truncation):
    priors = {"mu0": 0, "tau": 1, "alpha": 2}
    model = dz.NormalLocation({"y": [1, 2, 3, 4], "se": [1] * 4}, "dp", priors, truncation)
    return create_constant_fit(model, [0, 0, 0, 2], DRAWS, theta=[-1.0, -1.0, -1.0, 3.0])


def test_dp_population_cdf_is_beta_distributed():
    fit, rng = create_four_study_fit(None), np.random.default_rng(1)
    mean = (2 * norm.cdf(0.5) + 3) / 6
    variance = mean * (1 - mean) / 7
    cdf = fit.draw_population(rng, DRAWS).compute_cdf(np.array([-2, 0.5]))[:, 1]
    assert_mean(cdf, mean)
    assert_mean((cdf - mean) ** 2, variance)
    below = fit.draw_population(rng, DRAWS).draw_effects(rng, 4)[..., 0] <= 0.5
    assert_mean(below[:, 3], mean)
    assert_mean(below[:, 0] & below[:, 3], mean**2 + variance)


def test_truncated_population_matches_stick_breaking_means():
    fit, rng = create_four_study_fit(3), np.random.default_rng(1)
    first, second = 4 / 7, 1 / 4  # Beta(1 + 3, 2 + 1) and Beta(1 + 0, 2 + 1)
    mean = first + (1 - first) * second * norm.cdf(0.5)
    assert_mean(fit.draw_population(rng, DRAWS).compute_cdf(np.array([0.5]))[:, 0], mean)
    assert_mean(
        fit.draw_population(rng, DRAWS).draw_effects(rng, 4)[:, 2, 0] == 3,
        (1 - first) * (1 - second),
    )


def test_replicated_trials_keep_the_sign_of_the_effect():
    sizes = [10**6] * 2
    data = {"events_t": [5, 6], "n_t": sizes, "events_c": [7, 8], "n_c": sizes}
    fit = create_constant_fit(
        dz.BinaryMeta(data, priors={"mu0": -0.7, "tau": 0.3}), draw_count=DRAWS, nu=[-1.0, 0.5]
    )
    replicated = replicate_quantities(fit)["observed log odds ratio"].replicated[:, 0]
    assert_mean(replicated, -0.7)
    assert_mean((replicated + 0.7) ** 2, 0.09)


@pytest.mark.parametrize("has_known_cov", [False, True])
def test_replicated_subjects_have_model_variance(has_known_cov):
    cov, noise = np.array([[4, -0.3], [-0.3, 0.04]]), np.eye(4) * 2.25 + has_known_cov * 1.0
    priors = {"residual_cov": noise.tolist()} if has_known_cov else {"sigma": 1.5}
    model = dz.Longitudinal(dz.load("orthodont"), priors=priors | {"cov": cov.tolist()})
    checks = replicate_quantities(create_constant_fit(model, draw_count=DRAWS, mu0=[17, 0.6]))
    z = np.column_stack([np.ones(4), [8, 10, 12, 14]])
    contrasts = {"subject's mean": np.full(4, 0.25), "subject's slope": np.linalg.pinv(z)[1]}
    first = dz.load("orthodont").query("subject == 'M01'")["y"]
    for name, weights in contrasts.items():
        values, mean = checks[name].replicated[:, 5], weights @ z @ [17, 0.6]
        assert checks[name].observed[0] == pytest.approx(weights @ first)
        assert_mean(values, mean)
        assert_mean((values - mean) ** 2, weights @ (z @ cov @ z.T + noise) @ weights)


def test_outlier_fails_check_only_under_normal_effects(fit_both):
    y = np.append(np.random.default_rng(1).normal(0, 0.1, 19), 3)
    table = dz.predictive_checks(fit_both(dz.NormalLocation({"y": y, "se": np.full(20, 0.1)})))
    p_values = table.loc["observed effect"]["p_value"]
    assert p_values["largest", "normal"] < 0.025 and 0.05 < p_values["largest", "dp"] < 0.95


def test_predictive_warning_names_study_and_passing_fit(fit_both):
    y = np.append(np.random.default_rng(1).normal(0, 0.1, 39), 3)
    fits = fit_both(dz.NormalLocation({"study": range(40), "y": y, "se": np.full(40, 0.1)}))
    warning = format_predictive_warning(convert_to_fits(fits))
    assert "fails with normal effects" in warning and "that of '39'" in warning
    assert "With DP effects every check passes" in warning


def test_nested_replicates_vary_at_both_levels():
    data = {"study": [*"aabbc"], "y": np.arange(5.0), "se": [0.3] * 5, "x": [0, 1.5, 0, 2, 1]}
    model = dz.NormalLocation(data, "t", {"df": 9, "tau": 1, "tau_within": 0.5}, fixed="x")
    y = replicate_quantities(create_constant_fit(model, draw_count=DRAWS, beta=[2.0]))[
        "observed effect"
    ].replicated - [0, 3, 0, 4, 2]
    assert_mean(y[:, 1], 0)
    assert_mean(y[:, 0] ** 2, 1 + 0.25 + 0.09)
    assert_mean(y[:, 0] * y[:, 1], 1)


def test_overdispersed_counts_fail_poisson_model():
    rng, subject = np.random.default_rng(2), np.repeat(np.arange(40), 5)
    y = rng.negative_binomial(4, 4 / 24, 200)
    data = {"subject": subject, "time": np.tile(np.arange(5), 40), "y": y}
    for overdispersion, expected_failure in ((0, True), (0.5, False)):
        priors = {"overdispersion": overdispersion}
        model = dz.Longitudinal(data, priors=priors, random="1", family="count")
        table = dz.predictive_checks(
            create_constant_fit(model, draw_count=DRAWS, mu0=[np.log(20)], tau=[0.01])
        )
        assert table.xs("subject's scatter")["failed"].any() == expected_failure
