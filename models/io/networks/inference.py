"""Infer the schema of a network: its studies, treatments, likelihood and covariates."""

import re

import numpy as np
import pandas as pd

from ...errors import InputError
from ...measures import MEASURES
from ...messages import Option, Remedy
from ..cell_table import CellErrors
from ..cells import UNNAMED
from ..errors import check_size, create_error, describe_column_option, suggest_column
from ..headings import get_stem, is_in_formula, normalize_name, parse_measure
from ..options import Options
from ..schema import IS_NEGATED, SAMPLE, STUDY
from ..schemas import studies
from ..schemas.conversions import FOLLOW_UP_REMEDIES, convert_rows
from ..schemas.draft import Draft
from ..schemas.estimates import find_estimates, infer_estimates
from ..schemas.inference import complete_draft, prepare_draft
from ..schemas.measures import read_measure_column
from ..schemas.qualifiers import resolve_qualifiers
from ..schemas.selection import select_outcome
from ..schemas.totals import exclude_totals
from ..vocabulary import COUNT_ROLES, ERROR_ROLES, MEAN_ROLES, RATE_ROLES
from .duplicates import exclude_arm_totals, resolve_repeats
from .graph import MAX_STUDIES
from .labels import name_studies, name_treatments
from .layouts import IS_BASELINE, SOURCE_ROW, find_treatment_columns, reshape_to_arms

_MAX_ROWS = 100 * MAX_STUDIES
_FOLLOW_UP = "time|(mean|median)?(followup|fu)(time|duration|years|yrs|months|weeks|days)?"
_LAYOUTS = {  # in order of precedence: the sets of roles, and the measures with the default first
    "counts": (COUNT_ROLES, ("or", "hr")),
    "rates": (RATE_ROLES, ("irr",)),
    "means": (MEAN_ROLES, ("md", "smd")),
    "effects": ((("y",),), tuple(name for name in MEASURES if name != "correlation")),
}


def infer_network(draft: Draft) -> Draft:
    """Complete the schema of a network. Its rows are then arms, or with `comparator` pairs."""
    check_size(len(draft.cells), "rows", minimum=1, limit=_MAX_ROWS)
    draft, arms = find_treatment_columns(select_outcome(draft))
    draft = reshape_to_arms(name_studies(draft, list(arms["arm"].values())), arms)
    draft = name_treatments(draft.update_schema(model="network_meta", has_arm_rows=True))
    draft, roles = _bind_layout(draft)
    draft = exclude_arm_totals(exclude_totals(draft, [draft[role].values for role in roles]), roles)
    # Columns may differ between a study's arms, so the same patients are those of one arm.
    samples = draft.cells.frame[STUDY] + "\0" + draft["arm"].text.to_numpy()
    draft = resolve_qualifiers(convert_rows(draft.assign(SAMPLE, samples), roles))
    draft = resolve_repeats(studies.allow_fractions(draft, roles), roles)
    if draft.schema.layout == "means" and draft.schema.measure is None:
        studies.check_one_scale(draft, roles, ("smd", "md"))
        draft = draft.update_schema(measure="md").add_note("network_means")
    has_rates = "events" in roles and draft.schema.measure != "or"
    if has_rates and IS_NEGATED in draft.cells.frame:
        option = Option("reverse", draft.options.reverse)
        raise create_error("inapplicable_option", option=option, requirement="odds or means")
    if draft.filtered & set(arms["arm"].values()) and not draft.has_roles("comparator"):
        is_compared = draft.cells.frame[STUDY].duplicated(keep=False).to_numpy()
        draft = draft.exclude_rows(~is_compared, "single_arm")
    return _fill_covariates(draft)


def is_network(frame: pd.DataFrame, options: Options, needs_baselines: bool = False) -> bool:
    """Whether `frame` has a network's layout, and more than one comparison or direction."""
    try:
        draft = complete_draft(prepare_draft(frame, "network_meta", options), infer_network)
    except InputError:
        return False
    varies = draft["arm"].find_varying(draft.cells.frame[STUDY])
    is_compared = draft["comparator"] or varies.mean() > 0.5
    is_baseline = draft.cells.get_derived(IS_BASELINE, False)
    names = (draft[role].text for role in ("arm", "comparator"))
    arms = {arm for text in names for arm in zip(text, is_baseline, strict=True)}
    has_comparisons = bool(is_compared) and sum(name != "" for name, _ in arms) > 2
    return has_comparisons and (bool(is_baseline.any()) or not needs_baselines)


