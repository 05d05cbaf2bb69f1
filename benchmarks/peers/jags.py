"""The JAGS peer, driven through its command-line interface. Its template is models/jags.bug."""

import math
import os
import pty
import re
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.peers import bias, bugs, networks
from benchmarks.peers.peer import (
    DEFAULT_WARMUP_ITERATIONS,
    MAX_ITERATIONS,
    WARMUP_FRACTION,
    Peer,
    PeerTask,
)
from benchmarks.results import RunResult, summarize_run
from dpzoo.models.likelihoods.gaussian import GaussianLikelihood

PRIOR_TEMPLATES = {
    "halfnormal": "{node} ~ dnorm(0, {precision}) T(0, )",
    "halfstudent": "{node} ~ dt(0, {precision}, {a}) T(0, )",
    "gamma": "{node} ~ dgamma({a}, {b}) T(2, )",  # only df has a gamma prior
    "gamma_precision": "{node}_prec ~ dgamma({a}, {b}); {node} <- 1 / sqrt({node}_prec)",
}
MAX_NON_CENTRED_UNITS = 100  # with few, imprecise estimates, non-centred atoms mix better
MAX_SETUP_SECONDS = 120  # of CPU time; a DP of thousands of subjects takes longer to initialize


class Jags(Peer):
    name = "JAGS"

    def get_version(self) -> str | None:
        if not shutil.which(self.executable):
            return None
        process = subprocess.run([self.executable], input="exit\n", capture_output=True, text=True)
        match = re.search(r"JAGS (\S+)", process.stdout)
        return match[1] if match else None

    def run_tasks(self, tasks: Sequence[PeerTask]) -> Iterator[RunResult]:
        for task in tasks:
            with _open_console(self.executable, task) as console:
                iteration_seconds = console.run_warmup(WARMUP_FRACTION * task.seconds)
                iterations = min(MAX_ITERATIONS, math.ceil(task.seconds / iteration_seconds))
                seconds = console.run_sampling(iterations)
                values = bugs.convert_draws(task.case.model, console.read_draws())
                total_seconds = console.get_cpu_seconds()
                yield summarize_run(task.case, self.name, values, seconds, total_seconds)

    def run_end_to_end(self, task: PeerTask, iterations: int) -> None:
        with _open_console(self.executable, task) as console:
            console.run_commands(f"adapt {DEFAULT_WARMUP_ITERATIONS}")
            console.run_sampling(iterations)
            console.read_draws()


class _JagsConsole:
    """An interactive JAGS process whose working directory is `directory`."""

    def __init__(self, process: psutil.Popen, terminal: IO[str], directory: Path) -> None:
        self.process = process
        self.terminal = terminal
        self.directory = directory
        self.monitors = bugs.list_monitors((directory / "model.bug").read_text())

    def get_cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def run_commands(self, *commands: str) -> float:
        """Run `commands` and return their CPU time. The output of a final `pwd` marks the end."""
        start = self.get_cpu_seconds()
        os.write(self.terminal.fileno(), "\n".join([*commands, "pwd\n"]).encode())
        output = ""
        while (line := self.terminal.readline()) and self.directory.name not in line:
            output += line
        if not line or re.search(r"error|can't|failed|unable", output, re.IGNORECASE):
            raise RuntimeError(f"JAGS error: {' '.join(output.split())[-300:]}")
        return self.get_cpu_seconds() - start

    def run_warmup(self, seconds: float) -> float:
        """Adapt in doubling batches for about `seconds`, and return the time per iteration."""
        iteration_count, elapsed = 0, 0.0
        while elapsed < seconds / 1.5:
            batch_size = max(1, iteration_count)
            elapsed += self.run_commands(f"forceadapt {batch_size}")
            iteration_count += batch_size
        return elapsed / iteration_count

    def run_sampling(self, iterations: int) -> float:
        """Record `iterations` draws of the monitored nodes, and return the CPU time."""
        self.run_commands(*(f"monitor {name}" for name in self.monitors))
        return self.run_commands(f"update {iterations}, by(0)")

    def read_draws(self) -> dict[str, np.ndarray]:
        self.run_commands("coda *")
        index_lines = (self.directory / "CODAindex.txt").read_text().splitlines()
        labels = [line.split()[0] for line in index_lines]
        table = pd.read_csv(self.directory / "CODAchain1.txt", sep=r"\s+", header=None)
        return bugs.split_by_variable(labels, table[1].to_numpy().reshape(len(labels), -1).T)


