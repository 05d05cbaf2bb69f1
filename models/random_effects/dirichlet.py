"""Dirichlet-process effects, and the DP mixture of normal distributions."""

from typing import ClassVar

import numpy as np

from ..messages import Diagnostic
from ..priors.base import Priors
from ..priors.beta import Beta
from ..priors.real import Uniform
from ..priors.specs import CONCENTRATION, FRACTION
from ..types import Dims, Values
from .base import RandomEffects
from .population import Population, create_base_measure
from .stick_breaking import draw_posterior_weights
from .truncation import get_truncation_notes

_LARGE_MIXTURE_UNITS = 200
_DP_TAU_FACTOR = 1.5


class DPEffects(RandomEffects):
    """theta_i ~ G ~ DP(alpha, Normal(mu0, tau))."""

    name, title = "dp", "DP effects"
    parameter_specs = {"alpha": CONCENTRATION}
    default_priors: ClassVar[Priors] = {"alpha": Uniform(1.0, 20.0)}
    is_clustered = is_discrete = has_flexible_tails = True
    # The variable that holds the atom of each unit's cluster.
    atom_variable: ClassVar[str] = "theta"

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        return "theta_i ~ G", f"G ~ DP(alpha, Normal(mu0, {scale_name})){self.truncation_suffix}"

    @property
    def tau_factor(self) -> float:
        """A new unit of a discrete G repeats an observed effect with probability n / (n + alpha),
        which shortens its interval. The wider prior restores about the length of normal effects'.
        """
        return _DP_TAU_FACTOR if self.is_discrete else 1.0

    @property
    def truncation_suffix(self) -> str:
        return f", truncated at {self.n_atoms} atoms" if self.n_atoms else ""

    def get_between_fraction(self, values: Values) -> np.ndarray:
        """Return the fraction of tau² that lies between the atoms."""
        return np.ones(np.shape(values["alpha"]))

    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        """Unoccupied atoms are drawn from the base measure. The last component is the remainder
        of an untruncated DP's stick, replaced by its expectation."""
        base, fraction = create_base_measure(values), self.get_between_fraction(values)[:, None]
        weight, atom_index = draw_posterior_weights(
            rng, values["cluster"], values["alpha"], self.n_atoms
        )
        location = base._replace(scale=np.sqrt(fraction)).draw_effects(rng, weight.shape[1])
        occupied = np.atleast_3d(values[self.atom_variable])
        np.put_along_axis(location, atom_index[..., None], occupied, axis=1)
        scale = np.repeat(np.sqrt(1 - fraction), weight.shape[1], axis=1)
        location[:, -1], scale[:, -1] = base.location[:, 0], 1.0
        return Population(weight, location, scale, base.covariance_root)

    def get_dims(self, unit: str, coef_dims: tuple[str, ...]) -> Dims:
        return {"n_clusters": (), "alpha": ()}

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        return get_truncation_notes(self.priors["alpha"], self.n_atoms) if self.n_atoms else ()


class MixtureEffects(DPEffects):
    """G = sum_k w_k Normal(a_k, tau sqrt(1 - s)), with a DP's weights and
    a_k ~ Normal(mu0, tau sqrt(s)). It is normal at s = 0 and the DP at s = 1.

    After a few outliers in one direction, the interval of pop_mean has its nominal coverage only
    if unoccupied atoms may lie as far away in the other. The default priors allow that: alpha
    gives those atoms weight, and neither the prior of tau nor that of s penalizes a base measure
    much wider than the components. Under a uniform s, that penalty would be 1 / tau².
    """

    name, title = "mixture", "mixture effects"
    parameter_specs = {"alpha": CONCENTRATION, "between_share": FRACTION}
    default_priors = {"alpha": Uniform(2.0, 5.0), "between_share": Beta(0.5, 0.5)}
    is_discrete = False
    atom_variable = "component_mean"

    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        scale = "tau sqrt" if scale_name == "tau" else f"{scale_name} "
        return (
            f"theta_i ~ Normal(component_mean_i, {scale}(1 - between_share))",
            f"component_mean_i ~ DP(alpha, Normal(mu0, {scale}(between_share)))"
            + self.truncation_suffix,
        )

    def get_between_fraction(self, values: Values) -> np.ndarray:
        return values["between_share"]

    def get_nuisance_variables(self, n_units: int) -> frozenset[str]:
        """Many sets of components give nearly the same G, and with many units the chain moves
        between them slowly. The summaries of G itself keep the default convergence criteria."""
        if n_units <= _LARGE_MIXTURE_UNITS:
            return frozenset()
        return frozenset({"tau", "corr", "alpha", "between_share", "n_clusters"})

    def get_dims(self, unit: str, coef_dims: tuple[str, ...]) -> Dims:
        mixture_dims = {"between_share": (), self.atom_variable: (unit, *coef_dims)}
        return super().get_dims(unit, coef_dims) | mixture_dims
