"""The sentences, warnings and tables of `dz.findings`."""

import re
from dataclasses import replace

import numpy as np
import pytest
from zoo_cases import EFFECTS_NAMES, MODEL_CASES, build_small_model

import dpzoo as dz
from dpzoo.analysis.estimands.fits import convert_to_fit
from dpzoo.models.messages import Diagnostic


def build_binary_model(treated_events, control_events):
    sizes = [50] * len(treated_events)
    return dz.BinaryMeta(
        {"events_t": treated_events, "n_t": sizes, "events_c": control_events, "n_c": sizes}
    )


def shift_pop_mean(trace, offset):
    fit = convert_to_fit(trace)
    shifted_draws = fit.posterior["pop_mean"] + offset
    return replace(fit, posterior={**fit.posterior, "pop_mean": shifted_draws})


def get_codes(findings):
    return [diagnostic.code for diagnostic in findings.diagnostics]


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (build_binary_model([0, 0, 0], [0, 0, 0]), "findings.mean_equals_prior"),
        (build_binary_model([50, 50], [50, 50]), "findings.mean_equals_prior"),
        (build_binary_model([0, 0, 0], [3, 2, 4]), "model.arm_on_boundary"),
        (build_binary_model([5, 9], [10, 16]), "findings.tau_equals_prior"),
        (
            dz.NormalLocation(dz.load("teacher"), priors={"mu0": "normal(0, 0.03)"}),
            "findings.prior_dominates_mean",
        ),
    ],
)
def test_prior_dependent_result_has_warning(model, code):
    fits = {name: model.replace(effects=name).fit(seed=1) for name in ("normal", "dp")}
    findings = dz.findings(fits)
    assert code in get_codes(findings)
    assert findings.warnings == tuple(map(str, findings.diagnostics))


def test_informative_data_have_no_prior_warning(orthodont):
    assert not any("prior" in warning for warning in dz.findings(orthodont).warnings)
    assert dz.findings(dz.BinaryMeta(dz.load("bcg")).sample(seed=1)).diagnostics == ()


def test_answer_reports_pop_mean_as_odds_ratio(catheters):
    findings = dz.findings(catheters)
    ratios = np.exp(np.quantile(catheters["normal"].posterior["pop_mean"], [0.5, 0.025, 0.975]))
    expected = "{:.2f} (95% credible interval {:.2f} to {:.2f})".format(*ratios)
    assert f"the pooled odds ratio, treated against control, is {expected}" in findings.answer[0]
    assert "The models agree" in findings.answer[-1]
    assert findings.primary == "normal"
    assert expected in " ".join(str(findings).split())
    assert expected in findings._repr_html_()


def test_answer_reports_prediction_interval(catheters):
    limits = np.exp(np.quantile(catheters["normal"].posterior["theta_new"], [0.025, 0.975]))
    pattern = (
        r"95% prediction interval for the true odds ratio in a new trial is (\S+) to ([\d.]+\d)"
    )
    match = re.search(pattern, dz.findings(catheters).answer[1])
    assert list(map(float, match.groups())) == pytest.approx(limits, abs=0.005)


def test_answer_reports_events_per_thousand(catheters):
    ratio = np.exp(np.median(catheters["normal"].posterior["pop_mean"]))
    reduction = 1000 * (0.2 - 0.25 * ratio / (1 + 0.25 * ratio))
    expected = f"At a control risk of 200 per 1,000, that is {reduction:.0f} fewer events"
    assert expected in dz.findings(catheters["normal"], control_risk=0.2).answer[0]
    data = dz.load("catheters")
    median_risk = 1000 * (data["events_c"] / data["n_c"]).median()
    assert f"median control risk of {median_risk:.3g} per" in dz.findings(catheters).answer[0]


def test_changed_conclusion_is_distinguished_from_monte_carlo_error(catheters):
    def compute_findings(**probabilities_below_zero):
        fits = {}
        for name, probability in probabilities_below_zero.items():
            draws = convert_to_fit(catheters[name]).posterior["pop_mean"]
            fits[name] = shift_pop_mean(catheters[name], -np.quantile(draws, probability))
        return dz.findings(fits)

    assert "That changes the conclusion" in compute_findings(normal=0.999, dp=0.8).answer[-1]
    borderline = compute_findings(normal=0.976, dp=0.974)
    assert "the conclusion is borderline" in borderline.answer[-1]
    assert "findings.borderline_interval" not in get_codes(borderline)
    assert "findings.borderline_interval" in get_codes(dz.findings(borderline.fits["dp"]))


