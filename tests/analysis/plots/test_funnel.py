"""The funnel plot."""

import numpy as np
from plot_helpers import sample_short_chains
from scipy import stats

import dpzoo as dz


def test_funnel_contours_match_significance_levels():
    bcg = sample_short_chains(dz.BinaryMeta(dz.load("bcg")))
    (axes,) = dz.plot_funnel(bcg).axes
    y, se = axes.collections[0].get_offsets().T
    for patch, level in zip(axes.patches, (0.1, 0.05, 0.01), strict=True):
        inside = patch.get_path().contains_points(np.column_stack([y, se]))
        assert np.array_equal(inside, 2 * stats.norm.sf(np.abs(y) / se) < level)
