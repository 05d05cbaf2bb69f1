"""The results of one outcome: overall, in each subgroup, and without the high-risk studies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from dpzoo.models.engines import sample_posterior
from dpzoo.models.frequentist import MetaRegressionData
from dpzoo.models.frequentist.estimators import compute_wald_interval
from dpzoo.models.frequentist.inference import SignificanceTest, pool_rows, run_subgroup_test
from dpzoo.models.io.outcomes import OutcomeData, StudyRows
from dpzoo.models.io.risk_of_bias import HIGH
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.measures import Measure
from dpzoo.models.model import Model
from dpzoo.models.results import Fit
from dpzoo.models.zoo import MODELS

from ..estimands.classical_estimators import get_classical_data
from ..estimands.fits import Fits, get_primary_fit
from ..estimands.quantities import compute_credible_band
from ..findings.findings import Findings

type Interval = tuple[float, float, float]
type Level = Literal["overall", "subgroup", "study"]

MISSING: Interval = math.nan, math.nan, math.nan
# By default, a result with this many studies is also fitted with effects of other shapes.
MIN_STUDIES_TO_VARY_SHAPE = 10
DEFAULT_EFFECTS = ("normal", "skew_t", "dp")


@dataclass(frozen=True)
class ReviewSettings:
    """What every outcome shares. `sampling` holds the keywords of `sample_posterior`."""

    effects: Sequence[str] | None = None
    priors: Any = None
    prob: float = 0.95
    sampling: Mapping[str, Any] = field(default_factory=dict)

    def select_effects(self, study_count: int, is_main: bool) -> Sequence[str]:
        """Return the primary model's effects, then for a main result the sensitivity analyses'."""
        if study_count == 1:
            return ["common"]
        has_others = is_main and (self.effects or study_count >= MIN_STUDIES_TO_VARY_SHAPE)
        return (self.effects or DEFAULT_EFFECTS)[: None if has_others else 1]


@dataclass(frozen=True, eq=False)
class Result:
    """The `fits` to some `rows` of an outcome. Intervals are on the link scale of `measure`.

    A result at the `level` "study" is of a review that pools nothing. `without_high_risk` is None
    unless some but not all of the rows are at high risk of bias.
    """

    level: Level
    subgroup: str
    rows: StudyRows
    fits: Fits
    prob: float
    without_high_risk: Result | None = None

    @property
    def fit(self) -> Fit:
        return get_primary_fit(self.fits)

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def data(self) -> MetaRegressionData:
        return get_classical_data(self.model)

    @property
    def measure(self) -> Measure:
        return self.data.measure

    @property
    def is_single_study(self) -> bool:
        return self.model.n_units == 1

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.fits, self.prob, None, None, None)

    @cached_property
    def event_counts(self) -> list[tuple[float, float]]:
        """Each arm's total events and size, or nothing if the data are not counts."""
        likelihood = self.model.likelihood
        return [
            (likelihood.data[arm.events_column].sum(), likelihood.data[arm.size_column].sum())
            for arm in likelihood.arms
        ]

    @property
    def is_estimable(self) -> bool:
        """Whether the data bound the effect on at least one side, unlike a ratio of no events."""
        likelihood = self.model.likelihood
        if not isinstance(likelihood, TwoArmLikelihood):
            return True
        return not np.all(likelihood.find_unbounded_rows())

    @cached_property
    def effect(self) -> Interval:
        """One study's own estimate and confidence interval, or else the pooled effect's."""
        if not self.is_estimable:
            return MISSING
        if not self.is_single_study:
            return self.summarize_effect("pop_mean")
        estimate, variance = pool_rows(self.data)
        if self.measure.depends_on_risk and self.event_counts and len(self.data.y) == 1:
            # As in RevMan, the correction of an empty cell enters only the standard error.
            treated_risk, control_risk = (events / size for events, size in self.event_counts)
            estimate = treated_risk - control_risk
        return compute_wald_interval(estimate, math.sqrt(variance), self.prob)

    @property
    def has_heterogeneity(self) -> bool:
        return self.is_estimable and self.model.distribution.has_heterogeneity

    @property
    def between_study_sd(self) -> float:
        """The posterior median, or NaN for a common effect."""
        return (
            float(np.median(self.fit.posterior["pop_sd"])) if self.has_heterogeneity else math.nan
        )

    def summarize_effect(self, variable: str) -> Interval:
        """Return the posterior median and equal-tailed limits of "pop_mean" or "theta_new"."""
        interval = compute_credible_band(self.fit.posterior[variable].ravel(), self.prob)
        inverse_link = self.model.likelihood.measure.inverse_link
        median, lower, upper = (
            interval if inverse_link is self.measure.inverse_link else inverse_link(interval)
        )
        return median, lower, upper


