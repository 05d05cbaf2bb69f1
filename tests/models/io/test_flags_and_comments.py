"""Flags, comments and headings that qualify the numbers are never ignored."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_notes

import dpzoo as dz
from dpzoo.models.errors import InputError

FLAGGED = "study,y,se,{} // A,-1,1,{} // B,2,1,{} // C,3,1,{}"
NOTED = "study,{},lower,upper,{} // A,2,1,4, // B,1,.5,2, // C,.3,.2,.45,{}"


@pytest.mark.parametrize(
    "column",
    [
        ("include", "1.0", "0.0", "1.0"),
        ("exclude", "0.00", "1.00", "0.00"),
        ("include", "included", "excluded", "included"),
        ("exclude", "", "excluded", ""),
        ("include", "x", "-", "x"),
        ("include", "", "no", ""),
    ],
)
def test_flag_accepts_any_boolean_spelling(read_text, column):
    assert list(read_text(FLAGGED.format(*column))["study"]) == ["A", "C"]


@pytest.mark.parametrize(
    "column",
    [
        ("use", 1, 0, 1),
        ("Keep", "yes", "no", "yes"),
        ("drop", "", "x", ""),
        ("include", 1, 2, 1),
        ("include", "✓", "✗", "✓"),
        ("include", "WAHR", "FALSCH", "WAHR"),
    ],
)
def test_ambiguous_flag_is_rejected(read_text, get_error, get_choices, column):
    text, name = FLAGGED.format(*column), column[0]
    assert (get_error(text).code, get_error(text).fields["column"]) == ("mixed_rows", name)
    assert list(read_text(text, **get_choices(text)[0])["study"]) == ["A", "C"]
    for options in ({"fixed": name}, {"columns": {"include": None, "exclude": None}}):
        assert len(dz.tidy(read_text(text, **options)).frame) == 3


def test_ambiguous_flag_can_be_applied(read_text):
    assert len(read_text(FLAGGED.format("use", 1, 0, 1), columns={"include": "use"})) == 2


def test_weak_flag_gives_a_warning(read_text):
    table = read_text(FLAGGED.format("select", "yes", "no", "yes"))
    assert len(table) == 3 and get_notes(table)["qualifier"].fields["column"] == "select"


def test_exclusion_comment_gives_a_warning(read_text):
    table = read_text(FLAGGED.format("Notes", "excluded smokers", "Exclude - same as A", "fine"))
    assert len(table) == 3
    assert get_notes(table)["exclusion_comment"].fields["rows"].numbers == (3,)


def test_non_boolean_column_is_not_a_flag(read_text):
    assert len(read_text(FLAGGED.format("excluded", 0, 12, 3))) == 3
    assert len(read_text(FLAGGED.format("use", "daily", "weekly", "no"))) == 3
    assert len(read_text(FLAGGED.format("use", 1, 1, 1))) == 3
    assert list(read_text("id,week,use // 1,0,1 // 1,4,0 // 2,0,1 // 2,4,1")["y"]) == [1, 0, 1, 1]


def test_flags_apply_to_arrays():
    marks = np.array([1, 0, 1, 1])
    studies = {"y": np.arange(4.0) - 1, "se": np.ones(4)}
    visits = {"subject": np.array([1, 1, 2, 2]), "time": np.array([0, 1, 0, 1]), "y": marks * 2.0}
    assert len(dz.tidy(visits | {"include": marks}).frame) == 3
    with pytest.raises(InputError, check=lambda error: error.fields["column"] == "use"):
        dz.tidy(studies | {"use": marks})


def test_kept_rows_survive_rereading(read_text):
    text = FLAGGED.format("status", "included", "excluded", "included")
    assert len(dz.tidy(read_text(text, columns={"exclude": None})).frame) == 3


def test_flag_preserves_series_positions(read_text):
    table = read_text("y,exclude // 1,0 // 5,1 // 2,0 // 2,0", model="series")
    assert list(table["time"]) == [1, 3, 4]


@pytest.mark.parametrize(
    ("heading", "note"),
    [
        ("notes", "beta"),
        ("measure", "β"),
        ("Comments", "Beta coefficient from a linear model"),
        ("remark", "reported as SMD"),
        ("notes", '"HR, not OR"'),
        ("kind", "beta"),
    ],
)
def test_comment_naming_another_measure_is_rejected(read_text, get_causes, heading, note):
    text = NOTED.format("OR", heading, note)
    assert get_causes(text) == [(4, heading, "other_measure")]
    assert_allclose(read_text(text, drop_unusable=True)["y"], np.log([2, 1]))
    assert len(read_text(text, columns={"measure": None})) == 3


@pytest.mark.parametrize(
    "note",
    [
        "beta blockers",
        "adjusted OR",
        "converted from RR",
        "age or sex",
        "no HR given",
        "b",
        "RR (converted)",
    ],
)
def test_unrelated_comment_is_accepted(read_text, note):
    assert len(read_text(NOTED.format("OR", "notes", note))) == 3


def test_comment_is_checked_against_generic_ratios(read_text, get_causes):
    assert len(read_text(NOTED.format("OR", "notes", "HR"), measure="ratio")) == 3
    assert (4, "notes", "other_measure") in get_causes(
        NOTED.format("Estimate", "notes", "beta"), scale="ratio"
    )
    assert len(read_text(NOTED.format("logOR", "notes", "beta"))) == 3


@pytest.mark.parametrize(
    ("unit", "events"),
    [
        ("per 1000", 2),
        ("per 10,000", 0),
        ("‰", 2),
        ("percent", 20),
        ("%", 20),
        ("per 100", 20),
        ("per 1000s", 2),
    ],
)
def test_prevalence_uses_the_unit_in_its_heading(read_text, unit, events):
    table = read_text(f"study;Prevalence ({unit});n // A;0.5;4000 // B;0.8;5000")
    assert table["events"][0] == events


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("log10 OR,se", "logarithm_base"),
        ("log2(HR),se", "logarithm_base"),
        ("events,n (thousands)", "transformed_column"),
        ("events (per 1000),n", "transformed_column"),
        ("Events %,n", "transformed_column"),
        ("Deaths (percent),n", "transformed_column"),
        ("correlation (Fisher z),n", "transformed_column"),
        ("proportion (logit),n", "transformed_column"),
        ("y,se (squared)", "transformed_column"),
        ("1-RR,se_log", "transformed_column"),
    ],
)
def test_transformed_columns_are_rejected(get_causes, names, cause):
    assert cause in get_causes(f"study,{names} // A,1,20 // B,2,30")


@pytest.mark.parametrize("unit", ["100k", "10^5", "10⁵", "1e5", "100 000", "hundred thousand"])
def test_denominator_accepts_any_notation(read_text, unit):
    table = read_text(f"study,Prevalence (per {unit}),n // A,10,200000 // B,25,300000")
    assert list(table["events"]) == [20, 75]


def test_duration_prefix_is_not_a_subtraction(read_text):
    assert_allclose(read_text("study,1-year RR,se_log // A,2,1 // B,.5,1")["y"], np.log([2, 0.5]))


def test_counts_take_precedence_over_percentages(read_text):
    table = read_text("study,Events %,Events,n (per centre) // A,10,20,200 // B,25,75,300")
    assert list(table["events"]) == [20, 75]
    table = read_text("study,Events %,n // A,20,200 // B,75,300", columns={"events": "Events %"})
    assert list(table["events"]) == [20, 75]


def test_missing_code_in_moderator_gives_one_warning(read_text):
    text = FLAGGED.format("dose", 10, -999, 20)
    assert list(get_notes(read_text(text))) == ["unused_columns"]
    for table in (read_text(text), read_text(text, fixed="dose")):
        (note,) = (n for n in dz.tidy(table, fixed="dose").notes if n.severity == "warning")
        assert (note.severity, note.fields) == ("warning", {"column": "dose", "value": -999})


@pytest.mark.parametrize("variant", ["DRUG", "drug.", "ｄｒｕｇ"])
def test_similar_categories_are_reported(read_text, variant):
    table = read_text(FLAGGED.format("kind", "drug", variant, "diet"), fixed="kind")
    assert get_notes(table)["similar_levels"].fields["levels"] == ["drug", variant]


def test_float_year_is_appended_as_an_integer(read_text):
    table = read_text("author,year,y,se // Abel,1999.0,-1,1 // Bose,2004.0,2,1")
    assert list(table["study"]) == ["Abel 1999", "Bose 2004"]


@pytest.mark.parametrize(
    ("first", "last", "falling"),
    [
        ("29/01/2024", "15/01/2024", True),
        ("3 Feb 2024", "15 Jan 2024", True),
        ("02/01/2024", "01/02/2024", False),
        ("Spring 2024", "Autumn 2024", False),
    ],
)
def test_descending_series_gives_a_note(read_text, first, last, falling):
    table = read_text(f"date,y // {first},1 // {last},2", model="series")
    assert ("unordered_series" in get_notes(table)) == falling


def test_percentage_in_event_definition_is_not_a_unit(read_text):
    for name, cell in (("Events (50% relief)", 5), ("Proportion (50% relief)", 0.25)):
        assert read_text(f"study,{name},n // A,{cell},20 // B,{cell},40")["events"][0] == 5


def test_correlation_is_reversed_with_its_arms(read_text):
    table = read_text("study,treat1,treat2,r,n // A,drug,placebo,.2,40 // B,placebo,drug,.2,40")
    assert_allclose(table["y"], np.arctanh([0.2, -0.2]))
