"""Partially centred parameterizations of normal variables.

For x = mean + sd e, NUTS mixes poorly in the centred form (x) where the data are weak, and in the
non-centred form (e) where they are strong. Given a Gaussian approximation to the likelihood, a
`Hint`, these functions sample the variable whose posterior would be standard normal if the
approximation were exact. A hint changes the coordinates only, never the model. Without one, the
parameterization is non-centred.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

type Tensor = Any


class Hint(NamedTuple):
    """A Gaussian approximation to the likelihood of the effects, which sets their parameterization.

    It moves the parameterization between the non-centred and centred forms, and never changes the
    model.

    Parameters
    ----------
    estimate : tensor_like, default 0
        An estimate of each effect.
    precision : tensor_like, default 0
        The precision of each estimate, 1 / se². 0 gives the non-centred form.

    Attributes
    ----------
    estimate, precision : tensor_like
        As given.
    """

    estimate: Tensor = 0.0
    precision: Tensor = 0.0

    def select_elements(self, *index: Any) -> Hint:
        """Index the fields that are arrays; a scalar field applies to every element."""
        return Hint(*(field[index] if np.ndim(field) else field for field in self))

    def add_variance(self, sd: Tensor) -> Hint:
        """Return the likelihood of the mean of x ~ Normal(mean, `sd`), given this one of x."""
        return Hint(self.estimate, self.precision / (1 + self.precision * sd**2))

    def pool_estimates(self) -> Hint:
        """Combine the estimates along the first axis by inverse-variance weighting."""
        total_precision = self.precision.sum(axis=0) + 1e-300
        return Hint((self.precision * self.estimate).sum(axis=0) / total_precision, total_precision)

    def compute_standardization(self, mean: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
        """Return the shift and scale for which z = shift + scale e is standard normal a posteriori.

        Under this likelihood, e = (x - mean) / sd has the posterior precision
        scale² = 1 + precision sd², and the posterior mean -shift / scale.
        """
        scale = pt.sqrt(1 + self.precision * sd**2)
        return self.precision * sd * (mean - self.estimate) / scale, scale


NO_HINT = Hint()

# Takes a suffix for the variable's name, and one coefficient's conditional mean, SD and hint.
type _ResidualBuilder = Callable[[str, Tensor, Tensor, Hint], Tensor]


def compute_atom_hint(unit_hint: Hint, log_weights: Tensor) -> Hint:
    """Approximate each atom's likelihood from the units', without knowing the cluster labels.

    The estimate is the units' pooled one. For an atom of weight w, the variance is the units'
    heterogeneity plus the sampling variance of a fraction w of the data. Atoms of small weight are
    then non-centred and those of large weight centred, so that NUTS can reach large values of tau.
    """
    pooled_estimate, total_precision = unit_hint.pool_estimates()
    cochran_q = (unit_hint.precision * (unit_hint.estimate - pooled_estimate) ** 2).sum(axis=0)
    heterogeneity = pt.maximum(cochran_q - unit_hint.precision.shape[0] + 1, 0) / total_precision
    weights = pt.exp(log_weights)
    if total_precision.ndim:
        weights = weights[:, None]
    information = weights * total_precision
    return Hint(pooled_estimate, information / (1 + information * heterogeneity))


def build_scaled_normal(
    name: str, mu0: Tensor, tau: Tensor, multiplier: Tensor, dims: str | None, hint: Hint
) -> Tensor:
    """Add effects ~ Normal(mu0, multiplier tau) to the current graph."""

    def build_residual(suffix: str, mean: Tensor, sd: Tensor, coef_hint: Hint) -> Tensor:
        shift, scale = coef_hint.compute_standardization(mean, sd)
        return (pm.Normal(f"{name}_z{suffix}", shift, scale, dims=dims) - shift) / scale

    return _build_by_coefficient(mu0, tau, multiplier, hint, build_residual)


def build_effects_per_atom(
    name: str, means: Tensor, tau: Tensor, dims: str, hint: Hint
) -> tuple[Tensor, Tensor]:
    """Return x_ik ~ Normal(means_ik, tau) for each atom k, and a term to add to the log weights.

    One z_i ~ Normal(0, 1) represents x_i under every atom, each with its own standardization, so a
    unit can change atoms at constant z_i. The term is log p(x_ik) + log dx/dz - log p(z_i), which
    makes the sum over atoms exact. If `hint` is the exact likelihood, that sum is free of z_i.
    """
    log_ratios = []

    def build_residual(suffix: str, mean: Tensor, sd: Tensor, coef_hint: Hint) -> Tensor:
        z = pm.Normal(f"{name}_z{suffix}", dims=dims)[:, None]
        column_hint = coef_hint.select_elements(slice(None), None)
        shift, scale = column_hint.compute_standardization(mean, sd)
        residual = (z - shift) / scale
        log_ratios.append((z**2 - residual**2) / 2 - pt.log(scale))
        return residual

    effects = _build_by_coefficient(means, tau, 1, hint, build_residual)
    return effects, sum(log_ratios)


def _build_by_coefficient(
    mu0: Tensor, tau: Tensor, multiplier: Tensor, hint: Hint, build_residual: _ResidualBuilder
) -> Tensor:
    """Return mu0 + multiplier tau e, building each coordinate of e given the earlier ones."""
    mu0, tau = pt.as_tensor(mu0), pt.as_tensor(tau)
    if tau.ndim < 2:
        return mu0 + multiplier * tau * build_residual("", mu0, multiplier * tau, hint)
    residuals: list[Tensor] = []
    columns = []
    for i in range(tau.type.shape[0]):
        mean = mu0[..., i] + multiplier * sum(tau[i, j] * residuals[j] for j in range(i))
        coef_hint = hint.select_elements(..., i)
        residuals.append(build_residual(str(i), mean, multiplier * tau[i, i], coef_hint))
        columns.append(mean + multiplier * tau[i, i] * residuals[i])
    return pt.stack(columns, axis=-1)
