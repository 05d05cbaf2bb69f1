"""The count and spread families against quadrature and enumeration, and family selection."""

import math
from collections import Counter
from functools import cache, partial
from itertools import combinations, pairwise

import numpy as np
import pytest
from partition_references import integrate_against_prior, normalize_weights
from scipy import special, stats

from dpzoo import ChangePoint, load, segment_posterior
from dpzoo.models.errors import InputError

COUNTS = (4, 6, 3, 6, 1, 0, 1, 0)
Y = (4.31, 5.92, 5.08, 4.31, 9.21, 1.13, 8.44, 2.85)
N, RESOLUTION = len(Y), 0.01
RATE_PRIOR = {"rate": "gamma(2, 0.8)"}
SIGMA_PRIOR = {"sigma": "gamma_precision(2, 3)"}
MEAN_PRIORS = {"before": "normal(5, 2)", "after": "normal(5, 2)"}


def compute_count_evidence(x, overdispersion, alpha=None, cdf_point=None):
    """Integrate the likelihood of `x` over the rate, times P(new value <= `cdf_point`) if given."""
    log_rate, step = np.linspace(-12, 14, 600, retstep=True)
    rate = np.exp(log_rate)
    if overdispersion:
        r, inflation = overdispersion**-2, 1 + overdispersion**2 * 2 / 0.8
        prior = stats.betaprime.pdf(rate, 2 * inflation, 0.8 * inflation * r, scale=r)
        family, args = stats.nbinom, (r, r / (r + rate))
    else:
        prior, family, args = stats.gamma.pdf(rate, 2, scale=1 / 0.8), stats.poisson, (rate,)
    terms = prior * rate * step
    for value, multiplicity in Counter(x).items():
        p = family.pmf(value, *args)
        terms *= special.poch(alpha * p, multiplicity) if alpha else p**multiplicity
    if cdf_point is not None:
        base_cdf = family.cdf(cdf_point, *args)
        terms *= (
            (alpha * base_cdf + sum(observation <= cdf_point for observation in x))
            / (alpha + len(x))
            if alpha
            else base_cdf
        )
    return terms.sum() / (special.poch(alpha, len(x)) if alpha else 1)


@cache
def compute_spread_evidence(x, alpha=None, cdf_point=None):
    """Integrate the joint normal density of `x`, with the mean marginalized, over sigma."""
    if alpha:
        multiplicity = Counter(x).values()
        urn_factor = (
            alpha ** len(multiplicity)
            / special.poch(alpha, len(x))
            / RESOLUTION ** (len(x) - len(multiplicity))
        )
        return (
            urn_factor
            * math.prod(math.factorial(m - 1) for m in multiplicity)
            * compute_spread_evidence(tuple(set(x)))
        )
    shape = np.eye(len(x)) + 2**2 / 1.5
    residual, solved = np.array(x) - 5, np.linalg.solve(shape, np.full(len(x), 2**2 / 1.5))

    def compute_integrand(sigma):
        density = math.exp(-0.5 * residual @ np.linalg.solve(shape, residual) / sigma**2)
        density /= math.sqrt(np.linalg.det(2 * math.pi * sigma**2 * shape))
        sd = sigma * math.sqrt(1 + 2**2 / 1.5 * (1 - solved.sum()))
        return density * (
            1 if cdf_point is None else special.ndtr((cdf_point - 5 - solved @ residual) / sd)
        )

    return integrate_against_prior(
        stats.gengamma(2, -2, scale=math.sqrt(3)), compute_integrand, 0.2, 300
    )


def compute_split_evidence(compute_evidence, y):
    return np.array([compute_evidence(y[:c]) * compute_evidence(y[c:]) for c in range(N + 1)])


