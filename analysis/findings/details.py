"""Secondary results: classical estimates, the shape of G, and mu0 compared with pop_mean."""

from collections.abc import Iterator

from dpzoo.models.messages import Option
from dpzoo.models.results import Estimand, Fit

from ..diagnostics.failures import FailureLog
from ..diagnostics.regression_data import can_pool_classically
from ..estimands.estimand_sets import EstimandSet
from ..estimands.fits import Fits, select_heterogeneous_fits
from ..estimands.quantities import Quantity
from ..estimands.unconverged import find_unconverged_variables
from ..formatting.display import (
    DisplayLabels,
    describe_conclusion,
    format_list,
    get_fit_title,
)
from .classical_results import describe_classical_estimates
from .effect_distribution import (
    describe_cluster_count,
    describe_downweighted_units,
    describe_partition,
    describe_skewness,
    has_stable_partition,
)

# A clustered model's interval may undercover if its length ratio is below the first value and it
# has no more units than the second.
_UNDERCOVERAGE_LENGTH_RATIO = 0.95
_MAX_UNDERCOVERAGE_UNITS = 20


def describe_details(
    fits: Fits, estimands: EstimandSet, prob: float, failures: FailureLog
) -> Iterator[str]:
    """Yield the paragraphs of `Findings.details`, recording failed steps in `failures`."""
    if can_pool_classically(estimands.model):
        yield from failures.collect_items(
            "the classical estimates", lambda: describe_classical_estimates(estimands, prob)
        )
    yield from failures.collect_items(
        "the summary of outliers and clusters", lambda: _describe_distributions(fits, prob)
    )


def _describe_distributions(fits: Fits, prob: float) -> Iterator[str]:
    # With covariates, pop_mean is an intercept and not the pooled effect.
    comparable_names = [
        name
        for name, fit in select_heterogeneous_fits(fits).items()
        if not fit.model.predictor.covariate_space.covariates
    ]
    parametric_names = [name for name in comparable_names if fits[name].cluster is None]
    for name, fit in fits.items():
        outlier_clause = describe_downweighted_units(fit)
        if outlier_clause:
            yield f"With {get_fit_title(name)}, {outlier_clause}."
        if "skew" in fit.posterior:
            yield describe_skewness(name, fit, prob)
        if fit.cluster is None:
            continue
        paragraph = _describe_components(name, fit)
        if has_stable_partition(fit):
            paragraph += f" In the estimated partition, {describe_partition(fit, prob)}."
        yield paragraph
        if parametric_names and name in comparable_names:
            yield from _compare_interval_lengths(fits, name, parametric_names[0], prob)


def _describe_components(name: str, fit: Fit) -> str:
    """Give the number of clusters, and name the parameters that the tables omit."""
    unconverged, clauses = find_unconverged_variables(fit), []
    if "n_clusters" not in unconverged:
        clauses.append(describe_cluster_count(fit))
    if unconverged:
        clauses.append(
            f"there are too few effective draws to report {format_list(unconverged)}, for which "
            f"use {Option('thin', 10 * fit.thin)}"
        )
    return f"With {get_fit_title(name)}, {'; '.join(clauses)}."


def _compare_interval_lengths(
    fits: Fits, clustered_name: str, parametric_name: str, prob: float
) -> Iterator[str]:
    """Compare a clustered model's intervals for pop_mean and mu0 with a parametric model's.

    As the 2017 paper shows, only the distinct atoms inform mu0, so its interval is longer.
    """
    fit, parametric_fit = fits[clustered_name], fits[parametric_name]
    if parametric_fit.is_fixed("mu0") or fit.is_fixed("mu0"):
        return
    labels = DisplayLabels.from_model(fit.model)
    pop_mean = Quantity.from_estimand(fit.model, Estimand("pop_mean"))
    mu0 = Quantity.from_estimand(fit.model, Estimand("mu0"))
    parametric_length = _compute_interval_length(pop_mean, parametric_fit, prob)
    pop_mean_ratio = _compute_interval_length(pop_mean, fit, prob) / parametric_length
    mu0_ratio = _compute_interval_length(mu0, fit, prob) / parametric_length
    paragraph = (
        f"With {get_fit_title(clustered_name)}, the credible interval for the pooled "
        f"{labels.effect_name} "
        f"is {pop_mean_ratio:.2f} times as long as with "
        f"{get_fit_title(parametric_name)}. That for mu0, "
        f"the mean of the base measure and not the pooled effect, is {mu0_ratio:.2f} times as long"
    )
    mu0_conclusion = mu0.classify_interval(fit, prob)
    if mu0_conclusion != pop_mean.classify_interval(fit, prob):
        paragraph += f", and {describe_conclusion(mu0_conclusion, labels.measure.null_value)}"
    paragraph += "."
    is_small_sample = fit.model.n_units <= _MAX_UNDERCOVERAGE_UNITS
    if is_small_sample and pop_mean_ratio < _UNDERCOVERAGE_LENGTH_RATIO:
        paragraph += (
            f" The shorter interval need not be a gain in precision: with few {labels.units} and "
            "few clusters, its coverage can be below the nominal level."
        )
    yield paragraph


def _compute_interval_length(quantity: Quantity, fit: Fit, prob: float) -> float:
    summary = quantity.summarize_posterior(fit, prob)
    return summary.upper - summary.lower
