"""The binary meta-analysis model with truncated stick-breaking (section 3.3 of the 2017 paper)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build_binary_dp_model(
    events_t: np.ndarray,
    n_t: np.ndarray,
    events_c: np.ndarray,
    n_c: np.ndarray,
    *,
    alpha: float = 1.0,
    truncation: int = 16,
) -> pm.Model:
    """Build a meta-analysis of two-arm trials whose log odds ratios have a Dirichlet-process prior.

    ::

        events_t_i ~ Binomial(n_t_i, invlogit(nu_i + theta_i / 2))
        events_c_i ~ Binomial(n_c_i, invlogit(nu_i - theta_i / 2))
        theta_i    ~ G = sum_k w_k delta(atom_k)          k = 1, ..., truncation
        w_k        = v_k (1 - v_1) ... (1 - v_{k-1})
        v_k        ~ Beta(1, alpha), and the last v_k is 1
        atom_k     ~ Normal(mu0, tau)
        nu_i       ~ Normal(nu0, tau_nu)
        mu0        ~ Normal(0, 2.82)       tau    ~ HalfNormal(0.5)
        nu0        ~ Normal(0, 10)         tau_nu ~ HalfNormal(2)

    Parameters
    ----------
    events_t, n_t, events_c, n_c : array of shape (study,)
        The numbers of events and of patients in the treatment and control arms.
    alpha : float
        The concentration parameter.
    truncation : int
        The number of atoms, at least 2. The last has the prior mean weight
        (alpha / (1 + alpha)) ** (truncation - 1), so a larger `alpha` needs more atoms.

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `weights`, `atoms`, `theta`, `cluster`, `nu0`, `tau_nu`,
        `nu` and `pop_mean`. `pop_mean` is the mean of G; `mu0` is the mean of the base measure.

    Notes
    -----
    On the bundled `catheters` data, `pm.sample(chains=4)` does not diverge, and gives a bulk ESS of
    over 1,000 for `pop_mean`, `mu0` and `tau`. If it diverges on other data, set
    `target_accept=0.99`. The first compilation takes about a minute. Prefer `dpzoo.BinaryMeta(data,
    "dp")` for many or large trials, whose clusterings NUTS moves between slowly, and for the
    untruncated process.
    """
    events_t, n_t, events_c, n_c = map(np.asarray, (events_t, n_t, events_c, n_c))
    with pm.Model(coords={"study": range(len(n_t)), "atom": range(truncation)}) as model:
        mu0 = pm.Normal("mu0", 0, 2.82)
        tau = pm.HalfNormal("tau", 0.5)

        # Each trial's baseline: the mean of its two arms' log odds.
        nu0 = pm.Normal("nu0", 0, 10)
        tau_nu = pm.HalfNormal("tau_nu", 2)
        nu = pm.Normal("nu", nu0, tau_nu, dims="study")

        # Stick-breaking weights.
        v = pm.Beta("v", 1, alpha, shape=truncation - 1)
        remaining = pt.concatenate([[1.0], pt.cumprod(1 - v)])
        weights = pm.Deterministic("weights", pt.concatenate([v, [1.0]]) * remaining, dims="atom")

        # atoms ~ Normal(mu0, tau), non-centred.
        atoms_z = pm.Normal("atoms_z", 0, 1, dims="atom")
        atoms = pm.Deterministic("atoms", mu0 + tau * atoms_z, dims="atom")
        pm.Deterministic("pop_mean", weights @ atoms)

        # NUTS cannot sample discrete cluster labels, so the mixtures sum over them. A trial's arms
        # share one label, so the treatment arm's weights are conditional on the control arm:
        # p(events_c, events_t) = p(events_c) p(events_t | events_c).
        control = pm.Binomial.dist(n_c[:, None], logit_p=nu[:, None] - atoms / 2)  # (study, atom)
        treated = pm.Binomial.dist(n_t[:, None], logit_p=nu[:, None] + atoms / 2)
        observed_c = pm.Mixture("events_c", weights, control, observed=events_c, dims="study")
        log_joint = pt.log(weights) + pm.logp(control, observed_c[:, None])
        weights_t = pt.special.softmax(log_joint, axis=1)
        observed_t = pm.Mixture("events_t", weights_t, treated, observed=events_t, dims="study")

        # Recover each label from its conditional distribution, by inverting the CDF.
        log_joint += pm.logp(treated, observed_t[:, None])
        cdf = pt.special.softmax(log_joint, axis=1).cumsum(axis=1)
        u = pm.Uniform("cluster_u", 0, 1, dims="study")
        cluster = pm.Deterministic("cluster", (cdf[:, :-1] < u[:, None]).sum(axis=1), dims="study")
        pm.Deterministic("theta", atoms[cluster], dims="study")
    return model
