"""Mixtures of normal priors, and the limits on the priors of a skew-t."""

import numpy as np
import pytest
from input_errors import raises_input_error
from scipy import stats

import dpzoo as dz
from dpzoo.models.priors.grammar import parse_prior

ROBUST = "0.8*normal(0.2, 0.1) + 0.2*normal(-1, 2)"


@pytest.mark.parametrize(
    "text",
    [
        ROBUST,
        "0.33*normal(0, 1) + 0.33*normal(1, 1) + 0.33*normal(2, 1)",
        "0.5*normal([0, 1], 1) + 0.5*normal(0, [2, 3])",
    ],
)
def test_mixture_text_round_trips(text):
    prior = parse_prior(text)
    assert sum(prior.weights) == pytest.approx(1) and parse_prior(prior.to_text()) == prior


def test_mixture_density_draws_and_moments_agree_with_scipy():
    components = [stats.Normal(mu=0.2, sigma=0.1), stats.Normal(mu=-1, sigma=2)]
    reference, prior = stats.Mixture(components, weights=[0.8, 0.2]), parse_prior(ROBUST)
    x = np.linspace(-5, 5, 21)
    assert prior.compute_log_density(x) == pytest.approx(reference.logpdf(x))
    assert prior.moments == pytest.approx((reference.mean(), reference.standard_deviation()))
    draws = prior.draw_values(np.random.default_rng(1), 20_000)
    assert stats.kstest(draws, reference.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("0.5*normal(0, 1) + 0.2*normal(0, 2)", "invalid_mixture"),
        ("1.5*normal(0, 1) + -0.5*normal(0, 2)", "invalid_mixture"),
        ("0.5*normal(0, 1) + 0.5*uniform(0, 2)", "invalid_mixture"),
        ("1*normal(0, 1)", "invalid_mixture"),
        ("0.5*normal(0, 1e-10) + 0.5*normal(0, 1)", "invalid_mixture"),
        ("normal(0, 1) + normal(0, 2)", "invalid_prior_syntax"),
        ("0.5*normal(0, 1) - 0.5*normal(0, 2)", "invalid_prior_syntax"),
    ],
)
def test_invalid_mixture_is_rejected(text, code):
    with raises_input_error(code):
        parse_prior(text)


@pytest.mark.parametrize(
    ("priors", "code"),
    [
        ({"skew": 1}, "invalid_priors"),
        ({"skew": "uniform(0, 2)"}, "invalid_priors"),
        ({"tau": ROBUST}, "invalid_priors"),
        ({"df": 1e9}, "invalid_prior_support"),
    ],
)
def test_skew_t_rejects_prior_outside_support(priors, code):
    with raises_input_error(code):
        dz.NormalLocation(dz.load("teacher"), "skew_t", priors)


def test_lognormal_sigma_is_rejected_for_tied_values_under_dp():
    with raises_input_error("improper_posterior"):
        dz.NormalLocation({"y": [1, 1, 1, 2, 2, 3]}, "dp", {"sigma": "lognormal(0, 1)"})
