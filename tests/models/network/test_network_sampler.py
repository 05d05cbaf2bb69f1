"""The compiled sampler of networks, against posteriors that were computed independently."""

import numpy as np
import pytest
from montecarlo import assert_importance_moments, assert_moments, assert_same_moments
from network_cases import (
    PRIORS,
    TAU_LOG_PRIOR,
    TAUS,
    ExactPosterior,
    create_arms,
    simulate_estimates,
    solve_levels,
)
from scipy import linalg, special, stats

import dpzoo as dz
from dpzoo.models.zoo import NetworkMeta


@pytest.mark.parametrize("has_dense_core", [False, True])
def test_normal_data_match_quadrature(has_dense_core):
    names = "ABCDEFGHIJKLMNOPQRSTUVWXYZ" if has_dense_core else "ABCDE"
    arms = simulate_estimates((names, names[::2], "AB")) if has_dense_core else simulate_estimates()
    exact = solve_levels(arms, arms.treatment, names)
    posterior = NetworkMeta(arms, priors=PRIORS, reference="A").sample(seed=1).posterior
    assert_moments(posterior["tau"], *exact.tau_moments)
    for index, row in list(enumerate(np.eye(len(names))))[1:]:
        expected = exact.compute_moments(row - np.eye(len(names))[0])
        assert_moments(posterior["d"][..., index], *expected, name=names[index])


@pytest.mark.parametrize("prior_name", ["beta", "beta_scaled"])
def test_interaction_matches_quadrature(prior_name):
    arms = simulate_estimates()
    dose = arms.dose.to_numpy()
    levels = 1.0 * (arms.treatment.to_numpy()[:, None] == np.array(list("ABCDE")))
    matrix = np.column_stack([levels, (dose - dose.mean()) * (arms.treatment != "B")])
    sd = 0.3 if prior_name == "beta" else 0.3 / dose.std()
    exact = ExactPosterior(
        arms, matrix, linalg.block_diag(2 * np.eye(5), sd**2), TAUS, TAU_LOG_PRIOR
    )
    priors = PRIORS | {prior_name: "normal(0, 0.3)"}
    model = NetworkMeta(arms, priors=priors, reference="B", fixed="dose")
    posterior = model.sample(seed=1).posterior
    assert_moments(posterior["beta"][..., 0], *exact.compute_moments(np.eye(6)[5]))
    at_zero = exact.compute_moments(np.array([1, -1, 0, 0, 0, -dose.mean()]))
    assert_moments(posterior["d"][..., 1], *at_zero)
    at_mean = exact.compute_moments(np.array([1, -1, 0, 0, 0, 0]))
    assert_moments(model.predictor.compute_effects(posterior)[..., 1], *at_mean)


def sample_by_importance(arms, family, has_weights, count=400_000):
    """Return draws from the prior of `test_zero_cells_match_importance_sampling`, and weights."""
    rng, study = np.random.default_rng(0), arms.study.factorize()[0]
    levels = rng.normal(0, 1.5 / np.sqrt(2), (count, 3))
    values = {"d": levels[:, 2] - levels[:, 0], "tau": np.abs(rng.normal(0, 1, count))}
    sd = values["tau"][:, None] / np.sqrt(2)
    if has_weights:
        df = values["df"] = rng.uniform(2.5, 9, count)
        chi_square = rng.chisquare(df[:, None], (count, 3))
        sd, values["weight"] = (
            sd * np.sqrt((df[:, None] - 2) / chi_square)[:, study],
            chi_square[:, 1] / df,
        )
    delta = rng.normal(levels[:, arms.treatment.factorize()[0]], sd)
    is_same_study = study[:, None] == study
    eta = rng.normal(-2, 1.2, (count, 3))[:, study] + delta
    eta -= delta @ (is_same_study / is_same_study.sum(axis=0))
    values["eta"], events = eta[:, -1], arms.events.to_numpy()
    if family == "poisson":
        log_mass = stats.poisson.logpmf(events, arms.time.to_numpy() * np.exp(eta))
    else:
        risk = special.expit(eta) if family == "logit" else -np.expm1(-2 * np.exp(eta))
        log_mass = stats.binom.logpmf(events, arms.n.to_numpy(), risk)
    return values, special.softmax(log_mass.sum(axis=1))


@pytest.mark.parametrize(
    ("family", "effects"), [("logit", "normal"), ("cloglog", "t"), ("poisson", "t")]
)
def test_zero_cells_match_importance_sampling(family, effects):
    size = np.array([9, 5, 6, 12, 8, 7, 10])
    columns = {"logit": {"n": size}, "cloglog": {"n": size, "time": 2.0}, "poisson": {"time": size}}
    arms = create_arms(("AB", "ABC", "AC"), events=[1, 3, 0, 4, 0, 0, 0], **columns[family])
    priors = {"d": "normal(0, 1.5)", "tau": "halfnormal(1)", "nu": "normal(-2, 1.2)"}
    model = NetworkMeta(arms, effects, priors | {"df": "uniform(2.5, 9)"}, reference="A")
    assert model.likelihood.family == family
    posterior = model.sample(draws=10_000, seed=1).posterior
    values, weights = sample_by_importance(arms, family, effects == "t")
    for name, draws in values.items():
        index = {"d": 2, "weight": 1, "eta": -1}.get(name)
        actual = posterior[name] if index is None else posterior[name][..., index]
        assert_importance_moments(actual, draws, weights, name)


