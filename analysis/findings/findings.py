"""`findings`: the results of one or more fits, with their warnings."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from dpzoo.models.messages import Diagnostic
from dpzoo.models.predictors.covariates import CovariatePoint

from ..diagnostics.failures import FailureLog
from ..estimands.absolute_effects import resolve_control_rate
from ..estimands.estimand_sets import build_estimand_sets
from ..estimands.fits import (
    Fits,
    Traces,
    convert_to_unmodified_fits,
    get_primary_fit,
    validate_prob,
)
from ..estimands.thresholds import resolve_threshold
from ..formatting.display import (
    DisplayLabels,
    format_list,
    format_percent,
    get_fit_title,
)
from ..formatting.model_descriptions import describe_likelihood
from ..formatting.output import format_bullets, format_captioned_table
from .agreement import ModelAgreement
from .captions import describe_results_table
from .details import describe_details
from .diagnostics import collect_diagnostics, create_warning, list_failed_steps, rank_diagnostic
from .display import format_findings, remove_duplicates, render_findings
from .effect_distribution import (
    describe_skewness,
    is_clearly_skewed,
)
from .primary_result import ResultWriter
from .tables import build_parameter_table, build_results_table
from .thresholds import ThresholdWriter

if TYPE_CHECKING:
    from ..diagnostics.loo_comparison import FitComparison

_MODEL_COMPARISON = "the comparison with the primary model"
_MIN_UNITS_TO_COMPARE = 3


def findings(
    traces: Traces,
    prob: float = 0.95,
    at: CovariatePoint | None = None,
    control_risk: float | None = None,
    *,
    threshold: float | None = None,
) -> Findings:
    """Summarize one or more fits of the same data in sentences and tables.

    Parameters
    ----------
    traces : DataTree, path, or list or dict of those
        The fits. The first is the primary model, and the others are sensitivity analyses.
    prob : float, default 0.95
        The probability of the equal-tailed credible and prediction intervals.
    at : dict, optional
        The covariate values at which to give the results, as for `predict`.
    control_risk : float, optional
        The control risk or rate at which ratios are converted to events per 1,000. The default is
        the median over the control arms.
    threshold : float, optional
        A value on the reporting scale, such as a ratio of 0.8. The results then include the
        probabilities that the pooled effect and a new study's are below and above it; for a
        longitudinal model, those of the primary estimands.

    Returns
    -------
    Findings
        Print it, or display it in a notebook; ``text(details=True)`` adds the secondary results.
        `answer`, `warnings`, `notes` and `details` are tuples of paragraphs, `diagnostics` has the
        warnings' codes, and `table` and `full` are DataFrames of formatted estimates.
    """
    return Findings(
        convert_to_unmodified_fits(traces), validate_prob(prob), at, control_risk, threshold
    )


class Findings:
    """The result of `findings`. Each attribute is computed on first use.

    Its tables contain text; `compare` returns the numbers.

    Attributes
    ----------
    primary : str
        The name of the primary model's fit.
    answer : tuple of str
        Paragraphs on the effect, the heterogeneity and the agreement between the models.
    warnings : tuple of str
        The warnings that qualify the results, those that matter most to the primary one first.
    diagnostics : tuple of Diagnostic
        The same warnings as data, each with a `severity`, a `code` and `fields`.
    notes : tuple of str
        Notes on how the data were read and modelled.
    details : tuple of str
        Paragraphs on the classical estimates, outliers and clusters.
    table, full : pandas.DataFrame
        The main estimates, and every parameter, with a column for each fit.
    """

    def __init__(
        self,
        fits: Fits,
        prob: float,
        at: CovariatePoint | None,
        control_risk: float | None,
        threshold: float | None,
    ) -> None:
        self.fits = fits
        self.prob = prob
        self.model = get_primary_fit(fits).model
        self.estimand_sets = build_estimand_sets([fit.model for fit in fits.values()], at)
        self.estimands = self.estimand_sets[0]
        self.control = resolve_control_rate(self.model, control_risk)
        resolved = resolve_threshold(self.estimand_sets, threshold)
        self.threshold_writer = ThresholdWriter(fits, resolved) if resolved else None
        self.failures = FailureLog()
        self.refit_diagnostics: list[Diagnostic] = []  # a report adds those of its refits
        self.agreement = ModelAgreement(fits, self.estimands, prob, self.failures)

    @property
    def data_summary(self) -> str:
        """The number of units, and the totals of their data."""
        predictor = self.model.predictor
        size = DisplayLabels.from_model(self.model).format_count(predictor.n_units)
        if predictor.is_nested:
            size = f"{predictor.n_rows:,} effects in {size}"
        return f"{size}, {describe_likelihood(self.model.likelihood).data}"

    @property
    def primary(self) -> str:
        """The name of the first fit, which is the primary model."""
        return self.agreement.primary_name

    @cached_property
    def predictive_fit(self) -> FitComparison | None:
        """The leave-one-out comparison, or None with one fit or too few units."""
        # Imported here, since the default output does not need the leave-one-out code.
        from ..diagnostics.loo_comparison import compare_fit

        if len(self.fits) < 2 or self.model.n_units < _MIN_UNITS_TO_COMPARE:
            return None
        return self.failures.run_step(
            "the leave-one-out comparison", lambda: compare_fit(self.fits)
        )

    @cached_property
    def answer(self) -> tuple[str, ...]:
        writer = ResultWriter(self.fits[self.primary], self.estimands, self.control, self.prob)
        effect = writer.describe_effect(get_fit_title(self.primary))
        agreement = self.failures.collect_items(
            _MODEL_COMPARISON, self.agreement.describe_agreement
        )
        paragraphs = [effect, writer.describe_heterogeneity()]
        if self.threshold_writer:
            paragraphs.append(self.threshold_writer.describe_primary_fit())
        shapes = [
            describe_skewness(name, fit, self.prob)
            for name, fit in self.fits.items()
            if is_clearly_skewed(fit, self.prob)
        ]
        return remove_duplicates([*paragraphs, " ".join([*agreement, *shapes])])

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of `diagnostics`."""
        return tuple(map(str, self.diagnostics))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The warnings by their consequence for the primary result, then the failed steps."""
        diagnostics = sorted(  # running the checks can add failures
            [*self.refit_diagnostics, *self._check_diagnostics],
            key=lambda diagnostic: rank_diagnostic(diagnostic, self.primary),
        )
        return (*diagnostics, *list_failed_steps(self.failures))

    @cached_property
    def _check_diagnostics(self) -> tuple[Diagnostic, ...]:
        # `answer` already reports a borderline estimand, so it needs no Monte Carlo warning.
        borderline = self.failures.run_step(
            _MODEL_COMPARISON, lambda: self.agreement.borderline_estimand
        )
        estimands = [
            estimand for estimand in self.estimands.primary_estimands if estimand is not borderline
        ]
        diagnostics = [note for note in self.model.notes if note.severity != "note"]
        diagnostics += collect_diagnostics(self.fits, estimands, self.prob, self.failures)
        for estimand_set in self.estimand_sets:
            covariate_space = estimand_set.model.predictor.covariate_space
            for point in estimand_set.points:
                for message in covariate_space.find_extrapolations(point):
                    diagnostics.append(create_warning("extrapolation", message=message))
        return tuple({str(diagnostic): diagnostic for diagnostic in diagnostics}.values())

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the data and models. Those that differ only in the effects' title are merged.

        The unused columns are those of the primary model.
        """
        titles_by_template: dict[tuple[str, ...], list[str]] = {}
        for fit in self.fits.values():
            effects_title = fit.model.distribution.title
            for note in fit.model.notes:
                if note.code == "reading.unused_columns" and fit.model is not self.model:
                    continue
                if note.severity == "note" and note not in fit.model.predictor_notes:
                    template = tuple(str(note).split(effects_title))
                    titles_by_template.setdefault(template, []).append(effects_title)
        return tuple(
            format_list(remove_duplicates(titles)).join(template)
            for template, titles in titles_by_template.items()
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        threshold_records = self.threshold_writer.build_records() if self.threshold_writer else []
        return build_results_table(
            self.fits, self.estimand_sets, self.control, self.prob, self.failures, threshold_records
        )

    @property
    def caption(self) -> str:
        """The caption of `table`."""
        return describe_results_table(self.fits, self.estimand_sets, self.control, self.prob)

    @cached_property
    def full(self) -> pd.DataFrame:
        return build_parameter_table(self.fits, self.prob)

    @property
    def parameter_caption(self) -> str:
        """The caption of `full`."""
        models = [fit.model for fit in self.fits.values()]
        sentences = [
            f"Every parameter as fitted: medians with {format_percent(self.prob)} "
            "credible intervals.",
            *remove_duplicates(str(note) for model in models for note in model.predictor_notes),
        ]
        if any("skew" in fit.posterior for fit in self.fits.values()):
            sentences.append(
                "skew runs from -1 (a longer tail of low effects) through 0 (symmetry) to 1, and "
                "a smaller df means heavier tails."
            )
        if any(model.heavy_tailed for model in models):
            sentences.append(
                "An empty mean and SD: this prior on tau leaves no finite posterior variance."
            )
        return " ".join(sentences)

    @cached_property
    def details(self) -> tuple[str, ...]:
        answer = " ".join(self.answer)
        paragraphs = describe_details(self.fits, self.estimands, self.prob, self.failures)
        return remove_duplicates(paragraph for paragraph in paragraphs if paragraph not in answer)

    def text(self, details: bool = False) -> str:
        """Format the findings for a terminal.

        Parameters
        ----------
        details : bool, default False
            Whether to add every parameter, the classical estimates, the clusters and the
            leave-one-out comparison.

        Returns
        -------
        str
            The data summary, the warnings (marked ``!``), the table and the answer (marked ``*``).
        """
        blocks = [
            format_captioned_table(self.table, self.caption),
            format_bullets(self.answer, "* "),
        ]
        if details:
            comparison = [self.predictive_fit.sentence] if self.predictive_fit else []
            parameters = self.failures.run_step(
                "the table of parameters",
                lambda: format_captioned_table(self.full, self.parameter_caption),
            )
            blocks += [parameters or "", format_bullets([*self.details, *comparison], "* ")]
        return format_findings(self, blocks)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return render_findings(self, self.table, self.caption)
