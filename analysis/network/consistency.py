"""Node splits: each comparison's direct evidence beside the rest of the network's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpzoo.models.network.accessors import get_predictor
from dpzoo.models.network.checks import NodeSplit, fit_node_splits
from dpzoo.models.results import Fit
from dpzoo.models.summaries import summarize_draws

from ..estimands.fits import Traces, get_primary_fit, get_refit_seed, validate_prob
from .effects import convert_to_network_fits

_ESTIMATES = ("direct", "indirect", "network", "difference")
_SUFFIXES = {"": "median", "_sd": "sd", "_lower": "lower", "_upper": "upper"}
_COLUMNS = [
    "treatment",
    "comparator",
    *(estimate + suffix for estimate in _ESTIMATES for suffix in _SUFFIXES),
    "p_value",
    "converged",
]


def split_nodes(trace: Traces, prob: float = 0.95, *, seed: int | None = None) -> pd.DataFrame:
    """Compare direct with indirect evidence, for each comparison of a network that has both.

    Each split is a refit with the same effects and priors, by the compiled sampler on all cores.

    Parameters
    ----------
    trace : trace, or dict of traces by name
        A fit of `NetworkMeta`. Of several, the first is used.
    prob : float, default 0.95
        The probability of the equal-tailed intervals.
    seed : int, optional
        The seed of the refits. By default, that of the fit.

    Returns
    -------
    pandas.DataFrame
        One row per (`treatment`, `comparator`), and none if the network has no loop:

        - `direct`, `indirect`, `network`: posterior medians of treatment minus comparator on the
          fitted scale, each with the columns `_sd`, `_lower` and `_upper`. Any covariate terms are
          at their means.
        - `difference`: likewise, for direct minus indirect.
        - `p_value`: twice the smaller posterior probability of that difference's two signs.
        - `p_adjusted`: `p_value` after Holm's adjustment for the number of splits.
        - `converged`: whether the refit passed the checks of convergence.
    """
    fit = get_primary_fit(convert_to_network_fits(trace))
    fit.require_unmodified()
    validate_prob(prob)
    splits = fit_node_splits(fit.model, get_refit_seed(fit) if seed is None else seed)
    return tabulate_node_splits(fit, splits, prob).set_index(["treatment", "comparator"])


def tabulate_node_splits(fit: Fit, splits: Sequence[NodeSplit], prob: float) -> pd.DataFrame:
    predictor = get_predictor(fit.model)
    effects = np.moveaxis(predictor.compute_effects(fit.posterior), -1, 0)
    effect_by_name = dict(zip(predictor.treatments, effects, strict=True))
    rows = []
    for split in splits:
        network = effect_by_name[split.treatment] - effect_by_name[split.comparator]
        row: list[Any] = [split.treatment, split.comparator]
        for draws in (split.direct, split.indirect, network, split.direct - split.indirect):
            summary = summarize_draws(draws, prob)
            row += [getattr(summary, field) for field in _SUFFIXES.values()]
        rows.append([*row, split.p_value, split.is_converged])
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"p_value": float, "converged": bool})
    table.insert(len(_COLUMNS) - 1, "p_adjusted", adjust_p_values(table["p_value"].to_numpy()))
    return table


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's step-down adjustment, which is valid however the tests depend on each other."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
