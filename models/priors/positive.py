"""Priors on the positive half-line, for standard deviations, concentrations and the like."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from ..errors import InputError
from ..numerics import compute_exp, compute_log_gamma, compute_normal_log_density
from .base import (
    Argument,
    KernelRecord,
    ParameterSpec,
    Prior,
    Tensor,
    to_argument,
)
from .real import Normal

MIN_GAMMA_SHAPE = 0.1


@dataclass(frozen=True)
class PositivePrior(Prior):
    """A prior on the positive half-line, defined by `compute_log_density_at_log`."""

    def compute_log_survival(self, lower: float) -> np.ndarray:
        """Return the log probability above `lower`, for parameters that are truncated there."""
        raise NotImplementedError(f"{self.family} cannot be truncated")

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        log_density = self.compute_log_density_at_log(np.log(x))
        return log_density - self.compute_log_survival(lower) if lower > 0 else log_density


@dataclass(frozen=True)
class HalfPrior(PositivePrior):
    """The absolute value of a symmetric variable. Its last argument is the scale."""


@dataclass(frozen=True)
class HalfNormal(HalfPrior):
    scale: Argument
    family, scale_exponents = "halfnormal", (1,)

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(np.array(self.scale) * np.abs(rng.standard_normal(size)))

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        return math.log(2) + compute_normal_log_density(compute_exp(log_x), np.array(self.scale))

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return math.log(2) + scipy.special.log_ndtr(-lower / np.array(self.scale))

    def compute_quantile(self, probability: float) -> float:
        return Normal(0.0, self.scale).compute_quantile(probability)

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return _build_truncated(
            name, pm.Normal if lower else pm.HalfNormal, dims, lower, sigma=args[0]
        )


@dataclass(frozen=True)
class HalfStudentT(HalfPrior):
    df: Argument
    scale: Argument
    family, scale_exponents = "halfstudent", (0, 1)

    @property
    def has_finite_variance(self) -> bool:
        return bool(np.min(self.df) > 2)

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(np.array(self.scale) * np.abs(rng.standard_t(self.df, size)))

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        df, log_scale = np.array(self.df), np.log(self.scale)
        log_ratio = compute_log_gamma((df + 1) / 2) - compute_log_gamma(df / 2)
        log_peak = math.log(2) + log_ratio - np.log(df * math.pi) / 2 - log_scale
        return log_peak - (df + 1) / 2 * np.logaddexp(0, 2 * (log_x - log_scale) - np.log(df))

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return np.log(2 * scipy.special.stdtr(self.df, -lower / np.array(self.scale)))

    def compute_quantile(self, probability: float) -> float:
        return float(self.scale * scipy.special.stdtrit(self.df, (1 + probability) / 2))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        distribution = pm.StudentT if lower else pm.HalfStudentT
        return _build_truncated(name, distribution, dims, lower, nu=args[0], sigma=args[1])


@dataclass(frozen=True)
class HalfCauchy(HalfPrior):
    scale: Argument
    family, scale_exponents = "halfcauchy", (1,)

    @property
    def has_finite_variance(self) -> bool:
        return False

    @property
    def kernel_record(self) -> KernelRecord:
        return HalfStudentT(1.0, self.scale).kernel_record

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(np.array(self.scale) * np.abs(rng.standard_cauchy(size)))

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        return HalfStudentT(1.0, self.scale).compute_log_density_at_log(log_x)

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return HalfStudentT(1.0, self.scale).compute_log_survival(lower)

    def compute_quantile(self, probability: float) -> float:
        return float(self.scale * np.tan(probability * np.pi / 2))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return _build_truncated(name, pm.HalfCauchy, dims, lower, beta=args[0])


@dataclass(frozen=True)
class Gamma(PositivePrior):
    shape: Argument
    rate: Argument
    family, scale_exponents = "gamma", (0, -1)

    def validate_for(self, spec: ParameterSpec) -> None:
        super().validate_for(spec)
        if np.min(self.shape) < MIN_GAMMA_SHAPE:
            raise InputError(
                f"{self} is not vague: most of its mass is on values too small to sample. Give a "
                f"shape of {MIN_GAMMA_SHAPE} or more; a gamma prior on 1/sd² is gamma_precision",
                code="invalid_prior_argument",
            )

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(rng.gamma(self.shape, 1 / np.array(self.rate), size))

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        shape, rate = np.array(self.shape), np.array(self.rate)
        log_constant = shape * np.log(rate) - compute_log_gamma(shape)
        return log_constant + (shape - 1) * log_x - rate * compute_exp(log_x)

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return np.log(scipy.special.gammaincc(self.shape, np.array(self.rate) * lower))

    def compute_quantile(self, probability: float) -> float:
        return float(scipy.special.gammaincinv(self.shape, probability) / self.rate)

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return _build_truncated(name, pm.Gamma, dims, lower, alpha=args[0], beta=args[1])


@dataclass(frozen=True)
class GammaPrecision(PositivePrior):
    """The prior of an SD whose precision, 1 / SD², is Gamma(shape, rate)."""

    shape: Argument
    rate: Argument
    family, scale_exponents = "gamma_precision", (0, 2)

    @property
    def has_finite_variance(self) -> bool:
        return bool(np.min(self.shape) > 1)

    @property
    def vanishes_near_zero(self) -> bool:
        return True

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(Gamma(self.shape, self.rate).draw_values(rng, size) ** -0.5)

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        log_density = Gamma(self.shape, self.rate).compute_log_density_at_log(-2 * log_x)
        return log_density + math.log(2) - 3 * log_x

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return np.log(scipy.special.gammainc(self.shape, np.array(self.rate) / lower**2))

    def compute_quantile(self, probability: float) -> float:
        return float(np.sqrt(self.rate / scipy.special.gammaincinv(self.shape, 1 - probability)))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        precision = pm.Gamma(f"{name}_precision", args[0], args[1], dims=dims)
        return pm.Deterministic(name, precision**-0.5, dims=dims)


@dataclass(frozen=True)
class LogNormal(PositivePrior):
    """The logarithm of the variable is Normal(mean, sd)."""

    mean: Argument
    sd: Argument
    family, signed_arguments = "lognormal", ("mean",)

    def scale_by(self, factor: Any) -> Self:
        return type(self)(to_argument(np.add(self.mean, np.log(factor)).tolist()), self.sd)

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        return np.asarray(rng.lognormal(self.mean, self.sd, size))

    def compute_log_density_at_log(self, log_x: np.ndarray) -> np.ndarray:
        return compute_normal_log_density(log_x - np.array(self.mean), np.array(self.sd)) - log_x

    def compute_log_survival(self, lower: float) -> np.ndarray:
        return scipy.special.log_ndtr((np.array(self.mean) - math.log(lower)) / self.sd)

    def compute_quantile(self, probability: float) -> float:
        return float(compute_exp(self.mean + self.sd * scipy.special.ndtri(probability)))

    def build_positive_variable(
        self, name: str, args: Tensor, dims: str | None = None, lower: float = 0.0
    ) -> Tensor:
        import pymc as pm

        return _build_truncated(name, pm.LogNormal, dims, lower, mu=args[0], sigma=args[1])


def _build_truncated(
    name: str, distribution: Any, dims: str | None, lower: float, **parameters: Tensor
) -> Tensor:
    """Add a variable of the PyMC class `distribution`, truncated at `lower` unless that is 0."""
    import pymc as pm

    if lower:
        return pm.Truncated(name, distribution.dist(**parameters), lower=lower, dims=dims)
    return distribution(name, **parameters, dims=dims)
