"""Read every outcome of a review. The file is parsed once, and each outcome is validated alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError, suggest_name
from ..messages import Option
from .cells import unify_spelling
from .effect_sizes import LIMITS
from .errors import TableError, check_size, create_error
from .headings import normalize_name
from .options import Options
from .pipeline import validate_draft
from .readers.frames import open_frame
from .risk_of_bias import UNJUDGED, read_risk_of_bias
from .schema import TRIAL
from .schemas.conversions import mark_rows
from .schemas.draft import Draft
from .schemas.exports import IS_UNPOOLED, convert_markup, get_field
from .schemas.inference import complete_draft, prepare_draft
from .schemas.layouts import LAYOUTS
from .schemas.selection import match_outcome, select_outcome
from .table import Table
from .vocabulary import REVIEW_SETTINGS

MAX_OUTCOMES = 2_000
_RISK, _TRIAL_INDEX = "\0risk_of_bias", "\0trial_index"
# Rows that differ in a column with one of these roles are separate outcomes.
_SEPARATING_ROLES = ("comparison", "time", "subgroup")
_DEFAULT_NAME = "Outcome"


class StudyRows(NamedTuple):
    """A `table`, and for each of its rows the `details` that no model reads.

    `details` is indexed by the row's number in the file. Its columns are `subgroup`, `footnote`,
    `participants` (NaN if unknown) and `risk_of_bias`.
    """

    table: Table
    details: pd.DataFrame

    def select_rows(self, mask: np.ndarray) -> StudyRows:
        columns = {name: values[mask] for name, values in self.table.columns.items()}
        return StudyRows(replace(self.table, columns=columns), self.details[mask])


@dataclass(frozen=True, eq=False)
class OutcomeData:
    """One outcome's rows, or the `error` that rejects them.

    `overall` has the rows of the overall result, and is None if the review gives none.
    `by_subgroup` has the rows of the subgroups, which differ if a study is split among them.
    `pools_subgroups` is false if the review pools no studies at all. `settings` are an export's,
    by the keys of `REVIEW_SETTINGS`.
    """

    name: str
    settings: Mapping[str, str] = field(default_factory=dict)
    overall: StudyRows | None = None
    by_subgroup: StudyRows | None = None
    pools_subgroups: bool = True
    is_export: bool = False
    has_judgements: bool = False
    ignored_options: Mapping[str, InputError] = field(default_factory=dict)
    error: InputError | None = None

    @property
    def comparison(self) -> str:
        """The number and any name of an export's comparison, as in "Comparison 1: A versus B"."""
        number = re.match(r"([0-9]+)\.[0-9]", self.name) if self.is_export else None
        parts = [f"Comparison {number[1]}" if number else "", self.settings.get("comparison", "")]
        return ": ".join(filter(None, parts))


def split_outcomes(
    data: Any, options: Options, requested: Sequence[str] = ()
) -> list[tuple[str, Draft]]:
    """Return the name and the rows of each outcome in `data`, or of those `requested`.

    `options.columns` may also have the role "risk_of_bias".
    """
    columns = dict(options.columns or {})
    risk_column = columns.pop("risk_of_bias", None)
    with open_frame(data, "data", options) as frame:
        draft = prepare_draft(frame, None, replace(options, columns=columns or None))
        if draft.is_canonical:  # such as the concatenated tables of several outcomes
            draft = draft.propose("outcome", (c for c in draft.free_columns if c.role == "outcome"))
        # One outcome's rows may lack the values that these options name.
        draft = _assign_risk_of_bias(mark_rows(draft), risk_column)
        draft = draft.update_options(reverse=None, sd_is_se=None)
        names = _get_outcome_names(draft)
        groups = names.groupby(names.to_numpy(), sort=False).indices
        sizes = {name: f"rows: {len(groups[name])}" for name in names.unique() if name}
        selected = [match_outcome(text, sizes) for text in requested] or list(sizes)
        check_size(len(selected), "outcomes", minimum=1, limit=MAX_OUTCOMES)
    return [(str(name), draft.select_rows(groups[name])) for name in dict.fromkeys(selected)]


def assign_measure(
    drafts: Sequence[tuple[str, Draft]], outcome: str, measure: str
) -> list[tuple[str, Draft]]:
    """Return `drafts`, with `measure` as the option of the one that `outcome` matches."""
    selected = find_outcome(outcome, [name for name, _ in drafts], "measure")
    return [(n, d.update_options(measure=measure) if n == selected else d) for n, d in drafts]


def find_outcome(text: str, names: Sequence[str], keyword: str) -> str:
    """Return the one of `names` that `text`, which is part of the option `keyword`, matches."""
    try:
        return str(match_outcome(text, dict.fromkeys(names, "")))
    except TableError:
        message = f"{Option(keyword)}: no one outcome is {text!r}; {suggest_name(text, names)}"
        raise InputError(message, code="unknown_outcome") from None


