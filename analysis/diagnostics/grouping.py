"""Detection of an unused column that groups the studies, so that they are not independent."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dpzoo.models.memoization import memoize_per_instance
from dpzoo.models.messages import Option
from dpzoo.models.model import Model
from dpzoo.models.predictors.base import factorize_labels

from .regression_data import build_regression_data

_FAMILYWISE_ERROR_RATE = 0.01
_MAX_TESTED_COLUMNS = 30
_MAX_SUBGROUPS = 4  # with more groups, a random effect is suggested before a fixed term


class Grouping(NamedTuple):
    """`lr_statistic` is the likelihood ratio statistic for a variance between the groups of
    `column`, and `variance_fraction` is that variance's fraction of the heterogeneity."""

    lr_statistic: float
    column: str
    group_count: int
    variance_fraction: float


@memoize_per_instance
def find_unused_grouping(model: Model) -> Grouping | None:
    """Find the unused column that most improves a three-level REML fit, if it is significant."""
    data = build_regression_data(model)
    if data is None:
        return None
    study_means = data.aggregate_by_study(data.reml_fit.variances[1])
    if not study_means.is_estimable:
        return None
    candidates: list[Grouping] = []
    first_rows = data.first_row_indices
    for name, values in model.predictor.columns.items():
        if name in model.data_columns or len(candidates) == _MAX_TESTED_COLUMNS:
            continue
        labels, row_group = factorize_labels(values.astype(str))
        study_group = row_group[first_rows]
        is_study_level = np.array_equal(study_group[data.study], row_group)
        if not (is_study_level and 2 <= len(labels) <= 0.75 * data.n_studies):
            continue
        grouped = replace(study_means, study=study_group, n_studies=len(labels))
        if not grouped.identifies_tau:  # the fixed terms already separate these groups
            continue
        fit = grouped.reml_fit
        fraction = fit.variances[0] / (fit.variances.sum() or 1)
        lr_statistic = study_means.reml_fit.deviance - fit.deviance
        candidates.append(Grouping(lr_statistic, name, len(labels), float(fraction)))
    if not candidates:
        return None
    strongest = max(candidates)
    critical_value = NormalDist().inv_cdf(_FAMILYWISE_ERROR_RATE / len(candidates)) ** 2
    return strongest if strongest.lr_statistic > critical_value else None


def format_grouping_warning(model: Model) -> str | None:
    """Describe an unused grouping, if there is one, and the options that would model it."""
    grouping = find_unused_grouping(model)
    if grouping is None:
        return None
    name = grouping.column
    term = name if name.isidentifier() else f"`{name}`"
    remedies = [
        f"to estimate the differences, use {Option('fixed', term)}",
        f"if rows that share a value are not independent, use {Option('columns', {'study': name})}",
    ]
    if grouping.group_count > _MAX_SUBGROUPS:
        remedies.reverse()
    return (
        f"The effects differ by the unused column {name!r}, whose {grouping.group_count:,} values "
        f"hold {grouping.variance_fraction:.0%} of the heterogeneity: {'; '.join(remedies)}."
    )
