"""dpzoo's models through the harness, against closed forms and independent values."""

import numpy as np
import pytest
from input_errors import raises_input_error
from scipy.stats import norm, ttest_1samp
from toy_study import run_toy_study

from dpzoo.sim.config.study import Study, read_study
from dpzoo.simulation import replay

NORMAL = {"normal": {"effects": "normal"}}
ESTIMANDS = ["mu0", "pop_mean", "pop_sd", "theta_new", "theta"]


def assert_within_mcse(row, name, expected, expected_se=0.0):
    assert abs(row[name] - expected) < 4 * np.hypot(row[f"{name}_mcse"], expected_se), (
        name,
        row[name],
    )


def test_table_1_row_matches_reference_values():
    # By quadrature (parametric), and from 1,000 replicates of a separate collapsed sampler (DP).
    study = read_study("table1").apply_overrides(replicates=120, data={"mean": 0.8, "n": 20})
    rows = run_toy_study(study).summary.set_index(["method", "estimand"])
    for name, value in {"bias": 0, "post_sd": 0.47, "alci": 1.861, "power": 0.526}.items():
        assert_within_mcse(rows.loc["parametric", "mu0"], name, value)
    for estimand, alci, power in (("mu0", 3.962, 0.136), ("pop_mean", 1.894, 0.517)):
        assert_within_mcse(rows.loc["dp", estimand], "alci", alci, alci / 100)
        assert_within_mcse(rows.loc["dp", estimand], "power", power, 0.016)
    assert rows.loc["dp", "pop_mean"][["post_sd", "post_var"]].isna().all()
    assert rows["failed"].sum() == 0


def test_estimands_match_closed_forms_with_known_tau():
    # With tau = se = 1 and n = 10: var(mu0) = 2/10, and var(theta_i) = 1/2 + var(mu0)/4.
    study = Study(
        model="normal_location",
        data={"n": 10, "mean": 0.5, "tau": 1, "se": 1},
        priors={"mu0": "normal(0, 1000)", "tau": 1},
        methods=NORMAL,
        estimands=ESTIMANDS,
        replicates=200,
    )
    rows = run_toy_study(study).summary.set_index("estimand")
    for estimand, variance in {"mu0": 0.2, "theta": 0.55, "theta_new": 1.2}.items():
        exact = {"bias": 0, "rmse": variance**0.5, "post_var": variance, "coverage": 0.95}
        if estimand == "mu0":  # the exact interval's coverage in the same data sets
            means = [
                study.task.generate_replicate(study.scenarios[0], r)[0]["y"].mean()
                for r in range(200)
            ]
            exact["coverage"] = np.mean(abs(np.array(means) - 0.5) < 1.96 * variance**0.5)
        for name, value in exact.items():
            assert_within_mcse(rows.loc[estimand], name, value)
    assert_within_mcse(rows.loc["pop_mean"], "power", norm.cdf(0.5 / 0.2**0.5 - norm.ppf(0.95)))
    assert rows.loc["pop_sd", "rmse"] == 0
    assert rows.loc[["pop_sd", "theta", "theta_new"], "power"].isna().all()


def test_unidentified_estimands_are_not_scored():
    data = {"n": 10, "mean": 0, "tau": 1, "sigma": 1}
    study = Study(model="normal_location", data=data, methods=NORMAL, estimands=ESTIMANDS)
    assert run_toy_study(study.replace(replicates=2)).summary["estimand"].tolist() == [
        "mu0",
        "pop_mean",
    ]


def test_longitudinal_posterior_precision_matches_paper():
    results = run_toy_study(
        read_study("longitudinal").apply_overrides(replicates=20, data={"n": 10})
    )
    design = np.column_stack([np.ones(4), [0, 4, 8, 12]])
    marginal = np.eye(4) + design @ np.diag([1, 0.04]) @ design.T
    precision = np.eye(2) / 31.6**2 + 10 * design.T @ np.linalg.solve(marginal, design)
    rows = results.summary.query("method == 'parametric'").set_index("estimand")
    ordering = results.contrasts.set_index("estimand")["ordering"]
    for coef, variance in zip(
        ("intercept", "time"), np.linalg.inv(precision).diagonal(), strict=True
    ):
        assert_within_mcse(rows.loc[f"mu0[{coef}]"], "post_var", variance)
        assert ordering[f"mu0[{coef}]"] == 1


def test_treatment_effect_and_subject_effects_are_recovered():
    data = {"n": 30, "times": [0, 1, 2, 3], "mean": [5, 1], "tau": [2, 0.5], "sigma": 0.1}
    study = Study(
        model="longitudinal",
        data=data | {"treatment": -1, "dropout": 0.1},
        methods=NORMAL,
        estimands=["beta", "contrast", "theta"],
        decision={"direction": "less"},
        replicates=20,
    )
    rows = run_toy_study(study).summary.set_index("estimand")
    assert_within_mcse(rows.loc["beta[arm:time]"], "bias", 0)
    assert rows.loc["beta[arm:time]", "power"] > 0.8
    assert rows.loc["contrast", "power"] > 0.5
    assert_within_mcse(rows.loc["contrast"], "bias", 0)
    assert rows.loc["theta[intercept]", "rmse"] < 1  # subjects out of order would give 2 sqrt(2)


