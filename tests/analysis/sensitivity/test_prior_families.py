"""The checks of lognormal and mixture priors."""

import numpy as np
import pytest
from montecarlo import assert_same_posterior_moments

import dpzoo as dz
from dpzoo.analysis.sensitivity.reweighting import reweight_fit

DATA = {"y": np.array([-0.3, 0.1, 0.2, 0.9, 0.4, 0.5]), "se": np.full(6, 0.3)}
MIXTURE = "0.8*normal(0.2, 0.05) + 0.2*normal(0, 2)"


def test_lognormal_is_reweighted_only_to_a_lognormal():
    fit = dz.NormalLocation(DATA, priors={"tau": "lognormal(-1.5, 0.9)"}).sample(seed=1)
    seed = np.random.SeedSequence(1)
    model = fit.model.replace(priors={"tau": "lognormal(-1.9, 0.9)"})
    reweighted = reweight_fit(fit, model, seed)
    assert_same_posterior_moments(
        reweighted.posterior, model.sample(seed=2).posterior, ["pop_mean", "tau"]
    )
    assert reweight_fit(fit, fit.model.replace(priors={"tau": "halfnormal(0.5)"}), seed) is None


def test_report_rescales_lognormal_and_mixture_priors(run_cli, tmp_path):
    slope = "0.5*normal(0, 0.02) + 0.5*normal(0, 1)"
    priors = ["tau=lognormal(-1, 0.8)", f"mu0={MIXTURE}", f"beta={slope}"]
    options = [item for prior in priors for item in ("--prior", prior)]
    arguments = [
        "fit",
        "bcg",
        "--fixed",
        "latitude",
        "--effects",
        "normal",
        "--seed",
        "1",
        "--out",
        "out",
    ]
    status, text = run_cli(*arguments, *options)
    assert status == 0 and "could not be made" not in text
    table = (tmp_path / "out/sensitivity.csv").read_text(encoding="utf-8")
    for setting in (
        "lognormal(-1.693, 0.8)",
        "lognormal(-0.3069, 0.8)",
        "0.8*normal(0.2, 0.1) + 0.2*normal(0, 4)",
        "0.5*normal(0, 0.01) + 0.5*normal(0, 0.5)",
    ):
        assert setting in table


@pytest.mark.parametrize(("shift", "expected"), [(0, True), (3, False)])
def test_warning_follows_the_dominant_component(shift, expected):
    data = DATA | {"y": DATA["y"] + shift}
    fit = dz.NormalLocation(data, priors={"mu0": MIXTURE}).sample(seed=1)
    codes = {diagnostic.code for diagnostic in dz.findings(fit).diagnostics}
    assert bool(codes & {"findings.prior_dominates_mean", "findings.mean_equals_prior"}) == expected


def test_invalid_mixture_is_rejected_by_the_command_line(run_cli):
    status, text = run_cli("fit", "bcg", "--prior", "mu0=0.8*normal(0, 1) + 0.8*normal(0, 2)")
    assert status == 2 and "sum to 1" in text


def test_study_file_accepts_lognormal_and_mixture_priors(run_cli, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"""model = "normal_location"
replicates = 2
seed = 1
[data]
n = 5
mean = 0
tau = 0.3
se = 0.2
[methods.informed]
effects = "normal"
priors = {{ tau = "lognormal(-1, 0.8)", mu0 = "{MIXTURE}" }}
"""
    )
    status, text = run_cli("sim", "study.toml", "--out", "out", "--workers", 1)
    assert status == 0 and "informed" in text, text