@pytest.mark.parametrize("overdispersion", [0, 0.02, 0.6])
@pytest.mark.parametrize(("model", "alpha"), [("parametric", None), ("dp", 2)])
def test_counts_match_quadrature(overdispersion, model, alpha):
    fit = ChangePoint(COUNTS, RATE_PRIOR | {"overdispersion": overdispersion, "alpha": 2}).fit()
    compute_evidence = partial(compute_count_evidence, overdispersion=overdispersion, alpha=alpha)
    np.testing.assert_allclose(
        np.exp(fit[model].log_evidence), compute_split_evidence(compute_evidence, COUNTS), rtol=1e-5
    )
    sides = [
        [compute_evidence(x, cdf_point=2) / compute_evidence(x) for x in (COUNTS[:c], COUNTS[c:])]
        for c in range(N + 1)
    ]
    actual = fit.distributions([-1, 2.5, np.inf]).set_index(["model", "y"]).loc[model]
    expected = [[0, 0], fit[model].probability @ sides, [1, 1]]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("model", "alpha"), [("parametric", None), ("dp", 1)])
def test_unknown_overdispersion_matches_quadrature(model, alpha):
    actual = ChangePoint(COUNTS, RATE_PRIOR | {"overdispersion": "uniform(0.1, 1)"}).posterior(
        model
    )

    def compute_integrand(value):
        return compute_split_evidence(
            partial(compute_count_evidence, overdispersion=value, alpha=alpha), COUNTS
        )

    expected = integrate_against_prior(
        stats.uniform(0.1, 0.9), compute_integrand, 0.1, 1, node_count=10
    )
    np.testing.assert_allclose(np.exp(actual.log_evidence), expected, rtol=1e-4)


def test_large_count_cdf_matches_poisson_gamma_predictive():
    y = np.random.default_rng(1).poisson(40_000, 60)
    fit = ChangePoint(y, {"overdispersion": 0, "c": np.eye(61)[30], "alpha": 1e12}).fit()
    a, b = fit.model.priors["rate"].args
    expected = stats.nbinom.cdf(40_100, a + y[:30].sum(), (b + 30) / (b + 31))
    np.testing.assert_allclose(fit.distributions([40_100])["before"][:2], expected, atol=1e-4)


def test_spread_family_matches_quadrature():
    fit = ChangePoint(
        Y, SIGMA_PRIOR | MEAN_PRIORS | {"alpha": 2}, family="spread", resolution=RESOLUTION
    ).fit()
    for model, alpha in [("parametric", None), ("hierarchical_dp", None), ("dp", 2)]:
        expected = compute_split_evidence(partial(compute_spread_evidence, alpha=alpha), Y)
        np.testing.assert_allclose(np.exp(fit[model].log_evidence), expected, rtol=1e-5)
    sides = [
        [
            compute_spread_evidence(x, cdf_point=6) / compute_spread_evidence(x)
            for x in (Y[:c], Y[c:])
        ]
        for c in range(N + 1)
    ]
    actual = fit.distributions([6]).loc[0, ["before", "after"]].astype(float)
    np.testing.assert_allclose(actual, fit.parametric.probability @ sides, atol=1e-5)


@pytest.mark.parametrize(
    ("y", "options", "compute_evidence"),
    [
        (
            COUNTS,
            {"priors": RATE_PRIOR | {"overdispersion": 0.6}},
            partial(compute_count_evidence, overdispersion=0.6),
        ),
        (Y, {"family": "spread"}, compute_spread_evidence),
        (
            Y,
            {"family": "spread", "model": "dp", "resolution": RESOLUTION},
            partial(compute_spread_evidence, alpha=1),
        ),
    ],
)
def test_segments_match_enumeration(y, options, compute_evidence):
    actual = segment_posterior(y, 3, **{"priors": SIGMA_PRIOR | {"mu0": 5, "tau": 2}} | options)
    compute_evidence = cache(compute_evidence)
    for k in (1, 2, 3):
        segmentations = list(combinations(range(1, N), k - 1))
        evidences = [
            math.prod(compute_evidence(y[s:t]) for s, t in pairwise([0, *changes, N]))
            for changes in segmentations
        ]
        assert math.exp(actual.log_evidence[k]) == pytest.approx(np.mean(evidences), rel=1e-5)
        assert actual.best[k] == segmentations[np.argmax(evidences)]
        for j, position in enumerate(actual.positions[k]):
            expected = np.bincount(
                [changes[j] for changes in segmentations], normalize_weights(evidences), N + 1
            )
            np.testing.assert_allclose(position, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["normal", "spread", "count"])
