"""Results directories of every released format open, and reproduce their saved summary."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from input_errors import raises_input_error
from toy_study import run_toy_study

import dpzoo as dz
from dpzoo.sim.execution.replay import load_stored_study
from dpzoo.sim.execution.runner import Runner

STORED_DIRECTORIES = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.mark.parametrize("directory", STORED_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_study_opens_completely(directory, tmp_path):
    results = dz.open_results(shutil.copytree(directory, tmp_path / "study"))
    saved = pd.read_csv(directory / "summary.csv")
    pd.testing.assert_frame_equal(results.summary[saved.columns], saved, check_dtype=False)
    assert len(results.rows()) == saved["replicates"].sum()


def copy_with_edited_record(tmp_path, change):
    directory = shutil.copytree(STORED_DIRECTORIES[0], tmp_path / "study")
    record = json.loads((directory / "study.json").read_text())
    change(record)
    (directory / "study.json").write_text(json.dumps(record))
    return directory


def test_format_1_replay_matches_row_within_mcse():
    result = dz.replay(STORED_DIRECTORIES[0], 2)
    stored = dz.open_results(STORED_DIRECTORIES[0]).rows().query("replicate == 2").reset_index()
    errors = stored["post_sd"] * (2 / 1000) ** 0.5
    assert (abs(result.rows["estimate"] - stored["estimate"]) < 4 * errors).all()
    marginal_sd = (result.data["y"].var(ddof=1) + 0.2**2) ** 0.5
    tau = dz.model_of(result.traces["dp"]).priors["tau"]
    assert (tau.family, tau.args) == ("halfnormal", pytest.approx((1.5 * marginal_sd,)))


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        (
            {
                "model": "binary_meta",
                "data": {"n": 6, "mean": 1, "tau": 3, "arm_size": 50, "baseline_risk": 0.2},
            },
            ["mu0 ~ normal(0, 2.82)", "tau ~ halfnormal(0.5)", "tau_nu ~ halfnormal(2)"],
        ),
        (  # as dpzoo 0.1.0 prints them
            {
                "model": "longitudinal",
                "data": {
                    "n": 8,
                    "times": [0, 1, 3, 4],
                    "mean": [1, 2],
                    "tau": [1, 0.5],
                    "sigma": 1,
                    "dropout": 0.2,
                    "treatment": 0.4,
                },
                "methods": {
                    "normal": {
                        "effects": "dp",
                        "random": "time + time^2",
                        "priors": {"corr": "lkj(2)"},
                    }
                },
            },
            [
                "beta_scaled ~ normal(0, 35.78)",
                "sigma ~ halfnormal(1.895)",
                "tau ~ halfnormal([2.886, 1.225])",
            ],
        ),
    ],
)
def test_format_1_keeps_default_priors_and_formula_syntax(keys, lines, tmp_path):
    study = load_stored_study(
        copy_with_edited_record(tmp_path, lambda record: record["study"].update(keys))
    )
    model = study.methods["normal"].build_model(
        study.task.generate_replicate(study.scenarios[0], 99)[0]
    )
    assert set(lines) < set(model.prior_lines)


def test_format_1_rows_rejected_by_replay_are_not_reused(tmp_path, caplog):
    directory = copy_with_edited_record(tmp_path, lambda record: None)
    old = dz.open_results(directory)
    before, new = old.summary, run_toy_study(old.config, directory)
    assert not set(new.rows()["estimate"]) & set(old.rows()["estimate"])
    assert dz.open_results(directory / "history/1").summary.equals(before)
    assert "Recomputing normal, dp: its rows are from dpzoo 0.1.0" in caplog.text


def sample_mean(data, seed):
    return {"pop_mean": data["y"].mean()}


@pytest.fixture
def format2(tmp_path):
    return shutil.copytree(STORED_DIRECTORIES[1], tmp_path / "study")


def build_format2_study(function=sample_mean, **changes):
    keys = dz.open_results(STORED_DIRECTORIES[1]).config
    return dz.Study(**keys | {"methods": keys["methods"] | {"mean": function}} | changes)


def record_stored_batches(monkeypatch):
    batches, save = [], Runner._save_result
    monkeypatch.setattr(
        Runner, "_save_result", lambda *args: (batches.append(args[2].batch), save(*args))
    )
    return batches


@pytest.mark.parametrize(("effects", "scale"), [("normal", 0.3), ("dp", 0.3), ("t", 0.3 * 2**0.5)])
def test_format_2_replay_keeps_default_priors(format2, effects, scale):
    record = json.loads((format2 / "study.json").read_text())
    data = {"n": 4, "mean": 0, "tau": 0, "arm_size": 10**5, "baseline_risk": 1e-4, "measure": "rd"}
    record["study"].update(model="binary_meta", data=data, methods={"normal": {"effects": effects}})
    (format2 / "study.json").write_text(json.dumps(record))
    study = load_stored_study(format2)
    replicate = study.task.generate_replicate(study.scenarios[0], 0)[0]
    priors = study.methods["normal"].build_model(replicate).priors
    assert priors["mu0"].args == (0, 0.5)
    assert priors["tau"].args == pytest.approx((3, scale))


def test_format_2_replay_keeps_mixture_priors(format2):
    record = json.loads((format2 / "study.json").read_text())
    data = {"n": 40, "mean": 0, "tau": 1, "se": 0.1, "measure": "smd"}
    methods = {"normal": {"effects": "normal"}, "mixture": {"effects": "mixture"}}
    record["study"].update(model="normal_location", data=data, methods=methods)
    (format2 / "study.json").write_text(json.dumps(record))
    study = load_stored_study(format2)
    replicate = study.task.generate_replicate(study.scenarios[0], 0)[0]
    model = study.methods["mixture"].build_model(replicate)
    assert (model.priors["alpha"].args, model.priors["between_share"].args) == ((0.5, 5), (0, 1))
    assert model.priors["tau"] == dz.NormalLocation(model.table).priors["tau"]


def test_verified_format_2_rows_are_reused_and_preserved(format2, monkeypatch, caplog):
    expected = dz.open_results(format2).rows()
    parts = {file: file.read_bytes() for file in format2.glob("rows/*/*")}
    batches = record_stored_batches(monkeypatch)
    run_toy_study(build_format2_study().apply_overrides(data={"mean": 0}), format2)
    results = run_toy_study(build_format2_study(replicates=7), format2)
    assert {batch.replicates for batch in batches} == {range(6, 7)}
    assert results.record["format_version"] == 3 and "Recomputing" not in caplog.text
    assert results.rows().query("replicate < 6").reset_index(drop=True).equals(expected)
    assert dz.open_results(format2 / "history/1").rows().equals(expected)
    assert all(file.read_bytes() == content for file, content in parts.items())


def test_parts_without_checksums_or_warnings_are_migrated(format2, monkeypatch):
    record = json.loads((format2 / "study.json").read_text())
    (format2 / "study.json").write_text(json.dumps(record | {"format_version": 1}))
    for file in format2.glob("rows/*/*"):
        table = pq.ParquetFile(file).read().replace_schema_metadata().drop_columns("warnings")
        pq.write_table(table, file, write_statistics=False, store_schema=False)
    batches = record_stored_batches(monkeypatch)
    assert (
        run_toy_study(build_format2_study(), format2)
        .rows()
        .equals(dz.open_results(STORED_DIRECTORIES[1]).rows())
    )
    assert not batches


def test_format_2_part_from_another_cell_is_not_migrated(format2, caplog):
    scenarios = dz.open_results(format2).record["scenarios"]
    source, target = (format2 / "rows" / scenario["cells"]["mean"] for scenario in scenarios)
    shutil.copy(source / "0000000-0000000.parquet", target)
    assert (
        run_toy_study(build_format2_study(), format2)
        .rows()
        .equals(dz.open_results(STORED_DIRECTORIES[1]).rows())
    )
    assert "Recomputing mean: its rows are from dpzoo 0.2.0" in caplog.text


def test_format_2_rows_are_not_reused_after_source_edit(format2, monkeypatch):
    def edited_mean(data, seed):
        return {"pop_mean": min(data["y"].mean(), 100)}

    edited_mean.__qualname__ = "sample_mean"
    run_toy_study(build_format2_study(), format2)
    batches = record_stored_batches(monkeypatch)
    run_toy_study(build_format2_study(edited_mean), format2)
    assert {batch.methods for batch in batches} == {("mean",)}
    assert sum(len(batch.replicates) for batch in batches) == 12


def test_invalid_cell_identifier_is_rejected(tmp_path):
    directory = copy_with_edited_record(
        tmp_path, lambda record: record["scenarios"][0]["cells"].update(dp="../..")
    )
    with raises_input_error("invalid_cell"):
        dz.open_results(directory).rows()
