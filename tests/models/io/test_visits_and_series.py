"""Longitudinal tables, and series for change points."""

from datetime import datetime

import pandas as pd
import pytest
from reading_support import get_exclusions, get_notes

from dpzoo.models.io import tidy
from dpzoo.models.io.api import read

BODY = "\n007,0,1.5,drug\n7,4,2,placebo\n007,4,3,drug\nx y,0,4,drug\n"
VISITS = {"subject": ["007", "7", "007", "x y"], "time": [0, 4, 4, 0], "y": [1.5, 2, 3, 4]}


def create_visits(*times):
    rows = zip("aab", times, strict=True)
    return "subject,time,y\n" + "".join(f'{subject},"{time}",1\n' for subject, time in rows)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("subject,time,y,arm", None),
        ("Subject,Days,Reaction,arm", None),
        ("ID,age,distance,arm", None),
        ("Patient ID,Time (weeks),Score,arm", None),
        ("USUBJID,AVISITN,AVAL,arm", None),
        ("patient,visit,outcome,arm", None),
        ("tier,zeit,gewicht,arm", {"subject": "tier", "time": "zeit"}),
    ],
)
def test_visit_headings_are_recognized(read_text, header, columns):
    table = read_text(header + BODY, columns=columns)
    assert table.attrs["model"] == "longitudinal"
    assert table[list(VISITS)].to_dict("list") == VISITS
    assert list(table["arm"]) == ["drug", "placebo", "drug", "drug"]


def test_time_is_also_kept_under_its_heading(read_text):
    assert list(read_text("subject,week,y,arm" + BODY)["week"]) == VISITS["time"]


def test_baseline_age_is_not_the_time(read_text):
    table = read_text("id,age,week,y\na,50,0,1\na,50,4,2\nb,60,0,3\n")
    assert list(table["time"]) == [0, 4, 0]
    assert list(table["age"]) == [50, 50, 60]


def test_missing_y_is_a_missed_visit(read_text):
    table = read_text("subject,time,y,arm" + BODY + "7,8,NA,placebo\nz,,.,drug\nTotal,8,10.5,\n")
    assert table[list(VISITS)].to_dict("list") == VISITS
    assert get_exclusions(table)["missed_visit"] == [6, 7]
    assert get_notes(table)["excluded_subjects"].fields["subjects"] == ["z"]


def test_covariates_are_numeric_or_categorical(read_text):
    table = read_text("subject;time;y;dose;sex;site\na;0;1;0,5;F;1\nb;0;1;NA;;2\nc;0;1;2;f;3b\n")
    assert table["dose"].fillna(-1).tolist() == [0.5, -1, 2]
    assert tidy(table).columns["sex"].tolist() == ["F", None, "f"]
    assert get_notes(table)["categorical_covariate"].fields["rows"].numbers == (4,)
    assert get_notes(table)["similar_levels"].fields["levels"] == ["F", "f"]


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31", "2024-03-01", "2024-02-01"),
        ("2024/1/31", "2024/3/1", "2024/2/1"),
        ("31/01/2024", "01/03/2024", "01/02/2024"),
        ("1/31/24", "3/1/24", "2/1/24"),
        ("31.01.2024", "1.3.2024", "1.2.2024"),
        ("31 Jan 2024", "March 1, 2024", "01FEB2024"),
        ("2024-01-31T12:00", "2024-03-01 12:00", "2024-02-01T13:00+01:00"),
        ("2024-01-31", "2024-03", "2024-02"),
        (20240131, 20240301, 20240201),
        ("Day 0", "day 30", "Day 1"),
    ],
)
def test_dates_become_days(read_text, times):
    assert list(read_text(create_visits(*times))["time"]) == [0, 30, 1]


def test_stored_dates_and_durations_become_days(workbook):
    dates = [datetime(2024, 1, 31), datetime(2024, 3, 1), datetime(2024, 2, 1)]
    data = {"subject": list("aab"), "time": pd.Series(dates), "y": [1, 2, 3]}
    path = workbook(Data=[list(data), *zip(*data.values(), strict=True)])
    assert list(read(path)["time"]) == [0, 30, 1]
    assert list(tidy(data).columns["time"]) == [0, 30, 1]
    assert list(tidy(data | {"time": data["time"] - dates[0]}).columns["time"]) == [0, 30, 1]


def test_years_are_not_converted(read_text):
    assert list(read_text(create_visits(1999, 2001.5, 2000))["time"]) == [1999, 2001.5, 2000]


