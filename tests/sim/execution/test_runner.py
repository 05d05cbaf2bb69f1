"""Running a study: seeding, extension, failures and user-defined functions."""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from input_errors import raises_input_error
from pandas.testing import assert_frame_equal
from toy_study import (
    build_toy_study,
    fit_with_logging,
    read_worker_pids,
    run_toy_study,
    sample_posterior,
    z_posterior,
)

from dpzoo.analysis.studies.terminal import format_results
from dpzoo.models.errors import InputError
from dpzoo.sim.metrics.scores import Probability
from dpzoo.sim.storage.results import open_results
from dpzoo.simulation import replay


def assert_identical(left, right):
    assert_frame_equal(left, right, check_exact=True)


def test_rows_are_independent_of_workers_and_other_scenarios():
    rows = run_toy_study(build_toy_study()).rows()
    assert_identical(run_toy_study(build_toy_study(), workers=2).rows(), rows)
    shuffled = run_toy_study(build_toy_study(data={"n": [20, 7, 5], "shift": 0.5}))
    assert_identical(shuffled.rows(n=5), rows[rows["n"] == 5])
    assert rows["estimate"].is_unique
    assert not np.isin(
        run_toy_study(build_toy_study(seed=2)).rows()["estimate"], rows["estimate"]
    ).any()


def test_methods_receive_same_data_despite_mutation():
    def mutate_data(data, seed):
        output = {"mean": data["y"].mean()}
        data["y"] += 100
        return output

    rows = run_toy_study(
        build_toy_study(
            methods={"a": mutate_data, "b": lambda data, seed: {"mean": data["y"].mean()}}
        )
    ).rows()
    first, second = (
        method_rows["estimate"].to_numpy() for _, method_rows in rows.groupby("method")
    )
    np.testing.assert_array_equal(first, second)


def test_extended_study_runs_only_missing_fits(tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"
    methods = {"z": partial(fit_with_logging, log=str(log))}
    more_methods = methods | {"again": partial(fit_with_logging, log=str(log), delay=1e-9)}
    data = {"n": [10, 5, 20], "shift": 0.5}
    steps = [  # the new fits, and the stored cells, of which three replicates each are replayed
        (build_toy_study(methods=methods), 80, 0),
        (build_toy_study(methods=methods), 0, 2),
        (build_toy_study(methods=methods, replicates=50), 20, 2),
        (build_toy_study(methods=methods, replicates=33, decision={"threshold": 0.5}), 0, 2),
        (build_toy_study(methods=methods, replicates=50, data=data), 50, 2),
        (build_toy_study(methods=more_methods, replicates=60, data=data), 30 + 180, 3),
    ]
    for study, new_fits, stored_cell_count in steps:
        previous_fit_count = len(read_worker_pids(log))
        results = run_toy_study(study, out)
        assert len(read_worker_pids(log)) - previous_fit_count == new_fits + 3 * stored_cell_count
        assert_identical(results.summary, run_toy_study(study).summary)


def test_changed_method_keeps_old_rows_separate(tmp_path):
    narrow, wide = (build_toy_study(methods={"z": partial(z_posterior, widen=w)}) for w in (1, 3))
    first = run_toy_study(narrow, tmp_path).summary
    saved_summary = (tmp_path / "summary.csv").read_bytes()
    files = {file: file.read_bytes() for file in tmp_path.glob("rows/*/*.parquet")}
    second = run_toy_study(wide, tmp_path).summary
    np.testing.assert_allclose(second["alci"], 3 * first["alci"])
    assert (tmp_path / "history/1/summary.csv").read_bytes() == saved_summary
    assert all(file.read_bytes() == content for file, content in files.items())
    assert_identical(open_results(tmp_path / "history/1").summary, first)
    assert_identical(open_results(tmp_path).summary, second)


def test_failed_fits_are_counted_and_never_redrawn():
    def fail_intermittently(data, seed):
        if data["y"][0] > 1:
            raise ZeroDivisionError("too large")
        return {"mean": np.full(9, np.nan)} if data["y"][0] < -1 else z_posterior(data, seed)

    methods = {"first": lambda data, seed: {"mean": data["y"][0]}, "fragile": fail_intermittently}
    results = run_toy_study(
        build_toy_study(data={"n": 5, "shift": 0}, methods=methods, replicates=100)
    )
    rows = results.rows()
    first = rows.query("method == 'first'")["estimate"].to_numpy()
    method_rows = rows.query("method == 'fragile'")
    np.testing.assert_array_equal(method_rows["failure"] != "", abs(first) > 1)
    row = results.summary.iloc[1]
    assert (row["replicates"], row["failed"]) == (100, (abs(first) > 1).sum())
    assert row["bias"] == pytest.approx(method_rows["estimate"].mean())
    assert results.contrasts["pairs"].item() == 100 - row["failed"]
    assert dict(zip(results.failures["failure"], results.failures["fits"], strict=True)) == {
        "ZeroDivisionError: too large": (first > 1).sum(),
        "ValueError: mean is not finite": (first < -1).sum(),
    }


def test_method_warnings_are_stored_in_rows():
    def warn_intermittently(data, seed):
        if data["y"][0] > 0.5:
            warnings.warn("on the boundary", RuntimeWarning, stacklevel=1)
        return {"mean": data["y"][0]}

    results = run_toy_study(build_toy_study(methods={"wary": warn_intermittently}))
    rows = results.rows()
    expected = np.where(rows["estimate"] > 0.5, "RuntimeWarning: on the boundary", "")
    np.testing.assert_array_equal(rows["warnings"], expected)
    assert f"{(expected != '').sum()} of 80 fits gave a warning" in format_results(results)


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        (np.zeros(5), "a trace or a dict"),
        ({"median": np.zeros(5)}, "none of the estimands: mean"),
        ({"mean": np.zeros((2, 5, 3))}, "has the shape (2, 5, 3)"),
    ],
)
def test_malformed_output_is_recorded_as_failure(output, pattern, tmp_path):
    results = run_toy_study(
        build_toy_study(methods={"odd": lambda data, seed: output}, replicates=2), tmp_path
    )
    assert pattern in results.failures["failure"].item()
    assert results.summary["failed"].tolist() == [2, 2]
    assert results.summary["bias"].isna().all()


