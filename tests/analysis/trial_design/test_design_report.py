"""A design's report, its file format, and the two commands."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from design_references import CROHN_PRIOR, SPONDYLITIS_PRIOR
from input_errors import raises_input_error
from scipy import special

import dpzoo as dz
from dpzoo.analysis.trial_design import borrowing_study
from dpzoo.analysis.trial_design.design_file import DesignFile

PUBLISHED_DESIGN = dz.TrialDesign(24, 6, "beta(0.5, 1)", SPONDYLITIS_PRIOR, 0.95)
MINIMAL_FILE = "n_t = 40\nn_c = 20\ntrue_t = 0.5\ntrue_c = 0.2\n"


def test_report_leads_with_the_gain_and_the_cost():
    report = dz.DesignReport(PUBLISHED_DESIGN, 0.6, 0.25, control_range=(0.1, 0.5))
    table = report.table
    assert table.loc["this design", ["power", "max_type1_error"]].round(4).tolist() == [
        0.8705,
        0.3203,
    ]
    assert round(table.loc["no borrowing", "power"], 4) == 0.4358
    resized = dz.TrialDesign(4, 1, threshold=0.95).find_sample_size(
        table["power"].iloc[0], 0.6, 0.25
    )
    assert report.patients_saved == resized.n_t + resized.n_c - 30
    lead = " ".join(str(report).split("\n* ")[0].split())
    reference = table.loc["no borrowing", "max_type1_error"]
    for text in (lead, report.protocol):
        assert re.search(
            rf"saves {report.patients_saved} .* 0.1 to 0.5.* 0.320.* {reference:.3f}", text
        )
    assert "higher beyond that range" in str(report)


def test_borrowing_from_the_wrong_history_costs_patients():
    design = dz.TrialDesign(1, 1, prior_c="beta(20, 30)")
    report = dz.DesignReport(design, 0.45, 0.2, power=0.8)
    assert report.patients_saved < 0 and f"costs {-report.patients_saved} " in str(report)


@pytest.mark.parametrize(
    "design, keywords, row_count",
    [
        (dz.TrialDesign(50, 50, "beta(0.5, 0.5)", margin=-0.1), {"true_t": 0.9, "true_c": 0.9}, 1),
        (
            dz.TrialDesign(30, prior_t="beta(8, 12)", margin=0.25),
            {"true_t": 0.5, "effect": "beta(5, 5)"},
            3,
        ),
        (dz.TrialDesign(60, 0, prior_c=SPONDYLITIS_PRIOR), {"true_t": 0.7}, 3),
        (
            dz.TrialDesign(2, 1, None, CROHN_PRIOR, direction="less"),
            {"effect": "normal(-50, 20)", "assurance": 0.7},
            4,
        ),
        (dz.TrialDesign(90, 90, None, "gamma(20, 40)", direction="less"), {"true_t": 0.25}, 3),
    ],
)
def test_every_kind_of_design_has_a_page(design, keywords, row_count):
    report = dz.DesignReport(design, **keywords, title="<b>$x$")
    page = report._repr_html_()
    assert len(report.table) == row_count and "<b>" not in page
    assert not re.search(r"\bnan\b|None", re.sub('src=".*?"', "", page) + str(report))
    assert (report.patients_saved is None) == (row_count == 1)


def test_command_writes_a_protocol_whose_prior_reads_back(run_cli):
    Path("plans").mkdir()
    dz.load("warfarin").to_csv("plans/history.csv", index=False)
    Path("plans/stroke.toml").write_text(
        '\ufeffdirection = "less"\r\nexposure = 2\r\nassurance = 0.8\r\n'
        '[historical]\r\ndata = "history.csv"\r\nwhere = "study!=EAFT"\r\n'
        '[effect]\r\ndata = "warfarin"\r\n[result]\r\nevents_t = 3\r\nevents_c = 19\r\n',
        encoding="utf-8",
    )
    status, output = run_cli("design", "plans/stroke.toml")
    assert status == 0 and "The trial succeeds" in output and "from 5 historical trials" in output
    directory = Path("results/stroke")
    protocol = (directory / "protocol.txt").read_text()
    prior = dz.MixturePrior(
        re.search(r"for the control rate is (.*?\))\. ", protocol)[1], exposure=2
    )
    assert prior.weights[-1] == 0.2 and prior.parameters[-1, 1] == 2
    planned = pd.read_csv(directory / "designs.csv").iloc[0]
    design = dz.TrialDesign(planned["n_t"], planned["n_c"], prior_c=prior, direction="less")
    worst = planned["worst_true_c"]
    assert design.compute_power(worst, worst) == pytest.approx(planned["max_type1_error"], abs=1e-8)
    assert planned["assurance"] >= 0.8
    assert all((directory / f"{name}.pdf").exists() for name in ("prior", "power", "type1_error"))
    (directory / "protocol.txt").write_text("edited")
    assert run_cli("design", "plans/stroke.toml")[0] == 2
    assert (directory / "protocol.txt").read_text() == "edited"


@pytest.mark.parametrize(
    "text, code, name",
    [
        ("n_t = 1,5", "invalid_toml", "line 1"),
        (MINIMAL_FILE + "treshold = 0.9", "invalid_design", "did you mean 'threshold'"),
        (MINIMAL_FILE + "power = 80", "invalid_design", "power"),
        (MINIMAL_FILE + "robust = 0.2", "invalid_design", "robust"),
        (MINIMAL_FILE + 'prior_c = ""', "invalid_prior_syntax", "prior_c"),
        (MINIMAL_FILE + "assurance = 0.7", "invalid_design", "effect"),
        (MINIMAL_FILE.replace("n_c", "#"), "invalid_design", "n_c"),
        (MINIMAL_FILE + '[historical]\ndata = "absent.csv"', "invalid_design", "absent.csv"),
        (
            MINIMAL_FILE + '[historical]\ndata = "bcg"\npower = 0.8',
            "invalid_design",
            "historical.power",
        ),
        (MINIMAL_FILE + '[historical]\ndata = "teacher"', "no_control_arms", "historical"),
        (MINIMAL_FILE + "[result]\nevents = 3", "invalid_design", "result.events"),
        (MINIMAL_FILE + 'direction = "less"', "unreachable_target", "direction"),
    ],
)
def test_invalid_file_names_the_key(text, code, name, tmp_path):
    (path := tmp_path / "design.toml").write_text(text)
    with raises_input_error(code, name):
        DesignFile(path).build_report()


def test_study_averages_over_the_true_new_trial():
    """With 2,000 patients in each of 24 like trials, the prior is nearly the true distribution."""
    data, _ = borrowing_study.generate_controls(np.random.default_rng(1), "alike", 24, 2000)
    result = borrowing_study.assess_borrowing(data, 1, "normal")
    prior = dz.derive_map_prior(data["table"])
    limits = special.logit(prior.compute_quantile([0.025, 0.975])) - special.logit(0.25)
    assert result["coverage"]["plain"] == pytest.approx(
        np.diff(special.ndtr(limits / 0.15))[0], abs=0.01
    )
    assert result["saved"]["plain"] > result["saved"]["robust"] > 0
    assert result["max_type1_error"]["plain"] > result["max_type1_error"]["robust"] > 0.05
    assert result["type1_error"]["plain"] < 0.05


def test_borrowing_command_summarizes_its_rows(run_cli):
    arguments = ("borrowing", "--replicates", 2, "--workers", 1, "--set", "pattern=groups")
    status, output = run_cli(*arguments, "--set", "n=6")
    assert status == 0 and "one-sided" in output
    summary = pd.read_csv("results/borrowing/borrowing.csv").set_index(["prior", "effects"])
    rows = dz.open_results("results/borrowing").rows().query("estimand == 'saved[robust]'")
    means = rows.groupby("method")["estimate"].mean()
    assert summary.loc["robust", "saved"].to_dict() == means.to_dict()
    assert summary.loc["robust", "saved_diff"].to_dict() == (means - means["normal"]).to_dict()
    assert run_cli(*arguments, "--set", "n=1")[0] == 2
