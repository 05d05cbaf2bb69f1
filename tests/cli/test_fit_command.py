"""`dpzoo fit`, and invalid input to the commands that fit models."""

import re
import subprocess
import sys
from pathlib import Path

import arviz as az
import pandas as pd
import pytest
from typer.testing import CliRunner

import dpzoo as dz
from dpzoo.cli.main import app
from dpzoo.cli.options.fitting import ModelOptionGroup

SPECIAL_CHARACTERS_CSV = """study,events_t,n_t,events_c,n_c
<b>$x$</b>,3,40,12,41
=1+1,0,22,6,20
王小明,5,100,19,98
"""


@pytest.mark.parametrize(
    ("arguments", "expected_texts"),
    [
        (
            "bcg",
            [
                "normal skew_t dp",
                "Pooled odds ratio",
                "The primary model",
                "a new trial",
                "per 1,000",
                "I²",
            ],
        ),
        ("bcg --fixed latitude", ["normal skew_t mixture", "each unit of latitude multiplies"]),
        ("bcg --fixed allocation", ["allocation: systematic vs random", "residual heterogeneity"]),
        ("bcg --measure rr --effects both,t", ["normal dp t", "pooled risk ratio"]),
        ("bcg --fixed latitude --at latitude=15,45 --effects t", ["latitude 15", "latitude 45"]),
        ("vasospasm", ["typical study's proportion", "Averaged over all studies"]),
        ("orthodont --fixed sex*time", ["difference in mean at time 14 for sex: Male vs Female"]),
        (
            "epilepsy --family count --random 1 --fixed time+arm --effects normal",
            ["Rate ratio, within a subject", "Mean count at time 4, averaged over subjects"],
        ),
    ],
)
def test_fit_prints_results_in_under_40_lines(arguments, expected_texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(
        app, ["fit", *arguments.split(), "--seed", "1"], env={"COLUMNS": "100"}
    )
    assert result.exit_code == 0 and not list(Path().iterdir())
    assert len(result.stdout.splitlines()) < 40 and "[T." not in result.stdout
    for expected in expected_texts:
        assert expected in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("data", "keywords", "expected"),
    [
        ("bcg", {}, "normal skew_t dp"),
        ("bcg", {"effects": "all"}, "normal t skew_t dp mixture"),
        ("orthodont", {}, "normal dp"),
        ("orthodont", {"fixed": "sex"}, "normal mixture"),
        ("orthodont", {"effects": "all"}, "normal t dp mixture"),
    ],
)
def test_effects_are_those_that_the_data_support(data, keywords, expected):
    assert list(ModelOptionGroup(**keywords).build_models(dz.read(data))) == expected.split()


def test_one_study_needs_a_common_effect(run_cli):
    Path("one.csv").write_text("study,y,se\nSmith,0.4,0.2\nSmith,0.1,0.3\n")
    status, text = run_cli("fit", "one.csv")
    assert status == 2 and "--effects common" in text
    status, text = run_cli("fit", "one.csv", "--effects", "common", "--details", "--seed", 1)
    assert status == 0 and "the effect in one study" in text and "as independent" in text


def test_details_prints_priors_and_checks(run_cli):
    status, text = run_cli("fit", "bcg", "--details", "--seed", 1)
    assert status == 0
    assert "The prior on tau was a default scaled from the data" in text
    for expected in (
        "skew is",
        "Colditz",
        "under the prior",
        "left-out trial",
        "Hartung",
        "tau ~ half",
    ):
        assert expected in text
    # MetaStan's published result for a similar model: -0.76 (-1.16 to -0.38).
    assert re.search(r"pop_mean -0\.7[4-7] \(-1\.1\d to -0\.3\d\)", text)


def test_printed_seed_reproduces_the_run(run_cli):
    _, text = run_cli("fit", "teacher", "--effects", "normal")
    (seed,) = re.findall(r"seed (\d+)", text)
    _, repeated_text = run_cli("fit", "teacher", "--effects", "normal", "--seed", seed)
    assert repeated_text == text


def test_fit_without_report_imports_no_heavy_library():
    code = (
        "import sys; from dpzoo.cli.main import app\n"
        "app(['fit', 'bcg8_logor', '--seed', '1'], standalone_mode=False)\n"
        "print(sorted({'arviz', 'matplotlib', 'pymc', 'scipy.stats', 'xarray'} & set(sys.modules)))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.endswith("[]\n")


def test_output_directory_contains_report_tables_and_traces(run_cli):
    Path("trials.csv").write_text(SPECIAL_CHARACTERS_CSV, encoding="utf-8")
    assert run_cli("fit", "trials.csv", "--seed", 1, "--out", "out")[0] == 0
    traces = {name: dz.open_trace(f"out/{name}.nc") for name in ("normal", "skew_t", "dp")}
    assert traces["dp"].posterior.sizes["draw"] == 2500
    assert az.loo(traces["dp"]).elpd_i["study"].values.tolist() == ["<b>$x$</b>", "=1+1", "王小明"]
    summary = pd.read_csv("out/summary.csv", index_col=["estimand", "method"])
    assert summary["median"].to_dict() == pytest.approx(dz.compare(traces)["median"].to_dict())
    assert set(pd.read_csv("out/effects.csv")["study"]) == {"<b>$x$</b>", "'=1+1", "王小明"}
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;$x$&lt;/b&gt;" in page and "王小明" in page
    assert not re.search(r'(?:src|href)="(?:https?:)?//', page)
    assert "<img" in page and "G ~ DP(alpha" in page

    assert run_cli("fit", "trials.csv", "--seed", 1, "--effects", "normal", "--out", "out")[0] == 0
    file_names = {file.name for file in Path("out").iterdir()}
    assert {"normal.nc", "report.html"} <= file_names
    assert file_names.isdisjoint({"skew_t.nc", "dp.nc", "predictive_fit.csv"})


def test_formula_options_are_passed_to_the_model(run_cli):
    _, text = run_cli("fit", "orthodont", "--fixed", "sex", "--random", "1", "--effects", "normal")
    assert "sex: Male vs Female" in text and "per unit of time" not in text


def test_short_chains_are_flagged(run_cli):
    status, text = run_cli("fit", "teacher", "--draws", 5, "--chains", 1, "--seed", 1)
    assert status == 0 and "! The chains did not converge" in text and "convergence failed" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit bcg --effects dpp", "did you mean 'dp'"),
        ("fit bcg --fixed arm", "there is no column 'arm'"),
        ("fit bcg --effects normal --prior alpha=2", "belongs to DP effects"),
        (
            "fit bcg --threshold 0",
            "--threshold is a value of the odds ratio, so it must be above 0",
        ),
        ("fit bcg --effects common --prior tau=0.3", "a common effect has no tau"),
        ("sensitivity bcg --effects common --tau 0.3", "a common effect has no tau"),
        ("fit orthodont --effects skew_t", "repeated measures cannot have skew-t effects"),
        ("fit bcg --prob 95", "between 0 and 1"),
        ("fit summary.csv --out .", "would replace summary.csv"),
        ("fit bcg --out summary.csv", "summary.csv"),
        ("sensitivity bcg --tau lkj(1)", "does not apply"),
        ("tables23 orthodont", "these data are longitudinal"),
    ],
)
def test_invalid_input_exits_with_status_2(run_cli, arguments, message):
    Path("summary.csv").write_text(SPECIAL_CHARACTERS_CSV, encoding="utf-8")
    status, text = run_cli(*arguments.split())
    assert status == 2 and message in text
    assert Path("summary.csv").read_text(encoding="utf-8") == SPECIAL_CHARACTERS_CSV
