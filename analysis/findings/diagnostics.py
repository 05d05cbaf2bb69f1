"""The warnings that qualify the results, collected from every fit and model check."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dpzoo.models.frequentist.inference import run_homogeneity_test
from dpzoo.models.messages import Diagnostic
from dpzoo.models.model import Model
from dpzoo.models.predictors.validation import find_design_warnings
from dpzoo.models.results import Fit

from ..diagnostics.failures import FailureLog
from ..diagnostics.regression_data import can_pool_classically
from ..diagnostics.report_warnings import collect_diagnostic_warnings
from ..estimands.classical_estimators import get_classical_data
from ..estimands.estimand_sets import ReportedEstimand
from ..estimands.fits import Fits, get_primary_fit
from ..estimands.prior_posterior import compute_mean_shift, compute_scale_shift
from ..formatting.display import (
    DisplayLabels,
    format_list,
    get_fit_title,
    group_by_text,
)

# Units are precise if their standard error is below this multiple of the between-unit SD.
MAX_PRECISE_SE_RATIO = 0.3
_MAX_SE_RATIO = 100
_THINNED_DRAW_COUNT = 200
_HOMOGENEITY_TEST_LEVEL = 0.05
_CODES_BY_CONSEQUENCE = (
    # The data do not determine the result.
    "findings.mean_equals_prior findings.prior_dominates_mean model.arm_on_boundary "
    "model.visits_on_boundary model.separation model.separation_within_subjects",
    # The conclusion can change.
    "findings.depends_on_unit findings.depends_on_prior findings.depends_on_rho "
    "findings.borderline_interval findings.common_effect_rejected",
    # The estimate can change, as it can after any warning on the data that is not listed here.
    "findings.influential_unit",
    # Only the heterogeneity is affected.
    "findings.tau_equals_prior findings.tau_confounded_with_sigma",
    # Only a sensitivity analysis is affected.
    "findings.secondary_check",
)
_RANKS = {
    code: rank for rank, codes in enumerate(_CODES_BY_CONSEQUENCE, 1) for code in codes.split()
}
_DEFAULT_RANK = _RANKS["findings.influential_unit"]


@dataclass(frozen=True)
class FitDiagnostic(Diagnostic):
    """A diagnostic of the fits `fit_names`, or of every fit if that is empty.

    `term_labels` maps fixed terms to the labels that replace them in the text.
    """

    fit_names: tuple[str, ...] = ()
    term_labels: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        text = super().__str__()
        for term, label in self.term_labels.items():
            text = text.replace(f"beta[{term}]", f"beta[{label}]")
        return (
            f"{text} (With {format_list(map(get_fit_title, self.fit_names))}.)"
            if self.fit_names
            else text
        )


def create_warning(name: str, **fields: Any) -> Diagnostic:
    """Return the warning with the code "findings.<name>"."""
    return Diagnostic("warning", f"findings.{name}", fields)


def list_failed_steps(failures: FailureLog) -> list[Diagnostic]:
    """Return a warning for each step that has failed so far."""
    return [create_warning("step_failed", message=message) for message in failures.messages]


def collect_diagnostics(
    fits: Fits, estimands: list[ReportedEstimand], prob: float, failures: FailureLog
) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `fits`, followed by those of the model checks.

    The interval limits of `estimands` are checked against Monte Carlo error. A check that raises
    an exception is recorded in `failures`.
    """
    diagnostics_by_fit = {
        name: _collect_fit_diagnostics(fit, estimands, prob, failures) for name, fit in fits.items()
    }
    for diagnostic, names in group_by_text(diagnostics_by_fit):
        yield replace(diagnostic, fit_names=tuple(names))
    yield from failures.collect_items(
        "the test of homogeneity", partial(_check_homogeneity, get_primary_fit(fits).model)
    )
    for message, is_primary in collect_diagnostic_warnings(fits, prob, failures):
        yield create_warning("model_check" if is_primary else "secondary_check", message=message)


def rank_diagnostic(diagnostic: Diagnostic, primary_name: str) -> int:
    """Return a sort key: 0 if `diagnostic` invalidates the primary result, more if it does less."""
    fit_names = diagnostic.fit_names if isinstance(diagnostic, FitDiagnostic) else ()
    if fit_names and primary_name not in fit_names:
        return _RANKS["findings.secondary_check"]
    return 0 if diagnostic.severity == "error" else _RANKS.get(diagnostic.code, _DEFAULT_RANK)


