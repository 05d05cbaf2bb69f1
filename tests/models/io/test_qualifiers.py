"""A column that changes what the numbers mean is applied, or rejected with remedies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_notes, list_remedies

import dpzoo as dz

MEANS = (
    "study,mean_t,sd_t,n_t,mean_c,sd_c,n_c,{} // A,5,4,16,7,4,16,{} // B,9,1,16,6,1,16,{} // "
    "C,4,3,9,5,3,9,{}"
)
VISITS = "subject,time,y,{} // 1,0,3,{} // 1,1,4,{} // 2,0,2,{} // 2,1,6,{}"


def create_means(heading, usual, marked):
    return MEANS.format(heading, usual, marked, usual)


@pytest.mark.parametrize(
    "column",
    [
        ("higher_is_better", "no", "yes"),
        ("Direction", 1, -1),
        ("reverse scored", "", "x"),
        ("scale", "lower is better", "higher is better"),
        ("Notes", "fine", "higher scores are better"),
    ],
)
def test_opposite_directions_need_reversing(read_text, get_error, column):
    text, condition = create_means(*column), f"{column[0]}={column[2]}"
    assert {"reverse": condition} in list_remedies(get_error(text))
    assert list(read_text(text, reverse=condition)["y"]) == [-2, -3, -1]


@pytest.mark.parametrize(
    "column",
    [
        ("reported_as", "mean (SD)", "mean (SE)"),
        ("x", "SD", "SEM"),
        ("is_se", 0, 1),
        ("Comments", "", "values are standard errors"),
    ],
)
def test_standard_errors_among_sds_need_an_option(read_text, get_error, column):
    text = create_means(*column)
    remedy = list_remedies(get_error(text))[0]
    assert_allclose(read_text(text, **remedy)["se"], 2**0.5)
    assert read_text(text, columns={"statistic": None})["se"][1] == pytest.approx(8**-0.5)


@pytest.mark.parametrize(
    ("column", "measure"),
    [
        (("value_type", "Endpoint", "Baseline"), "md"),
        (("kind", "final", "change"), "smd"),
        (("change score", "no", "yes"), "smd"),
        (("summary", "mean", "median"), "md"),
    ],
)
def test_rows_of_another_statistic_need_a_filter(read_text, get_choices, column, measure):
    text = create_means(*column)
    assert list(read_text(text, **get_choices(text, measure=measure)[0])["study"]) == ["A", "C"]


@pytest.mark.parametrize(
    "column",
    [
        ("country", "DK", "SE"),
        ("kind", "final", "change"),
        ("Notes", "", "SD converted from SE"),
        ("dose", "low", "high"),
        ("direction", "prospective", "retrospective"),
    ],
)
def test_moderator_is_listed_with_its_value_counts(read_text, column):
    table = read_text(create_means(*column))
    assert get_notes(table)["unused_columns"].fields["columns"] == table.attrs["schema"]["unused"]
    assert table.attrs["schema"]["unused"] == {column[0]: {column[1]: 2, column[2]: 1}}


@pytest.mark.parametrize("column", [("DTYPE", "", "LOCF"), ("imputed", "N", "Y")])
def test_imputed_visits_need_a_filter(read_text, get_choices, column):
    text = VISITS.format(column[0], *[column[1]] * 3, column[2])
    assert list(read_text(text, **get_choices(text)[0])["y"]) == [3, 4, 2]


def test_adam_analysis_flag_keeps_baseline_rows(read_text):
    text = VISITS.format("ANL01FL,ABLFL", ",Y", "Y,", ",Y", ",")
    assert list(read_text(text)["y"]) == [3, 4, 2]


@pytest.mark.parametrize("heading", ["days_observed", "Observation time", "denominator"])
def test_varying_time_at_risk_needs_an_option(read_text, get_error, heading):
    text = VISITS.format(heading, 28, 28, 14, 7)
    remedy = list_remedies(get_error(text))[0]
    assert list(read_text(text, **remedy)["exposure"]) == [28, 28, 14, 7]


def test_arrays_with_a_qualifier_take_the_full_path():
    arrays = {"y": np.array([-1.0, 2]), "se": np.ones(2), "higher_better": np.array([0, 1])}
    with pytest.raises(dz.InputError, check=lambda error: error.code == "mixed_rows"):
        dz.tidy(arrays)


def test_person_time_is_converted_to_one_unit(read_text, get_causes):
    text = "study,events,time,unit // A,3,50,years // B,4,600,person-months // C,5,10,{}"
    assert_allclose(read_text(text.format("Year"))["time"], [50, 50, 10])
    assert get_causes(text.format("")) == [(4, "unit", "not_unit")]


def test_follow_up_of_one_patient_needs_an_option(read_text, get_causes):
    text = "study,events_t,n_t,time_t,events_c,n_c,time_c // A,5,40,2,6,20,2 // B,7,60,3,8,30,3"
    assert get_causes(text, measure="irr") == ["ambiguous_follow_up"]
    assert list(read_text(text, measure="irr", follow_up="patient")["time_t"]) == [80, 180]
    assert list(read_text(text, measure="irr", follow_up="arm")["time_t"]) == [2, 3]


@pytest.mark.parametrize(
    "columns",
    [("icc,cluster_size", "0.05,21", ","), ("ICC,clusters", "0.05,20", ","), ("deff", 2, "")],
)
def test_design_effect_divides_counts(read_text, columns):
    text = "study,ai,n1i,ci,n2i,{} // A,40,210,60,210,{} // B,1,9,2,9,{}".format(*columns)
    assert read_text(text).to_numpy().tolist() == [["A", 20, 105, 30, 105], ["B", 1, 9, 2, 9]]
    assert read_text(text, columns={"icc": None})["n_t"][0] == 210


def test_design_effect_of_estimates_needs_an_option(read_text, get_error):
    text = "study,y,se,design effect // A,-1,0.1,4 // B,2,0.3,"
    assert_allclose(read_text(text, **list_remedies(get_error(text))[0])["se"], [0.2, 0.3])


def test_adjusted_counts_are_rounded(read_text, get_error):
    text = "study,ai,n1i,ci,n2i // A,67.4,{0},100.3,{0} // B,1,9,2,9"
    assert read_text(text.format(504.2)).iloc[0].tolist() == ["A", 67, 504, 100, 504]
    remedy = list_remedies(get_error(text.format(504)))[0]
    assert read_text(text.format(504), **remedy).iloc[0].tolist() == ["A", 67, 504, 100, 504]


def test_two_reversals_of_a_row_cancel(read_text):
    text = MEANS.format("direction,higher_better", "-,no", "-,yes", "+,yes")
    assert list(read_text(text, reverse=["direction=-", "higher_better=yes"])["y"]) == [2, 3, 1]


def test_two_known_units_among_unknown_ones_are_rejected(get_causes):
    text = "study,MD,se,units // A,1,1,g // B,2,1,mg/L // C,3,1,leaves // D,4,1,stems"
    assert get_causes(text) == ["mixed_rows"]
