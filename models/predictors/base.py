"""The linear predictor, eta_j = Z_j theta[unit of j] + X_j beta.

The columns of [Z X] @ `basis` are uncorrelated and have unit mean square: for a line, they are an
intercept and standardized time. Default priors have names that end in `_scaled` and apply to the
coefficients of those columns, so they do not depend on any covariate's origin or unit.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError
from ..messages import Diagnostic
from ..types import Columns, Dims, Values
from .covariate_space import CovariateSpace
from .covariates import format_term, is_constant_within
from .formulas import Terms


class Predictor(ABC):
    """The design of a model. Rows are in the order of `columns`; `unit_of_row` indexes `labels`."""

    unit: ClassVar[str]
    units: ClassVar[str]
    # The dimensions of one unit's effect: empty for a scalar, ("coef",) for a vector.
    coef_dims: ClassVar[tuple[str, ...]]
    # The column along which each unit has a trajectory, if there is one.
    time_column: ClassVar[str | None] = None
    # Whether rows are arms, whose effects are defined only as contrasts within their study.
    is_network: ClassVar[bool] = False
    # A subclass of `Hyperpriors`, if not the one for scalar or for vector effects.
    hyperpriors_class: ClassVar[Any] = None

    columns: Columns
    labels: np.ndarray
    unit_of_row: np.ndarray
    expansion: Terms
    options: dict[str, Any]  # the constructor's keywords, as JSON values
    # Whether each row has its own effect, with SD `tau_within` about its unit's.
    is_nested: bool = False

    @property
    @abstractmethod
    def row_dim(self) -> str:
        """The dimension of variables that have a value for each row."""

    @property
    @abstractmethod
    def dims(self) -> Dims:
        """The variables that the predictor adds to the model."""

    @property
    @abstractmethod
    def formula(self) -> str:
        """eta as it is written in the likelihood's equations."""

    @property
    @abstractmethod
    def equations(self) -> tuple[str, ...]:
        """The definitions of the symbols in `formula`."""

    @property
    def population_dims(self) -> Dims:
        """The variables that describe G's location and scale."""
        return dict.fromkeys(("pop_mean", "pop_sd", "mu0", "tau", "theta_new"), self.coef_dims)

    @property
    def latent_dims(self) -> Dims:
        """The variables that hold the units' effects."""
        return {"theta": (self.unit, *self.coef_dims)}

    @property
    def n_units(self) -> int:
        return len(self.labels)

    @property
    def n_rows(self) -> int:
        return len(self.unit_of_row)

    @property
    def coefs(self) -> list[str]:
        """The names of the random terms."""
        return self.expansion.coefs

    @property
    def n_coefs(self) -> int:
        return len(self.coefs)

    @property
    def terms(self) -> list[str]:
        """The names of the fixed terms."""
        return self.expansion.terms

    @property
    def random_matrix(self) -> np.ndarray:
        """Z, with a column for each of `coefs`."""
        return self.expansion.matrix[:, : self.n_coefs]

    @property
    def fixed_matrix(self) -> np.ndarray:
        """X, with a column for each of `terms`."""
        return self.expansion.matrix[:, self.n_coefs :]

    @cached_property
    def basis(self) -> np.ndarray:
        computed = _compute_orthonormal_basis(self.expansion.matrix, self.coefs + self.terms)
        if self.options["basis"] is None:
            return computed
        stored = np.array(self.options["basis"], float)
        if stored.shape != computed.shape:
            raise InputError(
                "these data give different terms from those of the model that is being refitted",
                code="basis_mismatch",
            )
        return stored

    @cached_property
    def scaled_matrix(self) -> np.ndarray:
        """[Z X] on the basis."""
        return self.expansion.matrix @ self.basis

    @property
    def coords(self) -> dict[str, Any]:
        return {self.unit: self.labels, "term": self.terms}

    @property
    def resolved_options(self) -> dict[str, Any]:
        """`options`, including the values that were inferred from the data."""
        return self.options | {"basis": self.basis.tolist()}

    @cached_property
    def covariate_space(self) -> CovariateSpace:
        return CovariateSpace(self.columns, self.expansion, self.unit_of_row)

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        if not self.terms:
            return ()
        references = self.expansion.reference.items()
        levels = [self.format_term(f"{name}[{level}]") for name, level in references if level]
        fields = {"levels": levels, "is_curve": bool(self.time_column)}
        return (Diagnostic("note", "model.reference_levels", fields),)

    def apply_design(self, theta: np.ndarray, beta: np.ndarray) -> np.ndarray:
        """Return Z theta + X beta as (..., row), from (..., unit[, coef]) and (..., term)."""
        theta = theta if self.coef_dims else theta[..., None]
        eta = beta @ self.fixed_matrix.T
        for index, column in enumerate(self.random_matrix.T.copy()):
            # `take` keeps C order, unlike indexing.
            random_part = theta[..., index].take(self.unit_of_row, axis=-1)
            random_part *= column
            eta += random_part
        return eta

    def compute_eta(self, values: Values) -> np.ndarray:
        """Return the fitted eta as (..., row), from posterior draws with any leading axes."""
        if self.is_nested:
            return values["theta_row"] + values["beta"] @ self.fixed_matrix.T
        return self.apply_design(values["theta"], values["beta"])

    def draw_new_eta(
        self, rng: np.random.Generator, theta: np.ndarray, values: Values
    ) -> np.ndarray:
        """Draw eta for new units with the effects `theta` and the same design."""
        eta = self.apply_design(theta, values["beta"])
        return rng.normal(eta, values["tau_within"][..., None]) if self.is_nested else eta

    def draw_replicate_eta(
        self, rng: np.random.Generator, distribution: Any, values: Values
    ) -> np.ndarray:
        """Draw eta for new units with the same design, and effects from `distribution`."""
        theta = distribution.draw_population(rng, values).draw_effects(rng, self.n_units)
        return self.draw_new_eta(rng, theta if self.coef_dims else theta[..., 0], values)

    def format_effect_equations(self, distribution: Any) -> tuple[str, ...]:
        """Write the definition of the effects under `distribution`, a `RandomEffects`."""
        return distribution.format_equations("cov" if self.coef_dims else "tau")

    def is_unit_level(self, column: np.ndarray) -> bool:
        """Whether `column` is constant within each unit."""
        return is_constant_within(column, self.unit_of_row)

    def format_term(self, term: str) -> str:
        """Return a term's display name, such as "sex: Male"."""
        return format_term(term, self.expansion.reference)


