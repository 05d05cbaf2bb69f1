"""`dpzoo sensitivity`: prior sensitivity and leave-one-out refits."""

from typing import Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import Reading
from dpzoo.models.errors import InputError

app = typer.Typer()

FILES = ("sensitivity.csv", "sensitivity.png", "sensitivity.html")

AlphasOption = Annotated[
    list[str] | None,
    typer.Option("--alpha", metavar="PRIOR", help="An alpha to try; default: 1, 2, 4, 9 and 20."),
]
DfsOption = Annotated[
    list[str] | None,
    typer.Option("--df", metavar="PRIOR", help="Degrees of freedom to try; default: 3, 10 and 30."),
]
TausOption = Annotated[
    list[str] | None,
    typer.Option("--tau", metavar="PRIOR", help="A prior on tau to try; default: narrower, wider."),
]
RhosOption = Annotated[
    list[float] | None,
    typer.Option("--try-rho", metavar="RHO", help="A rho to try; default: 0, 0.3, 0.6 and 0.9."),
]
LeaveOutOption = Annotated[bool, typer.Option(help="Also leave out each study or subject in turn.")]


@app.command("sensitivity")
@options.expand_option_groups
def run_sensitivity(
    data: options.DataArgument,
    alpha: AlphasOption = None,
    df: DfsOption = None,
    tau: TausOption = None,
    try_rho: RhosOption = None,
    at: fitting.AtOption = None,
    leave_out: LeaveOutOption = True,
    out: options.OutputDirectoryOption = None,
    *,
    model_options: fitting.ModelOptionGroup,
    sampling: fitting.SamplingOptionGroup,
    reading: Reading,
) -> None:
    """Refit with other priors and without each study, and flag any change of conclusion."""
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.analysis.reports.methods import format_priors
    from dpzoo.analysis.sensitivity import refits

    table = reading.read(data, fixed=model_options.fixed)
    models = model_options.build_models(table)
    if alpha:
        fitting.reject_unused_option(models, "--alpha", "alpha")
    if df:
        fitting.reject_unused_option(models, "--df", "df")
    if tau:
        fitting.reject_unused_option(models, "--tau", "tau")
    if try_rho and not any(model.likelihood.depends_on_rho for model in models.values()):
        raise InputError(
            "--try-rho needs a study with several estimates of unknown covariance",
            code="inapplicable_option",
        )
    points = fitting.parse_covariate_points(at, next(iter(models.values())))
    options.prepare_output_directory(out, "sensitivity", FILES, data)
    sampler_keywords, prob = sampling.build_keywords(), sampling.prob
    title, source = fitting.describe_data_source(data)
    notes = dict.fromkeys(str(note) for model in models.values() for note in model.notes)
    typer.echo(wrap_paragraph(f"{title}. {source}"))
    for note in notes:
        typer.echo(wrap_paragraph(note, "  - "))
    result = refits.sensitivity(
        models,
        alpha or refits.ALPHAS,
        tau or None,
        leave_out,
        dfs=df or refits.DFS,
        rhos=try_rho or refits.RHOS,
        at=points,
        prob=prob,
        **sampler_keywords,
    )
    priors = f"{format_priors(models)}\nSeed {sampler_keywords['seed']}."
    typer.echo(f"\n{result}\n\n{priors}")
    if out:
        from dpzoo.analysis.reports.sensitivity import write_sensitivity

        subtitle = " ".join([f"{title}.", source, *notes])
        page_path = write_sensitivity(result, out, subtitle, priors.splitlines())
        typer.echo(f"\nThe table and figure are in {page_path}")
