"""Mixture priors: their text, effective sample size, and derivation from historical trials."""

import pickle

import numpy as np
import pandas as pd
import pytest
from design_references import CROHN_PRIOR, SPONDYLITIS_PRIOR
from input_errors import raises_input_error
from montecarlo import assert_mean
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.random_effects import EFFECTS

pytestmark = pytest.mark.filterwarnings("error")

# Illustrative numbers, not those of real trials.
MEANS = pd.DataFrame(
    {
        "study": list("ABCDE"),
        "mean_t": [9.0, 8.1, 7.7, 9.4, 8.0],
        "sd_t": 1.0,
        "n_t": 50,
        "mean_c": [5.1, 4.2, 5.9, 4.8, 5.3],
        "sd_c": [3.0, 3.0, 4.0, 4.0, 3.5],
        "n_c": [41, 61, 81, 21, 101],
    }
)


def select_controls(name):
    table = dz.load(name)
    controls = table.filter(regex="_c$").rename(columns=lambda column: column.removesuffix("_c"))
    return controls.assign(study=table["study"])


def test_published_effective_sample_sizes_are_reproduced():
    priors = [SPONDYLITIS_PRIOR, SPONDYLITIS_PRIOR.robustify(0.2)]
    priors += [CROHN_PRIOR, CROHN_PRIOR.robustify(0.2, mean=-50)]
    assert [round(prior.compute_ess()) for prior in priors] == [35, 25, 40, 29]
    assert [round(prior.compute_ess("moment")) for prior in priors[::2]] == [23, 20]


@pytest.mark.parametrize("method", ["elir", "moment"])
def test_conjugate_prior_has_its_own_size(method):
    priors = [dz.MixturePrior("beta(0.5, 11.5)"), dz.MixturePrior("gamma(3, 24)", exposure=2)]
    priors.append(dz.MixturePrior("normal(1e6, 1)", sigma=12**0.5))
    assert [prior.compute_ess(method) for prior in priors] == pytest.approx([12] * 3)


@pytest.mark.parametrize(
    "prior",
    [SPONDYLITIS_PRIOR.robustify(0.3), dz.MixturePrior("0.6*gamma(9, 30) + 0.4*gamma(3, 4)")],
)
def test_expected_posterior_ess_is_prior_ess_plus_n(prior):
    n, counts, (a, b) = 10, np.arange(11 if prior.outcome == "binary" else 120), prior.parameters.T
    if prior.outcome == "binary":
        mass = stats.betabinom.pmf(counts[:, None], n, a, b) @ prior.weights
    else:
        mass = stats.nbinom.pmf(counts[:, None], a, b / (b + n)) @ prior.weights
    design = dz.TrialDesign(n, prior_t=prior, margin=0.5)
    sizes = [design.analyze(count).posterior_t.compute_ess() for count in counts]
    assert mass @ sizes == pytest.approx(prior.compute_ess() + n, abs=0.01)


def test_divergent_elir_suggests_the_moment_method():
    with raises_input_error("undefined_ess", "moment"):
        dz.MixturePrior("0.5*beta(0.5, 20) + 0.5*beta(1, 1)").compute_ess()


def test_text_is_read_back_as_a_document_prints_it():
    prior = dz.MixturePrior("0.8*normal(-5, 1) + 0.2*normal(0, 9)")
    assert dz.MixturePrior("0.8 × Normal(−5, 1)\n   + 0.2 × Normal(0, 9)") == prior
    assert pickle.loads(pickle.dumps(prior)) == prior
    assert str(dz.MixturePrior("gamma(20, 100)", exposure=2).robustify(0.1)).endswith(
        "0.1*gamma(0.4, 2)"
    )
    assert str(CROHN_PRIOR.robustify(0.2)).endswith("0.2*normal(-49.79, 88)")


@pytest.mark.parametrize(
    "text",
    [
        "0.5*beta(1, 1) + 0.4*beta(2, 2)",
        "0.5*beta(1, 1) + 0.5*normal(0, 1)",
        "3",
        "beta([1, 2], 3)",
    ],
)
def test_invalid_mixture_is_rejected(text):
    with raises_input_error("invalid_mixture"):
        dz.MixturePrior(text)


def test_quantiles_invert_the_distribution_function():
    probabilities = np.array([1e-6, 0.2, 0.5, 0.999])
    for prior in (CROHN_PRIOR, dz.MixturePrior("0.3*gamma(0.1, 1) + 0.7*gamma(900, 10)")):
        assert prior.compute_cdf(prior.compute_quantile(probabilities)) == pytest.approx(
            probabilities
        )