def test_distant_estimates_differ_despite_same_conclusion(catheters):
    fits = {"normal": catheters["normal"], "dp": shift_pop_mean(catheters["dp"], -np.log(2))}
    agreement = dz.findings(fits).answer[-1]
    assert "The models differ on the pooled odds ratio" in agreement
    assert "conclusion" not in agreement


def test_differences_near_zero_are_not_compared_by_ratio():
    fit = dz.NormalLocation(dz.load("teacher")).sample(seed=1)
    draws = fit.posterior["pop_mean"]
    fits = {
        name: shift_pop_mean(fit, z_score * draws.std() - np.median(draws))
        for name, z_score in (("normal", 0.1), ("t", 0.4))
    }
    assert "agree closely" in dz.findings(fits).answer[-1]


def test_factor_name_starting_with_per_is_not_a_slope():
    data = dz.load("teacher")
    data = data.assign(**{"per protocol": np.where(data["weeks"] > 1, "a", "b")})
    fit = dz.NormalLocation(data, fixed="`per protocol`").sample(draws=500, seed=1)
    assert "for per protocol: b vs a is" in dz.findings(fit).answer[0]


def test_table_section_has_uniform_decimals(catheters):
    table = dz.findings(catheters).table
    section_text = " ".join(table.iloc[:2, 1:].to_numpy().flat)
    assert {len(digits) for digits in re.findall(r"\.(\d+)", section_text)} == {2}


def test_labels_round_computed_covariate_values():
    rng = np.random.default_rng(1)
    dose = np.r_[0.1234567891, rng.uniform(0.2, 0.6, 10), 0.6732755751]
    data = {"y": rng.normal(size=12), "se": np.full(12, 0.3), "dose": dose}
    fit = dz.NormalLocation(data, fixed="dose").sample(seed=1)
    assert {"  at dose 0.123", "  at dose 0.673"} <= set(dz.findings(fit).table[""])
    diagnostics = dz.findings(fit, at={"dose": [0.123, 0.91234]}).diagnostics
    (warning,) = (str(item) for item in diagnostics if item.code == "findings.extrapolation")
    assert "at dose 0.91234 " in warning
    assert "from 0.123 to 0.673." in warning


def test_details_describe_separated_clusters(two_groups):
    findings = dz.findings(two_groups)
    assert findings.primary == "normal"
    assert "fall into 2 groups" in " ".join(findings.details)


def test_nested_model_reports_counts_and_variance_components():
    fit = dz.NormalLocation(dz.load("schools")).sample(seed=1)
    findings = dz.findings(fit)
    sd_ratio = fit.posterior["tau_within"] / fit.posterior["tau"]
    between_fraction = np.median(1 / (1 + sd_ratio**2))
    assert findings.data_summary.startswith("56 effects in 11 studies")
    assert f"true effects, {between_fraction:.0%} (" in findings.answer[1]


def test_note_shared_by_fits_is_merged():
    fits = {name: build_small_model("no errors", name).sample(seed=1) for name in ("normal", "t")}
    (note,) = (text for text in dz.findings(fits).notes if "identify only" in text)
    assert "normal effects and t effects" in note


def test_unconverged_fit_is_warned_of_first_and_stays_primary(catheters):
    diagnostic = Diagnostic.from_text("error", "Do not trust tau.")
    unconverged_fit = replace(convert_to_fit(catheters["normal"]), diagnostics=(diagnostic,))
    findings = dz.findings({"normal": unconverged_fit, "dp": catheters["dp"]})
    assert findings.warnings[0] == "Do not trust tau. (With normal effects.)"
    assert findings.diagnostics[0].severity == "error"
    assert findings.diagnostics[0].fit_names == ("normal",)
    assert findings.primary == "normal"


@pytest.mark.parametrize("case", MODEL_CASES)
def test_every_model_has_valid_text_and_tables(case):
    fits = {
        name: build_small_model(case, name).sample(seed=1, draws=50, chains=2)
        for name in EFFECTS_NAMES
    }
    findings = dz.findings(fits)
    text = " ".join([str(findings), *findings.details, *findings.full.to_numpy().flat])
    assert not re.search(r"\b(nan|inf|None)\b|\[T\.", text)
    for table in (dz.compare(fits), dz.unit_effects(fits), dz.predict(fits)):
        estimates = table.dropna(subset="lower")
        assert "dp" in estimates.index.get_level_values("method")
        assert (estimates["lower"] <= estimates["median"]).all()
        assert (estimates["median"] <= estimates["upper"]).all()
