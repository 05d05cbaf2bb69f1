"""`NetworkReport`: the HTML report on a network, and its output directory."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..estimands.fits import Traces, is_named_collection
from ..formatting.display import capitalize_first
from ..formatting.names import ComparisonNames
from ..html.page import Page
from ..reports.writing import write_report_files
from .analysis import NetworkAnalysis
from .effects import rank_treatments, stack_tables
from .findings import summarize_network
from .page import FIGURE_NAMES, build_network_page

COMMAND = "network"


def _tabulate_league(analysis: NetworkAnalysis) -> pd.DataFrame:
    tables = {
        name: analysis.league
        if effects is analysis.primary_effects
        else effects.tabulate_contrasts(analysis.prob)
        for name, effects in analysis.effects.items()
    }
    return stack_tables(tables, "treatment", "comparator").reset_index()


def _tabulate_ranks(analysis: NetworkAnalysis) -> pd.DataFrame | None:
    if not analysis.better:
        return None
    table = rank_treatments(analysis.fits, analysis.better, analysis.prob, at=analysis.point)
    return table.reset_index()


def _tabulate_frequentist(analysis: NetworkAnalysis) -> pd.DataFrame | None:
    if analysis.frequentist is None:
        return None
    methods = ("random", "common")
    tables = {name: analysis.tabulate_frequentist(analysis.league, name) for name in methods}
    return stack_tables(tables, "treatment", "comparator").reset_index()


def _tabulate_sensitivity(analysis: NetworkAnalysis) -> pd.DataFrame | None:
    tables = []
    for prior, effects in analysis.prior_refits.items():
        table = analysis.prior_estimates[prior].drop(columns=["studies", "direct"])
        table.insert(0, "tau_prior", prior)
        table[["tau", "tau_lower", "tau_upper"]] = analysis.summarize_tau(effects.fit)
        tables.append(table.assign(converged=not effects.fit.diagnostics))
    return pd.concat(tables) if tables else None


# By the stem of its CSV file, a function that returns a table, or None if it does not apply.
_TABLE_BUILDERS: dict[str, Callable[[NetworkAnalysis], pd.DataFrame | None]] = {
    "league": _tabulate_league,
    "ranks": _tabulate_ranks,
    "absolute_effects": lambda analysis: analysis.absolute_effects,
    "node_splits": lambda analysis: analysis.node_splits,
    "model_fit": lambda analysis: analysis.model_fit,
    "frequentist": _tabulate_frequentist,
    "sensitivity": _tabulate_sensitivity,
    "parameters": lambda analysis: analysis.parameters,
    "treatments": lambda analysis: analysis.treatment_counts,
    "comparisons": lambda analysis: analysis.comparison_counts,
    "arms": lambda analysis: analysis.arms,
}


def list_network_files(fit_names: Iterable[str]) -> list[str]:
    """List the files that a report on `fit_names` may write, to check them before sampling."""
    return [
        *(f"{name}.nc" for name in fit_names),
        *(f"{name}.csv" for name in _TABLE_BUILDERS),
        *(f"{name}.{extension}" for name in FIGURE_NAMES for extension in ("pdf", "png")),
        "report.html",
    ]


class NetworkReport:
    """An HTML report on one or more fits of a network, with every check.

    `Report` returns one for the traces of a network. `write` saves it, and a notebook displays it.

    Parameters
    ----------
    traces : DataTree, path, or list or dict of those
        Fits of `NetworkMeta`. The first is the primary model, and the others are sensitivity
        analyses.
    title : str, optional
        The title of the page. The default is "Network meta-analysis", after any outcome's name.
    source : str, optional
        The source of the data, shown under the title.
    prob : float, default 0.95
        The probability of the equal-tailed credible and prediction intervals.
    better : {"lower", "higher"}, optional
        Which values of the outcome are better. Without it, there are no ranks.
    at : dict, optional
        The covariate values of the results, as for `compare_treatments`.
    control_risk : float, optional
        The reference's risk or rate, at which ratios are converted to events per 1,000. The
        default is the median over its arms.

    Attributes
    ----------
    findings : NetworkFindings
        The results as text, with `answer`, `warnings`, `diagnostics`, `notes`, `details`, `table`
        and `text()`, as from `findings`.
    """

    def __init__(
        self,
        traces: Traces,
        title: str | None = None,
        source: str = "",
        prob: float = 0.95,
        *,
        better: str | None = None,
        at: Mapping[str, Any] | None = None,
        control_risk: float | None = None,
    ) -> None:
        self.findings = summarize_network(traces, prob, at, control_risk, better=better)
        self.fits = self.findings.analysis.fits
        outcome = ComparisonNames.from_table(self.findings.analysis.model.table).outcome
        default_title = ": ".join(filter(None, [outcome, "network meta-analysis"]))
        self.title = capitalize_first(default_title) if title is None else title
        self.source = source
        input_traces = traces.values() if is_named_collection(traces) else [traces]
        self._input_traces = dict(zip(self.fits, input_traces, strict=True))

    @cached_property
    def page(self) -> Page:
        return build_network_page(self.findings, self.title, self.source)

    def write(self, out: Path | str) -> Path:
        """Write the page, its figures, the tables and the traces, as `Report.write` does.

        Parameters
        ----------
        out : path
            The output directory, which is created if necessary.

        Returns
        -------
        pathlib.Path
            The path of ``report.html``.
        """
        analysis = self.findings.analysis
        return write_report_files(
            out,
            COMMAND,
            list_network_files(self.fits),
            fits=self.fits,
            input_traces=self._input_traces,
            table_builders={k: partial(build, analysis) for k, build in _TABLE_BUILDERS.items()},
            build_page=self._build_linked_page,
            failures=self.findings.failures,
        )

    def _build_linked_page(self, table_files: list[str]) -> Page:
        page = Page(self.page.title, self.page.subtitle)
        page.append_page(self.page)
        page.add_file_links("Tables:", table_files)
        return page

    def _repr_html_(self) -> str:
        return self.page._repr_html_()
