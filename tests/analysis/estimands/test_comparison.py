"""The tables of `compare` and `unit_effects`."""

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from scipy.special import expit
from scipy.stats import norm

import dpzoo as dz
from dpzoo.models.traces.files import save_trace


def test_compare_matches_conjugate_posterior(conjugate):
    data = dz.load("bcg8_logor")
    trace = dz.NormalLocation(data, priors={"mu0": "normal(0, 2)", "tau": 1.2}).fit(seed=1)
    row = dz.compare(trace, prob=0.8).loc["pop_mean", "normal"]
    exact = norm(*conjugate(data["y"], data["se"], 1.2, 2))
    ess = min(row["ess_bulk"], row["ess_tail"])
    assert abs(row["mean"] - exact.mean()) < 4 * row["mcse_mean"]
    assert abs(row["sd"] - exact.std()) < 4 * row["mcse_sd"]
    log_quantiles = {"lower": row["lower"], "upper": row["upper"], "ratio": np.log(row["ratio"])}
    probabilities = [*exact.cdf(list(log_quantiles.values())), row["p_greater"]]
    for result, expected in zip(probabilities, [0.1, 0.9, 0.5, exact.sf(0)], strict=True):
        assert abs(result - expected) < 4 * np.sqrt(expected * (1 - expected) / ess)


def test_compare_ratios_are_relative_to_first_fit(catheters):
    table = dz.compare(catheters)
    for name in ("mu0", "pop_mean"):
        normal, dp = (float(trace.posterior[name].var()) for trace in catheters.values())
        assert table.loc[name, "var_ratio"].tolist() == pytest.approx([1, dp / normal])
    assert table.loc["n_clusters"].index.tolist() == ["dp"]
    assert table.loc["tau", ["ratio", "p_greater"]].isna().all(axis=None)


def test_compare_omits_moments_of_heavy_tailed_variables(fit_both):
    traces = fit_both(dz.NormalLocation(dz.load("teacher"), priors={"tau": "halfcauchy(0.5)"}))
    table = dz.compare(traces)
    for name in ("pop_mean", "pop_sd", "theta_new"):
        assert table.loc[(name, "dp"), ["mean", "sd", "var_ratio", "mcse_mean"]].isna().all()
        assert table.loc[(name, "dp"), ["median", "lower", "length_ratio"]].notna().all()
    assert table.loc["mu0", "sd"].notna().all()
    assert "no finite posterior variance" in dz.findings(traces).parameter_caption


def test_unidentified_variables_are_not_reported():
    trace = dz.NormalLocation({"y": np.random.default_rng(1).normal(1, 2, 20)}).fit(seed=1)
    table = dz.compare(trace).droplevel("method")
    assert table.dropna(subset="median").index.tolist() == ["pop_mean", "mu0"]
    assert "new study" not in " ".join(dz.findings(trace).answer)
    assert set(dz.unit_effects(trace).index.get_level_values("method")) == {"observed"}


def test_longitudinal_elements_keep_their_names(orthodont):
    table, posterior = dz.compare(orthodont).xs("dp", level="method"), orthodont["dp"].posterior
    expected = {
        "beta[sex[T.Male]:time]": posterior["beta"].sel(term="sex[T.Male]:time"),
        "pop_mean[time]": posterior["pop_mean"].sel(coef="time"),
        "corr[intercept, time]": posterior["corr"].sel(coef="intercept", coef_="time"),
    }
    for name, draws in expected.items():
        assert table.loc[name, "mean"] == pytest.approx(float(draws.mean()))
    slope = dz.unit_effects(orthodont).loc["F03", "theta[time]", "dp"]["mean"]
    assert slope == pytest.approx(float(posterior["theta"].sel(subject="F03", coef="time").mean()))


def test_continuity_correction_applies_only_to_empty_cells():
    trials = {"events_t": [0, 4], "n_t": [10, 20], "events_c": [3, 8], "n_c": [12, 18]}
    observed = dz.unit_effects(dz.BinaryMeta(trials).fit(seed=1)).xs("observed", level="method")
    assert observed["ratio"].tolist() == pytest.approx(
        [0.5 * 9.5 / (10.5 * 3.5), 4 * 10 / (16 * 8)]
    )
    assert observed["sd"].iloc[1] == pytest.approx(np.sqrt(1 / 4 + 1 / 16 + 1 / 8 + 1 / 10))
    assert ["0.5 added" in note for note in observed["note"]] == [True, False]


def test_compare_is_unchanged_by_saving_the_trace(catheters, tmp_path):
    save_trace(catheters["dp"], tmp_path / "dp.nc")
    reloaded = dz.compare(dz.open_trace(tmp_path / "dp.nc"))
    pd.testing.assert_frame_equal(reloaded, dz.compare(catheters["dp"]))


def test_compare_rejects_invalid_arguments(catheters, two_groups):
    for traces, prob, code in [
        ({"a": catheters["dp"], "b": two_groups["dp"]}, 0.95, "different_data"),
        ({}, 0.95, "too_few_fits"),
        (catheters, 95, "invalid_prob"),
    ]:
        with raises_input_error(code):
            dz.compare(traces, prob)
    with pytest.raises(dz.InputError, match="traces must be a trace"):
        dz.compare({"a": dz.model_of(catheters["dp"])})


@pytest.mark.parametrize(
    ("model", "column", "inverse_link"),
    [
        (dz.OneArm(dz.load("vasospasm")), "proportion", expit),
        (dz.RateMeta(dz.load("warfarin")), "ratio", np.exp),
        (dz.BinaryMeta(dz.load("bcg"), measure="rd"), "risk_difference", np.tanh),
        (dz.NormalLocation({"r": [0.1, 0.5, 0.3], "n": [40, 30, 90]}), "correlation", np.tanh),
    ],
)
def test_tables_include_back_transformed_columns(model, column, inverse_link):
    fit = model.sample(seed=1, draws=200)
    for table in (dz.compare(fit).loc[["pop_mean", "theta_new"]], dz.unit_effects(fit)):
        assert table[column].tolist() == pytest.approx(inverse_link(table["median"]).tolist())
        assert table[f"{column}_upper"].tolist() == pytest.approx(
            inverse_link(table["upper"]).tolist()
        )


def test_row_effect_includes_moderators():
    fit = dz.NormalLocation(dz.load("schools"), fixed="year").sample(seed=1, draws=200)
    total_effect = fit.posterior["theta_row"][..., 1] + 1976 * fit.posterior["beta"][..., 0]
    rows = dz.unit_effects(fit).xs(("District 11", "effect[2]"), level=(0, 1))["mean"]
    assert rows.to_dict() == pytest.approx({"observed": -0.22, "normal": total_effect.mean()})
