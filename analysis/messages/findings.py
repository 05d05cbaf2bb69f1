"""The wording of the warnings that accompany the findings."""

from functools import partial

from dpzoo.models.messages import Option
from dpzoo.models.number_format import format_significant

from . import Catalog


def _format_dp_with_fixed_terms(unit: str, se_ratio: float, is_severe: bool) -> str:
    risk = "do not trust the DP's credible intervals" if is_severe else "the risk is small"
    return (
        "With fixed terms, a DP posterior can concentrate on wrong coefficients: those at which "
        f"precisely estimated effects tie. Here a {unit}'s standard error is "
        f"{format_significant(se_ratio, 2)} times the between-{unit} SD, so {risk}. Use "
        f"{Option('effects', 'mixture')}, which has no ties."
    )


def _format_dependence(
    cause: str, preposition: str, estimand: str, setting: str, others: str, **fields: str
) -> str:
    text = (
        f"The conclusion depends on {cause.format(**fields)}: {preposition} {setting}, the "
        f"{estimand} is {fields['estimate']}, and its credible interval {fields['conclusion']}."
    )
    return f"{text} It also changes {preposition} {others}." if others else text


MESSAGES: Catalog = {
    "depends_on_unit": partial(_format_dependence, "one {unit}", "without"),
    "depends_on_prior": partial(_format_dependence, "the priors", "with"),
    "depends_on_rho": partial(_format_dependence, "the correlation within a study", "with"),
    "influential_unit": (
        "Leaving out {units} moves the pooled {measure} by more than its standard error."
    ),
    "dp_with_fixed_terms": _format_dp_with_fixed_terms,
    "common_effect_rejected": (
        "The {units} differ by more than chance (Cochran's Q is {q:,.1f} on {df:,} df, p < 0.05), "
        "so a common effect fits poorly, and its interval is too narrow for the mean effect."
    ),
    "mean_equals_prior": (
        "The data carry almost no information on the pooled effect: its posterior is the prior."
    ),
    "prior_dominates_mean": "The prior on mu0 has more weight than the data in the pooled effect.",
    "tau_confounded_with_sigma": (
        "Without standard errors, only clusters distinguish the between-study SD from sigma. "
        "Unless they are well separated, the heterogeneity and the study effects depend on the "
        "prior."
    ),
    "tau_equals_prior": (
        "The data carry little information on tau, so the between-{unit} SD and the prediction "
        "interval depend largely on its prior."
    ),
    "borderline_interval": (
        "The credible interval for the {estimand} ends within Monte Carlo error of {null_value}: "
        "another seed may change the conclusion."
    ),
    # The modules that run these checks supply the text.
    "model_check": "{message}",
    "secondary_check": "{message}",
    "extrapolation": "{message}",
    "step_failed": "{message}",
}
