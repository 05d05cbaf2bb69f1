"""The truncated DP on precise data, against enumeration of every assignment of units to sticks."""

import itertools
from copy import deepcopy

import numpy as np
import pytest
from models.gibbs.test_exact_posteriors import assert_weighted_moments
from scipy import special, stats

import dpzoo as dz
from dpzoo.models.gibbs.partition.state import prepare_label_proposals
from dpzoo.models.gibbs.samplers import create_chain
from dpzoo.models.gibbs.univariate.hierarchy import run_upward_pass
from dpzoo.models.gibbs.univariate.mode_search import _fill_tables, build_reallocation
from dpzoo.models.gibbs.univariate.normal_sampler import update_allocation
from dpzoo.models.gibbs.univariate.reallocation import create_reallocation
from dpzoo.models.jit.decorators import jit_entry_point

ALPHA = 1.5
# Four equally spaced precise studies give three modes at R = 3. The two imprecise studies make
# partitions that are not segmentations probable.
Y = np.array([-1.5, -0.5, 0.5, 1.5, 0.3, -0.9])
SE = np.array([0.05, 0.05, 0.05, 0.05, 0.8, 0.5])


def enumerate_labels(unit_count, atom_count):
    """Return every vector of stick indices, and its log prior as a product of Beta integrals."""
    labels = np.array(list(itertools.product(range(atom_count), repeat=unit_count)))
    sticks = np.arange(atom_count - 1)
    size, tail_size = (labels[..., None] == sticks).sum(1), (labels[..., None] > sticks).sum(1)
    return labels, special.betaln(1 + size, ALPHA + tail_size).sum(1)


def compare_labels(labels):
    return labels[..., :, None] == labels[..., None, :]


def condition_on_rows(y, covariance, cross_covariance, prior_variance):
    """Return the log evidence, and the conditional mean and variance of a zero-mean variable."""
    precision = np.linalg.inv(covariance)
    gain = np.einsum("...ij,...j->...i", precision, cross_covariance)
    log_evidence = (np.linalg.slogdet(precision)[1] - precision @ y @ y) / 2
    return log_evidence, gain @ y, prior_variance - np.sum(gain * cross_covariance, -1)


@jit_entry_point
def run_reallocations(rng, state, reallocation, stick_index, atom):
    partition = state.effects.partition
    run_upward_pass(state.effects)
    for draw in range(len(atom)):
        prepare_label_proposals(rng, partition)  # reorders the sticks, and keeps the partition
        update_allocation(rng, state, None, reallocation)
        for i, k in enumerate(partition.label):
            stick_index[draw, i], atom[draw, i] = partition.stick_index[k], state.atom[k]


@pytest.mark.parametrize("se_factor", [1, 8], ids=["precise", "overlapping"])
def test_reallocation_alone_matches_enumerated_posterior(se_factor):
    se = np.maximum(SE, SE.min() * se_factor)
    labels, log_prior = enumerate_labels(6, 3)
    is_full = np.array([len(set(row)) == 3 for row in labels])
    labels, log_prior = labels[is_full], log_prior[is_full]
    atom_covariance = 4.0 * compare_labels(labels)

    priors = {"mu0": 0, "tau": 2, "alpha": ALPHA}
    model = dz.NormalLocation({"y": Y, "se": se}, "dp", priors, truncation=3)
    stick_index, atom = np.zeros((2, 4, 40_000, 6))
    for seed in range(4):
        chain = create_chain(model, np.random.default_rng(seed), init_single_cluster=False)
        chain.state.atom[:3] = [-1, 0, 1]
        reallocation = build_reallocation(chain.rng, chain.hierarchy, None)
        chain.hierarchy.partition.label[:] = [0, 1, 1, 2, 2, 0]
        run_reallocations(chain.rng, chain.state, reallocation, stick_index[seed], atom[seed])

    for i in range(6):
        log_evidence, *moments = condition_on_rows(
            Y, atom_covariance + np.diag(se**2), atom_covariance[:, i], 4.0
        )
        log_p = log_prior + log_evidence
        assert_weighted_moments(atom[:, 500:, i], log_p, *moments, name=f"atom of unit {i}")
        assert_weighted_moments(
            stick_index[:, 500:, i], log_p, labels[:, i], name=f"stick of unit {i}"
        )


@jit_entry_point
def run_beta_reallocations(rng, state, moderators, reallocation, beta):
    run_upward_pass(state.effects)
    for draw in range(len(beta)):
        prepare_label_proposals(rng, state.effects.partition)
        update_allocation(rng, state, moderators, reallocation)
        beta[draw] = moderators.beta[0]


def test_reallocation_alone_weights_two_centers_by_their_posterior_density():
    """Alone, the update moves (beta, mu0) between two points, whose densities are enumerable."""
    se, x = np.maximum(SE, 0.3), np.array([0.0, 0, 1, 0, 1, 1])
    centers = np.array([[0.0], [0.8]])
    priors = {"mu0": "normal(0.5, 0.7)", "beta": "normal(0, 1)", "tau": 2, "alpha": ALPHA}
    model = dz.NormalLocation({"y": Y, "se": se, "x": x}, "dp", priors, truncation=2, fixed="x")
    beta = np.zeros((4, 40_000))
    for seed in range(4):
        chain = create_chain(model, np.random.default_rng(seed), init_single_cluster=False)
        chain.hierarchy.params["mu0"] = 0.0
        chain.state.atom[:2] = [-1, 1]
        chain.hierarchy.partition.label[:] = [0, 0, 1, 1, 1, 0]
        reallocation = create_reallocation(6, 2, centers, np.eye(1))
        _fill_tables(reallocation, *deepcopy((chain.hierarchy, chain.moderators)))
        run_beta_reallocations(chain.rng, chain.state, chain.moderators, reallocation, beta[seed])

    labels, log_prior = enumerate_labels(6, 2)
    is_full = labels.min(1) < labels.max(1)
    covariance = 4.0 * compare_labels(labels[is_full]) + np.diag(se**2)
    log_p = []
    for value in centers[:, 0]:
        mu0 = -value * x.mean()
        log_evidence, *_ = condition_on_rows(Y - mu0 - value * x, covariance, np.ones(6), 1.0)
        log_density = stats.norm.logpdf(value) + stats.norm.logpdf(mu0, 0.5, 0.7)
        log_p.append(log_density + special.logsumexp(log_prior[is_full] + log_evidence))
    assert_weighted_moments(beta[:, 500:], np.array(log_p), centers[:, 0], name="beta")


