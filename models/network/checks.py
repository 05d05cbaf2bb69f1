"""The fits that check a network's consistency: node splits, and unrelated mean effects.

Each has the likelihood, priors and distribution of effects of the model that it checks.
"""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..diagnostics.convergence import check_scalar
from ..diagnostics.statistics import compute_chain_statistics
from ..gibbs.network.chain import NetworkChain, Recording
from ..gibbs.network.structure import create_structure
from ..gibbs.samplers import estimate_sweep_cost
from ..io.networks.graph import find_components
from ..jit.caches import report_compilation
from ..model import Model
from ..parameters import SECONDARY_ESS
from ..predictors.network_design import (
    NetworkDesign,
    create_one_sided_split_design,
    create_split_design,
    create_unrelated_design,
    find_direct_studies,
)
from ..progress import show_progress
from .accessors import get_likelihood, get_predictor
from .deviance import DevianceSummary, summarize_deviance

_CHAIN_COUNT = 2
_MIN_DRAWS, _MAX_DRAWS = 1000, 2000  # per chain
_ETA_THIN = 3  # most sweeps may leave the studies' latent variables as they are
# Work is in units of `estimate_sweep_cost`, roughly microseconds.
_TARGET_SPLIT_WORK = 2e6  # for all the splits together
_MAX_RUN_WORK, _MAX_TOTAL_WORK = 10e6, 50e6  # for extending one fit, and all the splits
_MIN_THIN_LIMIT = 8  # a run may grow this much whatever the work
# A run is extended until this many draws lie on each side of 0, or it is this much longer.
_MIN_TAIL_DRAWS, _MAX_TAIL_EXTENSION = 100, 8


class NodeSplit(NamedTuple):
    """Draws, shaped (chain, draw), of `treatment` against `comparator` at the mean of any terms.

    `p_value` is twice the smaller of the probabilities that `direct` is above and below `indirect`.
    If every draw is on one side, it is from a normal approximation.
    """

    treatment: str
    comparator: str
    direct: np.ndarray
    indirect: np.ndarray
    tau: np.ndarray
    p_value: float
    is_converged: bool


class UnrelatedMeansFit(NamedTuple):
    """The fit without the assumption of consistency. `tau` is shaped (chain, draw)."""

    deviance: DevianceSummary
    tau: np.ndarray
    is_converged: bool


