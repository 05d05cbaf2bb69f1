"""DataFrames, arrays, the bundled data sets and `dpzoo data`."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reading_support import list_causes
from typer.testing import CliRunner

import dpzoo as dz
from dpzoo.cli.commands.data import app
from dpzoo.models.errors import InputError
from dpzoo.models.io import Table, tidy
from dpzoo.models.io.api import read
from dpzoo.models.io.arrays import convert_arrays
from dpzoo.models.io.datasets import DATASETS, citation, load
from dpzoo.models.io.options import Options

# Two of the 136 rows of nicotine are arms of one trial, with one control arm.
SIZES = {"bcg": 13, "bcg8_logor": 8, "catheters": 18, "magnesium": 16, "nicotine": 135}
SIZES |= {"teacher": 19, "orthodont": 108, "nile": 100, "cdp": 10, "schools": 56}
SIZES |= {"warfarin": 6, "vasospasm": 14, "epilepsy": 236, "smoking": 50, "glucose": 53}
SIZES["hypericum"], OUTCOMES = 9, {"hypericum": "Response"}
SIZES |= {"passive_smoking": 37}
MODELS = {"nile": "series", "smoking": "network_meta", "glucose": "network_meta"}


def create_arrays(kind, rng):
    if kind == "binary_meta":
        events, n = rng.integers(0, 9, (2, 6)), rng.integers(9, 99, (2, 6))
        return {"events_t": events[0], "n_t": n[0], "events_c": events[1] * 1.0, "n_c": n[1]}
    if kind == "longitudinal":
        subject = np.arange(6) // 2
        arm = np.array(["a", "b"])[subject % 2]
        return {"subject": subject, "time": np.arange(6) % 2, "y": rng.normal(size=6), "arm": arm}
    return {"y": rng.normal(size=6)} | ({} if kind == "series" else {"se": rng.gamma(2, size=6)})


@pytest.mark.parametrize("kind", ["normal_location", "binary_meta", "longitudinal", "series"])
def test_fast_path_matches_full_path(kind):
    rng = np.random.default_rng(1)
    assert convert_arrays(create_arrays(kind, rng), kind, Options()) is not None
    for value in [1, 0, -1, 0.5, 1000, 1e200, 1e-200, np.nan, np.inf] * 2:
        data = create_arrays(kind, rng)
        name = rng.choice([name for name in data if name not in ("subject", "arm")])
        data[name] = np.where(np.arange(6) == rng.integers(6), value, data[name])
        if (short := convert_arrays(data, kind, Options())) is not None:
            long = tidy(pd.DataFrame(data), kind)
            pd.testing.assert_frame_equal(short.frame, long.frame)
            assert short.scale == long.scale


def test_fast_path_does_not_import_pandas():
    code = (
        "import sys, numpy; from dpzoo.models.io import Table, tidy; tidy({'y': numpy.ones(3)}); "
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame])
def test_table_is_a_read_only_copy(wrap):
    y = np.array([1.0, 2.0])
    table = tidy(wrap({"y": y}))
    y[0] = 9
    assert list(table.columns["y"]) == [1, 2]
    assert not table.columns["y"].flags.writeable


def test_dataframe_is_read_without_mutation():
    frame = pd.DataFrame({"TE": ["−1", 2], "vi": pd.array([4, 9], dtype="Int64")}, index=["A", "B"])
    before = frame.copy()
    assert tidy(frame).frame.to_dict("list") == {"study": ["A", "B"], "y": [-1, 2], "se": [2, 3]}
    pd.testing.assert_frame_equal(frame, before)


def test_named_index_becomes_a_column():
    children = load("orthodont")
    assert tidy(children.set_index(["subject", "time"])).frame.equals(tidy(children).frame)


def test_numeric_categories_stay_categorical():
    frame = pd.DataFrame({"subject": [1, 2], "time": 0, "y": 1, "site": pd.Categorical([1, 2])})
    assert list(tidy(tidy(frame).frame).columns["site"]) == ["1", "2"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pd.DataFrame({"y": [1, 2], "se": [1, 0]}, index=[10, 20]), (20, "se", "too_small")),
        ({"y": np.array([1, np.nan, 3])}, (1, "y", "blank")),
        ({"y": [True, False]}, (0, "y", "not_number")),
        ({"y": [1, 2], "se": [1]}, "invalid_data"),
        ({}, "no_columns"),
        (pd.DataFrame(columns=["y", "se"]), "too_few"),
        (3.5, "invalid_data"),
        ({"y": np.zeros(10_001)}, "too_many"),
    ],
)
def test_invalid_data_is_rejected(data, cause):
    with pytest.raises(InputError, check=lambda error: cause in list_causes(error)):
        tidy(data)


@pytest.mark.parametrize("name", DATASETS)
def test_bundled_data_are_complete_and_idempotent(name):
    table = read(name, model=MODELS.get(name), outcome=OUTCOMES.get(name))
    assert len(table) == SIZES[name]
    again = tidy(table).frame
    pd.testing.assert_frame_equal(again, table)
    assert again.attrs == table.attrs
    assert "via the R package" in citation(name)


def test_bundled_log_odds_ratios_match_the_counts():
    _, a, n, c, m = load("bcg").iloc[:8, :5].to_numpy().T
    logs = read("bcg8_logor")
    np.testing.assert_allclose(logs["y"], np.log(list(a / (n - a) / (c / (m - c)))), atol=1e-5)
    assert logs.attrs["scale"] == "log_ratio"


def test_data_command_lists_shows_and_saves(tmp_path):
    run = CliRunner().invoke
    assert "Colditz" in run(app, []).output
    source, saved = tmp_path / "source.csv", tmp_path / "saved.csv"
    source.write_text("study;r1;n1;r2;n2\nA;1;10;2;20\nB;3;30;4;40\n")
    output = run(app, [str(source), "--treated", "2", "--save", str(saved)]).output
    assert "2 rows for binary_meta" in output and output.split()[6:8] == ["r2", "events_t"]
    assert read(saved).iloc[0].tolist() == ["A", 2, 20, 1, 10]
    assert isinstance(run(app, ["bcg", "--save", str(saved)]).exception, FileExistsError)


def test_notes_keep_their_severity_through_frames_and_storage():
    frame = read({"study": list("ABC"), "yi": [0.5, -99, 0.1], "sei": [0.2, 0.1, 0.2]})
    table = dz.NormalLocation(frame).table
    assert [(note.severity, note.code) for note in table.notes] == [
        ("warning", "reading.missing_code"),
        ("note", "reading.renamed_columns"),
    ]
    stored = json.loads(json.dumps(table.serialize_notes()))
    restored = replace(table, notes=Table.deserialize_notes(stored))
    assert [note.severity for note in restored.notes] == ["warning", "note"]
    assert list(restored.serialize_notes()) == stored == list(frame.attrs["notes"])
    assert stored[0].startswith("Caution: ")
