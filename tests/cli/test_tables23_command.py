"""`dpzoo tables23`."""

import pandas as pd


def test_tables23_prints_data_source_and_settings(run_cli):
    status, text = run_cli("tables23", "--draws", 1000, "--alpha", 5, "--truncation", "sqrt")
    assert status == 0
    for expected in ("not the paper's data", "alpha = 2", "Truncation: 5", "mu0 ~ normal(0, 2.82)"):
        assert expected in text
    table3 = pd.read_csv("results/tables23/table3.csv")
    assert table3["estimand"].tolist() == ["mu0", "pop_mean"] and table3["n_clusters"].max() <= 5
