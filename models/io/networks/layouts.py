"""Find a network's columns, and reshape a table with several arms in a row to one row per arm."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..cell_table import Column
from ..cells import UNNAMED
from ..headings import find_candidates, get_stem, normalize_name
from ..schemas.arms import has_paired_columns
from ..schemas.comparisons import find_controls
from ..schemas.draft import Draft
from ..schemas.estimates import find_estimates
from ..schemas.layouts import has_effects
from ..schemas.measures import reconstruct_estimates
from ..schemas.reshaping import stack_columns
from ..vocabulary import CELL_PATTERNS

type ArmColumns = dict[str, dict[int, str]]  # by role, the column of each arm's number

SOURCE_ROW = "\0source_row"  # the index of an arm's row before it was stacked
IS_BASELINE = "\0is_baseline"  # the arm that its study's other rows are contrasts against
EXCLUSION = "\0exclusion"  # a condition of `where` that removes the row, and no other component

_TREATMENTS = (  # in order of precedence; multinma has names in trtc and numbers in trtn
    *("treatment", "treatmentname", "trtc", "treat", "trt", "intervention", "drug", "trtn", "t"),
    *("therapy", "experimental", "arm", "group", "condition"),
)
_QUANTITIES = ("events", "nonevents", "n", "time", "exposure", "mean", "sd", "se", "y", "variance")
# Names that have these roles only in a network that has them all.
_CONTEXTUAL_NAMES = (
    {"r": "events", "e": "exposure"},
    {"d": "events", "years": "exposure"},
    {"resp": "events", "n": "n"},
    {"y": "mean", "sd": "sd", "n": "n"},
)
_NUMBERED_HEADING = re.compile(r"(\D*?)(?:\b(?:arm|group))?[\W_]*([0-9]{1,2})[\W_]*(\D*)", re.I)
_PAIRWISE_STEMS = ("treat", "event", "n", "time", "mean", "sd")
_PAIR = r"(?i)^(.+?)(?: (?:vs?\.?|versus) | ?: ?)(.+)$"


def find_treatment_columns(draft: Draft) -> tuple[Draft, ArmColumns]:
    """Return the columns of each arm: one set in a long table, or several in a wide one."""
    draft = _apply_network_names(draft)
    if draft.is_canonical:
        return draft, {"arm": {1: draft.bind("arm")["arm"].name}}
    is_requested = draft.overrides.get("arm") and draft.overrides.get("comparator")
    if not is_requested and len((arms := _group_numbered_columns(draft)).get("arm", ())) > 1:
        return draft, arms
    for column in draft.get_candidates("comparison"):
        if not draft["arm"] and (parts := column.text.str.extract(_PAIR))[0].notna().any():
            draft = draft.assign(f"{column.name} (first)", parts[0], "arm")
            draft = draft.assign(f"{column.name} (second)", parts[1], "comparator")
    hint = "each row names its treatment, or several as in treat1, treat2"
    arms = {"arm": {1: draft.bind("arm", hint=hint)["arm"].name}}
    has_results = has_paired_columns(draft) or has_effects(find_estimates(draft))
    if has_results and (comparator := _find_comparator(draft)):
        arms["arm"][2] = comparator.name
        for role in (role for role in _QUANTITIES if draft.has_roles(f"{role}_t", f"{role}_c")):
            arms[role] = {1: draft[f"{role}_t"].name, 2: draft[f"{role}_c"].name}
    return draft, arms


def _match_names(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the roles that `names` have in a network and not in other tables of studies."""
    columns = {get_stem(name): name for name in reversed(names)}
    candidates = {"arm": [columns[key] for key in _TREATMENTS if key in columns][:1]}
    for roles in _CONTEXTUAL_NAMES:
        if columns.keys() >= roles.keys():
            candidates |= {"y": []} if roles.keys() & {"y", "d"} else {}
            candidates |= {role: [columns[key]] for key, role in roles.items()}
    return candidates


def _apply_network_names(draft: Draft) -> Draft:
    if draft.is_canonical:
        return draft
    candidates = _match_names([c for c in draft.cells.names if c not in draft.overrides.values()])
    if not draft.has_roles("study") and (study := draft.cells.find_column("studyc", "studyn")):
        candidates["study"] = [study.name]
    candidates["arm"] = candidates["arm"] or list(draft.candidates.get("arm", ()))
    return draft.set_candidates(**{r: c for r, c in candidates.items() if r not in draft.overrides})


