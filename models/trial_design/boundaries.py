"""Decision boundaries, and the probability of success as a sum or an integral along them."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from scipy import special

from .decision import DecisionRule
from .families import BETA, ConjugateFamily, Pair
from .solvers import find_roots, interpolate_adaptively

if TYPE_CHECKING:
    import pandas as pd

_MAX_Z = 6.5  # the sums and integrals omit tails of about 1e-10
_MAX_CHUNK_SIZE = 200_000  # array elements
_INTERPOLATION_TOLERANCE = 5e-4  # events
_VERIFIED_DISTANCE = 0.01  # a root this close to an integer is decided by direct evaluation
_LATTICE_STEP = 1 / 32  # standard errors; the error is under 1e-4 even at a corner of the boundary


class Boundary(Protocol):
    def compute_power(self, true_t: np.ndarray, true_c: np.ndarray) -> np.ndarray:
        """Return the probability of success for each pair in two vectors of equal length."""

    def relax_splits(self) -> Boundary:
        """Return a boundary whose power is at least this one's, and continuous in the sizes."""


def create_boundary(rule: DecisionRule, true_c: np.ndarray) -> Boundary:
    """Create the boundary that the control values within the range of `true_c` need."""
    if not rule.family.is_discrete:
        return MeanBoundary(rule)
    low, high = compute_count_bounds(rule.family, true_c, rule.information_c)
    return CountBoundary.from_range(rule, int(low.min()), int(high.max()))


@dataclass(frozen=True, eq=False)
class CountBoundary:
    """The boundary for consecutive control counts, from `first_count`.

    `roots` are the critical treated counts on a continuous scale, and `splits` the smallest
    integers above them. Success is at or above the split for the sign 1, and below it for -1.
    """

    rule: DecisionRule
    first_count: int
    roots: np.ndarray
    splits: np.ndarray

    @classmethod
    def from_range(cls, rule: DecisionRule, first_count: int, last_count: int) -> Self:
        """The roots are a smooth function of the control count, so most are interpolated."""
        max_count = rule.family.support[1] * rule.information_t

        def find_finite_roots(counts: np.ndarray) -> np.ndarray:
            return rule.find_critical_values(counts, _INTERPOLATION_TOLERANCE).clip(
                -0.5, min(max_count + 0.5, 1e15)
            )

        knots = _choose_count_knots(rule, first_count, last_count)
        roots = interpolate_adaptively(find_finite_roots, knots, _INTERPOLATION_TOLERANCE)
        splits, nearest = np.floor(roots) + 1, np.rint(roots)
        if len(close := np.flatnonzero(np.abs(roots - nearest) < _VERIFIED_DISTANCE)):
            probability = rule.compute_probability(nearest[close], first_count + close)
            splits[close] = nearest[close] + (rule.is_success(probability) != (rule.sign > 0))
        return cls(rule, first_count, roots, splits)

    def relax_splits(self) -> Self:
        """A fractional split counts that fraction of one outcome, as a randomized test does."""
        return replace(self, splits=self.roots + (self.rule.sign < 0))

    def compute_power(self, true_t: np.ndarray, true_c: np.ndarray) -> np.ndarray:
        rule, survival = self.rule, np.empty(len(true_t))
        # Beyond this the treated count is above every split, so its distribution need not widen.
        true_t = np.minimum(true_t, (2 * self.splits.max() + 200) / rule.information_t)
        low_t, high_t = compute_count_bounds(rule.family, true_t, rule.information_t)
        low_c, high_c = compute_count_bounds(rule.family, true_c, rule.information_c)
        width = (high_t - low_t).max() + (high_c - low_c).max() + 2
        for chunk in _split_into_chunks(len(true_t), width):
            mass_t = _tabulate_mass(rule.family, true_t[chunk], rule.information_t)
            mass_c = _tabulate_mass(rule.family, true_c[chunk], rule.information_c)
            index = (low_c[chunk] - self.first_count)[:, None] + np.arange(mass_c.shape[1])
            position = self.splits.take(index, mode="clip") - low_t[chunk, None]
            position = position.clip(0, mass_t.shape[1])
            # The mass below each split: that of the integer counts, and a fraction of the next.
            last = np.minimum(position.astype(int), mass_t.shape[1] - 1)
            rows = np.arange(len(mass_t))[:, None]
            below = mass_t.cumsum(axis=1)[rows, last] - (last + 1 - position) * mass_t[rows, last]
            survival[chunk] = 1 - (mass_c * below).sum(axis=1)
        return np.clip(survival if rule.sign > 0 else 1 - survival, 0, 1)


