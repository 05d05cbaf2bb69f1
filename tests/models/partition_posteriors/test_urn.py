"""The urn's probabilities, against enumeration, simulation and the paper's Table 2."""

import math
from collections import Counter

import numpy as np
import pytest
from partition_references import iter_set_partitions
from scipy import stats

from dpzoo.analysis.replication.petrone_raftery import build_table2
from dpzoo.models.errors import InputError
from dpzoo.models.partition_posteriors import urn


def test_table2_matches_published_digits():
    published = [252, 5.8, 1.6, 1.3e14, 5.8e8, 5188, 4.9e43, 6.0e20, 2.5e7]
    digits = [3, 2, 2, 2, 2, 4, 2, 2, 2]
    actual = zip(build_table2()["ratio"], digits, strict=True)
    assert [float(f"{ratio:.{digit_count}g}") for ratio, digit_count in actual] == published


@pytest.mark.parametrize("alpha", [0.01, 1, 7.5, 1e9])
def test_partition_probabilities_sum_to_configuration_and_count_probabilities(alpha):
    shapes = Counter(tuple(sorted(map(len, blocks))) for blocks in iter_set_partitions(7))
    by_count = np.zeros(8)
    for sizes, partition_count in shapes.items():
        probability = partition_count * math.exp(urn.log_partition_probability(sizes, alpha))
        assert math.exp(urn.log_configuration_probability(sizes, alpha)) == pytest.approx(
            probability
        )
        by_count[len(sizes)] += probability
    assert by_count.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(urn.cluster_count_prior(7, alpha), by_count, rtol=1e-10)


def test_no_tie_probability_matches_simulation():
    rng, run_count, sizes, alphas = np.random.default_rng(1), 100_000, [4, 3, 0], [6.0, 2.5, 1.0]
    draws = []
    for size, alpha in zip(sizes, alphas, strict=True):
        values = rng.random((size, run_count))
        for i in range(1, size):
            earlier = values[rng.integers(i, size=run_count), np.arange(run_count)]
            values[i] = np.where(rng.random(run_count) < i / (alpha + i), earlier, values[i])
        draws.append(values)
    untied_fraction = np.diff(np.sort(np.vstack(draws), axis=0), axis=0).all(axis=0).mean()
    k = math.exp(urn.log_no_ties(sizes, alphas))
    assert abs(untied_fraction - k) < 4 * math.sqrt(k * (1 - k) / run_count)


def test_tied_likelihood_equals_product_of_urn_predictives():
    values, groups = [1.0, 1.0, 0.3, 9.0, 1.0, 9.0, 1.0], [0, 0, 0, 1, 0, 1, 1]
    alphas, bases = [2.0, 0.5], [stats.norm(0, 1), stats.norm(8, 3)]
    expected, earlier_values = 0.0, [[], []]
    for x, group in zip(values, groups, strict=True):
        weight = earlier_values[group].count(x) or alphas[group] * bases[group].pdf(x)
        expected += math.log(weight / (alphas[group] + len(earlier_values[group])))
        earlier_values[group].append(x)
    actual = urn.log_sample_likelihood(values, alphas, [base.logpdf for base in bases], groups)
    assert actual == pytest.approx(expected)
    single_group = urn.log_sample_likelihood([1, 1], 2, bases[0].logpdf)
    assert single_group == pytest.approx(bases[0].logpdf(1) - math.log(3))


@pytest.mark.parametrize(("n", "expected"), [(2, 1.5), (20, 1.001), (20, 19.99), (5000, 300)])
def test_alpha_for_clusters_gives_expected_count(n, expected):
    prior = urn.cluster_count_prior(n, urn.alpha_for_clusters(n, expected))
    assert prior @ np.arange(n + 1) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda: urn.alpha_for_clusters(5, 5),
        lambda: urn.cluster_count_prior(5, 0),
        lambda: urn.cluster_count_prior(2.5, 1),
        lambda: urn.log_no_ties([2, 3], [1, 1, 1]),
        lambda: urn.log_partition_probability([2, 0], 1),
        lambda: urn.log_sample_likelihood([1, 2], 1, [stats.norm.logpdf], [0, 1]),
    ],
)
def test_invalid_arguments_raise_input_error(call):
    with pytest.raises(InputError):
        call()
