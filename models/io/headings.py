"""Parse column headings: the role, the measure and the unit that each one states."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from . import vocabulary
from .vocabulary import MEASURE_BY_NAME, ROLE_BY_NAME, TIMES

_FACTORS = {"hundred": 100, r"‰|per ?mille|thousand|\b1?000s|[0-9] ?k\b": 1000, "million": 10**6}
# Heading patterns which state that a role's values have been transformed.
_TRANSFORMED = {
    "correlation": r"fisher|\bz\b",
    "proportion": r"\blog|arcsin",
    "se": "squared",
    "y": r"^1(?:00)? ?[-−–] ?(?:i?rr|or|hr)\b",  # vaccine efficacy, as 1 - RR
}
_CONFIDENCE_LEVEL = (
    r"(?i)[\d.,]+ ?%|(?<!\d)(?:(?:80|9\d)(?:[.,_]\d+)?|2[._]5)(?!\d)(?:pct|percent)?"
)


class StatedMeasure(NamedTuple):
    """A key of `MEASURES`, and whether the values are stated to be its logarithms."""

    measure: str
    is_log: bool


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case, spacing and punctuation from `name`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def split_words(name: str) -> list[str]:
    """Return the lower-case words and numbers of a name such as seTE, se_beta or y1i."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub("([a-z])([A-Z])", r"\1 \2", name).casefold())


def strip_level(name: str) -> str:
    """Remove a confidence level, such as 95%, from `name`."""
    return re.sub(_CONFIDENCE_LEVEL, "", name)


@lru_cache(maxsize=4096)
def get_stem(name: str) -> str:
    """Return the vocabulary key of `name`, ignoring a confidence level or a bracketed unit."""
    without_unit = re.sub(r"[(\[].*", "", name) if "(%)" not in name else ""
    keys = [normalize_name(text) for text in (name, strip_level(name), strip_level(without_unit))]
    return next((key for key in keys if key in ROLE_BY_NAME or key in TIMES), keys[0])


@lru_cache(maxsize=4096)
def match_topics(name: str) -> set[str]:
    """Return the keys of `HEADING_PATTERNS` that the heading `name` matches."""
    patterns, forms = vocabulary.HEADING_PATTERNS, (get_stem(name), " ".join(split_words(name)))
    return {topic for topic in patterns if any(re.fullmatch(patterns[topic], f) for f in forms)}


def get_role(name: str) -> str | None:
    """Return the role that `name` suggests without regard to other columns."""
    return ROLE_BY_NAME.get(get_stem(name), (None,))[0]


def parse_denominator(name: str) -> int | None:
    """Return the denominator in a heading such as "Prevalence (per 1,000)"; 100 for percent."""
    power = r"(?:10\^|1e)([0-9])|10([²³⁴⁵⁶])"
    unit = re.sub(power, lambda m: str(10 ** unicodedata.digit(m[1] or m[2])), name.lower())
    denominator = prod(factor for pattern, factor in _FACTORS.items() if re.search(pattern, unit))
    if match := re.search(r"(?:per|/|×|\bx) ?(1(?:[,. ]?0)+)(?![0-9s])", unit):
        denominator *= int(re.sub(r"\D", "", match[1]))
    if denominator >= 100:
        return denominator
    # The 50% of "50% responders" defines the event, and is not a unit.
    return 100 if re.search(r"%|per ?cent(?:age)?\b|\bpct\b", strip_level(unit)) else None


def parse_measure(text: str) -> StatedMeasure | None:
    """Return the measure in a heading or cell such as "ln(HR)" or "Adjusted odds ratio"."""
    if get_stem(text) in ("lor", "logodds"):
        return StatedMeasure("or", True)
    words = split_words(text)[:12]
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            phrase = "".join(words[start : start + length])
            name = re.sub("^(?:log|ln)", "", phrase)
            if name in MEASURE_BY_NAME and (len(name) > 1 or len(words) == 1):  # (g) may be grams
                is_log = name != phrase or "log" in words or "ln" in words
                return StatedMeasure(MEASURE_BY_NAME[name], is_log)
    return None


def format_measure(measure: str | None) -> str | None:
    """Return the text that `parse_measure` reads as `measure` on the scale that is fitted."""
    if measure in vocabulary.RATIO_NAMES:
        return f"log {measure}"
    return vocabulary.OTHER_NAMES[measure].split()[0] if measure in vocabulary.OTHER_NAMES else None


def is_transformed(name: str, role: str) -> bool:
    """Whether a heading such as "Events %" or "r (Fisher z)" puts `role` on another scale."""
    if is_count(role):
        return parse_denominator(name) is not None
    return role in _TRANSFORMED and bool(re.search(_TRANSFORMED[role], name.lower()))


def is_count(role: str) -> bool:
    return role.partition("_")[0] in ("events", "nonevents", "n")


def is_known(name: str) -> bool:
    """Whether `name` is in the vocabulary."""
    stem = "" if "(%)" in name else get_stem(name)
    return stem in ROLE_BY_NAME or stem in TIMES or stem.rstrip("012") in ROLE_BY_NAME


def is_unnamed(name: str) -> bool:
    """Whether `name` is empty, or is one that R or pandas gives to row names."""
    name = name.partition(" (")[0]
    is_placeholder = name in ("", "X", "...1") or name.startswith("Unnamed: ")
    return is_placeholder or normalize_name(name) == "rownames"


def is_comment(name: str) -> bool:
    words = {word.rstrip("s") for word in split_words(name)}
    return bool(words & {"note", "comment", "remark", "footnote"})


def is_in_formula(name: str, formula: str | None) -> bool:
    return bool(name and formula and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula))


def match_name(name: str, names: Sequence[str]) -> list[str]:
    """Return the exact matches of `name`, or else those that are equal once normalized."""
    exact = [other for other in names if other == name]
    return exact or [other for other in names if normalize_name(other) == normalize_name(name)]


def make_unique(names: Sequence[str]) -> list[str]:
    """Append (1), (2), ... to repeated names."""
    counts, suffixes, result = Counter(names), Counter[str](), []
    for name in names:
        unique = name
        while counts[name] > 1 and unique in counts:
            suffixes[name] += 1
            unique = f"{name} ({suffixes[name]})"
        result.append(unique)
    return result


def find_candidates(names: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each role, the `names` that match it best."""
    may_be_percent = (*vocabulary.EFFECTS, *vocabulary.PROPORTIONS)  # "Events (%)" is no count
    stems = {n: get_stem(n) for n in names if "(%)" not in n or get_stem(n) in may_be_percent}
    matches = {name: ROLE_BY_NAME[stem] for name, stem in stems.items() if stem in ROLE_BY_NAME}
    for context, roles in vocabulary.CONTEXTUAL_NAMES:
        if context <= set(stems.values()):
            matches |= {name: (roles[stem], 1) for name, stem in stems.items() if stem in roles}
    matches |= {n: (role, 99) for n, (role, _) in matches.items() if is_transformed(n, role)}
    candidates: dict[str, list[str]] = {}
    for name, (role, rank) in sorted(matches.items(), key=lambda item: item[1]):
        if role not in candidates or rank == matches[candidates[role][0]][1]:
            candidates.setdefault(role, []).append(name)
    return candidates
