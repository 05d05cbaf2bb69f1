"""The frequentist estimates of a meta-analysis, as a table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.frequentist import ESTIMATOR_LABELS
from dpzoo.models.frequentist.inference import compute_prediction_limits, run_homogeneity_test
from dpzoo.models.io import tidy
from dpzoo.models.model import Model
from dpzoo.models.zoo import MODELS

from .classical_estimators import (
    ALL_ESTIMATORS,
    COMMON_EFFECT_ESTIMATORS,
    get_classical_data,
    pool_classically,
)
from .fits import reject_network, validate_prob

_COLUMNS = [
    "estimator",
    "term",
    "estimate",
    "lower",
    "upper",
    "tau",
    "tau_within",
    "i2",
    "q",
    "note",
    "q_p_value",
    "df",
    "prediction_lower",
    "prediction_upper",
]


def classical(
    data: Any, prob: float = 0.95, *, estimators: str | Sequence[str] | None = None, **options: Any
) -> pd.DataFrame:
    """Compute the frequentist estimates of a meta-analysis.

    Estimates are on the fitted scale, so ratios are logarithms. A table of counts with an empty
    cell has 0.5 added to each cell.

    Parameters
    ----------
    data : table, model or trace
        Studies with standard errors or event counts.
    prob : float, default 0.95
        The confidence level.
    estimators : str or list of str, optional
        "all", or any of "mh" (Mantel-Haenszel), "peto", "common" (inverse variance), "dl"
        (DerSimonian-Laird), "reml" (with the Hartung-Knapp interval) and "reml_modified" (that
        interval with a scale factor of at least 1, as in reports). The default is "common", "dl"
        and "reml". Only events in two arms without moderators have "mh", and for odds ratios
        "peto"; these two add nothing to empty cells. If a study has several rows, the default also
        has "robust": REML with the CR2 cluster-robust interval.
    **options
        Keyword arguments of the model, such as `fixed`, `measure` and `rho`.

    Returns
    -------
    pandas.DataFrame
        One row per `estimator` and, with moderators, per `term`. The columns are `estimate`,
        `lower`, `upper`, `tau`, `i2` (from 0 to 100), `q` (Cochran's) and `q_p_value`, and without
        moderators `prediction_lower` and `prediction_upper`. If a study has several rows, there are
        also `tau_within`, the interval's degrees of freedom `df`, and a `note` on how the estimator
        treats those rows.

    Examples
    --------
    >>> import dpzoo as dz
    >>> dz.classical(dz.load("bcg")).estimate.round(3).tolist()
    [-0.436, -0.747, -0.745]
    """
    validate_prob(prob)
    model = _resolve_model(data, options)
    reject_network(model)
    studies = get_classical_data(model)
    if studies.n_studies < 2:
        raise InputError(
            "the classical estimators need at least 2 studies, not 1", code="single_study"
        )
    if isinstance(estimators, str):
        estimators = ALL_ESTIMATORS if estimators == "all" else [estimators]
    results = pool_classically(model, estimators or ESTIMATOR_LABELS)
    if estimators is not ALL_ESTIMATORS and (missing := set(estimators or ()) - results.keys()):
        requirement = "events in two arms and no moderators, and 'peto' needs odds ratios"
        if min(missing) == "robust":
            requirement = "a study with several rows"
        raise InputError(
            f"the estimator {min(missing)!r} needs {requirement}", code="inapplicable_estimator"
        )
    terms = ["intercept", *model.predictor.terms]
    p_value, rows = run_homogeneity_test(studies).p_value, []
    for estimator, pooled in results.items():
        heterogeneity = (pooled.tau, pooled.tau_within, pooled.i2, pooled.q, pooled.note, p_value)
        for term, design_row in zip(terms, np.eye(len(terms)), strict=True):
            limits = pooled.compute_confidence_interval(prob, design_row)
            df, prediction = pooled.compute_df(design_row), (math.nan, math.nan)
            if estimator not in COMMON_EFFECT_ESTIMATORS:
                prediction = compute_prediction_limits(pooled, prob, design_row)
            rows.append((estimator, term, *limits, *heterogeneity, df, *prediction))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table = table.drop(columns="term" if len(terms) == 1 else _COLUMNS[-2:])
    if not studies.is_nested:
        table = table.drop(columns=["tau_within", "note", "df"])
    table.attrs["scale"] = studies.measure.effect_name
    return table


def _resolve_model(data: Any, options: dict[str, Any]) -> Model:
    # Imported here because xarray is slow to load.
    from xarray import DataTree

    from dpzoo.models.traces.reconstruction import model_of

    if isinstance(data, DataTree | Model):
        model = data if isinstance(data, Model) else model_of(data)
        return model.replace(**options) if options else model
    table = tidy(data, columns=options.pop("columns", None), fixed=options.get("fixed"))
    return MODELS[table.model](table, **options)
