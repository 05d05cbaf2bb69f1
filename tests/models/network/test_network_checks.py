"""Node splits, unrelated mean effects, deviance and leave-one-out of networks."""

from dataclasses import replace

import numpy as np
import pytest
from montecarlo import MAX_Z_SCORE, assert_moments
from network_cases import (
    PRIORS,
    TAU_LOG_PRIOR,
    TAUS,
    ExactPosterior,
    create_arms,
    simulate_estimates,
)
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.loo.importance import compute_influence_mcse, compute_psis_estimate
from dpzoo.models.loo.network_refits import NetworkRefitter
from dpzoo.models.loo.pointwise import compute_log_likelihood
from dpzoo.models.loo.scores import compute_loo_scores
from dpzoo.models.network.checks import fit_node_splits, fit_unrelated_means, list_node_splits
from dpzoo.models.network.deviance import summarize_deviance
from dpzoo.models.zoo import NetworkMeta

# multinma's vignette on these data, from 4,000 draws: each split's direct and indirect mean and SD.
SMOKING_ORDER = ("no contact", "group counselling", "individual counselling", "self-help")
SMOKING_SPLITS = {
    (1, 0): ((1.07, 0.76), (1.15, 0.54)),
    (2, 0): ((0.88, 0.27), (0.61, 0.69)),
    (3, 0): ((0.36, 0.54), (0.71, 0.64)),
    (2, 1): ((-0.13, 0.49), (-0.56, 0.60)),
    (3, 1): ((-0.60, 0.66), (-0.63, 0.67)),
    (3, 2): ((0.05, 0.65), (-0.63, 0.53)),
}
PUBLISHED_ESS = 1000  # assumed, for the Monte Carlo error of those figures


@pytest.fixture(scope="module")
def smoking():
    priors = {"d": "normal(0, 100)", "nu": "normal(0, 100)", "tau": "halfnormal(5)"}
    return NetworkMeta(dz.load("smoking"), priors=priors)


def test_smoking_node_splits_match_multinma(smoking):
    splits = fit_node_splits(smoking, precedence=SMOKING_ORDER)
    assert len(splits) == len(SMOKING_SPLITS)
    for split in splits:
        expected = SMOKING_SPLITS[tuple(map(SMOKING_ORDER.index, split[:2]))]
        for draws, (mean, sd) in zip((split.direct, split.indirect), expected, strict=True):
            assert_moments(
                draws, mean, sd, sd / PUBLISHED_ESS**0.5, sd / (2 * PUBLISHED_ESS) ** 0.5
            )


def test_smoking_deviance_matches_multinma(smoking):
    consistency = summarize_deviance(smoking, smoking.sample(seed=1).posterior["eta"])
    error = MAX_Z_SCORE * 10 / PUBLISHED_ESS**0.5  # the deviance has an SD of about √(2 · 50)
    assert consistency[:2] == pytest.approx((54.0, 43.8), abs=error)
    assert consistency.data_point_count == 50
    assert fit_unrelated_means(smoking).deviance[:2] == pytest.approx((53.7, 44.9), abs=error)


@pytest.mark.parametrize(
    ("studies", "expected"),
    [
        (("AB", "AC", "CD"), set()),
        (("ABC", "ABC", "AB"), set()),
        (("ABC", "AB", "AC"), {"BC"}),
        (("AB", "BC", "CD", "AD", "DE", "AA"), {"AB", "BC", "CD", "AD"}),
    ],
)
def test_splits_need_evidence_from_other_studies(studies, expected):
    pairs = list_node_splits(NetworkMeta(simulate_estimates(studies)))
    assert {"".join(sorted(pair)) for pair in pairs} == expected


def test_split_that_a_term_absorbs_is_omitted():
    arms = simulate_estimates(("AB", "AC", "BC", "BC", "AD", "AD", "BD"))
    model = NetworkMeta(arms.assign(late=1.0 * (arms.study == "s0")), fixed="late", reference="A")
    assert set(list_node_splits(model.replace(fixed=None))) - set(list_node_splits(model)) == {
        ("B", "A")
    }