@dataclass(frozen=True, eq=False)
class MeanBoundary:
    """The boundary for two sample means.

    In standard errors (z_t, z_c) the sampling noise is isotropic and the boundary is increasing.
    In the rotated coordinates u = (z_t + z_c) / √2 and v = (z_t - z_c) / √2 it is therefore a
    function v(u) whose slope is at most 1, even where a mixture's weights change abruptly. The
    trapezoid rule integrates over u, on a lattice that all true values share.
    """

    rule: DecisionRule

    def relax_splits(self) -> Self:
        return self

    def compute_power(self, true_t: np.ndarray, true_c: np.ndarray) -> np.ndarray:
        rule = self.rule
        if not rule.n_c:
            distance = true_t - rule.find_critical_values(np.zeros(1))
            return special.ndtr(rule.sign * distance * math.sqrt(rule.information_t))
        origin = float(true_c[0])
        z_t = (true_t - origin - rule.margin) * math.sqrt(rule.information_t)
        z_c = (true_c - origin) * math.sqrt(rule.information_c)
        true_u, true_v = (z_t + z_c) / math.sqrt(2), (z_t - z_c) / math.sqrt(2)
        offsets = np.arange(-_MAX_Z, _MAX_Z, _LATTICE_STEP)
        power = np.empty(len(true_t))
        for chunk in _split_into_chunks(len(true_t), len(offsets)):
            u = _LATTICE_STEP * np.rint(true_u[chunk, None] / _LATTICE_STEP) + offsets
            lattice, index = np.unique(u, return_inverse=True)
            critical_v = self._find_critical_v(lattice, origin)[index]
            weights = np.exp(-((u - true_u[chunk, None]) ** 2) / 2)
            success = special.ndtr(rule.sign * (true_v[chunk, None] - critical_v))
            power[chunk] = (weights * success).sum(axis=1) / weights.sum(axis=1)
        return power

    def _find_critical_v(self, u: np.ndarray, origin: float) -> np.ndarray:
        rule = self.rule
        step_t, step_c = (2 * rule.information_t) ** -0.5, (2 * rule.information_c) ** -0.5

        def compute_score(v: np.ndarray, index: np.ndarray) -> np.ndarray:
            mean_t = origin + rule.margin + (u[index] + v) * step_t
            return rule.compute_score(mean_t, origin + (u[index] - v) * step_c)

        return find_roots(compute_score, u * (step_c - step_t) / (step_c + step_t), 1.0)


def list_control_results(rule: DecisionRule, control_range: tuple[float, float]) -> np.ndarray:
    """Return the counts, or a grid of the means, that true values in `control_range` can give."""
    ends = np.array(control_range)
    if not rule.family.is_discrete:
        padding = 3 / math.sqrt(rule.information_c)
        return np.linspace(ends[0] - padding, ends[1] + padding, 41)
    low, high = compute_count_bounds(rule.family, ends, rule.information_c)
    return np.arange(low.min(), high.max() + 1)


def tabulate_critical_results(rule: DecisionRule, y_c: np.ndarray) -> pd.DataFrame:
    """Tabulate the critical mean, or the least extreme count that succeeds, if any does."""
    import pandas as pd

    if rule.family.is_discrete:
        boundary = CountBoundary.from_range(rule, int(y_c.min()), int(y_c.max()))
        counts = boundary.splits[y_c - boundary.first_count] - (rule.sign < 0)
        is_possible = (counts >= 0) & (counts <= rule.family.support[1] * rule.information_t)
        columns = {"events_c": y_c, "events_t": np.where(is_possible, counts, np.nan)}
        table = pd.DataFrame(columns).astype("Int64")
    else:
        table = pd.DataFrame({"mean_c": y_c, "mean_t": rule.find_critical_values(y_c)})
    return table if rule.n_c else table.iloc[:, 1:]


def compute_count_bounds(family: ConjugateFamily, values: np.ndarray, information: float) -> Pair:
    """Return the smallest and the largest count that can occur, by Bernstein's inequality."""
    if not information:
        return np.zeros(len(values), int), np.zeros(len(values), int)
    mean = values * information
    half_width = _MAX_Z * np.sqrt(mean * (1 - values) if family is BETA else mean) + _MAX_Z**2 / 3
    bounds = np.clip([mean - half_width, mean + half_width], 0, family.support[1] * information)
    return bounds[0].astype(int), bounds[1].astype(int)


def stabilize_variance(family: ConjugateFamily, values: np.ndarray) -> np.ndarray:
    """Transform to the scale on which an estimate's SD is 1 / √information."""
    if not family.is_discrete:
        return values
    return 2 * (np.arcsin(np.sqrt(values)) if family is BETA else np.sqrt(values))


def create_even_grid(
    family: ConjugateFamily, ends: np.ndarray, information: float, step: float, min_count: int
) -> np.ndarray:
    """Return values between the two `ends` that are at most `step` standard errors apart."""
    low, high = stabilize_variance(family, ends)
    count = max(math.ceil((high - low) * math.sqrt(information) / step) + 1, min_count)
    grid = np.linspace(low, high, count)
    if family.is_discrete:
        grid = (np.sin(grid / 2) if family is BETA else grid / 2) ** 2
    grid[[0, -1]] = ends
    return grid


def _choose_count_knots(rule: DecisionRule, first_count: int, last_count: int) -> np.ndarray:
    """Return control counts 2 standard errors apart, which no feature of a boundary fits within."""
    ends, information = np.array([first_count, last_count]), rule.information_c
    if first_count == last_count:
        return ends
    grid = create_even_grid(rule.family, ends / information, information, 2.0, 2)
    return np.unique(np.rint(grid * information).astype(int))


def _tabulate_mass(family: ConjugateFamily, values: np.ndarray, information: float) -> np.ndarray:
    """Return a row of probabilities for each true value, from its smallest count."""
    low, high = compute_count_bounds(family, values, information)
    counts = low[:, None] + np.arange((high - low).max())
    remaining = np.maximum(information - counts, 0) if family is BETA else information
    eta = family.apply_link(values).clip(-100, 100)[:, None]
    log_mass = np.zeros((len(values), counts.shape[1] + 1))
    with np.errstate(divide="ignore"):
        np.cumsum(np.log(remaining / (counts + 1)) + eta, axis=1, out=log_mass[:, 1:])
    mass = np.exp(np.maximum(log_mass - log_mass.max(axis=1, keepdims=True), -200))
    return mass / mass.sum(axis=1, keepdims=True)


def _split_into_chunks(row_count: int, width: int) -> list[slice]:
    size = max(_MAX_CHUNK_SIZE // width, 1)
    return [slice(start, start + size) for start in range(0, row_count, size)]
