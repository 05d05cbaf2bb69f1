"""The primary model's result in sentences: the effect and the heterogeneity."""

from collections.abc import Iterator
from itertools import groupby

from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.predictors.covariates import format_level
from dpzoo.models.results import Fit
from dpzoo.models.summaries import summarize_draws

from ..estimands.absolute_effects import ControlRate
from ..estimands.estimand_sets import (
    EstimandSet,
    ReportedEstimand,
    derive_marginal_estimands,
)
from ..estimands.marginal_means import has_distinct_marginal_mean
from ..estimands.quantities import UNITLESS_MEASURE
from ..formatting.display import (
    DisplayLabels,
    capitalize_first,
    format_effects,
    format_interval,
    format_list,
    format_percent,
    format_probability,
)
from ..formatting.names import ComparisonNames

_MAX_REPORTED_ESTIMANDS = 3
_MAX_REPORTED_LEVELS = 4
_MAX_UNFILTERED_CONTRASTS = 2  # a meta-analysis with more reports only those that exclude the null


class ResultWriter:
    """Describes one fit. Only the first interval that it formats is labelled with its level."""

    def __init__(
        self, fit: Fit, estimands: EstimandSet, control: ControlRate | None, prob: float
    ) -> None:
        self.fit = fit
        self.estimands = estimands
        self.control = control
        self.prob = prob
        self.labels = DisplayLabels.from_model(fit.model)
        self.names = ComparisonNames.from_table(fit.model.table)
        self.is_longitudinal = bool(fit.model.predictor.time_column)
        self._interval_prefix = f"{format_percent(prob)} credible interval "

    def describe_effect(self, fit_title: str) -> str:
        """Return a paragraph on the primary estimands, after the names of the outcome and arms."""
        first_clause, *other_clauses = self._iter_effect_clauses()
        clauses = [f"with {fit_title}, {first_clause}", *other_clauses]
        if self.names.title:
            clauses.insert(0, self.names.title)
        return " ".join(f"{capitalize_first(clause.removesuffix('.'))}." for clause in clauses)

    def describe_heterogeneity(self) -> str:
        """Return a paragraph on the prediction interval, or on why a common effect has none."""
        if not self.fit.model.distribution.has_heterogeneity:
            return self._describe_common_effect()
        if self.is_longitudinal or not self.fit.is_identified("theta_new"):
            return ""
        sentences = [self._describe_prediction_interval()]
        if self.fit.model.predictor.is_nested:
            sentences.append(self._describe_variance_components())
        return " ".join(sentences)

    def _describe_common_effect(self) -> str:
        labels, predictor = self.labels, self.fit.model.predictor
        if predictor.n_units == 1:
            text = (
                f"This is the effect in one {labels.unit}, which cannot show how {labels.units} "
                "differ, so there is no heterogeneity or prediction interval."
            )
        else:
            condition = " given the moderators" if predictor.terms else ""
            text = (
                f"That model assumes the same true {labels.display_name} in every "
                f"{labels.unit}{condition}, so it has no heterogeneity or prediction interval."
            )
        if predictor.n_rows > predictor.n_units:
            text += f" It treats the rows of a {labels.unit} as independent."
        return text

    def _describe_prediction_interval(self) -> str:
        quantity = self.estimands.predictive_estimands[0].quantity
        summary = quantity.summarize_posterior(self.fit, self.prob)
        lower, upper = format_effects(quantity.measure, summary.lower, summary.upper)
        opening = (
            "Given the residual heterogeneity, the" if self.fit.model.predictor.terms else "The"
        )
        new_unit = f"a new {self.labels.unit} {quantity.label}".rstrip()
        sentence = (
            f"{opening} {format_percent(self.prob)} prediction interval for the true "
            f"{self.labels.display_name} in {new_unit} is {lower} to {upper}"
        )
        if quantity.classify_interval(self.fit, self.prob) == "includes":
            sentence += ", so the effect may be in either direction"
        return f"{sentence}."

    def _describe_variance_components(self) -> str:
        posterior = self.fit.posterior
        within_variance = self.fit.model.layout.get_parameter(posterior, "tau_within") ** 2
        between_variance = posterior["pop_sd"] ** 2
        total_variance = between_variance + within_variance
        fraction = summarize_draws(between_variance / total_variance, self.prob)
        return (
            f"Of the variance of true effects, {fraction.median:.0%} ({fraction.lower:.0%} to "
            f"{fraction.upper:.0%}) is between {self.labels.units}, and the rest is within them."
        )

    def _iter_effect_clauses(self) -> Iterator[str]:
        estimands = self.estimands
        overall = estimands.overall_means[:_MAX_REPORTED_ESTIMANDS]
        if estimands.primary_estimands is estimands.overall_means:
            for estimand in overall:
                yield from self._describe_pooled_effect(estimand)
            return
        if self.is_longitudinal:
            yield from self._describe_contrasts(estimands.primary_estimands)
            return
        moderator_count = len(self.fit.model.predictor.covariate_space.moderators)
        reports_levels = (
            moderator_count == 1 and len(estimands.subgroup_means) <= _MAX_REPORTED_LEVELS
        )
        levels = estimands.subgroup_means if reports_levels else []
        if levels and levels[0].is_categorical:
            yield self._describe_levels(levels)
            yield from self._describe_contrasts(estimands.primary_estimands)
        else:
            yield from self._describe_contrasts(estimands.primary_estimands)
            yield self._describe_levels(levels or overall)

    def _format_estimate(self, estimand: ReportedEstimand) -> str:
        """Format the posterior median and credible interval of `estimand`."""
        summary = estimand.quantity.summarize_posterior(self.fit, self.prob)
        prefix, self._interval_prefix = self._interval_prefix, ""
        return format_interval(
            estimand.quantity.measure, summary.median, summary.lower, summary.upper, prefix
        )

    def _describe_direction_probability(self, estimand: ReportedEstimand) -> str:
        """Return a trailing clause on the probability of direction, or "" without a null value."""
        measure = estimand.quantity.measure
        if not measure.is_comparative:
            return ""
        summary = estimand.quantity.summarize_posterior(self.fit, self.prob)
        if summary.median > 0:
            direction, tail_probability = "above", summary.p_greater
        else:
            direction, tail_probability = "below", 1 - summary.p_greater
        return (
            f"; the posterior probability that it is {direction} {measure.null_value} is "
            f"{format_probability(tail_probability)}"
        )

    def _describe_pooled_effect(self, estimand: ReportedEstimand) -> Iterator[str]:
        labels, model = self.labels, self.fit.model
        if self.fit.is_fixed("pop_mean"):
            yield f"the prior fixes the {estimand.title}"
        elif has_distinct_marginal_mean(model):
            effect = f"{labels.display_name} {estimand.quantity.label}".rstrip()
            yield f"the typical {labels.unit}'s {effect} is {self._format_estimate(estimand)}"
            (average,) = derive_marginal_estimands(model, [estimand])
            yield f"averaged over all {labels.units}, it is {self._format_estimate(average)}"
        else:
            is_two_arm = isinstance(model.likelihood, TwoArmLikelihood)
            is_unnamed = is_two_arm and not self.names.comparison
            comparison = ", treated against control," if is_unnamed else ""
            clause = f"the {estimand.title}{comparison} is {self._format_estimate(estimand)}"
            if not self.is_longitudinal:
                clause += self._describe_direction_probability(estimand)
            yield clause
        if self.control:
            change = self.control.summarize_absolute_effect(self.fit, estimand.quantity, self.prob)
            counts = format_effects(UNITLESS_MEASURE, change.median, change.lower, change.upper)
            median, lower, upper = map(_describe_count_change, counts)
            yield f"at {self.control}, that is {median} events ({lower} to {upper})"

    def _describe_levels(self, levels: list[ReportedEstimand]) -> str:
        """Describe the mean effect in each subgroup, or at each value of a covariate."""
        labels = self.labels
        determiner = (
            f"the typical {labels.unit}'s" if has_distinct_marginal_mean(self.fit.model) else "the"
        )
        factor = levels[0].varied_covariate if levels[0].is_categorical else None
        estimates = []
        for level in levels:
            quantity = level.quantity
            condition = (
                f"for {format_level(quantity.at[factor.name])}" if factor else quantity.label
            )
            estimates.append(f"{self._format_estimate(level)} {condition}")
        grouping = f" by {factor.name}" if factor else ""
        return f"{determiner} {labels.display_name}{grouping} is {format_list(estimates)}"

    def _describe_contrasts(self, contrasts: list[ReportedEstimand]) -> Iterator[str]:
        """Describe the slopes and contrasts; of many, only those that exclude the null value."""
        if len(contrasts) == 1:
            yield from self._describe_single_contrast(contrasts[0])
            return
        excluding_null = [
            contrast
            for contrast in contrasts
            if contrast.quantity.classify_interval(self.fit, self.prob) != "includes"
        ]
        max_count = _MAX_REPORTED_ESTIMANDS if self.is_longitudinal else _MAX_UNFILTERED_CONTRASTS
        reported = contrasts
        if len(contrasts) > max_count:
            reported = excluding_null[:_MAX_REPORTED_ESTIMANDS]
        for _, group in groupby(reported, _get_clause_key):
            yield self._describe_contrast_group(list(group))
        measure = contrasts[0].quantity.measure
        if not reported:
            are_subgroups = all(contrast.is_categorical for contrast in contrasts)
            subject = "difference between the groups" if are_subgroups else "slope or difference"
            yield (
                f"no {subject} is clear: each {measure.display_name} has {measure.null_value} in "
                "its credible interval"
            )
        elif len(reported) < len(contrasts):
            verb = "excludes" if len(excluding_null) == 1 else "exclude"
            yield (
                f"in all, {len(excluding_null)} of the {len(contrasts)} credible intervals {verb} "
                f"{measure.null_value}"
            )

    def _describe_single_contrast(self, contrast: ReportedEstimand) -> Iterator[str]:
        clause = self._describe_contrast_group([contrast])
        yield clause + self._describe_direction_probability(contrast)
        if not self.is_longitudinal:
            return
        for average in derive_marginal_estimands(self.fit.model, [contrast]):
            is_collapsible = average.quantity.is_collapsible(self.fit.model)
            estimate = "the same" if is_collapsible else self._format_estimate(average)
            yield f"averaged over {self.labels.units}, it is {estimate}"

    def _describe_contrast_group(self, contrasts: list[ReportedEstimand]) -> str:
        """Describe one slope, or one or more contrasts at the same covariate values."""
        labels, contrast = self.labels, contrasts[0]
        measure = contrast.quantity.measure
        is_conditional = self.is_longitudinal and has_distinct_marginal_mean(self.fit.model)
        prefix = f"within a {labels.unit}, " if is_conditional else ""
        if len(contrasts) > 1:
            estimates = [
                f"{self._format_estimate(item)} for {item.quantity.label}" for item in contrasts
            ]
            return (
                f"{prefix}the {measure.display_name}{contrast.condition_text} is "
                f"{format_list(estimates)}"
            )
        estimate = self._format_estimate(contrast)
        if not contrast.is_slope:
            return f"{prefix}the {contrast.title} is {estimate}"
        if labels.measure.is_logarithmic:
            response = labels.display_name
        else:
            response = labels.effect_name.removeprefix("log ")
        verb = "multiplies" if measure.is_logarithmic else "changes"
        increment = contrast.quantity.label.replace("per", "each", 1)
        return f"{prefix}{increment}{contrast.condition_text} {verb} the {response} by {estimate}"


def _get_clause_key(contrast: ReportedEstimand) -> tuple[str, str]:
    """Return a key that contrasts at the same covariate values share, but slopes do not."""
    return contrast.condition_text, contrast.title if contrast.is_slope else ""


def _describe_count_change(count: str) -> str:
    """Convert the formatted `count` "-8.2" to "8.2 fewer", and "8.2" to "8.2 more"."""
    return f"{count[1:]} fewer" if count.startswith("-") else f"{count} more"
