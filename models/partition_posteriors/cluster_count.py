"""A DP at the second stage: section 5 of Petrone and Raftery (1997).

    y_i ~ Normal(theta_i, se_i or sigma),      theta_i ~ G ~ DP(alpha, Normal(mu0, tau))
    successes_i ~ Binomial(trials_i, theta_i), theta_i ~ G ~ DP(alpha, Beta(a, b))

The marginal likelihood (23) is the sum over d of V(n, d) A(d), where V(n, d) = alpha^d / alpha^[n]
and A(d) sums over the partitions into d clusters. Its terms are the posterior of d (24).
"""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import ConvergenceWarning, InputError, raise_input_errors
from ..io import tidy
from ..messages import Diagnostic
from ..numerics import logsumexp, normalize_log_weights
from ..priors.base import ParameterSpec, Prior
from ..priors.grammar import PriorsInput, parse_priors
from ..priors.specs import CONCENTRATION, MEAN
from . import quadrature
from .cluster_kernels import (
    run_sequential_imputation,
    sum_over_partitions,
)
from .quadrature import GridParameter
from .series import (
    SCALE_SPEC,
    ObservedSeries,
    diagnose_sigma_floor,
    make_fixed_prior,
)
from .urn import compute_log_eppf_weights
from .validation import (
    check_choice,
    check_integer,
    check_prior_magnitudes,
    create_rng,
)

MAX_EXACT_UNITS, MAX_UNITS, MAX_DRAWS = 20, 2000, 10_000_000
# The limit on 3^n x the number of grid nodes: 16 units with two free parameters, or 19 with one.
MAX_EXACT_COST = 3**16 * quadrature.TYPICAL_NODE_COUNT**2
PILOT_DRAWS = 50
MIN_ESS = 200

NORMAL_PARAMETER_SPECS = {
    "mu0": ParameterSpec(MEAN.families),
    "tau": SCALE_SPEC,
    "alpha": CONCENTRATION,
}
BINOMIAL_PARAMETER_SPECS = dict.fromkeys(("a", "b", "alpha"), CONCENTRATION)


@dataclass(frozen=True, eq=False)
class ClusterPosterior:
    """The posterior of the number of clusters, and the marginal likelihood.

    Attributes
    ----------
    method : {"exact", "imputation"}
        The method that was used.
    n_clusters, n_clusters_mcse : numpy.ndarray
        P(d distinct values | data) for d = 0..n (24), and its Monte Carlo standard error.
    log_marginal, log_marginal_mcse : float
        The log marginal likelihood (23), and its Monte Carlo standard error.
    ess : float
        The effective sample size. If `method` is "exact" it is infinite and the errors are 0.
    means : mapping
        The posterior means of the base distribution's parameters and of sigma.
    priors : mapping
        The priors, including defaults.
    diagnostics : tuple of Diagnostic
        Truncation of the prior of sigma, and a low ESS.
    """

    method: str
    n_clusters: np.ndarray
    n_clusters_mcse: np.ndarray
    log_marginal: float
    log_marginal_mcse: float
    ess: float
    means: Mapping[str, float]
    priors: Mapping[str, Prior]
    diagnostics: tuple[Diagnostic, ...]


class _ClusterProblem(NamedTuple):
    """Data and priors. `get_kernel_arguments(values)` returns (is_binomial, rows, a, b)."""

    n: int
    priors: dict[str, Prior]
    grid_parameters: dict[str, GridParameter]
    get_kernel_arguments: Callable[[Mapping[str, float]], tuple[bool, np.ndarray, float, float]]
    log_constant: float = 0.0


