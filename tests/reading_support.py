"""Helpers that inspect the reader's errors, remedies and notes as data."""

from dpzoo.models.io import Table


def get_notes(frame):
    """Return the diagnostics of a frame that was read, by their code without its catalog."""
    notes = Table.deserialize_notes(frame.attrs["notes"])
    return {note.code.removeprefix("reading."): note for note in notes}


def get_exclusions(frame):
    """Return the numbers of the excluded rows, by reason."""
    notes = Table.deserialize_notes(frame.attrs["notes"])
    fields = [note.fields for note in notes if note.code == "reading.excluded_rows"]
    return {item["reason"]: list(item["rows"].numbers) for item in fields}


def list_causes(error):
    """Return (row, column, code) for each invalid cell, or else the error's code alone."""
    if error.code == "invalid_cells":
        return [cell[:3] for cell in error.fields["cells"]]
    return [error.code]


def list_remedies(error):
    return [dict(remedy.options) for remedy in error.remedies]


def apply_remedy(options, remedy):
    """Return `options` with the options of `remedy` added, as on a command line."""
    result = {**options, **remedy}
    if "columns" in remedy:
        result["columns"] = {**(options.get("columns") or {}), **remedy["columns"]}
    if "where" in remedy and (existing := options.get("where")):
        parts = [existing, remedy["where"]]
        result["where"] = [c for part in parts for c in ([part] if isinstance(part, str) else part)]
    return result
