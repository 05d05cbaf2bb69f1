"""Commands for the bundled studies that have their own tables in `analysis/replication`."""

from collections.abc import Callable
from importlib import import_module

import typer

from dpzoo.cli.options import expand_option_groups
from dpzoo.cli.options.study import (
    ExecutionOptions,
    StudyOverrides,
    explain_interruption,
    get_default_output_directory,
    print_output_files,
)

app = typer.Typer()
STUDIES = {
    "table1": "Table 1 of the 2017 paper: bias, interval length and power, beside its values.",
    "figure1": "Figure 1 of the 2017 paper: posterior variances in binary meta-analyses.",
    "longitudinal": "The 2017 paper's longitudinal design: variance, interval length and power.",
    "robustness": "Which effects to use when: heavy tails, outliers, skew, groups and a covariate.",
}


def _create_command(name: str) -> Callable[..., None]:
    @expand_option_groups
    def run_study_command(*, overrides: StudyOverrides, execution: ExecutionOptions) -> None:
        from dpzoo.sim.config.study import BUNDLED_STUDY_DIRECTORY
        from dpzoo.simulation import simulate_with_lock

        study = overrides.load_study(str(BUNDLED_STUDY_DIRECTORY / f"{name}.toml"))
        paper = import_module(f"dpzoo.analysis.replication.{name}")
        out = execution.out or get_default_output_directory(name)
        with (
            explain_interruption(),
            simulate_with_lock(study, out, **execution.keywords) as results,
        ):
            text = paper.report_results(results)
        print(text)
        print_output_files(out, *paper.FILES)

    return run_study_command


for study_name, summary in STUDIES.items():
    app.command(study_name, help=summary, rich_help_panel="The papers")(_create_command(study_name))
