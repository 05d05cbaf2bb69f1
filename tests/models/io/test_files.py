"""Variants of a file, as people and spreadsheets save it, give the same table."""

from datetime import datetime

import pytest
from reading_support import get_notes, list_causes, list_remedies

from dpzoo.models.errors import InputError
from dpzoo.models.io.api import read
from dpzoo.models.io.readers import delimited

CLEAN = "study,y,se\nMüller,-0.5,0.25\nSøren,1200.5,30\nLi,0.125,1.5\n"
TABLE = {"study": ["Müller", "Søren", "Li"], "y": [-0.5, 1200.5, 0.125], "se": [0.25, 30, 1.5]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [["study", "y", "se"], *map(list, zip(*TABLE.values(), strict=True))]
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted commas": 'study,y,se\nMüller,"-0,5","0,25"\nSøren,"1200,5",30\nLi,"0,125","1,5"',
    "thousands comma": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands point": GERMAN.replace("1200", "1.200"),
    "thousands space": GERMAN.replace("1200", "1\u202f200"),
    "thousands apostrophe": CLEAN.replace("1200", "1’200"),
    "minus sign": CLEAN.replace("-", "−"),
    "en dash": CLEAN.replace("-", "–"),
    "raised point": CLEAN.replace(".", "·"),
    "full-width digits": CLEAN.replace("30", "３０"),
    "exponent": CLEAN.replace("0.125", "1.25E-1"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "title": f"Effect size by study, 2024\n\n{CLEAN}",
    "title above semicolons": f"Results, all of them\n;;\n{GERMAN}",
    "export details": f"Date,2024-01-01\nVersion,2\n{CLEAN}",
    "separator line": f"sep=;\n{GERMAN}",
    "empty rows": "\n" + CLEAN.replace("\nLi", "\n\n,,\n  \nLi") + ",,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "case and spacing": CLEAN.replace("study,y,se", " STUDY , Y,S.E. "),
    "spaces": CLEAN.replace(",", " , "),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "write.csv": '"","study","y","se"\n"1","Müller",-0.5,0.25\n"2","Søren",1200.5,30\n'
    '"3","Li",0.125,1.5',
    "write.csv, named rows": CLEAN.replace("study", '""'),
    "write.table": '"y" "se"\n"Müller" -0.5 0.25\n"Søren" 1200.5 30\n"Li" 0.125 1.5\n',
    "write.table with a comma": '"study" "y" "se" "n"\n"1" "Müller" -0.5 0.25 "a, b"\n'
    '"2" "Søren" 1200.5 30 "c"\n"3" "Li" 0.125 1.5 "d"',
    "write.table with tabs": CLEAN.replace("study,", "").replace(",", "\t"),
    "footnote": f"{CLEAN}\nSource: our own search\n",
    "units": CLEAN.replace("y,se", "Effect (mm),SE (mm)"),
}


@pytest.mark.parametrize("form", FORMS)
def test_file_variants_give_the_same_table(read_text, form):
    assert read_text(FORMS[form])[list(TABLE)].to_dict("list") == TABLE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_are_decoded(read_text, encoding):
    assert read_text(GERMAN, encoding).to_dict("list") == TABLE


def test_names_in_any_script_are_preserved(read_text):
    names = ["张三", "<b>Ли</b>", "=1+1", "$x$", "NA", "007"]
    text = "study,y,se\n" + "".join(f"{name},−1,1\n" for name in names)
    assert list(read_text(text)["study"]) == names


def test_two_row_header_is_joined(read_text):
    table = read_text(
        "Study,Control,,Treatment,\n,Events,Total,Events,Total\nA,1,10,2,20\nB,3,30,5,40"
    )
    assert table.iloc[0].tolist() == ["A", 2, 20, 1, 10]


def test_ambiguous_decimal_mark_needs_an_option(read_text, get_causes):
    text = "study;y;se\nA;1,234;2\nB;2,500;3\n"
    assert (2, "y", "ambiguous_decimal") in get_causes(text)
    assert list(read_text(text, decimal="comma")["y"]) == [1.234, 2.5]
    assert list(read_text(text, decimal="point")["y"]) == [1234, 2500]
    assert (2, "y", "ambiguous_decimal") in get_causes(text.replace(",", "."))


def test_decimal_mark_is_inferred_from_another_column(read_text):
    assert list(read_text("y;se\n1,234;0,5\n2,500;3\n")["y"]) == [1.234, 2.5]
    table = read_text("y;se\n1.234;0,5\n2.500;3\n")
    assert list(table["y"]) == [1234, 2500]
    assert get_notes(table)["thousands"].fields["example"] == "1.234"


@pytest.mark.parametrize(
    "row", ['A,5,"1,200",7,"12,000"', "A;5;1.200;7;12.000", "A;5;1 200;7;12 000"]
)
def test_counts_accept_thousands_separators(read_text, row):
    rest = "study,events_t,n_t,events_c,n_c\n{}\nB,1,90,2,80"
    table = read_text((rest.replace(",", ";") if ";" in row else rest).format(row))
    assert table.iloc[0].tolist() == ["A", 5, 1200, 7, 12000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("study,y,se\nSmith, 2001,0.5,0.1\nB,1,1\n", "uneven_rows"),
        ("study,y\nA,0,5\nB,1,5\n", "uneven_rows"),
        ('study,y,se\n"A,1,1\nB,1,1\n', "invalid_file"),
        (
            'study,y,se\nA,0.5,1\nB,0.25,1\nC,"0,5",1\n',
            (4, "y", "not_number"),
        ),
        ("study,y,se\nA,12¹,1\nB,1,1\n", (2, "y", "not_number")),
        ("study,y,y,se\nA,1,2,1\nB,1,2,1\n", "ambiguous_column"),
        ("1,0.5\n2,0.25\n", "no_header"),
        ("\n \n", "empty_file"),
        ("", "empty_file"),
        ("PK\x03\x04abc", "invalid_file"),
        (f"{CLEAN}{CLEAN}", "ambiguous_outcome"),
    ],
)
def test_damaged_text_is_rejected(get_causes, text, cause):
    assert cause in get_causes(text)


