"""The longitudinal model with normal effects (section 3.2 of the 2017 paper)."""

import numpy as np
import pymc as pm


def build_longitudinal_normal_model(
    y: np.ndarray, design: np.ndarray, *, mu0_sd: float, tau_scale: float, sigma_scale: float
) -> pm.Model:
    """Build a linear mixed model for subjects who share one design matrix X.

    ::

        y_i     ~ Normal(X theta_i, sigma² I)
        theta_i ~ Normal(mu0, cov)          cov = diag(tau) corr diag(tau)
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

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `corr`, `sigma`, `theta` and `pop_mean`, which equals
        `mu0`.

    Notes
    -----
    On the bundled `orthodont` data, `pm.sample(chains=4)` gives a bulk ESS of over 1,000 for `mu0`
    and of 200 to 500 for `tau`. About 0.5% of draws diverge, so raise `target_accept` and `draws`
    for results that you report. The first compilation takes about a minute. Prefer
    `dpzoo.Longitudinal` for missing visits, fixed terms and convergence checks.
    """
    y, design = np.asarray(y), np.asarray(design)
    visit_count, coef_count = design.shape
    coords = {"subject": range(len(y)), "visit": range(visit_count), "coef": range(coef_count)}
    with pm.Model(coords=coords) as model:
        mu0 = pm.Normal("mu0", 0, mu0_sd, dims="coef")
        sigma = pm.HalfNormal("sigma", sigma_scale)
        tau_prior = pm.HalfNormal.dist(tau_scale, shape=coef_count)
        cholesky, corr, tau = pm.LKJCholeskyCov(
            "cholesky", n=coef_count, eta=1, sd_dist=tau_prior, store_in_trace=False
        )
        pm.Deterministic("tau", tau, dims="coef")
        pm.Deterministic("corr", corr)
        pm.Deterministic("pop_mean", mu0, dims="coef")

        # theta ~ Normal(mu0, cov), non-centred.
        theta_z = pm.Normal("theta_z", 0, 1, dims=("subject", "coef"))
        theta = pm.Deterministic("theta", mu0 + theta_z @ cholesky.T, dims=("subject", "coef"))

        pm.Normal("y", theta @ design.T, sigma, observed=y, dims=("subject", "visit"))
    return model
