"""Assurance: power averaged over a distribution of the treatment's effect."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arguments import reject_argument
from ..errors import InputError
from ..likelihoods.two_arms import COMPARISONS
from ..measures import MEASURES
from ..messages import Diagnostic
from ..numerics import compute_invlogit
from ..traces.conversion import ensure_fit
from .boundaries import Boundary
from .families import BETA, GAMMA, NORMAL, ConjugateFamily
from .mixture_prior import MixturePrior, convert_to_prior
from .predictive import compute_predictive_quantiles, is_trace, list_model_notes
from .solvers import interpolate_adaptively

# Power is monotone in the effect, so the midpoint rule errs by at most 1 / (2 NODE_COUNT).
NODE_COUNT = 8192
_PROBABILITIES = (np.arange(NODE_COUNT) + 0.5) / NODE_COUNT
# Denser in the tails, where the quantiles change fastest.
_KNOTS = np.unique(
    np.rint((NODE_COUNT - 1) * compute_invlogit(np.linspace(-10, 10, 41))).astype(int)
)
_INTERPOLATION_TOLERANCE = 1e-4

type EffectOperation = Callable[[Any, Any], Any]


def _ignore_control(control: Any, effect: Any) -> Any:
    return effect


# For each outcome, how each measure turns the control arm's value into the treated arm's.
_TWO_ARM_OPERATIONS: dict[ConjugateFamily, dict[str, EffectOperation]] = {
    BETA: {key: COMPARISONS[key].apply_effect for key in ("or", "rr", "rd")},
    GAMMA: {"irr": np.multiply, "hr": np.multiply},
    NORMAL: {"md": np.add, "smd": np.add, "effect": np.add, "rom": np.multiply},
}
_ONE_ARM_OPERATIONS: dict[ConjugateFamily, dict[str, EffectOperation]] = {
    BETA: {"proportion": _ignore_control},
    GAMMA: {"rate": _ignore_control},
    NORMAL: dict.fromkeys(("mean", "effect"), _ignore_control),
}


class EffectDistribution(NamedTuple):
    """Equally probable values of an effect, in increasing order."""

    values: np.ndarray
    apply_effect: EffectOperation
    family: ConjugateFamily
    description: str
    diagnostics: tuple[Diagnostic, ...] = ()

    def compute_treated_values(self, true_c: float) -> np.ndarray:
        """A risk that a ratio or a difference would put outside its range is at the limit."""
        return np.sort(np.clip(self.apply_effect(true_c, self.values), *self.family.support))


def parse_effect(
    effect: Any,
    family: ConjugateFamily,
    has_control: bool,
    sigma: float | None,
    at: Mapping[str, Any] | None = None,
) -> EffectDistribution:
    """Convert a trace, or a prior of the difference (with one arm, of the treated value)."""
    if isinstance(effect, EffectDistribution):
        return effect
    if isinstance(effect, str | MixturePrior):
        prior = convert_to_prior("effect", effect)
        if at is not None:
            raise InputError("at applies only if effect is a trace", code="inapplicable_option")
        if prior.family is not (NORMAL if has_control else family):
            expected = (
                "a normal prior of the difference" if has_control else f"a {family.name} prior"
            )
            reject_argument("effect", f"a trace or {expected}", str(prior))
        subject = "a difference" if has_control else f"a true {family.quantity}"
        values = prior.mixture.find_quantiles(_PROBABILITIES)
        return EffectDistribution(values, np.add, family, f"{subject} of {prior}")
    if not is_trace(effect):
        reject_argument(
            "effect", "a meta-analysis's trace, or a prior such as 'normal(1, 2)'", effect
        )
    fit = ensure_fit(effect)
    fit.require_unmodified()
    measure = fit.model.likelihood.measure
    operations = (_TWO_ARM_OPERATIONS if has_control else _ONE_ARM_OPERATIONS)[family]
    keys = {MEASURES[key].display_name: key for key in operations}
    if measure.display_name not in keys:
        raise InputError(
            f"effect is a meta-analysis of the measure {measure.display_name!r}, but a design with "
            f"{'two arms' if has_control else 'one arm'} and a {family.outcome} outcome needs "
            f"{' or '.join(map(repr, keys))}",
            code="incompatible_measure",
        )
    key, effects = keys[measure.display_name], compute_predictive_quantiles(fit, _PROBABILITIES, at)
    values = measure.inverse_link(effects.clip(-100, 100) if measure.is_transformed else effects)
    description = (
        f"the {measure.display_name} predicted for a new trial by a meta-analysis of "
        f"{fit.model.n_units:,} studies with {fit.model.distribution.title}"
    )
    scale = sigma if key == "smd" and sigma else 1.0
    diagnostics = fit.diagnostics + list_model_notes(fit.model)
    return EffectDistribution(values * scale, operations[key], family, description, diagnostics)


def average_power(boundary: Boundary, treated_values: np.ndarray, true_c: float) -> float:
    """Average the power over `NODE_COUNT` increasing `treated_values`."""

    def compute_power(index: np.ndarray) -> np.ndarray:
        return boundary.compute_power(treated_values[index], np.full(len(index), true_c))

    powers = interpolate_adaptively(compute_power, _KNOTS, _INTERPOLATION_TOLERANCE)
    return float(powers.clip(0, 1).mean())
