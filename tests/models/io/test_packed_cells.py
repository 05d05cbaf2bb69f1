"""Cells that hold two quantities."""

import pytest


@pytest.mark.parametrize(
    ("header", "row", "extra_heading", "extra_cell"),
    [
        ("events,n", "3,50", "M/F", "20/30"),
        ("cases,total", "3,50", "Smokers n/N", "20/50"),
        ("correlation,n", "0.3,50", "M/F", "20/30"),
        ("mean,sd,n", "4,1,50", "Age mean (SD)", "61 (9)"),
        ("n,Mean (SD)", "50,4 (1)", "M/F", "20/30"),
    ],
)
def test_descriptive_column_does_not_replace_results(
    read_text, header, row, extra_heading, extra_cell
):
    expected = read_text(f"study,{header} // A,{row}")
    table = read_text(f"study,{header},{extra_heading} // A,{row},{extra_cell}")
    assert table.drop(columns=extra_heading).equals(expected)


@pytest.mark.parametrize(
    ("heading", "quantity", "expected"),
    [
        ("events/total", "n", 50),
        ("positive/negative", "n", 53),
        ("dead/alive", "n", 53),
        ("responders/non-responders", "n", 53),
        ("events/person-years", "time", 50),
    ],
)
def test_heading_names_the_denominator(read_text, heading, quantity, expected):
    assert read_text(f"study,{heading} // A,3/50")[quantity][0] == expected
    table = read_text(f"study,Control {heading},Treatment {heading} // A,4/60,3/50")
    assert (table["events_t"][0], table[f"{quantity}_t"][0]) == (3, expected)
