"""The conclusions of a sensitivity analysis, as sentences."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from dpzoo.models.measures import Measure

from ..formatting.display import (
    DisplayLabels,
    describe_roles,
    format_effects,
    format_list,
    get_fit_title,
)
from .variants import (
    LEAVE_OUT_CHECK,
    ORIGINAL_CHECK,
    RHO_CHECK,
    format_variant_label,
)


def format_conclusions(
    table: pd.DataFrame,
    target_names: Sequence[str],
    measures: Mapping[str, Measure],
    titles: Mapping[str, str],
    labels: DisplayLabels,
) -> tuple[str, ...]:
    """State the range of the first target over the refits, and any change of conclusion."""
    methods = list(table["method"].unique())
    rows = table[table["estimand"].isin(target_names)]
    rows = rows.assign(is_primary=rows["method"] == methods[0])
    refits = rows[rows["check"] != ORIGINAL_CHECK]
    sentences = [describe_roles(methods)] if len(methods) > 1 else []

    # The range is reported because a conclusion can hold while the estimate doubles.
    first_target = target_names[0]
    converged = refits[(refits["estimand"] == first_target) & (refits["problem"] == "")]
    primary_scope = (
        f"the refits with {get_fit_title(methods[0])}" if len(methods) > 1 else "the refits"
    )
    for scope, subset in (
        (primary_scope, converged[converged["is_primary"]]),
        ("the other models' refits", converged[~converged["is_primary"]]),
    ):
        if len(subset) > 1:
            range_text = _format_range(subset, measures[first_target], labels)
            sentences.append(f"Over {scope}, the {titles[first_target]} {range_text}.")

    null_values = {
        name: measures[name].null_value for name in target_names if measures[name].is_comparative
    }
    if null_values:
        subjects = {
            name: f"the conclusion about the {titles[name]}"
            if len(target_names) > 1
            else "the conclusion"
            for name in null_values
        }
        comparative = rows[rows["estimand"].isin(null_values)]
        estimands = comparative["estimand"]
        sentences += _format_stability(
            comparative.assign(subject=estimands.map(subjects), null=estimands.map(null_values)),
            labels,
        )

    failed = refits[refits["problem"] != ""]
    if len(failed):
        sentences.append(
            f"The refits {_format_settings(failed, labels, 'and')} could not be made or did not "
            "converge, and are not counted."
        )
    return tuple(sentences)


def _format_range(refits: pd.DataFrame, measure: Measure, labels: DisplayLabels) -> str:
    """Describe the smallest and largest posterior median, and the refits that give them."""
    extremes = refits.loc[[refits["median"].idxmin(), refits["median"].idxmax()]]
    low, high, *_ = format_effects(
        measure, *extremes["median"], extremes["lower"].min(), extremes["upper"].max()
    )
    if low == high:
        return f"stays at {low}"
    settings = [_format_settings(extremes.iloc[[i]], labels, "") for i in (0, 1)]
    if refits["method"].nunique() > 1:
        settings = [
            f"{get_fit_title(method)}, {text}"
            for method, text in zip(extremes["method"], settings, strict=True)
        ]
    return f"runs from {low} ({settings[0]}) to {high} ({settings[1]})"


def _format_stability(rows: pd.DataFrame, labels: DisplayLabels) -> list[str]:
    """State which conclusions change. The column `subject` names each conclusion."""
    # The first row of each group is the original fit.
    by_conclusion = rows.groupby(["subject", "method"], sort=False)
    original_is_borderline = by_conclusion["borderline"].transform("first")
    sentences = list(_format_borderline_originals(rows[original_is_borderline]))
    determiner = "Every other" if sentences else "The"
    refits = rows[~original_is_borderline & (rows["check"] != ORIGINAL_CHECK)]
    prior_refits = refits[~refits["check"].isin((LEAVE_OUT_CHECK, RHO_CHECK))]
    leave_out_refits = refits[refits["check"] == LEAVE_OUT_CHECK]
    for subset, scope in (
        (
            prior_refits,
            f"under the other priors tried for {format_list(prior_refits['check'].unique())}",
        ),
        (refits[refits["check"] == RHO_CHECK], "with the other values of rho tried"),
        (leave_out_refits, f"without any one {labels.unit}"),
    ):
        converged = subset[subset["problem"] == ""]
        changes = list(_format_changes(converged, labels))
        if changes:
            sentences += changes
        elif len(converged):
            qualifier = "" if len(converged) == len(subset) else ", where the refit worked"
            sentences.append(f"{determiner} conclusion is the same {scope}{qualifier}.")
    return sentences


def _format_borderline_originals(rows: pd.DataFrame) -> Iterator[str]:
    """Count the refits that include the null, where the original fit is borderline."""
    converged = rows[(rows["check"] != ORIGINAL_CHECK) & (rows["problem"] == "")]
    for subject, group in converged.groupby("subject", sort=False):
        yield (
            f"With {format_list(map(get_fit_title, group['method'].unique()))}, "
            f"{subject} is too close to call "
            f"as fitted, and the interval includes {group['null'].iloc[0]} in "
            f"{(group['conclusion'] == 'includes').sum()} of {len(group)} refits."
        )


def _format_changes(rows: pd.DataFrame, labels: DisplayLabels) -> Iterator[str]:
    """Yield, for each conclusion, a sentence on the primary model and one on the others.

    A setting changes the conclusion if it does so beyond Monte Carlo error in any model of the
    sentence.
    """
    affected = rows[rows["changed"] | rows["borderline"]]
    affected = affected.sort_values("is_primary", ascending=False, kind="stable")
    for (subject, _), group in affected.groupby(["subject", "is_primary"], sort=False):
        by_setting = group.groupby(["check", "setting"])["borderline"]
        clauses = []
        for all_borderline, subset in group.groupby(by_setting.transform("all")):
            verb = "is too close to call" if all_borderline else "changes"
            clauses.append(f"{verb} {_format_settings(subset, labels, 'or')}")
        names = [get_fit_title(method) for method in group["method"].unique()]
        methods_agree = (by_setting.size() == len(names)).all() and (
            by_setting.nunique() == 1
        ).all()
        methods = format_list(names, conjunction="and" if methods_agree else "or")
        yield f"With {methods}, {subject} {', and '.join(clauses)}."


def _format_settings(rows: pd.DataFrame, labels: DisplayLabels, conjunction: str) -> str:
    """List the variants of `rows`, as in "with alpha = 1 or alpha = 2" or "without study 3"."""
    is_leave_out = rows["check"] == LEAVE_OUT_CHECK
    priors = list(dict.fromkeys(map(format_variant_label, rows[~is_leave_out].itertuples())))
    units = list(map(labels.format_unit, rows.loc[is_leave_out, "setting"].unique()))
    phrases = [
        f"{preposition} {format_list(items, conjunction=conjunction)}"
        for preposition, items in (("with", priors), ("without", units))
        if items
    ]
    return f" {conjunction} ".join(phrases)
