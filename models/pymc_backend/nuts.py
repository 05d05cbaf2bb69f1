"""The PyMC engine: nutpie's NUTS on a model's graph, and the conversion of its draws to a `Fit`."""

import math
import time
from functools import partial
from typing import Any

import numpy as np

from ..diagnostics.convergence import (
    FIXED_LENGTH_CRITERIA,
    estimate_extension_factor,
    find_convergence_failures,
    report_failures,
)
from ..errors import InputError
from ..messages import Diagnostic, Remedy
from ..model import Model
from ..progress import ProgressTask, show_progress
from ..results import Fit
from ..sampling_options import SamplingOptions
from .compilation import CompiledGraph, find_changed_data, get_compiled_graph
from .interpretation import Arrays
from .likelihoods import LIKELIHOOD_BUILDERS
from .random_effects import EFFECTS_BUILDERS, get_negligible_mass

TUNING_DRAWS, DEFAULT_DRAWS, MAX_DRAWS = 500, 2500, 16_000  # per chain
# A run with divergences is repeated at the next of these. Clustered effects start higher:
# an atom's posterior narrows with its cluster's size, and the step size must suit the narrowest.
TARGET_ACCEPT: tuple[float, ...] = (0.9, 0.99, 0.999)
CLUSTERED_TARGET_ACCEPT: tuple[float, ...] = (0.95, 0.99, 0.999)
SAMPLE_STATS = ("diverging", "energy", "depth", "n_steps", "step_size")


def supports_model(model: Model) -> bool:
    has_likelihood = model.predictor.is_network or type(model.likelihood) in LIKELIHOOD_BUILDERS
    return has_likelihood and type(model.distribution) in EFFECTS_BUILDERS


def sample_model(model: Model, options: SamplingOptions) -> Fit:
    with show_progress(
        f"Fitting {model.distribution.title}", quiet=options.simulation_mode
    ) as task:
        return _sample_until_converged(model, options, task)


def _update_progress(task: ProgressTask, chains: list[Any]) -> None:
    task.completed = sum(chain.finished_draws for chain in chains)


def _sample_until_converged(model: Model, options: SamplingOptions, task: ProgressTask) -> Fit:
    task.begin_stage("compiling")
    compiled = get_compiled_graph(model)
    sampler = compiled.sampler
    rng = np.random.default_rng(options.spawn_chain_seeds()[0])
    draw_count, cpu_seconds = options.draws or DEFAULT_DRAWS, 0.0
    targets = CLUSTERED_TARGET_ACCEPT if model.distribution.is_clustered else TARGET_ACCEPT
    while True:
        stage = "sampling again" if cpu_seconds else "sampling"
        task.begin_stage(stage, options.chains * (TUNING_DRAWS + draw_count))
        start_time = time.process_time()
        draws, stats = sampler.sample(
            draws=draw_count,
            tune=TUNING_DRAWS,
            chains=options.chains,
            cores=1 if options.simulation_mode else None,
            seed=int(rng.integers(2**63)),
            target_accept=targets[0],
            save_warmup=False,
            progress_bar=False,
            progress_callback=None if options.simulation_mode else partial(_update_progress, task),
        )
        cpu_seconds += time.process_time() - start_time
        stats = {name: stats[name] for name in SAMPLE_STATS}
        draws |= _draw_derived_variables(int(rng.integers(2**63)), compiled, draws, task)

        task.begin_stage("checking convergence")
        posterior = model.layout.select_posterior(draws)
        failures = find_convergence_failures(posterior, options.get_criteria(model), model.layout)
        needs_smaller_steps = stats["diverging"].any() and len(targets) > 1
        needs_more_draws = failures and not options.draws and draw_count < MAX_DRAWS
        if not (needs_smaller_steps or needs_more_draws):
            break
        if needs_smaller_steps:
            targets = targets[1:]
        if needs_more_draws:
            factor = max(2, estimate_extension_factor(failures))
            draw_count = min(MAX_DRAWS, math.ceil(draw_count * factor))
    remedies = Remedy({"engine": "gibbs"}), Remedy({"draws": 4 * draw_count}, "for a longer run")
    diagnostics = (
        *report_failures(failures, *remedies),
        *_check_divergences(stats),
        *_check_truncation(model, draws),
    )
    cluster = draws.get("cluster")
    return Fit(model, posterior, cluster, diagnostics, "pymc", options.seed, cpu_seconds, 1, stats)


def convert_pymc_draws(model: Model, draws: Arrays, stats: Arrays, data: Arrays) -> Fit:
    """Create a fit from a user's `draws` of the graph of `model`, whose `pm.Data` were `data`."""
    compiled = get_compiled_graph(model)
    if name := find_changed_data(compiled.graph, data):
        raise InputError(
            f"{name} was changed in the sampled graph, so the draws are not from the model that "
            "built it. Construct a model with the new data or priors, and build that",
            code="changed_graph_data",
        )
    required = [name for name in model.layout.dims if name not in compiled.recovered_variables]
    if compiled.recovered_variables:
        required = [variable.name for variable in compiled.graph.free_RVs] + required
    if missing := [name for name in dict.fromkeys(required) if name not in draws]:
        raise InputError(
            f"this trace lacks {', '.join(missing)}, which the model's graph has",
            code="incomplete_trace",
        )
    if compiled.recovered_variables:
        with show_progress("Reading a PyMC trace") as task:
            derived = _draw_derived_variables(0, compiled, draws, task)
        draws = draws | {name: derived[name] for name in compiled.recovered_variables}
    posterior = model.layout.select_posterior(draws)
    stats = {name: stats[name] for name in SAMPLE_STATS if name in stats}
    diagnostics = (
        *report_failures(find_convergence_failures(posterior, FIXED_LENGTH_CRITERIA, model.layout)),
        *_check_divergences(stats),
        *_check_truncation(model, draws),
    )
    return Fit(model, posterior, draws.get("cluster"), diagnostics, "pm.sample", stats=stats)


def _draw_derived_variables(
    seed: int, compiled: CompiledGraph, draws: Arrays, task: ProgressTask
) -> Arrays:
    """Compute the deterministics of each draw, and draw the variables that depend on any labels."""
    chain_count, draw_count = draws[compiled.graph.free_RVs[0].name].shape[:2]
    stage = "drawing clusters" if compiled.recovered_variables else "computing effects"
    task.begin_stage(stage, chain_count * draw_count)
    return compiled.derived_function.evaluate(draws, seed, task.advance_by)


def _check_divergences(stats: Arrays) -> tuple[Diagnostic, ...]:
    diverging = stats.get("diverging", np.zeros(0))
    if not diverging.any():
        return ()
    fields = {"count": int(diverging.sum()), "total": diverging.size}
    return (Diagnostic("error", "sampling.divergences", fields),)


def _check_truncation(model: Model, draws: Arrays) -> tuple[Diagnostic, ...]:
    """Report an automatic truncation level whose last atom has a non-negligible posterior mass."""
    if "last_weight" not in draws or model.n_atoms:
        return ()
    mass, n_atoms = float(draws["last_weight"].mean()), draws["stick_u"].shape[2] + 1
    if mass < 3 * get_negligible_mass(model.n_units):
        return ()
    return (Diagnostic("error", "sampling.too_few_atoms", {"n_atoms": n_atoms, "mass": mass}),)
