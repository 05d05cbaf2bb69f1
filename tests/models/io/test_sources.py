"""Python data types, text encodings, archives and the settings of an export."""

import io
import subprocess
import sys
import zipfile
from statistics import NormalDist

import bs4.dammit
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dpzoo as dz

COLUMNS = {"study": ["A", "B", "C"], "y": [0.1, 0.4, 0.2], "se": [0.1, 0.2, 0.3]}
FRAME = pd.DataFrame(COLUMNS)
CSV = FRAME.to_csv(index=False)
SOURCES = {
    "polars": lambda: pl.DataFrame(COLUMNS).cast({"study": pl.Categorical, "y": pl.Float32}),
    "lazy frame": lambda: pl.LazyFrame(COLUMNS),
    "polars columns": lambda: pl.DataFrame(COLUMNS).to_dict(),
    "arrow": lambda: pa.table(COLUMNS),
    "records": lambda: FRAME.to_dict("records"),
    "named tuples": lambda: FRAME.itertuples(index=False),
    "structured array": lambda: FRAME.to_records(index=False, column_dtypes={"study": "S1"}),
    "text stream": lambda: io.StringIO(CSV),
    "binary stream": lambda: io.BytesIO(CSV.encode("utf-16")),
    "parquet stream": lambda: io.BytesIO(FRAME.to_parquet()),
}


@pytest.mark.parametrize("name", SOURCES)
def test_supported_types(name):
    create_source = SOURCES[name]
    assert dz.read(create_source()).to_dict("list") == COLUMNS
    assert dz.tidy(create_source()).frame.to_dict("list") == COLUMNS
    assert dz.NormalLocation(create_source()).table.frame.to_dict("list") == COLUMNS
    assert list(dz.ChangePoint(create_source()).table.columns["y"]) == COLUMNS["y"]


def test_models_accept_paths_and_series(tmp_path):
    (path := tmp_path / "studies.csv").write_text(CSV)
    assert dz.NormalLocation(path).table.frame.to_dict("list") == COLUMNS
    for source in (str(path), pl.Series(COLUMNS["y"]), pa.array(COLUMNS["y"])):
        assert list(dz.ChangePoint(source).table.columns["y"]) == COLUMNS["y"]


@pytest.mark.parametrize("value", [None, 3, b"y,se", {1, 2}, np.eye(2), [[1], [1, 2]], io.StringIO])
def test_unsupported_data_names_the_parameter(value):
    for function in (dz.tidy, dz.NormalLocation, dz.ChangePoint):
        with pytest.raises(dz.InputError, match="^data "):
            function(value)
    with pytest.raises(dz.InputError, match="^source "):
        dz.read(value)
    with pytest.raises(dz.InputError, match="^name "):
        dz.load(value)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        *((name, ["y"]) for name in ("model", "columns", "measure", "outcome", "fixed")),
        *((name, 1) for name in ("sheet", "encoding", "where")),
        ("drop_unusable", "no"),
        ("sep", ";"),
    ],
)
def test_invalid_keyword_is_named(keyword, value):
    with pytest.raises(dz.InputError, match=keyword):
        dz.read("bcg", **{keyword: value})


def test_encoding_option_is_strict(tmp_path):
    (path := tmp_path / "studies.csv").write_bytes(b"study,y,se\nA,1,1\nB\x8a,2,1\n")
    with pytest.raises(dz.InputError, match="byte 0x8a at offset 18"):
        dz.read(path, encoding="cp1253")


def test_decoding_ignores_optional_detectors(monkeypatch):
    monkeypatch.setattr(bs4.dammit, "_chardet_dammit", lambda data: "cp1251")
    table = dz.read(io.BytesIO(b"study,y,se\n\xe9\x81,1,1\n\xe9\x8d,2,1\n"))
    assert list(table["study"]) == ["é\\x81", "é\\x8d"]


def test_utf8_text_does_not_import_bs4():
    code = (
        "import io, sys, dpzoo; dpzoo.read(io.BytesIO(b'study,y,se\\n\\xc3\\xa9,1,1\\nB,2,1')); "
        "sys.exit('bs4' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def create_archive(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_nested_package_with_a_stated_confidence_level(tmp_path):
    z = NormalDist().inv_cdf(0.995)
    rows = "Analysis group,Analysis number,Analysis name,Study,Mean,CI start,CI end\n"
    rows += f"1,1,Pain,A,1,{1 - z},{1 + z}\n1,1,Pain,B,3,{3 - 2 * z},{3 + 2 * z}\n"
    settings = "Analysis group,Analysis number,Effect measure,Study CI\n1,1,Mean Difference,99%"
    members = {"CD1-data-rows.csv": rows, "CD1-overall-estimates-and-settings.csv": settings}
    path = tmp_path / "package.zip"
    path.write_bytes(create_archive({"CD1-analysis-data.zip": create_archive(members)}))
    assert list(dz.read(path)["se"]) == pytest.approx([1, 2])


def test_nested_archive_has_a_size_limit():
    with pytest.raises(dz.InputError, match="limit of 100 MB"):
        dz.read(io.BytesIO(create_archive({"inner.zip": bytes(100_000_001)})))


def test_revman_confidence_level(read_text):
    z = NormalDist().inv_cdf(0.95)
    table = read_text(
        "Comparison Number,Outcome Number,Name,Data Type,Effect Measure,Study Confidence Interval,"
        "Effect Estimate,CI Start,CI End // 1,1,Pain,IV,Mean Difference,90,,, // "
        f"1,1,A,,,,1,{1 - z},{1 + z} // 1,1,B,,,,3,{3 - 2 * z},{3 + 2 * z}"
    )
    assert list(table["se"]) == pytest.approx([1, 2])


@pytest.mark.parametrize("options", [{"sheet": "Data"}, {"encoding": "utf-8"}])
@pytest.mark.parametrize("name", ["arrow", "text stream", "parquet stream"])
def test_file_option_without_effect_is_rejected(name, options):
    with pytest.raises(dz.InputError, check=lambda error: error.code == "inapplicable_option"):
        dz.read(SOURCES[name](), **options)
