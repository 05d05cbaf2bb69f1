"""Dispatch a path, a file object or a bundled data set's name to the reader for its format."""

import io
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ...errors import InputError, suggest_name
from ..datasets import DATASETS, load
from ..errors import check_size, create_error, translate_errors
from ..options import Options
from ..table import MAX_BYTES
from . import cochrane, statistical
from .delimited import read_delimited
from .workbooks import read_workbook

_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "in R, save the table with write.csv"),
    ".rm5": "in RevMan, export the data and analyses as CSV",
    ".json": "save the table as CSV",
}
# The first matching signature gives the format of a file that has no extension.
_SIGNATURES = {
    ".ods": rb"PK\x03\x04.*?mimetype.{0,64}opendocument\.spreadsheet",
    ".xlsx": rb"PK\x03\x04.*PK\x01\x02.{42}xl/workbook\.",  # or .xlsb
    ".zip": rb"PK\x03\x04",
    ".xls": rb"\xd0\xcf\x11\xe0",
    ".parquet": rb"PAR1.*PAR1\Z",
    ".sav": rb"\$FL[23]",
    ".dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    ".xpt": rb"HEADER RECORD\*{7}",
    ".sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
}


def get_source_name(source: Any) -> str | None:
    """Return the name of a path, a data set or a file object, or None if `source` is not one."""
    if isinstance(source, str | os.PathLike):
        return Path(os.fsdecode(source)).name
    is_proxy = hasattr(source, "__enter__") and hasattr(source, "read")  # as tempfile returns
    if not (is_proxy or callable(getattr(type(source), "read", None))):
        return None
    path = getattr(source, "name", None)
    return Path(path).name if path and isinstance(path, str | Path) else "the file object"


def read_source(source: Any, parameter: str, options: Options) -> pd.DataFrame:
    """Read the cells of `source`, which has a `get_source_name`."""
    if not isinstance(source, str | os.PathLike):
        return _read_stream(source, parameter, options)
    path = Path(os.fsdecode(source)).expanduser()
    if isinstance(source, str) and source in DATASETS and not path.is_file():
        return load(source)
    if not path.exists():
        hint = f", nor a bundled data set; {suggest_name(path.name, DATASETS)}"
        message = f"there is no file {os.fsdecode(source)!r}{'' if path.suffix else hint}"
        raise InputError(message, code="no_file")
    if path.is_dir() or path.name.endswith(cochrane.PACKAGE_FILES):
        return cochrane.read_package(path, options)
    with path.open("rb") as stream:
        return _read_stream(stream, parameter, options, path)


def _read_stream(
    stream: Any, parameter: str, options: Options, path: Path | None = None
) -> pd.DataFrame:
    """Read a file object from its current position, in the format that its name or bytes show."""
    try:
        content = stream.read(MAX_BYTES + 1)
        data = content.encode() if isinstance(content, str) else bytes(content)
    except (OSError, ValueError, TypeError) as error:
        message = f"{parameter} cannot be opened as a file object: {error}"
        raise InputError(message, code="invalid_file") from None
    check_size(len(data) / 10**6, "MB")
    if isinstance(content, str):
        return read_delimited(data, replace(options, encoding=None))
    matches = (s for s, pattern in _SIGNATURES.items() if re.match(pattern, data, re.DOTALL))
    suffix = Path(str(get_source_name(stream))).suffix.lower() or next(matches, ".csv")
    if suffix in _UNSUPPORTED_FORMATS:
        raise create_error("unsupported_format", suffix=suffix, advice=_UNSUPPORTED_FORMATS[suffix])
    if suffix == ".zip":
        return cochrane.read_package(data, options)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(data, options, has_merges=suffix != ".ods")
    if suffix in statistical.READERS:
        return statistical.read_statistical(data, suffix, options.encoding, path)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(data)
    return read_delimited(data, options)


@translate_errors("a Parquet file", pa.ArrowException, OSError)
def _read_parquet(data: bytes) -> pd.DataFrame:
    """Return the table, with the column types that the file declares."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(io.BytesIO(data))
    check_size(metadata.num_rows, "rows")
    check_size(metadata.num_columns, "columns")
    return pd.read_parquet(io.BytesIO(data))
