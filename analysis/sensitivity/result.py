"""The result of a sensitivity analysis, and its display."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dpzoo.models.measures import Measure

from ..formatting.display import DisplayLabels, format_interval, format_percent
from ..formatting.output import format_bullets, format_text_table, wrap_paragraph
from .sentences import format_conclusions
from .variants import format_variant_label


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """The result of `sensitivity`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per `check`, `setting`, `method` and `estimand`; see `sensitivity`.
    sentences : tuple of str
        The range of the estimate over the refits, and any changes of conclusion.
    targets : tuple of str
        The estimands that conclusions are about, which exclude `mu0`.
    prob : float
        The probability of the intervals.
    measures : mapping
        The effect measure of each estimand.
    titles : mapping
        The display name of each estimand.
    """

    table: pd.DataFrame
    targets: tuple[str, ...]
    display_labels: DisplayLabels
    prob: float
    measures: Mapping[str, Measure]
    titles: Mapping[str, str]

    @property
    def sentences(self) -> tuple[str, ...]:
        return format_conclusions(
            self.table, self.targets, self.measures, self.titles, self.display_labels
        )

    @property
    def caption(self) -> str:
        return (
            f"Posterior medians with {format_percent(self.prob)} credible intervals. * marks a "
            "change of conclusion, ? one that Monte Carlo error leaves too close to call, and ! a "
            "refit that did not converge."
        )

    def format_overview(self, estimand: str) -> pd.DataFrame:
        """Format the refits of `estimand`, with a row per variant and a column per method."""
        rows = self.table[self.table["estimand"] == estimand]
        cells: dict[str, dict[str, str]] = {}
        for row in rows.itertuples():
            cells.setdefault(format_variant_label(row), {})[row.method] = self._format_cell(row)
        methods = rows["method"].unique()
        lines = [[name, *(cells[name].get(method, "") for method in methods)] for name in cells]
        return pd.DataFrame(lines, columns=[self.titles[estimand], *methods])

    def _format_cell(self, row: Any) -> str:
        if math.isnan(row.median):
            return "cannot be fitted"
        text = format_interval(self.measures[row.estimand], row.median, row.lower, row.upper)
        if row.problem:
            return f"! {text}"
        if row.borderline:
            return f"? {text}"
        return f"* {text}" if row.changed else text

    def __repr__(self) -> str:
        estimands = list(self.targets)
        # mu0 differs from pop_mean only under clustered effects.
        if "mu0" in self.titles and self.table["n_clusters"].notna().any():
            estimands.append("mu0")
        tables = [format_text_table(self.format_overview(name)) for name in estimands]
        bullets = format_bullets(self.sentences, "* ")
        return "\n\n".join([*tables, wrap_paragraph(self.caption), bullets])

    def _repr_html_(self) -> str:
        # Imported here because it loads Matplotlib.
        from ..reports.sensitivity import build_sensitivity_page

        return build_sensitivity_page(self)._repr_html_()
