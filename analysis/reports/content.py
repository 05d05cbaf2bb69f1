"""The results that a report presents, independent of their layout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from dpzoo.models.messages import Diagnostic
from dpzoo.models.model import Model

from ..diagnostics.asymmetry import MIN_STUDIES
from ..diagnostics.loo_comparison import FitComparison
from ..diagnostics.outliers import outliers
from ..estimands.comparison import compare, unit_effects
from ..estimands.fits import Fits, get_primary_fit, get_refit_seed
from ..findings.dependence import find_dependences, find_influential_units
from ..findings.findings import Findings, findings
from ..formatting.display import DisplayLabels, describe_roles
from ..sensitivity.bias import can_adjust_for_bias, tabulate_adjustments
from ..sensitivity.refits import sensitivity
from ..sensitivity.result import Sensitivity

# With more units, these refits would take far longer than the fit.
MAX_LEAVE_ONE_OUT_UNITS = 40
MAX_REFIT_UNITS = 200
# The `max_cost` of the selection model: about that of 10,000 estimates with 3 terms, or of 1,000
# with 20.
MAX_SELECTION_COST = 1000


@dataclass(eq=False, repr=False)
class ReportContent:
    """The validated arguments of `Report`, and the results, each computed on first use."""

    fits: Fits
    title: str
    source: str
    prob: float
    favours: Sequence[str] | None
    at: Mapping[str, Any] | None
    control_risk: float | None
    threshold: float | None
    direction: str | None = None

    @property
    def model(self) -> Model:
        """The primary model."""
        return get_primary_fit(self.fits).model

    @cached_property
    def labels(self) -> DisplayLabels:
        return DisplayLabels.from_model(self.model)

    @cached_property
    def findings(self) -> Findings:
        return findings(
            self.fits,
            self.prob,
            at=self.at,
            control_risk=self.control_risk,
            threshold=self.threshold,
        )

    @property
    def predictive_fit(self) -> FitComparison | None:
        """The leave-one-out comparison, or None with one fit or too few units."""
        return self.findings.predictive_fit

    @cached_property
    def summary(self) -> pd.DataFrame:
        at = None if self.threshold is None else self.at
        return compare(self.fits, self.prob, threshold=self.threshold, at=at).reset_index()

    @cached_property
    def effects(self) -> pd.DataFrame:
        return unit_effects(self.fits, self.prob)

    @cached_property
    def influence(self) -> pd.DataFrame:
        """The table of `outliers`, without rows if no study has a deletion residual."""
        table = outliers(self.fits)
        has_residuals = "residual" in table and table["residual"].notna().any()
        return table if has_residuals else table[:0]

    @cached_property
    def bias(self) -> pd.DataFrame | None:
        """The table of `adjust_for_bias`, or None if it does not apply or fails."""
        if self.model.n_units < MIN_STUDIES or not can_adjust_for_bias(self.model):
            return None
        return self.findings.failures.run_step(
            "the adjustments for publication bias",
            lambda: tabulate_adjustments(
                get_primary_fit(self.fits), self.direction, self.prob, max_cost=MAX_SELECTION_COST
            ),
        )

    @property
    def _refit_skip_reason(self) -> str:
        """The reason that the sensitivity analysis is skipped, or "" if it is run."""
        if any(fit.engine == "pm.sample" for fit in self.fits.values()):
            return "Other priors were not tried, since the PyMC graph may have been extended."
        if self.model.n_units > MAX_REFIT_UNITS:
            return (
                "With so large a table, other priors were not tried; dpzoo sensitivity tries them."
            )
        return ""

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """Short refits by the compiled sampler, or None if they are skipped or fail.

        What they show of the primary conclusion is added to the warnings of `findings`.
        """
        result = self._run_refits()
        self.findings.refit_diagnostics += self.findings.failures.collect_items(
            "the warnings of the refits", lambda: self._find_dependences(result)
        )
        return result

    def _find_dependences(self, result: Sensitivity | None) -> Iterator[Diagnostic]:
        if result:
            yield from find_dependences(result, self.findings.primary)
        if self.model.n_units > MAX_LEAVE_ONE_OUT_UNITS:
            yield from find_influential_units(self.influence, self.labels)

    def _run_refits(self) -> Sensitivity | None:
        if self._refit_skip_reason:
            return None
        is_meta_analysis = not self.model.predictor.time_column
        return self.findings.failures.run_step(
            "the refits with other priors",
            lambda: sensitivity(
                self.fits,
                leave_out=is_meta_analysis and self.model.n_units <= MAX_LEAVE_ONE_OUT_UNITS,
                prob=self.prob,
                seed=get_refit_seed(get_primary_fit(self.fits)),
                at=self.at,
                simulation_mode=True,
            ),
        )

    @property
    def sensitivity_summary(self) -> str:
        """A paragraph on the sensitivity analysis, or on why there is none."""
        result, failures = self.sensitivity, self.findings.failures
        if result is None:
            return self._refit_skip_reason or "The refits with other priors failed."
        sentences = failures.collect_items("the summary of the refits", lambda: result.sentences)
        # `Findings.answer` already states the fits' roles.
        roles = describe_roles(list(self.fits)) if len(self.fits) > 1 else ""
        return " ".join(sentence for sentence in sentences if sentence != roles)
