"""`dpzoo fit`: fit models to a table, print the results, and optionally write a report."""

from typing import Annotated, Any, Literal

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import Reading
from dpzoo.cli.printing import format_footer, write_report
from dpzoo.models.errors import InputError

app = typer.Typer()

ControlRiskOption = Annotated[
    float | None,
    typer.Option(metavar="RISK", help="For events per 1,000, such as 0.02; default: the median."),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        metavar="VALUE",
        help="Give the probabilities of an effect below and above this, such as a ratio of 0.8.",
    ),
]
DetailsOption = Annotated[
    bool, typer.Option("--details", help="Also print every parameter, the priors and more checks.")
]
FavoursOption = Annotated[
    tuple[str, str] | None,
    typer.Option(
        metavar="LEFT RIGHT", help="The labels either side of no effect in a forest plot."
    ),
]
DirectionOption = Annotated[
    Literal["greater", "less"] | None,
    typer.Option(help="The results that publication favours, for the report; default: the mean's."),
]


@app.command("fit")
@options.expand_option_groups
def run_fit(
    data: options.DataArgument,
    model_options: fitting.ModelOptionGroup,
    at: fitting.AtOption = None,
    control_risk: ControlRiskOption = None,
    threshold: ThresholdOption = None,
    details: DetailsOption = False,
    out: options.OutputDirectoryOption = None,
    favours: FavoursOption = None,
    title: options.TitleOption = None,
    direction: DirectionOption = None,
    *,
    sampling: fitting.SamplingOptionGroup,
    reading: Reading,
) -> None:
    """Fit the primary model (the first of --effects) and the others; --out writes a report."""
    from dpzoo.analysis.estimands.absolute_effects import resolve_control_rate
    from dpzoo.analysis.estimands.estimand_sets import build_estimand_set
    from dpzoo.analysis.estimands.fits import validate_prob
    from dpzoo.analysis.estimands.thresholds import resolve_threshold
    from dpzoo.analysis.findings.findings import findings
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.models.engines import sample_posterior

    prob, sampler_keywords = validate_prob(sampling.prob), sampling.build_keywords()
    models = model_options.build_models(reading.read(data, fixed=model_options.fixed))
    primary = next(iter(models.values()))
    points = fitting.parse_covariate_points(at, primary)
    # These raise InputError for an invalid --at, --threshold or --control-risk, before sampling.
    resolve_threshold([build_estimand_set(primary, points)], threshold)
    resolve_control_rate(primary, control_risk)
    is_comparison = primary.likelihood.measure.is_comparative and not primary.predictor.time_column
    if favours and not (is_comparison and out):
        raise InputError(
            "--favours labels the forest plot of a comparison, which --out writes",
            code="inapplicable_option",
        )
    options.check_title(title, out)
    if direction and not out:
        raise InputError(
            "--direction is for the sensitivity to publication bias, which --out writes",
            code="inapplicable_option",
        )
    if out:
        from dpzoo.analysis.reports.fit import Report, list_report_files

        options.prepare_output_directory(out, "fit", list_report_files(models), data)
    fits = {name: sample_posterior(model, **sampler_keywords) for name, model in models.items()}
    description, citation = fitting.describe_data_source(data)
    keywords: dict[str, Any] = {"at": points, "control_risk": control_risk, "threshold": threshold}
    if out:
        source = fitting.describe_report_source(data)
        report = Report(fits, title, source, prob, favours=favours, direction=direction, **keywords)
        sensitivity_summary = report.sensitivity_summary  # the refits add to the warnings
    results = report.findings if out else findings(fits, prob, **keywords)
    typer.echo(wrap_paragraph(f"{description}. {citation}"))
    typer.echo(results.text(details))
    if out:
        typer.echo(wrap_paragraph(sensitivity_summary, "* "))
    typer.echo(f"\n{format_footer(fits, sampler_keywords['seed'], details, bool(out))}")
    if out:
        write_report(report, out)