@pytest.mark.parametrize("structure", ["plain", "mixture", "nested", "moderator"])
def test_estimates_match_enumerated_posterior(structure):
    y, se, unit_index, x = Y, SE, np.arange(6), np.zeros(6)
    priors, options = {"mu0": "normal(0, 1)", "tau": 2, "alpha": ALPHA}, {}
    between_share, row_sd, atom_count = 1.0, 0.0, 3
    if structure == "mixture":
        priors["between_share"] = between_share = 0.9995
    if structure in ("nested", "moderator"):
        unit_index = np.repeat(unit_index, 2)
        y, se = Y[unit_index] + np.tile([-0.02, 0.02], 6), SE[unit_index]
        x, row_sd = np.zeros(12), 0.03
        priors["tau_within"] = row_sd
    if structure == "moderator":  # beta has modes at which study 2 fits either atom
        x = np.repeat([0.0, 0, 1, 0, 1, 0], 2)
        x += np.tile([-0.005, 0.005], 6)
        priors["beta"], options["fixed"], atom_count = "normal(0, 1)", "x", 2
    data = {"study": [f"study {i}" for i in unit_index], "y": y, "se": se, "x": x}
    effects = "mixture" if structure == "mixture" else "dp"
    model = dz.NormalLocation(data, effects, priors, truncation=atom_count, **options)
    draws = model.sample(draws=10_000, thin=4, seed=1).posterior

    labels, log_prior = enumerate_labels(6, atom_count)
    theta_covariance = 1 + 4 * (
        between_share * compare_labels(labels) + (1 - between_share) * np.eye(6)
    )
    cross_covariance = theta_covariance[:, :, unit_index]
    covariance = cross_covariance[:, unit_index] + np.diag(se**2 + row_sd**2) + np.outer(x, x)
    variables = {"mu0": (draws["mu0"], np.ones(len(y)), 1.0)}
    variables |= {
        f"theta[{i}]": (draws["theta"][..., i], cross_covariance[:, i], 5) for i in range(6)
    }
    if structure == "moderator":
        variables["beta"] = draws["beta"][..., 0], x, 1.0
    for name, (values, *prior_moments) in variables.items():
        log_evidence, *moments = condition_on_rows(y, covariance, *prior_moments)
        assert_weighted_moments(values, log_prior + log_evidence, *moments, name=name)


@pytest.mark.parametrize("has_moderator", [False, True])
def test_counts_match_enumerated_posterior(has_moderator):
    """Three precise studies and a sparse one share two atoms."""
    events, n = np.array([135, 250, 365, 0]), np.array([500, 500, 500, 3])
    x = np.array([0.0, 1.0, 0.0, 1.0])
    priors, options = {"mu0": 0, "tau": 1, "alpha": ALPHA}, {}
    atom, beta = np.linspace(-5, 5, 801), np.zeros(1)
    if has_moderator:  # beta has modes near -1 and 1
        priors["beta"], options["fixed"], beta = "normal(0, 1)", "x", np.linspace(-5, 5, 401)
    eta = atom + beta[:, None] * x[:, None, None]
    likelihood = stats.binom.pmf(events[:, None, None], n[:, None, None], special.expit(eta))
    log_p = []
    for labels, log_prior in zip(*enumerate_labels(4, 2), strict=True):
        own, other = (
            likelihood[members].prod(0) * stats.norm.pdf(atom)
            for members in (labels == labels[1], labels != labels[1])
        )
        density = own * (other.sum(1) * stats.norm.pdf(beta))[:, None]
        log_p.append(log_prior + np.log(density + 1e-300))

    model = dz.OneArm({"events": events, "n": n, "x": x}, "dp", priors, truncation=2, **options)
    fit = model.sample(draws=10_000, thin=4, seed=2)
    assert not [diagnostic for diagnostic in fit.diagnostics if diagnostic.severity == "error"]
    draws = fit.posterior
    assert_weighted_moments(draws["theta"][..., 1], np.array(log_p), atom, name="theta[1]")
    if has_moderator:
        assert_weighted_moments(draws["beta"][..., 0], np.array(log_p), beta[:, None], name="beta")


@pytest.mark.parametrize("seed", range(4))
def test_precise_studies_converge_without_extension(seed):
    rng = np.random.default_rng(seed)
    data = {"y": rng.normal(0.2, 0.4, 25), "se": rng.uniform(0.01, 0.03, 25)}
    fit = dz.NormalLocation(data, "dp", truncation="sqrt").sample(seed=seed)
    assert not [diagnostic for diagnostic in fit.diagnostics if diagnostic.severity == "error"]
    assert fit.thin == 2
