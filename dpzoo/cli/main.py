"""The `dpzoo` program: registers the commands, and prints input errors without a traceback."""

import atexit
import gc
import io
import pkgutil
import sys
from copy import copy
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from dpzoo.analysis.messages import format_for_cli
from dpzoo.cli import commands
from dpzoo.models import __version__
from dpzoo.models.errors import InputError
from dpzoo.models.messages import use_formatter


class StrictGroup(TyperGroup):
    """A command group that rejects conflicting values for a single-valued option."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None:
            _reject_conflicting_options(command, arguments)
        return name, command, arguments


def _reject_conflicting_options(command: Any, arguments: list[str]) -> None:
    """Parse `arguments` with every option repeatable, and compare the values of each."""
    probe = copy(command)
    probe.params = [copy(parameter) for parameter in command.params]
    options = [
        parameter
        for parameter in probe.params
        if isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.count)
    ]
    for option in options:
        option.multiple = True
    parser = probe.make_parser(probe.context_class(probe, resilient_parsing=True))
    values, _, _ = parser.parse_args(list(arguments))
    for option in options:
        distinct = list(dict.fromkeys(values.get(option.name, ())))
        if len(distinct) > 1:
            raise InputError(
                f"{'/'.join([*option.opts, *option.secondary_opts])} takes one value, but was "
                f"given {' and '.join(map(repr, distinct))}",
                code="conflicting_option_values",
            )


app = typer.Typer(
    cls=StrictGroup,
    help="Random-effects models with normal, t, skew-t, Dirichlet-process or mixture effects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    app.add_typer(import_module(module.name).app)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"dpzoo {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declare the options that precede a command."""


def main() -> None:
    """Run the command line. Exit with status 2 on an `InputError` or an `OSError`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Python's default for stderr
    gc.set_threshold(100_000)  # imports allocate many objects but few reference cycles
    atexit.register(gc.freeze)  # skip the final garbage collection, which delays the exit
    with use_formatter(format_for_cli):
        try:
            app()
        except (InputError, OSError) as error:
            print(f"dpzoo: {error}", file=sys.stderr)
            sys.exit(2)