def cluster_posterior(
    data: Any,
    priors: PriorsInput = None,
    *,
    method: str = "auto",
    draws: int = 20_000,
    seed: int | None = None,
) -> ClusterPosterior:
    """Compute the posterior of the number of distinct effects under a DP, and the evidence.

    Parameters
    ----------
    data : array_like or table
        Values, a table with `y` and optionally `se`, or one with `successes` and `trials`.
    priors : mapping, optional
        Priors for `alpha` and for `mu0`, `tau` and (without `se`) `sigma`, or for `a` and `b`. By
        default alpha is 1, and the base is Normal(mean of y, twice its SD) or Beta(1, 1).
    method : {"auto", "exact", "imputation"}, default "auto"
        "auto" sums over all partitions where feasible, and otherwise uses sequential imputation.
    draws : int, default 20000
        The number of imputations.
    seed : int, optional
        The random seed.

    Returns
    -------
    ClusterPosterior
        Its `n_clusters[d]` is P(d distinct effects) and `log_marginal` the log marginal
        likelihood, with Monte Carlo errors `n_clusters_mcse` and `log_marginal_mcse`, and `ess`.
    """
    check_choice("method", method, ("auto", "exact", "imputation"))
    check_integer("draws", draws, 100, MAX_DRAWS)
    if hasattr(data, "keys") and "successes" in data:
        problem = _build_binomial_problem(data, priors)
    else:
        problem = _build_normal_problem(data, priors)
    check_prior_magnitudes(problem.priors)
    n, free_count = problem.n, quadrature.count_free_parameters(problem.grid_parameters)
    max_exact_units = min(
        MAX_EXACT_UNITS,
        int(math.log(MAX_EXACT_COST / quadrature.TYPICAL_NODE_COUNT**free_count + 1, 3)),
    )
    if n > (max_exact_units if method == "exact" else MAX_UNITS):
        raise InputError(
            f"data has {n:,} units, but with {free_count} free grid parameters the limit is "
            f"{max_exact_units} for the exact sum, and {MAX_UNITS:,} for imputation",
            code="size_limit",
        )
    log_v = _compute_log_v(n, problem.priors["alpha"])
    if method != "imputation" and n <= max_exact_units:
        return _compute_exact_posterior(problem, log_v)
    return _estimate_posterior(problem, log_v, draws, create_rng(seed))


def _build_normal_problem(data: Any, spec: PriorsInput) -> _ClusterProblem:
    columns = tidy(data, "normal_location").columns
    y, se = columns["y"], columns.get("se")
    user_priors = parse_priors(
        spec, NORMAL_PARAMETER_SPECS | ({"sigma": SCALE_SPEC} if se is None else {})
    )
    series = ObservedSeries(y, None if se is None else float(np.median(se)))
    priors = series.default_priors | user_priors
    grid_parameters = series.make_base_parameters(priors)
    if se is None:
        grid_parameters = {
            "sigma": series.make_sigma_parameter(priors["sigma"], can_fit_exactly=True)
        } | grid_parameters
    else:
        del priors["sigma"]

    def get_kernel_arguments(values: Mapping[str, float]) -> tuple[bool, np.ndarray, float, float]:
        errors = np.full(len(y), values["sigma"]) if se is None else se
        return False, np.column_stack([y, errors**2]), values["mu0"], values["tau"] ** 2

    return _ClusterProblem(len(y), priors, grid_parameters, get_kernel_arguments)


def _build_binomial_problem(data: Any, spec: PriorsInput) -> _ClusterProblem:
    priors = dict.fromkeys(BINOMIAL_PARAMETER_SPECS, make_fixed_prior(1)) | parse_priors(
        spec, BINOMIAL_PARAMETER_SPECS
    )
    try:
        table = np.column_stack(
            [np.asarray(data[name], dtype=float) for name in ("successes", "trials")]
        )
    except KeyError, TypeError, ValueError:
        raise InputError("successes and trials must be numeric columns of equal length") from None
    if not len(table) or table.shape[1] != 2:
        raise InputError("successes and trials must be columns of at least one number")
    errors = [
        f"row {i}: {successes:g} successes in {trials:g} trials"
        for i, (successes, trials) in enumerate(table.tolist(), 1)
        if not (0 <= successes <= trials < 1e12 and successes % 1 == trials % 1 == 0)
    ]
    raise_input_errors(
        "successes and trials must be integers with 0 <= successes <= trials", errors
    )
    rows = np.column_stack([table[:, 0], table[:, 1] - table[:, 0]])
    log_coefficients = sum(
        math.lgamma(successes + failures + 1)
        - math.lgamma(successes + 1)
        - math.lgamma(failures + 1)
        for successes, failures in rows
    )
    grid_parameters = {name: GridParameter(priors[name]) for name in ("a", "b")}
    return _ClusterProblem(
        len(rows),
        priors,
        grid_parameters,
        lambda values: (True, rows, values["a"], values["b"]),
        log_coefficients,
    )


def _compute_log_v(n: int, alpha: Prior) -> np.ndarray:
    """Compute log V(i, d) = log E[alpha^d / alpha^[i]] for d <= i <= n, marginalizing alpha.

    Unit i + 1 joins a cluster or starts one, so V(i, d) = i V(i + 1, d) + V(i + 1, d + 1).
    """
    log_v = np.full((n + 1, n + 1), -np.inf)
    log_v[0, 0], log_v[n, 1:] = 0.0, compute_log_eppf_weights(n, np.arange(1, n + 1), alpha)
    for i in range(n - 1, 0, -1):
        log_existing, log_new = log_v[i + 1, 1 : i + 1], log_v[i + 1, 2 : i + 2]
        log_v[i, 1 : i + 1] = np.logaddexp(math.log(i) + log_existing, log_new)
    return log_v


