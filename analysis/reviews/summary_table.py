"""The summary-of-findings table as text: a row for each result, with lettered footnotes."""

import math
from collections.abc import Iterator, Sequence

from dpzoo.models.measures import Measure, get_measure_key
from dpzoo.models.number_format import format_decimals, format_significant, get_exponent

from ..diagnostics.asymmetry import MIN_STUDIES
from ..formatting.display import (
    capitalize_first,
    format_count,
    format_p_value,
    format_percent,
)
from ..html.grid import GridColumn, GridRow
from ..plots.columns import IntervalFormatter
from .records import (
    RELATIVE_RISK_REDUCTION,
    STANDARDIZED_DIFFERENCE,
    Record,
)
from .results import Interval, OutcomeResults, Result

_ABBREVIATED_MEASURES = {
    "OR": "odds ratio",
    "RR": "risk ratio",
    "HR": "hazard ratio",
    "RD": "risk difference",
    "MD": "mean difference",
    "SMD": "standardised mean difference",
}
_GRADE = "Evidence for GRADE"


def build_columns(prob: float) -> list[GridColumn]:
    return [
        ("", "Outcome", 18),
        ("", "Participants (studies)", 8),
        ("", f"Relative effect or difference ({format_percent(prob)} interval)", 11),
        ("", "Absolute effect per 1,000", 14),
        (_GRADE, "Heterogeneity", 10),
        (_GRADE, "Prediction interval", 9),
        (_GRADE, "Risk of bias", 12),
        (_GRADE, "Imprecision; small-study effects", 11),
        ("", "Certainty (GRADE)", 7),
    ]


def describe_columns(records: Sequence[Record], has_judgements: bool) -> list[str]:
    """Return the paragraphs that define the terms in the table of `records`."""
    measures = {record["measure"] for record in records if "estimate" in record}
    names = [f"{key}, {name}" for key, name in _ABBREVIATED_MEASURES.items() if name in measures]
    names += ["CrI, credible interval of a pooled effect", "CI, confidence interval of one study"]
    paragraphs = [f"{'; '.join(names)}."]
    if any("control_per_1000" in record for record in records):
        paragraphs[0] += (
            " An absolute effect is at the control arms' median risk (their overall risk, if that "
            "is 0), or at a risk marked as assumed; its interval takes that risk as known."
        )
    paragraphs[0] += (
        " I² and p are from Cochran's Q, and SD is the between-study SD, on the log scale for "
        "ratios. The prediction interval is for the true effect in a new study."
    )
    risk_of_bias = "" if has_judgements else " The file has no risk-of-bias judgements."
    return [
        *paragraphs,
        "OIS, optimal information size: the participants that one trial needs for 80% power to "
        f"detect a relative risk reduction of {RELATIVE_RISK_REDUCTION:.0%}, or a difference of "
        f"{STANDARDIZED_DIFFERENCE} SD. Funnel asymmetry is tested from {MIN_STUDIES} studies "
        f"on, counting only those with events.{risk_of_bias} Indirectness cannot be read from the "
        "data. The certainty of the evidence is left for the reviewer to judge.",
    ]


def create_formatter(measure: Measure, intervals: Sequence[Interval]) -> IntervalFormatter:
    """Format a column. A difference in its own units gains a decimal, to check against a paper."""
    formatter = IntervalFormatter(measure, intervals)
    formatter.decimals += not measure.prior_mean_sd and not measure.is_transformed
    return formatter


def _format_values(result: Result, interval: Interval) -> list[str]:
    """Format `interval` with the decimals of the result's own effect, as its forest plot does."""
    return list(map(create_formatter(result.measure, [result.effect]).format_value, interval))


def format_sd(sd: float) -> str:
    """Format a between-study SD to two significant digits, or as "" if it is NaN."""
    return "" if math.isnan(sd) else format_decimals(sd, 1 - get_exponent(sd) if sd else 0)


def format_effect(result: Result) -> list[str]:
    """Return two lines, as in "RR 0.62" and "CrI 0.50 to 0.77"."""
    if not result.is_estimable:
        return ["Not estimable"]
    key = get_measure_key(result.measure).upper()
    name = key if key in _ABBREVIATED_MEASURES else capitalize_first(result.measure.display_name)
    estimate, lower, upper = _format_values(result, result.effect)
    return [f"{name} {estimate}", f"{'CI' if result.is_single_study else 'CrI'} {lower} to {upper}"]


def format_part_name(result: Result) -> str:
    """Name a subgroup, or a study that is not pooled."""
    if result.level == "study":
        return ": ".join(filter(None, [result.subgroup, result.fit.unit_labels[0]]))
    return result.subgroup or "No subgroup"


