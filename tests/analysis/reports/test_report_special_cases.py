"""Reports of longitudinal fits and of large tables."""

import numpy as np

import dpzoo as dz


def test_longitudinal_report_states_the_group_difference():
    data = dz.load("orthodont").query("subject in ['M01', 'M02', 'M03', 'F01', 'F02', 'F03']")
    trace = dz.Longitudinal(data, fixed="sex", random="1").fit(seed=1)
    html = dz.Report(trace)._repr_html_()
    assert "the difference in mean for sex: Male vs Female is" in html


def test_report_of_large_table_states_that_refits_are_skipped():
    model = dz.NormalLocation({"y": np.linspace(-1, 1, 201), "se": np.full(201, 0.3)})
    report = dz.Report(model.fit(seed=1, draws=500))
    assert report.sensitivity is None
    assert "other priors were not tried" in report._repr_html_()
