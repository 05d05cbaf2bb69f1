"""The formatting of estimates, probabilities and lists."""

import math

import pytest

from dpzoo.analysis.estimands.quantities import UNITLESS_MEASURE
from dpzoo.analysis.formatting.display import format_list, format_numbers, format_probability
from dpzoo.analysis.plots.columns import format_interval_column


@pytest.mark.parametrize(
    ("values", "is_log", "expected"),
    [
        ((-0.7531, -1.1472, -0.3791), False, "-0.75 (-1.15 to -0.38)"),
        ((106.62, 99.36, 113.71), False, "106.6 (99.4 to 113.7)"),
        ((2.14e-9, -5.4e-10, 4.7e-9), False, "2.1e-9 (-5.4e-10 to 4.7e-9)"),
        ((-0.001, -0.4, 0.4), False, "0.00 (-0.40 to 0.40)"),
        ((-0.3, -41, 40), False, "0 (-41 to 40)"),
        ((1.18e-5, 2.3e-6, 2.14e-5), False, "0.0000118 (0.0000023 to 0.0000214)"),
        ((12345678.9, 12345670, 12345690), False, "12345678.9 (12345670.0 to 12345690.0)"),
        (tuple(map(math.log, (1.2e-9, 3e-15, 1.1803e-5))), True, "1.2e-9 (3.0e-15 to 0.0000118)"),
        (tuple(map(math.log, (0.471, 0.0054, 172.3))), True, "0.47 (0.0054 to 172)"),
        ((0, -1e4, 1e4), True, "1.00 (0.00 to inf)"),
    ],
)
def test_precision_depends_on_interval_length(values, is_log, expected):
    _, lower, upper = values
    assert "{} ({} to {})".format(*format_numbers(values, upper - lower, is_log)) == expected


def test_small_interval_has_no_needless_exponent():
    assert format_interval_column(UNITLESS_MEASURE, [(1.18e-5, 1e-5, 1.4e-5)]) == [
        "0.0000118 (0.0000100 to 0.0000140)"
    ]


def test_probability_is_never_exactly_zero_or_one():
    assert [format_probability(value) for value in (0, 0.25, 1)] == ["<0.001", "0.250", ">0.999"]


def test_long_list_ends_with_count():
    texts = [format_list("abcdefgh"[:length], 3) for length in (1, 3, 8)]
    assert texts == ["a", "a, b and c", "a, b and 6 more"]
