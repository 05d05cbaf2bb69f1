"""Generate docs/api.md from the docstrings of dpzoo's public objects: `make api-reference`."""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docstring_parser import Docstring, DocstringMeta, DocstringParam, DocstringStyle, parse

import dpzoo

OUTPUT_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Python API

These are the names in `import dpzoo as dz`. `make api-reference` generates this page from their
docstrings, which `help()` also shows."""

# Each section lists the objects of the modules with these prefixes; the first match wins.
SECTIONS = {
    "Data": ("models.io",),
    "Models": ("models.zoo",),
    "Trial design": ("models.trial_design", "analysis.trial_design"),
    "Networks": ("analysis.network",),
    "Plots": ("analysis.plots",),
    "Summaries and checks": ("analysis",),
    "Traces": ("models.traces",),
    "PyMC blocks": ("models.pymc_backend",),
    "Change points and partitions": ("models.changepoint", "models.partition_posteriors"),
    "Closed forms": ("models.closed_forms",),
    "Errors": ("models.errors",),
    "Simulation studies": ("",),
}
_SECTION_TITLES = {"param": "Parameters", "attribute": "Attributes"}


def get_public_objects() -> dict[str, Any]:
    objects = {name: getattr(dpzoo, name) for name in dir(dpzoo)}
    return {name: inspect.unwrap(value) for name, value in objects.items() if callable(value)}


def parse_docstring(value: Any) -> Docstring:
    return parse(inspect.getdoc(value) or "", DocstringStyle.NUMPYDOC)


def get_signature(value: Any) -> inspect.Signature:
    """Return the signature without annotations, whose types the docstring gives in words."""
    try:
        signature = inspect.signature(value, annotation_format=Format.STRING)
    except ValueError:  # an exception class without its own constructor
        return inspect.Signature()
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name not in ("self", "positional")  # `*positional` only rejects such arguments
    ]
    return inspect.Signature(parameters)


def get_documented_methods(cls: type) -> dict[str, Any]:
    """Return dpzoo's own methods of `cls` whose docstrings have a section: its public ones."""
    return {
        name: method
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if method.__module__.startswith("dpzoo")
        and not name.startswith("_")
        and parse_docstring(method).meta
    }


def _format_entry(entry: DocstringMeta) -> str:
    name = getattr(entry, "arg_name", None) or getattr(entry, "return_name", None)
    type_name = getattr(entry, "type_name", None)
    if isinstance(entry, DocstringParam) and type_name:
        # The parser also takes the word after "default is" in the description for a default.
        default_pattern = rf"default (is )?{re.escape(entry.default or '')}"
        if entry.default and not re.search(default_pattern, entry.description or ""):
            type_name += f", default {entry.default}"
        elif entry.is_optional:
            type_name += ", optional"
    heading = f"`{name}` ({type_name})" if name and type_name else f"`{name or type_name}`"
    description = (entry.description or "").replace("\n", "\n  ")
    return f"- {heading}: {description}".removesuffix(": ")


def _format_object(name: str, value: Any, level: int) -> Iterator[str]:
    docstring = parse_docstring(value)
    signature = re.sub(r"<[^<>]*>", "...", str(get_signature(value)))
    yield f"{'#' * level} {name}"
    yield f"`{name.rpartition('.')[2]}{signature}`"
    yield from filter(None, [docstring.short_description, docstring.long_description])
    sections: dict[str, list[str]] = {}
    for entry in docstring.meta:
        if (kind := entry.args[0]) != "examples":
            title = _SECTION_TITLES.get(kind, kind.replace("_", " ").capitalize())
            is_list = len(entry.args) > 1 or hasattr(entry, "type_name")
            text = _format_entry(entry) if is_list else entry.description or ""
            sections.setdefault(title, []).append(text)
    for title, entries in sections.items():
        yield "\n".join([f"**{title}**\n", *entries])


def generate_reference() -> str:
    """Return the page. A method that several classes inherit is listed once, after the last."""
    remaining, blocks = get_public_objects(), [INTRODUCTION]
    for title, prefixes in SECTIONS.items():
        blocks.append(f"## {title}")
        names = [
            name
            for name, value in remaining.items()
            if value.__module__.removeprefix("dpzoo.").startswith(prefixes)
        ]
        shared_methods = {}
        for name in names:
            value = remaining.pop(name)
            blocks += _format_object(name, value, level=3)
            methods = get_documented_methods(value) if isinstance(value, type) else {}
            for method_name, method in methods.items():
                if method.__qualname__.startswith(f"{name}."):
                    blocks += _format_object(f"{name}.{method_name}", method, level=4)
                else:
                    shared_methods[f"model.{method_name}"] = method
        for name, method in shared_methods.items():
            blocks += _format_object(name, method, level=3)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")
