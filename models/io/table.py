"""The validated table that every model starts from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..measures import MEASURES
from ..messages import Diagnostic
from .headings import is_in_formula

if TYPE_CHECKING:
    import pandas as pd

type Columns = dict[str, np.ndarray]

COUNT_COLUMNS = ("events_t", "n_t", "events_c", "n_c")
RATE_COLUMNS = ("events_t", "time_t", "events_c", "time_c")
# A table that was read from means keeps them, for forest plots.
MEAN_COLUMNS = ("mean_t", "sd_t", "n_t", "mean_c", "sd_c", "n_c")
# The columns that each model reads. A table's covariates follow them.
MODEL_COLUMNS = {
    "normal_location": ("study", "y", "se"),
    "binary_meta": ("study", *COUNT_COLUMNS),
    "rate_meta": ("study", *RATE_COLUMNS),
    "one_arm": ("study", "events", "n", "time"),
    "longitudinal": ("subject", "time", "y"),
    "series": ("y", "time"),
    "arms": ("study", "treatment", "events", "n", "time", "mean", "sd", "y", "se"),
}
MODEL_COLUMNS["network_meta"] = MODEL_COLUMNS["arms"]

MAX_UNITS = 10_000  # studies or subjects; a trace holds every draw of every unit's effect
MAX_BYTES = 100_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_COUNT = 10**12
MAX_VALUE = 1e100  # so that squares and precisions stay finite
_WARNING_PREFIX = "Caution: "  # how stored text marks a warning


def get_scale(measure: str | None, model: str | None = None) -> str:
    """Return the scale on which `measure` is pooled. Two-arm counts default to odds ratios."""
    measure = measure or ("or" if model == "binary_meta" else None)
    return "log_ratio" if measure and MEASURES[measure].is_ratio else "identity"


class _NoteText(str):
    """The stored text of a note, which keeps its `diagnostic` while it stays in memory."""

    diagnostic: Diagnostic

    def __deepcopy__(self, memo: object) -> _NoteText:
        return self  # pandas deep-copies `attrs` in every operation


@dataclass(frozen=True, eq=False)
class Table:
    """A model's validated, read-only columns, with `notes` on how they were read.

    `scale` is "log_ratio" if the effects are logarithms of ratios, and otherwise "identity".
    `measure` is a key of `MEASURES`, or None if the table does not state one. `schema` is
    the result of `Schema.summarize`, or None for arrays and for traces that predate it.
    """

    model: str
    columns: Mapping[str, np.ndarray]
    notes: tuple[Diagnostic, ...] = ()
    scale: str = "identity"
    measure: str | None = None
    schema: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for values in self.columns.values():
            values.flags.writeable = False

    @property
    def frame(self) -> pd.DataFrame:
        """The columns as a new DataFrame, whose `attrs` hold the other fields."""
        import pandas as pd

        frame = pd.DataFrame(dict(self.columns), copy=True)
        frame.attrs = {key: getattr(self, key) for key in ("model", "scale", "measure", "schema")}
        frame.attrs["notes"] = self.serialize_notes()
        return frame

    def complete_formula(self, fixed: str | None) -> str | None:
        """Return the formula `fixed` with the schema's reference arm and baseline covariate."""
        schema = self.schema or {}
        if (term := schema.get("baseline")) and not is_in_formula(term, fixed):
            fixed = f"{fixed} + {term}" if fixed else term
        for column, level in schema.get("reference", {}).items():
            name = rf"(?:`{re.escape(column)}`|(?<![\w.`'\"]){re.escape(column)}(?![\w.`(]))"
            quoted = column if column.isidentifier() else f"`{column}`"
            factor = f"C({quoted}, contr.treatment({level!r}))"
            if fixed and factor not in fixed:
                fixed = factor.join(re.split(rf"C\({name}\)|(?<!\w\(){name}(?! *[=!<>,])", fixed))
        return fixed

    def serialize_notes(self) -> tuple[str, ...]:
        """Return the notes as the text that traces and `frame.attrs` store."""
        texts = []
        for note in self.notes:
            texts.append(_NoteText(note if note.severity == "note" else f"{_WARNING_PREFIX}{note}"))
            texts[-1].diagnostic = note
        return tuple(texts)

    @staticmethod
    def deserialize_notes(texts: Iterable[str | Diagnostic]) -> tuple[Diagnostic, ...]:
        """Invert `serialize_notes`. Text from a file keeps its severity, but not its code."""
        return tuple(map(_deserialize_note, texts))


def _deserialize_note(text: str | Diagnostic) -> Diagnostic:
    if isinstance(text, Diagnostic):
        return text
    if isinstance(text, _NoteText):
        return text.diagnostic
    if text.startswith(_WARNING_PREFIX):
        return Diagnostic.from_text("warning", text.removeprefix(_WARNING_PREFIX))
    return Diagnostic.from_text("note", text)