def test_split_of_multi_arm_studies_matches_quadrature():
    arms = simulate_estimates()
    model = NetworkMeta(arms, priors=PRIORS, reference="B")
    [split] = [split for split in fit_node_splits(model) if split[:2] == ("A", "B")]
    is_direct = arms.study.isin(["s0", "s1", "s4", "s8"]).to_numpy()
    levels = 1.0 * (arms.treatment.to_numpy()[:, None] == np.array(list("ABCDE")))
    signs = is_direct * (levels[:, 0] - levels[:, 1])
    levels[signs != 0] = 0.5, 0.5, 0, 0, 0
    shifts = [(arms.study == study) & (signs == 0) for study in ("s4", "s8")]
    matrix, variances = np.column_stack([levels, signs / 2, *shifts]), [2] * 5 + [4, 36, 36]
    exact = ExactPosterior(arms, matrix, np.diag(variances), TAUS, TAU_LOG_PRIOR)
    assert_moments(split.direct, *exact.compute_moments(np.eye(8)[5]))
    assert_moments(split.indirect, *exact.compute_moments(np.eye(8)[0] - np.eye(8)[1]))
    assert_moments(split.tau, *exact.tau_moments)


def test_third_arm_changes_neither_source_of_a_split():
    y = [5, 5, 5, *[1, 3] * 7]  # the three-arm study disagrees with the others about C only
    arms = create_arms(("ABC", *["AC"] * 4, *["BC"] * 3), y=y, se=0.1)
    model = NetworkMeta(arms, "common", {"d": "normal(0, 100)"}, reference="A")
    [split] = fit_node_splits(model)
    assert_moments(split.direct, 0, np.sqrt(0.02))
    assert_moments(split.indirect, 0, np.sqrt(0.02 / 4 + 0.02 / 3))


def test_inconsistent_loop_gets_a_small_p_value_from_a_longer_run():
    arms = create_arms(("AB", "AC", "BC", "AD", "BD") * 2, y=1.0, se=0.2)
    arms.loc[arms.study.isin(["s2", "s7"]) & (arms.treatment == "C"), "y"] += 1.0
    splits = {
        split[:2]: split for split in fit_node_splits(NetworkMeta(arms, "common", reference="A"))
    }
    split = splits["C", "B"]
    exact = 2 * stats.norm.sf(1 / (0.2 * np.sqrt(8 / 3)))
    assert split.p_value == pytest.approx(
        exact, abs=MAX_Z_SCORE * np.sqrt(2 * exact / split.tau.size)
    )
    assert split.tau.size > splits["D", "A"].tau.size


def test_gross_conflict_gets_a_p_value_beyond_the_resolution_of_the_draws():
    arms = create_arms(("AB", "AC", "BC"), y=[1, 1, 1, 1, 1, 5], se=0.2)
    assert all(split.p_value < 1e-10 for split in fit_node_splits(NetworkMeta(arms, "common")))


def test_checks_ignore_reference_and_row_order():
    arms = dz.load("smoking")
    models = NetworkMeta(arms), NetworkMeta(arms.iloc[::-1], reference="self-help")
    first, second = ({frozenset(s[:2]): s.p_value for s in fit_node_splits(m)} for m in models)
    assert first == pytest.approx(second, abs=1e-3)
    first, second = (fit_unrelated_means(model).deviance.dic for model in models)
    assert first == pytest.approx(second, abs=1e-3)


def test_unrelated_means_match_quadrature():
    arms = simulate_estimates()
    baseline = arms.groupby("study").treatment.transform(
        lambda names: min(names, key="ACBDE".index)
    )
    comparisons = (baseline + arms.treatment).where(baseline != arms.treatment)
    matrix = 1.0 * (comparisons.to_numpy()[:, None] == comparisons.dropna().unique().to_numpy())
    exact = ExactPosterior(arms, matrix, 4 * np.eye(matrix.shape[1]), TAUS, TAU_LOG_PRIOR)
    assert_moments(fit_unrelated_means(NetworkMeta(arms, priors=PRIORS)).tau, *exact.tau_moments)


