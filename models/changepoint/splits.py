"""The parametric marginal likelihood I(c) of every split of a series in two, in O(n) time."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..partition_posteriors.quadrature import QuadratureGrid, integrate_over_prior
from ..progress import show_progress
from .families.base import SegmentFamily, SegmentStatistics

BLOCK_SIZE = 4096


def _compute_prefix_statistics(y: np.ndarray, include_mask: np.ndarray) -> SegmentStatistics:
    """Compute statistics of the included values in each prefix, by Welford's stable recurrence."""
    x = y - y[0]
    size = _compute_prefix_sums(include_mask)
    mean = _compute_prefix_sums(x * include_mask) / np.maximum(size, 1)
    sum_squares = _compute_prefix_sums(
        include_mask * (x - mean[:-1]) ** 2 * size[:-1] / (size[:-1] + 1)
    )
    return SegmentStatistics(size, mean + y[0], sum_squares)


def _compute_prefix_sums(steps: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(steps)])


@dataclass(frozen=True, eq=False)
class ParametricSplits:
    """The likelihood of every split. If `distinct_only`, each side counts a tied value once."""

    family: SegmentFamily
    distinct_only: bool = False

    @cached_property
    def sides(self) -> tuple[SegmentStatistics, SegmentStatistics]:
        """For c = 0..n, the statistics of the first c values and of the rest."""
        series, reverse = self.family.series, slice(None, None, -1)
        repeat_counts = series.repeat_counts if self.distinct_only else np.zeros((2, series.n))
        is_first, is_last = (counts == 0 for counts in repeat_counts)
        return _compute_prefix_statistics(series.y, is_first), _compute_prefix_statistics(
            series.y[reverse], is_last[reverse]
        ).select(reverse)

    @cached_property
    def shared_estimates(self) -> np.ndarray:
        prior = self.family.shared.prior
        if prior.is_fixed:
            return np.full(self.family.series.n + 1, prior.args[0])
        return self.family.estimate_shared(self.sides)

    def integrate_shared(self, c: np.ndarray) -> QuadratureGrid:
        """Integrate over the shared parameter, on one grid for all the splits `c`."""
        family, estimates = self.family, self.shared_estimates[c]

        def log_integrand(sides: list[SegmentStatistics], values: np.ndarray) -> np.ndarray:
            shared, pairs = values[:, None], zip(sides, family.bases, strict=True)
            before, after = (
                family.compute_log_evidence(side, base, shared) for side, base in pairs
            )
            return before + after + family.compute_log_constant(shared)

        extreme_splits = c[[estimates.argmin(), estimates.argmax()]]
        full_integrand, pilot_integrand = (
            partial(log_integrand, [side.select(splits) for side in self.sides])
            for splits in (c, extreme_splits)
        )
        parameter = replace(family.shared, guess=float(estimates.mean()))
        return integrate_over_prior(
            parameter, full_integrand, pilot=pilot_integrand if len(c) > 200 else None
        )

    @cached_property
    def log_evidence(self) -> np.ndarray:
        """log I(c) for c = 0..n.

        Given c, log sigma has posterior SD 1 / sqrt(2n). Splits whose estimates are within ten such
        SDs share a grid, so the number of nodes per split does not grow with n.
        """
        n = self.family.series.n
        if self.family.shared.prior.is_fixed:
            return self.integrate_shared(np.arange(n + 1)).log_terms[0]
        log_sigma = np.log(self.shared_estimates)
        band = np.floor((log_sigma - log_sigma.min()) * math.sqrt(2 * n) / 10)
        order = np.argsort(band, kind="stable")
        boundaries = np.union1d(
            np.flatnonzero(np.diff(band[order])) + 1, np.arange(BLOCK_SIZE, n + 1, BLOCK_SIZE)
        )
        result = np.empty(n + 1)
        with show_progress("Evaluating each change position", total=n + 1) as task:
            for c in np.split(order, boundaries):
                result[c] = self.integrate_shared(c).log_total
                task.advance_by(len(c))
        return result

    def compute_predictive_cdfs(
        self, weights: np.ndarray, fractions: list[np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        cdfs = []
        for side, base, fraction in zip(self.sides, self.family.bases, fractions, strict=True):
            c, mass = _select_representative_splits(weights * fraction, weights)
            grid = self.integrate_shared(c)
            joint, shared = mass * np.exp(grid.log_terms - grid.log_total), grid.values[:, None]
            cdfs.append(
                self.family.compute_predictive_cdf(joint, side.select(c), base, shared, points)
            )
        return np.array(cdfs)


def _select_representative_splits(
    mass: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the splits with non-negligible weight, and their mass.

    If there are over 2,000, adjacent splits whose side lengths differ by under 1% are binned, and
    each bin is represented by its weighted median.
    """
    c = np.flatnonzero(weights > 1e-14 * weights.max())
    if len(c) <= 2000:
        return c, mass[c]
    bin_index = np.floor(100 * np.log((c + 1) / (len(mass) - c)))
    starts = np.flatnonzero(np.diff(bin_index, prepend=-np.inf))
    totals, cumulative_mass = np.add.reduceat(mass[c], starts), _compute_prefix_sums(mass[c])
    return c[
        np.searchsorted(cumulative_mass[1:], cumulative_mass[starts] + totals / 2).clip(
            max=len(c) - 1
        )
    ], totals