def split_pairwise_arms(trials, **columns):
    """`columns` maps each of an arm's columns to the prefix of its treated and control columns."""
    arms = {
        name: trials[[f"{prefix}_c", f"{prefix}_t"]].to_numpy().ravel()
        for name, prefix in columns.items()
    }
    return create_arms(("AB",) * len(trials), **arms)


@pytest.mark.parametrize(
    ("dataset", "effects"), [("catheters", "normal"), ("bcg", "t"), ("warfarin", "normal")]
)
def test_two_treatments_give_the_pairwise_fit(dataset, effects):
    trials = dz.load(dataset)
    size = "n" if "n_t" in trials else "time"
    pairwise_class = dz.BinaryMeta if size == "n" else dz.RateMeta
    priors = {"mu0": "normal(0, 2)", "tau": "halfnormal(0.5)", "nu0": -1, "tau_nu": 10}
    pairwise = pairwise_class(trials, effects, priors).sample(draws=5000, seed=1).posterior
    arms = split_pairwise_arms(trials, events="events", **{size: size})
    network = NetworkMeta(arms, effects, PRIORS | {"nu": "normal(-1, 10)"}, reference="A")
    posterior = network.sample(draws=5000, seed=2).posterior
    assert_same_moments(posterior["d"][..., 1], pairwise["mu0"], "d")
    assert_same_moments(posterior["tau"], pairwise["tau"], "tau")
    assert_same_moments(
        posterior["eta"][..., 1] - posterior["eta"][..., 0], pairwise["theta"][..., 0]
    )


@pytest.mark.parametrize("effects", ["normal", "t", "common"])
@pytest.mark.parametrize("dataset", ["smoking", "glucose"])
def test_draws_ignore_reference_and_row_order(dataset, effects):
    arms = dz.load(dataset)
    order = np.random.default_rng(1).permutation(len(arms))
    original = NetworkMeta(arms, effects)
    changed = NetworkMeta(arms.iloc[order], effects, reference=original.predictor.treatments[2])
    first, second = (model.sample(draws=200, seed=1).posterior for model in (original, changed))
    d = second["d"][
        ..., list(map(changed.predictor.treatments.index, original.predictor.treatments))
    ]
    np.testing.assert_allclose(d - d[..., :1], first["d"], atol=1e-5)
    np.testing.assert_allclose(second["eta"], first["eta"][..., order], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_default_fit_scales_with_the_outcome(unit):
    arms = dz.load("glucose")
    scaled = arms.assign(mean=(arms["mean"] + 50) * unit, sd=arms.sd * unit)
    first, second = (NetworkMeta(data).sample(draws=200, seed=1) for data in (arms, scaled))
    for name in ("d", "tau"):
        np.testing.assert_allclose(second.posterior[name] / unit, first.posterior[name], atol=1e-6)


@pytest.mark.parametrize("columns", [["events", "time"], ["events", "n", "time"]])
def test_default_fit_ignores_the_unit_of_time(columns):
    arms = dz.load("smoking").assign(time=2.0)[["study", "treatment", *columns]]
    fits = (NetworkMeta(arms.assign(time=arms.time * unit)).sample(seed=1) for unit in (1, 365.25))
    first, second = (fit.posterior for fit in fits)
    assert_same_moments(first["d"][..., 1], second["d"][..., 1])
    assert_same_moments(first["tau"], second["tau"])


def test_vague_prior_loses_no_precision_to_precise_data():
    arms = simulate_estimates()
    precise = arms.assign(y=arms.y * 1e-6, se=arms.se * 1e-6)
    fit = NetworkMeta(precise, "common", {"d": "normal(0, 1e6)"}, reference="A").sample(seed=1)
    levels = 1.0 * (arms.treatment.to_numpy()[:, None] == np.array(list("BCDE")))
    exact = ExactPosterior(arms, levels, 1e6 * np.eye(4), [0.0])
    assert_moments(fit.posterior["d"][..., 4] * 1e6, *exact.compute_moments(np.eye(4)[3]))


@pytest.mark.parametrize("effects", ["normal", "t", "common"])
@pytest.mark.parametrize("studies_per_treatment", [1, 4])
def test_sparse_network_of_rare_events_converges(effects, studies_per_treatment):
    names = "BCDEFGHIJKLMNOPQRSTU"
    arms = create_arms([f"A{name}" for name in names] * studies_per_treatment, n=100)
    events = np.random.default_rng(1).binomial(100, 0.007, len(arms))
    fit = NetworkMeta(arms.assign(events=events), effects).sample(seed=1)
    assert not fit.diagnostics
    assert fit.thin <= 4


def test_t_weights_identify_an_outlying_study():
    arms = simulate_estimates(("AB", "AC", "BC", "ABC") * 4)
    arms.loc[(arms.study == "s7") & (arms.treatment == "C"), "y"] += 5
    fit = NetworkMeta(arms.iloc[::-1], "t").sample(seed=1)
    weights = fit.posterior["weight"].mean(axis=(0, 1))
    assert fit.unit_labels[weights.argmin()] == "s7"
    assert weights.min() < 0.25 < np.sort(weights)[1]
