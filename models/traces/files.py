"""Saving a trace as a netCDF file, and opening one."""

import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from ..atomic_write import write_atomically
from ..errors import InputError

MIN_COMPRESSED_SIZE = 500_000  # elements of an array
_SD_DRAW_COUNT = 30  # per chain, for a rough SD


def save_trace(trace: xr.DataTree, path: str | Path) -> None:
    """Write `trace` atomically as netCDF, which `open_trace` and `az.from_netcdf` read."""
    # Serialized in memory, since HDF5 crashes the process when its write to disk fails.
    content = io.BytesIO()
    # `to_netcdf` would import dask.distributed, if it is installed, only to choose a lock.
    with H5NetCDFStore.open(content, "w", lock=False) as store:
        for node in trace.subtree:
            group = node.to_dataset(inherit=node is trace)
            encoding = {
                name: _choose_encoding(variable.values)
                for name, variable in group.data_vars.items()
                if variable.size >= MIN_COMPRESSED_SIZE and variable.ndim > 2
            }
            group_store = store if node is trace else store.get_child_store(node.path)
            group.dump_to_store(group_store, encoding=encoding)
    write_atomically(Path(path).expanduser(), content.getvalue())


def _choose_encoding(draws: np.ndarray) -> dict[str, Any]:
    """Use single precision if no rounding error can exceed 1/1,000 of the SD of `draws`.

    Only arrays with many repeated values are compressed: it is slow, and saves a seventh of others.
    """
    encoding: dict[str, Any] = {}
    if 2 * len(np.unique(draws[0, 0])) < draws[0, 0].size or draws.dtype != float:
        # Shuffling the bytes suits small integers, but would split up repeated floats.
        encoding |= {"zlib": True, "complevel": 1, "shuffle": draws.dtype != float}
    if draws.dtype == float:
        with np.errstate(all="ignore"):
            magnitude = np.maximum(draws.max(axis=(0, 1)), -draws.min(axis=(0, 1)))
            rounding_error = np.spacing(magnitude.astype(np.float32)) / 2
            sd = draws[:, :: 1 + draws.shape[1] // _SD_DRAW_COUNT].std(axis=(0, 1))
            if np.all(rounding_error <= 1e-3 * sd):
                encoding["dtype"] = "float32"
    return encoding


def open_trace(path: str | Path | BinaryIO) -> xr.DataTree:
    """Read a saved trace into memory.

    Parameters
    ----------
    path : str, pathlib.Path or file object
        A netCDF file. A file object must be in binary mode.

    Returns
    -------
    xarray.DataTree
        The trace, with the groups and attributes that were saved.
    """
    try:
        source = io.BytesIO(path.read()) if hasattr(path, "read") else Path(path).expanduser()
        return xr.load_datatree(source, engine="h5netcdf")
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"path must be a netCDF trace, as a path or a file in binary mode: {error}",
            code="unreadable_trace",
        ) from error
