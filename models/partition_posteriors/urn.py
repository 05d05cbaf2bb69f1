"""The Pólya urn: prior probabilities of ties and partitions under a Dirichlet process.

Draw j + 1 is a new value with probability alpha / (alpha + j), and otherwise repeats an earlier
draw. Equation numbers are those of Petrone and Raftery (1997), Statistics & Probability Letters 36,
69-83, whose M is `alpha`. a^[n] is the rising factorial a (a + 1) ... (a + n - 1).
"""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..priors.base import Prior
from .quadrature import GridParameter, integrate_over_prior

type LogDensity = Callable[[np.ndarray], ArrayLike]


def compute_log_no_ties_by_size(n: int, alpha: float) -> np.ndarray:
    """Compute log(alpha^r / alpha^[r]), the log probability of no tie in r draws, for r = 0..n."""
    steps = np.log1p(np.arange(_validate_count(n)) / _validate_alpha(alpha))
    return np.concatenate([[0.0], -np.cumsum(steps)])


def compute_log_eppf_weights(n: int, cluster_counts: np.ndarray, alpha: Prior) -> np.ndarray:
    """Compute log E[alpha^d / alpha^[n]] over the prior `alpha`, for each d in `cluster_counts`.

    This is the factor of the exchangeable partition probability function (19) that depends on d.
    """

    def log_integrand(alphas: np.ndarray) -> np.ndarray:
        log_untied = np.array([compute_log_no_ties_by_size(n, value)[-1] for value in alphas])
        return log_untied[:, None] + np.outer(np.log(alphas), cluster_counts - n)

    return integrate_over_prior(GridParameter(alpha), log_integrand).log_total


def log_no_ties(sizes: ArrayLike, alpha: ArrayLike) -> float:
    """Compute the log probability of no ties in groups that are drawn from independent DPs.

    Parameters
    ----------
    sizes : array_like of int
        The number of draws in each group.
    alpha : float or array_like
        One concentration for all groups, or one for each.

    Returns
    -------
    float
        log k, equation (16) of Petrone and Raftery (1997).
    """
    group_sizes = _validate_integers("sizes", sizes, minimum=0)
    pairs = zip(group_sizes, _broadcast_alpha(alpha, len(group_sizes)), strict=True)
    return float(
        sum(compute_log_no_ties_by_size(size, group_alpha)[-1] for size, group_alpha in pairs)
    )


def log_partition_probability(sizes: ArrayLike, alpha: float) -> float:
    """Compute the log probability of one partition under a DP.

    Parameters
    ----------
    sizes : array_like of int
        The sizes n_i of the partition's D blocks, each at least 1.
    alpha : float
        The concentration.

    Returns
    -------
    float
        log(alpha^D / alpha^[n] prod (n_i - 1)!), equation (19) of Petrone and Raftery (1997).
    """
    blocks = _validate_integers("sizes", sizes, minimum=1)
    n = sum(blocks)
    log_weight = compute_log_no_ties_by_size(n, alpha)[-1] - (n - len(blocks)) * math.log(alpha)
    return float(log_weight + sum(math.lgamma(size) for size in blocks))


def log_configuration_probability(sizes: ArrayLike, alpha: float) -> float:
    """Compute the log probability of all partitions with specified block sizes under a DP.

    Parameters
    ----------
    sizes : array_like of int
        The block sizes n_i, each at least 1.
    alpha : float
        The concentration.

    Returns
    -------
    float
        The log of equation (20) of Petrone and Raftery (1997): one partition's probability times
        the number of partitions, n! / (prod n_i! prod m_j!), where m_j blocks have size j.
    """
    blocks = _validate_integers("sizes", sizes, minimum=1)
    multiplicities = [*blocks, *Counter(blocks).values()]
    log_partition_count = math.lgamma(sum(blocks) + 1) - sum(
        math.lgamma(count + 1) for count in multiplicities
    )
    return log_partition_probability(blocks, alpha) + log_partition_count


