"""Normal segments with separate means, and either a shared sigma or one sigma per segment."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import InputError
from ...messages import Diagnostic
from ...partition_posteriors.quadrature import GridParameter
from ...partition_posteriors.series import (
    NORMAL_MEAN_SPEC,
    SCALE_SPEC,
    ObservedSeries,
    compute_log_group_evidence,
    compute_normal_mixture_cdf,
    get_mean_and_sd,
    make_fixed_prior,
)
from ...priors.base import ParameterSpec, Prior
from ...priors.positive import GammaPrecision
from ...priors.real import Normal
from ...priors.specs import MEAN
from .base import (
    BaseParameters,
    RoundedSplitLikelihood,
    SegmentFamily,
    SegmentStatistics,
)

_PRECISION_SPEC = ParameterSpec((GammaPrecision,), positive=True)


class NormalFamily(SegmentFamily):
    """y ~ Normal(mean, sigma), and mean ~ Normal(mu, tau)."""

    name, tested_quantity = "normal", "the mean"
    parameter_specs = {
        "before": replace(NORMAL_MEAN_SPEC, paper_prior=Normal(5.0, 1.0)),
        "after": replace(NORMAL_MEAN_SPEC, paper_prior=Normal(8.0, 1.0)),
        "sigma": replace(SCALE_SPEC, paper_prior=make_fixed_prior(1)),
    }
    segment_parameter_specs = {
        "mu0": ParameterSpec(MEAN.families),
        "tau": SCALE_SPEC,
        "sigma": SCALE_SPEC,
    }

    @classmethod
    def make_default_priors(cls, series: ObservedSeries) -> dict[str, Prior]:
        return {name: series.default_priors[name] for name in cls.segment_parameter_specs}

    @classmethod
    def to_single_change_priors(cls, priors: Mapping[str, Prior]) -> dict[str, Prior]:
        base = Normal(*priors["mu0"].args, *priors["tau"].args)
        return {"before": base, "after": base, "sigma": priors["sigma"]}

    def get_segment_priors(self) -> dict[str, Prior]:
        base = self.priors["before"]
        if base != self.priors["after"] or base.is_fixed:
            raise InputError(
                "segments share one prior: before and after must be the same normal prior"
            )
        mu0, tau = map(make_fixed_prior, base.args)
        return {"mu0": mu0, "tau": tau, "sigma": self.priors["sigma"]}

    @property
    def bases(self) -> tuple[BaseParameters, BaseParameters]:
        return get_mean_and_sd(self.priors["before"]), get_mean_and_sd(self.priors["after"])

    @cached_property
    def shared(self) -> GridParameter:
        return self.series.make_sigma_parameter(
            self.priors["sigma"], can_fit_exactly=self.series.run_count <= self.max_segments
        )

    def make_base_parameters(self) -> dict[str, GridParameter]:
        return self.series.make_base_parameters(self.priors)

    def get_base(self, values: Mapping[str, float]) -> BaseParameters:
        return values["mu0"], values["tau"]

    def compute_log_evidence(
        self, statistics: SegmentStatistics, base: BaseParameters, shared: Any
    ) -> np.ndarray:
        return compute_log_group_evidence(
            statistics.size, statistics.mean - base[0], statistics.sum_squares, shared, base[1]
        )

    def estimate_shared(self, sides: tuple[SegmentStatistics, SegmentStatistics]) -> np.ndarray:
        size = sides[0].size + sides[1].size
        sum_squares = sides[0].sum_squares + sides[1].sum_squares
        variance = np.where(
            sum_squares > 0, sum_squares / size, (self.shared.floor or self.shared.guess) ** 2
        )
        prior_sum_squares = sum(
            side.size * ((side.mean - mu) * _compute_shrinkage(side, variance, tau)) ** 2
            for side, (mu, tau) in zip(sides, self.bases, strict=True)
        )
        return np.sqrt(variance + prior_sum_squares / size)

    def compute_predictive_cdf(
        self,
        weights: np.ndarray,
        statistics: SegmentStatistics,
        base: BaseParameters,
        shared: np.ndarray,
        points: np.ndarray,
    ) -> np.ndarray:
        (mu, tau), shrinkage = base, _compute_shrinkage(statistics, shared**2, base[1])
        means = mu + (1 - shrinkage) * (statistics.mean - mu)
        sds = np.sqrt(shared**2 + shrinkage * tau**2)
        return compute_normal_mixture_cdf(weights, means, sds, points)

    def estimate_min_sd(
        self, sides: tuple[SegmentStatistics, SegmentStatistics], shared_estimates: np.ndarray
    ) -> float:
        return float(shared_estimates.min())

    def diagnose_noise_scale(self, residual_sd: float) -> list[Diagnostic]:
        sigma = self.priors["sigma"]
        if not sigma.is_fixed or residual_sd <= 2 * sigma.args[0]:
            return []
        fields = {"sigma": sigma, "residual_sd": residual_sd}
        return [Diagnostic("warning", "changepoint.sigma_too_small", fields)]

    def build_rounded_splits(
        self, min_sd: float, alphas: tuple[float, ...]
    ) -> RoundedSplitLikelihood | None:
        from ..rounded import RoundedSplits  # imports numba

        sigma = replace(self.shared, guess=min_sd)
        return RoundedSplits(self.series, self.bases, sigma, alphas)


class SpreadFamily(NormalFamily):
    """Each segment has sigma^-2 ~ Gamma(a, b) and mean ~ Normal(mu, tau sigma / s).

    s = sqrt(b / a) is the prior's typical sigma. With r values, the shrinkage factor
    p = s² / (s² + r tau²) and B = b + (sum_squares + r p offset²) / 2, the evidence is

        (2 pi)^(-r/2) sqrt(p) b^a Gamma(a + r/2) / (B^(a + r/2) Gamma(a))
    """

    name, tested_quantity = "spread", "the mean or the spread"
    parameter_specs = {
        "before": NORMAL_MEAN_SPEC,
        "after": NORMAL_MEAN_SPEC,
        "sigma": _PRECISION_SPEC,
    }
    segment_parameter_specs = NormalFamily.segment_parameter_specs | {"sigma": _PRECISION_SPEC}
    has_segment_sigma = True

    @classmethod
    def make_default_priors(cls, series: ObservedSeries) -> dict[str, Prior]:
        """The prior of sigma has the weight of two observations.

        Its scale comes from the median absolute first difference, which is robust to a change.
        """
        noise_sd = float(np.median(np.abs(np.diff(series.y)))) / 0.954
        typical_sd = noise_sd if noise_sd > 1e-9 * series.scale else series.scale
        return super().make_default_priors(series) | {"sigma": GammaPrecision(1.0, typical_sd**2)}

    @cached_property
    def shared(self) -> GridParameter:
        """The typical sigma s, which is fixed."""
        a, b = self.priors["sigma"].args
        return GridParameter(make_fixed_prior(math.sqrt(b / a)))

    @cached_property
    def _log_gamma(self) -> np.ndarray:
        """log(Gamma(a + r/2) / (Gamma(a) (2 pi b)^(r/2))) for r = 0..n."""
        (a, b), half_sizes = self.priors["sigma"].args, np.arange(self.series.n + 1) / 2
        log_gamma = np.fromiter(map(math.lgamma, (a + half_sizes).tolist()), float)
        return log_gamma - log_gamma[0] - half_sizes * math.log(2 * math.pi * b)

    def _compute_posterior_parameters(
        self, statistics: SegmentStatistics, base: BaseParameters, shared: Any
    ) -> tuple[np.ndarray, ...]:
        """Return p, a + r/2 and B / b - 1, as defined in the class docstring."""
        (a, b) = self.priors["sigma"].args
        shrinkage = _compute_shrinkage(statistics, shared**2, base[1])
        quadratic_form = (
            statistics.sum_squares + statistics.size * shrinkage * (statistics.mean - base[0]) ** 2
        )
        return shrinkage, a + statistics.size / 2, quadratic_form / (2 * b)

    def compute_log_evidence(
        self, statistics: SegmentStatistics, base: BaseParameters, shared: Any
    ) -> np.ndarray:
        shrinkage, shape, relative_rate_increase = self._compute_posterior_parameters(
            statistics, base, shared
        )
        return (
            self._log_gamma[statistics.size]
            + 0.5 * np.log(shrinkage)
            - shape * np.log1p(relative_rate_increase)
        )

    def compute_predictive_cdf(
        self,
        weights: np.ndarray,
        statistics: SegmentStatistics,
        base: BaseParameters,
        shared: np.ndarray,
        points: np.ndarray,
    ) -> np.ndarray:
        from scipy.special import stdtr

        mu, tau = base
        shrinkage, shape, relative_rate_increase = self._compute_posterior_parameters(
            statistics, base, shared
        )
        variance = self.priors["sigma"].args[1] * (1 + relative_rate_increase) / shape
        means = mu + (1 - shrinkage) * (statistics.mean - mu)
        scales = np.sqrt(variance * (1 + shrinkage * (tau / shared) ** 2))
        return np.array([np.sum(weights * stdtr(2 * shape, (x - means) / scales)) for x in points])

    def estimate_min_sd(
        self, sides: tuple[SegmentStatistics, SegmentStatistics], shared_estimates: np.ndarray
    ) -> float:
        a, b = self.priors["sigma"].args
        variances = [(b + side.sum_squares / 2) / (a + side.size / 2) for side in sides]
        return math.sqrt(np.min(variances))

    def build_rounded_splits(
        self, min_sd: float, alphas: tuple[float, ...]
    ) -> RoundedSplitLikelihood | None:
        return None


def _compute_shrinkage(statistics: SegmentStatistics, variance: Any, tau: float) -> np.ndarray:
    """Compute the weight of the prior mean in each segment's posterior mean."""
    return variance / (variance + statistics.size * tau**2)
