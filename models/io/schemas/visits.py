"""Infer the schema of repeated measures, with one row per visit or one row per subject."""

import calendar
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from ...messages import Remedy
from ..cell_table import Column
from ..cells import FALSE_WORDS, TRUE_WORDS
from ..errors import create_error, quote_names, suggest_column, suggest_values
from ..headings import match_name
from ..schema import SUBJECT, TIME
from ..vocabulary import TIMES
from .draft import Draft
from .qualifiers import find_separating_columns, resolve_qualifiers
from .reshaping import stack_columns
from .selection import match_outcome, select_outcome
from .times import AFTER, BEFORE, DAYS_PER_UNIT, convert_times
from .totals import exclude_totals, exclude_visit_totals

type VisitColumns = dict[str, dict[str, str]]  # by outcome, the visit that each column names

_UNIT = "|".join(sorted(DAYS_PER_UNIT, key=len, reverse=True))
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_VISIT_PATTERNS = (  # in order of precedence
    # A hyphen may follow a unit of several letters, as in Week-4, but not the D of HAM-D-17.
    rf"(?<![a-z])(?:{_UNIT})s?(?:(?<=[a-z]{{2}}) ?-|[ _.]*){_NUMBER}",
    rf"{_NUMBER}[ _.]*(?:{_UNIT})s?(?![a-z])",
    rf"(?<![a-z])(?:{'|'.join(sorted((*BEFORE, *AFTER), key=len, reverse=True))})(?![a-z])",
    rf"{_NUMBER}$",
)
_RESPONSES = ("y", "aval", "value", "response")
_LAYOUT_HINT = (
    "longitudinal data have one row per visit, with the columns subject, time and y, "
    "or one row per subject, with columns such as week0 and week4"
)
_MAX_ARMS = 20
_STRATA = ("site", "siteid", "centre", "center", "clinic", "hospital", "cohort", "sex", "gender")
_REPLICATES = ("replicate", "rep", "repeat", "reading", "measurementno")


def find_time_columns(draft: Draft) -> list[Column]:
    """Return the columns that may hold the time."""
    if "time" in draft.overrides or draft["time"]:
        return draft.get_candidates("time")
    return [column for column in draft.free_columns if column.stem in TIMES]


def find_visit_columns(draft: Draft, require_unit: bool) -> VisitColumns:
    """Return the outcomes that have several visits. With `require_unit`, x1 is not a visit."""
    outcomes: VisitColumns = defaultdict(dict)
    patterns = _VISIT_PATTERNS[:-1] if require_unit else _VISIT_PATTERNS
    for column in (c for c in draft.cells.columns if c.name not in draft.overrides.values()):
        name = re.sub("([a-z])([A-Z])", r"\1 \2", column.name).lower()
        match = next(filter(None, (re.search(pattern, name) for pattern in patterns)), None)
        if match and (column.is_numeric or column.text.nunique() <= 3):
            words = re.findall(r"[^\W_]+", f"{name[: match.start()]} {name[match.end() :]}")
            outcomes[" ".join(words) or "y"][column.name] = match[0].replace("_", " ")
    return {outcome: visits for outcome, visits in outcomes.items() if len(visits) > 1}


def varies_within_subjects(draft: Draft, column: Column) -> bool:
    return bool(column.find_varying(draft["subject"].text).any())


def infer_visits(draft: Draft) -> Draft:
    """Complete the schema of a table that has a row for each visit, or for each subject."""
    draft = draft.update_schema(model="longitudinal", layout="visits", measure=None)
    columns = [*find_time_columns(draft), *draft.get_candidates("y")]
    is_long = draft.is_canonical or bool(draft.overrides.keys() & {"y", "time"})
    is_long |= any(c.stem != "age" and varies_within_subjects(draft, c) for c in columns)
    if not is_long and (outcomes := find_visit_columns(draft, require_unit=draft.has_roles("y"))):
        draft = _stack_visits(draft, outcomes)
    else:
        draft = _bind_outcome(_bind_time(draft))
    draft = exclude_visit_totals(draft)
    all_subjects = set(draft["subject"].sizes)
    draft = draft.exclude_rows(draft["y"].is_blank, "missed_visit", limit=5)
    if dropouts := sorted(all_subjects - set(draft["subject"].sizes) - {""}):
        draft = draft.add_note("excluded_subjects", subjects=dropouts)
    if (is_corrupt := draft["subject"].text.str.contains("[?]{2}|\ufffd").to_numpy()).any():
        draft.cells.reject(is_corrupt & _find_repeats(draft), draft["subject"], "corrupt_text")
    draft = resolve_qualifiers(convert_times(_infer_event(draft)))
    if draft["exposure"] and draft["exposure"].name != "exposure":
        draft = draft.bind("exposure")
    draft = draft if draft.is_canonical else _derive_subjects(draft)
    draft = _move_baseline(draft) if draft.options.baseline_covariate else draft
    return draft if draft.options.control is None else _set_reference_arm(draft)


