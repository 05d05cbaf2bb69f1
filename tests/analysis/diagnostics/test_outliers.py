"""Detection of outlying studies."""

import numpy as np
import pytest
from constant_fits import create_constant_fit

import dpzoo as dz
from dpzoo.analysis.diagnostics.outliers import find_outlier_labels, format_outlier_warning


def test_outliers_flags_known_study_in_cdp():
    model = dz.NormalLocation(dz.load("cdp"))
    table = dz.outliers(create_constant_fit(model))
    assert table.index[table["outlier"]].tolist() == ["Bonavita 1983"]
    assert table.loc["Bonavita 1983", "residual"] == pytest.approx(4.9, abs=0.05)
    assert table.loc["Bonavita 1983", "without"] < table.attrs["pooled"] / 2
    assert "'Bonavita 1983' lies far" in format_outlier_warning(model)


@pytest.mark.parametrize("coded_studies", ["B", "BD"])
@pytest.mark.parametrize("errors", [{"se": [0.2, 0.1, 0.2, 0.2, 0.1]}, {}])
def test_outliers_include_missing_value_codes(coded_studies, errors):
    y = np.where(np.isin([*"ABCDE"], [*coded_studies]), -99, [0.5, 0.4, 0.1, 0.3, 0.2])
    model = dz.NormalLocation({"study": [*"ABCDE"], "y": y} | errors)
    assert sorted(find_outlier_labels(model)) == [*coded_studies]


def test_outliers_are_found_among_many_nested_studies():
    rng = np.random.default_rng(1)
    x = rng.normal(size=600)
    y = rng.normal(5 * x, 0.3) + 3 * (np.arange(600) == 77)
    data = {"study": np.arange(600) // 2, "y": y + 3 * (np.arange(600) == 76), "x": x}
    assert find_outlier_labels(dz.NormalLocation(data | {"se": np.full(600, 0.2)}, fixed="x")) == [
        "38"
    ]
