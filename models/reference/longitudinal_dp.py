"""The longitudinal model with truncated stick-breaking (section 3.2 of the 2017 paper)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build_longitudinal_dp_model(
    y: np.ndarray,
    design: np.ndarray,
    *,
    mu0_sd: float,
    tau_scale: float,
    sigma_scale: float,
    alpha: float = 1.0,
    truncation: int = 16,
) -> pm.Model:
    """Build a linear mixed model whose subjects' coefficients have a Dirichlet-process prior.

    ::

        y_i     ~ Normal(X theta_i, sigma² I)
        theta_i ~ G = sum_k w_k delta(atom_k)          k = 1, ..., truncation
        w_k     = v_k (1 - v_1) ... (1 - v_{k-1})
        v_k     ~ Beta(1, alpha), and the last v_k is 1
        atom_k  ~ Normal(mu0, cov)          cov = diag(tau) corr diag(tau)
        mu0     ~ Normal(0, mu0_sd)         tau   ~ HalfNormal(tau_scale)
        corr    ~ LKJ(1)                    sigma ~ HalfNormal(sigma_scale)

    The paper treats both covariance matrices as known. Here they are estimated.

    Parameters
    ----------
    y : array of shape (subject, visit)
        The outcomes, with no missing visit.
    design : array of shape (visit, coef)
        X, with at least two columns, such as ones and the visit times.
    mu0_sd, tau_scale, sigma_scale : float
        The scales of the priors, in the units of the coefficients and of `y`.
    alpha : float
        The concentration parameter.
    truncation : int
        The number of atoms, at least 2. The last has the prior mean weight
        (alpha / (1 + alpha)) ** (truncation - 1), so a larger `alpha` needs more atoms.

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `corr`, `sigma`, `weights`, `atoms`, `theta`, `cluster`
        and `pop_mean`. `pop_mean` is the mean of G; `mu0` is the mean of the base measure.

    Notes
    -----
    On the bundled `orthodont` data, `pm.sample(chains=4)` gives a bulk ESS of about 1,700 for
    `pop_mean` and 200 for `mu0` and `tau`. About 0.5% of draws diverge, and the SDs of `mu0` and
    `tau` can be understated, so set `target_accept=0.99` and raise `draws` for results that you
    report. The first compilation takes about two minutes. Prefer `dpzoo.Longitudinal(data, "dp")`
    for missing visits, fixed terms and the untruncated process, and for precise subjects, whose
    clusterings NUTS moves between slowly.
    """
    y, design = np.asarray(y), np.asarray(design)
    visit_count, coef_count = design.shape
    coords = {"subject": range(len(y)), "visit": range(visit_count), "coef": range(coef_count)}
    with pm.Model(coords=coords | {"atom": range(truncation)}) as model:
        mu0 = pm.Normal("mu0", 0, mu0_sd, dims="coef")
        sigma = pm.HalfNormal("sigma", sigma_scale)
        tau_prior = pm.HalfNormal.dist(tau_scale, shape=coef_count)
        cholesky, corr, tau = pm.LKJCholeskyCov(
            "cholesky", n=coef_count, eta=1, sd_dist=tau_prior, store_in_trace=False
        )
        pm.Deterministic("tau", tau, dims="coef")
        pm.Deterministic("corr", corr)

        # Stick-breaking weights.
        v = pm.Beta("v", 1, alpha, shape=truncation - 1)
        remaining = pt.concatenate([[1.0], pt.cumprod(1 - v)])
        weights = pm.Deterministic("weights", pt.concatenate([v, [1.0]]) * remaining, dims="atom")

        # atoms ~ Normal(mu0, cov), non-centred.
        atoms_z = pm.Normal("atoms_z", 0, 1, dims=("atom", "coef"))
        atoms = pm.Deterministic("atoms", mu0 + atoms_z @ cholesky.T, dims=("atom", "coef"))
        pm.Deterministic("pop_mean", weights @ atoms, dims="coef")

        # NUTS cannot sample discrete cluster labels, so the mixture sums over them. A component is
        # multivariate because all of a subject's visits share one label.
        components = pm.MvNormal.dist(atoms @ design.T, chol=sigma * np.eye(visit_count))
        observed = pm.Mixture("y", weights, components, observed=y, dims=("subject", "visit"))

        # Recover each label from its conditional distribution, by inverting the CDF.
        log_joint = pt.log(weights) + pm.logp(components, observed[:, None, :])
        cdf = pt.special.softmax(log_joint, axis=1).cumsum(axis=1)
        u = pm.Uniform("cluster_u", 0, 1, dims="subject")
        cluster = (cdf[:, :-1] < u[:, None]).sum(axis=1)
        pm.Deterministic("cluster", cluster, dims="subject")
        pm.Deterministic("theta", atoms[cluster], dims=("subject", "coef"))
    return model
