"""Convert the data types that users pass in Python to a pandas DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ..cells import widen_floats
from ..errors import TableError
from ..options import Options
from ..table import Table
from .sources import get_source_name, read_source


@contextmanager
def open_frame(data: Any, parameter: str, options: Options) -> Iterator[pd.DataFrame]:
    """Yield `data` as a DataFrame, or raise an `InputError` that names `parameter`.

    A `TableError` in the block gets the file's name. NumPy does not warn about invalid numbers,
    since they are reported cell by cell.
    """
    name = get_source_name(data)
    try:
        if name is None:
            frame = _convert_to_frame(data, parameter)
        else:
            frame = read_source(data, parameter, options)
        with np.errstate(all="ignore"):
            yield _normalize_frame(frame)
    except TableError as error:
        error.source = name or error.source
        raise


def _normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with double-precision floats, and with an index of row numbers."""
    frame = frame.copy(deep=False)
    for column_index, dtype in enumerate(frame.dtypes):
        if (numpy_dtype := getattr(dtype, "numpy_dtype", dtype)) in (np.float16, np.float32):
            values = frame.iloc[:, column_index].to_numpy(dtype=numpy_dtype, na_value=np.nan)
            frame.isetitem(column_index, widen_floats(values))
    index = frame.index
    if index.names == [None] and index.dtype.kind in "iu":
        return frame
    levels = [  # any other index holds data, so it becomes columns
        pd.Series(index.get_level_values(level), name=name or "")
        for level, name in enumerate(index.names)
        if name is None or name not in frame.columns
    ]
    result = pd.concat([*levels, frame.reset_index(drop=True)], axis=1)
    result.attrs = frame.attrs
    return result


def _convert_to_frame(data: Any, parameter: str) -> pd.DataFrame:
    try:
        return _convert_table(data)
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(
            f"{parameter} must be a DataFrame (pandas or polars), an Arrow table, a mapping of "
            "columns of one length, a list of records, a structured array, a 1-dimensional "
            f"sequence of values, a path or a file object: {error}",
            code="invalid_data",
        ) from None


def _convert_table(data: Any) -> pd.DataFrame:
    """Convert an in-memory table, or raise `TypeError` for an unsupported type."""
    if isinstance(data, Table):
        return data.frame
    if isinstance(data, Mapping):
        return pd.DataFrame({name: _convert_array(values) for name, values in data.items()})
    if hasattr(type(data), "collect_schema") and hasattr(type(data), "collect"):  # a lazy frame
        data = data.collect()
    data = _convert_array(data)
    if hasattr(type(data), "__arrow_c_stream__") and not isinstance(data, pd.Series | pd.DataFrame):
        data = pa.table(data).to_pandas()
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return _convert_table({name: data[name] for name in data.dtype.names})
    if isinstance(data, Iterator | Sequence) and not isinstance(data, bytes | bytearray):
        data = list(data)
        records = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
        if records and all(isinstance(record, Mapping) for record in records):
            return pd.DataFrame(map(dict, records))
    if np.ndim(data) != 1:
        raise TypeError(f"got {type(data).__name__}")
    return _convert_table({"y": data})


def _convert_array(values: Any) -> Any:
    """Convert Arrow and polars objects to pandas, and decode NumPy byte strings as UTF-8."""
    if hasattr(type(values), "to_pandas"):
        return values.to_pandas()
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    return values
