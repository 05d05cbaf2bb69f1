"""A simultaneous band for the ECDF of uniform ranks (Säilynoja, Bürkner & Vehtari 2022).

The number of n ranks below a point z is Binomial(n, z). At each of 19 points, the band contains the
counts whose smaller tail probability exceeds a common level. The probability that the ECDF leaves
the band is computed exactly, so it can be far smaller than simulation could resolve.
"""

import numpy as np
from scipy import stats

ECDF_POINTS = np.arange(1, 20) / 20
_ROUNDING_FACTOR = 1 + 1e-9  # symmetric tail probabilities differ by rounding error


class UniformityTest:
    """The ECDF test that `n` ranks are uniform on (0, 1)."""

    def __init__(self, n: int) -> None:
        self.n = n
        counts, z = np.arange(n + 1), ECDF_POINTS[:, None]
        self._tail_probabilities = np.minimum(
            stats.binom.cdf(counts, n, z), stats.binom.sf(counts - 1, n, z)
        )
        # Uniform ranks are a Poisson process of rate n, conditional on a total of n points.
        self._increment_pmf = np.trim_zeros(stats.poisson.pmf(counts, n * ECDF_POINTS[0]), "b")
        remainder_pmf = stats.poisson.pmf(n - counts, n * (1 - z))
        self._conditioning_weights = remainder_pmf / stats.poisson.pmf(n, n)

    def compute_p_value(self, ranks: np.ndarray) -> float:
        """Compute the probability of an ECDF as extreme at some point, or 0 if a rank is NaN."""
        if np.isnan(ranks).any():
            return 0.0
        tails = self._tail_probabilities[np.arange(len(ECDF_POINTS)), count_ranks_below(ranks)]
        return self._compute_exit_probability(tails.min())

    def compute_band(self, error_rate: float) -> np.ndarray:
        """Compute the (lower, upper) counts at each point, outside which p <= `error_rate`."""
        tails = self._tail_probabilities
        levels = np.unique(np.append(0, tails[tails <= error_rate]))
        low, high = 0, len(levels)
        while high - low > 1:
            middle = (low + high) // 2
            if self._compute_exit_probability(levels[middle]) > error_rate:
                high = middle
            else:
                low = middle
        is_inside = tails > levels[low] * _ROUNDING_FACTOR
        return np.array([is_inside.argmax(axis=1), self.n - is_inside[:, ::-1].argmax(axis=1)])

    def _compute_exit_probability(self, level: float) -> float:
        """Compute the probability that the tail probability at some point is at most `level`."""
        surviving_pmf, probability = np.ones(1), 0.0
        for tails, weights in zip(
            self._tail_probabilities, self._conditioning_weights, strict=True
        ):
            pmf = np.convolve(surviving_pmf, self._increment_pmf)[: self.n + 1]
            is_outside = tails[: len(pmf)] <= level * _ROUNDING_FACTOR
            probability += pmf[is_outside] @ weights[: len(pmf)][is_outside]
            surviving_pmf = np.where(is_outside, 0, pmf)
        return min(float(probability), 1.0)


def count_ranks_below(ranks: np.ndarray) -> np.ndarray:
    """Count the `ranks` below each of `ECDF_POINTS`."""
    return np.searchsorted(np.sort(ranks), ECDF_POINTS)
