"""The sample-size search, against the z-test's closed form."""

from functools import partial
from math import ceil, sqrt

import numpy as np
import pandas as pd
import pytest
from input_errors import raises_input_error
from scipy.stats import norm
from toy_study import build_toy_study, fit_with_logging, read_worker_pids, z_posterior

from dpzoo import Estimate, Study
from dpzoo.analysis.studies.terminal import format_sample_sizes
from dpzoo.sim.execution.power import PowerCurve
from dpzoo.simulation import sample_size

search_sample_size = partial(sample_size, workers=1, progress=False, report=False)


def compute_exact_n(shift, widen=1):
    return ceil(((widen * norm.ppf(0.95) + norm.ppf(0.8)) / shift) ** 2)


def test_sizes_match_closed_form():
    methods = {"z": z_posterior, "wide": partial(z_posterior, widen=2)}
    result = search_sample_size(
        build_toy_study(data={"n": 9, "shift": [0, 0.25, 0.5, 4]}, methods=methods, replicates=400),
        max_n=150,
    )
    sizes = result.sizes.set_index(["shift", "method"])
    for shift, method, widen in ((0.25, "z", 1), (0.5, "z", 1), (0.5, "wide", 2)):
        row = sizes.loc[shift, method]
        assert row["n_lower"] <= row["n"] <= row["n_upper"] < 1.35 * row["n_lower"]
        error = (row["n_upper"] - row["n_lower"]) / (2 * 1.96)
        assert abs(row["n"] - compute_exact_n(shift, widen)) <= 4 * error
    assert compute_exact_n(0.25, 2) > 150
    assert sizes.loc[0.25, "wide"]["n"] is pd.NA
    assert "no n up to 150 is enough" in sizes.loc[0.25, "wide"]["note"]
    assert "not beyond the null" in sizes.loc[0, "z"]["note"]
    assert (sizes.loc[4, "z"]["n"], sizes.loc[4, "z"]["note"]) == (
        2,
        "the smallest n tried is enough",
    )


def test_size_interval_has_nominal_coverage():
    rng, search_count = np.random.default_rng(1), 500
    n, trials = np.array([256, 512, 724, 861, 1024, 1218]), np.array([100, 100, *[500] * 4])
    power = norm.cdf(0.08 * np.sqrt(n) - norm.ppf(0.95))
    curves = [PowerCurve(n, rng.binomial(trials, power), trials) for _ in range(search_count)]
    sizes = [curve.estimate_size(0.8, 2000) for curve in curves]
    coverage = np.mean([size.lower <= compute_exact_n(0.08) <= size.upper for size in sizes])
    assert coverage == pytest.approx(0.95, abs=4 * sqrt(0.95 * 0.05 / search_count))


def test_plateau_at_target_has_no_upper_limit():
    n = np.array([100, 141, 168, 200])
    size = PowerCurve(n, np.array([396, 402, 399, 401]), np.full(4, 500)).estimate_size(0.8, 200)
    assert size.lower is not None
    assert size.upper is None


def test_repeated_search_replays_three_replicates_per_cell(tmp_path):
    study = build_toy_study(methods={"z": partial(fit_with_logging, log=str(tmp_path / "log"))})
    first = search_sample_size(study, out=tmp_path, report=True)
    fits = len(read_worker_pids(tmp_path / "log"))
    assert search_sample_size(study, out=tmp_path).sizes.equals(first.sizes)
    assert len(read_worker_pids(tmp_path / "log")) == fits + 3 * first.powers["n"].nunique()
    assert pd.read_csv(tmp_path / "sample_size.csv")["n"].item() == first.sizes["n"].item()
    assert (tmp_path / "power.pdf").read_bytes().startswith(b"%PDF")


def test_note_names_direction_for_opposite_effect():
    note = (
        search_sample_size(build_toy_study(data={"n": 9, "shift": -1}, replicates=5), max_n=4)
        .sizes["note"]
        .item()
    )
    assert 'direction = "less"' in note


def test_trial_is_sized_by_last_visit_contrast():
    def estimate_last_visit(data, seed):
        y = data["y"][data["time"] == 2]
        difference, half_width = y[1::2].mean() - y[::2].mean(), norm.ppf(0.975) * 2 / sqrt(len(y))
        return {
            "contrast": Estimate(difference, difference - half_width, difference + half_width),
            "mu0": np.ones((9, 2)),
        }

    data = {"n": 2, "times": [0, 2], "mean": [1, 1], "tau": [0, 0], "sigma": 1, "treatment": 0.5}
    result = search_sample_size(
        Study(model="longitudinal", data=data, methods={"z": estimate_last_visit}, replicates=300)
    )
    assert result.all_sizes["estimand"].tolist() == ["contrast", "mu0[time]"]
    assert result.sizes["estimand"].tolist() == ["contrast"]
    size = result.sizes.iloc[0]
    assert abs(size["n"] - compute_exact_n(0.5)) <= 4 * (size["n_upper"] - size["n_lower"]) / (
        2 * 1.96
    )
    assert "both arms together" in " ".join(format_sample_sizes(result).split())


def test_mu0_is_included_only_on_request(tmp_path):
    study = Study(
        model="normal_location",
        data={"n": 2, "mean": 1, "tau": 0.1, "se": 0.2},
        methods={"dl": {"estimator": "dl"}},
        replicates=5,
    )
    result = search_sample_size(study, out=tmp_path, max_n=4)
    assert set(result.sizes["estimand"]) == set(result.powers["estimand"]) == {"pop_mean"}
    assert "mu0" not in format_sample_sizes(result)
    for name in ("sample_size.csv", "power.csv"):
        assert set(pd.read_csv(tmp_path / name)["estimand"]) == {"mu0", "pop_mean"}
    study_with_mu0 = study.replace(estimands=["mu0", "pop_mean"])
    for requested in (
        search_sample_size(study, max_n=4, details=True),
        search_sample_size(study_with_mu0, max_n=4),
    ):
        assert requested.sizes["estimand"].tolist() == ["mu0", "pop_mean"]


def test_search_rejects_invalid_arguments_and_failed_fits():
    with raises_input_error("invalid_size_search", match="(?s)power.*80.*max_n=1"):
        search_sample_size(build_toy_study(), 80, max_n=1)
    with raises_input_error("no_decision_probability", match="division by zero"):
        search_sample_size(
            build_toy_study(methods={"bad": lambda data, seed: 1 / 0}, replicates=2), max_n=8
        )
