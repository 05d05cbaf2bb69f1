"""Timings of networks, reviews, trial designs, selection models and sensitivity analyses.

Each function times small and large inputs, in Python and through any command. An untimed call
comes first, so that the Python timings exclude imports and the loading of compiled code.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import dpzoo as dz
from benchmarks import datasets
from benchmarks.datasets import Dataset
from benchmarks.feature_timing import TimingRow, time_call, time_dpzoo_command, time_fit
from benchmarks.networks import simulate_network
from dpzoo.analysis.network.report import NetworkReport
from dpzoo.cli.commands.network import NetworkModelOptions
from dpzoo.models.results import Fit

SENSITIVITY_UNIT_COUNTS = (30, 300)
_HISTORICAL_CONTROLS = pd.DataFrame(
    {"events": [21, 14, 33, 9, 38, 17, 26], "n": [96, 48, 150, 52, 124, 70, 88]}
)
# The treated arm's response rate, for a control rate of about 0.25.
_TREATED_RATES = {"a trial of tens of patients": 0.5, "a trial of thousands of patients": 0.29}
_DESIGN_FILE = 'n_t = 2\nn_c = 1\ntrue_t = {}\npower = 0.8\n[historical]\ndata = "data.csv"\n'


def time_table_command(
    dataset_name: str, frame: pd.DataFrame, command: str, *options: str
) -> TimingRow:
    """Time `dpzoo command` on `frame` as a CSV file, with an output directory."""
    with tempfile.TemporaryDirectory() as directory:
        path, output_directory = Path(directory) / "data.csv", Path(directory) / "out"
        frame.to_csv(path, index=False)
        arguments = [command, path, "--seed=1", "--out", output_directory, *options]
        return time_dpzoo_command(dataset_name, f"`dpzoo {command} --out`", arguments)


def _call_with_directory(function: Callable[[str], object]) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        function(output_directory)


def time_networks() -> Iterator[TimingRow]:
    frames = {
        "smoking network": dz.load("smoking"),
        "network of 300 odds ratios, 30 treatments": simulate_network(300, 30, has_events=True),
    }
    for model in NetworkModelOptions().build_models(frames["smoking network"]).values():
        model.sample(draws=10, chains=1, seed=1)
    for name, frame in frames.items():
        yield from _time_network(name, frame)
        yield time_table_command(name, frame, "network", "--better=higher")


def _time_network(name: str, frame: pd.DataFrame) -> Iterator[TimingRow]:
    fits: dict[str, Fit] = {}
    for model in NetworkModelOptions().build_models(frame).values():
        yield time_fit(name, model, fits)
    write = partial(
        _call_with_directory, lambda out: NetworkReport(fits, better="higher").write(out)
    )
    yield time_call(name, "report", write)


def _simulate_review(outcome_count: int) -> pd.DataFrame:
    """Simulate binary outcomes with 3, 4, 5, ... trials."""
    frames = [
        datasets.make_binary_dataset(3 + index).load_frame().assign(outcome=f"Outcome {index}")
        for index in range(outcome_count)
    ]
    return pd.DataFrame(pd.concat(frames).to_dict("list"))  # without one outcome's `attrs`


def time_reviews() -> Iterator[TimingRow]:
    frames = {"hypericum review": dz.load("hypericum"), "12 outcomes": _simulate_review(12)}
    dz.analyze_review(_simulate_review(1), seed=1, workers=1)
    for name, frame in frames.items():
        analyze = partial(dz.analyze_review, frame, seed=1, workers=1)
        yield time_call(name, "review, with its report", partial(_call_with_directory, analyze))
        yield time_table_command(name, frame, "review", "--workers=1")


def _design_trial(true_t: float, output_directory: str) -> None:
    prior = dz.derive_map_prior(_HISTORICAL_CONTROLS, seed=1).robustify(0.2)
    design = dz.TrialDesign(n_t=2, n_c=1, prior_c=prior)
    design = design.find_sample_size(power=0.8, true_t=true_t, true_c=0.25)
    dz.DesignReport(design, true_t=true_t).write(output_directory)


def time_trial_designs() -> Iterator[TimingRow]:
    dz.derive_map_prior(_HISTORICAL_CONTROLS, seed=1)
    for name, true_t in _TREATED_RATES.items():
        design = partial(_call_with_directory, partial(_design_trial, true_t))
        yield time_call(name, "design, with its report", design)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "plan.toml"
            path.write_text(_DESIGN_FILE.format(true_t), encoding="utf-8")
            _HISTORICAL_CONTROLS.to_csv(path.with_name("data.csv"), index=False)
            arguments = ["design", path, "--out", path.with_name("out")]
            yield time_dpzoo_command(name, "`dpzoo design`", arguments)


def time_selection_models() -> Iterator[TimingRow]:
    """The command line fits a selection model only as part of a report."""
    small = datasets.make_bundled_dataset("passive_smoking")
    dz.SelectionMeta(small.load_frame()).sample(draws=10, chains=1, seed=1)
    for dataset in (small, datasets.make_location_dataset(2000)):
        frame = dataset.load_frame()
        yield time_call(
            dataset.name, "fit, selection", partial(dz.SelectionMeta(frame).fit, seed=1)
        )
        trace = dz.NormalLocation(frame).fit(seed=1)
        yield time_call(dataset.name, "adjust_for_bias", partial(dz.adjust_for_bias, trace))
        yield time_table_command(dataset.name, frame, "fit", "--effects=normal")


def time_sensitivity(make_dataset: Callable[[int], Dataset]) -> Iterator[TimingRow]:
    """Time `sensitivity` for each default model, including its original fit."""
    for unit_count in SENSITIVITY_UNIT_COUNTS:
        dataset = make_dataset(unit_count)
        for effects, model in dataset.build_models().items():
            dz.add_log_likelihood(model.fit(draws=10, seed=1))
            task = f"sensitivity, {effects}"
            yield time_call(dataset.name, task, partial(dz.sensitivity, model, seed=1))
