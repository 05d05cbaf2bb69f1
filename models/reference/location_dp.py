"""The normal-location model with truncated stick-breaking (section 3.1 of the 2017 paper)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build_location_dp_model(
    y: np.ndarray,
    se: np.ndarray,
    *,
    mu0_sd: float,
    tau_scale: float,
    alpha: float = 1.0,
    truncation: int = 16,
) -> pm.Model:
    """Build a meta-analysis of estimates whose effects have a Dirichlet-process prior.

    ::

        y_i     ~ Normal(theta_i, se_i)
        theta_i ~ G = sum_k w_k delta(atom_k)          k = 1, ..., truncation
        w_k     = v_k (1 - v_1) ... (1 - v_{k-1})
        v_k     ~ Beta(1, alpha), and the last v_k is 1
        atom_k  ~ Normal(mu0, tau)
        mu0     ~ Normal(0, mu0_sd)
        tau     ~ HalfNormal(tau_scale)

    Parameters
    ----------
    y, se : array of shape (study,)
        Each study's estimate and its standard error.
    mu0_sd, tau_scale : float
        The scales of the priors, in the units of `y`.
    alpha : float
        The concentration parameter.
    truncation : int
        The number of atoms, at least 2. The last has the prior mean weight
        (alpha / (1 + alpha)) ** (truncation - 1), so a larger `alpha` needs more atoms.

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `weights`, `atoms`, `theta`, `cluster` and `pop_mean`.
        `pop_mean` is the mean of G; `mu0` is the mean of the base measure.

    Notes
    -----
    On the bundled `teacher` data, `pm.sample(chains=4)` diverges in 1 to 2% of draws, which can
    understate the SD of `mu0`. With `target_accept=0.99` it does not diverge, and the bulk ESS is
    about 1,500 for `pop_mean` and 400 for `tau`. The first compilation takes about a minute. Prefer
    `dpzoo.NormalLocation(data, "dp")` for many or precise studies, whose clusterings NUTS moves
    between slowly, and for the untruncated process.
    """
    y, se = np.asarray(y), np.asarray(se)
    with pm.Model(coords={"study": range(len(y)), "atom": range(truncation)}) as model:
        mu0 = pm.Normal("mu0", 0, mu0_sd)
        tau = pm.HalfNormal("tau", tau_scale)

        # Stick-breaking weights.
        v = pm.Beta("v", 1, alpha, shape=truncation - 1)
        remaining = pt.concatenate([[1.0], pt.cumprod(1 - v)])
        weights = pm.Deterministic("weights", pt.concatenate([v, [1.0]]) * remaining, dims="atom")

        # atoms ~ Normal(mu0, tau), non-centred.
        atoms_z = pm.Normal("atoms_z", 0, 1, dims="atom")
        atoms = pm.Deterministic("atoms", mu0 + tau * atoms_z, dims="atom")
        pm.Deterministic("pop_mean", weights @ atoms)

        # NUTS cannot sample discrete cluster labels, so the mixture sums over them.
        components = pm.Normal.dist(atoms, se[:, None])  # (study, atom)
        observed = pm.Mixture("y", weights, components, observed=y, dims="study")

        # Recover each label from its conditional distribution, by inverting the CDF.
        log_joint = pt.log(weights) + pm.logp(components, observed[:, None])
        cdf = pt.special.softmax(log_joint, axis=1).cumsum(axis=1)
        u = pm.Uniform("cluster_u", 0, 1, dims="study")
        cluster = pm.Deterministic("cluster", (cdf[:, :-1] < u[:, None]).sum(axis=1), dims="study")
        pm.Deterministic("theta", atoms[cluster], dims="study")
    return model
