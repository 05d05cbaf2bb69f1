"""Validate estimates and their errors. Two columns that give the same quantity must agree."""

import numpy as np

from .. import effect_sizes
from ..effect_sizes import LIMITS, TRANSFORMS, compute_rounding_error
from ..errors import suggest_column
from ..schema import LEVEL
from ..table import Columns
from .validator import Validator


def read_estimates(validator: Validator) -> Columns:
    """Return `y` on the fitted scale, and `se` unless the errors are unknown."""
    schema = validator.schema
    if schema.layout == "logrank":
        values = validator.read_numbers("o_minus_e"), validator.read_positive("variance")
        return dict(zip(("y", "se"), effect_sizes.compute_peto_estimate(*values), strict=True))
    if schema.layout == "correlations":
        return _read_correlations(validator)
    y = _read_transformed(validator, "y", schema.transform)
    if schema.ratio_column:
        ratios = validator.cells[schema.ratio_column].values
        tolerance = compute_rounding_error(ratios) + (compute_rounding_error(y) + 0.05) * np.exp(y)
        remedies = [suggest_column("y", c) for c in (schema.ratio_column, schema.roles["y"])]
        mask = np.abs(np.exp(y) - ratios) > tolerance
        validator.reject(mask, "y", "not_logarithm", remedies, other=schema.ratio_column)
    return {"y": y, "se": _read_errors(validator, y, "y")} if schema.error_sources else {"y": y}


def _read_transformed(
    validator: Validator, role: str, transform: str, rows: np.ndarray | bool = True
) -> np.ndarray:
    read = validator.read_positive if transform == "log" else validator.read_numbers
    return TRANSFORMS[transform](read(role, rows))


def _read_correlations(validator: Validator) -> Columns:
    """Return Fisher's z = arctanh r, with variance 1 / (n - 3) or from r's interval or error."""
    r = validator.read_numbers("correlation")
    validator.reject(np.abs(r) >= 1, "correlation", "out_of_range", lower=-1, upper=1)
    y, sources = np.arctanh(r), validator.schema.error_sources
    if not sources:
        n = validator.read_numbers("n", needs_integer=False)
        validator.reject(n <= 3, "n", "too_small", limit=3)
        return {"y": y, "se": (n - 3) ** -0.5}
    se = _read_errors(validator, y, "correlation")
    return {"y": y, "se": se if sources[0] == LIMITS else se / (1 - r**2)}


def _read_errors(validator: Validator, y: np.ndarray, effect: str) -> np.ndarray:
    """Return each row's standard error from the first source that has it, and check the others."""
    roles, sources = validator.schema.roles, validator.schema.error_sources
    is_filled = np.array([~np.all([validator[r].is_blank for r in s], axis=0) for s in sources])
    default = is_filled.any(axis=1).argmax()
    chosen = np.where(is_filled.any(axis=0), is_filled.argmax(axis=0), default)
    results = np.array([validator.schema.estimate_errors(validator.cells, y, s) for s in sources])
    se, rounding = np.choose(chosen, results)
    for index, source in enumerate(sources):
        other_se, other_rounding = results[index]
        if (rows := chosen == index).any() and source == LIMITS:
            _check_intervals(validator, y, effect, rows)
        elif rows.any():
            validator.read_positive(source[0], rows)
        # An interval may be exact or come from Student's t, and so be somewhat wider.
        tolerance = (0.3 if source == LIMITS else 0.05) * np.fmax(se, other_se)
        if (mask := ~rows & (np.abs(other_se - se) > rounding + other_rounding + tolerance)).any():
            role, others = sources[chosen[mask][0]][0], [roles[name] for name in source]
            remedies = [suggest_column(r, roles[r], "if that is right") for r in (role, source[0])]
            validator.reject(mask, role, "errors_disagree", remedies, others=others)
    return se


def _check_intervals(validator: Validator, y: np.ndarray, effect: str, rows: np.ndarray) -> None:
    transform = validator.schema.limit_transform
    lower, upper = (_read_transformed(validator, role, transform, rows) for role in LIMITS)
    validator.reject(rows & (upper <= lower), "upper", "limits_reversed")
    is_outside = (upper > lower) & ((y < lower) | (y > upper))
    validator.reject(rows & is_outside, effect, "outside_interval")
    is_asymmetric = effect_sizes.compute_asymmetry(lower, y, upper) > 0.15
    validator.report_rows(rows & is_asymmetric, "asymmetric_intervals", "warning")
    validator.add_note("interval", levels=sorted(set(validator.cells.frame[LEVEL][rows])))