def _bind_layout(draft: Draft) -> tuple[Draft, list[str]]:
    """Choose the likelihood and the measure, and return the roles that every row needs."""
    if not (draft.is_canonical or draft.has_roles("comparator")):
        draft = _find_follow_up(draft)
        draft = draft if SOURCE_ROW in draft.cells.frame else find_estimates(draft)
        if draft.has_roles("mean", "se") and not draft.find_role("n", "y"):
            draft = draft.set_candidates(y=draft.candidates["mean"])
    available = {
        name: roles
        for name, (role_sets, _) in _LAYOUTS.items()
        for roles in reversed(role_sets)
        if draft.has_roles(*roles) and not draft.find_empty(roles[0]).all()
        if name == "effects" or not (draft.has_roles("comparator") or draft.overrides.get("y"))
    }
    if not available:
        fields = {"columns": draft.cells.names, "option": describe_column_option("ROLE")}
        raise create_error("unknown_network_layout", _suggest_events(draft), **fields)
    measure = draft.options.measure
    if not measure and next(iter(available)) != "effects":
        draft, stated = read_measure_column(draft)
        measure = stated.measure if stated else draft.schema.measure
        measure = measure if any(measure in _LAYOUTS[name][1] for name in available) else None
    if not measure and "counts" in available:
        draft, measure = _choose_count_measure(draft, "means" in available)
    layout = next((name for name in available if measure in (None, *_LAYOUTS[name][1])), None)
    if layout is None:
        choices = [m for name in available if name != "effects" for m in _LAYOUTS[name][1]]
        remedies = [Remedy({"measure": m}) for m in choices if m != "hr" or draft.has_roles("time")]
        requirement = "contrasts on that measure; a network's arms give or, hr, irr, md or smd"
        option = Option("measure", measure)
        raise create_error("inapplicable_option", remedies, option=option, requirement=requirement)
    repeated = [c for role in ("y", *ERROR_ROLES) for c in draft.candidates.get(role, ())]
    draft, roles = draft.update_schema(layout=layout).mark_redundant(repeated), available[layout]
    if layout == "effects":
        draft = _bind_estimates(draft)
        return draft, ["y", *draft.schema.error_sources[0]]
    if measure == "hr":
        draft = draft.bind("time", hint="a hazard ratio needs each study's follow-up")
    if layout == "counts" and draft.has_roles("nonevents"):
        draft = draft.bind("nonevents")
    measure = measure or ("irr" if layout == "rates" else None)
    return draft.bind(*roles).update_schema(measure=measure), list(roles)


def _suggest_events(draft: Draft) -> list[Remedy]:
    """Offer as events each unknown column that counts no more than the arm's patients."""
    remedies = []
    for column in draft.unmatched_columns if draft.has_roles("n") else ():
        counts = draft.cells.get_column(column.name, "events").values
        is_count = (counts >= 0) & (counts % 1 == 0) & (counts <= draft["n"].values)
        is_first_arm = not re.search("[2-9]", column.name)
        if is_count.mean() > 0.5 and is_first_arm:
            remedies.append(suggest_column("events", column.name))
    return remedies


def _find_follow_up(draft: Draft) -> Draft:
    """Beside counts, give the role `time` to a follow-up, unless the formula names it."""
    if "time" in draft.overrides or not any(draft.has_roles(*roles) for roles in COUNT_ROLES):
        return draft
    columns = [
        column.name
        for column in draft.unbound_columns
        if re.fullmatch(_FOLLOW_UP, normalize_name(re.split(r"[(\[/0-9]", column.name)[0]))
        and column.is_numeric
        and not (draft.is_term(column) or is_in_formula(f"{column.name}_", draft.options.fixed))
    ]
    return draft.set_candidates(time=columns)


