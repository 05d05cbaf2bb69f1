"""The covariates that a design reads, and its rows at values that a user chooses."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, suggest_name
from ..types import Columns
from .covariates import (
    Covariate,
    CovariatePoint,
    create_covariate,
    get_factor_column,
    is_constant_within,
    tabulate_combinations,
)
from .formulas import Terms


class CovariateSpace:
    """Typical values and group proportions weight every unit equally, whatever its rows."""

    def __init__(self, columns: Columns, expansion: Terms, unit_of_row: np.ndarray) -> None:
        self.columns, self.expansion = columns, expansion
        self._row_weights = 1 / np.bincount(unit_of_row)[unit_of_row]
        self._row_cache: dict[frozenset[Any], np.ndarray] = {}

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        """The columns that the terms read, in the order of the formula."""
        return self._read_covariates()

    @property
    def moderators(self) -> dict[str, Covariate]:
        """The covariates other than time and functions of time."""
        return self.covariates

    def _read_covariates(self) -> dict[str, Covariate]:
        expansion = self.expansion
        term_names = " ".join(expansion.coefs + expansion.terms)
        names = sorted(expansion.variables, key=lambda name: (term_names.find(name), name))
        return {
            name: create_covariate(name, self.columns[name], self._row_weights, expansion.reference)
            for name in names
        }

    def parse_point(self, point: CovariatePoint) -> dict[str, Any]:
        """Validate a user's covariate values, and convert them to the columns' types."""
        for name in point:
            if name not in self.covariates:
                hint = (
                    suggest_name(name, self.covariates) if self.covariates else "the model has none"
                )
                raise InputError(
                    f"there is no covariate {name!r} in the formula; {hint}",
                    code="unknown_covariate",
                )
        return {name: self.covariates[name].parse_value(value) for name, value in point.items()}

    def find_extrapolations(self, point: CovariatePoint) -> list[str]:
        """Return a warning for each value of `point` that is outside the range of the data."""
        warnings = (self.covariates[name].find_extrapolation(point[name]) for name in point)
        return [warning for warning in warnings if warning]

    def compute_design_rows(self, points: Sequence[CovariatePoint]) -> np.ndarray:
        """Return a row of [Z X] for each point.

        A numeric covariate that a point omits is at its typical value. The row is averaged over
        the categorical ones that it omits, in proportion to their units.
        """
        keys = [frozenset(point.items()) for point in points]
        if new_keys := [key for key in dict.fromkeys(keys) if key not in self._row_cache]:
            blocks, weights = zip(*(self._expand_point(dict(key)) for key in new_keys), strict=True)
            columns = {k: np.concatenate([block[k] for block in blocks]) for k in self.covariates}
            rows = self.expansion.evaluate_rows(columns or {"": np.zeros(len(new_keys))})
            rows = rows * np.concatenate(weights)[:, None]
            if not np.isfinite(rows).all():
                raise InputError(
                    "the formula has no finite value at these covariate values",
                    code="non_finite_terms",
                )
            starts = np.cumsum([0, *map(len, weights[:-1])])
            self._row_cache.update(zip(new_keys, np.add.reduceat(rows, starts), strict=True))
        return np.array([self._row_cache[key] for key in keys])

    def _expand_point(self, point: CovariatePoint) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the covariate rows that `point` is averaged over, and their weights."""
        omitted = [m for m in self.moderators.values() if m.levels and m.name not in point]
        columns, weights = tabulate_combinations(omitted, self._row_weights)
        for name, covariate in self.covariates.items():
            dtype = covariate.values.dtype if covariate.levels else float
            value = point.get(name, covariate.typical)
            columns.setdefault(name, np.full(len(weights), value, dtype))
        return columns, weights


class LongitudinalCovariateSpace(CovariateSpace):
    """Time is always a covariate, and its typical value is `final_time`."""

    def __init__(
        self, columns: Columns, expansion: Terms, unit_of_row: np.ndarray, final_time: float
    ) -> None:
        super().__init__(columns, expansion, unit_of_row)
        self.time, self.final_time = columns["time"], final_time

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        covariates = self._read_covariates()
        is_categorical = "time" in map(get_factor_column, self.expansion.reference)
        levels = covariates["time"].levels if is_categorical else ()
        return covariates | {"time": Covariate("time", self.time, levels, self.final_time)}

    @cached_property
    def moderators(self) -> dict[str, Covariate]:
        is_scheduled = 2 * len(np.unique(self.time)) <= len(self.time)
        return {
            name: covariate
            for name, covariate in self.covariates.items()
            if not self._is_time(name)
            and not (is_scheduled and is_constant_within(covariate.values, self.time))
        }

    def _is_time(self, name: str) -> bool:
        return np.array_equal(self.columns.get(name, ()), self.time)

    def parse_point(self, point: CovariatePoint) -> dict[str, Any]:
        """Time may have the name of the user's own column."""
        renamed = {"time" if self._is_time(name) else name: point[name] for name in point}
        return super().parse_point(renamed)

    def _expand_point(self, point: CovariatePoint) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """A function of time takes its value at the nearest visit."""
        time = point.get("time", self.covariates["time"].typical)
        nearest_row = np.abs(self.time - time).argmin()
        time_functions = self.covariates.keys() - self.moderators.keys()
        at_nearest = {name: self.columns[name][nearest_row] for name in time_functions}
        return super()._expand_point(at_nearest | {"time": time} | dict(point))
