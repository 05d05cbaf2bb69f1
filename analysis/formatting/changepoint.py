"""The text of a single change-point analysis: the conclusion and the DP priors' influence."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dpzoo.models.changepoint.posterior import ChangePosterior
from dpzoo.models.changepoint.single_change import ChangePoint, ChangePosteriors
from dpzoo.models.messages import Option
from dpzoo.models.number_format import format_significant
from dpzoo.models.partition_posteriors.variants import MODEL_VARIANTS

from .display import capitalize_first, format_probability
from .output import format_text_table, wrap_paragraph

# The smallest difference between two log Bayes factors that is reported.
MIN_NOTABLE_LOG_RATIO = math.log(3)
PROBABLE_THRESHOLD, CLEAR_THRESHOLD = 0.75, 0.95
NOISE_ASSUMPTIONS = {
    "normal": "normal noise with one SD",
    "spread": "normal noise whose SD may change too",
    "count": "counts that are Poisson or more variable",
}


def format_exponential(log_value: float) -> str:
    """Format exp(log_value) to two significant digits, even outside the float range."""
    if abs(log_value) < math.log(1e4):
        return f"{float(f'{math.exp(log_value):.2g}'):g}"
    exponent = math.floor(log_value / math.log(10) - math.log10(0.995))
    return f"{math.exp(log_value - exponent * math.log(10)):.1f}e{exponent:+03d}"


def format_conclusion(fit: ChangePosteriors) -> str:
    """State the conclusion of the parametric model, since the DPs' priors can dominate theirs."""
    posterior, model = fit.parametric, fit.model
    p_change, c, quantity = posterior.p_change, posterior.mode, model.family.tested_quantity
    favored = "a change" if posterior.log_bayes_factor < 0 else "no change"
    evidence = (
        f"under the parametric model the probability of a change in {quantity} is "
        f"{format_probability(p_change)}, and the Bayes factor is "
        f"{format_exponential(abs(posterior.log_bayes_factor))} in favour of {favored}."
    )
    interval = f"95% interval {format_change_interval(model, posterior.interval())}"
    location = (
        f"{model.label(c)} (c = {c}, probability "
        f"{format_probability(posterior.position[c])}; {interval})"
    )
    sentence = capitalize_first(evidence)
    if p_change >= PROBABLE_THRESHOLD:
        article = "A" if p_change >= CLEAR_THRESHOLD else "Probably a"
        moments = format_segment_moments(model, [c])
        return f"{article} change after {location}, where {moments}. {sentence}"
    rank_posterior = model.rank_spread_posterior
    if (
        rank_posterior
        and rank_posterior.p_change > max(p_change, 0.5)
        and not model.family.has_segment_sigma
    ):
        after = model.label(rank_posterior.mode)
        return f"The spread may change after {after}: try {Option('family', 'spread')}. {sentence}"
    if p_change < 1 - PROBABLE_THRESHOLD:
        return f"No sign of a change in {quantity}: {evidence.replace(f' in {quantity}', '')}"
    return (
        f"The data do not settle whether there is a change: {evidence} If there is one, it most "
        f"probably comes after {location}."
    )


def format_segment_moments(model: ChangePoint, changes: Sequence[int]) -> str:
    """Format the sequence of segment means, and of segment SDs if the family lets them differ."""
    y = model.series.y
    segments = np.split(y, list(changes))
    digits = 4 + max(0, int(math.log10(max(abs(y.mean()) / model.series.scale, 1))))

    def format_sequence(values: list[float], digits: int) -> str:
        return " to ".join(format_significant(value, digits) for value in values)

    text = (
        f"the average goes from {format_sequence([segment.mean() for segment in segments], digits)}"
    )
    if model.family.has_segment_sigma:
        sds = [segment.std(ddof=min(len(segment) - 1, 1)) for segment in segments]
        return f"the SD goes from {format_sequence(sds, 3)} and {text}"
    return text


def format_assumptions(model: ChangePoint) -> str:
    """State which parameters were tested for a change, and the assumptions on the noise."""
    family, rank_posterior = model.family, model.rank_spread_posterior
    assumption = NOISE_ASSUMPTIONS[family.name]
    text = f"Tested: a change in {family.tested_quantity}, assuming independent {assumption}"
    text += f" ({Option('family', family.name)})."
    if family.is_discrete:
        return f"{text} If the values are measurements, use {Option('family', 'normal')}."
    if rank_posterior:
        rank_probability = format_probability(rank_posterior.p_change)
        return f"{text} Judged by ranks, a change in the spread has probability {rank_probability}."
    return text


def format_change_interval(model: ChangePoint, bounds: tuple[int, int]) -> str:
    return " to ".join(map(model.label if "time" in model.table.columns else str, bounds))


def _describe_disagreement(
    posterior: ChangePosterior, parametric: ChangePosterior, model: ChangePoint
) -> str:
    """Describe how `posterior` differs from `parametric`; empty if they agree."""
    favors_change = posterior.p_change > 0.5
    if _conclusions_differ(posterior, parametric):
        conclusion = (
            f"a change after {model.label(posterior.mode)}" if favors_change else "no change"
        )
        return f"favours {conclusion}, unlike the parametric model"
    if favors_change and np.abs(posterior.position - parametric.position).sum() > 1:
        if posterior.mode == parametric.mode:
            return "spreads the change over other positions"
        return f"moves the change to after {model.label(posterior.mode)}"
    return ""


