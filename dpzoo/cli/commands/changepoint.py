"""`dpzoo changepoint`: change-point detection with parametric and Dirichlet-process priors."""

from typing import Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import FileOptions

app = typer.Typer()

FIGURE_FILES = [
    f"{stem}.{extension}"
    for stem in ("changepoint", "distributions")
    for extension in ("png", "pdf")
]
FILES = ("changepoint.csv", "distributions.csv", "changepoint.txt", *FIGURE_FILES)
SEGMENT_FILES = ("segments.csv", "changes.csv")

PriorOption = Annotated[
    list[str] | None,
    typer.Option(
        "--prior",
        metavar="NAME=PRIOR",
        help="For before, after and sigma, or rate and overdispersion; alpha; no_change or c. "
        "Such as before='normal(5, 1)'.",
    ),
]
FamilyOption = Annotated[
    str | None,
    typer.Option(
        metavar="normal|spread|count",
        help="Test the mean, the mean and the SD, or the rate of counts; default: by the values.",
    ),
]
ResolutionOption = Annotated[
    float | None,
    typer.Option(
        metavar="H", help="The step to which values are rounded; default: their smallest gap."
    ),
]
SegmentsOption = Annotated[
    int | None, typer.Option(metavar="S", min=2, help="Also look for up to S segments.")
]


@app.command("changepoint")
@options.expand_option_groups
def run_changepoint(
    data: options.DataArgument,
    family: FamilyOption = None,
    prior: PriorOption = None,
    preset: options.PresetOption = None,
    resolution: ResolutionOption = None,
    segments: SegmentsOption = None,
    out: options.OutputDirectoryOption = None,
    *,
    reading: FileOptions,
) -> None:
    """Find changes in a series' mean, spread or rate, with and without a DP."""
    from dpzoo.analysis.formatting import segments as report
    from dpzoo.analysis.formatting.output import wrap_paragraph, write_csv
    from dpzoo.models.changepoint.segment_models import fit_segment_models
    from dpzoo.models.changepoint.single_change import ChangePoint
    from dpzoo.models.output_directory import stage_output_files

    table = reading.read(data, "series")
    priors = options.parse_prior_options(prior, preset)
    model = ChangePoint(table, priors, family=family, resolution=resolution)
    options.prepare_output_directory(
        out, "changepoint", FILES + (SEGMENT_FILES if segments else ()), data
    )
    segment_posteriors, diagnostics = fit_segment_models(model, segments) if segments else ({}, [])
    fit = model.fit()
    name, source = fitting.describe_data_source(data)
    title = wrap_paragraph(f"{name}: {model.series.n:,} observations. {source}")
    text = f"{title}\n\n{report.format_changepoint_report(fit, segment_posteriors, diagnostics)}"
    typer.echo(text)
    if out is None:
        return
    from dpzoo.analysis.plots.changepoint import plot_changepoint, plot_distributions
    from dpzoo.analysis.plots.style import save_figure

    distributions = fit.distributions()
    tables = {"changepoint.csv": fit.frame, "distributions.csv": distributions}
    if segment_posteriors:
        tables |= report.build_segment_tables(segment_posteriors)
    with stage_output_files(out, "changepoint") as directory:
        for file_name, frame in tables.items():
            write_csv(frame, directory / file_name)
        (directory / "changepoint.txt").write_text(f"{text}\n", encoding="utf-8")
        save_figure(
            plot_changepoint(fit, segment_posteriors.get("parametric")), directory / "changepoint"
        )
        save_figure(plot_distributions(distributions), directory / "distributions")
    typer.echo(f"\nThe posteriors, the distributions either side and their figures are in {out}")
