"""The wording of diagnostics, options and remedies, for Python, the command line and TOML files.

The diagnostic "catalog.name" is worded by `MESSAGES[name]` in this package's module `catalog`:
either a format string or a function, which receives the diagnostic's fields as keywords.
"""

import json
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module

from dpzoo.models.messages import Diagnostic, Message, Option, Remedy

type Catalog = Mapping[str, str | Callable[..., str]]

# Keywords whose flag is not the keyword with hyphens.
_FLAGS = {"columns": "--column", "priors": "--prior"}


def _format_keyword(option: Option) -> str:
    return f"{option.name}=" if option.value is None else f"{option.name}={option.value!r}"


def _format_flag(option: Option) -> str:
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    match option.value:
        case None | True:
            return flag
        case False:
            return f"--no-{flag.removeprefix('--')}"
        case Mapping():
            arguments = [f"{key}={value}" for key, value in option.value.items()]
        case list() | tuple():
            arguments = list(map(str, option.value))
        case value:
            arguments = [str(value)]
    return " ".join(f"{flag} {shlex.quote(argument)}" for argument in arguments)


def _format_toml_value(value: object) -> str:
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False, default=str)
    pairs = (f"{key} = {_format_toml_value(item)}" for key, item in value.items())
    return f"{{ {', '.join(pairs)} }}"


def _format_toml_key(option: Option) -> str:
    return (
        option.name
        if option.value is None
        else f"{option.name} = {_format_toml_value(option.value)}"
    )


def _format_message(
    format_option: Callable[[Option], str], option_separator: str, message: Message
) -> str:
    match message:
        case Option():
            return format_option(message)
        case Remedy(options, condition):
            formatted = (format_option(Option(name, value)) for name, value in options.items())
            return f"{option_separator.join(formatted)} {condition}".strip()
        case Diagnostic(_, code, fields):
            catalog, _, name = code.partition(".")
            wording = import_module(f"{__name__}.{catalog}").MESSAGES[name]
            return wording.format(**fields) if isinstance(wording, str) else wording(**fields)
    raise TypeError(f"{type(message).__name__} has no wording")


format_for_python = partial(_format_message, _format_keyword, ", ")
format_for_cli = partial(_format_message, _format_flag, " ")
format_for_toml = partial(_format_message, _format_toml_key, " and ")
