"""Infer which columns hold the estimates, and which give their standard errors."""

import re

import numpy as np
import pandas as pd

from ...messages import Remedy
from ..cell_table import Column
from ..cells import normalize_numerals
from ..effect_sizes import LIMITS, TRANSFORMS, compute_asymmetry, convert_errors
from ..errors import create_error, describe_column_option, suggest_column, suggest_values
from ..headings import normalize_name, parse_measure, split_words, strip_level
from ..schema import LEVEL
from ..vocabulary import DIRECT_ERROR_ROLES, EFFECTS, ERROR_ROLES, ERROR_WORDS
from .comparisons import find_controls
from .draft import Draft
from .measures import infer_scale

_NUMBER = r"([+-]?[0-9]*[.,]?[0-9]+)"
_RANGE = rf"{_NUMBER}(?: to | ?[;,] ?| - |-){_NUMBER}"
_PERCENT_LEVEL = r"([0-9]+(?:[.,][0-9]+)?) ?%"
_INTERVAL_NAME = r"(?:C\.?[IL]s?\b|CrI|IC\b|KI\b|confidence|conf\b|credib)"
# In a title or an estimate's heading, a percentage is a level only beside the interval's name.
_NAMED_LEVEL = rf"(?i){_PERCENT_LEVEL}[ -]?{_INTERVAL_NAME}|\b{_INTERVAL_NAME} ?{_PERCENT_LEVEL}"
_BARE_LEVEL = r"(?<![0-9])((?:80|9[0-9])(?:[._][0-9]+)?|2[._]5)(?![0-9])"
_COMMON_LEVEL = re.compile(r"(?:80|9[0589]|97[.,]5) ?%?|0?[.,](?:80?|9[0589]?|975)")
_STOP_WORDS = {"ci", "cl", "limit", "bound", "of"}
_ERROR_HEADING = r"(?i)err|std|var|prec|weight|conf|(?:^|[^a-z])(?:s\.?[ed]|ci)(?:$|[^a-z])"


def find_estimates(draft: Draft) -> Draft:
    """Find the candidates for the estimates and their errors that the vocabulary misses."""
    if draft.candidates.get("events") in (["r"], ["R"]) and "events" not in draft.overrides:
        r = draft["events"].values
        if ((np.abs(r) < 1) & (r != 0)).mean() > 0.5:
            names = draft.candidates.get("correlation", draft.candidates["events"])
            draft = draft.set_candidates(correlation=names, events=())
    if draft.has_roles("y", "measure", "n") and not draft["correlation"]:
        stated = set(map(normalize_name, draft["measure"].sizes))
        if stated <= {"r", "cor", "correlation", "pearsonr"}:
            draft = draft.move_role("y", "correlation")
    has_errors = draft.find_role(*DIRECT_ERROR_ROLES) or draft.cells.find_column("sez", "zse")
    if has_errors and draft["correlation"] and not draft.find_role("y", "n"):
        z = np.arctanh(draft["correlation"].values)  # an error beside Fisher's z belongs to it
        columns = draft.unmatched_columns
        draft = draft.propose("y", (c for c in columns if (abs(c.values - z) < 0.02).mean() > 0.8))
    if not draft["y"] and "y" not in draft.overrides:
        if draft["mean"] and not draft.has_roles("sd", "n") and draft.find_role(*ERROR_ROLES):
            draft = draft.move_role("mean", "y")
        else:
            draft = draft.propose("y", filter(_is_effect, draft.unbound_columns))
    effect = draft.find_role("y", "correlation")
    return _unpack_intervals(_match_errors(draft, effect), effect) if effect else draft


def _is_effect(column: Column) -> bool:
    """Whether `column` holds numbers under a name such as "Crude OR" or beta_ln."""
    if column.role or any(column.words & set(words) for words in ERROR_WORDS.values()):
        return False
    is_named = column.words & {"yi", *EFFECTS} or re.fullmatch(r"y\di", column.name)
    if not (is_named or parse_measure(column.name)):
        return False
    return bool(column.text[~column.is_blank].str.match(r"\W?[0-9.]").mean() > 0.5)