def _assign_risk_of_bias(draft: Draft, risk_column: str | None) -> Draft:
    """Replace the columns of judgements with each row's level."""
    if risk_column is not None:
        if risk_column.lower() == "none":
            return draft
        option = Option("columns", {"risk_of_bias": risk_column})
        risk_column = draft.cells.resolve_column(risk_column, option).name
    levels, used = read_risk_of_bias(draft.cells, risk_column)
    if draft.is_export:  # searching the long texts for roles would double the time to read
        used += [column.name for column in draft.cells.columns if column.key.endswith("support")]
    needed = {*draft.filtered, *draft.converted, *chain(*draft.candidates.values())}
    draft = replace(draft, cells=draft.cells.drop_columns(set(used) - needed))
    return draft.assign(_RISK, levels) if levels.any() else draft


def _get_outcome_names(draft: Draft) -> pd.Series:
    try:
        name = select_outcome(draft).schema.outcome
    except TableError as error:
        if error.code != "ambiguous_outcome":
            raise
        return unify_spelling(draft["outcome"].text)
    return pd.Series(name or _DEFAULT_NAME, draft.cells.frame.index)


def read_outcome(name: str, draft: Draft, measures: Sequence[str] = ()) -> list[OutcomeData]:
    """Validate one item of `split_outcomes`, in the first of `measures` that suits its data.

    A table that is not an export gives several outcomes if it mixes comparisons or time points.
    """
    keys = REVIEW_SETTINGS if draft.is_export else {}
    fields = {key: get_field(draft.cells, *names) for key, names in keys.items()}
    settings = {key: convert_markup(text.iloc[0]) for key, text in fields.items()}
    if draft.options.measure:
        settings["measure"] = draft.options.measure
    has_judgements = _RISK in draft.cells.frame
    outcome = OutcomeData(name, settings, is_export=draft.is_export, has_judgements=has_judgements)
    reader = _OutcomeReader(measures)
    try:
        with np.errstate(all="ignore"):  # invalid numbers are reported cell by cell
            overall, by_subgroup = reader.read_results(draft)
    except InputError as error:
        if not (parts := list(_split_mixed_rows(name, draft, error))):
            return [replace(outcome, error=_explain_missing_data(draft) or error)]
        return [item for part in parts for item in read_outcome(*part, measures)]
    return [
        replace(
            outcome,
            overall=overall,
            by_subgroup=by_subgroup,
            pools_subgroups=overall is not None or _pools_subgroups(draft, settings),
            ignored_options=reader.ignored_options,
        )
    ]


def _explain_missing_data(draft: Draft) -> TableError | None:
    """Return the error for an export's outcome in which the review itself has no estimate."""
    limits = [role for role in LIMITS if draft.has_roles(role)]
    if not (draft.is_export and limits and draft.find_empty(*limits, count_zeros=True).all()):
        return None
    footnotes = get_field(draft.cells, "footnotes").map(convert_markup)
    details = [f"the review notes: {text.removesuffix('.')}" for text in footnotes.unique() if text]
    rows = draft.cells.list_rows(np.ones(len(draft.cells), bool))
    return create_error("no_estimates", (), details, rows=rows)


def _split_mixed_rows(name: str, draft: Draft, error: InputError) -> Iterator[tuple[str, Draft]]:
    """Yield an outcome for each value of the column that `error` says must not be pooled."""
    if not (isinstance(error, TableError) and error.code == "mixed_rows"):
        return
    column, (role,) = error.fields["column"], error.remedies[-1].options["columns"]
    values = draft.cells[column].text
    if role in _SEPARATING_ROLES and column not in draft.filtered and values.nunique() > 1:
        draft = replace(draft, filtered=draft.filtered | {column})
        for value in values.unique():
            rows = draft.select_rows((values == value).to_numpy())
            yield f"{name} ({column}: {value or 'blank'})", rows


def _pools_subgroups(draft: Draft, settings: Mapping[str, str]) -> bool:
    """Whether a review without an overall result has subtotals. Without any, no row has weight."""
    if np.isfinite(weights := draft.cells.find_column("weight").values).any():
        return bool(np.nansum(weights) > 0)
    return settings["totals"].lower() != "no"


