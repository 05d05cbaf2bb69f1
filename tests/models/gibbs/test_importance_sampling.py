"""Skew-t and common effects, and mixture and lognormal priors, against importance sampling.

The proposal is the prior, simulated from the definitions, so the sampler shares nothing with it.
"""

import numpy as np
import pytest
from montecarlo import assert_importance_moments
from scipy import special, stats

import dpzoo as dz

DRAW_COUNT = 1_000_000
DOSE = np.array([-1.0, 0.5, 0.0, 1.5, 2.0])
ESTIMATES = {"y": np.array([-0.3, 0.1, 0.0, 2.4, 0.6]), "se": np.array([0.4, 0.5, 0.3, 0.5, 0.6])}
COUNTS = {"events": np.array([0, 2, 3, 9, 4]), "n": np.array([6, 8, 10, 10, 7])}
# Each prior's text, and an independent way to draw from it. The mixture's modes hardly overlap.
NORMAL = ("normal(0, 1)", lambda rng: rng.normal(0, 1, DRAW_COUNT))
TWO_MODES = (
    "0.7*normal(-0.4, 0.05) + 0.3*normal(0.8, 0.1)",
    lambda rng: np.where(
        rng.random(DRAW_COUNT) < 0.7,
        rng.normal(-0.4, 0.05, DRAW_COUNT),
        rng.normal(0.8, 0.1, DRAW_COUNT),
    ),
)
TAU = ("lognormal(-0.3, 0.6)", lambda rng: np.exp(rng.normal(-0.3, 0.6, DRAW_COUNT)))
TAU_WITHIN = ("halfnormal(0.5)", lambda rng: np.abs(rng.normal(0, 0.5, DRAW_COUNT)))
SHAPE = {
    "skew": ("uniform(-1, 1)", lambda rng: rng.uniform(-1, 1, DRAW_COUNT)),
    "df": ("uniform(2, 12)", lambda rng: rng.uniform(2, 12, DRAW_COUNT)),
}
CASES = {
    "skew-t": ("skew_t", {"mu0": NORMAL, "tau": TAU, **SHAPE}),
    "skew-t, fixed mean": ("skew_t", {"tau": TAU, **SHAPE}),
    "skew-t, fixed tau": ("skew_t", {"mu0": NORMAL, **SHAPE}),
    "skew-t, moderator, nested": (
        "skew_t",
        {"mu0": NORMAL, "beta": NORMAL, "tau": TAU, "tau_within": TAU_WITHIN, **SHAPE},
    ),
    "mixture prior": ("normal", {"mu0": TWO_MODES, "tau": TAU}),
    "mixture priors, moderator": ("normal", {"mu0": TWO_MODES, "beta": TWO_MODES, "tau": TAU}),
    "common": ("common", {"mu0": NORMAL}),
    "common, moderator": ("common", {"mu0": NORMAL, "beta": NORMAL}),
}


def draw_standardized_effects(rng, effects, values, count):
    shape = (count, DRAW_COUNT)
    if effects != "skew_t":
        return rng.normal(size=shape) * (effects != "common")
    skew, df = values["skew"], values["df"]
    x = skew * np.abs(rng.normal(size=shape)) + np.sqrt(1 - skew**2) * rng.normal(size=shape)
    x /= np.sqrt(rng.chisquare(df, shape) / df)
    mean = skew * np.sqrt(df / np.pi) * special.gamma((df - 1) / 2) / special.gamma(df / 2)
    return (x - mean) / np.sqrt(df / (df - 2) - mean**2)


@pytest.mark.parametrize("model_class", [dz.NormalLocation, dz.OneArm])
@pytest.mark.parametrize("case", CASES)
def test_posterior_matches_importance_sampling(case, model_class):
    (effects, priors), rng = CASES[case], np.random.default_rng(1)
    constants = {"mu0": 0.2, "tau": 0.8}
    values = {name: draw_prior(rng) for name, (_, draw_prior) in priors.items()}
    study = np.array([0, 0, 1, 2, 2]) if "tau_within" in priors else np.arange(5)
    mu0, tau = ((constants | values)[name] for name in constants)
    theta = mu0 + tau * draw_standardized_effects(rng, effects, values, study.max() + 2)
    eta = theta[study] + DOSE[:, None] * values.get("beta", 0)
    if "tau_within" in priors:
        eta += values["tau_within"] * rng.normal(size=eta.shape)
        theta[-1] += values["tau_within"] * rng.normal(size=DRAW_COUNT)
    if model_class is dz.NormalLocation:
        data = ESTIMATES
        log_weight = stats.norm.logpdf(data["y"], eta.T, data["se"]).sum(axis=1)
    else:
        data = COUNTS
        log_weight = data["events"] @ eta - data["n"] @ np.logaddexp(0, eta)

    model = model_class(
        data | {"study": [f"s{index}" for index in study], "dose": DOSE},
        effects,
        constants | {name: text for name, (text, _) in priors.items()},
        fixed="dose" if "beta" in priors else None,
    )
    posterior = model.sample(draws=15_000, seed=2).posterior
    weight = special.softmax(log_weight)
    for name, prior_draws in values.items():
        assert_importance_moments(posterior[name].reshape(4, -1), prior_draws, weight, name)
    assert_importance_moments(posterior["theta"][..., 2], theta[2], weight, "theta")
    # A new effect can have infinite kurtosis, so a bounded function of it is compared.
    assert_importance_moments(
        np.tanh(posterior["theta_new"]), np.tanh(theta[-1]), weight, "theta_new"
    )
