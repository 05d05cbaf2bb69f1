"""The likelihoods of a network's arms: events, or means and estimates with known errors."""

import math
from abc import abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.networks.graph import has_arbitrary_baselines
from ..measures import MEASURES
from ..messages import Diagnostic
from ..numerics import compute_log_gamma, compute_normal_log_density
from ..predictors.hyperpriors import PriorScales
from ..predictors.network import NetworkPredictor
from ..priors.base import ParameterSpec, Prior, Priors
from ..priors.real import Normal
from ..random_effects.base import RandomEffects
from ..types import Columns, Values
from .base import Likelihood, RowEstimates
from .default_priors import EstimateMoments, compute_prior_scales
from .event_distributions import BINOMIAL, CLOGLOG, POISSON
from .separation import find_unbounded_coefficients

_BASELINE_SD = 10.0
# On an unknown scale, the prior SD of d is at least this multiple of the typical contrast.
_CONTRAST_SD_RATIO = 10.0
# Each measure of events, with its family and its distribution.
_EVENT_FAMILIES = {
    "or": ("logit", BINOMIAL),
    "hr": ("cloglog", CLOGLOG),
    "irr": ("poisson", POISSON),
}


class BaselinePrior(NamedTuple):
    """The normal prior of each study's nu. A `precision` of 0 makes it flat."""

    mean: float
    precision: float


def get_baseline_prior(priors: Priors) -> BaselinePrior:
    mean, sd = priors["nu"].args if "nu" in priors else (0.0, math.inf)
    return BaselinePrior(float(mean), sd**-2.0)


