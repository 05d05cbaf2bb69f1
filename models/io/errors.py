"""The errors that reject a table: their codes, messages and remedies."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..errors import MAX_LISTED_ERRORS, InputError
from ..messages import Option, Remedy
from .table import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, MAX_UNITS

# Message templates by error code. A field that is a list is formatted as quoted names.
_MESSAGES = {
    "too_few": "the number of {units} is {count}; the minimum is {minimum}",
    "too_many": "it exceeds the limit of {limit:,} {units}",
    "invalid_file": "it cannot be opened as {format}: {cause}",
    "unsupported_format": "dpzoo does not read {suffix} files; {advice}",
    "invalid_encoding": "byte 0x{byte:02x} at offset {start} is not valid for {option}",
    "empty_file": "it is empty",
    "no_header": "it has no header; add a first row that names the columns",
    "uneven_rows": "it has more cells than the header in {rows}; put quotes around a cell that "
    "holds the separator",
    "unknown_sheet": "it has no {description}; {suggestion}",
    "ambiguous_sheet": "it has tables in the sheets {sheets}",
    "unsaved_formulas": "its formulas have no saved values ({cells}); open it in a spreadsheet "
    "program and save it again",
    "no_columns": "it has no columns",
    "unknown_column": "{option}: no one column is called {name!r}; {suggestion}",
    "duplicate_column": "{option}: the column {column!r} is given for two roles",
    "invalid_condition": "{option} takes COLUMN=VALUE or COLUMN!=VALUE, not {condition!r}",
    "unknown_value": "{option}: {column} is never {value!r}; it holds {values}",
    "no_matching_rows": "no row satisfies all of {conditions}",
    "inapplicable_option": "{option} does not apply here: it needs {requirement}",
    "missing_column": "there is no column for {roles} among {columns}; name it with {option}",
    "ambiguous_column": "{role} could be any of {columns}",
    "empty_column": "{column} is empty",
    "transformed_column": "{column} seems to be on another scale than {role}; convert it",
    "ambiguous_percentages": "{columns} has percent-formatted cells, so the unit of {column} is "
    "ambiguous (50% could be 50 or 0.5); give all effects and errors the same number format",
    "unknown_layout": "none of {columns} is a known name for an estimate, an event count or a mean",
    "unsupported_data": "dpzoo has no model for {kind}",
    "unnamed_counts": "{columns} seem to be counts, but their names do not identify the events "
    "and the arms. For a 2 by 2 table, use {option}, and the same with _c. dpzoo has no model for "
    "counts in more than two categories, such as genotypes, or for several outcomes at once",
    "wrong_model": "it holds {description}, which are for the {model} model",
    "counts_and_means": "it holds both counts and means",
    "no_estimates": "the export has no estimate, nor the data for one, in {rows}",
    "ambiguous_outcome": "it holds several outcomes",
    "unknown_outcome": "no one outcome is {outcome!r}",
    "mixed_rows": "{column} seems to give {description}: {values}",
    "several_final_values": "it has several time points after baseline, such as {columns}; keep "
    "the columns of one",
    "mixed_measures": "{column} names different measures: {values}",
    "mixed_scales": "the SDs run from {min_sd:.2g} to {max_sd:.3g}, so the studies seem to "
    "measure on different scales",
    "ambiguous_scale": "{column} could hold {description}",
    "conflicting_scale": "{option} conflicts with {evidence}",
    "logarithm_base": "{column} is not a natural logarithm; give the ratios or their natural logs",
    "estimates_disagree": "{column} is not what the arms' numbers give: it may be adjusted, or "
    "compare the arms in the opposite direction",
    "foreign_error": "{column} belongs to {owner}; name the errors of {effect} with {option}",
    "ambiguous_ratio_error": "{effect} holds ratios, and {column} could belong to them or to their "
    "logarithms; give the confidence limits, or the standard error of the logarithm",
    "ambiguous_level": "the headings do not give the intervals one confidence level, such as 95%",
    "missing_errors": "there is no column for se, but it could be {columns}. A variance, or lower "
    "and upper limits, can be named in the same way",
    "ambiguous_follow_up": "{column} could be one patient's follow-up or the arm's person-time",
    "shared_control": "{rows} have the same control arm, so its patients would count twice",
    "possible_covariance": "{column} could be the {quantity} of one study's sampling errors",
    "shared_samples": "rows with the same {column} have the same size, but differ in {label}",
    "ambiguous_treated": "it is not clear which of the arms {arms} is treated",
    "unknown_arm": "{option} names no one arm; there are {arms}",
    "same_arm": "the treated and the control arm are both {arms}",
    "several_comparisons": "it compares several pairs of treatments, and a fit takes one pair, in "
    "either direction",
    "ambiguous_arm_rows": "{column} differs within studies ({arms}), so each row may be one arm",
    "unnamed_arm_column": "most studies have several rows, which {columns} could name as arms",
    "uncompared_arms": "the rows are of several arms ({arms})",
    "not_repeated": "no {subject} has two values of {column}, so these are not repeated measures",
    "ambiguous_subjects": "the same {subject} has several values of {column} at once: {values}",
    "restarting_subjects": "the same {subject} recurs further down with the same times; if the ids "
    "restart, give each subject its own",
    "unknown_network_layout": "{columns} do not include events with n or time; mean, sd and n; or "
    "y with se. Name the columns with {option}",
    "missing_baselines": "{column} seems to hold contrasts, but no row says against what. Give "
    "each study's baseline arm a row where it is empty, or name the comparators with {option}",
    "missing_studies": "no column names the studies, so the arms or pairs of one study cannot be "
    "grouped; name it with {option}",
    "baseline_rows": "its rows are contrasts of several pairs of treatments",
    "disconnected_network": "the network is disconnected: no study compares treatments from two "
    "of these components",
    "ambiguous_event": "the event in {column} could be either of {values}",
    # The errors of cells, which end the sentence "COLUMN is VALUE, ...".
    "blank": "but a value is needed",
    "not_number": "which is not a number",
    "other_decimal_mark": "with another decimal mark than the other cells",
    "ambiguous_decimal": "whose decimal mark is ambiguous",
    "ambiguous_date": "and the dates do not show whether the day or the month is first",
    "missing_code": "which looks like a missing-value code that the file does not declare missing",
    "too_large": "which is too large",
    "too_small": "but must be above {limit:g}",
    "not_count": "but a count is a whole number, 0 or more",
    "exceeds_total": "which is more than {other}",
    "wrong_total": "which with the events is not the total",
    "out_of_range": "but must be between {lower:g} and {upper:g}",
    "limits_reversed": "but must be above the lower limit",
    "outside_interval": "which is outside its interval",
    "not_level": "which is not a confidence level",
    "errors_disagree": "which disagrees with {others}",
    "not_logarithm": "which is not the natural logarithm of {other}",
    "other_measure": "but the estimates are read as {description}",
    "ambiguous_total": "like a total, but its numbers are not; if it is a study, add its year",
    "unnamed_arm": "but each row must name both its arms",
    "unpaired_arm": "but a study needs one row for each of its arms, and at least two arms",
    "unnamed_outcome": "but with several outcomes each row must name its own",
    "corrupt_text": "which has lost its letters; save the file as UTF-8",
    "repeated_row": "and all its other numbers repeat an earlier row",
    "unordered": "but min, q1, median, q3 and max must be in increasing order",
    "not_covariance_matrix": "but these numbered columns must hold each row of its study's "
    "covariance matrix, which is symmetric and has the variances on its diagonal",
    "varying_covariance": "but a study has one value for every pair of its rows; give a whole "
    "matrix in columns v1, v2 and so on",
    "invalid_covariance": "but with this study's variances, that implies an impossible correlation",
    "not_unit": "which is not a unit of time",
    "design": "but clustering needs a design effect of 1 or more, or an ICC and a cluster size",
    "no_baseline": "but this subject has no baseline value",
    "single_arm": "but a study needs at least two arms",
    "same_treatment": "which is also its comparator",
    "shared_name": "in a study whose repeated treatments suggest two studies with one name",
    "conflicting_rows": "but this study's rows do not share arms with equal numbers; if they are "
    "several studies, give each its own name",
    "varies_in_study": "but a covariate must have one value for all the arms of a study",
    "partly_reversed": "but a study's arms must be reversed together",
    "baseline_count": "but a study's contrasts need exactly one baseline row, where it is empty",
    "baseline_error": "but the baseline of a multi-arm study needs the standard error of its own "
    "arm, whose square is the covariance of the contrasts",
    "below_baseline_error": "but a contrast's error must exceed that of its baseline arm",
    "repeated_pair": "in a study that has one pair twice; if these are two studies, give each its "
    "own name",
    "missing_pair": "in a multi-arm study that lacks {pairs}; its covariance needs every pair",
    "contradictory_pairs": "but this study's contrasts do not add up (A - B plus B - C must be "
    "A - C); check their signs",
    "contradictory_errors": "but no independent arms give the errors of this study's contrasts",
    "not_judgement": "which is not a risk of bias: low, some concerns, unclear or high",
    "swapped_date": "but only the days up to 12 are stored as dates, so the spreadsheet may have "
    "exchanged their day and month; enter every date as YYYY-MM-DD",
    "ambiguous_hyphen": "whose hyphen could be a minus sign; write it as in 'Day 7' or 'Day -7'",
    "not_date": "which is not a date",
    "not_time": "which does not state a time; give such visits a number",
}
_LIMITS = {"rows": MAX_ROWS, "values": MAX_ROWS, "columns": MAX_COLUMNS, "MB": MAX_BYTES // 10**6}


class InvalidCell(NamedTuple):
    """One error in a cell. `row` is the row's number in the file."""

    row: Hashable
    column: str
    code: str
    message: str


