"""No patient is counted twice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_notes, list_remedies

COUNTS = "study,ai,n1i,ci,n2i,dose // {},1,10,4,30,1 // {},3,12,4,30,2 // B,1,9,1,9,1"
ARMS = (
    "study,arm,events,n // A,placebo,9,30 // A,low,2,20 // A,high,1,21"
    " // B,placebo,5,9 // B,low,4,8"
)
COMBINED_ARMS = [["A", 3, 41, 9, 30], ["B", 4, 8, 5, 9]]


@pytest.mark.parametrize(
    ("labels", "study"),
    [(("A", "A"), "A"), (("Li 2012a", "Li 2012b"), "Li 2012"), (("Li low", "Li high"), "Li")],
)
def test_arms_with_one_control_are_combined(read_text, labels, study):
    table = read_text(COUNTS.format(*labels))
    assert table.iloc[0, :5].tolist() == [study, 4, 22, 4, 30]
    assert table["dose"].isna().tolist() == [True, False]
    assert get_notes(table)["combine_control"].fields["rows"].numbers == (2, 3)


def test_control_is_split_if_the_formula_separates_the_arms(read_text):
    assert list(read_text(COUNTS.format("A", "A"), fixed="dose")["n_c"]) == [15, 15, 9]


def test_small_equal_controls_of_different_studies_are_kept(read_text):
    assert list(read_text(COUNTS.format("Study 1", "Study 2"))["n_c"]) == [30, 30, 9]


def test_improbably_equal_controls_need_an_option(read_text, get_error):
    text = "study,n1i,m1i,sd1i,n2i,m2i,sd2i // X,9,1,2,31,13.3,4.3 // Y,8,2,2,31,13.3,4.3 // "
    text += "Z,9,1,2,9,2,2"
    assert [len(read_text(text, **r)) for r in list_remedies(get_error(text))] == [2, 3, 3, 3]


def test_combined_mean_and_sd_are_those_of_the_patients(read_text):
    low, high, control = np.split(np.random.default_rng(1).normal([0] * 7 + [3] * 13), [7, 12])
    arms = {"low": low, "high": high, "placebo": control}
    rows = [f"A,{name},{len(v)},{v.mean()},{v.std(ddof=1)}" for name, v in arms.items()]
    text = " // ".join(["study,arm,n,mean,sd", *rows, "B,low,9,1,1", "B,placebo,9,2,1"])
    treated = np.concatenate([low, high])
    se = np.sqrt(treated.var(ddof=1) / 12 + control.var(ddof=1) / 8)
    table = read_text(text, control="placebo")
    assert_allclose(table.loc[0, ["y", "se"]].tolist(), [treated.mean() - control.mean(), se])


@pytest.mark.parametrize(
    "text",
    [
        ARMS,
        "study,r_low,n_low,r_high,n_high,r_placebo,n_placebo // A,2,20,1,21,9,30 // B,4,8,,,5,9",
    ],
)
def test_control_option_combines_the_other_arms(read_text, get_error, text):
    assert {"control": "placebo"} in list_remedies(get_error(text))
    assert read_text(text, control="placebo").iloc[:, :5].to_numpy().tolist() == COMBINED_ARMS


def test_arm_level_table_is_validated_whole(read_text, get_causes):
    table = read_text(ARMS, model="arms")
    assert list(table) == ["study", "treatment", "events", "n"]
    assert list(table["events"]) == [9, 2, 1, 5, 4]
    assert get_causes(ARMS.replace("1,21", "22,21"), model="arms") == [
        (4, "events", "exceeds_total")
    ]


def test_copied_row_is_rejected(get_causes):
    text = "study,ai,n1i,ci,n2i // A,23,141,39,136 // B,1,9,2,9 // C,23,141,39,136"
    assert get_causes(text) == [(4, "ai", "repeated_row")]


def test_sample_is_found_from_repeated_sizes(read_text, get_error):
    rows = ["P,24,708", "P,12,708", "Q,21,858", "Q,30,858", "R,11,83"]
    assert read_text(" // ".join(["key,cases,n", *rows]))["study"].nunique() == 3
    text = " // ".join(["study,key,cases,n", *(f"s{i},{row}" for i, row in enumerate(rows))])
    remedies = list_remedies(get_error(text))
    assert [read_text(text, **remedy)["study"].nunique() for remedy in remedies] == [3, 5]
