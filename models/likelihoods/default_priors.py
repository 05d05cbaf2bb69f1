"""The default priors of a meta-analysis, scaled from the studies' estimates.

They are the same function of the estimates whether a file holds those or the counts behind them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..measures import Measure
from ..predictors.hyperpriors import PriorScales
from ..priors.positive import HalfStudentT
from .base import RowEstimates

# A study is uninformative if its se is this many times the others' SD and it agrees with them.
_UNINFORMATIVE_SE_RATIO = 10.0
_TAU_PRIOR_DF = 3.0
# The scales of priors that are scaled from the data, as multiples of the estimates' total SD.
_MEAN_SD_RATIO = 10.0
_TAU_SCALE_RATIO = 3.0
# The smallest scale of tau's prior, as a multiple of the estimates' excess SD.
_EXCESS_SD_RATIO = 1.5


class EstimateMoments(NamedTuple):
    """The mean and variance of a set of estimates, and their median se²."""

    mean: float
    variance: float
    sampling_variance: float

    @property
    def total_sd(self) -> float:
        return math.sqrt(self.variance + self.sampling_variance)

    @property
    def excess_sd(self) -> float:
        """A moment estimate of tau."""
        return math.sqrt(max(self.variance - self.sampling_variance, 0.0))


def compute_moments(estimates: RowEstimates) -> EstimateMoments:
    """Return the moments of the informative studies.

    That set starts from the two most precise studies, and grows by each study that is informative
    relative to those already in it.
    """
    y, se = estimates.y, estimates.se
    if len(y) == 1:
        return EstimateMoments(float(y[0]), 0.0, float(se[0]) ** 2)
    if math.isnan(se[0]):
        return EstimateMoments(float(y.mean()), float(y.var(ddof=1)), 0.0)
    included = se <= _UNINFORMATIVE_SE_RATIO * np.partition(se, 1)[1]
    while True:
        moments = _compute_weighted_moments(y[included], se[included])
        is_precise = se <= _UNINFORMATIVE_SE_RATIO * moments.total_sd
        extended = included | is_precise | (np.abs(y - moments.mean) > 4 * se)
        if extended.sum() == included.sum():
            return moments
        included = extended


def _compute_weighted_moments(y: np.ndarray, se: np.ndarray) -> EstimateMoments:
    """Weights 1 / (se² + median se²) stop an extreme, imprecise estimate from setting the scale."""
    count = len(y)
    median_variance = float(np.sort(se)[count // 2]) ** 2
    weight = 1 / (se**2 + median_variance)
    weight /= weight.sum()
    mean = float(weight @ y)
    variance = float(weight @ (y - mean) ** 2) * count / (count - 1)
    return EstimateMoments(mean, variance, median_variance)


def compute_prior_scales(moments: EstimateMoments, measure: Measure) -> PriorScales:
    """A known scale has fixed priors, which widen where the studies clearly differ by more.

    The zero of a log rate depends on the unit of time, so that prior is centred on the data. The
    estimates of a risk difference and their standard errors are at most of the order of the risks,
    so they bound its priors whether or not the risks are given.
    """
    observed_scale = _EXCESS_SD_RATIO * moments.excess_sd
    if not measure.prior_mean_sd:
        sd_prior = HalfStudentT(_TAU_PRIOR_DF, _TAU_SCALE_RATIO * moments.total_sd)
        return PriorScales(
            moments.mean, _MEAN_SD_RATIO * moments.total_sd, sd_prior, observed_scale
        )
    mean = moments.mean if measure.is_logarithmic and not measure.is_comparative else 0.0
    mean_sd, tau_scale = measure.prior_mean_sd, measure.min_tau_scale
    if measure.depends_on_risk:
        mean_sd = min(mean_sd, _MEAN_SD_RATIO * math.hypot(moments.mean, moments.total_sd))
        tau_scale = min(tau_scale, _TAU_SCALE_RATIO * moments.total_sd)
    mean_sd = max(mean_sd, 2 * math.hypot(moments.mean - mean, moments.excess_sd))
    sd_prior = HalfStudentT(_TAU_PRIOR_DF, max(tau_scale, observed_scale))
    return PriorScales(mean, mean_sd, sd_prior, observed_scale)
