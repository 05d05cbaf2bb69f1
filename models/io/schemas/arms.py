"""Infer where a table keeps its arms: in column names, in cells, or in one row each."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd

from ...measures import MEASURES
from ..cell_table import Column
from ..cells import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, UNNAMED, fill_down, unify_spelling
from ..errors import create_error, suggest_column
from ..headings import parse_measure
from ..schema import IS_REVERSED, IS_TREATED, SAMPLE, STUDY, TRIAL
from ..vocabulary import ARM_ROLE_SETS, QUANTITIES
from .comparisons import choose_comparison, find_controls
from .draft import Draft
from .reshaping import stack_columns

type ArmColumns = dict[str, dict[str, str]]  # by arm, the column of each quantity

# Names that are accepted only if each arm has a complete set of quantities.
_SHORT_NAMES = {"events": ["d", "ev", "resp", "num"], "n": ["denom"], "mean": ["y", "avg"]}
_SHORT_NAMES |= {"sd": ["s"], "time": ["t"]}
_ARM_WORDS = ("treat", "treatment", "trt", "t", "arm", "group", "drug", "intervention")
_CONTROL_WORDS = {"control", "ctrl", "comparator", "comparison", "reference", "ref", "versus", "vs"}
_NO_ARMS = suggest_column("arm", "none", "if each row is a separate result")


def has_paired_columns(draft: Draft) -> bool:
    """Whether there is a complete set of quantities for both the treated and the control arm."""
    role_sets = ([f"{role}_{arm}" for role in roles for arm in "tc"] for roles in ARM_ROLE_SETS)
    return any(draft.has_roles(*roles) for roles in role_sets)


def find_arms(draft: Draft, has_effects: bool) -> Draft:
    """Give roles to the arms' columns, and choose one comparison if cells name the arms."""
    has_overrides = any(role.endswith(("_t", "_c")) for role in draft.overrides)
    arms, names_arms = {} if has_overrides else find_arm_columns(draft), draft.options.names_arms
    labels = list(arms) if len(arms) > 1 else ["1", "2"]
    name_columns = [c for label in labels for c in _find_name_columns(draft, label)[:1]]
    is_paired, can_pair = has_paired_columns(draft), len(arms) > 1 and "y" not in draft.overrides
    if can_pair and (len(arms) > 2 or draft.model == "arms"):
        if len(name_columns) == len(arms):
            return _stack_arms(draft, arms, [column.name for column in name_columns])
        if names_arms or not (has_effects or is_paired):
            for label in labels:
                draft = draft.assign(f"arm {label}", label)
            return _stack_arms(draft, arms, [f"arm {label}" for label in labels])
    if len(name_columns) == len(labels) == 2:
        draft = _assign_arm_roles(draft, arms, *labels) if len(arms) > 1 else draft
        return _orient_rows(draft, name_columns, keep_direction=not arms)
    if can_pair and (names_arms or not is_paired):
        is_evident = names_arms or not has_effects or (len(arms) == 2 and find_controls(labels))
        return _choose_arm_columns(draft, arms) if is_evident else draft
    draft = draft if is_paired else _find_arm_rows(draft, has_effects)
    return draft if draft.schema.has_arm_rows else _check_comparators(draft)


def find_arm_columns(draft: Draft) -> ArmColumns:
    """Split headings into a quantity and an arm, and return the arms that have a complete set."""
    arms: ArmColumns = defaultdict(dict)
    for vocabulary in (QUANTITIES, _SHORT_NAMES):
        for column in (column for column in draft.free_columns if "%" not in column.name):
            for quantity, word in ((q, word) for q in vocabulary for word in vocabulary[q]):
                for arm in {column.key.removeprefix(word), column.key.removesuffix(word)}:
                    if arm not in ("", column.key) and not (word == "t" and _can_name_arms(column)):
                        arms[arm].setdefault(quantity, column.name)
    if draft["n"] and arms.keys() >= {"pre", "post"}:  # the same patients, counted once
        for arm in ("pre", "post"):
            arms[arm].setdefault("n", draft["n"].name)
    # A short word may also split a longer one, which repeats the columns under a longer arm name.
    result: ArmColumns = {}
    for arm in sorted(arms, key=len):
        used = {name for quantities in result.values() for name in quantities.values()}
        is_repeat = used & set(arms[arm].values()) - set(draft.candidates.get("n", ()))
        if not is_repeat and any(arms[arm].keys() >= set(roles) for roles in ARM_ROLE_SETS):
            result[arm] = arms[arm]
    order = draft.cells.names.index
    return dict(sorted(result.items(), key=lambda item: min(map(order, item[1].values()))))


def _find_name_columns(draft: Draft, label: str) -> list[Column]:
    """Return the columns, such as treat1, whose cells could name the arm `label`."""
    keys = {name for word in _ARM_WORDS for name in (word + label, label + word)}
    columns = [] if draft.is_disabled("arm") else draft.cells.columns
    return [column for column in columns if column.key in keys and _can_name_arms(column)]


