"""`dpzoo changepoint` and `dpzoo petrone-raftery`, as a user runs them."""

import math

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dpzoo import plot_changepoint, segment_posterior
from dpzoo.analysis.formatting.changepoint import (
    describe_dp_influence,
    format_conclusion,
    format_exponential,
)
from dpzoo.cli.main import app
from dpzoo.models.changepoint.residual_checks import diagnose_changes
from dpzoo.models.changepoint.single_change import ChangePoint
from dpzoo.models.errors import InputError


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_nile_changes_after_1898(tmp_path):
    text = run_command("changepoint", "nile", "--segments", 3, "--out", tmp_path)
    assert text.index("A change after 1898 (c = 28") < text.index("DP")
    table = pd.read_csv(tmp_path / "changepoint.csv")
    assert list(table) == ["c", "parametric", "dp", "hierarchical_dp"]
    assert list(table["c"]) == list(range(101)) and table["parametric"].idxmax() == 28
    np.testing.assert_allclose(table.iloc[:, 1:].sum(), 1)
    assert pd.read_csv(tmp_path / "segments.csv").set_index("segments")["parametric"].idxmax() == 2
    assert (tmp_path / "changepoint.png").read_bytes().startswith(b"\x89PNG")


def test_paper_priors_report_influence_of_k(tmp_path):
    path = tmp_path / "series.csv"
    pd.DataFrame({"level": np.random.default_rng(1).normal(5, 1, 30)}).to_csv(path, index=False)
    priors = ["sigma=1", "before=normal(5, 1)", "after=normal(8, 1)", "alpha=1"]
    text = run_command(
        "changepoint", path, "--column", "level", *(f"--prior={prior}" for prior in priors)
    )
    assert "No sign of a change" in text
    assert "The factor k, and not the data, drives the DP" in text
    assert text == run_command("changepoint", path, "--column", "level", "--priors", "paper")


def test_output_does_not_overwrite_input(tmp_path):
    path = tmp_path / "changepoint.csv"
    path.write_text("y\n1\n2\n4\n")
    with pytest.raises(InputError, match="would replace"):
        run_command("changepoint", path, "--out", tmp_path)
    assert path.read_text() == "y\n1\n2\n4\n"


def test_dp_influence_is_attributed_to_k_or_ties():
    noise = np.random.default_rng(2).normal(size=60)
    clear_fit = ChangePoint(noise + np.repeat([0, 8], 30)).fit()
    assert "drives" not in describe_dp_influence(clear_fit)[1] and not diagnose_changes(
        clear_fit.model, [30]
    )
    assert "little effect" in describe_dp_influence(ChangePoint(noise, {"alpha": 1e6}).fit())[1]
    regrouped_fit = ChangePoint([1, 5] * 10 + [2, 4] * 10, {"alpha": 1e-3}, resolution=1).fit()
    assert format_conclusion(regrouped_fit).startswith("No sign")
    assert describe_dp_influence(regrouped_fit)[1].startswith("Where the tied values fall")


@pytest.mark.parametrize(
    ("log10", "text"),
    [(0.8633, "7.3"), (-3.745, "0.00018"), (4.9999, "1.0e+05"), (-900.3, "5.0e-901")],
)
def test_format_exponential_handles_any_magnitude(log10, text):
    assert format_exponential(log10 * math.log(10)) == text


def test_petrone_raftery_writes_tables_figures_and_study(tmp_path):
    text = run_command("petrone-raftery", "--replicates", 8, "--workers", 1, "--out", tmp_path)
    assert "fresh sample" in text
    assert all((tmp_path / f"figure{number}.png").exists() for number in range(1, 6))
    y = pd.read_csv(tmp_path / "fresh_sample.csv")["y"]
    bayes_factors = pd.read_csv(tmp_path / "table1.csv")["fresh_sample"]
    assert bayes_factors[0] == pytest.approx(ChangePoint(y, "paper").posterior().bayes_factor)
    assert bayes_factors[1] < bayes_factors[2] < bayes_factors[0]
    rates = pd.read_csv(tmp_path / "declared_changes.csv")
    assert not rates["failed"].any()
    null_rates = rates.query("noise == 'normal' and shift == 0 and n == 200").set_index("method")
    assert list(null_rates["declares_change"][["parametric", "dp, alpha 1"]]) == [0, 1]


def write_series(tmp_path, y):
    path = tmp_path / "series.csv"
    pd.DataFrame({"y": y}).to_csv(path, index=False)
    return path


def test_report_names_tested_parameters(tmp_path):
    rng = np.random.default_rng(4)
    path = write_series(tmp_path, rng.normal(10, np.repeat([1, 4], 50)))
    text = run_command("changepoint", path, "--out", tmp_path / "out")
    assert "the SD goes from" in text and "Tested: a change in the mean or the spread" in text
    text = run_command("changepoint", path, "--family", "normal")
    assert "The spread may change" in text and "No sign" not in text
    path = write_series(tmp_path, rng.poisson(np.repeat([3, 0.5], 30)))
    text = run_command("changepoint", path, "--segments", 3, "--out", tmp_path / "out")
    assert "Tested: a change in the rate" in text and "DP's segments are left out" in text


def test_multiple_changes_appear_in_conclusion_and_figure(tmp_path):
    y = np.random.default_rng(5).normal(np.repeat([0, 9, 0], 30))
    text = run_command("changepoint", write_series(tmp_path, y), "--segments", 4)
    assert ". 2 changes, after observation 30 (95% interval 30 to 30) and obs" in text
    assert "A change after" not in text and "serial dependence" not in text
    series = plot_changepoint(ChangePoint(y).fit(), segment_posterior(y, 4)).axes[0]
    segment_means = [lines.get_segments()[0][0, 1] for lines in series.collections]
    np.testing.assert_allclose(segment_means, y.reshape(3, 30).mean(axis=1))
