"""The findings of a network: its answer, warnings and tables, as text or in a notebook."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import pandas as pd
from rich.cells import cell_len

from dpzoo.models.messages import Diagnostic
from dpzoo.models.predictors.covariates import CovariatePoint

from ..estimands.fits import Traces
from ..findings.diagnostics import FitDiagnostic, create_warning, list_failed_steps
from ..findings.display import format_findings, remove_duplicates, render_findings
from ..formatting.display import group_by_text
from ..formatting.output import (
    format_bullets,
    format_captioned_table,
    format_text_table,
    wrap_paragraph,
)
from . import sentences, tables
from .analysis import NetworkAnalysis
from .effects import convert_to_network_fits

_MAX_PRINTED_LEAGUE_TREATMENTS = 12
_MAX_LINE_WIDTH = 100


def summarize_network(
    traces: Traces,
    prob: float = 0.95,
    at: CovariatePoint | None = None,
    control_risk: float | None = None,
    *,
    better: str | None = None,
) -> NetworkFindings:
    """Return what `findings` does for the traces of a network."""
    fits = convert_to_network_fits(traces)
    for fit in fits.values():
        fit.require_unmodified()
    return NetworkFindings(NetworkAnalysis(fits, prob, better, at, control_risk))


class NetworkFindings:
    """The counterpart of `Findings` for a network. Each attribute is computed on first use."""

    def __init__(self, analysis: NetworkAnalysis) -> None:
        self.analysis, self.failures = analysis, analysis.failures
        self.primary = analysis.primary_name
        self.data_summary = sentences.describe_data(analysis)

    def join_sentences(self, topic: str, *writers: Callable[[NetworkAnalysis], str]) -> str:
        """Join the sentences of `writers`. One that raises an exception becomes a warning."""
        texts = (self.failures.run_step(topic, partial(write, self.analysis)) for write in writers)
        return " ".join(filter(None, texts))

    @cached_property
    def answer(self) -> tuple[str, ...]:
        """Paragraphs on the effects, the heterogeneity and the consistency."""
        analysis = self.analysis
        paragraphs = [
            " ".join(
                [sentences.describe_effects(analysis), *sentences.describe_interactions(analysis)]
            ),
            sentences.describe_heterogeneity(analysis),
            self.join_sentences("the summary of consistency", sentences.describe_consistency),
        ]
        return tuple(filter(None, paragraphs))

    @cached_property
    def details(self) -> tuple[str, ...]:
        """Paragraphs on the fit and on the sensitivity analyses."""
        paragraphs = [
            self.join_sentences(
                "the summary of fit", sentences.describe_model_fit, sentences.describe_weights
            ),
            self.join_sentences("the summary of sensitivity", sentences.describe_sensitivity),
        ]
        return tuple(filter(None, paragraphs))

    @property
    def table(self) -> pd.DataFrame:
        """Each treatment against the reference as text, with a column for each fit."""
        return tables.build_estimates_table(self.analysis, all_fits=True).frame

    @cached_property
    def _check_diagnostics(self) -> tuple[Diagnostic, ...]:
        analysis, model = self.analysis, self.analysis.model
        by_fit = {name: fit.diagnostics for name, fit in analysis.fits.items()}
        extrapolations = dict.fromkeys(
            message
            for item in analysis.effects.values()
            for message in item.fit.model.predictor.covariate_space.find_extrapolations(item.point)
        )
        return (
            *(note for note in model.notes if note.severity != "note"),
            *(
                FitDiagnostic(item.severity, item.code, item.fields, tuple(names))
                for item, names in group_by_text(by_fit)
            ),
            *model.likelihood.warnings,
            *analysis.collect_warnings(),
            *(create_warning("extrapolation", message=text) for text in extrapolations),
        )

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The warnings on the data, the draws and the checks, then the steps that have failed."""
        return (*self._check_diagnostics, *list_failed_steps(self.failures))

    @property
    def warnings(self) -> tuple[str, ...]:
        return remove_duplicates(map(str, self.diagnostics))

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on how the data were read and modelled."""
        return tuple(str(note) for note in self.analysis.model.notes if note.severity == "note")

    def text(self, details: bool = False) -> str:
        """Format the findings for a terminal. `details` adds the tables of the checks."""
        analysis = self.analysis
        blocks = [
            _format_table(tables.build_estimates_table(analysis)),
            format_bullets([*self.answer, *self.details], "* "),
            self._format_league(details),
            _format_table(tables.build_prediction_table(analysis)),
            _format_table(tables.build_absolute_table(analysis)),
            _format_table(tables.build_rank_table(analysis)),
            wrap_paragraph(sentences.describe_ranks(analysis), "* "),
        ]
        if details:
            builders = (
                tables.build_split_table,
                tables.build_deviance_table,
                tables.build_q_table,
                tables.build_model_comparison_table,
                tables.build_sensitivity_table,
                tables.build_parameter_table,
            )
            blocks += [_format_table(build(analysis)) for build in builders]
        return format_findings(self, blocks)

    def _format_league(self, details: bool) -> str:
        count = len(self.analysis.treatments)
        if count == 2:
            return ""
        if count > _MAX_PRINTED_LEAGUE_TREATMENTS and not details:
            return wrap_paragraph(
                f"The league table has {count * (count - 1) // 2:,} comparisons: the report and "
                "the details give it.",
                "* ",
            )
        frame, caption = tables.build_league_table(self.analysis)
        blocks = [format_text_table(block) for block in _split_columns(frame)]
        return "\n\n".join(blocks) + f"\n{wrap_paragraph(caption)}"

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return render_findings(self, *tables.build_estimates_table(self.analysis))


def _format_table(table: tables.CaptionedTable | None) -> str:
    return format_captioned_table(*table) if table else ""


def _split_columns(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield blocks that fit a line, each with the first column and without its empty rows."""
    widths = [max(map(cell_len, [name, *column])) + 2 for name, column in frame.items()]
    start = 1
    while start < len(widths):
        end = start + 1
        while end < len(widths) and widths[0] + sum(widths[start : end + 1]) <= _MAX_LINE_WIDTH:
            end += 1
        yield frame.iloc[start - 1 :, [0, *range(start, end)]]
        start = end
