"""Validate a table of studies or of their arms, and reduce it to one row per comparison."""

import numpy as np
import pandas as pd

from ..arrays import create_labels
from ..cell_table import CellTable
from ..effect_sizes import MEAN_ESTIMATORS, combine_arms
from ..errors import check_size
from ..headings import is_count
from ..schema import DESIGN_EFFECT, IS_NEGATED, IS_REVERSED, IS_SE, IS_TREATED, STUDY, TRIAL
from ..shared_errors import read_derived_errors, reverse_effects
from ..table import Columns
from .estimates import read_estimates
from .shared_controls import compare_with_shared_controls
from .validator import Validator

type _Comparisons = tuple[Columns, Columns, CellTable]  # the treated arms, controls and covariates


def read_studies(validator: Validator) -> tuple[Columns, CellTable]:
    """Return the model's columns, and the cells of the same rows for the covariates."""
    cells, schema = validator.cells, validator.schema
    exclusions = [str(note) for note in schema.diagnostics if note.code == "reading.excluded_rows"]
    trials = pd.factorize(cells.get_derived(TRIAL, np.arange(len(cells))))[0]
    check_size(len(set(trials)), "studies", minimum=1, details=exclusions)
    orientations = cells.get_derived(IS_REVERSED, 0)
    validator.reject(np.isnan(orientations), "arm", "unnamed_arm")
    if schema.model == "arms":
        names = validator["arm"].text.to_numpy(dtype=object)
        validator.reject(names == "", "arm", "blank")
        columns = {"treatment": names} | read_arm(validator)
    elif schema.has_arm_rows or schema.layout in ("counts", "rates", "means"):
        read = _read_arm_rows if schema.has_arm_rows else _read_arm_columns
        treated, columns, cells = read(validator, trials)
        if schema.model != "control_arms":
            columns = _compare_arms(validator, cells, treated, columns)
    else:
        columns = read_arm(validator)
        if schema.layout == "one_mean" and schema.model != "control_arms":
            columns = {"y": columns["mean"], "se": columns["sd"] / np.sqrt(columns["n"])}
        if "y" in columns:
            is_negated = (orientations == 1) ^ cells.get_derived(IS_NEGATED, False)
            columns = reverse_effects(columns | read_derived_errors(cells.frame), is_negated)
    validator.raise_errors()
    columns = round_counts(columns)
    if STUDY not in cells.frame:
        return {"study": create_labels(len(cells))} | columns, cells
    labels = [name or f"row {row}" for row, name in cells.frame[STUDY].items()]
    return {"study": np.array(labels, dtype=object)} | columns, cells


def round_counts(columns: Columns) -> Columns:
    """Return `columns` with integer counts, since adjusted counts are fractional."""
    return columns | {
        name: np.maximum(np.round(columns[name]), name[0] == "n").astype(np.int64)
        for name in filter(is_count, columns)
    }


def read_arm(validator: Validator, suffix: str = "") -> Columns:
    """Return the layout's quantities, from the roles that end in `suffix`, net of clustering."""
    schema, roles = validator.schema, validator.schema.roles
    if schema.layout == "proportions" and "proportion" in roles:
        values, n = validator.read_numbers("proportion"), validator.read_positive("n")
        mask = (values < 0) | (values > schema.denominator)
        validator.reject(mask, "proportion", "out_of_range", lower=0, upper=schema.denominator)
        arm = {"events": values / schema.denominator * n, "n": n}
    elif schema.layout in ("counts", "proportions"):
        arm = _read_counts(validator, suffix)
    elif schema.layout in ("rates", "one_rate"):
        time = validator.read_positive("exposure" if "exposure" in roles else f"time{suffix}")
        arm = {"events": validator.read_numbers(f"events{suffix}"), "time": time}
    elif schema.layout in ("means", "one_mean"):
        arm = _read_means(validator, suffix)
    else:
        arm = read_estimates(validator)
    return _divide_sample(arm, validator.cells.get_derived(DESIGN_EFFECT, 1))


def _divide_sample(arm: Columns, divisor: np.ndarray) -> Columns:
    """Return `arm` with the information of 1 / `divisor` of its patients."""
    sizes = {name: arm[name] / divisor for name in ("events", "n", "time") if name in arm}
    return arm | sizes | ({"se": arm["se"] * np.sqrt(divisor)} if "se" in arm else {})


def _read_counts(validator: Validator, suffix: str) -> Columns:
    events_role, n_role, nonevents_role = (name + suffix for name in ("events", "n", "nonevents"))
    events = validator.read_numbers(events_role)
    if total := validator[n_role]:
        n = validator.read_positive(n_role)
        validator.reject(events > n, events_role, "exceeds_total", other=total.name)
        is_wrong = np.abs(events + validator[nonevents_role].values - n) > 0.5
        validator.reject(is_wrong, nonevents_role, "wrong_total")
    else:
        n = events + validator.read_numbers(nonevents_role)
        validator.reject(n == 0, nonevents_role, "too_small", limit=0)
    return {"events": n - events if validator.schema.swaps_events else events, "n": n}


