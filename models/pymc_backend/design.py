"""The tensors that map the units' effects to the linear predictor, eta."""

from typing import NamedTuple

import pytensor.tensor as pt

from .reparameterization import Tensor


class DesignTensors(NamedTuple):
    """A field is None where it would be the identity or zero."""

    unit_of_row: Tensor | None
    random_matrix: Tensor | None  # Z, for vector effects
    offset: Tensor | None  # X beta
    tau_within: Tensor | None

    def expand_to_rows(self, by_unit: Tensor) -> Tensor:
        return by_unit if self.unit_of_row is None else by_unit[self.unit_of_row]

    def sum_by_unit(self, by_row: Tensor, n_units: int) -> Tensor:
        if self.unit_of_row is None:
            return by_row
        trailing_shape = (by_row.shape[axis] for axis in range(1, by_row.ndim))
        return pt.zeros((n_units, *trailing_shape))[self.unit_of_row].inc(by_row)

    def compute_random_term(self, theta: Tensor) -> Tensor:
        """Return Z theta for each row, from `theta` of shape (unit,) or (unit, coef)."""
        by_row = self.expand_to_rows(theta)
        return by_row if self.random_matrix is None else (by_row * self.random_matrix).sum(axis=1)

    def add_offset(self, random_term: Tensor) -> Tensor:
        """Add X beta along the last axis."""
        return random_term if self.offset is None else random_term + self.offset
