"""Conversion of models, data and draws between dpzoo and the BUGS language (JAGS and NIMBLE)."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from benchmarks.cases import MONITORED_VARIABLES
from dpzoo.models import links
from dpzoo.models.errors import InputError
from dpzoo.models.fittable import FittableModel
from dpzoo.models.likelihoods.base import Arm
from dpzoo.models.likelihoods.gaussian import GaussianLikelihood
from dpzoo.models.priors.base import Prior

TEMPLATE_DIRECTORY = Path(__file__).with_name("models")
RIDGE = 1e-8  # makes Z'Z invertible for a subject with one visit, at negligible weight

# `a` and `b` are the prior's first and last arguments, and `precision` is 1 / b².
PRIOR_TEMPLATES = {
    "fixed": "{node} <- {a}",
    "normal": "{node} ~ dnorm({a}, {precision})",
    "uniform": "{node} ~ dunif({a}, {b})",
    "beta": "{node} ~ dbeta({a}, {b})",
}
# The difference between two arms on the link scale, for each effect measure.
LINK_DIFFERENCES = {
    None: "",
    links.invert_link_contrast: "eta[j]",
    links.invert_risk_ratio: "eta[j] + 2 * asinh(exp(nu[j]) * sinh(eta[j] / 2))",
    links.invert_risk_difference: "2 * eta[j] + 2 * asinh(cosh(nu[j]) * sinh(eta[j]))",
}

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class TemplateContext(NamedTuple):
    """The properties of a model that the BUGS templates read."""

    likelihood_name: str  # the stem of a file in models/likelihoods
    is_bivariate: bool  # each unit has an intercept and a slope
    term_count: int  # the number of fixed terms
    is_nested: bool
    has_repeated_rows: bool  # a unit can have several rows
    is_clustered: bool
    is_discrete: bool
    is_marginalized: bool  # the effects are integrated out
    arms: tuple[Arm, ...]
    link_difference: str
    is_binomial: bool

    @classmethod
    def from_model(cls, model: FittableModel) -> TemplateContext:
        likelihood, predictor, effects = model.likelihood, model.predictor, model.distribution
        is_bivariate = bool(predictor.coef_dims)
        term_count = len(predictor.terms)
        arms = likelihood.arms
        is_linear_mixed = is_bivariate and isinstance(likelihood, GaussianLikelihood)
        if is_linear_mixed and term_count:
            raise InputError("the BUGS model of normal longitudinal data supports no fixed terms")
        if arms and predictor.is_nested:
            raise InputError("the BUGS model of event counts does not support nested rows")
        if is_bivariate and predictor.n_coefs != 2:
            raise InputError(f"the BUGS models need 2 random terms, got {predictor.n_coefs}")

        if is_linear_mixed:
            likelihood_name = "longitudinal_normal"
        elif is_bivariate:
            likelihood_name = "longitudinal_discrete"
        else:
            likelihood_name = "events" if arms else "estimates"
        has_repeated_rows = predictor.n_rows > model.n_units and not is_linear_mixed
        return cls(
            likelihood_name=likelihood_name,
            is_bivariate=is_bivariate,
            term_count=term_count,
            is_nested=predictor.is_nested,
            has_repeated_rows=has_repeated_rows,
            is_clustered=effects.is_clustered,
            is_discrete=effects.is_discrete,
            is_marginalized=isinstance(likelihood, GaussianLikelihood)
            and not has_repeated_rows
            and (not effects.priors or ("skew" in effects.priors and "sigma" not in model.priors)),
            arms=arms,
            link_difference=LINK_DIFFERENCES[getattr(likelihood, "link_difference", None)],
            is_binomial=bool(arms) and likelihood.event_distribution.is_bounded,  # type: ignore[attr-defined]
        )


def render_model(
    template_name: str,
    model: FittableModel,
    prior_templates: Mapping[str, str],
    *,
    is_centred: bool,
    uses_crp: bool,
) -> str:
    """Render a template with the priors of `model`.

    `prior_templates` extends `PRIOR_TEMPLATES` with the peer's syntax. `is_centred` selects the
    parameterization of the atoms, and `uses_crp` selects dCRP in place of stick-breaking.
    """
    priors = {name.removesuffix("_scaled"): prior for name, prior in model.priors.items()}
    all_templates = {**PRIOR_TEMPLATES, **prior_templates}

    def format_prior(node: str, name: str | None = None, index: int = 0) -> str:
        return _format_statement(node, priors[name or node], index, all_templates)

    def format_precision(name: str) -> str:
        return f"{name}_prec" if priors[name].family == "gamma_precision" else f"1 / {name}^2"

    return TEMPLATES.get_template(template_name).render(
        TemplateContext.from_model(model)._asdict(),
        format_prior=format_prior,
        format_precision=format_precision,
        priors=priors,
        is_centred=is_centred,
        uses_crp=uses_crp,
    )


def _format_statement(node: str, prior: Prior, index: int, templates: Mapping[str, str]) -> str:
    args = [arg[index] if isinstance(arg, tuple) else arg for arg in prior.args]
    template = templates[prior.family]
    return template.format(node=node, a=args[0], b=args[-1], precision=args[-1] ** -2)


def build_data(model: FittableModel) -> dict[str, Any]:
    """Return every data node and constant that a template may reference."""
    predictor, likelihood = model.predictor, model.likelihood
    context = TemplateContext.from_model(model)
    data = {"n": model.n_units, "N": predictor.n_rows, "unit": predictor.unit_of_row + 1}
    if context.is_bivariate and isinstance(likelihood, GaussianLikelihood):
        return data | _compute_sufficient_statistics(model)
    data["Z"] = predictor.scaled_matrix[:, : predictor.n_coefs]
    data["X"] = predictor.scaled_matrix[:, predictor.n_coefs :].squeeze()
    for number, arm in enumerate(context.arms, 1):
        data[f"size{number}"] = predictor.columns[arm.size_column]
    data["exposure"] = data["one"] = np.ones(predictor.n_rows)
    for name in (*likelihood.observed_columns, "se", "exposure"):
        if name in predictor.columns:
            data[name] = predictor.columns[name]
    return data


def _compute_sufficient_statistics(model: Any) -> dict[str, Any]:
    """Reduce each subject to two independent observations, on the basis of the default priors.

    With r_i'r_i = Z_i'Z_i, r_i upper triangular, and u_i = r_i times the least-squares estimate:
    u_i ~ Normal(r_i theta_i, sigma² I),  rss ~ sigma² chi²(rows - 2 n).
    """
    predictor, residual = model.predictor, model.likelihood.pooled_residuals
    row_count = len(predictor.columns["y"])
    residual_df = row_count - 2 * model.n_units
    if residual_df <= 0:
        raise InputError(
            "the BUGS longitudinal model needs more than 2 rows per subject, "
            f"got {row_count} rows for {model.n_units} subjects"
        )
    z = predictor.scaled_matrix
    information = np.add.reduceat(z[:, :, None] * z[:, None, :], predictor.first_rows)
    information += RIDGE * np.eye(2)
    score = np.add.reduceat(z * residual[:, None], predictor.first_rows)
    offset = np.linalg.solve(information, score[:, :, None])[:, :, 0]
    cholesky_factor = np.linalg.cholesky(information, upper=True)
    u1, u2 = np.einsum("iab,ib->ai", cholesky_factor, model.likelihood.pooled_coefs + offset)
    return {
        "r11": cholesky_factor[:, 0, 0],
        "r12": cholesky_factor[:, 0, 1],
        "r22": cholesky_factor[:, 1, 1],
        "u1": u1,
        "u2": u2,
        "rss": residual @ residual - np.sum(offset * score),
        "residual_df": residual_df,
    }


def build_initial_values(
    model: FittableModel, draw: Mapping[str, np.ndarray], truncation_level: int
) -> dict[str, Any]:
    """Convert a dpzoo `draw` to BUGS initial values, with clusters numbered by decreasing size."""
    values, p = dict(draw), model.predictor.n_coefs
    inverse_basis = np.linalg.inv(model.predictor.basis)
    effects_transform = inverse_basis[:p, :p]
    coefficients = inverse_basis @ np.append(draw["mu0"], draw.get("beta", ()))
    values |= {"mu0": coefficients[:p].squeeze(), "beta": coefficients[p:].squeeze()}
    for name in draw.keys() & {"theta", "component_mean"}:
        offsets = (draw[name] - draw["mu0"]).reshape(-1, p) @ effects_transform.T
        values[name] = (coefficients[:p] + offsets).squeeze()
    if "skew" in draw:
        values["u"] = np.full(model.n_units, np.sqrt(2 / np.pi))
    if "corr" in draw:
        original_cov = draw["corr"] * np.outer(draw["tau"], draw["tau"])
        cov = effects_transform @ original_cov @ effects_transform.T
        tau = np.sqrt(np.diag(cov))
        values |= {"tau": tau, "rho": cov[0, 1] / tau.prod()}
    for name, prior in model.priors.items():
        if prior.family == "gamma_precision":
            precision = values.pop(name) ** -2
            values |= {f"{name}_prec": precision, f"log_{name}_prec": np.log(precision)}
    if model.distribution.is_clustered:
        _, first_units, labels, sizes = np.unique(
            draw["cluster"], return_index=True, return_inverse=True, return_counts=True
        )
        order = np.argsort(-sizes)
        atoms = np.full((truncation_level, *np.shape(values["mu0"])), values["mu0"])
        atoms[: len(order)] = values.get("component_mean", values["theta"])[first_units[order]]
        values |= {"z": np.argsort(order)[labels] + 1, "atom": atoms}
    unused = {"cluster", "corr", "n_clusters", "pop_mean", "pop_sd", "theta_new"}
    return {name: value for name, value in values.items() if name not in unused}


def compute_base_covariance(draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the base measure's covariance matrix, shaped (draw, coef, coef)."""
    tau = draws["tau"].reshape(len(draws["tau"]), -1)
    corr = np.where(np.eye(2), 1, draws["rho"][:, None, None]) if "rho" in draws else 1
    return corr * tau[:, :, None] * tau[:, None, :]


