"""Each distribution of effects in PyMC, from the public blocks."""

import math
from collections.abc import Callable

import pytensor.tensor as pt

from ..errors import InputError
from ..messages import Option, Remedy
from ..priors.base import Prior
from ..random_effects.base import RandomEffects
from ..random_effects.common import CommonEffect
from ..random_effects.dirichlet import DPEffects, MixtureEffects
from ..random_effects.normal import NormalEffects
from ..random_effects.skew_t import SkewTEffects
from ..random_effects.student import StudentTEffects
from .blocks import (
    ContinuousEffects,
    DiscreteMixture,
    NormalMixture,
    dp_effects,
    mixture_effects,
    normal_effects,
    skew_t_effects,
    stick_weights,
    t_effects,
)
from .reparameterization import NO_HINT, Hint, Tensor, compute_atom_hint
from .variables import VariableBuilder

MAX_PYMC_ATOMS = 1_000

# Takes mu0, tau and a hint for each unit's effect; adds G's other parameters and the effects.
type EffectsBuilder = Callable[
    [VariableBuilder, Tensor, Tensor, Hint], ContinuousEffects | DiscreteMixture | NormalMixture
]


def _build_normal(
    variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint
) -> ContinuousEffects:
    theta = normal_effects("theta", mu0, tau, dims=variables.unit_dim, hint=hint)
    return ContinuousEffects(theta, normal_effects("theta_new", mu0, tau), mu0, tau)


def _build_student_t(
    variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint
) -> ContinuousEffects:
    df = variables.add_positive_parameter("df")
    theta = t_effects("theta", mu0, tau, df, dims=variables.unit_dim, hint=hint, weight="weight")
    return ContinuousEffects(theta, t_effects("theta_new", mu0, tau, df), mu0, tau)


def _build_skew_t(
    variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint
) -> ContinuousEffects:
    df = variables.add_positive_parameter("df")
    parameters = mu0, tau, df, variables.add_location_parameter("skew", NO_HINT)
    theta = skew_t_effects(
        "theta", *parameters, dims=variables.unit_dim, hint=hint, weight="weight"
    )
    return ContinuousEffects(theta, skew_t_effects("theta_new", *parameters), mu0, tau)


def _build_common(
    variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint
) -> ContinuousEffects:
    return ContinuousEffects(pt.full(variables.model.n_units, mu0), mu0, mu0, tau)


def _build_dp(variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint) -> DiscreteMixture:
    log_weights = _build_log_weights(variables)
    return dp_effects(
        "atom", mu0, tau, log_weights, dims="atom", hint=compute_atom_hint(hint, log_weights)
    )


def _build_mixture(
    variables: VariableBuilder, mu0: Tensor, tau: Tensor, hint: Hint
) -> NormalMixture:
    log_weights, fraction = (
        _build_log_weights(variables),
        variables.add_positive_parameter("between_share"),
    )
    dims = (variables.unit_dim, "atom")
    return mixture_effects("theta", mu0, tau, log_weights, fraction, dims=dims, hint=hint)


def _build_log_weights(variables: VariableBuilder) -> Tensor:
    model = variables.model
    n_atoms = model.n_atoms or choose_truncation_level(model.priors["alpha"], model.n_units)
    variables.graph.add_coord("atom", range(n_atoms))
    return stick_weights("stick", variables.add_positive_parameter("alpha"), dims="atom")


def get_negligible_mass(n_units: int) -> float:
    """Return an atom weight at which two of `n_units` units are very unlikely to share the atom."""
    return min(0.001, 0.05 / n_units)


def choose_truncation_level(alpha_prior: Prior, n_units: int) -> int:
    """Return enough atoms to approximate the untruncated DP.

    The last atom's mass is negligible up to the 99% quantile of alpha, and ten times smaller at
    its median, since the posterior may have more clusters than the prior.
    """
    median, upper = alpha_prior.compute_quantile(0.5), alpha_prior.compute_quantile(0.99)
    mass = get_negligible_mass(n_units)
    n_atoms = 8
    for alpha, last_mass in ((median, mass / 10), (upper, mass)):
        n_atoms = max(n_atoms, 1 + math.ceil(-math.log(last_mass) / math.log1p(1 / alpha)))
    if n_atoms > MAX_PYMC_ATOMS:
        raise InputError(
            f"with alpha up to {upper:.4g} the PyMC model would need {n_atoms:,} atoms, and its "
            f"limit without {Option('truncation')} is {MAX_PYMC_ATOMS:,}",
            code="too_many_atoms",
            remedies=[Remedy({"engine": "gibbs"}, "for the untruncated DP")],
        )
    return n_atoms


# Keyed by exact class, so that a new G is unsupported until it is listed.
EFFECTS_BUILDERS: dict[type[RandomEffects], EffectsBuilder] = {
    NormalEffects: _build_normal,
    StudentTEffects: _build_student_t,
    SkewTEffects: _build_skew_t,
    CommonEffect: _build_common,
    DPEffects: _build_dp,
    MixtureEffects: _build_mixture,
}
