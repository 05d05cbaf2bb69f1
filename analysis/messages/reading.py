"""The wording of notes and warnings about how a table was read."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from dpzoo.models.io.errors import join_items, quote_names, truncate_text
from dpzoo.models.measures import MEASURES
from dpzoo.models.messages import Option

from . import Catalog

_EXCLUSION_REASONS = {
    "unusable": "as unusable",
    "missing_covariate": "with a missing value in the formula",
    "heading": "as headings",
    "total": "as a total or a pooled result",
    "flag": "as the column {column} says",
    "no_data": "with no data",
    "no_value": "with no value",
    "not_estimable": "as not estimable",
    "other_comparison": "as other comparisons",
    "subgroup_only": "as counted in a subgroup only",
    "overall_only": "as counted in the overall result only",
    "single_arm": "as the filter leaves their studies one arm",
    "missed_visit": "as missed visits, with no y",
}
_CONTRAST_METHOD = (
    "Each study's contrasts were converted to independent arms that have the same covariance."
)
# The sentence in a methods paragraph for each conversion, by the code of its note.
_METHODS = {
    "row_filter": "Rows were selected by a filter.",
    "excluded_rows": "Some rows were excluded, as the notes list.",
    "log_transform": "Ratios were pooled as natural logarithms.",
    "interval": "Standard errors were derived from the widths of confidence intervals.",
    "fisher_z": "Correlations were pooled as Fisher's z.",
    "logrank": "Log ratios were estimated as (O - E) / V.",
    "proportion": "Event counts were derived from proportions and sample sizes.",
    "swapped_events": "Events and non-events were exchanged, as in the review.",
    "reversed_rows": "Rows that gave the control arm first were reoriented.",
    "reverse": "Effects on scales that run in the opposite direction were reversed.",
    "sd_is_se": "Standard errors were converted to SDs.",
    "medians": "Means and SDs were estimated from medians with quartiles or ranges (Luo et al. "
    "2018; Wan et al. 2014; Shi et al. 2020).",
    "change_scores": "Changes from baseline were computed with a stated correlation.",
    "time_units": "Person-time was converted to one unit.",
    "design_effect": "Cluster trials were adjusted by their design effects.",
    "adjusted_counts": "Fractional counts were taken as effective sample sizes.",
    "combined_arms": "Arms were combined so that each study gave one comparison.",
    "combine_control": "Arms that shared a control arm were combined.",
    "covariance_control": "Comparisons had the covariance that their shared control arm induces.",
    "split_control": "A shared control arm was divided equally among its comparisons.",
    "pair_contrasts": _CONTRAST_METHOD,
    "baseline_contrasts": _CONTRAST_METHOD,
    "wide_visits": "The columns of time and y were stacked from one column per visit.",
    "baseline": "The baseline measurement was a covariate.",
}
_IF_MISSING = "far from the rest. If that stands for a missing value, empty the cell."


def _format_exclusion(reason: str, rows: object, **fields: Any) -> str:
    return f"Left out, {_EXCLUSION_REASONS[reason].format(**fields)}: {rows}."


def _format_filter(
    conditions: list[str],
    columns: list[str],
    row_count: int,
    removed_count: int,
    blank_count: int,
    kept_blank_count: int,
    is_one_outcome: bool,
) -> str:
    text = (
        f"{Option('where', conditions if conditions[1:] else conditions[0])} removed "
        f"{removed_count:,} of {row_count:,} rows{' of this outcome' if is_one_outcome else ''}; "
        f"{blank_count:,} {'was' if blank_count == 1 else 'were'} blank in {' or '.join(columns)}"
    )
    if blank_count:
        text += f" ({kept_blank_count:,} kept, {blank_count - kept_blank_count:,} removed)"
    remark = "" if removed_count else " The result is that of the unfiltered data."
    return f"The filter {text}.{remark}"


def _format_roles(roles: Mapping[str, str]) -> str:
    parts = (f"{role} from {repr(c) if c else 'the unnamed column'}" for role, c in roles.items())
    return f"Read {', '.join(parts)}."


def _format_value_counts(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{truncate_text(value) or 'blank'}: {n:,}" for value, n in sizes.items())


def _format_unused(columns: Mapping[str, Mapping[str, int]]) -> str:
    parts = (
        f"{name or 'the unnamed column'}{f' ({_format_value_counts(sizes)})' if sizes else ''}"
        for name, sizes in columns.items()
    )
    return f"Not used, unless a formula names them: {'; '.join(parts)}."


def list_column_roles(schema: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each column in a table's `schema` with its role, or with its values if unused."""
    rows = [(column, role.partition(" (")[0]) for role, column in schema["roles"].items()]
    rows += [(c, "covariate") for c in schema["covariates"].values() if c not in schema["unused"]]
    for column, sizes in schema["unused"].items():
        rows.append((column, f"unused ({_format_value_counts(sizes)})" if sizes else "unused"))
    return list(dict.fromkeys((column or "(unnamed)", role) for column, role in rows))


