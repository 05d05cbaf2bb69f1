"""Columns are recognized by their cells under any heading, and moderators are accepted."""

import pytest

ROWS = "study,{},yi,sei // A,{},.1,.1 // A,{},.2,.1 // B,{},.3,.1 // B,{},.4,.1"


def create_table(heading, first, second):
    return ROWS.format(heading, first, second, first, second)


@pytest.mark.parametrize(
    "column",
    [("assessment", "post", "follow-up"), ("fu_months", 3, 6), ("model", "crude", "adjusted")],
)
def test_repeated_results_need_a_filter(column, get_choices, read_text):
    text = create_table(*column)
    assert [list(read_text(text, **choice)["y"]) for choice in get_choices(text)] == [
        [0.1, 0.3],
        [0.2, 0.4],
    ]
    assert len(read_text(text, fixed=column[0])) == 4


@pytest.mark.parametrize(
    "column", [("sex", "men", "women"), ("dose", 10, 20), ("control type", "placebo", "active")]
)
def test_moderator_can_vary_within_studies(column, read_text):
    assert len(read_text(create_table(*column))) == 4


def test_arms_are_detected_under_any_heading(read_text, get_causes):
    text = create_table("Regimen", "Drug", "Placebo")
    assert "ambiguous_arm_rows" in get_causes(text)
    assert list(read_text(text, treated="Drug")["y"]) == pytest.approx([-0.1, -0.1])


def test_adverse_events_need_a_filter(get_choices, read_text):
    text = (
        "study,AE,ai,n1i,ci,n2i // A,nausea,1,50,2,51 // A,rash,3,50,4,51 // "
        "B,nausea,2,40,5,41 // B,rash,4,40,2,41"
    )
    assert [list(read_text(text, **choice)["events_t"]) for choice in get_choices(text)] == [
        [1, 2],
        [3, 4],
    ]
    assert len(read_text(text, columns={"comparison": None})) == 4


@pytest.mark.parametrize(
    "pair",
    ["drug,comparator", "Treatment A,Treatment B", "experimental,reference", "treatment,versus"],
)
def test_pairs_are_detected_under_any_headings(pair, read_text, get_causes):
    text = f"study,{pair},yi,sei // A,x,p,.1,.1 // B,p,x,.2,.1 // C,x,y,.3,.1"
    assert "several_comparisons" in get_causes(text)
    assert list(read_text(text, treated="x", control="p")["y"]) == [0.1, -0.2]


def test_placebo_is_a_control_unless_combined(read_text, get_causes):
    text = "study,Intervention,Control,yi,sei // A,CBT,usual care,.1,.1 // B,CBT,{},.2,.1"
    assert len(read_text(text.format("attention placebo"))) == 2
    assert "several_comparisons" in get_causes(text.format("lithium + placebo"))


def test_measures_are_detected_under_any_heading(read_text, get_causes):
    text = "Study,Type,Estimate,Lower,Upper // A,OR,1,.5,2 // B,OR,2,1,4 // C,beta,.3,.1,.5"
    assert (4, "Type", "other_measure") in get_causes(text, scale="ratio")
    assert read_text(text, where="Type=OR", scale="ratio")["y"][0] == 0
    assert len(read_text("study,from,yi,sei // A,OR,.1,.1 // B,SMD,.2,.1")) == 2


def test_mixed_units_are_rejected_for_raw_differences(read_text, get_causes):
    text = "study,unit,{},se // A,{},.2,.1 // B,{},9,2"
    assert "mixed_rows" in get_causes(text.format("MD", "mmol/L", "mg/dL"))
    assert len(read_text(text.format("SMD", "mmol/L", "mg/dL"))) == 2
    assert len(read_text(text.format("MD", "ICU", "ward"))) == 2


