"""Table 1 of the 2017 paper, in its layout, with the published values beside the simulated ones."""

from pathlib import Path

import pandas as pd

from dpzoo.sim.config.scenarios import format_setting
from dpzoo.sim.metrics.measures import TYPE1_ERROR
from dpzoo.sim.storage.results import Results

from ..studies import text as study_text
from ..studies.files import stage_study_files, write_table
from ..studies.tables import format_column
from ..studies.terminal import format_max_mcse, format_results

FILES = ("table1.csv", "table1.md", "table1.tex")
MEASURES = ["bias", "post_sd", "alci", "power"]
CAPTIONS = {
    "parametric": "Parametric model (normal effects), where mu0 and pop_mean are the same.",
    "dp": "Semiparametric model (DP). The paper reports mu0; pop_mean is the pooled effect.",
}
COLUMN_GROUPS = {"parametric": ("mu0", "paper"), "dp": ("mu0", "paper", "pop_mean")}
CAVEAT = (
    "The paper gives no alpha, truncation or prior values, so its DP columns cannot be matched "
    "exactly. Its rows for mean 0.2 cannot be right: a shift of the mean changes neither bias nor "
    "interval length."
)


def merge_published_values(results: Results) -> pd.DataFrame:
    """Return the summary, with the published measures of `mu0` in the columns `paper_*`."""
    paper = pd.read_csv(Path(__file__).with_suffix(".csv")).assign(estimand="mu0")
    paper = paper.rename(columns={name: f"paper_{name}" for name in MEASURES})
    simulated = results.summary.astype({"mean": float, "n": int})
    return simulated.merge(paper, "left", ["method", "estimand", "mean", "n"])


def report_results(results: Results) -> str:
    """Write the table to the results directory, and return it as text."""
    table = merge_published_values(results)
    keys = list(dict.fromkeys(["mean", "n", *results.varying_keys]))
    blocks = {
        method: _format_block(table[table["method"] == method], keys, names)
        for method, names in COLUMN_GROUPS.items()
    }
    stacked = pd.concat(blocks, names=["model"]).reset_index("model").fillna("")
    is_null = table["power_type"] == TYPE1_ERROR
    null_note = (
        " Where the mean is under the null, power is the type I error." if is_null.any() else ""
    )
    with stage_study_files(results) as directory:
        write_table(
            directory / "table1",
            table,
            stacked,
            note=study_text.format_decision_rule(results) + null_note,
        )
    tables = [
        (CAPTIONS[method] + null_note, block.rename(columns=_shorten_header))
        for method, block in blocks.items()
    ]
    errors = format_max_mcse(results.summary)
    legend = "SD is the mean posterior SD, and ALCI the mean length of the 95% credible interval."
    return format_results(results, *tables, remarks=[f"{legend} {errors}", CAVEAT])


def _format_block(rows: pd.DataFrame, keys: list[str], names: tuple[str, ...]) -> pd.DataFrame:
    """Format one method's `rows` as the columns `keys`, then each column group in `names`."""
    mu0 = rows[rows["estimand"] == "mu0"].reset_index(drop=True)
    pooled = rows[rows["estimand"] == "pop_mean"].reset_index(drop=True)
    paper = mu0[[f"paper_{name}" for name in MEASURES]].set_axis(MEASURES, axis=1)
    groups = {"mu0": mu0, "paper": paper, "pop_mean": pooled}
    block = mu0[keys].map(format_setting)
    for name in names:
        bias, sd, alci, power = (groups[name][measure] for measure in MEASURES)
        sd_text = format_column(sd, " ({:.2f})")
        header = f"{name} bias (SD)" if sd.notna().any() else f"{name} bias"
        block[header] = format_column(bias, "{:z.3f}") + sd_text
        block[f"{name} ALCI"] = format_column(alci)
        block[f"{name} power"] = format_column(power, "{:.3f}")
    return block


def _shorten_header(header: str) -> str:
    """Drop the group's name from all but its first column, to fit a terminal."""
    return header.split()[-1] if header.endswith(("ALCI", "power")) else header