class _OutcomeReader:
    """Reads one outcome, and records the options that do not apply to its kind of data."""

    def __init__(self, measures: Sequence[str]) -> None:
        self.measures = measures
        self.ignored_options: dict[str, InputError] = {}

    def read_results(self, draft: Draft) -> tuple[StudyRows | None, StudyRows]:
        """Return the rows of the overall result, if there is one, and those of the subgroups."""
        is_pooled = not draft.cells.get_derived(IS_UNPOOLED, False).any()
        applicability = get_field(draft.cells, "applicability").map(normalize_name)
        has_split_studies = draft.is_export and applicability.str.endswith("only").any()
        overall = self._read_in_measure(draft) if is_pooled else None
        if overall and not (has_split_studies and draft.has_roles("subgroup")):
            return overall, overall
        if draft.has_roles("subgroup"):
            # As a filter and a term, the column selects the subgroups' rows, and keeps them apart.
            column = draft["subgroup"].name
            draft = replace(draft, filtered=draft.filtered | {column})
            draft = draft.update_options(fixed=f"`{column}`")
        return overall, self._read_in_measure(draft)

    def _read_in_measure(self, draft: Draft) -> StudyRows:
        """Read `draft` in its default measure, then in the first of `measures` that applies."""
        if draft.options.measure:  # it was set for this outcome, so it must apply
            return self._read_with_applicable_options(draft)
        try:
            rows = self._read_with_applicable_options(draft)
        except TableError as error:
            suggested = [remedy.options.get("measure") for remedy in error.remedies]
            if not (measures := [name for name in self.measures if name in suggested]):
                raise
        else:
            layout = (rows.table.schema or {})["layout"]
            measures = [name for name in self.measures if name in LAYOUTS[layout].measures]
            # Estimates cannot be converted. A measure names them only if it can mean nothing else.
            has_arms = draft.is_export or draft.has_roles("n_t") or draft.has_roles("arm")
            is_named = layout == "effects" and rows.table.measure not in (None, "ratio")
            if layout in ("effects", "logrank") and (has_arms or is_named or self.measures[1:]):
                measures = []
        for name in set(self.measures) - set(measures[:1]):
            requirement = "an outcome whose counts or means can give it"
            self.ignored_options[f"measure {name}"] = create_error(
                "inapplicable_option", option=Option("measure", name), requirement=requirement
            )
        if not measures:
            return rows
        return self._read_with_applicable_options(draft.update_options(measure=measures[0]))

    def _read_with_applicable_options(self, draft: Draft) -> StudyRows:
        try:
            return _read_rows(draft)
        except TableError as error:
            if error.code != "inapplicable_option" or error.fields["option"].name == "measure":
                raise
            option = error.fields["option"]
            if option.name == "columns":
                overrides = {r: c for r, c in draft.overrides.items() if r not in option.value}
                key, reduced = str(option), replace(draft, overrides=overrides)
            else:
                default = getattr(Options, option.name)
                key, reduced = option.name, draft.update_options(**{option.name: default})
            if (reduced.options, reduced.overrides) == (draft.options, draft.overrides):
                raise
            self.ignored_options[key] = error
            return self._read_with_applicable_options(reduced)


def _read_rows(draft: Draft) -> StudyRows:
    draft = complete_draft(draft)
    if draft.schema.model == "longitudinal":
        raise create_error("unsupported_data", kind="a review of repeated measures")
    # The rows of one trial merge, so a covariate with its index links the table to the details.
    keys = pd.factorize(draft.cells.get_derived(TRIAL, np.arange(len(draft.cells))))[0]
    indexed = draft.update_schema(covariates={_TRIAL_INDEX: _TRIAL_INDEX})
    table = validate_draft(indexed.assign(_TRIAL_INDEX, keys))
    columns = dict(table.columns)
    details = _collect_details(draft, keys).iloc[columns.pop(_TRIAL_INDEX).astype(int)]
    if {"n_t", "n_c"} <= columns.keys():  # net of shared control arms and of clustering
        details["participants"] = columns["n_t"] + columns["n_c"]
    schema = {**(table.schema or draft.schema.summarize(table.notes)), "covariates": {}}
    return StudyRows(replace(table, columns=columns, schema=schema), details)


def _collect_details(draft: Draft, keys: np.ndarray) -> pd.DataFrame:
    """Return the columns of `StudyRows.details`, with a row for each value of `keys`."""
    roles = next((r for r in (("n_t", "n_c"), ("n",)) if draft.has_roles(*r)), ())
    sizes = np.sum([np.zeros(len(keys)), *(draft[role].values for role in roles)], axis=0)
    rows = pd.DataFrame(
        {
            "file_row": draft.cells.frame.index,
            "subgroup": unify_spelling(draft["subgroup"].text).array,
            "footnote": get_field(draft.cells, "footnotes").map(convert_markup).array,
            "participants": np.where(sizes > 0, sizes, np.nan),
            "risk_of_bias": draft.cells.get_derived(_RISK, UNJUDGED),
        }
    ).groupby(keys)
    details = rows.first().assign(
        participants=rows["participants"].sum(skipna=False), risk_of_bias=rows["risk_of_bias"].max()
    )
    details["subgroup"] = details["subgroup"].where(rows["subgroup"].nunique() == 1, "")
    return details.set_index("file_row")
