"""The chance that an estimate is published under a step function of its p-value.

The weight function is a sum of nested indicators: w(y) = sum_k d_k [sign y > z_k se], where z_k is
step k's critical value, the last z is -inf, and the increments d sum to 1. So the chance of
publication is sum_k d_k P(sign y > z_k se), and a published estimate is a mixture of truncations.

Under t effects, an estimate is normal given its effect's precision weight, and that weight is
integrated by the trapezoid rule on its logarithm.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

# The fall in the log density of the log precision weight, from its mode to the last node.
QUADRATURE_LOG_RANGE = 11.0
_NODE_COUNT = 28


class PublicationModel(NamedTuple):
    """Arrays or tensors that broadcast, apart from a last axis over the steps where noted."""

    mean: Any  # of an estimate, before selection
    se: Any
    tau: Any
    sign: Any  # 1 if larger estimates are favoured, and otherwise -1
    critical_values: Any  # z, by step
    increments: Any  # d, by step and then one more
    df: Any = None  # None for normal effects

    def compute_weight(self, y: Any) -> Any:
        return self._sum_increments((self.sign * y / self.se)[..., None] > self.critical_values)

    def compute_probability(self, ndtr: Any = None) -> Any:
        """Return the mean of the weight before selection. `ndtr` is the normal CDF."""
        node_weights, sds = self._discretize_effects()
        z = self._compute_margins()[..., None] / sds[..., None, :]
        tails = (ndtr or scipy.special.ndtr)(z) * node_weights[..., None, :]
        return self._sum_increments(tails.sum(axis=-1))

    def draw_estimates(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draw published estimates: a node and a truncation by their mass, and then a value."""
        (node_weights, sds), margins = self._discretize_effects(), self._compute_margins()
        total_mass, chosen_sd, chosen_tail = np.zeros((3, *shape))
        for node in range(sds.shape[-1]):
            sd = sds[..., node]
            tails = [*np.moveaxis(scipy.special.ndtr(margins / sd[..., None]), -1, 0), 1.0]
            for step, tail in enumerate(tails):
                mass = node_weights[..., node] * self.increments[..., step] * tail
                total_mass += mass
                is_chosen = rng.random(shape) * total_mass < mass
                np.copyto(chosen_sd, sd, where=is_chosen)
                np.copyto(chosen_tail, tail, where=is_chosen)
        z = scipy.special.ndtri(chosen_tail * (1 - rng.random(shape)))
        return self.mean - self.sign * chosen_sd * z

    def _sum_increments(self, by_step: Any) -> Any:
        return (self.increments[..., :-1] * by_step).sum(axis=-1) + self.increments[..., -1]

    def _compute_margins(self) -> Any:
        """Return sign mean - z se: (..., step)."""
        return (self.sign * self.mean)[..., None] - self.se[..., None] * self.critical_values

    def _discretize_effects(self) -> tuple[Any, Any]:
        """Return the weights and SDs, each (..., node), of an estimate's normal components."""
        variance, tau2 = self.se[..., None] ** 2, self.tau[..., None] ** 2
        if self.df is None:
            return np.ones(1), np.sqrt(variance + tau2)
        shape = self.df[..., None] / 2
        # The log density is linear in its left tail, and quadratic near its mode.
        tail_margin = QUADRATURE_LOG_RANGE / shape
        mode_margin = np.sqrt(2 * tail_margin)
        lower = -tail_margin - mode_margin / np.sqrt(1 + mode_margin**2)
        upper = np.log(1 + tail_margin + mode_margin)
        nodes = lower + (upper - lower) * np.linspace(0, 1, _NODE_COUNT)
        weights = np.exp(shape * (nodes - np.expm1(nodes)))
        sds = np.sqrt(variance + tau2 * (1 - 1 / shape) * np.exp(-nodes))
        return weights / weights.sum(axis=-1, keepdims=True), sds
