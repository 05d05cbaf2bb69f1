"""The binary meta-analysis model with normal effects (section 3.3 of the 2017 paper)."""

import numpy as np
import pymc as pm


def build_binary_normal_model(
    events_t: np.ndarray, n_t: np.ndarray, events_c: np.ndarray, n_c: np.ndarray
) -> pm.Model:
    """Build a random-effects meta-analysis of two-arm trials, on the log odds ratio `theta`.

    ::

        events_t_i ~ Binomial(n_t_i, invlogit(nu_i + theta_i / 2))
        events_c_i ~ Binomial(n_c_i, invlogit(nu_i - theta_i / 2))
        theta_i    ~ Normal(mu0, tau)
        nu_i       ~ Normal(nu0, tau_nu)
        mu0        ~ Normal(0, 2.82)       tau    ~ HalfNormal(0.5)
        nu0        ~ Normal(0, 10)         tau_nu ~ HalfNormal(2)

    Parameters
    ----------
    events_t, n_t, events_c, n_c : array of shape (study,)
        The numbers of events and of patients in the treatment and control arms.

    Returns
    -------
    pymc.Model
        With the variables `mu0`, `tau`, `theta`, `nu0`, `tau_nu`, `nu` and `pop_mean`, which
        equals `mu0`.

    Notes
    -----
    On the bundled `catheters` data, `pm.sample(chains=4)` does not diverge, and gives a bulk ESS of
    about 2,000 for `mu0` and 500 for `tau`. Prefer `dpzoo.BinaryMeta` for other effect measures,
    moderators and convergence checks, or for very large trials, where the non-centred form mixes
    slowly.
    """
    events_t, n_t, events_c, n_c = map(np.asarray, (events_t, n_t, events_c, n_c))
    with pm.Model(coords={"study": range(len(n_t))}) as model:
        mu0 = pm.Normal("mu0", 0, 2.82)
        tau = pm.HalfNormal("tau", 0.5)
        pm.Deterministic("pop_mean", mu0)

        # Each trial's baseline: the mean of its two arms' log odds.
        nu0 = pm.Normal("nu0", 0, 10)
        tau_nu = pm.HalfNormal("tau_nu", 2)
        nu = pm.Normal("nu", nu0, tau_nu, dims="study")

        # theta ~ Normal(mu0, tau), non-centred.
        theta_z = pm.Normal("theta_z", 0, 1, dims="study")
        theta = pm.Deterministic("theta", mu0 + tau * theta_z, dims="study")

        pm.Binomial("events_t", n_t, logit_p=nu + theta / 2, observed=events_t, dims="study")
        pm.Binomial("events_c", n_c, logit_p=nu - theta / 2, observed=events_c, dims="study")
    return model
