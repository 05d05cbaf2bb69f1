"""Files of statistical packages, and the metadata of workbooks."""

import pandas as pd
import pyreadstat
import pytest
from openpyxl import Workbook
from reading_support import get_notes

from dpzoo.models.errors import InputError
from dpzoo.models.io.api import read

TRIAL = pd.DataFrame(
    {
        "id": [1.0, 1, 2, 2, 2],
        "visit": [1.0, 2, 1, 2, 3],
        "arm": [1.0, 1, 2, 2, 2],
        "y": [0.0, 3, 10, 4, 99],
    }
)
LABELS = {
    "visit": {1: "Baseline", 2: "Week 4", 3: "Week 12"},
    "arm": {1: "drug", 2: "placebo"},
    "y": {0: "no pain", 10: "worst", 99: "Refused"},
}
ROWS = [["study", "y", "se"], ["A", -1, 1], ["B", 2, 1], ["C", 5, 1]]


def save_workbook(tmp_path, change, rows=ROWS):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_replace_codes(tmp_path, kind):
    path = tmp_path / f"trial.{kind}"
    getattr(pyreadstat, f"write_{kind}")(TRIAL, str(path), variable_value_labels=LABELS)
    assert read(path, drop_unusable=True)[["subject", "time", "y", "arm"]].to_dict("list") == {
        "subject": ["1", "1", "2", "2"],
        "time": [0, 4, 0, 4],
        "y": [0, 3, 10, 4],
        "arm": ["drug", "drug", "placebo", "placebo"],
    }


def test_non_numeric_labels_fall_back_to_codes(tmp_path):
    labels = {"visit": {1: "first", 2: "second", 3: "third"}, "y": {0: "well", 1: "ill"}}
    path = tmp_path / "trial.sav"
    pyreadstat.write_sav(TRIAL.assign(y=[0.0, 1, 1, 0, 0]), str(path), variable_value_labels=labels)
    assert read(path)[["time", "y"]].T.to_numpy().tolist() == [[1, 2, 1, 2, 3], [0, 1, 1, 0, 0]]


def test_sas_transport_and_parquet_are_read(tmp_path):
    pyreadstat.write_xport(TRIAL, str(tmp_path / "trial.xpt"))
    TRIAL.to_parquet(tmp_path / "trial.parquet")
    for name in ("trial.xpt", "trial.parquet"):
        assert list(read(tmp_path / name)["y"]) == list(TRIAL["y"])


@pytest.mark.parametrize("kind", ["dta", "sav", "sas7bdat", "xpt", "parquet", "zip"])
def test_damaged_file_is_rejected(get_causes, kind):
    assert "invalid_file" in get_causes("y,se // 1,1" * 50, name=f"table.{kind}")


def test_hidden_sheet_is_read_only_by_name(tmp_path):
    def hide_sheet(book):
        current = book.create_sheet("Current")
        for row in ROWS[:3]:
            current.append(row)
        book.active = current
        book["Sheet"].sheet_state = "hidden"

    path = save_workbook(tmp_path, hide_sheet)
    assert (len(read(path)), len(read(path, sheet="Sheet"))) == (2, 3)


def test_hidden_row_gives_a_warning(tmp_path):
    path = save_workbook(
        tmp_path, lambda book: setattr(book.active.row_dimensions[4], "hidden", True)
    )
    assert get_notes(read(path))["hidden_rows"].fields["rows"].numbers == (4,)


def test_merged_cell_fills_its_rows(tmp_path):
    rows = [["subject", "time", "y"], ["A", 0, 1], [None, 1, 2], [7, 0, 3], [None, 1, 4]]
    path = save_workbook(
        tmp_path, lambda b: [b.active.merge_cells(c) for c in ("A2:A3", "A4:A5")], rows
    )
    assert list(read(path)["subject"]) == ["A", "A", "7", "7"]


def test_unsaved_formulas_are_rejected(tmp_path):
    with pytest.raises(
        InputError, match="B3", check=lambda error: error.code == "unsaved_formulas"
    ):
        read(save_workbook(tmp_path, lambda book: book.active.cell(3, 2, "=LN(0.5)")))
