"""A network meta-analysis of binary outcomes, with normal or t effects."""

import numpy as np
import pymc as pm


def build_network_model(
    study: np.ndarray,
    treatment: np.ndarray,
    events: np.ndarray,
    n: np.ndarray,
    reference: str,
    df: float | None = None,
) -> pm.Model:
    """Build the consistency model on the log odds ratios `d` against `reference`.

    For arm k of study i, on treatment t::

        events_ik ~ Binomial(n_ik, invlogit(nu_i + delta_ik - mean over k of delta_ik))
        delta_ik  ~ Normal(level_t, tau / sqrt(2))
        level_t   ~ Normal(0, 2.82 / sqrt(2))      d_t = level_t - level of the reference
        nu_i      ~ Normal(0, 10)                  tau ~ HalfNormal(1)

    Every contrast then has the prior Normal(0, 2.82) and the between-study SD tau, and two
    contrasts of one study have the correlation 1/2.

    Parameters
    ----------
    study, treatment, events, n : array of shape (arm,)
        Each arm's study, treatment, number of events and number of patients.
    reference : str
        The treatment whose `d` is 0.
    df : float, optional
        The degrees of freedom of t effects, above 2. One `weight` scales all of a study's effects,
        and tau is still their SD. By default the effects are normal.

    Returns
    -------
    pymc.Model
        With the variables `d`, `tau`, `nu` and `eta`, the log odds in each arm.

    Notes
    -----
    Prefer `dpzoo.NetworkMeta` for other outcomes, covariates and convergence checks, or for very
    large trials, where the non-centred form mixes slowly.
    """
    studies, study_index = np.unique(np.asarray(study), return_inverse=True)
    treatments, treatment_index = np.unique(np.asarray(treatment), return_inverse=True)
    is_same_study = study_index[:, None] == study_index
    study_mean = is_same_study / is_same_study.sum(axis=1, keepdims=True)
    coords = {"study": studies, "treatment": treatments, "arm": range(len(study_index))}
    with pm.Model(coords=coords) as model:
        level = pm.Normal("level", 0, 2.82 / np.sqrt(2), dims="treatment")
        pm.Deterministic("d", level - level[list(treatments).index(reference)], dims="treatment")
        tau = pm.HalfNormal("tau", 1)
        nu = pm.Normal("nu", 0, 10, dims="study")

        sd = tau / np.sqrt(2)
        if df is not None:
            weight = pm.Gamma("weight", df / 2, df / 2, dims="study")
            sd = sd * pm.math.sqrt((df - 2) / (df * weight))[study_index]

        # delta ~ Normal(level, sd), non-centred.
        delta = level[treatment_index] + sd * pm.Normal("delta_z", 0, 1, dims="arm")
        eta = pm.Deterministic("eta", nu[study_index] + delta - study_mean @ delta, dims="arm")
        pm.Binomial("events", np.asarray(n), logit_p=eta, observed=np.asarray(events), dims="arm")
    return model
