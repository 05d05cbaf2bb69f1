"""The predictor of repeated measures: a vector of effects per subject, and fixed terms."""

from functools import cached_property
from typing import Any

import numpy as np

from ..types import Columns, Dims
from .base import Predictor, factorize_labels
from .covariate_space import CovariateSpace, LongitudinalCovariateSpace
from .formulas import expand_longitudinal_formulas, parse_design_matrix
from .validation import validate_terms


class LongitudinalPredictor(Predictor):
    """eta_j = Z_j theta_i + X_j beta, with rows sorted by subject and time.

    The base covariance of theta is diag(tau) corr diag(tau).
    """

    unit, units, coef_dims, time_column = "subject", "subjects", ("coef",), "time"

    def __init__(
        self, columns: Columns, random: Any = "time", fixed: str | None = None, basis: Any = None
    ) -> None:
        random = random if isinstance(random, str) else parse_design_matrix(random)
        self.options = {"random": random, "fixed": fixed, "basis": basis}
        self.labels, subject = factorize_labels(columns["subject"])
        order = np.lexsort((columns["time"], subject))
        self.columns = {name: values[order] for name, values in columns.items()}
        self.unit_of_row, self.time = subject[order], self.columns["time"]
        self.expansion = expand_longitudinal_formulas(self.columns, random, fixed)
        validate_terms(self)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The index of each subject's first row."""
        return np.searchsorted(self.unit_of_row, np.arange(self.n_units))

    @property
    def final_time(self) -> float:
        """The latest time at which a tenth of the subjects have their last visit.

        If most subjects end well after that, or at irregular times, it is their median last time.
        """
        last_times, span = np.maximum.reduceat(self.time, self.first_rows), np.ptp(self.time)
        times, subject_counts = np.unique_counts(last_times)
        common = times[subject_counts >= max(self.n_units / 10, 2)].max(initial=-np.inf)
        median = np.quantile(last_times, 0.5, method="higher")
        return float(common if common >= median - span / 20 else median)

    @cached_property
    def covariate_space(self) -> CovariateSpace:
        return LongitudinalCovariateSpace(
            self.columns, self.expansion, self.unit_of_row, self.final_time
        )

    @property
    def row_dim(self) -> str:
        return "row"

    @property
    def coords(self) -> dict[str, Any]:
        return super().coords | {"coef": self.coefs, "coef_": self.coefs}

    @property
    def dims(self) -> Dims:
        return {"beta": ("term",), "corr": ("coef", "coef_")}

    @property
    def formula(self) -> str:
        return "Z_i theta_i + X_i beta" if self.terms else "Z_i theta_i"

    @property
    def equations(self) -> tuple[str, ...]:
        fixed = [f"X_i = [{', '.join(self.terms)}]"] if self.terms else []
        return (f"Z_i = [{', '.join(self.coefs)}]", *fixed, "cov = diag(tau) corr diag(tau)")
