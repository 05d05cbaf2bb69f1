"""Networks for the peers: orthonormal contrasts, with normal data's effects integrated out."""

from typing import Any

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.predictors.network_design import create_contrast_basis


def is_marginal(model: Any) -> bool:
    """Whether the model is a network whose baselines and effects have a closed-form integral."""
    return model.predictor.is_network and model.likelihood.family == "normal"


def build_network_data(model: Any) -> dict[str, Any]:
    """Return the data of network.bug, whose indices start at 1.

    Contrast r is the sum of `value` times the level of `index`, from `first[r]` to `last[r]`.
    For normal data, a study's contrasts are rotated so that their errors are independent.
    """
    predictor, likelihood, priors = model.predictor, model.likelihood, model.priors
    is_supported = likelihood.family == "logit" or (is_marginal(model) and "df" not in priors)
    if predictor.terms or not is_supported:
        raise InputError("the peers' networks are of odds ratios or means, without covariates")
    estimate, se, _ = likelihood.compute_estimates()
    counts, study = predictor.arm_counts, predictor.unit_of_row
    loading = np.zeros((predictor.n_rows, counts.max() - 1))
    parts = []
    for rows in np.split(predictor.rows_by_study, counts.cumsum()[:-1]):
        basis = create_contrast_basis(len(rows))
        variance, rotation = np.linalg.eigh(basis * se[rows] ** 2 @ basis.T)
        basis = rotation.T @ basis if is_marginal(model) else basis
        loading[rows, : len(basis)] = basis.T
        index = np.tile(predictor.treatment_of_row[rows] + 1, len(basis))
        parts.append((basis.ravel(), index, basis @ estimate[rows], variance))
    columns = map(np.concatenate, zip(*parts, strict=True))
    lengths = np.repeat(counts, counts - 1)
    data = dict(zip(("value", "index", "y", "variance"), columns, strict=True)) | {
        "T": len(predictor.treatments),
        "R": len(lengths),
        "first": lengths.cumsum() - lengths + 1,
        "last": lengths.cumsum(),
        "level_precision": 2 / priors["d"].args[1] ** 2,
        "tau_df": priors["tau"].args[0],
        "tau_scale": priors["tau"].args[1],
    }
    if is_marginal(model):
        return data
    return data | {
        "n": predictor.n_units,
        "N": predictor.n_rows,
        "events": likelihood.data["events"],
        "size": likelihood.size,
        "study": study + 1,
        "study_of_contrast": np.repeat(np.arange(len(counts)) + 1, counts - 1),
        "loading": loading,
        "start": ((counts - 1).cumsum() - counts + 2)[study],
        "width": counts[study] - 1,
        "nu_mean": priors["nu"].args[0],
        "nu_precision": priors["nu"].args[1] ** -2,
        **({"df": priors["df"].args[0]} if "df" in priors else {}),
    }


def build_marginal_graph(model: Any) -> Any:
    """Build the PyMC graph of a network of normal data, with only d and tau to sample."""
    import pymc as pm

    data = build_network_data(model)
    matrix = np.zeros((data["R"], data["T"]))
    contrast = np.repeat(np.arange(data["R"]), data["last"] - data["first"] + 1)
    np.add.at(matrix, (contrast, data["index"] - 1), data["value"])
    # Decorrelate d by its posterior precision at a typical tau.
    centring = np.eye(data["T"])[:, 1:] - 1 / data["T"]
    weights = 1 / (data["variance"] + model.likelihood.moments.excess_sd**2 / 2)
    matrix = matrix[:, 1:]
    factor = np.linalg.inv(np.linalg.cholesky(matrix.T * weights @ matrix)).T
    prior_precision = data["level_precision"] * (centring @ factor).T @ (centring @ factor)
    eigenvalues, rotation = np.linalg.eigh(prior_precision)
    factor = factor @ rotation
    with pm.Model() as graph:
        tau = pm.HalfStudentT("tau", nu=data["tau_df"], sigma=data["tau_scale"])
        z = pm.Normal("z", 0, eigenvalues**-0.5)
        pm.Deterministic("d", np.vstack([np.zeros(len(factor)), factor]) @ z)
        sd = pm.math.sqrt(data["variance"] + tau**2 / 2)
        pm.Normal("y", (matrix @ factor) @ z, sd, observed=data["y"])
    return graph
