"""The columns that every table of posterior summaries has."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.diagnostics.statistics import (
    MIN_DRAWS,
    compute_chain_statistics,
    compute_mcse_mean,
    compute_mcse_sd,
)
from dpzoo.models.measures import Measure
from dpzoo.models.results import Fit

from .quantities import UNITLESS_MEASURE, Quantity

_UNIDENTIFIED_NOTE = "rests on the prior alone"
_UNCONVERGED_NOTE = "too few effective draws; increase thin"
_INFINITE_VARIANCE_NOTE = "no finite posterior variance"


def compute_summary_columns(fit: Fit, quantity: Quantity, prob: float) -> dict[str, Any]:
    """Summarize `quantity` on the fitted and reporting scales, with Monte Carlo errors."""
    summary, draws = quantity.summarize_posterior(fit, prob), quantity.compute_draws(fit)
    row = add_reporting_scale(summary._asdict(), quantity.measure)
    has_mcse = summary.sd > 0 and fit.shape[1] >= MIN_DRAWS and np.ptp(draws) > 0
    row["mcse_mean"] = compute_mcse_mean(draws) if has_mcse else math.nan
    row["mcse_sd"] = compute_mcse_sd(draws) if has_mcse else math.nan
    return row


def compute_diagnostic_columns(fit: Fit, quantity: Quantity) -> dict[str, Any]:
    """Compute R-hat and the effective sample sizes, and the `note` on missing values."""
    if not fit.is_identified(quantity.variable):
        note = _UNIDENTIFIED_NOTE
    elif quantity.is_unconverged(fit):
        note = _UNCONVERGED_NOTE
    elif quantity.has_infinite_variance(fit):
        note = _INFINITE_VARIANCE_NOTE
    else:
        note = ""
    return compute_chain_statistics(quantity.compute_draws(fit))._asdict() | {"note": note}


def move_diagnostics_last(table: pd.DataFrame) -> pd.DataFrame:
    """Move the columns from `mcse_mean` to `note` to the end."""
    names = list(table.columns)
    trailing = names[names.index("mcse_mean") : names.index("note") + 1]
    return table[[name for name in names if name not in trailing] + trailing]


def add_reporting_scale(summary: Any, measure: Measure) -> Any:
    """Add the back-transformed median and interval to `summary`, a dict or a data frame."""
    if measure is UNITLESS_MEASURE or not measure.is_comparative:
        summary["p_greater"] = math.nan
    if measure.is_transformed:
        prefix = "ratio" if measure.is_ratio else measure.display_name.replace(" ", "_")
        for suffix, column in (("", "median"), ("_lower", "lower"), ("_upper", "upper")):
            summary[prefix + suffix] = measure.inverse_link(summary[column])
    return summary
