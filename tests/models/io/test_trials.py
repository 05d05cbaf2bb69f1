"""Counts and means for two arms, in one row or in a row each."""

import pytest
from numpy.testing import assert_allclose
from reading_support import get_exclusions, get_notes, list_remedies

BODY = "\nA,4,123,11,139\nB,6,306,29,303\nC,0,231,0,220\n"
CLEAN = "study,events_t,n_t,events_c,n_c" + BODY
ROWS = [["A", 4, 123, 11, 139], ["B", 6, 306, 29, 303], ["C", 0, 231, 0, 220]]
SWAPPED = [[row[0], *row[3:], *row[1:3]] for row in ROWS]
REST = "\nA,4,119,11,128\nB,6,300,29,274\nC,0,231,0,220\n"
LONG = (
    "study,arm,events,n\nA,{c},11,139\nA,{t},4,123\nB,{t},6,306\n"
    "C,{t},0,231\nB,{c},29,303\nC,{c},0,220\n"
)
# The first rows of metadat's dat.normand1999. The expected values are escalc's, in metafor 4.8.
STROKE = """
Edinburgh,155,55,47,156,75,64
Orpington-Mild,31,27,7,32,29,4
Orpington-Moderate,75,64,17,71,119,29"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "slab,ai,n1i,ci,n2i" + BODY,
        "studlab,event.e,n.e,event.c,n.c" + BODY,
        "Name,Events 1,Total 1,Events 2,Total 2" + BODY,
        "Study,Experimental cases,Experimental N,Control cases,Control N" + BODY,
        "Author,Ee,Ne,Ec,Nc" + BODY,
        "study,xTi,nTi,xCi,nCi" + BODY,
        LONG.format(t="drug", c="placebo").replace("study,arm,events,n", "id,trt,xi,ni"),
        "trial,rt,nt,rc,nc" + BODY,
        "study,Events (treatment),N (treatment),Events (control),N (control)" + BODY,
        "study,deaths_aspirin,n_aspirin,deaths_placebo,n_placebo" + BODY,
        "study,ai,bi,ci,di" + REST,
        "study,tpos,tneg,cpos,cneg" + REST,
        "study,events_t,nonevents_t,events_c,nonevents_c" + REST,
        CLEAN.replace(",4,", ",4.0,"),
        LONG.format(t="treatment", c="control"),
        LONG.format(t="BCG", c="Placebo"),
        LONG.format(t="T", c="C"),
        LONG.format(t=1, c=0).replace("arm", "treated"),
        "study,group,r,n\nA,T,4,123\n,C,11,139\nB,T,6,306\n,C,29,303\nC,T,0,231\n,C,0,220",
    ],
)
def test_count_layouts_give_the_same_table(read_text, text):
    table = read_text(text)
    assert table.to_numpy().tolist() == ROWS
    assert (table.attrs["model"], table.attrs["scale"]) == ("binary_meta", "log_ratio")
    assert get_notes(table).keys() & {"arms", "arm_columns"} or "events_t," in text


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("study,r1,n1,r2,n2" + BODY, "1", "2"),
        ("study,events1,n1,events0,n0" + BODY, "1", "0"),
        ("study,events_a,n_a,events_c,n_c" + BODY, "a", "c"),
        (LONG.format(t="Drug A", c="Drug B"), "drug a", "Drug B"),
        (LONG.format(t=1, c=0), "1", "0"),
    ],
)
def test_ambiguous_treated_arm_needs_an_option(read_text, get_causes, text, first, second):
    assert "ambiguous_treated" in get_causes(text)
    assert "unknown_arm" in get_causes(text, treated="neither")
    assert read_text(text, treated=first).to_numpy().tolist() == ROWS
    assert read_text(text, treated=second).to_numpy().tolist() == SWAPPED


def test_columns_option_can_swap_arms(read_text):
    swap = {"events_t": "events_c", "n_t": "n_c", "events_c": "events_t", "n_c": "n_t"}
    assert read_text(CLEAN, columns=swap).to_numpy().tolist() == SWAPPED


def test_counts_take_precedence_over_derived_effects(read_text):
    text = "study,ai,n1i,ci,n2i,yi,vi\nA,4,123,11,139,-0.9,0.36\nB,6,306,29,303,-1.6,0.25\n"
    assert read_text(text).to_numpy().tolist() == ROWS[:2]
    for options in ({"columns": {"y": "yi"}}, {"model": "normal_location"}):
        assert list(read_text(text, **options)["se"]) == [0.6, 0.5]


def test_error_lists_every_invalid_count(get_error, get_causes):
    rows = "D,12,10,1,10\nE,-1,10,1,10\nF,1,10,2.5,10\nG,1,10,0,0\nH,1,10,,\n"
    assert get_causes(CLEAN + rows) == [
        (5, "events_t", "exceeds_total"),
        (6, "events_t", "not_count"),
        (7, "events_c", "not_count"),
        (8, "n_c", "too_small"),
        (9, "events_c", "blank"),
        (9, "n_c", "blank"),
    ]
    assert {"drop_unusable": True} in list_remedies(get_error(CLEAN + rows))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("study,events_t,n_t,events_c,m_k" + BODY, {}, "missing_column"),
        ("study,ai,bi,n1i,ci,n2i\nA,1,8,10,1,10\nB,1,9,10,1,10", {}, (2, "bi", "wrong_total")),
        (LONG.format(t="T", c="C") + "A,T,1,10", {}, (8, "arm", "unpaired_arm")),
        (
            LONG.format(t="T", c="C").replace("29,303", "304,303"),
            {},
            (6, "events", "exceeds_total"),
        ),
        (CLEAN, {"model": "normal_location"}, "wrong_model"),
        (CLEAN, {"scale": "identity"}, "inapplicable_option"),
        ("study,events_t,n_t,events_c,n_c\nA,,,,\nB,,,,", {}, "empty_column"),
    ],
)
def test_invalid_counts_are_rejected(get_causes, text, options, cause):
    assert cause in get_causes(text, **options)


@pytest.mark.parametrize(
    "row",
    [
        "D,,,,",
        "D,NA,NA,NA,NA",
        "Total,10,660,40,662",
        "TOTAL,,660,,662",
        ",10,660,40,662",
        "Yhteensä,10,660,40,662",
    ],
)
def test_non_study_rows_are_excluded_with_a_note(read_text, row):
    table = read_text(CLEAN + row)
    assert table.to_numpy().tolist() == ROWS
    assert list(get_exclusions(table).values()) == [[5]]


def test_small_trial_named_total_is_kept(read_text):
    assert read_text(CLEAN + "TOTAL,1,50,2,50")["study"].iloc[-1] == "TOTAL"


@pytest.mark.parametrize(
    "header",
    [
        "study,n1i,m1i,sd1i,n2i,m2i,sd2i",
        "studlab,n.e,mean.e,sd.e,n.c,mean.c,sd.c",
        "Author,Ne,Me,Se,Nc,Mc,Sc",
        "Name,Total 1,Mean 1,SD 1,Total 2,Mean 2,SD 2",
        "Study,Experimental N,Experimental mean,Experimental SD,Control N,Control mean,Control SD",
    ],
)
def test_means_match_metafor(read_text, header):
    difference = read_text(header + STROKE)
    assert list(difference["y"]) == [-20, -2, -55]
    assert_allclose(difference["se"] ** 2, [40.508023160, 2.080645161, 15.698403756], rtol=1e-9)
    g = read_text(header + STROKE, measure="smd")
    assert_allclose(g["y"], [-0.3551696409, -0.3479400227, -2.3175691602], rtol=1e-9)
    assert_allclose(g["se"] ** 2, [0.01306467554, 0.06446887610, 0.04581211028], rtol=1e-9)


def test_means_accept_one_row_per_arm(read_text):
    table = read_text(
        "study,arm,n,mean,sd\nA,control,9,5,9\nA,drug,4,7,8\nB,drug,4,1,6\nB,control,4,2,8"
    )
    assert table[["study", "y", "se"]].to_numpy().tolist() == [["A", 2, 5], ["B", -1, 5]]
    assert table.loc[0, "mean_t":].tolist() == [7, 8, 4, 5, 9, 9]


def test_invalid_means_are_rejected(get_causes):
    causes = get_causes("study,n1i,m1i,sd1i,n2i,m2i,sd2i" + STROKE + "\nD,1,5,2,10,5,0")
    assert causes == [(5, "n1i", "too_small"), (5, "sd2i", "too_small")]
