"""Sensitivity analysis by refitting with other priors and without each unit."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.engines import is_compiled, sample_posterior
from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.gibbs.samplers import estimate_sweep_cost
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model
from dpzoo.models.predictors.covariates import CovariatePoint
from dpzoo.models.progress import show_progress
from dpzoo.models.results import Fit

from ..estimands.estimand_sets import build_estimand_sets
from ..estimands.fits import (
    Fits,
    Traces,
    convert_to_fits,
    convert_to_unmodified_fits,
    get_largest_fit,
    is_named_collection,
    validate_prob,
)
from ..estimands.quantities import Quantity
from ..estimands.summary_columns import compute_summary_columns
from ..formatting.display import DisplayLabels
from .leave_out import LeaveOutReweighter, create_leave_out_reweighter
from .result import Sensitivity
from .reweighting import reweight_fit
from .variants import RHO_CHECK, Variant, iter_variants

ALPHAS = (1, 2, 4, 9, 20)
DFS = (3, 10, 30)
RHOS = (0, 0.3, 0.6, 0.9)
_SAMPLING_OPTIONS = ("engine", "draws", "chains", "thin", "simulation_mode")
# The budget for rerunning borderline refits, in units of `estimate_sweep_cost` (about 1 µs).
_MAX_RERUN_COST = 1e6
_FULL_RUN_SWEEPS = 20_000

type _Row = dict[str, Any]


def sensitivity(
    models: Model | Mapping[str, Model] | Traces,
    alphas: Sequence[Any] = ALPHAS,
    tau_priors: Sequence[Any] | None = None,
    leave_out: bool = True,
    *,
    dfs: Sequence[Any] = DFS,
    rhos: Sequence[Any] = RHOS,
    baselines: bool = True,
    at: CovariatePoint | None = None,
    prob: float = 0.95,
    seed: int | None = None,
    **sampling: Any,
) -> Sensitivity:
    """Refit with other priors, and without each unit, one change at a time.

    Parameters
    ----------
    models : model or trace, or dict of either by name
        Models of the same data. The first is primary.
    alphas : sequence, default (1, 2, 4, 9, 20)
        Values or priors to try for `alpha`, under DP and mixture effects.
    tau_priors : sequence, optional
        Values or priors to try for `tau`. The default is the model's prior at half and twice its
        scale, a half-normal and a half-Cauchy of the same scale and, for log ratios,
        `gamma_precision(0.001, 0.001)`. A common effect has no `tau`; its prior on `mu0`, like any
        mixture prior, is tried with the SDs halved and doubled.
    leave_out : bool, default True
        Whether to leave out each study or subject in turn, with the priors unchanged. From 10
        units on, the draws are reweighted as in leave-one-out cross-validation, and a unit is
        refitted only if its weights or the resulting effective sample sizes fail their checks.
    dfs : sequence, default (3, 10, 30)
        Values or priors to try for the degrees of freedom of t and skew-t effects.
    rhos : sequence of float, default (0, 0.3, 0.6, 0.9)
        Values to try for `rho`, if a study has several estimates of unknown covariance.
    baselines : bool, default True
        Whether to try independent baselines, for event counts in two arms.
    at : dict, data frame or list of records, optional
        The covariate values of the conclusions, as in `predict`.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    seed : int, optional
        The seed of all fits and refits.
    **sampling
        `engine`, `draws`, `chains` and `thin`, as in `fit`. With `simulation_mode=True`, a refit is
        a short run or an importance reweighting of the original draws, and borderline refits are
        rerun in full, within a budget of a few seconds. Either way, the estimands need the bulk and
        tail ESS of a fit.

    Returns
    -------
    Sensitivity
        `sentences` states the conclusions. `table` has one row per `check`, `setting`, `method`
        and `estimand`, with the posterior summaries of `compare` and these columns:

        - `n_clusters`: the posterior mean number of clusters.
        - `conclusion`: whether the interval is "above" or "below" no effect, or "includes" it.
        - `changed`: whether `conclusion` differs from that of the original fit.
        - `borderline`: whether Monte Carlo error could change `conclusion`.
        - `problem`: why the refit failed or did not converge, if it did.
        - `reweighted`: whether the row is from importance weights instead of a refit.
    """
    validate_prob(prob)
    for name in sampling:
        if name not in _SAMPLING_OPTIONS:
            raise InputError(
                f"sensitivity takes no {name}; {suggest_name(name, _SAMPLING_OPTIONS)}",
                code="unknown_option",
            )
    sampling["check_tails"] = True  # every row reports the limits of a credible interval
    inputs = _convert_to_named_inputs(models)
    original_models = {
        name: source if isinstance(source, Model) else source.model
        for name, source in inputs.items()
    }
    shape_priors = {"alpha": alphas, "df": dfs}
    variants = list(
        iter_variants(original_models, shape_priors, tau_priors, rhos, baselines, leave_out)
    )
    estimand_set = build_estimand_sets(list(original_models.values()), at)[0]
    fits = convert_to_fits(
        {
            name: source
            if isinstance(source, Fit)
            else sample_posterior(source, seed=seed, **sampling)
            for name, source in inputs.items()
        }
    )

    quantities = {target.quantity.name: target.quantity for target in estimand_set.target_estimands}
    titles = {target.quantity.name: target.title for target in estimand_set.target_estimands}
    target_names = tuple(quantities)
    for quantity in _list_coefficients(get_largest_fit(fits)):
        if quantity.name not in target_names:
            quantities[quantity.name] = quantity
            titles[quantity.name] = " of ".join(filter(None, [quantity.variable, quantity.label]))

    refit_variant = partial(_refit_variant, fits, quantities.values(), prob)
    root_seed = np.random.SeedSequence(seed, spawn_key=(2**16,))
    seeds = root_seed.spawn(len(variants))
    reweighters = {
        name: create_leave_out_reweighter(fit, sampling, *root_seed.spawn(1))
        for name, fit in fits.items()
        if leave_out
    }
    variant_rows = []
    with (
        show_progress("Refitting", len(variants)) as task,
        ThreadPoolExecutor(_count_workers(sampling)) as executor,
    ):
        for rows in executor.map(partial(refit_variant, reweighters, sampling), variants, seeds):
            variant_rows.append(rows)
            task.advance_by()
    if sampling.get("simulation_mode"):
        full_sampling = sampling | {"simulation_mode": False}
        for i in _select_reruns(variant_rows, target_names, fits):
            variant_rows[i] = refit_variant({}, full_sampling, variants[i], seeds[i])

    table = pd.DataFrame(chain.from_iterable(variant_rows))
    measures = {name: quantity.measure for name, quantity in quantities.items()}
    return Sensitivity(
        table, target_names, DisplayLabels.from_model(estimand_set.model), prob, measures, titles
    )


def _convert_to_named_inputs(models: Any) -> dict[str, Model | Fit]:
    if isinstance(models, Model):
        return {models.effects: models}
    is_nonempty_mapping = is_named_collection(models) and len(models) > 0
    if is_nonempty_mapping and all(isinstance(model, Model) for model in models.values()):
        return dict(models)
    return dict(convert_to_unmodified_fits(models))


def _list_coefficients(fit: Fit) -> list[Quantity]:
    """List the coefficients, without the intercept unless there are no others."""
    estimands = list(fit.iter_estimands("beta", "pop_mean", "mu0"))
    slopes = [estimand for estimand in estimands if estimand.element not in ("", "intercept")]
    return [Quantity.from_estimand(fit.model, estimand) for estimand in slopes or estimands]


def _refit_variant(
    fits: Fits,
    quantities: Collection[Quantity],
    prob: float,
    reweighters: Mapping[str, LeaveOutReweighter | None],
    sampling: Mapping[str, Any],
    variant: Variant,
    seed: np.random.SeedSequence,
) -> list[_Row]:
    """Fit `variant`, and return a table row for each quantity that its original fit has."""
    original_fit = fits[variant.method]
    key_columns = {"check": variant.check, "setting": variant.setting, "method": variant.method}
    quantities = [quantity for quantity in quantities if quantity.is_defined_for(original_fit)]
    try:
        model = variant.create_model()
    except InputError as error:
        return [
            key_columns | _create_failure_row(quantity.name, str(error)) for quantity in quantities
        ]
    fit = None
    if variant.unit is not None:
        if reweighter := reweighters.get(variant.method):
            fit = reweighter.reweight_without(variant.unit, model, seed)
    elif variant.check != RHO_CHECK:
        if model.priors == original_fit.model.priors:
            fit = original_fit
        elif sampling.get("simulation_mode"):
            fit = reweight_fit(original_fit, model, seed)
    is_reweighted = fit is not None and fit is not original_fit
    if fit is None:
        fit = sample_posterior(model, seed=seed, **sampling)
    rows = (_summarize_refit(fit, original_fit, quantity, prob) for quantity in quantities)
    return [key_columns | row | {"reweighted": is_reweighted} for row in rows]


def _select_reruns(
    variant_rows: Sequence[list[_Row]], target_names: Collection[str], fits: Fits
) -> Iterator[int]:
    """Yield the indices of the short refits to rerun in full.

    These are all that did not converge and, within `_MAX_RERUN_COST`, the borderline ones, changed
    conclusions first. A conclusion that is borderline in the original fit causes no rerun.
    """
    table = pd.DataFrame({"refit": i} | row for i, rows in enumerate(variant_rows) for row in rows)
    table = table[table["estimand"].isin(target_names)].dropna(subset="median")
    unconverged = table.loc[table["problem"] != "", "refit"].unique()
    yield from unconverged
    original_is_borderline = table.groupby(["estimand", "method"])["borderline"].transform("first")
    candidates = table[
        table["borderline"] & ~original_is_borderline & ~table["refit"].isin(unconverged)
    ]
    candidates = candidates.sort_values("changed", ascending=False, kind="stable")
    candidates = candidates.drop_duplicates("refit")
    costs = [
        _FULL_RUN_SWEEPS * estimate_sweep_cost(fits[name].model) for name in candidates["method"]
    ]
    yield from candidates["refit"][np.cumsum(costs) <= _MAX_RERUN_COST]


def _summarize_refit(fit: Fit, original_fit: Fit, quantity: Quantity, prob: float) -> _Row:
    if not quantity.is_defined_for(fit):
        return _create_failure_row(quantity.name, "this term has no data left")
    conclusion = quantity.classify_interval(fit, prob)
    has_changed = conclusion != _classify_original(original_fit, quantity, prob)
    is_clustered = fit.model.distribution.is_clustered
    return {
        "estimand": quantity.name,
        **compute_summary_columns(fit, quantity, prob),
        "n_clusters": fit.posterior["n_clusters"].mean() if is_clustered else math.nan,
        "conclusion": conclusion,
        "changed": has_changed,
        "borderline": quantity.is_borderline(fit, prob)
        or (has_changed and quantity.is_borderline(original_fit, prob)),
        "problem": " ".join(map(str, fit.diagnostics)),
    }


@memoize_per_instance
def _classify_original(fit: Fit, quantity: Quantity, prob: float) -> str:
    return quantity.classify_interval(fit, prob)


def _create_failure_row(estimand: str, reason: str) -> _Row:
    return {
        "estimand": estimand,
        "conclusion": "",
        "changed": False,
        "borderline": False,
        "problem": reason,
        "reweighted": False,
    }


def _count_workers(sampling: Mapping[str, Any]) -> int:
    """Count the refits that can run concurrently on the cores that their chains leave idle."""
    if not is_compiled(**sampling):
        return 1
    threads_per_refit = 1 if sampling.get("simulation_mode") else max(sampling.get("chains", 4), 1)
    return max((os.cpu_count() or 1) // threads_per_refit, 1)
