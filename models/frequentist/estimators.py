"""The common effect, DerSimonian-Laird, and REML with Hartung-Knapp or robust intervals."""

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, suggest_name
from ..io.shared_errors import MAX_CORRELATED_ROWS
from ..messages import Diagnostic
from .cluster_robust import compute_robust_covariance
from .gls import GLSFit
from .regression import MetaRegressionData


@lru_cache(maxsize=1024)
def compute_t_quantile(df: float, prob: float) -> float:
    if math.isinf(df):
        return NormalDist().inv_cdf(prob)
    # Imported here so that a normal quantile does not load SciPy.
    from scipy.special import stdtrit

    return float(stdtrit(df, prob))


def compute_wald_interval(
    estimate: Any, se: Any, prob: float, df: float = math.inf
) -> tuple[Any, Any, Any]:
    """Return `estimate` and its confidence limits, by the normal distribution or by t on `df`."""
    half_width = compute_t_quantile(df, (1 + prob) / 2) * se
    return estimate, estimate - half_width, estimate + half_width


class PooledEstimate(NamedTuple):
    """`coefs` are the intercept and the fixed terms' slopes, with Student's t on `df` as their
    reference distribution. `diagnostic` qualifies the estimate if a study has several rows. If
    there is a `compute_contrast_df`, each contrast has its own degrees of freedom, and `df` is the
    intercept's."""

    coefs: np.ndarray
    cov: np.ndarray
    df: float
    tau: float
    tau_within: float
    i2: float
    q: float
    diagnostic: Diagnostic | None = None
    compute_contrast_df: Callable[[np.ndarray], float] | None = None

    @property
    def note(self) -> str:
        return str(self.diagnostic) if self.diagnostic else ""

    def compute_df(self, at: Any = None) -> float:
        """Compute the degrees of freedom of `at @ coefs`, or of the intercept."""
        if at is None or self.compute_contrast_df is None:
            return self.df
        return self.compute_contrast_df(np.asarray(at))

    def compute_confidence_interval(
        self, prob: float = 0.95, at: Any = None
    ) -> tuple[float, float, float]:
        """Compute the estimate and confidence limits of `at @ coefs`, or of the intercept."""
        estimate = float(self.coefs[0] if at is None else at @ self.coefs)
        variance = self.cov[0, 0] if at is None else at @ self.cov @ at
        return compute_wald_interval(estimate, math.sqrt(variance), prob, self.compute_df(at))


def _create_estimate(
    data: MetaRegressionData,
    fit: GLSFit,
    heterogeneity_variance: float,
    cov_scale: float = 1.0,
    df: float = math.inf,
) -> PooledEstimate:
    tau, tau_within = map(math.sqrt, fit.variances)
    i2 = float(data.compute_i2(heterogeneity_variance))
    q = data.common_effect_fit.q
    return PooledEstimate(fit.coefs, cov_scale * fit.cov, df, tau, tau_within, i2, q)


def _add_note(estimate: PooledEstimate, name: str) -> PooledEstimate:
    return estimate._replace(diagnostic=Diagnostic("note", f"frequentist.{name}"))


def _pool_common_effect(data: MetaRegressionData) -> PooledEstimate:
    fit = data.common_effect_fit
    if not data.df:  # a single study, which has no I²
        return PooledEstimate(fit.coefs, fit.cov, math.inf, 0.0, 0.0, math.nan, 0.0)
    estimate = _create_estimate(data, fit, data.moment_variance)
    if not data.is_nested:
        return estimate
    return _add_note(estimate, "correlated_rows" if data.correlation else "independent_rows")


def _pool_dersimonian_laird(data: MetaRegressionData) -> PooledEstimate:
    if not data.is_nested:
        return _create_estimate(data, GLSFit(data, data.moment_variance, 0.0), data.moment_variance)
    study_means = data.aggregate_by_study()
    if study_means.is_estimable:
        return _add_note(_pool_dersimonian_laird(study_means), "study_means")
    return _create_undefined_estimate(data, "too_few_studies")


def _create_undefined_estimate(data: MetaRegressionData, reason: str) -> PooledEstimate:
    column_count, nan = data.design.shape[1], math.nan
    cov = np.full((column_count, column_count), nan)
    return _add_note(PooledEstimate(cov[0], cov, math.inf, nan, nan, nan, nan), reason)


def _pool_reml(data: MetaRegressionData) -> PooledEstimate:
    fit, df = data.reml_fit, data.between_study_df
    if data.is_nested:
        estimate = _create_estimate(data, fit, fit.variances.sum())
        return _add_note(_set_contrast_df(estimate, data.compute_containment_df), "three_levels")
    return _create_estimate(data, fit, fit.variances.sum(), cov_scale=fit.q / df, df=df)


def _pool_cluster_robust(data: MetaRegressionData) -> PooledEstimate:
    if np.bincount(data.study).max() > MAX_CORRELATED_ROWS:
        return _create_undefined_estimate(data, "too_many_rows")
    fit = data.reml_fit
    robust = compute_robust_covariance(fit)
    estimate = _create_estimate(data, fit, fit.variances.sum())._replace(cov=robust.cov)
    return _add_note(_set_contrast_df(estimate, robust.compute_df), "cluster_robust")


def _set_contrast_df(
    estimate: PooledEstimate, compute_df: Callable[[np.ndarray], float]
) -> PooledEstimate:
    intercept_df = compute_df(np.eye(len(estimate.coefs))[0])
    return estimate._replace(df=intercept_df, compute_contrast_df=compute_df)


class _Estimator(NamedTuple):
    display_name: str
    pooling_function: Callable[[MetaRegressionData], PooledEstimate]


_ESTIMATORS = {
    "common": _Estimator("common effect", _pool_common_effect),
    "dl": _Estimator("DerSimonian–Laird", _pool_dersimonian_laird),
    "reml": _Estimator("REML, Hartung–Knapp", _pool_reml),
    "robust": _Estimator("cluster-robust REML", _pool_cluster_robust),
}
ESTIMATOR_LABELS = {name: estimator.display_name for name, estimator in _ESTIMATORS.items()}


def pool_estimates(data: MetaRegressionData, estimator: str) -> PooledEstimate:
    """Apply the estimator "common", "dl", "reml" or "robust"."""
    if estimator not in _ESTIMATORS:
        raise InputError(
            f"unknown estimator {estimator!r}; {suggest_name(estimator, _ESTIMATORS)}",
            code="unknown_estimator",
        )
    if not data.df and estimator != "common":
        raise InputError(
            f"{ESTIMATOR_LABELS[estimator]} needs more studies than coefficients; a single trial "
            "takes the estimator 'common'",
            code="single_study",
        )
    return _ESTIMATORS[estimator].pooling_function(data)
