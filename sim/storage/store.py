"""A study's results directory. Rows are append-only, and each file is written atomically."""

import json
import logging
import re
import sys
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from shutil import rmtree
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from dpzoo.models import __version__
from dpzoo.models.atomic_write import write_atomically
from dpzoo.models.errors import InputError
from dpzoo.models.messages import Diagnostic
from dpzoo.models.output_directory import HISTORY, has_manifest, move_to_history

from ..config.batches import ResultRow
from ..config.study import FORMAT_VERSION, Study
from .parts import ROW_SCHEMA, DamagedPartError, encode_part, read_part

RECORD_FILE = "study.json"
FORMAT = "dpzoo study"
NESTED_LOOP_FIGURES = ("nested_loop", "nested_loop-2", "nested_loop-3")  # one for each estimand
# Files derived from the rows, which therefore describe one version of the study.
DERIVED_FILES = tuple(
    f"{stem}.{suffix}"
    for stems, suffixes in (
        (("summary", "contrasts", "sample_size", "table1", "borrowing"), ("csv", "md", "tex")),
        (("power", "alci", "var_ratio", "rmse", "coverage", "zip", "figure1"), ("png", "pdf")),
        (("bias", "type1_error", "borrowing", *NESTED_LOOP_FIGURES), ("png", "pdf")),
    )
    for stem in stems
    for suffix in suffixes
) + ("report.html", "replicates.parquet", "power.csv")
_PACKAGES = ("numpy", "numba", "scipy", "pymc", "nutpie", "pytensor", "pyarrow")
_CELL_PATTERN = re.compile("[0-9a-f]{20}")
_PART_PATTERN = re.compile(r"(\d+)-(\d+)\.parquet")


