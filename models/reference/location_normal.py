"""The normal-location model with normal effects (section 3.1 of the 2017 paper)."""

import numpy as np
import pymc as pm


def build_location_normal_model(
    y: np.ndarray, se: np.ndarray, *, mu0_sd: float, tau_scale: float
) -> pm.Model:
    """Build a random-effects meta-analysis of estimates with known standard errors.

    ::

        y_i     ~ Normal(theta_i, se_i)
        theta_i ~ Normal(mu0, tau)
        mu0     ~ Normal(0, mu0_sd)
        tau     ~ HalfNormal(tau_scale)

    Parameters
    ----------
    y, se : array of shape (study,)
        Each study's estimate and its standard error.
    mu0_sd, tau_scale : float
        The scales of the priors, in the units of `y`.

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `theta` and `pop_mean`, which equals `mu0`.

    Notes
    -----
    On the bundled `teacher` data, `pm.sample(chains=4)` gives a bulk ESS of 500 or more for `mu0`
    and `tau`, with an occasional divergence. Prefer `dpzoo.NormalLocation` for moderators, default
    priors and convergence checks, or if the standard errors are much smaller than `tau`, where the
    non-centred form mixes slowly.
    """
    y, se = np.asarray(y), np.asarray(se)
    with pm.Model(coords={"study": range(len(y))}) as model:
        mu0 = pm.Normal("mu0", 0, mu0_sd)
        tau = pm.HalfNormal("tau", tau_scale)
        pm.Deterministic("pop_mean", mu0)

        # theta ~ Normal(mu0, tau), non-centred.
        theta_z = pm.Normal("theta_z", 0, 1, dims="study")
        theta = pm.Deterministic("theta", mu0 + tau * theta_z, dims="study")

        pm.Normal("y", theta, se, observed=y, dims="study")
    return model
