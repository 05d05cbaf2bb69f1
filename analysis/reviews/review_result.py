"""`Review`: the tables and traces of an analysed review, and its summary for a terminal."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd
from xarray import DataTree

from dpzoo.models.serialization import convert_to_datatree

from ..formatting.output import format_captioned_table, wrap_paragraph
from ..html.page import Page
from .outcome_report import OutcomeReport
from .page import describe_counts
from .records import COLUMNS, COUNT_COLUMNS

_MAX_NAME_LENGTH = 56  # in the terminal's table


class Review:
    """The result of `analyze_review`. Print it, or display it in a notebook.

    Attributes
    ----------
    summary_of_findings : pandas.DataFrame
        A row for each outcome's overall result, for each subgroup, and for each failure.
    classical : pandas.DataFrame
        The table of `classical`, with every estimator, for each result of two or more studies.
    failures : dict
        The reason that each outcome was not analysed, by its name.
    traces : dict
        Every fit's trace. The column `trace` of `summary_of_findings` has the primary ones' keys.
    """

    def __init__(self, reports: Sequence[OutcomeReport], page: Page) -> None:
        self._reports, self.page = reports, page
        records = [record for report in reports for record in report.records]
        summary = pd.DataFrame(records, columns=COLUMNS)
        self.summary_of_findings = summary.astype(dict.fromkeys(COUNT_COLUMNS, "Int64"))
        tables = [table for report in reports for table in report.classical_tables]
        self.classical = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        self.failures = {report.name: report.reason for report in reports if report.reason}

    @cached_property
    def traces(self) -> dict[str, DataTree]:
        fits = {name: fit for report in self._reports for name, fit in report.traces.items()}
        return {name: convert_to_datatree(fit) for name, fit in fits.items()}

    def __repr__(self) -> str:
        rows = []
        for report in self._reports:
            if len(report.summaries) > 1 and report.records[0]["level"] != "overall":
                rows.append([_truncate_name(report.name), "", "not pooled overall", ""])
            for (name, effect), record in zip(report.summaries, report.records, strict=False):
                is_main = record["level"] == "overall" or len(report.records) == 1
                label = _truncate_name(report.name if is_main else f"  {name}")
                rows.append([label, record["studies"], effect, "!" if record["warnings"] else ""])
        table = pd.DataFrame(rows, columns=["Outcome", "Studies", "Effect", ""])
        caption = "CrI, credible interval; CI, one study's confidence interval."
        if table[""].any():
            caption += " A result marked ! has a warning in the summary of findings."
        failures = [
            wrap_paragraph(f"{name} was not analysed. {reason}", "! ")
            for name, reason in self.failures.items()
        ]
        body = format_captioned_table(table, caption)
        return "\n\n".join([describe_counts(self._reports), body, *failures])

    def _repr_html_(self) -> str:
        return self.page._repr_html_()


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 3]}..."
