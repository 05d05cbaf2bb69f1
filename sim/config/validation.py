"""Parsing of a study's top-level keys and scenarios.

Functions append their messages to `errors`, so that one exception can list every invalid key.
"""

from typing import Any

from dpzoo.models.errors import InputError

from ..generators import DESIGNS
from ..metrics.measures import CONTRASTS, SUMMARY_COLUMNS, add_mcse_columns
from ..metrics.scores import Score
from ..sections import validate_section
from .scenarios import Scenario, expand_built_in_scenarios, expand_user_scenarios
from .schema import StudySettings

# Scenario keys become columns of the result tables, so they must differ from these.
_RESERVED_COLUMNS = {
    *SUMMARY_COLUMNS,
    *Score._fields,
    *add_mcse_columns(CONTRASTS),
    *("reference", "replicate", "failure", "problems", "warnings", "hit", "pairs"),
}


def parse_settings(config: dict[str, Any], errors: list[str]) -> StudySettings:
    """Parse the top-level keys. Invalid ones take their defaults, so that validation continues."""
    settings = validate_section(StudySettings, config, "", errors)
    if settings is None:
        invalid_keys = {message.partition(":")[0] for message in errors}
        valid_config = {
            key: value
            for key, value in config.items()
            if key in StudySettings.model_fields and key not in invalid_keys
        }
        valid_config.setdefault("methods", {})
        settings = StudySettings.model_construct(None, **valid_config)
    is_user_defined = settings.generator and all(map(callable, settings.methods.values()))
    if config.get("model") is None and not is_user_defined:
        errors.append(f"model: is required; choose from {', '.join(DESIGNS)}")
    return settings


def expand_scenarios(settings: StudySettings, errors: list[str]) -> list[Scenario]:
    """Create the scenarios that `data` and `cases` specify."""
    tables = [settings.data | case for case in settings.cases or [{}]]
    if settings.generator:
        reserved = _RESERVED_COLUMNS.intersection(key for table in tables for key in table)
        errors += [
            f"data.{key}: the results have a column of this name" for key in sorted(reserved)
        ]
        return expand_user_scenarios(settings.generator, tables, errors)
    if settings.model:
        return expand_built_in_scenarios(DESIGNS[settings.model], tables, errors)
    return []


def read_case_table(frame: Any) -> list[dict[str, Any]]:
    """Convert a data frame to one case per row. A missing value leaves that key to `data`."""
    import pyarrow as pa

    try:
        columns = {
            name: pa.array(frame[name].to_list(), from_pandas=True) for name in frame.columns
        }
        records = pa.table(columns).to_pylist()
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"cases must be a list of mappings or a data frame: {error}", code="invalid_argument"
        ) from None
    return [{key: value for key, value in row.items() if value is not None} for row in records]
