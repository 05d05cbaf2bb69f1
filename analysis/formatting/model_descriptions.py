"""Descriptions of likelihoods and distributions of effects, for summaries and methods sections."""

from functools import singledispatch
from typing import NamedTuple

from dpzoo.models.likelihoods.arms import ArmLikelihood
from dpzoo.models.likelihoods.base import Likelihood
from dpzoo.models.likelihoods.estimates import EstimateLikelihood
from dpzoo.models.likelihoods.event_visits import BinaryVisitLikelihood, CountVisitLikelihood
from dpzoo.models.likelihoods.network import NetworkLikelihood
from dpzoo.models.likelihoods.normal_visits import NormalVisitLikelihood
from dpzoo.models.likelihoods.selection import SelectionLikelihood
from dpzoo.models.likelihoods.two_arms import TwoArmLikelihood
from dpzoo.models.measures import Measure
from dpzoo.models.number_format import format_significant
from dpzoo.models.random_effects.base import RandomEffects
from dpzoo.models.random_effects.common import CommonEffect
from dpzoo.models.random_effects.dirichlet import DPEffects, MixtureEffects
from dpzoo.models.random_effects.normal import NormalEffects
from dpzoo.models.random_effects.skew_t import SkewTEffects
from dpzoo.models.random_effects.student import StudentTEffects


class LikelihoodDescription(NamedTuple):
    """`data` follows "13 trials, ", and `method` follows "We analysed 13 trials "."""

    data: str
    method: str
    unit_nouns: tuple[str, str] = ("study", "studies")


@singledispatch
def describe_likelihood(likelihood: Likelihood) -> LikelihoodDescription:
    raise NotImplementedError(f"{type(likelihood).__name__} has no description")


@describe_likelihood.register
def _describe_estimates(likelihood: EstimateLikelihood) -> LikelihoodDescription:
    has_errors = bool(likelihood.known_columns)
    errors = "their standard errors taken as known" if has_errors else "one common error SD"
    method = f"in a Bayesian meta-analysis with a normal likelihood and {errors}."
    if likelihood.error_correlation and likelihood.has_known_covariances:
        method += " Where the covariance of two estimates was known, we used it."
    if likelihood.depends_on_rho:
        assumption = f"to have correlation {likelihood.rho:g}" if likelihood.rho else "independent"
        method += (
            f" {'Other sampling' if likelihood.has_known_covariances else 'Sampling'} errors "
            f"within a study were assumed {assumption}."
        )
    return LikelihoodDescription(f"with {'known' if has_errors else 'no'} standard errors", method)


def describe_favoured_results(direction: str, measure: Measure) -> str:
    """Return a phrase such as "an odds ratio above 1"."""
    article = "an" if measure.display_name[0] in "aeiou" else "a"
    side = "above" if direction == "greater" else "below"
    return f"{article} {measure.display_name} {side} {measure.null_value}"


@describe_likelihood.register
def _describe_selection(likelihood: SelectionLikelihood) -> LikelihoodDescription:
    return LikelihoodDescription(
        "under selective publication",
        "in a Bayesian selection model with a normal likelihood. The chance of publication "
        f"favoured {describe_favoured_results(likelihood.direction, likelihood.measure)}, and fell "
        f"at a one-sided p-value of {' and '.join(map(str, likelihood.steps))}. Results describe "
        "the effects before selection.",
    )


@describe_likelihood.register
def _describe_arms(likelihood: ArmLikelihood) -> LikelihoodDescription:
    if likelihood.event_distribution.is_bounded:
        prefix, arm_format = "with events in", "{:,} of {} {}"
    else:
        prefix, arm_format = "with events:", "{:,} in {} person-time among {}"
    arm_totals = [
        arm_format.format(events.sum(), format_significant(size.sum(), 6, ","), arm.noun)
        for arm, (events, size) in zip(likelihood.arms, likelihood.get_counts(), strict=True)
    ]
    return LikelihoodDescription(
        f"{prefix} {' and '.join(arm_totals)}",
        f"in a Bayesian meta-analysis of the {likelihood.measure.effect_name}, with "
        f"the exact {likelihood.event_distribution.name} likelihood. Studies with no events were "
        "included, without a continuity correction.",
    )


