"""The formatting of columns of intervals."""

import re

import numpy as np
import pytest

from dpzoo.analysis.plots.columns import format_interval_column
from dpzoo.models.measures import MEASURES


@pytest.mark.parametrize("unit", [1e-4, 1, 300])
def test_column_has_common_decimals_at_any_scale(unit):
    intervals = unit * np.array([[0.5, 0.4, 0.6], [12, -3, 27], [-0.001, -0.3, 0.3]])
    column = format_interval_column(MEASURES["md"], intervals)
    numbers = re.findall(r"-?[\d.]+", " ".join(column).replace("\N{MINUS SIGN}", "-"))
    assert len({len(number.partition(".")[2]) for number in numbers}) == 1
    assert np.array(numbers, float) == pytest.approx(intervals.ravel(), abs=0.03 * unit)


def test_small_ratio_is_not_rounded_to_zero():
    assert format_interval_column(MEASURES["or"], np.log([[0.05, 0.002, 1.2]])) == [
        "0.05 (<0.01 to 1.20)"
    ]
