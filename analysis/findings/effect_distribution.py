"""Clauses on the shape of the random-effects distribution G: outliers, tails and clusters."""

import numpy as np

from dpzoo.models.results import Estimand, Fit

from ..estimands.clustering import MAX_CLUSTERING_UNITS, clustering
from ..estimands.prior_posterior import (
    compute_posterior_cluster_pmf,
    compute_prior_cluster_pmf,
)
from ..formatting.display import (
    DisplayLabels,
    format_interval,
    format_list,
    get_fit_title,
)

_MIN_PARTITION_UNITS = 6
_MAX_SCREENED_COUNT = 200  # of draws, and of units
_MIN_ADJUSTED_RAND_INDEX = 0.3
_MAX_LISTED_UNITS = 3
_MAX_LISTED_GROUPS = 4
_MAX_UNITS_FOR_MEMBER_LISTS = 100  # with more units, a few labels do not characterize a group
_NEGLIGIBLE_CDF_DISTANCE = 0.1  # between the prior and posterior number of clusters
# As df falls to 2, the SD of G grows without bound relative to its interquartile range.
_HEAVY_TAIL_DF = 3
_MIN_HEAVY_TAIL_PROBABILITY = 0.1


def has_heavy_tails(fit: Fit) -> bool:
    """Return whether `df` may be so near 2 that the SD of G does not describe most units."""
    if not fit.model.distribution.has_unit_weights:
        return False
    df = fit.model.layout.get_parameter(fit.posterior, "df")
    return bool(np.mean(df < _HEAVY_TAIL_DF) > _MIN_HEAVY_TAIL_PROBABILITY)


def describe_heavy_tails(name: str, fit: Fit) -> str:
    """Return a sentence that qualifies the SD of a fit that `has_heavy_tails`."""
    labels = DisplayLabels.from_model(fit.model)
    return (
        f"With {get_fit_title(name)} the tails may be very heavy (df under {_HEAVY_TAIL_DF}): "
        f"measures of heterogeneity then depend on rare extreme {labels.units} and the prior, and "
        f"overstate how much most {labels.units} differ."
    )


def is_clearly_skewed(fit: Fit, prob: float) -> bool:
    """Return whether `skew` is estimated, and its credible interval excludes 0."""
    if "skew" not in fit.posterior:
        return False
    summary = fit.summarize_estimand(Estimand("skew"), prob)
    return summary.lower > 0 or summary.upper < 0


def describe_skewness(name: str, fit: Fit, prob: float) -> str:
    """Return a sentence on the direction of G's longer tail, for a fit that estimates `skew`."""
    labels = DisplayLabels.from_model(fit.model)
    summary = fit.summarize_estimand(Estimand("skew"), prob)
    opening = (
        f"With {get_fit_title(name)}, skew is {summary.median:z.2f} ({summary.lower:z.2f} to "
        f"{summary.upper:z.2f})"
    )
    tail, majority = ("high", "below") if summary.median > 0 else ("low", "above")
    if is_clearly_skewed(fit, prob):
        return (
            f"{opening}: the true effects have a longer tail of {tail} values, so most "
            f"{labels.units} lie {majority} their mean."
        )
    probability = min(max(summary.p_greater, 1 - summary.p_greater), 0.99)
    return (
        f"{opening}: the true effects may be symmetric, and the probability that their longer tail "
        f"is of {tail} values is {probability:.2f}."
    )


def describe_downweighted_units(fit: Fit) -> str:
    """Name the units that t or skew-t effects downweight; return "" if there are none."""
    if not fit.model.distribution.has_unit_weights:
        return ""
    weights = fit.posterior["weight"].mean(axis=(0, 1))
    # The minimum weight falls by chance as the number of units grows.
    threshold = 0.5 * min(10 / len(weights), 1) ** 0.25
    indices = [i for i in weights.argsort() if weights[i] < threshold]
    if not indices:
        return ""
    labels, unit_labels = DisplayLabels.from_model(fit.model), fit.unit_labels
    names = [f"{labels.format_unit(unit_labels[i])} (weight {weights[i]:.2f})" for i in indices]
    subject = format_list(names, _MAX_LISTED_UNITS + 1)
    if len(indices) == 1:
        return f"{subject} is downweighted as an outlier; a typical weight is 1"
    return f"{subject} are downweighted as outliers; a typical weight is 1"


def has_stable_partition(fit: Fit) -> bool:
    """Return whether two posterior draws of the partition agree well beyond chance.

    With p the co-clustering probabilities of the pairs of units, the adjusted Rand index of two
    draws is var(p) / (mean(p) (1 - mean(p))). For speed, it uses a subset of draws and units.
    """
    if fit.cluster is None or fit.model.n_units < _MIN_PARTITION_UNITS:
        return False
    labels = fit.get_thinned_draws("cluster", _MAX_SCREENED_COUNT)[:, :_MAX_SCREENED_COUNT]
    i, j = np.triu_indices(labels.shape[1], 1)
    probabilities = np.mean(labels[:, i] == labels[:, j], axis=0)
    mean = probabilities.mean()
    return bool(probabilities.var() > _MIN_ADJUSTED_RAND_INDEX * mean * (1 - mean))


def describe_partition(fit: Fit, prob: float) -> str:
    """Describe the point partition's largest groups, with their effects and some members."""
    labels, predictor = DisplayLabels.from_model(fit.model), fit.model.predictor
    if fit.model.n_units > MAX_CLUSTERING_UNITS:
        return f"there are too many {labels.units} to estimate the groups"
    groups = clustering(fit, prob).groups
    if len(groups) == 1:
        return f"the {labels.units} form one group"
    descriptions = []
    for group in groups.head(_MAX_LISTED_GROUPS).itertuples():
        estimate = format_interval(labels.measure, group.median, group.lower, group.upper)
        description = f"{estimate} in {labels.format_count(len(group.members))}"
        if fit.model.n_units <= _MAX_UNITS_FOR_MEMBER_LISTS:
            description += f" ({format_list(group.members, _MAX_LISTED_UNITS)})"
        descriptions.append(description)
    effect = labels.display_name
    if predictor.time_column:
        effect += " at the last visit"
    elif predictor.terms:
        effect += " at typical values"
    scope = f"in the largest {len(descriptions)}, " if len(groups) > len(descriptions) else ""
    return (
        f"the {labels.units} fall into {len(groups)} groups: {scope}the {effect} is "
        f"{format_list(descriptions)}"
    )


def describe_cluster_count(fit: Fit) -> str:
    """Compare the posterior mean number of clusters with the prior mean."""
    prior_pmf = compute_prior_cluster_pmf(fit.model)
    posterior_pmf = compute_posterior_cluster_pmf(fit)
    counts = np.arange(len(prior_pmf))
    clause = (
        f"there are {counts @ posterior_pmf:.1f} clusters on average, against "
        f"{counts @ prior_pmf:.1f} under the prior"
    )
    if np.abs(np.cumsum(posterior_pmf - prior_pmf)).max() < _NEGLIGIBLE_CDF_DISTANCE:
        clause += ": the data carry little information on their number"
    return clause
