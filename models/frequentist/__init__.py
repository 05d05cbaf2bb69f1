"""Frequentist meta-analysis: `rows` holds the data, `gls` fits them at given variances,
`regression` estimates the variances, and `estimators` gives the pooled results."""

from .estimators import ESTIMATOR_LABELS, PooledEstimate, compute_t_quantile, pool_estimates
from .gls import GLSFit
from .regression import MetaRegressionData
from .rows import has_classical_estimates

__all__ = [
    "ESTIMATOR_LABELS",
    "GLSFit",
    "MetaRegressionData",
    "PooledEstimate",
    "compute_t_quantile",
    "has_classical_estimates",
    "pool_estimates",
]
