"""Expansion of a study's `[data]` table into a factorial grid of scenarios."""

import inspect
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..generators import DataGenerator
from ..generators.design import ScenarioDesign
from ..identity import compute_digest
from ..sections import validate_section

MAX_SCENARIOS = 10_000

type DataTables = Sequence[Mapping[str, Any]]  # `[data]` merged with each of the `cases`


@dataclass(frozen=True)
class Scenario:
    """One combination of data-generating parameters.

    `values` are those that the study specifies; `arguments`, for the generator, add the defaults.
    `key` is the digest of the non-default values. `design` is None for a user's generator.
    """

    values: dict[str, Any]
    arguments: dict[str, Any]
    key: str
    design: ScenarioDesign | None = None

    def derive_random_streams(self, seed: int, replicate: int) -> tuple[np.random.Generator, int]:
        """Derive the random number generator for a replicate's data, and the methods' seed."""
        entropy = (seed, int(self.key, 16))
        data_seed = np.random.SeedSequence(entropy, spawn_key=(replicate, 0))
        fit_seed = np.random.SeedSequence(entropy, spawn_key=(replicate, 1))
        return np.random.default_rng(data_seed), int(fit_seed.generate_state(1)[0])


def format_setting(value: Any) -> str:
    """Format a setting of a scenario or method as a user would type it. None is empty."""
    if value is None:
        return ""
    if isinstance(value, list):
        return f"[{', '.join(map(format_setting, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def format_label(values: Mapping[str, Any]) -> str:
    """Format settings as "n=20, tau=0.5", omitting those that are None."""
    return ", ".join(
        f"{key}={format_setting(value)}" for key, value in values.items() if value is not None
    )


def expand_built_in_scenarios(
    design_class: type[ScenarioDesign], tables: DataTables, errors: list[str]
) -> list[Scenario]:
    """Create the scenarios of a built-in generator. A key that a table omits takes its default."""
    keys = _list_keys(tables)
    scenarios = []
    for combination in _expand_grids(tables, design_class.vector_keys, errors):
        design = validate_section(design_class, combination, "data", errors)
        if design is None:
            continue
        arguments = design.model_dump()
        values = {name: combination.get(name, arguments.get(name)) for name in keys}
        key = compute_digest(design.model_dump(exclude_defaults=True))
        scenarios.append(Scenario(values, arguments, key, design))
    return _remove_duplicates(scenarios)


def expand_user_scenarios(
    generator: DataGenerator, tables: DataTables, errors: list[str]
) -> list[Scenario]:
    """Create the scenarios of a user's generator, which takes each table's keys as keywords."""
    table_errors = []
    for table in tables:
        table_errors += [
            f"data.{key}: must be numbers, text or lists of them"
            for key, value in table.items()
            if not _is_json_serializable(value)
        ]
        try:
            inspect.signature(generator).bind(None, **table)
        except (TypeError, ValueError) as error:
            table_errors.append(
                f"data: the generator is called as generator(rng, **data), but {error}"
            )
    if table_errors:
        errors += table_errors
        return []
    unset_values = dict.fromkeys(_list_keys(tables))
    scenarios = [
        Scenario(unset_values | values, values, compute_digest(values))
        for values in _expand_grids(tables, frozenset(), errors)
    ]
    return _remove_duplicates(scenarios)


def _list_keys(tables: DataTables) -> list[str]:
    return list(dict.fromkeys(key for table in tables for key in table))


def _remove_duplicates(scenarios: list[Scenario]) -> list[Scenario]:
    """Keep one scenario per key, since the grids of different `cases` may overlap."""
    return list({scenario.key: scenario for scenario in scenarios}.values())


def _is_json_serializable(value: Any) -> bool:
    try:
        json.dumps(value, sort_keys=True)
    except TypeError:
        return False
    return True


def _expand_grids(
    tables: DataTables, vector_keys: frozenset[str], errors: list[str]
) -> list[dict[str, Any]]:
    """Concatenate the Cartesian products of each table's levels."""
    grids = [
        {key: _list_levels(value, key in vector_keys) for key, value in table.items()}
        for table in tables
    ]
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_SCENARIOS:
        errors.append(f"data: expands to {count:,} scenarios; the limit is {MAX_SCENARIOS:,}")
        return []
    for grid in grids:
        for key, levels in grid.items():
            if not levels:
                errors.append(f"data.{key}: the list is empty")
            elif _is_json_serializable(levels) and len(set(map(compute_digest, levels))) < len(
                levels
            ):
                errors.append(f"data.{key}: a value is listed twice")
    return [dict(zip(grid, row, strict=True)) for grid in grids for row in product(*grid.values())]


def _list_levels(value: Any, is_vector: bool) -> list[Any]:
    """List the levels of one key. If `is_vector`, a flat list is a single level."""
    if not isinstance(value, list):
        return [value]
    is_nested = any(isinstance(item, list) for item in value)
    return [value] if is_vector and not is_nested else value