@describe_likelihood.register
def _describe_two_arms(likelihood: TwoArmLikelihood) -> LikelihoodDescription:
    data, method, _ = _describe_arms(likelihood)
    return LikelihoodDescription(
        data,
        f"{method} Effects were of treated against control. Each trial's baseline, the mean of its "
        f"arms' {likelihood.event_distribution.measure.effect_name}, was normally distributed.",
        ("trial", "trials"),
    )


@describe_likelihood.register
def _describe_network(likelihood: NetworkLikelihood) -> LikelihoodDescription:
    predictor, measure = likelihood.predictor, likelihood.measure.effect_name
    family = {
        "logit": "the exact binomial likelihood",
        "cloglog": "the exact binomial likelihood and a complementary log-log link",
        "poisson": "the exact Poisson likelihood",
        "normal": "a normal likelihood and standard errors taken as known",
    }[likelihood.family]
    return LikelihoodDescription(
        f"with {predictor.n_rows:,} arms on {len(predictor.treatments)} treatments",
        f"in a Bayesian network meta-analysis of the {measure}, with {family}.",
    )


def _describe_visits(likelihood: Likelihood, data: str, model_name: str) -> LikelihoodDescription:
    return LikelihoodDescription(
        data,
        f"with a Bayesian {model_name}. Each subject had its own coefficients, its effects, for "
        f"these terms: {', '.join(likelihood.predictor.coefs)}.",
        ("subject", "subjects"),
    )


@describe_likelihood.register
def _describe_normal_visits(likelihood: NormalVisitLikelihood) -> LikelihoodDescription:
    data = f"with {len(likelihood.y):,} measurements"
    return _describe_visits(likelihood, data, "linear mixed model with normal errors")


@describe_likelihood.register
def _describe_binary_visits(likelihood: BinaryVisitLikelihood) -> LikelihoodDescription:
    data = f"with the event at {int(likelihood.events.sum()):,} of {len(likelihood.y):,} visits"
    return _describe_visits(likelihood, data, "logistic mixed model")


@describe_likelihood.register
def _describe_count_visits(likelihood: CountVisitLikelihood) -> LikelihoodDescription:
    data = f"with {int(likelihood.y.sum()):,} events over {len(likelihood.y):,} visits"
    return _describe_visits(likelihood, data, "negative binomial mixed model with a log link")


@singledispatch
def describe_effects(effects: RandomEffects) -> str:
    """Return a sentence on G for a methods section."""
    raise NotImplementedError(f"{type(effects).__name__} has no description")


@describe_effects.register
def _describe_normal(effects: NormalEffects) -> str:
    return "In the normal model, the random effects followed a normal distribution."


@describe_effects.register
def _describe_student_t(effects: StudentTEffects) -> str:
    df = effects.priors["df"]
    return (
        "In the t model, the random effects followed Student's t distribution with "
        f"{df if df.is_fixed else 'unknown'} degrees of freedom."
    )


@describe_effects.register
def _describe_skew_t(effects: SkewTEffects) -> str:
    df, skew = effects.priors["df"], effects.priors["skew"]
    return (
        "In the skew-t model, the random effects followed Azzalini's skew-t distribution, "
        f"parameterised by its mean and SD, with {df if df.is_fixed else 'unknown'} degrees of "
        f"freedom and {f'skewness parameter {skew}' if skew.is_fixed else 'unknown skewness'}."
    )


@describe_effects.register
def _describe_common(effects: CommonEffect) -> str:
    return "In the common-effect model, the true effect did not vary at random between studies."


@describe_effects.register
def _describe_dp(effects: DPEffects) -> str:
    return (
        "In the DP model, the distribution of random effects had a Dirichlet process prior with a "
        f"normal base measure{effects.truncation_suffix}."
    )


@describe_effects.register
def _describe_mixture(effects: MixtureEffects) -> str:
    return (
        "In the mixture model, the random effects followed a Dirichlet process mixture of normal "
        f"distributions with a common variance{effects.truncation_suffix}."
    )
