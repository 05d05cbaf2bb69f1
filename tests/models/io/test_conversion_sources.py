"""The cells that a conversion or a reshaping consumes are checked like any others."""

import numpy as np
import pandas as pd
import pytest
from reading_support import get_notes

import dpzoo as dz

CHANGES = "study;n;baseline mean;baseline sd;final mean;final sd // "
WIDE = "study,treat1,r1,n1,treat2,r2,n2,treat3,r3,n3 // B,drug,4,20,placebo,5,21,,, // "


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("study;n;median;q1;q3 // A;50;3,250;2,900;3,600", {}, 3.25),
        (CHANGES + "A;50;3,250;1,200;3,600;1,300", {"correlation": 0.5}, 0.35),
    ],
)
def test_ambiguous_decimal_mark_is_rejected(read_text, get_causes, text, options, expected):
    assert get_causes(text, **options)[0][2] == "ambiguous_decimal"
    assert read_text(text, decimal="comma", **options)["y"][0] == pytest.approx(expected)


def test_missing_code_in_a_baseline_gets_a_warning(read_text):
    rows = "A;50;3;1;4;1 // B;60;-999;1;5;1 // C;70;4;1;5;1"
    note = get_notes(read_text(CHANGES + rows, correlation=0.5))["missing_code"]
    assert note.fields["rows"].numbers == (3,)


def test_several_final_values_are_rejected(get_causes):
    header = "study,n,pre mean,pre sd,post mean,post sd,followup mean,followup sd"
    assert get_causes(f"{header} // A,50,3,1,4,1,9,2", correlation=0.5) == ["several_final_values"]


def test_wide_arm_with_numbers_is_never_dropped(read_text, get_causes):
    text = WIDE + "A,drug,1,10,placebo,2,11,{},3,12"
    assert list(read_text(text.format("None"))["n_c"]) == [21, 23]
    assert get_causes(text.format("")) == [(3, "treat1/treat2/treat3", "blank")]


def test_arrays_and_frames_give_the_same_covariances():
    columns = {"study": [1, 1], "y": [-0.1, 0.2], "se": [1, 1], "v1": [1, 0.5], "v2": [0.5, 1]}
    table = dz.read({name: np.array(values) for name, values in columns.items()})
    assert "shared_error_1" in table and table.equals(dz.read(pd.DataFrame(columns)))


@pytest.mark.parametrize(("shared_control", "control_size"), [(None, 90), ("separate", 140)])
def test_arrays_and_frames_count_a_shared_control_alike(shared_control, control_size):
    columns = {"study": [1, 1, 2], "events_t": [3, 5, 4], "n_t": [48, 52, 41]}
    columns |= {"events_c": [9, 9, 6], "n_c": [50, 50, 40]}
    arrays = {name: np.array(values) for name, values in columns.items()}
    table = dz.read(arrays, shared_control=shared_control)
    assert table["n_c"].sum() == control_size
    assert table.equals(dz.read(pd.DataFrame(columns), shared_control=shared_control))


def test_arrays_with_one_control_arm_in_two_studies_are_refused():
    columns = {"events_t": [60, 71, 4], "n_t": [398, 412, 41]}
    columns |= {"events_c": [83, 83, 6], "n_c": [407, 407, 40]}
    with pytest.raises(dz.InputError) as raised:
        dz.read({name: np.array(values) for name, values in columns.items()})
    assert raised.value.code == "shared_control"
