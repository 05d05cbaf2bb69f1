"""Priors that apply to a mean as well as to a positive parameter."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from ..errors import InputError
from ..numerics import compute_normal_log_density
from .base import Argument, ParameterSpec, Prior, Tensor, format_argument


@dataclass(frozen=True)
class Fixed(Prior):
    """A known value."""

    value: Argument
    family, is_fixed, signed_arguments, scale_exponents = "fixed", True, ("value",), (1,)

    def to_text(self, number_format: str = "{!r}") -> str:
        return format_argument(self.value, number_format)

    def validate_for(self, spec: ParameterSpec) -> None:
        super().validate_for(spec)
        _validate_support(self, self.value, self.value, spec)

    @property
    def moments(self) -> tuple[float, float]:
        return self.value, 0.0

    @property
    def vanishes_near_zero(self) -> bool:
        return True

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(np.array(self.value) * np.ones(size or ()))

    def compute_quantile(self, probability: float) -> float:
        return float(self.value)

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        return args[0]


@dataclass(frozen=True)
class Normal(Prior):
    """A normal distribution, truncated at 0 for a positive parameter."""

    mean: Argument
    sd: Argument
    family, signed_arguments, scale_exponents = "normal", ("mean",), (1, 1)

    @property
    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(rng.normal(self.mean, self.sd, size))

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        mean, sd = np.array(self.mean), np.array(self.sd)
        return compute_normal_log_density(x - mean, sd) - scipy.special.log_ndtr(
            (mean - lower) / sd
        )

    def compute_quantile(self, probability: float) -> float:
        upper_tail = (1 - probability) * scipy.special.ndtr(self.mean / self.sd)
        return float(self.mean - self.sd * scipy.special.ndtri(upper_tail))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return pm.TruncatedNormal(name, args[0], args[1], lower=lower, dims=dims)


@dataclass(frozen=True)
class Uniform(Prior):
    """A uniform distribution from `low` to `high`."""

    low: Argument
    high: Argument
    family, signed_arguments, scale_exponents = "uniform", ("low", "high"), (1, 1)

    def validate_arguments(self) -> None:
        super().validate_arguments()
        if np.any(np.greater_equal(self.low, self.high)):
            raise InputError("uniform(low, high) needs low < high", code="invalid_prior_argument")

    def validate_for(self, spec: ParameterSpec) -> None:
        super().validate_for(spec)
        _validate_support(self, self.low, self.high, spec)

    @property
    def vanishes_near_zero(self) -> bool:
        return bool(np.min(self.low) > 0)

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(rng.uniform(self.low, self.high, size))

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        return np.zeros(x.shape) - np.log(np.array(self.high) - np.maximum(self.low, lower))

    def compute_quantile(self, probability: float) -> float:
        return float(self.low + probability * (self.high - self.low))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return pm.Uniform(name, pm.math.maximum(args[0], lower), args[1], dims=dims)


def _validate_support(prior: Prior, low: Argument, high: Argument, spec: ParameterSpec) -> None:
    """Raise `InputError` if the support [low, high] does not suit the parameter."""
    if spec.is_correlation and not (-1 <= low < 1 and -1 < high <= 1):
        message = f"must be strictly between -1 and 1, not {prior}"
    elif not spec.positive:
        return
    elif np.min(high) <= spec.lower_bound and not spec.allows_zero:
        message = f"must be above {spec.lower_bound:g}, not {prior}"
    elif np.min(low) < 0:
        message = f"cannot be negative, as {prior} allows"
    elif np.max(high) > spec.upper_bound:
        message = f"cannot be above {spec.upper_bound:g}, as {prior} allows"
    else:
        return
    raise InputError(message, code="invalid_prior_support")
