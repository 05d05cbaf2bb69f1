"""The limits, ticks and labels of effect axes."""

import numpy as np
import pytest
from plot_helpers import sample_short_chains

import dpzoo as dz
from dpzoo.analysis.plots.scales import compute_ratio_ticks, format_effect_axis
from dpzoo.analysis.plots.style import create_figure
from dpzoo.models.measures import MEASURES


def test_limits_exclude_a_distant_null():
    y = 120.0 + np.arange(10) % 7
    fit = sample_short_chains(dz.NormalLocation({"y": y, "se": np.linspace(1, 2, 10)}))
    for plot in (dz.plot_forest, dz.plot_funnel):
        low, high = plot(fit).axes[0].get_xlim()
        assert 100 < low < y.min() and y.max() < high < 150


@pytest.mark.parametrize("limits", [(-0.02, 0.03), (-1.2, 0.1), (0.4, 0.7), (-3, 1), (-40, 25)])
def test_ratio_ticks_respect_max_count_and_limits(limits):
    ticks = np.log(compute_ratio_ticks(*limits, 7))
    assert 2 <= len(ticks) <= 7 and limits[0] <= ticks.min() and ticks.max() <= limits[1]


@pytest.mark.parametrize("name", ["proportion", "correlation", "rate"])
@pytest.mark.parametrize("limits", [(-0.1, 0.2), (-2, 3), (-5, -1.5)])
def test_tick_labels_use_the_display_scale(name, limits):
    axes = create_figure(2).subplots(subplot_kw={"xlim": limits})
    format_effect_axis(axes.xaxis, MEASURES[name])
    tick_values = [
        float(t.get_text().replace("\N{MINUS SIGN}", "-")) for t in axes.get_xticklabels()
    ]
    assert tick_values == pytest.approx(
        MEASURES[name].inverse_link(axes.get_xticks()), rel=1e-4, abs=1e-7
    )
    assert len(tick_values) > 1 and axes.get_xlabel().lower().startswith(name)
