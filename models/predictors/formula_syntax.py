"""The grammar of formulas. They come from traces and study files, and formulaic passes their
terms to `eval`, so every term must match the grammar below before anything is evaluated.

    term    = C(label, settings) | curve | label
    curve   = bs, cr or poly(number, settings) | center or scale(curve or number, settings)
    label   = a column of text | number
    number  = a column of numbers | 2.5 | arithmetic | a comparison of labels | function(numbers)
    setting = a literal, such as 3, 'Male' or [1, 2] | contr.sum | contr.treatment(literal)
"""

import ast
import re
from collections.abc import Mapping
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, raise_input_errors, suggest_name
from ..types import Columns
from .reserved_names import describe_name_collisions

if TYPE_CHECKING:
    from formulaic import SimpleFormula

MAX_FORMULA_LENGTH = 5_000
MAX_EXPANDED_TERMS = 5_000  # before duplicates are dropped
ARGUMENT_LIMITS = {"degree": 20, "df": 100, "knots": 100, "exponent": 100}

# The number of arguments; one more would be numpy's `out`, which overwrites a column.
_ELEMENTWISE = (
    {"np.maximum": 2, "np.minimum": 2}
    | dict.fromkeys(
        ("I", "log", "log2", "log10", "exp", "abs", "np.log", "np.log1p", "np.exp", "np.sqrt"), 1
    )
    | dict.fromkeys(("np.abs", "np.sin", "np.cos"), 1)
)
_BOUNDS = ("lower_bound", "upper_bound")
_SETTINGS = {  # in the order of their positions
    "C": ("contrasts", "levels", "spans_intercept"),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS, "extrapolation"),
    "cr": ("df", "knots", *_BOUNDS, "constraints", "cyclic", "extrapolation"),
}
_CONTRASTS = {"contr.treatment": ("base",), "contr.sum": ()}
FUNCTIONS = sorted({"Q", *_ELEMENTWISE, *_SETTINGS, *_CONTRASTS})
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow
_COMPARISON = ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE
_CARET = re.compile(r"""(`[^`]*`|'[^']*'|"[^"]*")|\^""")


def parse_formula(text: str, columns: Columns) -> tuple[SimpleFormula, set[str]]:
    """Parse and validate `text`. Return its terms, which are safe to evaluate on `columns`, and
    the names of the columns that they read."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    error_prefix = f"cannot use the formula {text[:200]!r}"
    validator, errors = _FormulaValidator(columns), set()
    try:
        python_text = _CARET.sub(lambda match: match[1] or "**", text)  # Python's ^ is not a power
        errors |= {
            _describe_misused_power(*power.args) for power in _find_redundant_powers(python_text)
        }
        formula = Formula(python_text)
        if not isinstance(formula, SimpleFormula):
            raise InputError(
                "write only the terms, such as 'age + age:sex'", code="invalid_formula"
            )
        for factor in {factor for term in formula for factor in term.factors}:
            try:
                validator.validate_factor(factor)
            except InputError as error:
                errors.add(str(error))
    except (FormulaicError, SyntaxError, *_PARSER_ERRORS) as error:
        reason = str(error).partition("\n")[0] or "it is not well formed"
        if isinstance(error, SyntaxError):
            reason = describe_name_collisions(text, columns) or reason
        raise InputError(f"{error_prefix}: {reason}", code="invalid_formula") from None
    raise_input_errors(error_prefix, sorted(errors), code="invalid_formula")
    return formula, validator.column_names


# What formulaic's and Python's parsers raise for text that is malformed or nested too deeply.
_PARSER_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError),
    *(StopIteration, RecursionError, MemoryError),
)


def remove_redundant_powers(text: str) -> str:
    """Remove the powers that do not change the terms, which a stored fit may have."""
    from formulaic.errors import FormulaicError

    try:
        exponents = [power.args[1] for power in _find_redundant_powers(text)]
    except (FormulaicError, SyntaxError, *_PARSER_ERRORS):
        return text  # validation reports the error
    for token in sorted(exponents, key=lambda token: -token.source_start):
        before = text[: token.source_start].rstrip().removesuffix("^").removesuffix("**")
        text = before + text[token.source_end + 1 :]
    return text


def _find_redundant_powers(text: str) -> list[Any]:
    """Outside a function call a power crosses terms, so the power of one term is that term."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    redundant = []

    def count_terms(node: Any) -> int:
        if not isinstance(node, ASTNode):
            return 1
        symbol, sizes = node.operator.symbol, [count_terms(arg) for arg in node.args]
        if is_power := symbol in ("**", "^"):
            exponent = str(node.args[1])
            if not (exponent.isdigit() and 1 <= int(exponent) <= ARGUMENT_LIMITS["exponent"]):
                raise InputError(_describe_misused_power(*node.args), code="invalid_formula")
            count = int(sizes[0] ** int(exponent))
        else:
            count = {":": prod(sizes), "*": prod(sizes) + sum(sizes)}.get(symbol, sum(sizes))
        if count > MAX_EXPANDED_TERMS:
            raise InputError(
                f"it expands to more terms than the limit of {MAX_EXPANDED_TERMS:,}",
                code="invalid_formula",
            )
        if is_power and set(node.to_terms()) == set(node.args[0].to_terms()):
            redundant.append(node)
        return count

    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"it is longer than the limit of {MAX_FORMULA_LENGTH:,} characters",
            code="invalid_formula",
        )
    count_terms(DefaultFormulaParser().get_ast(text))
    return redundant


