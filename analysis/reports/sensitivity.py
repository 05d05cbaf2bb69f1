"""A sensitivity analysis as a page, or as a section of one."""

from collections.abc import Sequence
from pathlib import Path

from dpzoo.models.output_directory import stage_output_files

from ..formatting.output import write_csv
from ..html.page import Page
from ..plots.sensitivity import plot_sensitivity
from ..plots.style import render_figure
from ..sensitivity.result import Sensitivity

SENSITIVITY_HEADING = "Sensitivity to the priors"
_MAX_PLOTTED_ESTIMANDS = 4


def build_sensitivity_page(result: Sensitivity, subtitle: str = "") -> Page:
    """Build a page with the conclusions, figures and tables of `result`."""
    page = Page(SENSITIVITY_HEADING, subtitle)
    page.add_answer(result.sentences)
    add_refit_results(page, result)
    return page


def add_refit_results(page: Page, result: Sensitivity) -> None:
    """Add a figure for each of the first target estimands, and a table for every estimand."""
    for estimand in result.targets[:_MAX_PLOTTED_ESTIMANDS]:
        caption = f"The {result.titles[estimand]} in each refit. One assumption changes at a time."
        page.add_figure(plot_sensitivity(result, estimand), caption)
    for estimand in result.table["estimand"].unique():
        caption = f"The refits' estimates: {result.titles[estimand]}"
        page.add_table(result.format_overview(estimand), caption, collapsed=True)
    page.add_paragraph(result.caption)


def write_sensitivity(
    result: Sensitivity,
    output_directory: Path | str,
    subtitle: str = "",
    prior_lines: Sequence[str] = (),
) -> Path:
    """Write the table, the figure and a page with both, and return the page's path."""
    page = build_sensitivity_page(result, subtitle)
    page.add_code(prior_lines)
    with stage_output_files(output_directory, "sensitivity") as directory:
        write_csv(result.table, directory / "sensitivity.csv")
        render_figure(plot_sensitivity(result), directory / "sensitivity.png", "png")
        page.write(directory / "sensitivity.html")
    return Path(output_directory) / "sensitivity.html"
