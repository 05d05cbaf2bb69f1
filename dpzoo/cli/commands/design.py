"""`dpzoo design` and `dpzoo borrowing`: one trial's design, and the study of borrowing."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options.study import (
    ExecutionOptions,
    explain_interruption,
    get_default_output_directory,
    parse_toml_assignments,
    print_output_files,
)

app = typer.Typer()
PANEL = "Trial design"


@app.command("design", rich_help_panel=PANEL)
def run_design(
    file: Annotated[Path, typer.Argument(help="A design file, in TOML.")],
    out: options.OutputDirectoryOption = None,
    report: Annotated[bool, typer.Option(help="Write report.html and its files.")] = True,
) -> None:
    """Size a trial, and report what borrowing historical controls saves and risks."""
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.analysis.messages import format_for_toml
    from dpzoo.analysis.trial_design.design_file import DesignFile
    from dpzoo.analysis.trial_design.report import REPORT_FILES
    from dpzoo.models.errors import InputError
    from dpzoo.models.messages import use_formatter
    from dpzoo.models.output_directory import check_output_conflicts

    if out and not report:
        raise InputError("--out does not apply with --no-report", code="inapplicable_option")
    out = out or get_default_output_directory(str(file))
    with use_formatter(format_for_toml):
        design_file = DesignFile(file)
        for path in design_file.data_paths if report else ():
            check_output_conflicts(out, "design", REPORT_FILES, str(path))
        result = design_file.build_report()
        typer.echo(f"{wrap_paragraph(f'{result.title}. {result.source}')}\n\n{result}")
        if report:
            path = result.write(out)
            typer.echo(
                f"\nThe report is {path}, with the protocol's paragraph and tables beside it."
            )


@app.command("borrowing", rich_help_panel=PANEL)
@options.expand_option_groups
def run_borrowing(
    replicates: Annotated[int, typer.Option(metavar="N", help="Data sets per scenario.")] = 40,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change n, arm_size or pattern."),
    ] = None,
    seed: options.SeedOption = 1,
    *,
    execution: ExecutionOptions,
) -> None:
    """What normal, skew-t and mixture priors save in patients, and what they risk."""
    from dpzoo.analysis.trial_design.borrowing_report import FILES, report_results
    from dpzoo.analysis.trial_design.borrowing_study import build_study
    from dpzoo.sim.execution.studies import run_study

    study = build_study(replicates, seed or 0, parse_toml_assignments("--set", values))
    out, keywords = execution.out or get_default_output_directory("borrowing"), execution.keywords
    report = keywords.pop("report")
    with explain_interruption(), run_study(study, out, **keywords) as results:
        text = report_results(results, report)
    typer.echo(text)
    print_output_files(out, *FILES)
