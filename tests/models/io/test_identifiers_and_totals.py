"""Distinct studies and subjects stay distinct, and no study is mistaken for a total."""

import pytest
from reading_support import get_notes, list_remedies

from dpzoo.models.errors import InputError
from dpzoo.models.io.api import read

TRIALS = "study,ai,n1i,ci,n2i // A,20,500,38,505 // B,1,90,5,88 // C,180,3500,195,3490 // "
ESTIMATES = "study,y,se // A,0.1,0.1 // B,0.2,0.1 // C,0.1,0.1 // "


def visits(column, times=(0, 4)):
    rows = (
        f"{subject},{level},{time + late * times[0]},{subject + time}"
        for late, level in enumerate("ab")
        for subject in (1, 2, 3)
        for time in times
    )
    return "\n".join([f"subject,{column},day,y", *rows])


@pytest.mark.parametrize(
    "text",
    [
        TRIALS + "TOTAL,210,5000,221,4990",
        TRIALS + "Total,2,50,2,49",
        TRIALS + "Damson,201,4090,238,4083",
        ESTIMATES + "D,0.4,0.3",
        ESTIMATES + "Total,0.9,0.5",
    ],
)
def test_study_is_kept_unless_label_and_numbers_show_a_total(read_text, text):
    assert len(read_text(text)) == 4


def test_trial_named_total_is_kept_above_a_total(read_text):
    table = read_text(TRIALS + "TOTAL,210,5000,221,4990 // Total,411,9090,459,9073")
    assert list(table["study"]) == ["A", "B", "C", "TOTAL"]


@pytest.mark.parametrize("text", [TRIALS + "Total,199,4000,230,4000", ESTIMATES + "Overall,3,1"])
def test_inconsistent_total_is_rejected(read_text, get_causes, text):
    assert (5, "study", "ambiguous_total") in get_causes(text)
    assert len(read_text(text, drop_unusable=True)) == 3


@pytest.mark.parametrize(("column", "times"), [("arm", (0, 4)), ("site", (1, 9)), ("farm", (0, 4))])
def test_restarting_ids_need_a_stratum(read_text, get_error, column, times):
    text = visits(column, times)
    assert {"columns": {"within": column}} in list_remedies(get_error(text))
    table = read_text(text, columns={"within": column})
    assert table["subject"].nunique() == 6 and set(table[column]) == {"a", "b"}
    assert read_text(text, columns={"within": "none"})["subject"].nunique() == 3


def test_crossover_keeps_its_subjects(read_text):
    assert read_text(visits("arm", (10, 11)))["subject"].nunique() == 3


def test_corrupt_subject_names_are_rejected(get_causes):
    assert (3, "subject", "corrupt_text") in get_causes(
        "subject,time,y // ??,0,1 // ??,0,2 // Li,0,3"
    )


@pytest.mark.parametrize("names", [["佐藤", "鈴木", "高橋", "加藤", "後藤"], ["さあ", "さく"]])
def test_names_stay_distinct_in_any_encoding(tmp_path, names):
    path = tmp_path / "visits.csv"
    rows = "".join(f"{name},{time},1\n" for name in names for time in (0, 1))
    path.write_bytes(f"subject,time,y\n{rows}".encode("shift_jis"))
    table = read(path)
    assert table["subject"].nunique() == len(names)
    assert "encoding" in get_notes(table)
    with pytest.raises(InputError, match="byte 0x8"):
        read(path, encoding="utf-8")
    with pytest.raises(InputError, match="jis9"):
        read(path, encoding="jis9")
    assert list(read(path, encoding="shift-jis")["subject"].unique()) == names


@pytest.mark.parametrize(
    ("text", "options", "studies"),
    [
        ("author,study,y,se // Ann,1,-1,1 // Ann,2,2,1 // Bob,1,3,1", {}, 3),
        ("study,year,y,se // Ann,1990,-1,1 // Ann,1995,2,1 // Ann,1995,3,1", {}, 2),
        ("source,y,se // journal,-1,1 // journal,2,1 // thesis,3,1", {}, 3),
        ("study,y,se // A,-1,1 // A,2,1 // B,3,1", {"columns": {"study": "none"}}, 3),
        (
            "study,area,year,weeks,y,se // A,N,1990,1,-1,1 // B,N,1991,2,2,1 // C,S,1992,3,3,1",
            {"columns": {"study": "area"}},
            2,
        ),
    ],
)
def test_rows_are_grouped_into_studies(read_text, text, options, studies):
    assert read_text(text, **options)["study"].nunique() == studies
