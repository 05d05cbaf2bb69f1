"""The three conjugate families: beta-binomial, gamma-Poisson and normal with a known SD.

A distribution has the parameters (a, b) of the prior grammar. Data enter as a statistic `y` and its
`information`: events among n patients, events in a total exposure, or a mean with precision
n / sigma². A distribution's own information is on the same scale: a + b, the rate, or 1 / sd².
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from ..numerics import compute_normal_log_density, compute_softplus
from .solvers import compute_probit, find_roots

type Pair = tuple[np.ndarray, np.ndarray]

# Fitted components have shapes above 1, without which the ELIR effective sample size diverges.
MIN_FITTED_SHAPE = 1.1
MAX_SHAPE = 1e8


class ConjugateFamily(ABC):
    """The methods broadcast their arguments. `eta` is the log odds, the log rate or the mean."""

    name: ClassVar[str]  # in the prior grammar
    outcome: ClassVar[str]
    quantity: ClassVar[str]  # the parameter's name in a sentence
    support: ClassVar[tuple[float, float]]
    is_discrete: ClassVar[bool] = True
    # A mixture is fitted only where |eta| is below this.
    max_fitted_link: ClassVar[float] = math.inf

    @abstractmethod
    def apply_link(self, x: Any) -> np.ndarray: ...

    @abstractmethod
    def invert_link(self, eta: Any) -> np.ndarray: ...

    @abstractmethod
    def compute_cdf(self, x: Any, a: Any, b: Any) -> np.ndarray: ...

    def compute_link_cdf(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        return self.compute_cdf(self.invert_link(eta), a, b)

    @abstractmethod
    def compute_link_log_density(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        """Evaluate the log density of eta."""

    @abstractmethod
    def compute_moments(self, a: Any, b: Any) -> Pair:
        """Return the mean and the variance."""

    @abstractmethod
    def compute_link_moments(self, a: Any, b: Any) -> Pair:
        """Return the mean and the variance of eta."""

    @abstractmethod
    def compute_information(self, a: Any, b: Any) -> np.ndarray: ...

    @abstractmethod
    def compute_log_unit_variance(self, eta: Any) -> np.ndarray:
        """Return the log variance of an estimate that has one unit of information."""

    def compute_unit_variance(self, x: Any) -> np.ndarray:
        return np.exp(self.compute_log_unit_variance(np.clip(self.apply_link(x), -700, 700)))

    @abstractmethod
    def update_parameters(self, a: Any, b: Any, y: Any, information: float) -> Pair:
        """Return the posterior's parameters."""

    @abstractmethod
    def compute_log_marginal(self, a: Any, b: Any, y: Any, information: float) -> np.ndarray:
        """Return the log marginal likelihood, up to a term that is free of `a` and `b`."""

    @abstractmethod
    def convert_coordinates(self, location: Any, log_precision: Any) -> Pair:
        """Map unconstrained coordinates, roughly eta's mean and log precision, to (a, b)."""


class BetaFamily(ConjugateFamily):
    name, outcome, quantity, support = "beta", "binary", "proportion", (0.0, 1.0)
    max_fitted_link = 14.0  # no trial can tell a smaller proportion from 0

    def apply_link(self, x: Any) -> np.ndarray:
        return special.logit(x)

    def invert_link(self, eta: Any) -> np.ndarray:
        return special.expit(eta)

    def compute_cdf(self, x: Any, a: Any, b: Any) -> np.ndarray:
        return special.betainc(a, b, np.clip(x, 0, 1))

    def compute_link_cdf(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        """Reflect the upper half, where 1 - x would lose its precision."""
        is_upper = np.greater(eta, 0)
        tail = special.betainc(
            np.where(is_upper, b, a), np.where(is_upper, a, b), special.expit(-np.abs(eta))
        )
        return np.where(is_upper, 1 - tail, tail)

    def compute_link_log_density(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        log_kernel = np.where(eta > 0, -b, a) * eta - (a + b) * np.log1p(np.exp(-np.abs(eta)))
        return log_kernel - special.betaln(a, b)

    def compute_moments(self, a: Any, b: Any) -> Pair:
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))

    def compute_link_moments(self, a: Any, b: Any) -> Pair:
        return special.digamma(a) - special.digamma(b), special.zeta(2, a) + special.zeta(2, b)

    def compute_information(self, a: Any, b: Any) -> np.ndarray:
        return a + b

    def compute_log_unit_variance(self, eta: Any) -> np.ndarray:
        return eta - 2 * compute_softplus(eta)

    def update_parameters(self, a: Any, b: Any, y: Any, information: float) -> Pair:
        return a + y, b + (information - y)

    def compute_log_marginal(self, a: Any, b: Any, y: Any, information: float) -> np.ndarray:
        return special.betaln(*self.update_parameters(a, b, y, information)) - special.betaln(a, b)

    def convert_coordinates(self, location: Any, log_precision: Any) -> Pair:
        """The smaller shape is a smooth function of the coordinates, above `MIN_FITTED_SHAPE`."""
        location = np.clip(location, -self.max_fitted_link - 2, self.max_fitted_link + 2)
        max_shape = MAX_SHAPE / 2 * np.exp(-np.abs(location))
        shape = np.minimum(MIN_FITTED_SHAPE + np.exp(log_precision), max_shape)
        return (
            shape * np.exp(compute_softplus(4 * location) / 4),
            shape * np.exp(compute_softplus(-4 * location) / 4),
        )


