"""The exceptions for invalid input, and the warning for unreliable draws."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from .messages import Remedy

MAX_LISTED_ERRORS = 50


class InputError(ValueError):
    """Input that cannot be used. The command line prints it and exits with status 2.

    Parameters
    ----------
    message : str
        The cause, naming the parameter and the value.
    code : str, optional
        A stable identifier of the cause, for programs and tests.
    remedies : sequence of Remedy, optional
        Alternative sets of keyword `options` that resolve the error. The error's text ends with
        them.

    Attributes
    ----------
    code : str
        As given, or empty.
    remedies : tuple of Remedy
        As given.
    """

    def __init__(self, message: str, *, code: str = "", remedies: Sequence[Remedy] = ()) -> None:
        super().__init__(message)
        self.code, self.remedies = code, tuple(remedies)

    def __str__(self) -> str:
        message = super().__str__()
        if not self.remedies:
            return message
        separator = "\n" if "\n" in message else " " if message.endswith((".", "?")) else ". "
        return f"{message}{separator}Use {', or '.join(map(str, self.remedies))}"


class ModifiedModelError(InputError):
    """The trace is from a modified PyMC graph. The argument describes the modification."""

    def __str__(self) -> str:
        return (
            f"this trace is not known to be from the model that build() returned: {self.args[0]}. "
            "dpzoo cannot refit, score or describe a modified model. dz.compare, dz.predict and "
            "plots of the draws accept a trace whose graph was only added to"
        )


class ConvergenceWarning(UserWarning):
    """The draws failed a convergence check, so their summaries are unreliable."""


def raise_input_errors(subject: str, errors: Sequence[str], code: str = "") -> None:
    """Raise one `InputError` that lists `errors`, if there are any."""
    if not errors:
        return
    lines = list(errors[:MAX_LISTED_ERRORS])
    if len(errors) > MAX_LISTED_ERRORS:
        lines.append(f"and {len(errors) - MAX_LISTED_ERRORS:,} more")
    raise InputError("\n  - ".join([f"{subject}:", *lines]), code=code)


def suggest_name(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about the unknown `word`: the nearest known name, or all."""
    names = list(known)
    close = get_close_matches(str(word).lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