def iter_outcome_rows(
    outcome: OutcomeResults,
    records: Sequence[Record],
    warnings: Sequence[Sequence[str]],
    data_warnings: Sequence[str],
    anchor: str,
) -> Iterator[GridRow]:
    """Yield the outcome's row and one for each part. `records` and `warnings` are by result."""
    title, results = [outcome.source.name], outcome.results
    cells = list(map(_format_cells, results, records, strict=True))
    if any(note.code == "reading.swapped_events" for note in results[0].rows.table.notes):
        title.append("Participants without the event")
    if test := outcome.test_subgroups():
        title.append(f"Subgroup differences: {_format_p_value(test.p_value)}")
    has_one_row = bool(outcome.overall) or len(results) == 1
    if has_one_row:
        title[1:1] = filter(None, [results[0].subgroup])
        yield GridRow([title, *cells[0]], "main", anchor, [*data_warnings, *warnings[0]])
    else:
        kind = "by subgroup" if outcome.source.pools_subgroups else "each study alone"
        yield GridRow(
            [title, [f"Not pooled overall, as in the review: {kind}"]],
            "main",
            anchor,
            data_warnings,
        )
    for index in range(has_one_row, len(results)):
        name = [format_part_name(results[index])]
        yield GridRow([name, *cells[index]], "part", "", warnings[index])


def _format_cells(result: Result, record: Record) -> list[list[str]]:
    studies = f"({format_count(record['studies'], 'study', 'studies')})"
    participants = "Not given"
    if "participants" in record:
        participants = (
            f"{'≥ ' if record['participants_is_minimum'] else ''}{record['participants']:,}"
        )
    prediction = []
    if result.has_heterogeneity:
        _, *limits = _format_values(result, result.summarize_effect("theta_new"))
        prediction = [" to ".join(limits)]
    return [
        [participants, studies],
        format_effect(result) if result.is_estimable else [record["reason"]],
        _format_absolute_effect(result, record),
        _format_heterogeneity(record),
        prediction,
        _format_risk_of_bias(result, record),
        _format_imprecision(result, record),
        [],
    ]


def _format_p_value(p_value: float) -> str:
    return format_p_value(p_value).replace(" ", "\N{NO-BREAK SPACE}")


def _format_per_1000(value: float) -> str:
    """Round to an integer, but keep two digits of a number that would otherwise be under 10."""
    return f"{value:,.0f}" if value >= 9.95 else format_significant(round(value, 3), 2)


def _format_absolute_effect(result: Result, record: Record) -> list[str]:
    def format_change(column: str) -> str:
        text = _format_per_1000(abs(record[column]))
        direction = "fewer" if record[column] < 0 else "more"
        return text if text == "0" else f"{text}\N{NO-BREAK SPACE}{direction}"

    lines = []
    if "absolute_per_1000" in record:
        limits = f"({format_change('absolute_lower')} to {format_change('absolute_upper')})"
        lines = [format_change("absolute_per_1000"), limits]
    elif (
        result.measure.is_ratio and result.is_estimable and get_measure_key(result.measure) != "rom"
    ):
        lines = ["Not estimable" if "control_per_1000" in record else "No control risk given"]
    if "control_per_1000" in record:
        unit = " units of person-time" if get_measure_key(result.measure) == "irr" else ""
        source = "Assumed" if record["is_risk_assumed"] else "Control"
        lines.append(f"{source}: {_format_per_1000(record['control_per_1000'])} per 1,000{unit}")
    return lines


def _format_heterogeneity(record: Record) -> list[str]:
    if "i2" not in record:
        return []
    lines = [f"I² {record['i2']:.0f}%, {_format_p_value(record['q_p_value'])}"]
    if "between_study_sd" in record:
        lines.append(f"SD {format_sd(record['between_study_sd'])}")
    return lines


def _format_risk_of_bias(result: Result, record: Record) -> list[str]:
    if "high_risk_studies" not in record:
        return []
    high_count, unjudged_count = record["high_risk_studies"], record["unjudged_studies"]
    if unjudged_count == record["studies"]:
        return [f"{unjudged_count} unjudged"]
    lines = [f"{high_count} of {record['studies']} at high risk"]
    if result.without_high_risk and not math.isnan(record.get("high_risk_weight", math.nan)):
        lines[0] += f" ({record['high_risk_weight']:.0f}% of weight)"
    if unjudged_count:
        lines.append(f"{unjudged_count} unjudged")
    if result.without_high_risk:
        lines.append(f"Without high risk: {', '.join(format_effect(result.without_high_risk))}")
    return lines


def _format_imprecision(result: Result, record: Record) -> list[str]:
    lines = []
    if "includes_no_effect" in record:
        verb = "includes" if record["includes_no_effect"] else "excludes"
        lines.append(f"Interval {verb}\N{NO-BREAK SPACE}{result.measure.null_value}")
    if record["events"] is not None:
        lines.append(format_count(record["events"], "event"))
    if (size := record.get("optimal_information_size")) and "participants" in record:
        if record["participants"] >= size:
            lines.append(f"Meets OIS of {size:,}")
        else:
            lines.append(f"{'' if record['participants_is_minimum'] else 'Below '}OIS of {size:,}")
    if "asymmetry_p_value" in record:
        lines.append(f"Funnel asymmetry: {_format_p_value(record['asymmetry_p_value'])}")
    return lines
