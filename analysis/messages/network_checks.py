"""The wording of the warnings from the checks of a network."""

from collections.abc import Sequence

from dpzoo.models.measures import Measure
from dpzoo.models.messages import Option

from ..formatting.display import format_interval, format_list, format_p_value
from . import Catalog

MULTI_ARM_SPLIT_TEXT = (
    "A multi-arm study of both treatments counts as direct evidence, and only the contrasts among "
    "its other arms count as indirect evidence."
)

type Interval = tuple[float, float, float]
type Comparisons = Sequence[tuple[str, str]]


def _format_comparisons(comparisons: Comparisons) -> str:
    return format_list((f"{first} against {second}" for first, second in comparisons), 4)


def _format_inconsistent_split(
    comparisons: Comparisons,
    measure: Measure,
    direct: Interval,
    indirect: Interval,
    p_value: float,
    p_adjusted: float,
    split_count: int,
    has_multi_arm_study: bool,
) -> str:
    test = format_p_value(p_value)
    if split_count > 1:
        test += f"; adjusted for {split_count} splits, {format_p_value(p_adjusted)}"
    others = f" {MULTI_ARM_SPLIT_TEXT}" if has_multi_arm_study else ""
    if len(comparisons) > 1:
        others += f" There is also disagreement on {_format_comparisons(comparisons[1:])}."
    return (
        f"Direct and indirect evidence disagree on {_format_comparisons(comparisons[:1])}: the "
        f"{measure.display_name} is {format_interval(measure, *direct)} directly and "
        f"{format_interval(measure, *indirect)} indirectly ({test}).{others} Check the data and "
        "the effect modifiers of the studies in that loop before you rely on its estimates."
    )


def _format_split_not_converged(comparisons: Comparisons) -> str:
    return (
        f"The chains did not converge in the node split of {_format_comparisons(comparisons)}, so "
        "its estimates and p-value are unreliable."
    )


def _format_poor_fit(
    residual_deviance: float, data_point_count: int, studies: Sequence[str], has_heterogeneity: bool
) -> str:
    advice = "Check their data, which zero counts can also make fit poorly."
    if not has_heterogeneity:
        advice = f"A common effect's intervals are too narrow: use {Option('effects', 'normal')}."
    return (
        f"The model fits poorly: its residual deviance is {residual_deviance:,.1f} on "
        f"{data_point_count:,} data points, with the largest excess in "
        f"{format_list(map(repr, studies))}. {advice}"
    )


def _format_outliers(studies: Sequence[str], weights: Sequence[float]) -> str:
    names = format_list(
        f"{study!r} (weight {weight:.2f})" for study, weight in zip(studies, weights, strict=True)
    )
    subject, pronoun = ("an outlier", "its") if len(studies) == 1 else ("outliers", "their")
    return (
        f"A fit with t effects marks {names} as {subject}; a typical study has a weight of 1. "
        f"Check {pronoun} data. The estimates of {Option('effects', 't')} give outliers less "
        "weight."
    )


MESSAGES: Catalog = {
    "inconsistent_split": _format_inconsistent_split,
    "split_not_converged": _format_split_not_converged,
    "refit_not_converged": (
        "The chains of the refit with {title} did not converge, so its DIC and the checks that use "
        "it are unreliable."
    ),
    "unrelated_means_fit_better": (
        "The network is inconsistent as a whole: unrelated mean effects, which do not assume that "
        "direct and indirect evidence agree, lower the DIC by {difference:.1f}."
    ),
    "poor_fit": _format_poor_fit,
    "outliers": _format_outliers,
    "tau_equals_prior": (
        "The data carry little information on the between-study SD, so the width of every "
        "interval depends on its prior. Set one from external evidence."
    ),
}
