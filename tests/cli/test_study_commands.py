"""The simulation study commands."""

import json
import re
import sys

import pandas as pd
import pytest
import xarray as xr

from dpzoo.cli.main import main
from dpzoo.cli.options.study import parse_toml_assignments

STUDY = """
model = "normal_location"
replicates = 4
[data]
n = [5, 10]
mean = 1
tau = 0.3
se = 0.3
[methods.parametric]
effects = "normal"
[methods.dp]
effects = "dp"
priors = { alpha = 2 }
"""
NETWORK_STUDY = """
model = "network_meta"
replicates = 4
data = { treatments = 4, mean = 1, tau = 0.2, arm_size = 100, baseline_risk = 0.3 }
methods.netmeta = { estimator = "dl" }
"""
MEASURES = ("bias", "emp_se", "rmse", "post_sd", "post_var", "alci", "coverage", "power")
FAST_OPTIONS = ("--workers", "1", "--no-report")


@pytest.fixture
def dpzoo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(STUDY)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["dpzoo", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output.err if status else output.out

    return run_command


def test_sim_writes_documented_files_and_replay_reproduces_row(dpzoo, tmp_path):
    output = dpzoo("sim", "mine.toml", "--truncation", "sqrt", *FAST_OPTIONS)
    assert "pop_mean" in output
    assert "dp: Truncated at 3 atoms" in output
    out = tmp_path / "results/mine"
    summary = pd.read_csv(out / "summary.csv")
    labels = ["n", "mean", "tau", "se", "method", "estimand", "replicates", "failed", "unconverged"]
    measures = [name + end for name in MEASURES for end in ("", "_mcse")]
    assert list(summary) == [*labels, *measures, "power_type", "decision_rule"]
    assert summary["estimand"].tolist() == ["mu0", "pop_mean"] * 4
    record = json.loads((out / "study.json").read_text())
    assert record["format_version"] == 3
    assert {"dpzoo", "numpy", "pymc"} <= record["versions"].keys()
    assert record["study"]["methods"]["dp"]["truncation"] == "sqrt"

    dpzoo("replay", str(out), "--replicate", "2", "--where", "n=10", "--out", "again")
    rows = pd.read_parquet(out / "replicates.parquet").set_index(
        ["n", "method", "replicate", "estimand"]
    )
    trace = xr.load_datatree(tmp_path / "again/dp.nc")
    stored = rows["estimate"][10, "dp", 2, "pop_mean"]
    assert float(trace["posterior"]["pop_mean"].mean()) == pytest.approx(stored, rel=1e-12)
    data = pd.read_csv(tmp_path / "again/data.csv")
    assert trace["observed_data"]["y"].values == pytest.approx(data["y"])


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("sim nothing.toml", "neither a study file nor a bundled study"),
        ("sim mine.toml --replicates 0 --engine stan", "(?s)replicates:.*engine:"),
        ("sim mine.toml --workers 0", "workers must be between"),
        ("sim mine.toml --set taus=1", "did you mean 'tau'"),
        ("sim mine.toml --prior alpha=-1", "alpha: must be above 0"),
        ("sample-size mine.toml --power 80", "between 0 and 1"),
        ("replay mine.toml --replicate 0 --where n=7", "choose from 5, 10"),
        ("replay mine.toml --replicate 0 --where n=5 --method pd", "no method is named"),
        ("replay . --replicate 0", "contains no study"),
    ],
)
def test_invalid_input_prints_message_and_writes_nothing(dpzoo, tmp_path, arguments, pattern):
    assert re.search(pattern, dpzoo(*arguments.split(), status=2))
    assert not (tmp_path / "results").exists()


def test_interrupt_prints_resume_instructions(dpzoo, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dpzoo.sim.config.batches.SimulationTask.run_batch", raise_interrupt)
    assert "run the same command again" in dpzoo("sim", "mine.toml", *FAST_OPTIONS, status=130)


def test_sample_size_accepts_study_without_n(dpzoo, tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY.replace("n = [5, 10]", ""))
    arguments = ("sample-size", "mine.toml", "--max-n", "8", *FAST_OPTIONS)
    output = dpzoo(*arguments)
    assert "smallest n" in output and not re.search(r"mu0 +\d", output)
    assert re.search(r"mu0 +\d", dpzoo(*arguments, "--details"))
    sizes = pd.read_csv(tmp_path / "results/mine-sample-size/sample_size.csv")
    assert sizes["estimand"].tolist() == ["mu0", "pop_mean"] * 2
    assert sizes["n"][0] <= 8


def test_sample_size_of_network_starts_at_min_n(dpzoo, tmp_path):
    (tmp_path / "network.toml").write_text(NETWORK_STUDY)
    arguments = ("sample-size", "network.toml", "--max-n", "6", *FAST_OPTIONS)
    assert "need n of 3 or more" in dpzoo(*arguments, status=2)
    dpzoo(*arguments, "--min-n", "3")
    powers = pd.read_csv(tmp_path / "results/network-sample-size/power.csv")
    assert powers["n"].min() == 3


def test_table1_includes_published_values(dpzoo, tmp_path):
    output = dpzoo(
        "table1", "--replicates", "2", "--set", "n=20,21", "--set", "mean=0.8", *FAST_OPTIONS
    )
    assert re.search(r"-0\.069 \(0\.96\) +3\.90 +0\.020", output)
    table = pd.read_csv(tmp_path / "results/table1/table1.csv").dropna(subset="paper_alci")
    assert table[["n", "estimand", "paper_alci"]].values.tolist() == [
        [20, "mu0", 1.88],
        [20, "mu0", 3.90],
    ]


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("figure1 --set mean=0 --prior alpha=4", r"(?s)baseline_risk=0.3.*alpha\s=\s4.*DP larger"),
        ("longitudinal --set n=10", r"(?s)mu0\[time\].*dp power"),
        (
            "robustness --set n=10 --set se=0.5 --set shape=t,bimodal",
            r"(?s)hartung_knapp.*theta_new:.*\nbimodal",
        ),
    ],
)
def test_bundled_studies_print_settings_and_results(dpzoo, arguments, pattern):
    assert re.search(pattern, dpzoo(*arguments.split(), "--replicates", "2", *FAST_OPTIONS))


def test_parse_assignments_reads_toml_values():
    assignments = ["n=10,20", "shape=t, bimodal", "times=[0, 4]", "tau=0.5", "noise=t"]
    expected = {"n": [10, 20], "shape": ["t", "bimodal"], "times": [0, 4], "tau": 0.5, "noise": "t"}
    assert parse_toml_assignments("--set", assignments) == expected
