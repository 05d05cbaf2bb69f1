"""Expansion of a study's `[methods]` into one method per combination of swept values.

Functions append their messages to `errors`. `location` is a dotted path in the study file.
"""

import inspect
import math
from collections.abc import Mapping
from itertools import product
from types import NoneType
from typing import Any

from dpzoo.models.errors import InputError
from dpzoo.models.priors.base import ParameterSpec, Prior
from dpzoo.models.priors.grammar import parse_prior, parse_priors
from dpzoo.models.random_effects import EFFECTS, EFFECTS_PARAMETER_SPECS
from dpzoo.models.random_effects.truncation import parse_truncation
from dpzoo.models.zoo import MODELS

from ..generators import DESIGNS
from ..methods.base import Method
from ..methods.functions import FunctionMethod
from ..methods.models import ClassicalMethod, ModelMethod
from ..methods.networks import NetworkClassicalMethod, NetworkModelMethod
from ..sections import validate_section
from .scenarios import format_label
from .schema import ClassicalSettings, ModelOptions, ModelSettings, StudySettings

MAX_METHODS = 500
# The models whose estimands the general methods do not give.
_MODEL_METHODS = {"network_meta": NetworkModelMethod}
_CLASSICAL_METHODS = {"network_meta": NetworkClassicalMethod}

type ParameterSpecs = Mapping[str, ParameterSpec]


def expand_methods(settings: StudySettings, errors: list[str]) -> dict[str, Method]:
    """Create the study's methods by name. A swept method has a name like `dp(alpha=2)`."""
    if settings.model:
        for priors in _list_alternatives(settings.priors):
            _validate_priors(priors, MODELS[settings.model].parameter_specs, "priors", errors)
    methods: dict[str, Method] = {}
    for name, config in settings.methods.items():
        expanded = _expand_method(name, config, settings, errors)
        duplicates = expanded.keys() & methods.keys()
        errors += [f"methods: two are named {duplicate}" for duplicate in duplicates]
        methods |= expanded
    if len(methods) > MAX_METHODS:
        errors.append(f"methods: there are {len(methods):,}; the limit is {MAX_METHODS}")
    return methods


def override_method(config: Any, priors: Mapping[str, Any], changes: Mapping[str, Any]) -> Any:
    """Merge `priors` into a Bayesian method's `config`. Other methods are returned unchanged.

    Keys of `config` that would shadow `priors` or the top-level `changes` are removed.
    """
    if callable(config) or "estimator" in config:
        return config
    shadowing = {"engine", "truncation", *EFFECTS_PARAMETER_SPECS} & {*changes, *priors}
    config = {key: value for key, value in config.items() if key not in shadowing}
    if priors:
        method_priors = config.get("priors")
        prior_sets = method_priors if isinstance(method_priors, list) else [method_priors]
        config["priors"] = [_to_mapping(prior_set) | dict(priors) for prior_set in prior_sets]
    return config


def _expand_method(
    name: str, config: Any, settings: StudySettings, errors: list[str]
) -> Mapping[str, Method]:
    location = f"methods.{name}"
    if callable(config):
        try:
            inspect.signature(config).bind(None, None)
        except (TypeError, ValueError) as error:
            errors.append(f"{location}: is called as method(data, seed), but {error}")
        return {name: FunctionMethod(config)}
    if not isinstance(config, Mapping):
        errors.append(
            f"{location}: should be a table of settings or a function, not {config!r:.60}"
        )
        return {}
    if "estimator" in config:
        classical = validate_section(ClassicalSettings, config, location, errors)
        if not (classical and settings.model):
            return {}
        options = _validate_options(classical, settings, location, errors)
        method = _CLASSICAL_METHODS.get(settings.model, ClassicalMethod)(
            settings.model, options, settings.contrast, classical.estimator, settings.interval
        )
        return {name: method}

    method_settings = validate_section(ModelSettings, config, location, errors)
    if not settings.model:
        return {}
    specs = MODELS[settings.model].parameter_specs
    previous_error_count = len(errors)
    for priors in _list_alternatives(config.get("priors")):
        _validate_priors(priors, specs, f"{location}.priors", errors)
    shorthand = {key: config[key] for key in EFFECTS_PARAMETER_SPECS if config.get(key) is not None}
    _validate_priors(shorthand, specs, location, errors)
    if method_settings is None or len(errors) > previous_error_count:
        return {}
    return _expand_sweep(name, method_settings, settings, errors)


def _expand_sweep(
    name: str, method_settings: ModelSettings, settings: StudySettings, errors: list[str]
) -> dict[str, Method]:
    """Create one Bayesian method per combination of prior sets, priors and truncation."""
    assert settings.model is not None
    specs = MODELS[settings.model].parameter_specs
    options = _validate_options(method_settings, settings, f"methods.{name}", errors)
    prior_sets = list(
        product(_list_alternatives(settings.priors), _list_alternatives(method_settings.priors))
    )
    methods: dict[str, Method] = {}
    for set_number, (study_priors, method_priors) in enumerate(prior_sets, 1):
        priors = _merge_priors(study_priors, method_priors, specs)
        levels = _collect_levels(priors, method_settings, settings, errors)
        if math.prod(map(len, levels.values())) > MAX_METHODS:
            errors.append(f"methods.{name}: sweeps more than {MAX_METHODS} combinations")
            break
        set_label = {}
        if len(prior_sets) > 1:  # a preset is labelled by its name, and a table by its number
            swept_set = method_priors if isinstance(method_settings.priors, list) else study_priors
            set_label["priors"] = swept_set if isinstance(swept_set, str) else set_number
        for values in product(*levels.values()):
            combination = dict(zip(levels, values, strict=True))
            swept = {key: value for key, value in combination.items() if len(levels[key]) > 1}
            suffix = format_label(set_label | swept)
            full_name = f"{name}({suffix})" if suffix else name
            if full_name in methods:
                errors.append(f"methods.{name}: a value is listed twice")
            truncation = combination.pop("truncation", "none")
            methods[full_name] = _MODEL_METHODS.get(settings.model, ModelMethod)(
                settings.model,
                options,
                settings.contrast,
                method_settings.effects,
                {key: _parse_prior_level(key, value) for key, value in combination.items()},
                None if truncation == "none" else truncation,
                method_settings.engine or settings.engine,
            )
    return methods


