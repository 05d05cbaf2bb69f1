"""The source of a function, in a form that omits comments, docstrings and layout."""

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "kind")


class FunctionSource(NamedTuple):
    """`syntax` is JSON. The sets hold the global names and the attributes that the code reads."""

    syntax: Any
    global_names: set[str]
    attribute_names: set[str]


def read_function_source(function: FunctionType) -> FunctionSource:
    """Return the normalized source of `function`, or its instructions if it has no source.

    A file that was edited after its import does not hold the source of the running function.
    """
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definition = _find_definition(code, text)
    if definition is None:
        instructions = [
            instruction
            for nested in _walk_code(code)
            for instruction in dis.get_instructions(nested)
        ]
        return FunctionSource(
            _list_instructions(code),
            {
                instruction.argval
                for instruction in instructions
                if instruction.opname == "LOAD_GLOBAL"
            },
            {
                instruction.argval
                for instruction in instructions
                if instruction.opname == "LOAD_ATTR"
            },
        )
    nodes = list(ast.walk(definition))
    nonlocal_names = {name for nested in _walk_code(code) for name in nested.co_names}
    return FunctionSource(
        _normalize_syntax(definition),
        {node.id for node in nodes if isinstance(node, ast.Name)} & nonlocal_names,
        {node.attr for node in nodes if isinstance(node, ast.Attribute)},
    )


@lru_cache(maxsize=32)
def _parse_module(text: str) -> tuple[list[ast.AST], list[CodeType]]:
    """Return the syntax nodes and code objects of a module, without executing it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            code = compile(tree, "<source>", "exec", dont_inherit=True)
    except SyntaxError:
        return [], []
    return list(ast.walk(tree)), list(_walk_code(code))


def _find_definition(code: CodeType, text: str) -> ast.AST | None:
    nodes, compiled = _parse_module(text)
    instructions = _list_instructions(code)
    same_line = (other for other in compiled if other.co_firstlineno == code.co_firstlineno)
    matching = next(
        (other for other in same_line if _list_instructions(other) == instructions), None
    )
    if matching is None:
        return None
    candidates = [
        node
        for node in nodes
        if isinstance(node, _DEFINITIONS)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _get_first_line(node) == code.co_firstlineno
        and (not isinstance(node, ast.Lambda) or _contains_code(node.body, matching))
    ]
    return candidates[-1] if candidates else None  # the innermost of nested lambdas


def _get_first_line(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> int:
    """Return the line on which `definition` starts, including its decorators."""
    return min(node.lineno for node in [definition, *getattr(definition, "decorator_list", ())])


def _contains_code(body: ast.expr, code: CodeType) -> bool:
    """Distinguish lambdas that start on the same line."""
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(
        start <= (line, column) < end
        for line, _, column, end_column in code.co_positions()
        if line and column is not None and end_column
    )


def _normalize_syntax(node: Any) -> Any:
    """Unlike `ast.dump`, omit empty fields, so that those of a newer Python change nothing."""
    if isinstance(node, list):
        return [_normalize_syntax(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ["Constant", repr(node.value)]
    if not isinstance(node, ast.AST):
        return node
    fields = {
        name: _normalize_syntax(value)
        for name, value in ast.iter_fields(node)
        if value and name not in _IGNORED_FIELDS
    }
    return [type(node).__name__, fields]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _list_instructions(code: CodeType) -> list[Any]:
    def normalize_argument(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _list_instructions(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    return [
        [instruction.opname, normalize_argument(instruction.argval)]
        for instruction in dis.get_instructions(code)
    ]
