"""Exports of reviews, and files with several outcomes. The numbers are invented."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reading_support import get_notes, list_remedies

import dpzoo as dz

REVMAN = """\
Comparison Number,Outcome Number,Subgroup Number,Name,Data Type,Effect Measure,\
Events 1,Mean 1,SD 1,Total 1,Events 2,Mean 2,SD 2,Total 2,Effect Estimate,SE,CI Start,CI End,df
1,0,0,Drug versus placebo,,,,,,,,,,,,,,,
1,1,0,Death,DIC,OR,9,,,170,14,,,165,0.6,,0.3,1.4,2
1,1,1,Adults,,,9,,,150,14,,,145,0.6,,0.3,1.4,1
1,1,1,A 1990,,,4,0,0,100,6,0,0,95,0.62,0.66,0.17,2.26,
1,1,1,B 1995,,,5,0,0,50,8,0,0,50,0.58,0.61,0.18,1.92,
1,1,2,Children,,,0,,,20,0,,,20,0,,0,0,0
1,1,2,C 2001,,,0,0,0,20,0,0,0,20,0,0,0,0,
1,2,0,Pain,CON,SMD,0,,,60,0,,,60,-0.5,,-0.9,-0.1,1
1,2,0,A 1990,,,0,3,2,50,0,4,2,50,-0.5,0.2,-0.9,-0.1,
1,2,0,B 1995,,,0,5,4,10,0,7,4,10,-0.48,0.45,-1.37,0.41,
1,3,0,Time to death,IV,Hazard Ratio,0,,,0,0,,,0,0.7,,0.5,1,1
1,3,0,A 1990,,,0,0,0,0,0,0,0,0,0.5,0.25,0.306,0.816,
1,3,0,B 1995,,,0,0,0,0,0,0,0,0,2,0.5,0.751,5.329,
1,3,0,C 2001,,,0,0,0,0,0,0,0,0,0,0,0,0,
"""
DEATHS = [["A 1990", 4, 100, 6, 95], ["B 1995", 5, 50, 8, 50], ["C 2001", 0, 20, 0, 20]]
NUMBERS = ["Comparison Number", "Outcome Number", "Subgroup Number"]
COCHRANE = """\
Analysis group,Analysis number,Analysis name,Subgroup,Applicability,Study,Study year,\
GIV Mean,GIV SE,Experimental mean,Experimental SD,Experimental cases,Experimental N,\
Control mean,Control SD,Control cases,Control N,O-E,Variance,Weight,Mean,CI start,CI end
1,1,Death,Men,SUBGROUP_ONLY,A 1990,1990,,,,,3,60,,,2,50,,,,1.3,0.2,7.9
1,1,Death,Women,SUBGROUP_ONLY,A 1990,1990,,,,,1,40,,,4,45,,,,0.3,0.03,2.5
1,1,Death,,OVERALL_ONLY,A 1990,1990,,,,,4,100,,,6,95,,,,0.62,0.17,2.26
1,1,Death,Men,SUBGROUP_AND_OVERALL,B 1995,1995,,,,,5,50,,,8,50,,,,0.58,0.18,1.92
1,1,Death,Men,SUBGROUP_AND_OVERALL,C 2001,2001,,,,,0,20,,,0,20,,,,0,0,0
1,2,Pain,,,A 1990,1990,0,0,3,2,0,50,4,2,0,50,,,,-1,-1.78,-0.22
1,2,Pain,,,B 1995,1995,0,0,5,4,0,10,7,4,0,10,,,,-2,-5.5,1.5
2,1,Time to death,,,A 1990,1990,-0.6931,0.25,,,,100,,,,95,,,,0.5,0.306,0.816
2,1,Time to death,,,B 1995,1995,0.6931,0.5,,,,50,,,,50,,,,2,0.751,5.329
2,2,Relapse,,,A 1990,1990,,,,,,,,,,,-11.09,16,,0.5,0.3063,0.8162
2,2,Relapse,,,B 1995,1995,,,,,,,,,,,2.77,4,,2,0.7506,5.3288
"""


def drop_columns(text, columns):
    return pd.read_csv(io.StringIO(text), dtype=str).drop(columns=columns).to_csv(index=False)


@pytest.mark.parametrize("text", [REVMAN, COCHRANE])
def test_several_outcomes_are_listed_as_remedies(get_error, text):
    for options, code in (({}, "ambiguous_outcome"), ({"outcome": "nausea"}, "unknown_outcome")):
        error = get_error(text, **options)
        assert error.code == code
        assert list_remedies(error)[:2] == [{"outcome": "1.1 Death"}, {"outcome": "1.2 Pain"}]


@pytest.mark.parametrize("outcome", ["1.1", "death", "1.1 Death"])
@pytest.mark.parametrize("text", [REVMAN, COCHRANE])
def test_export_counts_each_study_once(read_text, text, outcome):
    table = read_text(text, outcome=outcome)
    assert table.iloc[:, :5].to_numpy().tolist() == DEATHS
    assert table.attrs["measure"] == "or"


@pytest.mark.parametrize(
    "columns",
    [["df"], ["df", "Data Type"], NUMBERS, [*NUMBERS, "df"], [*NUMBERS, "df", "Data Type"]],
)
def test_revman_accepts_missing_fields(read_text, columns):
    assert (
        read_text(drop_columns(REVMAN, columns), outcome="Death").iloc[:, :5].to_numpy().tolist()
        == DEATHS
    )


def test_revman_accepts_deleted_headings(read_text):
    lines = REVMAN.splitlines()
    table = read_text("\n".join(lines[i] for i in (0, 4, 5, 7)))
    assert table.iloc[:, :5].to_numpy().tolist() == DEATHS


def test_continuous_outcome_ignores_zero_counts(read_text):
    assert_allclose(read_text(REVMAN, outcome="Pain")["y"], [-0.5, -0.48], atol=0.005)
    assert list(read_text(REVMAN, outcome="Pain", measure="md")["y"]) == [-1, -2]
    assert list(read_text(COCHRANE, outcome="Pain")["y"]) == [-1, -2]
    standardised = COCHRANE.replace(",-1,-1.78", ",-0.5,-1.78").replace(",-2,-5.5", ",-0.48,-5.5")
    assert_allclose(read_text(standardised, outcome="Pain")["y"], [-0.5, -0.48], atol=0.005)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (REVMAN, {"outcome": "time"}),
        (COCHRANE, {"outcome": "2.1"}),
        (COCHRANE, {"outcome": "Relapse"}),
    ],
)
def test_hazard_ratios_are_pooled_as_logs(read_text, text, options):
    table = read_text(text, **options)
    assert_allclose(table[["y", "se"]].T, [np.log([0.5, 2]), [0.25, 0.5]], atol=1e-3)
    assert table.attrs["scale"] == "log_ratio"


def test_outcome_column_needs_an_option(read_text, get_error, get_causes):
    text = "study,outcome,y,se\nA,pain,-1,1\nA,sleep,2,1\nB,pain,3,1\nB,sleep,4,1\n"
    assert list_remedies(get_error(text))[:2] == [{"outcome": "pain"}, {"outcome": "sleep"}]
    assert list(read_text(text, outcome="Sleep")["y"]) == [2, 4]
    assert (4, "outcome", "unnamed_outcome") in get_causes(
        text.replace("B,pain", "B,"), outcome="pain"
    )
    assert len(read_text(text, columns={"outcome": None})) == 4


def test_copied_forest_plot_is_read(read_text):
    text = """\
