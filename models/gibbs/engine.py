"""The compiled engine: runs a model's chains in parallel until they meet the criteria."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from ..diagnostics.convergence import (
    RELAXED_RHAT_LIMIT,
    RHAT_LIMIT,
    ConvergenceCriteria,
    ConvergenceFailure,
    estimate_extension_factor,
    find_convergence_failures,
    find_nuisance_failures,
    report_failures,
)
from ..jit.caches import report_compilation
from ..messages import Diagnostic, Remedy
from ..model import Model
from ..progress import ProgressTask, show_progress
from ..results import Fit
from ..sampling_options import SamplingOptions
from .samplers import Chain, create_chain, estimate_sweep_cost, supports_model
from .thinning import select_initial_thin, select_thinning_factor

__all__ = ["sample_model", "supports_model"]

# Work is measured by `estimate_sweep_cost` instead of a clock, so that a seed fixes the result.
MAX_WORK = 120e6
MAX_SIMULATION_WORK = 10e6
MAX_NUISANCE_WORK = 1e6
WORK_BETWEEN_INTERRUPTS = 0.5e6

# See `has_stalled`.
STALL_LENGTH_RATIO, STALL_EXCESS_RATIO, STALL_PROJECTION_FACTOR = 8, 0.5, 2

INITIAL_SIMULATION_DRAWS = 600
_INTEGER_DTYPES = {"cluster": np.int32, "n_clusters": np.int64}


class _ChainGroup:
    """A model's chains. The even ones start from one cluster, and the odd ones from singletons."""

    def __init__(
        self,
        model: Model,
        options: SamplingOptions,
        map_chains: Callable[..., Any],
        task: ProgressTask,
    ) -> None:
        self.model, self.map_chains, self.task = model, map_chains, task
        self.sweep_cost, self.cpu_seconds = estimate_sweep_cost(model), 0.0
        self.chains = [
            create_chain(model, np.random.Generator(np.random.SFC64(seed)), index % 2 == 0)
            for index, seed in enumerate(options.spawn_chain_seeds())
        ]

    def extend_draws(
        self, previous: Mapping[str, np.ndarray], length: int, thin: int
    ) -> dict[str, np.ndarray]:
        """Extend the `previous` draws to `length` per chain. If there are none, warm up first."""
        previous_length = previous["tau"].shape[1] if previous else 0
        draws = {
            name: np.empty((len(self.chains), length, *shape), _INTEGER_DTYPES.get(name, float))
            for name, shape in self.model.layout.draw_shapes.items()
        }
        for name, values in previous.items():
            draws[name][:, :previous_length] = values
        batch_size = math.ceil(WORK_BETWEEN_INTERRUPTS / (thin * self.sweep_cost))
        stage = "sampling further" if self.cpu_seconds else "sampling"
        self.task.begin_stage(stage, length - previous_length)
        for start in range(previous_length, length, batch_size):
            batches = [
                {name: values[chain, start : start + batch_size] for name, values in draws.items()}
                for chain in range(len(self.chains))
            ]
            run_batch = partial(_run_timed, thin, start == 0)
            self.cpu_seconds += sum(self.map_chains(run_batch, self.chains, batches))
            self.task.advance_by(min(batch_size, length - start))
        self.task.begin_stage("checking convergence")
        return draws

    def find_resolvable_failures(
        self, posterior: Mapping[str, np.ndarray], criteria: ConvergenceCriteria, sweep_count: int
    ) -> list[ConvergenceFailure]:
        """Return the nuisance variables' failures, if a run within `MAX_NUISANCE_WORK` should
        resolve them."""
        failures = find_nuisance_failures(posterior, criteria.nuisance, self.model.layout)
        work = sweep_count * len(self.chains) * self.sweep_cost
        return failures if estimate_extension_factor(failures) * work <= MAX_NUISANCE_WORK else []


def _run_timed(thin: int, warm_up: bool, chain: Chain, output: Mapping[str, np.ndarray]) -> float:
    start = time.thread_time()
    chain.advance(output, thin, warm_up)
    return time.thread_time() - start


def sample_model(model: Model, options: SamplingOptions) -> Fit:
    with (
        show_progress(f"Fitting {model.distribution.title}", quiet=options.simulation_mode) as task,
        report_compilation(task),
        ThreadPoolExecutor(options.chains) as threads,
    ):
        chains = _ChainGroup(model, options, map if options.simulation_mode else threads.map, task)
        return _sample_until_converged(chains, options)


