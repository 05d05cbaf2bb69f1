"""The NIMBLE peer, driven through Rscript. nimble.R runs the templates in models/nimble."""

import os
import shutil
import tempfile
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import processes
from benchmarks.cases import BenchmarkCase
from benchmarks.peers import bias, bugs
from benchmarks.peers.peer import (
    DEFAULT_WARMUP_ITERATIONS,
    MAX_ITERATIONS,
    WARMUP_FRACTION,
    Peer,
    PeerTask,
)
from benchmarks.results import RunResult, summarize_run
from dpzoo.models import links
from dpzoo.models.fittable import FittableModel
from dpzoo.models.likelihoods.gaussian import GaussianLikelihood

PRIOR_TEMPLATES = {
    "halfnormal": "{node} ~ T(dnorm(0, {precision}), 0, )",
    "halfstudent": "{node} ~ T(dt(0, {precision}, {a}), 0, )",
    "gamma": "{node} ~ T(dgamma({a}, {b}), 2, )",  # only df has a gamma prior
    "gamma_precision": "log_{node}_prec ~ dlog_gamma({a}, {b}); "
    "{node} <- exp(-log_{node}_prec / 2)",
}
CONSTANT_NAMES = ("n", "N", "K", "unit", "residual_df")
MAX_CLUSTERED_ITERATIONS = 50_000  # each draw stores a label for every unit


class Nimble(Peer):
    name = "NIMBLE"

    def get_version(self) -> str | None:
        if not shutil.which(self.executable):
            return None
        code = 'if (nzchar(system.file(package = "nimble"))) cat(format(packageVersion("nimble")))'
        return self._run_rscript("-e", code) or None

    def supports_case(self, case: BenchmarkCase) -> bool:
        return not (case.model.predictor.is_network or bias.is_bias_model(case.model))

    def get_batch_key(self, case: BenchmarkCase) -> Hashable:
        return case.model.distribution.is_clustered, case.in_table1

    def run_tasks(self, tasks: Sequence[PeerTask]) -> Iterator[RunResult]:
        with tempfile.TemporaryDirectory() as directory:
            self._run_job(tasks, Path(directory))
            for index, task in enumerate(tasks):
                yield self._read_result(task, Path(directory) / str(index))

    def run_end_to_end(self, task: PeerTask, iterations: int) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self._run_job([task], Path(directory), iterations)

    def _run_rscript(self, *arguments: str | Path) -> str:
        """Prepend the executable's directory to PATH, since conda installs R's compilers there."""
        executable = Path(shutil.which(self.executable) or self.executable)
        path = os.pathsep.join([str(executable.parent), *os.get_exec_path()])
        return processes.run_command([executable, *arguments], env=os.environ | {"PATH": path})

    def _run_job(self, tasks: Sequence[PeerTask], directory: Path, iterations: int = 0) -> None:
        """Run nimble.R. With `iterations` of 0, each task runs for its `seconds`."""
        job = _build_job(tasks, directory, iterations)
        assignments = [f"{name} <- {_format_r_value(value)}\n" for name, value in job.items()]
        (directory / "job.R").write_text("".join(assignments))
        self._run_rscript(Path(__file__).with_suffix(".R"), directory / "job.R")

    def _read_result(self, task: PeerTask, output_prefix: Path) -> RunResult:
        model = task.case.model
        labels = output_prefix.with_suffix(".labels").read_text().splitlines()
        matrix = np.fromfile(output_prefix.with_suffix(".draws")).reshape(len(labels), -1).T
        draws = bugs.split_by_variable(labels, matrix)
        note = ""
        if model.distribution.is_clustered:
            sizes = _count_cluster_sizes(draws)
            alpha = model.layout.get_parameter(
                draws | {"pop_mean": draws["z"][:, :1]}, "alpha"
            ).ravel()
            rng = np.random.default_rng(task.seed)
            draws["pop_mean"] = _draw_pop_mean(rng, draws, sizes, alpha)
            truncation_level = sizes.shape[1]
            if truncation_level < model.n_units and sizes.all(axis=1).any():
                note = f"the cluster count reached the truncation level of {truncation_level}"
        seconds, total_seconds = np.fromfile(output_prefix.with_suffix(".seconds")).tolist()
        values = bugs.convert_draws(model, draws)
        return summarize_run(task.case, self.name, values, seconds, total_seconds, note)