def _can_name_arms(column: Column) -> bool:
    """Whether `column` holds names, or the small integers that code a network's treatments."""
    codes = np.unique(column.values[np.isfinite(column.values)])
    are_codes = (codes % 1 == 0).all() and codes.max(initial=0) <= 2 * len(codes) + 2
    return bool(are_codes) or not column.is_numeric


def _get_arm_names(*columns: Column) -> np.ndarray:
    """Return the cells as (column, row), with one spelling for each arm."""
    names = unify_spelling(pd.concat(column.text for column in columns))
    return names.to_numpy(dtype=object).reshape(len(columns), -1)


def _assign_arm_roles(draft: Draft, arms: ArmColumns, treated: str, control: str) -> Draft:
    for suffix, label in (("_t", treated), ("_c", control)):
        draft = draft.remove_roles(*(quantity + suffix for quantity in QUANTITIES))
        draft = draft.set_candidates(**{q + suffix: [name] for q, name in arms[label].items()})
    return draft.mark_redundant(name for arm in arms.values() for name in arm.values())


def _choose_arm_columns(draft: Draft, arms: ArmColumns) -> Draft:
    """Choose between arms that have the user's own suffixes, as in r1, n1, r2 and n2."""
    treated, control = choose_comparison(draft.options, [list(arms)])
    if {"pre", "before", "baseline"} & {*treated, *control}:
        draft = draft.add_note("independent_before_after", "warning")
    draft = draft.update_schema(treated=treated, control=control)
    return _assign_arm_roles(draft, arms, treated[0], control[0])


def _stack_arms(draft: Draft, arms: ArmColumns, name_columns: list[str]) -> Draft:
    """Reshape three or more arms in a row to one row each."""
    shared = [q for q in QUANTITIES if all(q in arm for arm in arms.values())]
    groups = {q: [arm[q] for arm in arms.values()] for q in shared} | {"arm": name_columns}
    draft = draft.assign(TRIAL, np.arange(len(draft.cells))).update_schema(has_arm_rows=True)
    draft = draft.remove_roles("y", *(r for r in draft.candidates if r.endswith(("_t", "_c"))))
    named_groups = {role: ("/".join(names), names) for role, names in groups.items()}
    draft = stack_columns(draft, named_groups, ignored_overrides=["arm"])
    is_padding = draft["arm"].is_blank & draft.find_empty(*shared, count_zeros=True)
    draft = draft.select_rows(~is_padding)
    return draft.reject_cells(draft["arm"].find_words(UNNAMED), draft["arm"], "blank")


def _orient_rows(draft: Draft, columns: list[Column], keep_direction: bool) -> Draft:
    """Keep the rows of one pair of treatments, and mark those that name the control first."""
    (first, second), options = _get_arm_names(*columns), draft.options
    is_named = (first != "") & (second != "")
    pairs = list(zip(first[is_named], second[is_named], strict=True))
    is_positional = len(set(pairs)) == 1 and str(options.treated) in {"1", "2"} - set(pairs[0])
    if is_positional or (len(set(pairs)) == 1 and keep_direction and not options.names_arms):
        pair: tuple[str, ...] = pairs[0][::-1] if str(options.treated) == "2" else pairs[0]
        treated, control = pair[:1], pair[1:]
    else:
        treated, control = choose_comparison(options, pairs, [_NO_ARMS] if keep_direction else [])
    is_reversed = np.isin(first, control) & np.isin(second, treated)
    is_forward = np.isin(first, treated) & np.isin(second, control)
    draft = draft.update_schema(treated=treated, control=control)
    draft = draft.add_note("arms", treated=treated, control=control)
    draft = draft.assign(IS_REVERSED, np.where(is_named, is_reversed, np.nan))
    if is_reversed.any():
        draft = draft.report_rows(is_reversed, "reversed_rows")
        draft = draft.assign(columns[0].name, np.where(is_reversed, second, first))
    draft = draft.set_candidates(arm=[columns[0].name]).mark_redundant([columns[1].name])
    return draft.bind("arm").exclude_rows(is_named & ~is_reversed & ~is_forward, "other_comparison")


def _check_comparators(draft: Draft) -> Draft:
    """Detect several comparisons from columns that describe the intervention and the comparator."""
    columns = [draft["arm"], draft["comparator"]]
    if not all(columns) and not draft.is_disabled("arm"):
        columns = _find_treatment_columns(draft) or columns
    if not all(columns) or any(column.is_numeric or draft.is_term(column) for column in columns):
        return draft
    first, second = (set(names) - {""} for names in _get_arm_names(*columns))
    has_active_controls = len(second) > 1 and second != find_controls(second)
    if draft.options.names_arms or first & second or has_active_controls:
        return _orient_rows(draft, columns, keep_direction=True)
    if len(first) > 1:
        return draft.add_note("pooled_treatments", count=len(first), column=columns[0].name)
    return draft


