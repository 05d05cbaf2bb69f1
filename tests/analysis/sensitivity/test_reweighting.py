"""Importance resampling to another prior on a scale parameter."""

import numpy as np
import pytest
from montecarlo import assert_moments, assert_same_posterior_moments
from scipy import stats

import dpzoo as dz
from dpzoo.analysis.sensitivity import refits
from dpzoo.analysis.sensitivity.reweighting import reweight_fit
from dpzoo.models.engines import sample_posterior

SEED = np.random.SeedSequence(1)
DATA = {"y": np.array([-0.3, 0.1, 0.2, 0.9, 0.4, 0.5]), "se": np.full(6, 0.3)}


def fit_studies(tau, **sampling):
    priors = {"mu0": "normal(0, 1000)", "tau": tau}
    return dz.NormalLocation(DATA, priors=priors).sample(seed=1, **sampling)


def reweight_to_priors(fit, **priors):
    return reweight_fit(fit, fit.model.replace(priors=priors), SEED)


def test_reweighting_matches_quadrature():
    fit = reweight_to_priors(fit_studies("halfstudent(3, 0.5)"), tau="halfnormal(0.2)")
    tau, y = np.arange(0.0005, 3, 0.001), DATA["y"]
    variance = tau**2 + 0.3**2
    mass = stats.norm.pdf(tau, 0, 0.2) * variance**-2.5 * np.exp(-3 * y.var() / variance)
    mass /= mass.sum()
    assert_moments(fit.posterior["tau"], mass @ tau, np.sqrt(mass @ tau**2 - (mass @ tau) ** 2))
    assert_moments(fit.posterior["pop_mean"], y.mean(), np.sqrt(mass @ variance / 6))


@pytest.mark.parametrize(
    ("model", "priors"),
    [
        (lambda: dz.BinaryMeta(dz.load("bcg"), "dp"), {"tau": "halfnormal(0.4)"}),
        (lambda: dz.NormalLocation(dz.load("schools"), "t"), {"tau_within": "halfnormal(0.1)"}),
        (lambda: dz.Longitudinal(dz.load("orthodont")), {"tau_scaled": "halfnormal(1.2)"}),
    ],
)
def test_reweighting_matches_refit(model, priors):
    fit = reweight_to_priors(model().sample(seed=1), **priors)
    names = {"pop_mean", "tau", "tau_within"} & fit.posterior.keys()
    assert_same_posterior_moments(fit.posterior, fit.model.sample(seed=2).posterior, names)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("uniform(0, 0.5)", "halfnormal(1)"),
        ("halfnormal(1)", 0.3),
        (0.3, "halfnormal(1)"),
        ("halfnormal(0.05)", "halfnormal(1)"),
        ("halfnormal(0.05)", "uniform(2, 3)"),
    ],
)
def test_reweighting_is_rejected_without_overlap(old, new):
    assert reweight_to_priors(fit_studies(old), tau=new) is None


def test_reweighting_is_rejected_with_too_few_draws():
    assert (
        reweight_to_priors(
            fit_studies("halfnormal(1)", draws=1000, chains=1), tau="halfnormal(0.2)"
        )
        is None
    )


def test_reweighting_is_used_only_in_simulation_mode(monkeypatch):
    fit, modes = fit_studies("halfnormal(1)"), []

    def record_sampling(model, **options):
        modes.append(options["simulation_mode"])
        return sample_posterior(model, **options)

    monkeypatch.setattr(refits, "sample_posterior", record_sampling)
    for simulation_mode in (True, False):
        dz.sensitivity(
            fit,
            tau_priors=["halfnormal(0.5)"],
            leave_out=False,
            seed=1,
            simulation_mode=simulation_mode,
        )
    assert modes == [False]
