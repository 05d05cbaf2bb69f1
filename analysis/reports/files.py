"""The names of the files in a report's output directory."""

from collections.abc import Iterable

# One figure of the random-effects distribution for each coefficient.
DISTRIBUTION_FIGURES = ("distribution", "distribution-2", "distribution-3")
_FIGURES = ("forest", "bubble", "curves", "funnel", "weights", "predictive", *DISTRIBUTION_FIGURES)


def list_report_files(fit_names: Iterable[str]) -> list[str]:
    """List the files that a report on `fit_names` may write, to check them before sampling."""
    trace_files = [f"{name}.nc" for name in fit_names]
    table_names = ["summary", "effects", "classical", "influence", "sensitivity", "bias"]
    if len(trace_files) > 1:
        table_names.append("predictive_fit")
    table_files = [f"{name}.csv" for name in table_names]
    figure_files = [f"{name}.{extension}" for name in _FIGURES for extension in ("pdf", "png")]
    return [*trace_files, *table_files, *figure_files, "report.html"]
