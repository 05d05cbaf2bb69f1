"""The options that resolve what a table's cells leave ambiguous."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError, suggest_name
from ..measures import MEASURES
from ..messages import Option

type Conditions = str | Sequence[str] | Mapping[str, Any]

_CHOICES = {
    "scale": ("ratio", "log_ratio", "identity"),
    "measure": tuple(MEASURES),
    "decimal": ("point", "comma"),
    "dates": ("dmy", "mdy"),
    "follow_up": ("patient", "arm"),
    "shared_control": ("combine", "covariance", "split", "separate"),
}
_TYPES: Sequence[tuple[Sequence[str], Any, str]] = (
    (("fixed", "sheet", "encoding"), str, "a string"),
    (("outcome", "treated", "control", "event"), str | Real | np.bool, "a string or number"),
    (("drop_unusable", "adjusted_counts", "baseline_covariate"), bool | np.bool, "True or False"),
    (("where", "reverse", "sd_is_se"), Sequence | Set | Mapping, "a string, list or dict"),
    (("correlation",), Real, "a number"),
    (("columns",), Mapping, "a mapping of column names"),
    (("labels",), Mapping, "a mapping of names"),
)


def check_type(parameter: str, value: Any, expected_type: Any, description: str) -> None:
    """Raise an `InputError` that names `parameter` unless `value` has `expected_type`."""
    if not isinstance(value, expected_type):
        message = f"{parameter} must be {description}, not {type(value).__name__}"
        raise InputError(message, code="invalid_option")


def check_choice(parameter: str, value: Any, choices: Collection[str]) -> None:
    """Raise an `InputError` unless `value` is None or one of `choices`."""
    check_type(parameter, value, str | None, "a string")
    if value is not None and value not in choices:
        message = f"{parameter} cannot be {value!r}; {suggest_name(value, choices)}"
        raise InputError(message, code="invalid_option")


@dataclass(frozen=True)
class Options:
    """The keywords of `tidy`, which documents them."""

    columns: Mapping[str, str | None] | None = None
    where: Conditions | None = None
    drop_unusable: bool = False
    measure: str | None = None
    scale: str | None = None
    outcome: str | None = None
    treated: str | None = None
    control: str | None = None
    event: str | None = None
    fixed: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    reverse: Conditions | None = None
    sd_is_se: Conditions | None = None
    follow_up: str | None = None
    shared_control: str | None = None
    correlation: float | None = None
    adjusted_counts: bool = False
    baseline_covariate: bool = False
    labels: Mapping[str, str] | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Options:
        """Validate the names, types and values of `keywords`."""
        for keyword, value in keywords.items():
            check_choice("a keyword", keyword, [field.name for field in fields(cls)])
            if keyword in _CHOICES:
                check_choice(keyword, value, _CHOICES[keyword])
            for names, expected_type, description in _TYPES:
                if keyword in names and value is not None:
                    check_type(keyword, value, expected_type, description)
        for key, label in (keywords.get("labels") or {}).items():
            check_choice("a key of labels", key, ("outcome", "treated", "control"))
            check_type(f"the label of {key}", label, str, "a string")
        if not -1 < (correlation := keywords.get("correlation") or 0) < 1:
            message = f"correlation must be between -1 and 1, not {correlation}"
            raise InputError(message, code="invalid_option")
        mappings = {key: keywords.get(key) or None for key in ("columns", "labels")}
        return cls(**{**keywords, **mappings})

    def describe(self, keyword: str) -> Option:
        """Return the option `keyword` with its value, for a message."""
        return Option(keyword, getattr(self, keyword))

    @property
    def is_default(self) -> bool:
        """Whether no option but `fixed` and `measure` is set."""
        return self == Options(fixed=self.fixed, measure=self.measure)

    @property
    def names_arms(self) -> bool:
        return self.treated is not None or self.control is not None

    @property
    def column_names(self) -> list[str]:
        """The user's names in `columns`, which help to locate a file's header."""
        return list(map(str, (self.columns or {}).values()))
