"""Checks before sampling: each built-in method is set up on the study's first data sets."""

import math
from collections import defaultdict
from textwrap import shorten
from typing import Any

from dpzoo.models.errors import InputError, raise_input_errors
from dpzoo.models.model import Model

from ..methods.base import Method
from .scenarios import format_label
from .study import Study

CHECKED_REPLICATES = 3
MAX_CHECKED_SCENARIOS = 100
MAX_NOTES = 6
MAX_FITS = 10**9
MAX_OBSERVATIONS = 10**12  # summed over all fits


def run_preflight_checks(study: Study) -> dict[str, Any]:
    """Validate the methods, and return each Bayesian model's priors, notes and fixed terms.

    A method that rejects all of a scenario's first `CHECKED_REPLICATES` data sets raises an
    `InputError`. One that rejects only some passes, and the run counts its failures.
    """
    _validate_size(study)
    methods = {name: method for name, method in study.methods.items() if method.function is None}
    if not methods:
        return {}
    prior_lines: dict[str, list[str]] = defaultdict(list)
    # The inner dicts are ordered sets.
    notes: dict[str, dict[str, None]] = defaultdict(dict)
    terms: dict[str, dict[str, None]] = defaultdict(dict)
    errors: dict[tuple[str, str], str] = {}
    stride = math.ceil(len(study.scenarios) / MAX_CHECKED_SCENARIOS)
    for scenario in study.scenarios[::stride]:
        data_sets = [
            study.task.generate_replicate(scenario, index)[0] for index in range(CHECKED_REPLICATES)
        ]
        for name, method in methods.items():
            models, message = _build_models(method, data_sets)
            if not models:
                location = f"methods.{name}, with {format_label(scenario.values)}"
                errors.setdefault((name, message), f"{location}: {message}")
            for model in filter(None, models):
                terms[name] |= dict.fromkeys(model.predictor.terms)
                prior_lines[name] += model.prior_lines
                model_notes = [str(note) for note in model.notes if note not in model.table.notes]
                notes[name] |= dict.fromkeys(model_notes)
    raise_input_errors("the study cannot be run", list(errors.values()), "method_rejects_data")
    return {
        name: {
            "priors": _merge_prior_lines(lines),
            "notes": list(notes[name])[:MAX_NOTES],
            "terms": list(terms[name]),
        }
        for name, lines in prior_lines.items()
    }


def _validate_size(study: Study) -> None:
    fits_per_scenario = study.replicates * len(study.methods)
    row_count = sum(
        scenario.design.max_row_count for scenario in study.scenarios if scenario.design
    )
    for description, size, limit in (
        ("fits", fits_per_scenario * len(study.scenarios), MAX_FITS),
        ("observations over all its fits", fits_per_scenario * row_count, MAX_OBSERVATIONS),
    ):
        if size > limit:
            raise InputError(
                f"the study has {size:,} {description}, and the limit is {limit:,}; "
                "use fewer replicates, scenarios or methods",
                code="study_too_large",
            )


def _build_models(method: Method, data_sets: list[Any]) -> tuple[list[Model | None], str]:
    """Return `validate_data`'s result for each valid data set, and the last error message."""
    models, message = [], ""
    for data in data_sets:
        try:
            models.append(method.validate_data(data))
        except InputError as error:
            message = shorten(str(error), 300, placeholder=" ...")
    return models, message


def _merge_prior_lines(lines: list[str]) -> list[str]:
    """Keep one line per parameter, giving only the family where the arguments vary with data."""
    variants_by_prefix = defaultdict(set)
    for line in lines:
        variants_by_prefix[line.partition("(")[0]].add(line)
    return [
        variants.pop() if len(variants) == 1 else f"{prefix}, scaled to the data"
        for prefix, variants in variants_by_prefix.items()
    ]
