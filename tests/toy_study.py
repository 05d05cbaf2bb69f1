"""A fast simulation study with closed-form results: a z-test of a mean."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from dpzoo.sim.config.study import Study
from dpzoo.simulation import simulate

NORMAL_SCORES = ndtri((np.arange(1000) + 0.5) / 1000)


def generate_normal_sample(rng, n, shift):
    return {"y": rng.normal(shift, 1, n)}, {"mean": shift}


def z_posterior(data, seed, widen=1.0):
    """Return quantiles of the exact posterior under a flat prior, instead of random draws."""
    return {"mean": data["y"].mean() + widen * NORMAL_SCORES / np.sqrt(len(data["y"]))}


def sample_posterior(data, seed):
    y = data["y"]
    return {"mean": np.random.default_rng(seed).normal(y.mean(), len(y) ** -0.5, 200)}


def fit_with_logging(data, seed, log, delay=0.0):
    """Append the process ID to the file `log`, sleep for `delay` seconds, and fit."""
    with Path(log).open("a") as file:
        file.write(f"{os.getpid()}\n")
    time.sleep(delay)
    return sample_posterior(data, seed)


def read_worker_pids(log):
    return [int(pid) for pid in Path(log).read_text().split()] if Path(log).exists() else []


def build_toy_study(**overrides):
    config = {
        "generator": generate_normal_sample,
        "data": {"n": [5, 20], "shift": 0.5},
        "methods": {"z": sample_posterior},
        "replicates": 40,
    }
    return Study(**config | overrides)


def build_slow_study(log, delay=0.01):
    return build_toy_study(
        methods={"z": partial(fit_with_logging, log=str(log), delay=delay)}, replicates=150
    )


def run_toy_study(study, out=None, **options):
    return simulate(study, out, **{"workers": 1, "progress": False, "report": False} | options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


if __name__ == "__main__":
    import toy_study

    run_toy_study(toy_study.build_slow_study(sys.argv[1]), sys.argv[2], workers=2)
