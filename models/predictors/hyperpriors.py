"""The priors of mu0, beta and the scale of the effects, for scalar and for vector effects."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from ..errors import InputError
from ..messages import Diagnostic
from ..priors.base import ParameterSpec, Prior, Priors
from ..priors.matrix import LKJ, InverseWishart
from ..priors.real import Fixed, Normal
from ..priors.specs import MEAN, MEAN_VECTOR, SCALE, allow_mixtures
from .base import Predictor
from .covariance_prior import UNIFORM_CORR, create_covariance_prior

_SCALED_COVARIANCE = ("tau_scaled", "corr_scaled")


class PriorScales(NamedTuple):
    """A likelihood's defaults: the mean of eta is Normal(`mean`, `mean_sd`), and an SD between
    units has the prior `sd_prior`. `observed_scale` is the scale that the units' observed spread
    calls for; with sparse data it is 0, and `sd_prior` has a fixed scale.

    For tau, the distribution of effects may raise that scale to `tail_factor` times
    `observed_scale`, and then multiply it by `tau_factor`.
    """

    mean: float
    mean_sd: float
    sd_prior: Prior
    observed_scale: float = 0.0
    tail_factor: float = 1.0
    tau_factor: float = 1.0

    @property
    def tail_widening(self) -> float:
        return float(max(self.tail_factor * self.observed_scale / self.sd_prior.args[-1], 1.0))

    @property
    def tau_prior(self) -> Prior:
        factor = self.tau_factor * self.tail_widening
        return self.sd_prior if factor == 1 else self.sd_prior.scale_by(factor)


@dataclass(frozen=True)
class Hyperpriors(ABC):
    """Resolves and interprets the priors of a predictor's parameters."""

    parameter_specs: ClassVar[Mapping[str, ParameterSpec]]
    # For each prior, the priors that it replaces.
    replaced_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "mu0": ("mu0_scaled",),
        "beta": ("beta_scaled",),
    }

    predictor: Predictor

    @abstractmethod
    def resolve_priors(self, user_priors: Priors, scales: PriorScales) -> dict[str, Prior]:
        """Return the user's priors of these parameters, and defaults for the rest."""

    @abstractmethod
    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        """Return the values of the parameters that the priors or the design fix."""

    @abstractmethod
    def tau_has_variance(self, priors: Priors) -> bool:
        """Whether tau's prior has a finite second moment."""

    def get_notes(self, priors: Priors) -> tuple[Diagnostic, ...]:
        return ()


class ScalarHyperpriors(Hyperpriors):
    parameter_specs = {
        "mu0": allow_mixtures(MEAN),
        "tau": SCALE,
        "beta": allow_mixtures(MEAN_VECTOR),
        "tau_within": SCALE,
        "mu0_scaled": ParameterSpec((Normal,)),
        "beta_scaled": ParameterSpec((Normal,), max_ndim=1),
    }

    def resolve_priors(self, user_priors: Priors, scales: PriorScales) -> dict[str, Prior]:
        default_mu0 = Normal(scales.mean, scales.mean_sd)
        priors = {"mu0": user_priors.get("mu0", default_mu0)}
        if self.predictor.terms:
            if type(priors["mu0"]) not in self.parameter_specs["beta"].families:
                raise InputError(
                    "with fixed terms, mu0 takes a normal or mixture prior, or a fixed value",
                    code="inapplicable_prior",
                )
            priors = select_prior(user_priors, "mu0", default_mu0)
            priors |= select_prior(user_priors, "beta", Normal(0.0, scales.mean_sd))
            compute_mean_prior(self.predictor, priors)  # validates the lengths of lists
        priors["tau"] = user_priors.get("tau", scales.tau_prior)
        if self.predictor.is_nested:
            priors["tau_within"] = user_priors.get("tau_within", scales.sd_prior)
        return priors

    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        if not self.predictor.terms:
            return {"beta": np.zeros(0)}
        if "beta" in priors and priors["beta"].is_fixed:
            elements = priors["beta"].split_elements("beta", self.predictor.terms)
            return {"beta": np.array([element.args[0] for element in elements])}
        return {}

    def tau_has_variance(self, priors: Priors) -> bool:
        return priors["tau"].has_finite_variance


