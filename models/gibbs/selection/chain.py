"""Initializing and adapting a selection model's sampler, and transforming its draws back."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from ...likelihoods.selection import SelectionLikelihood
from ...model import Model
from ...predictors.hyperpriors import split_mean_prior
from ...priors.positive import HalfPrior
from ...priors.real import Fixed, Normal, Uniform
from ...random_effects.population import create_base_measure
from ..prior_records import FIXED, clip_to_support, create_prior_record
from ..student_t import draw_initial_df
from .density import MIN_LOG_WEIGHT, SelectionTarget, create_workspace
from .sweep import SelectionOutput, SelectionState, run_sampler

# After warm-up, this fraction of the sweeps also update one element.
_AXIS_RATE = 0.2
# The sweep count of each stage of warm-up, and whether each of its sweeps updates every element.
_WARM_UP_STAGES = ((10, True), (30, True), (250, False))
# A common effect is sampled with this tau, relative to the smallest standard error.
_COMMON_TAU = 1e-10
_UNUSED_DF = Fixed(4.0)


class SelectionChain:
    """One chain; see `samplers.Chain`. Its coefficients are those that have independent priors."""

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        likelihood: SelectionLikelihood,
    ) -> None:
        self.model, self.rng, self.likelihood = model, rng, likelihood
        priors, predictor, se = model.priors, model.predictor, likelihood.data["se"]
        transform, self.coefficient_priors = split_mean_prior(predictor, priors)
        to_basis = np.linalg.inv(transform)
        self.to_original = predictor.basis @ to_basis
        weight_prior, interval_total = priors["selection_weight"], len(likelihood.steps) + 1
        is_flat_near_zero = isinstance(priors.get("tau"), HalfPrior | Uniform | Normal)
        self.target = SelectionTarget(
            y=likelihood.sign * likelihood.data["y"],
            variance=se**2,
            likelihood_power=likelihood.likelihood_power,
            design=np.ascontiguousarray(likelihood.sign * (predictor.scaled_matrix @ to_basis).T),
            threshold=np.outer(likelihood.critical_values, se),
            interval_count=likelihood.likelihood_power
            * np.bincount(likelihood.interval_of_row, minlength=interval_total),
            coefficient_priors=np.array(list(map(create_prior_record, self.coefficient_priors))),
            tau_prior=create_prior_record(priors.get("tau") or Fixed(_COMMON_TAU * se.min())),
            tau_shift=float(np.median(se)) if is_flat_near_zero else 0.0,
            df_prior=create_prior_record(priors.get("df", _UNUSED_DF)),
            concentration=np.zeros(interval_total)
            + (1.0 if weight_prior.is_fixed else weight_prior.args[0]),
            is_student_t="df" in priors,
        )
        self.workspace = create_workspace(self.target)
        self._set_approximation(*self._draw_initial_approximation())

    def _draw_initial_approximation(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a dispersed point, and a rough root of the posterior covariance."""
        rng, target = self.rng, self.target
        tau = clip_to_support(target.tau_prior, self.likelihood.moments.total_sd * rng.lognormal())
        coefficients, coefficient_factor = self._approximate_coefficients(tau)
        weight_prior = self.model.priors["selection_weight"]
        if weight_prior.is_fixed:
            log_weights = np.maximum(np.log(np.atleast_1d(weight_prior.args[0])), MIN_LOG_WEIGHT)
        else:
            log_weights = -np.sort(rng.standard_exponential(len(target.threshold)))
        log_scales = np.log([tau + target.tau_shift, draw_initial_df(rng, target.df_prior) - 2])
        point = np.concatenate([coefficients, log_scales, log_weights])
        is_free = [target.tau_prior.family != FIXED, target.df_prior.family != FIXED]
        is_free += [not weight_prior.is_fixed] * len(log_weights)
        factor = np.diag(np.concatenate([np.zeros(len(coefficients)), is_free]))
        factor[: len(coefficients), : coefficient_factor.shape[1]] = coefficient_factor
        return point, factor[:, factor.any(axis=0)]

    def _approximate_coefficients(self, tau: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a draw from the coefficients' posterior without selection, and its factor."""
        target, priors = self.target, self.coefficient_priors
        is_free = np.array([not prior.is_fixed for prior in priors])
        means = np.array([prior.args[0] for prior in priors])
        root_precision = [1 / prior.sd if isinstance(prior, Normal) else 0.0 for prior in priors]
        sqrt_weight = np.sqrt(target.likelihood_power / (target.variance + tau**2))
        x = np.vstack([(target.design * sqrt_weight).T, np.diag(root_precision)])[:, is_free]
        q, r = np.linalg.qr(x)
        factor = np.zeros((len(priors), is_free.sum()))
        factor[is_free] = np.linalg.inv(r)
        z = (sqrt_weight * (target.y - means @ target.design)) @ q[: len(target.y)]
        draw = means + factor @ (z + self.rng.standard_normal(len(z)))
        records = map(create_prior_record, priors)
        return np.array(list(map(clip_to_support, records, draw, strict=True))), factor

    def _set_approximation(
        self, center: np.ndarray, factor: np.ndarray, z: np.ndarray | float = 0.0
    ) -> None:
        direction, proposal, current = np.zeros((3, factor.shape[1]))
        current[:] = z
        factor = np.ascontiguousarray(factor)
        self.state = SelectionState(center, factor, current, direction, proposal, center.copy())

    def _warm_up(self) -> None:
        """Refit the approximation after each stage, to the mean and covariance of its draws."""
        dimension = len(self.state.z)
        for sweep_count, updates_all in _WARM_UP_STAGES if dimension else ():
            sweep_count *= 1 + dimension // 6
            placeholder = np.empty((sweep_count, 0))
            z = self._run_sweeps(placeholder, placeholder, 1, dimension if updates_all else 0.5).z
            mean, covariance = z.mean(axis=0), np.atleast_2d(np.cov(z.T))
            # With few draws, the correlations stay near those of the previous approximation.
            trust = sweep_count / (sweep_count + dimension**2)
            variances = np.diag(covariance) + 1e-12
            root = np.linalg.cholesky(trust * covariance + (1 - trust) * np.diag(variances))
            center, factor = self.state.center, self.state.factor
            self._set_approximation(
                center + factor @ mean, factor @ root, np.linalg.solve(root, z[-1] - mean)
            )

    def _run_sweeps(
        self, deviation: np.ndarray, weight: np.ndarray, thin: int, axis_rate: float
    ) -> SelectionOutput:
        out = SelectionOutput(np.empty((len(deviation), len(self.state.z))), deviation, weight)
        run_sampler(self.rng, self.target, self.workspace, self.state, out, thin, float(axis_rate))
        return out

    def advance(self, out: Mapping[str, np.ndarray], thin: int, warm_up: bool) -> None:
        if warm_up:
            self._warm_up()
        theta = out["theta"]
        z = self._run_sweeps(theta, out.get("weight", theta), thin, _AXIS_RATE).z
        points = self.state.center + z @ self.state.factor.T
        coefficients, log_scales, log_weights = np.split(
            points, len(self.to_original) + np.r_[0, 2], 1
        )
        coefficients = coefficients @ self.to_original.T
        tau = np.abs(np.exp(log_scales[:, 0]) - self.target.tau_shift)
        out["mu0"][:] = out["pop_mean"][:] = coefficients[:, 0]
        out["beta"][:] = coefficients[:, 1:]
        out["tau"][:] = out["pop_sd"][:] = tau * self.model.distribution.has_heterogeneity
        out["selection_weight"].flat = np.exp(log_weights)
        if self.target.is_student_t:
            out["df"][:] = 2 + np.exp(log_scales[:, 1])
        theta *= self.likelihood.sign * self.model.distribution.has_heterogeneity
        theta += coefficients[:, :1]
        population = create_base_measure(out)._replace(df=out.get("df"))
        out["theta_new"][:] = population.draw_effects(self.rng, 1)[:, 0, 0]