def test_generator_and_system_errors_stop_run(tmp_path):
    def raise_disk_full(data, seed):
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        run_toy_study(build_toy_study(methods={"z": raise_disk_full}), tmp_path)
    assert open_results(tmp_path).summary.empty
    with pytest.raises(InputError, match=r"returns \(data, truth\)"):
        run_toy_study(build_toy_study(generator=lambda rng, n, shift: rng.normal(size=n)))


def test_probability_output_and_unknown_truth_are_scored():
    def generator(rng, noise):
        return rng.random(), {"change": 1, "size": None}

    def method(data, seed):
        return {"change": Probability(data), "size": np.array([-1, 1, 2, 3.0])}

    data, decision = {"noise": ["t", "normal"]}, {"threshold": 0.7}
    study = build_toy_study(
        generator=generator, data=data, methods={"m": method}, decision=decision
    )
    summary = run_toy_study(study.replace(replicates=500)).summary.set_index(["estimand", "noise"])
    change, size = summary.loc["change"], summary.loc["size"]
    assert (abs(change["power"] - 0.3) < 4 * change["power_mcse"]).all()
    assert change["coverage"].isna().all()
    assert size["power"].tolist() == [1, 1]
    assert size[["bias", "coverage"]].isna().all(axis=None)


def test_trace_is_matched_by_label_and_checked_for_convergence():
    def generator(rng):
        return None, {"level": 0.0, "b": {"age": 1.0, "sex": 2.0}, "units": np.array([1.0, 5.0])}

    def method(data, seed, chain_offset):
        noise = np.random.default_rng(seed).normal(size=(2, 2000))
        sample = ("chain", "draw")
        variables = {
            "level": (sample, noise + [[0], [chain_offset]]),
            "b": ((*sample, "term"), np.broadcast_to([2.0, 1.5], (2, 2000, 2))),
            "units": ((*sample, "unit"), noise[..., None] / 1000 + [1, 3]),
        }
        return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, {"term": ["sex", "age"]})})

    methods = {"mixed": partial(method, chain_offset=0), "stuck": partial(method, chain_offset=3)}
    results = run_toy_study(
        build_toy_study(generator=generator, data={}, methods=methods, replicates=3)
    )
    assert results.fits["unconverged"].tolist() == [0, 3]
    mixed = results.summary.query("method == 'mixed'").set_index("estimand")
    assert mixed.loc[["b[age]", "b[sex]"], "bias"].tolist() == [0.5, 0]
    assert mixed.loc["units", "rmse"] == pytest.approx(2**0.5, abs=1e-3)
    assert mixed.loc["units", "coverage"] == 0.5


def test_replay_reproduces_user_method_draws(tmp_path):
    study = build_toy_study(methods={"a/b": sample_posterior, "bad": lambda data, seed: 1 / 0})
    stored = run_toy_study(study, tmp_path).rows(n=20).query("replicate == 7")
    result = replay(study, 7, {"n": 20}, out=tmp_path / "one")
    draws = xr.load_datatree(tmp_path / "one/a_b.nc")["posterior"]["mean"]
    assert draws.mean() == pytest.approx(stored["estimate"].iloc[0], rel=1e-12)
    assert isinstance(result.failures["bad"], ZeroDivisionError)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "one/data.csv")["y"], result.data["y"])
    with raises_input_error("functions_not_stored"):
        replay(tmp_path, 7, {"n": 20})
    with raises_input_error("ambiguous_scenario", match=r"n \(5, 20\)"):
        replay(study, 7)
    with raises_input_error("replicate_out_of_range", match="0 to 39"):
        replay(study, 40, {"n": 20})


def test_unmatched_value_combination_is_rejected():
    study = build_toy_study(
        data={}, cases=[{"n": 5, "shift": 0}, {"n": 20, "shift": 1}], replicates=2
    )
    for select_scenario in (
        lambda where: replay(study, 0, where),
        lambda where: run_toy_study(study).rows(**where),
    ):
        with raises_input_error("no_matching_scenario", match="n=5, shift=1"):
            select_scenario({"n": 5, "shift": 1})


def test_foreign_or_newer_record_is_not_modified(tmp_path):
    for content, code in (
        ({"mine": 1}, "invalid_study_record"),
        ({"format": "dpzoo study", "format_version": 99}, "unsupported_study_format"),
    ):
        (tmp_path / "study.json").write_text(json.dumps(content))
        with raises_input_error(code):
            run_toy_study(build_toy_study(), tmp_path)
        assert json.loads((tmp_path / "study.json").read_text()) == content
