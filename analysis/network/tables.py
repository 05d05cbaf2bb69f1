"""The tables of a network as text, each with its caption, for the terminal and for the page."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dpzoo.models.number_format import format_significant

from ..estimands.fits import select_heterogeneous_fits
from ..estimands.quantities import UNITLESS_MEASURE
from ..formatting.display import capitalize_first, format_interval, format_percent, get_fit_title
from ..plots.columns import IntervalFormatter
from .analysis import NetworkAnalysis
from .formats import convert_minus_to_hyphen, format_p_cell, get_intervals
from .sensitivity import find_changed_conclusions
from .sentences import describe_covariate_values, describe_frequentist_omissions, format_tau

SPLIT_COVARIATE_TEXT = "Unlike the other results, these are at each term's mean over the arms."


class CaptionedTable(NamedTuple):
    frame: pd.DataFrame
    caption: str


def _describe_intervals(analysis: NetworkAnalysis) -> str:
    return f"posterior medians with {format_percent(analysis.prob)} credible intervals"


def _format_intervals(formatter: IntervalFormatter, intervals: np.ndarray) -> list[str]:
    return [convert_minus_to_hyphen(formatter.format_interval(interval)) for interval in intervals]


def _create_formatter(analysis: NetworkAnalysis) -> IntervalFormatter:
    return IntervalFormatter(analysis.measure, get_intervals(analysis.estimates))


def build_estimates_table(analysis: NetworkAnalysis, all_fits: bool = False) -> CaptionedTable:
    """Each treatment against the reference, in `all_fits` or beside the frequentist estimate."""
    estimates, formatter = analysis.estimates, _create_formatter(analysis)
    columns = {f"against {analysis.reference}": [*estimates["treatment"], "between-study SD"]}
    shown_fits = analysis.fits if all_fits else {analysis.primary_name: analysis.fit}
    for name, fit in shown_fits.items():
        intervals = get_intervals(analysis.against_reference[name])
        tau = format_tau(analysis.summarize_tau(fit))
        columns[get_fit_title(name)] = [*_format_intervals(formatter, intervals), tau]
    measure_name = capitalize_first(analysis.measure.display_name)
    sentences = [f"{measure_name}: {_describe_intervals(analysis)}."]
    if not all_fits and (frequentist := analysis.frequentist):
        table = analysis.tabulate_frequentist(estimates, analysis.frequentist_effects)
        is_random = analysis.frequentist_effects == "random"
        texts = _format_intervals(formatter, table[["estimate", "lower", "upper"]].to_numpy())
        tau = format_significant(frequentist.tau, 2) if is_random else ""
        columns["frequentist"] = [*texts, tau]
        kind = "DerSimonian-Laird random effects" if is_random else "a common effect"
        sentences.append(f"Frequentist: {kind}, with confidence intervals.")
        if analysis.model.distribution.has_heterogeneity and not is_random:
            sentences.append("Those ignore the between-study SD, which the data cannot estimate.")
        sentences.append(describe_frequentist_omissions(frequentist))
    if any(fit.model.distribution.has_unit_weights for fit in shown_fits.values()):
        sentences.append(
            "With t effects, estimates are for a typical study, not the mean over studies."
        )
    sentences += dict.fromkeys(describe_covariate_values(analysis.effects[n]) for n in shown_fits)
    frame = pd.DataFrame(columns)
    if not frame.iloc[-1, 1:].any():
        frame = frame[:-1]
    return CaptionedTable(frame, " ".join(filter(None, sentences)))


def build_model_comparison_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    return build_estimates_table(analysis, all_fits=True) if len(analysis.fits) > 1 else None


def build_league_table(analysis: NetworkAnalysis) -> CaptionedTable:
    """The lower triangle of the league table, like its figure."""
    intervals = analysis.league_intervals
    names = [analysis.treatments[index] for index in analysis.order]
    formatter = IntervalFormatter(analysis.measure, intervals[np.triu_indices(len(names), 1)])
    columns = [
        [""] * index + _format_intervals(formatter, intervals[index, index + 1 :])
        for index in range(len(names) - 1)
    ]
    frame = pd.DataFrame(zip(names[1:], *columns, strict=True), columns=["", *names[:-1]])
    caption = (
        f"League table: the {analysis.measure.display_name} of each column's treatment against "
        "each row's."
    )
    return CaptionedTable(frame, caption)


def build_prediction_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    if not analysis.model.distribution.has_heterogeneity:
        return None
    estimates, formatter = analysis.estimates, _create_formatter(analysis)
    predictions = estimates[["median", "prediction_lower", "prediction_upper"]].to_numpy()
    columns = {
        f"against {analysis.reference}": list(estimates["treatment"]),
        analysis.measure.display_name: _format_intervals(formatter, get_intervals(estimates)),
        "in a new study": [
            convert_minus_to_hyphen(formatter.format_limits(row)) for row in predictions
        ],
    }
    caption = (
        f"{format_percent(analysis.prob)} prediction intervals for the true effect in a new study."
    )
    return CaptionedTable(pd.DataFrame(columns), caption)


def build_absolute_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    table, risk = analysis.absolute_effects, analysis.reference_risk
    if table is None or risk is None:
        return None
    totals, differences = get_intervals(table, "per_1000"), get_intervals(table, "difference")
    formatter = IntervalFormatter(UNITLESS_MEASURE, totals[1:])
    columns = {
        "treatment": list(table["treatment"]),
        f"events {risk.control.denominator_text}": [
            formatter.format_value(totals[0, 0]),
            *_format_intervals(formatter, totals[1:]),
        ],
        "difference": ["", *_format_intervals(formatter, differences[1:])],
    }
    caption = (
        f"Absolute {risk.noun}s, given {risk.describe_risk(analysis.reference)}. The intervals "
        f"treat that {risk.noun} as known."
    )
    return CaptionedTable(pd.DataFrame(columns), caption)


def build_rank_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    if (ranking := analysis.ranking) is None:
        return None
    frame = pd.DataFrame(ranking.format_summaries(analysis.prob))
    frame = frame.rename(columns={"sucra": "SUCRA", "p_best": "P(best)"})
    frame.insert(0, "treatment", analysis.treatments)
    caption = (
        f"Ranks, where a {analysis.better} outcome is better: {_describe_intervals(analysis)}. "
        "SUCRA is the expected fraction of the other treatments that are worse."
    )
    return CaptionedTable(frame.iloc[ranking.order], caption)


def build_split_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    splits = analysis.node_splits
    if splits is None or not len(splits):
        return None
    formatter = IntervalFormatter(analysis.measure, get_intervals(splits, "direct"))
    columns = {"comparison": splits["treatment"] + " against " + splits["comparator"]}
    for source in ("direct", "indirect", "network"):
        columns[source] = _format_intervals(formatter, get_intervals(splits, source))
    columns["p"] = splits["p_value"].map(format_p_cell)
    columns["Holm p"] = splits["p_adjusted"].map(format_p_cell)
    caption = f"Every node split: the {analysis.measure.display_name} from each source of evidence."
    if analysis.primary_effects.point:
        caption += f" {SPLIT_COVARIATE_TEXT}"
    return CaptionedTable(pd.DataFrame(columns), caption)


def build_deviance_table(analysis: NetworkAnalysis) -> CaptionedTable:
    table = analysis.model_fit
    columns = {"model": table["method"].map(get_fit_title)}
    titles = {"residual_deviance": "residual deviance", "p_d": "pD", "dic": "DIC"}
    for name, title in titles.items():
        columns[title] = table[name].map("{:,.1f}".format)
    columns["between-study SD"] = list(map(format_tau, get_intervals(table, "tau")))
    caption = (
        "A model that fits has a residual deviance near the number of data points, "
        f"{analysis.deviance.data_point_count:,}. pD is the effective number of parameters. A "
        "lower DIC is better, and a difference under about 5 is not important."
    )
    if select_heterogeneous_fits(analysis.compared_fits).keys() - analysis.fits.keys():
        caption += " The between-study SD is omitted for a model that was fitted only as a check."
    return CaptionedTable(pd.DataFrame(columns), caption)


def build_q_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    if not (frequentist := analysis.frequentist) or not frequentist.total.df:
        return None
    tests = {
        "total": frequentist.total,
        "within designs (heterogeneity)": frequentist.heterogeneity,
        "between designs, assuming no heterogeneity": frequentist.inconsistency,
        "between designs, allowing for heterogeneity": frequentist.random_inconsistency,
    }
    rows = [
        (name, f"{test.statistic:,.1f}", test.df, format_p_cell(test.p_value))
        for name, test in tests.items()
        if test.df
    ]
    caption = (
        "Cochran's Q in the frequentist model. A design is the set of treatments in a study, so "
        "variation between designs is inconsistency."
    )
    return CaptionedTable(pd.DataFrame(rows, columns=["source", "Q", "df", "p"]), caption)


def build_sensitivity_table(analysis: NetworkAnalysis) -> CaptionedTable | None:
    if not analysis.prior_refits:
        return None
    (original_prior, original), *_ = analysis.prior_refits.items()
    baseline = analysis.prior_estimates[original_prior]
    rows = []
    for prior, effects in analysis.prior_refits.items():
        tau = format_tau(analysis.summarize_tau(effects.fit))
        if effects is original:
            rows.append((f"{prior}, as fitted", tau, "", "", ""))
            continue
        table = analysis.prior_estimates[prior]
        shift = ((table["median"] - baseline["median"]).abs() / baseline["sd"]).max()
        ratio = (
            (table["upper"] - table["lower"]) / (baseline["upper"] - baseline["lower"])
        ).median()
        changed = len(find_changed_conclusions(original, effects, analysis.prob))
        label = f"{prior} (did not converge)" if effects.fit.diagnostics else prior
        rows.append((label, tau, f"{shift:.2f}", f"{ratio:.2f}", str(changed)))
    header = ["prior on tau", "between-study SD", "largest shift", "width ratio", "changes"]
    caption = (
        f"The estimates against {analysis.reference} under other priors. Largest shift: of any "
        "median, in posterior SDs. Width ratio: the median over the intervals, against those as "
        "fitted. Changes: the intervals that newly include or exclude "
        f"{analysis.measure.null_value}, beyond Monte Carlo error."
    )
    return CaptionedTable(pd.DataFrame(rows, columns=header), caption)


def build_parameter_table(analysis: NetworkAnalysis) -> CaptionedTable:
    table = analysis.parameters
    columns = {
        "parameter": table["estimand"],
        "model": table["method"].map(get_fit_title),
        "estimate": [format_interval(UNITLESS_MEASURE, *row) for row in get_intervals(table)],
        "R-hat": table["rhat"].map("{:.3f}".format),
        "bulk ESS": table["ess_bulk"].map("{:,.0f}".format),
        "tail ESS": table["ess_tail"].map("{:,.0f}".format),
    }
    caption = f"Every parameter on the scale of the {analysis.measure.effect_name}"
    if analysis.model.predictor.terms:
        caption += "; d is where every term is 0"
    return CaptionedTable(pd.DataFrame(columns), f"{caption}.")
