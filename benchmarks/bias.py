"""The benchmark cases of selection models and of correlated errors."""

from collections.abc import Iterator

import numpy as np

import dpzoo as dz
from dpzoo.models.fittable import FittableModel
from dpzoo.sim.generators import GENERATORS

_STUDY_COUNT = 200
_ESTIMATES = {"mean": 0.2, "tau": 0.3, "se": 0.2, "se_spread": 0.4}


def build_bias_models() -> Iterator[tuple[str, FittableModel]]:
    """Yield each case's data set name and model, on real and on simulated data."""
    generate, rng = GENERATORS["normal_location"], np.random.default_rng(_STUDY_COUNT)
    published, _ = generate(rng, n=_STUDY_COUNT, selection_weight=0.3, **_ESTIMATES)
    nested, _ = generate(rng, n=_STUDY_COUNT, rows=4, tau_within=0.2, error_corr=0.6, **_ESTIMATES)
    yield "passive_smoking selection", dz.SelectionMeta(dz.load("passive_smoking"))
    yield f"{_STUDY_COUNT} selection", dz.SelectionMeta(published)
    yield "schools rho", dz.NormalLocation(dz.load("schools"), rho=0.6)
    yield f"{_STUDY_COUNT} rho", dz.NormalLocation(nested, rho=0.6)