def describe_schema(schema: Mapping[str, Any] | None) -> str:
    """Return the sentences of a methods paragraph on `Table.schema`, or "" if that is None."""
    if not schema:
        return ""
    roles = [(role.partition(" (")[0], column) for role, column in schema["roles"].items()]
    columns = [repr(c) if role == c else f"{c!r} ({role})" for role, c in roles]
    sentences = [f"The data were read from the columns {', '.join(columns)}."]
    sentences += [_METHODS[code] for code in schema["conversions"] if code in _METHODS]
    return " ".join(sentences)


def _format_repeated_control(consequence: str, rows: object) -> str:
    return (
        f"A control arm is repeated in {rows}, so {consequence}. If the patients differ, use "
        f"{Option('shared_control', 'separate')}."
    )


def _format_means(measure: str, is_default: bool) -> str:
    name = {"smd": "Hedges' g"}.get(measure, f"the {MEASURES[measure].effect_name}")
    advice = f" If the studies measure on different scales, use {Option('measure', 'smd')}."
    return f"y is {name}, treated against control.{advice if is_default else ''}"


def _format_logrank(is_hazard_ratio: bool) -> str:
    advice = f" If these are not times to an event, use {Option('measure', 'or')}."
    return f"y is (O - E) / V, and se is 1 / √V.{advice if is_hazard_ratio else ''}"


def _format_proportion(denominator: int) -> str:
    name = {1: "proportion", 100: "percentage"}.get(denominator, f"number per {denominator:,}")
    return f"events is n times the {name}."


def _format_swap(is_file_swapped: bool) -> str:
    remark = "" if is_file_swapped else " The estimates in the file are not swapped."
    return (
        "The review swaps events and non-events, and so does this analysis: it counts the patients "
        f"without the event.{remark}"
    )


def _format_time_labels(times: Mapping[str, float], unit: str | None) -> str:
    listed = join_items([f"{label!r} is {time:.4g}" for label, time in times.items()], limit=5)
    return f"In time{f', in units of one {unit}' if unit else ''}, {listed}."


def _format_interval(levels: Sequence[float]) -> str:
    percentages = " or ".join(f"{level:g}%" for level in levels)
    return f"se comes from the width of the interval, taken as a {percentages} normal one."


