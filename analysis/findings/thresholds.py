"""The probabilities of effects below and above a threshold, as table rows and sentences."""

import math

from dpzoo.models.number_format import format_significant, get_exponent

from ..estimands.estimand_sets import ReportedEstimand
from ..estimands.fits import Fits, get_primary_fit
from ..estimands.marginal_means import has_distinct_marginal_mean
from ..estimands.thresholds import TailProbabilities, Threshold
from ..formatting.display import DisplayLabels, get_fit_title

_MAX_DESCRIBED_ESTIMANDS = 4
_RESOLUTION = 0.001
_MAX_THREE_DECIMAL_TAIL = 0.02


class ThresholdWriter:
    """Formats each fit's probabilities for `threshold`."""

    def __init__(self, fits: Fits, threshold: Threshold) -> None:
        self.fit_names = list(fits)
        model = get_primary_fit(fits).model
        self.labels = DisplayLabels.from_model(model)
        self.is_conditional = has_distinct_marginal_mean(model)
        self.value_text = f"{threshold.value:z.10g}"
        # The probabilities by the estimand's title, then by the fit's name.
        self.probabilities: dict[str, dict[str, TailProbabilities]] = {}
        for estimand in threshold.estimands:
            for name, fit in fits.items():
                if estimand.quantity.is_defined_for(fit):
                    by_fit = self.probabilities.setdefault(self._get_title(estimand), {})
                    by_fit[name] = threshold.compute_probabilities(fit, estimand.quantity)

    def _get_title(self, estimand: ReportedEstimand) -> str:
        quantity, labels = estimand.quantity, self.labels
        if quantity.variable == "theta_new":
            return f"{labels.display_name} in a new {labels.unit} {quantity.label}".rstrip()
        if self.is_conditional:
            return f"typical {labels.unit}'s {estimand.title.removeprefix('pooled ')}"
        return estimand.title

    def build_records(self) -> list[list[str]]:
        """Return a section of the table of results: a heading, then a row for each estimand."""
        records = [[f"Probability below / above {self.value_text}"] + [""] * len(self.fit_names)]
        for title, by_fit in self.probabilities.items():
            entries = dict.fromkeys(self.fit_names, "")
            for name, result in by_fit.items():
                is_identified = not math.isnan(result.p_above)
                entries[name] = " / ".join(format_tails(result)) if is_identified else "prior only"
            records.append([f"  {title}", *entries.values()])
        return records

    def describe_primary_fit(self) -> str:
        """Return a paragraph on the first estimands, and the precision of the whole table."""
        name, clauses = self.fit_names[0], []
        for title, by_fit in self.probabilities.items():
            if name in by_fit and not math.isnan(by_fit[name].p_above):
                below, above = format_tails(by_fit[name])
                clauses.append(
                    f"the {title} is below {self.value_text} with probability {below}, and above "
                    f"it with probability {above}"
                )
        text = "; ".join(clauses[:_MAX_DESCRIBED_ESTIMANDS])
        if len(clauses) > _MAX_DESCRIBED_ESTIMANDS:
            text += "; the table has the others"
        return f"With {get_fit_title(name)}, {text}. {self._describe_precision()}"

    def _describe_precision(self) -> str:
        errors = [
            result.mcse_p
            for by_fit in self.probabilities.values()
            for result in by_fit.values()
            if not math.isnan(result.p_above)
        ]
        if any(map(math.isnan, errors)):
            return "There are too few draws to estimate these probabilities' Monte Carlo error."
        return (
            "The table's probabilities have Monte Carlo standard errors of up to "
            f"{format_significant(_round_up(max(errors)), 1)}."
        )


def format_tails(result: TailProbabilities) -> tuple[str, str]:
    """Format the probabilities below and above, to two decimals or, near 0 and 1, three.

    A probability within two MCSEs of 0, or under 0.001, is shown as a bound two MCSEs above it.
    """
    smaller = min(result.p_below, result.p_above)
    if not result.mcse_p > 0 or smaller >= max(2 * result.mcse_p, _RESOLUTION):
        decimals = 3 if 0 < smaller < _MAX_THREE_DECIMAL_TAIL else 2
        below = round(result.p_below, decimals)  # the rounded values keep their sum
        above = max(result.p_below + result.p_above - below, 0)
        return f"{below:.{decimals}f}", f"{above:.{decimals}f}"
    bound = min(_round_up(max(smaller + 2 * result.mcse_p, _RESOLUTION)), 1)
    low, high = f"<{bound:g}", f">{1 - bound:g}"
    return (low, high) if result.p_below < result.p_above else (high, low)


def _round_up(value: float) -> float:
    """Round a non-negative `value` up to one significant digit."""
    if not value:
        return 0.0
    step = 10.0 ** get_exponent(value)
    return step * math.ceil(value / step - 1e-9)
