"""The distributions of effects, as blocks for any PyMC model.

For vector effects, `mu0` is a vector and `tau` the lower Cholesky factor of their covariance, of
static shape. The coefficients run along the last axis.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.special import LogSumExp, softmax

from ..errors import InputError
from .reparameterization import (
    NO_HINT,
    Hint,
    Tensor,
    build_effects_per_atom,
    build_scaled_normal,
    compute_atom_hint,
)


class ContinuousEffects(NamedTuple):
    """Effects without clusters, with the mean of G and its SD or Cholesky factor."""

    theta: Tensor
    theta_new: Tensor
    mean: Tensor
    tau: Tensor


class DiscreteMixture(NamedTuple):
    """A discrete G: its log weights, its atoms along the first axis, and its mean and SD."""

    log_weights: Tensor
    atoms: Tensor
    mean: Tensor
    sd: Tensor


class NormalMixture(NamedTuple):
    """A G of normal components with means `centres` and SD, or Cholesky factor, `within`.

    `atoms` (unit, atom) is each unit's effect in each component, and `log_weights` (unit, atom)
    weights the sum over components.
    """

    log_weights: Tensor
    atoms: Tensor
    mean: Tensor
    sd: Tensor
    centres: DiscreteMixture
    within: Tensor


def normal_effects(
    name: str, mu0: Tensor, tau: Tensor, *, dims: str | None = None, hint: Hint = NO_HINT
) -> Tensor:
    """Add effects ~ Normal(mu0, tau) to the current PyMC model.

    Parameters
    ----------
    name : str
        The prefix of the free variables: `name_z` or, for vectors, `name_z0`, `name_z1`, ...
    mu0 : tensor_like
        The mean; a vector for vector effects.
    tau : tensor_like
        The SD or, for vector effects, the lower Cholesky factor of the covariance, of static shape.
    dims : str, optional
        The model's dimension with a label for each effect. By default there is one effect.
    hint : Hint, optional
        An approximate likelihood of each effect. By default the form is non-centred.

    Returns
    -------
    TensorVariable
        The effects, with any coefficients along the last axis.
    """
    return build_scaled_normal(name, mu0, tau, 1, dims, hint)


def t_effects(
    name: str,
    mu0: Tensor,
    tau: Tensor,
    df: Tensor = 4,
    *,
    dims: str | None = None,
    hint: Hint = NO_HINT,
    weight: str | None = None,
) -> Tensor:
    """Add Student's t effects with mean `mu0` and SD `tau` to the current PyMC model.

    Each effect is normal given its precision weight ~ Gamma(df / 2, df / 2), which is well below 1
    for an outlier.

    Parameters
    ----------
    name : str
        The prefix of the free variables, as in `normal_effects`.
    mu0 : tensor_like
        The mean; a vector for vector effects.
    tau : tensor_like
        The SD or, for vector effects, the lower Cholesky factor of the covariance, of static shape.
    df : tensor_like, default 4
        The degrees of freedom, above 2.
    dims : str, optional
        The model's dimension with a label for each effect. By default there is one effect.
    hint : Hint, optional
        An approximate likelihood of each effect. By default the form is non-centred.
    weight : str, optional
        The name of the variable of precision weights; by default `name_weight`.

    Returns
    -------
    TensorVariable
        The effects, with any coefficients along the last axis.
    """
    weights = build_precision_weights(weight or f"{name}_weight", df, dims)
    return build_scaled_normal(name, mu0, tau, pt.sqrt((df - 2) / (df * weights)), dims, hint)


def skew_t_effects(
    name: str,
    mu0: Tensor,
    tau: Tensor,
    df: Tensor,
    skew: Tensor,
    *,
    dims: str | None = None,
    hint: Hint = NO_HINT,
    weight: str | None = None,
) -> Tensor:
    """Add scalar skew-t effects with mean `mu0` and SD `tau` to the current PyMC model.

    An effect is mu0 + tau (X - E X) / sd(X), where X = (skew |U| + sqrt(1 - skew²) Z) / sqrt(W) is
    Azzalini's skew-t. U and Z are standard normal, and the precision weight W is
    Gamma(df / 2, df / 2).

    Parameters
    ----------
    name : str
        The prefix of the free variables: `name_z`, and `name_half_normal` for |U|.
    mu0 : tensor_like
        The mean.
    tau : tensor_like
        The SD.
    df : tensor_like
        The degrees of freedom, above 2.
    skew : tensor_like
        Strictly between -1 and 1. Above 0 the right tail is longer, and 0 gives `t_effects`.
    dims : str, optional
        The model's dimension with a label for each effect. By default there is one effect.
    hint : Hint, optional
        An approximate likelihood of each effect. By default the form is non-centred.
    weight : str, optional
        The name of the variable of precision weights; by default `name_weight`.

    Returns
    -------
    TensorVariable
        The effects.
    """
    if np.ndim(tau) > 1:
        raise InputError(
            "tau must be an SD, not a matrix: skew-t effects are scalar", code="unsupported_model"
        )
    _validate_open_interval("skew", skew, -1, 1)
    weights = build_precision_weights(weight or f"{name}_weight", df, dims)
    half_normal = pm.HalfNormal(f"{name}_half_normal", dims=dims)
    df, skew = (pt.as_tensor(value).astype("float64") for value in (df, skew))
    x_mean = skew * pt.sqrt(df / np.pi) * pt.exp(pt.gammaln((df - 1) / 2) - pt.gammaln(df / 2))
    scale = tau / pt.sqrt(df / (df - 2) - x_mean**2)
    mean = mu0 + scale * (skew * half_normal / pt.sqrt(weights) - x_mean)
    return build_scaled_normal(name, mean, scale, pt.sqrt((1 - skew**2) / weights), dims, hint)


def build_precision_weights(name: str, df: Tensor, dims: str | None) -> Tensor:
    _validate_open_interval("df", df, 2, np.inf)
    return pm.Gamma(name, df / 2, df / 2, dims=dims)


def _validate_open_interval(name: str, value: Tensor, low: float, high: float) -> None:
    """Raise `InputError` if `value` is numeric, as opposed to symbolic, and outside (low, high)."""
    if isinstance(value, pt.TensorVariable):
        return
    if not np.all(np.greater(value, low) & np.less(value, high)):
        raise InputError(
            f"{name} must be in the open interval ({low:g}, {high:g}), not {value}",
            code="invalid_block_argument",
        )


def stick_weights(name: str, alpha: Tensor, *, dims: str) -> Tensor:
    """Add the log weights of a truncated stick-breaking prior to the current PyMC model.

    A stick fraction v ~ Beta(1, alpha) is 1 - u^(1 / alpha) for u ~ Beta(1, 1), and the last
    fraction is 1. So u is independent of alpha, and in log space no weight underflows.

    Parameters
    ----------
    name : str
        The prefix of the free variable, `name_u`.
    alpha : tensor_like
        The concentration.
    dims : str
        The model's dimension with a label for each atom. Its length is the truncation level.

    Returns
    -------
    TensorVariable
        The log weight of each atom, which is finite at any `alpha`.
    """
    fraction_count = len(pm.modelcontext(None).coords[dims]) - 1
    if fraction_count == 0:
        return pt.zeros(1)
    log_complements = pt.log(pm.Beta(f"{name}_u", 1.0, 1.0, shape=fraction_count)) / alpha
    log_fractions = pt.concatenate([pt.log1mexp(log_complements), pt.zeros(1)])
    return log_fractions + pt.concatenate([pt.zeros(1), pt.cumsum(log_complements)])


def dp_effects(
    name: str, mu0: Tensor, tau: Tensor, log_weights: Tensor, *, dims: str, hint: Hint = NO_HINT
) -> DiscreteMixture:
    """Add a truncated Dirichlet process G with a normal base measure to the current PyMC model.

    Marginalize the cluster labels out of the likelihood with `mixed` or a `pm.Mixture`.

    Parameters
    ----------
    name : str
        The prefix of the atoms' free variables, as in `normal_effects`.
    mu0 : tensor_like
        The mean of the base measure.
    tau : tensor_like
        The SD of the base measure or, for vectors, the lower Cholesky factor of its covariance.
    log_weights : tensor_like
        The result of `stick_weights`.
    dims : str
        The model's dimension with a label for each atom.
    hint : Hint, optional
        An approximate likelihood of each atom. By default the form is non-centred.

    Returns
    -------
    DiscreteMixture
        A named tuple of G's `log_weights`, `atoms`, `mean` and `sd`.
    """
    atoms = normal_effects(name, mu0, tau, dims=dims, hint=hint)
    return create_discrete_mixture(log_weights, atoms)


def mixture_effects(
    name: str,
    mu0: Tensor,
    tau: Tensor,
    log_weights: Tensor,
    between_share: Tensor,
    *,
    dims: tuple[str, str],
    hint: Hint | None = None,
) -> NormalMixture:
    """Add a truncated Dirichlet-process mixture of normal distributions to the current PyMC model.

    G = sum_k w_k Normal(a_k, tau sqrt(1 - s)), where a_k ~ Normal(mu0, tau sqrt(s)). Marginalize
    the cluster labels out of the likelihood with `mixed` or, without a hint, a `pm.Mixture`.

    Parameters
    ----------
    name : str
        The prefix of the free variables, as in `normal_effects`. The a_k have `name_centre`.
    mu0 : tensor_like
        The prior mean of an effect.
    tau : tensor_like
        Its prior SD or, for vectors, the lower Cholesky factor of its covariance.
    log_weights : tensor_like
        The result of `stick_weights`.
    between_share : tensor_like
        s, the fraction of the variance that lies between the components.
    dims : tuple of str
        The model's dimensions of the units and of the atoms.
    hint : Hint, optional
        An approximate likelihood of each unit's effect. With one, the rows of the returned
        `log_weights` are not normalized.

    Returns
    -------
    NormalMixture
        A named tuple. `atoms` (unit, atom) is each unit's effect in each component, and
        `log_weights` (unit, atom) weights the sum over components. `mean` and `sd` are G's.
        `centres` is the discrete distribution of the a_k, and `within` each component's scale.
    """
    unit_dim, atom_dim = dims
    between, within = tau * pt.sqrt(between_share), tau * pt.sqrt(1 - between_share)
    within_sd = compute_marginal_sd(pt.as_tensor(tau)) * pt.sqrt(1 - between_share)
    if hint is None:
        hint = atom_hint = NO_HINT
    else:
        atom_hint = compute_atom_hint(hint.add_variance(within_sd), log_weights)
    centres = dp_effects(f"{name}_centre", mu0, between, log_weights, dims=atom_dim, hint=atom_hint)
    atoms, log_ratio = build_effects_per_atom(name, centres.atoms, within, unit_dim, hint)
    sd = pt.sqrt(centres.sd**2 + within_sd**2)
    return NormalMixture(log_weights + log_ratio, atoms, centres.mean, sd, centres, within)


def mixed(log_weights: Tensor, log_likelihood: Tensor) -> Tensor:
    """Marginalize each unit's cluster label out of its log-likelihood.

    Parameters
    ----------
    log_weights : tensor_like
        The log weights, of shape (atom,) or (unit, atom).
    log_likelihood : tensor_like
        Each unit's log-likelihood given each atom, of shape (unit, atom).

    Returns
    -------
    TensorVariable
        Each unit's marginal log-likelihood.
    """
    log_joint = pt.as_tensor(log_weights + log_likelihood)
    return _LogSumExp(axis=(log_joint.ndim - 1,))(log_joint)


class _LogSumExp(LogSumExp):
    """The gradient is a softmax. PyTensor's also differentiates the maximum that it subtracts."""

    def pullback(
        self, inputs: list[Tensor], _: list[Tensor], gradients: list[Tensor]
    ) -> list[Tensor]:
        return [pt.expand_dims(gradients[0], self.axis) * softmax(inputs[0], axis=self.axis)]


def create_discrete_mixture(log_weights: Tensor, atoms: Tensor) -> DiscreteMixture:
    weights = pt.exp(log_weights)
    mean = weights @ atoms
    return DiscreteMixture(log_weights, atoms, mean, pt.sqrt(weights @ (atoms - mean) ** 2))


def compute_marginal_sd(tau: Tensor) -> Tensor:
    """Return each coefficient's SD, where `tau` is an SD or a square root of a covariance."""
    return pt.sqrt((tau**2).sum(axis=1)) if tau.ndim == 2 else tau
