"""Adaptive quadrature over the shared parameters on which an exact recursion conditions.

Each parameter is transformed to the real line, where its integrand is smooth and decays in both
tails, so the trapezoid rule converges geometrically. The grid is extended until its end nodes are
negligible, and its step is halved until the odd and the even nodes give the same integral.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..numerics import compute_normal_log_density, log_nonnegative, logsumexp
from ..priors.base import Prior
from ..priors.real import Uniform

# The node count per free parameter that cost estimates assume.
TYPICAL_NODE_COUNT = 40
MAX_NODE_COUNT = 20_000
# The largest fraction of an integral at one node: for a Gaussian, a step of at most 1.1 SDs.
MAX_NODE_FRACTION = 0.4
SINH_SCALE = 3.0

type LogIntegrand = Callable[[np.ndarray], np.ndarray]


class GridTolerance(NamedTuple):
    """The stopping rule of grid refinement.

    The grid extends until the log integrand is `log_range` below its peak. The sums over the odd
    and the even nodes agree to `relative_difference`, and the full grid's error is about its
    square.
    """

    log_range: float
    relative_difference: float


FINE_TOLERANCE = GridTolerance(25.0, 1e-4)
NESTED_TOLERANCE = GridTolerance(14.0, 1e-2)
COARSE_TOLERANCE = GridTolerance(10.0, math.inf)  # for an integrand that is itself a noisy estimate


@dataclass(frozen=True)
class GridParameter:
    """A parameter to integrate over: its prior, and a `guess` at its posterior location.

    A real-valued parameter has a `width`, which is a guess at its posterior SD. Any other is
    positive, and its prior is truncated below at `floor` without renormalization.
    """

    prior: Prior
    guess: float = 1.0
    width: float | None = None
    floor: float = 0.0

    def transform_nodes(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the parameter's values at the unconstrained `t`, and t's log prior density."""
        scaled_t = t / SINH_SCALE
        stretched, log_jacobian = SINH_SCALE * np.sinh(scaled_t), np.log(np.cosh(scaled_t))
        if isinstance(self.prior, Uniform):
            low, high = self.prior.args
            start = low if self.width else max(low, self.floor)
            fraction = min(max((self.guess - start) / (high - start), 1e-9), 0.9)
            logit = math.log(fraction / (1 - fraction)) + stretched
            log_sigmoid, log_complement = -np.logaddexp(0, -logit), -np.logaddexp(0, logit)
            log_truncated_mass = math.log((high - start) / (high - low))
            value = start + (high - start) * np.exp(np.maximum(log_sigmoid, -100))
            return value, log_sigmoid + log_complement + log_jacobian + log_truncated_mass
        if self.width:
            value = self.guess + self.width * stretched
            mean, sd = self.prior.args
            return value, compute_normal_log_density(value - mean, sd) + math.log(
                self.width
            ) + log_jacobian
        log_excess = math.log(self.guess) + stretched
        log_value = np.logaddexp(log_nonnegative(self.floor), log_excess)
        # A vague prior has mass beyond the float range, where the likelihood is taken as constant.
        value = np.exp(np.clip(log_value, math.log(self.guess) - 100, math.log(self.guess) + 100))
        return value, self.prior.compute_log_density_at_log(log_value) + log_excess + log_jacobian


class QuadratureGrid(NamedTuple):
    """Node values, their log prior masses, and log(mass x integrand) of shape (node, integral)."""

    values: np.ndarray
    log_mass: np.ndarray
    log_terms: np.ndarray
    step: float = math.inf

    @property
    def log_total(self) -> np.ndarray:
        return logsumexp(self.log_terms, axis=0)


def integrate_over_prior(
    parameter: GridParameter,
    log_integrand: LogIntegrand,
    tolerance: GridTolerance = FINE_TOLERANCE,
    *,
    pilot: LogIntegrand | None = None,
    initial_half_width: int = 6,
) -> QuadratureGrid:
    """Integrate several functions against the prior of `parameter`, on one grid.

    `log_integrand(values)` has shape (node, integral). The first grid has `initial_half_width`
    steps on each side of the guess. If given, `pilot` is a cheap approximation of `log_integrand`
    that does most of the refinement.
    """
    if parameter.prior.is_fixed:
        values = np.array(parameter.prior.args)
        return QuadratureGrid(values, np.zeros(1), log_integrand(values))
    t = 0.8 * np.arange(-initial_half_width, initial_half_width + 1.0)
    if pilot is not None:
        t, _ = _refine_grid(parameter, pilot, t, tolerance)
    t, log_terms = _refine_grid(parameter, log_integrand, t, tolerance)
    values, log_density = parameter.transform_nodes(t)
    step = (t[-1] - t[0]) / (len(t) - 1)
    return QuadratureGrid(values, log_density + math.log(step), log_terms + math.log(step), step)