class NetworkLikelihood(Likelihood):
    """Arms are independent given eta. Without `has_baselines`, only their contrasts are data."""

    parameter_specs = {"nu": ParameterSpec((Normal,))}
    predictor: NetworkPredictor
    family: str
    has_baselines = True

    def __init__(self, predictor: NetworkPredictor, measure_key: str) -> None:
        super().__init__(predictor, MEASURES[measure_key])
        self.measure_key = measure_key

    @cached_property
    def moments(self) -> EstimateMoments:
        """Moments of all contrasts within studies, which do not depend on their direction.

        The mean is the root mean square of the contrasts under a common effect, and the variance is
        that of the residuals. As in `compute_moments`, imprecise contrasts have little weight.
        """
        predictor, (y, se, _) = self.predictor, self.compute_estimates()
        first, second = predictor.arm_pairs
        contrasts, variances = y[second] - y[first], se[first] ** 2 + se[second] ** 2
        median_variance = float(np.sort(variances)[len(variances) // 2])
        arm_counts = predictor.arm_counts[predictor.unit_of_row[first]]
        weights = 1 / (arm_counts * (1 + variances / median_variance))
        weights /= weights.sum()
        weighted_matrix = predictor.pair_matrix.T * weights
        information, score = weighted_matrix @ predictor.pair_matrix, weighted_matrix @ contrasts
        fitted = predictor.pair_matrix @ np.linalg.lstsq(information, score, rcond=1e-12)[0]
        df, count = predictor.residual_df, predictor.n_rows - predictor.n_units
        variance = float(weights @ (contrasts - fitted) ** 2) * count / df if df > 0 else 0.0
        return EstimateMoments(math.sqrt(weights @ fitted**2), variance, median_variance)

    @cached_property
    def prior_scales(self) -> PriorScales:
        scales = compute_prior_scales(self.moments, self.measure)
        mean_sd = math.hypot(scales.mean_sd, _CONTRAST_SD_RATIO * scales.mean)
        return scales._replace(mean=0.0, mean_sd=mean_sd)

    @property
    def data_scaled_parameters(self) -> set[str]:
        return {"d" if name == "mu0" else name for name in super().data_scaled_parameters}

    def get_unidentified(self, effects: RandomEffects, free: Collection[str]) -> frozenset[str]:
        return frozenset({"tau"} if "tau" in free and self.predictor.residual_df <= 0 else ())

    def get_notes(self, effects: RandomEffects, free: Collection[str]) -> tuple[Diagnostic, ...]:
        if not self.get_unidentified(effects, free):
            return ()
        return (Diagnostic("note", "network_model.tau_not_identified"),)

    @abstractmethod
    def compute_deviance(self, eta: np.ndarray) -> np.ndarray:
        """Return twice each arm's log-likelihood ratio against a perfect fit."""

    @abstractmethod
    def compute_plug_in_eta(self, eta: np.ndarray) -> np.ndarray:
        """Return the eta at which each arm has its mean fitted value, from draws (draw, row)."""


class NetworkEventLikelihood(NetworkLikelihood):
    """Events in `size` patients or in that person-time, at the link value eta + `offset`."""

    observed_columns = ("events",)

    def __init__(self, predictor: NetworkPredictor, measure_key: str) -> None:
        super().__init__(predictor, measure_key)
        self.family, self.event_distribution = _EVENT_FAMILIES[measure_key]
        self.known_columns = ("n",) if self.event_distribution.is_bounded else ("time",)
        if self.family == "cloglog":
            self.known_columns = ("n", "time")

    @property
    def size(self) -> np.ndarray:
        return self.data[self.known_columns[0]]

    @property
    def offset(self) -> np.ndarray:
        """The log of the follow-up time under cloglog, and otherwise 0."""
        return np.log(self.data["time"]) if self.family == "cloglog" else np.zeros(len(self.size))

    @property
    def data_scaled_parameters(self) -> set[str]:
        return super().data_scaled_parameters | ({"nu"} if "time" in self.known_columns else set())

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        """The zero of a log rate depends on the unit of time, so that is centred on the data."""
        mean = self.compute_estimates().y.mean() if "time" in self.known_columns else 0.0
        return {"nu": user_priors.get("nu") or Normal(float(mean), _BASELINE_SD)}

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        link = "eta_ik + log(time_i)" if self.family == "cloglog" else "eta_ik"
        size = f"{self.known_columns[0]}_ik"
        return (f"events_ik ~ {self.event_distribution.format_equation(size, link)}",)

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        """Add 0.5 to every cell of a study that has a zero cell."""
        events, distribution = (data or self.data)["events"], self.event_distribution
        fractions = self.predictor.compute_study_means(
            distribution.is_on_boundary(events, self.size)
        )
        corrected = fractions[..., self.predictor.unit_of_row] > 0
        link, variance = distribution.estimate_link(events, self.size, 0.5 * corrected)
        return RowEstimates(link - self.offset, np.sqrt(variance), corrected)

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {"events": self.event_distribution.compute_mean(self.size, eta + self.offset)}

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        return {"events": self.event_distribution.draw_events(rng, self.size, eta + self.offset)}

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        events, link = self.data["events"], eta + self.offset
        return {"events": self.event_distribution.compute_log_mass(events, self.size, link)}

    def _invert_mean(self, expected_events: np.ndarray) -> np.ndarray:
        """The correction keeps eta finite at a boundary, and changes a deviance by about 1e-12."""
        link, _ = self.event_distribution.estimate_link(expected_events, self.size, 1e-12)
        return link - self.offset

    def compute_deviance(self, eta: np.ndarray) -> np.ndarray:
        saturated = self.compute_log_kernel(self._invert_mean(self.data["events"]), {})
        return 2 * (saturated - self.compute_log_density(eta, {})["events"])

    def compute_plug_in_eta(self, eta: np.ndarray) -> np.ndarray:
        mean = self.compute_mean(eta, {})["events"].mean(axis=0)
        is_bounded = self.event_distribution.is_bounded
        return self._invert_mean(np.minimum(mean, self.size) if is_bounded else mean)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Name the treatments and terms whose effects the events do not bound."""
        predictor, events = self.predictor, self.data["events"]
        has_none = events == 0
        has_all = self.event_distribution.is_on_boundary(events, self.size) & ~has_none
        first, second = predictor.arm_pairs
        below, above = has_none[second] | has_all[first], has_none[first] | has_all[second]
        # Effects are taken against the treatment with the most informative arms.
        informative = np.bincount(predictor.treatment_of_row, ~(has_none | has_all))
        names = [*predictor.treatments, *map(predictor.format_term, predictor.terms)]
        anchor = min(range(len(informative)), key=lambda i: (-informative[i], names[i]))
        matrix, basis = predictor.pair_matrix, np.eye(len(names))
        basis[len(informative) :, len(informative) :] = predictor.basis[1:, 1:]
        kept = np.arange(len(names)) != anchor
        is_unbounded = find_unbounded_coefficients(
            matrix[:, kept], basis[kept][:, kept], below, above
        )
        if not is_unbounded.any():
            return ()
        fields = {"names": sorted(np.array(names)[kept][is_unbounded].tolist())}
        return (Diagnostic("warning", "network_model.separation", fields),)


class NetworkNormalLikelihood(NetworkLikelihood):
    """Each arm's `y`, or its `mean` over `scale`, is Normal(eta, `standard_errors`).

    For standardised differences, `scale` is the study's pooled SD over Hedges' correction, and the
    variances are such that two arms give the usual variance of g. Otherwise it is 1.
    """

    family = "normal"

    def __init__(self, predictor: NetworkPredictor, measure_key: str) -> None:
        super().__init__(predictor, measure_key)
        self.has_baselines = not has_arbitrary_baselines(self.data)
        self.scale = np.ones(predictor.n_rows)
        if "y" in self.data:
            self.observed_columns, self.known_columns = ("y",), ("se",)
            self.standard_errors = self.data["se"]
            return
        self.observed_columns, self.known_columns = ("mean",), ("sd", "n")
        mean, sd, n, study = (
            self.data["mean"],
            self.data["sd"],
            self.data["n"],
            predictor.unit_of_row,
        )
        self.standard_errors = sd / np.sqrt(n)
        if measure_key == "smd":
            df, total_n = np.bincount(study, n - 1), np.bincount(study, n)
            pooled_sd = np.sqrt(predictor.compute_study_means(sd**2, n - 1))
            gamma_ratio = np.exp(compute_log_gamma((df - 1) / 2) - compute_log_gamma(df / 2))
            self.scale = (pooled_sd * gamma_ratio * np.sqrt(df / 2))[study]
            deviation = (mean - predictor.compute_study_means(mean)[study]) / self.scale
            self.standard_errors = np.sqrt(1 / n + deviation**2 / total_n[study])

    def select_rows(self, rows: np.ndarray) -> NetworkNormalLikelihood:
        subset = super().select_rows(rows)
        subset.scale, subset.standard_errors = self.scale[rows], self.standard_errors[rows]
        return subset

    def resolve_priors(self, user_priors: Priors, effects: RandomEffects) -> dict[str, Prior]:
        if "nu" in user_priors and not self.has_baselines:
            raise InputError(
                "nu takes no prior here: contrasts have no baselines", code="unused_prior"
            )
        return {"nu": user_priors["nu"]} if "nu" in user_priors else {}

    def format_equations(self, priors: Priors) -> tuple[str, ...]:
        if self.observed_name == "y":
            equation = "y_ik ~ Normal(eta_ik, se_ik)"
        elif self.measure_key == "smd":
            equation = "J mean_ik / pooled sd_i ~ Normal(eta_ik, se_ik), with Hedges' J"
        else:
            equation = "mean_ik ~ Normal(eta_ik, sd_ik / sqrt(n_ik))"
        return (equation,) if "nu" in priors else (equation, "nu_i ~ Flat")

    def compute_estimates(self, data: Columns | None = None) -> RowEstimates:
        y = (data or self.data)[self.observed_name] / self.scale
        return RowEstimates(y, self.standard_errors, np.zeros(y.shape, bool))

    def compute_mean(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        return {self.observed_name: eta * self.scale}

    def draw_observations(
        self, rng: np.random.Generator, eta: np.ndarray, values: Values
    ) -> dict[str, np.ndarray]:
        return self.compute_mean(rng.normal(eta, self.standard_errors), values)

    def compute_log_density(self, eta: np.ndarray, values: Values) -> dict[str, np.ndarray]:
        residual, sd = self.data[self.observed_name] - eta * self.scale, self.standard_errors
        return {self.observed_name: compute_normal_log_density(residual, sd * self.scale)}

    def compute_deviance(self, eta: np.ndarray) -> np.ndarray:
        """For contrasts, a study's rows sum to the Mahalanobis distance of its contrasts."""
        residual, precision = self.compute_estimates().y - eta, self.standard_errors**-2.0
        if not self.has_baselines:
            study_means = self.predictor.compute_study_means(residual, precision)
            residual = residual - study_means[..., self.predictor.unit_of_row]
        return precision * residual**2

    def compute_plug_in_eta(self, eta: np.ndarray) -> np.ndarray:
        return eta.mean(axis=0)


def create_network_likelihood(
    predictor: NetworkPredictor, measure: str | None
) -> NetworkLikelihood:
    """Select the likelihood by the columns. Without `measure`, use their usual one."""
    columns = predictor.columns
    likelihood_class: type[NetworkLikelihood] = NetworkEventLikelihood
    if "events" not in columns:
        likelihood_class = NetworkNormalLikelihood
        effects = [key for key, value in MEASURES.items() if value.is_comparative]
        measures = effects if "y" in columns else ["md", "smd"]
    elif "n" not in columns:
        measures = ["irr"]
    else:
        measures = ["hr", "or"] if "time" in columns else ["or"]
    if measure and measure not in measures:
        raise InputError(
            f"measure: these arms give {' or '.join(measures)}, not {measure!r}",
            code="unknown_measure",
        )
    return likelihood_class(predictor, measure or measures[0])
