"""A result as a row of numbers in the summary of findings, with the evidence for GRADE."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np

from dpzoo.models.errors import InputError
from dpzoo.models.frequentist.inference import run_homogeneity_test
from dpzoo.models.io.outcomes import OutcomeData
from dpzoo.models.io.risk_of_bias import HIGH, UNJUDGED
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.measures import MEASURES, get_measure_key
from dpzoo.models.messages import Option, Remedy

from ..diagnostics.asymmetry import MIN_STUDIES, run_asymmetry_test
from ..diagnostics.heterogeneity import compute_row_weights
from ..estimands.absolute_effects import RATIO_CONVERSIONS, validate_control_risk
from .results import MISSING, OutcomeResults, Result

type Record = dict[str, Any]

COLUMNS = (
    *("outcome", "comparison", "level", "subgroup", "studies", "participants", "events"),
    *("measure", "method", "estimate", "lower", "upper"),
    *("control_per_1000", "absolute_per_1000", "absolute_lower", "absolute_upper"),
    *("between_study_sd", "i2", "q", "q_p_value", "prediction_lower", "prediction_upper"),
    *("subgroup_p_value", "high_risk_studies", "unjudged_studies", "high_risk_weight"),
    *("without_high_risk", "without_high_risk_lower", "without_high_risk_upper"),
    *("includes_no_effect", "optimal_information_size", "asymmetry_p_value", "certainty"),
    *("participants_is_minimum", "warnings", "reason", "trace"),
)
COUNT_COLUMNS = (
    *("studies", "participants", "events", "high_risk_studies", "unjudged_studies"),
    "optimal_information_size",
)
# The optimal information size is that of one trial with 80% power for these effects, at 5%.
RELATIVE_RISK_REDUCTION, STANDARDIZED_DIFFERENCE = 0.25, 0.2
_Z_ALPHA, _Z_POWER = map(NormalDist().inv_cdf, (0.975, 0.8))


def build_record(outcome: OutcomeResults, result: Result, control_risk: float | None) -> Record:
    """Return the values of `COLUMNS` that `result` has. Effects are on the reporting scale."""
    measure, counts = result.measure, result.event_counts
    record: Record = {
        "level": result.level,
        "is_risk_assumed": control_risk is not None,
        "subgroup": result.subgroup,
        "studies": result.model.n_units,
        "events": sum(events for events, _ in counts) if counts else None,
        "measure": measure.display_name,
        "method": "single study" if result.is_single_study else result.model.distribution.title,
        **_count_participants(result, outcome.source.is_export),
    }
    if outcome.source.has_judgements:
        record |= _summarize_risk_of_bias(result)
    if not result.is_estimable:
        cause = "only events" if record["events"] else "no events"
        return record | {"reason": f"Not estimable: {cause}"}
    record |= zip(("estimate", "lower", "upper"), _to_reporting_scale(result), strict=True)
    record |= _compute_absolute_effect(result, control_risk) | _summarize_heterogeneity(result)
    if measure.is_comparative:
        record["includes_no_effect"] = bool(result.effect[1] <= 0 <= result.effect[2])
    record["optimal_information_size"] = _compute_information_size(result, record)
    if _has_enough_events(result) and (asymmetry := run_asymmetry_test(result.model, result.prob)):
        record["asymmetry_p_value"] = asymmetry.p_value
    if result.level == "overall" or not outcome.overall:
        test = outcome.test_subgroups()
        record["subgroup_p_value"] = test.p_value if test else None
    return record


def _to_reporting_scale(result: Result) -> Iterable[float]:
    return map(float, result.measure.inverse_link(np.array(result.effect)))


def _has_enough_events(result: Result) -> bool:
    """Whether enough rows have events for a funnel plot, if the data are counts."""
    likelihood = result.model.likelihood
    events = [likelihood.data[arm.events_column] for arm in likelihood.arms]
    return not events or int(np.count_nonzero(np.sum(events, axis=0))) >= MIN_STUDIES


def _count_participants(result: Result, is_export: bool) -> Record:
    """Add the rows, as a review does. In another table a study's rows may share participants, so
    only its largest row counts."""
    sizes = result.rows.details["participants"]
    is_minimum = sizes.isna().any()
    if not is_export and len(sizes) > result.model.n_units:
        sizes, is_minimum = sizes.groupby(result.rows.table.columns["study"]).max(), True
    if sizes.isna().all():
        return {}
    return {"participants": round(sizes.sum()), "participants_is_minimum": bool(is_minimum)}


def _summarize_risk_of_bias(result: Result) -> Record:
    levels, studies = result.rows.details["risk_of_bias"], result.rows.table.columns["study"]
    by_study, weights = levels.groupby(studies), compute_row_weights(result.fit)
    is_high_risk = by_study.max() == HIGH
    record: Record = {
        "high_risk_studies": int(is_high_risk.sum()),
        "unjudged_studies": int(((by_study.min() == UNJUDGED) & ~is_high_risk).sum()),
    }
    if weights is not None and result.is_estimable:
        record["high_risk_weight"] = float(weights[(levels == HIGH).to_numpy()].sum())
    remaining = result.without_high_risk if is_high_risk.any() else result
    names = ("without_high_risk", "without_high_risk_lower", "without_high_risk_upper")
    return record | dict(
        zip(names, _to_reporting_scale(remaining) if remaining else MISSING, strict=True)
    )


def _summarize_heterogeneity(result: Result) -> Record:
    if result.is_single_study:
        return {}
    data, test = result.data, run_homogeneity_test(result.data)
    record = {"i2": data.compute_i2(data.moment_variance), "q": test.statistic}
    record["q_p_value"] = test.p_value
    if result.has_heterogeneity:
        record["between_study_sd"] = result.between_study_sd
        _, *limits = result.measure.inverse_link(np.array(result.summarize_effect("theta_new")))
        record["prediction_lower"], record["prediction_upper"] = limits
    return record


def parse_control_risk(source: OutcomeData, value: Any) -> float | None:
    """Return `value` as a number, if it is a risk to which the outcome's measure applies."""
    if source.by_subgroup is None:
        return None
    table, option = source.by_subgroup.table, Option("control_risk")
    key = table.measure or ("or" if table.model == "binary_meta" else "effect")
    if key not in RATIO_CONVERSIONS:
        raise InputError(
            f"{option} is for odds, risk, rate and hazard ratios, and the measure of "
            f"{source.name!r} is the {MEASURES[key].display_name}",
            code="control_risk_not_applicable",
            remedies=[Remedy({"measure": f"{source.name}=hr"}, "if it is a hazard ratio")]
            * (key == "ratio"),
        )
    try:
        risk = float(value)
    except TypeError, ValueError:
        message = f"{option} of {source.name!r} must be a number, not {value!r}"
        raise InputError(message, code="invalid_control_risk") from None
    return validate_control_risk(risk, is_risk=key != "irr")


