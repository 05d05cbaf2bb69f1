"""The DP likelihood of rounded data, where a tie is a DP repeat or a base draw rounded equal.

With p_j = h f(x_j; theta, sigma) for a value that occurs n_j times, a segment of r values has
likelihood prod_j (alpha p_j)^[n_j] / alpha^[r]. Up to factors free of theta and sigma, a new value
contributes f(x), and a value with m earlier occurrences 1 + alpha h f(x) / m. This is not
conjugate, so theta is integrated on a grid.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..jit.decorators import jit_entry_point
from ..numerics import compute_normal_log_density
from ..partition_posteriors.quadrature import (
    TYPICAL_NODE_COUNT,
    GridParameter,
    QuadratureGrid,
    integrate_over_prior,
)
from ..partition_posteriors.series import ObservedSeries, compute_normal_mixture_cdf

NEW_VALUE_COST = 60  # relative to the cost of a repeated value
MAX_THETA_NODES = 20_000


@dataclass(frozen=True, eq=False)
class RoundedSplits:
    """The rounded-data likelihood of every split; `sigma.guess` should be near its posterior."""

    series: ObservedSeries
    bases: tuple[tuple[float, float], ...]
    sigma: GridParameter
    alphas: tuple[float, ...]

    @property
    def cost(self) -> float:
        """The approximate multiplications in `log_evidence`; infinite above the memory limit."""
        steps = self.series.tie_count + NEW_VALUE_COST * (self.series.n - self.series.tie_count)
        node_count = sum(self._get_theta_range(side, self.sigma.guess)[2] + 20 for side in (0, 1))
        if (
            node_count > MAX_THETA_NODES
            or node_count * (self.series.n - self.series.tie_count) > MAX_THETA_NODES * 1000
        ):
            return math.inf
        return steps * node_count * (1 if self.sigma.prior.is_fixed else TYPICAL_NODE_COUNT)

    @property
    def log_evidence(self) -> np.ndarray:
        return self._integrate_sigma().log_total

    def compute_predictive_cdfs(
        self, weights: np.ndarray, fractions: list[np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        grid = self._integrate_sigma()
        joint = weights * np.exp(grid.log_terms - grid.log_total)
        cdfs = []
        for side, fraction in enumerate(fractions):
            components = []
            for sigma, mass in zip(grid.values, joint, strict=True):
                _, theta, posterior = self._evaluate_side(side, sigma, mass * fraction)
                components.append((posterior, theta, np.full(len(theta), sigma)))
            # `_evaluate_side` omits the empty side, where theta follows its prior, off the grid.
            empty_split, (mu, tau) = -1 if side else 0, self.bases[side]
            sds = np.hypot(grid.values, tau)
            components.append(
                (joint[:, empty_split] * fraction[empty_split], np.full(len(sds), mu), sds)
            )
            mass, means, sds = np.hstack(components)
            cdfs.append(compute_normal_mixture_cdf(mass, means, sds, points))
        return np.array(cdfs)

    def _integrate_sigma(self) -> QuadratureGrid:
        def log_integrand(sigmas: np.ndarray) -> np.ndarray:
            return np.array(
                [
                    self._evaluate_side(0, sigma)[0] + self._evaluate_side(1, sigma)[0]
                    for sigma in sigmas
                ]
            )

        return integrate_over_prior(self.sigma, log_integrand, initial_half_width=1)

    def _get_theta_range(self, side: int, sigma: float) -> tuple[float, float, int]:
        """Return the bounds and node count of a grid for theta that is valid for any segment.

        Expanded, theta's posterior is a mixture of conjugate normals, one for each subset of
        repeats that are base draws. The grid covers all components, with the smallest SD as its
        step.
        """
        (mu, tau), series = self.bases[side], self.series
        if tau < 1e-7 * sigma:
            return mu, mu, 1
        max_repeat_mass = self.alphas[side] * series.compute_max_value_probability(sigma)
        expected_base_draws = float(
            np.sum(max_repeat_mass / (max_repeat_mass + series.repeat_counts[side]))
        )
        base_draw_range = np.array(
            [1, min(series.n, expected_base_draws + 3 * math.sqrt(expected_base_draws))]
        )
        shrinkage = sigma**2 / (sigma**2 + base_draw_range * tau**2)
        max_sd, min_sd = tau * np.sqrt(shrinkage)
        means = mu + np.outer(1 - shrinkage, [series.y.min() - mu, series.y.max() - mu])
        low, high = means.min() - 6 * max_sd, means.max() + 6 * max_sd
        return low, high, math.ceil((high - low) / min_sd) + 1

    def _evaluate_side(
        self, side: int, sigma: float, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one side's log evidence by c, theta's nodes, and their weighted posterior."""
        (mu, tau), series = self.bases[side], self.series
        low, high, node_count = self._get_theta_range(side, sigma)
        theta = np.linspace(low, high, node_count)
        log_mass = np.zeros(1)
        if node_count > 1:
            step = (high - low) / (node_count - 1)
            log_mass = compute_normal_log_density(theta - mu, np.array(tau)) + math.log(step)
        direction = slice(None, None, -1 if side else 1)
        weights = np.zeros(series.n + 1) if weights is None else weights
        log_evidence, posterior = _compute_prefix_evidence(
            series.y[direction].copy(),
            series.value_ids[direction].copy(),
            series.repeat_counts[side][direction].copy(),
            weights[direction].copy(),
            self.alphas[side] * series.resolution,
            sigma,
            theta,
            log_mass,
        )
        return log_evidence[direction], theta, posterior