def _collect_fit_diagnostics(
    fit: Fit, estimands: list[ReportedEstimand], prob: float, failures: FailureLog
) -> list[FitDiagnostic]:
    predictor = fit.model.predictor
    diagnostics = [*fit.diagnostics, *find_design_warnings(predictor)]
    if not fit.model.distribution.has_heterogeneity:  # no group's interval depends on another's
        diagnostics = [item for item in diagnostics if item.code != "model.single_unit_group"]
    diagnostics += failures.collect_items(
        "the check of prior influence", partial(_check_prior_influence, fit)
    )
    diagnostics += failures.collect_items(
        "the check of Monte Carlo error", partial(_check_monte_carlo_error, fit, estimands, prob)
    )
    diagnostics += failures.collect_items(
        "the check of DP ties beside fixed terms", partial(_check_dp_ties, fit)
    )
    term_labels = {term: predictor.format_term(term) for term in predictor.terms}
    return [
        FitDiagnostic(item.severity, item.code, item.fields, term_labels=term_labels)
        for item in diagnostics
    ]


def _check_homogeneity(model: Model) -> Iterator[Diagnostic]:
    """Warn if Cochran's Q rejects the assumption of a common-effect `model`."""
    if model.distribution.has_heterogeneity or not can_pool_classically(model):
        return
    test = run_homogeneity_test(get_classical_data(model))
    if test.p_value < _HOMOGENEITY_TEST_LEVEL:
        units = DisplayLabels.from_model(model).units
        yield create_warning("common_effect_rejected", units=units, q=test.statistic, df=test.df)


def _check_dp_ties(fit: Fit) -> Iterator[Diagnostic]:
    """Warn of discrete random effects in a model with fixed terms.

    The more precise the units, the more posterior mass a DP gives to values of beta at which their
    effects tie.
    """
    predictor = fit.model.predictor
    if not (fit.model.distribution.is_discrete and predictor.terms):
        return
    row_se = fit.model.likelihood.compute_estimates().se
    if np.isnan(row_se).all():
        sigma = np.median(fit.get_thinned_draws("sigma", _THINNED_DRAW_COUNT))
        row_se = np.full(len(row_se), sigma)
    unit_se = np.median(np.bincount(predictor.unit_of_row, row_se**-2.0) ** -0.5)
    theta = fit.get_thinned_draws("theta", _THINNED_DRAW_COUNT)
    beta = fit.get_thinned_draws("beta", _THINNED_DRAW_COUNT)
    unit_effects = predictor.apply_design(theta, np.zeros_like(beta))
    between_sd = np.median(unit_effects.std(axis=1))
    se_ratio = unit_se / max(between_sd, unit_se / _MAX_SE_RATIO)
    yield create_warning(
        "dp_with_fixed_terms",
        unit=DisplayLabels.from_model(fit.model).level_name,
        se_ratio=se_ratio,
        is_severe=bool(se_ratio < MAX_PRECISE_SE_RATIO),
    )


def _check_prior_influence(fit: Fit) -> Iterator[Diagnostic]:
    """Warn where the prior, rather than the data, determines the mean or the heterogeneity."""
    if fit.model.predictor.time_column:
        yield from fit.model.likelihood.warnings
        return
    mean_shift = compute_mean_shift(fit)
    if mean_shift and mean_shift.is_negligible:
        yield create_warning("mean_equals_prior")
        return
    yield from fit.model.likelihood.warnings
    if mean_shift and mean_shift.is_prior_dominated:
        yield create_warning("prior_dominates_mean")
    if not (fit.model.distribution.has_heterogeneity and fit.is_identified("tau")):
        return
    if {"sigma", "tau"} <= fit.posterior.keys():
        yield create_warning("tau_confounded_with_sigma")
        return
    tau_shift = compute_scale_shift(fit, "tau")
    if tau_shift and tau_shift.is_negligible:
        yield create_warning(
            "tau_equals_prior", unit=DisplayLabels.from_model(fit.model).level_name
        )


def _check_monte_carlo_error(
    fit: Fit, estimands: Iterable[ReportedEstimand], prob: float
) -> Iterator[Diagnostic]:
    """Warn of each estimand with an interval limit within Monte Carlo error of the null value."""
    for estimand in estimands:
        quantity = estimand.quantity
        if quantity.is_defined_for(fit) and quantity.is_borderline(fit, prob):
            yield create_warning(
                "borderline_interval",
                estimand=estimand.title,
                null_value=quantity.measure.null_value,
            )
