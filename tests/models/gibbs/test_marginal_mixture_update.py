"""The marginal mixture update, against exact enumeration and against the sampler without it."""

import numpy as np
import pytest
from models.gibbs.test_exact_posteriors import (
    assert_weighted_moments,
    compute_log_urn_prior,
    enumerate_partitions,
)
from models.gibbs.test_univariate_hierarchy import make_midpoint_grid
from montecarlo import assert_same_posterior_moments
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.gibbs.mcmc_steps import draw_acceptance
from dpzoo.models.gibbs.samplers import create_chain
from dpzoo.models.gibbs.univariate import binned_mixture
from dpzoo.models.gibbs.univariate.hierarchy import run_upward_pass
from dpzoo.models.gibbs.univariate.marginal_mixture_update import (
    finish_mixture_update,
    get_hyperparameters,
    propose_mixture,
)
from dpzoo.models.jit.decorators import jit_entry_point

Y, SE = np.array([-1.3, -0.8, 0.1, 1.6, 2.2]), np.array([0.5, 0.3, 0.6, 0.4, 0.5])


@jit_entry_point
def run_mixture_updates(rng, hierarchy, mixture, atom, out):
    run_upward_pass(hierarchy)
    for row in out:
        previous = get_hyperparameters(hierarchy)
        is_accepted = draw_acceptance(rng, propose_mixture(rng, mixture, hierarchy, atom))
        finish_mixture_update(mixture, hierarchy, atom, previous, is_accepted)
        row[0], row[1], row[2], row[3] = get_hyperparameters(hierarchy)
        row[4], row[5] = hierarchy.partition.scalars.count, atom[hierarchy.partition.label[0]]


def sample_with_mixture_update_only(model, seed, unit_bin):
    chain = create_chain(model, np.random.default_rng(seed), seed % 2 == 0)
    mixture, out = chain.mixture, np.empty((40_000 if model.effects == "dp" else 100_000, 6))
    mixture.unit_bin[:] = unit_bin
    mixture.status["bin_count"], mixture.status["move_count"] = 8, 60
    run_mixture_updates(chain.rng, chain.hierarchy, mixture, chain.state.atom, out)
    return out[2000:].T


@pytest.mark.parametrize("unit_bin", [range(5), [0, 0, 1, 2, 2]], ids=["fine", "coarse"])
@pytest.mark.parametrize("effects", ["dp", "mixture"])
def test_mixture_update_alone_matches_enumerated_posterior(monkeypatch, effects, unit_bin):
    shares = stats.beta.ppf(make_midpoint_grid(1, 30), 0.5, 1) if effects == "mixture" else [1.0]
    tau, share, alpha = np.meshgrid(
        0.3 + make_midpoint_grid(2.7, 40), shares, 0.5 + make_midpoint_grid(2.5, 20)
    )
    tau_grid, share_grid = tau[..., None, None], share[..., None, None]
    by_partition = []
    for labels in enumerate_partitions(5):
        atom_cov = tau_grid**2 * share_grid * (labels[:, None] == labels) + 4
        precision = np.linalg.inv(
            atom_cov + tau_grid**2 * (1 - share_grid) * np.eye(5) + np.diag(SE**2)
        )
        log_p = compute_log_urn_prior(labels, alpha) - np.log(special.poch(alpha, 5))
        log_p += (np.linalg.slogdet(precision)[1] - precision @ Y @ Y) / 2
        gain = (atom_cov @ precision)[..., 0, :]
        atom_moments = gain @ Y, atom_cov[..., 0, 0] - np.sum(gain * atom_cov[..., 0, :], -1)
        mu0 = 4 * (precision @ Y).sum(-1), 4 - 16 * precision.sum((-1, -2))
        by_partition.append([log_p, *mu0, *atom_moments, np.full_like(tau, labels.max() + 1)])
    log_p, *mu0, atom_mean, atom_variance, cluster_count = np.moveaxis(by_partition, 1, 0)

    monkeypatch.setattr(binned_mixture, "MIN_UNITS", 0)
    priors = {"mu0": "normal(0, 2)", "tau": "uniform(0.3, 3)", "alpha": "uniform(0.5, 3)"}
    if effects == "mixture":
        priors["between_share"] = "beta(0.5, 1)"
    model = dz.NormalLocation({"y": Y, "se": SE}, effects, priors)
    draws = np.stack(
        [sample_with_mixture_update_only(model, seed, unit_bin) for seed in range(4)], axis=1
    )
    assert_weighted_moments(draws[0], log_p, alpha, name="alpha")
    assert_weighted_moments(draws[1], log_p, *mu0, name="mu0")
    assert_weighted_moments(draws[2], log_p, tau * np.sqrt(share), name="base_sd")
    if effects == "mixture":
        assert_weighted_moments(draws[3], log_p, tau * np.sqrt(1 - share), name="component_sd")
    assert_weighted_moments(draws[4], log_p, cluster_count, name="n_clusters")
    assert_weighted_moments(draws[5], log_p, atom_mean, atom_variance, name="atom of unit 0")