class Store:
    """The rows and record of a study. If `directory` is None, it is temporary, until finalization.

    `is_legacy` is for reading the cells of a study of format 1 or 2.
    """

    def __init__(self, directory: Path | str | None, *, is_legacy: bool = False) -> None:
        self.is_legacy = is_legacy
        self.is_temporary = directory is None
        self.directory = Path(tempfile.mkdtemp(prefix="dpzoo-") if directory is None else directory)
        if self.is_temporary:
            weakref.finalize(self, rmtree, self.directory, ignore_errors=True)
        self._verified_cells: set[str] = set()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory against other runs. The OS releases the lock if the process dies."""
        self.directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.directory / ".dpzoo.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another run is using {self.directory}; wait for it, or choose another directory",
                code="directory_locked",
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read_record(self) -> dict[str, Any]:
        """Return the contents of `study.json`, which describes the study last run here."""
        path = self.directory / RECORD_FILE
        if not path.is_file():
            raise InputError(
                f"{self.directory} contains no study: it has no {RECORD_FILE}",
                code="study_not_found",
            )
        try:
            record = json.loads(path.read_bytes())
        except ValueError:
            record = None
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise InputError(
                f"{path} is not a dpzoo study record; move it, or choose another directory",
                code="invalid_study_record",
            )
        if record.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.directory} has format {record.get('format_version')}, "
                f"and this dpzoo reads up to format {FORMAT_VERSION}",
                code="unsupported_study_format",
            )
        return record

    def list_records(self) -> list[dict[str, Any]]:
        """Return the current record and the readable ones in `history/`, newest first."""
        records = [self.read_record()] if (self.directory / RECORD_FILE).exists() else []
        archives = [path.parent for path in (self.directory / HISTORY).glob(f"*/{RECORD_FILE}")]
        for archive in sorted(archives, key=lambda path: (len(path.name), path.name), reverse=True):
            with suppress(InputError):
                records.append(Store(archive).read_record())
        return records

    def write_record(self, record: dict[str, Any]) -> None:
        """Write `record` to `study.json`, first moving a different study's files to `history/`.

        Without a manifest, this study's tables are also moved, since they may have been edited.
        """
        path = self.directory / RECORD_FILE
        derived_files = [name for name in DERIVED_FILES if (self.directory / name).is_file()]
        is_unchanged = path.exists() and self.read_record() == record
        if is_unchanged and (not derived_files or has_manifest(self.directory)):
            return
        move_to_history(self.directory, [*derived_files, RECORD_FILE])
        write_atomically(path, json.dumps(record, indent=1).encode())

    def _get_cell_directory(self, cell: str) -> Path:
        if not (isinstance(cell, str) and _CELL_PATTERN.fullmatch(cell)):
            raise InputError(
                f"{self.directory / RECORD_FILE} is damaged: {cell!r:.60} is not a cell identifier",
                code="invalid_cell",
            )
        return self.directory / "rows" / cell

    def has_cell(self, cell: str) -> bool:
        return self._get_cell_directory(cell).is_dir()

    def list_parts(self, cell: str) -> list[tuple[range, Path]]:
        """Return the range of replicates and the path of each part of `cell`, in order."""
        files = self._get_cell_directory(cell).glob("*.parquet")
        matches = [(match, file) for file in files if (match := _PART_PATTERN.fullmatch(file.name))]
        parts = [(range(int(match[1]), int(match[2]) + 1), file) for match, file in matches]
        return sorted(parts, key=lambda part: part[0].start)

    def quarantine_damaged_parts(self, cell: str) -> None:
        """Move the cell's damaged files to `damaged/`, so that their replicates are missing."""
        if cell in self._verified_cells:
            return
        for part, file in self.list_parts(cell):
            try:
                read_part(file, part)
            except DamagedPartError as error:
                candidates = (
                    self.directory / "damaged" / f"{cell}-{file.name}.{n}" for n in count(1)
                )
                quarantine_path = next(path for path in candidates if not path.exists())
                quarantine_path.parent.mkdir(exist_ok=True)
                file.replace(quarantine_path)
                fields = {
                    "file": file,
                    "problem": error.problem,
                    "first": part[0],
                    "last": part[-1],
                    "directory": quarantine_path.parent,
                }
                logging.getLogger(__name__).warning(
                    Diagnostic("warning", "outputs.part_quarantined", fields)
                )
        self._verified_cells.add(cell)

    def list_missing_ranges(self, cell: str, replicates: int) -> list[range]:
        """Return the ranges of the first `replicates` replicates that `cell` has not stored."""
        gaps, next_replicate = [], 0
        for part, _ in self.list_parts(cell):
            gaps.append(range(next_replicate, min(part.start, replicates)))
            next_replicate = max(next_replicate, part.stop)
        return [gap for gap in (*gaps, range(next_replicate, replicates)) if gap]

    def write_part(self, cell: str, replicates: range, rows: Sequence[ResultRow]) -> None:
        directory = self._get_cell_directory(cell)
        directory.mkdir(parents=True, exist_ok=True)
        content = encode_part(rows, cell, replicates).to_pybytes()
        write_atomically(directory / f"{replicates[0]:07}-{replicates[-1]:07}.parquet", content)

    def read_rows(self, cell: str, replicates: range) -> pa.Table:
        """Return the stored rows of `cell` for `replicates`, in order and without duplicates."""
        tables, next_replicate = [ROW_SCHEMA.empty_table()], replicates.start
        for part, file in self.list_parts(cell):
            requested = range(max(part.start, next_replicate), min(part.stop, replicates.stop))
            if requested:
                table = read_part(file, part, is_legacy=self.is_legacy)
                replicate_indices = table["replicate"].to_numpy()
                first, last = replicate_indices.searchsorted([requested.start, requested.stop])
                tables.append(table.slice(first, last - first))
                next_replicate = requested.stop
        return pa.concat_tables(tables)


def build_record(study: Study, models: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of `study.json`. `models` comes from the preflight check."""
    versions = {"dpzoo": __version__, "python": sys.version.split()[0]}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": versions | {package: version(package) for package in _PACKAGES},
        "study": study.to_config(),
        "models": models,
        "scenarios": [
            {
                "values": scenario.values,
                "cells": {name: study.compute_cell_key(scenario, name) for name in study.methods},
            }
            for scenario in study.scenarios
        ],
    }


def is_legacy_record(record: Mapping[str, Any]) -> bool:
    """Whether `record` has format 1 or 2, whose parts do not name their cell."""
    return bool(record["format_version"] < 3)
