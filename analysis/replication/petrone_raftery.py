"""The tables of Petrone and Raftery (1997), and a simulation study of their example."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from dpzoo.models.changepoint.single_change import ChangePoint, ChangePosteriors
from dpzoo.models.output_directory import stage_output_files
from dpzoo.models.partition_posteriors.urn import log_no_ties
from dpzoo.models.partition_posteriors.variants import MODEL_VARIANTS
from dpzoo.sim.changepoint import METHODS, SCENARIO_GRID, shifted_series
from dpzoo.sim.storage.results import Results

from ..formatting.output import format_text_table, wrap_paragraph, write_csv
from ..plots.style import save_figure
from . import petrone_raftery_figures as paper_figures

# The published values, which are shown beside the computed ones.
PUBLISHED_TABLE1 = {("parametric", 1): "7.3", ("dp", 1): "0.00018", ("dp", 5): "0.011"}
PUBLISHED_TABLE2 = {
    (10, 2): {1: "252", 10: "5.8", 50: "1.6"},
    (50, 2): {1: "1.3e14", 10: "5.8e8", 50: "5188"},
    (50, 10): {1: "4.9e43", 10: "6.0e20", 50: "2.5e7"},
}
_FIGURES = (*(f"figure{number}" for number in range(1, 6)), "declared_changes")
FILES = (
    *("table1.csv", "table2.csv", "declared_changes.csv", "fresh_sample.csv"),
    *(f"{stem}.{kind}" for stem in _FIGURES for kind in ("png", "pdf")),
    "petrone-raftery.txt",
)
EXTRA_SAMPLE_COUNT = 500
PERCENTILES = ("percentile_10", "median", "percentile_90")


def simulate_sample(seed: int) -> np.ndarray:
    """Simulate the paper's design, whose data are unpublished: 20 values of 4 + t(2), no change."""
    return shifted_series(np.random.default_rng(seed), 20, "t2", 0)[0]["y"]


def fit_with_paper_priors(y: np.ndarray, alpha: float) -> ChangePosteriors:
    return ChangePoint(y, {"preset": "paper", "alpha": alpha}).fit()


def build_table1(seed: int) -> pd.DataFrame:
    """Tabulate the Bayes factors for no change on a simulated sample, beside the published ones.

    The 10th, 50th and 90th percentiles over further samples show the sampling variability.
    """
    samples = [simulate_sample(seed + offset) for offset in range(1 + EXTRA_SAMPLE_COUNT)]
    rows = []
    for (model, alpha), published in PUBLISHED_TABLE1.items():
        models = (ChangePoint({"y": y}, {"preset": "paper", "alpha": alpha}) for y in samples)
        log_bayes_factor, *extra_log_bayes_factors = (
            changepoint_model.posterior(model).log_bayes_factor for changepoint_model in models
        )
        percentiles = dict(
            zip(
                PERCENTILES,
                np.exp(np.percentile(extra_log_bayes_factors, [10, 50, 90])),
                strict=True,
            )
        )
        keys = {"model": model, "alpha": alpha if MODEL_VARIANTS[model].has_data_dp else math.nan}
        rows.append(
            keys | {"fresh_sample": np.exp(log_bayes_factor), "paper": published} | percentiles
        )
    return pd.DataFrame(rows)


def build_table2() -> pd.DataFrame:
    """Tabulate the ratio of k for n values in S equal groups to k for a single group."""
    rows = [
        {
            "n": n,
            "groups": groups,
            "alpha": alpha,
            "ratio": math.exp(log_no_ties([n // groups] * groups, alpha) - log_no_ties([n], alpha)),
            "paper": published,
        }
        for (n, groups), by_alpha in PUBLISHED_TABLE2.items()
        for alpha, published in by_alpha.items()
    ]
    return pd.DataFrame(rows)


def summarize_declaration_rates(results: Results) -> pd.DataFrame:
    """Tabulate the fraction of data sets in which each method declares a change, by scenario."""
    columns = [*SCENARIO_GRID, "method", "replicates", "failed", "power", "power_mcse"]
    names = {"power": "declares_change", "power_mcse": "declares_change_mcse"}
    return results.summary[columns].rename(columns=names)


def write_replication(results: Results, seed: int, output_directory: Path) -> str:
    """Write the tables and figures, and return the text for the terminal."""
    y = simulate_sample(seed)
    tables = {
        "table1": build_table1(seed),
        "table2": build_table2(),
        "declared_changes": summarize_declaration_rates(results),
    }
    text = _format_tables(tables, seed)
    fit = fit_with_paper_priors(y, 1)
    label = f"Fresh sample of the paper's design (seed {seed}), not its data"
    figures = {
        "figure1": paper_figures.plot_figure1(),
        "figure2": paper_figures.plot_figure2(y, label),
        "figure3": paper_figures.plot_figure3(fit, fit_with_paper_priors(y, 5), label),
        "figure4": paper_figures.plot_figure4(fit, label),
        "figure5": paper_figures.plot_figure5(),
        "declared_changes": paper_figures.plot_declaration_rates(tables["declared_changes"]),
    }
    with stage_output_files(output_directory, "petrone-raftery") as directory:
        for name, table in (tables | {"fresh_sample": pd.DataFrame({"y": y})}).items():
            write_csv(table, directory / f"{name}.csv")
        for name, figure in figures.items():
            save_figure(figure, directory / name)
        (directory / "petrone-raftery.txt").write_text(f"{text}\n", encoding="utf-8")
    return text


def _format_tables(tables: dict[str, pd.DataFrame], seed: int) -> str:
    table1, table2, declaration_rates = tables.values()
    factors = ["fresh_sample", *PERCENTILES]
    table1 = table1.assign(**table1[factors].map(lambda x: f"{float(f'{x:.2g}'):g}"))
    wide = declaration_rates.pivot(
        index=list(SCENARIO_GRID), columns="method", values="declares_change"
    )
    wide = wide[list(METHODS)].map("{:.2f}".format)
    letters = dict(zip(METHODS, "ABCDEFGHIJ", strict=False))
    blocks = [
        wrap_paragraph(
            "Table 1. Bayes factors for no change. Ours are on a fresh sample of the paper's "
            f"design (20 values of 4 + t(2), no change, seed {seed}), since it does not print its "
            f"own. The percentiles are over {EXTRA_SAMPLE_COUNT} more samples."
        ),
        format_text_table(table1),
        "Table 2. k for an even split into groups, over k for one group",
        format_text_table(table2.assign(ratio=table2["ratio"].map("{:.4g}".format))),
        wrap_paragraph(
            f"How often each model declares a change (probability above a half) in "
            f"{declaration_rates['replicates'].max():,} data sets. Monte Carlo errors are at most "
            f"{declaration_rates['declares_change_mcse'].max():.3f}. All but the last "
            "use the paper's priors. "
            + "; ".join(f"{letter}: {name}" for name, letter in letters.items())
            + "."
        ),
        format_text_table(wide.rename(columns=letters).reset_index()),
    ]
    failure_count = declaration_rates["failed"].sum()
    if failure_count:
        blocks.append(wrap_paragraph(f"{failure_count:,} fits failed and are not counted.", "! "))
    return "\n\n".join(blocks)
