"""Expansion of formulas into the columns of random and fixed terms."""

import re
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, raise_input_errors
from .formula_syntax import parse_formula
from .reserved_names import (
    describe_name_collisions,
    quote_intercept_collisions,
)

MAX_EXPANDED_COLUMNS = 1_000  # counting every level of every factor

type RandomTerms = str | Mapping[str, Any]


class Terms(NamedTuple):
    """The matrix [Z X], with a row per observation, and a function that evaluates other rows."""

    coefs: list[str]
    terms: list[str]
    matrix: np.ndarray
    evaluate_rows: Callable[
        [Mapping[str, Any]], np.ndarray
    ]  # from a sequence for each of `variables`
    variables: frozenset[str]  # the data's columns that were read
    reference: dict[str, str | None]  # each categorical factor's level where its terms are 0


def parse_design_matrix(matrix: Any) -> dict[str, list[float]]:
    """Convert a design matrix with a row per visit to named columns."""
    try:
        if hasattr(matrix, "keys"):
            return {str(name): np.asarray(matrix[name], float).tolist() for name in matrix}
        columns = np.asarray(matrix, float).T
        return {f"x{j + 1}": list(map(float, column)) for j, column in enumerate(columns)}
    except TypeError, ValueError, KeyError:
        raise InputError(
            "random must be a formula, or a matrix with a row per visit",
            code="invalid_design_matrix",
        ) from None


def expand_longitudinal_formulas(
    columns: Mapping[str, np.ndarray], random: RandomTerms, fixed: str | None
) -> Terms:
    """Like `expand_formulas`, but the formulas may use the user's own column name for time."""
    aliases = {name for name, values in columns.items() if np.array_equal(values, columns["time"])}
    formula_text = f"{random if isinstance(random, str) else ''} {fixed or ''}"
    aliases = {alias for alias in aliases if alias in formula_text}
    for alias in aliases - {"time", "y", "subject"}:
        pattern = rf"`{re.escape(alias)}`|(?<![\w.'`]){re.escape(alias)}(?![\w.'`(])"
        random = re.sub(pattern, "time", random) if isinstance(random, str) else random
        fixed = fixed and re.sub(pattern, "time", fixed)
    terms = expand_formulas(columns, "subject", random, fixed)
    return terms._replace(variables=terms.variables | aliases | {"time"})


def expand_formulas(
    columns: Mapping[str, np.ndarray], unit: str, random: RandomTerms, fixed: str | None
) -> Terms:
    """Expand both formulas. The fixed terms are those of `random + fixed` that `random` lacks.

    Expanded alone, `arm:time` would have a slope for every arm, and their sum is the random slope.
    """
    random_terms = _expand_random_terms(columns, unit, random)
    if not (fixed and fixed.strip()):
        return random_terms
    formula = random if isinstance(random, str) else "1"
    if formula.strip() in ("1", "time") and (products := _parse_numeric_products(fixed, columns)):
        return _append_products(random_terms, products, columns)
    combined, variable_names = _build_model_matrix(
        f"{formula} + {fixed.strip().removeprefix('~')}", columns, unit
    )
    excluded = {*random_terms.coefs, "intercept"} if formula != random else set(random_terms.coefs)
    fixed_terms = [name for name in combined.columns if _normalize_term_name(name) not in excluded]

    def evaluate_rows(values: Mapping[str, Any]) -> np.ndarray:
        return np.hstack(
            [
                random_terms.evaluate_rows(values),
                _reevaluate_matrix(combined, values)[fixed_terms].to_numpy(float),
            ]
        )

    matrix = np.hstack([random_terms.matrix, combined[fixed_terms].to_numpy(float)])
    names, variables = (
        list(map(_normalize_term_name, fixed_terms)),
        random_terms.variables | variable_names,
    )
    return Terms(
        random_terms.coefs, names, matrix, evaluate_rows, variables, _get_reference_levels(combined)
    )


def _parse_numeric_products(fixed: str, columns: Mapping[str, np.ndarray]) -> list[list[str]]:
    """Parse a formula that is a sum of products of complete numeric columns; otherwise return [].

    The terms are in formulaic's order. This fast path serves simulations, which construct a model
    for every fit.
    """
    terms: dict[frozenset[str], list[str]] = {}
    for term in fixed.split("+"):
        names = list(dict.fromkeys(name.strip() for name in term.split(":")))
        for name in names:
            is_simple = name.isidentifier() and name in columns and name.lower() != "intercept"
            if (
                not is_simple
                or columns[name].dtype.kind not in "iuf"
                or np.isnan(columns[name]).any()
            ):
                return []
        terms.setdefault(frozenset(names), names)
    return sorted(terms.values(), key=len)


def _append_products(
    random_terms: Terms, terms: list[list[str]], columns: Mapping[str, np.ndarray]
) -> Terms:
    fixed_terms = {
        ":".join(names): names for names in terms if ":".join(names) not in random_terms.coefs
    }

    def evaluate_rows(values: Mapping[str, Any]) -> np.ndarray:
        products = (np.prod([values[k] for k in names], 0, float) for names in fixed_terms.values())
        return np.column_stack([random_terms.evaluate_rows(values), *products])

    return Terms(
        random_terms.coefs,
        list(fixed_terms),
        evaluate_rows(columns),
        evaluate_rows,
        random_terms.variables.union(*terms),
        {},
    )


