"""Refits of a network without one study, which keep every treatment even if that disconnects it."""

import numpy as np

from ..errors import InputError
from ..gibbs.network.chain import NetworkChain, create_consistency_structure
from ..results import Fit
from .network import StudyPredictiveDensity
from .refits import CHAINS, DRAWS, THIN, Refitter


class NetworkRefitter(Refitter):
    density_class = StudyPredictiveDensity

    def fit_without_unit(self, unit: int) -> Fit:
        """The study's own eta and weight are left at 0, since its density ignores them."""
        model = self.model
        if model.n_units == 1:
            raise InputError("a network of one study has no other to refit", code="single_study")
        shapes, structure = model.layout.draw_shapes, create_consistency_structure(model, unit)
        draws = {name: np.zeros((CHAINS, DRAWS, *shape)) for name, shape in shapes.items()}
        for index, seed in enumerate(self.claim_run().spawn(CHAINS)):
            chain = NetworkChain(model, np.random.Generator(np.random.SFC64(seed)), structure)
            chain.advance({name: values[index] for name, values in draws.items()}, THIN, True)
        return Fit(model, model.layout.select_posterior(draws))

    def compute_expected_eta(self, reduced: StudyPredictiveDensity) -> np.ndarray:
        """Each study keeps its estimated baseline."""
        predictor, delta = reduced.predictor, reduced.expected_delta.mean(axis=0)
        y, se, _ = self.model.likelihood.compute_estimates()
        return delta + predictor.compute_study_means(y - delta, se**-2.0)[predictor.unit_of_row]