def _read_means(validator: Validator, suffix: str) -> Columns:
    n = validator.read_numbers(f"n{suffix}")
    limit = 0 if validator.schema.allows_single_patients and validator.schema.measure == "md" else 1
    validator.reject(n < limit + 1, f"n{suffix}", "too_small", limit=limit)
    is_ratio, has_se = validator.schema.measure == "rom", not validator[f"sd{suffix}"]
    mean = (validator.read_positive if is_ratio else validator.read_numbers)(f"mean{suffix}")
    sd_or_se = validator.read_positive(f"se{suffix}" if has_se else f"sd{suffix}")
    is_se = has_se | validator.cells.get_derived(IS_SE, False)
    return {"mean": mean, "sd": np.where(is_se, sd_or_se * np.sqrt(n), sd_or_se), "n": n}


def _read_arm_rows(validator: Validator, trials: np.ndarray) -> _Comparisons:
    """Validate every arm, then combine each trial's treated arms, and its control arms."""
    arms, is_treated = read_arm(validator), validator.cells.frame[IS_TREATED].to_numpy()
    is_repeat = pd.DataFrame({0: trials, 1: validator["arm"].text.array}).duplicated().to_numpy()
    is_one_sided = np.bincount(trials, is_treated) % np.bincount(trials) == 0
    is_unpaired = is_one_sided | (np.bincount(trials, is_repeat) > 0)
    validator.reject(is_unpaired[trials], "arm", "unpaired_arm")
    validator.raise_errors()
    validator.report_rows(np.bincount(trials)[trials] > 2, "combined_arms")
    treated, control = (combine_arms(arms, trials, rows) for rows in (is_treated, ~is_treated))
    return treated, control, _merge_rows(validator, trials, is_treated)


def _read_arm_columns(validator: Validator, trials: np.ndarray) -> _Comparisons:
    """Orient each row's two arms, and count a control arm that rows share only once."""
    is_reversed = validator.cells.get_derived(IS_REVERSED, 0) == 1
    treated, control = _swap_arms(read_arm(validator, "_t"), read_arm(validator, "_c"), is_reversed)
    validator.raise_errors()
    method = validator.schema.shared_control
    if method == "covariance" and validator.schema.model == "normal_location":
        return treated, control, validator.cells
    if method != "combine":
        return treated, _divide_sample(control, np.bincount(trials)[trials]), validator.cells
    all_rows, first_rows = np.ones(len(trials), dtype=bool), np.unique(trials, return_index=True)[1]
    control = {name: values[first_rows] for name, values in control.items()}
    treated = combine_arms(treated, trials, all_rows)
    return treated, control, _merge_rows(validator, trials, all_rows)


def _swap_arms(first: Columns, second: Columns, mask: np.ndarray) -> tuple[Columns, Columns]:
    treated = {name: np.where(mask, second[name], first[name]) for name in first}
    return treated, {name: np.where(mask, first[name], second[name]) for name in first}


def _merge_rows(validator: Validator, trials: np.ndarray, is_treated: np.ndarray) -> CellTable:
    """Return a row for each trial. A covariate is the treated arms' if they agree, else missing."""
    cells, order = validator.cells, np.lexsort((~is_treated, trials))
    result = cells.select_rows(order[np.unique(trials[order], return_index=True)[1]])
    for column in validator.schema.covariates.values():
        values = cells[column].cells.mask(cells[column].is_blank)
        merged = values.iloc[order].groupby(trials[order]).first()  # skips blanks
        merged = merged.where(merged.notna(), result.frame[column].to_numpy())
        is_ambiguous = values[is_treated].groupby(trials[is_treated]).nunique() > 1
        result = result.assign(column, merged.mask(is_ambiguous))
    return result


def _compare_arms(
    validator: Validator, cells: CellTable, treated: Columns, control: Columns
) -> Columns:
    """Return an effect size for means or estimates, and the arms' columns unless estimates."""
    schema, is_negated = validator.schema, cells.get_derived(IS_NEGATED, False)
    first, second = _swap_arms(treated, control, is_negated)
    arms = {f"{q}_t": first[q] for q in first} | {f"{q}_c": second[q] for q in second}
    if schema.shared_control == "covariance" and schema.model == "normal_location":
        estimates = compare_with_shared_controls(str(schema.measure), treated, control, cells)
        return reverse_effects(estimates, is_negated) | (arms if schema.layout == "means" else {})
    if schema.layout == "means":
        y, se = MEAN_ESTIMATORS[str(schema.measure)](*arms.values())
        return {"y": y, "se": se} | arms
    if schema.layout == "effects":
        return {"y": first["y"] - second["y"], "se": np.hypot(first["se"], second["se"])}
    return arms