def describe_dp_influence(fit: ChangePosteriors) -> tuple[bool, str]:
    """Return whether the DP on the data disagrees with the parametric model, and an explanation."""
    parametric, dp = fit.parametric, fit.dp
    log_k = fit.model.dp_splits.log_factor
    k_only = ChangePosterior(parametric.log_prior, log_k)
    log_ratio = parametric.log_bayes_factor - dp.log_bayes_factor
    disagreement = _describe_disagreement(dp, parametric, fit.model)
    if disagreement:
        if fit.model.series.tie_count and not (
            dp.p_change > 0.5 and _favors_change_when_shuffled(fit.model)
        ):
            return (
                True,
                f"Where the tied values fall drives the DP on the data, which {disagreement}.",
            )
        return True, (
            f"The factor k, and not the data, drives the DP on the data, which {disagreement}. "
            "k is the DP's probability of no ties. It favours even splits, and by itself gives a "
            f"Bayes factor of {format_exponential(-k_only.log_bayes_factor)} for a change."
        )
    ratio = format_exponential(abs(log_ratio))
    if log_ratio > max(MIN_NOTABLE_LOG_RATIO, abs(parametric.log_bayes_factor)):
        return False, (
            "The DP on the data agrees, but the factor k, and not the data, drives its Bayes "
            f"factor: its probabilities of ties add a factor of {ratio} for a change."
        )
    if abs(log_ratio) > MIN_NOTABLE_LOG_RATIO:
        return False, (
            f"The DP on the data agrees. Its probabilities of ties add a factor of "
            f"{ratio} {'for' if log_ratio > 0 else 'against'} a change."
        )
    return False, "The DP on the data agrees, and its prior has little effect."


def _favors_change_when_shuffled(model: ChangePoint) -> bool:
    """Check whether the DP inflates the evidence for a change in a random permutation of `y`.

    This distinguishes the effect of k from ties that show a real difference between the two sides.
    """
    y = np.random.default_rng(0).permutation(model.series.y)
    shuffled = ChangePoint(y, model.priors, family=model.family.name, resolution=model.resolution)
    parametric, dp = (shuffled.posterior(name).log_bayes_factor for name in ("parametric", "dp"))
    return not dp > parametric - MIN_NOTABLE_LOG_RATIO


def _conclusions_differ(posterior: ChangePosterior, parametric: ChangePosterior) -> bool:
    """Check whether the probabilities of a change straddle 0.5 and differ by more than 0.1."""
    p, q = posterior.p_change, parametric.p_change
    return (p > 0.5) != (q > 0.5) and abs(p - q) > 0.1


def describe_second_stage_influence(fit: ChangePosteriors) -> tuple[bool, str]:
    """Return whether the second-stage DP disagrees with the parametric model, and an explanation.

    The two have the same likelihood, so any difference is due to the prior.
    """
    posterior = fit.hierarchical_dp
    disagreement = _describe_disagreement(posterior, fit.parametric, fit.model)
    if not disagreement:
        return False, "The second-stage DP agrees."
    c, n = fit.parametric.mode, fit.model.series.n
    log_prior_ratio = posterior.log_prior[1] - posterior.log_prior[c]
    text = (
        f"The second-stage DP {disagreement}. That is its prior and not the data: it "
        f"gives any change a probability of {posterior.prior_p_change:.2g}"
    )
    endpoint_text = (
        f", and makes c = 1 or {n - 1} more probable than c = {c} by a factor of "
        f"{format_exponential(log_prior_ratio)}."
    )
    return True, text + (endpoint_text if log_prior_ratio > MIN_NOTABLE_LOG_RATIO else ".")


def build_comparison_table(fit: ChangePosteriors) -> pd.DataFrame:
    """Build a table of formatted summaries, with one row per model."""
    rows = [
        {
            "model": MODEL_VARIANTS[name].title,
            "P(change)": format_probability(posterior.p_change),
            "prior": f"{posterior.prior_p_change:.2g}",
            "B01": format_exponential(posterior.log_bayes_factor),
            "if so, after": fit.model.label(posterior.mode),
            "95% interval": format_change_interval(fit.model, posterior.interval()),
        }
        for name, posterior in fit.available_posteriors.items()
    ]
    return pd.DataFrame(rows)


def format_model_comparison(fit: ChangePosteriors) -> str:
    """Format the table of the three single-change models, and the causes of their differences."""
    remarks = [describe_dp_influence(fit)] if fit.dp.available else []
    remarks.append(describe_second_stage_influence(fit))
    remarks += [(False, str(note)) for note in (*fit.model.table.notes, *fit.model.diagnostics)]
    lines = [
        format_text_table(build_comparison_table(fit)),
        "B01 is the Bayes factor for no change against a change.",
        "",
        *(wrap_paragraph(text, "! " if is_warning else "* ") for is_warning, text in remarks),
    ]
    return "\n".join(lines)