def test_ambiguous_date_order_needs_an_option(read_text, get_causes):
    text = create_visits("01/01/2024", "01/02/2024", "02/01/2024")
    assert (2, "time", "ambiguous_date") in get_causes(text)
    assert list(read_text(text, dates="dmy")["time"]) == [0, 31, 1]
    assert list(read_text(text, dates="mdy")["time"]) == [0, 1, 31]
    assert (2, "time", "not_date") in get_causes(
        create_visits("13/01/2024", "01/02/2024", "02/01/2024"), dates="mdy"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,tme,y,arm" + BODY, "missing_column"),
        ("id,visit,day,y\na,1,0,1\na,2,9,2\nb,1,0,3", "ambiguous_column"),
        ("id,day,HR,SBP\na,1,60,120\na,2,70,130\nb,1,65,110", "ambiguous_column"),
        ("tier,time,y,arm" + BODY, "missing_errors"),
        ("subject,time,y\na,0,1\n,1,2\nb,,3", (3, "subject", "blank")),
        ("subject,time,y\na,0,1\na,1,2\nb,,3", (4, "time", "blank")),
        ("subject,time,y\na,0,1\na,1,2\nb,0,", "too_few"),
        ("subject,time,y\na,0,<5\nb,0,1", (2, "y", "not_number")),
        ("subject,time,outcome,y\na,0,HR,1\na,0,BP,2\nb,0,HR,3", "ambiguous_outcome"),
        (create_visits("2024-01-31", "2024-02-30", "2024-03-01"), (3, "time", "not_date")),
        (create_visits("Screening", "Week 4", "Week 8"), (2, "time", "not_time")),
        (create_visits("Visit 1", "Week 4", "Month 2"), (2, "time", "not_number")),
    ],
)
def test_invalid_visits_are_rejected(get_causes, text, cause):
    assert cause in get_causes(text)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("y\n3\n1.5\n2", None),
        ("3\n1.5\n2", None),
        ("Flow\n3\n1,5\n2", None),
        ("year,flow\n1871,3\n1872,1.5\n1873,2\nTotal,6.5", [1871, 1872, 1873]),
        ("year,quarter,y\n1961,4,3\n1962,1,1.5\n,2,2", ["1961 Q4", "1962 Q1", "1962 Q2"]),
        ("Year,Month,sales\n1961,12,3\n1962,1,1.5\n1962,Feb,2", ["1961-12", "1962-01", "1962 Feb"]),
        ("date,y\n1/2/24,3\n1/3/24,1.5\n1/4/24,2", ["1/2/24", "1/3/24", "1/4/24"]),
        ("batch,yield\nA,3\nB,1.5\nC,2", ["A", "B", "C"]),
        ("year,y\n1871,3\n1872,NA\n1873,1.5\n1874,2", [1871, 1873, 1874]),
        ("y\n3\nNA\n1.5\n2", [1, 3, 4]),
    ],
)
def test_series_layouts_give_the_same_values(read_text, text, time):
    expected = {"y": [3, 1.5, 2]} | ({"time": time} if time else {})
    assert read_text(text, model="series").to_dict("list") == expected


def test_unordered_series_is_kept_with_a_note(read_text):
    table = read_text("year,y\n1873,3\n1872,1\n1871,2", model="series")
    assert list(table["y"]) == [3, 1, 2]
    assert "unordered_series" in get_notes(table)


def test_several_numeric_columns_need_an_option(read_text, get_error):
    text = "year,rain,flow\n1871,1,3\n1872,2,4"
    assert get_error(text, model="series").fields == {"role": "y", "columns": ["rain", "flow"]}
    assert list(read_text(text, model="series", columns={"y": "flow"})["y"]) == [3, 4]


def test_pandas_series_is_labelled_by_its_index():
    values = pd.Series([3.0, 1.0], index=pd.to_datetime(["2024-01-01", "2024-01-02"]))
    assert list(tidy(values, "series").columns["time"]) == ["2024-01-01", "2024-01-02"]


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("subject,arm,week0,week4,week8", [0, 4, 8]),
        ("ID,arm,Baseline,Week 4,Week 8", [0, 4, 8]),
        ("id,arm,bdi.pre,bdi.2m,bdi.3m", [0, 2, 3]),
        ("patient,arm,y1,y2,y3", [1, 2, 3]),
        ("subject,arm,0,4,8", [0, 4, 8]),
        ("subject,arm,sbp_baseline,sbp_day3,sbp_wk2", [0, 3, 14]),
    ],
)
def test_wide_table_is_reshaped(read_text, header, times):
    table = read_text(f"{header} // 1,drug,9,7,5 // 2,placebo,8,NA,6 // Mean,,8.5,7,5.5")
    assert table.to_dict("list") == {
        "subject": list("11122"),
        "time": [*times, *times[::2]],
        "y": [9, 7, 5, 8, 6],
        "arm": ["drug"] * 3 + ["placebo"] * 2,
    }


def test_wide_table_with_several_outcomes_needs_an_option(read_text, get_causes):
    text = "subject,sbp_0,sbp_6,dbp_0,dbp_6 // a,1,2,3,4 // b,5,6,7,8"
    assert "ambiguous_outcome" in get_causes(text)
    assert list(read_text(text, outcome="dbp")["y"]) == [3, 4, 7, 8]


@pytest.mark.parametrize(
    ("labels", "times"),
    [
        (("Baseline", "Week 4", "8 weeks"), [0, 4, 8]),
        (("pre", "post", "Pre"), [0, 1, 0]),
        (("BL", "4", "8"), [0, 4, 8]),
        ((202411, 202501, 202412), [0, 2, 1]),
    ],
)
def test_visit_labels_become_numbers(read_text, labels, times):
    assert list(read_text(create_visits(*labels))["time"]) == times


def test_year_and_month_are_joined(read_text):
    text = "subject,year,month,y // a,2024,12,1 // a,2025,1,2 // b,2024,11,3"
    assert list(read_text(text)["time"]) == [1, 2, 0]


def test_ambiguous_event_needs_an_option(read_text, get_causes):
    text = "id,week,nail // 1,0,{0} // 1,1,{1} // 2,0,{1} // 2,1,"
    assert list(read_text(text.format("Yes", "no"))["y"]) == [1, 0, 0]
    assert "ambiguous_event" in get_causes(text.format("severe", "mild"))
    assert list(read_text(text.format("severe", "mild"), event="mild")["y"]) == [0, 1, 1]


def test_exposure_is_recognized(read_text):
    table = read_text("id,period,fits,person-days // 1,1,3,14 // 1,2,4,13 // 2,1,0,7")
    assert table[["y", "exposure"]].T.to_numpy().tolist() == [[3, 4, 0], [14, 13, 7]]