def _collect_levels(
    priors: dict[str, Any],
    method_settings: ModelSettings,
    settings: StudySettings,
    errors: list[str],
) -> dict[str, list[Any]]:
    """Map each parameter to its levels, omitting those that the method's effects do not have."""
    specs = MODELS[str(settings.model)].parameter_specs
    prior_sets = _list_alternatives(method_settings.priors)
    for key, value in method_settings:
        if key not in EFFECTS_PARAMETER_SPECS or value is None:
            continue
        if any(isinstance(prior_set, Mapping) and key in prior_set for prior_set in prior_sets):
            errors.append(f"methods: {key} is given both as a key of a method and in its priors")
        priors[key] = value
    levels = {key: _list_prior_levels(value, specs.get(key)) for key, value in priors.items()}
    truncation = method_settings.truncation
    if truncation is None:
        truncation = settings.truncation
    levels["truncation"] = [
        _normalize_truncation(rule, errors) for rule in _list_alternatives(truncation)
    ]
    distribution = EFFECTS[method_settings.effects]
    unused = EFFECTS_PARAMETER_SPECS.keys() - distribution.parameter_specs.keys()
    if not distribution.is_clustered:
        unused.add("truncation")
    return {key: values for key, values in levels.items() if key not in unused}


def _merge_priors(study_priors: Any, method_priors: Any, specs: ParameterSpecs) -> dict[str, Any]:
    """Override the study's priors with a method's. A preset overrides every prior it defines."""
    inherited, overrides = _to_mapping(study_priors), _to_mapping(method_priors)
    if overrides.get("preset") == "default":
        inherited = {}
    elif overrides.get("preset") == "paper":
        inherited = {
            name: prior
            for name, prior in inherited.items()
            if name in specs and not specs[name].paper_prior
        }
    return inherited | overrides


def _to_mapping(priors: Any) -> dict[str, Any]:
    """Convert a set of priors, which may be only the name of a preset, to a dict."""
    if isinstance(priors, str):
        return {"preset": priors}
    return dict(priors) if isinstance(priors, Mapping) else {}


def _list_alternatives(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value else [value]


def _list_prior_levels(value: Any, spec: ParameterSpec | None) -> list[Any]:
    """Treat a list as a sweep, unless it can be the fixed value of a vector or matrix."""
    depth, element = 0, value
    while isinstance(element, list) and element:
        depth, element = depth + 1, element[0]
    contains_priors = depth > 0 and any(isinstance(item, str | Prior) for item in value)
    max_ndim = spec.max_ndim if spec else 0
    return value if contains_priors or depth > max_ndim else [value]


def _validate_priors(priors: Any, specs: ParameterSpecs, location: str, errors: list[str]) -> None:
    if not isinstance(priors, Mapping | str | None):
        errors.append(f"{location}: should be a table of priors, or 'paper', not {priors!r:.60}")
    for key, value in _to_mapping(priors).items():
        for level in _list_prior_levels(value, specs.get(key)):
            try:
                parse_priors({key: level}, specs)
            except InputError as error:
                message = str(error).partition("\n  - ")[2]  # the list without its heading
                separator = "." if message.startswith(f"{key}:") else ": "
                errors.append(f"{location}{separator}{message}")


def _parse_prior_level(key: str, value: Any) -> Any:
    """Parse a prior once, not in every fit. `_validate_priors` has reported an invalid one."""
    try:
        return value if key == "preset" else parse_prior(value)
    except InputError:
        return value


def _normalize_truncation(rule: Any, errors: list[str]) -> int | str:
    """Return a number of atoms, "n", "sqrt" or "none"."""
    if type(rule) not in (str, int, float, NoneType):
        errors.append(f"truncation: should be a number, 'n', 'sqrt' or 'none', not {rule!r:.60}")
        return "none"
    if rule is None or rule == "none":
        return "none"
    try:
        atom_count = parse_truncation(rule, 100)  # the unit count affects only "n" and "sqrt"
    except InputError as error:
        errors.append(str(error))
        return "none"
    if rule in ("n", "sqrt"):
        return rule
    return atom_count or "none"


def _validate_options(
    method_settings: ModelOptions, settings: StudySettings, location: str, errors: list[str]
) -> dict[str, str]:
    """Return the model keywords that a method sets.

    A method cannot set a key of the built-in design, such as `measure`: its estimates would be on
    a different scale from the truth.
    """
    options = method_settings.model_dump(include=set(ModelOptions.model_fields), exclude_none=True)
    for key in options:
        if not settings.generator and key in DESIGNS[str(settings.model)].model_fields:
            errors.append(f"{location}.{key}: give it in [data], where it applies to every method")
        elif key not in MODELS[str(settings.model)].keywords:
            errors.append(f"{location}.{key}: the model {settings.model} does not accept it")
    return options
