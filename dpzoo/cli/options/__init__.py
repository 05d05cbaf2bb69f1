"""Options that several commands share, and functions that parse and group options."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from dpzoo.models.errors import InputError
from dpzoo.models.output_directory import check_output_conflicts

DataArgument = Annotated[
    str, typer.Argument(help="A CSV, TSV or Excel file, or a bundled data set.")
]
PriorsOption = Annotated[
    list[str] | None,
    typer.Option("--prior", metavar="NAME=PRIOR", help="Such as tau='halfnormal(0.5)' or alpha=2."),
]
PresetOption = Annotated[
    str | None, typer.Option("--priors", metavar="paper", help="Start from the paper's priors.")
]
EngineOption = Annotated[str, typer.Option(metavar="gibbs|pymc", help="The sampler.")]
TruncationOption = Annotated[
    str | None, typer.Option(metavar="R|n|sqrt", help="Atoms of a truncated DP; default: none.")
]
SeedOption = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same result.")]
TitleOption = Annotated[str | None, typer.Option(metavar="TEXT", help="The title of the report.")]
OutputDirectoryOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The directory for the results.")
]


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` so that Typer sees each field of a dataclass parameter as an option."""
    parameters = signature(command).parameters
    fields_by_group = {}
    flat_parameters: list[Parameter] = []
    for name, parameter in parameters.items():
        if is_dataclass(parameter.annotation):
            fields_by_group[name] = signature(parameters[name].annotation).parameters
            flat_parameters.extend(fields_by_group[name].values())
        else:
            flat_parameters.append(parameter)

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        for name, fields in fields_by_group.items():
            values = {field: arguments.pop(field) for field in fields}
            arguments[name] = parameters[name].annotation(**values)
        command(**arguments)

    run_command.__signature__ = Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in flat_parameters]
    )
    run_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in flat_parameters
    }
    return run_command


def parse_assignments(
    option: str, items: Sequence[str] | None, default_name: str | None = None
) -> dict[str, str]:
    """Parse the NAME=VALUE `items` of the flag `option`. A bare VALUE is for `default_name`."""
    values: dict[str, str] = {}
    for item in items or ():
        name, separator, value = (text.strip() for text in item.partition("="))
        if not separator:
            if default_name is None:
                raise InputError(
                    f"{option} takes NAME=VALUE, not {item!r}", code="invalid_assignment"
                )
            name, value = default_name, name
        if name in values:
            raise InputError(f"{option} gives {name} twice", code="duplicate_assignment")
        values[name] = value
    return values


def parse_name_list(text: str) -> list[str]:
    """Parse a comma-separated list of case-insensitive names."""
    return [name.strip().lower() for name in text.split(",")]


def prepare_output_directory(
    out: Path | None, command: str, files: Iterable[str], data: str | None = None
) -> None:
    """Create the directory `out`, or raise `InputError` if `files` would overwrite a user's file.

    Call it before sampling, so that a conflict wastes no computation.
    """
    if out is not None:
        check_output_conflicts(out, command, files, data)
        out.mkdir(parents=True, exist_ok=True)


def check_title(title: str | None, out: Path | None) -> None:
    """Raise `InputError` if there is a `title`, but no output directory for its report."""
    if title and not out:
        raise InputError("--title names the report, which --out writes", code="inapplicable_option")


def reject_specified_options(context: typer.Context, reason: str, *names: str) -> None:
    """Raise `InputError` if any of `names` is on the command line, even with its default value."""
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source and source.name == "COMMANDLINE":
            raise InputError(f"{option.opts[0]} {reason}", code="inapplicable_option")


def parse_prior_options(items: Sequence[str] | None, preset: str | None = None) -> dict[str, str]:
    """Combine `--prior` and `--priors` into a model's `priors` argument."""
    return ({"preset": preset} if preset else {}) | parse_assignments("--prior", items)