class TableError(InputError):
    """A rejected table. `fields` are the values in the message, and `source` names the file.

    `is_network` is true if the table was read as one comparison, but has the layout of a network.
    """

    fields: dict[str, Any]
    source = "the data"
    is_network = False

    def __str__(self) -> str:
        lines = [f"Cannot use {self.source}:", *self.args[0].splitlines()]
        remedies = truncate_list(list(map(str, self.remedies)))
        advice = "\n    ".join(["\nUse one of:", *remedies] if remedies[1:] else remedies)
        return "\n  - ".join(lines) + (f"\nUse {advice}" if len(remedies) == 1 else advice)


def create_error(
    code: str, remedies: Iterable[Remedy] = (), details: Iterable[str] = (), /, **fields: Any
) -> TableError:
    """Return the error `code`, with `fields` in its message and a line for each of `details`."""
    lines = [format_message(code, **fields)] if code != "invalid_cells" else []
    text = "\n".join([*lines, *filter(None, details)])
    error = TableError(text, code=code, remedies=list(remedies))
    error.fields = fields
    return error


def format_message(code: str, /, **fields: Any) -> str:
    lists = {name: quote_names(value) for name, value in fields.items() if isinstance(value, list)}
    return _MESSAGES[code].format(**fields | lists)


def suggest_column(role: str, column: str = "none", condition: str = "") -> Remedy:
    """Return the remedy that assigns `column` to `role`, or by default disables the role."""
    return Remedy({"columns": {role: column}}, condition)