def test_deviance_of_contrasts_omits_the_baselines():
    arms = simulate_estimates()
    table = dz.tidy(arms, "network_meta")
    differences = arms.y - arms.groupby("study").y.transform("first")
    contrasts = replace(table, columns=table.columns | {"y": differences.to_numpy()})
    models = (NetworkMeta(data, "common", {"d": "normal(0, 100)"}) for data in (arms, contrasts))
    full, reduced = (summarize_deviance(m, m.sample(seed=1).posterior["eta"]) for m in models)
    error = MAX_Z_SCORE * np.sqrt(2 * 14 / 10_000)
    assert (full.data_point_count, reduced.data_point_count) == (24, 14)
    assert (full.p_d, reduced.p_d) == pytest.approx((14, 4), abs=error)
    assert full.residual_deviance - reduced.residual_deviance == pytest.approx(10, abs=error)


def compute_exact_loo(arms, label, taus=TAUS[::5], tau_log_prior=TAU_LOG_PRIOR[::5]):
    """With a flat nu, the density of a study's arms is that of its differences from the first."""
    evidence = []
    for data in (arms, arms[arms.study != label]):
        matrix = 1.0 * (data.treatment.to_numpy()[:, None] == np.array(list("ABCDE")))
        evidence.append(
            ExactPosterior(data, matrix, 2 * np.eye(5), taus, tau_log_prior).log_evidence
        )
    return evidence[0] - evidence[1]


def test_loo_matches_exact_refits():
    arms = simulate_estimates()
    fit = NetworkMeta(arms, priors=PRIORS).sample(seed=1)
    log_likelihood = compute_log_likelihood(fit)
    for unit in (0, 4, 7, 9):  # the last is the only study of E
        estimate = compute_psis_estimate(log_likelihood[..., unit])
        expected = compute_exact_loo(arms, fit.unit_labels[unit], TAUS, TAU_LOG_PRIOR)
        assert abs(estimate.elpd - expected) < MAX_Z_SCORE * compute_influence_mcse(
            estimate.influence
        )
    assert estimate.pareto_k < 0.5


def test_refit_scores_a_gross_outlier():
    arms = simulate_estimates()
    arms.loc[0, "y"] += 12
    fit = NetworkMeta(arms, "common", PRIORS).sample(draws=1000, seed=1)
    estimate = NetworkRefitter(fit, seed=1).estimate_elpd(0)
    assert (
        abs(estimate.elpd - compute_exact_loo(arms, "s0", [0.0], 0.0)) < MAX_Z_SCORE * estimate.mcse
    )


@pytest.mark.parametrize("effects", ["t", "common"])
def test_loo_of_counts_matches_prior_sampling(effects):
    arms = create_arms(("AB", "AB", "ABC"), events=[1, 3, 0, 0, 2, 4, 0], n=8)
    priors = {"d": "normal(0, 1)", "tau": "halfnormal(1)", "nu": "normal(-1, 1)"}
    scores = compute_loo_scores(NetworkMeta(arms, effects, priors).sample(seed=1))
    rng, count, masses = np.random.default_rng(0), 400_000, []
    levels, tau = (
        rng.normal(0, 0.5**0.5, (count, 3)),
        rng.normal(0, 1, (count, 1)) * (effects == "t"),
    )
    for _, study in arms.groupby("study"):
        sd = tau / np.sqrt(rng.chisquare(4, (count, 1)))
        delta = levels[:, : len(study)] + sd * rng.standard_normal((count, len(study)))
        eta = rng.normal(-1, 1, (count, 1)) + delta - delta.mean(axis=1, keepdims=True)
        masses.append(stats.binom.pmf(study.events.to_numpy(), 8, special.expit(eta)).prod(axis=1))
    joint = np.prod(masses, axis=0)
    others = [np.delete(masses, unit, axis=0).prod(axis=0).mean() for unit in range(3)]
    error = np.hypot(scores.mcse, 3 * joint.std() / joint.mean() / np.sqrt(count))
    assert (
        abs(scores.elpd.sum() - np.log(joint.mean() / np.array(others)).sum()) < MAX_Z_SCORE * error
    )


def test_compare_fit_prefers_random_effects_for_smoking():
    model = NetworkMeta(dz.load("smoking"))
    traces = {
        effects: model.replace(effects=effects).fit(seed=1) for effects in ("common", "normal")
    }
    comparison = dz.compare_fit(traces)
    assert comparison.table.elpd["normal"] > comparison.table.elpd["common"] + 50
    assert len(comparison.pointwise) == 48
    assert not comparison.table.unreliable.any()
