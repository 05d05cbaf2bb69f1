"""Figure 1 of the 2017 paper: both models' posterior variance in each simulated meta-analysis."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dpzoo.models.number_format import format_significant
from dpzoo.sim.config.scenarios import format_label
from dpzoo.sim.storage.results import Results

from ..plots.style import (
    apply_plot_style,
    create_figure,
    escape_label,
    get_series_style,
    save_figure,
)
from ..studies import tables as study_tables
from ..studies import text as study_text
from ..studies.files import stage_study_files
from ..studies.terminal import format_results

FILES = ("figure1.png", "figure1.pdf")
ESTIMANDS = ("mu0", "pop_mean")
_MAX_SCENARIOS = 4
CAPTION = (
    "Mean posterior variance under each model, and the fraction of data sets in which the DP's is "
    "the larger (Monte Carlo errors in brackets). The paper finds it larger for mu0 in all."
)


def report_results(results: Results) -> str:
    """Write the figure to the results directory, and return its summary tables as text."""
    with stage_study_files(results) as directory:
        save_figure(plot_variances(results), directory / "figure1")
    table = study_tables.build_comparison_table(results, ["post_var"], ["var_ratio", "ordering"])
    return format_results(
        results,
        (CAPTION, table.rename(columns={"ordering": "DP larger"})),
        (
            study_text.COVERAGE_CAPTION,
            study_tables.build_comparison_table(results, ["coverage"], ["coverage_diff"]),
        ),
    )


@apply_plot_style
def plot_variances(results: Results) -> Figure:
    """Plot each replicate's posterior variances, with a panel per estimand and scenario."""
    scenario_count = min(len(results.scenarios), _MAX_SCENARIOS)
    figure = create_figure(5)
    grid = figure.subplots(len(ESTIMANDS), scenario_count, sharex=True, sharey=True, squeeze=False)
    for index, column in enumerate(grid.T):
        rows = next(results.iterate_scenario_rows(index))
        scenario = format_label(
            {key: results.scenarios[index][key] for key in results.varying_keys}
        )
        for estimand, axes in zip(ESTIMANDS, column, strict=True):
            variances = rows[rows["estimand"] == estimand].pivot(
                index="replicate", columns="method", values="post_var"
            )
            for method_index, method in enumerate(results.methods):
                style = get_series_style(method_index) | {"linestyle": "none", "markersize": 3.5}
                axes.plot(variances[method], markerfacecolor="none", label=method, **style)
            paired = variances.dropna()
            comparison = (
                f"DP larger in {(paired['dp'] > paired['parametric']).sum()} of {len(paired)}"
            )
            subtitle = comparison if len(paired) else "DP has no finite variance"
            axes.set_title(
                f"{escape_label(scenario, 100 // scenario_count)}\n{subtitle}", fontsize=9
            )
            if index == 0:
                axes.set_ylabel(f"posterior variance of {estimand}")
    first_axes = grid[0, 0]
    first_axes.set_yscale("log")
    first_axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    first_axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_significant(value)))
    first_axes.yaxis.set_minor_formatter(NullFormatter())
    figure.supxlabel("data set", fontsize=9)
    figure.legend(*first_axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