def _describe_misused_power(base: Any, exponent: Any) -> str:
    name, power = getattr(base, "token", "x"), getattr(exponent, "token", "p")
    name = name if name.isidentifier() or name.endswith(")") else f"`{name}`"
    return (
        f"outside I(), ^ and ** cross terms and raise nothing to a power; write I({name}^{power})"
    )


class _FormulaValidator:
    """Each method validates one rule of the grammar, and raises `InputError` for other nodes."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.column_names: set[str] = set()
        self.quoted: dict[str, str] = {}  # Python's names for those in backticks

    def validate_factor(self, factor: Any) -> None:
        from formulaic.utils.code import sanitize_variable_names

        if factor.eval_method.value == "lookup":
            self.get_column(factor.expr)
        elif factor.eval_method.value == "python":
            self.quoted = {}
            code = sanitize_variable_names(factor.expr, {}, self.quoted)
            self.validate_term(ast.parse(code, mode="eval").body)

    def get_column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise InputError(
                f"there is no column {name!r}; {suggest_name(name, self.columns)}",
                code="invalid_formula",
            )
        self.column_names.add(name)
        return self.columns[name]

    def resolve_column(self, node: ast.expr) -> np.ndarray | None:
        match node:
            case ast.Name(name) if not (name.startswith("__") and name.endswith("__")):
                return self.get_column(self.quoted.get(name, name))
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                _validate_quotes(node)
                return self.get_column(name)
            case ast.Call(ast.Name("I"), [inner], []):
                return self.resolve_column(inner)
        return None

    def validate_term(self, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("C"), [data, *rest], keywords):
                self.validate_label(data)
                _validate_levels(self.resolve_column(data), _parse_settings("C", rest, keywords))
            case _ if self.resolve_column(node) is None:
                self.validate_curve(node)

    def validate_curve(self, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("bs" | "cr" | "poly" as name), [data, *rest], keywords):
                self.validate_number(data)
            case ast.Call(ast.Name("center" | "scale" as name), [data, *rest], keywords):
                self.validate_curve(data)
            case _:
                return self.validate_number(node)
        _parse_settings(name, rest, keywords)
        return _validate_quotes(node)

    def validate_label(self, node: ast.expr) -> None:
        if self.resolve_column(node) is None:
            self.validate_number(node)

    def validate_number(self, node: ast.expr) -> None:
        if (values := self.resolve_column(node)) is not None:
            if values.dtype.kind not in "biuf":
                raise InputError(
                    f"{ast.unparse(node)} holds categories, where a number is needed",
                    code="invalid_formula",
                )
            return
        parts: list[ast.expr] = []
        match node:
            case ast.Constant(int() | float()) | ast.Attribute(ast.Name("np"), "pi"):
                pass
            case ast.UnaryOp(ast.UAdd() | ast.USub() | ast.Invert(), operand):
                parts = [operand]
            case ast.BinOp(left, op, right) if isinstance(op, _ARITHMETIC | ast.BitAnd | ast.BitOr):
                parts = [left, right]
                if isinstance(op, ast.Pow):
                    _validate_power(node)
            case ast.Compare(left, [op], [right]) if isinstance(op, _COMPARISON):
                for side in (left, right):
                    if not isinstance(side, ast.Constant):
                        self.validate_label(side)
            case ast.Call(ast.Name("center" | "scale" as name), [data, *rest], keywords):
                parts = [data]
                _parse_settings(name, rest, keywords)
                _validate_quotes(node)
            case ast.Call(func, args, []) if _ELEMENTWISE.get(ast.unparse(func)) == len(args):
                parts = args
            case ast.Call(func) if ast.unparse(func) not in FUNCTIONS:
                raise InputError(
                    f"{ast.unparse(func)}: {suggest_name('', FUNCTIONS)}", code="invalid_formula"
                )
            case _:
                raise InputError(f"{ast.unparse(node)} is not allowed here", code="invalid_formula")
        for part in parts:
            self.validate_number(part)


def _parse_settings(
    function: str, args: list[ast.expr], keywords: list[ast.keyword]
) -> dict[str, Any]:
    """Return a call's settings by name, including those of its contrast."""
    names = (_SETTINGS | _CONTRASTS)[function]
    arguments = dict(zip(names, args, strict=False)) | {str(k.arg): k.value for k in keywords}
    if len(arguments) < len(args) + len(keywords) or not arguments.keys() <= set(names):
        raise InputError(
            f"the settings of {function} are: {', '.join(names) or 'none'}", code="invalid_formula"
        )
    settings: dict[str, Any] = {}
    for name, node in arguments.items():
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if name == "contrasts" and (contrast := ast.unparse(call.func)) in _CONTRASTS:
            settings |= _parse_settings(contrast, call.args, call.keywords)
            continue
        try:
            value = settings[name] = ast.literal_eval(node)
        except ValueError:
            expected = "contr.treatment('LEVEL') or contr.sum" if name == "contrasts" else "a value"
            raise InputError(
                f"{name} must be {expected}, not {ast.unparse(node)}", code="invalid_formula"
            ) from None
        size = np.size(value) if name == "knots" else value or 0
        if name in ARGUMENT_LIMITS and not (
            isinstance(size, int | float) and size <= ARGUMENT_LIMITS[name]
        ):
            raise InputError(
                f"the limit for {name} in {function} is {ARGUMENT_LIMITS[name]}",
                code="invalid_formula",
            )
    return settings