def _compute_exact_posterior(problem: _ClusterProblem, log_v: np.ndarray) -> ClusterPosterior:
    @cache
    def compute_log_terms(*values: float) -> np.ndarray:
        return log_v[-1] + sum_over_partitions(
            *problem.get_kernel_arguments(dict(zip(problem.grid_parameters, values, strict=True)))
        )

    nodes = quadrature.build_nested_grid(
        problem.grid_parameters, lambda values: logsumexp(compute_log_terms(*values.values()))[None]
    )
    log_terms = np.array(
        [node.log_mass + compute_log_terms(*node.values.values()) for node in nodes]
    )
    joint = normalize_log_weights(log_terms)
    return ClusterPosterior(
        method="exact",
        n_clusters=joint.sum(axis=0),
        n_clusters_mcse=np.zeros(problem.n + 1),
        log_marginal=float(logsumexp(log_terms)) + problem.log_constant,
        log_marginal_mcse=0.0,
        ess=math.inf,
        means=quadrature.compute_grid_means(nodes, joint.sum(axis=1)),
        priors=problem.priors,
        diagnostics=_diagnose_floors(problem),
    )


def _estimate_posterior(
    problem: _ClusterProblem, log_v: np.ndarray, draws: int, rng: np.random.Generator
) -> ClusterPosterior:
    """Run sequential imputation. Each draw samples a grid node, so the weights are i.i.d."""
    nodes, node_probability = _build_node_proposal(problem, log_v, rng)
    draw_counts = rng.multinomial(draws, node_probability)
    sampled_nodes = np.flatnonzero(draw_counts)
    runs = [
        run_sequential_imputation(
            rng, *problem.get_kernel_arguments(nodes[index].values), log_v, int(draw_counts[index])
        )
        for index in sampled_nodes
    ]
    log_weights, cluster_counts = map(np.concatenate, zip(*runs, strict=True))
    node_indices = np.repeat(sampled_nodes, draw_counts[sampled_nodes])
    log_weights += (np.array([node.log_mass for node in nodes]) - np.log(node_probability))[
        node_indices
    ]
    weights = normalize_log_weights(log_weights)
    probability, sum_squares = (
        np.bincount(cluster_counts, w, minlength=problem.n + 1) for w in (weights, weights**2)
    )
    ess, diagnostics = float(1 / sum_squares.sum()), _diagnose_floors(problem)
    if ess < MIN_ESS:
        fields = {"ess": ess, "draws": draws, "limit": MIN_ESS}
        diagnostics += (Diagnostic("error", "partitions.low_imputation_ess", fields),)
        warnings.warn(str(diagnostics[-1]), ConvergenceWarning, stacklevel=3)
    return ClusterPosterior(
        method="imputation",
        n_clusters=probability,
        # The delta method for a ratio: sum of w² (indicator - p)².
        n_clusters_mcse=np.sqrt(
            sum_squares * (1 - probability) ** 2
            + (sum_squares.sum() - sum_squares) * probability**2
        ),
        log_marginal=float(logsumexp(log_weights)) - math.log(draws) + problem.log_constant,
        log_marginal_mcse=math.sqrt(max(1 / ess - 1 / draws, 0.0)),
        ess=ess,
        means=quadrature.compute_grid_means(
            nodes, np.bincount(node_indices, weights, minlength=len(nodes))
        ),
        priors=problem.priors,
        diagnostics=diagnostics,
    )


def _build_node_proposal(
    problem: _ClusterProblem, log_v: np.ndarray, rng: np.random.Generator
) -> tuple[list[quadrature.GridNode], np.ndarray]:
    """Return the grid nodes and their proposal probabilities: a tempered pilot posterior.

    The pilot estimates use common random numbers, so they vary smoothly between nodes.
    """
    seed = rng.integers(2**63)

    @cache
    def estimate_log_evidence(*values: float) -> np.ndarray:
        arguments = problem.get_kernel_arguments(
            dict(zip(problem.grid_parameters, values, strict=True))
        )
        return logsumexp(
            run_sequential_imputation(np.random.default_rng(seed), *arguments, log_v, PILOT_DRAWS)[
                0
            ]
        )

    nodes = quadrature.build_nested_grid(
        problem.grid_parameters,
        lambda values: estimate_log_evidence(*values.values())[None],
        quadrature.COARSE_TOLERANCE,
    )
    log_terms = np.array(
        [node.log_mass + estimate_log_evidence(*node.values.values()) for node in nodes]
    )
    return nodes, 0.98 * normalize_log_weights(0.75 * log_terms) + 0.02 / len(nodes)


def _diagnose_floors(problem: _ClusterProblem) -> tuple[Diagnostic, ...]:
    diagnostics = []
    for parameter in problem.grid_parameters.values():
        diagnostics += diagnose_sigma_floor(parameter)
    return tuple(diagnostics)
