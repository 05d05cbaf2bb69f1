"""The parsing and validation of the TOML tables in a study file or a design file."""

import tomllib
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dpzoo.models.errors import InputError, suggest_name

from .identity import normalize_integer

Integer = Annotated[int, BeforeValidator(normalize_integer)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
OpenUnitInterval = Annotated[float, Field(gt=0, lt=1)]


def parse_toml(
    read_content: Callable[[], str | bytes], source_name: str, default_title: str
) -> dict[str, Any]:
    """Parse the result of `read_content`, and add `default_title` unless it has a `title`."""
    try:
        content = read_content()
        text = content if isinstance(content, str) else content.decode()
        return {"title": default_title} | tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(
            f"{source_name} is not valid TOML, encoded as UTF-8: {error}", code="invalid_toml"
        ) from None


def require_choice(choices: Collection[str]) -> AfterValidator:
    """Create a validator that rejects a name outside `choices` and suggests the nearest."""

    def validate_name(name: str) -> str:
        if name not in choices:
            raise ValueError(f"{name!r} is unknown; {suggest_name(name, choices)}")
        return name

    return AfterValidator(validate_name)


class ConfigSection(BaseModel):
    """An immutable, strictly typed table of a study file. Its fields are the table's keys."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, frozen=True, defer_build=True
    )


def validate_section[S: ConfigSection](
    section_class: type[S], values: Mapping[str, Any], location: str, errors: list[str]
) -> S | None:
    """Parse `values`, or return None and append a message to `errors` for each invalid key.

    `location` is the table's dotted path in the study file, and starts each message.
    """
    try:
        return section_class.model_validate(dict(values))
    except ValidationError as error:
        for details in error.errors():
            key_path = ".".join(str(part) for part in (location, *details["loc"][:1]) if part)
            errors.append(f"{key_path}: {_format_error(details, section_class)}")
        return None


def _format_error(details: Mapping[str, Any], section_class: type[ConfigSection]) -> str:
    """Reword one pydantic error. A field's `description` gives its expected form."""
    key = details["loc"][0] if details["loc"] else ""
    match details["type"]:
        case "extra_forbidden" | "invalid_key":
            return f"unknown key; {suggest_name(key, section_class.model_fields)}"
        case "missing":
            return "is required"
        case "value_error":
            return str(details["ctx"]["error"])
    if len(details["loc"]) == 1:
        description = section_class.model_fields[key].description
        if description:
            return f"should be {description}, not {details['input']!r}"
    expected = details["msg"].removeprefix("Input ").split(" after validation")[0]
    return f"{expected[0].lower()}{expected[1:]}, not {details['input']!r:.60}"
