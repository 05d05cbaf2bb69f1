"""Fault isolation for optional checks and report sections, so that none can abort a fit."""

import logging
from collections.abc import Callable, Iterable

logger = logging.getLogger(__name__)


class FailureLog:
    """Runs optional steps, and records a message for each step that raises an exception."""

    def __init__(self) -> None:
        self._messages: dict[str, str] = {}

    @property
    def messages(self) -> tuple[str, ...]:
        return tuple(self._messages.values())

    def run_step[T](self, name: str, step: Callable[[], T]) -> T | None:
        """Return `step()`, or None if it raises. `name` is a noun phrase for the message.

        The traceback is logged at the level INFO.
        """
        try:
            return step()
        except Exception as error:
            logger.info("%s failed", name, exc_info=True)
            cause = ": ".join(filter(None, [type(error).__name__, str(error)]))
            self._messages.setdefault(name, f"Could not compute {name} ({cause}).")
            return None

    def collect_items[T](self, name: str, step: Callable[[], Iterable[T]]) -> list[T]:
        """Return the items of `step()`, or an empty list if it raises during iteration."""
        return self.run_step(name, lambda: list(step())) or []