def _stack_visits(draft: Draft, outcomes: VisitColumns) -> Draft:
    """Give each visit of one outcome a row."""
    descriptions = {name: quote_names(list(visits), 4) for name, visits in outcomes.items()}
    outcome = str(match_outcome(draft.options.outcome, descriptions))
    visits = outcomes[outcome]
    if any(re.fullmatch(r"\D*0+\D*", visit) for visit in visits.values()):
        visits = {column: visit for column, visit in visits.items() if visit not in BEFORE}
    if not draft.has_roles("subject"):
        draft = draft.assign("subject", np.arange(len(draft.cells)) + 1, "subject")
    draft = draft.bind("subject").set_label(draft["subject"])
    draft = exclude_totals(draft, [draft.cells[column].values for column in visits])
    labels = np.tile(list(visits.values()), len(draft.cells))
    draft = draft.mark_redundant(c for name in outcomes if name != outcome for c in outcomes[name])
    draft = stack_columns(draft, {"y": (outcome, list(visits))})
    draft = draft.assign("visit_" if "visit" in draft.cells.frame else "visit", labels, "time")
    draft = draft.bind("time", "y").update_schema(layout="wide_visits", outcome=outcome)
    return draft.add_note("wide_visits", columns=list(visits))


def _move_baseline(draft: Draft) -> Draft:
    """Make each subject's measurement at the earliest time a covariate, and no longer a visit."""
    name = "baseline_y" if draft.cells["baseline"] else "baseline"
    times = draft.cells.get_derived(TIME, draft["time"].values)
    is_baseline = times == np.fmin.reduce(times)
    event = draft.schema.event
    y = draft["y"].find_words([event.lower()]) if event else draft["y"].values
    subjects = draft.cells.get_derived(SUBJECT, draft["subject"].text)
    baseline = pd.Series(np.where(is_baseline, y, np.nan)).groupby(subjects).transform("mean")
    draft = draft.assign(name, baseline).select_rows(~is_baseline)
    draft = draft.update_schema(baseline=name).add_note("baseline", name=name)
    return draft.reject_cells(draft.cells[name].is_blank, draft["subject"], "no_baseline")


def _set_reference_arm(draft: Draft) -> Draft:
    """Make the `control` option the reference level of the column of arms."""
    arms = draft.get_candidates("arm")
    option = draft.options.describe("control")
    for column in [*arms, *filter(draft.is_term, draft.cells.columns), *draft.unbound_columns]:
        levels = list(column.sizes)
        if 1 < len(levels) <= _MAX_ARMS and (matches := match_name(str(option.value), levels)):
            level = matches[0] if column.numbers.is_text.any() else float(matches[0])
            draft = draft.update_schema(control=(matches[0],), reference={column.name: level})
            return draft.add_note("reference_arm", column=column.name, level=matches[0])
    if not draft["arm"]:
        return draft
    remedies = suggest_values("control", (levels := list(draft["arm"].sizes))[:_MAX_ARMS])
    raise create_error("unknown_arm", remedies, option=option, arms=levels)


def _bind_time(draft: Draft) -> Draft:
    draft = draft.bind("subject", hint=_LAYOUT_HINT).set_label(draft["subject"])
    columns = find_time_columns(draft)
    if len(columns) > 1:
        columns = [c for c in columns if varies_within_subjects(draft, c)] or columns
    draft = draft.propose("time", columns)
    if (parts := {column.stem: column for column in columns}).keys() == {"year", "month"}:
        numbers = {name.lower(): number for number, name in enumerate(calendar.month_abbr)}
        named = parts["month"].text.str[:3].str.lower().map(numbers).to_numpy(dtype=float)
        year, month = parts["year"].values, np.fmax(parts["month"].values, named)
        if ((year > 1000) & (month >= 1) & (month <= 12)).all():
            draft = draft.assign("year and month", 100 * year + month, "time")
    draft = draft.bind("time", hint=_LAYOUT_HINT)
    if (column := draft["time"]).stem != "time" and not varies_within_subjects(draft, column):
        remedy = suggest_column("subject", "none", "if the rows are studies or their arms")
        raise create_error("not_repeated", [remedy], subject=draft.cells.label, column=column.name)
    return draft


