"""Convert a study's contrasts to independent arms that have the same likelihood.

If arms have estimates y_k with variances v_k, the contrast of j and k is y_j - y_k, with variance
v_j + v_k. The contrasts determine y up to a constant, and from three arms on they determine v.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from ..effect_sizes import TRANSFORMS, Estimates, compute_rounding_error
from ..errors import join_items
from ..schema import IS_NEGATED, STUDY
from ..table import Columns
from ..validation.estimates import read_estimates
from ..validation.validator import Validator
from .layouts import IS_BASELINE

# Beyond rounding, the fraction of its standard error by which a contrast may miss the arms' fit.
# Standardised differences get more, since each pair may have its own pooled SD.
_TOLERANCE, _SMD_TOLERANCE = 0.01, 0.1
_VARIANCE_TOLERANCE = 0.1  # as a fraction of the variance; it has a term in g² for Hedges' g
_MIN_VARIANCE_FRACTION = 1e-3  # of the study's smallest variance, for an arm's that rounds to 0


def read_baseline_contrasts(validator: Validator) -> Columns:
    """Return arms, given contrasts with a baseline row whose own variance is their covariance."""
    cells = validator.cells
    is_baseline, studies = cells.frame[IS_BASELINE].to_numpy(), pd.factorize(cells.frame[STUDY])[0]
    validator.reject(np.bincount(studies, is_baseline)[studies] != 1, "y", "baseline_count")
    validator.raise_errors()
    contrasts = Validator(cells.select_rows(~is_baseline), validator.schema)
    y, variance = np.zeros((2, len(cells)))
    estimates = read_estimates(contrasts)
    y[~is_baseline], variance[~is_baseline] = estimates["y"], estimates["se"] ** 2
    validator.notes += contrasts.notes
    for error in contrasts.errors:
        mask = np.isin(np.arange(len(cells)), np.flatnonzero(~is_baseline)[error.mask])
        validator.errors.append(error._replace(mask=mask, column=cells[error.column.name]))
    is_multi_arm = np.bincount(studies)[studies] > 2
    role = validator.schema.error_sources[0][0]
    is_missing = validator[role].is_blank | (role == "lower")
    validator.reject(is_baseline & is_multi_arm & is_missing, role, "baseline_error")
    if (rows := is_baseline & is_multi_arm & ~is_missing).any():
        power = 1 if role == "variance" else 2
        variance[rows] = validator.read_positive(role, rows)[rows] ** power
    validator.raise_errors()
    shared = np.bincount(studies, np.where(is_multi_arm, is_baseline, 0.5) * variance)[studies]
    variance = np.where(is_baseline, shared, variance - shared)
    validator.reject(variance <= 0, role, "below_baseline_error")
    return {"y": y, "se": np.sqrt(variance)}


def read_pair_contrasts(validator: Validator) -> tuple[Columns, np.ndarray]:
    """Return arms, given every pair of each study, and the index of the first row of each arm."""
    cells, schema = validator.cells, validator.schema
    names = np.column_stack([validator[r].text for r in ("arm", "comparator")])
    validator.reject(names[:, 1] == "", "comparator", "blank")
    validator.reject((names[:, 0] == names[:, 1]) & (names[:, 1] != ""), "arm", "same_treatment")
    estimates = read_estimates(validator)
    validator.raise_errors()
    y = np.where(cells.get_derived(IS_NEGATED, False), -estimates["y"], estimates["y"])
    pairs = np.array([y, estimates["se"] ** 2, *_compute_tolerances(validator, **estimates)])
    studies, arms = pd.factorize(cells.frame[STUDY])[0], []
    for study in range(studies.max() + 1):
        rows = np.flatnonzero(mask := studies == study)
        indices, treatments = pd.factorize(names[rows].ravel())
        indices = indices.reshape(-1, 2)
        compared = {tuple(sorted(pair)) for pair in indices.tolist()}
        missing = [pair for pair in combinations(range(len(treatments)), 2) if pair not in compared]
        if len(compared) < len(rows):
            validator.reject(mask, "arm", "repeated_pair")
        elif missing:
            listed = join_items([" v ".join(treatments[list(pair)]) for pair in missing], limit=5)
            validator.reject(mask, "arm", "missing_pair", pairs=listed)
        else:
            arm_y, variance, code = _solve_arms(indices, *pairs[:, rows])
            if code:
                role = "y" if code == "contradictory_pairs" else schema.error_sources[0][0]
                validator.reject(mask, role, code)
            first_rows = rows[np.unique(indices, return_index=True)[1] // 2]
            arms.append((treatments, arm_y, np.sqrt(variance), first_rows))
    validator.raise_errors()
    *columns, rows = map(np.concatenate, zip(*arms, strict=True))
    return dict(zip(("treatment", "y", "se"), columns, strict=True)), rows


def _compute_tolerances(validator: Validator, y: np.ndarray, se: np.ndarray) -> Estimates:
    """Return the errors that are tolerated in each contrast, and in its variance."""
    schema, values = validator.schema, validator["y"].values
    rounding = TRANSFORMS[schema.transform](values + compute_rounding_error(values)) - y
    _, se_rounding = schema.estimate_errors(validator.cells, y, schema.error_sources[0])
    fraction = _SMD_TOLERANCE if schema.measure == "smd" else _TOLERANCE
    return rounding + fraction * se, 2 * se * np.nan_to_num(se_rounding)


def _solve_arms(
    indices: np.ndarray,
    y: np.ndarray,
    variance: np.ndarray,
    y_tolerance: np.ndarray,
    variance_rounding: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the least-squares y and variance of the arms, and the code of any contradiction.

    `indices` has the two arms of every pair, and the other arguments a value for each pair.
    """
    (first, second), arm_count = indices.T, indices.max() + 1
    if arm_count == 2:
        return np.append(y, 0), np.repeat(variance / 2, 2), ""

    def sum_by_arm(values: np.ndarray, sign: int = 1) -> np.ndarray:
        return np.bincount(first, values, arm_count) + sign * np.bincount(second, values, arm_count)

    arm_y, totals = sum_by_arm(y, -1) / arm_count, sum_by_arm(y_tolerance)
    arm_variance = (sum_by_arm(variance) - variance.sum() / (arm_count - 1)) / (arm_count - 2)
    # A residual is the sum of its pair's three-arm loops over `arm_count`, and so is its bound.
    bound = ((arm_count - 4) * y_tolerance + totals[first] + totals[second]) / arm_count
    rounding = 1.5 * variance_rounding.max()
    variance_residuals = np.abs(variance - arm_variance[first] - arm_variance[second])
    is_inconsistent = variance_residuals > _VARIANCE_TOLERANCE * variance + rounding
    min_variance = _MIN_VARIANCE_FRACTION * variance.min()
    max_deficit = np.clip(rounding, min_variance, _VARIANCE_TOLERANCE * variance.min())
    is_negative = arm_variance < -max_deficit
    code = "contradictory_errors" if is_inconsistent.any() or is_negative.any() else ""
    if (np.abs(y - arm_y[first] + arm_y[second]) > bound).any():
        code = "contradictory_pairs"
    return arm_y - arm_y[-1], np.maximum(arm_variance, min_variance), code
