"""The estimands that a report presents: pooled effects, subgroup means, contrasts and slopes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dpzoo.models.model import Model
from dpzoo.models.predictors.covariates import (
    Covariate,
    CovariatePoint,
    format_level,
    split_factors,
)
from dpzoo.models.results import Estimand

from .fits import reject_network
from .marginal_means import has_distinct_marginal_mean
from .predictions import resolve_covariate_points
from .quantities import Quantity

_MAX_SUBGROUP_MEANS = 8  # per covariate point; with more, only the contrasts are reported
_MAX_PAIRWISE_LEVELS = 3  # with more, each level is contrasted only with the first


class ReportedEstimand(NamedTuple):
    """A `quantity` with the description that a report needs.

    `condition_text` gives the covariate values that `quantity.label` omits, as in " at time 12".
    `varied_covariate` is the covariate whose level, contrast or slope it is, if any.
    """

    quantity: Quantity
    condition_text: str = ""
    varied_covariate: Covariate | None = None
    is_slope: bool = False

    @property
    def is_categorical(self) -> bool:
        """Whether it varies a categorical covariate."""
        return bool(self.varied_covariate and self.varied_covariate.levels)

    @property
    def title(self) -> str:
        """For example, "difference in mean at time 12 for arm: 1 vs 0"."""
        label, measure_name = self.quantity.label, self.quantity.measure.display_name
        if not label:
            return f"pooled {measure_name}"
        has_preposition = self.is_slope or label.startswith(("at ", "with "))
        separator = " " if has_preposition else " for "
        return f"{measure_name}{self.condition_text}{separator}{label}"


@dataclass(frozen=True)
class EstimandSet:
    """The reported estimands of `model` at each of the covariate `points`.

    `overall_means` has the mean at each point, and `subgroup_means` the mean at each level of a
    factor or at both ends of a numeric moderator's range. `moderator_contrasts` has the contrasts
    and slopes of the moderators, and `secondary_estimands` the time trend and the interactions.
    """

    model: Model
    points: list[dict[str, Any]]
    overall_means: list[ReportedEstimand]
    subgroup_means: list[ReportedEstimand]
    moderator_contrasts: list[ReportedEstimand]
    secondary_estimands: list[ReportedEstimand]

    @property
    def primary_estimands(self) -> list[ReportedEstimand]:
        """The estimands reported first. In a longitudinal model with a factor, such as the arm,
        numeric moderators are only adjustment covariates."""
        if not self.model.predictor.time_column:
            return self.moderator_contrasts or self.overall_means
        return (
            _select_categorical(self.moderator_contrasts)
            or self.moderator_contrasts
            or self.secondary_estimands[:1]
            or self.overall_means
        )

    @property
    def target_estimands(self) -> list[ReportedEstimand]:
        """The estimands with conclusions: the primary ones, and a meta-analysis's subgroups."""
        if self.model.predictor.time_column:
            return list(self.primary_estimands)
        return self.primary_estimands + _select_categorical(self.subgroup_means)

    @property
    def tabulated_means(self) -> list[ReportedEstimand]:
        """The means in the table of results: of the subgroups if there are any."""
        return self.subgroup_means or self.overall_means

    @property
    def predictive_estimands(self) -> list[ReportedEstimand]:
        """A new unit's effect at each point, with unspecified factors at their modal level."""
        moderators = self.model.predictor.covariate_space.moderators
        modal_levels = {
            name: factor.typical for name, factor in moderators.items() if factor.levels
        }
        measure = self.model.likelihood.measure
        estimands = []
        for point in self.points:
            at = modal_levels | point
            label = _format_point(self.model, at)
            quantity = Quantity("theta_new", measure, "theta_new", at, label=label)
            estimands.append(ReportedEstimand(quantity))
        return estimands


def build_estimand_set(model: Model, at: CovariatePoint | None = None) -> EstimandSet:
    """Build the estimands of `model` at each combination of the values in `at`."""
    return _build_at_points(model, resolve_covariate_points(model.predictor, at))


def build_estimand_sets(
    models: Sequence[Model], at: CovariatePoint | None = None
) -> list[EstimandSet]:
    """Build the estimand set of the primary model, `models[0]`.

    If a later model has more covariates, its set follows, and the primary set ignores those
    covariates in `at`.
    """
    primary = models[0]
    reject_network(primary)
    largest = max(models, key=lambda model: len(model.predictor.covariate_space.covariates))
    largest_set = _generalize_contrasts(build_estimand_set(largest, at), models)
    if largest is primary:
        return [largest_set]
    primary_covariates = primary.predictor.covariate_space.covariates
    shared_points: list[dict[str, Any]] = []
    for point in largest_set.points:
        shared_point = {name: value for name, value in point.items() if name in primary_covariates}
        if shared_point not in shared_points:
            shared_points.append(shared_point)
    primary_set = _generalize_contrasts(_build_at_points(primary, shared_points), models)
    # With moderators, the stored pop_mean is an intercept: compare at typical values instead.
    means = [
        mean._replace(quantity=replace(mean.quantity, estimand=None))
        for mean in primary_set.overall_means
    ]
    return [replace(primary_set, overall_means=means), largest_set]


