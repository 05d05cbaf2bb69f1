"""The classical estimates and tests, in sentences."""

import math
from collections.abc import Iterator, Mapping

from dpzoo.models.frequentist import PooledEstimate
from dpzoo.models.frequentist.counts import compute_peto
from dpzoo.models.frequentist.estimators import compute_wald_interval
from dpzoo.models.frequentist.inference import (
    SignificanceTest,
    compute_prediction_limits,
    run_homogeneity_test,
)
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.measures import MEASURES
from dpzoo.models.model import Model

from ..estimands.classical_estimators import (
    SAFEGUARDED,
    get_classical_data,
    get_estimator_label,
    iter_subgroup_tests,
    pool_for_report,
)
from ..estimands.estimand_sets import EstimandSet
from ..formatting.display import (
    DisplayLabels,
    format_effects,
    format_interval,
    format_intervals,
    format_p_value,
    format_percent,
)


def format_test(test: SignificanceTest) -> str:
    """Format `test`, as in "Q = 3.2 on 2 df, p = 0.20" or "F = 1.6 on 2 and 10 df, p = 0.25"."""
    if math.isinf(test.residual_df):
        statistic = f"Q = {test.statistic:z,.2f} on {test.df:,} df"
    else:
        statistic = f"F = {test.statistic:z,.2f} on {test.df:,} and {test.residual_df:,.0f} df"
    return f"{statistic}, {format_p_value(test.p_value)}"


def describe_classical_estimates(estimands: EstimandSet, prob: float) -> Iterator[str]:
    """Yield a paragraph on the estimates of the first primary estimand, and one on the tests."""
    model, estimand = estimands.model, estimands.primary_estimands[0]
    data, results = get_classical_data(model), pool_for_report(model)
    measure = data.measure.difference_measure if estimand.quantity.reference_point else data.measure
    design_row = estimand.quantity.compute_design_row(model)
    intervals = {
        name: result.compute_confidence_interval(prob, design_row)
        for name, result in results.items()
        if not math.isnan(result.coefs[0])
    }
    texts = format_intervals(measure, intervals.values(), intervals[SAFEGUARDED])
    estimates = "; ".join(
        f"{get_estimator_label(name, data)}, {text}"
        for name, text in zip(intervals, texts, strict=True)
    )
    opening = (
        f"Classical estimates of the {estimand.title}, with {format_percent(prob)} confidence "
        f"intervals: {estimates}."
    )
    yield " ".join([opening, *describe_estimator_notes(model, results)])
    yield " ".join(describe_classical_tests(estimands, results, prob))


def describe_estimator_notes(model: Model, results: Mapping[str, PooledEstimate]) -> Iterator[str]:
    """Yield a sentence on each estimator that has no estimate, or a note on nested rows."""
    data = get_classical_data(model)
    for name, result in results.items():
        subject = f"The {get_estimator_label(name, data)} estimate"
        if math.isnan(result.coefs[0]) and not math.isnan(result.tau):
            yield f"{subject} is undefined, as there are too few events or non-events."
        elif result.note:
            yield f"{subject} {result.note}."


def describe_classical_tests(
    estimands: EstimandSet, results: Mapping[str, PooledEstimate], prob: float
) -> Iterator[str]:
    """Yield sentences on heterogeneity, prediction, subgroups and Peto's odds ratio."""
    model = estimands.model
    data, likelihood = get_classical_data(model), model.likelihood
    subject = "residual heterogeneity" if model.predictor.terms else "heterogeneity"
    yield f"Cochran's test of {subject} gives {format_test(run_homogeneity_test(data))}."
    quantity = estimands.predictive_estimands[0].quantity
    limits = compute_prediction_limits(
        results[SAFEGUARDED], prob, quantity.compute_design_row(model)
    )
    lower, upper = format_effects(data.measure, *limits)
    new_unit = f"a new {DisplayLabels.from_model(model).unit} {quantity.label}".rstrip()
    yield (
        f"The classical {format_percent(prob)} prediction interval for the "
        f"{data.measure.display_name} in {new_unit} is {lower} to {upper}, by REML with Student's "
        f"t on {results[SAFEGUARDED].df:,.0f} df."
    )
    for name, regression, between_subgroups in iter_subgroup_tests(model):
        text = f"The test for subgroup differences by {name} gives {format_test(regression)}"
        text += ", in the REML meta-regression"
        if between_subgroups:
            text += (
                f", and {format_test(between_subgroups)}, between separate DerSimonian–Laird "
                "estimates as in RevMan"
            )
        yield f"{text}."
    if not (isinstance(likelihood, TwoArmLikelihood) and "mh" in results):
        return
    if likelihood.measure_key in ("rr", "rd"):
        estimate, variance = compute_peto(*(v for arm in likelihood.get_counts() for v in arm))
        if variance > 0:
            interval = compute_wald_interval(estimate, math.sqrt(variance), prob)
            text = format_interval(MEASURES["or"], *interval)
            yield f"Peto's odds ratio, which suits rare events, is {text}."
