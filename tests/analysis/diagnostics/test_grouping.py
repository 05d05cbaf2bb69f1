"""Detection of unused grouping columns."""

import numpy as np

import dpzoo as dz
from dpzoo.analysis.diagnostics.grouping import format_grouping_warning
from dpzoo.analysis.messages import format_for_cli
from dpzoo.models.messages import use_formatter


def test_grouping_warning_names_the_option_for_each_interface():
    schools = dz.load("schools")
    data = {"district": schools["study"], "y": schools["y"], "se": schools["se"]}
    ungrouped_options = {"columns": {"study": "none"}}
    model = dz.NormalLocation(data, **ungrouped_options)
    assert "columns={'study': 'district'}" in format_grouping_warning(model)
    with use_formatter(format_for_cli):
        assert "--column study=district" in format_grouping_warning(model)
    assert not format_grouping_warning(
        dz.NormalLocation(data, fixed="C(district)", **ungrouped_options)
    )
    assert not format_grouping_warning(dz.NormalLocation(schools))
    data["district"] = np.random.default_rng(4).permutation(data["district"])
    assert not format_grouping_warning(dz.NormalLocation(data, **ungrouped_options))
