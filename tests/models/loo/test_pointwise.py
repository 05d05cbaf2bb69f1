"""The log-likelihood at a draw is the predictive density that a direct calculation gives."""

from dataclasses import replace
from itertools import product

import loo_reference
import numpy as np
import pytest
import xarray as xr
from input_errors import raises_input_error
from montecarlo import assert_mean, compute_mean_error
from scipy import stats
from scipy.special import logsumexp
from zoo_cases import META_ONLY_EFFECTS, select_first_rows

import dpzoo as dz
from dpzoo.models.loo.pointwise import choose_draw_count, compute_log_likelihood
from dpzoo.models.loo.predictive import UnitPredictiveDensity
from dpzoo.models.loo.scores import compute_loo_scores
from dpzoo.models.results import Fit
from dpzoo.models.traces.files import save_trace
from dpzoo.models.traces.groups import add_log_likelihood
from dpzoo.models.traces.reconstruction import read_fit

pytestmark = pytest.mark.filterwarnings("ignore::dpzoo.models.errors.ConvergenceWarning")

EFFECTS = {
    "normal": {"effects": "normal"},
    "t": {"effects": "t"},
    "t, df unknown": {"effects": "t", "priors": {"df": "uniform(2, 60)"}},
    "skew_t": {"effects": "skew_t"},
    "common": {"effects": "common"},
    "dp": {"effects": "dp"},
    "mixture": {"effects": "mixture"},
    "three sticks": {"effects": "dp", "truncation": 3, "priors": {"alpha": 2}},
    "many sticks": {"effects": "mixture", "truncation": 25},
}
RESIDUAL_COV = (2 * 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))).tolist()


def load_unbalanced_orthodont():
    """The first subject has one visit, and the second two."""
    return dz.load("orthodont").drop(index=[0, 1, 3, 4, 6, 50]).sample(frac=1, random_state=1)


def iter_normal_models(**options):
    priors = options.pop("priors", {})
    teacher, orthodont = dz.load("teacher"), load_unbalanced_orthodont()
    yield dz.NormalLocation(teacher, priors=priors, fixed="weeks", **options)
    yield dz.NormalLocation({"y": teacher["y"]}, priors=priors, **options)
    yield dz.NormalLocation(
        dz.load("schools").sample(frac=1, random_state=1), priors=priors, fixed="year", **options
    )
    if options["effects"] in META_ONLY_EFFECTS:
        return
    yield dz.Longitudinal(orthodont, priors=priors, fixed="sex + sex:time", **options)
    known_cov_priors = priors | {"residual_cov": RESIDUAL_COV}
    yield dz.Longitudinal(orthodont, priors=known_cov_priors, random="time + I(time**2)", **options)
    long_series = {
        "subject": np.arange(60) % 5,
        "time": range(60),
        "y": dz.load("orthodont")["y"][:60],
    }
    yield dz.Longitudinal(long_series, priors=priors, random="1", fixed="time", **options)


def create_event_model_factories():
    """Small counts, where a Gaussian surrogate is least accurate."""
    arms = {"events_t": [0, 3, 0, 9, 2, 5], "events_c": [0, 5, 4, 6, 1, 9], "x": [0, 1, 2.5] * 2}
    n, nested = [10, 25, 30, 9, 12, 40], {"study": [*"abacda"]}
    trials, rates = arms | {"n_t": n, "n_c": n}, arms | {"time_t": n, "time_c": n}
    rng, subject = np.random.default_rng(1), np.repeat(np.arange(12), 4)
    y = rng.poisson(np.exp(rng.normal(-0.3, 1, 12))[subject]) * (subject > 0)
    visits = {"subject": subject, "time": np.tile(np.arange(4), 12), "x": subject % 2}
    return {
        "or": lambda **options: dz.BinaryMeta(trials | nested, fixed="x", **options),
        "rr": lambda **options: dz.BinaryMeta(trials, measure="rr", **options),
        "rd": lambda **options: dz.BinaryMeta(trials, measure="rd", **options),
        "irr": lambda **options: dz.RateMeta(rates, fixed="x", **options),
        "proportion": lambda **options: dz.OneArm(
            {"events": arms["events_t"], "n": n} | nested, **options
        ),
        "rate": lambda **options: dz.OneArm({"events": arms["events_t"], "time": n}, **options),
        "binary": lambda **options: dz.Longitudinal(
            visits | {"y": 1 * (y > 0)}, fixed="x", **options
        ),
        "count": lambda **options: dz.Longitudinal(
            visits | {"y": y, "exposure": 1 + subject % 3}, family="count", **options
        ),
    }


