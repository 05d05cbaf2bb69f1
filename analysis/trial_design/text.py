"""A design in words: the answer, the tables and the paragraph for a protocol."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dpzoo.models.errors import InputError
from dpzoo.models.number_format import format_significant, round_relative
from dpzoo.models.trial_design.design import TrialDesign
from dpzoo.models.trial_design.mixture_prior import Derivation, MixturePrior
from dpzoo.models.trial_design.predictive import list_model_notes

from ..formatting.display import format_count, format_probability
from .assessment import EQUAL_ARMS, PLANNED, RESIZED, SAME_SIZE, DesignAssessment

_MIN_INFLATION = 1.25  # of the type I error over the nominal one, that gets a warning
_TABLE_HEADERS = {
    "n_t": "treated",
    "n_c": "controls",
    "power": "power",
    "assurance": "assurance",
    "type1_error": "type I error",
    "max_type1_error": "largest type I error",
    "min_power": "lowest power",
}


def _format_value(value: float, scale: float) -> str:
    """Round to a hundredth of `scale`, but keep two digits of a smaller value."""
    return format_significant(round_relative(value, min(scale / 10, abs(value)), 2), 12)


def _format_exact(value: float | None) -> str:
    return format_significant(value or 0.0, 10)


def _format_sizes(design: TrialDesign) -> str:
    if design.prior_c is None:
        return f"{design.n_t:,} patients"
    return f"{design.n_t + design.n_c:,} patients ({design.n_t:,} treated, {design.n_c:,} control)"


def format_range(assessment: DesignAssessment) -> str:
    low, high = assessment.control_range or (0, 0)
    quantity = assessment.design.rule.family.quantity
    return f"a true control {quantity} from {_format_exact(low)} to {_format_exact(high)}"


def _format_assumptions(assessment: DesignAssessment) -> str:
    quantity, true_t = assessment.design.rule.family.quantity, _format_exact(assessment.true_t)
    if assessment.true_c is None:
        return f"the true {quantity} is {true_t}"
    true_c = _format_exact(assessment.true_c)
    return f"the true {quantity}s are {true_t} (treated) and {true_c} (control)"


def describe_rule(design: TrialDesign) -> str:
    return f"Success is P({design.rule.hypothesis}) > {design.threshold:g}, one-sided."


def list_answers(assessment: DesignAssessment) -> list[str]:
    """The first paragraph has both the gain and the cost of borrowing."""
    cost = _describe_type1_error(assessment)
    if not assessment.design.is_borrowing:
        return [_describe_power(assessment), cost]
    lead = f"{_describe_saving(assessment)} {cost}"
    return [lead, " ".join([_describe_power(assessment), *_describe_alternatives(assessment)])]


def _describe_saving(assessment: DesignAssessment) -> str:
    (name, value), saved = assessment.target, assessment.count_saved_patients()
    target = f"{name} {format_significant(value, 3 if value < 0.999 else 6)}"
    if saved is None:
        return f"Without borrowing, no trial within the limits on size has {target}."
    patients = assessment.table["patients"]
    change = format_count(abs(saved), "patient")
    outcome = (
        f"saves {change}" if saved > 0 else f"costs {change}" if saved else "saves no patients"
    )
    sizes = f"{patients[PLANNED]:,} instead of {patients[RESIZED]:,}"
    return f"Borrowing {outcome}: {sizes}, for {target}."


def _describe_type1_error(assessment: DesignAssessment) -> str:
    table, ends = assessment.table, assessment.control_range
    error = format_probability(table.loc[PLANNED, "max_type1_error"])
    text = f"The type I error is {error}"
    if ends:
        text = f"For {format_range(assessment)}, the type I error is at most {error}"
        if assessment.design.is_borrowing:
            worst = _format_value(table.loc[PLANNED, "worst_true_c"], ends[1] - ends[0] or 1.0)
            text = f"For {format_range(assessment)}, the type I error reaches {error} (at {worst})"
    if SAME_SIZE not in table.index:
        return f"{text}."
    reference = format_probability(table.loc[SAME_SIZE, "max_type1_error"])
    return f"{text}; without borrowing it is {'at most ' if ends else ''}{reference}."


def _describe_power(assessment: DesignAssessment) -> str:
    row = assessment.table.loc[PLANNED]
    text = (
        f"With {_format_sizes(assessment.design)}, the power is {format_probability(row['power'])} "
        f"if {_format_assumptions(assessment)}."
    )
    if assessment.effect:
        assurance = format_probability(row["assurance"])
        text += f" The assurance is {assurance}, averaging over {assessment.effect.description}."
    return text


def _describe_alternatives(assessment: DesignAssessment) -> Iterator[str]:
    table = assessment.table
    yield (
        f"Without borrowing, {table.loc[SAME_SIZE, 'patients']:,} patients give power "
        f"{format_probability(table.loc[SAME_SIZE, 'power'])}."
    )
    if (saved := assessment.count_saved_patients(EQUAL_ARMS)) is not None:
        comparison = (
            f"{abs(saved):,} {'more' if saved > 0 else 'fewer'} than" if saved else "as does"
        )
        yield (
            f"With equal arms and no borrowing the trial needs "
            f"{table.loc[EQUAL_ARMS, 'patients']:,}, {comparison} this design."
        )


def list_diagnostics(assessment: DesignAssessment, is_note: bool) -> Iterator[str]:
    """Yield the notes, or else the warnings, on the meta-analyses behind the design."""
    priors = (assessment.design.prior_t, assessment.design.prior_c)
    sources = [
        (
            "Historical trials",
            prior.derivation.diagnostics + list_model_notes(prior.derivation.model),
        )
        for prior in priors
        if prior and prior.derivation
    ]
    if assessment.effect:
        sources.append(("Meta-analysis of the effect", assessment.effect.diagnostics))
    for name, diagnostics in sources:
        yield from (
            f"{name}: {item}" for item in diagnostics if (item.severity == "note") == is_note
        )


def list_warnings(assessment: DesignAssessment) -> Iterator[str]:
    design, row = assessment.design, assessment.table.loc[PLANNED]
    yield from list_diagnostics(assessment, is_note=False)
    ends = assessment.control_range
    is_inflated = row["max_type1_error"] > _MIN_INFLATION * (1 - design.threshold)
    if design.is_borrowing and ends and is_inflated:
        curve = assessment.curves.query("design == @PLANNED and curve == 'type I error'")
        worst = curve.loc[curve["probability"].idxmax()]
        if worst["probability"] > 1.02 * row["max_type1_error"]:
            error = format_probability(worst["probability"])
            location = _format_value(worst["true_c"], ends[1] - ends[0] or 1.0)
            yield f"The type I error is higher beyond that range: {error} at {location}."


def build_design_table(assessment: DesignAssessment) -> tuple[pd.DataFrame, str]:
    """Return the formatted table of designs, and its caption."""
    table, caption = assessment.table, f"Power is where {_format_assumptions(assessment)}."
    if assessment.control_range:
        caption += (
            " The type I error is at that control value. The largest type I error, and the lowest "
            f"power at the same difference, are for {format_range(assessment)}."
        )
    else:
        table = table.drop(columns=["n_c", "max_type1_error"])
    columns = {
        header: table[name].map(
            "{:,}".format if name.startswith("n_") else format_probability, "ignore"
        )
        for name, header in _TABLE_HEADERS.items()
        if name in table
    }
    return pd.DataFrame(columns).reset_index(), f"{describe_rule(assessment.design)} {caption}"


def build_mixture_fit_table(prior: MixturePrior) -> tuple[pd.DataFrame, str] | None:
    """Return the comparison of a derived prior with its predictive distribution, and a caption."""
    quality = prior.fit_quality
    if quality is None or prior.derivation is None:
        return None
    scale = 2 * np.ptp(quality.query("probability in (0.25, 0.75)")["predictive"])
    columns = {
        "probability": quality["probability"].map("{:g}".format),
        "predictive quantile": quality["predictive"].map(lambda x: _format_value(x, scale)),
        "mixture's quantile": quality["mixture"].map(lambda x: _format_value(x, scale)),
        "mixture's probability": quality["mixture_probability"].map("{:.4f}".format),
    }
    caption = (
        "The fitted mixture, before any vague component, against the predictive distribution. The "
        "last column is its probability below the predictive quantile. The distribution functions "
        f"differ by at most {prior.derivation.errors.cdf:.4f}."
    )
    return pd.DataFrame(columns), caption


def describe_prior(prior: MixturePrior, arm: str) -> str:
    """State where the prior of an `arm` comes from, what it says and what it is worth."""
    subject = f"The prior for the {arm} {prior.family.quantity}".replace("  ", " ")
    if not prior.informative_part:
        return f"{subject} is vague, {prior}."
    low, first, median, third, high = prior.compute_quantile([0.025, 0.25, 0.5, 0.75, 0.975])
    low, median, high = (_format_value(x, 2 * (third - first)) for x in (low, median, high))
    sentences = [f"{subject} is {prior}."]
    if prior.derivation:
        sentences.append(_describe_derivation(prior, prior.derivation))
    sentences.append(
        f"Its median is {median} (95% interval {low} to {high}), and {_describe_ess(prior)}."
    )
    return " ".join(sentences)


def _describe_derivation(prior: MixturePrior, derivation: Derivation) -> str:
    model = derivation.model
    trials = format_count(model.n_units, "historical trial")
    text = (
        f"approximates the meta-analytic-predictive distribution from {trials}, under "
        f"{model.distribution.title} on the scale of the "
        f"{model.likelihood.measure.effect_name} ({'; '.join(model.prior_lines)})"
    )
    if len(prior.weights) == len(derivation.mixture.weights):
        return f"It {text}."
    return f"Its last component is vague, for robustness, and the rest {text}."


def _describe_ess(prior: MixturePrior) -> str:
    """Give the ELIR unless it is undefined, or exceeds the historical data. That happens when a
    far tail near 0, where one patient is very informative, dominates it."""
    moment = f"{prior.compute_ess('moment'):,.0f}"
    try:
        elir = prior.compute_ess()
    except InputError:
        elir = np.inf
    data = prior.derivation.model.data_columns if prior.derivation else {}
    information = np.sum(data.get("n", data.get("time", np.inf)))
    if elir >= information / prior.patient_information:
        return f"its effective sample size by moments is {moment} patients"
    return f"its effective sample size is {elir:,.0f} patients (ELIR; {moment} by moments)"


def list_prior_descriptions(design: TrialDesign) -> list[str]:
    if design.prior_c is None:
        return [describe_prior(design.prior_t, "")]
    return [describe_prior(design.prior_c, "control"), describe_prior(design.prior_t, "treated")]


def describe_likelihood(design: TrialDesign) -> str:
    return {
        "binary": "Each arm's events are binomial.",
        "normal": f"Outcomes are normal, with a known SD of {_format_exact(design.sigma)}.",
        "count": (
            f"Events are Poisson, with a follow-up of {_format_exact(design.exposure or 1)} per "
            "patient in the rate's unit of time."
        ),
    }[design.outcome]


def format_protocol_paragraph(assessment: DesignAssessment) -> str:
    design, quantity = assessment.design, assessment.design.rule.family.quantity
    subject = f"treated minus the control {quantity}" if design.prior_c else f"true {quantity}"
    side = "above" if design.rule.sign > 0 else "below"
    sentences = [
        f"The trial will analyse {_format_sizes(design)}. It will be declared a success if the "
        f"posterior probability that the {subject} is {side} "
        f"{_format_exact(design.margin)} exceeds {design.threshold:g}.",
        describe_likelihood(design),
        *list_prior_descriptions(design),
        _describe_power(assessment),
        *([_describe_saving(assessment)] if design.is_borrowing else []),
        _describe_type1_error(assessment),
        "These operating characteristics are exact sums or integrals, and not simulations.",
    ]
    return " ".join(sentences)
