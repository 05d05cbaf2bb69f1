"""A design's validated settings, and the checks of the true values that it is evaluated at."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arguments import reject_argument
from ..errors import InputError, suggest_name
from .arguments import parse_count, parse_number, parse_patient_scale, parse_values
from .assurance import EffectDistribution, parse_effect
from .decision import DecisionRule
from .families import BETA, FAMILIES_BY_OUTCOME, GAMMA, NORMAL, ConjugateFamily
from .mixture_prior import MixturePrior, convert_to_prior

MAX_ARM_SIZE = 1_000_000
MAX_EXPECTED_EVENTS = 2_000_000
MAX_THRESHOLD = 0.999999
_MAX_STANDARD_ERRORS = 1e9  # the distance of a mean from 0, beyond which it loses its precision
_SIGNS = {"greater": 1, "less": -1}


class DesignSpecification:
    """The arguments of `TrialDesign`, with defaults filled in."""

    def __init__(
        self,
        n_t: int,
        n_c: int = 0,
        prior_t: MixturePrior | str | None = None,
        prior_c: MixturePrior | str | None = None,
        threshold: float = 0.975,
        direction: str = "greater",
        margin: float = 0.0,
        *,
        outcome: str | None = None,
        sigma: float | None = None,
        exposure: float | None = None,
    ) -> None:
        n_t, n_c = (
            parse_count("n_t", n_t, 1, MAX_ARM_SIZE),
            parse_count("n_c", n_c, 0, MAX_ARM_SIZE),
        )
        priors = {
            name: convert_to_prior(name, prior)
            for name, prior in {"prior_t": prior_t, "prior_c": prior_c}.items()
            if prior is not None
        }
        family = _select_family(priors, outcome, sigma, exposure)
        sigma = _resolve_scale("sigma", sigma, priors, family)
        exposure = _resolve_scale("exposure", exposure, priors, family)
        vague = MixturePrior.create_vague(family, sigma, exposure)
        self.prior_t = priors.get("prior_t", vague).with_patient_scale(sigma, exposure)
        self.prior_c = None
        if n_c or "prior_c" in priors:
            self.prior_c = priors.get("prior_c", vague).with_patient_scale(sigma, exposure)
        if not isinstance(direction, str) or direction not in _SIGNS:
            reject_argument("direction", "'greater' or 'less'", direction)
        if not 0.5 <= parse_number("threshold", threshold) <= MAX_THRESHOLD:
            expected = f"a posterior probability from 0.5 to {MAX_THRESHOLD}, such as 0.975"
            reject_argument("threshold", expected, threshold)
        self.rule = DecisionRule(
            self.prior_t.mixture,
            self.prior_c.mixture if self.prior_c else None,
            n_t,
            n_c,
            vague.patient_information,
            _parse_margin(margin, family, self.prior_c is not None),
            _SIGNS[direction],
            float(threshold),
        )
        self.n_t, self.n_c, self.direction = n_t, n_c, direction
        self.threshold, self.margin = self.rule.threshold, self.rule.margin
        self.outcome, self.sigma, self.exposure = family.outcome, sigma, exposure

    @property
    def arguments(self) -> dict[str, Any]:
        names = ("n_t", "n_c", "prior_t", "prior_c", "threshold", "direction", "margin")
        return {name: getattr(self, name) for name in (*names, "outcome", "sigma", "exposure")}

    @property
    def is_borrowing(self) -> bool:
        """Whether a component of either prior is worth more than two patients."""
        return any(prior and prior.informative_part for prior in (self.prior_t, self.prior_c))

    def parse_true_values(self, name: str, value: Any) -> np.ndarray:
        """Validate true proportions, rates or means."""
        family, information = (
            self.rule.family,
            max(self.rule.information_t, self.rule.information_c),
        )
        values = parse_values(name, value, *family.support)
        if family is GAMMA and values.max() * information > MAX_EXPECTED_EVENTS:
            raise InputError(
                f"{name} of {values.max():g} gives an arm {values.max() * information:,.0f} "
                f"expected events, and the limit is {MAX_EXPECTED_EVENTS:,}",
                code="design_too_large",
            )
        if family is NORMAL and np.abs(values).max() * information**0.5 > _MAX_STANDARD_ERRORS:
            expected = f"within {_MAX_STANDARD_ERRORS:g} standard errors of 0"
            reject_argument(name, expected, float(np.abs(values).max()))
        return values

    def parse_control_values(self, name: str, value: Any) -> np.ndarray:
        """Validate a value that two arms require and one arm rejects. With one arm it is 0."""
        if self.prior_c is not None:
            return self.parse_true_values(name, value)
        if value is not None:
            raise InputError(
                f"{name} does not apply: the design has one arm, which is compared with margin",
                code="inapplicable_option",
            )
        return np.zeros(())

    def parse_control_range(self, value: Any) -> tuple[float, float]:
        ends = self.parse_control_values("control_range", value)
        if ends.shape != (2,) or ends[0] > ends[1]:
            reject_argument("control_range", "a lower and an upper value", ends.tolist())
        return float(ends[0]), float(ends[1])

    def parse_statistic(self, name: str, value: Any, size: int) -> float:
        """Validate the observed events or mean of an arm with `size` patients."""
        if not size:
            reject_argument(name, "None, since the design has no controls", value)
        if not self.rule.family.is_discrete:
            return require_scalar(name, self.parse_true_values(name, value))
        max_events = size if self.rule.family is BETA else 2 * MAX_EXPECTED_EVENTS
        return parse_count(name, value, 0, max_events)

    def parse_effect(self, effect: Any, at: Mapping[str, Any] | None = None) -> EffectDistribution:
        """Validate a trace or a prior as the distribution of this design's effect."""
        return parse_effect(effect, self.rule.family, self.prior_c is not None, self.sigma, at)

    def require_alternative(self, treated: np.ndarray, true_c: float, target: float) -> None:
        """Raise `InputError` unless more than the fraction `target` of the equally probable
        `treated` values are beyond the margin. That fraction is the limit of an infinite trial."""
        rounding_error = 1e-12 * (abs(true_c) + abs(self.margin))
        limit = np.mean(self.rule.sign * (treated - true_c - self.margin) > rounding_error)
        if limit > target:
            return
        hypothesis = self.rule.hypothesis
        raise InputError(
            f"assurance of {target:g} is too high: under effect, P({hypothesis}) is {limit:.3f}, "
            "and any success beyond that is a false positive"
            if len(treated) > 1
            else f"true_t of {treated[0]:g} does not satisfy {hypothesis}, as success requires; "
            f"check it, margin and direction (now {self.direction!r})",
            code="unreachable_target",
        )


