"""Fits with known parameter values, for comparison with closed forms."""

import numpy as np

from dpzoo.models.results import Fit


def create_constant_fit(model, cluster=None, draw_count=1, **values):
    """Create one chain of identical draws. Variables that are not in `values` are 0."""
    zeros = {name: np.zeros(model.layout.draw_shapes[name]) for name in model.layout.dims}
    posterior = {}
    for name, value in (zeros | values).items():
        shape = np.shape(value) or np.shape(zeros.get(name, 0))
        posterior[name] = np.broadcast_to(np.asarray(value, float), (1, draw_count, *shape))
    return Fit(model, posterior, None if cluster is None else np.tile(cluster, (1, draw_count, 1)))
