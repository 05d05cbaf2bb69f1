"""Checks of the parametric change-point model's assumptions, from the residuals of its segments."""

import math
from collections.abc import Sequence

import numpy as np

from ..messages import Diagnostic
from .single_change import ChangePoint


def diagnose_changes(model: ChangePoint, changes: Sequence[int]) -> list[Diagnostic]:
    """Report evidence that `changes` result from outliers, a wrong scale or autocorrelation."""
    if not changes:
        return []
    y, family = model.series.y, model.family
    segment_residuals = [segment - segment.mean() for segment in np.split(y, list(changes))]
    residual_sd = float(np.concatenate(segment_residuals).std())
    diagnostics = []
    if len(y) >= 10:
        if min(map(len, segment_residuals)) <= 2:
            diagnostics.append(Diagnostic("warning", "changepoint.short_segment"))
        diagnostics += family.diagnose_noise_scale(residual_sd)
    if family.has_segment_sigma:
        rank_posterior = model.rank_spread_posterior
        if rank_posterior and rank_posterior.p_change < 0.5:
            diagnostics.append(Diagnostic("warning", "changepoint.no_rank_evidence"))
    if residual_sd > 1e-9 * model.series.scale:
        standardized = np.concatenate(
            [segment / (segment.std() or 1) for segment in segment_residuals]
        )
        autocorrelation = standardized[1:] @ standardized[:-1] / (standardized @ standardized)
        if autocorrelation > max(0.2, 3 / math.sqrt(len(y))):
            fields = {"autocorrelation": autocorrelation}
            diagnostics.append(Diagnostic("warning", "changepoint.autocorrelation", fields))
    return diagnostics
