"""The layout of findings in a terminal and in a notebook, for pairwise models and networks."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import pandas as pd

from ..formatting.output import format_bullets, wrap_paragraph


class DisplayableFindings(Protocol):
    @property
    def data_summary(self) -> str: ...

    @property
    def answer(self) -> Sequence[str]: ...

    @property
    def warnings(self) -> Sequence[str]: ...

    @property
    def notes(self) -> Sequence[str]: ...


def remove_duplicates(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct non-empty `texts`, in order."""
    return tuple(dict.fromkeys(filter(None, texts)))


def format_findings(findings: DisplayableFindings, result_blocks: Sequence[str]) -> str:
    """Join the data summary, the notes, the warnings and the non-empty `result_blocks`.

    The blocks are built first, so the warnings include any of their steps that failed.
    """
    summary = wrap_paragraph(f"{findings.data_summary}.")
    header = "\n".join(filter(None, [summary, format_bullets(findings.notes, "  - ")]))
    blocks = [header, format_bullets(findings.warnings, "! "), *result_blocks]
    return "\n\n".join(filter(None, blocks))


def render_findings(findings: DisplayableFindings, table: pd.DataFrame, caption: str) -> str:
    """Return the HTML of the warnings, the answer, `table` and the notes."""
    from ..html.page import Page

    page = Page(findings.data_summary)
    answer = findings.answer  # before the warnings, which list failed steps
    page.add_warnings(findings.warnings)
    page.add_answer(answer)
    page.add_table(table, caption)
    page.add_bullets(findings.notes)
    return page._repr_html_()