def _find_treatment_columns(draft: Draft) -> list[Column]:
    """Return two columns, the comparator last, that share treatments but differ in every row."""
    words = {*_ARM_WORDS, "experimental", "therapy", *_CONTROL_WORDS}
    columns = [c for c in draft.unbound_columns if c.words & words and not c.is_numeric]
    for pair in combinations(sorted(columns, key=lambda c: bool(c.words & _CONTROL_WORDS)), 2):
        first, second = _get_arm_names(*pair)
        shared = {name.lower() for name in set(first) & set(second)}
        is_boolean = shared <= {*TRUE_WORDS, *FALSE_WORDS, *MISSING_WORDS}
        if not is_boolean and ((first != second) | (first == "")).all():
            return list(pair)
    return []


def _find_arm_rows(draft: Draft, has_effects: bool) -> Draft:
    """Set `has_arm_rows` if a column that differs within studies shows that each row is an arm."""
    names_arms = draft.options.names_arms or draft.model == "arms"
    has_summaries = any(draft.has_roles(*roles) for roles in ARM_ROLE_SETS) and not has_effects
    stated = parse_measure(draft["y"].name) if has_effects else None
    is_contrast = stated and MEASURES[stated.measure].is_ratio or draft.has_roles("comparator", "y")
    if draft.is_disabled("arm") or is_contrast or not (has_summaries or has_effects):
        return draft
    if not draft["study"]:
        if has_summaries and draft["arm"] and (names_arms or find_controls(draft["arm"].sizes)):
            draft.bind("study", hint="with one row per arm, each row names its study and its arm")
        return draft
    studies = fill_down(draft.cells.frame[SAMPLE])
    if not draft["arm"] and not stated:
        draft = draft.propose("arm", _guess_arm_columns(draft, studies, has_summaries))
    if not (column := draft["arm"]):
        return draft
    arms = list(unify_spelling(column.text).unique())
    has_control = bool(find_controls(arms)) and len(arms) > 1
    is_vague = column.stem in ("group", "grp", "condition") and not has_control
    is_evident = column.find_varying(studies).mean() > (0.5 if is_vague else 0)
    if not (names_arms or "arm" in draft.overrides):
        is_evident |= has_summaries and has_control
        if not is_evident or draft.is_term(column) or (stated and not has_control):
            return draft
        if has_effects:
            remedy = suggest_column("arm", column.name, "for the differences between arms")
            remedies = [remedy, _NO_ARMS]
            raise create_error("ambiguous_arm_rows", remedies, column=column.name, arms=arms)
    if (draft.cells.frame[STUDY] == "").any():
        draft = draft.add_note("continued_study")
        for name in (STUDY, SAMPLE):
            draft = draft.assign(name, fill_down(draft.cells.frame[name].str.strip()))
    return draft.assign(TRIAL, draft.cells.frame[SAMPLE]).update_schema(has_arm_rows=True)


def _guess_arm_columns(draft: Draft, studies: pd.Series, has_summaries: bool) -> list[Column]:
    """If most studies have several rows of one arm's numbers, find the column that names them."""
    if studies.duplicated(keep=False).mean() <= 0.5:
        return []
    columns = [c for c in draft.unmatched_columns if has_summaries or not _CONTROL_WORDS & c.words]
    columns = [c for c in columns if _can_name_arms(c) and c.find_varying(studies).mean() > 0.5]
    with_control = [column for column in columns if find_controls(unify_spelling(column.text))]
    if (names := [column.name for column in columns]) and has_summaries and not with_control:
        remedies = [*(suggest_column("arm", name) for name in names), _NO_ARMS]
        raise create_error("unnamed_arm_column", remedies, columns=names)
    return with_control


def select_arm_rows(draft: Draft) -> Draft:
    """With one row per arm, keep the rows of one comparison and mark its treated arms."""
    column, trials = draft["arm"], draft.cells.frame[TRIAL].to_numpy()
    arms = unify_spelling(column.text)
    is_true = column.find_words(TRUE_WORDS)
    is_flag = is_true.any() and column.key == "treated" and arms.nunique() == 2
    if is_flag and not draft.options.names_arms:
        treated, control = (tuple(sorted(set(arms[rows]))) for rows in (is_true, ~is_true))
    else:
        studies = [list(names) for _, names in arms.groupby(trials, sort=False)]
        remedies = [] if trials.dtype.kind == "i" else [_NO_ARMS]  # a stacked row is no result
        treated, control = choose_comparison(draft.options, studies, remedies)
    sides = pd.DataFrame({"treated": arms.isin(treated), "control": arms.isin(control)})
    is_compared = sides.groupby(trials).transform("any").all(axis=1).to_numpy()
    # Validation rejects a study with a single arm, unless a filter removed the others.
    is_single = arms.groupby(trials).transform("nunique").eq(1).to_numpy()
    is_single = is_single & (column.name not in draft.filtered)
    is_other = ~is_compared & ~is_single
    is_kept = sides.any(axis=1).to_numpy() | is_single
    draft = draft.assign(column.name, arms).assign(IS_TREATED, sides["treated"])
    draft = draft.update_schema(treated=treated, control=control)
    draft = draft.add_note("arms", treated=treated, control=control)
    return draft.exclude_rows(is_other, "other_comparison").select_rows(is_kept[~is_other])
