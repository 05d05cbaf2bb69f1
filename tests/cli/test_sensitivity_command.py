"""`dpzoo sensitivity`."""

from pathlib import Path

import pandas as pd


def test_sensitivity_refits_with_the_specified_priors(run_cli):
    arguments = "bcg8_logor --alpha 3 --df 7 --tau halfnormal(2) --no-leave-out --seed 1 --out s"
    assert run_cli("sensitivity", *arguments.split())[0] == 0
    rows = pd.read_csv("s/sensitivity.csv").query("estimand == 'mu0' and check != 'as fitted'")
    assert rows[["setting", "method"]].to_numpy().tolist() == [
        ["3", "dp"],
        ["7", "skew_t"],
        ["halfnormal(2)", "normal"],
        ["halfnormal(2)", "skew_t"],
        ["halfnormal(2)", "dp"],
    ]
    assert Path("s/sensitivity.png").read_bytes().startswith(b"\x89PNG")
