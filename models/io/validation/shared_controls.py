"""The covariances of estimates that compare different arms with one control arm."""

import numpy as np
import pandas as pd

from ..cell_table import CellTable
from ..effect_sizes import MEAN_ESTIMATORS, compute_count_estimates
from ..schema import STUDY, TRIAL
from ..shared_errors import name_shared_errors
from ..table import Columns


def compare_with_shared_controls(
    measure: str, treated: Columns, control: Columns, cells: CellTable
) -> Columns:
    """Return `y`, `se` and the loadings. The rows of one `TRIAL` have the same control arm.

    Their covariance is the control arm's part of each variance. A standardized difference also
    shares that arm's part of its pooled SD.
    """
    if "mean" in control:
        y, se = MEAN_ESTIMATORS[measure](*treated.values(), *control.values())
        null_se = MEAN_ESTIMATORS[measure](*control.values(), *control.values())[1]
    else:
        y, se, null_se = _compare_events(measure, treated, control)
    components = [null_se / np.sqrt(2)]
    if measure == "smd":
        components.append(y * np.sqrt(control["n"] / 2) / (treated["n"] + control["n"]))
    # A study's control arms are independent, so each has its own columns.
    studies, trials = cells.frame[STUDY].to_numpy(), pd.factorize(cells.frame[TRIAL])[0]
    is_shared = np.bincount(trials)[trials] > 1
    ranks = pd.Series(trials).where(is_shared).groupby(studies).rank(method="dense").to_numpy()
    is_member = ranks[:, None] == 1 + np.arange(np.nanmax(ranks, initial=0))
    loadings = np.hstack([component[:, None] * is_member for component in components])
    return {"y": y, "se": se} | name_shared_errors(loadings)


def _compare_events(measure: str, treated: Columns, control: Columns) -> tuple[np.ndarray, ...]:
    """Return y, se, and the se of the control arm against a copy of itself."""
    events = np.array([treated["events"], control["events"]])
    if measure == "irr":
        events_t, events_c = events + 0.5 * (events == 0).any(axis=0)
        y = np.log(events_t / treated["time"] * control["time"] / events_c)
        return y, np.sqrt(1 / events_t + 1 / events_c), np.sqrt(2 / events_c)
    correction = 0.5 * ((events == 0) | (events == [treated["n"], control["n"]])).any(axis=0)
    corrected = control["events"] + correction, control["n"] + 2 * correction
    (y, se), (_, null_se) = (
        next(result for name, result in compute_count_estimates(*counts) if name == measure)
        for counts in ((*treated.values(), *control.values()), corrected * 2)
    )
    return y, se, null_se
