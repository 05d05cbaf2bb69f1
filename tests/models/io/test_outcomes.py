"""Reading every outcome of a review. The numbers are invented."""

import io

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from numpy.testing import assert_allclose

import dpzoo as dz
from dpzoo.models.io.options import Options
from dpzoo.models.io.outcomes import read_outcome, split_outcomes
from dpzoo.models.io.risk_of_bias import HIGH, LOW, UNCLEAR, UNJUDGED

EXPORT = """\
Analysis group,Analysis number,Analysis name,Subgroup,Applicability,Study,GIV Mean,GIV SE,\
Experimental cases,Experimental N,Control cases,Control N,Weight,Mean,CI start,CI end,Footnotes
1,1,Death,Men,SUBGROUP_ONLY,A 1990,,,3,60,2,50,30,1.2632,0.2026,7.8755,
1,1,Death,Women,SUBGROUP_ONLY,A 1990,,,1,40,4,45,30,0.2628,0.0281,2.4558,
1,1,Death,,OVERALL_ONLY,A 1990,,,4,100,6,95,45,0.6181,0.1688,2.2625,
1,1,Death,Men,SUBGROUP_AND_OVERALL,B 1995,,,5,50,8,50,55,0.5833,0.1768,1.9248,<p>At 1 year</p>
1,2,VO<sub>2</sub>,Early,,A 1990,0.5,0.25,,100,,95,100,0.5,0.01,0.99,
1,2,VO<sub>2</sub>,Late,,A 1990,0.7,0.25,,90,,85,100,0.7,0.21,1.19,
1,3,Relapse,,,A 1990,,,20,100,40,100,0,0.5,0.3157,0.7919,
1,3,Relapse,,,B 1995,,,10,50,20,50,0,0.5,0.261,0.958,
"""
TYPED = """\
outcome,study,events_t,n_t,events_c,n_c,mean_t,sd_t,mean_c,sd_c,scale,RoB
Death,A 1990,4,100,6,95,,,,,,Low
Death,B 1995,5,50,8,51,,,,,,high risk
Pain,A 1990,,98,,93,3,2,4,2.5,x,Some concerns
Pain,B 1995,,45,,42,5,4,7,4.5,y,
"""


def read_outcomes(text, measures=(), requested=(), **keywords):
    drafts = split_outcomes(io.StringIO(text), Options.from_keywords(keywords), requested)
    return {item.name: item for draft in drafts for item in read_outcome(*draft, measures)}


def test_split_study_has_separate_rows_for_subgroups():
    death = read_outcomes(EXPORT)["1.1 Death"]
    assert death.overall.table.columns["n_t"].tolist() == [100, 50]
    assert death.by_subgroup.details["subgroup"].tolist() == ["Men", "Women", "Men"]
    assert death.by_subgroup.details["footnote"].tolist() == ["", "", "At 1 year"]
    assert death.overall.details.index[-1] == death.by_subgroup.details.index[-1]


def test_unpooled_outcomes_have_no_overall_rows():
    outcomes = read_outcomes(EXPORT)
    uptake, relapse = outcomes["1.2 VO2"], outcomes["1.3 Relapse"]
    assert uptake.overall is None and uptake.pools_subgroups
    assert uptake.by_subgroup.details["participants"].tolist() == [195, 175]
    assert relapse.overall is None and not relapse.pools_subgroups
    assert relapse.by_subgroup.table.measure == "rr"


def test_each_outcome_equals_reading_it_alone():
    for name, outcome in read_outcomes(TYPED).items():
        expected = dz.tidy(io.StringIO(TYPED), outcome=name)
        for column, values in outcome.overall.table.columns.items():
            assert values.tolist() == expected.columns[column].tolist()


def test_measures_apply_to_outcomes_of_their_kind():
    outcomes = read_outcomes(TYPED, ["smd", "rr"])
    assert [item.overall.table.measure for item in outcomes.values()] == ["rr", "smd"]
    assert read_outcomes(EXPORT, ["rr"])["1.2 VO2"].by_subgroup.table.measure != "rr"


def test_reverse_applies_where_its_rows_are():
    outcomes = read_outcomes(TYPED, reverse="scale=y")
    pain = outcomes["Pain"].overall.table.columns
    assert_allclose(pain["y"], [-1, 2])
    assert pain["mean_t"].tolist() == [3, 7]
    assert outcomes["Death"].overall.table.columns["events_t"].tolist() == [4, 5]


def test_invalid_outcome_does_not_stop_the_others():
    outcomes = read_outcomes(TYPED.replace("5,50,8", "55,50,8"))
    assert outcomes["Death"].error.code == "invalid_cells" and outcomes["Pain"].error is None


def test_time_points_of_a_typed_table_are_separate_outcomes():
    rows = [
        f"Pain,{study},{weeks} weeks,{y},0.2"
        for y, (study, weeks) in enumerate([("A", 6), ("A", 12), ("B", 6), ("B", 12)])
    ]
    outcomes = read_outcomes("\n".join(["outcome,study,timepoint,y,se", *rows]))
    assert {name: item.overall.table.columns["y"].tolist() for name, item in outcomes.items()} == {
        "Pain (timepoint: 6 weeks)": [0, 2],
        "Pain (timepoint: 12 weeks)": [1, 3],
    }


def test_requested_outcomes_keep_their_order():
    assert list(read_outcomes(EXPORT, requested=["relapse", "1.1"])) == ["1.3 Relapse", "1.1 Death"]
    with raises_input_error("unknown_outcome"):
        read_outcomes(EXPORT, requested=["nausea"])


def get_risks(header, *rows, **keywords):
    lines = [f"S{index},{index},0.5,{row}" for index, row in enumerate(rows)]
    (outcome,) = read_outcomes("\n".join([f"study,y,se,{header}", *lines]), **keywords).values()
    return outcome.overall.details["risk_of_bias"].tolist() if outcome.has_judgements else None


def test_overall_judgement_precedes_domains():
    header = "Bias in measurement (judgement),Bias due to missing data (judgement),Overall bias"
    rows = ["Low risk,Low risk,High risk", "High risk,,", "Low risk,,", "Low risk,Some concerns,"]
    assert get_risks(header, *rows) == [HIGH, HIGH, UNJUDGED, UNCLEAR]


@pytest.mark.parametrize(
    ("header", "rows"),
    [("baseline risk", ["High risk", "Low risk"]), ("blinding", ["unclear", "double"])],
)
def test_other_columns_are_not_judgements(header, rows):
    assert get_risks(header, *rows) is None


def test_judgement_column_can_be_named_and_is_validated():
    assert get_risks("grade", "L", "serious", columns={"risk_of_bias": "grade"}) == [LOW, HIGH]
    with raises_input_error("invalid_cells"):
        get_risks("Risk of bias", "low", "hihg", "high")


def test_arm_means_are_stored_in_the_trace():
    model = dz.NormalLocation(dz.read(io.StringIO(TYPED), outcome="Pain"))
    assert np.array_equal(model.data_columns["sd_c"], [2.5, 4.5])


def test_concatenated_tables_are_separate_outcomes():
    se = np.array([0.1, 0.2])
    values = {"Pain": [0.5, 0.7], "Sleep": [1.5, 1.1]}
    tables = {name: dz.tidy({"y": np.array(y), "se": se}) for name, y in values.items()}
    frame = pd.concat(table.frame.assign(outcome=name) for name, table in tables.items())
    outcomes = [read_outcome(*draft)[0] for draft in split_outcomes(frame, Options())]
    assert {item.name: list(item.overall.table.columns["y"]) for item in outcomes} == values
