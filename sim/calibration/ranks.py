"""One calibration replicate: draw parameters and data, sample, and rank the true values."""

import math
import zlib
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dpzoo.models.diagnostics.statistics import compute_bulk_statistics
from dpzoo.models.engines import sample_posterior
from dpzoo.models.model import Model

from .case import CalibrationCase
from .networks import compute_network_quantities
from .prior_draws import Values

# Each true value is ranked among 30 of the draws. Autocorrelation would make the rank histogram
# U-shaped, so thinning increases until every quantity has an ESS of 1.5 times that number.
DRAW_COUNT = 360
RANK_STRIDE = 12
MIN_ESS = 45
MAX_THIN = 200
_VECTOR_DIMS = {"beta": "term", "selection_weight": "step"}


class ReplicateRanks(NamedTuple):
    """Each quantity's rank, scaled to (0, 1), and whether every ESS reached `MIN_ESS`."""

    ranks: dict[str, float]
    converged: bool


def run_replicate(case: CalibrationCase, seed: int, index: int) -> ReplicateRanks:
    """Run one replicate. Its random numbers depend only on `seed`, `case.name` and `index`."""
    seed_sequence = np.random.SeedSequence([seed, zlib.crc32(case.name.encode()), index])
    rng = np.random.default_rng(seed_sequence.spawn(1)[0])
    parameters, data = case.draw_joint(rng)
    model = case.build_model(data)
    chain_count = case.design.chain_count
    thin = 3 if model.distribution.is_clustered else 2
    while True:
        draws = _sample_pooled_draws(model, chain_count, thin, seed_sequence.spawn(1)[0])
        sampled = compute_test_quantities(case, model, data, draws)
        ess = _compute_min_ess(sampled, chain_count)
        if ess >= MIN_ESS or thin == MAX_THIN:
            break
        thin = min(math.ceil(thin * min(2 * MIN_ESS / ess, 8)), MAX_THIN)
    true_draw = {name: parameters[name][None] for name in draws}
    ranks = {
        name: compute_scaled_rank(rng, true_value[0], sampled[name][::RANK_STRIDE])
        for name, true_value in compute_test_quantities(case, model, data, true_draw).items()
    }
    return ReplicateRanks(ranks, ess >= MIN_ESS)


def compute_scaled_rank(rng: Generator, true_value: float, draws: np.ndarray) -> float:
    """Rank `true_value` among `draws`, breaking ties at random. NaN if a draw is not finite.

    The result is uniform on (0, 1) if `true_value` and `draws` are exchangeable.
    """
    if not np.isfinite(draws).all():
        return math.nan
    below_count = np.count_nonzero(draws < true_value)
    tie_count = np.count_nonzero(draws == true_value)
    return float(below_count + (tie_count + 1) * rng.random()) / (len(draws) + 1)


def compute_test_quantities(
    case: CalibrationCase, model: Model, data: Values, values: Values
) -> Values:
    """Compute the scalars to rank, for each draw along the first axis of `values`.

    The log-likelihood detects a sampler that ignores the data, which the parameters' ranks cannot
    (Modrák et al. 2023). `theta_new_z` checks that G's summaries come from the same draw of G.
    """
    if model.predictor.is_network:
        return compute_network_quantities(case, data, values)
    arrays = dict(values)
    if model.distribution.has_heterogeneity:
        # The angle has the rank of the z-score, and is finite when a tiny alpha makes pop_sd 0.
        deviation = values["theta_new"] - values["pop_mean"]
        arrays["theta_new_z"] = np.arctan2(deviation, values["pop_sd"])
    for name in ("theta", "theta_row", "nu", "weight", "component_mean", "cluster"):
        if name in arrays:
            by_unit = arrays.pop(name)
            if name != "cluster" or model.n_atoms:  # an untruncated DP's labels are arbitrary
                arrays[f"{name}_first"] = by_unit[:, 0]
    arrays["theta_last"] = values["theta"][:, -1]
    arrays["log_likelihood"] = case.compute_log_likelihood(data, values)
    scalars = {}
    for name, draws in arrays.items():
        labels = model.layout.coords.get(_VECTOR_DIMS.get(name, "coef"), ())
        for index in combinations(range(len(labels)), draws.ndim - 1):
            subscript = f"[{', '.join(labels[j] for j in index)}]" if index else ""
            scalars[name + subscript] = np.moveaxis(draws, 0, -1)[index]
    return scalars


def _sample_pooled_draws(
    model: Model, chain_count: int, thin: int, seed: np.random.SeedSequence
) -> Values:
    """Sample `DRAW_COUNT` draws in total, with the chains concatenated along the first axis."""
    fit = sample_posterior(
        model,
        "gibbs",
        DRAW_COUNT // chain_count,
        chain_count,
        seed,
        thin=thin,
        simulation_mode=chain_count == 2,
    )
    draws = dict(fit.posterior)
    if fit.cluster is not None:
        draws["cluster"] = fit.cluster
    return {name: np.concatenate(by_chain) for name, by_chain in draws.items()}


def _compute_min_ess(quantities: Values, chain_count: int) -> float:
    """Ignore constant quantities: if one should vary, its ranks reveal that."""
    ess_values = [
        compute_bulk_statistics(draws.reshape(chain_count, -1)).ess_bulk
        for draws in quantities.values()
    ]
    return min((ess for ess in ess_values if ess > 0), default=math.inf)
