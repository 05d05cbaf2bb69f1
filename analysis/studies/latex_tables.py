"""A study's tables as LaTeX: one captioned table environment for each estimand."""

from collections.abc import Iterator, Sequence

import pandas as pd

from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.metrics.totals import get_variable_name
from dpzoo.sim.storage.results import Results

from ..formatting.display import format_percent
from ..formatting.output import escape_latex, format_cells, format_latex_table
from .tables import NULL_NAMES, format_measures
from .text import DEFINITIONS, add_decision_rule, get_title

ROWS_PER_PAGE = 36
LINE_WIDTH = 345  # points, in LaTeX's article class
_FONT_SIZES = {r"\small": 9, r"\footnotesize": 8, r"\scriptsize": 7}
_SUMMARY_HEADERS = {
    "bias": "Bias",
    "emp_se": "Emp. SE",
    "rmse": "RMSE",
    "post_sd": "Post. SD",
    "alci": "Length",
    "coverage": "Coverage",
    "power": "Power",
}
_CONTRAST_HEADERS = {
    "rmse_ratio": "RMSE",
    "var_ratio": "Variance",
    "alci_ratio": "Length",
    "coverage_diff": "Coverage",
    "power_diff": "Power",
    "ordering": "Larger",
}


def format_summary_latex(results: Results) -> str:
    level = format_percent(results.config["interval"])
    explanation = f"Length and coverage are those of {level} two-sided intervals."
    return "\n".join(
        _format_table_environments(results, results.summary, _SUMMARY_HEADERS, explanation)
    )


def format_contrasts_latex(results: Results) -> str:
    explanation = (
        f"Each method is set against {results.config['reference']} on the same data sets: RMSE, "
        "posterior variance and interval length as ratios, coverage and power as differences, "
        "and the proportion of data sets in which its variance is the larger."
    )
    return "\n".join(
        _format_table_environments(results, results.contrasts, _CONTRAST_HEADERS, explanation)
    )


def _format_table_environments(
    results: Results, frame: pd.DataFrame, headers: dict[str, str], explanation: str
) -> Iterator[str]:
    yield r"% Needs \usepackage{booktabs}."
    for number, page in enumerate(_paginate_rows(frame), 1):
        keys = [key for key in results.varying_keys if page[key].nunique() > 1]
        table = _append_mcse_row(page, [*keys, "method"], list(headers))
        caption = _format_caption(
            results, page, keys, add_decision_rule(explanation, table, results)
        )
        names = headers | dict.fromkeys(NULL_NAMES.values(), "Type I error") | {"method": "Method"}
        yield _format_table_environment(
            _blank_repeated_labels(table, keys).rename(columns=names), caption
        )
        if number % 10 == 0:
            yield r"\clearpage"  # LaTeX's queue of unplaced floats is limited


def _paginate_rows(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for _, rows in frame.groupby("estimand", sort=False):
        method_count = rows["method"].nunique()
        step = ROWS_PER_PAGE // method_count * method_count or ROWS_PER_PAGE
        yield from (rows.iloc[start : start + step] for start in range(0, len(rows), step))


def _format_caption(
    results: Results, page: pd.DataFrame, columns: list[str], explanation: str
) -> str:
    """Return a caption, with the settings that vary in the study but are constant on `page`."""
    first, failed = page.iloc[0], sum(page.get("failed", ()))
    definition = DEFINITIONS.get(get_variable_name(first["estimand"]))
    constant_settings = format_label(
        {key: first[key] for key in results.varying_keys if key not in columns and first[key] != ""}
    )
    subject = ", ".join(
        filter(
            None, [first["estimand"], definition, constant_settings and f"with {constant_settings}"]
        )
    )
    failure_note = f" {failed:,} failed fits are left out." if failed else ""
    return (
        f"{get_title(results)}: {subject}. "
        f"Each scenario has {results.config['replicates']:,} data sets."
        f"{failure_note} {explanation} "
        "The last row has each column's largest Monte Carlo standard error."
    )


def _append_mcse_row(
    rows: pd.DataFrame, labels: list[str], measures: Sequence[str]
) -> pd.DataFrame:
    """Format the table, with a last row of each measure's largest Monte Carlo standard error."""
    max_mcse = {
        name + end: rows[f"{name}_mcse"].max() for name in measures for end in ("", "_mcse")
    }
    mcse_labels = dict.fromkeys(labels, "") | {
        "method": "MCSE",
        "estimand": rows["estimand"].iloc[0],
    }
    combined = pd.concat([rows, pd.DataFrame([mcse_labels | max_mcse])], ignore_index=True)
    return format_measures(combined, labels, measures, include_mcse=False)


def _blank_repeated_labels(page: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    repeated = (page[keys] == page[keys].shift()).all(axis=1)
    return page.assign(**{key: page[key].mask(repeated, "") for key in keys})


def _format_table_environment(table: pd.DataFrame, caption: str) -> str:
    """Typeset `table` in the largest font that fits the line, estimated from character counts."""
    header, rows, _ = format_cells(table)
    character_count = sum(max(map(len, column)) for column in zip(header, *rows, strict=True))
    max_font_size = (LINE_WIDTH - 6 * len(header)) / (0.52 * character_count)
    font = next((name for name, size in _FONT_SIZES.items() if size <= max_font_size), r"\tiny")
    *body, mcse_row, rule, end = format_latex_table(table).splitlines()
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\medskip\centering{font}\setlength{{\tabcolsep}}{{3pt}}",
        r"\makebox[\linewidth]{%",
        *body,
        r"\midrule",
        mcse_row,
        rule,
        end + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
