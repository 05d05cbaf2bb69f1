"""Multiple change points: section 4 of Petrone and Raftery (1997), with contiguous groups.

Given the number of segments K, all positions of the K - 1 changes are equally probable. Each
segment has separate parameters, and is a sample from the family's distribution ("parametric") or
from a DP with that base ("dp"). The evidence summed over the segmentations of the first t values
into k segments follows the forward recursion

    F[k, t] = sum over s < t of F[k - 1, s] x evidence(values s + 1..t)
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import tidy
from ..messages import Diagnostic
from ..numerics import log_nonnegative, logsumexp, normalize_log_weights
from ..partition_posteriors import quadrature
from ..partition_posteriors.quadrature import GridParameter
from ..partition_posteriors.series import (
    ObservedSeries,
    diagnose_sigma_floor,
    make_fixed_prior,
)
from ..partition_posteriors.urn import compute_log_no_ties_by_size
from ..partition_posteriors.validation import (
    check_integer,
    check_prior_magnitudes,
)
from ..partition_posteriors.variants import get_variant
from ..priors.base import ParameterSpec, Prior
from ..priors.grammar import PriorsInput, parse_priors
from ..priors.real import Fixed
from ..priors.specs import CONCENTRATION
from ..progress import show_progress
from .families.base import SegmentFamily, SegmentStatistics
from .family_selection import select_family

MAX_SEGMENTS = 50
MAX_COST = 5e9  # n² x segments x grid nodes
BLOCK_SIZE = 16_384  # segments whose evidence is computed in one call
PARAMETER_SPECS = {"alpha": CONCENTRATION, "segments": ParameterSpec((Fixed,), max_ndim=1)}


@dataclass(frozen=True, eq=False)
class SegmentPosterior:
    """The posterior of the number of segments K and of the positions of the changes.

    Attributes
    ----------
    n_segments : numpy.ndarray
        P(K | y), indexed from K = 0.
    log_evidence : numpy.ndarray
        log f(y | K), indexed from K = 0.
    positions : mapping
        `positions[K][j, c]` is the probability, given K, that change j (from 0) follows
        observation c, for c = 0..n.
    best : mapping
        `best[K]` is the most probable set of K - 1 changes, with any free parameters at their most
        probable grid node.
    priors : mapping
        The priors, including defaults.
    diagnostics : tuple of Diagnostic
        Ties, truncation of the prior of sigma, and posterior mass at the maximum K.
    family : str
        The name of the likelihood family.
    """

    n_segments: np.ndarray
    log_evidence: np.ndarray
    positions: Mapping[int, np.ndarray]
    best: Mapping[int, tuple[int, ...]]
    priors: Mapping[str, Prior]
    diagnostics: tuple[Diagnostic, ...]
    family: str

    @property
    def changes(self) -> tuple[int, ...]:
        """`best[K]` for the smallest K that is at least a third as probable as the mode.

        A redundant change is only weakly penalized, so the mode of K is often one too large.
        """
        return self.best[int(np.argmax(self.n_segments >= self.n_segments.max() / 3))]

    @property
    def change_at(self) -> np.ndarray:
        """For c = 0..n, the probability of a change after observation c, averaged over K."""
        return np.sum(
            [self.n_segments[k] * position.sum(axis=0) for k, position in self.positions.items()], 0
        )


def segment_posterior(
    data: Any,
    most: int = 5,
    *,
    model: str = "parametric",
    family: str | None = None,
    priors: PriorsInput = None,
    resolution: float | None = None,
) -> SegmentPosterior:
    """Compute the exact posterior of the number of segments and of each change's position.

    The cost is n² per segment, times about 40 for each free parameter.

    Parameters
    ----------
    data : array_like or table
        The values in time order, or a table with the column `y`.
    most : int, default 5
        The maximum number of segments, up to 50.
    model : {"parametric", "dp"}, default "parametric"
        Whether a segment is a sample from the family, or from a DP with that base.
    family : {"normal", "spread", "count"}, optional
        The likelihood family, selected by default as in `ChangePoint`.
    priors : mapping, optional
        As in `ChangePoint`, except that each segment's mean is Normal(`mu0`, `tau`). `segments`
        is a list of weights for 1 to `most` segments, by default equal.
    resolution : float, optional
        The step to which tied values were rounded; by default their smallest gap.

    Returns
    -------
    SegmentPosterior
        Its `n_segments[K]` is P(K segments), `positions[K]` the posterior of each change given K,
        `best[K]` the most probable changes given K, and `change_at[c]` the probability of a change
        after observation c.
    """
    has_data_dp = get_variant(model, allow_second_stage=False).has_data_dp
    family_class, series = select_family(
        family, ObservedSeries(tidy(data, "series").columns["y"], resolution), priors
    )
    check_integer("the maximum number of segments", most, 1, min(series.n, MAX_SEGMENTS))
    if has_data_dp and family_class.is_discrete:
        raise InputError(
            "with counts, a DP on several segments has no closed form", code="unsupported_model"
        )
    user_priors = parse_priors(priors, {**family_class.segment_parameter_specs, **PARAMETER_SPECS})
    check_prior_magnitudes(user_priors)
    uniform_weights = Fixed((1.0,) * most)
    resolved_priors = (
        family_class.make_default_priors(series)
        | {"alpha": make_fixed_prior(1), "segments": uniform_weights}
        | user_priors
    )
    log_prior = _compute_log_count_prior(resolved_priors["segments"], most)
    with show_progress("Evaluating the segmentations"):
        return _compute_posterior(
            family_class(series, resolved_priors, most), has_data_dp, log_prior
        )


def _compute_posterior(
    family: SegmentFamily, has_data_dp: bool, log_prior: np.ndarray
) -> SegmentPosterior:
    series = family.series
    max_segments = family.max_segments
    grid_parameters = _make_grid_parameters(family, has_data_dp)

    @cache
    def get_forward_table(*values: float) -> np.ndarray:
        return _run_forward_recursion(
            family, max_segments, 1, dict(zip(grid_parameters, values, strict=True))
        )[0]

    def compute_log_totals(values: Mapping[str, float]) -> np.ndarray:
        return get_forward_table(*values.values())[:, -1] + family.compute_log_constant(
            np.array(values["shared"])
        )

    nodes = quadrature.build_nested_grid(
        grid_parameters, lambda values: compute_log_totals(values)[1:]
    )
    log_terms = np.array([node.log_mass + compute_log_totals(node.values) for node in nodes])
    log_totals = logsumexp(log_terms, axis=0)
    log_segmentation_counts = [math.log(math.comb(series.n - 1, k)) for k in range(max_segments)]
    log_evidence = log_totals - [0.0, *log_segmentation_counts]
    n_segments = normalize_log_weights(log_prior + log_evidence)
    node_weights = np.exp(log_terms[:, 1:] - log_totals[1:])
    if has_data_dp:
        posterior_means = quadrature.compute_grid_means(nodes, node_weights @ n_segments[1:])
        series.check_ties_are_rare(posterior_means["alpha"], posterior_means["shared"])

    forward_tables = [get_forward_table(*node.values.values()) for node in nodes]
    positions = _compute_position_posteriors(family, nodes, forward_tables, node_weights)
    best = _find_map_segmentations(family, nodes, node_weights)
    diagnostics = [
        *(series.diagnose_ties() if has_data_dp else ()),
        *diagnose_sigma_floor(family.shared),
    ]
    if n_segments[-1] > 0.1 and 1 < max_segments < series.n:
        diagnostics.append(
            Diagnostic("note", "changepoint.segment_limit_reached", {"max_segments": max_segments})
        )
    return SegmentPosterior(
        n_segments, log_evidence, positions, best, family.priors, tuple(diagnostics), family.name
    )


def _compute_position_posteriors(
    family: SegmentFamily,
    nodes: list[quadrature.GridNode],
    forward_tables: list[np.ndarray],
    node_weights: np.ndarray,
) -> dict[int, np.ndarray]:
    """P(change j of K is at c) = F[j, c] B[K - j, c] / F[K, n], where B is the backward table."""
    max_segments = node_weights.shape[1]
    positions = {k: np.zeros((k - 1, family.series.n + 1)) for k in range(1, max_segments + 1)}
    for node, log_forward, weights in zip(nodes, forward_tables, node_weights, strict=True):
        if weights[1:].max(initial=0) > 1e-10:
            log_reversed, _ = _run_forward_recursion(family, max_segments - 1, -1, node.values)
            log_backward = log_reversed[:, ::-1]
            for k, total in positions.items():
                for j, row in enumerate(total, 1):
                    row += weights[k - 1] * normalize_log_weights(
                        log_forward[j] + log_backward[k - j]
                    )
    return positions


def _find_map_segmentations(
    family: SegmentFamily, nodes: list[quadrature.GridNode], node_weights: np.ndarray
) -> dict[int, tuple[int, ...]]:
    """For each K, find the most probable changes by Viterbi backtracking at K's modal node."""
    map_nodes, best = node_weights.argmax(axis=0).tolist(), {}
    backpointers = {
        node_index: _run_forward_recursion(
            family, len(map_nodes), 1, nodes[node_index].values, maximize=True
        )[1]
        for node_index in set(map_nodes)
    }
    for count, node_index in enumerate(map_nodes, 1):
        boundaries = [family.series.n]
        for k in range(count, 1, -1):
            boundaries.append(int(backpointers[node_index][k, boundaries[-1]]))
        best[count] = tuple(boundaries[:0:-1])
    return best


