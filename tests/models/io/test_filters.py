"""The row counts that `where` reports."""

import pytest
from reading_support import get_notes

STUDIES = "study,y,se,risk,outcome\n" + "\n".join(
    ["A,1,1,low,pain", "B,2,1,,pain", "C,3,1,none,pain", "A,4,1,high,sleep", "B,4,1,low,sleep"]
)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("risk!=low", ("note", 1, 1)),
        ("risk!=high", ("warning", 0, 1)),
        (["risk=low", "risk=none"], ("note", 1, 0)),
    ],
)
def test_where_counts_rows_of_the_selected_outcome(read_text, where, expected):
    note = get_notes(read_text(STUDIES, where=where, outcome="pain"))["row_filter"]
    assert (note.fields["row_count"], note.fields["blank_count"]) == (3, 1)
    assert (
        note.severity,
        note.fields["removed_count"],
        note.fields["kept_blank_count"],
    ) == expected


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("risk", ("Low", "low", "High"), [1, 2]),
        ("dose", ("1", "1.0", "10"), [1, 2]),
        ("genotype", ("Aa", "aa", "AA"), [1]),
        ("analysis", ("1.1", "1.10", "2"), [1]),
    ],
)
def test_where_matches_every_spelling_of_a_value(read_text, column, values, expected):
    rows = " // ".join(f"S{y},{y},1,{value}" for y, value in enumerate(values, 1))
    table = read_text(f"study,y,se,{column} // {rows}", where=f"{column}={values[0]}")
    assert list(table["y"]) == expected