def derive_marginal_estimands(
    model: Model, estimands: list[ReportedEstimand]
) -> list[ReportedEstimand]:
    """Return the marginal versions of `estimands`, except slopes, where they differ from the
    conditional ones."""
    if not has_distinct_marginal_mean(model):
        return []
    return [
        estimand._replace(quantity=replace(estimand.quantity, variable="average", estimand=None))
        for estimand in estimands
        if not estimand.is_slope
    ]


def _select_categorical(estimands: list[ReportedEstimand]) -> list[ReportedEstimand]:
    return [estimand for estimand in estimands if estimand.is_categorical]


def _build_at_points(model: Model, covariate_points: list[dict[str, Any]]) -> EstimandSet:
    space, time_column = model.predictor.covariate_space, model.predictor.time_column
    subgroups = [mean for point in covariate_points for mean in _iter_subgroup_means(model, point)]
    if len(subgroups) > _MAX_SUBGROUP_MEANS * len(covariate_points):
        subgroups = []
    contrasts_by_title = {
        contrast.title: contrast
        for point in covariate_points
        for moderator in space.moderators.values()
        for contrast in _iter_contrasts(model, point, moderator)
    }
    secondary: list[ReportedEstimand] = []
    if time_column:
        secondary += _iter_contrasts(model, covariate_points[0], space.covariates[time_column])
    secondary += _iter_interactions(model)
    means = [_create_overall_mean(model, point) for point in covariate_points]
    return EstimandSet(
        model, covariate_points, means, subgroups, list(contrasts_by_title.values()), secondary
    )


def _iter_subgroup_means(model: Model, point: CovariatePoint) -> Iterator[ReportedEstimand]:
    """Yield the mean at each level of the factors that `point` does not fix, or at both ends of
    the range of a sole numeric moderator."""
    moderators = model.predictor.covariate_space.moderators
    for moderator in moderators.values():
        if moderator.name in point:
            continue
        if moderator.levels:
            for level in moderator.levels:
                yield _create_estimand(
                    model, point, moderator.format_label(level), moderator, level
                )
        elif len(moderators) == 1:
            for value in _get_range(moderator):
                label = f"at {moderator.format_label(value)}"
                yield _create_estimand(model, point, label, moderator, value)


def _format_point(model: Model, point: CovariatePoint) -> str:
    """Return "at time 12", "with sex: Male" or "at typical values"; "" without covariates."""
    predictor = model.predictor
    if not point:
        return "at typical values" if predictor.terms else ""
    covariates = predictor.covariate_space.covariates
    labels = [covariates[name].format_label(value) for name, value in point.items()]
    first_covariate = covariates[next(iter(point))]
    is_group = first_covariate.levels and first_covariate.name != predictor.time_column
    return f"{'with' if is_group else 'at'} {', '.join(labels)}"


def _create_overall_mean(model: Model, point: CovariatePoint) -> ReportedEstimand:
    label = _format_point(model, point)
    quantity = Quantity("pop_mean", model.likelihood.measure, at=point, label=label)
    if label:
        return _assign_name(model, ReportedEstimand(quantity))
    return ReportedEstimand(replace(quantity, estimand=Estimand("pop_mean")))


def _create_estimand(
    model: Model,
    point: CovariatePoint,
    label: str,
    covariate: Covariate,
    value: Any,
    reference_value: Any = None,
) -> ReportedEstimand:
    """Create the mean at `value` of `covariate`, minus that at `reference_value` if not None."""
    measure = model.likelihood.measure
    conditions = {name: point[name] for name in point if name != covariate.name}
    at = conditions | {covariate.name: value}
    if reference_value is None:
        quantity = Quantity("", measure, at=at, label=label)
    else:
        reference = conditions | {covariate.name: reference_value}
        quantity = Quantity("", measure.difference_measure, "pop_mean", at, reference, label=label)
        conditions = {
            name: point[name] for name in conditions if _depends_on(model, quantity, name)
        }
    text = f" {_format_point(model, conditions)}" if conditions else ""
    return _assign_name(model, ReportedEstimand(quantity, text, covariate))