class VectorHyperpriors(Hyperpriors):
    """A user's priors apply to the terms as given, and the defaults to the predictor's basis."""

    parameter_specs = {
        "mu0": MEAN_VECTOR,
        "tau": replace(SCALE, max_ndim=1),
        "corr": ParameterSpec((Fixed, LKJ), max_ndim=2),
        "cov": ParameterSpec((Fixed, InverseWishart), max_ndim=2),
        "beta": MEAN_VECTOR,
        "mu0_scaled": ParameterSpec((Normal,), max_ndim=1),
        "tau_scaled": replace(SCALE, paper_prior=None, max_ndim=1),
        "corr_scaled": ParameterSpec((LKJ,)),
        "beta_scaled": ParameterSpec((Normal,), max_ndim=1),
    }
    replaced_priors = {
        "cov": ("tau", "corr", *_SCALED_COVARIANCE),
        "tau": _SCALED_COVARIANCE,
        "corr": _SCALED_COVARIANCE,
        **Hyperpriors.replaced_priors,
    }

    def resolve_priors(self, user_priors: Priors, scales: PriorScales) -> dict[str, Prior]:
        predictor, coef_count = self.predictor, self.predictor.n_coefs
        default_mean = tuple(project_constant(predictor, scales.mean).tolist())
        priors = select_prior(user_priors, "mu0", Normal(default_mean, scales.mean_sd))
        if "cov" in user_priors:
            priors["cov"] = user_priors["cov"]
        elif user_priors.keys() & {"tau", "corr"}:
            norms = np.linalg.norm(predictor.basis[:coef_count, :coef_count], axis=1)
            priors["tau"] = user_priors.get("tau") or scales.tau_prior.scale_by(norms)
            priors["corr"] = user_priors.get("corr", UNIFORM_CORR)
        else:
            priors |= select_prior(user_priors, "tau", scales.tau_prior)
            priors |= select_prior(user_priors, "corr", UNIFORM_CORR)
        if predictor.terms:
            priors |= select_prior(user_priors, "beta", Normal(0.0, scales.mean_sd))
        if coef_count == 1:
            priors = {name: prior for name, prior in priors.items() if not name.startswith("corr")}
        # These two validate the shapes of lists and matrices.
        compute_mean_prior(predictor, priors)
        create_covariance_prior(predictor, priors)
        return priors

    def get_fixed_values(self, priors: Priors) -> dict[str, np.ndarray]:
        covariance = create_covariance_prior(self.predictor, priors)
        values: dict[str, np.ndarray] = {}
        if not self.predictor.terms:
            values["beta"] = np.zeros(0)
        if covariance.corr is not None or self.predictor.n_coefs == 1:
            values["corr"] = np.eye(1) if covariance.corr is None else covariance.corr
        if covariance.tau[0].is_fixed and not covariance.df and "tau_scaled" not in priors:
            values["tau"] = np.array([prior.args[0] for prior in covariance.tau])
        return values

    def tau_has_variance(self, priors: Priors) -> bool:
        covariance = create_covariance_prior(self.predictor, priors)
        if covariance.df:
            return covariance.df > self.predictor.n_coefs + 1
        return all(prior.has_finite_variance for prior in covariance.tau)

    def get_notes(self, priors: Priors) -> tuple[Diagnostic, ...]:
        has_scaled = any(name.endswith("_scaled") for name in priors)
        return (Diagnostic("note", "model.scaled_priors"),) if has_scaled else ()


def create_hyperpriors(predictor: Predictor) -> Hyperpriors:
    default_class = VectorHyperpriors if predictor.coef_dims else ScalarHyperpriors
    return (predictor.hyperpriors_class or default_class)(predictor)


def project_constant(predictor: Predictor, level: float) -> np.ndarray:
    """Return the mu0, on the basis, whose eta is nearest to `level` in every row."""
    return predictor.scaled_matrix[:, : predictor.n_coefs].mean(axis=0).round(12) * level + 0.0


def split_mean_prior(predictor: Predictor, priors: Priors) -> tuple[np.ndarray, list[Prior]]:
    """Return a transform, and the independent prior of each element of transform @ (mu0, beta).

    (mu0, beta) is on the basis. The rows of the transform come from the basis or, for a `_scaled`
    prior, from the identity.
    """
    coef_count, size = predictor.n_coefs, len(predictor.basis)
    transform, elements = np.eye(size), []
    for name, block, labels in (
        ("mu0", slice(coef_count), predictor.coefs),
        ("beta", slice(coef_count, size), predictor.terms),
    ):
        if name in priors:
            transform[block] = predictor.basis[block]
        if labels:
            elements += (priors.get(name) or priors[f"{name}_scaled"]).split_elements(name, labels)
    return transform, elements


def compute_mean_prior(predictor: Predictor, priors: Priors) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior mean, and a root of the prior covariance, of (mu0, beta) on the basis."""
    transform, elements = split_mean_prior(predictor, priors)
    mean, sd = np.array([prior.moments for prior in elements], float).T
    directions, lengths, _ = np.linalg.svd(np.linalg.solve(transform, np.diag(sd)))
    return np.linalg.solve(transform, mean), directions * lengths


def select_prior(user_priors: Priors, name: str, default: Prior) -> dict[str, Prior]:
    """Return the user's prior on `name`, or else a prior on its counterpart on the basis."""
    if name in user_priors:
        return {name: user_priors[name]}
    return {f"{name}_scaled": user_priors.get(f"{name}_scaled", default)}
