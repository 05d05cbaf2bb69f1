"""Column names that collide with the intercept, a function or a keyword in a formula."""

import keyword
import re
from collections.abc import Mapping

import numpy as np

_INTERCEPT_NAMES = ("Intercept", "intercept", "1")


def find_intercept_collisions(columns: Mapping[str, np.ndarray]) -> list[str]:
    """The columns whose term would be taken for the intercept. The terms of a categorical column
    have a level in their names, but formulaic equates any factor named 1 with the constant."""
    present = [name for name in _INTERCEPT_NAMES if name in columns]
    return [name for name in present if name == "1" or columns[name].dtype.kind in "biuf"]


def quote_intercept_collisions(formula: str, columns: Mapping[str, np.ndarray]) -> str:
    """`formula` with each such column written as Q('name'), which gives it a term of its own."""
    if not (names := find_intercept_collisions(columns)):
        return formula
    # A function call, a quoted name or a bare name. Inside a call there is no collision.
    depth, parts = 0, []
    for token in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|[\w.]+\(?|.""", formula, re.DOTALL):
        if token == "{" or (token.endswith("(") and (depth or token != "(")):
            depth += 1
        elif depth and token in ")}":
            depth -= 1
        collides = not depth and token != "1" and token.strip("`") in names
        parts.append(f"Q('{token.strip('`')}')" if collides else token)
    return "".join(parts)


def describe_name_collisions(formula: str, columns: Mapping[str, np.ndarray]) -> str:
    """The likely cause of a failure to evaluate `formula`: a column that has the name of a function
    that it calls, or of a Python keyword inside a call. Empty if there is no such column."""
    for name in columns:
        word = rf"(?<![\w.]){re.escape(name)}"
        if re.search(rf"{word}(\.[a-z]\w*)?\(", formula) and re.search(
            rf"{word}(?![\w.(])", formula
        ):
            return f"the column {name!r} has the name of a function in the formula; rename it"
        if keyword.iskeyword(name) and re.search(rf"\w\([^()]*{word}\b", formula):
            return f"the column {name!r} is a Python keyword, which no function takes; rename it"
    return ""
