"""Every public object has a complete NumPy-style docstring, and the reference is up to date."""

import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

generator = SimpleNamespace(**runpy.run_path(Path(__file__).parent.parent / "docs/generate_api.py"))
OBJECTS = generator.get_public_objects()
OBJECTS |= {
    f"{name}.{method_name}": method
    for name, value in OBJECTS.items()
    if isinstance(value, type)
    for method_name, method in generator.get_documented_methods(value).items()
}


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring_documents_every_parameter(name):
    docstring = generator.parse_docstring(OBJECTS[name])
    entries = [entry for entry in docstring.params if entry.args[0] == "param"]
    documented = {part.strip(" *") for entry in entries for part in entry.arg_name.split(",")}
    parameters = generator.get_signature(OBJECTS[name]).parameters.values()
    named = {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}
    assert docstring.short_description and all(entry.description for entry in entries)
    # The keywords that ** accepts may be documented together or one by one.
    assert documented == named if len(named) == len(parameters) else documented > named


@pytest.mark.parametrize("name", [name for name in OBJECTS if inspect.isfunction(OBJECTS[name])])
def test_docstring_documents_result(name):
    if OBJECTS[name].__annotate__ and _get_return_annotation(OBJECTS[name]) == "None":
        assert not generator.parse_docstring(OBJECTS[name]).returns
    else:
        assert generator.parse_docstring(OBJECTS[name]).returns.description


def _get_return_annotation(function):
    return inspect.signature(function, annotation_format=generator.Format.STRING).return_annotation


def test_reference_page_is_up_to_date():
    page = generator.OUTPUT_PATH.read_text(encoding="utf-8")
    assert page == generator.generate_reference(), "run `make api-reference`"