def _expand_random_terms(
    columns: Mapping[str, np.ndarray], unit: str, random: RandomTerms
) -> Terms:
    """Expand `random`. The common cases avoid formulaic, which is slow to import."""
    evaluate_rows: Callable[[Mapping[str, Any]], np.ndarray]
    levels: dict[str, str | None] = {}
    if not isinstance(random, str):
        names, evaluate_rows, variable_names = (
            list(random),
            _create_interpolator(columns["time"], random),
            {"time"},
        )
    elif random.strip() == "1":
        names, evaluate_rows, variable_names = ["intercept"], _evaluate_intercept, set()
    elif random.strip() == "time":
        names, evaluate_rows, variable_names = ["intercept", "time"], _evaluate_line, {"time"}
    else:
        frame, variable_names = _build_model_matrix(random, columns, unit)
        names, levels = (
            [_normalize_term_name(name) for name in frame.columns],
            _get_reference_levels(frame),
        )

        def evaluate_rows(values: Mapping[str, Any]) -> np.ndarray:
            return _reevaluate_matrix(frame, values).to_numpy(float)

    return Terms(
        names, [], evaluate_rows(columns), evaluate_rows, frozenset(variable_names), levels
    )


def _evaluate_intercept(values: Mapping[str, Any]) -> np.ndarray:
    return np.ones((len(next(iter(values.values()), [0])), 1))


def _evaluate_line(values: Mapping[str, Any]) -> np.ndarray:
    return np.column_stack([_evaluate_intercept(values), values["time"]])


def _create_interpolator(
    times: np.ndarray, design: Mapping[str, Any]
) -> Callable[[Mapping[str, Any]], np.ndarray]:
    visits = np.unique(times)
    if not design or any(np.shape(column) != visits.shape for column in design.values()):
        raise InputError(
            f"the design matrix needs a row for each of the {len(visits)} visit times",
            code="invalid_design_matrix",
        )
    return lambda values: np.column_stack(
        [np.interp(values["time"], visits, column) for column in design.values()]
    )


def _reevaluate_matrix(matrix: Any, values: Mapping[str, Any]) -> Any:
    """Evaluate a model matrix for other rows, with the same centres, knots and levels."""
    import pandas as pd
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            frame = pd.DataFrame(dict(values))
            return matrix.model_spec.get_model_matrix(frame, context={"abs": abs})
    except FormulaicError as error:  # such as a spline beyond its knots
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"the formula has no value there: {reason}", code="non_finite_terms"
        ) from None


def _normalize_term_name(column: str) -> str:
    return "intercept" if column == "Intercept" else str(column)


def _build_model_matrix(
    text: str, columns: Mapping[str, np.ndarray], unit: str
) -> tuple[Any, set[str]]:
    """Return the formula's model matrix, and the names of the columns that it reads."""
    import pandas as pd

    formula, variable_names = parse_formula(quote_intercept_collisions(text, columns), columns)
    error_prefix = f"cannot use the formula {text!r}"
    raise_input_errors(
        error_prefix,
        [
            message
            for name in sorted(variable_names)
            if (message := _describe_missing_values(name, columns, unit))
        ],
        code="missing_covariate",
    )
    frame = pd.DataFrame(
        {name: columns[name] for name in variable_names}, range(len(columns[unit]))
    )
    try:
        with np.errstate(all="ignore"):
            factors = {factor for term in formula for factor in term.factors}
            widths = {factor: _count_factor_columns(factor, frame) for factor in factors}
            if (
                sum(prod(map(widths.__getitem__, t.factors)) for t in formula)
                > MAX_EXPANDED_COLUMNS
            ):
                raise InputError(
                    f"it gives more columns than the limit of {MAX_EXPANDED_COLUMNS:,}",
                    code="invalid_formula",
                )
            return formula.get_model_matrix(
                frame, context={"abs": abs}, na_action="ignore"
            ), variable_names
    except MemoryError:
        raise
    except Exception as error:  # the user's terms, failing in formulaic, numpy, scipy or pandas
        reason = describe_name_collisions(text, columns) or str(error).partition("\n")[0]
        raise InputError(f"{error_prefix}: {reason}", code="invalid_formula") from None


def _describe_missing_values(name: str, columns: Mapping[str, np.ndarray], unit: str) -> str | None:
    import pandas as pd

    if not (is_missing := pd.isna(columns[name])).any():
        return None
    units = np.unique(columns[unit][is_missing].astype(str))
    rows = "that row" if is_missing.sum() == 1 else f"those {is_missing.sum():,} rows"
    return (
        f"{name} is missing for {unit} "
        f"{', '.join(units[:10])}{' and others' if len(units) > 10 else ''}; "
        f"fill it in, or leave {rows} out"
    )


def _count_factor_columns(factor: Any, frame: Any) -> int:
    """Count the columns of a validated factor without building its indicator matrix."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.layered_mapping import LayeredMapping
    from formulaic.utils.stateful_transforms import stateful_eval

    if factor.eval_method.value == "literal":
        return 1
    if factor.eval_method.value == "lookup":
        values = frame[factor.expr]
    else:
        names = LayeredMapping(LayeredMapping(dict(frame), name="data"), TRANSFORMS)
        values = stateful_eval(factor.expr, names, None, None, None)
    if isinstance(values, dict):
        return len(values)
    values = np.asarray(values)
    if factor.expr.startswith("C(") or values.dtype.kind not in "biuf":
        return len(set(values.tolist()))
    return prod(values.shape[1:])


def _get_reference_levels(matrix: Any) -> dict[str, str | None]:
    levels = {}
    for factor, state in matrix.model_spec.factor_contrasts.items():
        coding = state.get_coding_matrix(reduced_rank=True)
        uncoded = coding.index[~coding.to_numpy().any(axis=1)]
        levels[str(factor)] = str(uncoded[0]) if len(uncoded) else None
    return levels
