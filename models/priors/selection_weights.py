"""The prior of a selection model's weights, which decrease from 1."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from .base import Argument, Prior


def compute_increments(weights: np.ndarray) -> np.ndarray:
    """Return the differences of 1, `weights` (..., step) and 0, which sum to 1: (..., step + 1)."""
    return -np.diff(weights, prepend=1.0, append=0.0)


def accumulate_increments(increments: np.ndarray) -> np.ndarray:
    """Invert `compute_increments`. It also takes tensors."""
    return increments[..., ::-1].cumsum(axis=-1)[..., ::-1][..., 1:]


@dataclass(frozen=True)
class CumulativeDirichlet(Prior):
    """The weights' increments are Dirichlet(`concentration`), in order of increasing p-value.

    With one step, the weight is a scalar, and is Beta(concentration[1], concentration[0]).
    """

    concentration: Argument
    family = "cumulative_dirichlet"

    @property
    def has_one_step(self) -> bool:
        return np.size(self.concentration) <= 2

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        weights = accumulate_increments(rng.dirichlet(self.concentration, size))
        return weights[..., 0] if self.has_one_step else weights

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        concentration, gammaln = np.array(self.concentration), scipy.special.gammaln
        increments = compute_increments(x[..., None] if self.has_one_step else x)
        log_constant = gammaln(concentration.sum()) - gammaln(concentration).sum()
        return log_constant + scipy.special.xlogy(concentration - 1, increments).sum(axis=-1)

    def compute_quantile(self, probability: float) -> float:
        """Return a quantile of the last weight."""
        *others, last = self.concentration
        return float(scipy.special.betaincinv(last, sum(others), probability))
