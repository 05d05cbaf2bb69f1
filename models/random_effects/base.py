"""The interface of a distribution of random effects, G."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..messages import Diagnostic
from ..priors.base import ParameterSpec, Priors
from ..types import Dims, Values
from .population import Population

_UNITS_PER_TAIL_FACTOR = 6
_MAX_TAIL_FACTOR = 8.0


@dataclass(frozen=True)
class RandomEffects(ABC):
    """A distribution G with location mu0 and scale tau, and the priors of its other parameters."""

    name: ClassVar[str]  # the value of `effects`
    title: ClassVar[str]  # the name in a sentence
    parameter_specs: ClassVar[Mapping[str, ParameterSpec]] = {}
    default_priors: ClassVar[Priors] = {}
    # Whether units fall into clusters. If not, pop_mean and pop_sd are mu0 and tau.
    is_clustered: ClassVar[bool] = False
    # Whether units can have exactly the same effect, so that G has no density.
    is_discrete: ClassVar[bool] = False
    # Whether G is a scale mixture of normals, so that each unit has a precision `weight`.
    has_unit_weights: ClassVar[bool] = False
    # Whether the data decide the weight of G's tails by default.
    has_flexible_tails: ClassVar[bool] = False
    # Whether effects differ between units. If not, tau and pop_sd are the constant 0.
    has_heterogeneity: ClassVar[bool] = True
    # Whether G is defined for vectors of effects.
    supports_vectors: ClassVar[bool] = True
    # Whether G is defined for contrasts between treatments, whose direction is arbitrary.
    supports_networks: ClassVar[bool] = False

    priors: Priors
    n_atoms: int | None = None

    @classmethod
    def from_priors(cls, user_priors: Priors, n_atoms: int | None) -> Self:
        """Take the priors of G's own parameters, and the truncation level if G has clusters."""
        priors = {name: user_priors.get(name, prior) for name, prior in cls.default_priors.items()}
        return cls(priors, n_atoms if cls.is_clustered else None)

    @abstractmethod
    def format_equations(self, scale_name: str) -> tuple[str, ...]:
        """Write the definition of G, where `scale_name` is "tau" or "cov"."""

    @abstractmethod
    def draw_population(self, rng: np.random.Generator, values: Values) -> Population:
        """Draw G given each posterior draw along the first axis of `values`.

        `values` includes the fixed parameters and, if G has clusters, `cluster`.
        """

    def get_dims(self, unit: str, coef_dims: tuple[str, ...]) -> Dims:
        """Return the variables that G adds to the model."""
        return dict.fromkeys(self.priors, ())

    def get_nuisance_variables(self, n_units: int) -> frozenset[str]:
        """Return the variables that mix slowly, and are reported only if they have converged."""
        return frozenset()

    @property
    def tau_factor(self) -> float:
        """The ratio of the default prior scale of tau to that under normal effects."""
        return 1.0

    def compute_tail_factor(self, unit_count: int) -> float:
        """Return the multiple of the units' observed spread that tau's default prior must allow.

        With many units, flexible tails fit a few distant ones by a tau several times the units'
        SD. A prior on the scale of that SD would prevent this, and shorten pop_mean's interval.
        """
        if not self.has_flexible_tails:
            return 1.0
        return min(unit_count / _UNITS_PER_TAIL_FACTOR, _MAX_TAIL_FACTOR)

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        return ()