def test_two_segments_of_reversed_series_match_single_change(family):
    y = np.random.default_rng(2).negative_binomial(5, np.repeat([0.5, 0.4], [120, 180]))
    single = ChangePoint(y, family=family).posterior()
    actual = segment_posterior(y[::-1], 2, family=family)
    assert actual.n_segments[2] == pytest.approx(single.p_change, rel=1e-5)
    np.testing.assert_allclose(actual.positions[2][0, ::-1], single.position, atol=1e-6)


def test_spread_posterior_is_invariant_to_unit():
    y = np.random.default_rng(3).normal(0, np.repeat([1, 4], 50))
    fit = ChangePoint(y).fit()
    assert fit.model.family.name == "spread" and abs(fit.parametric.mode - 50) <= 3
    for transformed in (1e-9 * y, 1e7 - 3 * y):
        np.testing.assert_allclose(ChangePoint(transformed).fit().frame, fit.frame, atol=1e-6)


def test_family_is_inferred_from_values_or_priors():
    rng, repeat_halves = np.random.default_rng(4), partial(np.repeat, repeats=60)
    counts = [rng.poisson(repeat_halves(m)) for m in ([3, 1], [0.2, 0.2], [60, 90], [2, 40])]
    counts.append(rng.negative_binomial(1, 0.02, 120))
    normal_series = [load("nile"), rng.normal(120, 3, 100).round(), rng.normal(0, 2, 100).round()]
    normal_series += [rng.normal(np.repeat([0, 30, 0], 60)), rng.normal(np.arange(200) / 5)]
    spread = [
        rng.normal(100, repeat_halves([5, 20])).round(),
        rng.standard_t(4, 120) * repeat_halves([4, 1]),
    ]
    for family, cases in {"count": counts, "normal": normal_series, "spread": spread}.items():
        assert [ChangePoint(y).family.name for y in cases] == [family] * len(cases)
    for options in ({"priors": "paper"}, {"priors": {"sigma": 1}}, {"resolution": 1}):
        assert ChangePoint(counts[0], **options).family.name != "count"
    nile = ChangePoint(load("nile"), {"overdispersion": "halfnormal(1)"})
    assert nile.family.name == "count" and nile.label(nile.posterior().mode) == "1898"


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_t(2, 200),
        lambda rng: rng.lognormal(size=200),
        lambda rng: rng.negative_binomial(1, 1 / 6, 200),
    ],
)
def test_false_alarm_rate_is_low_under_heavy_tails_and_overdispersion(draw):
    models = [ChangePoint(draw(np.random.default_rng(seed))) for seed in range(50)]
    false_alarms = [
        model.family.name != "normal" and model.posterior().p_change > 0.95 for model in models
    ]
    assert sum(false_alarms) <= stats.binom.isf(0.01, 50, 0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ChangePoint(Y, family="count"), "must be integers"),
        (lambda: ChangePoint([-1, 2, 3], family="count"), "must be integers"),
        (lambda: ChangePoint(COUNTS, family="counts"), "did you mean 'count'"),
        (lambda: ChangePoint(COUNTS, family="count", resolution=1), "does not apply"),
        (lambda: ChangePoint(COUNTS, "paper", family="count"), "no priors"),
        (lambda: ChangePoint(COUNTS, {"sigma": 1}, family="count"), "no such parameter"),
        (lambda: ChangePoint(Y, {"sigma": 1}, family="spread"), "gamma_precision"),
        (lambda: segment_posterior(COUNTS, 3, model="dp"), "no closed form"),
    ],
)
def test_options_incompatible_with_family_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_invalid_counts_error_suggests_normal_family():
    with pytest.raises(InputError) as error:
        ChangePoint(Y, family="count")
    assert error.value.code == "invalid_counts"
    assert [remedy.options for remedy in error.value.remedies] == [{"family": "normal"}]
