"""`dpzoo review`: analyse every outcome of a review, and write its summary of findings."""

from pathlib import Path
from typing import Annotated

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import ReviewReading
from dpzoo.cli.options.study import get_default_output_directory

app = typer.Typer()

OutOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The directory for the results; default: results/NAME-review."
    ),
]
EffectsOption = Annotated[
    str | None,
    typer.Option(
        metavar="LIST",
        help="Any of normal, t, skew_t, dp, mixture and common. The first is primary. Default: "
        "normal, with skew_t and dp from 10 studies on.",
    ),
]
ControlRiskOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OUTCOME=RISK", help="For events per 1,000, such as 1.2=0.02; default: the median."
    ),
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="How many processes to run; default: one for each core.")
]


@app.command("review")
@options.expand_option_groups
def run_review(
    data: options.DataArgument,
    out: OutOption = None,
    effects: EffectsOption = None,
    prior: options.PriorsOption = None,
    control_risk: ControlRiskOption = None,
    title: options.TitleOption = None,
    workers: WorkersOption = None,
    *,
    sampling: fitting.SamplingOptionGroup,
    reading: ReviewReading,
) -> None:
    """Analyse every outcome of a Cochrane export, or of a table with an outcome column."""
    from dpzoo.analysis.reviews.review import analyze_review

    out = out or get_default_output_directory(data, "-review")
    review = analyze_review(
        data,
        out,
        effects=effects and options.parse_name_list(effects),
        priors=options.parse_prior_options(prior),
        control_risk=options.parse_assignments("--control-risk", control_risk),
        title=title,
        source=fitting.describe_report_source(data),
        prob=sampling.prob,
        workers=workers,
        **sampling.build_keywords(),
        **reading.build_keywords(data),
    )
    typer.echo(f"{review!r}\n")
    typer.echo(f"The report is {out / 'report.html'}, with the tables, plots and traces beside it.")
