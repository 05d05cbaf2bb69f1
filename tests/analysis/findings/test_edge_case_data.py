"""Default fits of synthetic edge-case data, through the command line and its functions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpzoo as dz
from dpzoo.cli.options.fitting import ModelOptionGroup


def sample_default_models(data, **options):
    models = ModelOptionGroup(**options).build_models(dz.tidy(data).frame)
    return {name: model.sample(seed=1) for name, model in models.items()}


def summarize_pop_mean(fits):
    return dz.compare(fits).loc["pop_mean"]


@pytest.fixture(scope="module")
def null_trial():
    """Sixty subjects with no effect of arm, and a between-subject SD ten times the residual SD."""
    rng = np.random.default_rng(3)
    subject, time = np.repeat(np.arange(60), 4), np.tile([0.0, 4, 8, 12], 60)
    y = rng.normal(20, 4, 60)[subject] - 0.2 * time + rng.normal(0, 0.4, 240)
    return pd.DataFrame({"subject": subject, "time": time, "y": y, "arm": subject % 2})


def test_default_intervals_cover_null_arm_effect(null_trial):
    fits = sample_default_models(null_trial, fixed="arm + time", random="1")
    assert list(fits) == ["normal", "mixture"]
    means = null_trial.groupby(["arm", "subject"])["y"].mean().groupby("arm")
    se = np.sqrt((means.var() / means.size()).sum())
    rows = dz.contrast(fits, {"arm": 1}, {"arm": 0})
    assert (rows["lower"] < 0).all() and (rows["upper"] > 0).all()
    assert (rows["sd"] > 0.8 * se).all()


def test_dp_with_fixed_terms_warning_depends_on_precision(null_trial):
    def get_warning(model):
        diagnostics = dz.findings(model.sample(seed=1, draws=200)).diagnostics
        return next(item for item in diagnostics if item.code == "findings.dp_with_fixed_terms")

    precise = get_warning(dz.Longitudinal(null_trial, "dp", fixed="arm", random="1"))
    imprecise = get_warning(dz.NormalLocation(dz.load("teacher"), "dp", fixed="weeks"))
    assert precise.fields["is_severe"]
    assert not imprecise.fields["is_severe"]
    assert "Use effects='mixture'" in str(precise)


def test_default_priors_allow_large_heterogeneity():
    arms = {"events_t": [225, 193, 284, 257, 66], "n_t": [300] * 5}
    arms |= {"events_c": [62, 108, 19, 44, 226], "n_c": [300] * 5}
    rows = summarize_pop_mean(sample_default_models(arms))
    assert (rows["ratio_lower"] < 1).all() and (rows["ratio_upper"] > 1).all()


COUNTS_CSV = "study,ai,n1i,ci,n2i\nAlder,380,2400,500,2400\nBirch,350,1900,450,1900\n"
RATIOS_CSV = "study,OR,lower,upper\nAlder,0.715,0.617,0.828\nBirch,0.728,0.622,0.851\n"


def test_two_trials_give_same_posterior_from_counts_and_ratios(tmp_path):
    fits = []
    for text in (COUNTS_CSV, RATIOS_CSV):
        (tmp_path / "t.csv").write_text(text)
        fits.append(sample_default_models(dz.read(tmp_path / "t.csv")))
    count_fits, ratio_fits = fits
    for name in count_fits:
        count_summary = dz.compare(count_fits[name]).loc["pop_mean", name]
        ratio_summary = dz.compare(ratio_fits[name]).loc["pop_mean", name]
        ess = min(count_summary["ess_tail"], ratio_summary["ess_tail"])
        for column, level in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
            fraction_below = np.mean(ratio_fits[name].posterior["pop_mean"] < count_summary[column])
            assert abs(fraction_below - level) < 4 * np.sqrt(2 * level * (1 - level) / ess)


@pytest.mark.parametrize("command", ["fit t.csv --details", "sensitivity t.csv"])
def test_two_trials_report_no_failure(run_cli, command):
    Path("t.csv").write_text(COUNTS_CSV)
    status, text = run_cli(*command.split(), "--seed", 1)
    assert status == 0
    for phrase in ("could not", "cannot", "failed", "Do not", "nan"):
        assert phrase not in text


def test_uninformative_studies_have_negligible_influence():
    y, se = [0.133, 0.323, 0.547, 0.886, 0.789], [0.182, 0.21, 0.106, 0.251, 0.208]
    uninformative_y = [-5140, -16481, 1675, 1090, -12274, -6832, -720]
    original = summarize_pop_mean(sample_default_models({"y": y, "se": se}, effects="all"))
    augmented = summarize_pop_mean(
        sample_default_models({"y": uninformative_y + y, "se": [1e4] * 7 + se}, effects="all")
    )
    length = original["upper"] - original["lower"]
    for column in ("lower", "median", "upper"):
        assert (abs(augmented[column] - original[column]) < 0.1 * length).all()


def test_influential_missing_value_code_is_reported(tmp_path):
    rows = "study,y,se\nA,0.5,0.2\nB,-99,0.1\nC,0.1,0.2\nD,0.3,0.2\nE,0.2,0.1\n"
    (tmp_path / "t.csv").write_text(rows)
    findings = dz.findings(sample_default_models(dz.read(tmp_path / "t.csv")))
    assert "-99" in findings.warnings[0] and "(B)" in findings.warnings[0] and not findings.notes
    assert (
        "The models differ" in findings.answer[-1] and "check the data of B" in findings.answer[-1]
    )


def test_integer_coded_groups_require_explicit_encoding(run_cli, null_trial):
    null_trial.assign(diet=null_trial["subject"] % 3 + 1).to_csv("t.csv", index=False)

    def run_fit(fixed):
        return run_cli("fit", "t.csv", "--fixed", fixed, "--effects", "normal", "--seed", 1)

    status, text = run_fit("diet*time")
    assert status == 2 and "C(diet)" in text and "I(diet)" in text
    assert "diet: 3 vs 1" in run_fit("C(diet)*time")[1]
    assert "per unit of diet" in run_fit("I(diet)*time")[1]
