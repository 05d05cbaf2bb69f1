"""Estimates of a meta-regression's variances: by moments, and by REML."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .gls import GLSFit
from .rows import EstimateRows

_MAX_ITERATIONS = 200


class MetaRegressionData(EstimateRows):
    """Rows with their fits, each computed on first use."""

    @cached_property
    def common_effect_fit(self) -> GLSFit:
        return GLSFit(self, 0.0, 0.0)

    @cached_property
    def typical_variance(self) -> float:
        """The typical sampling variance in the definition of I² (Higgins and Thompson 2002)."""
        if self.correlation:
            return replace(self, correlation=None).typical_variance
        return self.df / self.common_effect_fit.compute_trace(between_studies=False)

    @property
    def moment_variance(self) -> float:
        """The DerSimonian-Laird estimate of tau²."""
        return max(self.common_effect_fit.q / self.df - 1, 0.0) * self.typical_variance

    def compute_i2(self, heterogeneity_variance: Any) -> Any:
        """Compute I², from 0 to 100."""
        return 100 * heterogeneity_variance / (heterogeneity_variance + self.typical_variance)

    @cached_property
    def reml_fit(self) -> GLSFit:
        """The fit at the maximum of the restricted likelihood."""
        initial = self.moment_variance / 2 if self.is_nested else self.moment_variance
        if not self.is_nested and self.design.shape[1] == 1:
            return GLSFit(self, _solve_intercept_only_reml(self.y, self.variance, initial), 0.0)
        fit = GLSFit(
            self, initial if self.identifies_tau else 0.0, initial if self.is_nested else 0.0
        )
        for _ in range(_MAX_ITERATIONS):
            improved_fit = fit.find_improved_fit()
            if improved_fit is None:
                break
            fit = improved_fit
        return min(fit, self.common_effect_fit, key=lambda candidate: candidate.deviance)


def _solve_intercept_only_reml(y: np.ndarray, sampling_variance: np.ndarray, tau2: float) -> float:
    """Solve for tau², from an initial value, with one row per study and no moderators.

    This is the hot path of simulation studies. It uses Newton's method on twice the score,
    y'PPy - tr(P), whose slope is tr(PP) - 2 y'PPPy. It bisects the bracket where the likelihood
    is not concave or the step leaves the bracket.
    """
    lower, upper = -1e-300, math.inf
    for _ in range(_MAX_ITERATIONS):
        w = 1 / (sampling_variance + tau2)
        sum_w, sum_w2, sum_w3 = float(w.sum()), float(w @ w), float(w @ (w * w))
        py = w * (y - float(w @ y) / sum_w)
        score = float(py @ py) - sum_w + sum_w2 / sum_w
        if score <= 0 and tau2 == 0:
            break
        lower, upper = (tau2, upper) if score > 0 else (lower, tau2)
        trace_pp = sum_w2 - 2 * sum_w3 / sum_w + (sum_w2 / sum_w) ** 2
        information = 2 * (float(w @ (py * py)) - float(w @ py) ** 2 / sum_w) - trace_pp
        proposal = max(tau2 + score / information, 0.0) if information > 0 else math.nan
        if abs(proposal - tau2) * sum_w < 1e-4:
            return proposal
        if not lower < proposal < upper:
            proposal = min((lower + upper) / 2, 3 * (lower + 1 / sum_w))
        tau2 = max(proposal, 0.0) if upper * sum_w > 1e-9 else 0.0
    return tau2
