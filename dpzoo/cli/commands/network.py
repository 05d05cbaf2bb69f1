"""`dpzoo network`: a network meta-analysis with its checks, and optionally a report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpzoo.cli import options
from dpzoo.cli.options import fitting
from dpzoo.cli.options.reading import NetworkReading
from dpzoo.cli.printing import format_footer, write_report

if TYPE_CHECKING:
    from dpzoo.models.fittable import FittableModel

app = typer.Typer()


@dataclass(frozen=True)
class NetworkModelOptions:
    """The options that specify the models of a network."""

    reference: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The treatment to compare the others with; default: a control, such as placebo, "
            "or the most studied.",
        ),
    ] = None
    effects: Annotated[
        str, typer.Option(metavar="LIST", help="Any of normal, t and common. The first is primary.")
    ] = "normal"
    prior: options.PriorsOption = None
    fixed: Annotated[
        str | None,
        typer.Option(metavar="FORMULA", help="Study-level covariates, such as 'age + severity'."),
    ] = None

    def build_models(self, data: Any) -> dict[str, FittableModel]:
        from dpzoo.models.random_effects import NETWORK_EFFECTS
        from dpzoo.models.zoo import NetworkMeta

        priors = options.parse_prior_options(self.prior)
        names = options.parse_name_list(self.effects)
        models: dict[str, FittableModel] = {
            name: NetworkMeta(data, name, priors, reference=self.reference, fixed=self.fixed)
            for name in dict.fromkeys(NETWORK_EFFECTS if names == ["all"] else names)
        }
        for name in priors:
            fitting.reject_unused_option(models, f"--prior {name}", name)
        return models


@app.command("network")
@options.expand_option_groups
def run_network(
    data: options.DataArgument,
    model_options: NetworkModelOptions,
    better: Annotated[
        str | None,
        typer.Option(metavar="lower|higher", help="Which outcomes are better; needed for ranks."),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A covariate's value; default: its mean."),
    ] = None,
    control_risk: Annotated[
        float | None,
        typer.Option(metavar="RISK", help="The reference's risk or rate; default: the median."),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Also print every check, parameter and prior.")
    ] = False,
    out: options.OutputDirectoryOption = None,
    title: options.TitleOption = None,
    *,
    sampling: fitting.SamplingOptionGroup,
    reading: NetworkReading,
) -> None:
    """Compare three or more treatments by network meta-analysis; --out writes a report."""
    from dpzoo.analysis.estimands.fits import validate_prob
    from dpzoo.analysis.formatting.output import wrap_paragraph
    from dpzoo.analysis.network.absolute import resolve_reference_risk
    from dpzoo.analysis.network.findings import summarize_network
    from dpzoo.analysis.network.ranking import validate_better
    from dpzoo.models.engines import sample_posterior

    prob, sampler_keywords = validate_prob(sampling.prob), sampling.build_keywords()
    models = model_options.build_models(reading.read(data, "network_meta", model_options.fixed))
    primary = next(iter(models.values()))
    # Invalid options raise InputError here, before sampling.
    keywords: dict[str, Any] = {
        "better": None if better is None else validate_better(better),
        "at": primary.predictor.covariate_space.parse_point(options.parse_assignments("--at", at)),
        "control_risk": control_risk,
    }
    resolve_reference_risk(primary, control_risk)
    options.check_title(title, out)
    if out:
        from dpzoo.analysis.network.report import COMMAND, NetworkReport, list_network_files

        options.prepare_output_directory(out, COMMAND, list_network_files(models), data)
    fits = {name: sample_posterior(model, **sampler_keywords) for name, model in models.items()}
    description, citation = fitting.describe_data_source(data)
    if out:
        report = NetworkReport(fits, title, fitting.describe_report_source(data), prob, **keywords)
    results = report.findings if out else summarize_network(fits, prob, **keywords)
    typer.echo(wrap_paragraph(f"{description}. {citation}"))
    typer.echo(results.text(details))
    typer.echo(f"\n{format_footer(fits, sampler_keywords['seed'], details, bool(out))}")
    if out:
        write_report(report, out)
