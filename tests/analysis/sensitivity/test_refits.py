"""The refits of a sensitivity analysis."""

import re

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error

import dpzoo as dz
from dpzoo.analysis.replication.tables23 import compute_tables, format_paper_table
from dpzoo.analysis.sensitivity import refits
from dpzoo.analysis.sensitivity.variants import list_alternative_scale_priors
from dpzoo.models.engines import sample_posterior

Y, SE = np.array([0.1, 0.0, 0.15, 0.9]), np.array([0.2, 0.2, 0.2, 0.1])
PRIORS = {"mu0": "normal(0, 1)", "tau": 0.1}


def test_refits_match_conjugate_posteriors_and_flag_changes(conjugate):
    model = dz.NormalLocation({"study": list("abcd"), "y": Y, "se": SE}, priors=PRIORS)
    result = dz.sensitivity(model, tau_priors=[0.05, 1], seed=1)
    exact = {("as fitted", ""): conjugate(Y, SE, 0.1, 1)}
    exact |= {("tau", str(tau)): conjugate(Y, SE, tau, 1) for tau in (0.05, 1)}
    for i, study in enumerate("abcd"):
        exact["without", study] = conjugate(np.delete(Y, i), np.delete(SE, i), 0.1, 1)
    rows = result.table.query("estimand == 'pop_mean'").set_index(["check", "setting"])
    assert rows.index.tolist() == list(exact)
    for row, (mean, sd) in zip(rows.itertuples(), exact.values(), strict=True):
        assert abs(row.mean - mean) < 4 * row.mcse_mean
        assert abs(row.sd - sd) < 4 * row.mcse_sd
        assert row.changed == (mean < 1.96 * sd)
    assert re.search(r"from 0.0\d \(without d\) to 0.5\d \(without b\)", result.sentences[0])
    assert result.sentences[1:] == (
        "With normal effects, the conclusion changes with tau = 1.",
        "With normal effects, the conclusion changes without d.",
    )
    assert "without d * " in " ".join(str(result).split())


def test_refits_are_equivariant_to_units():
    def compute_table(unit):
        model = dz.NormalLocation({"y": Y * unit, "se": SE * unit})
        return dz.sensitivity(model, leave_out=False, seed=1).table

    small, large = compute_table(1), compute_table(1024)
    error = np.hypot(small["mcse_mean"], large["mcse_mean"] / 1024)
    assert (abs(small["mean"] - large["mean"] / 1024) < 4 * error).all()


@pytest.mark.parametrize(
    ("priors", "name", "first_prior"),
    [
        ({}, "tau_scaled", "half"),
        ("paper", "tau", "half"),
        ({"cov": "inverse_wishart(3, [4, 0.04])"}, "cov", "inverse_wishart(3, [1, 0.01])"),
        ({"tau": [2, 0.2]}, "tau", "[1, 0.1]"),
    ],
)
def test_alternative_scale_priors_suit_longitudinal_model(priors, name, first_prior):
    model = dz.Longitudinal(dz.load("orthodont"), priors=priors)
    parameter, others = list_alternative_scale_priors(model)
    assert parameter == name and str(others[0]).startswith(first_prior)
    assert all(model.replace(priors={name: other}).priors[name] == other for other in others)


def test_failed_refit_is_reported():
    data = dz.load("orthodont").query("subject in ['M01', 'M02', 'M03', 'F01']")
    model = dz.Longitudinal(data, fixed="sex", random="1")
    result = dz.sensitivity(model, tau_priors=(), seed=1, simulation_mode=True)
    assert set(result.table.query("problem != ''")["setting"]) == {"F01"}
    assert "The refits without F01 could not" in result.sentences[-1]
    assert "cannot be fitted" in str(result)


@pytest.mark.parametrize(("centre", "rerun"), [(0.3, True), (0.196, False)])
def test_borderline_refit_is_rerun_unless_original_is_borderline(centre, rerun, monkeypatch):
    def create_model(tau):
        priors = {"mu0": "normal(0, 100)", "tau": tau}
        return dz.NormalLocation({"y": [centre] * 4, "se": [0.16] * 4}, priors=priors)

    fit, modes = create_model(0.12).sample(seed=1), []

    def record_sampling(model, **options):
        modes.append(options["simulation_mode"])
        return sample_posterior(model, **options)

    monkeypatch.setattr(refits, "sample_posterior", record_sampling)
    borderline_tau = 1.001 * np.sqrt(4 * (centre / 1.96) ** 2 - 0.16**2)
    result = dz.sensitivity(
        fit, tau_priors=[borderline_tau], leave_out=False, seed=1, simulation_mode=True
    )
    assert modes == ([True, False] if rerun else [True])
    assert result.table.query("estimand == 'pop_mean'")["borderline"].tolist() == [not rerun, True]


def test_checks_depend_on_effects_distribution():
    models = {k: dz.RateMeta(dz.load("warfarin"), k) for k in ("normal", "t", "mixture")}
    table = dz.sensitivity(models, [2], (), False, dfs=[10], seed=1, simulation_mode=True).table
    checks = table.groupby("method")["check"].agg(lambda column: set(column) - {"as fitted"})
    expected_checks = {"normal": set(), "t": {"df"}, "mixture": {"alpha"}}
    assert checks.to_dict() == {
        name: names | {"baselines"} for name, names in expected_checks.items()
    }


def test_leave_out_removes_studies_and_targets_the_slope():
    model = dz.NormalLocation(dz.load("schools"), fixed="year")
    result = dz.sensitivity(model, tau_priors=(), rhos=[], seed=1, simulation_mode=True)
    assert result.targets == ("beta[year]",) and set(result.table["estimand"]) == {"beta[year]"}
    assert result.table["setting"].tolist() == ["", *model.predictor.labels]


def test_sensitivity_rejects_invalid_arguments():
    model = dz.NormalLocation({"y": Y, "se": SE}, "dp")
    with pytest.raises(dz.InputError, match="alpha: must be above 0"):
        dz.sensitivity(model, alphas=[1, -1])
    with pytest.raises(dz.InputError, match="tau_priors must be a list"):
        dz.sensitivity(model, tau_priors={"tau": "halfnormal(1)"})
    with raises_input_error("too_many_units"):
        dz.sensitivity(dz.NormalLocation({"y": np.arange(501), "se": np.ones(501)}))


def test_table_3_mu0_variance_increases_as_alpha_decreases():
    model = dz.BinaryMeta(dz.load("catheters"), priors={"alpha": 2})
    table2, table3 = compute_tables(model, seed=1, draws=5000)
    mu0 = table3.query("estimand == 'mu0'").set_index("alpha")
    assert mu0.index.tolist() == ["9", "4", "2", "1"]
    assert mu0["variance"].is_monotonic_increasing and mu0["n_clusters"].is_monotonic_decreasing
    by_method = table2.query("estimand == 'mu0'").set_index("method")["variance"]
    assert by_method["normal"] < mu0.loc["9", "variance"]
    assert by_method["dp"] == mu0.loc["2", "variance"]


def test_printed_table_uses_medians_without_variance():
    row = {"estimand": "pop_mean", "mean": np.nan, "variance": np.nan, "median": 0.5}
    printed = format_paper_table(pd.DataFrame([row | {"lower": 0.1, "upper": 0.9}])).iloc[0]
    assert printed.tolist() == ["pop_mean", "0.500", "", "(0.100, 0.900)"]