def _compute_log_count_prior(prior: Prior, max_segments: int) -> np.ndarray:
    weights = np.array(prior.args[0])
    if weights.shape != (max_segments,) or weights.min() < 0 or not weights.any():
        raise InputError(
            f"segments takes {max_segments} weights, for 1..{max_segments} segments, not {prior}"
        )
    return log_nonnegative(np.pad(weights, (1, 0)))


def _make_grid_parameters(family: SegmentFamily, has_data_dp: bool) -> dict[str, GridParameter]:
    """Return the grid parameters, and check the cost. The parametric model has infinite alpha."""
    series, alpha, shared = family.series, family.priors["alpha"], family.shared.prior
    grid_parameters = {"alpha": GridParameter(alpha if has_data_dp else make_fixed_prior(math.inf))}
    grid_parameters |= family.make_base_parameters() | {"shared": family.shared}
    free_count = quadrature.count_free_parameters(grid_parameters)
    # Overhead makes a node cost at least as much as it does for a series of 50 values.
    max_length = math.isqrt(
        int(
            MAX_COST
            / (
                family.relative_cost
                * family.max_segments
                * quadrature.TYPICAL_NODE_COUNT**free_count
            )
        )
    )
    if max(series.n, 50) > max_length:
        raise InputError(
            f"{series.n:,} values are too many for {family.max_segments} segments with "
            f"{free_count} free parameters: the limit is "
            f"{max_length if max_length >= 50 else 0:,}. Allow fewer segments, "
            "fix a parameter, or fit a single change",
            code="size_limit",
        )
    if has_data_dp and alpha.is_fixed:
        series.check_ties_are_rare(
            alpha.args[0], shared.args[0] if shared.is_fixed else series.scale
        )
    return grid_parameters


