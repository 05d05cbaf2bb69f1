"""The PyMC graph of a network.

A study's effects are its K - 1 orthonormal contrasts, which are independent Normal(m, tau / √2).
Those, the baselines and the coefficients are each partially centred on the arms' estimates.
"""

from typing import Any, NamedTuple, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..likelihoods.network import NetworkEventLikelihood, NetworkLikelihood
from ..model import Model
from ..predictors.network import NetworkPredictor, pair_within_groups
from ..predictors.network_design import create_contrast_basis, standardize_effects
from .blocks import build_precision_weights, normal_effects
from .reparameterization import Hint, Tensor
from .variables import VariableBuilder, add_data

# The precision of a study with no events, or only events, is multiplied by this.
_BOUNDARY_WEIGHT = 1e-6


class _Contrasts(NamedTuple):
    """Each contrast's study, and the contrasts' sparse matrix as `index`, `row` and `value`."""

    study: Any
    index: Any
    row: Any
    value: Any


def _list_contrasts(predictor: NetworkPredictor) -> _Contrasts:
    rows, counts = predictor.rows_by_study, predictor.arm_counts
    study = np.repeat(np.arange(predictor.n_units), counts - 1)
    index, position = pair_within_groups(study, predictor.unit_of_row[rows])
    value = np.concatenate([create_contrast_basis(count).ravel() for count in counts.tolist()])
    return _Contrasts(study, index, rows[position], value)


def _sum_by_index(values: Tensor, index: Tensor, count: int) -> Tensor:
    return pt.zeros(count)[index].inc(values)


def _approximate_arms(likelihood: NetworkLikelihood) -> Hint:
    y, se, _ = likelihood.compute_estimates()
    if not isinstance(likelihood, NetworkEventLikelihood):
        return Hint(y, se**-2.0)
    study = likelihood.predictor.unit_of_row
    totals = np.bincount(study, likelihood.data["events"]), np.bincount(study, likelihood.size)
    is_on_boundary = likelihood.event_distribution.is_on_boundary(*totals)[study]
    return Hint(y, se**-2.0 * np.where(is_on_boundary, _BOUNDARY_WEIGHT, 1))


def _build_coefficients(
    model: Model, matrix: np.ndarray, contrast_hint: Hint, tau: Tensor
) -> Tensor:
    """Return d[1:] followed by beta. `matrix` maps the arms to the contrasts.

    They are linear in standard normal variables, which are rotated so that the data's information
    about them is diagonal at a typical tau.
    """
    likelihood = cast(NetworkLikelihood, model.likelihood)
    arm_matrix, mean, factor = standardize_effects(likelihood.predictor, model.priors)
    regressors = matrix @ arm_matrix
    residuals = contrast_hint.estimate - regressors @ mean
    typical_tau = likelihood.moments.total_sd / 2 * model.distribution.has_heterogeneity
    weights = contrast_hint.add_variance(typical_tau / np.sqrt(2)).precision
    regressors = regressors @ factor
    _, rotation = np.linalg.eigh(regressors.T * weights @ regressors)
    regressors = regressors @ rotation
    information = weights @ regressors**2
    # A variable's estimate has a variance that is linear in tau², with these two coefficients.
    coefficients = (weights[:, None] * regressors / information) ** 2
    variance = add_data("hint_common_variance", 1 / contrast_hint.precision @ coefficients)
    variance = variance + add_data("hint_common_slope", coefficients.sum(axis=0) / 2) * tau**2
    estimate = add_data("hint_common", weights * residuals @ regressors / information)
    standardized = normal_effects("common", 0.0, 1.0, hint=Hint(estimate, 1 / variance))
    outputs = pt.dot(add_data("common_factor", factor @ rotation), standardized)
    return add_data("common_mean", mean) + outputs


