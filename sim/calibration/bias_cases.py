"""The calibration cases of correlated sampling errors and of selective publication."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from .case import CalibrationCase
from .designs import MetaCalibrationDesign
from .observations import KnownSEObservations
from .prior_draws import Priors, Values, draw_effects, draw_from_prior

_CANDIDATE_COUNT = 200  # studies drawn at once, of which the first that is published is kept


@dataclass(frozen=True)
class CorrelatedObservations(KnownSEObservations):
    """One study's errors have the correlation `rho` or, without it, share a control arm's error."""

    rho: float = 0.0

    @property
    def options(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"rho": self.rho}

    def _compute_cholesky_factor(self, data: Values) -> np.ndarray:
        shared = data.get("shared_error_1", data["se"] * self.rho**0.5)
        covariance = np.equal.outer(data["study"], data["study"]) * np.outer(shared, shared)
        np.fill_diagonal(covariance, data["se"] ** 2)
        return np.linalg.cholesky(covariance)

    def draw_data(
        self, rng: Generator, priors: Priors, columns: Values, eta: np.ndarray
    ) -> tuple[Values, Values]:
        # Adjacent rows have equal standard errors, which the sampler's rotation treats apart.
        data = {"se": np.geomspace(*self.se_range, len(eta))[np.arange(len(eta)) // 3 * 3]}
        if not self.rho:
            first_rows = np.searchsorted(columns["study"], columns["study"])
            data["shared_error_1"] = 0.8 * data["se"][first_rows]
        errors = self._compute_cholesky_factor(columns | data) @ rng.standard_normal(len(eta))
        return {}, data | {"y": eta + errors}

    def compute_log_likelihood(self, data: Values, eta: np.ndarray, values: Values) -> np.ndarray:
        whitened = np.linalg.solve(self._compute_cholesky_factor(data), (data["y"] - eta).T)
        return -0.5 * whitened.T**2


@dataclass(frozen=True)
class PublishedObservations(KnownSEObservations):
    """Estimates whose probability of publication falls at the one-sided p-values `steps`."""

    steps: tuple[float, ...] = (0.025,)
    direction: str = "greater"
    model = "selection_meta"

    @property
    def options(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"steps": self.steps, "direction": self.direction}

    def compute_publication_probabilities(self, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
        p_values = ndtr(-z if self.direction == "greater" else z)
        return np.append(1, weights)[np.searchsorted(self.steps, p_values)]


class SelectionCase(CalibrationCase):
    """Each study's effect and estimate are drawn again, from the same G, until it is published."""

    observations: PublishedObservations

    def draw_joint(self, rng: Generator) -> tuple[Values, Values]:
        parameters, data = super().draw_joint(rng)
        weights = draw_from_prior(rng, self.priors["selection_weight"])
        offsets = self.design.compute_eta(parameters) - parameters["theta"]
        mu0, cov = np.atleast_1d(parameters["mu0"]), np.atleast_2d(parameters["cov"])
        shape_priors = {"df": float(parameters["df"])} if "df" in parameters else {}
        for study, (offset, se) in enumerate(zip(offsets, data["se"], strict=True)):
            published = np.zeros(0, int)
            while not len(published):
                effects = draw_effects(rng, _CANDIDATE_COUNT, mu0, cov, shape_priors, None)
                y = rng.normal(effects["theta"][:, 0] + offset, se)
                probabilities = self.observations.compute_publication_probabilities(y / se, weights)
                published = np.flatnonzero(rng.random(len(y)) < probabilities)
            data["y"][study] = y[published[0]]
            for name in effects.keys() & {"theta", "weight"}:
                parameters[name][study] = effects[name][published[0]].item()
        return parameters | {"selection_weight": weights}, data


_PRIORS = {"mu0": "normal(0.2, 0.5)", "tau": "halfnormal(0.5)"}
_BETA = {"beta": "normal(0.1, 0.4)"}
_SE_RANGE = (0.1, 0.6)


def build_correlated_cases() -> Iterator[CalibrationCase]:
    design = MetaCalibrationDesign((3, 1, 2, 4, 2, 1, 3))
    shape_priors: dict[str, Priors] = {
        "normal": {},
        "t": {"df": "gamma(2, 0.3)"},
        "skew_t": {"df": 4, "skew": "uniform(-1, 1)"},
        "dp": {"alpha": "gamma(3, 1)"},
        "mixture": {"alpha": 1.5, "between_share": "uniform(0, 1)"},
        "common": {},
    }
    for index, (effects, priors) in enumerate(shape_priors.items()):
        priors = {**_PRIORS, "tau_within": "halfnormal(0.3)", **priors}
        if effects == "common":
            priors = {"mu0": priors["mu0"]}
        rho, has_moderators = (0.6, 0.0, 0.9)[index % 3], index % 2 == 1
        label = f"correlated errors, {f'rho {rho}' if rho else 'shared control'}, {effects}"
        yield CalibrationCase(
            f"{label}, moderators" if has_moderators else label,
            CorrelatedObservations(_SE_RANGE, rho),
            replace(design, has_moderators=has_moderators),
            effects,
            {**priors, **_BETA} if has_moderators else priors,
        )


def build_selection_cases() -> Iterator[CalibrationCase]:
    one_step = PublishedObservations(_SE_RANGE)
    two_steps = PublishedObservations(_SE_RANGE, (0.025, 0.5), "less")
    flat, flat_two = "cumulative_dirichlet([1, 1])", "cumulative_dirichlet([2, 1, 1])"
    cases: list[tuple[str, PublishedObservations, int, str, Priors]] = [
        ("normal", one_step, 10, flat, _PRIORS),
        ("normal, 60 studies", one_step, 60, flat, _PRIORS),
        ("normal, two steps, moderators", two_steps, 12, flat_two, _PRIORS | _BETA),
        ("t, moderators", one_step, 10, flat, _PRIORS | _BETA | {"df": 4}),
        ("t, two steps", two_steps, 10, flat_two, _PRIORS | {"df": "gamma(2, 0.3)"}),
        ("common, fixed weight", one_step, 8, "0.1", {"mu0": "uniform(-0.5, 1)"}),
    ]
    for label, observations, study_count, weight_prior, priors in cases:
        design = MetaCalibrationDesign((1,) * study_count, "beta" in priors)
        priors = {**priors, "selection_weight": weight_prior}
        yield SelectionCase(label, observations, design, label.partition(",")[0], priors)
