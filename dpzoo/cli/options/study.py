"""The options and helpers shared by the simulation study commands."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpzoo.cli.options import (
    OutputDirectoryOption,
    PresetOption,
    PriorsOption,
    SeedOption,
    TruncationOption,
    parse_assignments,
    parse_prior_options,
)
from dpzoo.models.errors import InputError

if TYPE_CHECKING:
    from dpzoo.sim.config.study import Study

StudyFile = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or a bundled study.")
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes; default: all cores.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")]


@dataclass(frozen=True)
class StudyOverrides:
    """Command-line overrides of a study's settings."""

    replicates: Annotated[int | None, typer.Option(metavar="N", help="Data sets per scenario.")] = (
        None
    )
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a data key, such as n=10,20."),
    ] = None
    prior: PriorsOption = None
    preset: PresetOption = None
    engine: Annotated[
        str | None, typer.Option(metavar="gibbs|pymc", help="The sampler of every method.")
    ] = None
    truncation: TruncationOption = None
    seed: SeedOption = None

    def load_study(self, source: str, **data: Any) -> Study:
        """Load the study `source`, and apply these overrides and the `[data]` values `data`."""
        from dpzoo.sim.config.study import Study, load_study_config, override_data

        config = override_data(
            load_study_config(source), parse_toml_assignments("--set", self.values) | data
        )
        priors = parse_prior_options(self.prior, self.preset)
        overrides: dict[str, Any] = {
            "replicates": self.replicates,
            "engine": self.engine,
            "truncation": self.truncation,
            "seed": self.seed,
        }
        study = Study(**config).apply_overrides(priors=priors, **overrides)
        self._reject_unused_options(study, priors)
        return study

    def _reject_unused_options(self, study: Study, priors: dict[str, str]) -> None:
        """Raise `InputError` for an option that applies to none of the study's methods."""
        from dpzoo.models.random_effects import EFFECTS
        from dpzoo.sim.methods.models import ModelMethod

        models = [method for method in study.methods.values() if isinstance(method, ModelMethod)]
        if (priors or self.engine) and not models:
            raise InputError(
                "--engine and priors are for dpzoo's models, and this study fits none",
                code="unused_option",
            )
        is_truncated = self.truncation and self.truncation.strip().lower() != "none"
        if is_truncated and all(model.truncation is None for model in models):
            raise InputError(
                "--truncation belongs to DP effects, and this study has none", code="unused_option"
            )
        for name in priors:
            effect_titles = " and ".join(
                effects.title for effects in EFFECTS.values() if name in effects.parameter_specs
            )
            if effect_titles and all(name not in model.priors for model in models):
                raise InputError(
                    f"--prior {name} belongs to {effect_titles}, and this study has none",
                    code="unused_option",
                )


@dataclass(frozen=True)
class ExecutionOptions:
    """Options for where a study runs and what it writes."""

    workers: Workers = None
    scheduler: Scheduler = None
    patience: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="Timeout for a cluster with no worker; default: 600."
        ),
    ] = None
    report: Annotated[bool, typer.Option(help="Draw the figures and report.html.")] = True
    out: OutputDirectoryOption = None

    def __post_init__(self) -> None:
        if self.patience is not None and self.scheduler is None:
            raise InputError(
                "--patience is for a cluster, and there is no --scheduler", code="unused_option"
            )

    @property
    def keywords(self) -> dict[str, Any]:
        """These options as keyword arguments of `dz.simulate`."""
        patience = {} if self.patience is None else {"patience": self.patience}
        return {"workers": self.workers, "client": self.scheduler, "report": self.report} | patience


def parse_toml_assignments(option: str, items: Sequence[str] | None) -> dict[str, Any]:
    """Parse repeated KEY=VALUE options. Values are TOML, with optional brackets and quotes."""
    return {key: _parse_value(text) for key, text in parse_assignments(option, items).items()}


def _parse_value(text: str) -> Any:
    for candidate in (text, f"[{text}]"):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {candidate}")["value"]
    items = [word.strip(" \"'") for word in text.strip("[]").split(",")]
    return items if len(items) > 1 else items[0]


def get_default_output_directory(source: str, suffix: str = "") -> Path:
    return Path("results") / f"{Path(source).stem}{suffix}"


@contextmanager
def explain_interruption() -> Iterator[None]:
    """If a run is interrupted, tell the user how to resume it."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print("dpzoo: interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        raise typer.Exit(130) from None
    except OSError as error:
        if notes := getattr(error, "__notes__", None):
            raise OSError(f"{error}. {notes[-1]}") from error
        raise


def print_output_files(directory: Path, *leading_names: str) -> None:
    default_names = ("report.html", "summary.csv", "contrasts.csv", "replicates.parquet")
    files = [name for name in (*leading_names, *default_names) if (directory / name).exists()]
    print(f"\nIn {directory}: {', '.join(files)}")
