"""The chain for binary or count repeated measures, whose warm-up also fits the surrogate."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from ...likelihoods.event_visits import EventVisitLikelihood
from ...model import Model
from ...priors.real import Fixed
from ..prior_records import create_prior_record
from .chain import MultivariateChain
from .glmm_likelihood import create_observations, fit_surrogate
from .glmm_sweep import GlmmSampler, run_glmm_sweeps
from .glmm_updates import allocate_workspace
from .recording import MultivariateOutput


class GlmmChain(MultivariateChain):
    """A chain for the generalized linear mixed model (GLMM)."""

    def __init__(
        self,
        model: Model,
        rng: Generator,
        init_single_cluster: bool,
        likelihood: EventVisitLikelihood,
    ) -> None:
        design = likelihood.predictor
        origin = np.zeros(len(design.basis))
        super().__init__(model, rng, init_single_cluster, design, origin, outcome_scale=2.0)
        overdispersion_prior = create_prior_record(model.priors.get("overdispersion", Fixed(1.0)))
        self.data = create_observations(rng, likelihood, overdispersion_prior)
        self.sampler = GlmmSampler(
            state=self.state,
            data=self.data,
            workspace=allocate_workspace(self.state, self.data),
            label_proposals=self.label_proposals,
            components=self.components,
            preconditioners=self.preconditioners,
            recorder=self.recorder,
        )
        self.is_initialized = False

    def run_warm_up(self, empty_output: MultivariateOutput) -> None:
        if not self.is_initialized:  # the effects start at their mean under the initial surrogate
            self.is_initialized = True
            self._set_sufficient_statistics()
            self.run_sweeps(empty_output, draw_count=0, thin=0, schedules=[[]])
        super().run_warm_up(empty_output)

    def adapt_proposals(self, coordinates: np.ndarray) -> None:
        super().adapt_proposals(coordinates)
        fit_surrogate(self.data)
        self._set_sufficient_statistics()

    def _set_sufficient_statistics(self) -> None:
        """Set the Gaussian model's cross-products and Gram matrix from the surrogate."""
        data, state = self.data, self.state
        weighted = np.vstack([data.design * data.surrogate_precision, data.surrogate_linear])
        for a in range(len(state.variance.cov_factor)):
            cross = np.add.reduceat(data.design[a] * weighted, data.subject_offsets[:-1], axis=1)
            state.subjects.cross[a, :, : len(state.partition.label)] = cross
        gram = state.fixed.data_gram
        gram[:-1] = data.design @ weighted.T
        gram[-1] = gram[:, -1]

    def wrap_output(self, out: Mapping[str, np.ndarray]) -> MultivariateOutput:
        discarded = np.empty(len(out["mu0"]))  # binary outcomes have no overdispersion
        return super().wrap_output({**out, "sigma": out.get("overdispersion", discarded)})

    def call_sampler(
        self, out: MultivariateOutput, coordinates: np.ndarray, thin: int, schedules: np.ndarray
    ) -> None:
        run_glmm_sweeps(self.rng, self.sampler, schedules, out, coordinates, thin)
