"""I² and the weights of rows."""

import numpy as np
import pytest
from constant_fits import create_constant_fit

import dpzoo as dz
from dpzoo.analysis.diagnostics.heterogeneity import compute_i_squared, compute_row_weights


def test_i_squared_matches_metafor():
    fit = create_constant_fit(dz.NormalLocation(dz.load("cdp")), pop_sd=0.1916**0.5)
    assert compute_i_squared(fit)["total"].item() == pytest.approx(77.63, abs=0.01)


def test_i_squared_components_sum_to_total():
    result = compute_i_squared(
        create_constant_fit(dz.NormalLocation(dz.load("schools")), pop_sd=0.2, tau_within=0.1)
    )
    assert result["between"] == pytest.approx(4 * result["within"])
    assert result["between"] + result["within"] == pytest.approx(result["total"])


@pytest.mark.parametrize("effects", ["normal", "t", "dp", "mixture"])
def test_weights_match_dense_conditional_mean(effects):
    study, se = np.array([0, 0, 1, 2, 3, 3]), np.array([0.1, 0.3, 0.2, 0.5, 0.15, 0.4])
    model = dz.NormalLocation({"study": study, "y": np.arange(6.0), "se": se}, effects)
    clustered, between_fraction = (
        model.distribution.is_clustered,
        0.6 if effects == "mixture" else 1,
    )
    cluster, weight = (
        np.array([0, 2, 0, 1]) if clustered else np.arange(4),
        np.array([1, 2, 0.1, 1]),
    )
    values = {
        "tau": 0.4,
        "tau_within": 0.2,
        "alpha": 2,
        "between_share": between_fraction,
        "weight": weight,
    }
    fit = create_constant_fit(model, cluster if clustered else None, **values)
    membership = np.eye(cluster.max() + 1)[cluster[study]]
    prior = np.diag(
        0.16 * between_fraction * (0.5 / weight if effects == "t" else np.ones(membership.shape[1]))
    )
    residual_cov = np.diag(se**2 + 0.04) + 0.16 * (1 - between_fraction) * np.equal.outer(
        study, study
    )
    precision = np.linalg.inv(residual_cov + membership @ prior @ membership.T)
    mu0 = precision.sum(axis=0) / precision.sum()
    centres = prior @ membership.T @ precision @ (np.eye(6) - mu0)
    expected = mu0 + clustered * np.bincount(cluster) / 6 @ centres
    np.testing.assert_allclose(compute_row_weights(fit), 100 * expected)