@jit_entry_point
def _compute_prefix_evidence(
    y: np.ndarray,
    value_ids: np.ndarray,
    repeat_counts: np.ndarray,
    weights: np.ndarray,
    alpha_resolution: float,
    sigma: float,
    theta: np.ndarray,
    log_weight: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log evidence of each prefix r = 0..n, and sum_r weights[r] p(theta | prefix r).

    A node's weight is exp(log_weight[node]) x growth[node]. A repeat only multiplies `growth`, by
    at least 1. It is moved into `log_weight` before an underflowed node could become significant.
    """
    node_count, max_density = len(theta), 1 / (sigma * math.sqrt(2 * math.pi))
    density = np.empty((value_ids.max() + 1, node_count))
    base_weight, growth = np.empty(node_count), np.ones(node_count)
    log_evidence, posterior = np.zeros(len(y) + 1), np.zeros(node_count)
    max_log_weight, growth_bound = 0.0, 1.0
    for i in range(len(y)):
        value_id, is_new = value_ids[i], repeat_counts[i] == 0
        if is_new or growth_bound > 1e100:
            max_log_weight, growth_bound = -math.inf, 1.0
            for node in range(node_count):
                if growth[node] > 1:
                    log_weight[node] += math.log(growth[node])
                    growth[node] = 1.0
                if is_new:
                    exponent = -0.5 * ((y[i] - theta[node]) / sigma) ** 2
                    density[value_id, node] = max_density * math.exp(exponent)
                    log_weight[node] += exponent + math.log(max_density)
                max_log_weight = max(max_log_weight, log_weight[node])
            for node in range(node_count):
                base_weight[node] = (
                    math.exp(log_weight[node] - max_log_weight)
                    if log_weight[node] > max_log_weight - 600
                    else 0.0
                )
        repeat_factor = 0.0 if is_new else alpha_resolution / repeat_counts[i]
        growth_bound *= 1 + repeat_factor * max_density
        total = 0.0
        for node in range(node_count):
            growth[node] *= 1 + repeat_factor * density[value_id, node]
            total += base_weight[node] * growth[node]
        log_evidence[i + 1] = max_log_weight + math.log(total)
        if weights[i + 1] > 0:
            for node in range(node_count):
                posterior[node] += weights[i + 1] / total * base_weight[node] * growth[node]
    return log_evidence, posterior