def test_prior_of_means_matches_quadrature():
    """Given tau, the prediction is normal, so one integral over tau gives it exactly."""
    prior = dz.derive_map_prior(MEANS, priors={"mu0": "normal(0, 10)", "tau": "halfnormal(1)"})
    y, tau = MEANS["mean_c"].to_numpy(), np.linspace(0, 6, 2001)[1::2]
    variances = (MEANS["sd_c"] ** 2 / MEANS["n_c"]).to_numpy() + tau[:, None] ** 2
    precision = (1 / variances).sum(axis=1) + 1 / 100
    mean = (y / variances).sum(axis=1) / precision
    deviance = (np.log(variances) + y**2 / variances).sum(axis=1) - precision * mean**2
    weights = special.softmax(-(deviance + np.log(precision) + tau**2) / 2)
    probabilities = np.array([0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995])
    quantiles = prior.compute_quantile(probabilities)[:, None]
    exact = stats.norm.cdf(quantiles, mean, np.sqrt(1 / precision + tau**2)) @ weights
    assert exact == pytest.approx(probabilities, abs=0.005)
    assert special.logit(exact) == pytest.approx(special.logit(probabilities), abs=0.2)
    assert prior.sigma == pytest.approx(
        np.sqrt(np.average(MEANS["sd_c"] ** 2, weights=MEANS["n_c"] - 1)), abs=1e-3
    )


@pytest.mark.parametrize(
    "name, effects", [*(("magnesium", effects) for effects in EFFECTS), ("warfarin", "skew_t")]
)
def test_prior_matches_the_samplers_predictions(name, effects):
    trace = dz.OneArm(select_controls(name), effects).fit(seed=1)
    prior = dz.derive_map_prior(trace)
    draws = prior.family.invert_link(trace.posterior["theta_new"].values)
    quality = prior.fit_quality.set_index("probability")
    for probability in (0.025, 0.25, 0.5, 0.75, 0.975):
        is_below = 1.0 * (draws < quality.loc[probability, "predictive"])
        assert_mean(is_below, probability)
    assert prior.compute_cdf(quality["predictive"]) == pytest.approx(
        quality["mixture_probability"].values
    )
    assert quality["mixture_probability"].values == pytest.approx(quality.index.values, abs=0.005)
    robust = prior.robustify(0.2)
    assert dz.MixturePrior(str(robust)) == robust and robust.compute_ess() < prior.compute_ess()


def test_prior_barely_changes_with_the_seed():
    priors = [dz.derive_map_prior(dz.load("magnesium"), seed=seed) for seed in (1, 2, 3)]
    for values in ([prior.sd for prior in priors], [prior.compute_ess() for prior in priors]):
        assert np.ptp(values) < 0.03 * np.mean(values)


def test_every_layout_gives_the_same_control_arms():
    table = dz.load("warfarin")
    expected = dz.derive_map_prior(select_controls("warfarin"))
    rows = [
        table[["study", f"events_{arm}", f"time_{arm}"]]
        .set_axis(["study", "events", "time"], axis=1)
        .assign(arm=label)
        for arm, label in (("t", "warfarin"), ("c", "placebo"))
    ]
    sources = [table.assign(events=0), pd.concat(rows), dz.RateMeta(table).fit(seed=1)]
    assert [dz.derive_map_prior(source) for source in sources] == [expected] * 3


def test_prior_follows_the_units_and_the_choice_of_event():
    controls = select_controls("magnesium")
    deaths = dz.derive_map_prior(controls)
    survivals = dz.derive_map_prior(
        controls.assign(events=controls["n"] - controls["events"])[::-1]
    )
    assert 1 - survivals.compute_quantile([0.9, 0.1]) == pytest.approx(
        deaths.compute_quantile([0.1, 0.9]), rel=0.02
    )
    rescaled = MEANS.assign(mean_c=1e6 + MEANS["mean_c"] / 100, sd_c=MEANS["sd_c"] / 100)
    assert 100 * dz.derive_map_prior(rescaled).sd == pytest.approx(
        dz.derive_map_prior(MEANS).sd, rel=0.03
    )


def test_moderators_and_nested_rows_enter_the_prediction():
    table = dz.load("schools").assign(x=np.arange(56) % 7.0)
    table.attrs.clear()  # so that the estimates stand for means
    trace = dz.NormalLocation(table, fixed="I(x)").fit(seed=1)
    assert "tau_within" in trace.posterior
    with raises_input_error("missing_covariate", "x"):
        dz.derive_map_prior(trace)
    prior = dz.derive_map_prior(trace, at={"x": 30})
    draws = (trace.posterior["theta_new"] + 30 * trace.posterior["beta"][..., 0]).values
    for probability in (0.05, 0.5, 0.95):
        is_below = 1.0 * (draws < prior.compute_quantile(probability))
        assert_mean(is_below, probability)


def test_poor_fit_gives_a_warning():
    with pytest.warns(dz.ConvergenceWarning):
        prior = dz.derive_map_prior(dz.load("warfarin"), components=1)
    assert [note.code for note in prior.derivation.diagnostics] == ["trial_design.poor_mixture_fit"]


@pytest.mark.parametrize(
    "source, options, code",
    [
        (dz.load("teacher"), {}, "no_control_arms"),
        (dz.read(MEANS), {}, "no_control_arms"),
        (dz.load("orthodont"), {}, "no_control_arms"),
        (MEANS, {"measure": "smd"}, "incomparable_controls"),
        (MEANS, {"reverse": "study=A"}, "incomparable_controls"),
    ],
)
def test_table_without_comparable_control_arms_is_rejected(source, options, code):
    with raises_input_error(code):
        dz.derive_map_prior(source, **options)
