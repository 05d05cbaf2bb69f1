"""Fault isolation of optional checks and report sections."""

from pathlib import Path

import numpy as np
import pytest

import dpzoo as dz


def raise_error(*args, **kwargs):
    raise np.linalg.LinAlgError("injected")


@pytest.mark.parametrize(
    ("target", "step_name"),
    [
        (
            "dpzoo.analysis.diagnostics.report_warnings.format_grouping_warning",
            "the check for unused groupings",
        ),
        (
            "dpzoo.analysis.diagnostics.outliers._compute_deletion_diagnostics",
            "the check for outliers",
        ),
        (
            "dpzoo.analysis.diagnostics.report_warnings.format_asymmetry_warning",
            "the test of funnel asymmetry",
        ),
        (
            "dpzoo.analysis.diagnostics.report_warnings.format_predictive_warning",
            "the predictive checks",
        ),
        ("dpzoo.analysis.diagnostics.loo_comparison.compare_fit", "the leave-one-out comparison"),
        (
            "dpzoo.analysis.findings.diagnostics._check_prior_influence",
            "the check of prior influence",
        ),
        ("dpzoo.analysis.findings.tables._summarize_i_squared", "I²"),
        (
            "dpzoo.analysis.findings.details.describe_classical_estimates",
            "the classical estimates",
        ),
        (
            "dpzoo.analysis.findings.agreement.ModelAgreement._find_discrepancy",
            "the comparison with the primary model",
        ),
    ],
)
def test_failed_check_is_named_and_findings_are_kept(catheters, monkeypatch, target, step_name):
    expected = dz.findings(catheters).answer[0]
    monkeypatch.setattr(target, raise_error)
    text = " ".join(dz.findings(catheters).text(details=True).split())
    assert expected in text
    assert text.count(f"! Could not compute {step_name} (LinAlgError: injected).") == 1


def test_failed_report_steps_are_named_and_the_rest_is_written(run_cli, monkeypatch):
    for target in (
        "check_sections.plot_funnel",
        "content.sensitivity",
        "fit.classical",
        "traces._build_complete_trace",
    ):
        monkeypatch.setattr(f"dpzoo.analysis.reports.{target}", raise_error)
    status, output = run_cli("fit", "bcg", "--effects", "normal", "--seed", 1, "--out", "out")
    html = Path("out/report.html").read_text(encoding="utf-8")
    assert status == 0 and "the pooled odds ratio" in output
    for step_name in ("section on small-study effects", "other priors", "classical.csv", ".nc"):
        assert f"{step_name} (LinAlgError" in output and f"{step_name} (LinAlgError" in html
    assert "Small-study effects" not in html and "Convergence" in html
    assert Path("out/summary.csv").exists() and not Path("out/classical.csv").exists()
    assert "pop_mean" in dz.open_trace("out/normal.nc").posterior


def test_invalid_report_option_raises_input_error(catheters):
    with pytest.raises(dz.InputError, match="two labels"):
        dz.Report(catheters, favours="drug")