def _compute_absolute_effect(result: Result, control_risk: float | None) -> Record:
    """Apply the estimate and its limits to `control_risk`, or to that of the control arms."""
    key, likelihood = get_measure_key(result.measure), result.model.likelihood
    if control_risk is None and isinstance(likelihood, TwoArmLikelihood):
        events, sizes = likelihood.get_counts()[1]
        control_risk = float(np.median(events / sizes)) or float(events.sum() / sizes.sum())
    record: Record = {} if control_risk is None else {"control_per_1000": 1000 * control_risk}
    effect = np.array(list(_to_reporting_scale(result)))
    if key != "rd":
        if key not in RATIO_CONVERSIONS or not control_risk or (key == "or" and control_risk == 1):
            return record
        treated_risk = RATIO_CONVERSIONS[key](control_risk, effect)
        max_risk = math.inf if key == "irr" else 1
        record["is_capped"] = bool(treated_risk.max() > max_risk)
        effect = np.minimum(treated_risk, max_risk) - control_risk
    names = ("absolute_per_1000", "absolute_lower", "absolute_upper")
    return record | dict(zip(names, 1000 * effect, strict=True))


def _compute_information_size(result: Result, record: Record) -> int | None:
    """Return the participants that a trial with equal arms needs, for means or for risks."""
    key, control = get_measure_key(result.measure), record.get("control_per_1000", 0) / 1000
    if key in ("md", "smd"):
        return 2 * math.ceil(2 * ((_Z_ALPHA + _Z_POWER) / STANDARDIZED_DIFFERENCE) ** 2)
    if key not in ("or", "rr", "rd", "hr") or not control:
        return None
    treated = control * (1 - RELATIVE_RISK_REDUCTION)
    mean = (control + treated) / 2
    null_sd = math.sqrt(2 * mean * (1 - mean))
    sd = math.sqrt(control * (1 - control) + treated * (1 - treated))
    return 2 * math.ceil(((_Z_ALPHA * null_sd + _Z_POWER * sd) / (control - treated)) ** 2)