@pytest.fixture
def created_mixtures(monkeypatch):
    """The `BinnedMixture` of every chain that the test creates."""
    created = []

    def create_and_record(hierarchy):
        created.append(binned_mixture.create_binned_mixture(hierarchy))
        return created[-1]

    monkeypatch.setattr(
        "dpzoo.models.gibbs.univariate.chain.create_binned_mixture", create_and_record
    )
    return created


@pytest.mark.parametrize("effects", ["dp", "mixture"])
def test_mixture_update_preserves_binary_posterior(monkeypatch, created_mixtures, effects):
    rng = np.random.default_rng(1)
    nu, theta = rng.normal(-1, 0.4, 400), rng.normal(-0.3, 0.4, 400)
    treated, control = rng.binomial(80, special.expit([nu + theta / 2, nu - theta / 2]))
    data = {"ai": treated, "n1i": np.full(400, 80), "ci": control, "n2i": np.full(400, 80)}
    model = dz.BinaryMeta(data, effects)
    with_update = model.sample(draws=1500, thin=4, seed=1).posterior
    assert all(mixture.status["accepted_count"] > 500 for mixture in created_mixtures)
    monkeypatch.setattr(binned_mixture, "MIN_UNITS", 1000)
    without_update = model.sample(draws=1500, thin=10, seed=2).posterior
    assert_same_posterior_moments(
        with_update, without_update, ["pop_mean", "pop_sd", "mu0", "tau", "n_clusters", "nu0"]
    )


@pytest.mark.parametrize(
    "fixed_values", [{}, {"tau": 0.5}, {"between_share": 0.6, "mu0": 0.1, "alpha": 2}]
)
def test_mixture_update_preserves_posterior_with_unknown_sigma(
    monkeypatch, created_mixtures, fixed_values
):
    rng, study = np.random.default_rng(2), np.repeat(np.arange(60), 2)
    y = rng.normal(0, 0.5, 60)[study] + rng.normal(0, 1, 120)
    data = dz.tidy({"study": study, "y": y}, columns={"se": None})
    model = dz.NormalLocation(data, "mixture", fixed_values)
    without_update = model.sample(draws=4000, thin=4, seed=1).posterior
    monkeypatch.setattr(binned_mixture, "MIN_UNITS", 0)
    with_update = model.sample(draws=4000, thin=4, seed=2).posterior
    assert all(mixture.status["accepted_count"] > 1000 for mixture in created_mixtures[4:])
    assert_same_posterior_moments(
        with_update, without_update, ["pop_mean", "pop_sd", "sigma", "n_clusters", "theta_new"]
    )


def test_mixture_update_is_disabled_when_too_many_bins_are_needed(created_mixtures):
    data = {"y": np.random.default_rng(1).normal(size=400), "se": np.full(400, 1e-3)}
    dz.NormalLocation(data, "dp").sample(draws=50, seed=1)
    assert [mixture.status["accepted_count"] for mixture in created_mixtures] == [0] * 4


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-12), (0, 1e12), (1e7, 1)])
def test_single_precision_accepts_proposals_at_any_origin_and_unit(created_mixtures, origin, unit):
    y = origin + unit * np.random.default_rng(4).normal(0, 1, 400)
    priors = {"mu0": f"normal({origin}, {unit})", "tau": f"halfnormal({unit})"}
    model = dz.NormalLocation({"y": y, "se": np.full(400, 0.6 * unit)}, "dp", priors)
    model.sample(draws=80, chains=1, thin=4, seed=1)
    assert created_mixtures[0].status["accepted_count"] > 50  # of 100, with the pilot's