def get_log_likelihood(trace):
    (variable,) = trace["log_likelihood"].data_vars.values()
    return variable.values


def get_draw(fit, index):
    return {
        name: values[index] for name, values in fit.get_pooled_draws(np.prod(fit.shape)).items()
    }


def assert_matches_reference(fit):
    draw, actual = get_draw(fit, 77), compute_log_likelihood(fit)[0, 77]
    expected = [
        loo_reference.compute_normal_predictive(fit.model, draw, i)
        for i in range(min(len(actual), 10))
    ]
    np.testing.assert_allclose(actual[:10], expected, atol=1e-3 if "df" in draw else 1e-7, rtol=0)


@pytest.mark.parametrize("effects", EFFECTS)
def test_normal_log_likelihood_matches_reference(effects):
    for model in iter_normal_models(**EFFECTS[effects]):
        assert_matches_reference(model.sample(draws=300, chains=2, seed=1))


@pytest.mark.parametrize("df", [2.1, 4, 300])
@pytest.mark.parametrize("tau", [1e-4, 0.1, 100])
def test_t_log_likelihood_is_accurate_for_extreme_outliers(df, tau):
    y, priors = np.array([0, 0.2, 0.5, 3, -99]), {"mu0": 0, "tau": tau, "df": df}
    fit = dz.NormalLocation({"y": y, "se": [0.1] * 5}, "t", priors).sample(draws=4, seed=1)
    chi2 = df * np.exp(np.arange(-40, 4, 0.01))[:, None]
    terms = loo_reference.compute_normal_logpdf(y, 0, np.sqrt(0.01 + tau**2 * (df - 2) / chi2))
    expected = logsumexp(terms + stats.chi2.logpdf(chi2, df), b=0.01 * chi2, axis=0)
    np.testing.assert_allclose(compute_log_likelihood(fit)[0, 0], expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("skew", [-0.999, 0.6, 0.999])
@pytest.mark.parametrize("df", [2.1, 4, 60])
@pytest.mark.parametrize("tau", [1e-4, 0.1, 100])
def test_skew_t_log_likelihood_is_accurate_for_outliers_in_both_tails(df, tau, skew):
    y = np.array([0, 0.2, -0.5, 3, -99])
    priors = {"mu0": 0, "tau": tau, "df": df, "skew": skew}
    fit = dz.NormalLocation({"y": y, "se": [0.1] * 5}, "skew_t", priors).sample(draws=4, seed=1)
    expected = [
        loo_reference.integrate_skew_t_predictive(row, np.array([0.1]), priors)
        for row in y[:, None]
    ]
    np.testing.assert_allclose(compute_log_likelihood(fit)[0, 0], expected, atol=2e-3, rtol=1e-3)


def test_skew_t_log_likelihood_with_zero_skew_equals_t():
    model = dz.NormalLocation(dz.load("schools"), "t", {"df": "gamma(2, 0.1)"}, fixed="year")
    fit = model.sample(draws=50, seed=1)
    symmetric = replace(fit, model=model.replace(effects="skew_t", priors={"skew": 0}))
    np.testing.assert_allclose(compute_log_likelihood(symmetric), compute_log_likelihood(fit))


@pytest.mark.parametrize("prior_sd", [0.1, 1, 30])
@pytest.mark.parametrize("study_count", [1, 2, 5])
def test_common_effect_scores_match_closed_form(study_count, prior_sd):
    y, se = np.array([[0.3, -0.2, 0.1, 0.9, 0], [0.1, 0.3, 0.2, 0.4, 0.2]])
    model = dz.NormalLocation({"y": y, "se": se}, "common", {"mu0": f"normal(0, {prior_sd})"})
    scores = compute_loo_scores(select_first_rows(model, study_count).sample(seed=1))
    y, se = y[:study_count], se[:study_count]
    precision = prior_sd**-2 + np.sum(se**-2) - se**-2
    mean = (np.sum(y / se**2) - y / se**2) / precision
    expected = stats.norm.logpdf(y, mean, np.sqrt(se**2 + 1 / precision))
    assert not scores.unreliable.any()
    assert abs(scores.elpd.sum() - expected.sum()) < 4 * scores.mcse < 0.6


def test_score_of_single_trial_is_prior_predictive_density():
    data = dz.load("bcg")
    row = data.iloc[0][["events_t", "n_t", "events_c", "n_c"]]
    priors = {"mu0": "normal(0, 2)", "nu0": "normal(-1, 2)", "tau_nu": 1.5}
    model = select_first_rows(dz.BinaryMeta(data, "common", priors), 1)
    scores = compute_loo_scores(model.sample(seed=1))
    expected = loo_reference.compute_trial_log_marginal(row, -1, np.hypot(2, 1.5), 0, 2)
    assert abs(scores.elpd[0] - expected) < 4 * scores.mcse < 0.3


def compute_standard_error(values):
    return values.std() / np.sqrt(values.size)


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        *product(create_event_model_factories(), ["normal", "t", "dp", "mixture"]),
        *product(["or", "rd", "irr", "proportion"], META_ONLY_EFFECTS),
    ],
)
def test_event_likelihood_estimate_is_unbiased(name, effects):
    priors = {
        "skew_t": {"skew": "uniform(-0.99, -0.9)"},
        "mixture": {"alpha": "uniform(0.5, 5)", "between_share": "uniform(0, 1)"},
    }.get(effects)
    model = create_event_model_factories()[name](effects=effects, priors=priors)
    fit = model.sample(draws=300, seed=1)
    rng = np.random.default_rng(2)
    repeated = fit.select_draws(np.full(10_000, 77))
    values = {name: array[:1] for name, array in repeated.posterior.items()}
    cluster = None if repeated.cluster is None else repeated.cluster[:1]
    source = UnitPredictiveDensity(Fit(fit.model, values, cluster))
    for unit in range(3):
        estimates = np.exp(
            UnitPredictiveDensity(fit).estimate_log_density(rng, unit, source).unconditional
        )
        with np.errstate(all="ignore"):
            reference = loo_reference.simulate_likelihoods(fit.model, get_draw(fit, 77), unit, rng)
        error = np.hypot(compute_standard_error(estimates), compute_standard_error(reference))
        # For a common effect in one arm, both are exact and `error` is 0.
        assert estimates.mean() == pytest.approx(reference.mean(), abs=4 * error, rel=1e-12)
        assert (
            0.5 < np.median(estimates) / estimates.mean() < 1.5
        )  # a single estimate is also accurate


