"""A study's tables as text, rounded according to their Monte Carlo standard errors (MCSE)."""

import math
from collections.abc import Sequence

import pandas as pd

from dpzoo.sim.config.scenarios import format_setting
from dpzoo.sim.config.study import ESTIMANDS
from dpzoo.sim.execution.sample_size import SampleSizes
from dpzoo.sim.metrics.measures import CONTRASTS, MEASURES, TYPE1_ERROR
from dpzoo.sim.storage.results import Results

_PROPORTIONS = ("coverage", "power", "coverage_diff", "power_diff", "ordering")
# What a measure of power is called in the rows whose truth is under the null.
NULL_NAMES = {"power": TYPE1_ERROR, "power_diff": f"{TYPE1_ERROR} diff"}


def build_summary_table(
    results: Results, measures: Sequence[str] = MEASURES, include_mcse: bool = True
) -> pd.DataFrame:
    """Format the summary. With `include_mcse`, each entry is followed by its MCSE in brackets."""
    summary = _sort_by_estimand(results.summary)
    nonzero_counts = [count for count in ("failed", "unconverged") if summary[count].any()]
    table = format_measures(
        summary, [*results.varying_keys, "method", "estimand"], measures, include_mcse
    )
    return table.join(summary[nonzero_counts])


def build_contrast_table(
    results: Results, measures: Sequence[str] = CONTRASTS, include_mcse: bool = True
) -> pd.DataFrame:
    labels = [*results.varying_keys, "method", "reference", "estimand"]
    return format_measures(_sort_by_estimand(results.contrasts), labels, measures, include_mcse)


def _sort_by_estimand(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort stably by estimand, so that the methods to be compared are in adjacent rows."""
    return frame.iloc[frame["estimand"].factorize()[0].argsort(kind="stable")]


def build_comparison_table(
    results: Results, measures: Sequence[str], contrasts: Sequence[str]
) -> pd.DataFrame:
    """Tabulate a two-method study by estimand: each method's `measures`, then the `contrasts`."""
    keys = ["estimand", *results.varying_keys]
    long_table = format_measures(results.summary, [*keys, "method"], measures)
    table = long_table[keys].drop_duplicates().sort_values("estimand", kind="stable")
    for measure in long_table.columns.drop([*keys, "method"]):
        for method, rows in long_table.groupby("method", sort=False):
            method_column = rows[[*keys, measure]].rename(columns={measure: f"{method} {measure}"})
            table = table.merge(method_column, "left", keys)
    return table.merge(format_measures(results.contrasts, keys, contrasts), "left", keys).fillna("")


def build_size_table(sample_sizes: SampleSizes) -> pd.DataFrame:
    sizes, above_max_label = sample_sizes.sizes, f"> {sample_sizes.max_n}"
    labels = [key for key in sample_sizes.results.varying_keys if key != "n"]
    table = sizes[[*labels, "method", "estimand"]].map(format_setting)
    lower, upper = (
        sizes[end].astype("str").fillna(above_max_label) for end in ("n_lower", "n_upper")
    )
    table["n"] = sizes["n"].astype("str").fillna("")
    table["95% interval"] = (lower + " to " + upper).where(sizes["n_lower"].notna(), "")
    return table.join(sizes["note"]) if sizes["note"].ne("").any() else table


def format_measures(
    frame: pd.DataFrame, labels: Sequence[str], measures: Sequence[str], include_mcse: bool = True
) -> pd.DataFrame:
    """Return, as text, the columns `labels` and those of `measures` that have any value.

    Under the null, a measure of power has its own column, named as in `NULL_NAMES`.
    """
    table = frame[list(labels)].map(format_setting)
    for name in (name for name in measures if frame[name].notna().any()):
        for _, rows in frame.groupby(frame["estimand"].map(_get_unit_group), sort=False):
            values, mcses = rows[name], rows[f"{name}_mcse"]
            format_spec = ".3f" if name in _PROPORTIONS else _choose_format_spec(values, mcses)
            table.loc[rows.index, name] = [
                _format_entry(value, mcse if include_mcse else math.nan, format_spec)
                for value, mcse in zip(values, mcses, strict=True)
            ]
        if name in NULL_NAMES and (is_null := frame["power_type"] == TYPE1_ERROR).any():
            entries = table.pop(name)
            if (frame["power_type"] == "power").any():
                table[name] = entries.mask(is_null, "")
            table[NULL_NAMES[name]] = entries.mask(frame["power_type"] == "power", "")
    return table


def format_column(values: pd.Series, template: str = "{:.2f}") -> pd.Series:
    return values.map(lambda value: "" if pd.isna(value) else template.format(value))


def _get_unit_group(estimand: str) -> str:
    """Return a key shared by estimands in the same unit: for dpzoo's models, the coefficient."""
    name, _, entry = estimand.partition("[")
    return entry if name in ESTIMANDS else estimand


def _choose_format_spec(values: pd.Series, mcses: pd.Series) -> str:
    """Choose enough decimals for the smaller MCSEs to show a digit, in any unit of measurement."""
    min_step = values.abs().median() / 1000
    mcses = mcses[mcses > min_step / 1000]  # ignore the MCSEs of constant measures
    step = max(mcses.quantile(0.1) if len(mcses) else min_step * 10, min_step)
    return f".{max(0, -math.floor(math.log10(step / 1.5)))}f" if 1e-7 < step < 1e6 else ".3g"


def _format_entry(value: float, mcse: float, format_spec: str) -> str:
    if math.isnan(value):
        return ""
    return (
        f"{value:z{format_spec}}"
        if math.isnan(mcse)
        else f"{value:z{format_spec}} ({mcse:{format_spec}})"
    )