class GammaFamily(ConjugateFamily):
    name, outcome, quantity, support = "gamma", "count", "rate", (0.0, math.inf)

    def apply_link(self, x: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(x)

    def invert_link(self, eta: Any) -> np.ndarray:
        return np.exp(np.minimum(eta, 300.0))

    def compute_cdf(self, x: Any, a: Any, b: Any) -> np.ndarray:
        return special.gammainc(a, b * np.maximum(x, 0))

    def compute_link_log_density(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        return a * (eta + np.log(b)) - b * self.invert_link(eta) - special.gammaln(a)

    def compute_moments(self, a: Any, b: Any) -> Pair:
        return a / b, a / b**2

    def compute_link_moments(self, a: Any, b: Any) -> Pair:
        return special.digamma(a) - np.log(b), special.zeta(2, a)

    def compute_information(self, a: Any, b: Any) -> np.ndarray:
        return b

    def compute_log_unit_variance(self, eta: Any) -> np.ndarray:
        return eta

    def update_parameters(self, a: Any, b: Any, y: Any, information: float) -> Pair:
        return a + y, b + information + 0 * y

    def compute_log_marginal(self, a: Any, b: Any, y: Any, information: float) -> np.ndarray:
        log_ratio = special.gammaln(a + y) - special.gammaln(a)
        return log_ratio - a * np.log1p(information / b) - y * np.log1p(b / information)

    def convert_coordinates(self, location: Any, log_precision: Any) -> Pair:
        shape = np.minimum(MIN_FITTED_SHAPE + np.exp(log_precision), MAX_SHAPE)
        return shape, shape * np.exp(-np.clip(location, -200, 200))


class NormalFamily(ConjugateFamily):
    name, outcome, quantity, support = "normal", "normal", "mean", (-math.inf, math.inf)
    is_discrete = False

    def apply_link(self, x: Any) -> np.ndarray:
        return np.asarray(x, float)

    def invert_link(self, eta: Any) -> np.ndarray:
        return np.asarray(eta, float)

    def compute_cdf(self, x: Any, a: Any, b: Any) -> np.ndarray:
        return special.ndtr((x - a) / b)

    def compute_link_log_density(self, eta: Any, a: Any, b: Any) -> np.ndarray:
        return compute_normal_log_density(eta - a, b)

    def compute_moments(self, a: Any, b: Any) -> Pair:
        return a, b**2

    compute_link_moments = compute_moments

    def compute_information(self, a: Any, b: Any) -> np.ndarray:
        return b**-2.0

    def compute_log_unit_variance(self, eta: Any) -> np.ndarray:
        return np.zeros(np.shape(eta))

    def update_parameters(self, a: Any, b: Any, y: Any, information: float) -> Pair:
        total = b**-2.0 + information
        return y + (a - y) * b**-2.0 / total, total**-0.5 + 0 * y

    def compute_log_marginal(self, a: Any, b: Any, y: Any, information: float) -> np.ndarray:
        return compute_normal_log_density(y - a, np.sqrt(b**2 + 1 / information))

    def convert_coordinates(self, location: Any, log_precision: Any) -> Pair:
        return location, np.exp(-log_precision / 2)


BETA, GAMMA, NORMAL = BetaFamily(), GammaFamily(), NormalFamily()
FAMILIES = {family.name: family for family in (BETA, GAMMA, NORMAL)}
FAMILIES_BY_OUTCOME = {family.outcome: family for family in FAMILIES.values()}


class Mixtures(NamedTuple):
    """Mixtures of one family. The last axis of each array is the component."""

    family: ConjugateFamily
    weights: np.ndarray
    a: np.ndarray
    b: np.ndarray

    def update_with(self, y: np.ndarray, information: float) -> Mixtures:
        """Return a posterior for each of the statistics `y`, given this single prior."""
        y, family = np.asarray(y, float)[..., None], self.family
        if not information:
            return Mixtures(family, *np.broadcast_arrays(self.weights, self.a, self.b, y)[:3])
        log_marginal = family.compute_log_marginal(self.a, self.b, y, information)
        weights = self.weights * np.exp(log_marginal - log_marginal.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        return Mixtures(family, weights, *family.update_parameters(self.a, self.b, y, information))

    def compute_cdf(self, x: Any) -> np.ndarray:
        cdf = self.family.compute_cdf(np.asarray(x)[..., None], self.a, self.b)
        return (self.weights * cdf).sum(axis=-1)

    def compute_link_cdf(self, eta: Any) -> np.ndarray:
        cdf = self.family.compute_link_cdf(np.asarray(eta)[..., None], self.a, self.b)
        return (self.weights * cdf).sum(axis=-1)

    def find_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Solve for a single mixture's quantiles, on the link scale, where the normal score of the
        CDF is nearly linear."""
        family, scores = self.family, compute_probit(probabilities)
        centers, variances = family.compute_link_moments(self.a, self.b)
        heaviest = self.weights.argmax()
        scale = math.sqrt(variances[heaviest])
        roots = find_roots(
            lambda eta, index: compute_probit(self.compute_link_cdf(eta)) - scores[index],
            centers[heaviest] + scale * scores,
            scale,
            (-700.0, 700.0) if family.is_discrete else (-math.inf, math.inf),
        )
        return family.invert_link(roots)

    def compute_moments(self) -> Pair:
        """Return the mean and the variance."""
        means, variances = self.family.compute_moments(self.a, self.b)
        mean = (self.weights * means).sum(axis=-1)
        return mean, (self.weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=-1)
