"""Agreement between the primary model and the sensitivity analyses."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dpzoo.models.number_format import format_significant

from ..diagnostics.failures import FailureLog
from ..diagnostics.outliers import OUTLIER_CHECK, find_outlier_labels
from ..estimands.estimand_sets import EstimandSet, ReportedEstimand
from ..estimands.fits import Fits, select_heterogeneous_fits
from ..formatting.display import (
    DisplayLabels,
    describe_conclusion,
    describe_roles,
    format_intervals,
    format_list,
    get_fit_title,
)
from .effect_distribution import describe_downweighted_units

# A shift is the distance between two medians, divided by the length of the shorter interval.
# Two estimates differ if the shift exceeds MAX_SHIFT (half a posterior SD). Two ratios, rates or
# proportions also differ if it exceeds NEGLIGIBLE_SHIFT and their ratio exceeds MAX_ESTIMATE_RATIO.
MAX_SHIFT = 0.125
NEGLIGIBLE_SHIFT = 0.04
MAX_ESTIMATE_RATIO = 1.5
MAX_LENGTH_RATIO = 4 / 3  # two intervals differ if their lengths have at least this ratio
_MAX_SMALL_SAMPLE_UNITS = 10
_MAX_LISTED_OUTLIERS = 3


class Discrepancy(NamedTuple):
    """The difference between the fit `fit_name` and the primary model on one estimand.

    `length_ratio` is that fit's interval length over the primary model's. A conclusion is the
    interval's position relative to the null value: "above", "below" or "includes".
    """

    estimand: ReportedEstimand
    fit_name: str
    shift: float
    estimates_differ: bool
    length_ratio: float
    primary_conclusion: str
    conclusion: str

    @property
    def lengths_differ(self) -> bool:
        return not 1 / MAX_LENGTH_RATIO < self.length_ratio < MAX_LENGTH_RATIO

    @property
    def conclusions_differ(self) -> bool:
        return self.conclusion != self.primary_conclusion

    @property
    def is_substantial(self) -> bool:
        """Whether the fits differ by more than an interval limit that crosses the null value."""
        return self.estimates_differ or self.lengths_differ

    @property
    def sort_key(self) -> tuple[bool, bool, float]:
        """A key that increases with the discrepancy's importance."""
        relative_shift = self.shift / MAX_SHIFT
        relative_length = abs(math.log(self.length_ratio, MAX_LENGTH_RATIO))
        return self.is_substantial, self.conclusions_differ, max(relative_shift, relative_length)