def require_scalar(name: str, values: np.ndarray) -> float:
    if values.ndim:
        reject_argument(name, "one number", values.tolist())
    return float(values)


def _select_family(
    priors: dict[str, MixturePrior], outcome: Any, sigma: Any, exposure: Any
) -> ConjugateFamily:
    outcomes = {name: prior.outcome for name, prior in priors.items()}
    if outcome is not None:
        if not isinstance(outcome, str) or outcome not in FAMILIES_BY_OUTCOME:
            hint = suggest_name(outcome, FAMILIES_BY_OUTCOME)
            raise InputError(f"unknown outcome {outcome!r}; {hint}", code="unknown_outcome")
        outcomes["outcome"] = outcome
    if len(set(outcomes.values())) > 1:
        listed = ", ".join(f"{name} is {value}" for name, value in outcomes.items())
        raise InputError(f"the outcomes differ: {listed}", code="conflicting_outcomes")
    if outcomes:
        return FAMILIES_BY_OUTCOME[outcomes.popitem()[1]]
    return NORMAL if sigma is not None else GAMMA if exposure is not None else BETA


def _resolve_scale(
    name: str, value: Any, priors: dict[str, MixturePrior], family: ConjugateFamily
) -> float | None:
    """Return the design's `sigma` or `exposure`, which defaults to its priors'."""
    if value is not None:
        return parse_patient_scale(name, value, family)
    values = {getattr(prior, name) for prior in priors.values()} - {None}
    if len(values) > 1:
        raise InputError(
            f"prior_t and prior_c differ in {name}, so give the design's own",
            code="conflicting_scales",
        )
    return values.pop() if values else None


def _parse_margin(margin: Any, family: ConjugateFamily, has_control: bool) -> float:
    low, high = family.support
    if has_control:
        return parse_number("margin", margin, -high, high)
    if not low < parse_number("margin", margin) < high:
        raise InputError(
            f"with one arm, margin is the {family.quantity} to compare with, and cannot be "
            f"{margin:g}; for two arms give n_c",
            code="invalid_margin",
        )
    return float(margin)