def _group_numbered_columns(draft: Draft) -> ArmColumns:
    """Group headings such as T.1, r[,2] or "Arm 3 mean". An override names one of its group."""
    stems: ArmColumns = defaultdict(dict)
    # netmeta's pairwise() keeps the columns of its input, which may include a third arm's.
    is_pairwise = {"TE", "seTE", "treat1", "treat2"} <= set(draft.cells.names)
    for column in draft.cells.names:
        if (match := _NUMBERED_HEADING.fullmatch(column)) and (
            not is_pairwise or match[1] in _PAIRWISE_STEMS and match[2] in ("1", "2")
        ):
            stem = normalize_name(match[1] + match[3]) or "arm"
            stems[stem].setdefault(int(match[2]), column)
    roles = find_candidates(list(stems)) | _match_names(list(stems))
    for role, name in draft.overrides.items():
        requested = [stem for stem in stems if name in stems[stem].values()]
        roles = {r: names for r, names in roles.items() if names[:1] != requested}
        roles[role] = requested
    return {role: stems[roles[role][0]] for role in ("arm", *_QUANTITIES) if roles.get(role)}


def _find_comparator(draft: Draft) -> Column:
    """Return the column of comparators. One called `reference` may instead cite the study."""
    if not (draft["comparator"] or draft.is_disabled("comparator")):
        for column in map(draft.cells.find_column, ("reference", "ref", "baseline")):
            names = column.sizes.keys() - {""}
            has_treatments = names & draft["arm"].sizes.keys() and not column.is_numeric
            if has_treatments or find_controls(names):
                return column
    return draft["comparator"]


def reshape_to_arms(draft: Draft, arms: ArmColumns) -> Draft:
    """Stack a wide table, unless its rows are contrasts: those get the role `comparator`."""
    names = [arms["arm"][number] for number in sorted(arms["arm"])]
    draft = draft.assign(EXCLUSION, f"{names[0]}!=" + draft.cells[names[0]].text)
    for column in draft.get_candidates("comparison"):  # labels such as "A vs B" add nothing
        if column.text.str.lower().str.fullmatch(CELL_PATTERNS["pair"]).any():
            draft = draft.bind_sources("comparison", [column])
    draft = draft.set_candidates(arm=names[:1], comparator=())
    if len(names) == 1:
        return draft
    columns = [column for group in arms.values() for column in group.values()]
    draft = draft.remove_roles(*(r for r in draft.candidates if draft[r].name in columns))
    if len(names) == 2 and "y" not in arms:
        sides = list(zip(sorted(arms["arm"]), "tc", strict=True))
        pairs = draft.set_candidates(
            **{f"{r}_{s}": [arms[r][n]] for r in arms for n, s in sides if n in arms[r]}
        )
        pairs = find_estimates(pairs.set_candidates(arm=names[:1], comparator=names[1:]))
        if {"seTE", ".seTE"} == set(pairs.candidates.get("se", ())):  # netmeta's working copy
            pairs = pairs.set_candidates(se=["seTE"])
        if len(arms) == 1 or _prefers_estimates(pairs):
            return pairs.bind("comparator").mark_redundant(columns)
        if has_effects(pairs):
            draft = draft.add_note("arms_preferred", column=pairs["y"].name)
    return _stack_arms(draft, arms)


def _prefers_estimates(draft: Draft) -> bool:
    """Whether to use a row's contrast instead of its arms' numbers.

    Events have an exact likelihood, so they are used if the contrasts are their own odds ratios.
    """
    if not has_effects(draft) or "y" in draft.overrides or not has_paired_columns(draft):
        return has_effects(draft)
    if draft.options.measure:
        return draft.options.measure not in ("or", "irr", "md", "smd")
    if (result := reconstruct_estimates(draft, draft["y"]).get("counts")) is None:
        return not draft.has_roles("events_t")
    return result.measure != "or" or result.agreement <= 0.5 or result.swaps_events


def _stack_arms(draft: Draft, arms: ArmColumns) -> Draft:
    """Give each arm a row. A column that an arm lacks, such as a baseline's y, is blank."""
    draft = draft.assign(SOURCE_ROW, np.arange(len(draft.cells)))
    draft = draft.remove_roles("y").mark_redundant(draft.candidates.get("y", ()))
    groups = {}
    for role, columns in arms.items():
        sources = [columns.get(number, f"\0{role}{number}") for number in sorted(arms["arm"])]
        for source in set(sources) - set(columns.values()):
            draft = draft.assign(source, np.nan)
        groups[role] = "/".join(columns.values()), sources
    draft = stack_columns(draft, groups, ignored_overrides=arms)
    has_no_data = draft.find_empty(*(arms.keys() - {"arm"} or arms), count_zeros=True)
    return draft.select_rows(~(has_no_data & draft["arm"].find_words(UNNAMED)))