def _assign_name(model: Model, reported: ReportedEstimand) -> ReportedEstimand:
    """Name the quantity by its title or, if it is a contrast equal to one coefficient, by that."""
    quantity = replace(reported.quantity, name=reported.title)
    if estimand := _find_equal_coefficient(model, quantity):
        quantity = replace(
            quantity, name=str(estimand), variable=estimand.variable, estimand=estimand
        )
    return reported._replace(quantity=quantity)


def _find_equal_coefficient(model: Model, quantity: Quantity) -> Estimand | None:
    """Return the coefficient of `model` that equals `quantity`, if that is a contrast."""
    predictor, design_row = model.predictor, quantity.compute_design_row(model)
    column = int(design_row.argmax())
    unit_vector = np.arange(len(design_row)) == column
    if not (quantity.reference_point and np.allclose(design_row, unit_vector, rtol=0, atol=1e-9)):
        return None
    if column < predictor.n_coefs:
        variable, position = "pop_mean", column
    else:
        variable, position = "beta", column - predictor.n_coefs
    return Estimand(variable, (predictor.coefs + predictor.terms)[column], (position,))


def _generalize_contrasts(estimand_set: EstimandSet, models: Sequence[Model]) -> EstimandSet:
    """Define a contrast by its covariate values unless it is the same coefficient in all `models`.

    Under "time + sex:time", for example, the coefficient of time is the slope in only one sex.
    """

    def generalize_contrast(reported: ReportedEstimand) -> ReportedEstimand:
        quantity = reported.quantity
        if not (quantity.estimand and quantity.reference_point) or all(
            str(_find_equal_coefficient(model, quantity)) == quantity.name
            for model in models
            if quantity.has_covariates_in(model)
        ):
            return reported
        return reported._replace(
            quantity=replace(quantity, name=reported.title, variable="pop_mean", estimand=None)
        )

    return replace(
        estimand_set,
        moderator_contrasts=list(map(generalize_contrast, estimand_set.moderator_contrasts)),
        secondary_estimands=list(map(generalize_contrast, estimand_set.secondary_estimands)),
    )


def _depends_on(model: Model, contrast: Quantity, covariate_name: str) -> bool:
    """Whether `contrast` changes with the value of another covariate."""
    covariate = model.predictor.covariate_space.covariates[covariate_name]
    design_row = contrast.compute_design_row(model)
    for value in covariate.levels or _get_range(covariate):
        at = {**contrast.at, covariate_name: value}
        reference = {**(contrast.reference_point or {}), covariate_name: value}
        shifted = Quantity("", contrast.measure, contrast.variable, at, reference)
        if not np.allclose(shifted.compute_design_row(model), design_row):
            return True
    return False


def _get_range(covariate: Covariate) -> tuple[float, float]:
    return float(covariate.values.min()), float(covariate.values.max())


def _iter_contrasts(
    model: Model, point: CovariatePoint, covariate: Covariate
) -> Iterator[ReportedEstimand]:
    """Yield a factor's contrasts, or a numeric covariate's slope or, if its effect is nonlinear,
    the difference over its range. The range of time ends at its value in `point`."""
    is_time = covariate.name == model.predictor.time_column
    pairs: list[Any]
    if covariate.levels and not is_time:
        pairs = list(combinations(covariate.levels, 2))
        if len(covariate.levels) > _MAX_PAIRWISE_LEVELS:
            pairs = pairs[: len(covariate.levels) - 1]
    else:
        low, high = _get_range(covariate)
        end = point[covariate.name] if is_time else high
        grid = (low, end) if covariate.levels else np.linspace(low, high, 4)
        design = model.predictor.covariate_space.compute_design_rows(
            [{**point, covariate.name: value} for value in grid]
        )
        increments = np.diff(design, axis=0)
        if not increments.any():
            return
        if not covariate.levels and np.allclose(increments, increments[0], atol=0):
            step = _choose_slope_step(np.ptp(covariate.values))
            label = f"per {'unit' if step == 1 else format_level(step)} of {covariate.name}"
            slope = _create_estimand(model, point, label, covariate, low + step, low)
            yield slope._replace(is_slope=True)
            return
        pairs = [(low, end)] if low != end else []
    for reference_value, value in pairs:
        label = f"{covariate.format_label(value)} vs {covariate.format_value(reference_value)}"
        yield _create_estimand(model, point, label, covariate, value, reference_value)


def _choose_slope_step(span: float) -> float:
    """Choose a power of 10 as a slope's unit: 1, unless `span` is below 1 or at least 100."""
    exponent = math.floor(math.log10(span))
    return 10.0 ** (exponent if exponent < 0 else max(exponent - 1, 0))


def _iter_interactions(model: Model) -> Iterator[ReportedEstimand]:
    for position, term in enumerate(model.predictor.terms):
        if len(split_factors(term)) > 1:
            yield ReportedEstimand(
                Quantity.from_estimand(model, Estimand("beta", term, (position,)))
            )
