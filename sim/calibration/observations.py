"""The likelihoods, implemented from their definitions independently of the models' code."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit, gammaln, xlog1py, xlogy

from .prior_draws import Priors, Values, draw_from_prior

_MAX_POISSON_MEAN = 1e15


class ObservationModel(ABC):
    """The distribution of the data given eta. `model` and `options` select the model to fit.

    `identifies_tau_within` is whether within-study heterogeneity is separable from sampling error.
    """

    model: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}
    identifies_tau_within: ClassVar[bool] = True

    @abstractmethod
    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        """Draw the likelihood's nuisance parameters from `priors`, and then the data columns."""

    @abstractmethod
    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        """Compute the pointwise log-likelihood up to a constant, with shape (draw, row)."""


@dataclass(frozen=True)
class KnownSEObservations(ObservationModel):
    """Estimates whose standard errors are log-spaced over `se_range`."""

    se_range: tuple[float, float]
    model = "normal_location"

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        se = np.geomspace(*self.se_range, len(eta))
        return {}, {"y": rng.normal(eta, se), "se": se}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        return _compute_normal_log_density(data["y"] - eta, data["se"])


class UnknownSigmaObservations(ObservationModel):
    """Normal observations with a common, unknown SD."""

    model = "normal_location"
    options = {"columns": {"se": None}}
    identifies_tau_within = False

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        sigma = draw_from_prior(rng, priors["sigma"])
        return {"sigma": sigma}, {"y": rng.normal(eta, sigma)}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        return _compute_normal_log_density(data["y"] - eta, values["sigma"][:, None])


