"""The wording of the diagnostics of the change-point models."""

from dpzoo.models.messages import Option

from . import Catalog


def _format_dp_omitted(is_discrete: bool) -> str:
    text = (
        "The DP on the data is left out: ties are too common for its closed form, and its full "
        "likelihood is too expensive to compute."
    )
    return text if is_discrete else f"{text} A small, fixed alpha may help."


def _format_autocorrelation(autocorrelation: float) -> str:
    return (
        "The models assume independent noise, but neighbouring residuals have correlation "
        f"{autocorrelation:z.2f}. There may be a trend, serial dependence or more changes "
        f"({Option('segments')}), and the evidence here is then overstated."
    )


MESSAGES: Catalog = {
    "dp_omitted": _format_dp_omitted,
    "dp_segments_omitted": "The DP's segments are left out: {reason}.",
    "closed_form_error": (
        "The DP on the data attributes every tie to its urn and none to rounding, which may lower "
        "its log likelihoods by up to about {max_error:.2g}."
    ),
    "segment_limit_reached": (
        "{max_segments} segments, the most allowed, are plausible: there may be more."
    ),
    "short_segment": "A change sets apart only one or two values, which may be outliers.",
    "sigma_too_small": (
        "sigma is fixed at {sigma}, but the residuals have SD {residual_sd:.3g}, so noise can be "
        "mistaken for a change."
    ),
    "overdispersion_too_small": (
        "overdispersion is fixed at {overdispersion}, but the variance is {variance_ratio:.3g} "
        "times as large, so noise can be mistaken for a change."
    ),
    "no_rank_evidence": (
        "The ranks show no change in the spread, and outliers can be mistaken for one."
    ),
    "autocorrelation": _format_autocorrelation,
}
