"""`dpzoo network`."""

import pandas as pd
import pytest
from network_examples import create_complete_network, shift_arms


def test_output_leads_with_effects_heterogeneity_and_consistency(run_cli):
    status, output = run_cli("network", "smoking", "--better", "higher", "--seed", 1)
    parts = ["against no contact", "The between-study SD", "Direct and indirect", "League table"]
    parts += ["prediction intervals", "Absolute risks", "SUCRA"]
    indices = [output.index(part) for part in parts]
    assert status == 0 and indices == sorted(indices) and "!" not in output


def test_default_report_has_intervals_from_normal_effects_only(run_cli):
    status, _ = run_cli("network", "smoking", "--better", "higher", "--seed", 1, "--out", "out")
    assert status == 0
    for name in ("league", "ranks", "parameters"):
        assert set(pd.read_csv(f"out/{name}.csv")["method"]) == {"normal"}
    refits = pd.read_csv("out/model_fit.csv", index_col="method").loc[["t", "common"]]
    assert refits["dic"].notna().all() and refits["tau_upper"].isna().all()
    assert pd.read_csv("out/arms.csv")["t_weight"].between(0.3, 1.5).all()


def test_report_has_no_ranks_without_better(run_cli, tmp_path):
    data = shift_arms(create_complete_network(repeats=3), "B/D", "D", 1.0)
    data.to_csv("arms.csv", index=False)
    options = ["--reference", "c", "--effects", "common,normal", "--seed", 1, "--details"]
    status, output = run_cli("network", "arms.csv", *options, "--out", "out")
    assert status == 0 and "against C" in output and "disagree on" in output
    assert "--better lower" in output and "SUCRA" not in output
    assert not list(tmp_path.glob("out/rank*"))
    assert "SUCRA" not in (tmp_path / "out/report.html").read_text()
    methods = pd.read_csv("out/model_fit.csv")["method"].tolist()
    assert methods == ["common", "normal", "t", "unrelated mean effects"]


@pytest.mark.parametrize(
    "options, expected",
    [
        (["--better", "more"], "--better lower"),
        (["--reference", "self-hlp"], "self-help"),
        (["--effects", "dp"], "DP"),
        (["--control-risk", 20], "--control-risk"),
        (["--at", "age=50"], "'age'"),
        (["--effects", "common", "--prior", "tau=halfnormal(1)"], "tau"),
    ],
)
def test_invalid_option_is_rejected_before_any_output(options, expected, run_cli, tmp_path):
    status, output = run_cli("network", "smoking", *options, "--out", "out")
    assert status == 2 and expected in output and not (tmp_path / "out").exists()


def test_report_never_replaces_its_input(run_cli, tmp_path):
    create_complete_network().to_csv("arms.csv", index=False)
    content = (tmp_path / "arms.csv").read_text()
    status, _ = run_cli("network", "arms.csv", "--out", ".")
    assert status == 2 and (tmp_path / "arms.csv").read_text() == content
