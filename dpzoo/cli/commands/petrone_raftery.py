"""`dpzoo petrone-raftery`: that paper's tables and figures, and a simulation of its example."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli.options import prepare_output_directory
from dpzoo.cli.options.study import Scheduler, Workers, explain_interruption

app = typer.Typer()


@app.command("petrone-raftery", rich_help_panel="The papers")
def run_petrone_raftery(
    replicates: Annotated[int, typer.Option(metavar="N", help="Data sets per scenario.")] = 500,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Annotated[int, typer.Option(min=0, help="For the fresh sample and the study.")] = 1,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the results.")] = Path(
        "results/petrone-raftery"
    ),
) -> None:
    """Petrone and Raftery (1997): Tables 1 and 2, Figures 1 to 5, and rates of declared changes."""
    from dpzoo.analysis.replication.petrone_raftery import FILES, write_replication
    from dpzoo.sim.changepoint import build_changepoint_study
    from dpzoo.simulation import simulate_with_lock

    study = build_changepoint_study(replicates, seed)
    prepare_output_directory(out, "petrone-raftery", FILES)
    execution_options = {"workers": workers, "client": scheduler}
    with (
        explain_interruption(),
        simulate_with_lock(study, out / "study", report=False, **execution_options) as results,
    ):
        typer.echo(write_replication(results, seed, out))
    typer.echo(f"\nThe tables and figures are in {out}, and every replicate in {out / 'study'}")