def _validate_levels(values: np.ndarray | None, settings: Mapping[str, Any]) -> None:
    """formulaic would treat a level that `levels` omits as the reference level."""
    if values is None or not settings:
        return
    observed_levels = [level for level in dict.fromkeys(values.tolist()) if level is not None]
    declared_levels = list(settings.get("levels") or observed_levels)
    for level in [*declared_levels, *([settings["base"]] if "base" in settings else [])]:
        if level not in observed_levels:
            known = ", ".join(map(repr, observed_levels[:20]))
            raise InputError(
                f"there is no level {level!r}; choose from {known}", code="invalid_formula"
            )
    if undeclared_levels := [level for level in observed_levels if level not in declared_levels]:
        raise InputError(
            f"levels leaves out {', '.join(map(repr, undeclared_levels[:20]))}",
            code="invalid_formula",
        )


def _validate_power(node: ast.BinOp) -> None:
    """Python's integers are unbounded, so a power of constants must be a single small one."""
    if isinstance(node.left, ast.Compare) and isinstance(node.right, ast.Compare):
        raise InputError(
            "^ is a power; for one condition or the other but not both, write !=",
            code="invalid_formula",
        )
    called = {id(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    if any(name.id == "Q" or (id(name) not in called and name.id != "np") for name in names):
        return
    exponent = node.right.operand if isinstance(node.right, ast.UnaryOp) else node.right
    if sum(isinstance(part, ast.Pow) for part in ast.walk(node)) > 1 or not (
        isinstance(exponent, ast.Constant)
        and isinstance(exponent.value, int | float)
        and exponent.value <= ARGUMENT_LIMITS["exponent"]
    ):
        raise InputError(f"write {ast.unparse(node)} as a number", code="invalid_formula")


def _validate_quotes(node: ast.expr) -> None:
    """formulaic inserts these calls between double quotes, and evaluates the result."""
    if re.search(r'["\\]', code := ast.unparse(node)):
        raise InputError(
            f"{code} cannot hold quotes within quotes; put a name in `backticks`",
            code="invalid_formula",
        )
