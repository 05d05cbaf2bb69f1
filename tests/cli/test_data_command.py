"""`dpzoo data` on networks."""

from pathlib import Path

import pandas as pd
import pytest

import dpzoo as dz

PAIRS = "studlab,treat1,treat2,TE,seTE\na,A,B,0.1,0.2\nb,A,C,-0.3,0.2\nc,B,C,0.2,0.3\n"
BASELINES = "study,treatment,diff,std.err\na,P,,\na,A,0.1,0.2\nb,P,,\nb,B,-0.3,0.2\n"


@pytest.mark.parametrize("name", ["smoking", "glucose"])
def test_bundled_network_is_shown_and_saved_without_a_model(run_cli, name):
    status, output = run_cli("data", name, "--save", "saved.csv")
    expected = dz.read(name, model="network_meta")
    assert status == 0 and f"{len(expected)} rows for network_meta" in output
    pd.testing.assert_frame_equal(dz.read("saved.csv", model="network_meta"), expected)


@pytest.mark.parametrize("text", [PAIRS, BASELINES])
def test_network_file_is_shown_without_a_model(run_cli, text):
    Path("network.csv").write_text(text)
    status, output = run_cli("data", "network.csv")
    assert status == 0 and output == run_cli("data", "network.csv", "--model", "network_meta")[1]


def test_invalid_network_gets_the_error_of_its_cell(run_cli):
    Path("network.csv").write_text(PAIRS.replace("-0.3", "unknown"))
    status, output = run_cli("data", "network.csv")
    assert status == 2 and "row 3 (b): TE is 'unknown'" in output


@pytest.mark.parametrize(
    ("options", "expected_status", "expected"),
    [
        (["--treated", "self-help", "--control", "no contact"], 0, "3 rows for binary_meta"),
        (["--treated", "self-hlp"], 2, "names no one arm"),
        (["--model", "binary_meta"], 2, "several pairs of treatments"),
    ],
)
def test_pairwise_options_keep_the_pairwise_reading(run_cli, options, expected_status, expected):
    status, output = run_cli("data", "smoking", *options)
    assert status == expected_status and expected in output
