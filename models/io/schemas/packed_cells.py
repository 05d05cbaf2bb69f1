"""Split cells that hold two quantities, such as 4/100, or 4.1 (1.2) under "Mean (SD)"."""

import re
from dataclasses import replace

import pandas as pd

from ..cells import normalize_numerals
from ..headings import normalize_name, split_words
from ..table import MAX_UNITS
from ..vocabulary import ARM_ROLE_SETS, QUANTITIES
from .draft import Draft

_NUMBER = "[+-]?[0-9][0-9.,]*"
_PACKED_CELLS = (  # two quantities, the pattern of their cell, and the pattern of its heading
    (("events", "n"), rf"^({_NUMBER}) ?/ ?({_NUMBER})(?: ?\(.*\))?$", ""),
    (("mean", "sd"), rf"^({_NUMBER}) ?(?:\(|±|\+/-) ?({_NUMBER})\)?$", "(?i)(?<![a-z])sd"),
)
_QUANTITY_WORDS = {"events", "event", "cases", "n", "total", "mean", "m", "sd"}
_NONEVENTS_HEADING = re.compile(
    r"(?i)\b(?:yes ?/ ?no|(?:dead|died|deaths?) ?/ ?(?:alive|surviv\w+)|pos\w* ?/ ?neg\w*"
    r"|success\w* ?/ ?fail\w*|cases? ?/ ?controls?|(\w+?)s? ?/ ?non?[ -]?\1s?)\b"
)
_PERSON_TIME_HEADING = re.compile(
    r"(?i)/ ?((?:person|patient)[ -]?years|person[ -]?(?:time|days|months)|py|pyrs)\b"
)


def unpack_cells(draft: Draft) -> Draft:
    """Replace each column of packed results with a column for each of its two quantities."""
    is_applicable = not draft["y"] and len(draft.cells) <= MAX_UNITS
    for quantities, pattern, heading in _PACKED_CELLS if is_applicable else ():
        if not (packed := _find_packed_columns(draft, pattern, heading)):
            continue
        cells = draft.cells.drop_columns(packed)
        others = replace(draft, cells=cells).match_roles()
        if len(packed) == 1 and not _holds_results(next(iter(packed)), quantities, others):
            continue
        for name, parts in packed.items():
            second, arm = _parse_heading(name) if not heading else (None, name)
            words = [w for w in split_words(arm) if w not in _QUANTITY_WORDS and len(packed) > 1]
            for quantity, part in zip((quantities[0], second or quantities[1]), parts, strict=True):
                cells = cells.assign(" ".join([quantity, *words]), part)
        draft = replace(draft, cells=cells).match_roles()
    return draft


def _find_packed_columns(draft: Draft, pattern: str, heading: str) -> dict[str, list[pd.Series]]:
    """Return the two parts of each column in which most cells match `pattern`."""
    packed = {}
    for column in draft.cells.columns:
        if re.search(heading, column.name) and column.numbers.is_text.any():
            text = normalize_numerals(column.text)
            if 2 * (parts := text.str.extract(pattern))[0].notna().sum() > len(text):
                packed[column.name] = [parts[index].fillna(text) for index in parts]
    return packed


def _parse_heading(name: str) -> tuple[str | None, str]:
    """Return the quantity after the slash, unless it is a total, and the rest of the heading."""
    if match := _PERSON_TIME_HEADING.search(name):
        return normalize_name(match[1]), name.replace(match[0], " ")
    if match := _NONEVENTS_HEADING.search(name):
        return "nonevents", name.replace(match[0], " ")
    return None, name


def _holds_results(name: str, quantities: tuple[str, str], others: Draft) -> bool:
    """Whether the only packed column is the outcome, and not a description such as "M/F".

    `others` is the table without that column.
    """
    has_results = any(others.has_roles(*roles) for roles in ARM_ROLE_SETS)
    if has_results or others.find_role(quantities[0], "correlation"):
        return False
    if "sd" in quantities:
        return not others["sd"]
    if "/" not in name:  # 4/2001 could be a month and a year
        return False
    names_total = set(split_words(name.rpartition("/")[2])) & set(QUANTITIES["n"])
    return bool(names_total or _parse_heading(name)[0] or not others["n"])
