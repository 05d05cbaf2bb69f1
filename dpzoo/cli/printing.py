"""The last lines that the commands which fit models print."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from dpzoo.analysis.estimands.fits import Fits


def format_footer(fits: Fits, seed: int, details: bool, has_report: bool) -> str:
    """State the outcome of the convergence checks; with `details`, the priors and sampling too."""
    if details:
        from dpzoo.analysis.formatting.output import wrap_paragraph
        from dpzoo.analysis.reports.methods import describe_sampling, format_priors

        priors = format_priors({name: fit.model for name, fit in fits.items()})
        return f"{priors}\n{wrap_paragraph(describe_sampling(fits))}"
    status = "failed" if any(fit.diagnostics for fit in fits.values()) else "passed"
    hint = "Add --details for more"
    if not has_report:
        hint += ", or --out DIR for a report"
    return f"Checks of convergence {status}, with seed {seed}. {hint}."


def write_report(report: Any, output_directory: Path) -> None:
    """Write `report`, and print its path after the steps that failed while writing it."""
    from dpzoo.analysis.formatting.output import wrap_paragraph

    failures = report.findings.failures
    printed_count = len(failures.messages)
    report_path = report.write(output_directory)
    for message in failures.messages[printed_count:]:
        typer.echo(wrap_paragraph(message, "! "))
    typer.echo(f"The report is {report_path}, with the tables and traces beside it.")
