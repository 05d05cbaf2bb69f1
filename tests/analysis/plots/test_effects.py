"""The plot of the distribution of random effects."""

import numpy as np
import pytest
from plot_helpers import get_svg_texts, sample_short_chains
from scipy import stats

import dpzoo as dz


def test_density_under_t_effects_matches_student_t():
    priors = {"mu0": 1.0, "tau": 2.0}
    fit = sample_short_chains(dz.NormalLocation({"y": [0, 1, 2], "se": [1] * 3}, "t", priors))
    x, density = dz.plot_effects(fit).axes[0].lines[0].get_data()
    assert density == pytest.approx(stats.t(4, 1, np.sqrt(2)).pdf(x), rel=0.01)


def test_mixture_density_is_bimodal_for_two_groups(two_groups):
    mixture = sample_short_chains(dz.model_of(two_groups["dp"]).replace(effects="mixture"))
    figure = dz.plot_effects({"normal": two_groups["normal"], "mixture": mixture})
    normal, smooth = figure.axes[0].lines[:2]
    at_zero = [np.interp(0, *line.get_data()) for line in (normal, smooth)]
    assert at_zero[0] > 0.3 and at_zero[1] < 0.05
    assert np.trapezoid(*smooth.get_data()[::-1]) == pytest.approx(1, abs=0.02)
    assert sorted(figure.axes[0].lines[-1].get_xdata()) == pytest.approx([-1, 1], abs=0.1)
    assert "group 2: 8 studies" in get_svg_texts(figure)
    narrow = dz.plot_effects(mixture, prob=0.5).axes[0].collections[-1].get_segments()
    expected = dz.clustering(mixture, 0.5).groups[["lower", "upper"]].to_numpy()
    assert np.array(narrow)[:, :, 0] == pytest.approx(expected)
