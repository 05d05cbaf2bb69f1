"""One Parquet file of rows (a part): encoding it with checksums, and validating it on reading."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dpzoo.models.errors import InputError

from ..config.batches import ResultRow
from ..metrics.scores import Score

ROW_SCHEMA = pa.schema(
    [
        ("replicate", pa.int64()),
        ("estimand", pa.string()),
        *((name, pa.float64()) for name in Score._fields),
        ("failure", pa.string()),
        ("problems", pa.string()),
        ("warnings", pa.string()),
    ]
)
_FORMAT_1_SCHEMA = ROW_SCHEMA.remove(ROW_SCHEMA.get_field_index("warnings"))
CHECKSUM_KEY = b"dpzoo_sha256"
PART_ID_KEY = b"dpzoo_part"


class DamagedPartError(InputError):
    """A file that does not contain the rows that its path names. `problem` is the reason."""

    def __init__(self, message: str, problem: str = "") -> None:
        super().__init__(message, code="damaged_part")
        self.problem = problem


def encode_part(rows: Sequence[ResultRow], cell: str, replicates: range) -> pa.Buffer:
    """Encode `rows` as Parquet, with a checksum that also detects damaged headers and footers."""
    columns = list(zip(*rows, strict=True)) or [()] * len(ROW_SCHEMA)
    arrays = [
        pa.array(column, field.type, from_pandas=False)
        for column, field in zip(columns, ROW_SCHEMA, strict=True)
    ]
    return _encode_table(pa.table(arrays, ROW_SCHEMA.names), _format_part_id(cell, replicates))


def read_part(file: Path, replicates: range, *, is_legacy: bool = False) -> pa.Table:
    """Read a part, and verify that it has `replicates` of the cell that its directory names.

    With `is_legacy`, the footer need not name the cell and range: formats 1 and 2 did not.
    """
    content = file.read_bytes()  # read first: an OSError below then means damaged content
    expected_id, problem = _format_part_id(file.parent.name, replicates), "is damaged"
    try:
        with pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True) as part:
            table = part.read(use_threads=False).replace_schema_metadata()
            part_id = (part.metadata.metadata or {}).get(PART_ID_KEY)
            if part_id != expected_id and not (is_legacy and part_id is None):
                problem = "was not written for this cell and range of replicates"
            elif _is_intact(table, part.metadata, replicates):
                return table if table.schema == ROW_SCHEMA else _add_empty_warnings(table)
    except pa.ArrowException, OSError, ValueError:
        pass
    message = f"{file} {problem}; run the study again, which recomputes its replicates"
    raise DamagedPartError(message, problem)


def list_rows(table: pa.Table) -> list[ResultRow]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _format_part_id(cell: str, replicates: range) -> bytes:
    return f"{cell}/{replicates[0]}-{replicates[-1]}".encode()


def _add_empty_warnings(table: pa.Table) -> pa.Table:
    return table.append_column("warnings", pa.repeat("", len(table)))


def _encode_table(table: pa.Table, part_id: bytes) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = {"write_statistics": False, "store_schema": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, ROW_SCHEMA, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(
            {CHECKSUM_KEY: _compute_checksum(table), PART_ID_KEY: part_id}
        )
    return sink.getvalue()


def _compute_checksum(table: pa.Table) -> bytes:
    hasher = hashlib.sha256()
    for column in table.columns:
        is_string = column.type == pa.string()
        hasher.update(
            json.dumps(column.to_pylist()).encode() if is_string else column.to_numpy().data
        )
    return hasher.hexdigest().encode()


def _is_intact(table: pa.Table, footer: pq.FileMetaData, replicates: range) -> bool:
    table.validate(full=True)
    if table.schema not in (ROW_SCHEMA, _FORMAT_1_SCHEMA) or len(table) != footer.num_rows:
        return False
    replicate_indices = table["replicate"].to_numpy()
    is_sorted = np.all(
        np.diff(replicate_indices, prepend=replicates[0], append=replicates[-1]) >= 0
    )
    if not is_sorted or any(column.null_count for column in table.columns):
        return False
    if checksum := (footer.metadata or {}).get(CHECKSUM_KEY):
        return bool(checksum == _compute_checksum(table))
    return _has_consistent_columns(table) and _has_same_encoded_size(table, footer)


def _has_consistent_columns(table: pa.Table) -> bool:
    """Check the derived columns of a file without checksums.

    Only rows with a `p_below_truth` are checked, because the others may be means over units.
    """
    is_scalar = ~np.isnan(table["p_below_truth"].to_numpy())
    row: Any = Score(*(table[name].to_numpy()[is_scalar] for name in Score._fields))
    with np.errstate(over="ignore", invalid="ignore"):
        pairs = (
            (row.squared_error, np.square(row.estimate - row.truth)),
            (row.post_var, np.square(row.post_sd)),
            (row.covered, (row.lower <= row.truth) & (row.truth <= row.upper)),
        )
    return all(np.array_equal(stored, derived, equal_nan=True) for stored, derived in pairs)


def _has_same_encoded_size(table: pa.Table, footer: pq.FileMetaData) -> bool:
    """Check a file without checksums by encoding it again with the same version of the writer.

    Parquet's dictionary encoding stores each distinct value once, so zeroed data is smaller.
    """
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, store_schema=False)
    reencoded = pq.read_metadata(pa.BufferReader(sink.getvalue()))
    if reencoded.created_by != footer.created_by or not len(table):
        return True
    return bool(reencoded.row_group(0).total_byte_size == footer.row_group(0).total_byte_size)
