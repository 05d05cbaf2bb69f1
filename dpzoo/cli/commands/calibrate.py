"""`dpzoo calibrate`: simulation-based calibration of the compiled samplers."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli import options

app = typer.Typer()


@app.command("calibrate")
def calibrate_samplers(
    replicates: Annotated[int, typer.Option(min=10, max=20_000, help="Data sets per case.")] = 1000,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Processes; default: one per core.")
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only cases with this in their name.")
    ] = None,
    seed: options.SeedOption = 1,
    out: options.OutputDirectoryOption = None,
) -> None:
    """Check every compiled sampler on data drawn from its priors; exit with 1 if one fails."""
    from dpzoo.analysis.formatting.output import format_text_table, wrap_paragraph, write_csv
    from dpzoo.analysis.plots.calibration import plot_calibration
    from dpzoo.models.output_directory import stage_output_files
    from dpzoo.models.progress import show_progress
    from dpzoo.sim.calibration.run import run_calibration, select_cases

    cases = select_cases(case)
    out = out or Path("results/calibration")
    options.prepare_output_directory(out, "calibrate", ("calibration.csv", "calibration.png"))
    with stage_output_files(out, "calibrate") as staging_directory:
        with show_progress("Calibrating", total=len(cases) * replicates) as task:
            result = run_calibration(cases, replicates, seed or 0, workers, task.advance_by)
        typer.echo(f"{format_text_table(result.by_case)}\n\n{wrap_paragraph(str(result.summary))}")
        write_csv(result.checks, staging_directory / "calibration.csv")
        plot_calibration(result).savefig(staging_directory / "calibration.png")
    typer.echo(f"Wrote calibration.csv and calibration.png in {out}")
    raise typer.Exit(0 if result.passed else 1)
