"""The robustness study, which extends the 2017 paper's to effects that are not normal."""

from dpzoo.sim.config.scenarios import format_setting
from dpzoo.sim.storage.results import Results

from ..studies import text as study_text
from ..studies.tables import format_column
from ..studies.terminal import format_results

FILES = ("rmse.png", "coverage.png")
# In Monte Carlo standard errors. It is above 2 because there are many comparisons.
SIGNIFICANCE_THRESHOLD = 3


def report_results(results: Results) -> str:
    """Return a text table per estimand, with a row per scenario and a column per method."""
    keys = results.varying_keys or ["estimand"]
    rows = results.summary.merge(
        results.contrasts, "left", [*results.data_keys, "method", "estimand"]
    )
    ratios, mcses = rows["rmse_ratio"], rows["rmse_ratio_mcse"]
    markers = ((ratios - 1).abs() > SIGNIFICANCE_THRESHOLD * mcses).map({True: "*", False: " "})
    ratio_texts = format_column(ratios, "{:.2f}") + markers
    rows["entry"] = (ratio_texts + format_column(rows["coverage"], " ({:.2f})")).str.strip()
    tables = []
    for estimand, estimand_rows in rows.groupby("estimand", sort=False):
        estimand_rows = estimand_rows.assign(
            **{key: estimand_rows[key].map(format_setting) for key in keys}
        )
        wide = (
            estimand_rows.groupby([*keys, "method"], sort=False)["entry"]
            .first()
            .unstack(sort=False)
        )
        tables.append((study_text.list_definitions([estimand])[0], wide.reset_index().fillna("")))
    legend = (
        f"Each entry is the RMSE relative to that of {results.config['reference']}, so that below "
        "1 a method is more accurate, and in brackets the coverage of its interval. A star marks a "
        f"ratio more than {SIGNIFICANCE_THRESHOLD} Monte Carlo errors from 1."
    )
    return format_results(results, *tables, remarks=[legend])
