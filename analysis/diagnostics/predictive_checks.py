"""Posterior predictive checks: statistics of replicated data sets against the observed ones.

A replicate keeps the design (arm sizes and baseline risks, standard errors, visits) and draws new
effects from the fitted G. Conditional on each unit's fitted effect, any G would pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.measures import Measure
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.replicates import draw_replicates
from dpzoo.models.results import Fit

from ..estimands.fits import Fits, Traces, convert_to_fits, get_primary_fit
from ..formatting.display import format_list, get_fit_title

_TAIL_THRESHOLD = 0.005  # a check fails if its p-value is this close to 0 or 1
_MIN_REPLICATES, _MAX_REPLICATES = 200, 2_000
_TARGET_ARRAY_SIZE, _MAX_ARRAY_SIZE = 500_000, 8_000_000  # replicates times rows


class ReplicatedQuantity(NamedTuple):
    """A value for each of `labels`: `observed` is (label,) and `replicated` (replicate, label)."""

    observed: np.ndarray
    replicated: np.ndarray
    measure: Measure | None
    labels: np.ndarray


class _CheckResult(NamedTuple):
    """A row of the `predictive_checks` table."""

    observed: float
    lower: float
    upper: float
    p_value: float
    failed: bool


def _compute_skewness(values: np.ndarray) -> np.ndarray:
    """Compute the skewness along the last axis; 0 for constant values, where SciPy gives NaN."""
    centered = values - values.mean(axis=-1, keepdims=True)
    z = centered / np.maximum(centered.std(axis=-1, keepdims=True), 1e-100)
    return (z * z * z).mean(axis=-1)


_STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "smallest": lambda values: values.min(axis=-1),
    "largest": lambda values: values.max(axis=-1),
    "SD": lambda values: values.std(axis=-1, ddof=1),
    "skewness": _compute_skewness,
}
_MIN_VALUE_COUNTS = {"SD": 2, "skewness": 3}
_EXTREME_STATISTICS = ("smallest", "largest")


def predictive_checks(traces: Traces, seed: int = 0) -> pd.DataFrame:
    """Compute posterior predictive p-values, with new units drawn from the fitted G.

    Parameters
    ----------
    traces : trace, or dict of traces by name
        Fits to the same data. A name becomes the `method`.
    seed : int, default 0
        The seed of the replicated data sets.

    Returns
    -------
    pandas.DataFrame
        One row per (`quantity`, `statistic`, `method`), with these columns:

        - `observed`: the statistic of the data.
        - `lower`, `upper`: the central 95% interval of the replicated statistics.
        - `p_value`: P(replicated > observed), with ties counted as one half.
        - `failed`: whether `p_value` is within 0.005 of 0 or 1, so that the model does not
          reproduce this feature of the data.
    """
    fits = convert_to_fits(traces)
    results = {name: _run_checks(fit, seed) for name, fit in fits.items()}
    check_keys = next(iter(results.values()))
    rows = {(*key, name): results[name][key] for key in check_keys for name in fits}
    index = pd.MultiIndex.from_tuples(rows, names=["quantity", "statistic", "method"])
    return pd.DataFrame(list(rows.values()), index)


def format_predictive_warning(fits: Fits, include_details: bool = True) -> str | None:
    """Describe the check that the most fits fail, and any unit more extreme than its replicates.

    A secondary fit whose tails are longer than those of the data is not reported.
    """
    primary_fit = get_primary_fit(fits)
    failed_fits: dict[tuple[str, str, bool], list[str]] = {}
    for name, fit in fits.items():
        for (quantity, statistic), result in _run_checks(fit, 0).items():
            is_outlying = statistic == ("largest" if result.p_value < 0.5 else "smallest")
            has_longer_tails = statistic in _EXTREME_STATISTICS and not is_outlying
            if result.failed and (fit is primary_fit or not has_longer_tails):
                failed_fits.setdefault((quantity, statistic, is_outlying), []).append(name)
    if not failed_fits:
        return None
    primary_name = next(iter(fits))
    worst_check = max(
        failed_fits,
        key=lambda key: (primary_name in failed_fits[key], len(failed_fits[key]), key[2]),
    )
    text = (
        f"A predictive check fails with {format_list(map(get_fit_title, failed_fits[worst_check]))}"
    )
    if not include_details:
        return f"{text}."
    text += f": replicated data seldom match the {_format_statistic(primary_fit, *worst_check)}."
    passing_fits = [get_fit_title(name) for name, fit in fits.items() if not has_failed_check(fit)]
    if passing_fits:
        text += f" With {format_list(passing_fits)} every check passes."
    return text


def has_failed_check(fit: Fit) -> bool:
    return any(result.failed for result in _run_checks(fit, 0).values())


def _format_statistic(fit: Fit, quantity: str, statistic: str, is_outlying: bool) -> str:
    if statistic not in _EXTREME_STATISTICS:
        return f"{statistic} of the {quantity}"
    if not is_outlying:
        return f"{statistic} {quantity}"
    values = replicate_quantities(fit)[quantity]
    label = values.labels[values.observed == _STATISTICS[statistic](values.observed)][0]
    return f"{statistic} {quantity}, that of {str(label)!r}"


def replicate_quantities(fit: Fit, seed: int = 0) -> dict[str, ReplicatedQuantity]:
    """Replicate the studies' observed effects, or the subjects' means, slopes and residual SDs."""
    return _draw_replicated_quantities(fit, seed)


@memoize_per_instance
def _draw_replicated_quantities(fit: Fit, seed: int) -> dict[str, ReplicatedQuantity]:
    predictor, likelihood = fit.model.predictor, fit.model.likelihood
    min_count = np.clip(_MAX_ARRAY_SIZE // predictor.n_rows, 10, _MIN_REPLICATES)
    replicate_count = int(
        np.clip(_TARGET_ARRAY_SIZE // predictor.n_rows, min_count, _MAX_REPLICATES)
    )
    replicates = draw_replicates(fit, np.random.default_rng(seed), replicate_count)
    if predictor.coef_dims:
        return _fit_subject_lines(fit, np.vstack([likelihood.data["y"], replicates["y"]]))
    effects = ReplicatedQuantity(
        likelihood.compute_estimates().y,
        likelihood.compute_estimates(replicates).y,
        likelihood.measure,
        predictor.labels[predictor.unit_of_row],
    )
    return {f"observed {likelihood.measure.effect_name}": effects}


def _fit_subject_lines(fit: Fit, y: np.ndarray) -> dict[str, ReplicatedQuantity]:
    """Regress each subject's `y` on time. Row 0 of `y` is observed, and the rest are replicates."""
    predictor = fit.model.predictor
    subject, time = predictor.unit_of_row, predictor.columns["time"]
    visit_count = np.bincount(subject)

    def sum_by_subject(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, visit_count.cumsum() - visit_count, axis=-1)

    mean = sum_by_subject(y) / visit_count
    centered_y = y - mean[:, subject]
    centered_time = time - (sum_by_subject(time) / visit_count)[subject]
    time_sum_squares = sum_by_subject(centered_time**2)
    has_slope = time_sum_squares > 1e-12 * time.var()
    slope = sum_by_subject(centered_y * centered_time) / np.where(
        has_slope, time_sum_squares, np.inf
    )
    residual_df = visit_count - 1 - has_slope
    residuals = centered_y - slope[:, subject] * centered_time
    residual_sd = np.sqrt(sum_by_subject(residuals**2) / np.maximum(residual_df, 1))
    quantities = {
        "subject's mean": (mean, visit_count > 0),
        "subject's slope": (slope, has_slope),
        "subject's scatter": (residual_sd, residual_df > 0),
    }
    return {
        name: ReplicatedQuantity(values[0, mask], values[1:, mask], None, predictor.labels[mask])
        for name, (values, mask) in quantities.items()
        if mask.sum() > 1
    }


@memoize_per_instance
def _run_checks(fit: Fit, seed: int) -> dict[tuple[str, str], _CheckResult]:
    """Return the result for each (quantity, statistic)."""
    return {
        (quantity, statistic): _compare_with_replicates(
            float(compute_statistic(values.observed)), compute_statistic(values.replicated)
        )
        for quantity, values in replicate_quantities(fit, seed).items()
        for statistic, compute_statistic in _STATISTICS.items()
        if len(values.observed) >= _MIN_VALUE_COUNTS.get(statistic, 1)
    }


def _compare_with_replicates(observed: float, replicated: np.ndarray) -> _CheckResult:
    lower, upper = np.quantile(replicated, [0.025, 0.975])
    is_tied = np.isclose(replicated, observed, rtol=1e-12, atol=0)
    p_value = (1 + np.where(is_tied, 0, np.sign(replicated - observed)).mean()) / 2
    failed = min(p_value, 1 - p_value) + 0.5 / len(replicated) < _TAIL_THRESHOLD
    return _CheckResult(observed, lower, upper, p_value, bool(failed))
