"""The posterior of an allocation to S unordered groups: section 4 of Petrone and Raftery (1997).

Each unit belongs to group s with probability weights[s]. The group's mean is Normal(mu0, tau), and
its values are normal about it with SD sigma ("parametric") or a sample from a DP with that base
("dp"). For untied data the two posteriors differ by the factor k(r_1, ..., r_S) of (16).
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnostics.convergence import check_scalar, report_failures
from ..diagnostics.statistics import compute_bulk_statistics
from ..errors import ConvergenceWarning, InputError, raise_input_errors
from ..io import tidy
from ..messages import Diagnostic
from ..numerics import logsumexp, normalize_log_weights
from ..parameters import SECONDARY_ESS
from ..priors.base import ParameterSpec, Prior
from ..priors.grammar import PriorsInput, parse_priors
from ..priors.real import Fixed
from .allocation_enumeration import enumerate_allocations
from .allocation_gibbs import (
    AllocationProblem,
    GroupStatistics,
    run_allocation_chain,
)
from .quadrature import GridParameter, integrate_over_prior
from .series import (
    SCALE_SPEC,
    ObservedSeries,
    diagnose_sigma_floor,
)
from .validation import (
    check_choice,
    check_integer,
    check_prior_magnitudes,
    create_rng,
)
from .variants import get_variant

if TYPE_CHECKING:
    import xarray as xr

MAX_ENUMERATED_ALLOCATIONS = 2**18
MAX_GROUPS, MAX_UNITS, MAX_STORED_LABELS = 50, 10_000, 200_000_000
DRAW_COUNTS = (2000, 8000, 32_000)
_PER_GROUP_SPEC = ParameterSpec((Fixed,), positive=True, max_ndim=1)
PARAMETER_SPECS = {
    "mu0": ParameterSpec((Fixed,), max_ndim=1),
    "tau": _PER_GROUP_SPEC,
    "alpha": _PER_GROUP_SPEC,
    "weights": _PER_GROUP_SPEC,
    "sigma": SCALE_SPEC,
}


@dataclass(frozen=True, eq=False)
class AllocationPosterior:
    """The posterior of the allocation of n units to groups.

    Attributes
    ----------
    method : {"exact", "gibbs"}
        The method that was used.
    groups : int
        The number of groups.
    allocations : numpy.ndarray
        One allocation per row, with groups numbered from 0: every allocation if `method` is
        "exact", and otherwise the draws.
    probability : numpy.ndarray
        The probability of each row of `allocations`.
    log_marginal : float
        The log marginal likelihood; NaN unless `method` is "exact".
    trace : xarray.DataTree
        Draws of `group`, `n_groups` (the number of non-empty groups), `largest` (the largest
        group's size) and `sigma`, for ArviZ. They are independent if `method` is "exact".
    priors : mapping
        The priors, including defaults.
    diagnostics : tuple of Diagnostic
        Ties, truncation of the prior of sigma, and convergence failures.
    """

    method: str
    groups: int
    allocations: np.ndarray
    probability: np.ndarray
    log_marginal: float
    trace: xr.DataTree
    priors: Mapping[str, Prior]
    diagnostics: tuple[Diagnostic, ...]

    @cached_property
    def membership(self) -> np.ndarray:
        """P(unit i is in group s). Groups with equal priors are exchangeable: use `together`."""
        return np.array([np.bincount(j, self.probability, self.groups) for j in self.allocations.T])

    @cached_property
    def together(self) -> np.ndarray:
        """The posterior similarity matrix: P(units i and j are in the same group)."""
        sqrt_probability = np.sqrt(self.probability)[:, None]
        members = ((self.allocations == group) * sqrt_probability for group in range(self.groups))
        return np.asarray(sum(member.T @ member for member in members))

    @property
    def n_groups(self) -> np.ndarray:
        """P(k groups are not empty), for k = 0..S."""
        return np.bincount((self._sizes > 0).sum(axis=-1), self.probability, self.groups + 1)

    @property
    def largest(self) -> np.ndarray:
        """P(the largest group has r units), for r = 0..n. The DP favors balanced groups."""
        return np.bincount(self._sizes.max(-1), self.probability, self.allocations.shape[1] + 1)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return _count_group_sizes(self.allocations, self.groups)


def allocation_posterior(
    data: Any,
    groups: int = 2,
    *,
    model: str = "parametric",
    priors: PriorsInput = None,
    resolution: float | None = None,
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
) -> AllocationPosterior:
    """Compute the posterior of the allocation of values to unordered groups.

    Parameters
    ----------
    data : array_like or table
        The values, or a table with the column `y`.
    groups : int, default 2
        The number of groups, from 2 to 50. A group may be empty.
    model : {"parametric", "dp"}, default "parametric"
        Whether a group's values are normal, or a sample from a DP with a normal base.
    priors : mapping, optional
        Fixed `mu0`, `tau`, `alpha` and `weights`, each one number or one per group, and a prior
        for `sigma`. The defaults are those of `ChangePoint`, with equal weights.
    resolution : float, optional
        The step to which the values were rounded; by default their smallest gap.
    method : {"auto", "exact", "gibbs"}, default "auto"
        "auto" enumerates up to 262,144 allocations, and otherwise samples.
    draws : int, optional
        Draws per chain. By default 2,000, increased up to 32,000 until the chains converge.
    chains : int, default 4
        The number of chains.
    seed : int, optional
        The random seed.

    Returns
    -------
    AllocationPosterior
        Its `together` is the posterior similarity matrix, `membership` each unit's group
        probabilities, `n_groups` and `largest` the distributions of the number of non-empty groups
        and of the largest size, `allocations` and `probability` the posterior itself, and `trace`
        draws for ArviZ.
    """
    has_data_dp = get_variant(model, allow_second_stage=False).has_data_dp
    check_choice("method", method, ("auto", "exact", "gibbs"))
    series = ObservedSeries(tidy(data, "series").columns["y"], resolution)
    check_integer("the number of values", series.n, 2, MAX_UNITS)
    check_integer("groups", groups, 2, MAX_GROUPS)
    check_integer("chains", chains, 1, 64)
    max_draws = MAX_STORED_LABELS // (chains * max(series.n, 100))
    draw_counts = (
        [min(draw_count, max_draws) for draw_count in DRAW_COUNTS] if draws is None else [draws]
    )
    check_integer("draws", draw_counts[0], 1, max_draws)
    can_enumerate = int(groups) ** series.n <= MAX_ENUMERATED_ALLOCATIONS
    if method == "exact" and not can_enumerate:
        raise InputError(
            f"method='exact' enumerates at most {MAX_ENUMERATED_ALLOCATIONS:,} allocations, "
            f"not {groups}^{series.n}",
            code="size_limit",
        )
    resolved_priors = series.default_priors | parse_priors(priors, PARAMETER_SPECS)
    check_prior_magnitudes(resolved_priors)
    problem = _build_problem(series, resolved_priors, groups, has_data_dp)
    sigma = series.make_sigma_parameter(
        resolved_priors["sigma"], can_fit_exactly=series.n - series.tie_count <= groups
    )
    diagnostics = [*(series.diagnose_ties() if has_data_dp else ()), *diagnose_sigma_floor(sigma)]
    rng, log_marginal = create_rng(seed), math.nan
    method = "exact" if can_enumerate and method != "gibbs" else "gibbs"
    if method == "exact":
        allocations, sigmas, log_terms = enumerate_allocations(problem, sigma)
        joint, log_marginal = normalize_log_weights(log_terms), float(logsumexp(log_terms))
        indices = rng.choice(joint.size, (chains, draw_counts[0]), p=joint.ravel())
        node, row = np.unravel_index(indices, joint.shape)
        values = _compute_trace_variables(allocations[row], sigmas[node], groups)
        probability = joint.sum(axis=0)
    else:
        values, convergence_diagnostics = _sample_until_converged(
            problem, sigma, draw_counts, rng.spawn(chains)
        )
        allocations = values["group"].reshape(-1, series.n)
        probability = np.full(len(allocations), 1 / len(allocations))
        diagnostics += convergence_diagnostics
    if has_data_dp:
        series.check_ties_are_rare(float(problem.alpha.max()), float(np.median(values["sigma"])))
    if sigma.prior.is_fixed:
        del values["sigma"]
    trace = _build_trace(values, series.y)
    return AllocationPosterior(
        method,
        groups,
        allocations,
        probability,
        log_marginal,
        trace,
        resolved_priors,
        tuple(diagnostics),
    )


def _build_problem(
    series: ObservedSeries, priors: Mapping[str, Prior], groups: int, has_data_dp: bool
) -> AllocationProblem:
    arguments = {"weights": 1.0} | {
        name: prior.args[0] for name, prior in priors.items() if name != "sigma"
    }
    invalid_names = [
        name for name, value in arguments.items() if np.shape(value) not in ((), (groups,))
    ]
    raise_input_errors(
        f"these priors must be one number, or one for each of the {groups} groups", invalid_names
    )
    per_group = {name: np.full(groups, value) for name, value in arguments.items()}
    return AllocationProblem(
        np.array(series.y),
        series.value_ids if has_data_dp else np.arange(series.n),
        series.resolution,
        per_group["mu0"],
        per_group["tau"],
        per_group["alpha"] if has_data_dp else np.full(groups, np.inf),
        np.log(per_group["weights"] / per_group["weights"].sum()),
    )


def _count_group_sizes(labels: np.ndarray, groups: int) -> np.ndarray:
    return np.stack([(labels == group).sum(axis=-1) for group in range(groups)], axis=-1)


def _sample_chains(
    problem: AllocationProblem, sigma: GridParameter, draws: int, rngs: list[np.random.Generator]
) -> tuple[np.ndarray, np.ndarray]:
    """Return draws of the labels and of sigma. Chains start alternately at random and by rank."""
    n, group_count = len(problem.y), len(problem.mu0)
    sigmas, log_mass = np.array(sigma.prior.args[:1]), np.zeros(1)
    if not sigma.prior.is_fixed:
        # From e^-30 to e^30 times the guess, with a step that resolves likelihood and prior.
        prior_step = integrate_over_prior(sigma, lambda values: np.zeros((len(values), 1))).step
        step = max(min(0.1 / math.sqrt(2 * n), prior_step / 2), 1e-5)
        sigmas, log_mass = sigma.transform_nodes(np.arange(-9, 9, step))
    labels = np.empty((len(rngs), draws, n), dtype=np.int8)
    sigma_draws = np.empty(labels.shape[:2])
    rank_labels = np.argsort(problem.mu0)[np.argsort(np.argsort(problem.y)) * group_count // n]
    for chain, rng in enumerate(rngs):
        initial_labels = rank_labels.copy() if chain % 2 else rng.integers(group_count, size=n)
        size, count = np.zeros((2, group_count), dtype=np.int64)
        statistics = GroupStatistics(
            size, np.zeros((group_count, n), dtype=np.int64), count, np.zeros(group_count)
        )
        warmup = max(200, draws // 4)
        sigma_draws[chain] = run_allocation_chain(
            rng, problem, statistics, sigmas, log_mass, initial_labels, labels[chain], warmup
        )
    return labels, sigma_draws


def _sample_until_converged(
    problem: AllocationProblem,
    sigma: GridParameter,
    draw_counts: list[int],
    rngs: list[np.random.Generator],
) -> tuple[dict[str, np.ndarray], tuple[Diagnostic, ...]]:
    """Try each of `draw_counts` until label-invariant statistics converge; otherwise warn."""
    half = len(problem.y) // 2
    for draws in dict.fromkeys(draw_counts):
        labels, sigmas = _sample_chains(problem, sigma, draws, rngs)
        values = _compute_trace_variables(labels, sigmas, len(problem.mu0))
        pairs = (labels[..., :half] == labels[..., -half:]).sum(axis=-1)
        monitored = {"largest": values["largest"], "sigma": sigmas, "pairs in one group": pairs}
        failures = [
            failure
            for name, samples in monitored.items()
            if np.ptp(samples)
            for failure in check_scalar(name, compute_bulk_statistics(samples), SECONDARY_ESS)
        ]
        if not failures:
            return values, ()
    (diagnostic,) = report_failures(failures)
    warnings.warn(str(diagnostic), ConvergenceWarning, stacklevel=3)
    return values, (diagnostic,)


def _compute_trace_variables(
    labels: np.ndarray, sigmas: np.ndarray, groups: int
) -> dict[str, np.ndarray]:
    sizes = _count_group_sizes(labels, groups)
    counts = {"n_groups": (sizes > 0).sum(axis=-1), "largest": sizes.max(axis=-1)}
    return counts | {"sigma": sigmas, "group": labels}


def _build_trace(values: Mapping[str, np.ndarray], y: np.ndarray) -> xr.DataTree:
    from arviz_base import from_dict

    return from_dict(
        {"posterior": dict(values), "observed_data": {"y": np.array(y)}},
        coords={"unit": np.arange(1, len(y) + 1)},
        dims={"group": ["unit"], "y": ["unit"]},
    )
