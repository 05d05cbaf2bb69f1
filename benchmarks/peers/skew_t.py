"""nutpie's form of skew-t effects on estimates: the effects and half-normals are integrated out."""

from typing import Any

import numpy as np

from dpzoo.models.likelihoods.estimates import EstimateLikelihood


def is_skew_t_location(model: Any) -> bool:
    """Return whether `model` has skew-t effects, and one estimate with a known error per unit."""
    predictor = model.predictor
    is_plain = not predictor.terms and predictor.n_rows == model.n_units
    is_location = isinstance(model.likelihood, EstimateLikelihood) and "sigma" not in model.priors
    return "skew" in model.priors and is_location and is_plain


def build_skew_t_graph(model: Any) -> Any:
    """Build the graph of the default priors, with a non-centred log precision weight per unit."""
    import pymc as pm
    import pytensor.tensor as pt

    priors, y, se = model.priors, model.likelihood.data["y"], model.likelihood.data["se"]
    with pm.Model() as graph:
        mu0 = pm.Normal("mu0", priors["mu0"].mean, priors["mu0"].sd)
        pm.Deterministic("pop_mean", mu0 + 0)
        tau = pm.HalfStudentT("tau", nu=priors["tau"].args[0], sigma=priors["tau"].args[1])
        skew = pm.Uniform("skew", *priors["skew"].args)
        df = 2 + pm.HalfFlat("excess_df")
        pm.Potential("df_prior", pm.logp(pm.Gamma.dist(*priors["df"].args), df))
        half_df = df / 2
        log_weight = pm.Flat("z", shape=len(y)) / pt.sqrt(half_df)
        weight = pt.exp(log_weight)
        log_constant = (half_df - 0.5) * pt.log(half_df) - pt.gammaln(half_df)
        pm.Potential("weights", len(y) * log_constant + half_df * (log_weight - weight).sum())
        mean = skew * pt.sqrt(df / np.pi) * pt.exp(pt.gammaln(half_df - 0.5) - pt.gammaln(half_df))
        omega = tau / pt.sqrt(df / (df - 2) - mean**2)
        deviation, prior_variance = y - (mu0 - omega * mean), omega**2 / weight
        variance = prior_variance + se**2
        slope = skew * pt.sqrt(prior_variance / (variance * (variance - skew**2 * prior_variance)))
        log_cdf = pt.log(pt.erfc(-slope * deviation / np.sqrt(2)))
        pm.Potential("y", (log_cdf - (pt.log(variance) + deviation**2 / variance) / 2).sum())
    return graph
