"""The layout of a report's page: its summary, the order of its sections, and the appendices."""

from collections.abc import Callable
from functools import partial

from ..formatting.display import get_fit_title
from ..html.page import Page
from . import check_sections, effect_sections
from .bias_section import add_bias_section, describe_bias_methods
from .classical_section import add_classical_section
from .content import ReportContent
from .methods import describe_methods

_MAX_NOTE_LENGTH = 200


def build_fit_page(report: ReportContent) -> Page:
    """Build the page. A section that raises an exception is omitted, and named in a warning."""
    findings = report.findings
    omissions: list[str] = []
    # A section that does not apply returns the reason.
    sections: dict[str, Callable[[Page, ReportContent], str | None]] = {
        report.labels.units: effect_sections.add_unit_section,
        "classical methods": add_classical_section,
        "small-study effects": check_sections.add_small_study_section,
        "publication bias": add_bias_section,
        "outliers": check_sections.add_outlier_section,
        "the distribution of effects": effect_sections.add_distribution_section,
        "fit to the data": check_sections.add_model_fit_section,
        "prior sensitivity": check_sections.add_sensitivity_section,
        "omitted sections": lambda page, _: _add_omissions_section(page, omissions),
        "parameters": _add_details_section,
        "convergence": check_sections.add_convergence_section,
        "methods": _add_methods_section,
    }
    body = Page(report.title)  # built first, so that the warnings include its failed sections

    def add_section(topic: str) -> None:
        with body.rollback_on_error():
            if reason := sections[topic](body, report):
                omissions.append(reason)

    for topic in sections:
        findings.failures.run_step(f"the report's section on {topic}", partial(add_section, topic))
    page = Page(report.title, f"{findings.data_summary}. {report.source}".strip())
    table = findings.table.rename(columns=get_fit_title)
    page.add_answer(findings.answer)
    page.add_warnings(findings.warnings)
    page.add_table(table, findings.caption)
    # An export's list of unused columns would push the forest plot off the first screen.
    long_notes = [
        text
        for note in report.model.notes
        if note.code == "reading.unused_columns" and len(text := str(note)) > _MAX_NOTE_LENGTH
    ]
    page.add_bullets(note for note in findings.notes if note not in long_notes)
    for note in long_notes:
        with page.add_collapsed_section("Columns that were not used"):
            page.add_paragraph(note)
    page.append_page(body)
    return page


def _add_omissions_section(page: Page, reasons: list[str]) -> None:
    if reasons:
        page.add_heading("What this report omits")
        page.add_bullets(reasons)


def _add_details_section(page: Page, report: ReportContent) -> None:
    findings = report.findings
    page.add_heading("Details")
    page.add_bullets(findings.details)
    with page.add_collapsed_section("Every parameter"):
        page.add_table(findings.full.rename(columns=get_fit_title), findings.parameter_caption)


def _add_methods_section(page: Page, report: ReportContent) -> None:
    page.add_heading("Methods")
    for paragraph in describe_methods(report.findings):
        page.add_paragraph(paragraph)
    if report.bias is not None:
        page.add_paragraph(describe_bias_methods(report))
    for name, fit in report.fits.items():
        with page.add_collapsed_section(f"Equations and priors with {get_fit_title(name)}"):
            page.add_code([*fit.model.equations, "", *fit.model.prior_lines])
