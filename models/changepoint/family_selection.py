"""Selection of the likelihood family, and the rank-based test for a change in spread."""

import math
from collections.abc import Mapping
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ..errors import InputError
from ..partition_posteriors.series import ObservedSeries, make_fixed_prior
from ..partition_posteriors.validation import check_choice
from ..priors.grammar import PriorsInput
from ..priors.positive import GammaPrecision
from .families.base import SegmentFamily
from .families.counts import CountFamily, are_valid_counts
from .families.normal import NormalFamily, SpreadFamily
from .posterior import ChangePosterior
from .splits import ParametricSplits

FAMILIES: dict[str, type[SegmentFamily]] = {
    family_class.name: family_class for family_class in (NormalFamily, SpreadFamily, CountFamily)
}
SPREAD_THRESHOLD = 0.9


def select_family(
    name: str | None, series: ObservedSeries, spec: PriorsInput
) -> tuple[type[SegmentFamily], ObservedSeries]:
    """Select the family by `name`, else by the priors in `spec`, else from the values.

    Also returns the series for that family, whose resolution is 1 if the family is discrete.
    """
    user_priors = spec if isinstance(spec, Mapping) else {"preset": spec}
    is_paper = user_priors.get("preset") == "paper"
    if name is not None:
        check_choice("family", name, tuple(FAMILIES))
        family_class = FAMILIES[name]
    elif user_priors.keys() & CountFamily.parameter_specs.keys():
        family_class = CountFamily
    elif is_paper or user_priors.keys() & {
        *NormalFamily.parameter_specs,
        *NormalFamily.segment_parameter_specs,
    }:
        family_class = NormalFamily
    else:
        family_class = _infer_family(series)
    if is_paper and not any(
        parameter_spec.paper_prior for parameter_spec in family_class.parameter_specs.values()
    ):
        raise InputError(f"the preset 'paper' has no priors for the family {family_class.name!r}")
    if family_class.is_discrete and series.specified_resolution is not None:
        raise InputError("resolution does not apply to counts")
    return family_class, ObservedSeries(series.y, 1.0) if family_class.is_discrete else series


def _infer_family(series: ObservedSeries) -> type[SegmentFamily]:
    """Integers are counts if a normal would have mass below 0, or their noise is near Poisson."""
    y, is_poisson = series.y, False
    if series.specified_resolution is None and series.n > 2 and are_valid_counts(y):
        # Estimate the noise from first differences, omitting the largest, which may be the change.
        squared_differences, sums = np.diff(y) ** 2, y[1:] + y[:-1]
        if y.mean() < 2 * math.sqrt(np.sort(squared_differences)[:-1].mean() / 2):
            return CountFamily
        dispersion_indices = np.sort(squared_differences[sums > 0] / sums[sums > 0])[
            :-1
        ]  # mean 1 if Poisson
        is_poisson = len(dispersion_indices) > 0 and 0.4 < dispersion_indices.mean() < 2.5
        if is_poisson and y.min() == 0:
            return CountFamily
    # The square root stabilizes the variance of Poisson counts.
    rank_posterior = compute_rank_spread_posterior(
        ObservedSeries(np.sqrt(y)) if is_poisson else series
    )
    if rank_posterior and rank_posterior.p_change > SPREAD_THRESHOLD:
        return SpreadFamily
    return CountFamily if is_poisson else NormalFamily


@lru_cache(maxsize=1)
def compute_rank_spread_posterior(series: ObservedSeries) -> ChangePosterior | None:
    """Compute the posterior of a change in spread alone, from normal scores of the residuals.

    On raw values, heavy tails would be mistaken for such a change. The residuals exclude level
    shifts and lag-1 autocorrelation, which absorbs trends. Returns None for fewer than 6 values or
    no noise.
    """
    n, residuals = series.n, _remove_level_shifts(series.y)
    if n < 6 or np.ptp(residuals) <= 1e-9 * series.scale:
        return None
    scores = _compute_normal_scores(residuals)
    autocorrelation = max(scores[1:] @ scores[:-1] / (scores @ scores), 0.0)
    scores = _compute_normal_scores(
        residuals - autocorrelation * np.concatenate([residuals[:1], residuals[:-1]])
    )
    priors = {
        "before": make_fixed_prior(0),
        "after": make_fixed_prior(0),
        "sigma": GammaPrecision(1.0, 0.5),
    }
    log_prior = np.log(np.pad(np.full(n - 1, 0.5 / (n - 1)), 1, constant_values=0.25))
    return ChangePosterior(
        log_prior, ParametricSplits(SpreadFamily(ObservedSeries(scores), priors)).log_evidence
    )


def _remove_level_shifts(y: np.ndarray, depth: int = 4) -> np.ndarray:
    """Subtract segment medians, with segments from binary segmentation of the normal scores."""
    n = len(y)
    if depth and n >= 6:
        c = np.arange(1, n)
        chi_squares = np.cumsum(_compute_normal_scores(y))[:-1] ** 2 * n / (c * (n - c))
        if chi_squares.max() > 2 * math.log(n):
            segments = np.split(y, [c[chi_squares.argmax()]])
            return np.concatenate(
                [_remove_level_shifts(segment, depth - 1) for segment in segments]
            )
    return y - np.median(y)


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    _, value_ids, counts = np.unique(values, return_inverse=True, return_counts=True)
    midrank_fractions = (np.cumsum(counts) - counts / 2) / len(values)
    return np.fromiter(map(NormalDist().inv_cdf, midrank_fractions.tolist()), float)[value_ids]
