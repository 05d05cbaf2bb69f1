"""The page of a review: the summary of findings, each outcome's section, and the methods."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from dpzoo.models import __version__
from dpzoo.models.random_effects import EFFECTS

from ..formatting.display import format_count, format_list, format_percent
from ..html.grid import GridRow
from ..html.page import Page
from ..messages.frequentist import CLASSICAL_METHODS_TEXT, COUNT_METHODS_TEXT
from .outcome_report import OutcomeReport
from .results import DEFAULT_EFFECTS, MIN_STUDIES_TO_VARY_SHAPE, ReviewSettings
from .summary_table import build_columns, describe_columns


def describe_counts(reports: Sequence[OutcomeReport]) -> str:
    """Count the outcomes: all of them, and those that are not one pooled result."""
    counts = dict.fromkeys(("pooled", "with one study", "not pooled overall", "not analysed"), 0)
    for report in reports:
        first, *others = report.records
        if report.reason:
            counts["not analysed"] += 1
        elif others and first["level"] != "overall":
            counts["not pooled overall"] += 1
        else:
            counts["pooled" if first["studies"] > 1 else "with one study"] += 1
    parts = [f"{count:,} {label}" for label, count in counts.items() if count]
    return f"{format_count(len(reports), 'outcome')}: {format_list(parts)}."


def build_review_page(
    reports: Sequence[OutcomeReport], title: str, source: str, settings: ReviewSettings
) -> Page:
    page = Page(title, f"{describe_counts(reports)} {source}".strip(), is_wide=True)
    records = [record for report in reports for record in report.records]
    has_judgements = any("high_risk_studies" in record for record in records)
    comparisons = [(name, list(group)) for name, group in groupby(reports, lambda r: r.comparison)]
    rows = []
    for name, group in comparisons:
        rows += [GridRow([[name]], "heading")] if name else []
        rows += [row for report in group for row in report.grid_rows]
    page.add_heading("Summary of findings")
    page.add_grid(build_columns(settings.prob), rows, describe_columns(records, has_judgements))
    for name, group in comparisons:
        page.add_heading(name or "The outcomes")
        for report in group:
            page.append_page(report.section)
    page.add_heading("Methods")
    for paragraph in _describe_methods(reports, settings, has_judgements):
        page.add_paragraph(paragraph)
    return page


def _describe_methods(
    reports: Sequence[OutcomeReport], settings: ReviewSettings, has_judgements: bool
) -> Iterator[str]:
    fits = [fit for report in reports for fit in report.traces.values()]
    primary, *others = (EFFECTS[name].title for name in settings.effects or DEFAULT_EFFECTS)
    text = (
        f"We pooled each outcome with two or more studies in a Bayesian meta-analysis with "
        f"{primary}, in the outcome's own measure. Events had their exact binomial or Poisson "
        "likelihood, without a continuity correction, and other estimates a normal likelihood. "
        "Under random effects, a study's several rows were nested within it. We report posterior "
        f"medians with {format_percent(settings.prob)} equal-tailed credible intervals. Each "
        "outcome's details give its priors, in which every scale is an SD; by default, they are "
        "weakly informative, and depend on the scale of the data."
    )
    if others and any(fit.model.distribution.title in others for fit in fits):
        scope = "" if settings.effects else f" with {MIN_STUDIES_TO_VARY_SHAPE} or more studies"
        text += f" As sensitivity analyses, we refitted outcomes{scope} with {format_list(others)}."
    yield text
    yield (
        "One study is reported with its own estimate and confidence interval; its trace is of a "
        "common effect. Each subgroup was fitted separately, and an outcome that the review does "
        "not pool has no overall result. The test for subgroup differences is Cochran's Q between "
        "the subgroups' DerSimonian–Laird estimates, as in RevMan."
    )
    if has_judgements:
        yield (
            "We refitted each result without the rows at high risk of bias. A row without an "
            "overall judgement is at high risk if any domain is. Otherwise it is unjudged, unless "
            "every domain is judged. Unjudged rows were kept."
        )
    has_counts = any(len(fit.model.likelihood.arms) > 1 for fit in fits)
    yield " ".join([CLASSICAL_METHODS_TEXT, *[COUNT_METHODS_TEXT] * has_counts])
    failure_count = sum(bool(fit.diagnostics) for fit in fits)
    outcome = f"failed in {failure_count} of" if failure_count else "passed in all"
    yield (
        f"The analysis used dpzoo {__version__}, with {fits[0].shape[0]} chains and the seed "
        f"{fits[0].seed}. The checks of convergence {outcome} {len(fits):,} fits."
    )