def _bind_outcome(draft: Draft) -> Draft:
    """Bind y. Among a trial's measurements, a name such as HR or score does not identify it."""
    has_repeats = _find_repeats(draft).any()
    is_named = any(column.stem in _RESPONSES for column in draft.get_candidates("y"))
    if "y" not in draft.overrides and not is_named:
        others = [c for c in draft.unbound_columns if c.name not in draft.overrides.values()]
        others = [c for c in others if c.stem not in TIMES and c.role not in ("arm", "exposure")]
        varying = [column for column in others if varies_within_subjects(draft, column)]
        columns = [column for column in varying if column.is_numeric or column.codes]
        if (draft.options.event or not columns) and not has_repeats:
            columns += [c for c in varying if c not in columns and len(c.levels) == 2]
        draft = draft.propose("y", columns)
    draft = draft.bind("y", hint=_LAYOUT_HINT)
    if [draft["y"].name] == draft.candidates.get("outcome"):
        return draft.remove_roles("outcome")
    is_requested = draft.options.outcome is not None or draft.overrides.get("outcome")
    return select_outcome(draft) if is_requested or has_repeats else draft


def _find_repeats(draft: Draft) -> np.ndarray:
    return draft.cells.frame.duplicated([draft["subject"].name, draft["time"].name]).to_numpy()


def _infer_event(draft: Draft) -> Draft:
    """If y is one of two words, set the event: the `event` option, or an unambiguous word."""
    column, event = draft["y"], draft.options.event
    if (event is None and column.is_numeric) or len(levels := column.levels) != 2:
        return draft
    if event is None:
        if not all(level[0].isalpha() for level in levels):
            return draft
        codes = column.codes
        events = [a for a, b in (levels, levels[::-1]) if a in TRUE_WORDS and b in FALSE_WORDS]
        events += [label for label, code in codes.items() if code == 1 and 0 in codes.values()]
        event = next(iter(events), None)
    if event is None or str(event).lower() not in levels:
        remedies = suggest_values("event", levels)
        raise create_error("ambiguous_event", remedies, column=column.name, values=levels)
    return draft.update_schema(event=str(event)).add_note("event", column=column.name, event=event)


def _derive_subjects(draft: Draft) -> Draft:
    """Keep ids that restart in each arm or site from merging different subjects."""
    subjects, name = draft["subject"].text, draft["subject"].name
    times = draft.cells.get_derived(TIME, draft["time"].values)
    strata = [c for c in draft.unbound_columns if c.stem in _STRATA or c.role in ("arm", "study")]
    if draft["within"]:
        subjects = draft["within"].text + " " + subjects
        for column in strata:
            if _has_concurrent_values(column, subjects, times):
                subjects = column.text + " " + subjects
                draft = draft.add_note("restarting_ids", column=column.name)
        return draft.bind("within").assign(SUBJECT, subjects)
    if "within" in draft.overrides or np.isnan(times).all():
        return draft
    keep_all = suggest_column("within", "none", "to keep all rows as repeated measurements")
    columns = [column for column in strata if _has_concurrent_values(column, subjects, times)]
    columns += find_separating_columns(draft, [subjects, pd.Series(times)], 0.1)
    for column in (column for column in columns if column.stem not in _REPLICATES):
        remedies = [suggest_column("within", column.name, "if the ids restart in each")]
        remedies += [Remedy({"where": f"{column.name}={value}"}) for value in column.sizes]
        fields = {"subject": name, "column": column.name, "values": list(column.sizes)}
        raise create_error("ambiguous_subjects", [*remedies, keep_all], **fields)
    has_replicates = any(column.stem in _REPLICATES for column in draft.unbound_columns)
    if not has_replicates and _has_restarting_ids(subjects, times):
        raise create_error("restarting_subjects", [keep_all], subject=name)
    return draft


def _has_restarting_ids(subjects: pd.Series, times: np.ndarray) -> bool:
    """Whether many runs of one id's rows repeat the time span of an earlier run."""
    ids = subjects.factorize()[0]
    rows = pd.DataFrame({"id": ids, "t": times}).groupby(np.cumsum(np.diff(ids, prepend=-1) != 0))
    runs = rows.agg(id=("id", "first"), start=("t", "min"), end=("t", "max"))
    return bool((runs.duplicated() & (runs["start"] < runs["end"])).mean() > 0.25)


def _has_concurrent_values(column: Column, ids: pd.Series, times: np.ndarray) -> bool:
    """Whether most of the `ids` in which `column` varies have two values in overlapping times."""
    if not (varies := column.find_varying(ids, count_blanks=False)).any():
        return False
    rows = pd.DataFrame({"id": ids.to_numpy(), "level": column.text.to_numpy(), "t": times})
    rows = rows[varies & (rows["level"] != "")]
    spans = rows.groupby(["id", "level"])["t"].agg(["min", "max"]).sort_values("min")
    overlaps = spans["min"] <= spans["max"].groupby("id").shift()
    return bool(overlaps.groupby("id").any().mean() > 0.5)
