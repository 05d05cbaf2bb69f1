"""Refitting one replicate of a study, to inspect its data and draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from dpzoo.models.errors import InputError, suggest_name
from dpzoo.models.messages import Option
from dpzoo.models.predictors.formula_syntax import remove_redundant_powers

from ..config.batches import ENVIRONMENT_ERRORS
from ..config.scenarios import Scenario, format_setting
from ..config.study import Study, StudyLike, load_study
from ..methods.format1 import Format1Method
from ..methods.format2 import Format2Method
from ..methods.models import ModelMethod
from ..metrics.scores import NotDrawsError
from ..storage.parts import ROW_SCHEMA
from ..storage.results import find_matching_scenarios
from ..storage.store import Store


@dataclass(frozen=True)
class Replay:
    """One refitted replicate of a study.

    Attributes
    ----------
    scenario : dict
        The scenario's `[data]` values.
    replicate : int
        The replicate's index.
    seed : int
        The seed that the methods received.
    data : object
        The generated data set.
    truth : dict
        The true value of each estimand.
    traces : dict of xarray.DataTree
        The trace of each method that succeeded.
    failures : dict of Exception
        The exception of each method that raised one.
    rows : pandas.DataFrame
        The scores, with a row for each method and estimand.
    """

    scenario: dict[str, Any]
    replicate: int
    seed: int
    data: Any
    truth: dict[str, Any]
    traces: dict[str, xr.DataTree]
    failures: dict[str, Exception]
    rows: pd.DataFrame


def refit_replicate(
    study: Study,
    replicate: int,
    where: Mapping[str, Any],
    methods: Sequence[str] | None = None,
    full: bool = False,
) -> Replay:
    """Reproduce the draws that the study scored; with `full`, run each model's default fit."""
    selected = [method for name, method in study.methods.items() if not methods or name in methods]
    if full and selected and not any(isinstance(method, ModelMethod) for method in selected):
        raise InputError(
            f"{Option('full', True)} is for dpzoo's models, and none of these methods is one",
            code="full_without_models",
        )
    scenario = _select_scenario(study, where)
    if not 0 <= replicate < study.replicates:
        raise InputError(
            f"the replicates are numbered 0 to {study.replicates - 1}, not {replicate}",
            code="replicate_out_of_range",
        )
    for name in methods or ():
        if name not in study.methods:
            raise InputError(
                f"no method is named {name!r}; {suggest_name(name, study.methods)}",
                code="unknown_method",
            )
    data, truth, seed = study.task.generate_replicate(scenario, replicate)
    targets = study.scorer.list_targets(truth)
    traces, failures, rows = {}, {}, []
    for name in methods or study.methods:
        try:
            traces[name], fit = study.methods[name].fit_with_trace(data, seed, targets, full)
            rows += [(name, *row) for row in study.task.build_rows(fit, targets, replicate)]
        except (*ENVIRONMENT_ERRORS, NotDrawsError):
            raise
        except Exception as error:
            failures[name] = error
    table = pd.DataFrame(rows, columns=["method", *ROW_SCHEMA.names]).drop(columns="failure")
    return Replay(scenario.values, replicate, seed, data, truth, traces, failures, table)


def load_stored_study(source: StudyLike) -> Study:
    """Return `source` as a study. For a results directory, that is the study last run in it."""
    if not (isinstance(source, str | Path) and Path(source).is_dir()):
        return load_study(source)
    record = Store(source).read_record()
    config = record["study"]
    if config["generator"] or any("function" in method for method in config["methods"].values()):
        raise InputError(
            f"the study in {source} has user-defined functions, which are not stored; "
            "replay it from Python, with dpzoo.replay(study, ...)",
            code="functions_not_stored",
        )
    study = Study(**config)
    if record["format_version"] == 1:
        return _restore_format_1_defaults(study)
    return _restore_format_2_defaults(study) if record["format_version"] == 2 else study


def _restore_format_1_defaults(study: Study) -> Study:
    """Apply format 1's default priors, and its formula syntax, in which time^2 meant time."""
    for name, method in study.methods.items():
        settings = dict(vars(method))
        formulas = settings["options"]
        settings["options"] = {key: remove_redundant_powers(text) for key, text in formulas.items()}
        study.methods[name] = Format1Method(**settings)
    return study


def _restore_format_2_defaults(study: Study) -> Study:
    for name, method in study.methods.items():
        if isinstance(method, ModelMethod):
            study.methods[name] = Format2Method(**vars(method))
    return study


def _select_scenario(study: Study, where: Mapping[str, Any]) -> Scenario:
    values = [scenario.values for scenario in study.scenarios]
    indices = find_matching_scenarios(values, where)
    if len(indices) > 1:
        levels = {
            key: list(dict.fromkeys(format_setting(values[i][key]) for i in indices))
            for key in values[0]
        }
        choices = [
            f"{key} ({', '.join(options)})" for key, options in levels.items() if len(options) > 1
        ]
        raise InputError(
            f"specify which scenario, with a value for {' and '.join(choices)}",
            code="ambiguous_scenario",
        )
    return study.scenarios[indices[0]]
