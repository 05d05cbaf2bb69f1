"""The rows, headers and footnotes of a forest plot."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.measures import MEASURES
from dpzoo.models.predictors.covariates import Covariate
from dpzoo.models.results import Fit

from ..diagnostics.heterogeneity import compute_i_squared, compute_row_weights
from ..estimands.estimand_sets import build_estimand_set
from ..estimands.fits import get_largest_fit, select_heterogeneous_fits
from ..estimands.quantities import Quantity, compute_credible_band
from ..formatting.display import (
    DisplayLabels,
    capitalize_first,
    format_list,
    format_percent,
    get_fit_title,
)
from .columns import IntervalFormatter
from .forest_arms import ArmColumns, format_number
from .forest_table import (
    BAR,
    DIAMOND,
    MARK_SPACING,
    ROW_HEIGHT,
    ForestRow,
    IntervalMark,
)
from .scales import replace_minus_signs
from .style import MAX_LABELED_ROWS, escape_label, get_series_style

_MAX_SUBGROUPS = 12
_MAX_MODERATOR_COLUMNS = 2
_MAX_SHRUNKEN_VALUES = 4_000_000  # draws times rows
_UNLABELED_ROWS_HEIGHT = 400.0  # points, for all rows together


class ForestContent:
    """The content of a forest plot. A row is a row of a meta-analysis, or a subject."""

    def __init__(
        self,
        fits: Mapping[str, Fit],
        weights_fit_name: str,
        prob: float,
        coef: str | None,
        show_shrunken: bool,
        subgroup_name: str | None,
    ) -> None:
        self.fits = fits
        self.weights_fit_name = weights_fit_name
        self.prob = prob
        self.fit = get_largest_fit(fits)
        model = self.fit.model
        self.likelihood = model.likelihood
        self.arm_columns = ArmColumns(model)
        self.labels = DisplayLabels.from_model(model)
        self.coefficient = self.fit.get_coefficient(coef)
        self.effect = Quantity.from_estimand(model, self.coefficient)
        self.observed, self.measure = self.likelihood.classical_estimates
        self.is_longitudinal = bool(model.predictor.time_column)
        self.moderators: dict[str, Covariate] = {}
        self.row_weights: np.ndarray | None = None
        if self.is_longitudinal:
            self.unit_indices = np.arange(model.n_units)
            self.measure = self.effect.measure
        else:
            self.unit_indices = model.predictor.unit_of_row
            self.moderators = model.predictor.covariate_space.moderators
            self.row_weights = compute_row_weights(fits[weights_fit_name])
        self.max_weight = None if self.row_weights is None else self.row_weights.max()
        self.subgroup_moderator = self._select_subgroup_moderator(subgroup_name)
        self.has_row_labels = len(self.unit_indices) <= MAX_LABELED_ROWS
        self.shrunken_intervals = {
            name: self._compute_shrunken_intervals(fit)
            for name, fit in select_heterogeneous_fits(fits).items()
            if (show_shrunken or self.is_longitudinal)
            and fit.is_identified("theta")
            and self.effect.is_defined_for(fit)
        }

    def _select_subgroup_moderator(self, name: str | None) -> Covariate | None:
        candidates = {
            key: moderator
            for key, moderator in self.moderators.items()
            if 0 < len(moderator.levels) <= _MAX_SUBGROUPS
        }
        if name is None:
            return next(iter(candidates.values()), None)
        if name not in candidates:
            hint = suggest_name(name, candidates) if candidates else "add it as a fixed term"
            raise InputError(
                f"by must be a categorical moderator with up to {_MAX_SUBGROUPS} levels, "
                f"not {name!r}; {hint}",
                code="unknown_moderator",
            )
        return candidates[name]

    def _compute_intervals(self, draws: np.ndarray) -> np.ndarray:
        """Return (median, lower, upper) on the scale of the observed effects."""
        intervals = compute_credible_band(draws, self.prob)
        inverse_link = self.likelihood.measure.inverse_link
        if self.is_longitudinal or inverse_link is self.measure.inverse_link:
            return intervals
        return inverse_link(intervals)

    def _compute_shrunken_intervals(self, fit: Fit) -> np.ndarray:
        max_draws = _MAX_SHRUNKEN_VALUES // len(self.unit_indices)
        if self.is_longitudinal:
            coef_index = fit.get_coefficient(self.coefficient.element).position[0]
            draws = fit.get_thinned_draws("theta", max_draws)[..., coef_index]
        else:
            draws = fit.model.predictor.compute_eta(fit.get_pooled_draws(max_draws))
        return self._compute_intervals(draws)

    def _build_observed_marks(self) -> list[IntervalMark]:
        """Return a square for each row, with an area proportional to its weight."""
        if self.row_weights is None:
            relative_weights = np.full(len(self.unit_indices), 1 / 3)
        else:
            relative_weights = np.nan_to_num(self.row_weights / self.max_weight, nan=1 / 3)
        sizes = np.sqrt(np.maximum(relative_weights, 0.03)) * (9 if self.has_row_labels else 2.4)
        lower, upper = self.observed.compute_interval(self.prob)
        is_hollow = self.observed.corrected & self.has_row_labels
        return [
            IntervalMark(y, lower[i], upper[i], "s", size=sizes[i], is_hollow=is_hollow[i])
            for i, y in enumerate(self.observed.y)
        ]

    def build_marks(self) -> list[list[IntervalMark]]:
        """Return each row's marks: the observed effect, then each fit's shrunken estimate."""
        series = [] if self.is_longitudinal else [self._build_observed_marks()]
        size = 3.2 if self.has_row_labels else 1.0
        for index, name in enumerate(self.fits):
            if name in self.shrunken_intervals:
                style = get_series_style(index)
                series.append(
                    [
                        IntervalMark(center, lower, upper, style["marker"], style["color"], size)
                        for center, lower, upper in self.shrunken_intervals[name].T
                    ]
                )
        return [list(marks) for marks in zip(*series, strict=True)]

    def iter_table_rows(self) -> Iterator[ForestRow]:
        """Yield the table's rows from the top: the studies by subgroup, totals, and summaries."""
        marks = self.build_marks()
        pooled_effect, new_effect = self.get_summary_quantities()
        summary_rows = [
            *self.iter_summary_rows(pooled_effect, "Pooled"),
            *self.iter_summary_rows(new_effect, "Prediction interval"),
        ]
        all_marks = marks + [row.marks for row in summary_rows]
        formatter = IntervalFormatter(
            self.measure, [row_marks[0].interval for row_marks in all_marks]
        )
        indices = np.arange(len(marks))
        moderator = self.subgroup_moderator
        if moderator is None:
            yield from self.iter_study_rows(indices, marks, formatter)
            yield ForestRow(height=ROW_HEIGHT / 3)
        else:
            for level in moderator.levels:
                members = indices[moderator.values == level]
                heading = escape_label(capitalize_first(moderator.format_label(level)), 40)
                yield ForestRow(spanning_text=heading, is_bold=True)
                yield from self.iter_study_rows(members, marks, formatter)
                yield self.build_total_row("Subtotal", members)
                subgroup_effect = replace(pooled_effect, at={moderator.name: level})
                subgroup_rows = self.iter_summary_rows(subgroup_effect, "Subgroup")
                yield from add_interval_cells(subgroup_rows, formatter)
                yield ForestRow(height=ROW_HEIGHT / 2)
        yield self.build_total_row("Total", indices)
        yield from add_interval_cells(summary_rows, formatter)
        yield ForestRow(height=ROW_HEIGHT / 3)

    def iter_study_rows(
        self,
        indices: np.ndarray,
        marks: list[list[IntervalMark]],
        formatter: IntervalFormatter,
        extra_cells: Sequence[Mapping[str, str]] = (),
    ) -> Iterator[ForestRow]:
        """Yield the rows `indices`. Like `marks`, any `extra_cells` has an item for every row."""
        if not self.has_row_labels:
            for index in sorted(indices, key=lambda index: marks[index][0].center):
                yield ForestRow(marks=marks[index], height=_UNLABELED_ROWS_HEIGHT / len(marks))
            return
        height = ROW_HEIGHT + MARK_SPACING * (len(marks[0]) - 1)
        get_unit = self.unit_indices.__getitem__
        indices_by_unit = groupby(sorted(indices, key=get_unit), get_unit)
        for position, (unit, unit_rows) in enumerate(indices_by_unit):
            name = escape_label(self.fit.unit_labels[unit], 36)
            for index in unit_rows:
                row_marks = marks[index]
                cells = {
                    "name": name,
                    **self.arm_columns.format_row(index),
                    **self._format_weight_cell(np.array([index])),
                    **_format_interval_cells(formatter, row_marks[0]),
                    **self._format_moderator_cells(index),
                    **(extra_cells[index] if extra_cells else {}),
                }
                if self._is_ratio_undefined(index):
                    cells |= {"estimate": "", "interval": "no events"}
                    row_marks = [IntervalMark(math.nan, math.nan, math.nan, "s"), *row_marks[1:]]
                yield ForestRow(cells, row_marks, height, is_shaded=position % 2 == 0)
                name = ""  # only a unit's first row is labelled

    def _is_ratio_undefined(self, index: int) -> bool:
        events = [self.likelihood.data[arm.events_column][index] for arm in self.likelihood.arms]
        return self.measure.is_ratio and events == [0, 0]

    def _format_weight_cell(self, indices: np.ndarray) -> dict[str, str]:
        weight = math.nan if self.row_weights is None else self.row_weights[indices].sum()
        return {} if math.isnan(weight) else {"weight": replace_minus_signs(f"{weight:z.1f}%")}

    def _format_moderator_cells(self, index: int) -> dict[str, str]:
        cells = {}
        for key, moderator in self._get_moderator_columns().items():
            value = moderator.values[index]
            cells[key] = escape_label(value, 16) if moderator.levels else format_number(value)
        return cells

    def build_total_row(self, label: str, indices: np.ndarray) -> ForestRow:
        unit_count = len(set(self.unit_indices[indices]))
        count_text = self.labels.format_count(unit_count)
        if len(indices) > unit_count:
            count_text = f"{len(indices):,} effects in {count_text}"
        sums = self.arm_columns.format_sums(indices) | self._format_weight_cell(indices)
        return ForestRow({"name": f"{label}, {count_text}", **sums})

    def get_summary_quantities(self) -> tuple[Quantity, Quantity]:
        """Return the pooled effect and the effect in a new unit."""
        model = self.fit.model
        if self.is_longitudinal:
            new_effect = self.coefficient.with_variable("theta_new")
            return self.effect, Quantity.from_estimand(model, new_effect)
        estimands = build_estimand_set(model)
        return estimands.overall_means[0].quantity, estimands.predictive_estimands[0].quantity

    def iter_summary_rows(self, quantity: Quantity, label: str) -> Iterator[ForestRow]:
        """Yield a row for each fit that identifies `quantity`."""
        shape = DIAMOND if quantity.variable == "pop_mean" else BAR
        for index, (name, fit) in enumerate(self.fits.items()):
            if quantity.is_defined_for(fit) and fit.is_identified(quantity.variable):
                center, lower, upper = self._compute_intervals(quantity.compute_draws(fit).ravel())
                yield ForestRow(
                    marks=[
                        IntervalMark(center, lower, upper, shape, get_series_style(index)["color"])
                    ],
                    is_bold=shape == DIAMOND,
                    spanning_text=f"{label}, {escape_label(get_fit_title(name), 24)}",
                )

    def _get_moderator_columns(self) -> dict[str, Covariate]:
        """Return the moderators that have a column, by a key that no other column can have."""
        if not self.has_row_labels:
            return {}
        columns = [
            (f"moderator {name}", moderator)
            for name, moderator in self.moderators.items()
            if moderator is not self.subgroup_moderator
        ]
        return dict(columns[:_MAX_MODERATOR_COLUMNS])

    def build_headers(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the headers to the left and right of the plot, by column key."""
        left = {"name": capitalize_first(self.labels.unit), **self.arm_columns.build_headers()}
        for key, moderator in self._get_moderator_columns().items():
            left[key] = escape_label(capitalize_first(moderator.name), 14)
        estimate_header = "SMD" if self.measure is MEASURES["smd"] else self.measure.display_name
        if self.is_longitudinal or len(estimate_header) > 16:
            estimate_header = "Estimate"
        right = {
            "estimate": capitalize_first(estimate_header).replace(" ", "\n"),
            "interval": f"{format_percent(self.prob)}\ninterval",
        }
        if self.row_weights is not None:
            right["weight"] = "Weight"
        return left, right

    @property
    def has_open_squares(self) -> bool:
        if self.is_longitudinal or not self.has_row_labels:
            return False
        corrected_rows = np.flatnonzero(self.observed.corrected).tolist()
        return not all(map(self._is_ratio_undefined, corrected_rows))

    def iter_footnotes(self) -> Iterator[str]:
        if not self.is_longitudinal:
            units = capitalize_first(self.labels.units)
            yield f"{units} have confidence intervals, and pooled effects credible intervals."
        if not self.has_row_labels:
            yield "The rows are sorted by their estimates."
        if self.is_longitudinal and self.shrunken_intervals:
            fit_name = next(iter(self.shrunken_intervals))
            yield f"Subject estimates are from {escape_label(get_fit_title(fit_name))}."
        weights_fit = self.fits[self.weights_fit_name]
        if i_squared_draws := compute_i_squared(weights_fit):
            median, lower, upper = compute_credible_band(
                i_squared_draws["total"].ravel(), self.prob
            )
            statistic = "Residual I²" if weights_fit.model.predictor.terms else "I²"
            yield f"{statistic} = {median:.0f}% ({lower:.0f}% to {upper:.0f}%)."
        if self.row_weights is not None and (i_squared_draws or len(self.fits) > 1):
            subject = "Weights and I²" if i_squared_draws else "Weights"
            yield f"{subject} are with {escape_label(get_fit_title(self.weights_fit_name))}."
        moderators = self.moderators.values()
        numeric_names = [escape_label(item.name, 20) for item in moderators if not item.levels]
        if numeric_names:
            yield f"Pooled effects are at the mean of {format_list(numeric_names)}."
        modal_levels = [item.format_label(item.typical) for item in moderators if item.levels]
        if modal_levels:
            yield "The pooled effect mixes the groups as in the data."
            levels_text = escape_label(", ".join(modal_levels))
            yield f"The prediction is for the most frequent group ({levels_text})."
        if self.has_open_squares:
            yield "Open squares: an empty cell, with 0.5 added for display only."


def _format_interval_cells(formatter: IntervalFormatter, mark: IntervalMark) -> dict[str, str]:
    estimate, interval = formatter.format_parts(mark.interval)
    return {"estimate": estimate, "interval": interval}


def add_interval_cells(rows: Iterable[ForestRow], formatter: IntervalFormatter) -> list[ForestRow]:
    return [row._replace(cells=_format_interval_cells(formatter, row.marks[0])) for row in rows]