def _choose_count_measure(draft: Draft, has_means: bool) -> tuple[Draft, str]:
    """A time that each study's arms share is a follow-up, and any other is person-time."""
    if has_means:
        remedies = [Remedy({"measure": measure}) for measure in ("or", "md", "smd")]
        raise create_error("counts_and_means", remedies)
    if (role := draft.find_role("exposure", "time")) is None:
        return draft, "or"
    column = draft[role].name
    times = pd.Series(draft[role].values).replace(np.inf, np.nan)
    varies = (times.groupby(draft.cells.frame[STUDY].to_numpy()).nunique() > 1).any()
    if varies and role == "time" and not (draft.options.follow_up or "time" in column.lower()):
        raise create_error("ambiguous_follow_up", FOLLOW_UP_REMEDIES, column=column)
    measure = "irr" if role == "exposure" or draft.options.follow_up or varies else "hr"
    if (is_blank := draft.find_empty(role)).any() and not draft.options.drop_unusable:
        remedies = [Remedy({"measure": "or"}, "to ignore the times")]
        draft.cells.check_cells([CellErrors(is_blank, draft[role], "blank", {}, remedies)])
    return draft.add_note("network_times", column=column, measure=measure), measure


def _bind_estimates(draft: Draft) -> Draft:
    """Bind estimates that are pairs' contrasts, contrasts with a baseline row, or arms' own."""
    variance = draft.cells.find_column("v")  # BUGS gives the baseline's variance as V
    if variance and draft["se"] and not draft.has_roles("comparator"):
        is_empty = draft.find_empty("y", "se")
        errors = draft["se"].cells.astype(object)
        errors = errors.mask(is_empty, np.sqrt(variance.values))
        draft = draft.assign(draft["se"].name, errors).remove_roles("variance")
        draft = draft.bind_sources("baseline variance", [variance])
    draft = infer_estimates(draft)
    if not draft.schema.error_sources:
        raise draft.create_missing_error(["se"], "")
    column = draft["y"].name
    if get_stem(column.partition("/")[0]).rstrip("0123456789") == "mean":
        draft = draft.update_schema(measure=draft.schema.measure or "md")
    if draft.has_roles("comparator"):
        names = {role: draft[role].name for role in ("arm", "comparator")}
        return draft.add_note("pair_contrasts", "note", column=column, **names)
    if draft.is_canonical:
        return draft
    if (is_baseline := _find_baselines(draft)) is not None:
        return draft.assign(IS_BASELINE, is_baseline).add_note("baseline_contrasts", column=column)
    if (parse_measure(column) or get_stem(column) == "te") and "y" not in draft.overrides:
        remedy = suggest_column("y", column, "if each row is its own arm's estimate")
        option = describe_column_option("comparator")
        raise create_error("missing_baselines", [remedy], column=column, option=option)
    return draft


def _find_baselines(draft: Draft) -> np.ndarray | None:
    """Return the baseline rows, whose y is blank or the null value, if most studies have one."""
    labels, source = draft.cells.frame[STUDY].to_numpy(), draft.schema.error_sources[0]
    is_null = draft["y"].values == (draft.schema.transform == "log")
    is_baseline = draft.find_empty("y") | is_null & draft.find_empty(*source, count_zeros=True)
    is_certain = 2 * len(set(labels[is_baseline])) >= len(set(labels))
    is_baseline |= is_null & ~pd.Series(labels).isin(labels[is_baseline]).to_numpy()
    errors = pd.Series(draft[source[0]].values).groupby(labels)
    # `dpzoo data --save` writes arms under y, and halves the variance of a two-arm study.
    is_saved = draft["y"].name == "y" and (errors.nunique()[errors.size() == 2] == 1).all()
    is_complete = set(labels[is_baseline]) == set(labels)
    return is_baseline if is_certain or (is_complete and not is_saved) else None


def _fill_covariates(draft: Draft) -> Draft:
    """Copy a study's covariates to its blank rows, and discard columns that differ within one."""
    labels, discarded = draft.cells.frame[STUDY].to_numpy(), []
    for column in draft.unbound_columns:
        is_blank = column.find_words(UNNAMED)
        has_text = column.numbers.is_text.any()
        keys = column.text.mask(is_blank) if has_text else pd.Series(column.values)
        varies = keys.groupby(labels).transform("nunique").to_numpy() > 1
        draft.cells.reject(varies & draft.is_term(column), column, "varies_in_study")
        if varies.any():
            discarded.append(column.name)
        elif is_blank.any():
            values = column.cells.mask(is_blank).groupby(labels).transform("first")
            draft = draft.assign(column.name, values)
    return draft.mark_redundant(discarded)
