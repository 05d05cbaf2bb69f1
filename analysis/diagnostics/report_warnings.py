"""The warnings of all model diagnostics, as text for a report."""

from ..estimands.fits import Fits, get_primary_fit
from .asymmetry import ASYMMETRY_CHECK, format_asymmetry_warning
from .failures import FailureLog
from .grouping import format_grouping_warning
from .outliers import OUTLIER_CHECK, format_outlier_warning
from .predictive_checks import format_predictive_warning, has_failed_check


def collect_diagnostic_warnings(
    fits: Fits, prob: float, failures: FailureLog
) -> list[tuple[str, bool]]:
    """Describe any outliers, failed predictive checks, funnel asymmetry and unused grouping.

    Each text comes with whether it concerns the primary model.
    """
    primary_fit = get_primary_fit(fits)
    model = primary_fit.model
    outlier_warning = failures.run_step(OUTLIER_CHECK, lambda: format_outlier_warning(model, prob))
    funnel_warning = failures.run_step(
        ASYMMETRY_CHECK, lambda: format_asymmetry_warning(model, prob)
    )
    # An outlier already explains a failed predictive check.
    predictive_warning = failures.run_step(
        "the predictive checks",
        lambda: format_predictive_warning(fits, include_details=not outlier_warning),
    )
    grouping_warning = failures.run_step(
        "the check for unused groupings", lambda: format_grouping_warning(model)
    )
    fit_warning = " ".join(filter(None, [outlier_warning, predictive_warning]))
    is_primary = not predictive_warning or bool(outlier_warning) or has_failed_check(primary_fit)
    warnings = [(fit_warning, is_primary), (funnel_warning, True), (grouping_warning, True)]
    return [(text, is_primary) for text, is_primary in warnings if text]
