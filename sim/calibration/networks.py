"""The calibration cases of networks, implemented from the model's definition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, xlog1py, xlogy

from dpzoo.models.io import Table
from dpzoo.models.model import Model
from dpzoo.models.random_effects import NETWORK_EFFECTS

from .case import CalibrationCase
from .designs import CalibrationDesign
from .observations import ObservationModel
from .prior_draws import Priors, Values, draw_from_prior

_MEASURES = {"logit": "or", "cloglog": "hr", "poisson": "irr", "normal": "md"}


@dataclass(frozen=True)
class NetworkCalibrationDesign(CalibrationDesign):
    """Each string is a study, with a letter for each arm's treatment. The reference is A."""

    studies: tuple[str, ...]
    has_moderators: bool = False
    chain_count = 2

    @cached_property
    def _study_index(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.studies)), list(map(len, self.studies)))

    @property
    def columns(self) -> Values:
        columns = {
            "study": np.array([f"s{index}" for index in self._study_index], object),
            "treatment": np.array(list("".join(self.studies)), object),
        }
        moderators = {"dose": 1.5 + np.sin(2.0 * self._study_index)}
        return columns | moderators if self.has_moderators else columns

    @property
    def options(self) -> Mapping[str, Any]:
        return {"reference": "A", "fixed": "dose" if self.has_moderators else None}

    def draw_parameters(self, rng: Generator, priors: Priors, truncation: int | None) -> Values:
        """A flat prior on nu is invariant to shifts, so any value of nu gives uniform ranks."""
        columns, study, study_count = self.columns, self._study_index, len(self.studies)
        names, treatment = np.unique(columns["treatment"], return_inverse=True)
        levels = draw_from_prior(rng, priors["d"], len(names)) / np.sqrt(2)
        values = {"d": levels - levels[0], "tau": draw_from_prior(rng, priors.get("tau", 0))}
        delta, variance = levels[treatment], np.full(study_count, values["tau"] ** 2 / 2)
        if self.has_moderators:  # the prior of d applies at the mean dose
            values["beta"] = draw_from_prior(rng, priors["beta"], 1)
            delta += values["beta"] * (columns["dose"] - columns["dose"].mean()) * (treatment > 0)
            values["d"][1:] -= values["beta"] * columns["dose"].mean()
        if "df" in priors:
            df = draw_from_prior(rng, priors["df"])
            while df <= 2:
                df = draw_from_prior(rng, priors["df"])
            values |= {"df": df, "weight": rng.chisquare(df, study_count) / df}
            variance *= (df - 2) / df / values["weight"]
        delta += rng.normal(0, np.sqrt(variance)[study])
        nu = draw_from_prior(rng, priors.get("nu", 0), study_count)
        shift = nu - np.bincount(study, delta) / np.bincount(study)
        return values | {"eta": delta + shift[study]}

    def compute_eta(self, values: Values) -> np.ndarray:
        return values["eta"]


@dataclass(frozen=True)
class NetworkObservations(ObservationModel):
    """Arms whose sizes are log-spaced over `size_range`, and permuted."""

    family: str
    size_range: tuple[float, float] = (8, 400)
    model = "network_meta"

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        count = len(eta)
        size = np.geomspace(*self.size_range, count)[np.sin(3.0 * np.arange(count)).argsort()]
        n = size.round().astype(np.int64)
        if self.family == "normal":
            return {}, {"mean": rng.normal(eta, 2 / np.sqrt(n)), "sd": np.full(count, 2.0), "n": n}
        if self.family == "poisson":
            return {}, {"events": rng.poisson(np.minimum(size * np.exp(eta), 1e15)), "time": size}
        data: Values = {"n": n}
        if self.family == "cloglog":
            data["time"] = 0.5 + np.unique(columns["study"], return_inverse=True)[1] % 3
        return {}, data | {"events": rng.binomial(n, self._compute_risk(data, eta))}

    def _compute_risk(self, data: Values, eta: np.ndarray) -> np.ndarray:
        return expit(eta) if self.family == "logit" else -np.expm1(-data["time"] * np.exp(eta))

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        if self.family == "normal":
            return -0.5 * data["n"] * ((data["mean"] - eta) / data["sd"]) ** 2
        if self.family == "poisson":
            return data["events"] * eta - data["time"] * np.exp(eta)
        risk = self._compute_risk(data, eta)
        return xlogy(data["events"], risk) + xlog1py(data["n"] - data["events"], -risk)


