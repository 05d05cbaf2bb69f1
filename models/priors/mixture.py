"""Finite mixtures of normal priors, for the mean effect and the coefficients."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import InputError
from ..numerics import logsumexp
from .base import Argument, KernelRecord, Prior, format_argument
from .real import Normal

MAX_COMPONENTS = 20
# Published weights are rounded, so they need to sum to 1 only this closely.
_WEIGHT_SUM_TOLERANCE = 0.011
# The samplers lose the precision of a narrower component's probability to cancellation.
_MIN_RELATIVE_SD = 1e-6


def normalize_weights(weights: list[float]) -> tuple[float, ...]:
    """Rescale rounded weights to sum to 1, or raise `InputError` if they are far from that."""
    total = math.fsum(weights)
    if min(weights) <= 0 or abs(total - 1) > _WEIGHT_SUM_TOLERANCE:
        raise InputError(
            f"the weights of a mixture must be above 0 and sum to 1, not {total:g}",
            code="invalid_mixture",
        )
    if abs(total - 1) <= 1e-12:  # so that the text of a normalized mixture parses back exactly
        return tuple(weights)
    return tuple(weight / total for weight in weights)


@dataclass(frozen=True)
class NormalMixture(Prior):
    """Each argument has an entry for each component. The elements of a vector are independent, so
    each has its own component; for a vector, a mean or an SD may be a list."""

    weights: tuple[float, ...]
    means: tuple[Argument, ...]
    sds: tuple[Argument, ...]
    family = "a mixture of normal priors"

    @classmethod
    def from_components(cls, weights: list[float], components: list[Prior]) -> Self:
        normals = [component for component in components if isinstance(component, Normal)]
        if len(normals) < len(components):
            raise InputError("every component of a mixture must be normal", code="invalid_mixture")
        if not 2 <= len(normals) <= MAX_COMPONENTS:
            raise InputError(
                f"a mixture has 2 to {MAX_COMPONENTS} components, not {len(normals)}",
                code="invalid_mixture",
            )
        means, sds = zip(*(normal.args for normal in normals), strict=True)
        mixture = cls(normalize_weights(weights), means, sds)
        if mixture.ndim == 0 and min(sds) < _MIN_RELATIVE_SD * mixture.moments[1]:
            raise InputError(
                f"a component's sd must be at least {_MIN_RELATIVE_SD:g} times the mixture's, not "
                f"{min(sds):g}",
                code="invalid_mixture",
            )
        return mixture

    @property
    def components(self) -> list[Normal]:
        return list(map(Normal, self.means, self.sds, strict=True))

    @property
    def ndim(self) -> int:
        return max(component.ndim for component in self.components)

    def to_text(self, number_format: str = "{!r}") -> str:
        return " + ".join(
            f"{format_argument(weight, number_format)}*{component.to_text(number_format)}"
            for weight, component in zip(self.weights, self.components, strict=True)
        )

    def split_elements(self, name: str, labels: list[str]) -> list[Self]:
        by_component = [component.split_elements(name, labels) for component in self.components]
        return [
            self.from_components(list(self.weights), list(normals))
            for normals in zip(*by_component, strict=True)
        ]

    @property
    def moments(self) -> tuple[float, float]:
        mean = float(np.dot(self.weights, self.means))
        variances = np.square(self.sds) + np.square(np.subtract(self.means, mean))
        return mean, math.sqrt(np.dot(self.weights, variances))

    @property
    def kernel_record(self) -> KernelRecord:
        """The samplers replace these arguments by those of the current component."""
        return Normal(*self.moments).kernel_record

    def draw_values(self, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
        draws = [component.draw_values(rng, size) for component in self.components]
        return np.choose(rng.choice(len(draws), size, p=self.weights), draws)

    def compute_log_density(self, x: np.ndarray, lower: float = -math.inf) -> np.ndarray:
        terms = [
            math.log(weight) + component.compute_log_density(x)
            for weight, component in zip(self.weights, self.components, strict=True)
        ]
        return logsumexp(np.array(terms), axis=0)