def log_sample_likelihood(
    values: ArrayLike,
    alpha: ArrayLike,
    log_base: LogDensity | list[LogDensity],
    groups: ArrayLike | None = None,
) -> float:
    """Compute the log likelihood of a sample from a DP, which may have ties.

    Parameters
    ----------
    values : array_like
        The sample.
    alpha : float or array_like
        One concentration for all groups, or one for each.
    log_base : callable or list of callable
        The vectorized log density of the base distribution, for all groups or for each.
    groups : array_like of int, optional
        Each value's group, numbered from 0. The groups have independent DPs.

    Returns
    -------
    float
        The log of equations (1), (2) and (13) of Petrone and Raftery (1997): the probability of
        the partition into ties, times the base density of each distinct value.
    """
    x = np.asarray(values, dtype=float)
    labels = np.array(
        _validate_integers("groups", np.zeros(x.shape) if groups is None else groups, minimum=0),
        dtype=int,
    )
    if labels.shape != x.shape or not np.isfinite(x).all():
        raise InputError("values must be a list of finite numbers, and groups of the same length")
    group_count = labels.max(initial=0) + 1
    bases = [log_base] * max(group_count, np.size(alpha)) if callable(log_base) else log_base
    if len(bases) < group_count:
        raise InputError(f"log_base has {len(bases)} densities for {group_count} groups")
    total = 0.0
    for group, (group_alpha, base) in enumerate(
        zip(_broadcast_alpha(alpha, len(bases)), bases, strict=True)
    ):
        distinct, repeat_counts = np.unique(x[labels == group], return_counts=True)
        total += log_partition_probability(repeat_counts, group_alpha) + float(
            np.sum(np.asarray(base(distinct)))
        )
    return total


def cluster_count_prior(n: int, alpha: float) -> np.ndarray:
    """Compute the prior distribution of the number of clusters under a DP.

    The count is a sum of independent Bernoulli(alpha / (alpha + j)) variables. Their convolution
    only adds probabilities, so nothing overflows or cancels; tails that underflow are skipped.

    Parameters
    ----------
    n : int
        The number of draws.
    alpha : float
        The concentration.

    Returns
    -------
    numpy.ndarray
        P(k distinct values), for k = 0..n.
    """
    alpha, n = _validate_alpha(alpha), _validate_count(n)
    block_size = math.isqrt(n) + 1
    # The distribution within each block of draws, for all the blocks at once.
    block_masses = np.zeros((block_size, block_size + 1))
    block_masses[:, 0] = 1.0
    for j in np.arange(block_size**2).reshape(block_size, block_size, 1):
        successes = block_masses[:, :-1] * np.where(j < n, alpha / (alpha + j), 0.0)
        block_masses *= np.where(j < n, j / (alpha + j), 1.0)
        block_masses[:, 1:] += successes
    mass, first_count = np.ones(1), 0
    for block_mass in block_masses:
        mass = np.convolve(mass, block_mass)
        first, last = np.flatnonzero(mass >= 1e-300)[[0, -1]]
        mass, first_count = mass[first : last + 1], first_count + first
    return np.pad(mass, (first_count, n + 1 - first_count - len(mass)))


def compute_expected_cluster_count(n: int, alpha: float) -> float:
    """Compute the prior mean number of distinct values among `n` draws."""
    alpha = _validate_alpha(alpha)
    return float(np.sum(alpha / (alpha + np.arange(_validate_count(n)))))


def alpha_for_clusters(n: int, expected: float) -> float:
    """Find the DP concentration that gives a specified prior mean number of clusters.

    Parameters
    ----------
    n : int
        The number of draws from the DP.
    expected : float
        The prior mean number of distinct values, strictly between 1 and `n`.

    Returns
    -------
    float
        The concentration alpha.
    """
    from scipy.optimize import brentq

    if not 1 < expected < _validate_count(n):
        raise InputError(f"expected must be above 1 and below n = {n}, not {expected}")

    def compute_residual(log_alpha: float) -> float:
        return compute_expected_cluster_count(n, math.exp(log_alpha)) - expected

    return math.exp(brentq(compute_residual, -50.0, 70.0, xtol=1e-15, maxiter=500))


def _validate_count(n: int) -> int:
    return _validate_integers("n", [n], minimum=0)[0]


def _validate_integers(name: str, values: ArrayLike, minimum: int) -> list[int]:
    array = np.asarray(values)
    is_numeric = array.ndim == 1 and array.dtype.kind in "iuf" and np.isfinite(array).all()
    if not is_numeric or np.any(array % 1 != 0) or np.any(array < minimum):
        raise InputError(f"{name}: expected integers of at least {minimum}, not {values!r}")
    return array.astype(int).tolist()


def _validate_alpha(alpha: float) -> float:
    if not 0 < alpha < math.inf:
        raise InputError(f"alpha must be a finite number above 0, not {alpha}")
    return float(alpha)


def _broadcast_alpha(alpha: ArrayLike, group_count: int) -> list[float]:
    array = np.asarray(alpha, dtype=float)
    if array.shape not in ((), (group_count,)):
        raise InputError(f"alpha must be one number, or one for each of the {group_count} groups")
    return np.broadcast_to(array, group_count).tolist()