def _build_deviations(model: Model, variables: VariableBuilder, arm_hint: Hint) -> Tensor:
    """Add d, beta, tau and the effects. Return each arm's delta minus its study's mean."""
    predictor = cast(NetworkPredictor, model.predictor)
    contrasts, treatment_count = _list_contrasts(predictor), len(predictor.treatments)
    matrix = np.zeros((len(contrasts.study), predictor.n_rows))
    matrix[contrasts.index, contrasts.row] = contrasts.value
    hint = Hint(matrix @ arm_hint.estimate, 1 / (matrix**2 @ (1 / arm_hint.precision)))
    has_heterogeneity = model.distribution.has_heterogeneity
    tau = variables.add_positive_parameter("tau") if has_heterogeneity else pt.zeros(())
    outputs = _build_coefficients(model, matrix, hint, tau)
    d, beta = (
        pt.concatenate([[0.0], outputs[: treatment_count - 1]]),
        outputs[treatment_count - 1 :],
    )
    variables.add_deterministics({"d": d, "beta": beta})
    delta = d[add_data("treatment_of_row", predictor.treatment_of_row)]
    if predictor.terms:
        delta += add_data("fixed_terms", predictor.interact_terms(predictor.fixed_matrix)) @ beta
    study, index, row, value = (
        add_data(f"contrast_{name}", array) for name, array in contrasts._asdict().items()
    )
    effects = _sum_by_index(value * delta[row], index, len(matrix))
    if has_heterogeneity:
        sd = tau / np.sqrt(2)
        if model.distribution.has_unit_weights:
            df = variables.add_positive_parameter("df")
            sd *= pt.sqrt((df - 2) / (df * build_precision_weights("weight", df, "study")))[study]
        hint = Hint(
            add_data("hint_contrast", hint.estimate), add_data("hint_precision", hint.precision)
        )
        effects = normal_effects("contrast", effects, sd, hint=hint)
    return _sum_by_index(value * effects[index], row, predictor.n_rows)


def _build_eta(model: Model, deviations: Tensor, arm_hint: Hint) -> Tensor:
    """Add each study's nu, centred on its arms' weighted mean given their `deviations`."""
    study_of_row = model.predictor.unit_of_row
    precision = np.bincount(study_of_row, arm_hint.precision)
    study = add_data("unit_of_row", study_of_row)
    residuals = add_data("hint_arm", arm_hint.estimate) - deviations
    weights = add_data("hint_arm_weight", arm_hint.precision / precision[study_of_row])
    estimate = _sum_by_index(weights * residuals, study, model.n_units)
    hint = Hint(estimate, add_data("hint_nu_precision", precision))
    if "nu" in model.priors:
        arguments = add_data("nu_prior", np.array(model.priors["nu"].args, float))
        nu = normal_effects("nu", arguments[0], arguments[1], dims="study", hint=hint)
    else:
        nu = estimate + pm.Flat("nu_z", dims="study") / pt.sqrt(hint.precision)
    return pm.Deterministic("nu", nu, dims="study")[study] + deviations


def _build_distribution(likelihood: Any, eta: Tensor) -> Tensor:
    if likelihood.family == "normal":
        sd = add_data("se", likelihood.standard_errors * likelihood.scale)
        return pm.Normal.dist(eta * add_data("scale", likelihood.scale), sd)
    size = add_data("size", likelihood.size)
    if likelihood.family == "poisson":
        return pm.Poisson.dist(pt.exp(eta + pt.log(size)))
    if likelihood.family == "cloglog":
        hazard = pt.exp(eta + add_data("offset", likelihood.offset))
        eta = hazard + pt.log1mexp(-hazard)  # the log odds
    return pm.Binomial.dist(size, logit_p=eta)


def build_network_graph(model: Model) -> pm.Model:
    likelihood = cast(NetworkLikelihood, model.likelihood)
    arm_hint, name = _approximate_arms(likelihood), likelihood.observed_name
    with pm.Model() as graph:
        variables = VariableBuilder(model)
        eta = _build_eta(model, _build_deviations(model, variables, arm_hint), arm_hint)
        variables.add_deterministics({"eta": eta})
        observed = variables.add_observed_data(name, likelihood.data[name])
        graph.register_rv(_build_distribution(likelihood, eta), **observed._asdict())
    return graph
