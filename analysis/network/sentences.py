"""The results and checks of a network in sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpzoo.models.messages import Option
from dpzoo.models.network.accessors import get_predictor
from dpzoo.models.network.frequentist import FrequentistNetwork
from dpzoo.models.number_format import format_significant
from dpzoo.models.summaries import summarize_draws

from ..formatting.display import (
    format_count,
    format_interval,
    format_list,
    format_numbers,
    format_p_value,
    format_percent,
    get_fit_title,
)
from ..plots.columns import format_interval_column
from .analysis import NetworkAnalysis
from .checks import MIN_DIC_DIFFERENCE
from .effects import TreatmentEffects
from .formats import convert_minus_to_hyphen, get_intervals
from .sensitivity import find_changed_conclusions

_MAX_NAMES = 6


def format_study_count(count: int) -> str:
    return format_count(count, "study", "studies")


def describe_data(analysis: NetworkAnalysis) -> str:
    """The numbers of studies, treatments, participants and events."""
    geometry, columns = analysis.geometry, analysis.model.table.columns
    parts = [
        f"{format_study_count(len(geometry.studies))} of {len(geometry.treatments)} treatments"
    ]
    for column, noun in (("n", "participants"), ("events", "events")):
        if column in columns:
            parts.append(f"{columns[column].sum():,.0f} {noun}")
    return ", ".join(parts)


def _format_count_or_none(count: int) -> str:
    return f"{count:,}" if count else "none"


def describe_geometry(analysis: NetworkAnalysis) -> str:
    geometry = analysis.geometry
    counts, treatment_count = geometry.study_counts[*geometry.edges.T], len(geometry.treatments)
    pair_count = treatment_count * (treatment_count - 1) // 2
    multi_arm_count = int((geometry.arm_counts > 2).sum())
    pairs = f"{len(counts):,} of the {format_count(pair_count, 'pair')}"
    if len(counts) == pair_count > 1:
        pairs = f"all {pair_count:,} pairs"
    text = (
        f"The studies compare {pairs} of treatments directly, "
        f"{_format_count_or_none((counts == 1).sum())} of them in only one study."
    )
    if (splits := analysis.node_splits) is not None:
        text += (
            f" Other studies add indirect evidence to {_format_count_or_none(len(splits))} of them."
        )
    text += (
        f" There are more than two arms in {_format_count_or_none(multi_arm_count)} of the studies."
    )
    is_sparse = geometry.study_counts.diagonal() == 1
    if is_sparse.any():
        names = format_list(np.array(geometry.treatments)[is_sparse], _MAX_NAMES)
        text += f" These treatments appear in only one study: {names}."
    return text


def describe_covariate_values(effects: TreatmentEffects) -> str:
    """State where `effects` are evaluated, or return "" if their fit has no covariates."""
    predictor = get_predictor(effects.fit.model)
    if not predictor.terms:
        return ""
    if effects.point:
        values = format_list(
            f"{name} = {value if isinstance(value, str) else format_significant(value)}"
            for name, value in effects.point.items()
        )
        has_others = predictor.covariate_space.covariates.keys() - effects.point.keys()
        return f"Effects are at {values}{', with the other covariates typical' * bool(has_others)}."
    means = zip(predictor.terms, predictor.mean_terms, strict=True)
    values = "; ".join(f"{predictor.format_term(t)} {format_significant(m, 3)}" for t, m in means)
    return f"Effects are at each term's mean over the arms ({values})."


def describe_effects(analysis: NetworkAnalysis) -> str:
    table, measure = analysis.estimates, analysis.measure
    intervals = get_intervals(table)
    texts = list(map(convert_minus_to_hyphen, format_interval_column(measure, intervals)))
    level = format_percent(analysis.prob)
    opening = (
        f"With {get_fit_title(analysis.primary_name)}, the {measure.display_name} against "
        f"{analysis.reference}"
    )
    texts[0] = texts[0].replace("(", f"({level} credible interval ")
    estimates = [f"{text} for {name}" for text, name in zip(texts, table["treatment"], strict=True)]
    if len(table) <= 3:
        sentences = [f"{opening} is {format_list(estimates)}."]
    else:
        sentences = [f"{opening} ranges from {estimates[0]} to {estimates[-1]}."]
    is_below, is_above = intervals[:, 2] < 0, intervals[:, 1] > 0
    null = measure.null_value
    groups = {
        f"lies below {null}": (is_below, "lower"),
        f"lies above {null}": (is_above, "higher"),
        f"includes {null}": (~is_below & ~is_above, ""),
    }
    clauses = []
    for verb, (is_member, side) in groups.items():
        if is_member.any():
            if side and analysis.better:
                verb += f" ({'better' if side == analysis.better else 'worse'} than the reference)"
            names = _format_treatment_names(list(table["treatment"][is_member]), len(table))
            clauses.append(f"{verb} for {names}")
    sentences.append(f"The interval {'; it '.join(clauses)}.")
    sentences.append(describe_covariate_values(analysis.primary_effects))
    return " ".join(sentences).strip()


def _format_treatment_names(names: Sequence[str], total: int) -> str:
    if len(names) == total > 2:
        return f"all {total} treatments"
    return format_list(names) if len(names) <= _MAX_NAMES else f"{len(names)} of {total} treatments"


def describe_interactions(analysis: NetworkAnalysis) -> Iterator[str]:
    predictor, measure = analysis.model.predictor, analysis.measure
    for index, term in enumerate(predictor.terms):
        beta = summarize_draws(analysis.fit.posterior["beta"][..., index], analysis.prob)
        change = format_interval(measure, beta.median, beta.lower, beta.upper)
        is_indicator = np.isin(predictor.fixed_matrix[:, index], (0, 1)).all()
        yield (
            f"{'The term' if is_indicator else 'Each unit of'} {predictor.format_term(term)!r} "
            f"{'multiplies' if measure.is_ratio else 'changes'} every {measure.display_name} "
            f"against {analysis.reference} by {change}."
        )


def format_tau(interval: Sequence[float]) -> str:
    """Format the between-study SD; "" if there is none, and without limits if it is fixed."""
    median, lower, upper = interval
    if np.isnan(median):
        return ""
    if lower == upper:
        return format_significant(median, 3)
    return "{} ({} to {})".format(*format_numbers(interval, min(20 * (upper - lower), 4 * median)))


def describe_heterogeneity(analysis: NetworkAnalysis) -> str:
    measure, table, frequentist = analysis.measure, analysis.estimates, analysis.frequentist
    i_squared = ""
    if frequentist and frequentist.total.df:
        i_squared = f"I² is {100 * frequentist.i_squared:.0f}%"
    if not analysis.model.distribution.has_heterogeneity:
        return f"A common effect assumes no heterogeneity{'; ' * bool(i_squared)}{i_squared}."
    tau = format_tau(analysis.summarize_tau(analysis.fit))
    verb = "is" if "tau" in analysis.fit.posterior else "is fixed at"
    excludes_null = (table["prediction_lower"] > 0) | (table["prediction_upper"] < 0)
    names = _format_treatment_names(list(table["treatment"][excludes_null]), len(table))
    null = measure.null_value
    outcome = f"excludes {null} for {names}" if names else f"includes {null} for every treatment"
    return (
        f"The between-study SD of the {measure.effect_name} {verb} {tau}"
        f"{', and ' * bool(i_squared)}{i_squared}. The prediction interval for a new study against "
        f"{analysis.reference} {outcome}."
    )


def describe_frequentist_omissions(frequentist: FrequentistNetwork) -> str:
    """Count the studies that the frequentist model omits, or return "" if there are none."""
    if not frequentist.omitted_studies:
        return ""
    return (
        f"The frequentist estimates omit {format_study_count(len(frequentist.omitted_studies))} in "
        "which no patient, or every patient, had the event."
    )


def describe_consistency(analysis: NetworkAnalysis) -> str:
    splits, flagged = analysis.node_splits, analysis.inconsistent_splits
    if len(analysis.treatments) == 2:
        return "With two treatments, all the evidence is direct."
    if not analysis.geometry.inconsistency_df:
        return (
            "No loop of the network joins independent studies, so direct and indirect evidence "
            "cannot be compared: their agreement is an assumption."
        )
    sentences = []
    has_flagged = flagged is not None and len(flagged) > 0
    if splits is not None and flagged is not None and len(splits):
        total = format_count(len(splits), "node split")
        smallest = splits.iloc[0]
        test = (
            f"{smallest['treatment']} against {smallest['comparator']}, "
            f"{format_p_value(smallest['p_value'])}"
        )
        nominal_count = int((splits["p_value"] < 0.05).sum())
        if has_flagged:
            sentences.append(
                f"Direct and indirect evidence disagree in {len(flagged)} of {total}, allowing for "
                f"their number (most clearly {test})."
            )
        elif nominal_count:
            sentences.append(
                f"Direct and indirect evidence differ at p < 0.05 in {nominal_count} of {total}, "
                f"which chance can explain (the smallest p-value: {test}; adjusted for the number "
                f"of splits, {format_p_value(smallest['p_adjusted'])})."
            )
        else:
            sentences.append(
                f"Direct and indirect evidence show no disagreement in {total} (the smallest "
                f"p-value: {test})."
            )
    elif splits is not None:
        sentences.append("No comparison has indirect evidence that a node split can separate.")
    clauses, design_p_value = [], analysis.design_p_value
    if (difference := analysis.dic_difference) is not None:
        change = f"{'lowers' if difference > 0 else 'raises'} the DIC by {abs(difference):.1f}"
        clauses.append(f"dropping the assumption of consistency {change}")
    if design_p_value is not None:
        clauses.append(f"the design-by-treatment test gives {format_p_value(design_p_value)}")
    if clauses:
        sentences.append(f"Over the whole network, {', and '.join(clauses)}.")
    if has_flagged or (difference or 0) > MIN_DIC_DIFFERENCE:
        return " ".join(sentences)
    if design_p_value is not None and design_p_value < 0.05:
        sentences.append(
            "That test alone suggests inconsistency, so the evidence is mixed: it also counts "
            "differences between two-arm and multi-arm studies, and takes the heterogeneity as "
            "known."
        )
    else:
        sentences.append("These checks have little power, so they do not prove consistency.")
    return " ".join(sentences)


def describe_model_fit(analysis: NetworkAnalysis) -> str:
    deviance, dic = analysis.deviance, analysis.model_fit.set_index("method")["dic"]
    others = [
        f"{value:,.1f} with {get_fit_title(name)}"
        for name, value in dic.iloc[1:].items()
        if name in analysis.compared_fits
    ]
    comparison = f", against {format_list(others)}" if others else ""
    return (
        f"The residual deviance is {deviance.residual_deviance:,.1f} on "
        f"{deviance.data_point_count:,} data points. The DIC is {deviance.dic:,.1f}{comparison}."
    )


def describe_sensitivity(analysis: NetworkAnalysis) -> str:
    """Say which conclusions against the reference differ in the other fits and the refits."""
    changes = {
        get_fit_title(name): find_changed_conclusions(analysis.primary_effects, item, analysis.prob)
        for name, item in list(analysis.effects.items())[1:]
    }
    tau_range = []
    if analysis.prior_refits:
        original, *refits = analysis.prior_refits.values()
        scope = ""
        if original is not analysis.primary_effects:
            scope = f" (for {original.fit.model.distribution.title})"
        changed = [
            name
            for item in refits
            for name in find_changed_conclusions(original, item, analysis.prob)
        ]
        title = f"{len(refits)} other priors on the between-study SD{scope}"
        changes[f"at least one of {title}" if changed else title] = changed
        medians = [analysis.summarize_tau(item.fit)[0] for item in (original, *refits)]
        low, high = format_numbers([min(medians), max(medians)], 4 * max(medians))
        extent = f"stays at {low}" if low == high else f"runs from {low} to {high}"
        tau_range = [f"Over those priors, that SD's median {extent}."]
    subject = (
        f"Whether the interval against {analysis.reference} excludes {analysis.measure.null_value}"
    )
    total = len(analysis.estimates)
    clauses = [
        f"changes for {_format_treatment_names(list(dict.fromkeys(names)), total)} with {title}"
        for title, names in changes.items()
        if names
    ]
    if unchanged := [title for title, names in changes.items() if not names]:
        clauses.append(f"does not change with {format_list(unchanged, conjunction='or')}")
    return " ".join([f"{subject} {'; it '.join(clauses)}.", *tau_range]) if clauses else ""


def describe_weights(analysis: NetworkAnalysis) -> str:
    """Name the study with the lowest t weight, unless a warning names it."""
    weights = analysis.weights
    if weights is None or weights["outlier"].any():
        return ""
    study, weight = weights.iloc[0][["study", "t_weight"]]
    return (
        f"With t effects no study is an outlier; the lowest weight is {weight:.2f}, for {study!r}."
    )


def describe_ranks(analysis: NetworkAnalysis) -> str:
    if analysis.ranking is None:
        return (
            "There are no ranks, since the data do not show which direction is better. For ranks, "
            f"give {Option('better', 'lower')} or {Option('better', 'higher')}."
        )
    ranking, treatments = analysis.ranking, analysis.treatments
    first, *others = ranking.order
    summary = ranking.format_summaries(analysis.prob)[first]
    best = analysis.league[analysis.league["treatment"] == treatments[first]].set_index(
        "comparator"
    )
    is_worse = best["upper"] < 0 if analysis.better == "lower" else best["lower"] > 0
    comparable_treatments = [
        treatments[index] for index in others if not is_worse[treatments[index]]
    ]
    null = analysis.measure.null_value
    comparison = f"excludes {null} against every other treatment"
    if comparable_treatments:
        comparison = (
            f"includes {null} against {_format_treatment_names(comparable_treatments, len(others))}"
        )
    study_count = int(analysis.geometry.study_counts[first, first])
    return (
        f"Where a {analysis.better} outcome is better, {treatments[first]} ranks highest on "
        f"average, from {format_study_count(study_count)}: its rank is {summary['rank']}, and its "
        f"probability of being the best is {summary['p_best']}. The credible interval of its "
        f"{analysis.measure.display_name} {comparison}."
    )