,Experimental,,Control,,,Odds Ratio
Study or Subgroup,Events,Total,Events,Total,Weight,"M-H, Fixed, 95% CI"
1.1.1 Adults
A 1990,4,100,6,95,45%,"0.62 [0.17, 2.26]"
B 1995,5,50,8,50,55%,"0.58 [0.18, 1.92]"
Subtotal (95% CI),,150,,145,100%,"0.60 [0.25, 1.44]"
Total events,9,,14
Heterogeneity: Chi² = 0.00
1.1.2 Children
C 2001,0,20,0,20,,Not estimable
Subtotal (95% CI),,20,,20,,Not estimable
Total (95% CI),,170,,165,100%,"0.60 [0.25, 1.44]"
"""
    assert read_text(text).iloc[:, :5].to_numpy().tolist() == DEATHS


def create_export(*rows):
    header = (
        "Analysis group,Analysis number,Analysis name,Subgroup,Study,GIV Mean,GIV SE,"
        "Experimental cases,Experimental N,Control cases,Control N,Weight,Mean,CI start,CI end"
    )
    return "\n".join([header, *(f"1,1,Death,{row},-9,9" for row in rows)])


@pytest.mark.parametrize(
    ("reported", "measure", "events"),
    [
        ((0.444444, 0.642857), "or", [10, 30]),
        ((0.5, 0.75), "rr", [10, 30]),
        ((-0.1, -0.1), "rd", [10, 30]),
        ((1.125, 1.166667), "rr", [90, 70]),
    ],
)
def test_measure_is_inferred_from_reported_estimates(read_text, reported, measure, events):
    text = create_export(
        f",A,,,10,100,20,100,40,{reported[0]}", f",B,,,30,100,40,100,60,{reported[1]}"
    )
    table = read_text(text)
    assert (table.attrs["measure"], list(table["events_t"])) == (measure, events)
    assert ("swapped_events" in get_notes(table)) == (events[0] == 90)
    assert read_text(text, measure="or").attrs["measure"] == "or"


def test_revman_swapped_events_are_applied(read_text):
    table = read_text(REVMAN.replace("DIC,OR", "DIC,Odds Ratio (Non-event)"), outcome="Death")
    assert list(table["events_t"]) == [96, 45, 20]


def test_study_with_only_an_estimate_is_kept(read_text):
    table = read_text(
        create_export(",A,-0.6931,0.36,10,100,20,100,40,0.5", ",B,0.6931,0.2,,0,,0,60,2")
    )
    assert table[["y", "se"]].T.to_numpy().tolist() == [[-0.6931, 0.6931], [0.36, 0.2]]
    assert table.attrs["measure"] == "rr"


def test_unpooled_subgroups_need_a_filter(read_text, get_choices):
    rows = [
        f"{subgroup},{study},,,{events},100,20,100,50,{events / 20}"
        for subgroup, events in (("&lt; 6 months", 10), ("&gt; 6 months", 15))
        for study in "AB"
    ]
    text = create_export(*rows)
    assert [list(read_text(text, **choice)["events_t"]) for choice in get_choices(text)] == [
        [10] * 2,
        [15] * 2,
    ]
    assert len(read_text(text, fixed="Subgroup")) == 4
    assert len(read_text(text.replace(",50,", ",25,"))) == 4


def test_o_minus_e_ignores_the_confidence_level(read_text):
    table = read_text(COCHRANE.replace("0.3063,0.8162", "0.2626,0.952"), outcome="Relapse")
    assert list(table["se"]) == [0.25, 0.5]


def test_package_settings_are_applied(tmp_path):
    directory = tmp_path / "package" / "CD1-analysis-data"
    directory.mkdir(parents=True)
    rows, settings = (
        directory / "CD1-data-rows.csv",
        directory / "CD1-overall-estimates-and-settings.csv",
    )
    rows.write_text(create_export("Men,A,,,10,100,10,100,50,1", "Women,B,,,30,100,30,100,50,1"))
    stated = "Analysis group,Analysis number,Effect measure,Overall estimates\n1,1,Risk Ratio,"
    settings.write_text(stated + "true")
    archive = shutil.make_archive(str(tmp_path / "package"), "zip", directory.parent)
    for source in (rows, settings, directory, directory.parent, archive):
        assert dz.read(source).attrs["measure"] == "rr"
    settings.write_text(stated + "false")
    with pytest.raises(dz.InputError, check=lambda error: error.code == "mixed_rows"):
        dz.read(rows)


def test_revman_subtotals_need_a_filter(read_text, get_choices):
    table = pd.read_csv(io.StringIO(REVMAN), dtype=str).assign(Totals="")
    table.loc[1, "Totals"] = "SUB"
    text = table.to_csv(index=False)
    adults, children = get_choices(text, outcome="Death")
    assert children["where"] == "Subgroup=Children"
    assert read_text(text, **adults).iloc[:, :5].to_numpy().tolist() == DEATHS[:2]
    assert len(read_text(text, outcome="Death", columns={"subgroup": "none"})) == 3


@pytest.mark.parametrize(("limit", "measure"), [(1.176, "md"), (0.392, "smd")])
def test_interval_identifies_the_measure_of_equal_arms(read_text, limit, measure):
    row = f"1,1,Pain,,,A 1990,1990,0,0,4,3,0,50,4,3,0,50,0,0,100,0,{-limit},{limit}"
    table = read_text(f"{COCHRANE.splitlines()[0]}\n{row}")
    assert table.attrs["measure"] == measure


def test_export_accepts_a_mean_difference_with_an_arm_of_one(read_text):
    row = "1,1,Pain,,,A 1990,1990,0,0,5,4,0,4,4,3,0,1,0,0,100,1,-6.0667,8.0667"
    table = read_text(f"{COCHRANE.splitlines()[0]}\n{row}")
    assert_allclose(table[["y", "se"]], [[1, np.sqrt(13)]])
