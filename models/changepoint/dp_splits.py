"""The evidence of every split when the two sides are samples from independent DPs: (5), (6), (13).

For untied data it is k(c) I(c). With ties it is the probability of the data rounded to h, divided
by h^n, so that it is comparable with I(c) and its ratios do not depend on the unit of y.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..messages import Diagnostic
from ..numerics import log_nonnegative, logsumexp
from ..partition_posteriors.quadrature import (
    TYPICAL_NODE_COUNT,
    GridParameter,
    QuadratureGrid,
    integrate_over_prior,
)
from ..partition_posteriors.series import MAX_ROUNDING_MASS, ObservedSeries
from ..partition_posteriors.urn import (
    compute_log_eppf_weights,
    compute_log_no_ties_by_size,
)
from ..priors.base import Prior
from ..progress import show_progress
from .families.base import RoundedSplitLikelihood, SplitLikelihood
from .splits import ParametricSplits

# The largest error in a log likelihood at which the closed form is used without a diagnostic.
MAX_NEGLIGIBLE_ERROR = 0.1
# The cost limits of the rounded-data likelihood: if the closed form is usable, and if it is not.
MAX_OPTIONAL_COST, MAX_COST = 2e9, 4e10

type Alphas = tuple[float, ...]


def compute_log_split_factor(n: int, alphas: Alphas) -> np.ndarray:
    """Compute log k(c, M1, M2, n), the log probability of no ties given c, for c = 0..n."""
    return (
        compute_log_no_ties_by_size(n, alphas[0]) + compute_log_no_ties_by_size(n, alphas[1])[::-1]
    )


def compute_log_cluster_factor(n: int, alpha: Prior) -> np.ndarray:
    """For c = 0..n, compute the second-stage DP's log probability of two clusters split at c (21).

    The probability of a single cluster (19) is divided equally between c = 0 and c = n.
    """
    log_one_cluster, log_two_clusters = compute_log_eppf_weights(n, np.array([1, 2]), alpha)
    log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, n)))])
    log_no_change = log_one_cluster + log_factorial[-1] - math.log(2)
    return np.concatenate(
        [
            [log_no_change],
            log_two_clusters + log_factorial[:-1] + log_factorial[-2::-1],
            [log_no_change],
        ]
    )


@dataclass(frozen=True, eq=False)
class DPSplits:
    """The DP counterpart of `parametric`. `log_prior`, of c, guides the quadrature over alpha."""

    series: ObservedSeries
    parametric: ParametricSplits
    priors: Mapping[str, Prior]
    log_prior: np.ndarray

    def get_side_alphas(self, alpha: float) -> Alphas:
        """Return `alpha_before` and `alpha_after`, each of which defaults to `alpha`."""
        side_priors = (self.priors.get(f"alpha_{side}") for side in ("before", "after"))
        return tuple(prior.args[0] if prior else alpha for prior in side_priors)

    @cached_property
    def tie_method(self) -> str | None:
        """The likelihood used for ties.

        It is "untied" without ties; "distinct" for the closed form, which attributes every tie to
        the DP; "rounded" for the rounded-data likelihood; or None if the closed form is too
        inaccurate and the rounded-data likelihood too expensive.
        """
        if not self.series.tie_count:
            return "untied"
        is_alpha_fixed = self.priors["alpha"].is_fixed
        if is_alpha_fixed and self._closed_form_error <= MAX_NEGLIGIBLE_ERROR:
            return "distinct"
        can_use_closed_form = is_alpha_fixed and self._max_rounding_mass <= MAX_ROUNDING_MASS
        alpha = self.priors["alpha"].args[0] if is_alpha_fixed else float(self.series.n)
        rounded = self._build_rounded_splits(self.get_side_alphas(alpha))
        cost = (
            rounded.cost * (1 if is_alpha_fixed else 2 * TYPICAL_NODE_COUNT)
            if rounded
            else math.inf
        )
        if cost <= (MAX_OPTIONAL_COST if can_use_closed_form else MAX_COST):
            return "rounded"
        return "distinct" if can_use_closed_form else None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        is_discrete = self.parametric.family.is_discrete
        diagnostics = [] if is_discrete else self.series.diagnose_ties()
        if self.tie_method is None:
            diagnostics.append(
                Diagnostic("note", "changepoint.dp_omitted", {"is_discrete": is_discrete})
            )
        elif self.tie_method == "distinct" and self._closed_form_error > MAX_NEGLIGIBLE_ERROR:
            fields = {"max_error": self._closed_form_error}
            diagnostics.append(Diagnostic("note", "changepoint.closed_form_error", fields))
        return diagnostics

    @cached_property
    def log_factor(self) -> np.ndarray:
        """log k(c), averaged over alpha's prior if it has one."""
        return self._average_over_alpha(
            self._compute_log_k, self._build_alpha_grid(self._compute_log_k)
        )

    @cached_property
    def log_evidence(self) -> np.ndarray:
        if self.tie_method is None:
            return np.full(self.series.n + 1, np.nan)
        with show_progress("The DP on the data"):
            return self._average_over_alpha(self._compute_log_evidence, self._posterior_grid)

    def compute_posterior_cdfs(self, points: np.ndarray) -> np.ndarray:
        """Compute the posterior means of F1 and F2 at `points`, with shape (side, point)."""
        y, c = self.series.y, np.arange(self.series.n + 1)
        side_sizes = (c, c[::-1])
        base_cdfs, atom_masses = np.zeros((2, len(points))), np.zeros((2, len(y)))
        for alphas, joint, splits in self._iter_alpha_nodes():
            fractions = [
                alpha / (alpha + size) for alpha, size in zip(alphas, side_sizes, strict=True)
            ]
            base_cdfs += splits.compute_predictive_cdfs(joint, fractions, points)
            # Observation i is an atom of F1 for every c > i, and of F2 for every c <= i.
            atom_masses[0] += np.cumsum((joint * fractions[0] / alphas[0])[:0:-1])[::-1]
            atom_masses[1] += np.cumsum((joint * fractions[1] / alphas[1])[:-1])
        order = np.argsort(y)
        atom_cdfs = np.pad(np.cumsum(atom_masses[:, order], axis=1), ((0, 0), (1, 0)))
        return base_cdfs + atom_cdfs[:, np.searchsorted(y[order], points, side="right")]

    def _iter_alpha_nodes(self) -> Iterator[tuple[Alphas, np.ndarray, SplitLikelihood]]:
        """For each alpha node, yield the side alphas, P(node, c | y) and the split likelihood."""
        log_marginal, grid = logsumexp(self.log_prior + self.log_evidence), self._posterior_grid
        for alpha, log_mass in zip(grid.values, grid.log_mass, strict=True):
            alphas = self.get_side_alphas(alpha)
            joint = np.exp(
                log_mass + self.log_prior + self._compute_log_evidence(alphas) - log_marginal
            )
            if joint.sum() > 1e-12:
                yield alphas, joint, self._get_split_likelihood(alphas)

    def _compute_log_k(self, alphas: Alphas) -> np.ndarray:
        return compute_log_split_factor(self.series.n, alphas)

    def _compute_log_evidence(self, alphas: Alphas) -> np.ndarray:
        """Log of k(c) x the integral over theta and sigma x m / (alpha h) for each m-th repeat."""
        result = self._compute_log_k(alphas) + self._get_split_likelihood(alphas).log_evidence
        if self.series.tie_count:
            before, after = (
                np.where(
                    repeat_counts > 0,
                    log_nonnegative(repeat_counts / (alpha * self.series.resolution)),
                    0.0,
                )
                for repeat_counts, alpha in zip(self.series.repeat_counts, alphas, strict=True)
            )
            result[1:] += np.cumsum(before)
            result[:-1] += np.cumsum(after[::-1])[::-1]
        return result

    def _get_split_likelihood(self, alphas: Alphas) -> SplitLikelihood:
        if self.tie_method == "rounded":
            rounded = self._build_rounded_splits(alphas)
            if rounded is not None:
                return rounded
        return self._distinct_splits if self.series.tie_count else self.parametric

    @cached_property
    def _distinct_splits(self) -> ParametricSplits:
        return replace(self.parametric, distinct_only=True)

    def _build_rounded_splits(self, alphas: Alphas) -> RoundedSplitLikelihood | None:
        return self.parametric.family.build_rounded_splits(self._min_sd, alphas)

    @cached_property
    def _min_sd(self) -> float:
        splits = self.parametric
        return splits.family.estimate_min_sd(splits.sides, splits.shared_estimates)

    @property
    def _max_rounding_mass(self) -> float:
        """An approximate upper bound on alpha p_j, where p_j is a rounded value's probability."""
        alphas = self.get_side_alphas(self.priors["alpha"].args[0])
        return max(alphas) * self.series.compute_max_value_probability(self._min_sd)

    @cached_property
    def _closed_form_error(self) -> float:
        """The closed form's maximum error: it omits log(1 + alpha p_j / m) for each m-th repeat."""
        repeat_counts = self.series.repeat_counts[0]
        return float(np.log1p(self._max_rounding_mass / repeat_counts[repeat_counts > 0]).sum())

    @cached_property
    def _posterior_grid(self) -> QuadratureGrid:
        return self._build_alpha_grid(self._compute_log_evidence)

    def _build_alpha_grid(self, log_integrand: Callable[[Alphas], np.ndarray]) -> QuadratureGrid:
        """Build a grid over alpha that is accurate for c = 0, for c = n, and for the sum over c."""
        alpha = self.priors["alpha"]
        if alpha.is_fixed:
            return QuadratureGrid(np.array(alpha.args), np.zeros(1), np.zeros((1, 1)))

        def evaluate_hypotheses(values: np.ndarray) -> np.ndarray:
            rows = []
            for value in values:
                terms = log_integrand(self.get_side_alphas(value))
                rows.append([terms[0], terms[-1], logsumexp(terms + self.log_prior)])
            return np.array(rows)

        return integrate_over_prior(GridParameter(alpha), evaluate_hypotheses, initial_half_width=2)

    def _average_over_alpha(
        self, log_integrand: Callable[[Alphas], np.ndarray], grid: QuadratureGrid
    ) -> np.ndarray:
        total = np.full(self.series.n + 1, -np.inf)
        for alpha, log_mass in zip(grid.values, grid.log_mass, strict=True):
            total = np.logaddexp(total, log_mass + log_integrand(self.get_side_alphas(alpha)))
        return total