def describe_column_option(*roles: str) -> Option:
    """Return the option that names the columns of `roles`, with a placeholder for each name."""
    return Option("columns", dict.fromkeys(roles, "NAME"))


def suggest_values(keyword: str, values: Iterable[Any]) -> list[Remedy]:
    """Return a remedy for each of the `values` of `keyword`. A dict gives each its condition."""
    conditions = values if isinstance(values, dict) else dict.fromkeys(values, "")
    return [Remedy({keyword: value}, condition) for value, condition in conditions.items()]


@contextmanager
def translate_errors(file_format: str, *error_types: type[Exception]) -> Iterator[None]:
    """Report a library's `error_types` as a file that cannot be opened as `file_format`."""
    try:
        yield
    except error_types as error:
        raise create_error("invalid_file", format=file_format, cause=error) from None


def check_size(
    count: float, units: str, minimum: int = 0, limit: int = 0, details: Iterable[str] = ()
) -> None:
    """Raise an error unless `count` is from `minimum` to `limit`, by default that of `units`."""
    if count > (limit := limit or _LIMITS.get(units, MAX_UNITS)):
        raise create_error("too_many", units=units, limit=limit)
    if count < minimum:
        raise create_error("too_few", (), details, count=count, units=units, minimum=minimum)


def truncate_list(
    items: Sequence[str], count: int = 0, limit: int = MAX_LISTED_ERRORS
) -> list[str]:
    """Return the first `limit` of `count` items, and then the number omitted."""
    omitted_count = max(count, len(items)) - limit
    return [*items[:limit], f"and {omitted_count:,} more"] if omitted_count > 0 else list(items)


def join_items(items: Sequence[str], count: int = 0, limit: int = 10) -> str:
    """Join the first `limit` of `count` items with commas, and append the number omitted."""
    items = truncate_list(items, count, limit)
    return " ".join([", ".join(items[:limit]), *items[limit:]])


def quote_names(names: Sequence[str], limit: int = 30) -> str:
    return join_items([repr(truncate_text(name)) for name in names[:limit]], len(names), limit)


def truncate_text(text: str) -> str:
    return text if len(text) <= 70 else f"{text[:67]}..."
