"""How far each model of publication bias moves the pooled effect."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.engines import sample_posterior
from dpzoo.models.errors import InputError
from dpzoo.models.frequentist.small_studies import REGRESSION_EXPONENTS, extrapolate_to_no_error
from dpzoo.models.gibbs.samplers import estimate_sweep_cost
from dpzoo.models.likelihoods.selection import (
    DEFAULT_STEPS,
    SUPPORTED_EFFECTS,
    SelectionLikelihood,
)
from dpzoo.models.likelihoods.selection_table import create_selection_table, has_p_values
from dpzoo.models.messages import Diagnostic
from dpzoo.models.model import Model
from dpzoo.models.results import Fit
from dpzoo.models.summaries import summarize_draws
from dpzoo.models.zoo import SelectionMeta

from ..estimands.fits import (
    Traces,
    convert_to_unmodified_fits,
    get_primary_fit,
    get_refit_seed,
    validate_prob,
)

_COLUMNS = [
    *("method", "estimate", "se", "lower", "upper", "shift"),
    *("direction", "selection_weight", "note"),
]
# The selection model is also fitted with its weights fixed at 1. A note is added if that estimate
# differs from the original fit's by this many posterior SDs.
_NOTABLE_DIFFERENCE = 0.25
_MEAN_PRIORS = ("mu0", "mu0_scaled", "beta", "beta_scaled")

type _Row = dict[str, Any]


def adjust_for_bias(
    fit: Traces,
    direction: str | None = None,
    *,
    steps: Sequence[Any] | float = DEFAULT_STEPS,
    prob: float = 0.95,
    seed: int | None = None,
) -> pd.DataFrame:
    """Show how far three models of publication bias move a fit's pooled effect.

    This is a sensitivity analysis. Each method rests on assumptions that the studies cannot
    confirm, so none of its rows is the corrected effect.

    Parameters
    ----------
    fit : trace, or dict of traces by name
        A meta-analysis of estimates with standard errors, or of two arms; of several, the first.
    direction : {"greater", "less"}, optional
        Whether publication favours estimates above or below no effect. By default it favours the
        side on which the studies' weighted mean lies.
    steps : float or list of float, default [0.025]
        The one-sided p-values at which the chance of publication falls, as in `SelectionMeta`.
    prob : float, default 0.95
        The probability of the intervals.
    seed : int, optional
        The seed of the selection model. By default it is the fit's.

    Returns
    -------
    pandas.DataFrame
        One row per `method`: "unadjusted" is the fit, "selection" a `SelectionMeta`, and "pet" and
        "peese" regressions on the standard error and on its square. Effects are at the means of any
        moderators, and ratios are logarithms. The columns are:

        - `estimate`, `se`, `lower`, `upper`: the posterior median, SD and credible limits or, for a
          regression, the estimate, standard error and confidence limits.
        - `shift`: `estimate` minus the unadjusted one.
        - `direction`: the direction that publication was assumed to favour.
        - `selection_weight`: the posterior median of the selection model's last weight.
        - `note`: what qualifies the row, or why it is empty.

    Examples
    --------
    >>> import dpzoo as dz
    >>> trace = dz.NormalLocation(dz.load("passive_smoking")).fit(seed=1)
    >>> dz.adjust_for_bias(trace).estimate.round(2).tolist()
    [0.22, 0.18, 0.01, 0.12]
    """
    primary = get_primary_fit(convert_to_unmodified_fits(fit))
    return tabulate_adjustments(primary, direction, validate_prob(prob), steps, seed)


def tabulate_adjustments(
    primary: Fit,
    direction: str | None,
    prob: float,
    steps: Sequence[Any] | float = DEFAULT_STEPS,
    seed: int | None = None,
    max_cost: float = math.inf,
) -> pd.DataFrame:
    """Return the table of `adjust_for_bias`.

    The selection model's row is empty if `estimate_sweep_cost` times the number of coefficients,
    to which its sweep count is roughly proportional, exceeds `max_cost`.
    """
    selection_model = create_selection_model(primary.model, steps, direction)
    likelihood = selection_model.likelihood
    assert isinstance(likelihood, SelectionLikelihood)
    unadjusted = _summarize_pooled_effect(primary, prob)
    seed = get_refit_seed(primary) if seed is None else seed
    if estimate_sweep_cost(selection_model) * len(selection_model.predictor.basis) > max_cost:
        selection = {"notes": [Diagnostic("note", "bias.too_large")], "selection_weight": math.nan}
    else:
        selection = _fit_selection_model(selection_model, primary.model, unadjusted, prob, seed)
    rows = {"unadjusted": unadjusted, "selection": selection}
    for method in REGRESSION_EXPONENTS:
        rows[method] = _fit_regression(primary.model, method, likelihood.sign, prob)
    table = pd.DataFrame([{"method": method} | row for method, row in rows.items()])
    table = table.assign(
        shift=table["estimate"] - unadjusted["estimate"],
        direction=likelihood.direction,
        note=[" ".join(map(str, notes)) for notes in table["notes"]],
    )
    result = table[_COLUMNS]
    result.attrs["scale"] = likelihood.measure.effect_name
    result.attrs["codes"] = {k: [note.code for note in row["notes"]] for k, row in rows.items()}
    return result


def can_adjust_for_bias(model: Model) -> bool:
    return has_p_values(model.likelihood) and not isinstance(model.likelihood, SelectionLikelihood)


def create_selection_model(model: Model, steps: Any, direction: str | None) -> SelectionMeta:
    """Return the selection model of `model`'s data and terms, with its priors where they apply.

    Skewed or clustered effects become normal ones, which have their own prior on tau.
    """
    if isinstance(model.likelihood, SelectionLikelihood):
        raise InputError(
            "this fit is a selection model already; pass a fit that does not adjust for bias",
            code="already_adjusted",
        )
    table = create_selection_table(model.table, model.likelihood)
    effects = model.effects if model.effects in SUPPORTED_EFFECTS else "normal"
    names = [*_MEAN_PRIORS]
    if effects == model.effects:
        names += ["df"] if model.predictor.is_nested else ["df", "tau"]
    specs = SelectionMeta.parameter_specs
    priors = {k: p for k, p in model.priors.items() if k in names and type(p) in specs[k].families}
    options = {name: model.resolved_options[name] for name in ("fixed", "basis")}
    return SelectionMeta(table, effects, priors, steps=steps, direction=direction, **options)


def _summarize_pooled_effect(fit: Fit, prob: float) -> _Row:
    """Summarize the mean effect at the moderators' means, on the classical estimates' scale."""
    likelihood, beta = fit.model.likelihood, fit.model.layout.get_parameter(fit.posterior, "beta")
    draws = fit.model.layout.get_parameter(fit.posterior, "pop_mean")
    draws = draws + beta @ fit.model.predictor.fixed_matrix.mean(axis=0)
    if likelihood.classical_estimates[1].inverse_link is not likelihood.measure.inverse_link:
        draws = likelihood.measure.inverse_link(draws)
    summary = summarize_draws(draws, prob)
    return {
        "estimate": summary.median,
        "se": summary.sd,
        "lower": summary.lower,
        "upper": summary.upper,
        "notes": list(fit.diagnostics),
    }


def _fit_selection_model(
    model: SelectionMeta, original: Model, unadjusted: _Row, prob: float, seed: int
) -> _Row:
    fit = sample_posterior(model, seed=seed)
    row = _summarize_pooled_effect(fit, prob)
    weights = np.atleast_3d(fit.posterior["selection_weight"])[..., -1]
    row["selection_weight"] = float(np.median(weights))
    row["notes"] += [
        note for note in model.notes if note.code in ("bias.empty_interval", "bias.dependent_rows")
    ]
    # Part of the shift may come from the normal approximation of counts, or from another G.
    is_same_model = not original.likelihood.arms and model.n_units == original.n_units
    if not (is_same_model and model.effects == original.effects):
        baseline = sample_posterior(model.replace(priors={"selection_weight": 1}), seed=seed)
        estimate = _summarize_pooled_effect(baseline, prob)["estimate"]
        if abs(estimate - unadjusted["estimate"]) > _NOTABLE_DIFFERENCE * unadjusted["se"]:
            fields = {"estimate": estimate, "measure": model.likelihood.measure}
            row["notes"].append(Diagnostic("note", "bias.other_baseline", fields))
    return row


def _fit_regression(model: Model, method: str, sign: float, prob: float) -> _Row:
    try:
        pooled = extrapolate_to_no_error(model.likelihood, method)
    except InputError:
        return {"notes": [Diagnostic("note", "bias.no_regression")]}
    contrast = np.append(model.predictor.expansion.matrix.mean(axis=0), 0.0)
    estimate, lower, upper = pooled.compute_confidence_interval(prob, contrast)
    is_opposite = sign * pooled.coefs[-1] < 0
    return {
        "estimate": estimate,
        "se": math.sqrt(contrast @ pooled.cov @ contrast),
        "lower": lower,
        "upper": upper,
        "notes": [Diagnostic("note", "bias.opposite_slope")] if is_opposite else [],
    }
