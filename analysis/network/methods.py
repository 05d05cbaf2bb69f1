"""Paragraphs for the methods section of a paper on a network."""

from collections.abc import Iterator

from dpzoo.models import __version__
from dpzoo.models.network.accessors import get_likelihood

from ..formatting.display import describe_roles, format_list, format_percent, get_fit_title
from ..messages.network_checks import MULTI_ARM_SPLIT_TEXT
from ..messages.reading import describe_schema
from ..reports.methods import describe_priors, describe_sampling
from .analysis import NetworkAnalysis
from .checks import (
    MIN_DIC_DIFFERENCE,
    OUTLIER_FAMILYWISE_LEVEL,
    POOR_FIT_LEVEL,
    SPLIT_FAMILYWISE_LEVEL,
)
from .sentences import describe_frequentist_omissions, format_study_count

_BINOMIAL = "Each arm's events had a binomial likelihood with"
_NO_CORRECTION = "so zero counts needed no correction"
_LIKELIHOODS = {
    "logit": f"{_BINOMIAL} a logit link, {_NO_CORRECTION}.",
    "cloglog": f"{_BINOMIAL} a complementary log-log link and the log of the follow-up as an "
    f"offset, {_NO_CORRECTION}.",
    "poisson": "Each arm's events had a Poisson likelihood with a log link and the log of the "
    f"person-time as an offset, {_NO_CORRECTION}.",
    "normal": "Each arm's mean had a normal likelihood, with its standard error taken as known.",
}
_CONTRAST_LIKELIHOOD = (
    "Each study's contrasts had a multivariate normal likelihood, with their standard errors and "
    "the covariance from a shared arm taken as known."
)
_EFFECTS = {
    "normal": "Normal effects let each contrast vary between studies with one SD, tau, for all "
    "comparisons, and with a correlation of 0.5 between the contrasts of a multi-arm study.",
    "t": "With t effects, a study's contrasts have a multivariate t distribution with SD tau and "
    "correlation 0.5, which gives an outlying study less weight. They estimate the effect in a "
    "typical study, which differs from the mean if the effects are skewed.",
    "common": "A common effect takes each contrast to be the same in every study.",
}


def describe_methods(analysis: NetworkAnalysis) -> Iterator[str]:
    """Yield paragraphs on the models, priors, estimands, checks and software."""
    yield " ".join(_describe_models(analysis))
    if reading := describe_schema(analysis.model.table.schema):
        yield reading
    priors = " ".join(describe_priors(analysis.fits))
    yield f"{priors} The prior on d is that of every contrast, and nu is a study's baseline."
    yield " ".join(_describe_estimands(analysis))
    yield " ".join(_describe_checks(analysis))
    yield f"The analysis used dpzoo {__version__}. {describe_sampling(analysis.fits)}"


def _describe_models(analysis: NetworkAnalysis) -> Iterator[str]:
    model, fits = analysis.model, analysis.fits
    likelihood = get_likelihood(model)
    yield (
        f"We analysed {format_study_count(model.n_units)} of {len(analysis.treatments)} treatments "
        f"in a Bayesian network meta-analysis of the {analysis.measure.display_name}, assuming "
        "consistency between direct and indirect evidence."
    )
    yield _CONTRAST_LIKELIHOOD if analysis.has_contrast_data else _LIKELIHOODS[likelihood.family]
    if likelihood.measure_key == "smd" and "sd" in model.table.columns:
        yield "Means were divided by their study's pooled SD, with Hedges' correction."
    yield "The studies' baselines were independent, so treatments are compared only within studies."
    if model.predictor.terms:
        yield (
            f'The study-level covariates had the formula "{model.predictor.options["fixed"]}", '
            f"with one interaction shared by every treatment against {analysis.reference}."
        )
    if len(fits) > 1:
        yield describe_roles(list(fits))
    yield from dict.fromkeys(_EFFECTS[fit.model.effects] for fit in fits.values())


def _describe_estimands(analysis: NetworkAnalysis) -> Iterator[str]:
    yield (
        f"Estimates are posterior medians with {format_percent(analysis.prob)} equal-tailed "
        "credible intervals."
    )
    if analysis.model.distribution.has_heterogeneity:
        yield "A prediction interval is for the true effect in a new study."
    if risk := analysis.reference_risk:
        yield f"Absolute {risk.noun}s apply the ratios to {risk.describe_risk(analysis.reference)}."
    if analysis.better:
        yield (
            f"We ranked the treatments in each posterior draw, with {analysis.better} values as "
            "better, and report the surface under the cumulative ranking curve (SUCRA)."
        )
    if frequentist := analysis.frequentist:
        heterogeneity = "the generalised DerSimonian-Laird estimate of tau"
        if analysis.frequentist_effects == "common":
            heterogeneity = "a common effect"
        yield (
            "The frequentist estimates, Q and I² are from weighted least squares on normal "
            f"approximations, with {heterogeneity}."
        )
        if count := len(frequentist.corrected_studies):
            yield f"For those alone, 0.5 was added to the counts of {format_study_count(count)}."
        if omissions := describe_frequentist_omissions(frequentist):
            yield omissions


def _describe_checks(analysis: NetworkAnalysis) -> Iterator[str]:
    if analysis.node_splits is not None and len(analysis.node_splits):
        yield (
            "We split the direct from the indirect evidence for every comparison that has both "
            "from independent studies, in a refit of the primary model. A split's p-value is twice "
            "the smaller posterior probability of the two signs of their difference; we took one "
            f"below {SPLIT_FAMILYWISE_LEVEL:.2f} after Holm's adjustment as evidence of "
            "inconsistency."
        )
        if analysis.geometry.arm_counts.max() > 2:
            yield MULTI_ARM_SPLIT_TEXT
    if analysis.unrelated_means:
        yield (
            "We fitted unrelated mean effects, and took a deviance information criterion (DIC) "
            f"lower by over {MIN_DIC_DIFFERENCE:g} as evidence of inconsistency."
        )
    yield (
        "We judged fit by the posterior mean residual deviance against the number of data points, "
        f"with an approximate chi-squared test at {format_percent(POOR_FIT_LEVEL)}."
    )
    if titles := [
        get_fit_title(name) for name in analysis.compared_fits.keys() - analysis.fits.keys()
    ]:
        yield f"To compare DICs, we refitted the model with {format_list(sorted(titles))}."
    if analysis.weights is not None:
        yield (
            "A study was an outlier if its weight under t effects was improbably low, at "
            f"{format_percent(OUTLIER_FAMILYWISE_LEVEL)} after Bonferroni correction."
        )
    if analysis.prior_refits:
        yield f"We refitted the model with {len(analysis.prior_refits) - 1} other priors on tau."