@pytest.mark.parametrize(("tau", "tau_nu"), [(1e-6, 1.0), (0.4, 1e-3), (0.5, 2.0), (3.0, 6.0)])
def test_reciprocal_likelihood_is_unbiased_for_small_and_large_arms(tau, tau_nu):
    """With every hyperparameter fixed, leaving a trial out changes nothing."""
    priors = {"mu0": -0.4, "tau": tau, "nu0": -3.0, "tau_nu": tau_nu}
    rows = [(0, 10, 0, 10), (0, 10, 2, 10), (391_000, 10**7, 573_000, 10**7), (1, 10, 5_730, 10**5)]
    trials = dict(zip(("events_t", "n_t", "events_c", "n_c"), np.transpose(rows), strict=True))
    log_likelihoods = compute_log_likelihood(
        dz.BinaryMeta(trials, priors=priors).sample(draws=2500, thin=5, seed=1)
    )
    for unit, row in enumerate(rows):
        ratio = np.exp(
            loo_reference.compute_trial_log_marginal(row, -3, tau_nu, -0.4, tau)
            - log_likelihoods[..., unit]
        )
        assert abs(ratio.mean() - 1) < 4 * compute_mean_error(ratio) < 0.05, row


@pytest.mark.parametrize("truncation", [None, 1, 4])
def test_left_out_unit_has_same_predictive_density(truncation):
    model = dz.NormalLocation(dz.load("teacher"), "dp", truncation=truncation)
    fit = model.sample(draws=50, seed=2)
    reduced_posterior = fit.posterior | {"theta": np.delete(fit.posterior["theta"], 3, axis=2)}
    reduced = Fit(
        model.without_unit(fit.unit_labels[3]), reduced_posterior, np.delete(fit.cluster, 3, 2)
    )
    actual = (
        UnitPredictiveDensity(fit)
        .estimate_log_density(None, 3, UnitPredictiveDensity(reduced))
        .conditional
    )
    np.testing.assert_allclose(actual, compute_log_likelihood(fit)[:, :, 3], atol=1e-9)


