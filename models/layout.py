"""The variables of a model's posterior: their dimensions, shapes and fixed values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .likelihoods.base import Likelihood
from .predictors.hyperpriors import create_hyperpriors
from .priors.base import Priors
from .random_effects.base import RandomEffects
from .types import Dims, Values


@dataclass(frozen=True, eq=False)
class PosteriorLayout:
    likelihood: Likelihood
    distribution: RandomEffects
    priors: Priors

    @cached_property
    def coords(self) -> dict[str, Any]:
        return self.likelihood.predictor.coords | self.likelihood.coords

    @cached_property
    def all_dims(self) -> Dims:
        """Every variable's dimensions, fixed parameters included."""
        predictor = self.likelihood.predictor
        return (
            predictor.population_dims
            | self.distribution.get_dims(predictor.unit, predictor.coef_dims)
            | predictor.dims
            | self.likelihood.dims
            | predictor.latent_dims
        )

    @cached_property
    def dims(self) -> Dims:
        """The dimensions of the posterior's variables, which exclude fixed parameters."""
        return {k: dims for k, dims in self.all_dims.items() if k not in self.fixed_values}

    @cached_property
    def fixed_values(self) -> dict[str, np.ndarray]:
        """The parameters that a prior fixes, or that are constants for these data."""
        constants = () if self.distribution.has_heterogeneity else ("tau", "pop_sd")
        return (
            {name: np.array(0.0) for name in constants}
            | {
                name: np.array(prior.args[0])
                for name, prior in self.priors.items()
                if prior.is_fixed and name in self.all_dims
            }
            | create_hyperpriors(self.likelihood.predictor).get_fixed_values(self.priors)
            | self.likelihood.get_fixed_values(self.priors)
        )

    @cached_property
    def draw_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one draw of every variable and, with clusters, of `cluster`."""
        shapes = {
            name: tuple(len(self.coords[dim]) for dim in dims)
            for name, dims in self.all_dims.items()
        }
        if self.distribution.is_clustered:
            shapes["cluster"] = (self.likelihood.predictor.n_units,)
        return shapes

    @property
    def values_per_draw(self) -> int:
        return sum(map(math.prod, self.draw_shapes.values()))

    def select_posterior(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the posterior's variables among all that an engine recorded."""
        return {name: draws[name] for name in self.dims}

    def get_parameter(self, posterior: Values, name: str) -> np.ndarray:
        """Return a parameter's draws from `posterior`, or its fixed value in the same shape."""
        if name in posterior:
            return np.asarray(posterior[name])
        shape = (*next(iter(posterior.values())).shape[:2], *self.draw_shapes[name])
        return np.broadcast_to(self.fixed_values[name], shape)
