"""The beta distribution: the prior of `between_share`, and of a proportion in a trial design."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from ..errors import InputError
from .base import Argument, ParameterSpec, Prior, Tensor

# Smaller shapes put appreciable mass on values that round to 0 or 1.
MIN_SAMPLED_SHAPE = 0.5


@dataclass(frozen=True)
class Beta(Prior):
    a: Argument
    b: Argument
    family = "beta"

    def validate_for(self, spec: ParameterSpec) -> None:
        super().validate_for(spec)
        if min(self.args) < MIN_SAMPLED_SHAPE:
            raise InputError(
                f"{self} has mass too close to 0 or 1 to sample. Give a and b of "
                f"{MIN_SAMPLED_SHAPE} or more",
                code="invalid_prior_argument",
            )

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(rng.beta(self.a, self.b, size))

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        x = np.clip(x, np.finfo(float).tiny, 1 - np.finfo(float).epsneg)  # a draw may round to 1
        log_kernel = (self.a - 1) * np.log(x) + (self.b - 1) * np.log1p(-x)
        return np.asarray(log_kernel - scipy.special.betaln(self.a, self.b))

    def compute_quantile(self, probability: float) -> float:
        return float(scipy.special.betaincinv(self.a, self.b, probability))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return pm.Beta(name, args[0], args[1], dims=dims)
