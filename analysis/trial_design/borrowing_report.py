"""The tables, figure and report of the study of borrowing."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.storage.results import Results

from ..formatting.output import format_bullets, format_text_table, wrap_paragraph
from ..studies import text as study_text
from ..studies.files import stage_study_files, write_table
from . import borrowing_study as study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("borrowing.csv", "borrowing.png")
SIGNIFICANCE_THRESHOLD = 3  # Monte Carlo standard errors
_MIN_DIFFERENCES = {"saved": 2, "max_type1_error": 0.005}  # that the findings mention
DECISION_RULE = f"Success is P(treated - control > 0) > {study.THRESHOLD:g}, one-sided."
_HEADERS = {
    "saved": "patients saved",
    "max_type1_error": "largest type I error",
    "type1_error": "mean type I error",
    "power": "mean power",
    "coverage": "coverage",
}
_PRIOR_CAPTIONS = {
    "robust": f"Robust priors, with weight {study.ROBUST_WEIGHTS['robust']:g} on beta(1, 1).",
    "plain": "The predictive priors without a vague component.",
}


def summarize_results(results: Results) -> pd.DataFrame:
    """Return each measure's mean and its paired difference from normal effects, with MCSEs."""
    rows = results.rows().query("failure == ''")
    rows[["measure", "prior"]] = rows["estimand"].str.extract(r"(\w+)\[(\w+)\]")
    pair_keys = [*results.data_keys, "replicate", "estimand"]
    reference = rows.query("method == @study.EFFECTS[0]").set_index(pair_keys)["estimate"]
    rows["difference"] = rows["estimate"] - rows.join(reference.rename("base"), pair_keys)["base"]
    keys = ["prior", *results.data_keys, "method"]
    columns: dict[str, pd.Series] = {}
    for measure in _HEADERS:
        groups = rows[rows["measure"] == measure].groupby(keys, sort=False)
        for name, column in {measure: "estimate", f"{measure}_diff": "difference"}.items():
            columns |= {name: groups[column].mean(), f"{name}_mcse": groups[column].sem()}
    return pd.DataFrame(columns).reset_index().rename(columns={"method": "effects"})


def report_results(results: Results, report: bool = True) -> str:
    """Write the files to the results directory, and return the findings as text."""
    summary, note = summarize_results(results), _describe_measures()
    tables = {
        caption: _format_table(summary[summary["prior"] == prior], results.varying_keys)
        for prior, caption in _PRIOR_CAPTIONS.items()
    }
    findings = list(_list_findings(summary, results.varying_keys))
    with stage_study_files(results) as directory:
        rounded = _format_table(summary, ["prior", *results.varying_keys])
        write_table(
            directory / "borrowing", summary.assign(decision_rule=DECISION_RULE), rounded, note=note
        )
        if report:
            _write_page(results, summary, tables, findings, directory)
    blocks = [
        wrap_paragraph(f"{study.TITLE} ({study_text.format_study_size(results)})"),
        format_bullets(findings, "* "),
        *(f"{caption}\n{format_text_table(table)}" for caption, table in tables.items()),
        format_bullets(
            [note, *_describe_design(results), *study_text.list_warnings(results)], "- "
        ),
    ]
    return "\n\n".join(blocks)