def _match_errors(draft: Draft, effect: str) -> Draft:
    """Give the error roles to the columns named after `effect`, and never to another effect's."""
    name, overrides = draft[effect].name, draft.overrides
    effect_words = set(split_words(strip_level(name)))
    expected = [effect_words, effect_words - {"y", "yi", "te", *EFFECTS}]
    others = {column.words: column.name for column in draft.cells.columns if column.name != name}
    names = [other for other in draft.cells.names if other not in (name, *overrides.values())]
    words = {other: frozenset(split_words(strip_level(other))) - _STOP_WORDS for other in names}
    matched, foreign = {}, {}
    for role, markers in ERROR_WORDS.items():
        if role in overrides or (role == "se" and draft["se_log"]):
            continue
        owners = {c: rest for c, w in words.items() if set() < (rest := w - set(markers)) < w}
        exact = [c for c in owners if owners[c] in expected]
        partial = [c for c in owners if owners[c] < effect_words and owners[c] not in others]
        if matches := exact or ([] if draft[role] else partial):
            matched[role] = matches
        elif (error := draft[role]) and effect in overrides and not overrides.keys() & ERROR_ROLES:
            owner = frozenset({"yi"}) if error.key in ("vi", "sei") else owners.get(error.name)
            if owner in others:
                foreign[role] = {"column": error.name, "owner": others[owner], "effect": name}
    if foreign and not matched:
        role, fields = next(iter(foreign.items()))
        raise create_error("foreign_error", option=describe_column_option(role), **fields)
    return draft.remove_roles(*foreign).set_candidates(**matched)


def _unpack_intervals(draft: Draft, effect: str) -> Draft:
    """Split cells such as "0.85 (0.70 to 1.03)" or "0.70-1.03" into columns."""
    formats = (
        (effect, rf"^{_NUMBER} ?[(\[](?:[0-9.]+ ?% ?CI[:,]? )?{_RANGE}[)\]]$", (effect, *LIMITS)),
        ("interval", rf"^[(\[]?{_RANGE}[)\]]?$", LIMITS),
    )
    for role, pattern, roles in formats:
        if draft.has_roles(*LIMITS) or not (column := draft[role]) or column.is_numeric:
            continue
        text = normalize_numerals(column.text)
        if (parts := text.str.extract(pattern))[0].notna().any():
            draft = draft.bind(role)
            for index, part in enumerate(roles):
                name = column.name if part == effect else f"{column.name} ({part} limit)"
                draft = draft.assign(name, parts[index].fillna(text), part)
            if (levels := text.str.extract(_PERCENT_LEVEL)[0]).notna().any():
                draft = draft.assign(f"{column.name} (level)", levels, "level")
    return draft


def infer_estimates(draft: Draft) -> Draft:
    """Complete the schema of ready-made estimates: their scale, measure and standard errors."""
    column = draft["y"]
    draft, scale = infer_scale(draft.bind("y"))
    if scale == "ratio":
        draft = draft.update_schema(transform="log").add_note("log_transform", column=column.name)
    match = re.fullmatch("(?:log|ln)(.+)", column.key)
    if match and "y" not in draft.overrides and (ratios := draft.cells.find_column(match[1])):
        draft = draft.update_schema(ratio_column=ratios.name)
    return _bind_errors(draft, draft["y"], scale)


def infer_correlations(draft: Draft) -> Draft:
    """Take the error of Fisher's z from n, or else from the correlation's interval or error."""
    draft = draft.remove_roles("y").bind("correlation").update_schema(transform="fisher_z")
    if draft["n"]:
        return draft.remove_roles(*ERROR_ROLES).bind("n").add_note("fisher_z")
    draft = _bind_errors(draft.add_note("fisher_z"), draft["correlation"], "identity")
    sources = draft.schema.error_sources[-1:]
    return draft.update_schema(error_sources=sources) if sources else draft.bind("n")


def _bind_errors(draft: Draft, effect: Column, scale: str) -> Draft:
    """Bind every source of the standard errors of `effect`, the most direct first."""
    requested = {role for role in ERROR_ROLES if draft.overrides.get(role)}
    if draft.is_disabled("se") and not requested:
        return draft
    if scale == "identity" and draft["se_log"] and not draft["se"]:
        remedies = suggest_values("scale", ("ratio", "log_ratio"))
        description = f"ratios or their logarithms, given {draft['se_log'].name}"
        raise create_error("ambiguous_scale", remedies, column=effect.name, description=description)
    direct = {"ratio": ["se_log"], "identity": ["se", "variance"]}.get(scale, DIRECT_ERROR_ROLES)
    sources: list[tuple[str, ...]] = [(role,) for role in direct if draft[role]]
    if draft.has_roles(*LIMITS):
        y = TRANSFORMS[draft.schema.transform](effect.values)
        lower, upper = (np.log(draft[role].values) for role in LIMITS)
        # Beside a log ratio, the limits are often those of the ratio.
        is_log = scale == "log_ratio" and (compute_asymmetry(lower, y, upper) < 0.1).mean() > 0.5
        transform = "log" if is_log else draft.schema.transform
        draft = _infer_levels(draft.update_schema(limit_transform=transform))
        limits = {role: draft[role].values for role in LIMITS}
        errors, _ = convert_errors(limits, y, transform, draft.cells.frame[LEVEL])
        if not sources or requested or np.isfinite(errors).any():
            sources.append(LIMITS)
    elif not sources and draft.find_role(*LIMITS):
        draft.bind(*LIMITS)
    if (other := draft["se"] or draft["variance"]) and not sources and scale == "ratio":
        condition = "if it is the standard error of the logarithm"
        remedy = suggest_column("se_log", other.name, condition)
        raise create_error("ambiguous_ratio_error", [remedy], effect=effect.name, column=other.name)
    sources = [source for source in sources if requested & set(source)] or sources
    for index, source in enumerate(sources):
        if index and not draft.find_empty(*sources[0]).any():  # only a check, so a tie is harmless
            draft = draft.set_candidates(**{role: [draft[role].name] for role in source})
        draft = draft.bind(*source)
    return draft.update_schema(error_sources=tuple(sources))


