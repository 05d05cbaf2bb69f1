"""The smallest trial that reaches a target, although the power of counts is a sawtooth in n.

Sizes are whole blocks of the allocation ratio. The relaxed boundary's power is a smooth upper
bound, so no size below its crossing of the target can succeed. The sizes above are scanned.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from ..errors import InputError
from .assurance import average_power
from .boundaries import Boundary, CountBoundary, compute_count_bounds, create_boundary
from .decision import DecisionRule
from .families import BETA, GAMMA
from .solvers import compute_probit
from .specification import MAX_ARM_SIZE, MAX_EXPECTED_EVENTS

_RESOLUTIONS = {"power": 20_000, "assurance": 3_000}  # see `SizeSearch`
_MAX_RATIO_DENOMINATOR = 10
_MAX_GROWTH = 8
_SCAN_FRACTION = 0.05  # of the size, that one set of interpolated boundaries covers
_MIN_SCREENED_SIZES = 8
_MIN_ROOT_SLACK = 0.002  # events


def find_arm_sizes(
    rule: DecisionRule, criterion: str, target: float, treated_values: np.ndarray, true_c: float
) -> tuple[int, int]:
    """Return the smallest arms whose `criterion` reaches `target`, or raise `InputError`.

    "power" is at the only one of `treated_values`, and "assurance" averages over them.
    """

    def evaluate(boundary: Boundary) -> float:
        if criterion == "assurance":
            return average_power(boundary, treated_values, true_c)
        return float(boundary.compute_power(treated_values, np.array([true_c]))[0])

    max_size = MAX_ARM_SIZE
    if rule.family is GAMMA:
        events = max(true_c, np.median(treated_values), 1e-100) * rule.patient_information
        max_size = int(min(max_size, MAX_EXPECTED_EVENTS / events))
    sizes = SizeSearch(rule, true_c, evaluate, target, _RESOLUTIONS[criterion]).find_sizes(max_size)
    if sizes is None:
        raise InputError(
            f"no trial with up to {max_size:,} patients in an arm has {criterion} {target:g}",
            code="unreachable_target",
        )
    return sizes


def reduce_allocation(n_t: int, n_c: int) -> tuple[int, int]:
    """Return the allocation ratio in lowest terms, rounded so that the smaller is at most 10."""
    if not n_c:
        return 1, 0
    ratio = Fraction(max(n_t, n_c), min(n_t, n_c)).limit_denominator(_MAX_RATIO_DENOMINATOR)
    larger, smaller = ratio.as_integer_ratio()
    return (larger, smaller) if n_t >= n_c else (smaller, larger)


class SizeSearch:
    """`evaluate` returns a boundary's power or assurance at the control value `true_c`.

    The scan tries every size up to `resolution` blocks, and beyond that steps by 1 / `resolution`
    of the size.
    """

    def __init__(
        self,
        rule: DecisionRule,
        true_c: float,
        evaluate: Callable[[Boundary], float],
        target: float,
        resolution: int,
    ) -> None:
        self.resolution = resolution
        self.rule, self.true_c, self.evaluate, self.target = rule, true_c, evaluate, target
        self.block = reduce_allocation(rule.n_t, rule.n_c)
        self.get_boundary = cache(self._create_boundary)
        self.get_value = cache(lambda blocks: evaluate(self.get_boundary(blocks)))
        self.get_bound = cache(lambda blocks: evaluate(self.get_boundary(blocks).relax_splits()))

    def find_sizes(self, max_arm_size: int) -> tuple[int, int] | None:
        """Return the sizes of the arms, or None if `max_arm_size` is too small."""
        max_blocks, failing, sufficient = max(max_arm_size // max(self.block), 1), 0, 1
        while self.get_value(sufficient) < self.target:
            if sufficient == max_blocks:
                return None
            if self.get_bound(sufficient) < self.target:
                failing = sufficient
            sufficient = min(self._extrapolate_size(sufficient), max_blocks)
        start = self._find_crossing(self.get_bound, failing, sufficient)
        for failing, candidate in self._list_candidates(start, sufficient):
            if self.get_value(candidate) >= self.target:
                sufficient = self._find_crossing(self.get_value, failing, candidate)
                break
        return sufficient * self.block[0], sufficient * self.block[1]

    def _resize_rule(self, blocks: int) -> DecisionRule:
        return self.rule.with_sizes(blocks * self.block[0], blocks * self.block[1])

    def _create_boundary(self, blocks: int) -> Boundary:
        return create_boundary(self._resize_rule(blocks), np.array([self.true_c]))

    def _extrapolate_size(self, blocks: int) -> int:
        """Return a larger size that a z-test's power would put a little above the target."""
        critical_z = compute_probit(self.rule.threshold)
        current, required = critical_z + compute_probit(
            np.array([self.get_value(blocks), self.target])
        )
        growth = 1.1 * (required / current) ** 2 if current > 0 else _MAX_GROWTH
        return math.ceil(blocks * np.clip(growth, 1.25, _MAX_GROWTH))

    def _find_crossing(self, get_value: Callable[[int], float], low: int, high: int) -> int:
        """Return a size that reaches the target while its predecessor does not.

        `high` reaches it and `low` does not. The probit of power is nearly linear in √n.
        """
        widths = [math.inf] * 3
        while high - low > 1:
            middle = (low + high) // 2
            if low and high - low <= widths[-3] / 2:
                scores = compute_probit(np.array([get_value(low), get_value(high)]))
                root = np.interp(compute_probit(self.target), scores, np.sqrt([low, high]))
                middle = min(max(math.ceil(root**2), low + 1), high - 1)
            widths.append(high - low)
            low, high = (low, middle) if get_value(middle) >= self.target else (middle, high)
        return high

    def _list_candidates(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Yield the sizes that may succeed, in order, each after the size tried before it."""
        while start <= stop:
            end = min(start + int(_SCAN_FRACTION * start), stop)
            if end - start < _MIN_SCREENED_SIZES or not self.rule.family.is_discrete:
                yield start - 1, start
                start += 1
                continue
            interpolate_boundary = self._prepare_interpolation(start, end)
            stride = math.ceil(start / self.resolution)
            for blocks in range(start, end + 1, stride):
                if self.evaluate(interpolate_boundary(blocks)) >= self.target:
                    yield blocks - stride, blocks
            start = end + 1

    def _prepare_interpolation(self, start: int, end: int) -> Callable[[int], Boundary]:
        """Return a function that interpolates the boundary between three sizes, erring towards
        success. Where events are the majority, it aligns the sizes by their non-events."""
        anchors = np.array([start, (start + end) // 2, end])
        is_reflected = self.rule.family is BETA and self.true_c > 0.5
        shift = self.block[1] if is_reflected else 0  # control counts per block
        rules, true_c = [self._resize_rule(int(size)) for size in anchors], np.array([self.true_c])
        bounds = np.array([compute_count_bounds(r.family, true_c, r.information_c) for r in rules])[
            ..., 0
        ]
        bounds -= shift * anchors[:, None]
        first, last = int(bounds.min()), int(bounds.max())
        boundaries = [
            CountBoundary.from_range(rule, first + shift * size, last + shift * size)
            for rule, size in zip(rules, anchors.tolist(), strict=True)
        ]
        roots = np.array([boundary.roots for boundary in boundaries])
        slopes = np.diff(roots, axis=0) / np.diff(anchors)[:, None]
        slack = np.abs(slopes[1] - slopes[0]) * (end - start) / 2 + _MIN_ROOT_SLACK

        def interpolate_boundary(blocks: int) -> Boundary:
            estimate = roots[1] + slopes[int(blocks > anchors[1])] * (blocks - anchors[1])
            return replace(
                boundaries[1],
                rule=self._resize_rule(blocks),
                first_count=first + shift * blocks,
                splits=np.floor(estimate - self.rule.sign * slack) + 1,
            )

        return interpolate_boundary