def _format_table(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    table = summary[[*keys, "effects"]].copy()
    for measure, header in _HEADERS.items():
        template = "{:z.1f}" if measure == "saved" else "{:.3f}"
        table[header] = summary[measure].map(template.format)
        if measure in ("saved", "max_type1_error"):
            table[header] += (
                summary[f"{measure}_mcse"].map(f" ({template})".format, "ignore").fillna("")
            )
    return table


def _describe_measures() -> str:
    low, high = study.CONTROL_RANGE
    return (
        f"{DECISION_RULE} Entries are means over the historical data sets, with Monte Carlo errors "
        f"in brackets. The largest type I error is for a true control risk from {low:g} to "
        f"{high:g}. The mean type I error and power, and the coverage of the prior's 95% interval, "
        "are for a new trial that is like a random one of the historical trials."
    )


def _describe_design(results: Results) -> list[str]:
    flags = results.rows().query("estimand == 'flagged'")["estimate"].dropna()
    return [
        f"Data: {format_label(results.config['data'])}; seed {results.config['seed']}. There are n "
        f"historical control arms, with risks about {study.TYPICAL_RISK:g} whose log odds have SD "
        f"{study.WITHIN_GROUP_SD:g}. An outlier is one trial {study.OUTLIER_SHIFT:g} higher in log "
        f"odds. Groups are two halves, {study.GROUP_SHIFT:g} lower and higher.",
        f"The new trial has equal arms and power {study.POWER:g} for a risk difference of "
        f"{study.DIFFERENCE:g}, with the control risk at the prior's median. The meta-analyses "
        "have the default priors.",
        f"{flags.sum():,.0f} of {len(flags):,} priors failed a check of convergence or of the "
        "mixture's fit. They are in the means.",
    ]


def _list_findings(summary: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    """Yield the reference, then each scenario's gain and cost under the robust priors."""
    reference = study.size_reference_design()
    error = reference.compute_max_type1_error(study.CONTROL_RANGE).error
    yield (
        f"Without borrowing, the trial needs {2 * reference.n_t} patients at a control risk of "
        f"{study.TYPICAL_RISK:g}, and its largest type I error is {error:.3f}. With robust priors:"
    )
    robust = summary[summary["prior"] == "robust"]
    for _, rows in robust.groupby(keys or "prior", sort=False):
        base, *others = rows.to_dict("records")
        differences = [
            f"{row['effects']} saves {row['saved']:z.0f} at {row['max_type1_error']:.3f}, with "
            f"mean power {row['power']:.2f}"
            for row in others
            if any(
                abs(row[f"{name}_diff"])
                > max(SIGNIFICANCE_THRESHOLD * row[f"{name}_diff_mcse"], minimum)
                for name, minimum in _MIN_DIFFERENCES.items()
            )
        ]
        scenario = format_label({key: base[key] for key in keys})
        yield (
            f"{scenario and f'{scenario}: '}{base['effects']} saves {base['saved']:z.0f} patients, "
            f"at a largest type I error of {base['max_type1_error']:.3f}, with mean power "
            f"{base['power']:.2f}; "
            f"{'; '.join(differences) or 'the others do not differ clearly'}."
        )


def _write_page(
    results: Results,
    summary: pd.DataFrame,
    tables: dict[str, pd.DataFrame],
    findings: list[str],
    directory: Path,
) -> None:
    from ..html.page import Page
    from ..plots.style import apply_plot_style

    page = Page(study.TITLE, study_text.format_study_size(results))
    page.add_answer(findings)
    page.add_warnings(study_text.list_warnings(results))
    caption = (
        "Gain against cost. Filled points are robust priors, and open ones have no vague "
        f"component. Bars are 1.96 Monte Carlo errors either side. {DECISION_RULE}"
    )
    figure = apply_plot_style(_plot_gain_against_cost)(summary, results.varying_keys)
    page.add_figure(figure, caption, "borrowing")
    for caption, table in tables.items():
        page.add_table(table, f"{caption} {_describe_measures()}")
    page.add_heading("Design")
    page.add_bullets(_describe_design(results))
    page.write(directory / "report.html")


def _plot_gain_against_cost(summary: pd.DataFrame, keys: list[str]) -> Figure:
    from ..plots.study_curves import Z_95
    from ..plots.style import GREY, add_panel_grid, create_figure, get_series_style

    order = sorted(keys, key=lambda key: key == "pattern")
    scenarios = [rows for _, rows in summary.groupby(order or (lambda _: 0))]
    nominal = 1 - study.THRESHOLD
    figure = create_figure(1.0 + 2.1 * math.ceil(len(scenarios) / 3))
    panels = add_panel_grid(figure, len(scenarios), 3, sharex=True, sharey=True)
    for axes, rows in zip(panels, scenarios, strict=True):
        for row in rows.to_dict("records"):
            index = study.EFFECTS.index(row["effects"])
            style = get_series_style(index, "none")
            style["markersize"] = 9 - 2.5 * index  # so that coincident markers stay visible
            is_robust = row["prior"] == "robust"
            axes.errorbar(
                row["saved"],
                row["max_type1_error"],
                Z_95 * row["max_type1_error_mcse"],
                Z_95 * row["saved_mcse"],
                markerfacecolor=style["color"] if is_robust else "white",
                label=f"{row['effects']}{', robust' if is_robust else ''}",
                elinewidth=0.8,
                **style,
            )
        axes.axhline(nominal, color=GREY, linewidth=0.8, linestyle=":")
        axes.set_title(format_label({key: rows[key].iloc[0] for key in keys}), fontsize=8.5)
    panels[0].set(yscale="log", ylim=(0.7 * nominal, 1))
    panels[0].set_yticks(ticks := [nominal, 0.05, 0.1, 0.2, 0.5, 1], map("{:g}".format, ticks))
    panels[0].minorticks_off()
    figure.supxlabel(f"patients saved\n{DECISION_RULE}", fontsize=9)
    figure.supylabel("largest type I error (log scale; dotted: nominal)", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
