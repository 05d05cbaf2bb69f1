"""Rows are pooled only if they estimate the same quantity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_exclusions, list_remedies

import dpzoo as dz

CONTRASTS = (
    "study,TE,seTE,treat1,treat2 // A,-0.5,0.2,drug,placebo // B,0.6,0.2,placebo,drug // "
    "C,-0.4,0.25,Drug,placebo // D,0.1,0.2,drug,surgery"
)
NETWORK = (
    "study,treatment,events,n // A,drug,1,10 // A,placebo,2,10 // A,surgery,3,10 // "
    "B,placebo,4,20 // B,drug,5,20 // C,surgery,6,9 // C,placebo,7,9"
)
THREE_ARMS = (
    "id,t1,r1,n1,t2,r2,n2,t3,r3,n3 // A,drug,1,10,placebo,2,10,surgery,3,10 // "
    "B,placebo,4,20,drug,5,20,,, // C,surgery,6,9,placebo,7,9,NA,NA,NA"
)
NAMED_IN_CELLS = (
    "Study,T.1,R.1,N.1,T.2,R.2,N.2 // A,Drug,5,100,Placebo,15,101 // B,Placebo,20,121,Drug,8,120"
)
ARMS = (
    "study,treatment,y,se // A,therapy,-2.1,0.3 // A,waiting list,-0.4,0.4 // "
    "B,waiting list,-0.2,0.8 // B,therapy,-1.8,0.6"
)
TIMES = "study,timepoint,y,se // A,3,0.1,0.1 // A,6,0.2,0.1 // B,3,0.3,0.2 // B,6,-0.4,0.2"


@pytest.mark.parametrize(
    "options", [{"where": "treat2!=surgery"}, {"treated": "drug", "control": "placebo"}]
)
def test_reversed_row_changes_sign(read_text, options):
    table = read_text(CONTRASTS, **options)
    assert table.to_dict("list") == {
        "study": list("ABC"),
        "y": [-0.5, -0.6, -0.4],
        "se": [0.2, 0.2, 0.25],
    }


@pytest.mark.parametrize("options", [{}, {"treated": "drug"}])
def test_several_pairs_are_listed_as_remedies(get_choices, options):
    assert [pair["control"] for pair in get_choices(CONTRASTS, **options)] == ["placebo", "surgery"]


@pytest.mark.parametrize("text", [NETWORK, THREE_ARMS])
def test_any_pair_of_a_network_can_be_chosen(read_text, get_choices, text):
    drug, surgery = (read_text(text, **pair).to_numpy().tolist() for pair in get_choices(text)[:2])
    assert drug == [["A", 1, 10, 2, 10], ["B", 5, 20, 4, 20]]
    assert surgery == [["A", 3, 10, 2, 10], ["C", 6, 9, 7, 9]]


def test_filter_can_select_a_pair(read_text):
    table = read_text(NETWORK, where={"treatment": ["drug", "placebo"]})
    assert list(table["events_t"]) == [1, 5]


def test_arm_names_are_read_from_cells(read_text, get_causes):
    for options in ({}, {"treated": "Drug"}):
        table = read_text(NAMED_IN_CELLS, **options)
        assert table.to_numpy().tolist() == [["A", 5, 100, 15, 101], ["B", 8, 120, 20, 121]]
    assert "unknown_arm" in get_causes(NAMED_IN_CELLS, treated="1")


def test_arm_estimates_are_not_studies(read_text, get_causes):
    assert "ambiguous_arm_rows" in get_causes(ARMS)
    assert_allclose(read_text(ARMS, treated="therapy")[["y", "se"]].T, [[-1.7, -1.6], [0.5, 1]])
    assert len(read_text(ARMS, columns={"arm": "none"})) == 4


def test_arm_counts_are_detected_under_any_heading(read_text, get_causes):
    text = "study,what,events,n // A,asa,1,10 // A,placebo,2,10 // B,asa,1,20 // B,placebo,4,20"
    assert read_text(text).attrs["model"] == "binary_meta"
    assert "unnamed_arm_column" in get_causes(text.replace("placebo", "warfarin"))


def test_active_comparators_are_rejected(read_text, get_causes):
    text = "study,intervention,comparator,SMD,se // A,cbt,waitlist,0.1,0.1 // B,act,{},0.5,0.2"
    assert len(read_text(text.format("usual care"))) == 2
    assert "several_comparisons" in get_causes(text.format("cbt"))


@pytest.mark.parametrize("name", ["timepoint", "Follow-up (months)", "comparison", "table"])
def test_time_points_and_analyses_need_a_filter(read_text, get_choices, name):
    text = TIMES.replace("timepoint", name)
    assert [list(read_text(text, **choice)["y"]) for choice in get_choices(text)] == [
        [0.1, 0.3],
        [0.2, -0.4],
    ]


@pytest.mark.parametrize("name", ["timepoint", "outcome", "treatment"])
def test_formula_term_is_not_rejected(read_text, name):
    table = read_text(TIMES.replace("timepoint", name), fixed=f"C({name})")
    assert list(table[name]) == [3, 6, 3, 6]
    assert dz.tidy(table).frame.equals(table)


def test_duration_between_studies_is_a_moderator(read_text):
    assert list(read_text("study,weeks,y,se // A,3,-1,1 // B,6,2,1")["weeks"]) == [3, 6]


def test_section_rows_become_a_column(read_text, get_choices):
    text = "study,y,se // Pain,, // A,0.1,0.1 // B,0.2,0.1 // Sleep,, // A,0.3,0.2 // B,-1,0.2"
    assert [list(read_text(text, **choice)["y"]) for choice in get_choices(text)] == [
        [0.1, 0.2],
        [0.3, -1],
    ]


def test_stacked_tables_become_outcomes(read_text, get_error):
    header = "authors,n.e,mean.e,sd.e,n.c,mean.c,sd.c"
    text = (
        f"Pain at 4 weeks // {header} // A,10,3,2,10,4,2 // B,20,2,2,20,4,2 //  // "
        "Deaths // authors,event.e,n.e,event.c,n.c // A,1,10,2,10 // B,3,20,4,20"
    )
    assert list_remedies(get_error(text))[:2] == [
        {"outcome": "Pain at 4 weeks"},
        {"outcome": "Deaths"},
    ]
    assert list(read_text(text, outcome="Pain")["y"]) == [-1, -2]
    assert list(read_text(text, outcome="Deaths")["events_c"]) == [2, 4]


def test_repeated_page_header_is_skipped(read_text):
    assert len(read_text("study,y,se // A,-1,1 // B,2,1 // study,y,se // C,3,1 // D,4,1")) == 4


@pytest.mark.parametrize(
    ("name", "cells"),
    [("exclude", ("FALSE", "FALSE", "TRUE")), ("Omit", ("", "", "x")), ("include", (1, 1, 0))],
)
def test_flag_excludes_rows(read_text, name, cells):
    rows = "A,0.1,0.1,{} // B,0.2,0.15,{} // C,5,0.1,{} // Total,5.3,0.35,".format(*cells)
    table = read_text(f"study,TE,seTE,{name} // {rows}")
    assert list(table["study"]) == ["A", "B"]
    assert get_exclusions(table)["flag"][0] == 4


def test_mixed_measures_are_rejected(read_text, get_error, get_causes):
    text = (
        "study,effect_measure,effect_estimate,ci_lower,ci_upper // A,OR,2,1,4 // "
        "B,RR,1.5,0.9,2.5 // Damson,,-0.3,-0.55,-0.05 // E,OR,0.5,0.25,1"
    )
    assert get_error(text).fields["values"] == ["OR", "RR"]
    assert (4, "effect_measure", "other_measure") in get_causes(text, measure="ratio")
    table = read_text(text, measure="ratio", drop_unusable=True)
    assert_allclose(table["y"], np.log([2, 1.5, 0.5]))
    assert read_text(text, where="effect_measure=or").attrs["measure"] == "or"


def test_several_series_need_a_filter(read_text, get_choices):
    text = "land,year,y // a,1,1 // a,2,2 // b,1,3 // b,2,4"
    choices = get_choices(text, model="series")
    assert [list(read_text(text, **choice)["y"]) for choice in choices] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("timepoint=9", "unknown_value"),
        ("timpoint=3", "unknown_column"),
        ("timepoint>=3", "invalid_condition"),
        (["study=A", "study!=A"], "no_matching_rows"),
    ],
)
def test_invalid_condition_is_rejected(get_causes, where, cause):
    assert cause in get_causes(TIMES, where=where)
