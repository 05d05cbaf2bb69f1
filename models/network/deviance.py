"""A network's residual deviance, effective number of parameters and DIC."""

from typing import NamedTuple

import numpy as np

from ..model import Model
from .accessors import get_likelihood

_MAX_VALUES = 2_000_000  # draws times arms


class DevianceSummary(NamedTuple):
    """The fit of a model, as NICE's technical support documents measure it.

    `residual_deviance` is near `data_point_count` if the model fits. `p_d` is its excess over the
    deviance at the mean fitted values, and `dic` is their sum. `row_deviance` and `row_leverage`
    are each arm's part of the first two. For contrasts, only a study's total has a meaning.
    """

    residual_deviance: float
    p_d: float
    dic: float
    data_point_count: int
    row_deviance: np.ndarray
    row_leverage: np.ndarray


def summarize_deviance(model: Model, eta: np.ndarray) -> DevianceSummary:
    """Summarize the fit of `eta`, shaped (chain, draw, row), to the data of `model`."""
    likelihood = get_likelihood(model)
    draws = eta[:, :: 1 + eta.size // _MAX_VALUES].reshape(-1, eta.shape[-1])
    deviance = likelihood.compute_deviance(draws).mean(axis=0)
    leverage = deviance - likelihood.compute_deviance(likelihood.compute_plug_in_eta(draws))
    total, p_d = float(deviance.sum()), float(leverage.sum())
    count = len(deviance) - (0 if likelihood.has_baselines else model.n_units)
    return DevianceSummary(total, p_d, total + p_d, count, deviance, leverage)
