"""Labels and numbers that a sentence could misstate."""

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.analysis.findings.dependence import find_influential_units
from dpzoo.analysis.findings.diagnostics import create_warning, rank_diagnostic
from dpzoo.analysis.findings.effect_distribution import describe_partition
from dpzoo.analysis.html.page import Page
from dpzoo.analysis.reports.check_sections import add_outlier_section


def test_numeric_labels_are_not_read_as_counts():
    y = [0.1, 0.2, 5.0, 0.0, 0.15, 0.05, 0.12, 0.08]
    data = {"study": range(1, 9), "y": y, "se": [0.1] * 8}
    fits = {name: dz.NormalLocation(data, name).sample(seed=1) for name in ("normal", "t")}
    report, page = dz.Report(fits), Page("")
    answer = " ".join(report.findings.answer)
    assert "study 3 (weight" in answer and "check the data of study 3." in answer
    add_outlier_section(page, report)
    assert "Outliers: study 3. Leaving out study 3 moves" in page.render_html()
    (warning,) = find_influential_units(report.influence, report.labels)
    assert warning.fields["units"] == "study 3"


def test_large_person_time_is_positional_and_its_unit_is_stated():
    data = {"events_t": [1000, 2000, 1500], "time_t": [1e6, 2e6, 1_234_567]}
    data |= {"events_c": [1100, 2100, 1900], "time_c": [1e6, 2e6, 1.3e6]}
    findings = dz.findings(dz.RateMeta(data).sample(seed=1))
    assert "4,500 in 4,234,567 person-time" in findings.data_summary
    assert "per 1,000 units of person-time" in findings.caption


@pytest.mark.filterwarnings("error")
def test_comparison_of_fits_to_one_study():
    model = dz.NormalLocation({"y": [0.1], "se": [0.1]}, "common")
    fits = {
        f"SD {sd}": model.replace(priors={"mu0": f"normal(0, {sd})"}).sample(seed=1)
        for sd in (1, 2)
    }
    assert dz.compare_fit(fits).sentence.startswith("One study cannot")
    assert not dz.findings(fits).table[""].str.contains("SD").any()


def test_partition_says_when_it_lists_only_the_largest_groups():
    y = np.repeat(np.arange(6.0), 3) + np.tile([-0.01, 0, 0.01], 6)
    model = dz.NormalLocation({"y": y, "se": np.full(18, 0.02)}, "dp", {"alpha": 1})
    assert "6 groups: in the largest 4," in describe_partition(model.sample(seed=1), 0.95)


def test_every_change_of_conclusion_has_the_same_rank():
    warnings = [create_warning(f"depends_on_{cause}") for cause in ("unit", "prior", "rho")]
    assert len({rank_diagnostic(warning, "normal") for warning in warnings}) == 1
