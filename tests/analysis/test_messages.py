"""Remedies are data, and each interface spells them in its own syntax."""

import pickle

import pytest

import dpzoo as dz
from dpzoo.analysis.messages import format_for_cli
from dpzoo.models.messages import Diagnostic, Option, Remedy, use_formatter


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (Option("sheet"), "sheet=", "--sheet"),
        (Option("family", "count"), "family='count'", "--family count"),
        (Option("drop_unusable", True), "drop_unusable=True", "--drop-unusable"),
        (Option("columns", {"y": "log OR"}), "columns={'y': 'log OR'}", "--column 'y=log OR'"),
        (Option("where", ["a=1", "b=2"]), "where=['a=1', 'b=2']", "--where a=1 --where b=2"),
    ],
)
def test_option_is_formatted_for_each_interface(option, keyword, flag):
    with use_formatter(format_for_cli):
        assert str(option) == flag
    assert str(option) == keyword


def test_input_error_keeps_code_and_remedies_across_processes():
    remedies = [Remedy({"family": "count"}, "for counts"), Remedy({"family": "normal"})]
    error = pickle.loads(pickle.dumps(dz.InputError("y is ambiguous", code="a", remedies=remedies)))
    assert (error.code, error.remedies) == ("a", tuple(remedies))
    assert str(error) == "y is ambiguous. Use family='count' for counts, or family='normal'"


def test_stored_diagnostic_keeps_its_text():
    assert str(Diagnostic.from_text("note", "a {brace}")) == "a {brace}"


ROWS, COLUMN = {"rows": "row 2 (a)"}, {"column": "dose"}
FILTER = {"conditions": ["a=1"], "columns": ["a"], "row_count": 5, "is_one_outcome": False}
READING_WARNINGS = {
    **dict.fromkeys(("hidden_rows", "repeated_rows", "repeated_treatments", "medians"), ROWS),
    **dict.fromkeys(("possible_total", "asymmetric_intervals", "shared_control"), ROWS),
    **dict.fromkeys(("combine_control", "covariance_control", "split_control"), ROWS),
    "unpooled": {},
    "independent_before_after": {},
    "possible_ratios": COLUMN,
    "exclusion_comment": COLUMN | ROWS,
    "missing_code": COLUMN | ROWS | {"value": -99},
    "covariate_missing_code": COLUMN | {"value": -99},
    "qualifier": COLUMN | {"role": "reverse", "topic": "reversed scales"},
    "swapped_events": {"is_file_swapped": True},
    "merged_spellings": {"role": "treatment", "spellings": [["a", "A"]]},
    "row_filter": FILTER | dict.fromkeys(("removed_count", "blank_count", "kept_blank_count"), 0),
}


@pytest.mark.parametrize("name", READING_WARNINGS)
def test_reading_warning_is_a_capitalized_sentence(name):
    text = str(Diagnostic("warning", f"reading.{name}", READING_WARNINGS[name]))
    assert text[0].isupper() and text.endswith(".")
