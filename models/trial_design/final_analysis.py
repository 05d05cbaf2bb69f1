"""The analysis of a completed trial."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..number_format import format_significant, get_exponent
from .arguments import parse_count, parse_number
from .decision import DecisionRule
from .differences import compute_exceedance
from .families import GAMMA, Mixtures
from .mixture_prior import MixturePrior
from .solvers import compute_probit, find_roots
from .specification import MAX_ARM_SIZE, DesignSpecification

_PROBABILITIES = np.array([0.5, 0.025, 0.975])


@dataclass(frozen=True)
class TrialAnalysis:
    """The posterior of a completed trial, and its decision.

    Attributes
    ----------
    success : bool
        Whether `probability` exceeds the threshold.
    probability : float
        The posterior probability of `hypothesis`.
    median, lower, upper : float
        The posterior median and 95% credible interval of treated minus control or, with one arm, of
        the treated value.
    posterior_t, posterior_c : MixturePrior
        Each arm's posterior. With one arm, `posterior_c` is None.
    """

    success: bool
    probability: float
    median: float
    lower: float
    upper: float
    posterior_t: MixturePrior
    posterior_c: MixturePrior | None
    hypothesis: str
    threshold: float

    def __str__(self) -> str:
        subject = "treated minus control" if self.posterior_c else "the treated arm's"
        median, lower, upper = (
            _format_estimate(self, x) for x in (self.median, self.lower, self.upper)
        )
        return (
            f"The trial {'succeeds' if self.success else 'does not succeed'}: P({self.hypothesis}) "
            f"is {self._format_probability()}, and the threshold is {self.threshold:g}. The "
            f"posterior median of {subject} {self.posterior_t.family.quantity} is {median} (95% "
            f"credible interval {lower} to {upper})."
        )

    def _format_probability(self) -> str:
        """Show enough decimals to tell the probability from the threshold."""
        gap = max(abs(self.probability - self.threshold), 1e-9)
        decimals = max(4, 1 - get_exponent(gap))
        return (
            "above 0.9999"
            if self.probability > 0.99995 > self.threshold
            else f"{self.probability:.{decimals}f}"
        )


def _format_estimate(analysis: TrialAnalysis, value: float) -> str:
    width = analysis.upper - analysis.lower
    decimals = 1 - get_exponent(width / 2) if width > 0 else 3
    return format_significant(round(value, decimals), 12)


def analyze_trial(design: DesignSpecification, specified: Mapping[str, Any]) -> TrialAnalysis:
    """Analyze the data in `specified`, which has every keyword of `TrialDesign.analyze`."""
    rule, y_t, y_c = _parse_results(design, dict(specified))
    treated, control = rule.compute_posteriors(np.array(y_t), np.array(y_c))
    probability = float(rule.compute_probability(np.array([y_t]), np.array([y_c]))[0])
    median, lower, upper = (
        _find_difference_quantiles(treated, control)
        if control
        else treated.find_quantiles(_PROBABILITIES)
    ).tolist()
    return TrialAnalysis(
        bool(rule.is_success(probability)),
        probability,
        median,
        lower,
        upper,
        MixturePrior.from_mixture(treated, design.sigma, design.exposure),
        MixturePrior.from_mixture(control, design.sigma, design.exposure) if control else None,
        rule.hypothesis,
        rule.threshold,
    )


def _parse_results(
    design: DesignSpecification, specified: dict[str, Any]
) -> tuple[DecisionRule, float, float]:
    """Return the rule at the sizes analyzed, and the treated and the control statistic."""
    statistic = "events" if design.rule.family.is_discrete else "mean"
    sizes: dict[str, Any] = {"n_t": design.n_t, "n_c": design.n_c}
    statistics = {"t": 0.0, "c": 0.0}
    for arm in "tc" if design.n_c else "t":
        name, time_name = f"n_{arm}", f"time_{arm}"
        if (size := specified.pop(name)) is not None:
            sizes[name] = parse_count(name, size, 1, MAX_ARM_SIZE)
        if design.rule.family is GAMMA and (time := specified.pop(time_name)) is not None:
            sizes[name] = parse_number(time_name, time, 0) / design.rule.patient_information
        key = f"{statistic}_{arm}"
        statistics[arm] = design.parse_statistic(key, specified.pop(key), sizes[name])
    if unused := [name for name, value in specified.items() if value is not None]:
        raise InputError(f"{unused[0]} does not apply to this design", code="inapplicable_option")
    return replace(design.rule, **sizes), statistics["t"], statistics["c"]


def _find_difference_quantiles(treated: Mixtures, control: Mixtures) -> np.ndarray:
    (mean_t, variance_t), (mean_c, variance_c) = (
        treated.compute_moments(),
        control.compute_moments(),
    )
    scale, scores = math.sqrt(variance_t + variance_c), compute_probit(_PROBABILITIES)

    def compute_score(margins: np.ndarray, index: np.ndarray) -> np.ndarray:
        exceedances = np.array([compute_exceedance(treated, control, m) for m in margins])
        return compute_probit(1 - exceedances) - scores[index]

    return find_roots(compute_score, mean_t - mean_c + scale * scores, scale)
