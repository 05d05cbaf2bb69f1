"""`dpzoo sim`, `dpzoo sample-size` and `dpzoo replay`."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli.options import OutputDirectoryOption, expand_option_groups
from dpzoo.cli.options.study import (
    ExecutionOptions,
    StudyFile,
    StudyOverrides,
    explain_interruption,
    get_default_output_directory,
    parse_toml_assignments,
    print_output_files,
)
from dpzoo.models.errors import InputError

app = typer.Typer()
PANEL = "Simulation studies"


@app.command("sim", rich_help_panel=PANEL)
@expand_option_groups
def run_sim_command(
    study: StudyFile, *, overrides: StudyOverrides, execution: ExecutionOptions
) -> None:
    """Run a simulation study. Run it again to resume after an interruption, or to extend it."""
    configured_study = overrides.load_study(study)
    from dpzoo.analysis.studies.terminal import format_results
    from dpzoo.simulation import simulate

    out = execution.out or get_default_output_directory(study)
    with explain_interruption():
        results = simulate(configured_study, out, **execution.keywords)
    print(format_results(results))
    print_output_files(out)


@app.command("sample-size", rich_help_panel=PANEL)
@expand_option_groups
def run_sample_size_command(
    study: StudyFile,
    power: Annotated[float, typer.Option(help="The target power.")] = 0.8,
    min_n: Annotated[int, typer.Option(metavar="N", help="The smallest n to try.")] = 2,
    max_n: Annotated[int, typer.Option(metavar="N", help="The largest n to try.")] = 500,
    details: Annotated[
        bool, typer.Option("--details", help="Also show the sizes for mu0.")
    ] = False,
    *,
    overrides: StudyOverrides,
    execution: ExecutionOptions,
) -> None:
    """Find the smallest n that gives the power, for each method and estimand of a study."""
    if "n" in parse_toml_assignments("--set", overrides.values):
        raise InputError(
            "--set n does not apply to a search over n; use --min-n and --max-n",
            code="unused_option",
        )
    configured_study = overrides.load_study(study, n=max(min_n, 2))  # the search replaces n
    from dpzoo.analysis.studies.terminal import format_sample_sizes
    from dpzoo.simulation import sample_size

    out = execution.out or get_default_output_directory(study, "-sample-size")
    with explain_interruption():
        sample_sizes = sample_size(
            configured_study,
            power,
            out,
            min_n=min_n,
            max_n=max_n,
            details=details,
            **execution.keywords,
        )
    print(format_sample_sizes(sample_sizes))
    print_output_files(out, "sample_size.csv", "power.csv", "power.png")


@app.command("replay", rich_help_panel=PANEL)
def run_replay_command(
    study: Annotated[
        str,
        typer.Argument(metavar="STUDY", help="A results directory, study file or bundled study."),
    ],
    replicate: Annotated[int, typer.Option(metavar="N", help="The replicate's index, from 0.")],
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Which scenario, such as n=20.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Default: every method.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Run a default fit, not the study's shorter one.")
    ] = False,
    out: OutputDirectoryOption = None,
) -> None:
    """Refit one replicate of a study, and save its data and traces for ArviZ."""
    from dpzoo.analysis.studies.files import build_trace_file_names, sanitize_file_stem
    from dpzoo.analysis.studies.terminal import format_replay
    from dpzoo.sim.config.scenarios import format_label
    from dpzoo.simulation import replay

    scenario = parse_toml_assignments("--where", where)
    results_directory = Path(study) if Path(study).is_dir() else get_default_output_directory(study)
    name = sanitize_file_stem(f"{replicate} {'full' if full else ''} {format_label(scenario)}")
    out = out or results_directory / "replay" / name
    result = replay(study, replicate, scenario, methods=method, full=full, out=out)
    print(format_replay(result))
    files = ["data.csv", "truth.json", *build_trace_file_names(result.traces).values()]
    print(f"\nIn {out}: {', '.join(files)}")
