"""The predictor of a meta-analysis: a scalar effect per study, moderators and nested rows."""

from typing import Any

from ..types import Columns, Dims
from .base import Predictor, factorize_labels
from .formulas import expand_formulas
from .validation import validate_terms


class MetaPredictor(Predictor):
    """eta_j = theta_i + X_j beta, where row j belongs to study i.

    If a study has several rows, each has its own effect in place of theta_i:
    theta_row_j ~ Normal(theta_i, tau_within). `allow_nesting` is False where the likelihood has an
    unknown error SD, which would be confounded with tau_within.
    """

    unit, units, coef_dims = "study", "studies", ()

    def __init__(
        self,
        columns: Columns,
        fixed: str | None = None,
        basis: Any = None,
        nested: bool | None = None,
        allow_nesting: bool = True,
    ) -> None:
        self.columns, self.options = columns, {"fixed": fixed, "basis": basis, "nested": nested}
        self.labels, self.unit_of_row = factorize_labels(columns["study"])
        self.is_nested = allow_nesting and (
            self.n_rows > self.n_units if nested is None else nested
        )
        self.expansion = expand_formulas(columns, "study", "1", fixed)
        validate_terms(self)

    @property
    def row_dim(self) -> str:
        return "row" if self.is_nested or self.n_rows > self.n_units else "study"

    @property
    def coords(self) -> dict[str, Any]:
        return super().coords | ({"row": range(self.n_rows)} if self.row_dim == "row" else {})

    @property
    def dims(self) -> Dims:
        nested_dims: Dims = {"tau_within": (), "theta_row": ("row",)} if self.is_nested else {}
        return {"beta": ("term",), **nested_dims}

    @property
    def resolved_options(self) -> dict[str, Any]:
        options = super().resolved_options if self.terms else self.options
        return options | {"nested": self.is_nested}

    @property
    def _row_effect(self) -> str:
        return "theta_row_i" if self.is_nested else "theta_i"

    @property
    def formula(self) -> str:
        return "eta_i" if self.terms else self._row_effect

    @property
    def equations(self) -> tuple[str, ...]:
        equations = []
        if self.terms:
            equations.append(f"eta_i = {self._row_effect} + X_i beta")
            equations.append(f"X_i = [{', '.join(self.terms)}]")
        if self.is_nested:
            equations.append("theta_row_i ~ Normal(theta of its study, tau_within)")
        return tuple(equations)
