"""The plot of weights under t effects."""

from plot_helpers import sample_short_chains

import dpzoo as dz


def test_outlier_has_the_lowest_weight():
    data = {"study": [*"abcdefg"], "y": [0.1, -0.1, 0, 3, 0.2, -0.2, 0.1], "se": [0.1] * 7}
    (axes,) = dz.plot_weights(sample_short_chains(dz.NormalLocation(data, "t"))).axes
    assert axes.get_yticklabels()[0].get_text() == "d" and axes.lines[1].get_xdata()[0] < 0.3