def _build_job(tasks: Sequence[PeerTask], directory: Path, iterations: int) -> dict[str, Any]:
    """Write the model files to `directory`, and return the variables that nimble.R reads.

    Tasks that differ only in their data share one compiled model.
    """
    model_specs: dict[Hashable, dict[str, Any]] = {}
    task_specs = []
    for index, task in enumerate(tasks):
        model = task.case.model
        source = bugs.render_model(
            _choose_template(model), model, PRIOR_TEMPLATES, is_centred=True, uses_crp=True
        )
        truncation_level = max(
            _choose_truncation_level(other)
            for other in tasks
            if other.case.model.n_units == model.n_units
        )
        code = source[source.index("nimbleCode") : source.index("configure_samplers <-")]
        data = bugs.select_referenced(code, bugs.build_data(model) | {"K": truncation_level})
        constants = {name: data.pop(name) for name in CONSTANT_NAMES if name in data}
        inits = bugs.build_initial_values(model, task.pilot.posterior_draw, truncation_level)
        inits = bugs.select_referenced(code, inits)
        key = (source, _format_r_value(constants))
        if key not in model_specs:
            path = directory / f"model{index}.R"
            path.write_text(source)
            monitors = bugs.list_monitors(code, "z", "atom", "alpha", "between_share")
            model_specs[key] = {
                "file": path,
                "constants": constants,
                "data": data,
                "inits": inits,
                "monitors": np.array(monitors),
            }
        task_specs.append(
            {
                "model_index": list(model_specs).index(key) + 1,
                "values": data | inits,
                "seed": task.seed,
                "seconds": task.seconds,
                "iterations": iterations,
                "output_prefix": directory / str(index),
            }
        )
    is_clustered = any(task.case.model.distribution.is_clustered for task in tasks)
    return {
        "template_directory": bugs.TEMPLATE_DIRECTORY / "nimble",
        "models": list(model_specs.values()),
        "tasks": task_specs,
        "warmup_fraction": WARMUP_FRACTION,
        "default_warmup_iterations": DEFAULT_WARMUP_ITERATIONS,
        "max_iterations": MAX_CLUSTERED_ITERATIONS if is_clustered else MAX_ITERATIONS,
    }


def _choose_template(model: FittableModel) -> str:
    """The basic models have templates with faster, specialized distributions and samplers."""
    context = bugs.TemplateContext.from_model(model)
    has_basic_effects = model.distribution.priors.keys() <= {"alpha"} or "skew" in model.priors
    if context.term_count or context.has_repeated_rows or not has_basic_effects:
        return "nimble/generic.R"
    if (
        context.is_binomial
        and context.link_difference == bugs.LINK_DIFFERENCES[links.invert_link_contrast]
    ):
        return "nimble/odds_ratios.R"
    if "skew" in model.priors:
        return "nimble/skew_t_estimates.R" if context.is_marginalized else "nimble/generic.R"
    if isinstance(model.likelihood, GaussianLikelihood):
        return f"nimble/{context.likelihood_name}.R"
    return "nimble/generic.R"


def _choose_truncation_level(task: PeerTask) -> int:
    """Return 5 + 1.25 times the pilot run's maximum cluster count, capped at `n_units`."""
    return min(task.case.model.n_units, 5 + task.pilot.max_cluster_count * 5 // 4)


def _count_cluster_sizes(draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the number of units with each label, shaped (draw, atom)."""
    atom_count = draws["atom"].shape[1] // draws["tau"][0].size
    return np.array([np.bincount(z - 1, minlength=atom_count) for z in draws["z"].astype(int)])


def _draw_pop_mean(
    rng: np.random.Generator, draws: Mapping[str, np.ndarray], sizes: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    """Draw the mean of G, which dCRP integrates out. This is excluded from NIMBLE's time.

    G has Dirichlet(sizes, alpha) weights on the occupied atoms and on an independent
    DP(alpha, base). Given its weights w, that DP's mean is Normal(mu0, sum(w²) cov). For mixture
    effects, cov is multiplied by `between_share`.
    """
    draw_count = len(sizes)
    remaining, squared_weight_sum = np.ones(draw_count), np.zeros(draw_count)
    while remaining.max() > 1e-3:
        weight = remaining * rng.beta(1, alpha, draw_count)
        remaining -= weight
        squared_weight_sum += weight**2
    variance_factor = squared_weight_sum * draws.get("between_share", 1)
    cov = bugs.compute_base_covariance(draws) * variance_factor[:, None, None]
    noise = np.einsum("dab,db->da", np.linalg.cholesky(cov), rng.standard_normal(cov.shape[:2]))
    unoccupied_mean = draws["mu0"].reshape(draw_count, -1) + noise
    atoms = np.dstack([draws["atom"].reshape(draw_count, -1, sizes.shape[1]), unoccupied_mean])
    weights = rng.standard_gamma(np.column_stack([sizes, alpha]))
    means = np.einsum("dak,dk->da", atoms, weights / weights.sum(axis=1, keepdims=True))
    return means.reshape(draws["mu0"].shape)


def _format_r_value(value: Any) -> str:
    if isinstance(value, Mapping):
        entries = [f"{name} = {_format_r_value(item)}" for name, item in value.items()]
        return f"list({', '.join(entries)})"
    if isinstance(value, list):
        return f"list({', '.join(map(_format_r_value, value))})"
    return repr(str(value)) if isinstance(value, Path) else bugs.format_r_array(value)
