"""One change point, against the paper's formulas evaluated directly."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from partition_references import (
    compute_dp_evidence,
    compute_normal_evidence,
    compute_rounded_evidence,
    integrate_against_prior,
    normalize_weights,
)
from scipy import special, stats

from dpzoo.models.changepoint import dp_splits
from dpzoo.models.changepoint.residual_checks import diagnose_changes
from dpzoo.models.changepoint.single_change import ChangePoint
from dpzoo.models.errors import InputError
from dpzoo.models.io.datasets import load
from dpzoo.models.partition_posteriors.variants import MODEL_VARIANTS

Y = [4.31, 5.92, 5.08, 4.47, 7.21, 6.13, 8.44, 6.85]
TIED = [4.5, 5.5, 4.5, 4.5, 7.0, 5.5, 7.0, 8.0]
N = len(Y)
PAPER_PRIOR = np.array([0.25, *[0.5 / (N - 1)] * (N - 1), 0.25])


def make_paper_priors(**priors):
    return {"preset": "paper"} | priors


def compute_split_evidence(compute_evidence, y, sigma=1.0, before=(), after=()):
    return np.array(
        [
            compute_evidence(y[:c], 5, 1, sigma, *before)
            * compute_evidence(y[c:], 8, 1, sigma, *after)
            for c in range(N + 1)
        ]
    )


def compute_cluster_prior(alpha):
    two_clusters = [
        alpha**2 * math.factorial(c - 1) * math.factorial(N - c - 1) for c in range(1, N)
    ]
    one_cluster = alpha * math.factorial(N - 1)
    return np.array([one_cluster / 2, *two_clusters, one_cluster / 2]) / special.poch(alpha, N)


def assert_posterior(actual, prior, evidence, rtol=1e-6):
    expected, prior = normalize_weights(prior * evidence), normalize_weights(prior)
    np.testing.assert_allclose(actual.probability, expected, rtol=rtol, atol=1e-12)
    odds = [p[[0, -1]].sum() / p[1:-1].sum() for p in (expected, prior)]
    assert actual.bayes_factor == pytest.approx(odds[0] / odds[1], rel=rtol)


def test_known_sigma_matches_published_formulas():
    fit = ChangePoint(Y, make_paper_priors(alpha=2, alpha_after=0.5)).fit()
    parametric_evidence = compute_split_evidence(compute_normal_evidence, Y)
    np.testing.assert_allclose(np.exp(fit.parametric.log_evidence), parametric_evidence)
    assert_posterior(fit.parametric, PAPER_PRIOR, parametric_evidence)
    assert_posterior(
        fit.dp, PAPER_PRIOR, compute_split_evidence(compute_dp_evidence, Y, 1, [2], [0.5])
    )
    assert_posterior(fit.hierarchical_dp, compute_cluster_prior(2), parametric_evidence)


@pytest.mark.parametrize(
    ("prior", "scipy_prior", "low", "high"),
    [
        ("halfnormal(2)", stats.halfnorm(0, 2), 0.1, 20),
        ("halfcauchy(0.3)", stats.halfcauchy(0, 0.3), 0.1, 100),
        (
            "halfstudent(3, 0.7)",
            SimpleNamespace(pdf=lambda x: 2 * stats.t(3, 0, 0.7).pdf(x)),
            0.1,
            100,
        ),
        ("gamma(3, 2)", stats.gamma(3, scale=0.5), 0.1, 20),
        ("uniform(1.5, 4)", stats.uniform(1.5, 2.5), 1.5, 4),
        ("normal(0.5, 1)", stats.truncnorm(-0.5, np.inf, 0.5, 1), 0.1, 20),
        ("normal(3, 0.001)", stats.norm(3, 0.001), 2.99, 3.01),
        ("gamma_precision(2, 2)", stats.gengamma(2, -2, scale=math.sqrt(2)), 0.1, 100),
    ],
)
def test_unknown_sigma_matches_quadrature(prior, scipy_prior, low, high):
    actual = ChangePoint(Y, make_paper_priors(sigma=prior)).posterior()
    expected = integrate_against_prior(
        scipy_prior,
        lambda sigma: compute_split_evidence(compute_normal_evidence, Y, sigma),
        low,
        high,
    )
    np.testing.assert_allclose(np.exp(actual.log_evidence), expected, rtol=1e-5)


def test_unknown_alpha_matches_quadrature():
    fit, gamma = ChangePoint(Y, make_paper_priors(alpha="gamma(2, 1)")).fit(), stats.gamma(2)
    dp = integrate_against_prior(
        gamma, lambda a: compute_split_evidence(compute_dp_evidence, Y, 1, [a], [a]), 1e-3, 60
    )
    assert_posterior(fit.dp, PAPER_PRIOR, dp, 1e-5)
    prior = integrate_against_prior(gamma, compute_cluster_prior, 1e-5, 60)
    assert_posterior(
        fit.hierarchical_dp, prior, compute_split_evidence(compute_normal_evidence, Y), 1e-5
    )


def test_fine_rounding_matches_equation_13_and_approximates_rounded_likelihood():
    changepoint = ChangePoint(TIED, make_paper_priors(), resolution=0.01)
    assert changepoint.dp_splits.tie_method == "distinct"
    sides = [1, 0.01], [1, 0.01]
    assert_posterior(
        changepoint.posterior("dp"),
        PAPER_PRIOR,
        compute_split_evidence(compute_dp_evidence, TIED, 1, *sides),
    )
    rounded = compute_split_evidence(compute_rounded_evidence, TIED, 1, *sides)
    assert_posterior(changepoint.posterior("dp"), PAPER_PRIOR, rounded, rtol=0.02)


def test_coarse_rounding_matches_rounded_likelihood():
    changepoint = ChangePoint(TIED, make_paper_priors(alpha=3, sigma="gamma(4, 4)"))
    sides = ([3, 1.0], [3, 1.0])
    expected = integrate_against_prior(
        stats.gamma(4, scale=0.25),
        lambda s: compute_split_evidence(compute_rounded_evidence, TIED, s, *sides),
        0.1,
        8,
        30,
    )
    np.testing.assert_allclose(
        np.exp(changepoint.posterior("dp").log_evidence), expected, rtol=1e-4
    )
    changepoint = ChangePoint(TIED, make_paper_priors(alpha="gamma(2, 1)"))
    expected = integrate_against_prior(
        stats.gamma(2),
        lambda a: compute_split_evidence(compute_rounded_evidence, TIED, 1, [a, 1], [a, 1]),
        1e-3,
        40,
        30,
    )
    assert_posterior(changepoint.posterior("dp"), PAPER_PRIOR, expected, 1e-4)


@pytest.mark.parametrize("y", [Y, TIED, np.random.default_rng(1).poisson(9, 600)])
def test_dp_converges_to_parametric_as_alpha_grows(y):
    gaps = []
    for alpha in (1, 1e4, 1e13):
        fit = ChangePoint(y, {"alpha": alpha}, family="normal").fit()
        gaps.append(np.abs(fit.dp.log_evidence - fit.parametric.log_evidence).max())
    assert gaps[0] > gaps[1] > gaps[2] and gaps[2] < 1e-5


@pytest.mark.parametrize("alpha", [1, 40])
def test_nile_posterior_is_invariant_to_unit_and_direction(alpha):
    nile = load("nile")
    fit = ChangePoint(nile, {"alpha": alpha}).fit()
    assert fit.model.label(fit.parametric.mode) == "1898"
    assert fit.parametric.p_change > 0.999
    flows = nile["y"].to_numpy()
    for scale, shift, direction in [(1e-7, 0, 1), (-0.3048, 77.7, 1), (1e9, 0, -1)]:
        transformed = ChangePoint(scale * flows[::direction] + shift, {"alpha": alpha}).fit()
        for name in MODEL_VARIANTS:
            np.testing.assert_allclose(
                transformed[name].probability[::direction], fit[name].probability, 1e-5
            )


def test_position_prior_accepts_weights_and_uniform_range():
    parametric_evidence = compute_split_evidence(compute_normal_evidence, Y)
    weights = np.arange(1.0, N + 2)
    assert_posterior(
        ChangePoint(Y, make_paper_priors(c=weights)).posterior(), weights, parametric_evidence
    )
    window = np.array([0.45, 0, 0.05, 0.05, 0, 0, 0, 0, 0.45])
    assert_posterior(
        ChangePoint(Y, make_paper_priors(c="uniform(2, 3)", no_change=0.9)).posterior(),
        window,
        parametric_evidence,
    )
    certain_change = ChangePoint(Y, make_paper_priors(c=f"uniform(1, {N - 1})")).posterior()
    assert certain_change.p_change == pytest.approx(1)
    assert certain_change.bayes_factor == pytest.approx(
        ChangePoint(Y, make_paper_priors()).posterior().bayes_factor
    )


@pytest.mark.parametrize(("y", "h"), [(Y, 1e-6), (TIED, 1e-6), (TIED, 1.0)])
def test_distribution_functions_match_their_definition(y, h):
    fit, t, alpha = ChangePoint(y, make_paper_priors(alpha=2), resolution=h).fit(), 5.5, 2
    actual = fit.distributions([t, np.inf]).set_index(["model", "y"])

    def compute_expected_cdf(x, mu, name):
        urn_parameters = (alpha, h) if name == "dp" else (1e9, 1.0)
        weighted_evidence = compute_rounded_evidence(
            x, mu, 1, 1, *urn_parameters, lambda theta: special.ndtr(t - theta)
        )
        base_cdf = weighted_evidence / compute_rounded_evidence(x, mu, 1, 1, *urn_parameters)
        return (urn_parameters[0] * base_cdf + sum(value <= t for value in x)) / (
            urn_parameters[0] + len(x)
        )

    for name in MODEL_VARIANTS:
        sides = [
            [compute_expected_cdf(y[:c], 5, name), compute_expected_cdf(y[c:], 8, name)]
            for c in range(N + 1)
        ]
        np.testing.assert_allclose(actual.loc[name, t], fit[name].probability @ sides, atol=1e-5)
        np.testing.assert_allclose(actual.loc[name, np.inf], 1)


def test_distribution_functions_are_accurate_with_binned_positions():
    y = np.random.default_rng(2).normal(3, 2, 20_000)
    fit = ChangePoint(y, {"c": "uniform(2000, 18000)"}).fit()
    actual, c = fit.distributions([5.0]).iloc[0], np.arange(1, len(y))
    totals = np.cumsum(y)[:-1]
    for side, mean in {"before": totals / c, "after": (y.sum() - totals) / c[::-1]}.items():
        expected = fit.parametric.probability[1:-1] @ stats.norm.cdf(5, mean, y.std())
        assert actual[side] == pytest.approx(expected, abs=1e-4)


def test_million_point_series_does_not_overflow():
    y = 1e6 + np.random.default_rng(3).standard_normal(10**6)
    y[300_000:] += 5
    with np.errstate(over="raise", invalid="raise"):
        fit = ChangePoint(y).fit()
    assert np.allclose(fit.frame[list(MODEL_VARIANTS)].sum(), 1)
    assert fit.parametric.mode == 300_000
    # For large n, B01 is approximately the ratio of the two residual variances to the power n / 2.
    within_variance = (300_000 * y[:300_000].var() + 700_000 * y[300_000:].var()) / 10**6
    leading_term = 10**6 / 2 * math.log(within_variance / y.var())
    assert fit.parametric.log_bayes_factor == pytest.approx(leading_term, abs=30)


def test_noiseless_step_truncates_sigma_prior():
    changepoint = ChangePoint([0.1 + 0.2] * 3 + [0.3] * 5 + [1.3] * 8)
    assert changepoint.series.tie_count == 14
    assert changepoint.posterior().mode == 8 and changepoint.posterior().p_change > 0.99
    diagnostics = {diagnostic.code: diagnostic for diagnostic in changepoint.diagnostics}
    assert diagnostics["partitions.sigma_floor"].fields["floor"] == pytest.approx(12**-0.5)


def test_ties_above_cost_limit_omit_only_dp(monkeypatch):
    monkeypatch.setattr(dp_splits, "MAX_COST", 1)
    fit = ChangePoint(TIED, {"alpha": 50}).fit()
    assert fit.frame["dp"].isna().all()
    assert list(fit.summary()["model"]) == ["parametric", "hierarchical_dp"]
    assert fit.model.diagnostics[-1].code == "changepoint.dp_omitted"


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([2.0] * 5, {}, "every value is 2"),
        ([1e-90, 2e-90], {}, "change its unit"),
        ("absent.csv", {}, "there is no file"),
        (Y, {"resolution": 0}, "resolution"),
        (Y, {"resolution": math.nan}, "resolution"),
        (Y, {"priors": {"befor": 1}}, "did you mean 'before'"),
        (Y, {"priors": {"before": "halfnormal(1)"}}, "does not apply"),
        (Y, {"priors": {"sigma": 1e-200}}, "sigma: .* magnitude"),
        (Y, {"priors": {"no_change": 1}}, "below 1"),
        (Y, {"priors": {"c": [1, 2]}}, "9 weights"),
        (Y, {"priors": {"c": "uniform(0, 9)"}}, "from 0 to 8"),
    ],
)
def test_invalid_input_raises_input_error(y, options, message):
    with pytest.raises(InputError, match=message):
        ChangePoint(y, **options).fit()


def test_prior_data_conflict_raises_input_error():
    with pytest.raises(InputError) as error:
        ChangePoint(Y, {"sigma": 1e-9}).fit()
    assert error.value.code == "prior_data_conflict"


def test_residual_checks_detect_outliers_small_sigma_and_trend():
    def get_codes(*arguments):
        changepoint = ChangePoint(*arguments)
        diagnostics = diagnose_changes(changepoint, changepoint.posterior().changes)
        return [diagnostic.code for diagnostic in diagnostics]

    noise = np.random.default_rng(3).normal(size=100)
    assert get_codes([*noise, 12])[0] == "changepoint.short_segment"
    assert get_codes(9 * noise, {"sigma": 1})[-1] == "changepoint.sigma_too_small"
    assert get_codes(noise + np.arange(100) / 5)[0] == "changepoint.autocorrelation"
