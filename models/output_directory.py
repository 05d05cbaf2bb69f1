"""Writing to an output directory without overwriting the user's files.

The directory's manifest lists the name, SHA-256 digest and command of each file that dpzoo wrote.
A command may replace or delete only the files that it wrote, and only if they are unmodified.
Without a readable manifest, each file that it would replace moves to `history/` instead.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .atomic_write import explain_disk_space_errors, write_atomically
from .errors import InputError
from .messages import Diagnostic

MANIFEST = ".dpzoo.json"
HISTORY = "history"


class ManifestEntry(NamedTuple):
    name: str
    sha256: str
    command: str


def check_output_conflicts(
    directory: Path | str, command: str, names: Iterable[str], data: str | None = None
) -> None:
    """Raise `InputError` if writing `names` would overwrite a foreign file or the input `data`.

    This is an early check, before any sampling. Safety does not depend on it, because the files
    that are actually written are checked again when they are committed.
    """
    directory, names = Path(directory), list(names)
    entries = _list_unmodified_entries(directory)
    replaced_files = [
        directory / name for name in (*names, *_list_command_files(entries or [], command))
    ]
    if (
        data
        and Path(data).is_file()
        and any(file.exists() and file.samefile(data) for file in replaced_files)
    ):
        raise InputError(
            f"the results would replace {data}; choose another output directory",
            code="overwrites_input",
        )
    if conflict := _find_conflict(directory, entries, command, names):
        raise InputError(
            f"{conflict}; move it, or choose another output directory", code="overwrite_conflict"
        )


@contextmanager
def stage_output_files(
    directory: Path | str, command: str, *, append: bool = False
) -> Iterator[Path]:
    """Yield a staging directory, and move its files into `directory` when the block succeeds.

    The other files of `command` are deleted then, unless `append` is true. If the block raises,
    `directory` is unchanged. If a file conflicts, the results go to a subdirectory, which the
    `InputError` names.
    """
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with (
        explain_disk_space_errors(directory),
        tempfile.TemporaryDirectory(prefix=".writing-", dir=directory) as staging,
    ):
        yield Path(staging)
        files = sorted(Path(staging).iterdir())
        entries = _list_unmodified_entries(directory)
        if conflict := _find_conflict(directory, entries, command, [file.name for file in files]):
            candidates = (directory / f"{command}-{number}" for number in count(1))
            fallback_directory = next(path for path in candidates if not os.path.lexists(path))
            fallback_directory.mkdir()
            _commit_files(files, fallback_directory, command, [])
            raise InputError(
                f"{conflict}; it is unchanged, and the new results are in {fallback_directory}",
                code="overwrite_conflict",
            )
        if entries is None:
            move_to_history(directory, [file.name for file in files])
        _commit_files(files, directory, command, entries or [])
        if not append:
            for name in _list_command_files(entries or [], command) - {file.name for file in files}:
                (directory / name).unlink()


def has_manifest(directory: Path) -> bool:
    return _read_manifest(directory) is not None


def move_to_history(directory: Path, names: Iterable[str]) -> None:
    """Move those of `names` that exist, and an unreadable manifest, to a new `history/N`."""
    is_tracked = has_manifest(directory)
    names = list(names) if is_tracked else [*names, MANIFEST]
    if not (existing := [name for name in names if os.path.lexists(directory / name)]):
        return
    candidates = (directory / HISTORY / str(number) for number in count(1))
    archive = next(path for path in candidates if not os.path.lexists(path))
    archive.mkdir(parents=True)
    for name in existing:
        (directory / name).replace(archive / name)
    if not is_tracked:
        fields = {
            "names": ", ".join(existing),
            "archive": archive,
            "directory": directory,
            "manifest": MANIFEST,
        }
        logging.getLogger(__name__).warning(
            Diagnostic("warning", "outputs.moved_to_history", fields)
        )


def _commit_files(
    files: list[Path], directory: Path, command: str, entries: list[ManifestEntry]
) -> None:
    """Write the manifest first, with old and new entries, so that it survives an interruption."""
    manifest_entries = {
        *entries,
        *(ManifestEntry(file.name, _compute_sha256(file), command) for file in files),
    }
    manifest = json.dumps([entry._asdict() for entry in sorted(manifest_entries)], indent=1)
    write_atomically(directory / MANIFEST, manifest.encode())
    for file in files:
        file.replace(directory / file.name)


def _read_manifest(directory: Path) -> list[ManifestEntry] | None:
    """Return the manifest's entries, or None if it is missing or unreadable."""
    try:
        content = json.loads((directory / MANIFEST).read_bytes())
        entries = [ManifestEntry(**entry) for entry in content]
    except OSError, ValueError, TypeError:
        return None
    has_strings = all(isinstance(field, str) for entry in entries for field in entry)
    return entries if isinstance(content, list) and has_strings else None


def _list_unmodified_entries(directory: Path) -> list[ManifestEntry] | None:
    """Return the entries whose files are unmodified, or None without a readable manifest."""
    if (manifest_entries := _read_manifest(directory)) is None:
        return None
    files = {
        file.name: file for file in directory.iterdir() if file.is_file() and not file.is_symlink()
    }
    digests = {
        name: _compute_sha256(files[name])
        for name in files.keys() & {entry.name for entry in manifest_entries}
    }
    return [entry for entry in manifest_entries if digests.get(entry.name) == entry.sha256]


def _list_command_files(entries: list[ManifestEntry], command: str) -> set[str]:
    return {entry.name for entry in entries if entry.command == command}


def _find_conflict(
    directory: Path, entries: list[ManifestEntry] | None, command: str, names: list[str]
) -> str | None:
    """Describe the first existing file that prevents writing `names`, or return None."""
    if entries is None:
        history = directory / HISTORY
        has_conflict = any(os.path.lexists(directory / name) for name in (*names, MANIFEST))
        if has_conflict and os.path.lexists(history) and not history.is_dir():
            return f"existing files must move to {history}, which is not a directory"
        return None
    command_by_name = {entry.name: entry.command for entry in entries}
    for name in names:
        if os.path.lexists(directory / name) and command_by_name.get(name) != command:
            origin = (
                f"which dpzoo {command_by_name[name]} wrote"
                if name in command_by_name
                else "which dpzoo did not write, or which was changed since"
            )
            return f"the results would replace {directory / name}, {origin}"
    return None


def _compute_sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