@dataclass(frozen=True)
class NetworkCalibrationCase(CalibrationCase):
    observations: NetworkObservations

    def build_model(self, data: Any) -> Model:
        """Bypass the reader, whose checks of plausibility would select among the data sets."""
        measure = _MEASURES[self.observations.family]
        table: Any = Table(self.observations.model, data, measure=measure)
        return super().build_model(table)


def compute_network_quantities(case: CalibrationCase, data: Values, values: Values) -> Values:
    """Compute the scalars to rank: parameters, two studies' variables and the log-likelihood."""
    d, eta = values["d"], values["eta"]
    scalars = {f"d[{chr(ord('A') + index)}]": d[:, index] for index in range(1, d.shape[1])}
    scalars |= {name: values[name].ravel() for name in ("tau", "df", "beta") if name in values}
    if "weight" in values:
        scalars |= {"weight_first": values["weight"][:, 0], "weight_last": values["weight"][:, -1]}
    return scalars | {
        "d_difference": d[:, -1] - d[:, 1],
        "eta_first": eta[:, 0],
        "contrast_first": eta[:, 1] - eta[:, 0],
        "contrast_last": eta[:, -1] - eta[:, -2],
        "log_likelihood": case.compute_log_likelihood(data, values),
    }


# Loops, studies of three and four arms, and a treatment repeated within a study.
_LOOPS = ("AB", "AB", "AC", "BC", "ABC", "CD", "AD", "ACC", "ABCD")
_TREE = ("AB", "AC", "CD", "AEF")  # no comparison is replicated
_PRIORS = {"d": "normal(0, 1)", "tau": "halfnormal(0.7)", "nu": "normal(-1, 1)"}
_DF_PRIORS = ("gamma(2, 0.3)", 4)


def _create_case(
    label: str,
    observations: NetworkObservations,
    design: NetworkCalibrationDesign,
    effects: str,
    **changes: Any,
) -> NetworkCalibrationCase:
    """`changes` replace the default priors, and one of None removes its prior."""
    priors = _PRIORS | {"beta": "normal(0.3, 0.7)" if design.has_moderators else None} | changes
    if effects == "common":
        del priors["tau"]
    label = ", ".join(filter(None, [observations.family, effects, label]))
    specified = {name: prior for name, prior in priors.items() if prior is not None}
    return NetworkCalibrationCase(label, observations, design, effects, specified)


def build_network_cases() -> Iterator[CalibrationCase]:
    """Every family under every distribution of effects, and then the harder posteriors."""
    for index, (family, effects) in enumerate(product(_MEASURES, NETWORK_EFFECTS)):
        design = NetworkCalibrationDesign(_LOOPS, has_moderators=index % 2 == 1)
        label = "moderators" if design.has_moderators else ""
        df = _DF_PRIORS[index % 4 // 2] if effects == "t" else None
        yield _create_case(label, NetworkObservations(family), design, effects, df=df)
    logit, poisson, normal = map(NetworkObservations, ("logit", "poisson", "normal"))
    loops, tree = NetworkCalibrationDesign(_LOOPS), NetworkCalibrationDesign(_TREE)
    vague = {"d": "normal(0, 2.82)", "nu": "normal(-5, 3)"}
    yield _create_case("rare events", logit, loops, "normal", **vague)
    yield _create_case("rare events, no loops", poisson, tree, "t", **vague, df=4)
    yield _create_case(
        "arms of millions", NetworkObservations("logit", (1e3, 1e7)), loops, "normal"
    )
    yield _create_case("flat baselines", normal, tree, "normal", nu=None, tau="uniform(0, 2)")
    yield _create_case("known tau", logit, loops, "t", tau=0.6, df="uniform(2.5, 12)")
    many = NetworkCalibrationDesign(_LOOPS * 12)
    yield _create_case("108 studies", NetworkObservations("logit", (8, 60)), many, "t", df=4)
