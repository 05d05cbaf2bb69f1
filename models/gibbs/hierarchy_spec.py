"""The distributions of effects that the Gibbs samplers implement."""

from collections.abc import Callable
from typing import NamedTuple

from ..priors.base import Prior
from ..random_effects.base import RandomEffects
from ..random_effects.common import CommonEffect
from ..random_effects.dirichlet import DPEffects, MixtureEffects
from ..random_effects.normal import NormalEffects
from ..random_effects.skew_t import SkewTEffects
from ..random_effects.student import StudentTEffects


class HierarchySpec(NamedTuple):
    """G as a conditionally Gaussian hierarchy. A level whose prior is None is absent.

        theta_i = a_k + Normal(0, (1 - s) tau²)    a_k ~ Normal(mu0, s tau² v_k)

    With `alpha`, unit i joins cluster k by a DP's weights, truncated at `truncation_level` if that
    is given; otherwise each unit is its own cluster. s is `between_fraction`, or 1. With `df`,
    v_k = (df - 2) / chi²(df), and otherwise v_k = 1. With `skew` too, a_k is skew-t. Without
    `has_heterogeneity`, tau is 0.
    """

    alpha: Prior | None = None
    truncation_level: int | None = None
    between_fraction: Prior | None = None
    df: Prior | None = None
    skew: Prior | None = None
    has_heterogeneity: bool = True


# Keyed by exact class, so that a new G is unsupported until it is listed.
HIERARCHY_SPECS: dict[type[RandomEffects], Callable[[RandomEffects], HierarchySpec]] = {
    NormalEffects: lambda effects: HierarchySpec(),
    StudentTEffects: lambda effects: HierarchySpec(df=effects.priors["df"]),
    SkewTEffects: lambda effects: HierarchySpec(
        df=effects.priors["df"], skew=effects.priors["skew"]
    ),
    CommonEffect: lambda effects: HierarchySpec(has_heterogeneity=False),
    DPEffects: lambda effects: HierarchySpec(effects.priors["alpha"], effects.n_atoms),
    MixtureEffects: lambda effects: HierarchySpec(
        effects.priors["alpha"], effects.n_atoms, effects.priors["between_share"]
    ),
}


def create_hierarchy_spec(effects: RandomEffects) -> HierarchySpec:
    return HIERARCHY_SPECS[type(effects)](effects)