class _Run:
    """The chains of one design, among `run_count` that share a budget of work."""

    def __init__(
        self, model: Model, design: NetworkDesign, seed: Sequence[int], run_count: int = 1
    ) -> None:
        structure = create_structure(get_likelihood(model), design)
        self.chains = [
            NetworkChain(model, np.random.Generator(np.random.SFC64([*seed, index])), structure)
            for index in range(_CHAIN_COUNT)
        ]
        self.output_count, self.thin = len(design.outputs), 1
        self.max_sweeps = (
            min(_MAX_RUN_WORK, _MAX_TOTAL_WORK / run_count)
            / estimate_sweep_cost(model)
            / _CHAIN_COUNT
        )

    def record_draws(self, count: int, row_count: int = 0, warm_up: bool = False) -> Recording:
        """Record `count` further draws in each chain, with eta if `row_count` is given."""
        eta_shape = (count, row_count) if row_count else (0, 0)
        shapes = (count, self.output_count), (count,), (count,), (0, 0), eta_shape
        draws = Recording(*(np.empty((_CHAIN_COUNT, *shape)) for shape in shapes))
        for index, chain in enumerate(self.chains):
            chain.record_draws(Recording(*(array[index] for array in draws)), self.thin, warm_up)
        return draws

    def sample_until_converged(
        self, count: int, row_count: int, select_scalars: Callable[[Recording], list[np.ndarray]]
    ) -> tuple[Recording, bool]:
        """Double the run, and thin it to `count` draws, until tau and the results of
        `select_scalars` converge or the budget is spent."""
        self.thin = _ETA_THIN if row_count else 1
        draws = self.record_draws(count, row_count, warm_up=True)
        while True:
            scalars = [*select_scalars(draws), *([draws.tau] if np.ptp(draws.tau) else [])]
            is_converged = not any(
                check_scalar("", compute_chain_statistics(scalar), SECONDARY_ESS)
                for scalar in scalars
            )
            if is_converged or 2 * self.thin > max(self.max_sweeps / count, _MIN_THIN_LIMIT):
                return draws, is_converged
            self.thin *= 2
            earlier = Recording(*(array[:, 1::2] for array in draws))
            draws = _join_draws(earlier, self.record_draws(count - count // 2, row_count))


def _join_draws(first: Recording, second: Recording) -> Recording:
    return Recording(*(np.concatenate(pair, axis=1) for pair in zip(first, second, strict=True)))


def list_node_splits(model: Model) -> list[tuple[str, str]]:
    """Return each (treatment, comparator) that has both direct and indirect evidence.

    The two must stay connected without the studies that compare them (van Valkenhoef et al. 2016),
    so a loop that lies within one multi-arm study is not split.
    """
    predictor = get_predictor(model)
    names, studies = predictor.treatments, predictor.unit_of_row
    pairs = np.unique(np.sort(predictor.treatment_of_row[np.array(predictor.arm_pairs)], 0), axis=1)
    splits = []
    for first, second in pairs[:, pairs[0] != pairs[1]].T.tolist():
        kept = ~np.isin(studies, find_direct_studies(predictor, names[first], names[second]))
        components = find_components(
            studies[kept].tolist(), predictor.treatment_of_row[kept].tolist()
        )
        if any({first, second} <= set(component) for component in components):
            splits.append((names[second], names[first]))
    if not predictor.terms:
        return splits
    return [pair for pair in splits if _is_identified(model, _select_split_design(model, pair))]


def _select_split_design(
    model: Model, pair: tuple[str, str], precedence: Sequence[str] = ()
) -> NetworkDesign:
    predictor = get_predictor(model)
    if not precedence:
        return create_split_design(predictor, model.priors, *pair)
    detached = max(pair, key=precedence.index)
    return create_one_sided_split_design(predictor, model.priors, *pair, detached)


def _is_identified(model: Model, design: NetworkDesign) -> bool:
    """Whether a split is estimable. A term can absorb it, if the direct studies alone have it."""
    first, second = get_predictor(model).arm_pairs
    contrasts = design.matrix[second] - design.matrix[first]
    augmented = np.vstack([contrasts, design.outputs[0] - design.outputs[1]])
    return np.linalg.matrix_rank(augmented, rtol=1e-9) == np.linalg.matrix_rank(
        contrasts, rtol=1e-9
    )


def _fit_split(
    model: Model, pair: tuple[str, str], precedence: Sequence[str], split_count: int, seed: int
) -> NodeSplit:
    def select_scalars(draws: Recording) -> list[np.ndarray]:
        direct, indirect = draws.outputs[..., 0], draws.outputs[..., 1]
        return [direct, indirect, direct - indirect]

    def count_tail_draws(draws: Recording) -> int:
        positive_count = np.count_nonzero(select_scalars(draws)[2] > 0)
        return int(min(positive_count, draws.tau.size - positive_count))

    stream = [seed, *sorted(map(sorted(get_predictor(model).treatments).index, pair))]
    run = _Run(model, _select_split_design(model, pair, precedence), stream, split_count)
    work_per_draw = _CHAIN_COUNT * split_count * estimate_sweep_cost(model)
    count = min(max(int(_TARGET_SPLIT_WORK / work_per_draw), _MIN_DRAWS), _MAX_DRAWS)
    draws, is_converged = run.sample_until_converged(count, 0, select_scalars)
    factor = min(_MIN_TAIL_DRAWS / max(count_tail_draws(draws), 1), _MAX_TAIL_EXTENSION)
    extra_count = int(count * (factor - 1) / run.thin)
    if extra_count > 0:
        draws = _join_draws(draws, run.record_draws(extra_count))
    direct, indirect, difference = select_scalars(draws)
    p_value = 2 * (count_tail_draws(draws) + 0.5) / (draws.tau.size + 1)
    if not count_tail_draws(draws):
        p_value = min(p_value, math.erfc(abs(difference.mean()) / difference.std() / math.sqrt(2)))
    return NodeSplit(*pair, direct, indirect, draws.tau, p_value, is_converged)


def fit_node_splits(model: Model, seed: int = 0, precedence: Sequence[str] = ()) -> list[NodeSplit]:
    """Fit every split of `list_node_splits`, in as many threads as there are cores.

    To reproduce multinma instead, give its order of the treatments as `precedence`. The later of
    each pair is then detached, as in `create_one_sided_split_design`.
    """
    pairs = list_node_splits(model)
    splits = []
    with (
        show_progress("Splitting nodes", len(pairs)) as task,
        report_compilation(task),
        ThreadPoolExecutor(os.process_cpu_count()) as threads,
    ):
        for split in threads.map(
            lambda pair: _fit_split(model, pair, precedence, len(pairs), seed), pairs
        ):
            splits.append(split)
            task.advance_by()
    return splits


def fit_unrelated_means(model: Model, seed: int = 0) -> UnrelatedMeansFit:
    """Fit a separate mean to each comparison of a treatment with its study's baseline.

    A study's baseline is its treatment with the most studies in the whole network.
    """
    predictor, likelihood = get_predictor(model), get_likelihood(model)
    design = create_unrelated_design(predictor, model.priors, predictor.treatments_by_evidence)
    with report_compilation():
        draws, is_converged = _Run(model, design, [seed]).sample_until_converged(
            _MAX_DRAWS,
            predictor.n_rows,
            lambda draws: [likelihood.compute_deviance(draws.eta).sum(axis=-1)],
        )
    return UnrelatedMeansFit(summarize_deviance(model, draws.eta), draws.tau, is_converged)
