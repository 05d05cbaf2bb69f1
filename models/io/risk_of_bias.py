"""Each row's overall risk of bias, from the judgements of RoB 2, ROBINS-I or the original tool."""

import re

import numpy as np
import pandas as pd

from .cell_table import CellErrors, CellTable
from .cells import MISSING_WORDS
from .headings import split_words

UNJUDGED, LOW, UNCLEAR, HIGH = range(4)  # in increasing order of risk, so that `max` is the worst

_LEVELS = {
    "no information|not assessed|not applicable|ni": UNJUDGED,
    "low|l": LOW,
    "some concerns?|some|unclear|moderate|medium|u": UNCLEAR,
    "(?:very )?high|serious|critical|h": HIGH,
}
_BIAS_HEADING = re.compile(r"\b(?:bias|ro ?b|robins)\b(?!.*\b(?:support|reason|comment))")
_DOMAIN_HEADING = re.compile(
    "sequence generation|concealment|blinding|incomplete outcome|selective reporting"
)
_GENERAL_HEADING = re.compile(r"(?:risk of bias|ro ?b ?[12]?|robins ?[ie]?|bias)(?: judge?ment)?")


def read_risk_of_bias(cells: CellTable, column: str | None = None) -> tuple[np.ndarray, list[str]]:
    """Return each row's level, and the columns of judgements, of which there may be none.

    `column` names the overall judgement, which is otherwise found by its heading. A row without
    one takes its worst domain, if that is high or every domain is judged.
    """
    headings = {name: " ".join(split_words(name)) for name in cells.names}
    levels = (
        {column: _parse_judgements(cells, column)} if column else _find_columns(cells, headings)
    )
    overall = [
        name
        for name, heading in headings.items()
        if name == column or "overall" in heading or _GENERAL_HEADING.fullmatch(heading)
    ]
    if not any((values != UNJUDGED).any() for values in levels.values()):
        levels = {}
    checks = [CellErrors(np.isnan(levels[name]), cells[name], "not_judgement") for name in levels]
    cells.check_cells(checks, can_drop=False)
    unjudged = np.full(len(cells), UNJUDGED)
    stated = np.max([unjudged, *(levels[name] for name in levels if name in overall)], axis=0)
    domains = np.array([levels[name] for name in levels if name not in overall] or [unjudged])
    worst = domains.max(axis=0)
    derived = np.where((worst == HIGH) | (domains != UNJUDGED).all(axis=0), worst, UNJUDGED)
    return np.where(stated != UNJUDGED, stated, derived).astype(int), list(levels)


def _find_columns(cells: CellTable, headings: dict[str, str]) -> dict[str, np.ndarray]:
    """Return the levels in each column of judgements. Others have the same headings, such as
    supporting text, or "Blinding" with the values "double" and "unclear"."""
    levels = {}
    for name, heading in headings.items():
        names_bias = bool(_BIAS_HEADING.search(heading))
        if names_bias or (_DOMAIN_HEADING.search(heading) and "support" not in heading):
            values = _parse_judgements(cells, name)
            max_invalid_count = (values > UNJUDGED).sum() if names_bias else 0
            if np.isnan(values).sum() <= max_invalid_count:
                levels[name] = values
    return levels


def _parse_judgements(cells: CellTable, column: str) -> np.ndarray:
    """Return the level of each cell of `column`, or NaN where its text is not a judgement."""
    text = cells[column].text.str.lower().str.rstrip(".")
    levels = pd.Series(np.nan, text.index).mask(text.isin(MISSING_WORDS), UNJUDGED)
    for pattern, level in _LEVELS.items():
        levels = levels.mask(text.str.fullmatch(f"(?:{pattern})(?: risk(?: of bias)?)?"), level)
    return levels.to_numpy()
