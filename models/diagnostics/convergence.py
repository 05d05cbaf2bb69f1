"""Convergence criteria, and the variables that fail them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..layout import PosteriorLayout
from ..messages import Diagnostic, Remedy
from ..parameters import PARAMETERS, SECONDARY_ESS
from .statistics import (
    ChainStatistics,
    compute_bulk_statistics,
    compute_chain_statistics,
)

RHAT_LIMIT = 1.01
RELAXED_RHAT_LIMIT = 1.05  # for the worst of many units, and for nuisance variables
NUISANCE_ESS = 100


class ConvergenceCriteria(NamedTuple):
    """The minimum ESS of each variable to check: of the bulk and, if `check_tails`, of the tails.

    The `nuisance` variables need only `NUISANCE_ESS` and `RELAXED_RHAT_LIMIT` for the other results
    to be valid. They are themselves reported only if they pass `find_nuisance_failures`.
    """

    min_ess: Mapping[str, int]
    check_tails: bool = True
    nuisance: frozenset[str] = frozenset()


DEFAULT_CRITERIA = ConvergenceCriteria(
    {name: parameter.min_ess for name, parameter in PARAMETERS.items() if parameter.min_ess}
)
FIXED_LENGTH_CRITERIA = ConvergenceCriteria(dict.fromkeys(DEFAULT_CRITERIA.min_ess, SECONDARY_ESS))
SIMULATION_CRITERIA = ConvergenceCriteria(
    {name: PARAMETERS[name].min_ess for name in ("pop_mean", "mu0", "d", "beta")}, check_tails=False
)


class ConvergenceFailure(NamedTuple):
    """A scalar that fails the criteria: `variable`, or its element with the labels `element`."""

    variable: str
    statistics: ChainStatistics
    min_ess: int
    rhat_limit: float
    element: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Such as "tau" or "beta[dose]"."""
        return f"{self.variable}[{', '.join(self.element)}]" if self.element else self.variable

    @property
    def ess(self) -> float:
        return min(self.statistics.ess_bulk, self.statistics.ess_tail)


def find_convergence_failures(
    posterior: Mapping[str, np.ndarray], criteria: ConvergenceCriteria, layout: PosteriorLayout
) -> list[ConvergenceFailure]:
    compute = compute_chain_statistics if criteria.check_tails else compute_bulk_statistics
    is_clustered = layout.distribution.is_clustered
    failures = []
    for name, min_ess in criteria.min_ess.items():
        if name not in posterior:
            continue
        if name in ("n_clusters", "pop_sd") and np.ptp(posterior[name]) == 0:
            continue  # the data, or a truncation at one atom, can determine these
        if name in ("pop_mean", "pop_sd") and not is_clustered:
            continue  # they equal mu0 and tau
        rhat_limit = RHAT_LIMIT
        if name in criteria.nuisance:
            min_ess, rhat_limit = NUISANCE_ESS, RELAXED_RHAT_LIMIT
        for element, draws in _iter_scalars(name, posterior[name], layout):
            failures += check_scalar(name, compute(draws), min_ess, rhat_limit, element)
    if criteria.check_tails and is_clustered and "theta" in posterior:
        failures += _check_worst_unit(posterior["theta"], layout.coords[layout.dims["theta"][0]])
    return failures


def find_nuisance_failures(
    posterior: Mapping[str, np.ndarray], nuisance: frozenset[str], layout: PosteriorLayout
) -> list[ConvergenceFailure]:
    """Check the `nuisance` variables against the default criteria, as any reported variable is."""
    draws = {name: posterior[name] for name in nuisance if name in posterior}
    return find_convergence_failures(draws, DEFAULT_CRITERIA, layout)


def check_scalar(
    variable: str,
    statistics: ChainStatistics,
    min_ess: int,
    rhat_limit: float = RHAT_LIMIT,
    element: tuple[str, ...] = (),
) -> list[ConvergenceFailure]:
    """Return the failure of one scalar, or an empty list if it meets both limits."""
    result = ConvergenceFailure(variable, statistics, min_ess, rhat_limit, element)
    return [] if statistics.rhat < rhat_limit and result.ess >= min_ess else [result]


def estimate_extension_factor(
    failures: Sequence[ConvergenceFailure], incremental: bool = False
) -> float:
    """Estimate, conservatively, how many times longer the run must be to meet the criteria.

    A low ESS is also a noisy estimate. Where checks are cheap, an `incremental` run is extended
    by less than the estimate, and checked again.
    """
    ratios = [f.min_ess / f.ess for f in failures if f.ess < f.min_ess]
    factors = [1.04 * ratio**0.8 if incremental else 1.1 * ratio for ratio in ratios]
    return min(8.0, max(factors, default=1.6))


def report_failures(
    failures: Sequence[ConvergenceFailure], *remedies: Remedy
) -> tuple[Diagnostic, ...]:
    """Return one diagnostic for all `failures`, or none if there are none."""
    if not failures:
        return ()
    fields = {"failures": tuple(failures), "remedies": remedies}
    return (Diagnostic("error", "sampling.not_converged", fields),)


def _iter_scalars(
    name: str, draws: np.ndarray, layout: PosteriorLayout
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield each element's labels and draws; of a symmetric matrix, those above the diagonal."""
    if draws.ndim == 2:
        yield (), draws
        return
    labels = layout.coords[layout.dims[name][0]]
    for index in np.ndindex(draws.shape[2:]):
        if name == "d" and index == (0,):
            continue  # the reference treatment's, which is 0
        if len(index) == 1 or index[0] < index[1]:
            yield tuple(labels[j] for j in index), draws[..., *index]


def _check_worst_unit(theta: np.ndarray, labels: Sequence[str]) -> list[ConvergenceFailure]:
    """Chains can agree on the hyperparameters and yet be stuck in different partitions.

    This screens the units by the variance of their chains' means, and checks the worst.
    """
    elements = theta.reshape(*theta.shape[:2], -1)
    thinned = elements[:, :: 1 + theta.shape[1] // 250]
    with np.errstate(all="ignore"):
        worst = np.argmax(thinned.mean(axis=1).var(axis=0) / thinned.var(axis=1).mean(axis=0))
    statistics = compute_chain_statistics(elements[..., worst])
    if not statistics.rhat > RELAXED_RHAT_LIMIT:
        return []
    label = labels[int(worst) // math.prod(theta.shape[3:])]
    return [ConvergenceFailure("theta", statistics, 0, RELAXED_RHAT_LIMIT, (label,))]