@pytest.mark.parametrize(
    ("heading", "levels"), [("level", (90, 95)), ("CI", ("90%", "95%")), ("conf", (0.9, 0.95))]
)
def test_levels_are_read_under_short_headings(heading, levels, read_text):
    text = "study,HR,lower,upper,{} // A,1,.5,2,{} // B,2,1,4,{}".format(heading, *levels)
    assert list(read_text(text)["se"]) == pytest.approx([0.4214, 0.3537], abs=1e-4)


@pytest.mark.parametrize(
    ("heading", "kept", "marked", "studies"),
    [
        ("Include in analysis", "Yes", "No", "AC"),
        ("exclude_flag", "FALSE", "TRUE", "AC"),
        ("status", "included", "excluded", "AC"),
        ("Excluded smokers", "no", "yes", "ABC"),
    ],
)
def test_flags_exclude_rows(heading, kept, marked, studies, read_text):
    text = f"study,y,se,{heading} // A,1,1,{kept} // B,2,1,{marked} // C,3,1,{kept}"
    assert "".join(read_text(text)["study"]) == studies


def test_restarting_ids_without_a_stratum_are_rejected(read_text, get_causes):
    text = "Mouse,day,y" + " // 1,0,1 // 1,7,2 // 2,0,3 // 2,7,4" * 2
    assert "restarting_subjects" in get_causes(text)
    assert len(read_text(text, columns={"within": None})) == 8


@pytest.mark.parametrize(
    ("heading", "first", "second", "later"),
    [
        ("month", "2024.12", "2025.01", 1),
        ("month", "12/2024", "01/2025", 31),
        ("year,month", "2024,Dec", "2025,January", 1),
        ("time", "Pre-op", "Post-op", 1),
        ("visit", "Baseline", "6-month follow-up", 6),
    ],
)
def test_time_labels_become_numbers(heading, first, second, later, read_text):
    text = f"id,{heading},y // 1,{first},1 // 1,{second},2 // 2,{first},3 // 2,{second},5"
    assert list(read_text(text)["time"]) == [0, later] * 2


def test_before_and_after_share_one_size(read_text):
    text = "study,n,mean_pre,sd_pre,mean_post,sd_post // A,8,10,2,8,2 // B,2,11,1,7,1"
    table = read_text(text, treated="post")
    assert table[["y", "se"]].to_numpy().tolist() == [[-2, 1], [-4, 1]]


@pytest.mark.parametrize(
    "headings", ["Result,Uncertainty", "Logrank O−E,Variance of O−E", "obs_minus_exp,var"]
)
def test_alternative_headings_are_recognized(headings, read_text):
    assert list(read_text(f"trial,{headings} // A,-4,1 // B,2,1")["y"]) == [-4, 2]


def test_unnamed_counts_are_reported(get_causes):
    text = "study,case.AA,case.Aa,case.aa,pop.AA,pop.Aa,pop.aa // A,9,8,7,6,5,4 // B,4,5,6,7,8,9"
    assert "unnamed_counts" in get_causes(text)


def test_mouse_strain_is_not_a_subject(read_text):
    table = read_text("ref,mouse,yi,sei,time // Ab 2001,C57,1,1,3 // Bo 2002,BALB,2,1,4")
    assert table.attrs["model"] == "normal_location"


def test_inactive_controls_are_pooled(read_text):
    text = "study,Intervention,Control,yi,sei // A,x,Saline,1,1 // B,y,standard therapy,2,1"
    assert len(read_text(text)) == 2


def test_one_arm_adverse_events_need_a_filter(get_choices, read_text):
    text = "study,events,n,AE // A,1,50,rash // A,3,50,itch // B,2,40,rash // B,5,40,itch"
    assert [list(read_text(text, **choice)["events"]) for choice in get_choices(text)] == [
        [1, 2],
        [3, 5],
    ]


def test_excluding_every_row_is_an_error(get_causes):
    assert "too_few" in get_causes("study,y,se,status // A,1,1,excluded // B,2,1,excluded")
