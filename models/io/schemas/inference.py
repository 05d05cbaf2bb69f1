"""The entry point of inference: decide the kind of table, and complete its schema."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...messages import Option
from ..errors import create_error, suggest_column
from ..headings import is_in_formula, is_transformed, normalize_name
from ..options import Options
from ..table import MODEL_COLUMNS
from ..vocabulary import DIRECT_ERROR_ROLES, ROLES
from . import conversions, normalization, selection, visits
from .arms import find_arm_columns, has_paired_columns
from .draft import Draft, create_draft
from .exports import flatten_export
from .packed_cells import unpack_cells
from .series import infer_series
from .studies import infer_studies
from .totals import mark_sums

_CONSULTED_ROLES = ("comparison", "subgroup", "measure", "year")  # used without being bound
_MAX_LISTED_VALUES = 6
_STATUS_NAMES = ("event", "status", "censor", "censored", "cnsr", "died", "dead", "death")


def prepare_draft(frame: pd.DataFrame, model: str | None, options: Options) -> Draft:
    """Run the steps that concern the whole table: flatten it, and select its rows."""
    draft = normalization.convert_percentages(create_draft(frame, model, options))
    if draft.model == "series":
        return draft
    draft = draft if draft.is_canonical else flatten_export(draft)
    if not draft.is_canonical and not draft.is_export:
        draft = conversions.subtract_expected_events(unpack_cells(draft))
        draft = mark_sums(normalization.convert_section_rows(draft))
        draft = conversions.convert_changes(conversions.convert_medians(draft))
    return selection.apply_flags(selection.apply_filter(draft))


def complete_draft(draft: Draft, infer: Callable[[Draft], Draft] = infer_studies) -> Draft:
    """Run the remaining steps on the result of `prepare_draft`, or on one outcome's rows of it."""
    if draft.model == "series":
        infer = infer_series
    elif draft.model == "longitudinal" or (draft.model is None and _is_longitudinal(draft)):
        infer = visits.infer_visits
    draft = infer(draft)
    _check_options_applied(draft)
    for role, name in draft.schema.roles.items():
        if role not in draft.overrides and is_transformed(name, role):  # such as "Events %"
            remedy = suggest_column(role, name, "if it is not")
            raise create_error("transformed_column", [remedy], column=name, role=role)
    draft = _select_covariates(selection.report_exclusion_comments(selection.report_filter(draft)))
    is_hidden = draft.cells.frame.index.isin(draft.cells.attrs.get("hidden", ()))
    return _report_unused(_report_roles(draft.report_rows(is_hidden, "hidden_rows", "warning")))


def _is_longitudinal(draft: Draft) -> bool:
    """Whether the rows are visits or subjects, not studies. Survival data raise an error."""
    has_study, has_time, has_y = map(draft.has_roles, ("study", "time", "y"))
    subject, status = draft["subject"], draft.cells.find_column(*_STATUS_NAMES)
    has_repeats = subject and not subject.text.is_unique
    if status and len(status.sizes) <= 2 and has_time and not (has_y or has_study or has_repeats):
        hint = "it pools hazard ratios, O - E, or events in person-time, with a row per study"
        raise create_error("unsupported_data", (), [hint], kind="patients' survival times")
    has_errors = draft.find_role(*DIRECT_ERROR_ROLES) or draft.has_roles("lower", "upper")
    has_results = has_errors or has_paired_columns(draft)
    # A table of studies may have an id and a year too.
    has_people = subject and subject.key != "id"
    if draft.overrides.get("subject"):
        return True
    if has_people and has_time and not (has_results and (has_study or not has_repeats)):
        return True
    has_one_arm = draft.has_roles("events", "n") or draft.has_roles("mean", "sd", "n")
    if has_results or has_one_arm or len(find_arm_columns(draft)) > 1:
        return False
    if not subject:
        return not (has_study or has_y) and len(visits.find_visit_columns(draft, True)) == 1
    times = visits.find_time_columns(draft)
    if any(visits.varies_within_subjects(draft, column) for column in times):
        return True
    if not has_people:
        return not has_study and bool(visits.find_visit_columns(draft, require_unit=has_y))
    has_visits = bool(times or visits.find_visit_columns(draft, require_unit=False))
    return has_visits or not subject.text[subject.text != ""].is_unique


