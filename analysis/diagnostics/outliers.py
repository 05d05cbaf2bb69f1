"""Outlying and influential studies, by case-deletion diagnostics of the REML fit."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.frequentist import GLSFit, MetaRegressionData, compute_t_quantile
from dpzoo.models.frequentist.inference import pool_with_safeguard
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model

from ..estimands.fits import Traces, convert_to_fits, get_primary_fit
from ..formatting.display import format_interval, format_list
from ..formatting.model_descriptions import describe_likelihood
from .regression_data import build_regression_data

OUTLIER_CHECK = "the check for outliers"
_FAMILYWISE_ERROR_RATE = 0.02
_GROSS_OUTLIER_THRESHOLD = 20  # in robust SDs from the median
_MIN_REFITS, _MAX_REFITS = 3, 100
_MAX_REFIT_COST = 200_000  # refits times the size of the design matrix


class DeletionDiagnostics(NamedTuple):
    """Columns of the `outliers` table; NaN where the remaining studies cannot be fitted."""

    residual: np.ndarray
    without: np.ndarray
    shift: np.ndarray
    outlier: np.ndarray


def outliers(traces: Traces) -> pd.DataFrame:
    """Compute outlier and influence diagnostics for each study.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits to the same data. The first supplies the moderators.

    Returns
    -------
    pandas.DataFrame
        One row per unit. A longitudinal model has only the last of these columns:

        - `residual`: the studentized residual from the REML fit to the other studies.
        - `without`: that fit's pooled effect, at the means of the moderators.
        - `shift`: the change in the pooled effect due to the study, in that fit's standard errors.
        - `outlier`: whether the residual is significant at 2% after Bonferroni correction, or the
          estimate is 20 robust SDs from the median.
        - `influential`: whether `shift` exceeds 1 in absolute value.
        - `t_weight`: for the first fit with t or skew-t effects, the posterior mean of its
          `weight`, which is usually about 1 and much smaller for an outlier.
    """
    fits = convert_to_fits(traces)
    primary_fit = get_primary_fit(fits)
    model = primary_fit.model
    table = pd.DataFrame(index=pd.Index(primary_fit.unit_labels, name=model.unit))
    data = _build_data(model)
    if data is not None:
        deletions = _compute_deletion_diagnostics(model)
        table = table.assign(**deletions._asdict(), influential=np.abs(deletions.shift) > 1)
        table.attrs["pooled"] = float(data.reml_fit.coefs[0])
    for fit in fits.values():
        if fit.model.distribution.has_unit_weights:
            table["t_weight"] = fit.posterior["weight"].mean(axis=(0, 1))
            break
    return table


def find_outlier_labels(model: Model) -> list[str]:
    """Return the labels of the outlying studies, by decreasing absolute residual."""
    return [str(model.predictor.labels[i]) for i in _find_outlier_indices(model)]


def format_outlier_warning(model: Model, prob: float = 0.95) -> str | None:
    """Name any outliers, and give the REML estimate with and without them."""
    data, indices = _build_data(model), _find_outlier_indices(model)
    if data is None or not indices:
        return None
    singular, plural = describe_likelihood(model.likelihood).unit_nouns
    labels = format_list(map(repr, find_outlier_labels(model)), 4)
    if len(indices) == 1:
        residual = abs(_compute_deletion_diagnostics(model).residual[indices[0]])
        decimals = 1 if residual < 100 else 0
        text = (
            f"The {singular} {labels} lies far from the others "
            f"(studentised residual {residual:,.{decimals}f}): check its data."
        )
    else:
        text = f"The {plural} {labels} lie far from the others: check their data."
    remaining = data.select_studies(~np.isin(np.arange(data.n_studies), indices))
    if not remaining.is_estimable:
        return text
    pronoun = "it" if len(indices) == 1 else "them"
    return (
        f"{text} REML gives {_format_reml_estimate(data, prob)} with {pronoun} and "
        f"{_format_reml_estimate(remaining, prob)} without."
    )


@memoize_per_instance
def _build_data(model: Model) -> MetaRegressionData | None:
    """Return the regression data, with risk differences untransformed as in `classical`."""
    if (data := build_regression_data(model)) is None:
        return None
    (y, se, _), measure = model.likelihood.classical_estimates
    if measure.inverse_link is data.measure.inverse_link:
        return data
    return replace(data, y=y, variance=se**2, measure=measure)


def _format_reml_estimate(data: MetaRegressionData, prob: float) -> str:
    return format_interval(
        data.measure, *pool_with_safeguard(data).compute_confidence_interval(prob)
    )


def _find_outlier_indices(model: Model) -> list[int]:
    if _build_data(model) is None:
        return []
    deletions = _compute_deletion_diagnostics(model)
    return [int(i) for i in np.argsort(-np.abs(deletions.residual)) if deletions.outlier[i]]


@memoize_per_instance
def _compute_deletion_diagnostics(model: Model) -> DeletionDiagnostics:
    """Delete each study with the variances fixed. Then, within `_MAX_REFIT_COST`, repeat the
    deletions with the largest residuals, re-estimating the variances."""
    data = _build_data(model)
    assert data is not None
    study_count, full_fit = data.n_studies, data.reml_fit
    residual, deleted_estimate, deleted_se = np.full((3, study_count), np.nan)
    if study_count > 2:
        residual, deleted_estimate, deleted_se = _delete_with_fixed_variances(data, full_fit)
        refit_count = int(np.clip(_MAX_REFIT_COST // data.design.size, _MIN_REFITS, _MAX_REFITS))
        for i in np.argsort(-np.abs(residual))[:refit_count]:
            residual[i], deleted_estimate[i], deleted_se[i] = _delete_and_refit(data, int(i))
    df = max(data.between_study_df - 1, 1)
    critical_value = compute_t_quantile(df, 1 - _FAMILYWISE_ERROR_RATE / (2 * study_count))
    is_outlier = (np.abs(residual) > critical_value) | _find_gross_outliers(data)
    standardized_shift = (full_fit.coefs[0] - deleted_estimate) / deleted_se
    return DeletionDiagnostics(residual, deleted_estimate, standardized_shift, is_outlier)


def _delete_with_fixed_variances(data: MetaRegressionData, fit: GLSFit) -> tuple[np.ndarray, ...]:
    """Compute each study's residual, and the intercept and its standard error without the study.

    Deletion is equivalent to the mean-shift model. With z the indicator of the study's rows, the
    shift has score z'Py and precision z'Pz.
    """
    zwz = data.sum_by_study(fit.apply_precision(np.ones(len(data.y))))
    zwx = data.sum_by_study(fit.wx.T)
    influence = zwx @ fit.cov
    precision = zwz - (influence * zwx).sum(axis=1)
    precision[precision < 1e-9 * zwz] = np.nan
    score = data.sum_by_study(fit.py)
    intercept = fit.coefs[0] - influence[:, 0] * score / precision
    se = np.sqrt(fit.cov[0, 0] + influence[:, 0] ** 2 / precision)
    return score / np.sqrt(precision), intercept, se


def _delete_and_refit(data: MetaRegressionData, study: int) -> tuple[float, float, float]:
    """Compute the residual of `study`, and the REML intercept and its standard error without it."""
    is_deleted = np.arange(data.n_studies) == study
    remaining = data.select_studies(~is_deleted)
    if not remaining.is_estimable:
        return math.nan, math.nan, math.nan
    fit = remaining.reml_fit
    deleted = data.select_studies(is_deleted).aggregate_by_study(fit.variances[1])
    x = deleted.design[0]
    predictive_variance = deleted.variance[0] + fit.variances[0] + x @ fit.cov @ x
    residual = (deleted.y[0] - x @ fit.coefs) / math.sqrt(predictive_variance)
    return residual, fit.coefs[0], math.sqrt(fit.cov[0, 0])


def _find_gross_outliers(data: MetaRegressionData) -> np.ndarray:
    """Flag studies far from the median. Two values such as -99 mask each other's residuals."""
    if data.n_studies < 5 or data.design.shape[1] > 1:
        return np.zeros(data.n_studies, bool)
    study_means = data.aggregate_by_study()
    deviation = np.abs(study_means.y - np.median(study_means.y))
    robust_sd = np.sort(deviation)[data.n_studies // 2] / 0.6745
    threshold = _GROSS_OUTLIER_THRESHOLD * np.sqrt(robust_sd**2 + study_means.variance)
    return (deviation > threshold) & (robust_sd > 0)
