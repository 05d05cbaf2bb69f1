"""Selective publication of simulated estimates, by their p-values."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from .design import Columns, Truth

_CRITICAL_VALUE = NormalDist().inv_cdf(0.975)


def draw_published_studies(
    rng: np.random.Generator,
    draw_candidates: Callable[[], tuple[Columns, Truth]],
    study_count: int,
    weights: tuple[float, float, float],
) -> tuple[Columns, Truth]:
    """Draw sets of `study_count` candidates until that many studies have a published row.

    `weights` are the probabilities that a row is published if it is significantly above 0, if it is
    otherwise above 0, and if it is not. The truth describes the effects before selection, apart
    from `theta`, which has the published studies'.
    """
    batches: list[Columns] = []
    effects: list[float] = []
    while len(effects) < study_count:
        columns, truth = draw_candidates()
        z = columns["y"] / columns["se"]
        probability = np.select([z > _CRITICAL_VALUE, z > 0], weights[:2], weights[2])
        is_published = (rng.random(len(z)) < probability).reshape(study_count, -1)
        # A random order keeps a moderator's levels exchangeable when a batch is cut short.
        studies = rng.permutation(np.flatnonzero(is_published.any(axis=1)))
        studies = studies[: study_count - len(effects)]
        study_index, row_index = np.nonzero(is_published[studies])
        rows = studies[study_index] * is_published.shape[1] + row_index
        batches.append({name: values[rows] for name, values in columns.items()})
        if "study" in columns:
            batches[-1]["study"] = len(effects) + 1 + study_index
        effects.extend(truth["theta"][studies])
    published = {name: np.concatenate([batch[name] for batch in batches]) for name in columns}
    return published, truth | {"theta": np.array(effects)}