def factorize_labels(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct names in order of appearance, and each row's index among them."""
    name_list = names.tolist()
    if len(set(name_list)) == len(name_list):
        return names, np.arange(len(name_list))
    index = {label: i for i, label in enumerate(dict.fromkeys(name_list))}
    return np.array(list(index), dtype=object), np.array([index[label] for label in name_list])


def _compute_orthonormal_basis(matrix: np.ndarray, names: list[str]) -> np.ndarray:
    """Return R^-1 of the QR decomposition. A rank-deficient `matrix` is an input error."""
    is_finite = np.isfinite(matrix).all(axis=0)
    if not is_finite.all():
        raise InputError(
            f"these terms are not finite in every row: {', '.join(np.array(names)[~is_finite])}",
            code="non_finite_terms",
        )
    if len(matrix) <= len(names) and len(names) > 1:
        raise InputError(
            f"{len(matrix)} observations are too few for {len(names)} terms", code="too_many_terms"
        )
    upper = np.linalg.qr(matrix, mode="r")
    is_independent = np.abs(np.diag(upper)) > 1e-11 * np.linalg.norm(matrix, axis=0)
    if not is_independent.all():
        raise InputError(
            f"the design is rank-deficient: {', '.join(np.array(names)[~is_independent])} is "
            f"collinear with the terms before it among {', '.join(names)}. Drop or recode it.",
            code="rank_deficient_design",
        )
    return np.linalg.inv(upper * np.sign(np.diag(upper))[:, None] / np.sqrt(len(matrix)))
