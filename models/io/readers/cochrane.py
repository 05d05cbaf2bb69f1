"""Read a Cochrane data package: its data rows, joined with the settings of their analysis."""

import io
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from ..errors import check_size, create_error, translate_errors
from ..headings import normalize_name
from ..options import Options
from ..schema import create_note
from ..table import MAX_BYTES
from ..vocabulary import REVIEW_SETTINGS
from .delimited import read_delimited

PACKAGE_FILES = _ROWS, _SETTINGS = "data-rows.csv", "overall-estimates-and-settings.csv"
_ANALYSIS = ["analysisgroup", "analysisnumber"]


@translate_errors("an archive", zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
def read_package(source: Path | bytes, options: Options) -> pd.DataFrame:
    """Read the package in `source`, or else in the archives that it holds, one level deep."""
    files, total_bytes = _list_files(source), 0
    if not any(file.name.endswith(_ROWS) for file in files):
        for archive in [file for file in files if file.name.lower().endswith(".zip")]:
            total_bytes += len(data := _read_bytes(archive))
            check_size(total_bytes / 10**6, "MB")
            files += _list_files(data)
    if len(data_files := [file for file in files if file.name.endswith(_ROWS)]) != 1:
        cause = f"a directory or archive needs exactly one file whose name ends in {_ROWS}"
        raise create_error("invalid_file", format="a Cochrane data package", cause=cause)
    rows = read_delimited(_read_bytes(data_files[0]), options)
    settings_name = data_files[0].name.removesuffix(_ROWS) + _SETTINGS
    if (sibling := next((file for file in files if file.name == settings_name), None)) is not None:
        settings = read_delimited(_read_bytes(sibling), options).rename(columns=normalize_name)
        keys = rows.rename(columns=normalize_name)
        if all(column in table for column in _ANALYSIS for table in (keys, settings)):
            settings = keys[_ANALYSIS].merge(settings.drop_duplicates(_ANALYSIS), "left")
            for *_, column in REVIEW_SETTINGS.values():
                if column in settings and column not in keys:
                    rows[column] = settings[column].to_numpy()
            rows.attrs["notes"] += (create_note("settings_file", name=settings_name),)
    return rows


def _list_files(source: Path | bytes) -> list[Path | zipfile.Path]:
    """Return the files of an archive, of a directory, or of the package that a file belongs to."""
    files: list[Path | zipfile.Path] = []
    if isinstance(source, bytes):
        archive = zipfile.ZipFile(io.BytesIO(source))
        files += (zipfile.Path(archive, member) for member in archive.namelist())
    elif source.is_dir():
        files += (*source.glob("*"), *source.glob("*/*"))
    else:
        prefix = source.name.removesuffix(_ROWS).removesuffix(_SETTINGS)
        files += (source.with_name(prefix + ending) for ending in PACKAGE_FILES)
    return [file for file in files if file.is_file() and not file.name.startswith(".")]


def _read_bytes(file: Path | zipfile.Path) -> bytes:
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    check_size(len(data) / 10**6, "MB")
    return data