def _refine_grid(
    parameter: GridParameter, log_integrand: LogIntegrand, t: np.ndarray, tolerance: GridTolerance
) -> tuple[np.ndarray, np.ndarray]:
    """Extend, trim and subdivide the nodes `t` to `tolerance`; return them and their log terms."""

    def evaluate_terms(points: np.ndarray) -> np.ndarray:
        values, log_density = parameter.transform_nodes(points)
        return log_integrand(values) + log_density[:, None]

    log_terms = evaluate_terms(t)
    step = (t[-1] - t[0]) / (len(t) - 1)
    halving_count = 0
    while len(t) < MAX_NODE_COUNT and halving_count < 40:
        log_peak = log_terms.max(axis=0)
        significant = np.flatnonzero((log_terms > log_peak - tolerance.log_range).any(axis=1))
        if not len(significant) or np.isnan(log_peak).any():
            break
        offsets = step * np.arange(1.0, len(t) // 8 + 2)
        if significant[0] == 0:
            new_t = t[0] - offsets[::-1]
            t = np.concatenate([new_t, t])
            log_terms = np.concatenate([evaluate_terms(new_t), log_terms])
        elif significant[-1] == len(t) - 1:
            new_t = t[-1] + offsets
            t = np.concatenate([t, new_t])
            log_terms = np.concatenate([log_terms, evaluate_terms(new_t)])
        else:
            t = t[significant[0] - 1 : significant[-1] + 2]
            log_terms = log_terms[significant[0] - 1 : significant[-1] + 2]
            if _has_converged(log_terms, log_peak, tolerance):
                return t, log_terms
            step /= 2
            halving_count += 1
            insert_indices = np.arange(1, len(t))
            new_t = t[:-1] + step
            t = np.insert(t, insert_indices, new_t)
            log_terms = np.insert(log_terms, insert_indices, evaluate_terms(new_t), axis=0)
    raise InputError(
        f"cannot integrate over the prior {parameter.prior}: it is too far from the data; "
        "check the units of the priors",
        code="prior_data_conflict",
    )


def _has_converged(log_terms: np.ndarray, log_peak: np.ndarray, tolerance: GridTolerance) -> bool:
    is_nonzero = np.isfinite(log_peak)
    relative_terms = np.exp(log_terms - np.where(is_nonzero, log_peak, 0.0))
    even = relative_terms[::2].sum(axis=0)[is_nonzero]
    odd = relative_terms[1::2].sum(axis=0)[is_nonzero]
    is_resolved = np.all((even + odd) * MAX_NODE_FRACTION > 1)
    return bool(
        is_resolved and np.all(np.abs(even - odd) <= tolerance.relative_difference * (even + odd))
    )


class GridNode(NamedTuple):
    values: dict[str, float]
    log_mass: float


def build_nested_grid(
    grid_parameters: Mapping[str, GridParameter],
    log_integrand: Callable[[dict[str, float]], np.ndarray],
    tolerance: GridTolerance | None = None,
) -> list[GridNode]:
    """Return nodes for integrals over several parameters, by nested adaptive quadrature.

    `log_integrand` takes one value of each parameter and returns the logs of the integrands.
    Memoize it: it has already been called at every returned node.
    """
    tolerance = tolerance or (
        FINE_TOLERANCE if count_free_parameters(grid_parameters) < 2 else NESTED_TOLERANCE
    )

    def integrate_remaining(
        names: list[str], outer_values: dict[str, float]
    ) -> tuple[list[GridNode], np.ndarray]:
        if not names:
            return [GridNode(outer_values, 0.0)], log_integrand(outer_values)
        inner_nodes: dict[float, list[GridNode]] = {}

        def compute_log_totals(values: np.ndarray) -> np.ndarray:
            rows = []
            for value in values.tolist():
                inner_nodes[value], log_total = integrate_remaining(
                    names[1:], outer_values | {names[0]: value}
                )
                rows.append(log_total)
            return np.array(rows)

        grid = integrate_over_prior(
            grid_parameters[names[0]], compute_log_totals, tolerance, initial_half_width=2
        )
        masses = zip(grid.values.tolist(), grid.log_mass.tolist(), strict=True)
        nodes = [
            GridNode(node.values, node.log_mass + log_mass)
            for value, log_mass in masses
            for node in inner_nodes[value]
        ]
        return nodes, grid.log_total

    return integrate_remaining(list(grid_parameters), {})[0]


def compute_grid_means(nodes: list[GridNode], probability: np.ndarray) -> dict[str, float]:
    """Compute the mean of each parameter, given the `probability` of each node."""
    names = nodes[0].values
    return {name: float(probability @ [node.values[name] for node in nodes]) for name in names}


def count_free_parameters(grid_parameters: Mapping[str, GridParameter]) -> int:
    return sum(not parameter.prior.is_fixed for parameter in grid_parameters.values())