def _run_forward_recursion(
    family: SegmentFamily,
    max_segments: int,
    direction: int,
    values: Mapping[str, float],
    maximize: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return log F[k, t] and backpointers, for the series (`direction` = 1) or its reverse (-1).

    If `maximize`, the largest term replaces each sum. Under a DP, a segment's evidence (13) is that
    of its distinct values, times k, times m / (alpha h) for each m-th repeat.
    """
    # Imported here because it loads numba, which a single change does not need.
    from .segment_kernels import (
        compute_segment_statistics,
        extend_forward_table,
    )

    series, alpha, base = family.series, values["alpha"], family.get_base(values)
    sizes = np.arange(series.n + 1)
    value_ids, log_k, log_repeat = sizes[:-1], np.zeros(len(sizes)), np.zeros(len(sizes))
    if alpha < math.inf:
        value_ids, log_k = series.value_ids, compute_log_no_ties_by_size(series.n, alpha)
        log_repeat = log_nonnegative(sizes / (alpha * series.resolution))
    y, value_ids = np.array(series.y[::direction]), np.array(value_ids[::direction])
    log_forward = np.full((max_segments + 1, series.n + 1), -np.inf)
    log_forward[0, 0] = 0.0
    backpointers, step = np.zeros(log_forward.shape, dtype=np.int64), max(1, BLOCK_SIZE // series.n)
    for first in range(1, series.n + 1, step):
        last = min(first + step - 1, series.n)
        size, mean, sum_squares, log_urn = compute_segment_statistics(
            first, last, y, value_ids, log_k, log_repeat
        )
        log_evidence = family.compute_log_evidence(
            SegmentStatistics(size, mean, sum_squares), base, values["shared"]
        )
        extend_forward_table(
            first, last, log_urn + log_evidence, log_forward, backpointers, maximize
        )
    return log_forward, backpointers
