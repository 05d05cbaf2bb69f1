"""Diagnostics and remedies as data, independent of the interface that displays them.

`dpzoo.analysis.messages` holds the wording. The package's `__init__` installs its formatter for
Python, and the command line installs one that spells options as flags.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

type Severity = Literal["note", "warning", "error"]
type Formatter = Callable[[Message], str]

_formatters: list[Formatter] = [repr]


class Message:
    """Data whose `str()` is worded by the active formatter."""

    def __str__(self) -> str:
        return _formatters[-1](self)


@dataclass(frozen=True)
class Diagnostic(Message):
    """A finding about the data, the model or the draws that does not stop the analysis.

    `code` has the form "catalog.name", and `fields` are the values that its wording uses. A "note"
    informs, a "warning" qualifies the result, and an "error" means that it cannot be trusted.
    """

    severity: Severity
    code: str
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def from_text(cls, severity: Severity, text: str) -> Diagnostic:
        """Wrap a diagnostic that is already worded, such as one stored in a trace."""
        return cls(severity, "stored.text", {"text": text})


@dataclass(frozen=True)
class Option(Message):
    """A keyword of the Python API, with or without a value, for use in a message.

    `f"{Option('family', 'count')}"` is `family='count'` in Python and `--family count` on the
    command line.
    """

    name: str
    value: Any = field(default=None, hash=False)


@dataclass(frozen=True)
class Remedy(Message):
    """Keyword options that resolve an error, and the `condition` under which they are right.

    For example, `Remedy({"family": "count"}, "if they are counts of events")`.
    """

    options: Mapping[str, Any] = field(hash=False)
    condition: str = ""


def get_formatter() -> Formatter:
    return _formatters[-1]


def set_formatter(formatter: Formatter) -> None:
    """Install the default formatter."""
    _formatters[0] = formatter


@contextmanager
def use_formatter(formatter: Formatter) -> Iterator[None]:
    """Word every message with `formatter` inside the block."""
    _formatters.append(formatter)
    try:
        yield
    finally:
        _formatters.pop()
