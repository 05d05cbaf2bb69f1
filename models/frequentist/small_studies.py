"""Regressions of the estimates on their standard errors, for small-study effects."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..io.table import MEAN_COLUMNS
from ..likelihoods.base import Likelihood
from ..measures import MEASURES
from .estimators import PooledEstimate, pool_estimates
from .regression import MetaRegressionData

# The power of the standard error that each method regresses on.
REGRESSION_EXPONENTS = {"pet": 1, "peese": 2}
REGRESSION_LABELS = {"pet": "PET", "peese": "PEESE"}
# Below this coefficient of variation, the standard errors count as equal.
_MIN_VARIATION = 0.01


def compute_null_variances(likelihood: Likelihood) -> np.ndarray | None:
    """Return sampling variances that do not depend on the estimates; None if the usual ones do not.

    Those of counts and of standardized mean differences do, which causes funnel asymmetry without
    any bias.
    """
    if arms := likelihood.arms:
        size = np.sum([likelihood.data[arm.size_column] for arm in arms], axis=0)
        events = np.sum([likelihood.data[arm.events_column] for arm in arms], axis=0)
        rate = events / size if len(arms) > 1 else events.sum() / size.sum()
        null_events = {arm.events_column: rate * likelihood.data[arm.size_column] for arm in arms}
        return likelihood.compute_estimates(null_events).se ** 2
    if likelihood.measure is MEASURES["smd"]:
        if likelihood.data.keys() >= set(MEAN_COLUMNS):
            return 1 / likelihood.data["n_t"] + 1 / likelihood.data["n_c"]
        # With equal arms, the variance of d is (4 / n) (1 + d² / 8).
        y, se, _ = likelihood.compute_estimates()
        return se**2 / (1 + y**2 / 8)
    return None


def append_regressor(data: MetaRegressionData, x: np.ndarray) -> MetaRegressionData | None:
    """Return `data` with `x` as a last column, or None if its slope cannot be estimated."""
    extended = replace(data, design=np.column_stack([data.design, x]))
    return extended if extended.is_estimable else None


def has_equal_sizes(se: np.ndarray) -> bool:
    return bool(se.std() < _MIN_VARIATION * se.mean())


def extrapolate_to_no_error(likelihood: Likelihood, method: str) -> PooledEstimate:
    """Apply "pet" or "peese". The last coefficient is the slope, and the others hold at se = 0.

    The regression is by weighted least squares, with a multiplicative dispersion. With several rows
    to a study, it is the three-level model's, with cluster-robust intervals.
    """
    rows = MetaRegressionData.from_likelihood(likelihood)
    if (null_variances := compute_null_variances(likelihood)) is not None:
        rows = replace(rows, variance=null_variances)
    se = np.sqrt(rows.variance)
    data = append_regressor(rows, (se / se.mean()) ** REGRESSION_EXPONENTS[method])
    if data is None or has_equal_sizes(se):
        raise InputError(
            f"{REGRESSION_LABELS[method]} needs more studies of different sizes",
            code="estimator_undefined",
        )
    return pool_estimates(data, "robust") if data.is_nested else pool_by_least_squares(data)


def pool_by_least_squares(data: MetaRegressionData) -> PooledEstimate:
    """Weight by the inverse sampling variances, and scale the covariance by the dispersion."""
    estimate = pool_estimates(data, "common")
    return estimate._replace(cov=estimate.cov * estimate.q / data.df, df=data.df)
