"""The posterior clustering of units."""

from input_errors import raises_input_error

import dpzoo as dz


def test_clustering_separates_groups_and_orders_by_effect(two_groups):
    result = dz.clustering(two_groups)
    assert result.partition.tolist() == [1, 2] * 8
    assert (result.order % 2).tolist() == [0] * 8 + [1] * 8
    assert result.similarity.loc["1", "2"] == 0
    assert result.similarity.loc["1", "3"] > 0.8


def test_clustering_lists_members_and_effects_of_mixture(two_groups):
    groups = dz.clustering(
        dz.model_of(two_groups["dp"]).replace(effects="mixture").sample(seed=1)
    ).groups
    assert groups["members"].tolist() == [tuple(map(str, range(k, 17, 2))) for k in (1, 2)]
    assert groups["share"].tolist() == [0.5, 0.5]
    assert (groups["lower"] < [-1, 1]).all() and (groups["upper"] > [-1, 1]).all()


def test_clustering_rejects_normal_effects(two_groups):
    with raises_input_error("no_unique_clustered_fit"):
        dz.clustering(two_groups["normal"])
