"""The groups for ArviZ's checks: their compatibility with ArviZ, and their values."""

import arviz as az
import numpy as np
import pytest
from montecarlo import assert_moments
from scipy import integrate, stats
from zoo_cases import (
    EFFECTS_NAMES,
    META_ONLY_CASES,
    MODEL_CASES,
    assert_arviz_compatible,
    build_small_model,
    select_first_rows,
)

import dpzoo as dz
from dpzoo.models.priors.grammar import parse_prior

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run_short_fit(model):
    return model.fit(draws=100, chains=2, seed=1)


@pytest.mark.parametrize("index, case", list(enumerate(MODEL_CASES)))
def test_arviz_accepts_every_likelihood_and_effects_distribution(index, case):
    assert_arviz_compatible(
        run_short_fit(build_small_model(case, EFFECTS_NAMES[index % 4], truncation=None))
    )


@pytest.mark.parametrize("case, effects", META_ONLY_CASES)
def test_arviz_accepts_skew_t_and_common_effects(case, effects):
    assert_arviz_compatible(run_short_fit(build_small_model(case, effects)))


@pytest.mark.parametrize("study_count", [1, 2])
@pytest.mark.parametrize("model_class, name", [(dz.NormalLocation, "cdp"), (dz.BinaryMeta, "bcg")])
def test_arviz_accepts_common_effect_of_few_studies(model_class, name, study_count):
    model = select_first_rows(model_class(dz.load(name), "common"), study_count)
    assert_arviz_compatible(run_short_fit(model))


def test_log_prior_of_mixtures_lognormal_and_skew_matches_scipy():
    mixture = "0.7*normal(0.2, 0.1) + 0.3*normal(0, 2)"
    priors = {"mu0": mixture, "beta": mixture, "tau": "lognormal(-1, 0.5)"}
    model = dz.NormalLocation(dz.load("teacher"), "skew_t", priors, fixed="weeks")
    trace = dz.add_arviz_groups(run_short_fit(model))
    draws, actual = trace.posterior, trace.log_prior
    for name in ("mu0", "beta"):
        density = 0.7 * stats.norm.pdf(draws[name], 0.2, 0.1)
        density += 0.3 * stats.norm.pdf(draws[name], 0, 2)
        assert actual[name].values == pytest.approx(np.log(density))
    tau_prior, df_prior = stats.lognorm(0.5, scale=np.exp(-1)), stats.gamma(2, scale=10)
    assert actual["tau"].values == pytest.approx(tau_prior.logpdf(draws["tau"]))
    assert actual["df"].values == pytest.approx(df_prior.logpdf(draws["df"]) - df_prior.logsf(2))
    assert actual["skew"].values == pytest.approx(np.log(0.5))


def test_arviz_functions_work_with_default_arguments():
    trace = dz.add_arviz_groups(run_short_fit(build_small_model("odds", "mixture")))
    assert {"pop_mean", "n_clusters"} <= set(az.psense_summary(trace).index)
    az.plot_ppc_dist(trace, backend="none")
    az.plot_forest(trace, var_names=["theta"], combined=True, backend="none")


def test_loo_pit_matches_exact_values():
    """With tau fixed and a flat prior, y_i given the others is normal."""
    data = dz.load("teacher")
    y, variance = data["y"].to_numpy(), data["se"].to_numpy() ** 2 + 0.2**2
    fit = dz.NormalLocation(data, priors={"mu0": "normal(0, 1000)", "tau": 0.2}).fit(seed=1)
    trace = dz.add_arviz_groups(fit)
    total_precision, weighted_sum = np.sum(1 / variance), np.sum(y / variance)
    replicate = trace.posterior_predictive["y"].values[..., 3]
    assert_moments(
        replicate, weighted_sum / total_precision, np.sqrt(1 / total_precision + variance[3])
    )
    others_precision = total_precision - 1 / variance
    exact = stats.norm.cdf(
        y,
        (weighted_sum - y / variance) / others_precision,
        np.sqrt(1 / others_precision + variance),
    )
    assert az.loo_pit(trace)["y"].values == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(2000))


def test_power_scaling_detects_prior_data_conflict():
    def compute_prior_sensitivity(prior):
        fit = dz.NormalLocation(dz.load("teacher"), priors={"mu0": prior, "tau": 0.1}).fit(seed=1)
        return az.psense_summary(dz.add_arviz_groups(fit), var_names=["mu0"]).loc["mu0", "prior"]

    assert (
        compute_prior_sensitivity("normal(0, 10)")
        < 0.05
        < compute_prior_sensitivity("normal(0.5, 0.05)")
    )


@pytest.mark.parametrize("lower", [0.0, 2.0])
@pytest.mark.parametrize(
    "text",
    ["normal(1, 2)", "halfnormal(3)", "halfcauchy(2)", "halfstudent(3, 2)", "gamma(2, 0.5)"],
)
def test_prior_density_integrates_to_one(text, lower):
    prior = parse_prior(text)
    total_precision, _ = integrate.quad(
        lambda x: np.exp(prior.compute_log_density(x, lower)), lower, np.inf
    )
    assert total_precision == pytest.approx(1)


def test_log_prior_matches_scipy():
    priors = {"mu0": "normal([20, 1], 5)", "tau": "gamma_precision(3, 2)", "corr": "lkj(2)"}
    trace = dz.add_arviz_groups(run_short_fit(dz.Longitudinal(dz.load("orthodont"), priors=priors)))
    draws, actual = trace.posterior, trace.log_prior
    assert actual["mu0"].values == pytest.approx(stats.norm.logpdf(draws["mu0"], [20, 1], 5))
    tau, r = draws["tau"].values, draws["corr"].values[..., 0, 1]
    variance_prior = stats.invgamma(3, scale=2)
    assert actual["tau"].values == pytest.approx(variance_prior.logpdf(tau**2) + np.log(2 * tau))
    assert actual["corr"].values == pytest.approx(stats.beta(2, 2, -1, 2).logpdf(r))

    model = dz.Longitudinal(dz.load("orthodont"), priors={"cov": "inverse_wishart(4, [1, 3])"})
    trace = dz.add_arviz_groups(run_short_fit(model))
    tau, corr = (trace.posterior[name].values[0, 0] for name in ("tau", "corr"))
    expected = stats.invwishart(4, np.diag([1, 3])).logpdf(np.outer(tau, tau) * corr)
    assert trace.log_prior["cov"].values[0, 0] == pytest.approx(expected)


def test_log_prior_of_scaled_priors_uses_standardized_time():
    orthodont = dz.load("orthodont")
    model = dz.Longitudinal(orthodont)
    trace = dz.add_arviz_groups(run_short_fit(model))
    rows = np.array([[1, orthodont["time"].mean()], [0, orthodont["time"].std(ddof=0)]])
    mu0, tau, corr = (trace.posterior[name].values[0, 0] for name in ("mu0", "tau", "corr"))
    expected = stats.norm(*model.priors["mu0_scaled"].args).logpdf(rows @ mu0)
    assert trace.log_prior["mu0_scaled"].values[0, 0] == pytest.approx(expected)
    prior, sd = model.priors["tau_scaled"], np.sqrt(np.diag(rows * tau @ corr @ (rows * tau).T))
    assert trace.log_prior["tau_scaled"].values[0, 0] == pytest.approx(
        prior.compute_log_density(sd, 0)
    )
