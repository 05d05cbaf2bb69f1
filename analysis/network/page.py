"""The layout of the report on a network."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd

from ..formatting.display import get_fit_title
from ..formatting.output import format_cell
from ..html.page import Page
from ..messages.network_checks import MULTI_ARM_SPLIT_TEXT
from ..reports.methods import describe_sampling
from . import plots, sentences, tables
from .analysis import NetworkAnalysis
from .figures.deviance import draw_deviance
from .figures.forests import draw_node_splits
from .figures.graph import draw_graph
from .findings import NetworkFindings
from .methods import describe_methods

FIGURE_NAMES = ("forest", "network", "league", "ranks", "node_splits", "deviance")
_MAX_PLOTTED_SPLITS = 20
_MAX_LISTED_WEIGHTS = 5
_MAX_OPEN_ROWS = 15

type Section = Callable[[Page, NetworkAnalysis], None]


def build_network_page(findings: NetworkFindings, title: str, source: str) -> Page:
    """Build the page. A section that raises an exception is omitted, and named in a warning."""
    sections: dict[str, Section] = {
        "Against the reference": _add_forest_section,
        "The network": _add_geometry_section,
        "League table": _add_league_section,
        "Absolute effects": _add_absolute_section,
        "Ranks": _add_rank_section,
        "Consistency": _add_consistency_section,
        "Fit and outliers": _add_fit_section,
        "Sensitivity": _add_sensitivity_section,
        "Convergence": _add_convergence_section,
        "Methods": _add_methods_section,
    }
    body = Page(title)  # built first, so that the warnings include its failed sections

    def add_section(heading: str) -> None:
        with body.rollback_on_error():
            sections[heading](body, findings.analysis)

    for heading in sections:
        findings.failures.run_step(
            f"the report's section {heading!r}", partial(add_section, heading)
        )
    page = Page(title, f"{findings.data_summary}. {source}".strip())
    page.add_answer(findings.answer)
    page.add_warnings(findings.warnings)
    page.add_bullets(findings.notes)
    page.append_page(body)
    return page


def _add_table(page: Page, table: tables.CaptionedTable | None, collapsed: bool = False) -> None:
    if table is not None:
        page.add_table(*table, collapsed=collapsed)


def _add_long_table(page: Page, table: tables.CaptionedTable, summary: str) -> None:
    """Add `table`, collapsed under `summary` if it has many rows."""
    is_long = len(table.frame) > _MAX_OPEN_ROWS
    with page.add_collapsed_section(summary) if is_long else nullcontext():
        page.add_table(*table)


def _format_counts(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda value: value if isinstance(value, str) else f"{value:,}")


def _add_forest_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Against the reference")
    caption = (
        f"The {analysis.measure.display_name} of each treatment against {analysis.reference}, from "
        f"direct and indirect evidence, with {get_fit_title(analysis.primary_name)}."
    )
    draw = partial(plots.create_forest_figure, analysis)
    page.add_figure(draw(), caption, "forest", narrow_figure=draw(narrow=True))
    _add_long_table(page, tables.build_estimates_table(analysis), "The estimates as a table")


def _add_geometry_section(page: Page, analysis: NetworkAnalysis) -> None:
    geometry, columns = analysis.geometry, analysis.model.table.columns
    page.add_heading("The network")
    page.add_paragraph(sentences.describe_geometry(analysis))
    caption = (
        "A node's area is in proportion to the treatment's "
        f"{'studies' if geometry.arm_sizes is None else 'participants'}, and a line's width to the "
        "studies that compare its two treatments. A multi-arm study counts for each of its pairs."
    )
    page.add_figure(draw_graph(geometry), caption, "network")
    counts = {
        "The evidence on each treatment": analysis.treatment_counts,
        "The evidence on each direct comparison": analysis.comparison_counts,
    }
    for summary, table in counts.items():
        _add_long_table(page, tables.CaptionedTable(_format_counts(table), f"{summary}."), summary)
    data = pd.DataFrame(dict(columns)).iloc[np.argsort(geometry.study_of_arm, kind="stable")]
    data["study"] = data["study"].mask(data["study"].duplicated(), "")
    with page.add_collapsed_section("The data of each study's arms"):
        caption = ""
        if analysis.has_contrast_data:
            caption = (
                "y is the contrast with the study's arm at 0. Each se is that arm's share, so a "
                "contrast's variance is the sum of its two arms' se²."
            )
        page.add_table(data.map(format_cell), caption)


def _add_league_section(page: Page, analysis: NetworkAnalysis) -> None:
    if len(analysis.treatments) == 2:
        return
    page.add_heading("League table")
    caption = (
        "The posterior median of every comparison, from the "
        f"{'best' if analysis.better else 'lowest'} estimate to the "
        f"{'worst' if analysis.better else 'highest'}. The credible intervals are not adjusted for "
        "their number. league.csv also has every prediction interval."
    )
    page.add_figure(plots.create_league_figure(analysis), caption, "league")
    with page.add_collapsed_section("The league table as text"):
        _add_table(page, tables.build_league_table(analysis))


def _add_absolute_section(page: Page, analysis: NetworkAnalysis) -> None:
    if table := tables.build_absolute_table(analysis):
        page.add_heading("Absolute effects")
        _add_table(page, table)


def _add_rank_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Ranks")
    page.add_paragraph(sentences.describe_ranks(analysis))
    if analysis.better:
        caption = (
            "The posterior distribution of each treatment's rank. A rank does not show the size of "
            "a difference, and an imprecise estimate can have a high probability of being the best."
        )
        page.add_figure(plots.create_rank_figure(analysis), caption, "ranks")


def _add_consistency_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Consistency")
    page.add_paragraph(sentences.describe_consistency(analysis))
    splits = analysis.node_splits
    if splits is not None and len(splits):
        shown = splits[:_MAX_PLOTTED_SPLITS]
        caption = "Each node split, from the smallest p-value up."
        if len(shown) < len(splits):
            caption = f"The {len(shown)} of {len(splits)} node splits with the smallest p-values."
        if analysis.primary_effects.point:
            caption += f" {tables.SPLIT_COVARIATE_TEXT}"
        if analysis.geometry.arm_counts.max() > 2:
            caption += f" {MULTI_ARM_SPLIT_TEXT}"
        page.add_figure(
            draw_node_splits(shown, analysis.measure, analysis.prob), caption, "node_splits"
        )
        _add_table(page, tables.build_split_table(analysis), collapsed=True)
    if unrelated := analysis.unrelated_means:
        deviances = [
            analysis.compute_study_deviance(summary) / analysis.data_point_counts
            for summary in (analysis.deviance, unrelated.deviance)
        ]
        caption = (
            "Each study's residual deviance per data point, which is about 1 if it fits. A study "
            "far below the line fits only when consistency is not assumed. Up to four that fit "
            "poorly are named."
        )
        page.add_figure(draw_deviance(analysis.geometry.studies, *deviances), caption, "deviance")
    _add_table(page, tables.build_q_table(analysis))


def _add_fit_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Fit and outliers")
    page.add_paragraph(
        f"{sentences.describe_model_fit(analysis)} {sentences.describe_weights(analysis)}"
    )
    _add_table(page, tables.build_deviance_table(analysis))
    if analysis.weights is not None:
        weights = analysis.weights
        lowest = weights[: max(_MAX_LISTED_WEIGHTS, weights["outlier"].sum())]
        columns = {
            "study": lowest["study"],
            "weight": lowest["t_weight"].map("{:.2f}".format),
            "outlier": np.where(lowest["outlier"], "yes", "no"),
        }
        caption = "The studies with the lowest weights under t effects; a typical weight is 1."
        page.add_table(pd.DataFrame(columns), caption)


def _add_sensitivity_section(page: Page, analysis: NetworkAnalysis) -> None:
    if text := sentences.describe_sensitivity(analysis):
        page.add_heading("Sensitivity")
        page.add_paragraph(text)
        if table := tables.build_model_comparison_table(analysis):
            _add_long_table(page, table, "The estimates of each model")
        _add_table(page, tables.build_sensitivity_table(analysis))


def _add_convergence_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Convergence")
    parameters = analysis.parameters
    page.add_paragraph(
        f"{describe_sampling(analysis.fits)} The largest R-hat is {parameters['rhat'].max():.3f}, "
        "and the smallest effective sample size is "
        f"{parameters[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}."
    )
    _add_table(page, tables.build_parameter_table(analysis), collapsed=True)


def _add_methods_section(page: Page, analysis: NetworkAnalysis) -> None:
    page.add_heading("Methods")
    for paragraph in describe_methods(analysis):
        page.add_paragraph(paragraph)
    for name, fit in analysis.fits.items():
        with page.add_collapsed_section(f"Equations and priors with {get_fit_title(name)}"):
            page.add_code([*fit.model.equations, "", *fit.model.prior_lines])
    page.add_paragraph(
        "The data cannot show whether the studies are similar enough to be compared indirectly "
        "(transitivity), their risk of bias, or the certainty of the evidence. The authors must "
        "assess those."
    )
