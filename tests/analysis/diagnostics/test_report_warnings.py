"""The combined warnings of the diagnostics."""

import pytest

import dpzoo as dz
from dpzoo.analysis.diagnostics.failures import FailureLog
from dpzoo.analysis.diagnostics.heterogeneity import compute_row_weights
from dpzoo.analysis.diagnostics.report_warnings import collect_diagnostic_warnings
from dpzoo.analysis.estimands.fits import convert_to_fits


def test_warnings_are_empty_for_two_studies():
    trace = dz.NormalLocation({"y": [0.1, 0.6], "se": [0.1, 0.2]}).fit(seed=1)
    fits = convert_to_fits(trace)
    failures = FailureLog()
    assert collect_diagnostic_warnings(fits, 0.95, failures) == [] and not failures.messages
    assert not dz.outliers(trace)["outlier"].any()
    assert compute_row_weights(fits["normal"]).sum() == pytest.approx(100)