class OutcomeResults(NamedTuple):
    """The `overall` result, if the review pools the outcome, and those of its `parts`."""

    source: OutcomeData
    overall: Result | None
    parts: list[Result]

    @property
    def results(self) -> list[Result]:
        return [self.overall, *self.parts] if self.overall else self.parts

    @property
    def subgroups_share_studies(self) -> bool:
        """Whether the subgroups may have the same participants, as time points do.

        A review that pools a study's rows asserts that their participants differ.
        """
        labels = [label for part in self.parts for label in part.fit.unit_labels]
        is_disjoint = self.source.is_export and self.overall is not None
        return not is_disjoint and len(set(labels)) < len(labels)

    def test_subgroups(self) -> SignificanceTest | None:
        """Test for subgroup differences, given two or more independent and estimable subgroups."""
        parts = [part for part in self.parts if part.level == "subgroup" and part.is_estimable]
        if len(parts) < 2 or self.subgroups_share_studies:
            return None
        return run_subgroup_test([part.data for part in parts])


def fit_outcome(source: OutcomeData, settings: ReviewSettings) -> OutcomeResults:
    """Fit the overall result and each subgroup separately, with its own between-study SD."""
    assert source.by_subgroup is not None
    groups = list(_split_rows(source.by_subgroup, by_study=not source.pools_subgroups))
    overall = None
    if source.overall:
        is_one_group = len(groups) == 1 and source.by_subgroup is source.overall
        subgroup = groups.pop()[0] if is_one_group else ""
        overall = _fit_result("overall", subgroup, source.overall, settings, is_main=True)
    level: Level = "subgroup" if source.pools_subgroups else "study"
    parts = [_fit_result(level, *group, settings, is_main=not overall) for group in groups]
    return OutcomeResults(source, overall, parts)


def _split_rows(rows: StudyRows, by_study: bool) -> Iterator[tuple[str, StudyRows]]:
    """Yield each subgroup's name with its rows or, if `by_study`, with each row alone."""
    subgroups = rows.details["subgroup"]
    for name in subgroups.unique():
        mask = (subgroups == name).to_numpy()
        masks = [np.arange(len(mask)) == i for i in np.flatnonzero(mask)] if by_study else [mask]
        yield from ((name, rows.select_rows(mask)) for mask in masks)


def _fit_result(
    level: Level, subgroup: str, rows: StudyRows, settings: ReviewSettings, is_main: bool
) -> Result:
    table, is_high_risk = rows.table, (rows.details["risk_of_bias"] == HIGH).to_numpy()
    models = {
        effects: MODELS[table.model](table, effects, settings.priors)
        for effects in settings.select_effects(len(set(table.columns["study"])), is_main)
    }
    get_classical_data(next(iter(models.values())))  # rejects a table without standard errors
    fits = {name: sample_posterior(model, **settings.sampling) for name, model in models.items()}
    without_high_risk = None
    if is_high_risk.any() and not is_high_risk.all():
        remaining = rows.select_rows(~is_high_risk)
        without_high_risk = _fit_result(level, subgroup, remaining, settings, is_main=False)
    return Result(level, subgroup, rows, fits, settings.prob, without_high_risk)
