"""The prior of one unit's effect, given the other units', as a mixture of normal distributions.

    p(theta_i | others) = sum_k w_k Normal(a_k, (1 - between_share) cov) + w_0 Normal(mu0, v cov)

w_0 is the probability of an unoccupied atom, which is 1 without clusters. v is 1 or, under t
effects, runs over the nodes of a quadrature rule. Under skew-t effects, the component at each node
is skew-normal.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..model import Model
from ..numerics import NEGLIGIBLE_LOG_RATIO, logsumexp
from ..random_effects.dirichlet import DPEffects
from ..random_effects.polya_urn import PolyaUrn
from ..random_effects.population import create_base_measure
from ..random_effects.skew_t_distribution import compute_skew_t_moments
from .gaussian import GaussianFactor, compute_squared_norms, multiply_matrices
from .skew_normal import compute_log_skew_factor, draw_conditional_normal

_QUADRATURE_LOG_RANGE = 9.0  # the fall in the log integrand from its mode to the last node
MAX_QUADRATURE_NODES = 100
MIN_LOG_DENSITY = -1e300  # replaces -inf, so that differences of log densities are not NaN


class NormalComponents(NamedTuple):
    """Each array ends in (component, draw), with length 1 for component if all share the value.

    With `skew`, the components are skew-normal, and `mean` is their location parameter.
    """

    log_weight: np.ndarray
    mean: np.ndarray  # with the coefficients first
    scale: np.ndarray  # the multiple of the base covariance
    skew: np.ndarray | None = None  # (draw,)


class UnitPrior:
    """The conditional prior for the posterior draws along the first axis of `values`.

    Effects are on the predictor's basis, which is well conditioned for any origin of time.
    """

    def __init__(self, model: Model, values: Mapping[str, np.ndarray]) -> None:
        self.values, self.distribution = values, model.distribution
        n_coefs = model.predictor.n_coefs
        self.to_basis = np.linalg.inv(model.predictor.basis[:n_coefs, :n_coefs])
        base = create_base_measure(values)
        self.mu0 = self._convert_to_basis(base.location)
        self.cov_root = self._convert_to_basis(base.covariance_root.mT)
        self.urn = None
        if isinstance(self.distribution, DPEffects):
            self.urn = PolyaUrn.from_clusters(values["cluster"], values["alpha"])
            unit_atoms = np.atleast_3d(values[self.distribution.atom_variable])
            atoms = np.take_along_axis(unit_atoms, self.urn.member_index.T[..., None], axis=1)
            self.atoms = self._convert_to_basis(atoms)
            self.within_fraction = 1 - self.distribution.get_between_fraction(values)[None]

    def _convert_to_basis(self, effects: np.ndarray) -> np.ndarray:
        """Also transpose `effects` from (draw, any, coef) to (coef, any, draw)."""
        return np.ascontiguousarray((effects @ self.to_basis.T).T)

    def compute_components(
        self, unit: int | None, factor: GaussianFactor
    ) -> list[NormalComponents]:
        """Return the prior of the fit's `unit` or, for None, of a unit that was left out."""
        if self.distribution.has_unit_weights:
            base = self.discretize_student_t(*self._compute_outlier_statistics(factor))
        else:
            base = self.normal_base
        if self.urn is None:
            return [base]
        log_occupied, log_unoccupied = self.urn.compute_log_weights(unit, self.distribution.n_atoms)
        return [
            NormalComponents(log_occupied, self.atoms, self.within_fraction),
            base._replace(log_weight=base.log_weight + log_unoccupied),
        ]

    @cached_property
    def normal_base(self) -> NormalComponents:
        shape = (1, self.mu0.shape[-1])
        return NormalComponents(np.zeros(shape), self.mu0, np.ones(shape))

    def compute_tail_scale(self, residual: np.ndarray) -> np.ndarray:
        """Return the t distribution's scale on the side of its location that `residual` is on."""
        _, scale = self.student_t_parameters
        if (skew := self.values.get("skew")) is None:
            return scale
        return np.where(skew * residual < 0, scale * (1 - skew**2), scale)

    def _compute_outlier_statistics(self, factor: GaussianFactor) -> tuple[np.ndarray, np.ndarray]:
        """Return the arguments of `discretize_student_t` for one unit."""
        location, _ = self.student_t_parameters
        tail_scale = self.compute_tail_scale(factor.compute_residuals(location)[0])
        distance, _ = factor.compute_mahalanobis(self.cov_root, location, tail_scale)
        loading = multiply_matrices(factor.precision_root, self.cov_root)
        return distance, tail_scale * compute_squared_norms(loading).min(axis=0)

    def discretize_student_t(
        self, distance: np.ndarray, signal_to_noise: np.ndarray
    ) -> NormalComponents:
        """Apply the trapezoid rule to the log of the precision weight ~ Gamma(df / 2, df / 2).

        The arguments are (unit, draw): the squared Mahalanobis distance at a weight of 1, and the
        effect's variance over the error's. The nodes extend down to the weight that would explain
        any of the units as an outlier, unless the integrand is negligible there.
        """
        from scipy.special import gammaln  # slow to import, and only t effects need it

        shape, n_coefs = self.values["df"] / 2, len(self.cov_root)
        location, scale = self.student_t_parameters
        effect_distance = distance * (1 + 1 / np.maximum(signal_to_noise, 1e-12))
        outlier_log_weight = -np.log1p(effect_distance.max(axis=0) / (2 * shape))
        # The log integrand is linear in its left tail, and quadratic near its mode.
        tail_margin = _QUADRATURE_LOG_RANGE / shape
        mode_margin = np.sqrt(2 * _QUADRATURE_LOG_RANGE / shape)
        lower = np.maximum(outlier_log_weight, -distance.max(axis=0) / (2 * shape))
        lower = lower - tail_margin - mode_margin / np.sqrt(1 + mode_margin**2)
        width = np.log((1 + tail_margin + mode_margin) * (1 + n_coefs / (2 * shape))) - lower
        node_count = int((width * np.sqrt(shape + n_coefs / 2)).max() / 1.1) + 2
        node_count = min(node_count, MAX_QUADRATURE_NODES)
        nodes = lower + width * np.linspace(0, 1, node_count)[:, None]
        weight = np.exp(nodes)
        log_constant = shape * np.log(shape) - gammaln(shape) + np.log(width / (node_count - 1))
        log_weight = log_constant + shape * (nodes - weight)
        return NormalComponents(log_weight, location, scale / weight, self.values.get("skew"))

    @cached_property
    def student_t_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The location, and the multiple of the base covariance at a precision weight of 1."""
        df = self.values["df"]
        if "skew" not in self.values:
            return self.mu0, (1 - 2 / df)[None]
        mean, sd = compute_skew_t_moments(df, self.values["skew"])
        return self.mu0 - self.cov_root * mean / sd, sd[None] ** -2


def compute_log_joint(
    cov_root: np.ndarray, groups: list[NormalComponents], factor: GaussianFactor
) -> np.ndarray:
    """Return log w_k + log p(y | component k) for all of `groups`: (component, draw)."""
    log_joints = []
    for log_weight, mean, scale, skew in groups:
        log_joint = log_weight + factor.compute_log_marginal(cov_root, mean, scale)
        if skew is not None:
            log_joint += compute_log_skew_factor(factor, cov_root, mean, scale, skew)
        log_joints.append(log_joint)
    return np.concatenate(log_joints)


def sum_densities(log_densities: np.ndarray) -> np.ndarray:
    """Sum over the first axis in log space. The result is finite even if every density is 0."""
    return np.maximum(logsumexp(log_densities, axis=0), MIN_LOG_DENSITY)


def draw_particles(
    rng: np.random.Generator,
    cov_root: np.ndarray,
    groups: list[NormalComponents],
    factor: GaussianFactor,
    log_posterior: np.ndarray,
    from_posterior: np.ndarray,
) -> np.ndarray:
    """Draw effects as (coef, particle, draw), from the prior except where `from_posterior`."""
    mean, scale = _draw_components(rng, groups, log_posterior, from_posterior)
    if (skew := groups[0].skew) is not None:
        mean, scale = draw_conditional_normal(
            rng, factor, cov_root, mean, scale, skew, from_posterior
        )
    return factor.draw_effects(rng, cov_root, mean, scale, from_posterior)


def _draw_components(
    rng: np.random.Generator,
    groups: list[NormalComponents],
    log_posterior: np.ndarray,
    from_posterior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each particle's component, and return its mean and scale.

    Particles use the prior weights or, where `from_posterior`, `log_posterior` (component, draw).
    """
    component_count, draw_count = log_posterior.shape
    if component_count == 1:
        return groups[0].mean, groups[0].scale
    prior_cdf = _accumulate_rows(np.exp(np.vstack([group.log_weight for group in groups])))
    posterior_cdf = _accumulate_rows(np.exp(np.maximum(log_posterior, NEGLIGIBLE_LOG_RATIO)))
    indices = np.empty((len(from_posterior), draw_count), np.int32)
    for particle, uses_posterior in enumerate(from_posterior.flat):
        cdf = posterior_cdf if uses_posterior else prior_cdf
        thresholds = rng.random(draw_count) * cdf[-1]
        np.sum(cdf < thresholds, axis=0, dtype=np.int32, out=indices[particle])
    n_coefs = len(groups[0].mean)
    means = [np.broadcast_to(group.mean, (n_coefs, *group.log_weight.shape)) for group in groups]
    scales = [np.broadcast_to(group.scale, group.log_weight.shape) for group in groups]
    flat_indices = indices * draw_count + np.arange(draw_count)
    mean = np.hstack(means).reshape(n_coefs, -1).take(flat_indices, axis=1)
    return mean, np.vstack(scales).take(flat_indices)


def _accumulate_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows.cumsum(axis=0)`, which NumPy does not vectorize over the other axis."""
    return np.array(list(accumulate(rows)))
