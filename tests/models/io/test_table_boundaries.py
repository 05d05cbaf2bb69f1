"""Titles, stacked tables and stray quotes, none of which may lose a row or change its meaning."""

import pytest

INTERVALS = "study,{},Lower,Upper // A,1,0,2 // B,2,-1,5"


@pytest.mark.parametrize(
    ("text", "z"),
    [
        (",,90% CI, // " + INTERVALS.format("MD"), 1.6449),
        ("Differences with 99% confidence intervals // " + INTERVALS.format("MD"), 2.5758),
        (INTERVALS.format("MD (90% confidence interval)"), 1.6449),
        (INTERVALS.format("MD (CI 90%)"), 1.6449),
        ("Trials with over 60% confirmed cases // " + INTERVALS.format("MD"), 1.96),
    ],
)
def test_confidence_level_is_read_from_a_title_or_heading(read_text, text, z):
    assert read_text(text)["se"][0] == pytest.approx(1 / z, rel=1e-4)


@pytest.mark.parametrize(
    "middle",
    [
        "B,2,1 //  // study,year,y,se // C,2001,3,1",
        "not reported // B,2,1 // study,y,se // C,3,1",
    ],
)
def test_stacked_tables_keep_every_row(read_text, middle):
    assert list(read_text(f"study,y,se // A,-1,1 // {middle}")["y"]) == [-1, 2, 3]


def test_each_stacked_table_has_its_own_order_of_arms(read_text):
    header = "study,Events,Total,Events,Total"
    first = f"Death // ,Treatment,,Control, // {header} // A,1,10,2,20"
    second = f"Stroke // ,Control,,Treatment, // {header} // A,5,20,6,10"
    table = read_text(f"{first} // {second}", outcome="Stroke")
    assert table.values.tolist() == [["A", 6, 10, 5, 20]]


@pytest.mark.parametrize("rows", ['"A,1,2 // "B",3,4', 'A,1,2 // ",3,4 // B,1,1 // ",2,2'])
def test_stray_quotes_that_join_rows_are_rejected(get_causes, rows):
    assert get_causes(f"study,y,se // {rows} // C,5,6") == ["invalid_file"]


def test_quoted_comment_may_have_several_lines(read_text):
    assert len(read_text('study,y,se,note // A,1,2,"doses 5,10\n20 mg" // B,3,4,')) == 2
