"""The options of the commands that fit models to a user's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpzoo.cli import options
from dpzoo.cli.options.reading import find_dataset
from dpzoo.models.errors import InputError, suggest_name

if TYPE_CHECKING:
    import pandas as pd

    from dpzoo.models.fittable import FittableModel

DrawsOption = Annotated[
    int | None, typer.Option(min=1, help="Draws kept per chain; default: until the checks pass.")
]
ChainsOption = Annotated[int, typer.Option(min=1, help="How many chains to run.")]
ProbOption = Annotated[float, typer.Option(help="The probability of the equal-tailed intervals.")]
AtOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Covariate values for the results, such as time=12 or dose=5,10."
    ),
]


@dataclass(frozen=True)
class ModelOptionGroup:
    """The options that specify the models to fit."""

    effects: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Any of normal, t, skew_t, dp, mixture and common, or both, or all. The first is "
            "primary. Default: normal,skew_t,dp; with --fixed, mixture for dp; for repeated "
            "measures, no skew_t.",
        ),
    ] = None
    prior: options.PriorsOption = None
    preset: options.PresetOption = None
    truncation: options.TruncationOption = None
    fixed: Annotated[
        str | None,
        typer.Option(metavar="FORMULA", help="Moderators, such as 'dose' or 'arm + arm:time'."),
    ] = None
    random: Annotated[
        str | None, typer.Option(metavar="FORMULA", help="Subject-level terms; default: time.")
    ] = None
    family: Annotated[
        str | None, typer.Option(metavar="normal|binary|count", help="The outcome at visits.")
    ] = None
    rho: Annotated[
        float | None,
        typer.Option(help="The correlation of sampling errors among one study's estimates."),
    ] = None

    def build_models(self, data: pd.DataFrame) -> dict[str, FittableModel]:
        """Build the model that matches the columns of `data`, once for each of `effects`."""
        from dpzoo.models.io import tidy
        from dpzoo.models.zoo import MODELS

        model_class = MODELS[data.attrs["model"]]
        priors = options.parse_prior_options(self.prior, self.preset)
        keywords = {"fixed": self.fixed, "random": self.random, "family": self.family}
        specified: dict[str, Any] = {
            name: value for name, value in keywords.items() if value is not None
        }
        for name in specified:
            if name not in model_class.keywords:
                raise InputError(
                    f"--{name} is for longitudinal data, with columns subject, time and y",
                    code="inapplicable_option",
                )
        if self.rho and "rho" not in model_class.keywords:
            raise InputError(
                "--rho is for estimates with standard errors, with several rows to a study",
                code="inapplicable_option",
            )
        specified |= {"rho": self.rho} if self.rho else {}
        table = tidy(data, model_class.name, fixed=self.fixed)
        models = {
            effects: model_class(table, effects, priors, self.truncation, **specified)
            for effects in self._parse_effects(has_vector_effects="random" in model_class.keywords)
        }
        for name in priors:
            reject_unused_option(models, f"--prior {name}", name)
        if self.truncation:
            reject_unused_option(models, "--truncation", "alpha")
        return models

    def _parse_effects(self, has_vector_effects: bool) -> list[str]:
        from dpzoo.models.random_effects import EFFECTS

        supported = [
            name
            for name, effects in EFFECTS.items()
            if effects.has_heterogeneity and (effects.supports_vectors or not has_vector_effects)
        ]
        aliases = {"both": ["normal", "dp"], "all": supported}
        if self.effects is None:
            defaults = ["normal", "skew_t", "mixture" if (self.fixed or "").strip() else "dp"]
            return [name for name in defaults if name in supported]
        names: list[str] = []
        for name in options.parse_name_list(self.effects):
            if name not in EFFECTS and name not in aliases:
                hint = suggest_name(name, [*EFFECTS, *aliases])
                raise InputError(f"unknown effects {name!r}; {hint}", code="unknown_effects")
            names += aliases.get(name, [name])
        return list(dict.fromkeys(names))


def reject_unused_option(models: Mapping[str, FittableModel], option: str, parameter: str) -> None:
    """Raise `InputError` if `option` sets a `parameter` that only other effects have."""
    from dpzoo.models.random_effects import EFFECTS

    if parameter == "tau" and not any(
        model.distribution.has_heterogeneity for model in models.values()
    ):
        raise InputError(
            f"{option} does not apply: a common effect has no tau", code="inapplicable_option"
        )
    owners = [effects.title for effects in EFFECTS.values() if parameter in effects.parameter_specs]
    if owners and not any(parameter in model.priors for model in models.values()):
        raise InputError(
            f"{option} belongs to {' and '.join(owners)}, and --effects is {','.join(models)}",
            code="inapplicable_option",
        )


def parse_covariate_points(
    items: Sequence[str] | None, model: FittableModel
) -> dict[str, list[str]]:
    """Parse repeated --at options. Commas separate values, unless the text is a level's name."""
    points: dict[str, list[str]] = {}
    for item in items or ():
        ((name, value),) = options.parse_assignments("--at", [item]).items()
        covariate = model.predictor.covariate_space.covariates.get(name)
        values = [value] if covariate and value in covariate.levels else value.split(",")
        points.setdefault(name, []).extend(text.strip() for text in values)
    return points


@dataclass(frozen=True)
class SamplingOptionGroup:
    """The options of the sampler, and the probability of the reported intervals."""

    engine: options.EngineOption = "gibbs"
    draws: DrawsOption = None
    chains: ChainsOption = 4
    thin: Annotated[
        int | None, typer.Option(min=1, help="Sweeps per kept draw, for long runs.")
    ] = None
    seed: options.SeedOption = None
    prob: ProbOption = 0.95

    def build_keywords(self) -> dict[str, Any]:
        """Return the keywords of `FittableModel.fit`, with a random seed if none was specified."""
        from dpzoo.models.sampling_options import resolve_seed

        return {
            "engine": self.engine,
            "draws": self.draws,
            "chains": self.chains,
            "thin": self.thin,
            "seed": resolve_seed(self.seed),
        }


def describe_data_source(data: str) -> tuple[str, str]:
    """Return the title of `data`, and its citation if it is a bundled data set."""
    from dpzoo.models.io.datasets import citation

    if dataset := find_dataset(data):
        return dataset.description, f"Data: {citation(data)}."
    return Path(data).name, ""


def describe_report_source(data: str) -> str:
    """Return the sentences on `data` that go under the title of a report."""
    description, citation = describe_data_source(data)
    return f"{description}. {citation}" if citation else f"Data: {description}."
