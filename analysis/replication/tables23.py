"""Tables 2 and 3 of the 2017 paper, on any data: normal against DP effects, and a sweep of alpha.

The paper tabulates mu0. Both tables here give it and pop_mean, the pooled effect.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from dpzoo.models.engines import is_compiled
from dpzoo.models.errors import InputError
from dpzoo.models.measures import MEASURES
from dpzoo.models.model import Model
from dpzoo.models.number_format import format_decimals, get_exponent

from ..formatting.display import format_numbers
from ..sensitivity.refits import sensitivity
from ..sensitivity.variants import ORIGINAL_CHECK

TABLE2_ALPHA = 2
TABLE3_ALPHAS = (9, 4, 2, 1)
_SUMMARY_COLUMNS = [
    *("mean", "variance", "median", "lower", "upper"),
    *("mcse_mean", "mcse_variance", "conclusion", "problem"),
]
# Enough for a relative MCSE of about 1% in the variance of mu0. Data with more than
# `_MAX_UNITS` units use the default run length.
_DRAW_COUNT = 50_000
_MAX_UNITS = 100


class PaperTables(NamedTuple):
    """Tables 2 and 3. Means and variances are NaN where the posterior has no finite variance."""

    table2: pd.DataFrame
    table3: pd.DataFrame


def apply_replication_priors[M: Model](model: M, user_priors: Mapping[str, str]) -> M:
    """Return `model` with Table 2's alpha and, for odds ratios, fixed priors on mu0 and tau.

    The normal and DP models share one prior on tau. Any prior in `user_priors` takes precedence.
    """
    defaults: dict[str, Any] = {"alpha": TABLE2_ALPHA}
    is_odds_ratio = model.likelihood.measure == MEASURES["or"] and len(model.likelihood.arms) == 2
    if "preset" not in user_priors:
        defaults["tau"] = model.likelihood.prior_scales.sd_prior
        if is_odds_ratio:
            defaults |= {"mu0": "normal(0, 2.82)", "tau": "halfnormal(0.5)"}
    return model.replace(
        priors={name: prior for name, prior in defaults.items() if name not in user_priors}
    )


def compute_tables(
    model: Model, alphas: Sequence[Any] = TABLE3_ALPHAS, **options: Any
) -> PaperTables:
    """Compute Table 2 with normal and DP effects, and Table 3 with each of `alphas`.

    `options` are those of `sensitivity`: `seed`, `engine`, `draws`, `chains` and `prob`.
    """
    if model.predictor.time_column:
        raise InputError(
            "Tables 2 and 3 are for a meta-analysis, and these data are longitudinal",
            code="not_meta_analysis",
        )
    if is_compiled(**options) and model.n_units <= _MAX_UNITS:
        options["draws"] = options.get("draws") or _DRAW_COUNT
    models = {effects: model.replace(effects=effects) for effects in ("normal", "dp")}
    rows = sensitivity(models, alphas, (), leave_out=False, baselines=False, **options).table
    rows = rows.assign(variance=rows["sd"] ** 2, mcse_variance=2 * rows["sd"] * rows["mcse_sd"])
    rows = rows.rename(columns={"setting": "alpha"})
    rows = rows.sort_values("estimand", kind="stable", ignore_index=True)
    is_original = rows["check"] == ORIGINAL_CHECK
    return PaperTables(
        rows.loc[is_original, ["estimand", "method", *_SUMMARY_COLUMNS]].reset_index(drop=True),
        rows.loc[~is_original, ["estimand", "alpha", "n_clusters", *_SUMMARY_COLUMNS]].reset_index(
            drop=True
        ),
    )


def format_paper_table(table: pd.DataFrame) -> pd.DataFrame:
    """Format either table in the paper's layout, with medians if any mean is undefined."""
    rows = []
    center_column = "median" if table["mean"].isna().any() else "mean"
    precision_scale = (table["upper"] - table["lower"]).min() / 4
    for row in table.to_dict("records"):
        formatted = format_numbers(
            [row[center_column], row["lower"], row["upper"]], precision_scale
        )
        cells = {key: row[key] for key in ("estimand", "method", "alpha") if key in row}
        if "n_clusters" in row:
            cells["mean clusters"] = f"{row['n_clusters']:.1f}"
        cells[center_column] = formatted[0]
        variance = row["variance"]
        decimals = 2 - get_exponent(variance)
        cells["variance"] = "" if pd.isna(variance) else format_decimals(variance, decimals)
        rows.append(cells | {"interval": f"({formatted[1]}, {formatted[2]})"})
    return pd.DataFrame(rows)
