"""Posterior predictive replicates of the data."""

import numpy as np

from .results import Fit


def draw_replicates(fit: Fit, rng: np.random.Generator, max_draws: int) -> dict[str, np.ndarray]:
    """Draw each observed column as (replicate, row), for new units from the fitted G.

    The design is that of the data, and each trial keeps its fitted baseline.
    """
    fit.require_unmodified()
    model, predictor, values = fit.model, fit.model.predictor, fit.get_pooled_draws(max_draws)
    eta = predictor.draw_replicate_eta(rng, model.distribution, values)
    return model.likelihood.draw_observations(rng, eta, values)
