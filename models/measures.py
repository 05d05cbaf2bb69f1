"""Effect measures: their names, inverse links and typical magnitudes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .numerics import compute_exp, compute_invlogit


def _apply_identity(x: Any) -> Any:
    return x


@dataclass(frozen=True)
class Measure:
    """Effects are fitted on the scale `effect_name`, and `inverse_link` maps them to the scale
    `display_name` on which they are reported.

    On a known scale, the default priors are mu0 ~ normal(0, `prior_mean_sd`) and a prior on tau
    whose scale is at least `min_tau_scale`. Where those are 0, the priors are scaled from the data.
    If `depends_on_risk`, effects can be orders of magnitude below those scales, so the priors are
    scaled from the data wherever that makes them narrower.
    A comparative measure has a null value, 0 on the fitted scale; a proportion has none.
    """

    effect_name: str
    display_name: str
    inverse_link: Callable[[Any], Any] = _apply_identity
    prior_mean_sd: float = 0.0
    min_tau_scale: float = 0.0
    is_comparative: bool = True
    depends_on_risk: bool = False

    @property
    def is_transformed(self) -> bool:
        return self.inverse_link is not _apply_identity

    @property
    def is_logarithmic(self) -> bool:
        """Whether reported values belong on a logarithmic axis."""
        return self.inverse_link is compute_exp

    @property
    def is_ratio(self) -> bool:
        return self.is_logarithmic and self.is_comparative

    @property
    def null_value(self) -> int:
        """The reported value that means no effect."""
        return 1 if self.is_ratio else 0

    @property
    def difference_measure(self) -> Measure:
        """The measure of a difference between two effects, such as a slope or a contrast."""
        if not self.is_comparative:
            return MEASURES["irr" if self.is_logarithmic else "or"]
        if self.is_ratio:
            return _create_ratio_measure(f"relative {self.display_name}")
        name = f"difference in {self.effect_name}"
        return Measure(name, name)


def _create_ratio_measure(name: str) -> Measure:
    return Measure(f"log {name}", name, compute_exp, 2.82, 0.5)


# The keys are stored in tables and traces.
MEASURES = {
    "effect": Measure("effect", "effect"),
    "mean": Measure("mean", "mean"),
    "md": Measure("mean difference", "mean difference"),
    "smd": Measure(
        "standardised mean difference", "standardised mean difference", _apply_identity, 2.82, 0.5
    ),
    "rd": Measure(
        "risk difference", "risk difference", _apply_identity, 0.5, 0.3, depends_on_risk=True
    ),
    "correlation": Measure("Fisher's z", "correlation", np.tanh, 1.0, 0.3),
    "ratio": _create_ratio_measure("ratio"),
    "or": _create_ratio_measure("odds ratio"),
    "rr": _create_ratio_measure("risk ratio"),
    "hr": _create_ratio_measure("hazard ratio"),
    "irr": _create_ratio_measure("rate ratio"),
    "rom": _create_ratio_measure("ratio of means"),
    "proportion": Measure("log odds", "proportion", compute_invlogit, 5.0, 1.0, False),
    "rate": Measure("log rate", "rate", compute_exp, 5.0, 1.0, is_comparative=False),
}


def get_measure_key(measure: Measure) -> str:
    """Return the key of `measure` in `MEASURES`, or "effect" if it is not one of those."""
    return next((key for key, candidate in MEASURES.items() if candidate is measure), "effect")
