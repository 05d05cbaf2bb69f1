"""p(y_i | hyperparameters, others' effects) for many studies at once, with one estimate each.

This is the closed form of `predictive.py` for a scalar effect and a single row, where the sum over
the prior's components is compiled. The components are those of `components.py`.
"""

import math
from functools import cached_property
from typing import cast

import numpy as np

from ..jit import elementary
from ..jit.decorators import jit_entry_point
from ..jit.vector_width import prefer_wide_vectors
from ..likelihoods.estimates import EstimateLikelihood
from ..model import Model
from ..numerics import NEGLIGIBLE_LOG_RATIO, log_nonnegative
from ..random_effects.polya_urn import PolyaUrn
from ..results import Fit
from .components import MAX_QUADRATURE_NODES, MIN_LOG_DENSITY, NormalComponents, UnitPrior


def has_single_estimates(model: Model) -> bool:
    """Whether `SingleEstimateDensity` supports `model`.

    A truncated DP is excluded, because each of its weights depends on the left-out study's stick.
    """
    predictor = model.predictor
    has_single_rows = predictor.n_rows == predictor.n_units and not predictor.is_nested
    return (
        isinstance(model.likelihood, EstimateLikelihood) and has_single_rows and not model.n_atoms
    )


class SingleEstimateDensity:
    """The predictive density of each study of `fit`, at its draws. Row i is study i."""

    def __init__(self, fit: Fit) -> None:
        self.model, self.values = fit.model, fit.get_pooled_draws(math.prod(fit.shape))
        self.inverse_order: np.ndarray | slice = slice(None)
        if fit.cluster is not None:
            # With the most clusters first, each atom is occupied in a prefix of the draws.
            order = np.argsort(-self.values["n_clusters"])
            self.values = {name: draws[order] for name, draws in self.values.items()}
            self.inverse_order = np.argsort(order)
        self.prior = UnitPrior(self.model, self.values)
        self.base_variance = self.prior.cov_root[0] ** 2

    def compute_log_densities(self, units: np.ndarray) -> np.ndarray:
        """Return the log densities of `units` as (unit, draw)."""
        likelihood, values = self.model.likelihood, self.values
        offset = self.model.predictor.fixed_matrix[units] @ values["beta"].T
        residual = likelihood.data["y"][units, None] - offset
        se = likelihood.data["se"][units, None] if likelihood.known_columns else 1.0
        variance = np.ones((len(units), 1)) * se**2 * values["sigma"] ** 2
        groups = self._list_groups(units, residual, variance)
        if len(units) > 1 and len(groups[0][0].log_weight) == MAX_QUADRATURE_NODES:
            # Nodes that reach a gross outlier are too far apart for the other studies.
            return np.vstack(list(map(self.compute_log_densities, np.array_split(units, 2))))
        log_scale, total = np.full(residual.shape, MIN_LOG_DENSITY), np.zeros(residual.shape)
        for group, member_log_weight, member_index in groups:
            component_variance = group.scale * self.base_variance
            skew_loading = np.empty((0, 0))
            if group.skew is not None:
                skew_loading = group.skew * np.sqrt(component_variance)
            _accumulate_components(
                residual,
                variance,
                group.log_weight,
                member_log_weight,
                member_index,
                group.mean[0],
                component_variance,
                skew_loading,
                log_scale,
                total,
            )
        log_densities = log_scale + np.log(total / math.sqrt(2 * math.pi))
        for index, rows in enumerate(units[:, None]):
            log_densities[index] = likelihood.adjust_log_marginal(
                log_densities[index], rows, values
            )
        return log_densities[:, self.inverse_order]

    def _list_groups(
        self, units: np.ndarray, residual: np.ndarray, variance: np.ndarray
    ) -> list[tuple[NormalComponents, np.ndarray, np.ndarray]]:
        """List the groups of components, each with its `member_log_weight` and `member_index`."""
        prior, urn, no_members = self.prior, self.prior.urn, np.full(residual.shape, -1, np.int32)
        base = prior.normal_base
        if self.model.distribution.has_unit_weights:
            deviation = residual - prior.student_t_parameters[0][0]
            effect_variance = prior.compute_tail_scale(deviation) * self.base_variance
            distance = deviation**2 / (variance + effect_variance)
            base = prior.discretize_student_t(distance, effect_variance / variance)
        if urn is None:
            return [(base, base.log_weight, no_members)]
        log_unoccupied, log_weight, member_log_weight = self._urn_log_weights
        base = base._replace(log_weight=base.log_weight + log_unoccupied)
        atoms = NormalComponents(log_weight, prior.atoms, prior.within_fraction)
        member_index = np.ascontiguousarray(urn.atom_index[units])
        return [(base, base.log_weight, no_members), (atoms, member_log_weight, member_index)]

    @cached_property
    def _urn_log_weights(self) -> list[np.ndarray]:
        """The log weights of a new atom, of each atom, and of each atom without one member."""
        urn = cast(PolyaUrn, self.prior.urn)
        log_total = np.log(self.model.n_units - 1 + urn.alpha)
        sizes = urn.alpha, urn.size, np.maximum(urn.size - 1, 0)
        return [log_nonnegative(size) - log_total for size in sizes]


@jit_entry_point
def _accumulate_components(
    residual: np.ndarray,
    variance: np.ndarray,
    log_weight: np.ndarray,
    member_log_weight: np.ndarray,
    member_index: np.ndarray,
    mean: np.ndarray,
    component_variance: np.ndarray,
    skew_loading: np.ndarray,
    log_scale: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add sqrt(2 pi) times each component's weighted density to `total` exp(`log_scale`).

    Those two, `residual`, `variance` and `member_index` are (unit, draw). The others are
    (component, draw), where `mean` and `component_variance` may have one row, and `skew_loading`
    has none without skewness. The component at `member_index` has `member_log_weight`.
    """
    prefer_wide_vectors()
    draw_count = residual.shape[1]
    inverse_sd, z, log_term = np.empty(draw_count), np.empty(draw_count), np.empty(draw_count)
    stops = np.empty(len(log_weight), np.int64)  # from this draw on, the weight is 0
    for k in range(len(log_weight)):
        stops[k] = draw_count
        while stops[k] and log_weight[k, stops[k] - 1] == -math.inf:
            stops[k] -= 1
    for i in range(len(residual)):
        for k in range(len(log_weight)):
            if k < len(component_variance):
                for s in range(draw_count):
                    inverse_sd[s] = 1 / math.sqrt(variance[i, s] + component_variance[k, s])
            mean_row, stop = min(k, len(mean) - 1), stops[k]
            for s in range(stop):
                z[s] = (residual[i, s] - mean[mean_row, s]) * inverse_sd[s]
                member, other = member_log_weight[k, s], log_weight[k, s]
                log_term[s] = (member if member_index[i, s] == k else other) - 0.5 * z[s] * z[s]
            if len(skew_loading):  # see `skew_normal.compute_log_skew_factor`
                for s in range(stop):
                    rho = skew_loading[k, s] * inverse_sd[s]
                    log_cdf = elementary.log_normal_cdf(rho * z[s] / math.sqrt(1 - rho * rho))
                    log_term[s] += math.log(2.0) + log_cdf
            for s in range(stop):
                excess = log_term[s] - log_scale[i, s]
                ratio = elementary.exp(max(-abs(excess), NEGLIGIBLE_LOG_RATIO))
                old, new = total[i, s], inverse_sd[s]
                total[i, s] = old * ratio + new if excess > 0 else old + new * ratio
                log_scale[i, s] = max(log_scale[i, s], log_term[s])
