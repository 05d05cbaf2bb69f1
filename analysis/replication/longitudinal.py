"""The longitudinal design of the 2017 paper (section 3.2), for which it gives a theorem only."""

from dpzoo.sim.storage.results import Results

from ..studies import tables as study_tables
from ..studies import text as study_text
from ..studies.terminal import format_results

FILES = ("var_ratio.png", "power.png")
VARIANCE_CAPTION = (
    "Mean posterior variance, and the fraction of data sets in which the DP's is the larger, as "
    "Theorem 3.2 says it is for mu0. Monte Carlo errors are in brackets."
)


def report_results(results: Results) -> str:
    """Return the tables of variance, interval length, power and coverage as text."""
    variance = study_tables.build_comparison_table(results, ["post_var"], ["var_ratio", "ordering"])
    return format_results(
        results,
        (VARIANCE_CAPTION, variance.rename(columns={"ordering": "DP larger"})),
        (
            "Interval length and power.",
            study_tables.build_comparison_table(results, ["alci", "power"], []),
        ),
        (
            study_text.COVERAGE_CAPTION,
            study_tables.build_comparison_table(results, ["coverage"], ["coverage_diff"]),
        ),
    )