@contextmanager
def _open_console(executable: str, task: PeerTask) -> Iterator[_JagsConsole]:
    """Start JAGS and initialize the model of `task`. JAGS reads line by line only from a tty."""
    parent_fd, child_fd = pty.openpty()
    with tempfile.TemporaryDirectory() as directory_name, os.fdopen(parent_fd) as terminal:
        directory = Path(directory_name)
        _write_inputs(task, directory)
        timeout = math.ceil(MAX_SETUP_SECONDS + 3 * task.seconds)
        process = psutil.Popen(
            [executable],
            cwd=directory,
            stdin=child_fd,
            stdout=child_fd,
            stderr=child_fd,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_CPU, (timeout, timeout)),
        )
        os.close(child_fd)
        try:
            console = _JagsConsole(process, terminal, directory)
            console.run_commands("load glm", "model in model.bug", "data in data.R")
            console.run_commands("compile, nchains(1)", "parameters in inits.R", "initialize")
            yield console
        except OSError as error:  # reading a terminal fails once its process has ended
            raise RuntimeError(f"JAGS ended early; its limit is {timeout} CPU seconds") from error
        finally:
            process.kill()
            process.wait()


def _write_inputs(task: PeerTask, directory: Path) -> None:
    prepare = _prepare_network if task.case.model.predictor.is_network else _prepare_model
    if bias.is_bias_model(task.case.model):
        prepare = _prepare_bias_model
    source, data, inits = prepare(task)
    rng_settings = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {task.seed}\n'
    inits_dump = _format_dump(bugs.select_referenced(source, inits))
    (directory / "model.bug").write_text(source)
    (directory / "data.R").write_text(_format_dump(bugs.select_referenced(source, data)))
    (directory / "inits.R").write_text(inits_dump + rng_settings)


def _prepare_network(task: PeerTask) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the source, the data and the initial values."""
    model, draw = task.case.model, task.pilot.posterior_draw
    is_marginal = networks.is_marginal(model)
    source = bugs.TEMPLATES.get_template("network.bug").render(
        is_marginal=is_marginal, is_student_t="df" in model.priors
    )
    scale = {"tau": draw["tau"]} if is_marginal else {"precision": 2 / draw["tau"] ** 2}
    return source, networks.build_network_data(model), {"level": draw["d"], **scale}


def _prepare_bias_model(task: PeerTask) -> tuple[str, dict[str, Any], dict[str, Any]]:
    model = task.case.model
    source = bugs.TEMPLATES.get_template("bias.bug").render(is_selection=bias.is_selection(model))
    return source, bias.build_bias_data(model), task.pilot.posterior_draw


def _prepare_model(task: PeerTask) -> tuple[str, dict[str, Any], dict[str, Any]]:
    model, draw = task.case.model, task.pilot.posterior_draw
    context = bugs.TemplateContext.from_model(model)
    is_location_model = (
        isinstance(model.likelihood, GaussianLikelihood) and not context.is_bivariate
    )
    is_small = model.n_units <= MAX_NON_CENTRED_UNITS
    is_centred = not (is_location_model and is_small and context.is_discrete)
    source = bugs.render_model(
        "jags.bug", model, PRIOR_TEMPLATES, is_centred=is_centred, uses_crp=False
    )
    truncation_level = _choose_truncation_level(task)
    data = bugs.build_data(model) | {"K": truncation_level}
    inits = bugs.build_initial_values(model, draw, truncation_level)
    if context.is_clustered:
        inits["v"] = _compute_stick_means(inits["z"], truncation_level, task.pilot.alpha_upper)
        if not is_centred:
            inits["e"] = (inits.pop("atom") - inits["mu0"]) / draw["tau"]
    return source, data, inits


def _choose_truncation_level(task: PeerTask) -> int:
    """Return enough atoms that the last weight is about min(0.01, 1 / n_units) or less."""
    log_inverse_weight = math.log(max(100, task.case.model.n_units))
    level = 2 + math.ceil(task.pilot.alpha_upper * log_inverse_weight)
    return max(level, task.pilot.max_cluster_count)


def _compute_stick_means(labels: np.ndarray, truncation_level: int, alpha: float) -> np.ndarray:
    """Return E[v_k | labels], where v_k ~ Beta(1 + n_k, alpha + sum of n_j for j > k)."""
    counts = np.bincount(labels - 1, minlength=truncation_level)
    tail_counts = np.cumsum(counts[::-1])[::-1]
    return ((1 + counts) / (1 + alpha + tail_counts))[:-1]


def _format_dump(values: Mapping[str, Any]) -> str:
    return "".join(f'"{name}" <- {bugs.format_r_array(value)}\n' for name, value in values.items())
