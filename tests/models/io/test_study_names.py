"""Rows whose study name is missing, is spelled in two ways, or describes a total."""

import pytest
from reading_support import get_exclusions, get_notes

COUNTS = "study,events_t,n_t,events_c,n_c // "
ESTIMATES = "study,SMD,se // A,0.2,0.2 // B,0.4,0.2 // C,0.3,0.2 // D,0.5,0.2 // "


@pytest.mark.parametrize(
    "label", ["Pooled SMD", "D+L Overall", "Meta-analysis", "RE Model for All Studies"]
)
def test_pooled_result_is_excluded_under_a_descriptive_label(read_text, label):
    assert get_exclusions(read_text(f"{ESTIMATES}{label},0.35,0.1")) == {"total": [6]}


def test_study_with_a_total_word_is_kept(read_text):
    table = read_text(f"{ESTIMATES}Total knee trial,0.9,0.3 // Li 2004 (pooled),0.35,0.1")
    assert len(table) == 6 and get_notes(table)["not_total"].fields["rows"].numbers == (6,)


@pytest.mark.parametrize("label", ["Total adults", ""])
def test_subtotals_are_excluded(read_text, label):
    rows = f"A,1,10,2,11 // B,3,20,4,21 // {label},4,30,6,32 // C,5,30,6,33 // D,7,40,9,44"
    table = read_text(f"{COUNTS}{rows} // {label},12,70,15,77 // Total,16,100,21,109")
    assert get_exclusions(table) == {"total": [4, 7, 8]}


@pytest.mark.parametrize("name", ["", "NA", '""""'])
def test_unnamed_rows_are_separate_studies_with_a_warning(read_text, name):
    table = read_text(f"study,y,se // A,-1,2 // {name},3,2 // Na,5,3 // {name},1,2")
    assert list(table["study"]) == ["A", "row 3", "Na", "row 5"]
    assert get_notes(table)["unnamed_rows"].severity == "warning"


def test_unnamed_row_shares_the_control_arm_above(read_text):
    text = COUNTS + "A,10,100,20,100 // {},12,100,20,100 // B,3,20,4,21"
    assert read_text(text.format("")).equals(read_text(text.format("A")))


def test_spellings_of_one_study_are_merged(read_text):
    table = read_text("study,y,se // Li 2001,-1,2 // li 2001,3,2 // Li 2002,5,3")
    assert list(table["study"]) == ["Li 2001", "Li 2001", "Li 2002"]
