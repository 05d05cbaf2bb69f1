"""The forest plot of one outcome, with a subtotal for each subgroup."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dpzoo.models.frequentist.inference import run_homogeneity_test
from dpzoo.models.io.risk_of_bias import HIGH, LOW, UNCLEAR

from ..diagnostics.heterogeneity import compute_row_weights
from ..findings.classical_results import format_test
from ..formatting.display import get_fit_title
from ..plots.forest import draw_forest
from ..plots.forest_content import ForestContent, add_interval_cells
from ..plots.forest_table import BAR, DIAMOND, ROW_HEIGHT, ForestRow, IntervalMark
from ..plots.style import GREY, escape_label
from .results import OutcomeResults, Result
from .summary_table import create_formatter

_RISK_LABELS = {LOW: "low", UNCLEAR: "some", HIGH: "high"}


def plot_outcome(outcome: OutcomeResults) -> Figure:
    """Plot the studies by subgroup, then the overall result if the review pools them."""
    forest, settings = _OutcomeForest(outcome), outcome.source.settings
    content = forest.contents[outcome.results[0]]
    left_headers, right_headers = content.build_headers()
    if any(item.row_weights is not None for item in forest.contents.values()):
        right_headers["weight"] = "Weight"
    if outcome.source.has_judgements:
        right_headers["risk"] = "Risk\nof bias"
    side_labels = content.arm_columns.get_side_labels()
    if settings.get("left") and settings.get("right"):
        side_labels = settings["left"], settings["right"]
    rows, footnote = list(forest.iter_rows()), " ".join(forest.iter_footnotes())
    return draw_forest(content, rows, (left_headers, right_headers), side_labels, footnote)


class _OutcomeForest:
    """Joins the rows of each result's own forest plot, under one number format."""

    def __init__(self, outcome: OutcomeResults) -> None:
        self.outcome = outcome
        self.contents = {
            result: ForestContent(
                result.fits, next(iter(result.fits)), result.prob, None, False, None
            )
            for result in outcome.results
        }
        for content in self.contents.values():
            content.labels = replace(content.labels, unit="study", units="studies")
        overall = outcome.overall
        if overall and (weights := compute_row_weights(overall.fit)) is not None:
            by_row = pd.Series(weights, overall.rows.details.index).groupby(level=0).sum()
            for part in outcome.parts:
                content = self.contents[part]
                content.row_weights = by_row.reindex(part.rows.details.index).to_numpy()
                content.max_weight = weights.max()
        self.marks = {result: content.build_marks() for result, content in self.contents.items()}
        for result, marks in self.marks.items():
            if len(marks) == 1 and result.is_estimable:
                center, lower, upper = result.effect
                marks[0][0] = marks[0][0]._replace(
                    center=center, lower=lower, upper=upper, is_result=True
                )
        intervals = [row[0].interval for marks in self.marks.values() for row in marks]
        intervals += [result.effect for result in outcome.results]
        self.formatter = create_formatter(outcome.results[0].measure, intervals)

    def iter_rows(self) -> Iterator[ForestRow]:
        overall, parts = self.outcome.overall, self.outcome.parts
        for name, group in groupby(parts, lambda part: part.subgroup):
            if name or any(part.subgroup for part in parts):
                yield _create_heading(name or "No subgroup")
            for part in group:
                yield from self._iter_study_rows(part)
                yield from self._iter_summary_rows(part, "Subtotal")
            yield ForestRow(height=ROW_HEIGHT / 2)
        if overall:
            plotted = [row for part in parts for row in part.rows.details.index]
            is_remaining = ~overall.rows.details.index.isin(plotted)
            if is_remaining.any():
                if heading := "In the total only" if parts else overall.subgroup:
                    yield _create_heading(heading)
                yield from self._iter_study_rows(overall, np.flatnonzero(is_remaining))
                yield ForestRow(height=ROW_HEIGHT / 3)
            yield from self._iter_summary_rows(overall, "Total")
            yield ForestRow(height=ROW_HEIGHT / 3)

    def _iter_study_rows(
        self, result: Result, indices: np.ndarray | None = None
    ) -> Iterator[ForestRow]:
        content, marks = self.contents[result], self.marks[result]
        levels = result.rows.details["risk_of_bias"]
        cells = [{"risk": _RISK_LABELS.get(level, "unjudged")} for level in levels]
        indices = np.arange(len(marks)) if indices is None else indices
        return content.iter_study_rows(indices, marks, self.formatter, cells)

    def _iter_summary_rows(self, result: Result, label: str) -> Iterator[ForestRow]:
        content, row_count = self.contents[result], len(result.rows.details)
        if row_count == 1:
            return
        yield content.build_total_row(label, np.arange(row_count))
        if not result.is_estimable:
            return
        if result.is_single_study:
            rows = [_create_diamond("The study's rows combined", result)]
        else:
            pooled_effect, new_effect = content.get_summary_quantities()
            rows = [
                *content.iter_summary_rows(pooled_effect, "Pooled"),
                *content.iter_summary_rows(new_effect, "Prediction interval"),
            ]
        for row in add_interval_cells(rows, self.formatter):
            is_prediction = row.marks[0].shape == BAR  # its median differs only by noise or skew
            yield row._replace(cells={"interval": row.cells["interval"]}) if is_prediction else row
        if not result.is_single_study:
            data = result.data
            i2, test = data.compute_i2(data.moment_variance), run_homogeneity_test(data)
            yield ForestRow(spanning_text=f"I² = {i2:.0f}%; {format_test(test)}")
        remaining = result.without_high_risk
        if remaining and remaining.is_estimable:
            studies = content.labels.format_count(remaining.model.n_units)
            row = _create_diamond(f"Without high risk of bias, {studies}", remaining)
            yield from add_interval_cells([row], self.formatter)

    def iter_footnotes(self) -> Iterator[str]:
        outcome, contents = self.outcome, self.contents.values()
        if test := outcome.test_subgroups():
            yield f"Test for subgroup differences: {format_test(test)}."
        pooled = [result for result in outcome.results if not result.is_single_study]
        if pooled:
            scope = "the total" if outcome.overall else "each subtotal"
            title = escape_label(get_fit_title(next(iter(pooled[0].fits))))
            yield "Studies have confidence intervals, and pooled effects credible intervals."
            yield f"Weights are in {scope}, with {title}."
        if not all(content.has_row_labels for content in contents):
            yield "Unnamed rows are sorted by their estimates."
        if any(content.has_open_squares for content in contents):
            yield "Open squares: a table with an empty cell, to whose cells 0.5 is added."
        if any((r.rows.details["risk_of_bias"] == UNCLEAR).any() for r in outcome.results):
            yield "Under risk of bias, some means some concerns or unclear."


def _create_heading(text: str) -> ForestRow:
    return ForestRow(spanning_text=escape_label(text, 96), is_bold=True)


def _create_diamond(label: str, result: Result) -> ForestRow:
    return ForestRow(marks=[IntervalMark(*result.effect, DIAMOND, GREY)], spanning_text=label)
