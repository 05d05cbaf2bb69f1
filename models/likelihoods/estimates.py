"""Estimates that are normal about their true values: section 3.1 of the 2017 paper."""

from collections.abc import Collection
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError
from ..io.shared_errors import list_shared_error_columns
from ..measures import Measure
from ..messages import Diagnostic, Option
from ..predictors.base import Predictor
from ..predictors.hyperpriors import PriorScales
from ..priors.base import Prior, Priors
from ..priors.specs import SCALE
from ..random_effects.base import RandomEffects
from .default_priors import (
    EstimateMoments,
    compute_moments,
    compute_prior_scales,
)
from .error_correlation import ErrorCorrelation, RowRotation
from .gaussian import CovarianceBlock, GaussianLikelihood
from .rounding import estimate_rounding_sd, resolve_sigma_prior


class EstimateLikelihood(GaussianLikelihood):
    """y ~ Normal(eta, se), or Normal(eta, sigma) where there is no `se` column.

    The errors of one study's rows have any covariances that the table gives, and otherwise the
    correlation `rho`. `rotation` is None if all errors are independent.
    """

    parameter_specs = {"sigma": SCALE}
    rotation: RowRotation | None = None

    def __init__(self, predictor: Predictor, measure: Measure, rho: float = 0.0) -> None:
        super().__init__(predictor, measure)
        validate_rho(rho, "se" in self.data)
        self.rho = float(rho)
        if "se" in self.data:
            self.known_columns = ("se", *list_shared_error_columns(self.data))
            self.standard_errors = self.data["se"]
        if (rho or self.has_known_covariances) and predictor.n_rows > predictor.n_units:
            correlation = ErrorCorrelation.from_columns(self.data, self.rho)
            correlation.validate_for(predictor.unit_of_row, predictor.labels)
            self.rotation = RowRotation(correlation, self.data["se"], predictor.unit_of_row)
            self.covariance_blocks = [
                CovarianceBlock(*block)
                for group in self.rotation.iter_cholesky_factors()
                for block in zip(*group, strict=True)
            ]

    @property
    def has_known_covariances(self) -> bool:
        return len(self.known_columns) > 1

    @property
    def error_correlation(self) -> ErrorCorrelation | None:
        return self.rotation.correlation if self.rotation else None

    @property
    def depends_on_rho(self) -> bool:
        if not self.known_columns:
            return False
        correlation = ErrorCorrelation.from_columns(self.data, self.rho)
        return correlation.has_unknown_pairs(self.predictor.unit_of_row)

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {"rho": self.rho} if self.rho else {}

    def whiten_rows(self, matrix: np.ndarray) -> np.ndarray:
        """The rotation, unlike a Cholesky factor, leaves independent row effects independent."""
        if self.rotation is None:
            return super().whiten_rows(matrix)
        return self.rotation.rotate_rows(matrix) / self.rotation.eigenvalue_roots[:, None]

    def compute_whitened_row_scales(self) -> np.ndarray:
        if self.rotation is None:
            return super().compute_whitened_row_scales()
        return 1 / self.rotation.eigenvalue_roots

    @cached_property
    def moments(self) -> EstimateMoments:
        if not self.known_columns and np.ptp(self.data["y"]) == 0:
            raise InputError(
                "every y is the same and there are no standard errors", code="constant_outcome"
            )
        return compute_moments(self.compute_estimates())

    @property
    def prior_scales(self) -> PriorScales:
        return compute_prior_scales(self.moments, self.measure)

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        if self.known_columns:
            return {}
        rounding_sd = estimate_rounding_sd(self.data["y"], bool(self.predictor.terms))
        user_prior, total_sd = user_priors.get("sigma"), self.moments.total_sd
        return {"sigma": resolve_sigma_prior(user_prior, total_sd, rounding_sd, effects)}

    def get_unidentified(self, effects: RandomEffects, free: Collection[str]) -> frozenset[str]:
        is_replicated = self.predictor.n_rows > self.predictor.n_units
        if is_replicated or effects.is_discrete or "tau" not in free or "sigma" not in free:
            return frozenset()
        return frozenset({"tau", "sigma", "pop_sd", "theta", "theta_new"})

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        sd = "se_i" if self.known_columns else "sigma"
        equations = [f"y_i ~ Normal({self.predictor.formula}, {sd})"]
        if self.rotation and self.has_known_covariances:
            equations.append("errors within a study have the table's covariances")
        if self.rho and self.depends_on_rho:
            errors = "other errors" if self.has_known_covariances else "errors"
            equations.append(f"{errors} within a study have correlation {self.rho:g}")
        return tuple(equations)

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        if self.rho and not self.depends_on_rho:
            return (Diagnostic("note", "model.unused_rho"),)
        if not self.get_unidentified(effects, free):
            return ()
        return (Diagnostic("note", "model.variances_not_identified", {"effects": effects.title}),)


def validate_rho(rho: Any, has_standard_errors: bool) -> None:
    if isinstance(rho, bool) or not (isinstance(rho, Real) and abs(float(rho)) < 1):
        raise InputError(
            f"rho must be a correlation strictly between -1 and 1, not {rho!r}",
            code="invalid_rho",
        )
    if rho and not has_standard_errors:
        raise InputError(
            f"{Option('rho', rho)} needs estimates with standard errors", code="inapplicable_option"
        )
