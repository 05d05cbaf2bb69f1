"""The caption of the table of results."""

from collections.abc import Sequence

from ..estimands.absolute_effects import ControlRate
from ..estimands.estimand_sets import EstimandSet
from ..estimands.fits import Fits, get_primary_fit, has_moderators, select_heterogeneous_fits
from ..estimands.marginal_means import has_distinct_marginal_mean
from ..formatting.display import DisplayLabels, format_list, format_percent, get_fit_title
from .effect_distribution import describe_heavy_tails, has_heavy_tails

_MAX_LISTED_TYPICAL_VALUES = 6


def describe_results_table(
    fits: Fits, estimand_sets: Sequence[EstimandSet], control: ControlRate | None, prob: float
) -> str:
    """Return the caption for `build_results_table` with the same arguments."""
    model = get_primary_fit(fits).model
    predictor, measure = model.predictor, model.likelihood.measure
    intervals = f"{format_percent(prob)} credible intervals"
    heterogeneous_fits = select_heterogeneous_fits(fits)
    if heterogeneous_fits and not predictor.time_column:
        intervals += f" (prediction intervals for a new {DisplayLabels.from_model(model).unit})"
    sentences = [f"Posterior medians with {intervals}."]
    if heterogeneous_fits and measure.is_transformed:
        sentences.append(f"SDs are of the {measure.effect_name}.")
    sentences += _describe_residual_fits(fits)
    typical_values = _list_typical_values(estimand_sets[-1])
    if typical_values:
        sentences.append(f"Typical values: {', '.join(typical_values)}.")
    if control and (estimand_sets[-1].model.predictor.terms or not control.is_risk):
        sentences.append(f"Events are at {control}.")
    t_titles = format_list(
        get_fit_title(name) for name, fit in fits.items() if fit.model.distribution.has_unit_weights
    )
    if t_titles and has_distinct_marginal_mean(model) and measure.is_logarithmic:
        sentences.append(f"Under {t_titles}, averages leave out the outermost 0.25%.")
    sentences += [
        describe_heavy_tails(name, fit) for name, fit in fits.items() if has_heavy_tails(fit)
    ]
    return " ".join(sentences)


def _describe_residual_fits(fits: Fits) -> list[str]:
    """Return a sentence on the fits whose heterogeneity is residual, if only some fits' is."""
    heterogeneous_fits = select_heterogeneous_fits(fits)
    titles = [
        get_fit_title(name) for name, fit in heterogeneous_fits.items() if has_moderators(fit)
    ]
    if len(titles) in (0, len(heterogeneous_fits)):
        return []
    return [f"Only with {format_list(titles)} is the heterogeneity residual, given the moderators."]


def _list_typical_values(estimand_set: EstimandSet) -> list[str]:
    """Describe the values of the moderators that `at` does not specify."""
    covariate_space = estimand_set.model.predictor.covariate_space
    unspecified = [
        moderator
        for moderator in covariate_space.moderators.values()
        if moderator.name not in estimand_set.points[0]
    ]
    values = [
        moderator.format_label(moderator.round_value(moderator.typical))
        for moderator in unspecified
        if not moderator.levels
    ]
    if len(values) > _MAX_LISTED_TYPICAL_VALUES:
        values[_MAX_LISTED_TYPICAL_VALUES:] = ["..."]
    has_factor = any(moderator.levels for moderator in unspecified)
    if has_factor and len(covariate_space.covariates) > 1:
        values.append("groups as in the data")
    return values