def test_log_likelihood_shifts_by_jacobian_of_rescaling():
    teacher = dz.load("teacher")
    model = dz.NormalLocation(teacher, "dp")
    rescaled = model.replace(data={"y": 1e9 + 1e3 * teacher["y"], "se": 1e3 * teacher["se"]})
    fit = model.sample(draws=50, seed=3)
    values = fit.posterior | {k: 1e9 + 1e3 * fit.posterior[k] for k in ("mu0", "theta")}
    values["tau"] = 1e3 * values["tau"]
    np.testing.assert_allclose(
        compute_log_likelihood(replace(fit, model=rescaled, posterior=values)) + np.log(1e3),
        compute_log_likelihood(fit),
        atol=1e-6,
    )


def test_log_likelihood_is_invariant_to_time_origin():
    orthodont = dz.load("orthodont")[["subject", "time", "y"]]
    fits = [
        dz.Longitudinal(data).fit(draws=1000, seed=4)
        for data in (orthodont, orthodont.assign(time=orthodont["time"] + 2000))
    ]
    ages, years = (get_log_likelihood(add_log_likelihood(fit)).sum(axis=2) for fit in fits)
    assert_mean(ages, years.mean(), compute_mean_error(years))


def test_add_log_likelihood_returns_thinned_serializable_copy(tmp_path):
    trace = dz.BinaryMeta(dz.load("bcg"), "dp").fit(draws=1500, chains=3, seed=5)
    original = trace.copy(deep=True)
    with_group = add_log_likelihood(trace)
    assert with_group["log_likelihood"]["events"].sizes == {"chain": 3, "draw": 1333, "study": 13}
    assert list(with_group["log_likelihood"]["study"].values) == list(dz.load("bcg")["study"])
    thinned = trace.sel(draw=with_group["posterior"]["draw"].values)
    for group in ("posterior", "sample_stats", "observed_data"):
        xr.testing.assert_identical(with_group[group].to_dataset(), thinned[group].to_dataset())
    save_trace(with_group, tmp_path / "dp.nc")
    recomputed = add_log_likelihood(dz.open_trace(tmp_path / "dp.nc"))
    np.testing.assert_array_equal(get_log_likelihood(recomputed), get_log_likelihood(with_group))
    assert get_log_likelihood(add_log_likelihood(trace, draws=30)).shape == (3, 10, 13)
    with_existing_group = trace.assign(log_likelihood=with_group["log_likelihood"])
    np.testing.assert_array_equal(
        get_log_likelihood(add_log_likelihood(with_existing_group)), get_log_likelihood(with_group)
    )
    with_group["posterior"]["tau"].values[:] = 0
    xr.testing.assert_identical(trace, original)
    assert "log_likelihood" not in trace


def test_add_log_likelihood_rejects_invalid_arguments():
    trace = dz.NormalLocation(dz.load("teacher"), "dp").fit(draws=20, seed=6)
    with raises_input_error("invalid_trace", match="dict"):
        add_log_likelihood({"dp": trace})
    with raises_input_error("invalid_draw_count", match="4 to 4,000.*5000"):
        add_log_likelihood(trace, draws=5000)
    with raises_input_error("incomplete_trace", match="cluster"):
        add_log_likelihood(trace.drop_nodes("sample_stats"))
    with raises_input_error("incomplete_trace", match="theta"):
        add_log_likelihood(trace.isel(chain=0, missing_dims="ignore"))


def test_log_likelihood_agrees_between_engines():
    model = dz.NormalLocation(dz.load("teacher"), "dp", {"alpha": 2}, truncation=3)
    trace = add_log_likelihood(model.fit("pymc", draws=1000, chains=2, seed=7))
    assert_matches_reference(read_fit(trace))
    gibbs_values, pymc_values = (
        get_log_likelihood(add_log_likelihood(model.fit(seed=7))),
        get_log_likelihood(trace),
    )
    for unit in range(model.n_units):
        expected = gibbs_values[..., unit]
        assert_mean(pymc_values[..., unit], expected.mean(), compute_mean_error(expected))


@pytest.mark.parametrize(("unit_count", "draw_count"), [(100, 4000), (400, 1000), (10_000, 1000)])
def test_draw_count_falls_with_unit_count(unit_count, draw_count):
    model = dz.NormalLocation({"y": np.arange(unit_count), "se": np.ones(unit_count)})
    assert choose_draw_count(Fit(model, {})) == draw_count
