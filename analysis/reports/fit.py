"""`Report`: the HTML report on one data set, and its output directory."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from dpzoo.models.likelihoods.selection import get_direction_sign

from ..diagnostics.regression_data import can_pool_classically
from ..estimands.classical import classical
from ..estimands.fits import (
    Traces,
    convert_to_unmodified_fits,
    get_primary_fit,
    is_named_collection,
    validate_prob,
)
from ..formatting.names import ComparisonNames
from ..html.page import Page
from ..plots.forest import validate_favours
from .content import ReportContent
from .files import list_report_files
from .fit_page import build_fit_page
from .writing import TableBuilders, write_report_files


class Report(ReportContent):
    """An HTML report on one or more fits of the same data.

    `write` saves it, and a notebook displays it. Each attribute is computed on first use.

    Parameters
    ----------
    traces : DataTree, path, or list or dict of those
        The fits. The first is the primary model, and the others are sensitivity analyses.
    title : str, optional
        The title of the page. The default names the outcome and the arms, as the table or the
        `labels` of `read` give them. Failing that, it is "Random-effects analysis" or
        "Common-effect analysis", after the primary model.
    source : str, optional
        The source of the data, shown under the title.
    prob : float, default 0.95
        The probability of the equal-tailed credible and prediction intervals.
    favours : pair of str, optional
        The labels of the forest plot's left and right sides.
    at : dict, optional
        The covariate values at which to give the results, as for `predict`.
    control_risk : float, optional
        The control risk or rate at which ratios are converted to events per 1,000. The default is
        the median over the control arms.
    threshold : float, optional
        A value on the reporting scale to compare the effects with, as for `findings`.
    direction : {"greater", "less"}, optional
        The direction that publication is assumed to favour, as for `adjust_for_bias`.

    Attributes
    ----------
    findings : Findings
        The result of `findings`.
    summary, effects, influence : pandas.DataFrame
        The tables of `compare`, `unit_effects` and `outliers`.
    predictive_fit : FitComparison or None
        The result of `compare_fit`, given at least two fits and three units.
    sensitivity : Sensitivity or None
        The result of `sensitivity` with short refits, for up to 200 units.
    bias : pandas.DataFrame or None
        The table of `adjust_for_bias`, given at least 10 studies that each test an effect.
    """

    def __init__(
        self,
        traces: Traces,
        title: str | None = None,
        source: str = "",
        prob: float = 0.95,
        *,
        favours: Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        control_risk: float | None = None,
        threshold: float | None = None,
        direction: str | None = None,
    ) -> None:
        fits = convert_to_unmodified_fits(traces)
        if title is None:
            model = get_primary_fit(fits).model
            kind = "Random-effects" if model.distribution.has_heterogeneity else "Common-effect"
            title = ComparisonNames.from_table(model.table).title or f"{kind} analysis"
        super().__init__(
            fits,
            title,
            source,
            validate_prob(prob),
            favours,
            at,
            control_risk,
            threshold,
            direction,
        )
        input_traces = traces.values() if is_named_collection(traces) else [traces]
        self._input_traces: dict[str, Any] = dict(zip(fits, input_traces, strict=True))
        if favours is not None:
            validate_favours(favours)
        if direction is not None:
            get_direction_sign(direction)

    @cached_property
    def page(self) -> Page:
        return build_fit_page(self)

    def write(self, out: Path | str) -> Path:
        """Write the page, its figures, the tables and the traces.

        An earlier run's files are replaced only after all the new ones are written. No other file
        is ever replaced.

        Parameters
        ----------
        out : path
            The output directory, which is created if necessary.

        Returns
        -------
        pathlib.Path
            The path of ``report.html``.
        """
        return write_report_files(
            out,
            "fit",
            list_report_files(self.fits),
            fits=self.fits,
            input_traces=self._input_traces,
            table_builders=self._get_table_builders(),
            build_page=lambda _: self.page,
            failures=self.findings.failures,
        )

    def _get_table_builders(self) -> TableBuilders:
        model = self.model
        return {
            "summary": lambda: self.summary,
            "effects": lambda: self.effects.reset_index(),
            "classical": lambda: (
                classical(model, self.prob, estimators="all")
                if can_pool_classically(model)
                else None
            ),
            "influence": lambda: self.influence.reset_index() if len(self.influence) else None,
            "sensitivity": lambda: self.sensitivity.table if self.sensitivity else None,
            "bias": lambda: self.bias,
            "predictive_fit": lambda: (
                self.predictive_fit.table.reset_index() if self.predictive_fit else None
            ),
        }

    def _repr_html_(self) -> str:
        return self.page._repr_html_()