class ModelAgreement:
    """Compares each later fit with the first, which is always the primary model."""

    def __init__(
        self, fits: Fits, estimands: EstimandSet, prob: float, failures: FailureLog
    ) -> None:
        self.fits = fits
        self.estimands = estimands
        self.prob = prob
        self.failures = failures
        self.primary_name, *self.secondary_names = fits

    @cached_property
    def discrepancies(self) -> list[Discrepancy]:
        """The discrepancies from the primary model, in decreasing order of importance."""
        candidates = (
            self._find_discrepancy(estimand, name)
            for estimand in self.estimands.target_estimands
            for name in self.secondary_names
            if estimand.quantity.is_defined_for(self.fits[name])
        )
        return sorted(filter(None, candidates), key=lambda item: item.sort_key, reverse=True)

    @property
    def borderline_estimand(self) -> ReportedEstimand | None:
        """The estimand that `describe_agreement` reports as borderline, if any."""
        if self.discrepancies and not self.discrepancies[0].is_substantial:
            return self.discrepancies[0].estimand
        return None

    def describe_agreement(self) -> Iterator[str]:
        """Yield sentences on the fits' roles, their differences and any outliers."""
        if not self.secondary_names:
            return
        yield describe_roles(list(self.fits))
        yield from self._describe_differences()
        has_downweighted_units = False
        for name, fit in self.fits.items():
            clause = describe_downweighted_units(fit)
            if clause:
                has_downweighted_units = True
                yield f"With {get_fit_title(name)}, {clause}."
        differing_names = {item.fit_name for item in self.discrepancies if item.is_substantial}
        if not differing_names:
            return
        heterogeneous_names = select_heterogeneous_fits(self.fits).keys()
        shapes_differ = (
            self.primary_name in heterogeneous_names and differing_names & heterogeneous_names
        )
        model = self.estimands.model
        labels = DisplayLabels.from_model(model)
        if (
            shapes_differ
            and not has_downweighted_units
            and model.n_units <= _MAX_SMALL_SAMPLE_UNITS
        ):
            yield (
                f"So few {labels.units} carry little information on the shape of the "
                "random-effects distribution."
            )
        outlier_labels = self.failures.run_step(OUTLIER_CHECK, lambda: find_outlier_labels(model))
        if outlier_labels:
            units = format_list(map(labels.format_unit, outlier_labels), _MAX_LISTED_OUTLIERS)
            yield f"First check the data of {units}."

    def _find_discrepancy(self, estimand: ReportedEstimand, fit_name: str) -> Discrepancy | None:
        """Compare the fit `fit_name` with the primary model; return None if they agree."""
        quantity, measure = estimand.quantity, estimand.quantity.measure
        primary_fit, other_fit = self.fits[self.primary_name], self.fits[fit_name]
        primary = quantity.summarize_posterior(primary_fit, self.prob)
        other = quantity.summarize_posterior(other_fit, self.prob)
        primary_length, other_length = primary.upper - primary.lower, other.upper - other.lower
        if not (primary_length > 0 and other_length > 0):
            return None
        shift = abs(primary.median - other.median) / min(primary_length, other_length)
        smaller, larger = sorted(map(measure.inverse_link, (primary.median, other.median)))
        is_positive_scale = measure.is_ratio or not measure.is_comparative
        has_large_ratio = is_positive_scale and larger > MAX_ESTIMATE_RATIO * smaller
        discrepancy = Discrepancy(
            estimand=estimand,
            fit_name=fit_name,
            shift=shift,
            estimates_differ=shift > MAX_SHIFT or (shift > NEGLIGIBLE_SHIFT and has_large_ratio),
            length_ratio=other_length / primary_length,
            primary_conclusion=quantity.classify_interval(primary_fit, self.prob),
            conclusion=quantity.classify_interval(other_fit, self.prob),
        )
        return discrepancy if discrepancy.is_substantial or discrepancy.conclusions_differ else None

    def _format_estimates(self, estimand: ReportedEstimand) -> dict[str, str]:
        """Format the median and interval of each fit that estimates `estimand`, by fit name."""
        quantity = estimand.quantity
        intervals = {}
        for name, fit in self.fits.items():
            if quantity.is_defined_for(fit):
                summary = quantity.summarize_posterior(fit, self.prob)
                if not math.isnan(summary.median):
                    intervals[name] = (summary.median, summary.lower, summary.upper)
        reference = intervals.get(self.primary_name, ())
        texts = format_intervals(quantity.measure, intervals.values(), reference)
        return {
            name: f"{text} with {get_fit_title(name)}"
            for name, text in zip(intervals, texts, strict=True)
        }

    def _describe_differences(self) -> Iterator[str]:
        """Describe the estimand with the largest discrepancy, or else the first target."""
        largest = self.discrepancies[0] if self.discrepancies else None
        estimand = largest.estimand if largest else self.estimands.target_estimands[0]
        estimates = self._format_estimates(estimand)
        primary_estimate = estimates.pop(self.primary_name, "")
        if not estimates:
            yield f"No sensitivity analysis estimates the {estimand.title}."
            return
        secondary_estimates = format_list(estimates.values(), len(estimates))
        if largest is None:
            yield f"The models agree closely: the {estimand.title} is {secondary_estimates}."
            return
        null_value = estimand.quantity.measure.null_value
        primary_conclusion = describe_conclusion(largest.primary_conclusion, null_value)
        conclusion = describe_conclusion(largest.conclusion, null_value)
        fit_title = get_fit_title(largest.fit_name)
        if not largest.is_substantial:
            yield (
                f"The models are close: the {estimand.title} is {secondary_estimates}. Its "
                f"credible interval narrowly {primary_conclusion} with "
                f"{get_fit_title(self.primary_name)} "
                f"and narrowly {conclusion} with {fit_title}, so the conclusion is borderline."
            )
            return
        yield (
            f"The models differ on the {estimand.title}: {primary_estimate}, but "
            f"{secondary_estimates}."
        )
        if largest.lengths_differ:
            ratio = format_significant(largest.length_ratio, 2)
            yield f"With {fit_title}, the credible interval is {ratio} times as long."
        if largest.conclusions_differ:
            yield (
                f"That changes the conclusion: with {fit_title}, the credible interval "
                f"{conclusion}."
            )
