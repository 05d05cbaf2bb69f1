"""Repeated measures with normal errors: section 3.2 of the 2017 paper, for irregular visits too."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..measures import MEASURES
from ..messages import Diagnostic
from ..predictors.hyperpriors import PriorScales, project_constant
from ..predictors.longitudinal import LongitudinalPredictor
from ..priors.base import ParameterSpec, Prior, Priors
from ..priors.matrix import validate_positive_definite
from ..priors.positive import HalfNormal
from ..priors.real import Fixed
from ..priors.specs import SCALE
from ..random_effects.base import RandomEffects
from .gaussian import CovarianceBlock, GaussianLikelihood
from .rounding import estimate_rounding_sd, resolve_sigma_prior


class SufficientStatistics(NamedTuple):
    """Cross products of the whitened [Z X y], on the basis and with y less the pooled fit."""

    cross: np.ndarray  # Z'[Z X y] of each subject
    gram: np.ndarray  # [Z X y]'[Z X y] of all rows


class WithinSubjectResiduals(NamedTuple):
    """The residuals from each subject's own least-squares curve."""

    df: int
    fraction: float  # of the pooled fit's residual sum of squares


class NormalVisitLikelihood(GaussianLikelihood):
    """y_i ~ Normal(eta_i, sigma² I), or with a known residual covariance.

    `pooled_coefs` is the least-squares fit to all rows on the predictor's basis, and `pooled_sd`
    is its root mean squared residual.
    """

    family = "normal"
    parameter_specs = {"sigma": SCALE, "residual_cov": ParameterSpec((Fixed,), max_ndim=2)}
    replaced_priors = {"residual_cov": ("sigma",)}
    predictor: LongitudinalPredictor

    def __init__(
        self, predictor: LongitudinalPredictor, residual_cov: np.ndarray | None = None
    ) -> None:
        super().__init__(predictor, MEASURES["mean"])
        self.y, design = self.data["y"], predictor.scaled_matrix
        self.pooled_coefs = np.linalg.solve(design.T @ design, design.T @ self.y)
        self.pooled_residuals = self.y - design @ self.pooled_coefs
        self.pooled_sd = float(np.sqrt(np.mean(self.pooled_residuals**2)))
        if self.pooled_sd <= 1e-12 * np.abs(self.y).max():
            raise InputError(
                "y lies exactly on one curve, so there is no variation to model",
                code="constant_outcome",
            )
        if residual_cov is not None:
            self.covariance_blocks = _create_covariance_blocks(predictor, residual_cov)

    def with_known_parameters(self, user_priors: Priors) -> NormalVisitLikelihood:
        if not (known := user_priors.get("residual_cov")):
            return self
        residual_cov = validate_positive_definite("residual_cov", known.args[0])
        return NormalVisitLikelihood(self.predictor, residual_cov)

    @property
    def resolved_options(self) -> dict[str, Any]:
        return {"family": self.family}

    @property
    def prior_scales(self) -> PriorScales:
        predictor, mean = self.predictor, float(self.y.mean())
        random_design = predictor.scaled_matrix[:, : predictor.n_coefs]
        constant_fit = random_design @ project_constant(predictor, mean)
        mean_sd = 10 * float(np.sqrt(np.mean((self.y - constant_fit) ** 2)))
        tau_scale = 1.5 * self.pooled_sd
        return PriorScales(mean, mean_sd, HalfNormal(tau_scale), tau_scale)

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        if known := user_priors.get("residual_cov"):
            return {"residual_cov": known}
        df, fraction = self.within_residuals
        # Residual degrees of freedom bound sigma away from 0, whatever the ties.
        rounding_sd = 0.0 if df else estimate_rounding_sd(self.y, bool(self.predictor.terms))
        sigma = resolve_sigma_prior(user_priors.get("sigma"), self.pooled_sd, rounding_sd, effects)
        if not sigma.is_fixed and df and fraction < 1e-10:
            raise InputError(
                "every subject lies exactly on its own curve; fix sigma to fit them",
                code="improper_posterior",
            )
        return {"sigma": sigma}

    @cached_property
    def sufficient_statistics(self) -> SufficientStatistics:
        predictor = self.predictor
        rows = self.whiten_rows(np.column_stack([predictor.scaled_matrix, self.pooled_residuals]))
        cross = [
            np.add.reduceat(column[:, None] * rows, predictor.first_rows)
            for column in rows.T[: predictor.n_coefs]
        ]
        return SufficientStatistics(np.stack(cross, axis=1), rows.T @ rows)

    @cached_property
    def within_residuals(self) -> WithinSubjectResiduals:
        cross, gram = self.sufficient_statistics
        eigenvalues, eigenvectors = np.linalg.eigh(cross[:, :, : self.predictor.n_coefs])
        is_nonzero = eigenvalues > 1e-10 * eigenvalues[:, -1:]
        projections = np.einsum("iab,ia->ib", eigenvectors, cross[:, :, -1])
        explained = np.sum(projections[is_nonzero] ** 2 / eigenvalues[is_nonzero])
        df = len(self.y) - int(is_nonzero.sum())
        return WithinSubjectResiduals(df, 1 - explained / gram[-1, -1])

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        covariance = "residual_cov" if self.covariance_blocks else "sigma² I"
        return (f"y_i ~ Normal({self.predictor.formula}, {covariance})",)

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        if "sigma" not in free or self.within_residuals.df:
            return ()
        return (Diagnostic("note", "model.no_residual_df"),)


def _create_covariance_blocks(
    predictor: LongitudinalPredictor, residual_cov: np.ndarray
) -> list[CovarianceBlock]:
    """Select each subject's visits from `residual_cov`, which has a row for each visit time."""
    times, time_index = np.unique(predictor.time, return_inverse=True)
    is_repeated = (np.diff(predictor.unit_of_row) == 0) & (np.diff(time_index) == 0)
    if len(residual_cov) != len(times) or is_repeated.any():
        raise InputError(
            f"residual_cov needs a row for each of the {len(times)} visit times, in order, "
            "and each subject seen at most once at each",
            code="invalid_prior_shape",
        )
    stops = [*predictor.first_rows[1:], len(time_index)]
    blocks = []
    for rows in map(slice, predictor.first_rows, stops, strict=True):
        covariance = residual_cov[np.ix_(time_index[rows], time_index[rows])]
        blocks.append(CovarianceBlock(rows, np.linalg.cholesky(covariance)))
    return blocks
