"""`dpzoo calibrate`: its files and exit status."""

import pandas as pd
from typer.testing import CliRunner

from dpzoo.cli.commands.calibrate import app
from dpzoo.sim.calibration.case import CalibrationCase


def run_command(output_directory):
    arguments = ["--case", "known errors, normal", "--replicates", "60", "--workers", "1"]
    return CliRunner().invoke(app, [*arguments, "--out", str(output_directory)])


def test_calibrate_writes_table_and_figure(tmp_path):
    result = run_command(tmp_path)
    assert result.exit_code == 0
    assert "Passed: 18 of 18" in result.output  # with a normal and with a mixture prior
    assert pd.read_csv(tmp_path / "calibration.csv")["inside_band"].tolist() == [True] * 18
    assert (tmp_path / "calibration.png").read_bytes().startswith(b"\x89PNG")


def test_calibrate_fails_sampler_that_ignores_data(tmp_path, monkeypatch):
    """Draws from the prior give the parameters uniform ranks, but not the log-likelihood."""
    build_model = CalibrationCase.build_model

    def build_uninformative_model(case, data):
        return build_model(case, data | {"se": 1e6 * data["se"]})

    monkeypatch.setattr(CalibrationCase, "build_model", build_uninformative_model)
    result = run_command(tmp_path)
    checks = pd.read_csv(tmp_path / "calibration.csv")
    assert result.exit_code == 1
    assert "FAILED" in result.output
    assert checks.loc[~checks["inside_band"], "quantity"].tolist() == ["log_likelihood"] * 2