def test_contrast_and_beta_match_closed_forms():
    # Two groups of 5 with tau = se = 1: var(beta) = 2 (1/5 + 1/5).
    study = Study(
        model="normal_location",
        data={"n": 10, "mean": 0.5, "tau": 1, "se": 1, "moderator": "two_groups", "slope": 2},
        priors={"mu0": "normal(0, 1000)", "beta": "normal(0, 1000)", "tau": 1},
        contrast={"moderator": [0, 3]},
        methods=NORMAL,
        replicates=60,
    )
    results = run_toy_study(study)
    rows = results.summary.set_index("estimand")
    assert_within_mcse(rows.loc["beta[moderator]"], "post_var", 0.8)
    assert_within_mcse(rows.loc["contrast"], "post_var", 9 * 0.8)
    assert set(results.rows().query("estimand == 'contrast'")["truth"]) == {-6}
    with raises_input_error("invalid_contrast_column", match="dose"):
        run_toy_study(study.replace(contrast={"dose": [0, 3]}))


def test_hartung_knapp_equals_t_test_with_equal_errors():
    study = Study(
        model="normal_location",
        data={"n": 4, "mean": 1, "tau": 1, "se": 0.5},
        methods={name: {"estimator": name} for name in ("reml", "common")},
        estimands=["pop_mean"],
        replicates=5,
    )
    rows = run_toy_study(study).rows().set_index(["method", "replicate"])
    replayed = replay(study, 3)
    test = ttest_1samp(replayed.data["y"], 0, alternative="less")
    assert rows.loc["reml", 3]["p_greater"] == pytest.approx(test.pvalue)
    limits = ttest_1samp(replayed.data["y"], 0).confidence_interval()
    assert rows.loc["reml", 3][["lower", "upper"]].tolist() == pytest.approx(list(limits))
    assert rows.loc["common", 3]["upper"] == pytest.approx(
        replayed.data["y"].mean() + norm.ppf(0.975) / 4
    )


@pytest.mark.parametrize("measure", ["or", "rr", "rd"])
def test_classical_estimates_are_on_scale_of_truth(measure):
    data = {"n": 4, "mean": 0.6, "tau": 0, "arm_size": 10**8, "baseline_risk": 0.2}
    study = Study(
        model="binary_meta", data=data | {"measure": measure}, methods={"dl": {"estimator": "dl"}}
    )
    assert replay(study, 0).rows["estimate"].tolist() == pytest.approx([0.6, 0.6], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("normal_location", {"se": 0.2}),
        ("binary_meta", {"arm_size": 100, "baseline_risk": 0.3}),
        ("one_arm", {"arm_size": 100}),
    ],
)
def test_skew_t_and_common_effects_are_scored(model, data):
    study = Study(
        model=model,
        data={"n": 6, "mean": 0.2, "tau": 0.5, "shape": "one_sided_outliers"} | data,
        methods={name: {"effects": name} for name in ("skew_t", "common")},
        estimands=["pop_mean", "pop_sd", "theta_new"],
        replicates=2,
    )
    rows = run_toy_study(study).summary.set_index(["method", "estimand"])
    assert rows["failed"].sum() == 0
    assert ("skew_t", "pop_sd") in rows.index and ("common", "pop_sd") not in rows.index
    assert rows["alci"]["common", "pop_mean"] < rows["alci"]["skew_t", "pop_mean"]
    assert rows["alci"]["skew_t", "pop_mean"] < rows["alci"]["skew_t", "theta_new"]


def test_classical_estimator_rejects_data_without_standard_errors():
    with raises_input_error("method_rejects_data", match="methods.dl, with .*standard errors"):
        run_toy_study(read_study("table1").replace(methods={"dl": {"estimator": "dl"}}))


def test_figure_1_variance_ordering_holds_for_mu0():
    results = run_toy_study(
        read_study("figure1").apply_overrides(replicates=15, data={"mean": 2.5})
    )
    assert results.contrasts.set_index("estimand")["ordering"]["mu0"] == 1
    assert_within_mcse(results.summary.iloc[0], "bias", 0)


def test_full_replay_agrees_with_simulation_mode():
    study = read_study("figure1")
    simulation, full = (replay(study, 3, {"mean": 0}, full=full) for full in (False, True))
    assert full.traces["dp"]["posterior"].sizes["chain"] == 4
    mcse = simulation.rows["post_sd"] * np.sqrt(2 / 1000)
    assert (abs(simulation.rows["estimate"] - full.rows["estimate"]) < 4 * mcse).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pymc_engine_agrees_with_gibbs():
    data = {"n": 8, "mean": 0.5, "tau": 0.5, "se": 0.3}
    methods = NORMAL | {"nuts": {"effects": "normal", "engine": "pymc"}}
    rows = run_toy_study(
        Study(model="normal_location", data=data, methods=methods, replicates=3)
    ).rows()
    gibbs, nuts = (group.reset_index() for _, group in rows.groupby("method"))
    assert (nuts["failure"] == "").all()
    mcse = gibbs["post_sd"] * np.sqrt(2 / 1000)
    assert (abs(gibbs["estimate"] - nuts["estimate"]) < 4 * mcse).all()
    assert not gibbs["estimate"].equals(nuts["estimate"])