def test_errors_use_the_file_row_numbers(get_causes):
    assert (7, "se", "too_small") in get_causes(
        "Title\n\n" + CLEAN.replace("\nLi", "\n\nLi").replace("1.5", "0")
    )


def test_missing_file_is_rejected(tmp_path):
    for source, cause in [
        ("bgc", "no_file"),
        ("no.csv", "no_file"),
        (tmp_path, "invalid_file"),
    ]:
        with pytest.raises(InputError, check=lambda error, code=cause: error.code == code):
            read(source)


def test_workbook_sheet_is_detected(workbook):
    offset = [["Our review"], [], *([None, *row] for row in ROWS)]
    table = read(workbook(About=[["Read me"], ["Made in", 2024]], Data=offset))
    assert table.to_dict("list") == TABLE
    assert get_notes(table)["sheet"].fields["name"] == "Data"


def test_workbook_accepts_numbers_as_text(workbook):
    rows = [ROWS[0], ["Müller", "−0,5", 0.25], ["Søren", "1.200,5", 30], ROWS[3]]
    assert read(workbook(Data=rows)).to_dict("list") == TABLE
    flows = [["year", "flow"], [1871, "1.120"], [1872, 963]]
    assert list(read(workbook(Data=flows), model="series")["y"]) == [1120, 963]


def test_workbook_with_several_tables_needs_an_option(workbook):
    path = workbook(First=ROWS[:3], Second=ROWS)
    with pytest.raises(
        InputError,
    ) as caught:
        read(path)
    assert list_remedies(caught.value) == [{"sheet": "First"}, {"sheet": "Second"}]
    with pytest.raises(InputError, match="Third"):
        read(path, sheet="Third")
    assert read(path, sheet="second").to_dict("list") == TABLE


def test_workbook_errors_and_dates_are_not_numbers(workbook):
    rows = [["subject", "time", "y"], ["a", 0, "#DIV/0!"], ["b", 0, datetime(2024, 5, 1)]]
    with pytest.raises(InputError) as caught:
        read(workbook(Data=rows))
    assert list_causes(caught.value) == [(2, "y", "not_number"), (3, "y", "not_number")]


def test_text_with_workbook_extension_is_rejected(get_causes):
    assert "invalid_file" in get_causes(CLEAN, name="table.xlsx")


def test_limits_are_checked_before_parsing(get_causes, monkeypatch):
    assert "too_many" in get_causes("y,se\n" + "x,1\n" * 10_001)
    assert "too_many" in get_causes("y" + ",a" * 1000)
    monkeypatch.setattr(delimited.pd, "read_csv", None)
    assert "too_many" in get_causes("y\n" + "1\n" * 2_000_200)
    assert "too_many" in get_causes("x" * 10_000_001, name="table.xlsx")
