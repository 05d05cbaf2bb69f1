"""The bubble plot."""

import numpy as np
import pytest
from plot_helpers import QUANTILE_LEVELS, sample_short_chains

import dpzoo as dz


def test_bubble_plot_draws_the_regression_line():
    trials = dz.load("bcg")
    fit = sample_short_chains(dz.BinaryMeta(trials, fixed="latitude"))
    (axes,) = dz.plot_bubble(fit).axes
    assert np.array_equal(axes.collections[0].get_offsets()[:, 0], trials["latitude"])
    at_13 = fit.posterior["pop_mean"] + 13 * fit.posterior["beta"][..., 0]
    starts = [line.get_ydata()[0] for line in axes.lines[:3]]
    assert starts == pytest.approx(np.quantile(at_13, [0.5, *QUANTILE_LEVELS]))