def _check_options_applied(draft: Draft) -> None:
    """Reject an option without effect, since the table was not read as its user expects."""
    schema, cells = draft.schema, draft.cells
    codes = {note.code for note in schema.diagnostics}
    is_studies = "study" in MODEL_COLUMNS[schema.model]
    arms = "a column of arms, or columns in pairs such as r1, n1, r2, n2"
    numbers = (cell for c in cells.columns for cell in c.cells[np.isfinite(c.values)])
    has_text_numbers = draft.options.decimal and any(isinstance(cell, str) for cell in numbers)
    requirements = {
        "sheet": (cells.attrs.get("sheet"), "a workbook"),
        "encoding": (cells.attrs.get("encoding"), "the bytes of a text, Stata, SPSS or SAS file"),
        "scale": (schema.layout == "effects", "a column of effects"),
        "outcome": (schema.outcome, "a column of outcomes"),
        "measure": (is_studies, "a table of studies"),
        "treated": (schema.treated, arms),
        "control": (schema.control, arms),
        "event": (schema.event, "repeated measures of an outcome with two values"),
        "decimal": (has_text_numbers, "numbers that are stored as text"),
        "dates": (schema.date_order, "visits with dates such as 01/02/2024"),
        "reverse": (is_studies and schema.model not in ("one_arm", "arms"), "comparisons"),
        "sd_is_se": (any(role.startswith("sd") for role in schema.roles), "a column of SDs"),
        "follow_up": ("reading.follow_up" in codes, "events with their time at risk"),
        "shared_control": (schema.shared_control, "both arms' numbers in each row"),
        "correlation": ("reading.change_scores" in codes, "baseline and final means and SDs"),
        "adjusted_counts": (is_studies, "a table of studies"),
        "baseline_covariate": (schema.baseline, "repeated measures"),
    }
    for keyword, (is_applied, requirement) in requirements.items():
        option = draft.options.describe(keyword)
        if option.value is not None and option.value is not False and not is_applied:
            raise create_error("inapplicable_option", option=option, requirement=requirement)
    unbound = [column.name for column in draft.unbound_columns]
    for role, name in draft.overrides.items():
        if name in unbound and not (is_studies and role in _CONSULTED_ROLES):
            option, requirement = Option("columns", {role: name}), f"a table with {role}"
            raise create_error("inapplicable_option", option=option, requirement=requirement)


def _select_covariates(draft: Draft) -> Draft:
    """Keep the other columns for formulas, never under a name that the model reads."""
    if (schema := draft.schema).model == "series":
        return draft
    described = [schema.roles.get(role) for role in ("arm", "outcome", "within", "measure")]
    columns = draft.unbound_columns
    columns = [c for c in columns if c.name not in draft.redundant or draft.is_term(c)]
    columns += [c for c in draft.cells.columns if c.name in described and len(c.sizes) > 1]
    if schema.has_arm_rows and len(schema.treated) < 2:  # its values are in the notes or columns
        columns = [column for column in columns if column.name != schema.roles["arm"]]
    reserved = {*MODEL_COLUMNS[schema.model], *{"exposure"} & {*schema.roles, *draft.overrides}}
    covariates: dict[str, str] = {}
    for column in columns:
        name = column.name
        while name in covariates or name in reserved:
            name += "_"
        if is_in_formula(name, draft.options.fixed) or not column.is_blank.all():
            covariates[name] = column.name
    return draft.update_schema(covariates=covariates)


def _report_roles(draft: Draft) -> Draft:
    """Note the columns that were read under another name than their role."""
    schema = draft.schema
    roles = {role: schema.roles[role] for role in ROLES if role in schema.roles}
    sides = [[role for role in schema.roles if role.endswith(suffix)] for suffix in ("_t", "_c")]
    explained = ["outcome", *(("y", "time") if schema.layout == "wide_visits" else ())]
    explained += ["arm"] if roles.get("arm") in MODEL_COLUMNS[schema.model] else []
    if "arm" not in roles and any(roles[role] != role for side in sides for role in side):
        treated, control = ([roles[role] for role in side] for side in sides)
        draft = draft.add_note("arm_columns", treated=treated, control=control)
        explained += [*sides[0], *sides[1]]
    renamed = {r: c for r, c in roles.items() if normalize_name(c) != normalize_name(r)}
    renamed = {role: column for role, column in renamed.items() if role not in explained}
    return draft.add_note("renamed_columns", roles=renamed) if renamed else draft


def _report_unused(draft: Draft) -> Draft:
    """List every column that is not used, with its value counts if it has few values."""
    used = {*draft.schema.roles.values(), *draft.filtered, *draft.converted, draft.schema.baseline}
    max_size = min(_MAX_LISTED_VALUES, len(draft.cells) - 1)
    columns = [c for c in draft.cells.columns if c.name not in used and not draft.is_term(c)]
    unused = {c.name: c.sizes if c.text.nunique() <= max_size else {} for c in columns}
    draft = draft.update_schema(unused=unused)
    return draft.add_note("unused_columns", columns=unused) if unused else draft
