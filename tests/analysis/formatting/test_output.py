"""Tables as terminal text and CSV files."""

import csv
import math

import pandas as pd

from dpzoo.analysis.formatting.output import format_cell, format_text_table, write_csv


def test_write_csv_escapes_formulas(tmp_path):
    names = ["=1+1", "+cmd", "-x", "@a", " =2", "-1.5", "王 2019", "plain"]
    write_csv(pd.DataFrame({"=head": names, "y": -1.25}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        texts, values = zip(*csv.reader(file), strict=True)
    assert texts == ("'=head", "'=1+1", "'+cmd", "'-x", "'@a", "' =2", "-1.5", "王 2019", "plain")
    assert set(values[1:]) == {"-1.25"}


def test_write_csv_keeps_every_digit_and_leaves_missing_values_empty(tmp_path):
    frame = pd.DataFrame({"n": range(5), "y": [0.1 + 0.2, 1.0, math.nan, 1e-7, -math.inf]})
    write_csv(frame, tmp_path / "t.csv")
    expected = ["n,y", "0,0.30000000000000004", "1,1.0", "2,", "3,1e-07", "4,-inf"]
    assert (tmp_path / "t.csv").read_text().splitlines() == expected


def test_text_table_aligns_wide_characters_and_drops_control_characters():
    frame = pd.DataFrame({"study": ["王王", "a\x1b\nb"], "y": [10.5, math.nan]})
    assert format_text_table(frame).splitlines() == [
        "study     y",
        "-----  ----",
        "王王   10.5",
        "a b",
    ]


def test_cell_has_no_negative_zero_or_needless_exponent():
    values = [-0.0, 1.1803e-5, 9999.7, 123456.7, -2.5e-12]
    assert list(map(format_cell, values)) == ["0", "0.0000118", "10000", "123457", "-2.5e-12"]
