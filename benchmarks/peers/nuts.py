"""The nutpie peer, which samples the PyMC model from `build()`, or a marginal form.

nutpie is imported inside functions, so that the other peers' worker processes do not load it.
"""

import pickle
import tempfile
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import processes
from benchmarks.cases import BenchmarkCase
from benchmarks.peers.bias import build_bias_graph, is_bias_model
from benchmarks.peers.networks import build_marginal_graph, is_marginal
from benchmarks.peers.peer import Peer, PeerTask
from benchmarks.peers.skew_t import build_skew_t_graph, is_skew_t_location
from benchmarks.results import RunResult, make_failed_result, summarize_run

WARMUP_DRAWS = 400  # nutpie's default
MAX_DRAWS = 20_000
WARMUP_TIMEOUT_FACTOR = 3  # times the sampling time; nutpie does not start at a posterior draw

END_TO_END_SCRIPT = """
import pickle, sys, nutpie
from pathlib import Path
from dpzoo.models.zoo import MODELS
name, frame, effects, var_names, settings = pickle.loads(Path(sys.argv[1]).read_bytes())
pymc_model = MODELS[name](frame, effects).build()
compiled = nutpie.compile_pymc_model(pymc_model, var_names=var_names, freeze_model=True)
print(nutpie.sample(compiled, **settings).posterior["pop_mean"].mean())
"""


class _ProgressPoint(NamedTuple):
    """The number of draws, including warm-up, completed at the process time `cpu_seconds`."""

    draw_count: int
    cpu_seconds: float


class Nutpie(Peer):
    name = "nutpie"

    def get_version(self) -> str | None:
        return metadata.version("nutpie") if util.find_spec("nutpie") else None

    def get_batch_key(self, case: BenchmarkCase) -> Hashable:
        return (case.model.effects, case.model.n_units) if case.in_table1 else case.name

    def run_tasks(self, tasks: Sequence[PeerTask]) -> Iterator[RunResult]:
        import nutpie

        start = time.process_time()
        freeze_data = len(tasks) == 1  # data compiled as constants are faster
        first_case, model = tasks[0].case, tasks[0].case.model
        compiled = nutpie.compile_pymc_model(
            _build_fastest_graph(model),
            var_names=first_case.monitored_variables,
            freeze_model=freeze_data,
        )
        for task in tasks:
            build_start = time.process_time()
            sampler = (
                compiled if freeze_data else _bind_graph_data(compiled, task.case.model.build())
            )
            start += time.process_time() - build_start  # excludes dpzoo's time to rebuild the model
            yield self._time_task(task, sampler, start)
            start = time.process_time()

    def run_end_to_end(self, task: PeerTask, iterations: int) -> None:
        model = task.case.model
        arguments = (
            model.name,
            model.table.frame,
            model.effects,
            task.case.monitored_variables,
            _build_settings(task, iterations),
        )
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "task"
            path.write_bytes(pickle.dumps(arguments))
            processes.run_command([self.executable, "-c", END_TO_END_SCRIPT, path])

    def _time_task(self, task: PeerTask, sampler: Any, start: float) -> RunResult:
        trace, progress = _sample_until_deadline(task, sampler)
        after_warmup = [point for point in progress if point.draw_count >= WARMUP_DRAWS]
        if len(after_warmup) < 2:
            elapsed = progress[-1].cpu_seconds - progress[0].cpu_seconds
            draw_count = progress[-1].draw_count
            note = f"timed out after {draw_count} of {WARMUP_DRAWS} warm-up draws ({elapsed:.0f} s)"
            return make_failed_result(task.case, self.name, note)
        first, last = after_warmup[0], after_warmup[-1]
        timed_draws = slice(first.draw_count - WARMUP_DRAWS, last.draw_count - WARMUP_DRAWS)
        values = {
            name: trace["posterior"][name].values[:, timed_draws]
            for name in task.case.monitored_variables
        }
        divergence_count = trace["sample_stats"]["diverging"].values[:, timed_draws].sum()
        note = ""
        if divergence_count:
            note = f"{divergence_count:,} of {last.draw_count - first.draw_count:,} draws diverged"
        seconds = last.cpu_seconds - first.cpu_seconds
        return summarize_run(task.case, self.name, values, seconds, last.cpu_seconds - start, note)


def _build_fastest_graph(model: Any) -> Any:
    if is_bias_model(model):
        return build_bias_graph(model)
    if is_skew_t_location(model):
        return build_skew_t_graph(model)
    return build_marginal_graph(model) if is_marginal(model) else model.build()


def _bind_graph_data(sampler: Any, graph: Any) -> Any:
    """Return the compiled nutpie model `sampler` with the data of a `graph` of the same shape."""
    names = (variable.name for variable in sampler.shared_var_keys)
    return sampler.with_data(**{name: graph[name].get_value() for name in names if name in graph})


def _build_settings(task: PeerTask, draw_count: int) -> dict[str, Any]:
    return {
        "draws": draw_count,
        "tune": WARMUP_DRAWS,
        "chains": 1,
        "seed": task.seed,
        "progress_bar": False,
        "save_warmup": False,
    }


def _sample_until_deadline(task: PeerTask, sampler: Any) -> tuple[Any, list[_ProgressPoint]]:
    """Sample in the background. Return the trace (None if warm-up timed out) and the progress."""
    import nutpie

    progress = [_ProgressPoint(0, time.process_time())]

    def record_progress(chains: Any) -> None:
        if chains[0].finished_draws > progress[-1].draw_count:
            progress.append(_ProgressPoint(chains[0].finished_draws, time.process_time()))

    background_sampler = nutpie.sample(
        sampler,
        blocking=False,
        progress_callback=record_progress,
        progress_rate=50,
        **_build_settings(task, MAX_DRAWS),
    )
    while time.process_time() < _compute_deadline(task, progress):
        with suppress(TimeoutError):
            return background_sampler.wait(timeout=0.1), progress
    if progress[-1].draw_count < WARMUP_DRAWS:
        background_sampler.cancel()
        return None, progress
    return background_sampler.abort(), progress


def _compute_deadline(task: PeerTask, progress: Sequence[_ProgressPoint]) -> float:
    """Return the process time at which to stop: `task.seconds` after warm-up, or its timeout."""
    for point in progress:
        if point.draw_count >= WARMUP_DRAWS:
            return point.cpu_seconds + task.seconds
    return progress[0].cpu_seconds + WARMUP_TIMEOUT_FACTOR * task.seconds