def _sample_until_converged(chains: _ChainGroup, options: SamplingOptions) -> Fit:
    model, criteria = chains.model, options.get_criteria(chains.model)
    max_length = _get_max_length(model, options.chains)
    length = options.draws or (INITIAL_SIMULATION_DRAWS if options.simulation_mode else max_length)
    thin = options.thin or select_initial_thin(model, options, length)
    # Lengths are multiples of a step, since the checks cache their normal scores by length.
    max_work, min_extension, length_step = (
        (MAX_SIMULATION_WORK, 1.04, 50) if options.simulation_mode else (MAX_WORK, 1.5, 100)
    )
    max_sweeps = max_work / chains.sweep_cost / options.chains
    draws = chains.extend_draws({}, length, thin)
    rhat_history: list[tuple[int, float]] = []
    is_stalled = False
    while True:
        posterior = model.layout.select_posterior(draws)
        failures = find_convergence_failures(posterior, criteria, model.layout)
        pending = failures or chains.find_resolvable_failures(posterior, criteria, length * thin)
        if not pending or options.draws or min_extension * length * thin > max_sweeps:
            break
        rhats = [failure.statistics.rhat for failure in pending]
        rhat_history.append((length * thin, float(np.fmax.reduce(rhats, initial=1.0))))
        if is_stalled := has_stalled(rhat_history, max_sweeps):
            break
        extension = estimate_extension_factor(pending, incremental=options.simulation_mode)
        length = length_step * math.ceil(min(length * extension, max_sweeps / thin) / length_step)
        if length > max_length:
            factor = select_thinning_factor(model, length, max_length)
            draws = {name: values[:, ::-factor][:, ::-1] for name, values in draws.items()}
            length, thin = math.ceil(length / factor), thin * factor
        if any(rhat > RELAXED_RHAT_LIMIT for rhat in rhats):
            draws = {}  # not yet stationary, or badly tuned: warm up again
        del posterior
        draws = chains.extend_draws(draws, length, thin)
    longer_run = {"draws": max(length, 1000), "thin": 4 * thin}
    remedy = Remedy(longer_run, "for a longer run, or give more informative priors")
    diagnostics = report_failures(failures, remedy)
    if is_stalled:
        diagnostics = (_report_stall(model, posterior, failures, length * thin),)
    return Fit(
        model,
        posterior,
        draws.get("cluster"),
        diagnostics,
        "gibbs",
        options.seed,
        chains.cpu_seconds,
        thin,
    )


def has_stalled(rhat_history: Sequence[tuple[int, float]], max_sweeps: float) -> bool:
    """Return whether to stop a run, given the sweep count and the largest R-hat at each check.

    In a chain that mixes, R-hat² - 1 is inversely proportional to the sweep count. A run has
    stalled if that excess has not halved since the run was an eighth as long, and if even at the
    expected rate it would need more than half of `max_sweeps` to reach `RHAT_LIMIT`.
    """
    sweep_count, rhat = rhat_history[-1]
    earlier = [value for count, value in rhat_history if STALL_LENGTH_RATIO * count <= sweep_count]
    if not earlier or rhat <= RELAXED_RHAT_LIMIT:
        return False
    excess = rhat**2 - 1
    projected_sweeps = sweep_count * excess / (RHAT_LIMIT**2 - 1)
    return (
        excess >= STALL_EXCESS_RATIO * (earlier[-1] ** 2 - 1)
        and STALL_PROJECTION_FACTOR * projected_sweeps > max_sweeps
    )


def _report_stall(
    model: Model,
    posterior: Mapping[str, np.ndarray],
    failures: Sequence[ConvergenceFailure],
    sweep_count: int,
) -> Diagnostic:
    """`full_truncation` is the truncation level if most draws occupy every atom, or else None."""
    is_full = model.n_atoms and np.median(posterior["n_clusters"]) == model.n_atoms
    fields = {
        "failures": tuple(failures),
        "sweep_count": sweep_count,
        "full_truncation": model.n_atoms if is_full else None,
    }
    return Diagnostic("error", "sampling.stalled", fields)


def _get_max_length(model: Model, chain_count: int) -> int:
    """Return the most draws to keep per chain. A longer run is thinned, to bound the memory."""
    total_draws = max(4000, min(10_000, 8_000_000 // model.layout.values_per_draw))
    return max(500, total_draws // chain_count)
