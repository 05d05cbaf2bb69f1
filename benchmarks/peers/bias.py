"""The peers' forms of a one-step selection model and of correlated errors, under normal effects.

Like dpzoo, the peers get the selection model with its effects integrated out, and correlated rows
already rotated to independence.
"""

from typing import Any

import numpy as np

from dpzoo.models.likelihoods.selection import SelectionLikelihood


def is_selection(model: Any) -> bool:
    return isinstance(model.likelihood, SelectionLikelihood)


def is_bias_model(model: Any) -> bool:
    return is_selection(model) or model.likelihood.error_correlation is not None


def build_bias_data(model: Any) -> dict[str, Any]:
    likelihood, priors = model.likelihood, model.priors
    y, se = likelihood.data["y"], likelihood.data["se"]
    data = {"n": model.n_units, "N": len(y)}
    data |= {"mu0_mean": priors["mu0"].mean, "mu0_sd": priors["mu0"].sd}
    data |= dict(zip(("tau_df", "tau_scale"), priors["tau"].args, strict=True))
    if is_selection(model):
        return data | {
            "y": y,
            "variance": se**2,
            "sign": likelihood.sign,
            "threshold": likelihood.critical_values[0] * se,
            "nonsignificant_count": likelihood.interval_of_row.sum(),
            "zero": 0,
        }
    rotation = likelihood.rotation
    return data | {
        "y": rotation.rotate_rows(y[:, None])[:, 0],
        "variance": rotation.eigenvalue_roots**2,
        "loading": rotation.loading,
        "unit": model.predictor.unit_of_row + 1,
    }


def build_bias_graph(model: Any) -> Any:
    """Build the PyMC graph with every effect integrated out, which leaves three parameters."""
    import pymc as pm
    import pytensor.tensor as pt

    data = build_bias_data(model)
    with pm.Model() as graph:
        mu0 = pm.Normal("mu0", data["mu0_mean"], data["mu0_sd"])
        pm.Deterministic("pop_mean", mu0 + 0)
        tau = pm.HalfStudentT("tau", nu=data["tau_df"], sigma=data["tau_scale"])
        if is_selection(model):
            weight, sd = pm.Uniform("selection_weight"), pt.sqrt(data["variance"] + tau**2)
            pm.Normal("y", mu0, sd, observed=data["y"])
            power = pt.erfc((data["threshold"] - data["sign"] * mu0) / (np.sqrt(2) * sd)) / 2
            log_chances = pt.log(weight + (1 - weight) * power).sum()
            pm.Potential("selection", data["nonsignificant_count"] * pt.log(weight) - log_chances)
            return graph
        tau_within = pm.HalfStudentT("tau_within", nu=data["tau_df"], sigma=data["tau_scale"])
        variance, loading = data["variance"] + tau_within**2, data["loading"]
        pm.Normal("y", loading * mu0, pt.sqrt(variance), observed=data["y"])
        # The Sherman-Morrison correction for each study's effect.
        score, information = (
            pt.zeros(data["n"])[data["unit"] - 1].inc(loading * values / variance)
            for values in (data["y"] - loading * mu0, loading)
        )
        inflation = 1 + tau**2 * information
        pm.Potential("studies", ((tau * score) ** 2 / inflation - pt.log(inflation)).sum() / 2)
    return graph