MESSAGES: Catalog = {
    # Files
    "encoding": lambda encoding: (
        f"The text was read as {encoding}. If names look wrong, use {Option('encoding', 'NAME')}."
    ),
    "sheet": "Sheet: {name}.",
    "settings_file": "The review's settings are from {name}.",
    "no_header": "The file has no header; its one column is y.",
    "header_row": "The header is row {row}; the rows above it are not data.",
    "empty_rows": "Empty rows between the values were skipped: {count:,}.",
    "hidden_rows": "Rows that the workbook hides are read like the others: {rows}.",
    # Cells
    "percent_cells": lambda columns, value: (
        f"In {quote_names(columns)}, a cell shown as 50% is read as {value:g}."
    ),
    "thousands": "In {column}, the mark in {example} separates thousands.",
    "value_codes": "{column} is read by the numbers behind its labels.",
    "missing_code": "The column {column} is {value:g} in {rows}, " + _IF_MISSING,
    # Columns
    "renamed_columns": _format_roles,
    "unused_columns": _format_unused,
    "renamed_covariate": "The table's own column {column!r} is called {name} in formulas.",
    "covariate_missing_code": "The column {column} holds {value:g}, " + _IF_MISSING,
    "categorical_covariate": "{column} is read as categories, not numbers, because of {rows}.",
    "similar_levels": lambda column, levels: (
        f"In {column}, these look alike but are kept apart: {quote_names(levels, 10)}."
    ),
    # Rows
    "row_filter": _format_filter,
    "excluded_rows": _format_exclusion,
    "outcome": "Outcome: {name}.",
    "possible_total": "Kept, though it is the sum of the rows above: {rows}.",
    "not_total": "Kept, as its numbers are not those of a total: {rows}.",
    "qualifier": lambda column, role, topic: (
        f"The column {column} may mark {topic}, and is not applied; "
        f"{Option('columns', {role: 'NAME'})} names a column to apply."
    ),
    "exclusion_comment": lambda column, rows: (
        f"The column {column} mentions excluding {rows}; {Option('where')} does that."
    ),
    "repeated_rows": "These rows repeat others, and so count twice: {rows}.",
    "shared_control": "A control arm may be shared by {rows} and another row of the same study. "
    "Unless it was divided among them, its patients count twice; between estimates from arms of "
    "equal size, rho is about 0.5.",
    "combine_control": partial(
        _format_repeated_control, "their treated arms are combined and it counts once"
    ),
    "covariance_control": partial(
        _format_repeated_control, "their estimates have the covariance that it induces"
    ),
    "split_control": partial(_format_repeated_control, "it is divided among them"),
    "covariances": lambda columns: (
        f"The covariances of each study's estimates come from {', '.join(map(repr, columns))}."
    ),
    # Conversions
    "combined_arms": "Several arms on one side of the comparison are combined: {rows}.",
    "reverse": "The direction of the effect is reversed in {rows}.",
    "sd_is_se": "The SDs are read as standard errors in {rows}.",
    "medians": "Means and SDs are estimated from medians, assuming normal data, in {rows}. The "
    "column from_median marks them.",
    "change_scores": "Means and SDs are of the change from baseline, with the correlation "
    "{correlation}.",
    "final_values": lambda: (
        f"The final values are used; for changes from baseline, state {Option('correlation')}."
    ),
    "time_units": "Person-time is converted to {unit}s by the column {column}.",
    "follow_up": lambda is_per_patient: (
        f"Person-time is {'the follow-up times n' if is_per_patient else 'read as it stands'}."
    ),
    "design_effect": lambda rows: (
        f"Adjusted for clustering by the design effect: {rows}. If the numbers are adjusted "
        f"already, use {Option('columns', {'icc': 'none'})}."
    ),
    "adjusted_counts": "Fractional counts are taken as effective sample sizes: {rows}.",
    # Arms
    "arms": lambda treated, control: (
        f"Treated arm: {quote_names(treated, 5)}; control arm: {quote_names(control, 5)}."
    ),
    "arm_columns": lambda treated, control: (
        f"Treated arm: {', '.join(treated)}; control arm: {', '.join(control)}."
    ),
    "reversed_rows": "Reversed, as the control comes first: {rows}.",
    "pooled_treatments": lambda count, column: (
        f"Pooled over {count} values of {column}; {Option('where')} takes one."
    ),
    "unnamed_rows": "These rows have no study name, so each is read as a separate study: {rows}. "
    "If one continues the study above it, repeat that name; if it is a pooled result, remove it.",
    "continued_study": "A row with no study name was taken to continue the study above it.",
    "independent_before_after": "Before and after are taken as two independent arms, so the "
    "errors assume no correlation between them, and are too large if there is one.",
    # Effect sizes
    "log_transform": "{column} holds ratios; y is their natural log.",
    "possible_ratios": lambda column: (
        f"The column {column} is pooled untransformed, though it is positive and lies around 1. If "
        f"it holds ratios, use {Option('scale', 'ratio')}."
    ),
    "interval": _format_interval,
    "asymmetric_intervals": "These intervals are far from symmetric: {rows}.",
    "unknown_sigma": "There are no standard errors, so all rows share one unknown sigma.",
    "arm_difference": "y is the difference between the arms, treated minus control.",
    "fisher_z": "y is Fisher's z of the correlation.",
    "means": _format_means,
    "one_mean": "y is each study's mean, and se is SD / √n.",
    "logrank": _format_logrank,
    "proportion": _format_proportion,
    "events_per_time": lambda: (
        f"Events are counted per person-time; for risks, use {Option('measure', 'or')}."
    ),
    "events_per_person": lambda measure: (
        f"Events are counted per person; for rates, use {Option('measure', measure)}."
    ),
    "estimates_preferred": lambda column, measure: (
        f"{column} is pooled, as the arms' numbers cannot give it. To fit those instead, use "
        f"{Option('measure', measure)}."
    ),
    "reported_measure": lambda column, measure: (
        f"{column} holds the {MEASURES[measure].display_name}; to fit the counts on "
        "that measure, use "
        f"{Option('measure', measure)}."
    ),
    # Networks
    "merged_spellings": lambda role, spellings: (
        f"Names that differ only in case, spacing or hyphens are read as one {role}: "
        f"{join_items([' and '.join(map(repr, names)) for names in spellings])}."
    ),
    "merged_arms": "An arm that several rows of one study repeat counts once: {rows}.",
    "repeated_treatments": "These are read as separate arms of one study on the same treatment: "
    "{rows}.",
    "arms_preferred": lambda column: (
        f"The arms' numbers are used; for the contrasts, use {Option('columns', {'y': column})}."
    ),
    "pair_contrasts": "{column} is read as {arm} against {comparator}.",
    "baseline_contrasts": "{column} is read as each treatment against its study's baseline row.",
    "network_times": lambda column, measure: (
        f"{column} is read as {"each study's follow-up" if measure == 'hr' else 'person-time'}, "
        f"for {MEASURES[measure].display_name}s; for odds ratios, use {Option('measure', 'or')}."
    ),
    "network_means": lambda: (
        "Effects are mean differences. If the studies measure on different scales, use "
        f"{Option('measure', 'smd')}."
    ),
    # Reviews
    "review_arms": "In this review, the treated arm is {treated!r} and the control {control!r}.",
    "review_measure": lambda measure: (
        f"The measure is the review's own, the {MEASURES[measure].display_name}."
    ),
    "swapped_events": _format_swap,
    "unpooled": "The review itself does not pool these studies.",
    # Visits and series
    "wide_visits": lambda columns: (
        f"One row per subject; the visits are {quote_names(columns, 8)}."
    ),
    "excluded_subjects": lambda subjects: (
        f"Left out, as subjects with no y at all: {quote_names(subjects, 10)}."
    ),
    "event": "y is 1 where {column} is {event!r}, and 0 elsewhere.",
    "baseline": "The first measurement is the fixed term {name}, and not a visit.",
    "reference_arm": "{level!r} is the reference arm wherever the formula names {column}.",
    "time_in_days": "time is in days.",
    "time_origin": "time is in {unit} since {origin}.",
    "time_labels": _format_time_labels,
    "repeated_times": "Kept as further measurements at the same time: {rows}.",
    "restarting_ids": "The ids also start again in each {column}.",
    "joined_times": lambda columns: f"Read time from {quote_names(columns)} together.",
    "unordered_series": "The rows are not in rising order of {column}. They are taken in the "
    'table\'s order, so "before" means higher up.',
}