def convert_draws(model: FittableModel, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Convert a peer's `draws` to one chain of the monitored dpzoo variables."""
    if model.predictor.is_network:
        return {name: values[None] for name, values in draws.items()}
    basis, p = model.predictor.basis, model.predictor.n_coefs
    draw_count = len(draws["mu0"])
    beta = draws.get("beta", np.empty(0)).reshape(draw_count, len(basis) - p)
    values = dict(draws)
    for name in draws.keys() & {"mu0", "pop_mean"}:
        coefficients = np.column_stack([draws[name], beta]) @ basis.T
        values |= {name: coefficients[:, :p], "beta": coefficients[:, p:]}
    cov = basis[:p, :p] @ compute_base_covariance(draws) @ basis[:p, :p].T
    values["tau"] = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    values.setdefault("pop_mean", values["mu0"])
    shapes = model.layout.draw_shapes
    return {
        name: array.reshape(1, draw_count, *shapes[name])
        for name, array in values.items()
        if name in MONITORED_VARIABLES and array.size
    }


def select_referenced(source: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` whose names occur in `source`, outside comments."""
    identifiers = set(re.findall(r"\w+", re.sub(r"#.*", "", source)))
    return {name: value for name, value in values.items() if name in identifiers}


def list_monitors(source: str, *extra_names: str) -> list[str]:
    """List the nodes of `source` whose draws are recorded."""
    candidates = dict.fromkeys((*MONITORED_VARIABLES, "rho", *extra_names))
    return list(select_referenced(source, candidates))


def split_by_variable(labels: Sequence[str], draws: np.ndarray) -> dict[str, np.ndarray]:
    """Split a (draw, node) matrix whose columns have `labels` such as "tau" and "mu0[2]"."""
    names = np.array([label.partition("[")[0] for label in labels])
    return {
        name: draws[:, labels.index(name)] if name in labels else draws[:, names == name]
        for name in dict.fromkeys(names.tolist())
    }


def format_r_array(value: Any) -> str:
    """Format numbers or strings as R's `dump` does. JAGS reads the same format."""
    array = np.asarray(value)
    vector = f"c({', '.join(map(repr, array.ravel(order='F').tolist()))})"
    return f"structure({vector}, .Dim = c{array.shape})" if array.ndim > 1 else vector
