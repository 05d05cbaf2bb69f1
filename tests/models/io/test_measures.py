"""Rates, proportions, correlations, O - E, and the measure that a table records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_exclusions, get_notes, list_remedies
from typer.testing import CliRunner

import dpzoo as dz
from dpzoo.cli.commands.data import app
from dpzoo.models.io.arrays import convert_arrays
from dpzoo.models.io.options import Options

RATES = " // A,1,10.5,2,12 // B,0,20,4,21"
MEANS = "study,n1,m1,s1,n2,m2,s2 // A,16,20,4,25,24,5 // B,9,19,3,16,22,4"


@pytest.mark.parametrize(
    "text",
    [
        "study,x1i,t1i,x2i,t2i" + RATES,
        "studlab,event.e,time.e,event.c,time.c" + RATES,
        "study,d.drug,py.drug,d.placebo,py.placebo" + RATES,
        "study,arm,events,pyears // A,T,1,10.5 // A,C,2,12 // B,T,0,20 // B,C,4,21",
    ],
)
def test_rate_layouts_give_the_same_table(read_text, text):
    table = read_text(text)
    assert table.to_numpy().tolist() == [["A", 1, 10.5, 2, 12], ["B", 0, 20, 4, 21]]
    assert (table.attrs["model"], table.attrs["measure"]) == ("rate_meta", "irr")


@pytest.mark.parametrize(
    ("text", "size", "measure"),
    [
        *((f"{h} // A,1,10 // B,0,20", "n", "proportion") for h in ("slab,xi,ni", "study,r,n")),
        *((f"{h} // A,1,10 // B,0,20", "time", "rate") for h in ("slab,xi,ti", "study,event,time")),
        ("study,n/N // A,1/10 // B,0/20", "n", "proportion"),
        ("study,prevalence (%),n // A,10,10 // B,0,20", "n", "proportion"),
    ],
)
def test_one_arm_layouts_are_recognized(read_text, text, size, measure):
    table = read_text(text)
    assert table.to_dict("list") == {"study": ["A", "B"], "events": [1, 0], size: [10, 20]}
    assert (table.attrs["model"], table.attrs["measure"]) == ("one_arm", measure)


@pytest.mark.parametrize("header", ["study,r,n", "study,ri,ni", "studlab,cor,n"])
def test_correlations_become_fisher_z(read_text, get_causes, header):
    table = read_text(f"{header} // A,0.30,40 // B,0.20,103 // C,0.45,28")
    assert_allclose(table[["y", "se"]].T, [[0.310, 0.203, 0.485], [0.164, 0.1, 0.2]], atol=5e-4)
    assert table.attrs["measure"] == "correlation"
    assert (3, header.split(",")[1], "out_of_range") in get_causes(
        f"{header} // A,0.3,40 // B,1.2,9 // C,0.1,9"
    )


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("study,O-E,V // A,-3,9 // B,2,4", None),
        ("study,OmE,V // A,-3,9 // B,2,4", {"y": "OmE"}),
        ("study,O,E,V // A,13,16,9 // B,12,10,4", None),
    ],
)
def test_o_minus_e_is_not_read_as_the_effect(read_text, text, columns):
    table = read_text(text, columns=columns)
    assert_allclose(table[["y", "se"]].T, [[-1 / 3, 0.5], [1 / 3, 0.5]])
    assert table.attrs["measure"] == "hr"


def test_short_headings_give_a_ratio_of_means(read_text):
    assert list(read_text(MEANS, treated="1")["y"]) == [-4, -3]
    table = read_text(MEANS, treated="1", measure="rom")
    assert_allclose(table["y"], np.log([20 / 24, 19 / 22]))
    assert_allclose(table["se"] ** 2, [1 / 400 + 1 / 576, 1 / 361 + 1 / 484])
    assert table.attrs["scale"] == "log_ratio"


def test_before_and_after_as_arms_give_a_warning(read_text):
    text = MEANS.replace("1,", "_pre,", 3).replace("n2,m2,s2", "n_post,m_post,s_post")
    table = read_text(text, treated="post")
    assert list(table["y"]) == [4, 3]
    assert get_notes(table)["independent_before_after"].severity == "warning"


def test_packed_cells_are_split(read_text):
    table = read_text("study,Drug (n/N),Placebo (n/N) // A,4/100 (4%),6/95 // B,5/50,8/50")
    assert table.to_numpy().tolist() == [["A", 4, 100, 6, 95], ["B", 5, 50, 8, 50]]
    text = "study,N_t,Mean (SD) t,N_c,Mean (SD) c // A,9,4 (3),16,5 (4) // B,9,1 ± 3,16,5 ± 4"
    assert_allclose(read_text(text)[["y", "se"]].T, [[-1, -4], [2**0.5] * 2])


def test_unusable_rows_are_dropped_only_on_request(read_text, get_error):
    text = MEANS + " // C,20,0,0,20,2,1 // D,30,1.5,NA,30,2,NA"
    assert {"drop_unusable": True} in list_remedies(get_error(text, treated="1"))
    table = read_text(text, treated="1", drop_unusable=True)
    assert list(table["study"]) == ["A", "B"]
    assert get_exclusions(table) == {"unusable": [4, 5]}


def test_unusable_arm_excludes_its_study(read_text):
    rows = "A,T,1,9 // A,C,2,9 // B,T,12,9 // B,C,2,9 // C,T,3,9 // C,C,4,9"
    assert list(read_text(f"study,arm,r,n // {rows}", drop_unusable=True)["study"]) == ["A", "C"]


def test_measure_option_does_not_imply_a_scale(read_text, get_causes):
    text = "study,y,se // A,0.5,0.1 // B,0.9,0.2"
    assert "ambiguous_scale" in get_causes(text, measure="or")
    assert "ambiguous_scale" in get_causes(text, measure="correlation")
    assert read_text(text, measure="or", scale="log_ratio").attrs["measure"] == "or"
    assert read_text("study,RD,se // A,-5,2 // B,3,2").attrs["measure"] is None


@pytest.mark.parametrize(
    ("name", "measure"), [("bcg", "rr"), ("bcg8_logor", "or"), ("cdp", "smd"), ("warfarin", "irr")]
)
def test_measure_survives_saving(tmp_path, name, measure):
    table, saved = dz.read(name, measure=measure), tmp_path / "saved.csv"
    assert dz.tidy(dz.tidy(table).frame).measure == measure
    CliRunner().invoke(app, [name, "--measure", measure, "--save", str(saved)])
    again = dz.read(saved)
    assert again.attrs["measure"] == measure and again.equals(table)


@pytest.mark.parametrize("name", ["bcg", "schools", "warfarin", "vasospasm"])
def test_fast_path_accepts_studies_and_moderators(name):
    frame = dz.load(name).assign(study=lambda table: table.index // 2, x=0.5)
    frame.attrs = {}
    arrays = {column: np.asarray(values) for column, values in frame.items()}
    short, long = convert_arrays(arrays, None, Options(fixed="x")), dz.tidy(frame, fixed="x")
    assert short.frame.equals(long.frame)
    assert (short.model, short.measure, short.scale) == (long.model, long.measure, long.scale)