def _parse_levels(pattern: str, text: str) -> list[float]:
    """Return the number in each match of `pattern`, which is the last group that matched."""
    numbers = (match[match.lastindex or 0] for match in re.finditer(pattern, text))
    return [float(re.sub("[,_]", ".", number)) for number in numbers]


def _infer_levels(draft: Draft) -> Draft:
    """Derive each interval's confidence level: from a column, the headings or a title; else 95."""
    stated = []
    for name in (draft[role].name for role in LIMITS):
        stated += (_parse_levels(_PERCENT_LEVEL, name) or _parse_levels(_BARE_LEVEL, name))[:1]
    if len(stated) == 2 and sum(stated) == 100:  # quantiles, such as 2.5% and 97.5%
        stated = [stated[1] - stated[0]]
    stated += _parse_levels(_NAMED_LEVEL, draft["y"].name)
    if not (stated or draft["level"] or draft.is_export):
        titles = [draft.cells.attrs.get("title", ""), draft.schema.outcome or ""]
        stated = _parse_levels(_NAMED_LEVEL, "\n".join(titles))
    if len(set(stated)) > 1 or not all(50 <= level < 100 for level in stated):
        raise create_error("ambiguous_level")
    for column in () if draft["level"] else draft.unbound_columns:
        is_named = column.key in ("level", "conf", "confidence", "ci")
        if is_named and all(map(_COMMON_LEVEL.fullmatch, column.levels or [""])):
            draft = draft.propose("level", [column])
    text = draft["level"].text.str.rstrip("% ").str.replace(",", ".")
    levels = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float)
    levels = np.where(levels < 1, 100 * levels, levels)
    is_valid = (levels >= 50) & (levels < 100)
    draft.cells.reject(~is_valid & ~draft["level"].is_blank, draft["level"], "not_level")
    draft = draft.assign(LEVEL, np.where(is_valid, levels, stated[0] if stated else 95.0))
    return draft.bind("level") if draft["level"] else draft


def check_unknown_sigma(draft: Draft) -> Draft:
    """Allow estimates without errors only if no other column could hold the errors."""
    columns = [c for c in draft.unbound_columns if [c.name] != draft.candidates.get("year")]
    columns = [c for c in columns if re.search(_ERROR_HEADING, c.name) or c.is_numeric]
    names = [column.name for column in columns if not draft.is_term(column)]
    if names and "se" not in draft.overrides and not draft.is_canonical:
        role = "se_log" if draft.schema.transform == "log" else "se"
        remedies = [suggest_column(role, n, "if it is a standard error, not an SD") for n in names]
        if draft["n"] and (draft["y"].values % 1 == 0).all():
            remedies.insert(0, suggest_column("events", draft["y"].name, "if it counts events"))
        remedies.append(suggest_column("se", "none", "if the errors are unknown"))
        hint = f"for repeated measures, use {describe_column_option('subject')}"
        details = [hint] if draft["time"] else []
        raise create_error("missing_errors", remedies, details, columns=names)
    column = draft["arm"]
    if len(arms := list(column.sizes)) > 1 and find_controls(arms) and not draft.is_term(column):
        remedies = [Remedy({"fixed": column.name}, "to compare them")]
        remedies += [Remedy({"where": f"{column.name}={arm}"}) for arm in arms]
        remedies.append(suggest_column("arm", "none", "to pool them"))
        raise create_error("uncompared_arms", remedies, arms=arms)
    return draft.add_note("unknown_sigma")
