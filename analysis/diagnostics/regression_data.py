"""The meta-regression data that the diagnostics of a model use."""

import numpy as np

from dpzoo.models.frequentist import MetaRegressionData, has_classical_estimates
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model


def can_pool_classically(model: Model) -> bool:
    """Whether the classical estimators apply: to two or more studies with standard errors."""
    return model.n_units > 1 and has_classical_estimates(model.likelihood)


@memoize_per_instance
def build_regression_data(model: Model) -> MetaRegressionData | None:
    """Collect the studies' estimates on the fitted scale; None for vector effects or one study.

    The moderators are centred and orthogonalized. Without standard errors, the sampling variance
    is negligible, so that all variation counts as heterogeneity.
    """
    predictor, measure = model.predictor, model.likelihood.measure
    if predictor.coef_dims or predictor.n_units < 2:
        return None
    y, se, _ = model.likelihood.compute_estimates()
    variance = np.where(np.isnan(se), 1e-12 * y.var(), se**2)
    design, study = predictor.scaled_matrix, predictor.unit_of_row
    correlation = model.likelihood.error_correlation
    return MetaRegressionData(y, variance, design, study, predictor.n_units, measure, correlation)
