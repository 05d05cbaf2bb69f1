"""The warnings on an outcome's data and on each of its results."""

from collections.abc import Iterator

from dpzoo.models.measures import get_measure_key
from dpzoo.models.messages import Diagnostic

from .outcome_section import get_result_name
from .results import OutcomeResults, Result


def list_data_warnings(outcome: OutcomeResults) -> list[str]:
    """Return the warnings on reading the data, as sentences."""
    return list(map(_format_sentence, _iter_data_warnings(outcome)))


def list_result_warnings(result: Result) -> list[str]:
    """Return the warnings on `result`, then the errors of its refit without high-risk studies."""
    texts = list(map(str, _list_fit_diagnostics(result)))
    if remaining := result.without_high_risk:
        errors = [item for item in _list_fit_diagnostics(remaining) if item.severity == "error"]
        texts += [f"Without the high-risk studies: {item}" for item in errors]
    return texts


def merge_warnings(outcome: OutcomeResults, warnings: list[list[str]]) -> list[str]:
    """State each warning once, after the names of the results that have it."""
    names_by_text: dict[str, list[str]] = {}
    for result, texts in zip(outcome.results, warnings, strict=True):
        for text in texts:
            names_by_text.setdefault(text, []).append(get_result_name(outcome, result))
    return [
        text if len(names) == len(warnings) else f"{'; '.join(names)}: {text}"
        for text, names in names_by_text.items()
    ]


def _iter_data_warnings(outcome: OutcomeResults) -> Iterator[Diagnostic]:
    """Yield the reader's warnings, except those that the analysis by subgroup resolves."""
    source, table = outcome.source, outcome.results[0].rows.table
    key = get_measure_key(outcome.results[0].measure)
    is_assumed = key == "hr" and (table.schema or {})["layout"] == "logrank"
    if key in ("ratio", "effect") or (is_assumed and not source.settings.get("measure")):
        yield Diagnostic("warning", "reviews.unnamed_measure", {"key": key})
    resolved = {"reading.unpooled"}
    if not any(result.data.is_nested for result in outcome.results):
        resolved |= {"reading.shared_control", "reading.repeated_rows"}
    for note in table.notes:
        is_unaffected = note.code == "reading.row_filter" and note.fields["is_one_outcome"]
        if note.severity != "note" and note.code not in resolved and not is_unaffected:
            yield note


def _list_fit_diagnostics(result: Result) -> list[Diagnostic]:
    """Return the warnings of the fits that `result` reports, the most consequential first."""
    if not result.is_estimable:
        return []
    if result.is_single_study:  # its interval is not the posterior's
        is_corrected = result.model.likelihood.classical_estimates[0].corrected.any()
        flags = {"corrected_study": is_corrected, "several_rows": result.data.is_nested}
        return [Diagnostic("warning", f"reviews.{name}") for name in flags if flags[name]]
    table_notes = set(map(str, result.rows.table.notes))
    return [item for item in result.findings.diagnostics if str(item) not in table_notes]


def _format_sentence(note: Diagnostic) -> str:
    """Capitalize the first word of `note`, unless it may be the name of a column."""
    first_word, space, rest = str(note).partition(" ")
    is_column_name = first_word not in ("the", "these", "row", "rows", "means", "before")
    return f"{first_word if is_column_name else first_word.capitalize()}{space}{rest}"