def _compute_normal_log_density(residual: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return -np.log(sd) - 0.5 * (residual / sd) ** 2


@dataclass(frozen=True)
class EventObservations(ObservationModel):
    """Binomial events among patients or, if `is_poisson`, Poisson events over person-time.

    Arm sizes are log-spaced over `size_range`. The treated arm is doubled in alternate studies.
    """

    size_range: tuple[int, int] = (10, 400)
    is_poisson: ClassVar[bool] = False

    @abstractmethod
    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        """Compute each arm's risk or rate, keyed by the suffix of its columns."""

    @property
    def _size_column(self) -> str:
        return "time" if self.is_poisson else "n"

    def _draw_baselines(self, rng: Generator, priors: Priors, row_count: int) -> Values:
        if "nu0" not in priors:
            return {}
        nu0, tau_nu = draw_from_prior(rng, priors["nu0"]), draw_from_prior(rng, priors["tau_nu"])
        return {"nu0": nu0, "tau_nu": tau_nu, "nu": rng.normal(nu0, tau_nu, row_count)}

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        baselines = self._draw_baselines(rng, priors, len(eta))
        data: Values = {}
        for arm, rate in self.compute_arm_rates(baselines.get("nu"), eta).items():
            size = np.geomspace(*self.size_range, len(eta)).round().astype(int)
            if arm == "_t":
                size[1::2] *= 2
            if self.is_poisson:
                events = rng.poisson(np.minimum(size * rate, _MAX_POISSON_MEAN))
            else:
                events = rng.binomial(size, rate.clip(0, 1))
            data |= {f"events{arm}": events, self._size_column + arm: size}
        return baselines, data

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        total = np.zeros(eta.shape)
        for arm, rate in self.compute_arm_rates(values.get("nu"), eta).items():
            events, size = data[f"events{arm}"], data[self._size_column + arm]
            if self.is_poisson:
                total += xlogy(events, rate) - size * rate
            else:
                rate = rate.clip(1e-300, 1 - 1e-16)
                total += xlogy(events, rate) + xlog1py(size - events, -rate)
        return total


class ProportionObservations(EventObservations):
    model = "one_arm"

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        return {"": expit(eta)}


class RateObservations(EventObservations):
    model = "one_arm"
    is_poisson = True

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        return {"": np.exp(eta)}


class RateRatioObservations(EventObservations):
    model = "rate_meta"
    is_poisson = True

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        return {"_t": np.exp(nu + eta / 2), "_c": np.exp(nu - eta / 2)}


class OddsRatioObservations(EventObservations):
    model = "binary_meta"
    options = {"measure": "or"}

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        return {"_t": expit(nu + eta / 2), "_c": expit(nu - eta / 2)}


class RiskRatioObservations(EventObservations):
    """nu is half the log odds product, odds_t odds_c = 1 / q (Richardson, Robins and Wang 2017)."""

    model = "binary_meta"
    options = {"measure": "rr"}

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        q, r = np.exp(-2 * nu), np.exp(eta)
        control_risk = 2 / (1 + r + np.sqrt((1 - r) ** 2 + 4 * r * q))
        return {"_t": r * control_risk, "_c": control_risk}


class RiskDifferenceObservations(EventObservations):
    """eta is the arctanh of the risk difference, and nu is as for the risk ratio."""

    model = "binary_meta"
    options = {"measure": "rd"}

    def compute_arm_rates(self, nu: Any, eta: np.ndarray) -> Values:
        q, d = np.exp(-2 * nu), np.tanh(eta)
        control_risk = 2 * (1 - d) / (2 - d + q * d + np.sqrt(4 * q + d**2 * (1 - q) ** 2))
        return {"_t": control_risk + d, "_c": control_risk}


@dataclass(frozen=True)
class LongitudinalNormalObservations(ObservationModel):
    """Independent errors with unknown sigma, or a known `residual_cov` between visit times."""

    residual_cov: tuple[tuple[float, ...], ...] | None = None
    model = "longitudinal"
    options = {"family": "normal"}

    def _compute_cholesky_factor(self, data: Values) -> np.ndarray:
        if self.residual_cov is None:
            return np.eye(len(data["time"]))
        visit = np.unique(data["time"], return_inverse=True)[1]
        is_same_subject = np.equal.outer(data["subject"], data["subject"])
        return np.linalg.cholesky(
            np.array(self.residual_cov)[np.ix_(visit, visit)] * is_same_subject
        )

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        sigma = draw_from_prior(rng, priors.get("sigma", 1))
        noise = sigma * self._compute_cholesky_factor(columns) @ rng.standard_normal(len(eta))
        return {"sigma": sigma}, {"y": eta + noise}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        whitened = np.linalg.solve(self._compute_cholesky_factor(data), (data["y"] - eta).T).T
        return _compute_normal_log_density(whitened, values.get("sigma", np.ones(1))[:, None])


class LongitudinalBinaryObservations(ObservationModel):
    model = "longitudinal"
    options = {"family": "binary"}

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        return {}, {"y": (rng.logistic(size=len(eta)) < eta).astype(float)}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        return data["y"] * eta - np.logaddexp(0, eta)


class LongitudinalCountObservations(ObservationModel):
    """Negative binomial counts with an exposure, or Poisson if `overdispersion` is fixed at 0."""

    model = "longitudinal"
    options = {"family": "count"}

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        exposure = 0.5 + np.arange(len(eta)) % 3
        overdispersion = draw_from_prior(rng, priors["overdispersion"])
        mean = np.minimum(exposure * np.exp(eta), _MAX_POISSON_MEAN)
        if overdispersion:
            y = rng.negative_binomial(overdispersion**-2, 1 / (1 + mean * overdispersion**2))
        else:
            y = rng.poisson(mean)
        return {"overdispersion": overdispersion}, {"y": y.astype(float), "exposure": exposure}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        y, mean = data["y"], data["exposure"] * np.exp(eta)
        if "overdispersion" not in values:
            return y * eta - mean
        k = np.maximum(values["overdispersion"][:, None], 1e-4) ** -2.0
        return gammaln(y + k) - gammaln(k) + y * (eta - np.log(k + mean)) - k * np.log1p(mean / k)
