"""The grammar of priors, shared by Python, the command line and study files."""

import ast
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError, raise_input_errors, suggest_name
from .base import Argument, ParameterSpec, Prior, to_argument
from .beta import Beta
from .matrix import LKJ, InverseWishart
from .mixture import NormalMixture
from .positive import (
    Gamma,
    GammaPrecision,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    LogNormal,
)
from .real import Fixed, Normal, Uniform
from .selection_weights import CumulativeDirichlet

PRIOR_FAMILIES: dict[str, type[Prior]] = {
    cls.family: cls
    for cls in (
        CumulativeDirichlet,
        *(Fixed, Normal, HalfNormal, HalfCauchy, HalfStudentT, Uniform, Gamma, GammaPrecision),
        *(LogNormal, Beta, LKJ, InverseWishart),
    )
}
_TYPOGRAPHIC_SIGNS = str.maketrans("\N{MINUS SIGN}\N{MULTIPLICATION SIGN}", "-*")

type PriorsInput = Mapping[str, Any] | str | None


def parse_prior(value: Any) -> Prior:
    """Parse `"halfnormal(0.5)"`, a number or a list; the last two fix the parameter."""
    if isinstance(value, Prior):
        return value
    return _parse_text(value) if isinstance(value, str) else _create_prior(Fixed.family, [value])


def parse_priors(priors: PriorsInput, specs: Mapping[str, ParameterSpec]) -> dict[str, Prior]:
    """Parse a user's priors, and validate them against the `specs` of a model's parameters.

    `priors` maps names to priors, or is "paper". To change some of the paper's priors, add them to
    `{"preset": "paper"}`.
    """
    if not isinstance(priors, Mapping | str | None):
        raise InputError(
            f"priors must map names to priors, or be 'paper', not {priors!r}", code="invalid_type"
        )
    user_priors = {"preset": priors} if isinstance(priors, str) else dict(priors or {})
    preset = user_priors.pop("preset", "default")
    parsed, errors = {}, []
    if preset == "paper":
        parsed = {name: spec.paper_prior for name, spec in specs.items() if spec.paper_prior}
    elif preset != "default":
        errors.append(f"unknown set of priors {preset!r}; choose from default, paper")
    for name, value in user_priors.items():
        if name not in specs:
            errors.append(f"{name}: this model has no such parameter; {suggest_name(name, specs)}")
            continue
        try:
            parsed[name] = parse_prior(value)
            parsed[name].validate_for(specs[name])
        except InputError as error:
            errors.append(f"{name}: {error}")
    raise_input_errors("the priors cannot be used", errors, code="invalid_priors")
    return parsed


@lru_cache(maxsize=1024)
def _parse_text(text: str) -> Prior:
    weights, components = parse_components(text)
    return NormalMixture.from_components(weights, components) if weights else components[0]


def parse_components(text: str) -> tuple[list[float], list[Prior]]:
    """Parse a mixture into its weights and components. Any other prior has no weights.

    The text may be copied from a document, with line breaks and typographic signs.
    """
    try:
        node = ast.parse(" ".join(text.translate(_TYPOGRAPHIC_SIGNS).split()), mode="eval").body
        if isinstance(node, ast.BinOp):
            return _parse_mixture(node)
        return [], [_parse_node(node, text)]
    except InputError:
        raise
    except SyntaxError, ValueError, TypeError, RecursionError:
        raise InputError(
            f"cannot read {text!r}; write a number, a prior such as 'normal(0, 1)', or a mixture "
            "such as '0.8*normal(0, 1) + 0.2*normal(0, 5)'",
            code="invalid_prior_syntax",
        ) from None


def _parse_node(node: ast.expr, text: str) -> Prior:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        family, args = node.func.id.lower(), [ast.literal_eval(arg) for arg in node.args]
    else:
        family, args = Fixed.family, [ast.literal_eval(node)]
    if family == Fixed.family and args and isinstance(args[0], tuple):
        raise InputError(
            f"cannot read {text!r}; use a decimal point, and [ ] for a list",
            code="invalid_prior_syntax",
        )
    return _create_prior(family, args)


def _parse_mixture(node: ast.expr) -> tuple[list[float], list[Prior]]:
    """Parse `weight*prior + weight*prior + ...`, whose sum associates to the left."""
    terms: list[ast.expr] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        terms.insert(0, node.right)
        node = node.left
    weights, components = [], []
    for term in (node, *terms):
        match term:
            case ast.BinOp(weight, ast.Mult(), ast.Call() as call):
                weights.append(float(ast.literal_eval(weight)))
                components.append(_parse_node(call, ast.unparse(call)))
            case _:
                raise SyntaxError
    return weights, components


def _create_prior(family: str, args: list[Any]) -> Prior:
    if family not in PRIOR_FAMILIES:
        distributions = [name for name, cls in PRIOR_FAMILIES.items() if not cls.is_fixed]
        raise InputError(
            f"unknown prior {family!r}; {suggest_name(family, distributions)}",
            code="unknown_prior_family",
        )
    prior_class = PRIOR_FAMILIES[family]
    names = [field.name for field in fields(prior_class)]
    if len(args) != len(names):
        raise InputError(
            f"write {family}({', '.join(names)}); {len(args)} arguments were given",
            code="invalid_prior_argument",
        )
    prior = prior_class(*map(_parse_argument, args))
    prior.validate_arguments()
    return prior


def _parse_argument(value: Any) -> Argument:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(
            f"the rows of {value!r} differ in length", code="invalid_prior_argument"
        ) from None
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise InputError(
            f"{value!r} is not a finite number or a list of them", code="invalid_prior_argument"
        )
    return to_argument(array.astype(float).tolist())
