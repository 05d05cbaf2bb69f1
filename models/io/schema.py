"""The immutable result of inference: each column's role, and every conversion."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..messages import Diagnostic, Severity
from .cell_table import CellTable
from .effect_sizes import Estimates, convert_errors

# Derived columns, which hold the parameters of a conversion that differ between rows.
STUDY = "\0study"  # the study's name
SAMPLE = "\0sample"  # the finest study that the table names, which may lie within STUDY
TRIAL = "\0trial"  # the key that the arms of one comparison share
IS_TREATED = "\0is_treated"  # with one row per arm: whether it is a treated arm
IS_REVERSED = "\0is_reversed"  # whether the row gives the control arm first
IS_NEGATED = "\0is_negated"  # whether the `reverse` option selects the row
IS_SE = "\0is_se"  # whether the row's SDs are standard errors
DESIGN_EFFECT = "\0design_effect"  # the divisor of a cluster trial's sample size
LEVEL = "\0level"  # the interval's confidence level, in percent
SUBJECT = "\0subject"  # the subject's id, made unique across arms and sites
TIME = "\0time"  # the time, if it was converted from dates or labels


@dataclass(frozen=True)
class Schema:
    """How to read a table's cells.

    `layout` names the quantities in a row, such as "counts", and `roles` maps each to its column.
    `covariates` maps a name in formulas to its column. `transform` and `limit_transform`, keys of
    `effect_sizes.TRANSFORMS`, apply to the estimates and to their confidence limits.
    `error_sources` lists the roles that give standard errors, in order of precedence.
    """

    model: str = ""
    layout: str = ""
    roles: Mapping[str, str] = field(default_factory=dict)
    covariates: Mapping[str, str] = field(default_factory=dict)
    unused: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # with value counts
    formula: str | None = None
    outcome: str | None = None
    measure: str | None = None
    transform: str = "identity"
    limit_transform: str = "identity"
    error_sources: tuple[tuple[str, ...], ...] = ()
    ratio_column: str | None = None  # ratios whose logarithms y must equal
    denominator: int = 0  # of a proportion: 100 for percentages
    has_arm_rows: bool = False  # one row per arm
    treated: tuple[str, ...] = ()
    control: tuple[str, ...] = ()
    swaps_events: bool = False  # the non-events are counted
    event: str | None = None  # the value of a binary outcome that becomes 1
    date_order: str | None = None
    shared_control: str | None = None  # how the rows of one TRIAL count their control arm
    allows_single_patients: bool = False  # an arm of one patient may have an imputed SD
    allows_fractions: bool = False  # the counts are adjusted
    reference: Mapping[str, str | float] = field(default_factory=dict)  # the arm column's level
    baseline: str | None = None  # the covariate that holds each subject's first measurement
    diagnostics: tuple[Diagnostic, ...] = ()

    def estimate_errors(
        self, cells: CellTable, y: np.ndarray, source: tuple[str, ...]
    ) -> Estimates:
        """Return the unvalidated errors of `y` that the roles `source` give, and their rounding."""
        values = {role: cells[self.roles[role]].values for role in source}
        return convert_errors(values, y, self.limit_transform, cells.frame.get(LEVEL))

    def summarize(self, notes: Iterable[Diagnostic]) -> dict[str, Any]:
        """Return the JSON-compatible part that traces store, with the codes of `notes`."""
        keys = ("layout", "roles", "covariates", "unused", "reference", "baseline")
        notes = list(notes)
        names = {"outcome": self.outcome or "", "treated": " or ".join(self.treated)}
        names["control"] = " or ".join(self.control)
        for note in notes:
            names |= note.fields if note.code == "reading.review_arms" else {}
        codes = list(dict.fromkeys(note.code.removeprefix("reading.") for note in notes))
        return {key: getattr(self, key) for key in keys} | {"conversions": codes, "names": names}


def create_note(code: str, severity: Severity = "note", **fields: Any) -> Diagnostic:
    return Diagnostic(severity, f"reading.{code}", fields)
