"""The full path to a `Table`: load the cells, infer a schema, and validate."""

from dataclasses import replace
from typing import Any

import pandas as pd

from .errors import TableError, create_error, suggest_column
from .networks.inference import infer_network, is_network
from .networks.validation import read_network
from .options import Options
from .readers.frames import open_frame
from .schemas.draft import Draft
from .schemas.inference import complete_draft, prepare_draft
from .table import Table
from .validation.studies import read_studies
from .validation.tables import read_series, read_visits, validate_table
from .validation.validator import Validator

_READERS = {"longitudinal": read_visits, "series": read_series, "network_meta": read_network}
_ROW_CODES = ("reading.row_filter", "reading.excluded_rows", "reading.excluded_subjects")
_NETWORK_HINT = "for the whole network of treatments, use `dpzoo network`, or dz.NetworkMeta"


def read_table(data: Any, parameter: str, model: str | None, options: Options) -> Table:
    """Return the table in `data`. An error about its type names `parameter`.

    The model "control_arms" gives each study's control arm, or its only arm, without covariates.
    """
    with open_frame(data, parameter, options) as frame:
        draft = _infer_schema(frame, None if model == "control_arms" else model, options)
        if model == "control_arms" and draft.schema.model not in _READERS:
            draft = draft.update_schema(model=model, covariates={})
        return validate_draft(draft)


def validate_draft(draft: Draft) -> Table:
    """Return the table of a complete `draft`, with its file's notes and any labels."""
    options, read = draft.options, _READERS.get(draft.schema.model, read_studies)
    try:
        table = validate_table(Validator(draft.cells, draft.schema), read, options.drop_unusable)
    except TableError as error:
        if not options.drop_unusable or (mask := error.fields.get("unusable")) is None:
            raise
        return validate_draft(draft.exclude_rows(mask, "unusable", limit=50))
    notes, schema = table.notes, table.schema
    if draft.is_canonical:  # its notes describe the first reading; only rows and terms can be new
        notes = tuple(n for n in notes if n.code in (*_ROW_CODES, "reading.covariate_missing_code"))
        schema = draft.cells.attrs.get("schema")
    if options.labels:
        schema = {**(schema or table.schema or {}), "labels": dict(options.labels)}
    notes += Table.deserialize_notes(draft.cells.attrs.get("notes", ()))
    ranks = {note: (note.severity == "note", note.code not in _ROW_CODES) for note in notes}
    return replace(table, notes=tuple(sorted(ranks, key=ranks.__getitem__)), schema=schema)


def _infer_schema(frame: pd.DataFrame, model: str | None, options: Options) -> Draft:
    """Return the complete draft. The error for a table that reads as a network instead says so."""
    if (model or frame.attrs.get("model")) == "network_meta":
        return complete_draft(prepare_draft(frame, model, options), infer_network)
    try:
        draft = complete_draft(prepare_draft(frame, model, options))
        # A network's baseline rows are empty, and without them its contrasts look like one's.
        reasons = [note.fields.get("reason") for note in draft.schema.diagnostics]
        has_gaps = "no_data" in reasons or draft["y"].is_blank.any()
        is_incomplete = draft.schema.layout == "effects" and has_gaps
        if is_incomplete and is_network(frame, options, needs_baselines=True):
            raise create_error("baseline_rows", [suggest_column("arm", "none", "to pool them")])
    except TableError as error:
        if is_network(frame, options):
            error.args, error.is_network = (f"{error.args[0]}\n{_NETWORK_HINT}",), True
        raise
    return draft
