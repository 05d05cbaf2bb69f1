"""Regression tests of funnel plot asymmetry (small-study effects)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from dpzoo.models.frequentist import (
    MetaRegressionData,
    PooledEstimate,
    has_classical_estimates,
    pool_estimates,
)
from dpzoo.models.frequentist.inference import pool_with_safeguard
from dpzoo.models.frequentist.small_studies import (
    append_regressor,
    compute_null_variances,
    has_equal_sizes,
    pool_by_least_squares,
)
from dpzoo.models.likelihoods.base import Likelihood
from dpzoo.models.measures import Measure
from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.model import Model

from ..formatting.display import format_interval, format_p_value
from .regression_data import build_regression_data

ASYMMETRY_CHECK = "the test of funnel asymmetry"
MIN_STUDIES = 10
_SIGNIFICANCE_LEVEL = 0.05


class AsymmetryResult(NamedTuple):
    """The result of a funnel asymmetry test.

    `t`, `df` and `p_value` belong to the test `test_name`. `confirming_p_value` is from a
    random-effects regression on the standard error, and `largest_study_effect` is that regression's
    estimate and interval at the size of the largest study. If `is_nested`, both regressions have
    three levels, and the first has cluster-robust standard errors, which give the interval.

    `y` and `se` are the funnel plot's points, one per study, and `pooled_effect` is its centre. If
    `is_adjusted`, they are at the means of the moderators.
    """

    test_name: str
    regressor_text: str
    t: float
    df: float
    p_value: float
    confirming_p_value: float
    largest_study_effect: tuple[float, float, float]
    measure: Measure
    y: np.ndarray
    se: np.ndarray
    pooled_effect: float
    is_adjusted: bool
    is_nested: bool

    @property
    def is_significant(self) -> bool:
        """Whether both tests reject. The first alone mistakes heterogeneity among large studies
        for asymmetry and, if it is cluster-robust, rejects too often with few studies."""
        return max(self.p_value, self.confirming_p_value) < _SIGNIFICANCE_LEVEL

    @property
    def sentence(self) -> str:
        test = f"{self.test_name}, {format_p_value(self.p_value)}"
        if self.is_significant:
            return (
                f"Small and large studies find different effects ({test}), as publication bias "
                f"would cause. For the largest, the {self.measure.display_name} is about "
                f"{format_interval(self.measure, *self.largest_study_effect)}."
            )
        if self.p_value < _SIGNIFICANCE_LEVEL:
            check = "model-based errors" if self.is_nested else "random effects"
            return (
                f"The funnel plot is asymmetric ({test}), but heterogeneity could explain that "
                f"(with {check}, {format_p_value(self.confirming_p_value)})."
            )
        return f"There is no clear sign that small studies differ from large ones ({test})."

    @property
    def methods_text(self) -> str:
        moderators = " and the moderators" if self.is_adjusted else ""
        weighting, check = "weighted", "a random-effects regression"
        if self.is_nested:
            weighting, check = "cluster-robust (CR2)", "model-based standard errors"
        return (
            f"We tested the funnel plot for asymmetry by {self.test_name}, a {weighting} "
            f"regression of the estimates on {self.regressor_text}{moderators}, and checked it by "
            f"{check}."
        )


class _AsymmetryTest(NamedTuple):
    """A regression on `se_proxy ** exponent` with weights 1 / `variance`. Both arrays have one
    value per row, and `se_proxy` is roughly proportional to the standard error."""

    name: str
    regressor_text: str
    variance: np.ndarray
    se_proxy: np.ndarray
    exponent: int = 1


@memoize_per_instance
def run_asymmetry_test(model: Model, prob: float = 0.95) -> AsymmetryResult | None:
    """Test for asymmetry; None with under 10 studies, or all of one size."""
    data = build_regression_data(model)
    if data is None or not has_classical_estimates(model.likelihood):
        return None
    study = model.likelihood.study_of_row
    if study.max() + 1 < data.n_studies:
        data = replace(data, study=study, n_studies=int(study.max()) + 1)
    if data.n_studies < MIN_STUDIES:
        return None
    test = _select_test(model.likelihood, data)
    reweighted = replace(data, variance=test.variance)
    test_data = _append_size(reweighted, test.se_proxy**test.exponent)
    se_data = _append_size(reweighted, test.se_proxy)
    if test_data is None or se_data is None or has_equal_sizes(test.se_proxy):
        return None
    if test_data.common_effect_fit.q < 1e-12:
        return None
    if data.is_nested:
        estimate = largest_study_fit = pool_estimates(test_data, "robust")
    else:
        estimate, largest_study_fit = pool_by_least_squares(test_data), pool_with_safeguard(se_data)
    t, df, p_value = _test_last_term(estimate)
    if np.isnan(p_value):
        return None
    coefs, study_means = data.reml_fit.coefs, data.aggregate_by_study()
    return AsymmetryResult(
        test_name=f"{test.name} with three levels" if data.is_nested else test.name,
        regressor_text=test.regressor_text,
        t=t,
        df=df,
        p_value=p_value,
        confirming_p_value=_test_last_term(pool_estimates(se_data, "reml"))[2],
        largest_study_effect=largest_study_fit.compute_confidence_interval(prob),
        measure=data.measure,
        y=study_means.y - study_means.design[:, 1:] @ coefs[1:],
        se=np.sqrt(study_means.variance),
        pooled_effect=float(coefs[0]),
        is_adjusted=len(coefs) > 1,
        is_nested=data.is_nested,
    )


def format_asymmetry_warning(model: Model, prob: float) -> str | None:
    """Describe the funnel asymmetry, if it is significant."""
    result = run_asymmetry_test(model, prob)
    return result.sentence if result and result.is_significant else None


def _append_size(data: MetaRegressionData, x: np.ndarray) -> MetaRegressionData | None:
    """Append `x` to the design, shifted so that the intercept is at the largest study."""
    return append_regressor(data, (x - x.min()) / x.mean())


def _select_test(likelihood: Likelihood, data: MetaRegressionData) -> _AsymmetryTest:
    """Select the test for this type of data, with variances that do not depend on the estimates."""
    variance = compute_null_variances(likelihood)
    if variance is None:
        se = np.sqrt(data.variance)
        return _AsymmetryTest("Egger's test", "their standard errors", data.variance, se)
    if likelihood.arms:
        size = np.sum([likelihood.data[arm.size_column] for arm in likelihood.arms], axis=0)
        regressor_text = "the inverse of the study's size"
        return _AsymmetryTest("Peters' test", regressor_text, variance, size**-0.5, 2)
    name, regressor_text = "Pustejovsky and Rodgers' test", "their standard errors at no effect"
    return _AsymmetryTest(name, regressor_text, variance, np.sqrt(variance))


def _test_last_term(estimate: PooledEstimate) -> tuple[float, float, float]:
    """Return the t statistic, its degrees of freedom and the two-sided p-value."""
    t = float(estimate.coefs[-1] / np.sqrt(estimate.cov[-1, -1]))
    df = estimate.compute_df(np.eye(len(estimate.coefs))[-1])
    return t, df, float(2 * stdtr(df, -abs(t)))
