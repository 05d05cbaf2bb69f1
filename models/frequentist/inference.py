"""Intervals and tests that follow from pooled estimates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .estimators import PooledEstimate, compute_wald_interval, pool_estimates
from .regression import MetaRegressionData


class SignificanceTest(NamedTuple):
    """A chi-squared `statistic` on `df` or, if `residual_df` is finite, an F statistic."""

    statistic: float
    df: int
    residual_df: float = math.inf

    @property
    def p_value(self) -> float:
        """NaN if the test has no degrees of freedom."""
        from scipy.special import chdtrc, fdtrc  # slow to import, and simulations do not need it

        if not self.df:
            return math.nan
        if math.isinf(self.residual_df):
            return float(chdtrc(self.df, max(self.statistic, 0)))
        return float(fdtrc(self.df, self.residual_df, max(self.statistic, 0)))


def pool_with_safeguard(data: MetaRegressionData) -> PooledEstimate:
    """Apply REML with the ad hoc modification of Knapp and Hartung (2003).

    Their scale factor is at least 1, so studies that agree by chance cannot narrow the interval.
    """
    estimate, unscaled_cov = pool_estimates(data, "reml"), data.reml_fit.cov
    is_narrower = estimate.cov[0, 0] < unscaled_cov[0, 0]
    return estimate._replace(cov=unscaled_cov) if is_narrower else estimate


def compute_prediction_limits(
    estimate: PooledEstimate, prob: float, at: np.ndarray
) -> tuple[float, float]:
    """Compute the limits for a new study's true effect at the design row `at`.

    The reference distribution is that of the confidence interval, as in metafor.
    """
    center, _, _ = estimate.compute_confidence_interval(prob, at)
    variance = at @ estimate.cov @ at + estimate.tau**2 + estimate.tau_within**2
    return compute_wald_interval(center, math.sqrt(variance), prob, estimate.compute_df(at))[1:]


def run_homogeneity_test(data: MetaRegressionData) -> SignificanceTest:
    """Return Cochran's Q, which is of the residuals if there are moderators."""
    return SignificanceTest(data.common_effect_fit.q, data.df)


def run_wald_test(estimate: PooledEstimate, contrasts: np.ndarray) -> SignificanceTest:
    """Test that `contrasts @ estimate.coefs` is 0, by F on their least degrees of freedom."""
    values, cov = contrasts @ estimate.coefs, contrasts @ estimate.cov @ contrasts.T
    df = int(np.linalg.matrix_rank(cov, hermitian=True, rtol=1e-10))
    chi_squared = values @ np.linalg.pinv(cov, hermitian=True, rtol=1e-10) @ values
    residual_df = min(map(estimate.compute_df, contrasts), default=estimate.df)
    return SignificanceTest(float(chi_squared) / max(df, 1), df, residual_df)


def pool_rows(data: MetaRegressionData) -> tuple[float, float]:
    """Return the inverse-variance mean of all rows and its variance: of one row, that row."""
    rows = data.independent_rows
    weight = 1 / rows.variance
    return float(weight @ rows.y / weight.sum()), float(1 / weight.sum())


def run_subgroup_test(subgroups: Sequence[MetaRegressionData]) -> SignificanceTest:
    """Compute Q between the subgroups' DerSimonian-Laird estimates, as RevMan does."""
    estimates = []
    for data in subgroups:
        if data.n_studies > 1:
            pooled = pool_estimates(data, "dl")
            estimates.append((pooled.coefs[0], pooled.cov[0, 0]))
        else:
            estimates.append(pool_rows(data))
    y, variance = np.transpose(estimates)
    mean = np.average(y, weights=1 / variance)
    return SignificanceTest(float(((y - mean) ** 2 / variance).sum()), len(y) - 1)
